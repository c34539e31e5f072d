"""Puts loops around stages. Neighbours share those that they can, so a temporary is only as large as it must be."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from functools import partial, reduce
from itertools import groupby

from sdfgtool.frontends.gt4py.bodies import Access
from sdfgtool.frontends.gt4py.signature import Range, Signature
from sdfgtool.frontends.gt4py.terms import Field
from sdfgtool.ir.algebra import maximum, minimum, poly
from sdfgtool.ir.expr import ZERO, Expr, Ref, const, map_parts, op
from sdfgtool.ir.layout import row_major
from sdfgtool.ir.nodes import Container, If, Loop, Sequence, Source, Statement
from sdfgtool.ir.rewriting import widened
from sdfgtool.ir.tree import flatten, map_expressions


@dataclass(frozen=True)
class Stage:
    """Runs its body at each point of the ranges, in any order."""

    ranges: Mapping[str, Range]
    body: Sequence
    accesses: tuple[Access, ...]
    source: Source | None = None

    def without(self, dim: str) -> Stage:
        return replace(self, ranges={key: each for key, each in self.ranges.items() if key != dim})


@dataclass(frozen=True)
class Sweep:
    """Runs all its stages at one level after the other."""

    axis: str
    levels: Range
    is_forward: bool
    stages: tuple[Stage, ...]

    @property
    def source(self) -> Source | None:
        return self.stages[0].source

    @property
    def accesses(self) -> tuple[Access, ...]:
        return tuple(access for stage in self.stages for access in stage.accesses)

    @property
    def ranges(self) -> Mapping[str, Range]:
        """Those whose loops can go around it."""
        common = self.stages[0].ranges.items()
        common_ranges = {
            dim: each for dim, each in common if all(stage.ranges.get(dim) == each for stage in self.stages)
        }
        return {dim: each for dim, each in common_ranges.items() if not entangled(self.accesses, dim)}

    def without(self, dim: str) -> Sweep:
        return replace(self, stages=tuple(stage.without(dim) for stage in self.stages))


Item = Stage | Sweep


def entangled(accesses: Iterable[Access], dim: str) -> set[Field]:
    """The fields through which one index along the dimension may affect another."""
    offsets: dict[Field, set[int | None]] = {}
    written = set()
    for access in accesses:
        dims = access.field.dims
        offset = access.index[dims.index(dim)].offset_along(dim) if dim in dims else None
        offsets.setdefault(access.field, set()).add(offset)
        if access.is_write:
            written.add(access.field)
    return {field for field in written if len(offsets[field]) > 1 or None in offsets[field]}


def nest(items: list[Item], signature: Signature) -> Sequence:
    """It owns the temporaries of the items."""
    uses = Counter(access.field for item in items for access in item.accesses)
    parameters = set(signature.fields.values())
    nester = _Nester(signature, uses)
    body = nester.sequence(items, [field for field in uses if field not in parameters], frozenset())

    fields = {field.name: field for field in uses}

    def subscripted(expr: Expr) -> Expr:
        expr = map_parts(expr, subscripted)
        if not isinstance(expr, Ref) or (field := fields.get(expr.name)) is None:
            return expr
        index = [(poly(each) + origin).expr() for each, origin in zip(expr.index, field.origins, strict=True)]
        if field in parameters:
            return Ref(expr.name, tuple(index) or (ZERO,))  # One without dimensions comes as an array of one element.
        return Ref(expr.name, tuple(index[at] for at in nester.kept[expr.name]))

    return map_expressions(body, subscripted)


class _Nester:
    def __init__(self, signature: Signature, uses: Counter[Field]) -> None:
        self.signature, self.draft, self.uses = signature, signature.draft, uses
        self.kept: dict[str, list[int]] = {}  # The dimensions that each temporary still has, in the order of strides.

    def sequence(self, items: list[Item], temporaries: list[Field], around: frozenset[str]) -> Sequence:
        """The temporaries belong to one iteration of the loops `around` it."""
        statements: list[Statement] = []
        while items:
            first, dims = items[0], self._outer_dims(items[0], around)
            if not dims and isinstance(first, Stage):
                statements.append(first.body)
                items = items[1:]
                continue
            if dims:
                run, dim = max(((self._run(items, dim, around), dim) for dim in dims), key=lambda each: len(each[0]))
            else:
                assert isinstance(first, Sweep)
                run, dim = items[:1], first.axis
            carried = entangled((access for item in run for access in item.accesses), dim)
            private = [each for each in self._only_in(run, temporaries) if each not in carried]
            temporaries = [each for each in temporaries if each not in private]
            statements.append(self._map(run, dim, private, around) if dims else self._sweep(first, private, around))
            items = items[len(run) :]
        return self._owning(statements, temporaries, around)

    def _only_in(self, items: list[Item], temporaries: list[Field]) -> list[Field]:
        uses = Counter(access.field for item in items for access in item.accesses)
        return [each for each in temporaries if uses[each] == self.uses[each]]

    def _owning(self, statements: list[Statement], temporaries: list[Field], around: frozenset[str]) -> Sequence:
        owned = tuple(self._declare(each, around) for each in temporaries)
        return flatten(Sequence(tuple(statements), owned, id=self.draft.private_id()))

    def _outer_dims(self, item: Item, around: frozenset[str]) -> list[str]:
        """Those whose loop may come next: all but the contiguous one, which waits until it is alone.

        On a GPU, that too goes around a sweep, so that each column gets a thread.
        """
        if isinstance(item, Stage):
            order = self.signature.order(around | item.ranges.keys())
            left = [dim for dim in order if dim in item.ranges]
            return left[:-1] or left
        free = item.ranges
        order = self.signature.order(around | {item.axis, *item.stages[0].ranges})
        return [dim for dim in (order if self.signature.is_for_gpu else order[:-1]) if dim in free]

    def _run(self, items: list[Item], dim: str, around: frozenset[str]) -> list[Item]:
        """As many from the start as can share the loop."""
        accesses, span = list(items[0].accesses), items[0].ranges[dim]
        may_differ = self._runs_over_columns_of_mesh(dim, around)
        for count, item in enumerate(items[1:], 1):
            accesses += item.accesses
            fits = dim in self._outer_dims(item, around) and (may_differ or item.ranges[dim] == span)
            if self.signature.is_for_gpu:  # Only a perfect nest gives each point a thread.
                fits &= item.ranges == items[0].ranges and not any(entangled(accesses, each) for each in item.ranges)
            if not fits or entangled(accesses, dim):
                return items[:count]
        return items

    def _runs_over_columns_of_mesh(self, dim: str, around: frozenset[str]) -> bool:
        """If so, a test for each iteration costs nothing. On a grid it would keep the optimizer from its pipelines."""
        kinds = self.signature.kinds
        order = self.signature.order({dim, *(each for each in kinds if kinds[each] == "vertical")})
        return self.signature.is_mesh and kinds[dim] == "horizontal" and not around and order[-1] != dim

    def _map(self, run: list[Item], dim: str, private: list[Field], around: frozenset[str]) -> Loop:
        """Where their ranges differ, it covers them all, and each has a test."""
        var, around = self.signature.counter(dim), around | {dim}
        groups = [(span, list(items)) for span, items in groupby(run, lambda item: item.ranges[dim])]
        # What fills a private temporary keeps within the ranges of those that read it.
        lasting = [item for item in run if any(each.is_write and each.field not in private for each in item.accesses)]
        spans = dict.fromkeys(item.ranges[dim] for item in lasting or run)
        starts, stops = zip(*spans, strict=True)
        whole = next(iter(spans)) if len(spans) == 1 else (minimum(*starts), maximum(*stops))
        statements: list[Statement] = []
        for span, items in groups:
            own = self._only_in(items, private)
            private = [each for each in private if each not in own]
            body = self.sequence([item.without(dim) for item in items], own, around)
            tests = [
                op(order, Ref(var), end)
                for order, end, last in zip(("ge", "lt"), span, whole, strict=True)
                if end != last
            ]
            if tests:
                inside = widened(reduce(partial(op, "and"), tests), self.draft.containers)
                statements.append(If((inside,), (body,), id=self.draft.next_id(), source=items[0].source))
            else:
                statements.append(body)
        body = body if statements == [body] else self._owning(statements, private, around)
        return Loop(var, *whole, body, kind="map", schedule="auto", id=self.draft.next_id(), source=run[0].source)

    def _sweep(self, sweep: Item, private: list[Field], around: frozenset[str]) -> Loop:
        assert isinstance(sweep, Sweep)
        body = self.sequence(list(sweep.stages), private, around | {sweep.axis})
        start, stop = sweep.levels if sweep.is_forward else ((poly(end) - 1).expr() for end in sweep.levels[::-1])
        var, step = self.signature.counter(sweep.axis), const(1 if sweep.is_forward else -1)
        return Loop(var, start, stop, body, step, id=self.draft.next_id(), source=sweep.source)

    def _declare(self, field: Field, around: frozenset[str]) -> str:
        order = [dim for dim in self.signature.order(set(field.dims)) if dim not in around]
        self.kept[field.name] = kept = [field.dims.index(dim) for dim in order]
        shape = tuple(field.shape[at] for at in kept)
        self.draft.containers[field.name] = Container(field.name, field.dtype, shape, row_major(shape))
        return field.name
