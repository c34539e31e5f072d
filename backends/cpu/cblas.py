"""The declarations that C++ tasklets need to call CBLAS and LAPACKE.

They are taken from the headers of the bundled OpenBLAS, one by one, so that the source needs no header to compile.
"""

from __future__ import annotations

import re
from functools import cache

from sdfgtool.backends.cpu.toolchain import blas_folder
from sdfgtool.backends.cxx.source import template

_PROTOTYPE = re.compile(r"(?m)^(\w+) +scipy_((?:cblas|LAPACKE)_\w+) *\(([^;{]*)\) *;")
# Callers spell complex numbers in many ways.
_COMPLEX_POINTER = re.compile(r"\b\w+_complex_(?:float|double) *\*")
_SPELLINGS = {"OPENBLAS_CONST": "const", "enum": "", "lapack_logical": "int", "CBLAS_INDEX": "size_t"}


@cache
def _prototypes() -> dict[str, tuple[str, str]]:
    texts = ((blas_folder().with_name("include") / name).read_text() for name in ("cblas.h", "lapacke.h"))
    return {name: (result, parameters) for text in texts for result, name, parameters in _PROTOTYPE.findall(text)}


def _plain(text: str) -> str:
    words = re.sub(r"\w+", lambda word: _SPELLINGS.get(word[0], word[0]), _COMPLEX_POINTER.sub("void* ", text))
    return " ".join(words.split())


def blas_declarations(routines: set[str], prefix: str) -> str:
    """`prefix` is that of the library's symbols. The compiler reports a name that is no routine."""
    known = [(name, *map(_plain, _prototypes()[name])) for name in sorted(routines & _prototypes().keys())]
    return template("cpu/cblas.hpp.j2", routines=known, prefix=prefix)
