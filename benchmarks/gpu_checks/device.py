"""The GPU through CuPy, or the emulator with NumPy in its place."""

import statistics
import time
from importlib import import_module

import numpy as np

import sdfgtool

CALLS, LONGEST_CALL_S = 7, 0.3


class Wrong(Exception):
    pass


class Skipped(Exception):
    """The job cannot be done here, which is no fault of ours."""


class Device:
    def __init__(self, backend, emulate):
        self.backend, self.emulate = backend, emulate

    @property
    def xp(self):
        return np if self.emulate else import_module("cupy")

    def function(self, folder, make_program):
        """It is built only once. A folder counts from its manifest on, which is written last."""
        if self.emulate:
            if not (file := folder.with_suffix(".sdfg")).exists():
                make_program().save(file)
            return sdfgtool.load(file).compile(self.backend, emulate=True)
        if not (folder / "build.json").exists():
            make_program().build(folder, self.backend)
        return sdfgtool.load_built(folder)

    def moved(self, array):
        """With the same strides."""
        if not isinstance(array, np.ndarray):
            return array
        if array.flags.c_contiguous:
            return self.xp.array(array)
        return self.xp.lib.stride_tricks.as_strided(self.xp.array(memory_of(array)), array.shape, array.strides)

    def fetched(self, array):
        return array.get() if hasattr(array, "get") else array

    def wait(self):
        if not self.emulate:
            self.xp.cuda.runtime.deviceSynchronize()

    def milliseconds(self, call, restore=lambda: None):
        samples = []
        for _ in range(1 + CALLS):
            restore()
            self.wait()
            start = time.perf_counter()
            call()
            self.wait()
            samples.append(time.perf_counter() - start)
            if len(samples) > 1 and samples[-1] > LONGEST_CALL_S:
                break
        return 1e3 * statistics.median(samples[1:])


def memory_of(array):
    span = (
        1
        + sum((extent - 1) * stride for extent, stride in zip(array.shape, array.strides, strict=True))
        // array.itemsize
    )
    return np.lib.stride_tricks.as_strided(array, [span], [array.itemsize])


def require_close(name, found, wanted, tolerance=None, looseness=1):
    if wanted.dtype.kind not in "fc" or not wanted.size:
        is_close = np.array_equal(found, wanted)
    else:
        tolerance = tolerance or looseness * (1e-9 if np.finfo(wanted.dtype).bits == 64 else 1e-4)
        scale = np.abs(np.where(np.isfinite(wanted), wanted, 0)).mean()
        is_close = np.allclose(found, wanted, tolerance, tolerance * scale, equal_nan=True)
    if not is_close:
        raise Wrong(f"wrong result in {name}")
