"""Values for the sizes that nobody has given."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Mapping
from math import prod

from sdfgtool.analysis.extremes import alternatives
from sdfgtool.analysis.unit_strides import likely_unit_strides
from sdfgtool.ir.algebra import Poly, direction, evaluate, may_fail, poly
from sdfgtool.ir.assumptions import fixed_integers
from sdfgtool.ir.expr import Cast, Expr, Op, Ref, map_parts, names, refs
from sdfgtool.ir.nodes import Loop, Node, Program
from sdfgtool.ir.tree import every, expressions, outermost_loops, walk

_ELEMENTS = 6_000_000  # Of the largest array, which is beyond the caches.
_VISITS = 3000  # The most iterations of a nest, for each of those.
_SHORT_ROW = 40
_REPEATS = 100
_HALO, _FILTER, _SPECIES = 3, 60, 6


def typical_sizes(program: Program, given: Mapping[str, int], elements: int = _ELEMENTS) -> list[dict[str, int]]:
    """Those of large arrays with equal extents, and, if that differs, of tall ones with short rows.

    Integers that are neither extents nor in a loop's range stay unknown.
    """
    guess = _Guess(program, given, elements)
    square, tall = guess.sizes(is_tall=False), guess.sizes(is_tall=True)
    return [square] if square == tall else [square, tall]


class _Guess:
    def __init__(self, program: Program, given: Mapping[str, int], elements: int) -> None:
        self.containers, self.elements = program.containers, elements
        fixed = set(fixed_integers(program))
        self.known = program.assumptions | {name: value for name, value in given.items() if name in fixed}
        self.known |= dict.fromkeys(likely_unit_strides(program, self.known), 1)
        self.free = fixed - self.known.keys()
        shapes = (tuple(filter(None, array.shape)) for array in program.containers.values())
        self.shapes = list(dict.fromkeys(filter(None, shapes)))
        self.loops = [loop for loop in every(Loop, program.body) if names(loop.start, loop.stop) & self.free]
        self.nests = set(_nests(program.body, ()))
        self.shapes += self.shapes_behind_pointers(program)
        self.extents = names(*(each for shape in self.shapes for each in shape)) & self.free
        self.species = self.extents_of_species(program)

    def extents_of_species(self, program: Program) -> set[str]:
        """Those of dimensions whose members the arguments name, as in `q[rain, k, i]` and `q[snow, k, i]`."""
        if len(labels := self.free - self.extents) < 2:
            return set()
        members = defaultdict[Expr, set[str]](set)
        for ref in (ref for node in walk(program.body) for expr in expressions(node) for ref in refs(expr)):
            for index, extent in zip(ref.index, self.containers[ref.name].shape, strict=False):
                if extent and not ref.view and len(used := names(index)) == 1 and used <= labels:
                    members[extent] |= used
        return names(*(extent for extent, named in members.items() if len(named) > 2)) & self.free

    def shapes_behind_pointers(self, program: Program) -> list[tuple[Expr, ...]]:
        """For each access through a bare pointer, the sizes that its subscript and the loops in that use."""
        if not any(None in array.shape for array in self.containers.values()):
            return []
        ends = {loop.var: names(loop.start, loop.stop) for loop in self.loops}
        elements = (ref for node in walk(program.body) for expr in expressions(node) for ref in refs(expr))
        used = (names(*ref.index) for ref in elements if None in self.containers[ref.name].shape)
        sizes = (sorted(own.union(*(ends.get(name, ()) for name in own)) & self.free) for own in used)
        return list(dict.fromkeys(tuple(map(Ref, each)) for each in sizes if each))

    def sizes(self, is_tall: bool) -> dict[str, int]:
        values = dict.fromkeys(self.species, _SPECIES) | self.known
        lengths = [_length(loop) for loop in self.loops] + [poly(each) for shape in self.shapes for each in shape]
        subtracted = {name for each in lengths for name, slope in self.slopes(each).items() if slope < 0}
        extents = self.extents
        cases = (self.slopes(each) for length in lengths for each in _cases(length))
        subtracted |= {name for slopes in cases for name, slope in slopes.items() if slope < 0} - extents
        for name in subtracted & extents:
            is_alone = any(len(shape) == 1 and name in names(*shape) for shape in self.shapes)
            values[name] = _FILTER if is_alone else _HALO
        values |= dict.fromkeys(subtracted - extents, 1)
        if is_tall:
            symbolic = [[each for each in shape if names(each) & self.free] for shape in self.shapes]
            rows = names(*(each for shape in symbolic for each in shape[1:])) & self.free
            if rows >= extents - values.keys():  # Square arrays stay large.
                rows -= names(*(each for shape in symbolic for each in shape[:1]))
            values = dict.fromkeys(rows, _SHORT_ROW) | values
        values = self.filling(values) | values
        for loop in self.loops:
            for name in sorted({name for each in _cases(_length(loop)) for name in self.slopes(each)} - values.keys()):
                values[name] = self.reach(loop, values)
        for length in lengths:  # Given sizes may have left a loop empty.
            if (value := _value(length.expr(), values)) is not None and value <= 0:
                for name in [name for name, slope in self.slopes(length).items() if slope > 0][:1]:
                    values[name] += values[name] - value
        return dict.fromkeys(names(*(loop.stop for loop in self.loops)) & self.free, _REPEATS) | values

    def slopes(self, length: Poly) -> dict[str, int]:
        alone = ((term[0], factor) for term, factor in length.terms.items() if len(term) == 1)
        return {atom.name: factor for atom, factor in alone if isinstance(atom, Ref) and atom.name in self.free}

    def filling(self, values: Mapping[str, int]) -> dict[str, int]:
        """For each extent that has no value, the largest with which none of its arrays has too many elements."""
        found: dict[str, int] = {}
        arrays: list[tuple[list[str], float]] = [
            (
                [name for each in shape for name in _factors(each) if name in self.free and name not in values],
                prod(max(_value(each, values) or 1, 1) for each in shape),
            )
            for shape in self.shapes
        ]
        for stops in self.nests:
            growing = [name for each in stops for name in _factors(each) if name in self.extents - values.keys()]
            known = prod(max(_value(each, values) or 1, 1) for each in stops)
            arrays.append((growing, known / _VISITS))
        for open_names, rest in arrays:
            for name in open_names:
                side = int(max(self.elements / rest, 8 ** len(open_names)) ** (1 / len(open_names)))
                found[name] = min(found.get(name, side), side)
        return {name: side | 1 for name, side in found.items()}  # A power of two would crowd the caches.

    def reach(self, loop: Loop, values: Mapping[str, int]) -> int:
        """The shortest extent that the loop walks along. One that walks along none is a time loop."""
        found = [
            _value(extent, values) if extent else None
            for node in walk(loop.body)
            for expr in expressions(node)
            for ref in refs(expr)
            if not ref.view
            for index, extent in zip(ref.index, self.containers[ref.name].shape, strict=True)
            if loop.var in names(index)
        ]
        return min(filter(None, found), default=int(self.elements**0.5) if found else _REPEATS)


def _nests(node: Node, around: tuple[Expr, ...]) -> Iterator[tuple[Expr, ...]]:
    """The ends of the loops around each innermost statement."""
    inner = outermost_loops(node)
    yield from [around] * (not inner)
    for loop in inner:
        yield from _nests(loop, (*around, loop.stop if direction(loop.step) > 0 else loop.start))


def _length(loop: Loop) -> Poly:
    return (poly(_without_casts(loop.stop)) - _without_casts(loop.start)) * direction(loop.step)


def _cases(length: Poly) -> list[Poly]:
    """Without the minima and maxima that blocking a loop brings in."""
    return [each for longest in alternatives(length, "max") for each in alternatives(longest, "min")]


def _without_casts(expr: Expr) -> Expr:
    return _without_casts(expr.arg) if isinstance(expr, Cast) else map_parts(expr, _without_casts)


def _factors(extent: Expr) -> list[str]:
    """The symbols whose product it grows with."""
    if isinstance(extent, Op) and extent.op == "mul":
        return [name for arg in extent.args for name in _factors(arg)]
    return sorted(names(extent))


def _value(expr: Expr, values: Mapping[str, int]) -> int | None:
    return None if may_fail(expr) else evaluate(expr, values)
