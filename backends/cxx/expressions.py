"""Expressions as C++. What is no C operator calls a helper in the namespace `sdfg`."""

from __future__ import annotations

import math
from collections.abc import Mapping

from sdfgtool.backends.cxx.names import Names, c_type
from sdfgtool.ir.algebra import poly
from sdfgtool.ir.dtypes import DType
from sdfgtool.ir.expr import (
    COMPARISONS,
    COMPLEX_PARTS,
    ZERO,
    Cast,
    Const,
    Expr,
    Op,
    Ref,
    Slice,
    cast,
    integer,
    is_small_power,
    names,
    op,
    parts,
)
from sdfgtool.ir.spelling import spell
from sdfgtool.ir.typecheck import Containers, operand_type, result_type, type_of

Printed = tuple[str, int]  # Text and precedence.
_CHOICE, _BITS, _COMPARE, _SUM, _PRODUCT, UNARY, ATOM = 0, 3, 4, 5, 6, 7, 8
INFIX = {
    **{name: (sign, _COMPARE) for name, sign in COMPARISONS.items()},
    **{
        name: (sign, _BITS)
        for name, sign in {"bitand": "&", "bitor": "|", "bitxor": "^", "shl": "<<", "shr": ">>"}.items()
    },
    "or": ("||", 1),
    "and": ("&&", 2),
    "add": ("+", _SUM),
    "sub": ("-", _SUM),
    "mul": ("*", _PRODUCT),
    "div": ("/", _PRODUCT),
    "tdiv": ("/", _PRODUCT),
    "trem": ("%", _PRODUCT),
}
# C ranks comparisons and bit operators unlike Python, and among themselves, so their operands get brackets.
OPERAND_PRECEDENCE = {_BITS: (UNARY, UNARY), _COMPARE: (_SUM, _SUM)}
_PREFIX = {"neg": "-", "not": "!", "bitnot": "~"}
_TEMPLATES = ("min", "max", "abs", "floordiv", "mod", "power")
_PLAIN_ON_COMPLEX = ("add", "sub", "neg", "eq", "ne", "select", "and", "or", "not")


class ExpressionPrinter:
    """`counters` are the variables of the loops now open, which have 64 bits whatever type the program gives them."""

    def __init__(self, containers: Containers, identifiers: Names) -> None:
        self.containers, self.names = containers, identifiers
        self.counters: set[str] = set()
        self.helpers: set[str] = set()
        self.dtypes = {container.dtype for container in containers.values()}
        self._replacements: Mapping[Expr, str] = {}
        self._addresses: dict[object, str] = {}
        self._types: dict[Expr, DType] = {}

    def value(self, expr: Expr, replacements: Mapping[Expr, str] | None = None) -> str:
        self._replacements = replacements or {}
        text = self._print(expr, is_index=False)[0]
        self._replacements = {}
        return text

    def stored(self, expr: Expr, dtype: DType, replacements: Mapping[Expr, str] | None = None) -> str:
        """The value, ready to be assigned to an element of this type. C++ converts the plainer types itself."""
        own = self._type(expr)
        is_implicit = own is dtype or not (own.is_complex or dtype.is_complex or own.needs_ml_dtypes)
        return self.value(expr if is_implicit else Cast(dtype, expr), replacements)

    def index(self, expr: Expr) -> str:
        return self._print(expr, is_index=True)[0]

    def bound(self, counter: str, sign: str, limit: Expr) -> str:
        text, precedence = self._print(limit, is_index=True)
        return f"{counter} {sign} {text if precedence >= _SUM else f'({text})'}"

    def element(self, ref: Ref, pointer: str | None = None) -> str:
        """The reference's first element; in the memory at `pointer`, if that is given."""
        if not self.containers[ref.name].shape:
            return self.names[ref.name]
        # Long programs use the same subscripts again and again.
        key = ref.index, ref.view or self.containers[ref.name].strides, frozenset(self.counters)
        if self._replacements and not names(*parts(ref)).isdisjoint(names(*self._replacements)):
            address = self.index(self._address(ref))
        elif not (address := self._addresses.get(key, "")):
            address = self._addresses[key] = self.index(self._address(ref))
        return f"{pointer or self.names[ref.name]}[{address}]"

    def _type(self, expr: Expr) -> DType:
        """As `type_of`, which at each level of a tree would take quadratic time."""
        if type(expr) is not Op:
            return type_of(expr, self.containers)
        if not (found := self._types.get(expr)):
            found = self._types[expr] = result_type(expr.op, list(map(self._type, expr.args)))
        return found

    def _address(self, ref: Ref) -> Expr:
        """Dimension by dimension and not multiplied out, so that a reader still finds the subscripts."""
        strides = (ref.view or self.containers[ref.name]).strides
        total = ref.view.offset if ref.view else ZERO
        for position, stride in zip(ref.index, strides, strict=True):
            first = position.start if isinstance(position, Slice) else position
            is_plain = integer(first) is not None or integer(stride) is not None
            term = (poly(first) * stride).expr() if is_plain else op("mul", first, stride)
            total = term if total == ZERO else total if term == ZERO else op("add", total, term)
        return total

    def _print(self, expr: Expr, is_index: bool) -> Printed:
        if self._replacements and expr in self._replacements:
            return self._replacements[expr], ATOM
        dtype = self._type(expr)
        self.dtypes.add(dtype)
        is_index = is_index and not dtype.is_float
        match expr:
            case Const(value):
                return _literal(Const(int(value), DType.int32) if is_index and abs(value) < 2**31 else expr)
            case Ref(name):
                text, held = self.element(expr), DType.int64 if name in self.counters else dtype
            case Cast(_, arg):
                text, held = self._conversion(arg, dtype), dtype
            case _:
                assert isinstance(expr, Op)
                return self._operation(expr, is_index)
        wanted = DType.int64 if is_index else dtype
        return (text if held is wanted else f"{c_type(wanted)}({text})"), ATOM

    def _conversion(self, expr: Expr, dtype: DType) -> str:
        text, own = self._print(expr, is_index=False)[0], self._type(expr)
        if own.is_complex and not dtype.is_complex and dtype is not DType.bool:
            text = f"sdfg::cx::real({text})"
        elif own.needs_ml_dtypes and dtype not in (own, DType.float32):
            text = f"float({text})"
        return f"{c_type(dtype)}({text})"

    def _operation(self, expr: Op, is_index: bool) -> Printed:
        name, args = expr.op, expr.args
        types = list(map(self._type, args))
        common = operand_type(name, types)
        common = DType.int64 if is_index and not common.is_float else common

        def operand(at: int, precedence: int = _CHOICE, convert: bool = False) -> str:
            is_condition = name in ("and", "or", "not") or (name, at) == ("select", 0)
            # C++ would compute in float16, and does not mix complex numbers or other narrow floats with all types.
            convert = convert or (
                not is_condition and (common.is_complex or any(each.is_narrow_float for each in types))
            )
            arg = cast(common, args[at]) if convert and types[at] is not common else args[at]
            text, own = self._print(arg, is_index)
            return f"({text})" if own < precedence else text

        def widened(at: int, precedence: int) -> str:
            """For an operand that alone decides the type. An index's small constants are printed as `int`."""
            return f"int64_t({operand(at)})" if is_index and common is DType.int64 else operand(at, precedence)

        if name == "parts_for":
            return f"sdfg::parts_for({', '.join(map(self.index, args))})", ATOM
        if name == "complex" or (common.is_complex and name not in _PLAIN_ON_COMPLEX):
            return f"sdfg::cx::{name}({', '.join(operand(at, convert=True) for at in range(len(args)))})", ATOM
        if name in ("conj", *COMPLEX_PARTS):
            return self._print(cast(common, ZERO if name == "imag" else args[0]), is_index)
        if name == "select":
            return f"{operand(0, _COMPARE)} ? {widened(1, _COMPARE)} : {operand(2, _COMPARE)}", _CHOICE
        if name in _PREFIX:
            return _PREFIX[name] + operand(0, ATOM), UNARY
        if name in INFIX:
            sign, precedence = INFIX[name]
            left, right = OPERAND_PRECEDENCE.get(precedence, (precedence, precedence + 1))
            if name in ("shl", "shr"):
                first = widened(0, left)
            else:
                first = operand(0, left, convert=name == "div" and not types[1].is_float)
            return f"{first} {sign} {operand(1, right)}", precedence
        if name == "pow" and (not common.is_float or is_small_power(expr)):
            name = "power"
        self.helpers.add(name)
        is_template = name in _TEMPLATES
        operands = ", ".join(operand(at, convert=not is_template) for at in range(len(args)))
        return f"sdfg::{name}{f'<{c_type(common)}>' * is_template}({operands})", ATOM


def _literal(constant: Const) -> Printed:
    value, dtype = constant.value, constant.dtype
    if dtype is DType.bool:
        return str(bool(value)).lower(), ATOM
    if dtype.is_complex or dtype.is_narrow_float:
        return f"{c_type(dtype)}({_literal(Const(value, DType.float64))[0]})", ATOM
    if not math.isfinite(value):
        suffix = "f" * (dtype is DType.float32)
        text = f'__builtin_nan{suffix}("")' if math.isnan(value) else f"{'-' * (value < 0)}__builtin_inf{suffix}()"
    elif dtype is DType.float64:
        text = repr(value)
    elif dtype is DType.float32:
        text = spell(constant).removeprefix("float32(").removesuffix(")") + "f"
    elif value == dtype.lowest and dtype.is_signed:
        text = f"{dtype.name.upper()}_MIN"
    else:
        text = str(value) if dtype is DType.int32 else f"{c_type(dtype)}({value}{'u' * (value >= 2**63)})"
    return text, UNARY if text.startswith("-") else ATOM
