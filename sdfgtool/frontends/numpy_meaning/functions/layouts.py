"""Shapes, views, and arrays that are joined."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import sympy

from sdfgtool.errors import Unsupported
from sdfgtool.frontends.numpy_meaning import integers, subscripts
from sdfgtool.frontends.numpy_meaning.functions.creation import as_shape
from sdfgtool.frontends.numpy_meaning.functions.table import (
    FUNCTIONS,
    as_array,
    as_axes,
    implements,
    standing_for,
)
from sdfgtool.frontends.numpy_meaning.graph import Graph, Value
from sdfgtool.frontends.numpy_meaning.kinds import supported
from sdfgtool.frontends.numpy_meaning.shapes import fit, require_equal
from sdfgtool.frontends.numpy_meaning.variables import leaves

FUNCTIONS[np.shape] = lambda graph, a: tuple(map(integers.plain, graph.shape(a)))
FUNCTIONS[np.ndim] = lambda graph, a: len(graph.shape(a))
FUNCTIONS[np.size] = lambda graph, a: integers.plain(sympy.Mul(*graph.shape(a)).expand())
FUNCTIONS[len] = lambda graph, a: (
    len(a) if isinstance(a, tuple | list) else integers.plain(graph.shape(as_array(graph, a))[0])
)


@implements(np.transpose)
def _transpose(graph: Graph, a: Value, axes: Value = None) -> Value:
    if not (shape := graph.shape(a)):
        return a
    order = as_axes(graph, axes, len(shape))[:: -1 if axes is None else 1]
    if len(order) != len(shape):
        raise ValueError("axes don't match array")
    graph.has_other_layouts, window = True, graph.window(a)
    return graph.view(window._replace(axes=tuple(window.axes[at] for at in order)), tuple(shape[at] for at in order))


FUNCTIONS[np.ndarray.transpose] = lambda graph, a, *axes: _transpose(
    graph, a, axes if axes not in ((), (None,)) else None
)


@implements(np.swapaxes)
def _swap_axes(graph: Graph, a: Value, axis1: Value, axis2: Value) -> Value:
    order = list(range(len(graph.shape(a))))
    (one,), (other,) = (as_axes(graph, each, len(order)) for each in (axis1, axis2))
    order[one], order[other] = other, one
    return _transpose(graph, a, order)


@implements(np.expand_dims)
def expand(graph: Graph, a: Value, axis: Value) -> Value:
    new = as_axes(graph, axis, rank := len(graph.shape(a)) + len(list(leaves((), axis))))
    return subscripts.load(graph, as_array(graph, a), tuple(None if at in new else slice(None) for at in range(rank)))


@implements(np.flip)
def _flip(graph: Graph, m: Value, axis: Value = None) -> Value:
    axes = as_axes(graph, axis, rank := len(graph.shape(m)))
    return subscripts.load(
        graph, as_array(graph, m), tuple(slice(None, None, -1 if at in axes else 1) for at in range(rank))
    )


@implements(np.reshape, np.ndarray.reshape)
def _reshape(graph: Graph, a: Value, /, *extents: Value) -> Value:
    sizes, old = graph.sizes, graph.shape(as_array(graph, a))
    shape, count = [graph.index(each, "an extent") for _, each in leaves((), extents)], sympy.Mul(*old)
    if not shape:
        raise Unsupported("an array without dimensions")
    if -1 in shape:
        rest = -sympy.Mul(*shape)
        if not sizes.holds(rest - 1):
            raise ValueError("the extent -1 cannot be worked out")
        exact = sympy.cancel(count / rest)
        shape[shape.index(-1)] = exact if sympy.denom(exact) == 1 else integers.quotient(graph, count, rest)
    require_equal(graph, (count,), (sympy.Mul(*as_shape(graph, shape)),))
    strides = [sizes.normal(each) for each in graph.sdfg.arrays[a].strides]
    is_dense = all(n == 1 or strides[at] == sizes.normal(sympy.Mul(*old[at + 1 :])) for at, n in enumerate(old))
    # What NumPy computes has the order of its operands, and ours is always row-major.
    source, may_differ = a, graph.has_other_layouts and graph.root(a) not in (*graph.given, *graph.surely_row_major)
    if not is_dense or may_differ or graph.subset(a) is None:
        with graph.aliases.unseen():
            source = graph.copied(a)
        standing_for(graph, source, a, "reshaping what may not be contiguous; reshape a copy")
    result = graph.replacement("numpy.reshape", graph.for_dace(source), list(map(sizes.normal, shape)))
    graph.reshaped[result] = source
    return result


FUNCTIONS[np.ravel] = lambda graph, a: _reshape(graph, a, -1)
FUNCTIONS[np.ndarray.flatten] = lambda graph, a: graph.copied(_reshape(graph, a, -1))


@implements(np.concatenate)
def _concatenate(graph: Graph, arrays: Sequence[Value], /, axis: Value = 0) -> Value:
    if axis is None or not isinstance(arrays, tuple | list):
        raise Unsupported("np.concatenate without an axis, or of one array's rows")
    first = graph.shape(as_array(graph, arrays[0]))
    (along,) = as_axes(graph, axis, len(first))
    lengths = [graph.shape(as_array(graph, each))[along] for each in arrays]
    dtype = supported(np.result_type(*(graph.kind(each).dtype for each in arrays)))
    result, start = graph.temporary(dtype, (*first[:along], sum(lengths), *first[along + 1 :])), 0
    for each, length in zip(arrays, lengths, strict=True):
        require_equal(graph, shape := (*first[:along], length, *first[along + 1 :]), graph.shape(each))
        starts = tuple(start if at == along else 0 for at in range(len(first)))
        graph.assign(graph.view(graph.window(result)._replace(starts=starts), shape), fit(graph, each, shape))
        start += length
    return result


@implements(np.stack)
def _stack(graph: Graph, arrays: Sequence[Value], axis: Value = 0) -> Value:
    return _concatenate(graph, [expand(graph, each, axis) for each in arrays], axis)
