"""Helpers for the tests of GPU code, which runs in the emulator beside the interpreter."""

import warnings
from dataclasses import replace

import numpy as np

from sdfgtool.backends.interface import compiling_backend
from sdfgtool.runtime.arguments import Signature
from sdfgtool.runtime.compiler import compile_library
from sdfgtool.runtime.executable import native_launcher
from support import assert_same, run, sample

SIZES = [{"N": 0, "M": 3}, {"N": 3, "M": 0}, {"N": 1, "M": 1}, {"N": 37, "M": 70}, {"N": 70, "M": 5}]
MATMUL = """
    def matmul(A: float64[N, K], B: float64[K, M], C: float64[N, M]):
        for i in map_range(N):
            for j in map_range(M):
                for k in range(K):
                    C[i, j] += A[i, k] * B[k, j]
"""
ON_GRID = ("CUDATransform i block_size=4", "CUDAParallelizeNestedMap j block_size=4")


class Emulated:
    """`edit` changes the source before it is compiled. `launches` are those of the last call."""

    def __init__(self, program, backend="cuda", edit=lambda source: source):
        chosen = compiling_backend(backend)
        with warnings.catch_warnings(record=True, action="always") as caught:
            code = chosen.generate(program)
        self.program, self.source, self.warnings = program, edit(code.source), [str(each.message) for each in caught]
        self.library = compile_library(replace(code, source=self.source), chosen.emulation(code))
        self.launcher = native_launcher(program, self.library, code.entry, code.packages)

    @property
    def own_code(self):
        """Without the helpers."""
        return self.source.rpartition("sdfg::milliseconds = milliseconds; }")[2]

    def __call__(self, **given):
        copies = {name: value.copy() if isinstance(value, np.ndarray) else value for name, value in given.items()}
        arguments = Signature(self.program).bind(copies, rearrange=True)
        (call := self.launcher(arguments))()
        self.launches = call.launches
        return arguments


def assert_emulates(program, reference=None, sizes=SIZES, backend="cuda"):
    """A size that a case does not name is 6."""
    emulated, scalars = Emulated(program, backend), Signature(program).scalars
    for case in sizes:
        inputs = sample(
            reference or program, **{name: case.get(name, 6) for name, each in scalars.items() if each.dtype.is_integer}
        )
        expected = run(reference or program, **inputs)
        assert_same(emulated(**inputs), expected)
        if reference:
            assert_same(run(program, **inputs), expected)
    return emulated
