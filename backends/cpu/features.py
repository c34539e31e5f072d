"""The instructions that a compiler emits unasked, and how to tell whether a CPU has them."""

from __future__ import annotations

from typing import NamedTuple


class Feature(NamedTuple):
    """The compiler's `macro`, without its outer underscores, and the `bit` of a word that `chooser.cpp.j2` reads."""

    macro: str
    word: str
    bit: int


def _in(word: str, **bits: int) -> dict[str, Feature]:
    return {
        name: Feature(_MACROS.get(name, name.upper().replace("512_", "512")), word, bit) for name, bit in bits.items()
    }


_MACROS = {
    "pni": "SSE3",
    "bmi1": "BMI",
    "abm": "LZCNT",
    "avx_vnni": "AVXVNNI",
    "atomics": "ARM_FEATURE_ATOMICS",
    "asimdhp": "ARM_FEATURE_FP16_VECTOR_ARITHMETIC",
    "asimdrdm": "ARM_FEATURE_QRDMX",
    "fcma": "ARM_FEATURE_COMPLEX",
    "asimddp": "ARM_FEATURE_DOTPROD",
    "sve": "ARM_FEATURE_SVE",
    "sve2": "ARM_FEATURE_SVE2",
    "i8mm": "ARM_FEATURE_MATMUL_INT8",
}
# By their names in /proc/cpuinfo.
FEATURES = {
    **_in("basic_ecx", pni=0, ssse3=9, fma=12, sse4_1=19, sse4_2=20, movbe=22, popcnt=23, avx=28, f16c=29),
    **_in("amd_ecx", abm=5, sse4a=6, xop=11, fma4=16),
    **_in("extended_ebx", bmi1=3, avx2=5, bmi2=8, avx512f=16, avx512dq=17, adx=19, avx512ifma=21, avx512er=27),
    **_in("extended_ebx", avx512cd=28, avx512bw=30, avx512vl=31),
    **_in("extended_ecx", avx512vbmi=1, avx512_vbmi2=6, gfni=8, avx512_vnni=11, avx512_bitalg=12, avx512_vpopcntdq=14),
    **_in("extended_edx", avx512_fp16=23),
    **_in("further_eax", avx_vnni=4, avx512_bf16=5),
    **_in("hwcap", atomics=8, asimdhp=10, asimdrdm=12, fcma=14, asimddp=20, sve=22),
    **_in("hwcap2", sve2=1, i8mm=13),
}
