"""What a program's foreign code needs from around it, and whether sdfgtool has that."""

from __future__ import annotations

import re
from collections.abc import Iterator

from sdfgtool.ir.devices import kernels_in
from sdfgtool.ir.dtypes import DType
from sdfgtool.ir.expr import MATH, PREDICATES
from sdfgtool.ir.nodes import Foreign, Program
from sdfgtool.ir.tree import every

# The names in DaCe's namespace that C++ tasklets find, by the part of our own run time that has them.
RUN_TIME = {
    "copies": ("CopyImpl", "CopyND", "CopyNDDynamic"),
    "reductions": ("ReductionType", "wcr_fixed", "_wcr_fixed", "wcr_custom"),
    "vectors": ("vec", "vecu"),
    "blas_constants": ("blas::BlasConstants",),
    "narrow": ("half", *(dtype.name for dtype in DType if dtype.is_narrow_float)),
}
MATH_NAMES = (*MATH, *PREDICATES, "abs", "fabs", "frexp", "ldexp", "modf", "nearbyint", "signbit")
_OWN_MATH = ("pi", "e", "nan", "min", "max", "ipow", "ifloor", "iround", "pow", "conj", "real", "imag")
_KNOWN = {
    *(name for names in RUN_TIME.values() for name in names),
    *(dtype.name for dtype in DType if dtype is not DType.bool),
    *("bool_", "uint", "math"),
    *(f"math::{name}" for name in (*MATH_NAMES, *_OWN_MATH)),
}
_REMARKS_AND_STRINGS = re.compile(r'//[^\n]*|/\*.*?\*/|"(?:\\.|[^"\\\n])*"', re.DOTALL)
_OF_DACE = re.compile(r"\bdace::((?:math::|blas::)?\w+)")
_OF_VENDORS = re.compile(
    r"\b(?:mkl|MKL|MPI|rocblas)_\w+|\b(?:cublas|cusolver|cusparse|cutensor|cufft)[A-Z_]\w*|\b(?:hlslib|hptt|cub)::\w+|\bap_u?int\b"
)


def _bare(code: str) -> str:
    return _REMARKS_AND_STRINGS.sub(" ", code)


def dace_names(code: str) -> list[str]:
    return _OF_DACE.findall(_bare(code))


def blas_routines(code: str) -> set[str]:
    """Those of CBLAS and LAPACKE that the code names, and does not declare itself."""
    text = _bare(code)
    own = re.findall(r"\b(?:void|int|float|double)\s+(\w+)\s*\(", text)
    return set(re.findall(r"\b(?:cblas|LAPACKE)_\w+", text)).difference(own)


def calls_blas(node: Foreign, program: Program) -> bool:
    """Perhaps through a function of the global code."""
    return bool(node.code) and not node.library and bool(blas_routines(f"{program.global_code}\n{node.code}"))


def obstacles(program: Program) -> Iterator[tuple[Foreign, str]]:
    """The statements that no backend can run, each with the reason."""
    if not (nodes := every(Foreign, program.body)):
        return
    in_kernels = {node.id for kernel in kernels_in(program.body) for node in every(Foreign, kernel)}
    for node in nodes:
        if node.library:
            yield node, f"sdfgtool does not know the library node {node.library}; expand it in the tool that made it"
        elif "gpu_threads" in node.effects and node.id not in in_kernels:
            yield node, "its C++ needs a GPU's cooperating threads, but lies in no kernel"
        elif name := _missing_name(node.code, program.global_code):
            yield node, f"its C++ uses {name}, which sdfgtool does not supply"


def _missing_name(code: str, global_code: str) -> str | None:
    """A program that includes headers of its own may get anything from those."""
    if "#include" in global_code:
        return None
    unknown = (f"dace::{name}" for name in dace_names(code) if name not in _KNOWN)
    needed = (*unknown, *_OF_VENDORS.findall(_bare(code)))
    return next((name for name in needed if name.rpartition("::")[2] not in global_code), None)
