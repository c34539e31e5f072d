from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Annotated, Self

from sdfgtool.analysis.accesses import Access, Accesses
from sdfgtool.analysis.coverage import is_covered
from sdfgtool.analysis.delinearize import common_indices
from sdfgtool.errors import Refused, suggestion
from sdfgtool.ir.algebra import may_fail, poly, trip_count
from sdfgtool.ir.devices import runs_on_gpu
from sdfgtool.ir.draft import Draft
from sdfgtool.ir.expr import Ref, names, op, refs
from sdfgtool.ir.layout import known_shape, overlaps_itself, row_major, whole
from sdfgtool.ir.nodes import Block, Container, Copy, Effect, If, Loop, Node, Operation, Statement
from sdfgtool.ir.rewriting import renamed, widened
from sdfgtool.ir.spelling import spell
from sdfgtool.ir.tree import (
    accumulates,
    children,
    describe,
    escaping_jumps,
    every,
    expressions,
    is_innermost,
    mentioned,
    owned_by,
    path_to,
    splice,
    touched,
    walk,
    written,
)
from sdfgtool.transforms.affine.temporaries import without_unused_locals
from sdfgtool.transforms.fusion.excerpt import Place
from sdfgtool.transforms.graph.transients import HOST_STORAGES
from sdfgtool.transforms.step import Context, Outcome, Step


@dataclass(frozen=True)
class PrivatizeWorkspace(Step):
    """Gives each iteration of a loop its own copy of an array, if it reads only what it has written there itself.

    If the array is an argument or persistent, all iterations must write the same elements. The last one then
    starts from the array's content, and stores its own back.
    """

    loop: Loop
    array: Annotated[str, "an array that the loop writes"]

    TRUSTS_MAPS = False

    def apply(self, context: Context) -> Outcome:
        program, loop, name, draft = context.program, self.loop, self.array, Draft(context.program)
        arrays = sorted(each for each in written(loop.body) - owned_by(loop) if program.containers[each].shape)
        if name not in arrays:
            raise Refused(f"{name} is not an array that its iterations share and write{suggestion(name, arrays)}")
        array, path = program.containers[name], path_to(program.body, loop.id)
        _require_plain(array, loop, path)
        if not (name in program.arguments or array.persistent) and _is_read_outside(name, program.body, loop):
            raise Refused(f"{name} is read outside it")
        place = Place.at(path[:-1], touched(loop, program.containers))
        alone = place.excerpt([without_unused_locals(loop, program.containers)], Draft(program))
        accesses, depth = alone.literal_dependences.accesses, len(place.around)
        indices = common_indices([each for each in accesses.by_loop[loop.id] if each.ref.name == name], accesses)
        for read in (each for each in indices if not each.is_write):
            if not is_covered(read, indices, accesses, depth + 1):
                raise Refused(
                    f"{describe(read.node)} reads {spell(read.ref)}, which its iteration may not have written"
                )

        shape, own = known_shape(array) or (), draft.numbered_name(f"{name}_")
        draft.containers[own] = Container(own, array.dtype, shape, row_major(shape))
        statements: list[Statement] = [renamed(loop.body, name, own, draft)]
        if name in program.arguments or array.persistent:
            for outer in (each for each in path if isinstance(each, Loop) and each.kind != "for"):
                raise Refused(f"{name} outlives it, and each iteration of {describe(outer)} would store all of {name}")
            for write in (each for each in indices if each.is_write and not _is_alike_in_all(each, accesses, depth)):
                raise Refused(f"{name} outlives it, and not all iterations may store to the same {spell(write.ref)}")
            old, new = Ref(name, whole(shape)), Ref(own, whole(shape))
            statements = [_in_last(loop, new, old, draft), *statements, _in_last(loop, old, new, draft)]
        private = replace(loop, body=replace(draft.sequence(statements), locals=(own,)))
        return Outcome(Context(draft.finish(splice(program.body, loop.id, [private]))))

    @classmethod
    def candidates(cls, context: Context) -> Iterable[Self]:
        loops = (loop for loop in every(Loop, context.program.body) if loop.kind == "for" and not is_innermost(loop))
        return [cls(loop, name) for loop in loops for name in workspaces(loop, context)]


def workspaces(loop: Loop, context: Context) -> list[str]:
    """The arrays that a loop writes at places that do not follow its variable, if it writes others at such that do."""
    shared = {name for name in written(loop.body) - owned_by(loop) if context.program.containers[name].shape}
    elements = (ref for node in walk(loop.body) for expr in expressions(node) for ref in refs(expr))
    moving = {ref.name for ref in elements if ref.name in shared and loop.var in names(ref)}
    return sorted(shared - moving) if moving else []


def _require_plain(array: Container, loop: Loop, path: list[Node]) -> None:
    name, loops = array.name, [*(each for each in path if isinstance(each, Loop)), *every(Loop, loop)]
    if loop.kind != "for" or any(name in each.reductions for each in loops if each.id in {node.id for node in path}):
        raise Refused(f"it is parallel already, or a loop around it reduces into {name}")
    if array.storage not in HOST_STORAGES or any(map(runs_on_gpu, loops)):
        raise Refused(f"the loop or {name} is not in ordinary memory")
    if known_shape(array) is None or overlaps_itself(array) or not written(loop).isdisjoint(array.layout_names):
        raise Refused(f"{name} has no fixed size, or its elements overlap")
    for node in (each for each in walk(loop) if name in names(*expressions(each))):
        if isinstance(node, Effect) or node is loop:
            raise Refused(f"{describe(node)} uses {name}")
        if view := next(
            (ref for expr in expressions(node) for ref in refs(expr) if ref.name == name and ref.view), None
        ):
            raise Refused(f"{spell(view)} sees {name} through a view")


def _is_read_outside(name: str, node: Node, loop: Loop) -> bool:
    if node.id == loop.id or name not in mentioned(node):
        return False
    read = list(expressions(node))
    if isinstance(node, Operation) and not accumulates(node):
        read[:1] = node.target.index
    return name in names(*read) or any(_is_read_outside(name, child, loop) for child in children(node))


def _is_alike_in_all(write: Access, accesses: Accesses, depth: int) -> bool:
    """Whether it stores to the same elements in each iteration of the loop at this depth."""
    inner = write.scope.frames[depth + 1 :]
    ranges = (expr for frame in inner for expr in (frame.start, frame.stop, frame.step))
    atoms = names(*write.index, *write.scope.guards, *ranges) - {frame.atom for frame in inner}
    # Two reads of one element are two unknown atoms, which vary with all loops around them.
    return write.scope.certain and all(accesses.depths.get(atom, 0) <= depth for atom in atoms)


def _in_last(loop: Loop, target: Ref, value: Ref, draft: Draft) -> If:
    if escaping_jumps(loop.body) or not poly(loop.step).constant or any(map(may_fail, expressions(loop))):
        raise Refused(f"{target.name} outlives it, and its last iteration is not known ahead")
    last = (poly(loop.start) + (trip_count(loop.start, loop.stop, loop.step) - 1) * loop.step).expr()
    test = op("eq", *(widened(each, draft.containers) for each in (Ref(loop.var), last)))
    copy = Block((Copy(target, value, id=draft.private_id()),), id=draft.private_id())
    return If((test,), (draft.sequence([copy]),), id=draft.private_id())
