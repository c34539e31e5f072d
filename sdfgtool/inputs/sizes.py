"""Values for a program's integer arguments, for the ranges of its index arrays and for its pointers' lengths."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from itertools import count, pairwise
from math import isqrt, prod

from sdfgtool.analysis.bounds import Interval
from sdfgtool.analysis.unit_strides import likely_unit_strides
from sdfgtool.errors import InvalidProgram
from sdfgtool.inputs.demands import TRIPS, Demands, highest_of, length_of, lowest_of
from sdfgtool.inputs.solver import Clause, Solver
from sdfgtool.inputs.unknowns import in_order
from sdfgtool.ir.algebra import Poly, evaluate, poly
from sdfgtool.ir.dtypes import DType
from sdfgtool.ir.expr import Ref, names
from sdfgtool.ir.layout import known_shape
from sdfgtool.ir.nodes import Loop, Program
from sdfgtool.ir.tree import every, expressions

Shapes = Mapping[str, tuple[int, ...]]
_FAR = 1 << 30  # A limit beyond this is only that of a type.
_LONGEST = 1 << 60


@dataclass(frozen=True)
class Aim:
    """What to come near to: `size` for what makes the program larger, but `targets` for the scalars that they name.

    Each loop gets at least `trips` iterations, if it can. Strides leave `padding` elements free.
    """

    size: int
    targets: Mapping[str, int] = field(default_factory=dict)
    trips: int = 3
    padding: int = 0


class Sizes:
    """`sizes` make the program larger. Of those, `windows` also shorten a loop, like the width of a filter."""

    def __init__(self, program: Program, demands: Demands, given: Mapping[str, int], shapes: Shapes) -> None:
        self.program, self.demands, self._given = program, demands, given
        arguments = [program.containers[name] for name in program.arguments]
        integers = [each.name for each in arguments if not each.shape and not each.dtype.is_float]
        self.pointers = [each.name for each in arguments if None in each.shape]
        self._wishes, needs = in_order(demands.wishes), in_order(demands.needs)
        growing, self._shrinking = _slopes(self._wishes)
        self.strides = [name for name in _stride_names(program) if name in integers and name not in given]
        free = [name for name in integers if name not in given and name not in self.strides]
        self.sizes = [name for name in free if name in growing]
        self.windows = {name for name in self.sizes if name in self._shrinking}
        self.enumerations = _enumerations(program, demands) if len(self.sizes) > 1 else set()
        self.others = [name for name in free if name not in growing]
        self._usual = _unlike_each_other(self.others, demands)

        domains = {name: _domain(program.containers[name].dtype) for name in integers}
        domains |= {name: (value, value) for name, value in given.items()}
        domains |= {length_of(name): (0, _LONGEST) for name in self.pointers}
        domains |= {length_of(name): (prod(shapes[name]),) * 2 for name in self.pointers if name in shapes}
        for array in (each for each in arguments if each.shape and each.dtype.is_integer):
            domains |= dict.fromkeys((lowest_of(array.name), highest_of(array.name)), _domain(array.dtype))
        self._base = Solver(domains | {TRIPS: (0, _FAR)})
        ranges = (poly(Ref(highest_of(name))) - Ref(lowest_of(name)) for name in sorted(demands.index_arrays))
        for clause in (*(frozenset([each]) for each in (*self._given_shapes(shapes), *ranges, *self._apart())), *needs):
            self._base.add(clause)
        self._wishing: dict[int, Solver] = {}

    def solve(self, aim: Aim) -> dict[str, int]:
        """If wishes and needs cannot both be met, the loops get shorter."""
        for trips in sorted({aim.trips, min(aim.trips, 1), 0}, reverse=True):
            solver = self._with_trips(trips).copy()
            unmet = [name for name, target in self._targets(aim, solver) if not solver.fix(name, target)]
            if not unmet:
                break
        return {name: low for name, (low, _) in solver.domains.items()}

    def is_cramped(self, size: int, values: Mapping[str, int]) -> bool:
        """Whether some sizes have used up a pointer's given length, and left too little for others."""
        domains = self._with_trips(Aim.trips).domains
        is_limited = any(domains[length_of(name)][1] < _LONGEST for name in self.pointers)
        common = (name for name in self.sizes if name not in self.windows | self.enumerations)
        return is_limited and any(values[name] < min(0.85 * size, domains[name][1]) for name in common)

    def _with_trips(self, trips: int) -> Solver:
        if trips not in self._wishing:
            self._wishing[trips] = solver = self._base.copy()
            solver.fix(TRIPS, trips)
            for clause in (*self._wishes, *self._room_to_scatter()) if trips else ():
                solver.add(clause)
        return self._wishing[trips]

    def _targets(self, aim: Aim, solver: Solver) -> Iterator[tuple[str, int]]:
        """From the small to the large, so that each makes room for those before it."""

        def end(name: str, side: int, otherwise: int) -> tuple[str, int]:
            limit = solver.domains[name][side]
            return name, limit if abs(limit) < _FAR and limit != self._base_limit(name, side) else otherwise

        arrays = sorted(self.demands.index_arrays)
        starts = [name for name in arrays if highest_of(name) in self._shrinking]
        for name in self.others:
            yield name, aim.targets.get(name, self._usual[name])
        for name in starts:
            yield lowest_of(name), 1
            yield highest_of(name), solver.domains[lowest_of(name)][0] + 1
        for name in sorted(self.sizes, key=lambda name: name not in self.windows):
            usual = 1 if name in self.enumerations else isqrt(aim.size) + 1 if name in self.windows else aim.size
            yield name, aim.targets.get(name, usual)
        for name in (name for name in arrays if name not in starts):
            yield end(highest_of(name), 1, aim.size - 1)
            is_stop = self._is_stop(name)
            yield (lowest_of(name), solver.domains[highest_of(name)][0] - 1) if is_stop else end(lowest_of(name), 0, 0)
        for name in self.strides:
            yield name, (least := solver.domains[name][0]) + aim.padding * (least > 1)
        for name in self.pointers:
            yield length_of(name), 0

    def _is_stop(self, array: str) -> bool:
        alone = (Ref(lowest_of(array)),)
        return any(each.terms.get(alone, 0) > 0 for clause in self._wishes for each in clause)

    def _base_limit(self, name: str, side: int) -> int:
        return _domain(self.program.containers[name.partition(" ")[2]].dtype)[side]

    def _given_shapes(self, shapes: Shapes) -> Iterator[Poly]:
        for name, shape in shapes.items():
            for extent, actual in zip(known_shape(self.program.containers[name]) or (), shape, strict=False):
                yield from (poly(extent) - actual, poly(actual) - extent)

    def _apart(self) -> Iterator[Poly]:
        """Each open stride steps over the dimension with the next smaller one."""
        yield from (poly(Ref(name)) - 1 for name in self.strides)
        ordered = []
        assumed_units = (name for name, value in self.program.assumptions.items() if value == 1)
        units = {Ref(name) for name in (*assumed_units, *likely_unit_strides(self.program, self._given))}
        for array in self.program.containers.values():
            if (shape := known_shape(array)) and names(*array.layout_exprs) <= self._base.domains.keys():
                dims = list(zip(array.strides, shape, strict=True))
                is_column_major = poly(array.strides[0]).constant == 1 or array.strides[0] in units
                dims = dims if is_column_major else dims[::-1]
                dims.sort(key=lambda dim: (self._open_in(poly(dim[0])), dim[0] not in units))
                for (inner, extent), (outer, _) in pairwise(dims):
                    if self._open_in(poly(outer)):
                        yield poly(outer) - poly(inner) * extent
                        yield poly(outer) - inner
                ordered += [name for stride, _ in dims for name in sorted(names(stride)) if name in self.strides]
        self.strides = list(dict.fromkeys((*ordered, *self.strides)))

    def _open_in(self, stride: Poly) -> int:
        return len(names(stride.expr()).intersection(self.strides))

    def _room_to_scatter(self) -> Iterator[Clause]:
        for name, use in sorted(self.demands.index_arrays.items()):
            if use.scatters and (shape := known_shape(self.program.containers[name])):
                yield frozenset([poly(Ref(highest_of(name))) - Ref(lowest_of(name)) + 1 - shape[0]])


def _domain(dtype: DType) -> Interval:
    return max(dtype.lowest, -_LONGEST), min(dtype.highest, _LONGEST)


def _stride_names(program: Program) -> list[str]:
    """The scalars that stand in strides, and neither in an extent nor in a range."""
    arrays = [array for array in program.containers.values() if known_shape(array)]
    extents = (extent for array in arrays for extent in array.shape if extent)
    ranges = (expr for loop in every(Loop, program.body) for expr in expressions(loop))
    return sorted(names(*(stride for array in arrays for stride in array.strides)) - names(*extents, *ranges))


def _slopes(wishes: list[Clause]) -> tuple[set[str], set[str]]:
    """The names on which some loop's length relies, and those that shorten one."""
    growing: set[str] = set()
    shrinking: set[str] = set()
    needed: set[str] = set()
    for length in (each.expr() for clause in wishes for each in clause):
        point = dict.fromkeys(names(length), 12)
        try:
            base = evaluate(length, point) or 0
            slopes = {name: (evaluate(length, point | {name: 48}) or 0) - base for name in point if name != TRIPS}
        except InvalidProgram:
            continue
        rising = {name for name, slope in slopes.items() if slope > 0}
        growing |= rising
        shrinking |= {name for name, slope in slopes.items() if slope < 0}
        if len(slopes) == 1:
            needed |= rising
    return growing - (shrinking - needed), shrinking


def _enumerations(program: Program, demands: Demands) -> set[str]:
    """The extents of dimensions whose positions have names, as a model's species do. They need no more room."""
    named = (
        program.containers[array].shape[dim : dim + 1]
        for (array, dim), pickers in demands.slots.items()
        if len(pickers) > 2
    )
    return names(*(extent for extents in named for extent in extents if extent))


def _unlike_each_other(scalars: list[str], demands: Demands) -> dict[str, int]:
    """1, unless another scalar picks that position in the same dimension of some array."""
    chosen: dict[str, int] = {}
    for name in scalars:
        taken = {chosen.get(other) for pickers in demands.slots.values() if name in pickers for other in pickers}
        chosen[name] = next(value for value in count(1) if value not in taken)
    return chosen
