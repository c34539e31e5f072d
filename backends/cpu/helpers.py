"""The helper code that a program needs ahead of its functions, and no more."""

from __future__ import annotations

from sdfgtool.backends.cpu.printer import CpuPrinter
from sdfgtool.backends.cxx.source import math_functions, template

# For each feature, in the order in which it must stand.
_SECTIONS = {
    "arithmetic": ("cxx/arithmetic",),
    "complex": ("cpu/complex_numbers", "cxx/complex"),
    **{name: (f"cpu/{name}",) for name in ("threads", "calls", "memory", "stacks", "zeroed", "persistent", "streams")},
    **{name: (f"cpu/{name}",) for name in ("atomics", "blas_access", "blas", "complex_blas", "lapack", "lanes")},
}
# The functions that glibc has in vector form on x86-64, and the minor version that brought each.
_VECTOR_SINCE = {
    **dict.fromkeys(("exp", "log", "sin", "cos", "pow"), 22),
    **dict.fromkeys(("exp2", "expm1", "log2", "log10", "log1p", "cbrt", "erf", "erfc", "hypot", "atan2"), 35),
    **dict.fromkeys(("tan", "asin", "acos", "atan", "sinh", "cosh", "tanh", "asinh", "acosh", "atanh"), 35),
}
# Those that are an instruction of AVX and of AVX-512. A `?` stands for the letter of the type.
_ROUNDINGS = {"floor": 9, "ceil": 10, "trunc": 11, "rint": 12}
_INSTRUCTIONS = {
    "sqrt": ("vsqrtp?", "vsqrtp?"),
    **{name: (f"vroundp? ${mode},", f"vrndscalep? ${mode},") for name, mode in _ROUNDINGS.items()},
}
_PARTS_OF_COMPLEX = {"abs": ("sqrt",), "exp": ("exp", "sin", "cos")}


def helper_code(printer: CpuPrinter, is_sanitized: bool) -> list[str]:
    needed, vectors, is_strict = set(printer.features), printer.vectors, printer.program.strict_fp
    if "blas" in needed:
        needed.update(("threads", "blas_access"))
    if printer.expr.helpers or "lanes" in needed or printer.tasklet_functions:
        needed.add("arithmetic")
    implied = (name for each in vectors.complex_functions for name in _PARTS_OF_COMPLEX.get(each, ()))
    in_lanes = math_functions({*vectors.lane_functions, *implied} - {"copysign"})
    sections = []
    if scalar := math_functions({*printer.expr.helpers, *in_lanes}):
        sections.append(template("cpu/math.hpp.j2", functions=scalar))
    table = _SECTIONS | {"memory": ("cpu/sanitized_memory",)} if is_sanitized else _SECTIONS
    sections += [template(f"{place}.hpp") for feature, places in table.items() if feature in needed for place in places]
    if in_lanes:
        since = {} if is_strict else _VECTOR_SINCE
        functions = [(name, arity, since.get(name), _INSTRUCTIONS.get(name)) for name, arity in in_lanes.items()]
        sections.append(template("cpu/lane_math.hpp.j2", functions=functions))
    if "lanes" in needed and "complex" in needed:
        sections.append(template("cpu/complex_lanes.hpp.j2", functions=vectors.complex_functions, is_strict=is_strict))
    return sections
