from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Annotated, Self

from sdfgtool.analysis.footprints import overwritten
from sdfgtool.errors import Refused, suggestion
from sdfgtool.ir.draft import Draft
from sdfgtool.ir.expr import TRUE, ZERO, Expr, Ref, cast, conditional_parts, names, negate
from sdfgtool.ir.logic import is_exhaustive
from sdfgtool.ir.nodes import Block, If, Loop, Node, Operation, Sequence, Tasklet, While
from sdfgtool.ir.tree import (
    children,
    describe,
    escaping_jumps,
    every,
    expressions,
    is_innermost,
    mentioned,
    owned_by,
    splice,
    written,
)
from sdfgtool.ir.typecheck import Containers
from sdfgtool.transforms.fusion.edits import disowned
from sdfgtool.transforms.graph.transients import HOST_STORAGES, free_arrays
from sdfgtool.transforms.regions.invariants import all_of
from sdfgtool.transforms.step import Context, Outcome, Step


@dataclass(frozen=True)
class PrivatizeScalar(Step):
    """Shows that a scalar which is written and read under related conditions carries nothing between iterations.

    In `if x > 0: t = f(x)` and later `if x > 0 and y: use(t)`, each read follows a write of the same iteration. The
    step proves this for every loop that uses the scalar, and sets it to 0 at the top of their bodies.
    """

    scalar: Annotated[str, "a transient scalar"]

    TRUSTS_MAPS = False

    def apply(self, context: Context) -> Outcome:
        program, name, draft = context.program, self.scalar, Draft(context.program)
        scalars = [
            each for each, array in program.containers.items() if not array.shape and each not in program.arguments
        ]
        if name not in scalars:
            raise Refused(f"{name} is not a transient scalar{suggestion(name, scalars)}")
        if any(name in names(*array.layout_exprs) for array in program.containers.values()):
            raise Refused(f"{name} is the size of an array")
        homes = [each for each in _homes(program.body, name, program.containers) if _is_carried(name, each, context)]
        if not homes:
            raise Refused(f"no loop carries {name}")
        body = program.body
        for loop in homes:
            start = draft.assignment(Ref(name), cast(program.containers[name].dtype, ZERO))
            body = splice(
                body, loop.id, [replace(loop, body=replace(loop.body, children=(start, *loop.body.children)))]
            )
        return Outcome(Context(draft.finish(body)))

    @classmethod
    def candidates(cls, context: Context) -> Iterable[Self]:
        return map(cls, guarded_scalars(context))


@dataclass(frozen=True)
class PrivatizeArray(Step):
    """Gives each iteration its own of a scratch array that it fills and uses under related conditions.

    The array must be filled whole, by one nest or library node, and only the loop may use it.
    """

    loop: Loop
    array: Annotated[str, "a transient array"]

    TRUSTS_MAPS = False

    def apply(self, context: Context) -> Outcome:
        program, loop, name, free = context.program, self.loop, self.array, free_arrays(context.program)
        if name not in free or program.containers[name].storage not in HOST_STORAGES:
            raise Refused(f"{name} is not an ordinary transient array{suggestion(name, free)}")
        if name in owned_by(loop) or name in loop.reductions:
            raise Refused(f"it has its own {name} already, or reduces into it")
        rest = splice(program.body, loop.id, [replace(loop, body=replace(loop.body, children=()))])
        if name in mentioned(rest) or name not in mentioned(loop):
            raise Refused(f"{name} is used outside it")
        if not written(loop).isdisjoint(names(*program.containers[name].layout_exprs)):
            raise Refused(f"the size of {name} changes while it runs")
        _Proof(name, program.containers).statement(loop.body, ())
        loop = replace(loop, body=replace(loop.body, locals=(*loop.body.locals, name)))
        return Outcome(Context(replace(program, body=splice(disowned(program.body, {name}), loop.id, [loop]))))

    @classmethod
    def candidates(cls, context: Context) -> Iterable[Self]:
        """For the arrays that a branch fills, in each sequential loop around that."""
        program = context.program
        for loop in (loop for loop in every(Loop, program.body) if loop.kind == "for" and not is_innermost(loop)):
            parts = (part for branch in every(If, loop) for body in branch.bodies for part in body.children)
            filled = {name for part in parts for name in overwritten(part, program.containers)}
            yield from (cls(loop, name) for name in sorted(filled.difference(program.arguments, owned_by(loop))))


def guarded_scalars(context: Context) -> list[str]:
    """Those that a loop seems to carry, and that it writes only in branches, without reading them there."""
    found: set[str] = set()
    for loop in every(Loop, context.program.body):
        guarded = [each for branch in every(If, loop) for each in every(Tasklet, branch)]
        fresh = {each.target.name for each in guarded if each.target.is_scalar}
        fresh -= {each.target.name for each in guarded if each.target.name in names(each.value)}
        found.update(name for name in fresh if _is_carried(name, loop, context))
    return sorted(found)


def _is_carried(name: str, loop: Loop, context: Context) -> bool:
    return name in context.liveness.before[loop.body.id]


def _homes(node: Node, name: str, containers: Containers) -> list[Loop]:
    """The innermost loops in which each read follows a write of its iteration. Together they hold all reads."""
    if name not in mentioned(node):
        return []
    if any(_reads(expr, name) for expr in _operands(node)):
        raise Refused(f"{describe(node)} may read a value of {name} that no write of its iteration has left")
    try:
        return [loop for child in children(node) for loop in _homes(child, name, containers)]
    except Refused:
        if not isinstance(node, Loop) or node.var == name:
            raise
        _Proof(name, containers).statement(node.body, ())
        return [node]


def _operands(node: Node) -> tuple[Expr, ...]:
    return expressions(node)[isinstance(node, Tasklet) and node.target.is_scalar :]


def _reads(expr: Expr, name: str) -> bool:
    return name in names(expr)


class _Proof:
    """`facts` are conditions, each of which implies that this iteration has written the container, all of it."""

    def __init__(self, name: str, containers: Containers) -> None:
        self.name, self.containers = name, containers
        self.is_array = bool(containers[name].shape)
        self.facts: list[Expr] = []

    def statement(self, node: Node, known: tuple[Expr, ...]) -> None:
        """The conditions in `known` hold when the node starts."""
        if isinstance(node, If):
            self.branch(node, known)
        elif isinstance(node, Loop | Operation) and self.is_array and self.name in overwritten(node, self.containers):
            self.facts = [TRUE]
        elif isinstance(node, Block | Sequence):
            for child in children(node):
                self.statement(child, known)
                known = _unchanged(known, child)
            if isinstance(node, Sequence) and (self.name in node.locals or any(map(escaping_jumps, node.children))):
                self.facts = []
        else:
            if isinstance(node, Loop | While):
                known, self.facts = _unchanged(known, node), list(_unchanged(self.facts, node))
            for expr in _operands(node):
                self.check(expr, known, node)
            before = self.facts = list(_unchanged(self.facts, node))
            if isinstance(node, Loop | While):
                self.statement(node.body, known)
                self.facts = before
            elif isinstance(node, Tasklet) and node.target == Ref(self.name):
                self.facts = [TRUE]

    def branch(self, node: If, known: tuple[Expr, ...]) -> None:
        before, failed, after = self.facts, list[Expr](), list[Expr]()
        for condition, body in zip(node.conditions, node.bodies, strict=True):
            self.facts = before
            self.check(condition, (*known, *failed), node)
            self.statement(body, (*known, *failed, condition))
            after += [all_of([*failed, condition, fact]) for fact in self.facts if fact not in before]
            failed.append(negate(condition))
        self.facts = list(_unchanged([*before, *after], node))

    def check(self, expr: Expr, known: tuple[Expr, ...], node: Node) -> None:
        if isinstance(expr, Ref) and expr.name == self.name:
            used = names(*self.facts)
            related = all_of(each for each in known if not used.isdisjoint(names(each)))
            if not is_exhaustive([negate(related), *self.facts], self.containers):
                raise Refused(
                    f"{describe(node)} may read a value of {self.name} that no write of its iteration has left"
                )
        for part, condition in conditional_parts(expr) if _reads(expr, self.name) else ():
            self.check(part, (*known, condition), node)


def _unchanged(conditions: Iterable[Expr], node: Node) -> tuple[Expr, ...]:
    return tuple(each for each in conditions if written(node).isdisjoint(names(each)))
