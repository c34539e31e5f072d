"""The SIMD registers of this computer."""

from __future__ import annotations

import re
from functools import cache
from pathlib import Path
from typing import NamedTuple

_CPU = Path("/proc/cpuinfo")


class VectorUnit(NamedTuple):
    vector_bytes: int
    registers: int


@cache
def this_vector_unit() -> VectorUnit:
    """That of AVX2, if the system does not tell."""
    flags = set(re.findall(r"\b(?:avx512f|avx2|asimd|sse2)\b", _CPU.read_text()) if _CPU.exists() else ["avx2"])
    vector_bytes = 64 if "avx512f" in flags else 32 if "avx2" in flags else 16
    return VectorUnit(vector_bytes, 32 if flags & {"avx512f", "asimd"} else 16)
