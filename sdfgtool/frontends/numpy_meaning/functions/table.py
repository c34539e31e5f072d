"""The table of functions, and how their arguments are read."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

import dace
import numpy as np

from sdfgtool.errors import Unsupported
from sdfgtool.frontends.numpy_meaning import integers
from sdfgtool.frontends.numpy_meaning.graph import Graph, Value, describe
from sdfgtool.frontends.numpy_meaning.kinds import INT, NUMBERS, Dtype, supported
from sdfgtool.frontends.numpy_meaning.outside import as_python

Function = Callable[..., Value]
FUNCTIONS: dict[object, Function] = {}


def implements(*originals: object, **bound: Any) -> Callable[[Function], Function]:
    def register(function: Function) -> Function:
        FUNCTIONS.update(dict.fromkeys(originals, partial(function, **bound)))
        return function

    return register


def dtype_of(given: Value, default: Any = None) -> Dtype:
    if given is None:
        return supported(default)
    original = as_python(given)
    return supported(original.type if isinstance(original, dace.typeclass) else original)


def as_array(graph: Graph, value: Value) -> str:
    if not graph.is_array(value):
        raise Unsupported(
            f"{'a number' if isinstance(value, (str, *NUMBERS)) else describe(value)} in place of an array"
        )
    return str(value)


def as_constant(graph: Graph, value: Value) -> Any:
    """Integers, which the build is then for."""
    if isinstance(value, tuple | list):
        return type(value)(as_constant(graph, each) for each in value)
    return value if value is None else graph.sizes.constant(graph.index(value, "an axis"), "an axis")


def as_axes(graph: Graph, axis: Value, rank: int) -> tuple[int, ...]:
    return np.lib.array_utils.normalize_axis_tuple(range(rank) if axis is None else as_constant(graph, axis), rank)


def as_flag(value: Value) -> bool:
    if not isinstance(value, int):
        raise Unsupported("an option or a filter that is computed while the function runs")
    return bool(value)


def converted(graph: Graph, value: Value, dtype: Dtype) -> Value:
    if isinstance(value, NUMBERS):
        return dtype.type(value)
    result = graph.copied(integers.checked(graph, value), dtype)
    if dtype == INT and not graph.is_array(value) and graph.kind(value).dtype.kind == "i":
        graph.meanings[result] = graph.index(value)
    return result
