"""Users' names as C and C++ identifiers."""

from __future__ import annotations

import re
from collections.abc import Iterable

from sdfgtool.ir.dtypes import DType

_KEYWORDS = """
    alignas alignof and and_eq asm auto bitand bitor bool break case catch char class compl concept const const_cast
    consteval constexpr constinit continue co_await co_return co_yield decltype default delete do double dynamic_cast
    else enum explicit export extern false float for friend goto if inline int linux long mutable namespace new noexcept
    not not_eq nullptr operator or or_eq private protected public register reinterpret_cast requires restrict return
    short signed sizeof static static_assert static_cast struct switch template this thread_local throw true try typedef
    typeid typename typeof union unix unsigned using virtual void volatile while xor xor_eq NULL
    blockDim blockIdx gridDim threadIdx warpSize
"""
_RESERVED = re.compile(
    rf"{'|'.join(_KEYWORDS.split())}|\w+_t|(U?INT|SIZE|PTRDIFF|W|SIG_)\w*_(MIN|MAX|WIDTH|C)|(SDFG|omp)_\w*"
)
_PLAIN = re.compile(r"[\w .,:;=%()+-]", re.ASCII)


def c_type(dtype: DType) -> str:
    return {DType.bool: "bool", DType.float32: "float", DType.float64: "double"}.get(dtype) or f"{dtype}_t"


# The types that <stdint.h> lacks, as C and C++ compilers both spell them.
BUILT_IN = {DType.float16: "_Float16", DType.complex64: "float _Complex", DType.complex128: "double _Complex"}
# A caller passes the bits of those that C lacks, which travel as the source's own types do.
IN_HEADER = BUILT_IN | {dtype: f"uint{8 * dtype.size}_t" for dtype in DType if dtype.needs_ml_dtypes}


def identifier(name: str) -> str:
    """Leading underscores go, since the compiler owns many such names."""
    plain = re.sub(r"\W", "_", name, flags=re.ASCII).lstrip("_")[:100]
    return plain if plain[:1].isalpha() and not _RESERVED.fullmatch(plain) else f"v_{plain}_"


def c_string(text: str) -> str:
    """It holds nothing that a later pass over the source could take for a name or a comment."""
    plain = (chr(byte) if _PLAIN.fullmatch(chr(byte)) else f"\\{byte:03o}" for byte in text.encode(errors="replace"))
    return f'"{"".join(plain)}"'.replace("SDFG_", "SDFG\\137")


class Names:
    """Distinct identifiers, each behind the `mark`. A name that is one already stays as it is."""

    def __init__(self, names: Iterable[str], mark: str = "") -> None:
        names, self._mark = list(names), mark
        self._given = {name: mark + name for name in names if identifier(name) == name}
        self._taken = set(self._given)
        self._numbers: dict[str, int] = {}  # The last that each stem has had.
        self._given |= {name: self.fresh(name) for name in names if name not in self._given}

    def __getitem__(self, name: str) -> str:
        return self._given[name]

    def fresh(self, wanted: str) -> str:
        name = stem = identifier(wanted)
        while name in self._taken:
            self._numbers[stem] = self._numbers.get(stem, 0) + 1
            name = f"{stem}_{self._numbers[stem]}"
        self._taken.add(name)
        return self._mark + name
