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

from sdfgtool.backends.cpu.toolchain import BLAS_PACKAGE

LOADING = RLock()
os.register_at_fork(before=LOADING.acquire, after_in_parent=LOADING.release, after_in_child=LOADING.release)
# The pointers that `SDFG_SHARED` defines. Each leads into the first library that had it, since none is ever unloaded.
_SHARED = dict[str, int | None].fromkeys(("sdfg_kept_bytes_2", "sdfg_blas_state_2"))


def load_package(package: str) -> None:
    """Importing OpenBLAS's package would make its symbols global, and SciPy would bind to them instead of its own."""
    if package != BLAS_PACKAGE:
        import_module(package)
    elif (spec := find_spec(package)) and spec.origin:
        for library in Path(spec.origin).with_name("lib").glob("libscipy_openblas*.so"):
            ctypes.CDLL(str(library), os.RTLD_LOCAL)
    else:
        raise ImportError(f"the package {package} is missing")


def load_library(library: Path, needs_own_data: bool) -> ctypes.CDLL:
    """It shares the bound on spare memory and the seats in BLAS with those loaded before."""
    with LOADING:
        loaded = _open(library, needs_own_data)
        for name, address in _SHARED.items():
            if hasattr(loaded, name):
                pointer = ctypes.c_void_p.in_dll(loaded, name)
                _SHARED[name] = pointer.value = address or pointer.value
        return loaded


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
