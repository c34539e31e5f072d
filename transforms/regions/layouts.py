"""Strides along a loop, and dense strides in a given order."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from sdfgtool.ir.algebra import poly
from sdfgtool.ir.assumptions import as_assumed
from sdfgtool.ir.expr import ONE, Expr, Ref
from sdfgtool.ir.layout import address
from sdfgtool.ir.nodes import Loop
from sdfgtool.ir.typecheck import Containers


def distance(ref: Ref, loop: Loop, containers: Containers) -> int | None:
    """The elements from one iteration's to the next one's, with the assumed strides. None unless it is a number."""
    linear = as_assumed(address(ref, containers[ref.name]), containers).linear_in(loop.var)
    return linear[0] if linear else None


def dense_strides(shape: Sequence[Expr], order: Iterable[int]) -> tuple[Expr, ...]:
    """With the dimensions in this order, from the contiguous one on."""
    strides, stride = list[Expr]([ONE]) * len(shape), poly(1)
    for dimension in order:
        strides[dimension], stride = stride.expr(), stride * shape[dimension]
    return tuple(strides)
