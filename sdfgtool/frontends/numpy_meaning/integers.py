"""Python's integers. Sums and products of them stay polynomials, which keeps subscripts affine.

They are held in 64 bits, so one that may outgrow those is checked.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import replace

import sympy

from sdfgtool.errors import Unsupported
from sdfgtool.frontends.numpy_meaning.faults import raise_if
from sdfgtool.frontends.numpy_meaning.graph import Graph, Value
from sdfgtool.frontends.numpy_meaning.kinds import BOOL, FLOAT, INT, Kind
from sdfgtool.frontends.numpy_meaning.sizes import Index, py_floor

_OVERFLOW = "a Python integer outgrows 64 bits here; use np.int64 if it should wrap around, or a float"
_LARGEST, _SMALL = 2**63 - 1, 2**16
_POLYNOMIAL: dict[str, Callable[..., Index]] = {
    "add": lambda a, b: a + b,
    "subtract": lambda a, b: a - b,
    "multiply": lambda a, b: a * b,
    "negative": lambda a: -a,
    "positive": lambda a: a,
    "invert": lambda a: -a - 1,
}
# From the difference of its sides, what is at least 0 where a comparison is true, and where it is false.
_AT_LEAST_0: dict[str, Callable[[Index], tuple[list[Index], list[Index]]]] = {
    "less": lambda d: ([-d - 1], [d]),
    "less_equal": lambda d: ([-d], [d - 1]),
    "greater": lambda d: ([d - 1], [-d]),
    "greater_equal": lambda d: ([d], [-d - 1]),
    "equal": lambda d: ([d, -d], []),
    "not_equal": lambda d: ([], [d, -d]),
}


def plain(expr: Index) -> Value:
    """A constant is Python's own number."""
    return int(expr) if expr.is_Integer else expr


def as_value(graph: Graph, scalar: str) -> Value:
    kind = graph.kind(scalar)
    return graph.index(scalar) if kind.is_weak and kind.dtype == INT and not kind.narrow else scalar


def kind_with_sign(graph: Graph, value: Value) -> Kind:
    return replace(graph.kind(value), is_natural=is_signed(graph, value) and graph.sizes.holds(graph.index(value)))


def note_cases(graph: Graph, result: Value, *cases: tuple[Value, list[Index]]) -> None:
    """The result is one of these values, and then the facts beside it hold."""
    if all(is_signed(graph, each) for each in (result, *(value for value, _ in cases))):
        facts = graph.sizes.facts
        graph.sizes.cases[graph.index(result)] = [(graph.index(value), facts + more) for value, more in cases]


def is_signed(graph: Graph, value: Value) -> bool:
    return graph.kind(value).dtype.kind == "i" and not graph.is_array(value)


def operate(graph: Graph, name: str, operands: Sequence[Value]) -> Value | None:
    """None leaves the operation to NumPy's rules for int64."""
    is_truth = [graph.kind(each).dtype == BOOL for each in operands]
    if name in _AT_LEAST_0 or name == "divide" or (name.startswith("bitwise") and all(is_truth)):
        return None
    args = [
        _number(graph, each) if truth else graph.index(each) for each, truth in zip(operands, is_truth, strict=True)
    ]
    holds, first, last = graph.sizes.holds, args[0], args[-1]
    if name in _POLYNOMIAL:
        graph.origins[result := _POLYNOMIAL[name](*args).expand()] = graph.aliases.place
        return plain(result)
    if name == "power" and last.is_Integer and last < 0:
        return None
    if name in ("power", "left_shift"):
        return _power(graph, first, last) if name == "power" else plain((first * _power(graph, 2, last)).expand())
    first, last = checked(graph, first), checked(graph, last)
    if name == "absolute":
        return sympy.Max(first, -first) if graph.sizes.is_fixed(first) else graph.integer("abs({0})", first, low=0)
    if name in ("floor_divide", "remainder"):
        return _divided(graph, name, first, last)
    if name == "right_shift":
        return graph.integer("{0} >> std.min({1}, 63)", first, last, low=0 if holds(first) else None)
    if name == "bitwise_and" and (masks := [each for each in (last, first) if holds(each)]):
        return graph.integer("{0} & {1}", first, last, low=0, high=masks[0])
    sign = {"bitwise_and": "&", "bitwise_or": "|", "bitwise_xor": "^"}[name]
    return graph.integer(f"{{0}} {sign} {{1}}", first, last, low=0 if holds(first) and holds(last) else None)


def _number(graph: Graph, truth: Value) -> Index:
    return graph.integer("{0}", truth, low=0, high=1) if isinstance(truth, str) else sympy.Integer(int(truth))


def _power(graph: Graph, base: Index, exponent: Index) -> Value:
    if exponent.is_Integer and 0 <= exponent <= (4 if isinstance(base, sympy.Expr) else 63):
        return plain((base**exponent).expand())
    if not graph.sizes.holds(exponent):
        raise Unsupported("a power or a shift of Python integers whose exponent may be negative; make the base a float")
    base, exponent = sympy.sympify(checked(graph, base)), checked(graph, exponent)
    if not (base.is_Integer and graph.sizes.holds(int(62 / math.log2(max(abs(base), 2))) - exponent)):
        raise_if(
            graph, "note", _OVERFLOW, f"abs(dace.float64({{0}})) ** dace.float64({{1}}) >= {_LARGEST}.0", base, exponent
        )
    return graph.integer("ipow({0}, {1})", base, exponent, low=1 if graph.sizes.holds(base - 1) else None)


def _divided(graph: Graph, name: str, dividend: Index, divisor: Index) -> Value:
    function = "py_floor" if name == "floor_divide" else "py_mod"
    if not graph.sizes.holds(divisor - 1):
        raise_if(graph, "derail", "ZeroDivisionError: integer division by zero", "{0} == 0", divisor)
        by_minus_one = "-{0}" if name == "floor_divide" else "0"
        return graph.integer(
            f"{by_minus_one} if {{1}} == 0 or {{1}} == -1 else {function}({{0}}, {{1}})", dividend, divisor
        )
    if name == "remainder":
        return _as_remainder(graph, graph.integer("py_mod({0}, {1})", dividend, divisor), dividend, divisor)
    return plain(quotient(graph, dividend, divisor))


def quotient(graph: Graph, dividend: Index, divisor: Index) -> Index:
    """Rounded down. The divisor is positive."""
    dividend, divisor = graph.sizes.normal(dividend), graph.sizes.normal(divisor)
    if divisor == 1 or (dividend.is_Integer and divisor.is_Integer):
        return dividend if divisor == 1 else dividend // divisor
    if not graph.sizes.holds(dividend):
        return graph.integer("py_floor({0}, {1})", dividend, divisor)
    if graph.sizes.is_fixed(dividend) and graph.sizes.is_fixed(divisor):
        return py_floor(dividend, divisor)
    most = graph.sizes.bound(dividend, upper=True) if graph.sizes.is_fixed(divisor) else None
    high = dividend if most is None else py_floor(most, divisor)
    return graph.integer("py_floor({0}, {1})", dividend, divisor, low=0, high=high)


def checked(graph: Graph, value: Value, may_accumulate: bool = False) -> Value:
    """The same value. A counter cannot reach the limit in a lifetime, and a sum of two offsets does not."""
    if not isinstance(value, sympy.Expr):
        return value
    terms = {term: abs(factor) for term, factor in value.as_coefficients_dict().items()}
    offset = terms.pop(1, 0)
    is_sum = all(factor == 1 and not (term.is_Mul or term.is_Pow) for term, factor in terms.items())
    if not terms or (is_sum and offset < _SMALL and (len(terms) == 1 or not may_accumulate)):
        return value
    if not (graph.sizes.holds(_LARGEST - value) and graph.sizes.holds(_LARGEST + value)):
        raise_if(
            graph, "note", _OVERFLOW, f"abs({graph.code_of(value, FLOAT)}) >= {_LARGEST}.0", at=graph.origins.get(value)
        )
    return value


def note(graph: Graph, name: str, operands: Sequence[Value], result: str) -> None:
    """Keeps what an operation on signed integers of any type tells about them."""
    args = [graph.index(each) for each in operands]
    if name in _AT_LEAST_0:
        graph.implications[result] = facts = _AT_LEAST_0[name](difference := (args[0] - args[1]).expand())
        for side in (difference, -difference) if name in ("equal", "not_equal") else ():
            if graph.sizes.bound(side, upper=False) == 0:  # As in `i == 0` and `i != n - 1`.
                facts[name == "equal"].append(side - 1)
    elif (
        graph.kind(result).dtype == INT
        and name in ("add", "subtract")
        and not any(abs(each.as_coeff_Add()[0]) >= _SMALL for each in args)
    ):
        graph.meanings[result] = _POLYNOMIAL[name](*args).expand()
    elif name == "remainder" and graph.sizes.holds(args[1] - 1):
        _as_remainder(graph, graph.index(result), *args)


def _as_remainder(graph: Graph, result: Index, dividend: Index, divisor: Index) -> Index:
    graph.sizes.ranges[result] = 0, divisor - 1
    graph.remainders[result] = sympy.Mod(dividend, divisor, evaluate=False)
    return result
