"""Copies of the arrays that some statements use, on the other side of the link."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, replace

from sdfgtool.ir.algebra import ceil_div, poly
from sdfgtool.ir.devices import all_of, device_twin, transfer
from sdfgtool.ir.draft import Draft
from sdfgtool.ir.expr import ONE, ZERO, Expr, Ref, Slice, map_parts
from sdfgtool.ir.layout import dense_strides, fastest_first, known_shape
from sdfgtool.ir.nodes import Block, Effect, Sequence
from sdfgtool.ir.rewriting import renamed
from sdfgtool.ir.tree import every, map_expressions, mentioned, written
from sdfgtool.transforms.gpu.reach import Reach


@dataclass(frozen=True)
class Mirror:
    """All of a new array, and the part of an array on the other side that it holds."""

    copy: Ref
    original: Ref

    def copy_in(self, block_id: int, draft: Draft) -> Block:
        return transfer(self.copy, self.original, block_id, draft)

    def copy_back(self, block_id: int, draft: Draft) -> Block:
        return transfer(self.original, self.copy, block_id, draft)

    def redirect(self, body: Sequence, draft: Draft) -> Sequence:
        origin = [indices.start for indices in self.original.slices]

        def moved(index: Expr, start: Expr) -> Expr:
            if isinstance(index, Slice):
                return Slice(moved(index.start, start), moved(index.stop, start), index.step)
            return (poly(index) - start).expr() if start != ZERO else index

        def shift(expr: Expr) -> Expr:
            expr = map_parts(expr, shift)
            is_own = isinstance(expr, Ref) and expr.name == self.original.name
            return (
                replace(expr, index=tuple(map(moved, expr.index, origin))) if is_own and isinstance(expr, Ref) else expr
            )

        shifted = map_expressions(body, shift) if set(origin) != {ZERO} else body
        return renamed(shifted, self.original.name, self.copy.name, draft)


def mirror(name: str, wanted: str, reach: Reach, draft: Draft, only_touched: bool = False) -> Mirror:
    """A pointer of unknown size is mirrored up to the last element that is used. Raises Refused."""
    array, origin = draft.containers[name], [ZERO] * len(draft.containers[name].shape)
    if (shape := known_shape(array)) is None:
        array = replace(array, shape=(ceil_div(reach.length(name), array.strides[0]).expr(), *array.shape[1:]))
    elif only_touched and not _relies_on_layout(name, reach):
        starts, lengths = zip(*(reach.interval(name, at, extent) for at, extent in enumerate(shape)), strict=True)
        array, origin = (
            replace(array, shape=lengths, strides=dense_strides(lengths, fastest_first(array))),
            list(starts),
        )
    device = all_of(device_twin(array, wanted, draft), draft.containers)
    box = (Slice(start, (poly(start) + own.stop).expr(), ONE) for start, own in zip(origin, device.slices, strict=True))
    return Mirror(device, Ref(name, tuple(box)))


def _relies_on_layout(name: str, reach: Reach) -> bool:
    has_views = any(access.ref.view for access in reach.uses(name))
    return has_views or any(name in mentioned(effect) for effect in every(Effect, reach.loop))


def between_copies(body: Sequence, mirrors: Iterable[Mirror], draft: Draft, fresh: Iterable[str] = ()) -> Sequence:
    """The `fresh` arrays are overwritten before they are read, and are not copied in."""
    mirrors, changed, skipped = list(mirrors), written(body), set(fresh)
    for each in mirrors:
        body = each.redirect(body, draft)
    before = [each.copy_in(draft.child_id(), draft) for each in mirrors if each.original.name not in skipped]
    after = [each.copy_back(draft.child_id(), draft) for each in mirrors if each.original.name in changed]
    owned = (*body.locals, *(each.copy.name for each in mirrors))
    return replace(body, children=(*before, *body.children, *after), locals=owned)
