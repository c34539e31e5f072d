"""Functions of Python's numbers, and of single elements."""

from __future__ import annotations

import builtins
import cmath
import math
from functools import partial, reduce

import numpy as np
import sympy

from sdfgtool.errors import Unsupported
from sdfgtool.frontends.numpy_meaning import integers, ufuncs
from sdfgtool.frontends.numpy_meaning.faults import raise_if
from sdfgtool.frontends.numpy_meaning.functions.creation import filled_like
from sdfgtool.frontends.numpy_meaning.functions.table import FUNCTIONS, implements
from sdfgtool.frontends.numpy_meaning.graph import Graph, Value
from sdfgtool.frontends.numpy_meaning.kinds import FLOAT, Dtype, Kind, supported

_ONE_TO_ONE = "exp exp2 expm1 log2 log10 log1p sqrt cbrt sin cos tan asin acos atan sinh cosh tanh asinh acosh atanh"
_ON_REALS = {
    **{name: f"{name}({{0}})" for name in (*_ONE_TO_ONE.split(), "log", "erf", "erfc", "lgamma", "fabs")},
    **{name: f"{name}({{0}}, {{1}})" for name in ("atan2", "hypot", "fmod", "copysign")},
    "pow": "{0} ** {1}",
    "gamma": "tgamma({0})",
    "degrees": "rad2deg({0})",
    "radians": "deg2rad({0})",
}
_OUTSIDE_THE_DOMAIN = {
    **dict.fromkeys(("log", "log2", "log10"), "{0} <= 0"),
    **dict.fromkeys(("asin", "acos"), "abs({0}) > 1"),
    "sqrt": "{0} < 0",
    "log1p": "{0} <= -1",
    "acosh": "{0} < 1",
    "atanh": "abs({0}) >= 1",
}


def _on_numbers(graph: Graph, result: type, code: str, *operands: Value, dtype: Dtype | None = FLOAT) -> Value:
    """Gives one of Python's own numbers."""
    if any(graph.is_array(each) or (graph.kind(each).dtype.kind == "c" and dtype == FLOAT) for each in operands):
        raise TypeError("this function takes only real numbers")
    scalar = graph.temporary(Kind(np.dtype(result), is_weak=True))
    graph.compute(scalar, code, *(integers.checked(graph, each) for each in operands), types=[dtype] * len(operands))
    return integers.as_value(graph, scalar)


@implements(math.floor, rounding="floor")
@implements(math.ceil, rounding="ceil")
@implements(round, rounding="rint")
@implements(int, math.trunc, rounding="")
def _whole(graph: Graph, number: Value, /, *, rounding: str) -> Value:
    if (dtype := graph.kind(number).dtype).kind not in "iu":
        if dtype.kind == "f" and not graph.is_array(number):
            raise_if(graph, "optional", "this is no 64-bit integer", f"not abs({{0}}) < {2**63}.0", number)
        return _on_numbers(graph, int, f"{rounding}({{0}})", number)
    if dtype == np.uint64:
        raise_if(graph, "note", "a Python integer outgrows 64 bits here", "dace.int64({0}) < 0", number)
    return integers.plain(graph.index(number))


FUNCTIONS[float] = lambda graph, number: _on_numbers(graph, float, "{0}", number)
FUNCTIONS[bool] = lambda graph, number: _on_numbers(graph, bool, "{0}", ufuncs.truth(graph, number), dtype=None)
FUNCTIONS[complex] = lambda graph, re, im=0: _on_numbers(graph, complex, "dace.complex128({0}, {1})", re, im)
FUNCTIONS[abs] = lambda graph, x: ufuncs.apply(graph, np.absolute, x, spelled=abs)
FUNCTIONS[pow] = lambda graph, x, y: ufuncs.apply(graph, np.power, x, y, spelled=pow)


def _mathematical(code: str, result: type, dtype: Dtype, graph: Graph, /, *numbers: Value) -> Value:
    if len(numbers) != code.count("{"):
        raise Unsupported(f"this function of {len(numbers)} numbers")
    value = _on_numbers(graph, result, code, *numbers, dtype=dtype)
    if result is float and (outside := _OUTSIDE_THE_DOMAIN.get(code.partition("(")[0])):
        raise_if(graph, "optional", "ValueError: math domain error", outside, *numbers)
    return value


for _name, _code in _ON_REALS.items():
    FUNCTIONS[getattr(math, _name)] = partial(_mathematical, _code, float, FLOAT)
for _name in ("isnan", "isinf", "isfinite"):
    FUNCTIONS[getattr(math, _name)] = partial(_mathematical, f"{_name}({{0}})", bool, FLOAT)
for _name in ("exp", "log", "sqrt", "sin", "cos"):
    FUNCTIONS[getattr(cmath, _name)] = partial(_mathematical, f"{_name}({{0}})", complex, np.dtype(complex))


@implements(builtins.max, name="max")
@implements(builtins.min, name="min")
def _extreme(graph: Graph, *numbers: Value, name: str) -> Value:
    """Python keeps the first unless a later one is strictly beyond it."""

    def pick(one: Value, other: Value) -> Value:
        if graph.is_array(one) or graph.is_array(other):
            raise Unsupported(f"Python's {name} of arrays; use np.{name} or np.{name}imum")
        if all(type(x) is int or (isinstance(x, sympy.Expr) and graph.sizes.is_fixed(x)) for x in (one, other)):
            return integers.plain(getattr(sympy, name.title())(*(integers.checked(graph, x) for x in (one, other))))
        kind = ufuncs.either(graph, one, other)
        result = ufuncs.select(graph, kind, f"std.{name}({{0}}, {{1}})", one, other)
        if isinstance(result, sympy.Symbol) and graph.kind(one).dtype == graph.kind(other).dtype:
            both = sorted(map(graph.index, (one, other)), key=lambda each: not graph.sizes.is_fixed(each))
            low = both[0] if name == "max" else 0 if kind.is_natural else None
            graph.sizes.ranges[result] = low, both[0] if name == "min" else None
        if integers.is_signed(graph, one) and integers.is_signed(graph, other):
            lead = (graph.index(one) - graph.index(other)) * (1 if name == "max" else -1)
            integers.note_cases(graph, result, (one, [lead]), (other, [-lead]))
        return result

    items = numbers[0] if len(numbers) == 1 and isinstance(numbers[0], tuple | list) else numbers
    return reduce(pick, items) if len(items) > 1 or items is not numbers else pick(items[0], items[0])


@implements(np.where)
def _where(graph: Graph, condition: Value, one: Value, other: Value, /) -> Value:
    dtype = supported(np.result_type(ufuncs.sample(graph, one), ufuncs.sample(graph, other)))
    return ufuncs.select(graph, Kind(dtype), "{1} if {0} else {2}", condition, one, other, conditions=1)


@implements(np.real, part="real")
@implements(np.imag, part="imag")
def _part(graph: Graph, val: Value, *, part: str) -> Value:
    if (kind := graph.kind(val)).dtype.kind != "c":
        return val if part == "real" else filled_like(graph, val, fill_value=0)
    result = graph.temporary(Kind(np.dtype(kind.dtype.char.lower()), kind.is_weak), graph.shape(val))
    with graph.aliases.unseen():
        graph.compute(result, f"{part}({{0}})", val)
    return graph.standing_for(result, val, f"the {part} part of an array; assign to the whole array", f"{{}}.{part}")
