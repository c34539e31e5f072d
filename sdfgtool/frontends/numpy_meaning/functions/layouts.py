"""Shapes, views, and arrays that are joined."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
import sympy

from sdfgtool.errors import Unsupported
from sdfgtool.frontends.numpy_meaning import integers
from sdfgtool.frontends.numpy_meaning.functions.creation import as_shape
from sdfgtool.frontends.numpy_meaning.functions.table import FUNCTIONS, as_array, as_axes, as_constant, implements
from sdfgtool.frontends.numpy_meaning.graph import Graph, Value, Window
from sdfgtool.frontends.numpy_meaning.kinds import supported
from sdfgtool.frontends.numpy_meaning.shapes import fit, require_equal
from sdfgtool.frontends.numpy_meaning.variables import leaves

FUNCTIONS[np.shape] = lambda graph, a: tuple(map(integers.plain, graph.shape(a)))
FUNCTIONS[np.ndim] = lambda graph, a: len(graph.shape(a))
FUNCTIONS[np.size] = lambda graph, a: integers.plain(sympy.Mul(*graph.shape(a)).expand())
FUNCTIONS[len] = lambda graph, a: (
    len(a) if isinstance(a, tuple | list | dict) else integers.plain(graph.shape(as_array(graph, a))[0])
)


_REARRANGING = """
    transpose matrix_transpose swapaxes moveaxis rollaxis expand_dims squeeze flip fliplr flipud rot90 atleast_1d
    atleast_2d atleast_3d
"""


def _rearranged(function: Callable[..., Any], graph: Graph, a: Value, /, *args: Value, **keywords: Value) -> Value:
    """NumPy shows what becomes of each axis on a sample, whose extents tell them apart."""
    shape, sizes = graph.shape(a), graph.sizes
    marks = [1 if function is np.squeeze and sizes.are_equal(extent, 1) else 2 + at for at, extent in enumerate(shape)]
    named = {name: as_constant(graph, each) for name, each in keywords.items()}
    if not (made := function(np.empty(marks, bool), *as_constant(graph, args), **named)).ndim:
        if shape:
            raise Unsupported("an array without dimensions")
        return a
    if not shape:
        return FUNCTIONS[np.full](graph, made.shape, a)
    old = [None if mark == 1 else mark - 2 for mark in made.shape]
    signs = {at: -1 if stride < 0 else 1 for at, stride in zip(old, made.strides, strict=True) if at is not None}
    graph.has_other_layouts |= list(signs) != sorted(signs)
    window = graph.window(a)
    corner = window.element([extent - 1 if signs.get(at) == -1 else 0 for at, extent in enumerate(shape)])
    axes = tuple((None, 1) if at is None else (window.axes[at][0], window.axes[at][1] * signs[at]) for at in old)
    new = Window(window.base, tuple(map(sizes.normal, corner)), axes)
    return graph.view(new, tuple(sympy.Integer(1) if at is None else shape[at] for at in old))


for _function in (np.ndarray.transpose, *(getattr(np, each) for each in _REARRANGING.split())):
    FUNCTIONS[_function] = partial(_rearranged, _function)


@implements(np.broadcast_to)
def _broadcast_to(graph: Graph, array: Value, shape: Value) -> Value:
    extents = as_shape(graph, shape)
    with graph.aliases.unseen():
        result = FUNCTIONS[np.full](graph, extents, fit(graph, array, extents, drops_units=False))
    return graph.standing_for(result, array, "np.broadcast_to; copy it")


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
    is_contiguous = all(n == 1 or strides[at] == sizes.normal(sympy.Mul(*old[at + 1 :])) for at, n in enumerate(old))
    # What NumPy computes has the order of its operands, and ours is always row-major.
    source, may_differ = a, graph.has_other_layouts and graph.root(a) not in (*graph.given, *graph.surely_row_major)
    if not is_contiguous or may_differ or graph.subset(a) is None:
        with graph.aliases.unseen():
            source = graph.standing_for(
                graph.copied(a), a, "reshaping what may not be contiguous; reshape a copy", "{}"
            )
    result = graph.replacement("numpy.reshape", graph.for_dace(source), list(map(sizes.normal, shape)))
    graph.reshaped[result] = source
    return result


@implements(np.concatenate)
def _concatenate(graph: Graph, arrays: Sequence[Value], /, axis: Value = 0) -> Value:
    if axis is None or not isinstance(arrays, tuple | list):
        raise Unsupported("np.concatenate without an axis, or of one array's rows")
    arrays = [FUNCTIONS[np.asarray](graph, each) for each in arrays]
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
