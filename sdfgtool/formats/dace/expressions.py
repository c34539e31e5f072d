"""Expressions in DaCe's code: Python's syntax, with C's typing and the functions of DaCe's runtime."""

from __future__ import annotations

import ast
import math
import re
from collections.abc import Callable, Mapping
from functools import lru_cache
from typing import Protocol

from sdfgtool.errors import InvalidProgram, Unsupported
from sdfgtool.formats.expressions import ExpressionReader, excerpt
from sdfgtool.ir.algebra import simplify
from sdfgtool.ir.dtypes import DType, promote
from sdfgtool.ir.expr import COMPLEX_PARTS, MATH, ONE, PREDICATES, ZERO, Const, Expr, Op, cast, const, op, operands_of
from sdfgtool.ir.nodes import Container
from sdfgtool.ir.spelling import spell, spell_all, unescape
from sdfgtool.ir.typecheck import converted, type_of

_MODULES = re.compile(r"^((dace|math|numpy|np|std|sympy)\.)+")
_TYPES = {
    **DType.__members__,
    **{f"{name}_t": dtype for name, dtype in DType.__members__.items() if dtype.is_integer},
    "bool_": DType.bool,
    "int": DType.int32,
    "long": DType.int64,
    "half": DType.float16,
    "float": DType.float32,
    "double": DType.float64,
}
_CONSTANTS = {
    **dict.fromkeys(("inf", "oo", "INFINITY"), math.inf),
    **dict.fromkeys(("nan", "NAN"), math.nan),
    **dict.fromkeys(("pi", "M_PI"), math.pi),
}
_SYNONYMS = {
    **{name: name for name in (*MATH, *PREDICATES, *COMPLEX_PARTS, "min", "max", "abs", "conj")},
    "conjugate": "conj",
    "re": "real",
    "im": "imag",
    "ROUND": "round",
    "nearbyint": "rint",
    "Min": "min",
    "Max": "max",
    "Abs": "abs",
    "ceiling": "ceil",
    "IfExpr": "select",
    "ITE": "select",
    "Eq": "eq",
    "Ne": "ne",
    "Lt": "lt",
    "Le": "le",
    "Gt": "gt",
    "Ge": "ge",
    "Not": "not",
    "NOT": "not",
    "AND": "and",
    "And": "and",
    "OR": "or",
    "Or": "or",
    "left_shift": "shl",
    "right_shift": "shr",
    "bitwise_and": "bitand",
    "bitwise_or": "bitor",
    "bitwise_xor": "bitxor",
    "bitwise_invert": "bitnot",
    "py_floor": "floordiv",
    "py_mod": "mod",
    "PyMod": "mod",
    "ftn_modulo": "mod",
    "FtnModulo": "mod",
    "int_floor_ni": "floordiv",
    "int_floor": "tdiv",
    "ipow": "pow",
    **{f"arc{name}": f"a{name}" for name in ("sin", "cos", "tan", "sinh", "cosh", "tanh", "tan2")},
}
_MAY_NAME_MEMBERS = frozenset((ast.Attribute, ast.Subscript, ast.Compare, ast.Call))
_IDENTITIES: dict[type, ast.cmpop] = {ast.Is: ast.Eq(), ast.IsNot: ast.NotEq()}
_METHODS = (*COMPLEX_PARTS, "conjugate")
ROUNDINGS = ("floor", "ceiling")


class Names(Protocol):
    """What the names in an expression stand for."""

    containers: dict[str, Container]
    floors: bool

    def warn(self, message: str) -> None: ...
    def value(self, name: str) -> Expr | None: ...
    def member(self, node: ast.expr, code: Code) -> Expr | None: ...
    def element(self, name: str, index: tuple[Expr, ...]) -> Expr: ...


@lru_cache(maxsize=1 << 10)
def _bare(name: str) -> str:
    return _MODULES.sub("", name)


def type_named(name: str) -> DType | None:
    return _TYPES.get(_bare(name))


def dtype_named(name: str, owner: str) -> DType:
    if not (dtype := type_named(name)):
        raise Unsupported(f"the type {name} of {owner}")
    return dtype


def is_builtin(function: str) -> bool:
    """Whether this names a cast or a function of mathematics, in Python or with C's suffix for `float`."""
    name = _bare(function).removeprefix("__")
    return (
        name in _TYPES or name in _SYNONYMS or name in _COMPOSITES or name.removesuffix("f") in (*MATH, "fabs", "pow")
    )


class Code(ExpressionReader):
    """Python text with C's typing. `bound` has the names that hide the SDFG's own.

    DaCe turns text that `is_verbatim` into C++ token by token. All other text, subscripts included, goes through SymPy.
    """

    is_verbatim = True

    def __init__(self, names: Names, bound: Mapping[str, Expr] | None = None) -> None:
        self.names, self.containers, self.bound = names, names.containers, dict(bound or {})

    def name(self, name: str) -> Expr:
        if value := self.bound.get(name) or self.names.value(name):
            return value
        if name in ("true", "false"):
            return const(name == "true")
        if name not in _CONSTANTS:
            raise InvalidProgram(f"unknown name {name}")
        return const(_CONSTANTS[name])

    def subscript(self, base: ast.expr, index: list[ast.expr]) -> Expr:
        if not isinstance(base, ast.Name):
            raise Unsupported(f"indexing {excerpt(base)}")
        return self.names.element(unescape(base.id), self.indices(index))

    def indices(self, index: list[ast.expr]) -> tuple[Expr, ...]:
        was_verbatim, self.is_verbatim = self.is_verbatim, False
        try:
            return tuple(simplify(self.read(position)) for position in index)
        finally:
            self.is_verbatim = was_verbatim

    def read(self, node: ast.expr) -> Expr:
        if type(node) in _MAY_NAME_MEMBERS and (member := self.names.member(node, self)):
            return member
        if type(node) is ast.Compare and _IDENTITIES.keys() & map(type, node.ops):
            tests = [_IDENTITIES.get(type(each), each) for each in node.ops]
            return self.read(ast.Compare(node.left, tests, node.comparators))
        if type(node) is ast.Constant:
            if type(node.value) is int and node.value.bit_length() == 32 and self.is_verbatim:
                return const(node.value, DType.uint32)
        elif type(node) is ast.Compare and len(node.ops) > 1:
            self.names.warn(f"DaCe computes {excerpt(node)} as C does: it compares the result of one comparison")
            node = _unchained(node)
        elif type(node) is ast.Call and not node.args and getattr(node.func, "attr", "") in _METHODS:
            assert isinstance(node.func, ast.Attribute)
            return op(_SYNONYMS[node.func.attr], self.read(node.func.value))
        return super().read(node)

    def other(self, node: ast.expr) -> Expr:
        match node:
            case ast.Call(ast.Call(ast.Name("decltype"), [like], []), [value], []):
                return cast(self.declared_type(like), self.read(value))
            case ast.Call(ast.Call(ast.Name("decltype"), [like], []), [_, _] as parts, []):
                return self.call(self.declared_type(like).name, parts)
        if isinstance(node, ast.Attribute):
            if (name := _bare(ast.unparse(node))) in (*_CONSTANTS, "e"):
                return _TYPELESS_PI if name == "pi" and self.is_verbatim else const(_CONSTANTS.get(name, math.e))
            if node.attr in COMPLEX_PARTS:
                return op(node.attr, self.read(node.value))
            raise Unsupported(f"the expression {ast.unparse(node)}")
        return super().other(node)

    def declared_type(self, node: ast.expr) -> DType:
        return type_of(self.read(node), self.containers)

    def is_float(self, *exprs: Expr) -> bool:
        return any(type_of(expr, self.containers).is_float for expr in exprs)

    def operator(self, name: str, left: Expr, right: Expr) -> Expr:
        if name == "pow":
            return self.power(left, right)
        if self.is_typeless(left) != self.is_typeless(right):
            left, right = self.beside_pi(name, left, right), self.beside_pi(name, right, left)
        if name in ("div", "floordiv", "mod") and not self.is_float(left, right):
            floors = name == "floordiv" and self.names.floors and self.is_verbatim
            name = "trem" if name == "mod" else "floordiv" if floors else "tdiv"
        elif name == "floordiv":
            return _floored(left, right)
        elif name == "mod":
            name = "fmod"
        return op(name, left, right)

    def is_typeless(self, expr: Expr) -> bool:
        """Whether it is `math.pi` or a whole multiple of it, which takes the type of whatever it meets."""
        if type(expr) is not Op or expr.op != "mul":
            return expr is _TYPELESS_PI
        others = [each for each in operands_of("mul", expr) if each is not _TYPELESS_PI]
        return len(others) < len(operands_of("mul", expr)) and all(
            type_of(each, self.containers) is DType.int32 for each in others
        )

    def beside_pi(self, name: str, operand: Expr, other: Expr) -> Expr:
        dtype = type_of(other, self.containers)
        if not self.is_typeless(operand) or dtype.is_float or (name == "mul" and dtype is DType.int32):
            return operand
        self.names.warn(f"beside the integer {spell(other)}, DaCe truncates math.pi to an integer")
        return cast(dtype, operand)

    def truncated_like(self, operand: Expr, result: Expr) -> Expr:
        """Many of DaCe's functions give an integer for an integer."""
        if self.is_float(operand) or not self.is_verbatim:
            return result
        if not (isinstance(result, Op) and result.op in ("ceil", "floor", "trunc", "round", "rint")):
            self.names.warn(f"DaCe truncates {spell(result)} to an integer, since {spell(operand)} is one")
        return cast(type_of(operand, self.containers), result)

    def wrapped_like(self, operand: Expr, result: Expr) -> Expr:
        """Many others give the very type of an integer, where C's operators would promote it."""
        dtype = type_of(operand, self.containers)
        is_narrowed = self.is_verbatim and dtype.is_integer and not self.is_float(result)
        return converted(result, dtype, self.containers) if is_narrowed else result

    def extremum(self, function: str, operands: list[Expr]) -> Expr:
        """Given a NaN, DaCe's own functions return their last operand, and ours and `std`'s the first."""
        name, first = _bare(function), operands[0]
        if function.startswith("std.") or not self.is_float(*operands):
            return self.apply(name.lower(), operands)
        result, dtype = self.apply(name.lower(), operands[::-1]), type_of(first, self.containers)
        if name.islower() or dtype.is_narrow_float:
            return result
        if dtype.is_float:
            return converted(result, dtype, self.containers)
        # SymPy moves the 1 of `min(x, 1)` to the front. Truncating would make each cloud fraction 0 or 1.
        call = f"{name}({spell_all(tuple(operands))})"
        self.names.warn(f"DaCe truncates {call} to an integer, since {spell(first)} is one; here its fraction is kept")
        return result

    def general_power(self, function: str, base: Expr, exponent: Expr) -> Expr:
        """DaCe's own `pow` gives an integer only for some types of integers, and C's never does."""
        types = {type_of(each, self.containers) for each in (base, exponent)}
        if self.names.floors:
            is_whole = not type_of(exponent, self.containers).is_signed
        else:
            is_whole = types in ({DType.int32}, {DType.uint32})
        if self.is_float(base, exponent) or not self.is_verbatim or (is_whole and function != "pow"):
            return op("pow", base, exponent)
        return op("pow", cast(DType.float64, base), exponent)

    def power(self, base: Expr, exponent: Expr) -> Expr:
        match exponent:
            case Op("tdiv", (Const(above), Const(below))) if below and above % below:
                self.names.warn(f"DaCe divides the exponent {above}/{below} as integers, which drops its fraction")
        if isinstance(exponent, Const) and exponent.value == 0.5:
            return self.truncated_like(base, op("sqrt", base))
        if isinstance(exponent, Const) and math.isfinite(exponent.value) and exponent.value == int(exponent.value):
            result = op("pow", base, const(int(exponent.value)))
            return self.wrapped_like(base, result) if exponent.value else result
        return self.general_power("math.pow", base, exponent)

    def call(self, function: str, args: list[ast.expr]) -> Expr:
        name = _bare(function)
        if name == "__int_floor":  # How 2.0 saves an infix `//`.
            name = "py_floor" if self.names.floors and self.is_verbatim else "int_floor"
        name = name.removeprefix("__")
        if name in _TYPES and len(args) == 1:
            return cast(_TYPES[name], self.read(args[0]))
        operands = list(map(self.read, args))
        if name in ("complex64", "complex128", "complex") and len(operands) == 2:
            dtype = _TYPES.get(name, DType.complex128)
            return op("complex", *(converted(part, dtype.real, self.containers) for part in operands))
        if name in ROUNDINGS and len(operands) == 1 and not self.is_float(*operands):
            return operands[0]
        if name in ("min", "max", "Min", "Max") and operands:
            return self.extremum(function, operands)
        if name == "pow" and len(operands) == 2 and not self.is_float(*operands):
            return self.general_power(function, *operands)
        if name in _ON_FLOATS and len(operands) == 2 and self.is_float(*operands):
            return _ON_FLOATS[name](*operands)
        if operands and (name == "ROUND" or (_SYNONYMS.get(name) in MATH and function.endswith(f"math.{name}"))):
            return self.truncated_like(operands[0], self.apply(_SYNONYMS[name], operands))
        if name == "ceiling" and self.is_verbatim:
            raise Unsupported("ceiling of a floating-point number, for which DaCe gives the greatest one; use ceil")
        if function.startswith(("bitwise_", "left_shift", "right_shift")) and name in _SYNONYMS and operands:
            return self.wrapped_like(operands[0], self.apply(_SYNONYMS[name], operands))
        if name in _SYNONYMS:
            return self.apply(_SYNONYMS[name], operands)
        count, meaning = _COMPOSITES.get(name, (0, None))
        if meaning is None or count != len(operands):
            raise Unsupported(f"the function {function} with {len(operands)} operands")
        return meaning(self, *operands)

    def like(self, value: float, other: Expr) -> Expr:
        return const(value, promote(type_of(other, self.containers)))

    def sign(self, x: Expr) -> Expr:
        return self.by_sign(x, *(self.like(value, x) for value in (-1, 0, 1)))

    def by_sign(self, x: Expr, negative: Expr, zero: Expr, positive: Expr) -> Expr:
        return op("select", op("gt", x, ZERO), positive, op("select", op("lt", x, ZERO), negative, zero))

    def remainder(self, a: Expr, b: Expr) -> Expr:
        return self.operator("mod", a, b)


def _unchained(chain: ast.Compare) -> ast.expr:
    """`a == b < c` as `a == (b < c)`, and `a < b < c` as `(a < b) < c`."""
    if not chain.ops:
        return chain.left
    equalities = [at for at, each in enumerate(chain.ops) if isinstance(each, ast.Eq | ast.NotEq)]
    at = equalities[-1] if equalities else len(chain.ops) - 1
    left = ast.Compare(chain.left, chain.ops[:at], chain.comparators[:at])
    right = ast.Compare(chain.comparators[at], chain.ops[at + 1 :], chain.comparators[at + 1 :])
    return ast.Compare(_unchained(left), [chain.ops[at]], [_unchained(right)])


def _floored(a: Expr, b: Expr) -> Expr:
    return op("floor", op("div", a, b))


# DaCe floors the rounded quotient, so that 1 // 0.1 is 10.
_ON_FLOATS: dict[str, Callable[[Expr, Expr], Expr]] = {
    "py_floor": _floored,
    "int_floor": lambda a, b: op("div", a, b),
    **dict.fromkeys(
        ("py_mod", "PyMod", "ftn_modulo", "FtnModulo"), lambda a, b: op("sub", a, op("mul", _floored(a, b), b))
    ),
}
_PI, _TYPELESS_PI = const(math.pi), Const(math.pi, DType.float64)
# The functions that are no single operator, each with the number of its operands.
_COMPOSITES: dict[str, tuple[int, Callable[..., Expr]]] = {
    **dict.fromkeys(("CMod", "c_mod", "cpp_mod", "ftn_mod", "FtnMod"), (2, Code.remainder)),
    **dict.fromkeys(("sign", "sign_numpy_2"), (1, Code.sign)),
    "sgn": (1, lambda code, x: code.by_sign(x, const(-1), ZERO, ONE)),
    "pow": (2, lambda code, a, b: code.power(a, b)),
    "np_float_pow": (2, lambda code, a, b: op("pow", converted(a, DType.float64, code.containers), b)),
    "Mod": (2, lambda code, a, b: op("mod", a, b) if code.names.floors else code.remainder(a, b)),
    "int_ceil": (2, lambda _, a, b: op("tdiv", op("sub", op("add", a, b), ONE), b)),
    "SymExpr": (2, lambda _, exact, bound: exact),
    "fabs": (1, lambda code, x: op("abs", x if code.is_float(x) else cast(DType.float64, x))),
    "reciprocal": (1, lambda code, x: code.operator("div", code.like(1, x), x)),
    "heaviside": (2, lambda code, x, half: code.by_sign(x, code.like(0, x), half, code.like(1, x))),
    "signbit": (1, lambda _, x: op("lt", op("copysign", const(1.0), x), ZERO)),
    "ifloor": (1, lambda code, x: cast(DType.int32, op("floor", x)) if code.is_float(x) else x),
    "iround": (1, lambda _, x: cast(DType.int32, op("round", x))),
    "deg2rad": (1, lambda code, x: code.truncated_like(x, op("div", op("mul", x, _PI), const(180.0)))),
    "rad2deg": (1, lambda code, x: code.truncated_like(x, op("div", op("mul", x, const(180.0)), _PI))),
}
