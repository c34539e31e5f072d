"""Array contraction: a transient whose values never outlive an iteration needs room for one iteration only."""

from __future__ import annotations

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, replace

from sdfgtool.analysis.accesses import Access
from sdfgtool.analysis.coverage import is_covered
from sdfgtool.analysis.delinearize import Index, recover_dimensions
from sdfgtool.errors import Refused
from sdfgtool.ir.algebra import poly
from sdfgtool.ir.draft import Draft
from sdfgtool.ir.expr import ONE, ZERO, Expr, Ref, Slice, const, integer, map_parts
from sdfgtool.ir.layout import row_major
from sdfgtool.ir.nodes import Block, Container, Loop, Node, Program, Sequence
from sdfgtool.ir.spelling import spell
from sdfgtool.ir.tree import (
    N,
    describe,
    every,
    map_own_expressions,
    mentioned,
    path_to,
    rewrite,
    splice,
    touched,
    written,
)
from sdfgtool.transforms.fusion.edits import disowned, home, unreduced
from sdfgtool.transforms.fusion.excerpt import Place
from sdfgtool.transforms.loops.legality import require_own_copy
from sdfgtool.transforms.step import Context
from sdfgtool.transforms.storage.tile import Naming, constant_span

_LONGEST_WINDOW = 1 << 16  # A longer one may well exceed the symbolic extent that it would replace.


@dataclass(frozen=True)
class _Dimension:
    """Of the smaller array: the old dimension `old`, from `origin` on."""

    old: int
    origin: Expr
    extent: Expr


@dataclass(frozen=True)
class _Plan:
    """`recovered` has, by node and reference, the indices of a flat array in the dimensions that `old` counts."""

    dimensions: list[_Dimension]
    recovered: dict[tuple[int, Ref], tuple[Expr, ...]]
    is_smaller: bool


def confining_loops(root: Sequence, name: str) -> list[Loop]:
    """The loops whose body has all uses of the container, outermost first."""
    return [node for node in home(root, name)[:-1] if isinstance(node, Loop)]


def shrink(
    program: Program, loop: Loop, arrays: Iterable[str], only_smaller: bool = False
) -> tuple[Program, dict[str, str]]:
    """Makes arrays locals of the loop's body, each as small as can be. Also says why each of the others stayed."""
    draft, path = Draft(program), path_to(program.body, loop.id)
    shrinking = _Shrinking(path, loop, draft)
    plans, reasons = {}, {}
    for name in arrays:
        try:
            plan = shrinking.plan(name)
            if not plan.is_smaller and (only_smaller or name in shrinking.inner_locals):
                raise Refused(f"one iteration may use all of {name}")
            plans[name] = plan
        except Refused as refusal:
            reasons[name] = str(refusal)
    if not plans:
        return program, reasons
    for name, plan in plans.items():
        shape = tuple(dimension.extent for dimension in plan.dimensions)
        draft.containers[name] = Container(name, draft.containers[name].dtype, shape, row_major(shape))
    inner = disowned(_reindexed(loop.body, plans), set(plans))
    body = disowned(program.body, set(plans))
    body = splice(body, loop.id, [replace(loop, body=replace(inner, locals=(*inner.locals, *plans)))])
    return draft.finish(unreduced(body, set(plans), {node.id for node in path})), reasons


def shrink_intermediates(program: Program, nest_id: int, arrays: Iterable[str]) -> Program:
    """Shrinks each array that can be to the innermost loop of the nest where it can."""
    pending = sorted(name for name in arrays if program.containers[name].shape and name not in program.arguments)
    homes = {name: [loop.id for loop in confining_loops(program.body, name)] for name in pending}
    for loop_id in reversed([loop.id for loop in every(Loop, Context(program).loop(nest_id))]):
        if here := [name for name in pending if loop_id in homes[name]]:
            program, reasons = shrink(program, Context(program).loop(loop_id), here, only_smaller=True)
            pending = [name for name in pending if name not in here or name in reasons]
    return program


class _Shrinking:
    def __init__(self, path: list[Node], loop: Loop, draft: Draft) -> None:
        self.path, self.loop, self.program = path, loop, draft.base
        self.place = Place.at(path[:-1], touched(loop, draft.containers))
        self.alone = self.place.excerpt([loop], draft)
        self.depth = len(self.place.around) + 1
        self.inner_locals = {name for sequence in every(Sequence, loop) for name in sequence.locals}

    def plan(self, name: str) -> _Plan:
        self.require_confined(name)
        accesses, array = self.alone.literal_dependences.accesses, self.program.containers[name]
        group = [access for access in accesses.by_loop[self.loop.id] if access.ref.name == name]
        is_flat = array.strides == (ONE,) and not any(access.ref.slices for access in group)
        for access in group:
            if access.private_to not in (None, self.loop.id):
                raise Refused(f"{name} exists only inside an inner loop")
            if access.ref.view and not is_flat:
                raise Refused(f"{spell(access.ref)} sees {name} through a view")
        indices, rows = {access: tuple(map(poly, access.index)) for access in group}, None
        if is_flat:
            indices, rows = recover_dimensions(group, accesses)
        self.require_no_flow(name, indices)

        naming, recovered, extents = Naming(self.loop, accesses), {}, array.shape
        if rows or any(access.ref.view for access in group):
            recovered = {
                (a.node.id, a.ref): tuple(naming.inside(each.expr()) for each in index) for a, index in indices.items()
            }
        if rows:
            extents = (None, *(naming.outside(size.expr()) for size in reversed(rows)))
        dimensions, is_smaller = [], False
        for old, extent in enumerate(extents):
            span = constant_span(old, indices, self.depth)
            if span and accesses.depth(span[0].expr()) <= self.depth:
                if span[1] == 1 and not any(isinstance(a.ref.index[old], Slice) for a in group if not recovered):
                    is_smaller = True
                    continue
                if span[1] < (integer(extent) or _LONGEST_WINDOW):
                    with suppress(Refused):
                        dimensions.append(_Dimension(old, naming.inside(span[0].expr()), const(span[1])))
                        is_smaller = True
                        continue
            if extent is None:
                raise Refused(f"one iteration may use all the rows of the flat array {name}")
            dimensions.append(_Dimension(old, ZERO, extent))
        return _Plan(dimensions, recovered, is_smaller)

    def require_confined(self, name: str) -> None:
        array = self.program.containers[name]
        if name in self.program.arguments:
            raise Refused(f"{name} is an argument, which the caller sees")
        if not array.shape or name not in written(self.loop):
            raise Refused(f"{name} is not an array that it writes")
        if self.loop.id not in (loop.id for loop in confining_loops(self.program.body, name)):
            raise Refused(f"{name} is also used outside its body")
        require_own_copy(name, self.path, self.loop.body, self.program)

    def require_no_flow(self, name: str, indices: dict[Access, Index]) -> None:
        """An iteration must write what it reads, unless no earlier one can have, which leaves it undefined anyway."""
        dependences = self.alone.literal_dependences
        reads = (access for access in indices if not access.is_write)
        exposed = next(
            (read for read in reads if not is_covered(read, indices, dependences.accesses, self.depth)), None
        )
        if exposed is None or name in self.inner_locals:
            return
        doubt = f"{describe(exposed.node)} reads {spell(exposed.ref)}, which the same iteration may not have written"
        if self.program.containers[name].persistent:
            raise Refused(f"{doubt}, and {name} keeps its values between calls")
        owner = max(
            (at for at, node in enumerate(self.path) if isinstance(node, Sequence) and name in node.locals), default=0
        )
        for loop in reversed(Place.at(self.path[owner:], frozenset()).around):
            if not isinstance(loop, Loop):
                raise Refused(doubt)
            for flow in dependences.find(loop, among=lambda a, b: a.ref.name == name and not b.is_write, trust=False):
                raise Refused(f"{name} carries values between the iterations of loop {loop.var}: {flow}")


def _reindexed(body: Sequence, plans: dict[str, _Plan]) -> Sequence:
    def moved(position: Expr, origin: Expr) -> Expr:
        if isinstance(position, Slice):
            return replace(position, start=moved(position.start, origin), stop=moved(position.stop, origin))
        return position if origin == ZERO else (poly(position) - origin).expr()

    def own(node: N) -> N:
        def redirect(old: Expr) -> Expr:
            new = map_parts(old, redirect)
            if not (isinstance(old, Ref) and isinstance(new, Ref) and (plan := plans.get(old.name))):
                return new
            index = plan.recovered.get((node.id, old), new.index)
            return replace(new, index=tuple(moved(index[each.old], each.origin) for each in plan.dimensions), view=None)

        return node if plans.keys().isdisjoint(mentioned(node)) else map_own_expressions(node, redirect)

    return rewrite(
        body,
        lambda node: [
            replace(node, operations=tuple(map(own, node.operations))) if isinstance(node, Block) else own(node)
        ],
    )
