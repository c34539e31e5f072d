"""Operators and ufuncs, with the types that NumPy itself picks. DaCe supplies the code where it has NumPy's meaning."""

from __future__ import annotations

import ast
import operator
import warnings
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from dace.frontend.python.replacements.ufunc import ufuncs as dace_ufuncs

from sdfgtool.errors import Unsupported
from sdfgtool.frontends.numpy_meaning import integers
from sdfgtool.frontends.numpy_meaning.faults import raise_if
from sdfgtool.frontends.numpy_meaning.graph import Graph, Value
from sdfgtool.frontends.numpy_meaning.kinds import BOOL, FLOAT, INT, NUMBERS, Dtype, Kind, absorbs, converted, merged
from sdfgtool.frontends.numpy_meaning.shapes import broadcast, fit, separate

Operator = tuple[np.ufunc, Callable[..., Any]]
OPERATORS: dict[type, Operator] = {
    ast.Add: (np.add, operator.add),
    ast.Sub: (np.subtract, operator.sub),
    ast.Mult: (np.multiply, operator.mul),
    ast.Div: (np.divide, operator.truediv),
    ast.FloorDiv: (np.floor_divide, operator.floordiv),
    ast.Mod: (np.remainder, operator.mod),
    ast.Pow: (np.power, operator.pow),
    ast.LShift: (np.left_shift, operator.lshift),
    ast.RShift: (np.right_shift, operator.rshift),
    ast.BitAnd: (np.bitwise_and, operator.and_),
    ast.BitOr: (np.bitwise_or, operator.or_),
    ast.BitXor: (np.bitwise_xor, operator.xor),
    ast.USub: (np.negative, operator.neg),
    ast.UAdd: (np.positive, operator.pos),
    ast.Invert: (np.invert, operator.invert),
    ast.Lt: (np.less, operator.lt),
    ast.LtE: (np.less_equal, operator.le),
    ast.Gt: (np.greater, operator.gt),
    ast.GtE: (np.greater_equal, operator.ge),
    ast.Eq: (np.equal, operator.eq),
    ast.NotEq: (np.not_equal, operator.ne),
}
_COMPARISONS = ("less", "less_equal", "greater", "greater_equal", "equal", "not_equal")
_RIGHT_IN_DACE = """
    add subtract multiply divide negative positive power absolute fabs conjugate square sqrt cbrt exp exp2 expm1 log
    log2 log10 log1p sin cos tan arcsin arccos arctan sinh cosh tanh arcsinh arccosh arctanh arctan2 hypot degrees
    rad2deg radians deg2rad bitwise_and bitwise_or bitwise_xor invert logical_and logical_or logical_xor logical_not
    isfinite isinf isnan signbit copysign floor ceil trunc fmax fmin less less_equal greater greater_equal equal
    not_equal
"""
_IS_OPPOSED = "m != 0 and ({1} < 0) != (m < 0)"
_ON_FLOATS = {
    "maximum": "{1} if {1} != {1} else std.max({0}, {1})",
    "minimum": "{1} if {1} != {1} else std.min({0}, {1})",
    "rint": "rint({0})",
    "fmod": "fmod({0}, {1})",
    "float_power": "{0} ** {1}",
    "reciprocal": "T(1) / {0}",
    "sign": "{0} if {0} != {0} else sign({0})",
    "remainder": f"m = fmod({{0}}, {{1}})\nm + {{1}} if {_IS_OPPOSED} else copysign(m, {{1}})",
    "floor_divide": "\n".join(
        (
            "m = fmod({0}, {1})",
            f"d = ({{0}} - m) / {{1}} - (T(1) if {_IS_OPPOSED} else T(0))",
            "f = floor(d)",
            "{0} / {1} if {1} == 0 else copysign(d, {0} / {1}) if d == 0 else f + T(1) if d - f > 0.5 else f",
        )
    ),
    "heaviside": "{0} if {0} != {0} else heaviside({0}, {1})",
    "logaddexp2": "{0} + T(1) if {0} == {1} else std.max({0}, {1}) + log1p(exp2(-abs({0} - {1}))) / log(T(2))",
    "logaddexp": "{0} + T(0.6931471805599453) if {0} == {1} else std.max({0}, {1}) + log1p(exp(-abs({0} - {1})))",
}
_EUCLID = "a = T({0})\nb = T({1})\nwhile b != 0:\n r = T(cpp_mod(a, b) if b != -1 else 0)\n a = b\n b = r\n"
_ON_INTEGERS = {
    "gcd": _EUCLID + "T(abs(a))",
    "lcm": _EUCLID + "T(0) if a == 0 else T(abs(py_floor({0}, abs(a))) * abs({1}))",
    **dict.fromkeys(("maximum", "fmax"), "std.max({0}, {1})"),
    **dict.fromkeys(("minimum", "fmin"), "std.min({0}, {1})"),
    **dict.fromkeys(("floor", "ceil", "trunc", "conjugate"), "{0}"),
    "sign": "sign({0})",
    "power": "ipow({0}, {1})",
    "floor_divide": "py_floor({0}, {1})",
    "remainder": "py_mod({0}, {1})",
    "fmod": "cpp_mod({0}, {1})",
    "left_shift": "{0} << {1}",
    "right_shift": "{0} >> {1}",
}


def apply(
    graph: Graph, ufunc: np.ufunc, *operands: Value, spelled: Callable[..., Any] | None = None, out: Value = None
) -> Value:
    """`spelled` is Python's operator, if the call is written with one. On Python's own numbers, that decides."""
    name, oracle = ufunc.__name__, spelled or ufunc
    if len(operands) != ufunc.nin or ufunc.nout != 1:
        raise Unsupported(f"{name} with {len(operands)} operands and {ufunc.nout} results")
    kinds = [graph.kind(each) for each in operands]
    if out is None and all(isinstance(each, NUMBERS) for each in operands):
        return _quietly(oracle, *operands)
    are_integers = all(kind.is_weak and not kind.narrow and kind.dtype.kind in "bi" for kind in kinds)
    if spelled and are_integers and (result := integers.operate(graph, name, operands)) is not None:
        return result
    kind, types = _types(graph, ufunc, oracle, operands, kinds)
    operands = tuple(integers.checked(graph, each) for each in operands)
    _raise_as_python(graph, name, kind, operands[0], operands[-1])
    code = _code(graph, name, operands, types[0]).replace("T(", converted("", types[0])[:-1])
    if name in ("maximum", "minimum") and (numbers := [each for each in operands if _is_plain_number(each)]):
        code = _ON_INTEGERS[name].format(*(("{1}", "{0}") if numbers[0] is operands[0] else ("{0}", "{1}")))
    if out is not None:
        return into(graph, out, kind.dtype, code, operands, types)
    shape, operands = broadcast(graph, operands)
    graph.compute(result := graph.temporary(kind, shape), code, *operands, types=types)
    if not shape and all(each.dtype.kind == "i" for each in kinds):
        integers.note(graph, name, operands, result)
    return result


def into(graph: Graph, out: Value, dtype: Dtype, code: str, operands: Sequence[Value], types: list[Dtype]) -> Value:
    if not graph.is_array(out):
        raise TypeError("out must be an array")
    if not np.can_cast(dtype, own := graph.kind(out).dtype, "same_kind"):
        raise TypeError(f"NumPy cannot store {dtype} in an array of {own} in place")
    operands = [separate(graph, fit(graph, each, graph.shape(out), drops_units=False), out) for each in operands]
    *steps, last = code.split("\n")
    graph.compute(out, "\n".join([*steps, last if own == dtype else converted(last, dtype)]), *operands, types=types)
    return out


def _raise_as_python(graph: Graph, name: str, result: Kind, left: Value, right: Value) -> None:
    def is_at_least(number: Value, least: int) -> bool:
        if isinstance(number, int | float):
            return number >= least
        return integers.is_signed(graph, number) and graph.sizes.holds(graph.index(number) - least)

    if name in ("divide", "floor_divide", "remainder") and result.is_weak:
        if not (right != 0 if isinstance(right, NUMBERS) else is_at_least(right, 1)):
            raise_if(graph, "optional", "ZeroDivisionError: division by zero", "{0} == 0", right)
    elif name == "power" and result.dtype.kind == "i":
        if integers.is_signed(graph, right) and not is_at_least(right, 0):
            raise_if(graph, "optional", "ValueError: an integer to a negative power", "{0} < 0", right)
    elif name == "power" and result == Kind(FLOAT, is_weak=True):
        is_whole = graph.kind(right).dtype.kind != "f" or (isinstance(right, float) and right.is_integer())
        if not (is_whole or is_at_least(left, 0)):
            graph.weakness_mattered = True
            message = "Python's result of this power is complex"
            raise_if(graph, "note", message, "{0} < 0 and floor({1}) != {1}", left, right)


def _quietly(function: Callable[..., Any], *operands: Any) -> Any:
    with warnings.catch_warnings(action="ignore"):
        return function(*operands)


def _is_plain_number(value: Value) -> bool:
    return isinstance(value, NUMBERS) and bool(value == value) and not np.iscomplexobj(value)


def sample(graph: Graph, value: Value) -> Any:
    """What stands in for the value when NumPy is asked for a type."""
    if isinstance(value, NUMBERS):
        return value
    kind = graph.kind(value)
    return np.ones((1,) * len(graph.shape(value)), kind.dtype) if graph.is_array(value) else kind.sample


def _types(
    graph: Graph, ufunc: np.ufunc, oracle: Callable[..., Any], operands: Sequence[Value], kinds: list[Kind]
) -> tuple[Kind, list[Dtype]]:
    """That of the result, and those in which the operands meet."""
    samples = [sample(graph, each) for each in operands]
    narrow = next((kind.narrow for kind in kinds if kind.narrow), None)
    if narrow and not all(kind.is_weak for kind in kinds):
        samples = [kind.narrow.type(1) if kind.narrow else each for kind, each in zip(kinds, samples, strict=True)]
    given = _quietly(oracle, *samples)
    kind = Kind(np.dtype(given.dtype.name)) if isinstance(given, np.ndarray) else graph.kind(given)
    if narrow and kind.dtype == INT and all(each.is_weak for each in kinds):
        if narrow != np.int32:
            raise Unsupported(f"arithmetic on Python's int or {narrow}, depending on the path; give it one type")
        kind = Kind(INT, True, narrow)
    if ufunc.__name__ in _COMPARISONS and all(each.dtype.kind in "biu" for each in kinds):
        return kind, [_compared_as(graph, operands, kinds)] * 2
    if kind.is_weak:
        return kind, [np.result_type(kind.dtype, *samples)] * ufunc.nin
    is_weak = [type(each) in (int, float, complex) for each in samples]
    asked = [type(each) if weak else np.result_type(each) for each, weak in zip(samples, is_weak, strict=True)]
    types = [np.dtype(each.name) for each in ufunc.resolve_dtypes((*asked, None))[: ufunc.nin]]
    graph.weakness_mattered |= any(
        isinstance(each, str) and own.is_weak and not np.can_cast(own.dtype, dtype)
        for each, own, dtype in zip(operands, kinds, types, strict=True)
    )
    return kind, types


def _compared_as(graph: Graph, operands: Sequence[Value], kinds: list[Kind]) -> Dtype:
    """NumPy compares integers by their values, whatever their types."""
    smallest = [
        np.min_scalar_type(each) if type(each) is int else kind.dtype
        for each, kind in zip(operands, kinds, strict=True)
    ]
    if (common := np.result_type(*smallest)).kind != "f":
        return np.dtype(common.name)
    signed = operands[[each.kind for each in smallest].index("i")]
    if any(type(each) is int and 0 <= each < 2**63 for each in operands):
        return INT
    if graph.is_array(signed) or not graph.sizes.holds(graph.index(signed)):
        raise Unsupported("comparing uint64 with an integer that may be negative")
    return np.dtype(np.uint64)


def _code(graph: Graph, name: str, operands: Sequence[Value], dtype: Dtype) -> str:
    if dtype == BOOL and name == "invert":
        return "not {0}"
    if dtype.kind in "biu" and name in _ON_INTEGERS:
        return _defined_everywhere(graph, name, operands[-1], dtype)
    if dtype.kind == "f" and name in _ON_FLOATS:
        return _ON_FLOATS[name]
    if name not in _RIGHT_IN_DACE.split():
        raise Unsupported(f"{name} on {dtype}")
    return str(dace_ufuncs[name]["code"]).removeprefix("__out = ").replace("__in1", "{0}").replace("__in2", "{1}")


def _defined_everywhere(graph: Graph, name: str, right: Value, dtype: Dtype) -> str:
    """NumPy has a result where C has none."""
    code, bits = _ON_INTEGERS[name], 8 * dtype.itemsize
    is_known = not graph.is_array(right) and graph.kind(right).dtype.kind in "iu"
    if name in ("floor_divide", "remainder", "fmod"):
        if is_known and graph.sizes.holds(graph.index(right) - 1):
            return code
        by_minus_one = f"{'-{0}' if name == 'floor_divide' else 'T(0)'} if {{1}} == -1 else " * (dtype.kind == "i")
        return f"T(0) if {{1}} == 0 else {by_minus_one}{code}"
    if name.endswith("shift"):
        if is_known and graph.sizes.holds(graph.index(right)) and graph.sizes.holds(bits - 1 - graph.index(right)):
            return code
        beyond = "T(-1 if {0} < 0 else 0)" if name == "right_shift" else "T(0)"
        return f"{code} if dace.uint64({{1}}) < {bits} else {beyond}"
    return code


def select(graph: Graph, kind: Kind, code: str, *operands: Value, conditions: int = 0) -> Value:
    """`code` gives one of the operands. The first `conditions` of them are truth values."""
    shape, fitted = broadcast(graph, [integers.checked(graph, each) for each in operands])
    graph.weakness_mattered |= any(
        isinstance(each, str) and not np.can_cast(graph.kind(each).dtype, kind.dtype) for each in operands[conditions:]
    )
    types = [BOOL] * conditions + [kind.dtype] * (len(operands) - conditions)
    graph.compute(result := graph.temporary(kind, shape), code, *fitted, types=types)
    return result if shape else integers.as_value(graph, result)


def either(graph: Graph, one: Value, other: Value) -> Kind:
    """The type of what is the one or the other."""
    for constant, rest in ((one, graph.kind(other)), (other, graph.kind(one))):
        if absorbs(rest, constant):
            return rest
    return merged(integers.kind_with_sign(graph, one), integers.kind_with_sign(graph, other))


def truth(graph: Graph, value: Value) -> Value:
    """A Python bool, or a scalar that holds one."""
    if graph.is_array(value):
        raise Unsupported("the truth value of an array; use any() or all()")
    if graph.kind(value).dtype == BOOL or isinstance(value, NUMBERS):
        return value if isinstance(value, str) else bool(value)
    return apply(graph, np.not_equal, value, 0, spelled=operator.ne)
