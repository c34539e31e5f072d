"""New arrays."""

from __future__ import annotations

from typing import Any

import dace
import numpy as np

from sdfgtool.errors import Unsupported
from sdfgtool.frontends.numpy_meaning import integers, subscripts, ufuncs
from sdfgtool.frontends.numpy_meaning.faults import raise_if
from sdfgtool.frontends.numpy_meaning.functions.table import as_array, converted, dtype_of, implements
from sdfgtool.frontends.numpy_meaning.graph import Graph, Shape, Value
from sdfgtool.frontends.numpy_meaning.kinds import FLOAT, INT
from sdfgtool.frontends.numpy_meaning.outside import Captured
from sdfgtool.frontends.numpy_meaning.shapes import fit, require_equal
from sdfgtool.frontends.numpy_meaning.variables import leaves


def as_shape(graph: Graph, given: Value) -> Shape:
    shape = tuple(graph.index(each, "an extent") for _, each in leaves((), given))
    for extent in shape:
        if not graph.sizes.holds(extent):
            if graph.sizes.is_fixed(extent):
                raise ValueError("negative dimensions are not allowed")
            raise_if(graph, "stop", "ValueError: negative dimensions are not allowed", "{0} < 0", extent)
    return shape


@implements(np.empty, np.ndarray, dace.ndarray, dace.define_local, value=None)
@implements(np.zeros, value=0)
@implements(np.ones, value=1)
def _new(graph: Graph, shape: Value, dtype: Value = None, *, value: Value) -> Value:
    graph.surely_row_major.add(result := _filled(graph, shape, dtype, value=value))
    return result


def _filled(graph: Graph, shape: Value, dtype: Value = None, *, value: Value) -> Value:
    if not (extents := as_shape(graph, shape)):
        raise Unsupported("an array without dimensions")
    result = graph.temporary(dtype_of(dtype, float), extents)
    if value is not None:
        graph.assign(result, fit(graph, integers.checked(graph, value), extents))
    return result


@implements(np.full)
def full(graph: Graph, shape: Value, fill_value: Value, dtype: Value = None) -> Value:
    return _new(graph, shape, dtype or Captured(graph.kind(fill_value).dtype), value=fill_value)


@implements(np.full_like)
def _full_like(graph: Graph, a: Value, fill_value: Value, dtype: Value = None, *, shape: Value = None) -> Value:
    if shape is None and not graph.is_array(a):
        return converted(graph, fill_value or 0, dtype_of(dtype, graph.kind(a).dtype))
    shape = graph.shape(a) if shape is None else shape
    return _filled(graph, shape, dtype or Captured(graph.kind(a).dtype), value=fill_value)


@implements(np.empty_like, fill_value=None)
@implements(np.zeros_like, fill_value=0)
@implements(np.ones_like, fill_value=1)
def filled_like(graph: Graph, a: Value, dtype: Value = None, *, shape: Value = None, fill_value: Value) -> Value:
    return _full_like(graph, a, fill_value, dtype, shape=shape)


@implements(np.array, np.ndarray.astype)
def _copy(graph: Graph, given: Value, /, dtype: Value = None) -> Value:
    if not isinstance(given, tuple | list):
        return converted(graph, given, dtype_of(dtype, graph.kind(given).dtype))

    def samples(value: Value) -> Any:
        return [samples(each) for each in value] if isinstance(value, tuple | list) else ufuncs.sample(graph, value)

    like, items = np.array(samples(given)), list(leaves((), given))
    inner = graph.shape(items[0][1]) if items else ()
    result = _filled(graph, (*like.shape[: like.ndim - len(inner)], *inner), dtype or Captured(like.dtype), value=None)
    for position, item in items:
        require_equal(graph, inner, graph.shape(item))
        subscripts.store(graph, result, position, item)
    return result


@implements(np.asarray)
def _unless_array(graph: Graph, a: Value, dtype: Value = None) -> Value:
    is_same = graph.is_array(a) and dtype_of(dtype, graph.kind(a).dtype) == graph.kind(a).dtype
    return a if is_same else _copy(graph, a, dtype)


@implements(np.ndarray.fill)
def _fill(graph: Graph, a: Value, value: Value, /) -> None:
    subscripts.store(graph, as_array(graph, a), ..., value)


@implements(np.arange)
def _arange(graph: Graph, *ends: Value, dtype: Value = None) -> Value:
    if any(graph.kind(each).dtype.kind == "f" for each in ends):
        if not all(isinstance(each, int | float) for each in ends) or dtype_of(dtype, float) != FLOAT:
            raise Unsupported("np.arange of floats that are no constants, since its length depends on rounding")
        made = np.arange(*ends)
        result, (first, second) = graph.temporary(made.dtype, made.shape), [*made[:2], 0.0, 0.0][:2]
        graph.compute(result, "{0} + {i[0]} * {1}", first, second - first)
        return result
    start, stop, step = counted(graph, *ends)
    result = graph.temporary(dtype_of(dtype, INT), (subscripts.length(graph, start, stop, step),))
    graph.compute(result, "{0} + {i[0]} * {1}", start, step)
    return result


def counted(graph: Graph, *ends: Value) -> Shape:
    """The start, the stop and the step, from the arguments of `range`."""
    range(*[1] * len(ends))
    start, stop, step = (0, *ends, 1) if len(ends) == 1 else (*ends, 1)[:3]
    return graph.index(start, "a bound"), graph.index(stop, "a bound"), subscripts.step_of(graph, step)
