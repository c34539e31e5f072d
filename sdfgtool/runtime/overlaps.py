"""Finds memory that a call's rows and arrays share. The rows are copied or lie behind pointers, so `bind` cannot."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable
from operator import attrgetter
from typing import Any, NamedTuple

import numpy as np

from sdfgtool.errors import BadArgument

Array = np.ndarray[Any, Any]


class Stretch(NamedTuple):
    """The bytes from `start` to `end` hold a row or an array, perhaps with gaps. `view` makes it only if needed."""

    name: str
    start: int
    end: int
    view: Callable[[], Array]


def stretch_of(name: str, array: Array) -> Stretch:
    reaches = [(extent - 1) * stride for extent, stride in zip(array.shape, array.strides, strict=True)]
    start = array.ctypes.data + sum(each for each in reaches if each < 0)
    return Stretch(name, start, start + (sum(map(abs, reaches)) + array.itemsize) * bool(array.size), lambda: array)


def check_apart(stretches: Iterable[Stretch], written: Collection[str]) -> None:
    changed, read = list[Stretch](), list[Stretch]()
    for own in sorted((each for each in stretches if each.end > each.start), key=attrgetter("start")):
        is_written = own.name in written
        for earlier in (changed, read) if is_written else (changed,):
            earlier[:] = [each for each in earlier if each.end > own.start]
            for other in earlier:
                if np.shares_memory(own.view(), other.view()):
                    raise BadArgument(f"{_problem(other, own)}; pass a copy")
        (changed if is_written else read).append(own)


def _problem(one: Stretch, other: Stretch) -> str:
    if one.name != other.name:
        return f"{one.name} and {other.name} overlap in memory, and the program writes to one"
    how = "are the same memory" if one.start == other.start else "overlap in memory"
    return f"two rows of {one.name} {how}, and the program writes to them"
