"""Measures what Python adds to a call of GPU code with five device arrays, beside a bare call through ctypes.

It needs no GPU: the library is the emulator's with an empty body, and the arrays' capsules are NumPy's.
"""

import sys
import timeit
from dataclasses import replace
from functools import partial
from itertools import count
from types import SimpleNamespace

import numpy as np

import sdfgtool
from sdfgtool.api.function import Function
from sdfgtool.backends.interface import compiling_backend
from sdfgtool.runtime.compiler import compile_library
from sdfgtool.runtime.executable import Executable, native_launcher

PROGRAM = """
def f(a: float64[N, M], b: float64[N, M], c: float64[N, M], d: float64[N, M], e: float64[N, M], x: float64, t: int64):
    for i in map_range(N, schedule="gpu_device"):
        e[i, 0] = a[i, 0] + x * b[i, 0] + c[i, 0] * d[i, 0] + t
"""
CALLS = 5000


class OnDevice:
    def __init__(self):
        self.__dlpack__, self.__setitem__ = partial(export, array := np.ones((4, 4))), None
        self.shape, self.strides, self.dtype = array.shape, array.strides, array.dtype
        self.data = SimpleNamespace(ptr=array.ctypes.data)

    def __dlpack_device__(self):
        return 2, 0


def export(array, stream, max_version):
    return array.__dlpack__(max_version=max_version)


def emptied(source):
    """Its marks have always passed, and Python takes it for a real library."""
    source = source.replace("return sdfg::call(SDFG_stream", "return 0 && sdfg::call(SDFG_stream")
    source = source.replace("return sdfg::has_passed(mark) &&", "return")
    return "#define sdfg_emulator_leave sdfg_unused\n" + source


def main():
    program, backend = sdfgtool.loads(PROGRAM)._tree, compiling_backend("cuda")
    code = backend.generate(program)
    library = compile_library(replace(code, source=emptied(code.source)), backend.emulation(code))
    checked = Executable(program, native_launcher(program, library, code.entry, ()), is_for_gpu=True)
    function, arrays, steps = Function(checked), [OnDevice() for _ in range(5)], count()

    def report(name, call):
        print(f"{name:<36}{1e6 * min(timeit.repeat(call, number=CALLS, repeat=3)) / CALLS:6.1f} µs")

    report("ctypes alone", checked.prepare((*arrays, 2.0, 1), {})[0].run)
    report("the arrays' own exports", lambda: [(x.__dlpack_device__(), x.__dlpack__(None, (1, 0))) for x in arrays])
    report("with all checks", lambda: checked(*arrays, 2.0, 1))
    stream = SimpleNamespace(ptr=3)
    for kind in ("DLPack", "CuPy"):
        if kind == "CuPy":
            cuda = SimpleNamespace(get_current_stream=lambda: stream)
            sys.modules["cupy"] = SimpleNamespace(ndarray=OnDevice, cuda=cuda)
        report(f"{kind}, repeated", lambda: function(*arrays, 2.0, 1))
        report(f"{kind}, a new integer each time", lambda: function(*arrays, 2.0, next(steps)))
        with sdfgtool.on_stream(stream):
            report(f"{kind}, on its stream", lambda: function(*arrays, 2.0, 1))


if __name__ == "__main__":
    main()
