"""What `run` and `profile` do differently for a program that uses MPI."""

from __future__ import annotations

import socket
import sys
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import TypeVar

import click

from sdfgtool.api.guard import guarded
from sdfgtool.cli.calls import read_callee
from sdfgtool.errors import BadArgument
from sdfgtool.runtime.callee import Callee
from sdfgtool.runtime.ranks import as_rank, communicates, ending_job_on_error, world

P = TypeVar("P", str, Path)
_RANK = "{rank}"


def read_on_each_rank(file: str, backend: str | None, emulate: bool) -> Callee:
    with ending_job_on_error(), guarded():
        return read_callee(file, backend, emulate)


def on_each_rank(callees: Iterable[Callee], work: Callable[[], int]) -> None:
    """Does the work, as a rank if a program needs that, and exits with its status."""
    context = click.get_current_context()

    def in_context() -> int:
        with context.scope(cleanup=False), guarded():
            return work()

    needs_mpi = any(each.backend != "interpret" and communicates(each.signature.program) for each in callees)
    if status := as_rank(in_context) if needs_mpi else work():
        sys.exit(status)


def is_first_rank() -> bool:
    return not world() or world().rank == 0


def own(path: P | None) -> P | None:
    """With this rank's number in place of `{rank}`."""
    return path and type(path)(str(path).replace(_RANK, str(world().rank if world() else 0)))


def own_output(path: P | None, option: str) -> P | None:
    """Refuses one that another rank would write too."""
    found = own(path)
    if world() and world().size > 1:
        places = world().allgather(place := found and (socket.gethostname(), Path(found).resolve()))
        if found and (places.count(place) > 1 or str(found) == "-"):
            raise BadArgument(f"several ranks would write {found}; put {_RANK} into the name after {option}")
    return found
