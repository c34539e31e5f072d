"""The helper code that a program needs ahead of its functions, and no more."""

from __future__ import annotations

from collections.abc import Mapping, Set
from dataclasses import dataclass, replace

from sdfgtool.backends.cxx.source import math_functions, template

Sections = Mapping[str, tuple[str, ...]]
# For each feature, in the order in which it must stand.
_SECTIONS = {
    "arithmetic": ("cxx/arithmetic",),
    "narrow": ("cxx/narrow",),
    "complex": ("cpu/complex_numbers", "cxx/complex"),
    **{name: (f"cpu/{name}",) for name in ("threads", "calls", "memory", "stacks", "zeroed", "persistent", "streams")},
    **{name: (f"cpu/{name}",) for name in ("atomics", "blas_access", "blas", "complex_blas", "lapack", "fourier")},
    "lanes": ("cpu/lanes",),
    **{name: (f"cpu/{name}",) for name in ("callbacks", "failures", "messages")},
}
# Those that can be objects of their own, each with the declarations that then stand in its place.
DECLARATIONS = {"threads": ("cpu/sharing",), "memory": ("cpu/buffer",), "stacks": ("cpu/stack_calls",)}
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


@dataclass(frozen=True)
class Helpers:
    """What a printer has noted. `types` and `vector_types` have the spelling of each name."""

    features: Set[str]
    functions: Set[str]
    lane_functions: Set[str]
    complex_functions: Set[str]
    types: Mapping[str, str]
    vector_types: Mapping[str, str]
    blas_prefix: str
    is_strict: bool

    def narrowed(self, features: Set[str], words: Set[str]) -> Helpers:
        """For a part of the program, whose text has these words."""
        vector_types = {name: spelling for name, spelling in sorted(self.vector_types.items()) if name in words}
        return replace(
            self,
            features={*features, *self.features & {"complex", "narrow"}, *["lanes"] * bool(vector_types)},
            functions=self.functions & words,
            lane_functions=self.lane_functions & words,
            complex_functions=self.complex_functions & words,
            vector_types=vector_types,
        )

    def text(self, instead: Sections, extra: tuple[str, ...] = ()) -> str:
        """`instead` has other templates for some features, and `extra` further sections."""
        return template(
            "cpu/source.cpp.j2",
            types=self.types,
            needs_blas="blas" in self.features,
            blas_prefix=self.blas_prefix,
            sections=[*self._sections(instead), *extra],
            vector_types=self.vector_types,
        )

    def all_features(self) -> set[str]:
        needed = set(self.features)
        if "blas" in needed:
            needed.update(("threads", "blas_access"))
        if self.functions or needed & {"lanes", "tasklets"}:
            needed.add("arithmetic")
        return needed

    def _sections(self, instead: Sections) -> list[str]:
        needed, is_strict = self.all_features(), self.is_strict
        implied = (name for each in self.complex_functions for name in _PARTS_OF_COMPLEX.get(each, ()))
        in_lanes = math_functions({*self.lane_functions, *implied} - {"copysign"})
        sections = []
        if scalar := math_functions({*self.functions, *in_lanes}):
            sections.append(template("cpu/math.hpp.j2", functions=scalar))
        table = {**_SECTIONS, **instead}
        sections += [template(f"{place}.hpp") for name, places in table.items() if name in needed for place in places]
        if in_lanes:
            since = {} if is_strict else _VECTOR_SINCE
            functions = [(name, arity, since.get(name), _INSTRUCTIONS.get(name)) for name, arity in in_lanes.items()]
            sections.append(template("cpu/lane_math.hpp.j2", functions=functions))
        if "lanes" in needed and "complex" in needed:
            sections.append(template("cpu/complex_lanes.hpp.j2", functions=self.complex_functions, is_strict=is_strict))
        return sections
