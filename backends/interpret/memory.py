"""The interpreter's storage, which knows its bounds and which of its elements have a value."""

from __future__ import annotations

from collections import defaultdict, deque
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import as_strided

from sdfgtool.backends.interpret.arithmetic import Trap
from sdfgtool.ir.dtypes import DType

Array = np.ndarray[Any, Any]
_OF_ANOTHER_PACKAGE = 2
_POISON = 0x5A  # In each byte of an integer that was never written; floats are NaN.


def length_of(shape: Sequence[int], strides: Sequence[int]) -> int:
    if any(extent <= 0 for extent in shape):
        return 0
    return 1 + sum((extent - 1) * stride for extent, stride in zip(shape, strides, strict=True))


def strided(array: Array, shape: Sequence[int], strides: Sequence[int]) -> Array:
    """`as_strided`, which cannot describe all types of ml_dtypes to itself."""
    return as_strided(array.view(f"V{array.itemsize}"), shape, strides).view(array.dtype)


class _Cells:
    """Python numbers in and out, for the types that a `memoryview` lacks."""

    def __init__(self, flat: Array) -> None:
        self.flat = flat

    def __getitem__(self, at: int) -> Any:
        return self.flat.item(at)

    def __setitem__(self, at: int, value: Any) -> None:
        self.flat[at] = value


class Memory:
    """The elements of one container, flat. An extent of None is limited only by the memory's end."""

    def __init__(
        self, name: str, flat: Array, shape: Sequence[int | None], strides: Sequence[int], is_set: bool
    ) -> None:
        self.name, self.flat, self.shape, self.strides = name, flat, shape, strides
        self.cells: Any = (
            _Cells(flat) if flat.dtype.char in "eFD" or flat.dtype.isbuiltin == _OF_ANOTHER_PACKAGE else flat.data
        )
        self.is_set = bytearray([is_set]) * len(flat)

    @classmethod
    def blank(cls, name: str, dtype: DType, shape: Sequence[int], strides: Sequence[int]) -> Memory:
        try:
            flat = np.full(max(length_of(shape, strides), 0) * dtype.size, _POISON, np.uint8).view(dtype.name)
        except (MemoryError, ValueError):
            raise Trap(f"there is not enough memory for {name} with the shape {_spell_shape(shape)}") from None
        if not dtype.is_integer:
            flat[:] = np.nan
        return cls(name, flat, shape, strides, is_set=False)

    @classmethod
    def queues(cls, name: str, shape: Sequence[int], strides: Sequence[int]) -> Memory:
        """Each cell is an empty queue."""
        memory = cls.blank(name, DType.uint8, shape, strides)
        memory.cells = defaultdict(deque)
        return memory

    def fill(self, content: Any) -> None:
        self.flat[:], self.is_set = content, bytearray([True]) * len(self.flat)

    @classmethod
    def of(cls, name: str, array: Array, shape: Sequence[int | None], strides: Sequence[int]) -> Memory:
        length = length_of(array.shape, [stride // array.itemsize for stride in array.strides])
        return cls(name, strided(array, (length,), (array.itemsize,)), shape, strides, is_set=True)

    def locate(self, index: Sequence[int], offset: int, shape: Sequence[int | None], strides: Sequence[int]) -> int:
        for position, extent, stride in zip(index, shape, strides, strict=True):
            if position < 0 or (extent is not None and position >= extent):
                raise Trap(f"{self.name}{list(index)} is out of bounds for the shape {_spell_shape(shape)}")
            offset += position * stride
        if not 0 <= offset < len(self.is_set):
            raise Trap(f"{self.name}{list(index)} is out of bounds: it is element {offset} of {len(self.is_set)}")
        return offset

    def addresses(
        self, index: Sequence[int | range], offset: int, shape: Sequence[int | None], strides: Sequence[int]
    ) -> Array:
        """Where each element of a region lies."""
        ranges = [position if isinstance(position, range) else range(position, position + 1) for position in index]
        if all(ranges):
            for corner in (min, max):
                self.locate([corner(each[0], each[-1]) for each in ranges], offset, shape, strides)
        grids = np.ix_(*(np.arange(each.start, each.stop, each.step) for each in ranges))
        found: Array = np.asarray(offset + sum(grid * stride for grid, stride in zip(grids, strides, strict=True)))
        found = found.reshape([len(position) for position in index if isinstance(position, range)])
        if found.size and not 0 <= found.min() <= found.max() < len(self.is_set):
            raise Trap(f"a view of {self.name} is out of bounds")
        return found


def _spell_shape(shape: Sequence[int | None]) -> str:
    return f"({', '.join('?' if extent is None else str(extent) for extent in shape)})"
