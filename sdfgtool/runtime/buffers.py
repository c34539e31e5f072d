"""Contiguous arrays that have as many elements as an argument, but another shape."""

from __future__ import annotations

from collections.abc import Iterable
from math import prod
from typing import Any

import numpy as np

from sdfgtool.backends.interpret.memory import length_of, strided

Array = np.ndarray[Any, Any]


def _squeezed(shape: Iterable[int]) -> list[int]:
    return [extent for extent in shape if extent != 1]


def can_stand_for(actual: tuple[int, ...], wanted: tuple[int, ...]) -> bool:
    """Other extents in as many dimensions, as in a transposed matrix, are taken for a mistake."""
    ours, theirs = _squeezed(wanted), _squeezed(actual)
    return prod(actual) == prod(wanted) and (ours == theirs or len(ours) != len(theirs))


def reshaped(array: Array, shape: tuple[int, ...], strides: tuple[int, ...]) -> Array | None:
    """Its memory under this layout, if neither has gaps. Where only extents of 1 differ, it keeps its own strides."""
    if not array.size or _squeezed(array.shape) == _squeezed(shape):
        return array.reshape(shape)
    if not (array.flags.c_contiguous or array.flags.f_contiguous) or length_of(shape, strides) != array.size:
        return None
    return strided(array.ravel("K"), shape, [stride * array.itemsize for stride in strides])


def as_given(array: Array, given: Array) -> Array:
    """Undoes `reshaped`."""
    if _squeezed(array.shape) == _squeezed(given.shape):
        return array.reshape(given.shape)
    return array.ravel("K").reshape(given.shape, order="C" if given.flags.c_contiguous else "F")
