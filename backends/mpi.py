"""This machine's MPI: how to compile against it, and mpi4py, which starts and ends it."""

from __future__ import annotations

import atexit
import os
import shlex
import shutil
import subprocess
import sys
import sysconfig
from dataclasses import replace
from functools import cache
from importlib import import_module
from pathlib import Path
from typing import Any, NamedTuple

from sdfgtool.backends.interface import Toolchain
from sdfgtool.errors import MissingFromMachine

MPI_PACKAGE = "mpi4py"


class Place(NamedTuple):
    rank: int
    size: int


class SpecialNumbers(NamedTuple):
    no_rank: int
    any_source: int
    any_tag: int


def mpi_wrapper() -> str:
    search = os.pathsep.join((sysconfig.get_path("scripts"), os.environ.get("PATH", "")))
    if not (wrapper := shutil.which(os.environ.get("MPICC", "mpicc"), path=search)):
        raise MissingFromMachine("MPI's mpicc was not found; load an MPI, set MPICC, or pip install mpich")
    return wrapper


def with_mpi(toolchain: Toolchain) -> Toolchain:
    """The caller brings the library, so no path to it is kept."""
    words = _shown(wrapper := mpi_wrapper())
    return replace(
        toolchain,
        command=(*toolchain.command, *(word for word in words if word.startswith("-I"))),
        libraries=(*toolchain.libraries, *(word for word in words if word.startswith(("-L", "-l")))),
        fingerprint=f"{toolchain.fingerprint} {Path(wrapper).stat().st_mtime_ns}",
    )


@cache
def _shown(wrapper: str) -> list[str]:
    shown = subprocess.run([wrapper, "-show"], capture_output=True, text=True, errors="replace")
    if shown.returncode:
        raise MissingFromMachine(f"{wrapper} -show has failed: {shown.stderr.strip()}")
    return shlex.split(shown.stdout)


def _module() -> Any:
    """mpi4py's `MPI`. A process that forks its workers must not start MPI, so this does not."""
    try:
        package = import_module(MPI_PACKAGE)
        if f"{MPI_PACKAGE}.MPI" not in sys.modules:
            package.rc(initialize=False, finalize=True)
        return import_module(f"{MPI_PACKAGE}.MPI")
    except (ImportError, RuntimeError) as error:
        problem = str(error).partition("\n")[0]
        raise MissingFromMachine(f"MPI needs mpi4py and an MPI library ({problem}); pip install '.[mpi]'") from None


def special_numbers() -> SpecialNumbers:
    """They differ from one MPI to another."""
    mpi = _module()
    return SpecialNumbers(mpi.PROC_NULL, mpi.ANY_SOURCE, mpi.ANY_TAG)


def launched() -> Place:
    """What the launchers of MPICH and Open MPI tell before MPI has started."""
    rank, size = (
        os.environ.get(f"PMI_{key}") or os.environ.get(f"OMPI_COMM_WORLD_{key}", "") for key in ("RANK", "SIZE")
    )
    return Place(int(rank), int(size)) if rank.isdecimal() and size.isdecimal() else Place(0, 1)


@cache
def started_mpi() -> Any:
    if not (mpi := _module()).Is_initialized():
        mpi.Init_thread()
    if not mpi.Is_finalized():
        if mpi.COMM_WORLD.size == 1 < launched().size:
            raise MissingFromMachine("mpiexec belongs to another MPI than the one that mpi4py has loaded")
        mpi.COMM_WORLD.Set_errhandler(mpi.ERRORS_RETURN)
        atexit.register(_end_job_after_exception, mpi.COMM_WORLD.size)
    return mpi


def _end_job_after_exception(ranks: int) -> None:
    """Otherwise this rank would wait in MPI_Finalize, and the others for its messages."""
    if ranks > 1 and hasattr(sys, "last_value"):
        import_module(f"{MPI_PACKAGE}.run").set_abort_status(1)
