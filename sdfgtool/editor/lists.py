"""An array's content, as the user types it."""

from __future__ import annotations

import ast

import numpy as np

from sdfgtool.errors import BadArgument
from sdfgtool.runtime.arguments import Array

_WORDS = {"true": True, "false": False, "nan": float("nan"), "inf": float("inf")}


class _Words(ast.NodeTransformer):
    def visit_Name(self, node: ast.Name) -> ast.expr:
        return ast.Constant(_WORDS[word]) if (word := node.id.lower()) in _WORDS else node


def listed_array(name: str, text: str) -> Array:
    try:
        content = np.array(ast.literal_eval(_Words().visit(ast.parse(text.strip(), mode="eval"))))
    except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
        content = np.array("")
    if content.dtype.kind not in "biufc":
        raise BadArgument(f"give {name} as a list of numbers, such as [1, 2.5, 3], or as a list of equally long lists")
    return content


def in_type_of(content: Array, array: Array) -> Array | None:
    """None if more than rounding would be lost."""
    if content.dtype.kind == "c" != array.dtype.kind:
        return None
    with np.errstate(all="ignore"):
        held = content.astype(array.dtype)
    is_kept = held == content if array.dtype.kind in "biu" else np.isfinite(held) == np.isfinite(content)
    return held if is_kept.all() else None
