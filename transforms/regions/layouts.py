"""The order in which the dimensions of an array lie in memory."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from sdfgtool.ir.algebra import poly
from sdfgtool.ir.assumptions import as_assumed
from sdfgtool.ir.expr import ONE, Expr, Ref
from sdfgtool.ir.layout import address
from sdfgtool.ir.nodes import Container, Loop
from sdfgtool.ir.typecheck import Containers


def fastest_first(array: Container) -> list[int]:
    """Its dimensions by their strides, where a symbol counts as larger than any number."""

    def size(dimension: int) -> tuple[int, int, int]:
        terms = poly(array.strides[dimension]).terms
        return *max(((len(term), abs(factor)) for term, factor in terms.items()), default=(0, 0)), -dimension

    return sorted(range(len(array.shape)), key=size)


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
