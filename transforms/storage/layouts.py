"""Layouts for transients."""

from __future__ import annotations

from sdfgtool.ir.algebra import evaluate, poly
from sdfgtool.ir.expr import Expr, names
from sdfgtool.ir.nodes import Container

_LARGE = 1 << 12  # Stands for each size, to tell which of two strides is the longer.


def memory_order(array: Container) -> list[int]:
    """Its dimensions, from the one with the longest stride to that with the shortest."""
    values = dict.fromkeys(names(*array.strides), _LARGE)
    return sorted(range(len(array.strides)), key=lambda at: -abs(evaluate(array.strides[at], values) or 0))


def dense_strides(array: Container, shape: tuple[Expr, ...], outermost: int | None = None) -> tuple[Expr, ...]:
    """For that shape, without gaps, and with the dimensions in the order that the array has them in."""
    strides, stride = {}, poly(1)
    for at in sorted(memory_order(array), key=lambda at: at != outermost, reverse=True):
        strides[at], stride = stride.expr(), stride * shape[at]
    return tuple(strides[at] for at in range(len(shape)))
