"""Typed expressions as the Python of tasklets and transitions, which DaCe turns into C++ token by token."""

from __future__ import annotations

import math
import re
from collections.abc import Callable

from sdfgtool.errors import Unsupported
from sdfgtool.ir.dtypes import DType
from sdfgtool.ir.expr import (
    COMPARISONS,
    COMPLEX_PARTS,
    MATH,
    ONE,
    ZERO,
    Cast,
    Const,
    Expr,
    Op,
    Ref,
    const,
    integer,
    op,
    parts,
    subexpressions,
)
from sdfgtool.ir.nodes import Program
from sdfgtool.ir.tree import expressions, walk
from sdfgtool.ir.typecheck import Containers, converted, operand_type, type_of

RefText = Callable[[Ref, bool], str]  # The second argument says that the reference may be skipped when the code runs.
TypeText = Callable[[DType], str]

_ARITHMETIC = {"add": "+", "sub": "-", "mul": "*", "div": "/", "trem": "%"}
_INFIX = {**COMPARISONS, **_ARITHMETIC, "bitand": "&", "bitor": "|", "bitxor": "^", "shl": "<<", "shr": ">>"}
_PREFIX = {"neg": "-", "bitnot": "~"}
_FLOORED = {"floordiv": "py_floor", "mod": "py_mod"}
_MULTIPLIED_OUT = range(1, 17)
_LONGEST_REPEATED = 200
_INFINITY = "1e999"  # The name `inf` would count as a symbol.


def type_name(dtype: DType) -> str:
    return f"dace.{'bool_' if dtype is DType.bool else dtype}"


def plain_type_name(dtype: DType) -> str:
    """DaCe 1 takes the word `dace` in a transition for a symbol."""
    return {DType.bool: "bool", DType.float32: "float", DType.float64: "double"}.get(dtype, f"{dtype}_t")


def refuse_types_that_dace_1_lacks(program: Program) -> None:
    parts = (part for node in walk(program.body) for expr in expressions(node) for part in subexpressions(expr))
    for each in (*program.containers.values(), *(part for part in parts if isinstance(part, Cast | Const))):
        if each.dtype.needs_ml_dtypes:
            raise Unsupported(f"the type {each.dtype}, in a file for DaCe 1; use --to dace")


def combiner(name: str, dtype: DType) -> str:
    """A commutative operator as conflict resolution."""
    if name in ("min", "max") and dtype.is_float:
        # Without the sign, DaCe would know it by name and apply its own, in which a NaN wipes out all before it.
        return f"lambda a, b: +{name}(b, a)"
    sign = name if name in ("and", "or") else _INFIX.get(name)
    return f"lambda a, b: a {sign} b" if sign else f"lambda a, b: {name}(a, b)"


def is_custom(wcr: str) -> bool:
    """Whether DaCe compiles the conflict resolution as a lambda, and does not know it by name."""
    return bool(wcr) and not re.fullmatch(r"lambda a, b: (a \S+ b|(min|max)\(a, b\))", wcr)


def is_native_type(dtype: DType) -> bool:
    """Whether C++ has it without DaCe's headers."""
    return not dtype.is_complex and not dtype.is_narrow_float


def needs_tasklet(expr: Op | Cast, containers: Containers) -> bool:
    """Transitions can name neither DaCe's own types nor its function for the general power of integers."""
    dtype = type_of(expr, containers)
    if isinstance(expr, Op) and expr.op == "pow" and not dtype.is_float:
        return integer(expr.args[1]) not in _MULTIPLIED_OUT
    return is_native_type(dtype) and not all(is_native_type(type_of(part, containers)) for part in parts(expr))


class Code:
    """SymPy may get to see code that `is_control`, and sort the operands of its `min` and `max`."""

    def __init__(
        self, containers: Containers, ref_text: RefText, type_text: TypeText = type_name, is_control: bool = False
    ) -> None:
        self.containers, self.ref_text, self.type_text, self.is_control = containers, ref_text, type_text, is_control

    def stored(self, value: Expr, dtype: DType, is_skippable: bool = False) -> str:
        """The right side of an assignment. C++ converts between its own types without being told."""
        if not is_native_type(dtype) or not is_native_type(type_of(value, self.containers)):
            value = converted(value, dtype, self.containers)
        return self.bare(value, is_skippable)

    def test(self, condition: Expr, is_skippable: bool = False) -> str:
        return self.bare(self._truth(condition), is_skippable)

    def bare(self, expr: Expr, is_skippable: bool = False) -> str:
        text = self._text(expr, is_skippable)
        return text[1:-1] if text.startswith("(") else text

    def _truth(self, expr: Expr) -> Expr:
        dtype = type_of(expr, self.containers)
        return op("ne", expr, const(0, dtype.real)) if dtype.is_float else expr

    def _text(self, expr: Expr, lazy: bool) -> str:
        """It starts with a bracket only if that encloses all of it."""
        match expr:
            case Const():
                return _literal(expr, self.type_text)
            case Ref():
                return self.ref_text(expr, lazy)
            case Cast(dtype, arg):
                return self._cast(dtype, arg, lazy)
        assert isinstance(expr, Op)
        return self._operation(expr, lazy)

    def _cast(self, dtype: DType, arg: Expr, lazy: bool) -> str:
        source = type_of(arg, self.containers)
        if dtype is DType.bool and source.is_float:
            return self._text(self._truth(arg), lazy)
        if source.is_complex and not dtype.is_complex:
            return self._cast(dtype, op("real", arg), lazy)
        if (dtype.is_narrow_float or source.is_narrow_float) and DType.float32 not in (dtype, source):
            arg = Cast(DType.float32, arg)
        return f"{self.type_text(dtype)}({self.bare(arg, lazy)})"

    def _operation(self, expr: Op, lazy: bool) -> str:
        name, args = expr.op, expr.args
        types = [type_of(arg, self.containers) for arg in args]
        common = operand_type(name, types)

        def operand(at: int, skippable: bool = lazy) -> str:
            return self._text(converted(args[at], common, self.containers), skippable)

        def mixed(at: int) -> str:
            """Where C++ has no conversion of its own, or another one."""
            if common.is_complex:
                wanted = common if types[at].is_complex else common.real
                return self._text(converted(args[at], wanted, self.containers), lazy)
            is_exact = types[at].is_narrow_float or (name == "div" and not any(each.is_float for each in types))
            return operand(at) if is_exact else self._text(args[at], lazy)

        match name:
            case "select":
                return f"({operand(1, True)} if {self._text(self._truth(args[0]), lazy)} else {operand(2, True)})"
            case "and" | "or":
                return f"({self._text(self._truth(args[0]), lazy)} {name} {self._text(self._truth(args[1]), True)})"
            case "not":
                return f"(not {self._text(self._truth(args[0]), lazy)})"
            case "neg" | "bitnot":
                return f"({_PREFIX[name]}{operand(0)})"
            case _ if name in _INFIX:
                return f"({mixed(0)} {_INFIX[name]} {mixed(1)})"
            case "tdiv":  # It truncates despite its name, and unlike `/` it is no fraction to SymPy.
                return f"int_floor({operand(0)}, {operand(1)})"
            case "floordiv" | "mod" if common.is_float:
                return self._text(_floored(name, *(converted(arg, common, self.containers) for arg in args)), lazy)
            case "floordiv" | "mod":  # DaCe 1 tells `long` from `long long`, so even equal types are cast.
                return f"{_FLOORED[name]}({', '.join(self._cast(common, arg, lazy) for arg in args)})"
            case "min" | "max" if common.is_signed and not all(isinstance(arg, Const) for arg in args):
                # SymPy reads transitions too, and cannot compare a cast constant.
                small = [number is not None and abs(number) <= DType.int32.highest for number in map(integer, args)]
                texts = [str(integer(arg)) if small[at] else operand(at) for at, arg in enumerate(args)]
                call = f"{name}({', '.join(texts)})"
                return call if common.size >= 4 else f"{self.type_text(common)}({call})"
            case "min" | "max":
                return _extremum(name, operand(0), operand(1), common.is_float and not self.is_control)
            case "pow" if integer(args[1]) in _MULTIPLIED_OUT:
                return f"({operand(0)} ** {integer(args[1])})"
            case "pow" if not common.is_float:
                return _integer_power(operand(0), operand(1), common)
            case "complex":
                return f"{type_name(type_of(expr, self.containers))}({operand(0)}, {operand(1)})"
            case _ if name in ("conj", *COMPLEX_PARTS) and not common.is_complex:
                return _literal(const(0, common), self.type_text) if name == "imag" else operand(0)
        call = f"{name}({', '.join(map(operand, range(len(args))))})"
        # The functions of <math.h> may come without their overloads for `float`.
        return f"{self.type_text(common)}({call})" if common is DType.float32 and name in (*MATH, "pow") else call


def _literal(constant: Const, type_text: TypeText) -> str:
    value, dtype = constant.value, constant.dtype
    if dtype is DType.bool:
        return str(bool(value))
    if math.isnan(value):
        text = f"{_INFINITY} - {_INFINITY}"
    elif value == DType.int64.lowest and dtype is DType.int64:
        text = f"{value + 1} - 1"
    else:
        text = repr(value).replace("inf", _INFINITY)
    if dtype is DType.float64 or (dtype is DType.int32 and value != dtype.lowest):
        return f"({text})" if text.startswith("-") or " " in text else text
    return f"{type_text(dtype)}({text})"


def _extremum(name: str, first: str, second: str, as_call: bool) -> str:
    """Given a NaN, DaCe's functions return their second operand, and ours the first."""
    if as_call or len(first) + len(second) > _LONGEST_REPEATED:
        return f"{name}({second}, {first})"
    return f"({second} if {second} {'<' if name == 'min' else '>'} {first} else {first})"


def _floored(name: str, dividend: Expr, divisor: Expr) -> Expr:
    """DaCe's own functions round twice on floats: they make 10 of `1 // 0.1`."""
    rest = op("fmod", dividend, divisor)
    signs_differ = op("ne", op("lt", rest, ZERO), op("lt", divisor, ZERO))
    wraps = op("and", op("ne", rest, ZERO), signs_differ)
    if name == "mod":
        return op("select", wraps, op("add", rest, divisor), op("copysign", rest, divisor))
    whole = op("rint", op("sub", op("div", op("sub", dividend, rest), divisor), op("select", wraps, ONE, ZERO)))
    return op("select", op("eq", divisor, ZERO), op("div", dividend, divisor), whole)


def _integer_power(base: str, exponent: str, dtype: DType) -> str:
    sign = f"(1 - 2 * ({exponent} & 1) if {base} == -1 else 0)"
    rest = f"{type_name(dtype)}(1 if {exponent} == 0 or {base} == 1 else {sign})"
    return f"(math.ipow({base}, {exponent}) if {exponent} > 0 else {rest})"
