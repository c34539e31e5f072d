"""Works out, ahead of a call, which part of each temporary is needed, and that no access leaves its field."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from sdfgtool.errors import BadArgument
from sdfgtool.frontends.gt4py.bodies import Access, Condition
from sdfgtool.frontends.gt4py.signature import Range, Values
from sdfgtool.frontends.gt4py.terms import EVALUATED, Field, Term
from sdfgtool.ir.algebra import evaluate
from sdfgtool.ir.expr import Expr

Indices = np.ndarray[Any, Any]
Region = Mapping[str, Indices]  # All combinations of these indices.


@dataclass(frozen=True)
class Footprint:
    """Of a stage. Along the dimensions in `symbols`, these integers are to bound what is read of its `results`."""

    ranges: Mapping[str, Range]
    symbols: Mapping[str, tuple[str, str]]
    results: tuple[Field, ...]
    accesses: tuple[Access, ...]


@dataclass(frozen=True)
class Footprints:
    """Of an assignment's stages, each ahead of those that it reads. It is skipped if one of the `guards` is empty."""

    where: str
    guards: tuple[Range, ...]
    stages: tuple[Footprint, ...]

    def complete(self, values: Values, parameters: Mapping[Field, str]) -> None:
        read: dict[Field, dict[str, tuple[int, int]]] = {}
        nearby: dict[str, int] = {}  # Where an empty range lies, so that it does not stretch a loop that it shares.
        runs = all(_value(start, values) < _value(stop, values) for start, stop in self.guards)
        for stage in self.stages:
            wanted = [read[field] for field in stage.results if field in read]
            for dim, (start, stop) in stage.symbols.items():
                values[start] = min((each[dim][0] for each in wanted), default=nearby.get(dim, 0))
                values[stop] = max((each[dim][1] for each in wanted), default=nearby.get(dim, 0))
            region = {dim: (_value(start, values), _value(stop, values)) for dim, (start, stop) in stage.ranges.items()}
            if not runs or any(start >= stop for start, stop in region.values()):
                continue
            nearby = {dim: start for dim, (start, _) in region.items()} | nearby
            for access in stage.accesses:  # The targets first, since a wild domain would take memory below.
                if access.is_write and access.field in parameters:
                    self._check(access, region, values, parameters[access.field])
            survey = _Survey({dim: np.arange(*ends) for dim, ends in region.items()}, values)
            for access in stage.accesses:
                for spans in () if access.is_write else survey.spans(access):
                    if access.field in parameters:
                        self._check(access, spans, values, parameters[access.field])
                    else:
                        old = read.setdefault(access.field, spans)
                        old |= {
                            dim: (min(old[dim][0], low), max(old[dim][1], high)) for dim, (low, high) in spans.items()
                        }

    def _check(self, access: Access, spans: Mapping[str, tuple[int, int]], values: Values, name: str) -> None:
        field = access.field
        for dim, origin, size in zip(field.dims, field.origins, field.shape, strict=True):
            first = -_value(origin, values)
            end = first + _value(size, values)
            start, stop = spans.get(dim, (first, first + 1))  # An index from data is kept inside.
            if start < first or stop > end:
                verb = "writes" if access.is_write else "reads"
                raise BadArgument(
                    f"{self.where} {verb} {name} at {dim} = {start}:{stop}, but its domain there is {first}:{end}"
                )


def _value(expr: Expr, values: Values) -> int:
    found = evaluate(expr, values)
    assert found is not None
    return int(found)


class _Survey:
    """Of one stage. A table is checked before the accesses that it leads to, since they come in that order."""

    def __init__(self, region: Region, values: Values) -> None:
        self._values = values
        self._regions: dict[tuple[Condition, ...], list[Region]] = {(): [region]}
        self._spans: dict[tuple[Term, int], tuple[int, int]] = {}

    def spans(self, access: Access) -> list[dict[str, tuple[int, int]]]:
        known = [(dim, index) for dim, index in zip(access.field.dims, access.index, strict=True) if index.is_known]
        return [{dim: self._span(index, region) for dim, index in known} for region in self._where(access.conditions)]

    def _span(self, index: Term, region: Region) -> tuple[int, int]:
        if (key := (index, id(region))) not in self._spans:
            found = self._evaluated(index, region)
            self._spans[key] = int(found.min()), int(found.max()) + 1
        return self._spans[key]

    def _where(self, conditions: tuple[Condition, ...]) -> list[Region]:
        if conditions not in self._regions:
            outer = self._where(conditions[:-1])
            self._regions[conditions] = [part for each in outer for part in self._narrowed(each, *conditions[-1])]
        return self._regions[conditions]

    def _narrowed(self, region: Region, condition: Term, holds: bool) -> list[Region]:
        if len(condition.dims) > 1 and condition.op == "not":
            return self._narrowed(region, condition.args[0], not holds)
        if len(condition.dims) > 1 and condition.op in ("and", "or"):
            first, second = condition.args
            if (condition.op == "and") != holds:
                return self._narrowed(region, first, holds) + self._narrowed(region, second, holds)
            return [
                part for each in self._narrowed(region, first, holds) for part in self._narrowed(each, second, holds)
            ]
        if len(condition.dims) > 1:
            return [region]
        kept = self._evaluated(condition, region) == holds
        return [{**region, **{dim: region[dim][kept.ravel()] for dim in condition.dims}}] if kept.any() else []

    def _evaluated(self, term: Term, region: Region) -> Indices:
        """Each dimension has an axis of its own."""
        known: dict[Term, Indices] = {}

        def value(term: Term) -> Indices:
            if term not in known:
                known[term] = np.asarray(compute(term, [value(arg) for arg in term.args])).astype(term.dtype.name)
            return known[term]

        def compute(term: Term, args: list[Indices]) -> Any:
            match term.op:
                case "const":
                    return term.detail
                case "scalar":
                    return self._values[term.detail]
                case "index":
                    return region[term.detail].reshape([-1 if dim == term.detail else 1 for dim in region])
                case "cast":
                    return args[0]
                case "load":  # Behind a missing neighbour the row is any, and the result is not used.
                    table, row = self._values[term.detail.name], args[0] + _value(term.detail.origins[0], self._values)
                    return table[:, args[1]].take(row, mode="clip") if len(table) else np.zeros_like(row)
            return EVALUATED[term.op](*args)

        with np.errstate(all="ignore"):
            return value(term)
