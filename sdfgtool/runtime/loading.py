"""Brings native libraries into this process, without changing what other code in it gets."""

from __future__ import annotations

import ctypes
import os
import shutil
import tempfile
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from threading import RLock

from sdfgtool.backends.cpu.toolchain import BLAS_PACKAGE, SUPPORT
from sdfgtool.backends.mpi import MPI_PACKAGE, started_mpi

_SPINNING = "OPENBLAS_THREAD_TIMEOUT"
LOADING = RLock()
os.register_at_fork(before=LOADING.acquire, after_in_parent=LOADING.release, after_in_child=LOADING.release)
# The pointers that `SDFG_SHARED` defines. Each leads into the first library that had it, since none is ever unloaded.
_SHARED = dict[str, int | None].fromkeys(("sdfg_kept_bytes_2", "sdfg_blas_state_2", "sdfg_failure_1"))


def load_package(package: str, library: Path) -> None:
    """Importing OpenBLAS's package would make its symbols global, and SciPy would bind to them instead of its own.

    The installed OpenBLAS comes before a copy near the library, so that it is the same in whatever order folders load.
    """
    if package != BLAS_PACKAGE:
        started_mpi() if package == MPI_PACKAGE else import_module(package)
        return
    installed = [Path(spec.origin).with_name("lib")] if (spec := find_spec(package)) and spec.origin else []
    for folder in (*installed, library.with_name(SUPPORT), library.parent):
        for found in folder.glob("libscipy_openblas*.so"):
            _open_blas(found)
            return
    raise ImportError(f"the package {package} is missing")


def _open_blas(library: Path) -> None:
    """Its idle threads would spin for a tenth of a second, on the cores that ours need. It reads this only once."""
    with LOADING:
        is_chosen = _SPINNING in os.environ
        os.environ.setdefault(_SPINNING, "20")  # 2**20 cycles.
        try:
            ctypes.CDLL(str(library), os.RTLD_LOCAL)
        finally:
            if not is_chosen:
                del os.environ[_SPINNING]


def load_library(library: Path, needs_own_data: bool) -> ctypes.CDLL:
    """It shares the bound on spare memory and the seats in BLAS with those loaded before."""
    with LOADING:
        loaded = _open(library, needs_own_data)
        for name, address in _SHARED.items():
            if hasattr(loaded, name):
                pointer = ctypes.c_void_p.in_dll(loaded, name)
                _SHARED[name] = pointer.value = address or pointer.value
        return loaded


def last_failure() -> str:
    return ctypes.string_at(_SHARED["sdfg_failure_1"] or b"").decode(errors="replace")


def _open(library: Path, needs_own_data: bool) -> ctypes.CDLL:
    """The first time from where it lies, so that debuggers, sanitizers and profilers find its symbols."""
    if "$" not in str(library):  # The loader would expand it.
        try:
            ctypes.CDLL(str(library), os.RTLD_NOLOAD)
        except OSError:
            return ctypes.CDLL(str(library))
    # The loader remembers libraries by name, so after a rebuild the same path would give the old code.
    with tempfile.TemporaryDirectory() as folder:
        link = Path(folder, library.name)
        if needs_own_data:  # Only a copy has static data of its own.
            shutil.copy(library, link)
        else:
            link.symlink_to(library)
        return ctypes.CDLL(str(link))
