"""How much of the stack arrays take."""

from __future__ import annotations

from collections.abc import Iterable

from sdfgtool.ir.layout import span
from sdfgtool.ir.lowered import Varying
from sdfgtool.ir.nodes import Container

_ALIGNMENT = _WIDEST_VECTOR = 64


def is_constant(array: Container) -> bool:
    return bool(array.values) and array.storage != "stream"


def fixed_length(array: Container) -> int | None:
    size = span(array)
    return None if not size or size.constant is None else max(size.constant, 1)


def fixed_bytes(array: Container) -> int | None:
    """On the machine with the most lanes."""
    lanes = _WIDEST_VECTOR // array.lane_bytes if isinstance(array, Varying) else 1
    element = max(array.dtype.size, array.lane_bytes if isinstance(array, Varying) else 1)
    length = fixed_length(array)
    return length and length * lanes * element


def stack_bytes(arrays: Iterable[Container]) -> int:
    return sum((fixed_bytes(each) or 0) + _ALIGNMENT for each in arrays if each.shape and each.storage == "stack")
