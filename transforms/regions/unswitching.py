from __future__ import annotations

from collections.abc import Iterable, Set
from dataclasses import dataclass, replace
from functools import partial, reduce
from typing import Self

from sdfgtool.analysis.liveness import Liveness
from sdfgtool.errors import Refused
from sdfgtool.ir.draft import Draft
from sdfgtool.ir.expr import TRUE, Expr, names, negate, op
from sdfgtool.ir.nodes import If, Loop, Program, Sequence, Statement
from sdfgtool.ir.rewriting import clone, renamed
from sdfgtool.ir.spelling import spell
from sdfgtool.ir.tree import describe, every, outermost_loops, path_to, splice, written
from sdfgtool.transforms.loops.legality import require_copyable
from sdfgtool.transforms.regions.invariants import defined_at, split_condition
from sdfgtool.transforms.step import Context, Outcome, Step


@dataclass(frozen=True)
class LoopUnswitching(Step):
    """Moves the invariant part of a branch's conditions out of a loop, and gives each outcome a version of the loop.

    `for i: if flag and A[i] > 0: ...` becomes `if flag: for i: if A[i] > 0: ...`, with an `else` for the loop without
    the branch. A chain of `elif` is tested as a whole: either one of its conditions holds, or none does.

    A scalar that is private to an iteration under only one outcome gets a name of its own there. If the test reads
    only arguments, the program's other loops that use such a scalar get two versions too.
    """

    loop: Loop
    branch: If

    RESULTS = {"taken": "the loop where the test holds", "skipped": "the loop where it does not"}

    def apply(self, context: Context) -> Outcome:
        program, loop, draft = context.program, self.loop, Draft(context.program)
        if not path_to(loop, self.branch.id):
            raise Refused(f"{describe(self.branch)} is not inside {describe(loop)}")
        require_copyable(loop)
        test, *sides = _outcomes(self.branch, defined_at(program, loop) - written(loop))
        is_fixed = names(test) <= set(program.arguments) - written(program.body)
        versions, others = list[Loop](), dict[int, tuple[Expr, set[str]]]()
        for holds, side in zip((test, negate(test)), sides, strict=True):
            version = replace(loop, body=splice(loop.body, self.branch.id, side))
            if is_fixed:
                known = replace(program, body=splice(program.body, loop.id, [version]))
                freed = _freed_scalars(known, version, context)
                others |= {each: (holds, freed[each]) for each in freed if each != loop.id}
                versions.append(_copy(version, freed.get(loop.id, ()), draft))
            else:
                versions.append(_copy(version, (), draft))
        body = splice(program.body, loop.id, [_either(test, versions, draft)])
        for loop_id, (holds, scalars) in others.items():
            other = context.loop(loop_id)
            require_copyable(other)
            body = splice(body, loop_id, [_either(holds, [_copy(other, scalars, draft), other], draft)])
        return Outcome(Context(draft.finish(body)), {"taken": versions[0].id, "skipped": versions[1].id})

    @classmethod
    def candidates(cls, context: Context) -> Iterable[Self]:
        loops = (loop for loop in every(Loop, context.program.body) if not outermost_loops(loop))
        return [cls(loop, branch) for loop in loops for branch in every(If, loop)]


def _outcomes(branch: If, steady: Set[str]) -> tuple[Expr, list[Statement], list[Statement]]:
    """The test, and what is left of the branch where it holds and where it does not."""
    count = branch.conditions.index(TRUE) if TRUE in branch.conditions else len(branch.conditions)
    parts = [split_condition(condition, steady) for condition in branch.conditions[:count]]
    if varying := next((rest for fixed, rest in parts if fixed == TRUE), None if parts else TRUE):
        raise Refused(f"no part of {spell(varying)} has a fixed value while the loop runs")
    conditions, bodies = branch.conditions, branch.bodies
    if all(rest == TRUE for _, rest in parts):
        conditions, bodies = (*conditions[: count - 1], TRUE), bodies[:count]
    elif count == 1:
        conditions = (parts[0][1], *conditions[1:])
    taken = bodies[0] if conditions[0] == TRUE else replace(branch, conditions=conditions, bodies=bodies)
    return reduce(partial(op, "or"), (fixed for fixed, _ in parts)), [taken], list(branch.bodies[count : count + 1])


def _freed_scalars(known: Program, version: Loop, context: Context) -> dict[int, set[str]]:
    """By the ids of the innermost loops to which they are private in the `known` program, and were not before."""
    liveness, found = Liveness(known), {}

    def visit(loop: Loop) -> None:
        freed = liveness.private_to(loop) - context.liveness.private_to(context.loop(loop.id))
        is_inner = any(freed <= liveness.private_to(each) for each in outermost_loops(loop))
        if freed and (loop is version or not (is_inner or path_to(loop, version.id))):
            found[loop.id] = set(freed)
        elif loop is not version:
            for each in outermost_loops(loop):
                visit(each)

    for nest in outermost_loops(known.body):
        visit(nest)
    return found


def _copy(loop: Loop, scalars: Iterable[str], draft: Draft) -> Loop:
    loop_id, body_id = draft.loop_ids()
    body, own = loop.body, {name: draft.declare(name, draft.containers[name].dtype) for name in sorted(scalars)}
    body = clone(body, body_id, draft)
    for name, new in own.items():
        body = renamed(body, name, new, draft)
    reductions = tuple(name for name in loop.reductions if name in written(body))
    kind = "map" if loop.kind == "reduce" and not reductions else loop.kind
    return replace(loop, id=loop_id, body=body, kind=kind, reductions=reductions)


def _either(test: Expr, loops: list[Loop], draft: Draft) -> If:
    bodies: tuple[Sequence, ...] = tuple(draft.sequence([loop]) for loop in loops)
    return If((test, TRUE), bodies, id=draft.child_id(), source=loops[0].source)
