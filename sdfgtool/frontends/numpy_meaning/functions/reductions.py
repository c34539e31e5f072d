"""Reductions, through DaCe's library node."""

from __future__ import annotations

import numpy as np

from sdfgtool.errors import Unsupported
from sdfgtool.frontends.numpy_meaning import subscripts, ufuncs
from sdfgtool.frontends.numpy_meaning.faults import raise_if
from sdfgtool.frontends.numpy_meaning.functions.table import (
    FUNCTIONS,
    as_axes,
    as_flag,
    converted,
    dtype_of,
    implements,
)
from sdfgtool.frontends.numpy_meaning.graph import Graph, Value
from sdfgtool.frontends.numpy_meaning.kinds import BOOL, Dtype, Kind


def _fold(graph: Graph, a: Value, axis: Value, keepdims: Value, code: str, identity: Value, dtype: Dtype) -> Value:
    if not (shape := graph.shape(a)):
        return converted(graph, a, dtype)
    axes = as_axes(graph, axis, len(shape))
    result = graph.temporary(dtype, tuple(extent for at, extent in enumerate(shape) if at not in axes))
    if 0 in shape:
        graph.assign(result, identity)
    elif all(shape[at] == 1 for at in axes):
        picked = subscripts.load(graph, a, tuple(0 if at in axes else slice(None) for at in range(len(shape))))
        graph.assign(result, picked)
    else:
        source = graph.for_dace(a, dtype)
        graph.replacement("dace.reduce", f"lambda x, y: {code}", source, result, sorted(axes), identity)
    if not as_flag(keepdims):
        return result
    return FUNCTIONS[np.expand_dims](graph, result, axes)


@implements(np.sum, sign="+")
@implements(np.prod, sign="*")
def _total(
    graph: Graph, a: Value, axis: Value = None, dtype: Value = None, *, keepdims: Value = False, sign: str
) -> Value:
    own = dtype_of(dtype, np.sum(np.ones(1, graph.kind(a).dtype)).dtype)
    return _fold(graph, a, axis, keepdims, f"x {sign} y", int(sign == "*"), own)


@implements(np.any, code="x or y", identity=0)
@implements(np.all, code="x and y", identity=1)
def _truth(graph: Graph, a: Value, axis: Value = None, *, keepdims: Value = False, code: str, identity: int) -> Value:
    return _fold(graph, a, axis, keepdims, code, identity, BOOL)


@implements(np.max, np.amax, name="max")
@implements(np.min, np.amin, name="min")
def _extremum(graph: Graph, a: Value, axis: Value = None, *, keepdims: Value = False, name: str) -> Value:
    dtype, shape = graph.kind(a).dtype, graph.shape(a)
    for extent in (shape[at] for at in as_axes(graph, axis, len(shape))):
        if not graph.sizes.holds(extent - 1):
            raise_if(graph, "note", f"ValueError: np.{name} of no elements", "{0} == 0", extent)
    if dtype.kind not in "fiu":
        if dtype != BOOL:
            raise Unsupported(f"np.{name} of {dtype}")
        return FUNCTIONS[np.any if name == "max" else np.all](graph, a, axis, keepdims=keepdims)
    limits = np.finfo(dtype) if dtype.kind == "f" else np.iinfo(dtype)
    identity = dtype.type(limits.min if name == "max" else limits.max).item()
    result = _fold(graph, a, axis, keepdims, f"{name}(x, y)", identity, dtype)
    if dtype.kind != "f":
        return result
    # That fold skips NaN. A sum of the NaNs alone brings it back, and runs on lanes.
    graph.compute(nans := graph.temporary(dtype, shape), f"{{0}} if {{0}} != {{0}} else dace.{dtype}(0)", a)
    found = _fold(graph, nans, axis, keepdims, "x + y", 0, dtype)
    return ufuncs.select(graph, Kind(dtype), "{0} if {0} != {0} else {1}", found, result)
