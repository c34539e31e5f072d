"""Expressions as Python text, for messages, the text form and the native file."""

import keyword
import math

from sdfgtool.ir.dtypes import DType
from sdfgtool.ir.expr import COMPARISONS, ONE, Cast, Const, Expr, Op, Ref, Slice, const, map_parts
from sdfgtool.ir.literals import wide_value

_SELECT, _NOT, _COMPARE, _UNARY, _POWER, _ATOM = 0, 3, 4, 11, 12, 13
_INFIX = {
    "or": ("or", 1),
    "and": ("and", 2),
    **{name: (sign, _COMPARE) for name, sign in COMPARISONS.items()},
    "bitor": ("|", 5),
    "bitxor": ("^", 6),
    "bitand": ("&", 7),
    "shl": ("<<", 8),
    "shr": (">>", 8),
    "add": ("+", 9),
    "sub": ("-", 9),
    "mul": ("*", 10),
    "div": ("/", 10),
    "floordiv": ("//", 10),
    "mod": ("%", 10),
    "pow": ("**", _POWER),
}
_PREFIX = {"neg": ("-", _UNARY), "bitnot": ("~", _UNARY), "not": ("not ", _NOT)}
_ESCAPE = "__kw"


def escape(name: str) -> str:
    """A container named like a Python keyword gets a suffix."""
    if "." in name:
        return ".".join(map(escape, name.split(".")))
    return name + _ESCAPE if keyword.iskeyword(name.partition(_ESCAPE)[0]) else name


def unescape(name: str) -> str:
    if "." in name:
        return ".".join(map(unescape, name.split(".")))
    return name.removesuffix(_ESCAPE) if keyword.iskeyword(name.partition(_ESCAPE)[0]) else name


def spell(expr: Expr, context: int = _SELECT) -> str:
    text, precedence = _spell(expr)
    return f"({text})" if precedence < context else text


def spell_all(exprs: tuple[Expr, ...]) -> str:
    return ", ".join(map(spell, exprs))


def _spell(expr: Expr) -> tuple[str, int]:
    match expr:
        case Ref(name, index, None):
            return escape(name) + (f"[{spell_all(index)}]" if index else ""), _ATOM
        case Ref(name, index, view) if view:
            layout = f"{spell(view.offset)}, [{spell_all(view.shape)}], [{spell_all(view.strides)}]"
            return f"{escape(name)}.view({layout})[{spell_all(index) or '()'}]", _ATOM
        case Const():
            text = _constant(expr)
            return text, _UNARY if text.startswith("-") else _ATOM
        case Cast(dtype, arg):
            return f"{dtype}({spell(arg)})", _ATOM
        case Slice(start, Const(end, dtype), step) if end < 0 and not spell(step).startswith("-"):
            # A plain negative end would look like Python's, which counts from the back.
            return f"{spell(start)}:{dtype}({end}){f':{spell(step)}' if step != ONE else ''}", _SELECT
        case Slice(start, stop, step):
            return ":".join(map(spell, (start, stop) if step == ONE else (start, stop, step))), _SELECT
        case Op() if wide_value(expr) is not None:  # Bare literals would be read with Python's arithmetic.
            return _spell(_with_types(expr))
        case Op("select", (condition, yes, no)):
            return f"{spell(yes, 1)} if {spell(condition, 1)} else {spell(no)}", _SELECT
        case Op(name, (arg,)) if name in _PREFIX:
            sign, precedence = _PREFIX[name]
            return sign + spell(arg, precedence), precedence
        case Op(name, (left, right)) if name in _INFIX:
            sign, precedence = _INFIX[name]
            chains = precedence not in (_COMPARE, _POWER)
            return f"{spell(left, precedence + (not chains))} {sign} {spell(right, precedence + 1)}", precedence
    assert isinstance(expr, Op)
    return f"{expr.op}({spell_all(expr.args)})", _ATOM


def _with_types(expr: Expr) -> Expr:
    return (
        Cast(expr.dtype, Const(expr.value, const(expr.value).dtype))
        if type(expr) is Const
        else map_parts(expr, _with_types)
    )


def _constant(constant: Const) -> str:
    value, dtype = constant.value, constant.dtype
    if not math.isfinite(value):
        return f'{dtype}("{value}")'
    if const(value).dtype is dtype:
        return repr(value)
    if dtype.is_float and dtype.real is not DType.float64:
        value = next(
            short for digits in range(1, 10) if const(short := float(f"{value:.{digits}g}"), dtype) == constant
        )
    return f"{dtype}({value!r})"
