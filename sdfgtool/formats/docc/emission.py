"""docc's types, expressions and elements as JSON."""

from __future__ import annotations

import math
from functools import cache
from typing import Any

from sdfgtool.errors import Unsupported
from sdfgtool.ir.draft import Draft
from sdfgtool.ir.dtypes import DType
from sdfgtool.ir.expr import COMPARISONS, Const, Expr, Op, Ref, integer, operands_of
from sdfgtool.ir.nodes import Source
from sdfgtool.ir.spelling import spell

Entry = dict[str, Any]
PRIMITIVE_CODES = {
    DType.bool: 1,
    DType.int8: 2,
    DType.int16: 3,
    DType.int32: 4,
    DType.int64: 5,
    DType.uint8: 7,
    DType.uint16: 8,
    DType.uint32: 9,
    DType.uint64: 10,
    DType.float16: 12,
    DType.bfloat16: 13,
    DType.float32: 14,
    DType.float64: 15,
}
_SIGNS = {"add": "+", "sub": "-", "mul": "*", **COMPARISONS}
_CALLS = {"min": "min", "max": "max", "abs": "iabs", "tdiv": "idiv", "trem": "imod", "not": "Not"}
SYMBOLIC_OPERATORS = frozenset((*_SIGNS, *_CALLS, "neg", "floordiv", "mod", "and", "or"))


def _type(kind: str, **rest: Any) -> Entry:
    storage = {"value": "CPU_Stack", "allocation": 0, "deallocation": 0}
    return {"type": kind, "alignment": 0, "initializer": "", "storage_type": storage, **rest}


def stored_in(storage: str, kind: Entry) -> Entry:
    return kind | {"storage_type": kind["storage_type"] | {"value": storage}} if storage else kind


@cache
def scalar_type(dtype: DType | None) -> Entry:
    return _type("scalar", primitive_type=PRIMITIVE_CODES[dtype] if dtype else 0)


def pointer_type(dtype: DType) -> Entry:
    return _type("pointer", pointee_type=scalar_type(dtype))


def array_type(dtype: DType, length: int) -> Entry:
    return _type("array", element_type=scalar_type(dtype), num_elements=str(length))


def is_plain(expr: Expr) -> bool:
    """Whether docc can write it as an expression: it has only scalars, finite constants and SymEngine's operators."""
    if isinstance(expr, Op):
        return expr.op in SYMBOLIC_OPERATORS and all(map(is_plain, expr.args))
    return (isinstance(expr, Ref) and expr.is_scalar) or (isinstance(expr, Const) and math.isfinite(expr.value))


def symbolic(expr: Expr) -> str:
    """In SymEngine's syntax. Lowering has made all expressions plain, except those of layouts."""
    match expr:
        case Const(value):
            return f"({value})" if value < 0 else str(value)
        case Ref(name) if expr.is_scalar:
            return name
        case Op("neg", (arg,)):
            return f"(-{symbolic(arg)})"
        case Op("and" | "or" as name):
            return f"{name.capitalize()}({', '.join(map(symbolic, operands_of(name, expr)))})"
        case Op("floordiv" | "mod" as name, (left, right)):
            a, b = symbolic(left), symbolic(right)
            rest = f"imod(imod({a}, {b}) + {b}, {b})"  # docc's division truncates.
            if name == "floordiv" and (by := integer(right) or 0) > 0:
                return f"idiv({a} + min(0, max({1 - by}, {a}*{by})), {b})"
            return rest if name == "mod" else f"idiv({a} - {rest}, {b})"
        case Op(name, args) if name in _SIGNS:
            return f"({f' {_SIGNS[name]} '.join(map(symbolic, args))})"
        case Op(name, args) if name in _CALLS:
            return f"{_CALLS[name]}({', '.join(map(symbolic, args))})"
    raise Unsupported(f"{spell(expr)} in the layout of an array, in docc's format")


class Elements:
    """Hands out ids. An element keeps its own if that is in docc's sequence and not yet used."""

    def __init__(self, draft: Draft) -> None:
        self.draft = draft
        self.used: set[int] = set()

    def entry(self, wanted: int | None, source: Source | None = None, /, **keys: Any) -> Entry:
        element_id = wanted if wanted is not None and wanted >= 0 and wanted not in self.used else self.draft.next_id()
        self.used.add(element_id)
        file, line = source or ("", 0)
        info = {"has": bool(source), "filename": file, "function": "", "start_line": line, "end_line": line}
        return {"element_id": element_id, "debug_info": info | {"start_column": 0, "end_column": 0}, **keys}
