"""Reads a run of statements as a stencil pipeline, and finds how far each stage must trail the ones before it.

A *stage* is a loop over rows, which may be planes. Its *position* counts its iterations from 0, and in each array that
the pipeline writes it touches only rows at constant distances from that, or wraps around at the ends. All else must
be *boundary code*, which touches only the first and the last few rows of those arrays.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from itertools import product

from sdfgtool.analysis.accesses import Access, collect
from sdfgtool.analysis.delinearize import Index, recover_dimensions
from sdfgtool.analysis.dependences import Dependences
from sdfgtool.errors import Refused
from sdfgtool.ir.algebra import Poly, maximum, may_fail, poly, trip_count
from sdfgtool.ir.devices import kernels_in
from sdfgtool.ir.expr import ONE, names
from sdfgtool.ir.nodes import Effect, Loop, Node, Program, Sequence, Statement
from sdfgtool.ir.spelling import spell
from sdfgtool.ir.tree import (
    children,
    describe,
    escaping_jumps,
    every,
    mentioned,
    outermost_loops,
    owned_by,
    touched,
    walk,
    written,
)
from sdfgtool.ir.typecheck import Containers
from sdfgtool.transforms.storage.wrapping import WIDEST_BOUNDARY, Course, Detour, course_of, is_near


class Misfit(Refused):
    """This statement cannot be in one pipeline with the others."""

    def __init__(self, statement: Statement, reason: str) -> None:
        super().__init__(f"{describe(statement)} {reason}")
        self.statement = statement


@dataclass
class Stage:
    """It touches, in the array of each access, the row at its position plus `offsets[access]`.

    On the rows from `low` up to `high` alone, it can run at the positions from `low + inset` up to `high - lag`.
    One with a `spot`, such as a point source, is no loop and has only that position.
    """

    code: Statement
    start: Poly
    length: Poly
    offsets: dict[Access, int]
    spot: Poly | None = None
    detours: dict[Access, tuple[Detour, ...]] = field(default_factory=dict)
    inset: int = 0
    lag: int = 0


@dataclass
class Rows:
    """Of one array: they are its `dimension` among the `indices`, counted from `origin`.

    `widths` has the sizes of the inner dimensions, if those were recovered from flat addresses.
    """

    indices: dict[Access, Index]
    widths: list[Poly] | None
    dimension: int | None = None
    origin: Poly = field(default_factory=lambda: poly(0))


def depth(node: Node) -> int:
    """Of its loops that are longer than a boundary is wide."""
    return (isinstance(node, Loop) and not is_narrow(node)) + max(map(depth, children(node)), default=0)


def is_narrow(loop: Loop) -> bool:
    trips = trip_count(loop.start, loop.stop, loop.step).constant
    return trips is not None and trips <= WIDEST_BOUNDARY


def is_sweep(node: Node) -> bool:
    return isinstance(node, Loop) and node.kind != "for" and not is_narrow(node) and depth(node) > 1


def split_prelude(
    statements: Iterable[Statement], may_lead: set[int], live: frozenset[str], containers: Containers
) -> list[list[Statement]]:
    """Those of `may_lead` that can move ahead of all the others, and the others. `live` is as for `Pipeline`."""
    prelude: list[Statement] = []
    rest: list[Statement] = []
    used: set[str] = set()
    changed: set[str] = set()
    for statement in statements:
        if (jumps := escaping_jumps(statement)) or every(Effect, statement) or kernels_in(statement):
            raise Misfit(statement, f"has a {jumps[0].kind}" if jumps else "has opaque code, or runs on a GPU")
        counters = {loop.var for loop in every(Loop, statement)} - live
        own, sets = touched(statement, containers) - counters, written(statement) - counters
        if statement.id in may_lead and own.isdisjoint(changed) and sets.isdisjoint(used):
            prelude.append(statement)
        else:
            rest.append(statement)
            used |= own | counters
            changed |= sets | counters
    return [prelude, rest]


class Pipeline:
    """`live` has the scalars that may carry values between the statements, into them or out of them.

    `varying` has those that change from one run of the statements to the next, if runs are to overlap. Only the
    positions from `low` up to `high` exist in every stage, and are out of the boundary code's reach. `at_far_end` has
    that code's accesses beyond them.
    """

    def __init__(
        self, statements: list[Statement], program: Program, live: frozenset[str], varying: frozenset[str] = frozenset()
    ) -> None:
        self.statements, self.containers = statements, program.containers
        body = Sequence(tuple(statements), id=0)
        used = touched(body, self.containers)
        used |= names(*(expr for name in owned_by(body) for expr in self.containers[name].layout_exprs)) | owned_by(
            body
        )
        own = {name: self.containers[name] for name in sorted(used)}
        inputs = tuple(name for name in own if name not in written(body) | owned_by(body))
        self.fixed = set(inputs) - varying
        self.accesses = collect(Program("", inputs, own, body, strict_fp=program.strict_fp))
        holders = {node.id: statement.id for statement in statements for node in walk(statement)}
        self.made_by: dict[int, list[Access]] = defaultdict(list)
        groups: dict[str, list[Access]] = defaultdict(list)
        shared = written(body) - owned_by(body)
        for access in self.accesses.all:
            self.made_by[holders[access.node.id]].append(access)
            if access.ref.name in shared and own[access.ref.name].shape:
                groups[access.ref.name].append(access)
        self.arrays = {name: Rows(*recover_dimensions(group, self.accesses)) for name, group in groups.items()}
        self.stages: dict[int, Stage] = {}
        self._find_stages()
        self.arrays = {name: rows for name, rows in self.arrays.items() if rows.dimension is not None}
        self.low, self.high = 0, min((each.length for each in self.stages.values()), key=_constant_term)
        self.at_far_end: set[Access] = set()
        at_ends = [access for each in statements if each.id not in self.stages for access in self._place(each, live)]
        self.stages = {each.id: self.stages[each.id] for each in statements if each.id in self.stages}
        self._count_rows_from_the_lowest()
        for access in at_ends:
            self._keep_clear_of(access.ref.name, *self._row_range(access), access in self.at_far_end)
        for stage in self.stages.values():
            for access, detours in stage.detours.items():
                for detour in detours:
                    self._leave_to_the_ends(stage, access, detour)
        self.reductions = self._shared_scalars(live & shared)
        self._find_margins()

    def is_fixed(self, value: Poly) -> bool:
        return names(value.expr()) <= self.fixed and not may_fail(value.expr())

    def points(self) -> Poly:
        """The iterations of its deepest nest, as far as their number is known ahead."""
        stage = max(self.stages.values(), key=lambda each: depth(each.code))
        total, node = poly(maximum(stage.length, 0)), stage.code
        while inner := outermost_loops(node):
            node = max(inner, key=depth)
            frame = self.accesses.frames[node.id]
            if self.is_fixed(trips := trip_count(frame.start, frame.stop, frame.step)):
                total *= trips
        return total

    def _find_stages(self) -> None:
        """The deepest loops decide which dimension of an array has its rows."""
        ordered = sorted(self.statements, key=lambda each: (not is_sweep(each), -depth(each)))
        if not ordered or not is_sweep(ordered[0]):
            raise Refused("there is no nest of maps with two long dimensions")
        for statement in ordered:
            try:
                self.stages[statement.id] = self._as_stage(statement)
            except Misfit:
                if depth(statement) >= depth(ordered[0]):
                    raise

    def _as_stage(self, loop: Statement) -> Stage:
        if not isinstance(loop, Loop) or loop.step != ONE or escaping_jumps(loop.body):
            raise Misfit(loop, "is not a loop that counts up by 1 and runs all of its body")
        frame = self.accesses.frames[loop.id]
        start, length = poly(frame.start), poly(frame.stop) - frame.start
        if not self.is_fixed(start) or not self.is_fixed(length):
            raise Misfit(loop, "has a range that is not known ahead")
        for other in list(self.stages.values())[:1]:
            if is_narrow(loop) or not is_near(length - other.length):
                raise Misfit(loop, f"is not about as long as {describe(other.code)}")
        stage = Stage(loop, start, length, {})
        found = {name: self._rows_in(stage, name, frame.atom) for name in self.arrays if name in mentioned(loop)}
        for name in sorted(written(loop) & found.keys()):
            if len(set(found[name][2].values())) > 1 or any(each.detours for each in found[name][2].values()):
                self._require_independent_rows(loop, name)
        for name, (dimension, origin, courses) in found.items():
            self.arrays[name].dimension, self.arrays[name].origin = dimension, origin
            stage.offsets |= {access: _constant_term(each.offset - origin) for access, each in courses.items()}
            stage.detours |= {access: each.detours for access, each in courses.items() if each.detours}
        return stage

    def _require_independent_rows(self, loop: Loop, name: str) -> None:
        for dependence in Dependences(self.accesses).find(loop, among=lambda first, _: first.ref.name == name):
            raise Misfit(loop, f"has rows that depend on each other: {dependence}")

    def _rows_in(self, stage: Stage, name: str, counter: str) -> tuple[int, Poly, dict[Access, Course]]:
        """The dimension and the origin of the array's rows, and how the stage goes through them."""
        rows, own = self.arrays[name], [each for each in self.made_by[stage.code.id] if each.ref.name == name]
        layouts = [each for access in own for each in (*access.shape, *access.strides, *(rows.widths or ())) if each]
        if not own or not all(self.is_fixed(poly(each)) for each in layouts):
            raise Misfit(stage.code, f"uses {name}, whose layout is not known ahead")
        for dimension in range(len(rows.indices[own[0]])) if rows.dimension is None else [rows.dimension]:
            found = {each: course_of(rows.indices[each][dimension], counter, stage.start, stage.length) for each in own}
            courses = {access: each for access, each in found.items() if each and self.is_fixed(each.offset)}
            if len(courses) == len(own):
                origin = courses[own[0]].offset if rows.dimension is None else rows.origin
                if all(is_near(each.offset - origin) for each in courses.values()):
                    return dimension, origin, courses
        raise Misfit(stage.code, f"does not keep to the rows of {name} near its own")

    def _count_rows_from_the_lowest(self) -> None:
        for name, rows in self.arrays.items():
            uses = list(self.uses(name))
            rows.origin += (lowest := min(offset for _, _, offset in uses))
            for stage, access, _ in uses:
                stage.offsets[access] -= lowest

    def uses(self, name: str) -> Iterator[tuple[Stage, Access, int]]:
        for stage in self.stages.values():
            yield from ((stage, access, at) for access, at in stage.offsets.items() if access.ref.name == name)

    def reach(self, name: str) -> int:
        return max(offset for _, _, offset in self.uses(name))

    def _row_range(self, access: Access) -> tuple[Poly | None, Poly | None]:
        rows = self.arrays[access.ref.name]
        row = rows.indices[access][rows.dimension or 0] - rows.origin
        return access.over_loops(row, upper=False), access.over_loops(row, upper=True)

    def _place(self, statement: Statement, live: frozenset[str]) -> list[Access]:
        """For one that is no loop over rows. Gives its accesses to the rows, if it is boundary code."""
        own = [access for access in self.made_by[statement.id] if access.ref.name in self.arrays]
        ranges = {access: self._row_range(access) for access in own}
        inner = [access for access, (_, last) in ranges.items() if last is None or not is_near(last)]
        if all((first := ranges[access][0]) is not None and is_near(first - self.high) for access in inner):
            self.at_far_end.update(inner)
            return own
        spot = ranges[inner[0]][0] or poly(0)
        offsets = {each: (last - spot).constant for each, (first, last) in ranges.items() if last and first == last}
        near = {each: at for each, at in offsets.items() if at is not None and abs(at) <= WIDEST_BOUNDARY}
        if len(near) < len(own) or not self.is_fixed(spot):
            raise Misfit(statement, "is no loop over rows, and keeps neither to their ends nor to a few fixed ones")
        others = Sequence(tuple(each for each in self.statements if each is not statement), id=0)
        clashes = written(statement) & touched(others, self.containers)
        clashes |= written(others) & touched(statement, self.containers)
        for name in sorted(clashes - self.arrays.keys()):
            if name in live or self.containers[name].shape:
                raise Misfit(statement, f"works on rows in the middle, and shares {name} with other statements")
        self.stages[statement.id] = Stage(statement, poly(0), self.high, near, spot)
        return []

    def _keep_clear_of(self, name: str, first: Poly | None, last: Poly | None, is_far: bool) -> None:
        if first and is_far:
            self.high = min(self.high, first - self.reach(name), key=_constant_term)
        elif last:
            self.low = max(self.low, _constant_term(last) + 1)

    def _leave_to_the_ends(self, stage: Stage, access: Access, detour: Detour) -> None:
        """Where a subscript wraps around, the stage acts as boundary code."""
        name = access.ref.name
        first, last = (each - self.arrays[name].origin for each in (detour.lowest, detour.highest))
        if not is_near(last) and not is_near(first - stage.length):
            raise Misfit(stage.code, f"turns to rows in the middle with {spell(access.ref)}")
        self._keep_clear_of(name, first, last, is_far=not is_near(last))
        if detour.is_at_far_end:
            self.high = min(self.high, detour.first, key=_constant_term)
        else:
            self.low = max(self.low, _constant_term(detour.last) + 1)

    def _shared_scalars(self, live: frozenset[str]) -> tuple[str, ...]:
        """Those that the stages reduce into. Boundary code keeps its order, so it is free to hand on others."""
        found, clashes = [], []
        for name in sorted(name for name in live if not self.containers[name].shape):
            users = [stage.code for stage in self.stages.values() if name in touched(stage.code, self.containers)]
            if not users:
                continue
            folds = {each.update for each in self.accesses.all if each.ref.name == name}
            if (
                len(folds) != 1
                or None in folds
                or not all(isinstance(each, Loop) and name in each.reductions for each in users)
            ):
                places = (at for at, each in enumerate(self.statements) if name in touched(each, self.containers))
                clashes.append((max(places), name))
            found.append(name)
        if clashes:
            at, name = min(clashes)
            raise Misfit(self.statements[at], f"shares the scalar {name}, and not only in a reduction")
        return tuple(found)

    def _find_margins(self) -> None:
        """A stage runs at a position only if all that it depends on there has run, on the same rows."""
        stages = list(self.stages.values())
        spans = [_spans(stage) for stage in stages]
        distances = {
            (first, second): found
            for first, second in product(range(len(stages)), repeat=2)
            if (found := _distances(spans[first], spans[second]))
        }
        for (first, second), (behind, ahead) in sorted(distances.items(), key=lambda item: item[0][1]):
            if first < second:
                stages[second].inset = max(stages[second].inset, stages[first].inset + behind)
                stages[second].lag = max(stages[second].lag, stages[first].lag + ahead)
        pairs = [(stages[first], stages[second], *found) for (first, second), found in distances.items()]
        self.inset_per_run = max([0, *(one.inset + behind - other.inset for one, other, behind, _ in pairs)])
        self.lag_per_run = max([0, *(one.lag + ahead - other.lag for one, other, _, ahead in pairs)])


_Spans = Mapping[tuple[str, bool], tuple[int, int]]  # The lowest and highest offset, by array and by whether it writes.


def _spans(stage: Stage) -> _Spans:
    offsets = defaultdict(list)
    for access, offset in stage.offsets.items():
        offsets[access.ref.name, access.is_write].append(offset)
    return {key: (min(found), max(found)) for key, found in offsets.items()}


def _distances(earlier: _Spans, later: _Spans) -> tuple[int, int] | None:
    """How far behind and how far ahead of a position of the later stage those of the earlier lie that it depends on."""
    pairs = [
        (one, later[name, also_writes])
        for (name, writes), one in earlier.items()
        for also_writes in (True, False)
        if (writes or also_writes) and (name, also_writes) in later
    ]
    return (max(a[1] - b[0] for a, b in pairs), max(b[1] - a[0] for a, b in pairs)) if pairs else None


def _constant_term(value: Poly) -> int:
    return value.terms.get((), 0)
