"""Indexing as in NumPy: negative indices count from the back, slices are cut to fit, and extents of 1 stay."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import sympy

from sdfgtool.errors import Unsupported
from sdfgtool.frontends.numpy_meaning import integers, ufuncs
from sdfgtool.frontends.numpy_meaning.faults import note_table, position
from sdfgtool.frontends.numpy_meaning.graph import Element, Graph, Shape, Value, Window
from sdfgtool.frontends.numpy_meaning.kinds import BOOL, Kind
from sdfgtool.frontends.numpy_meaning.shapes import broadcast, fit, require_equal, separate
from sdfgtool.frontends.numpy_meaning.sizes import Index


def load(graph: Graph, array: str, key: Any) -> Value:
    if _has_arrays(graph, key):
        shape, place = _indirect(graph, array, key)
        result = graph.temporary(graph.kind(array).dtype, shape)
        graph.loops(shape, lambda at: graph.compute(Element(result, at), "{0}", place(at)))
        return result
    if isinstance(part := _part(graph, array, key), Element):
        return _loaded(graph, part)
    return part


def _loaded(graph: Graph, element: Element) -> str:
    """An integer that is read twice gets one name, so that a test of it tells about its later use as an index."""
    dtype, root = graph.kind(element.array).dtype, graph.root(element.array)
    key = f"{element} {len(graph.aliases.writes[root])} {graph.aliases.loops}"
    if key not in graph.remembered or dtype.kind not in "iu" or root not in graph.given:
        result = graph.remembered[key] = graph.temporary(dtype)
        graph.compute(result, "{0}", element)
        note_table(graph, element.array, result)
    return str(graph.remembered[key])


def store(graph: Graph, array: str, key: Any, value: Value) -> None:
    dtype, value = graph.kind(array).dtype, integers.checked(graph, value)
    if _has_arrays(graph, key):
        shape, place = _indirect(graph, array, key, is_target=True)
        is_apart = not graph.is_array(value) or graph.root(value) != graph.root(array)
        source = fit(graph, value if is_apart else graph.copied(value), shape)
        graph.loops(shape, lambda at: graph.compute(place(at), "{0}", _at(graph, source, at), types=[dtype]))
    elif isinstance(part := _part(graph, array, key), Element):
        if graph.is_array(value):
            raise ValueError("an array cannot be stored in one element")
        graph.compute(part, "{0}", value, types=[dtype])
    elif value != part or not isinstance(value, str):
        graph.assign(part, separate(graph, fit(graph, value, graph.shape(part)), part))


def is_mask(graph: Graph, key: Any) -> bool:
    return graph.is_array(key) and graph.kind(key).dtype == BOOL


def store_where(graph: Graph, array: str, mask: str, value: Value) -> None:
    shape, window = graph.shape(mask), graph.window(mask)
    require_equal(graph, graph.shape(array)[: len(shape)], shape)
    trailing = len(graph.shape(array)) - len(shape)
    mask = graph.view(window._replace(axes=(*window.axes, *[(None, 1)] * trailing)), (*shape, *[1] * trailing))
    dtype = graph.kind(array).dtype
    graph.assign(array, ufuncs.select(graph, Kind(dtype), "{1} if {0} else {2}", mask, value, array, conditions=1))


def _has_arrays(graph: Graph, key: Any) -> bool:
    return any(map(graph.is_array, key if isinstance(key, tuple) else [key]))


def _entries(key: Any, rank: int) -> list[Any]:
    """One for each dimension, and None for each new one."""
    entries = list(key) if isinstance(key, tuple) else [key]
    gaps = [at for at, each in enumerate(entries) if each is ...]
    missing = rank - sum(each is not None and each is not ... for each in entries)
    if missing < 0 or len(gaps) > 1:
        raise IndexError(f"too many indices for an array of {rank} dimensions")
    at = gaps[0] if gaps else len(entries)
    return [*entries[:at], *[slice(None)] * missing, *entries[at + 1 :]]


def _part(graph: Graph, array: str, key: Any) -> str | Element:
    window, old = graph.window(array), enumerate(graph.shape(array))
    corner, axes, shape = [], list[tuple[int | None, Index]](), []
    for entry in _entries(key, len(window.axes)):
        if entry is None:
            axes.append((None, 1))
            shape.append(sympy.Integer(1))
            continue
        axis, extent = next(old)
        if isinstance(entry, slice):
            start, length, step = _slice(graph, entry, extent)
            corner.append(start)
            axes.append((window.axes[axis][0], window.axes[axis][1] * step))
            shape.append(graph.sizes.normal(length))
        else:
            corner.append(position(graph, graph.index(entry), extent))
    if shape:
        starts = tuple(map(graph.sizes.normal, window.element(corner)))
        return graph.view(Window(window.base, starts, tuple(axes)), tuple(shape))
    if any(each is ... for each in (key if isinstance(key, tuple) else [key])):
        raise Unsupported("a view without dimensions")
    return Element(array, corner)


def step_of(graph: Graph, value: Value) -> Index:
    """Positive, or else a constant."""
    step = graph.index(value, "a step")
    if not graph.sizes.holds(step - 1) and (step := graph.sizes.constant(step, "a step that may be negative and")) == 0:
        raise ValueError("a step cannot be 0")
    return sympy.sympify(step)


def length(graph: Graph, start: Index, stop: Index, step: Index) -> Index:
    """That of a range."""
    sign = -1 if step.is_Integer and step < 0 else 1
    span = graph.sizes.normal(sign * (stop - start))
    if graph.sizes.is_fixed(span) and not graph.sizes.is_natural(span):
        span = span if graph.sizes.holds(span - 1) else 0
    elif not graph.sizes.holds(span):
        span = 0 if graph.sizes.holds(-span) else graph.integer("std.max({0}, dace.int64(0))", span, low=0)
    return integers.quotient(graph, span + sign * step - 1, sign * step) if span != 0 else sympy.Integer(0)


def _slice(graph: Graph, entry: slice, extent: Index) -> tuple[Index, Index, Index]:
    step = step_of(graph, 1 if entry.step is None else entry.step)
    shift = -1 if step.is_Integer and step < 0 else 0
    defaults = (extent - 1, sympy.Integer(-1)) if shift else (sympy.Integer(0), extent)
    start, stop = (
        default if given is None else _end(graph, graph.index(given, "the end of a slice"), extent, shift)
        for given, default in zip((entry.start, entry.stop), defaults, strict=True)
    )
    return start, length(graph, start, stop, step), step


def _end(graph: Graph, end: Index, extent: Index, shift: int) -> Index:
    """It lies from `shift` to `extent + shift`."""
    holds = graph.sizes.holds
    graph.sizes.pair_up(end, extent)
    if holds(end):
        if holds(extent + shift - end):
            return end
        if holds(end - extent - shift):
            return extent + shift
        extent = graph.sizes.clamps_to(extent)
        return graph.integer("std.min({0}, {1})", end, extent + shift, low=shift, high=extent + shift)
    if holds(-end - 1) and (holds(end + extent - shift) or holds(shift - end - extent)):
        return end + extent if holds(end + extent - shift) else sympy.Integer(shift)
    extent = graph.sizes.clamps_to(extent)
    code = "std.max({0} + {1}, {2}) if {0} < 0 else std.min({0}, {1} + {2})"
    return graph.integer(code, end, extent, sympy.Integer(shift), low=shift, high=extent + shift)


def _indirect(
    graph: Graph, array: str, key: Any, is_target: bool = False
) -> tuple[Shape, Callable[[Sequence[Index]], Element]]:
    """The shape of what arrays of indices select, and the element of `array` for each of its positions."""
    entries = _entries(key, len(graph.shape(array)))
    advanced = [at for at, each in enumerate(entries) if each is not None and not isinstance(each, slice)]
    first, count = advanced[0], len(advanced)
    is_split = isinstance(key, tuple) and any(each is ... for each in key[1:-1])
    if advanced[-1] != first + count - 1 or (is_split and count > 1):
        raise Unsupported("arrays of indices with a slice between them")
    indices = entries[first : first + count]
    if any(graph.kind(each).dtype.kind not in "iu" for each in indices):
        raise Unsupported("an index that is no integer beside others")
    if is_target:
        indices = [graph.copied(x) if graph.is_array(x) and graph.root(x) == graph.root(array) else x for x in indices]
    whole = _part(graph, array, (*entries[:first], *[slice(None)] * count, *entries[first + count :]))
    assert isinstance(whole, str)
    extents, (inner, fitted) = graph.shape(whole), broadcast(graph, indices)

    def place(at: Sequence[Index]) -> Element:
        found = []
        for index, extent in zip(fitted, extents[first:], strict=False):
            index = (
                _loaded(graph, _at(graph, index, at[first : first + len(inner)])) if graph.is_array(index) else index
            )
            found.append(position(graph, graph.index(index), extent))
        return Element(whole, [*at[:first], *found, *at[first + len(inner) :]])

    return (*extents[:first], *inner, *extents[first + count :]), place


def _at(graph: Graph, value: Value, at: Sequence[Index]) -> Value:
    if not (shape := graph.shape(value)):
        return value
    own = zip(shape, at[len(at) - len(shape) :], strict=True)
    return Element(value, [0 if extent == 1 else each for extent, each in own])
