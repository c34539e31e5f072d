"""Arrays by name, in NumPy's .npz files."""

from __future__ import annotations

import re
import zipfile
import zlib
from collections.abc import Mapping
from io import BytesIO
from pathlib import Path
from tokenize import TokenError
from typing import IO, Any

import numpy as np

from sdfgtool.errors import SdfgError
from sdfgtool.ir.dtypes import DType, register_with_numpy
from sdfgtool.runtime.arguments import Signature
from sdfgtool.runtime.buffers import as_given

# RuntimeError is zipfile's word for an encrypted member or an unknown method.
_DAMAGED_ZIP = (zipfile.BadZipFile, zlib.error, EOFError, OSError, RuntimeError)
_DAMAGED_ARRAY = (ValueError, TypeError, SyntaxError, TokenError)


def read_archive(path: Path, wanted: Mapping[str, DType]) -> dict[str, Any]:
    with path.open("rb") as file:
        try:
            with np.lib.npyio.NpzFile(file, allow_pickle=False) as archive:
                return {name: _member(archive, name, dtype) for name, dtype in wanted.items() if name in archive}
        except (*_DAMAGED_ZIP, *_DAMAGED_ARRAY) as error:
            raise SdfgError(f"{path} is not an archive of numeric arrays from numpy.savez: {error}") from None


def like_inputs(arrays: Mapping[str, Any], inputs: Path, signature: Signature) -> dict[str, Any]:
    """With the shapes that they have in that archive and with its unused members, but without absent arrays."""
    with zipfile.ZipFile(inputs) as archive:
        files = {file.removesuffix(".npy"): file for file in archive.namelist()}
        stored = {name: _shape(archive.open(files[name])) for name in arrays if name in files}
    other = {
        name: dtype
        for name, dtype in signature.dtypes.items()
        if name in arrays and stored.get(name, arrays[name].shape) != arrays[name].shape
    }
    kept = {name: array for name, array in arrays.items() if name in stored or name not in signature.optional}
    given = read_archive(inputs, other | signature.unused_members)
    return kept | {name: as_given(arrays[name], array) if name in other else array for name, array in given.items()}


def _shape(member: IO[bytes]) -> tuple[int, ...] | None:
    """From its header alone."""
    found = re.search(rb"'shape': \(([\d, ]*)\)", member.read(256))
    return tuple(map(int, found[1].replace(b",", b" ").split())) if found else None


def _member(archive: Any, name: str, dtype: DType) -> Any:
    """NumPy saves the types of ml_dtypes as bare bytes, or under a name that it cannot read again."""
    if not dtype.needs_ml_dtypes:
        return archive[name]
    content = archive.zip.read(f"{name}.npy" if f"{name}.npy" in archive.zip.namelist() else name)
    array = np.lib.format.read_array(BytesIO(content[:64].replace(b"'<f1'", b"'|V1'") + content[64:]))
    register_with_numpy([dtype])
    return array.view(dtype.name) if array.dtype == f"V{dtype.size}" else array


def storable(array: Any) -> Any:
    """In a form that `numpy.load` reads."""
    return array.view("V1") if getattr(getattr(array, "dtype", None), "str", "") == "<f1" else array


def archive_of(arrays: Mapping[str, Any]) -> bytes:
    """As `numpy.savez` writes it, which cannot take an array named like one of its own parameters."""
    buffer = BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, array in arrays.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                np.save(member, storable(array))
    return buffer.getvalue()
