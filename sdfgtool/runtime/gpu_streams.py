"""The stream on which the caller wants GPU code to run, and the arrays that queued calls still use."""

from __future__ import annotations

import ctypes
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from threading import RLock
from typing import Any, NamedTuple

from sdfgtool.errors import BadArgument

# The host may run this far ahead. Beyond that, arrays that the caller has dropped could fill the device.
_FEW_CALLS, _MOST_CALLS, _MOST_BYTES = 8, 1024, 4 << 30
chosen_stream = ContextVar[int | None]("stream", default=None)


@contextmanager
def on_stream(stream: Any) -> Iterator[None]:
    """In this block, GPU code is queued on the stream, and a call on device arrays returns without waiting for it.

    It takes a stream of CuPy or PyTorch, any object with `__cuda_stream__`, or a handle. 0 is the default stream.
    """
    token = chosen_stream.set(_handle_of(stream))
    try:
        yield
    finally:
        chosen_stream.reset(token)


def _handle_of(stream: Any) -> int:
    if protocol := getattr(stream, "__cuda_stream__", None):
        handle = (protocol() if callable(protocol) else protocol)[1]
    else:
        handle = getattr(stream, "cuda_stream", getattr(stream, "ptr", stream))
    if type(handle) is not int or not 0 <= handle < 2**64:
        found = handle if type(stream) is int else type(stream).__name__
        raise BadArgument(f"on_stream takes a stream of CuPy or PyTorch, or its handle, not {found}")
    return handle


class _Queued(NamedTuple):
    library: ctypes.CDLL
    mark: int
    arrays: Sequence[Any]
    size: int


class _UnderWay:
    """An array that its library freed early would be given to work on another stream."""

    def __init__(self) -> None:
        self._calls, self._size, self._lock = deque[_Queued](), 0, RLock()

    def add(self, library: ctypes.CDLL, stream: int, arrays: Sequence[Any]) -> None:
        # There is none while a graph is captured, which a question about an earlier mark would spoil.
        if mark := library.sdfg_gpu_mark(stream):
            with self._lock:
                self.drop_finished()
                self._calls.append(_Queued(library, mark, arrays, sum([each.nbytes for each in arrays])))
                self._size += self._calls[-1].size

    def finish(self) -> None:
        """Before an array's own library looks at it, on whatever stream that uses."""
        self.drop_finished(all_of_them=True)

    def drop_finished(self, all_of_them: bool = False) -> None:
        with self._lock:
            while calls := self._calls:
                waits = all_of_them or len(calls) > (_FEW_CALLS if self._size > _MOST_BYTES else _MOST_CALLS)
                if not calls[0].library.sdfg_gpu_retire(calls[0].mark, waits):
                    return
                self._size -= calls.popleft().size


under_way = _UnderWay()
