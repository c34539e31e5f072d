"""Guesses which of an argument's symbolic strides is 1. A wrong guess costs time, never a result."""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping

from sdfgtool.ir.algebra import evaluate
from sdfgtool.ir.assumptions import fixed_integers
from sdfgtool.ir.expr import Ref, names, refs
from sdfgtool.ir.layout import row_major
from sdfgtool.ir.nodes import Container, Loop, Node, Program
from sdfgtool.ir.tree import children, expressions

# How gt4py.next passes a field's domain. It allocates column-major, whatever the order of its maps.
_GT4PY_NEXT_DOMAIN = re.compile(r"__\w+_range_0")
_Family = tuple[int, frozenset[str]]


def likely_unit_strides(program: Program, given: Mapping[str, int] | None = None) -> list[str]:
    """At most one symbol for each array argument of which no stride is known, assumed or `given` to be 1."""
    values = program.assumptions | dict(given or {})
    arguments = [program.containers[name] for name in program.arguments if program.containers[name].shape]
    unsettled = [array for array in arguments if _unit_dimension(array, values) is None]
    if not unsettled:
        return []
    extents = names(*(extent for array in arguments for extent in array.shape if extent))
    free = set(fixed_integers(program)) - extents - values.keys()
    known, mapped = _known_layouts(program, values), _map_orders(program)
    is_column_major = any(map(_GT4PY_NEXT_DOMAIN.fullmatch, program.arguments))

    def likeliest(array: Container, symbols: Mapping[int, str]) -> str:
        like, votes = known[len(array.shape)], mapped[_family(array)]
        return symbols[max(symbols, key=lambda dim: (like[dim], is_column_major and dim == 0, votes[dim], dim))]

    found = []
    for array in unsettled:
        strides = enumerate(array.strides)
        if symbols := {dim: each.name for dim, each in strides if isinstance(each, Ref) and each.name in free}:
            found.append(likeliest(array, symbols))
    return list(dict.fromkeys(found))


def _unit_dimension(array: Container, values: Mapping[str, int]) -> int | None:
    return max((dim for dim, stride in enumerate(array.strides) if evaluate(stride, values) == 1), default=None)


def _known_layouts(program: Program, values: Mapping[str, int]) -> dict[int, Counter[int]]:
    """By rank, the contiguous dimensions of other arrays. A row-major transient has only got the default."""
    found: dict[int, Counter[int]] = defaultdict(Counter)
    for name, array in program.containers.items():
        is_chosen = name in program.arguments or not (array.persistent or array.strides == row_major(array.shape))
        if is_chosen and (dim := _unit_dimension(array, values)) is not None:
            found[len(array.shape)][dim] += 1
    return found


def _family(array: Container) -> _Family:
    """Arrays over the same sizes mostly come from one allocator."""
    return len(array.shape), frozenset(names(*filter(None, array.shape)))


def _map_orders(program: Program) -> dict[_Family, Counter[int]]:
    """Who nests maps is free to choose their order, and puts the contiguous dimension innermost."""
    votes: dict[_Family, Counter[int]] = defaultdict(Counter)
    for name, dim in set(_innermost_dimensions(program.body, ())):
        if name in program.arguments:
            votes[_family(program.containers[name])][dim] += 1
    return votes


def _innermost_dimensions(node: Node, maps: tuple[str, ...]) -> Iterator[tuple[str, int]]:
    for ref in (ref for expr in expressions(node) for ref in refs(expr) if len(ref.index) > 1 and not ref.view):
        walked = [dim for var in maps for dim, index in enumerate(ref.index) if var in names(index)]
        if len(set(walked)) > 1:
            yield ref.name, walked[-1]
    inner = (*maps, node.var) if isinstance(node, Loop) and node.kind == "map" else maps
    for child in children(node):
        yield from _innermost_dimensions(child, inner)
