"""Lowers a program of `gt4py.next`: each assignment becomes the stages for its temporaries and its outputs."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import reduce
from typing import Any

from sdfgtool.errors import Unsupported
from sdfgtool.frontends.gt4py.bodies import Access, Body, spelled
from sdfgtool.frontends.gt4py.footprints import Footprint, Footprints
from sdfgtool.frontends.gt4py.layouts import Variant
from sdfgtool.frontends.gt4py.nests import Item, Stage, Sweep, nest
from sdfgtool.frontends.gt4py.next_terms import Assignment, Evaluator, Output, Scan, Table
from sdfgtool.frontends.gt4py.signature import Lowered, Range, Signature, Values
from sdfgtool.frontends.gt4py.storing import Placer, stored_terms
from sdfgtool.frontends.gt4py.terms import Field, Term, below
from sdfgtool.ir.algebra import maximum, minimum, poly, simplify
from sdfgtool.ir.expr import Expr, names, op
from sdfgtool.ir.nodes import If, Statement


@dataclass(frozen=True)
class Source:
    """GT4Py's program, what it knows of the connectivities, and the axis of its scans."""

    program: Any
    tables: Mapping[str, Table]
    axis: str | None

    def lower(self, variant: Variant) -> Lowered:
        signature = Signature(variant)
        evaluator = Evaluator(self.program, self.tables, self.axis, signature, variant.has_equal_outputs)
        parts = [_Lowering(each, evaluator).lowered() for each in evaluator.assignments()]
        lowered = signature.finish(self.program.id, signature.draft.sequence(statement for statement, _ in parts))
        parameters = {each: name for name, each in lowered.fields.items()}

        def complete(values: Values) -> None:
            for _, footprints in parts:
                footprints.complete(values, parameters)

        stages = [stage for _, footprints in parts for stage in footprints.stages]
        accesses = [access for stage in stages for access in stage.accesses]
        asked = below(term for each in accesses for term in (*each.index, *(test for test, _ in each.conditions)))
        deciding = names(*(end for stage in stages for ends in stage.ranges.values() for end in ends))
        deciding |= {term.detail for term in asked if term.op == "scalar" and term.is_known}
        typical = {name: each for name, each in signature.typical_values().items() if name in lowered.program.arguments}
        twins = tuple(evaluator.twins)
        return replace(lowered, deciding=frozenset(deciding), complete=complete, twins=twins, typical=typical)


@dataclass
class _Work:
    """A stage in the making. A `steady` one has work whenever the assignment has any.

    `depth` counts the reads between it and the outputs that do not keep to one column.
    """

    ranges: dict[str, Range]
    is_steady: bool
    results: tuple[Field, ...] = ()
    depth: int = 0
    symbols: dict[str, tuple[str, str]] = field(default_factory=dict)
    items: list[Item] = field(default_factory=list)


class _Lowering:
    """Stages are made from the outputs backwards, since the readers of a temporary decide its ranges."""

    def __init__(self, assignment: Assignment, evaluator: Evaluator) -> None:
        self.assignment, self.evaluator, self.signature = assignment, evaluator, evaluator.signature
        self.terms, self.source = self.signature.terms, assignment.source
        self.reads: dict[Field, list[tuple[_Work, Access]]] = {}

    def lowered(self) -> tuple[Statement, Footprints]:
        groups, buffered = self._output_groups()
        values = [(frozenset(ranges), [each.value for each in group]) for ranges, group in groups]
        stored = stored_terms(values, buffered, self.evaluator.scans, self.evaluator.tables, self.signature)
        fields = {
            term: self.signature.temporary(self.evaluator.names.get(term, "temporary"), term.dtype, sorted(term.dims))
            for term in stored
            if term.op != "scan"
        }
        placer, load = Placer(self.terms, fields), self.terms.load
        outputs, temporaries = [_Work(ranges, is_steady=len(groups) == 1) for ranges, _ in groups], list[_Work]()
        for work, (_, group) in zip(outputs, groups, strict=True):
            work.items.append(self._stage(work, [(load(each.field), placer.at(each.value)) for each in group]))
        for term in stored:
            if term.op == "scan":
                temporaries.append(self._scan(term.detail, [placer.at(each) for each in term.args]))
            else:
                temporaries.append(work := self._work((fields[term],)))
                work.items.append(self._stage(work, [(load(fields[term]), placer.inline(term))]))
        return self._finish(outputs, temporaries)

    def _output_groups(self) -> tuple[list[tuple[dict[str, Range], list[Output]]], list[Term]]:
        """The outputs by their domain, and the values that must wait in a temporary until all is read."""
        outputs = [each for each in self.assignment.outputs if each.value is not self.terms.load(each.field)]
        boxes = [tuple(sorted(self._ranges(each).items())) for each in outputs]
        targets, displaced, reading = {each.field for each in outputs}, set[Term](), set[Term]()
        for term in below(each.value for each in outputs):
            if (term.op == "load" and term.detail in targets) or reading.intersection(term.args):
                reading.add(term)
            if (term.op == "moved" and term.args[0] in reading) or displaced.intersection(term.args):
                displaced.add(term)
        groups: dict[tuple[tuple[str, Range], ...], list[Output]] = {}
        buffered, is_one = [], len(set(boxes)) == 1
        for box, output in zip(boxes, outputs, strict=True):
            if output.value in (displaced if is_one else reading):
                buffered.append(self.terms.make("same", (output.value,), output.value.dtype, output.field))
                output = replace(output, value=buffered[-1])
            groups.setdefault(box, []).append(output)
        # Without a guard, the temporaries that share a range count on it not to run backwards.
        return [
            ({dim: (start, stop if is_one else maximum(start, stop)) for dim, (start, stop) in box}, group)
            for box, group in groups.items()
        ], buffered

    def _ranges(self, output: Output) -> dict[str, Range]:
        def bound(term: Term) -> Expr:
            if not term.is_known or term.dims:
                raise Unsupported(f"a bound of a domain in {self.evaluator.program.id} that is no integer scalar")
            return spelled(term, list(map(bound, term.args)), self.signature)

        return {dim: (simplify(bound(start)), simplify(bound(stop))) for dim, (start, stop) in output.box.items()}

    def _work(self, results: tuple[Field, ...]) -> _Work:
        """For temporaries with the same dimensions."""
        reads, dims = [each for result in results for each in self.reads.get(result, ())], results[0].dims
        is_steady = any(reader.is_steady and not access.conditions for reader, access in reads)
        work, shared = (
            _Work({}, is_steady, results),
            {dim: self._shared_range(reads, at) for at, dim in enumerate(dims)},
        )
        follows = any(len(reader.ranges) == len(dims) and not access.conditions for reader, access in reads)
        if not (is_steady or follows) and dims and all(shared.values()):  # An empty range is how it rests.
            shared[self.signature.order(set(dims))[-1]] = None
        for dim in dims:
            if (span := shared[dim]) is None:
                start = self.signature.integer(f"{results[0].name}_{dim}_start")
                stop = self.signature.integer(f"{results[0].name}_{dim}_stop", end_of=dim)
                span, work.symbols[dim] = (start, stop), (start.name, stop.name)
            work.ranges[dim] = span
        depths = (reader.depth + (not self._keeps_to_columns(work, reader, access)) for reader, access in reads)
        work.depth = max(depths, default=0)
        for result in results:
            result.cover(work.ranges)
        return work

    def _keeps_to_columns(self, work: _Work, reader: _Work, access: Access) -> bool:
        own, theirs = self._columns(work), self._columns(reader)
        if not self.signature.is_mesh:
            return own == theirs
        indices = dict(zip(access.field.dims, access.index, strict=True))
        return own.keys() == theirs.keys() and all(indices[dim].offset_along(dim) == 0 for dim in own)

    def _columns(self, work: _Work) -> dict[str, Range]:
        return {dim: span for dim, span in work.ranges.items() if self.signature.kinds[dim] != "vertical"}

    def _shared_range(self, reads: list[tuple[_Work, Access]], at: int) -> Range | None:
        """That of the readers, widened by their offsets, if this is exactly what they read."""
        spans = set()
        for reader, access in reads:
            base, offset = access.index[at].base_and_offset
            if base.op != "index" or any(base.detail in test.dims for test, _ in access.conditions):
                return None
            spans.add(tuple(poly(end) + offset for end in reader.ranges[base.detail]))
        if len(spans) != 1 and not (reads and all(each.is_steady and not access.conditions for each, access in reads)):
            return None
        starts, stops = zip(*spans, strict=True)
        if any((each - ends[0]).constant is None for ends in (starts, stops) for each in ends):
            return None
        return minimum(*starts), maximum(*stops)

    def _scan(self, scan: Scan, following: list[Term]) -> _Work:
        work, load = self._work(scan.results), self.terms.load
        state = [load(each.cover(work.ranges)) for each in scan.state]
        kept = [(load(each), value) for each, value in zip(scan.results, following, strict=True) if each in self.reads]
        start = self._stage(work, list(zip(state, scan.first, strict=True))).without(scan.axis)
        step = self._stage(work, [*zip(state, following, strict=True), *kept]).without(scan.axis)
        work.items += [start, Sweep(scan.axis, work.ranges[scan.axis], scan.is_forward, (step,))]
        return work

    def _stage(self, work: _Work, pairs: list[tuple[Term, Term]]) -> Stage:
        (body := Body(self.signature, self.source)).assign(pairs)
        for access in body.accesses:
            if not access.is_write:
                self.reads.setdefault(access.field, []).append((work, access))
        return Stage(work.ranges, body.sequence(), tuple(body.accesses), self.source)

    def _finish(self, outputs: list[_Work], temporaries: list[_Work]) -> tuple[Statement, Footprints]:
        """Stages over the same columns run one after the other, so that they can share a loop."""
        in_order = sorted(temporaries, key=lambda work: (work.depth, sorted(self._columns(work))))[::-1]
        in_order += sorted(outputs, key=lambda work: sorted(self._columns(work)))
        body = nest([item for work in in_order for item in work.items], self.signature)
        guards = tuple(outputs[0].ranges.values()) if len(outputs) == 1 and temporaries else ()
        stages = tuple(
            Footprint(work.ranges, work.symbols, work.results, work.items[-1].accesses)
            for work in (*outputs, *temporaries)
        )
        where = f"{self.source}: {self.evaluator.program.id}" if self.source else self.evaluator.program.id
        footprints = Footprints(where, guards, stages)
        if not guards:
            return body, footprints
        has_points = reduce(lambda left, right: op("and", left, right), [op("lt", *ends) for ends in guards])
        return If((has_points,), (body,), id=self.signature.draft.next_id(), source=self.source), footprints
