"""DaCe's annotations of parameters. They fix types, and give values to the symbols in shapes."""

from __future__ import annotations

from typing import Any

import dace
import numpy as np
import sympy

from sdfgtool.frontends.numpy_meaning import integers
from sdfgtool.frontends.numpy_meaning.expressions import Expressions
from sdfgtool.frontends.numpy_meaning.functions import converted
from sdfgtool.frontends.numpy_meaning.kinds import supported
from sdfgtool.frontends.numpy_meaning.shapes import require_equal


def bind_annotations(visitor: Expressions) -> None:
    """For the call that has just begun."""
    frame, equations = visitor.frame, list[tuple[Any, Any]]()
    values = frame.variables.values
    for name, annotation in visitor.outside.annotations(frame.function).items():
        if name not in values or values[name] is None:
            continue
        dtype = supported(getattr(annotation, "dtype", annotation).type)
        shape = annotation.shape if isinstance(annotation, dace.data.Array) else ()
        kind, own = visitor.kind(values[name]), visitor.shape(values[name])
        if len(own) != len(shape) or not (
            kind.dtype == dtype or (not own and np.can_cast(kind.dtype, dtype, "same_kind"))
        ):
            raise TypeError(
                f"{name} is annotated as {dtype} with {len(shape)} dimensions, but is {kind} with {len(own)}"
            )
        if not own and (kind.is_weak or kind.dtype != dtype):
            values[name] = converted(visitor, values[name], dtype)
        equations += zip(map(sympy.sympify, shape), own, strict=True)
    for declared, actual in sorted(equations, key=lambda each: sympy.count_ops(each[0])):
        for unknown in [each for each in declared.free_symbols if each.name not in frame.symbols][:1]:
            slope = declared.coeff(unknown)
            rest = _bound(visitor, declared - slope * unknown)
            frame.symbols[unknown.name] = integers.plain(integers.quotient(visitor, actual - rest, slope))
        require_equal(visitor, (_bound(visitor, declared),), (actual,))


def _bound(visitor: Expressions, expr: Any) -> Any:
    symbols = visitor.frame.symbols
    if missing := sorted(each.name for each in expr.free_symbols if each.name not in symbols):
        raise NameError(f"the symbol {missing[0]} does not follow from the shapes; pass it by name")
    return expr.xreplace({each: visitor.index(symbols[each.name]) for each in expr.free_symbols})
