"""A GPU's roofline, measured once and then cached."""

from __future__ import annotations

import ctypes
import os
from pathlib import Path

from jinja2 import Template

from sdfgtool.backends.gpu.backend import GpuBackend
from sdfgtool.backends.interface import Code, compiling_backend
from sdfgtool.errors import RunFailed
from sdfgtool.model.machine import Level, Machine
from sdfgtool.profiling.machine import cache_file_for, read_machine, store_machine
from sdfgtool.runtime.compiler import compile_library
from sdfgtool.runtime.isolation import in_child

_BLOCKS, _STEPS, _TRIALS = 1 << 13, 1 << 11, 10
_STREAMED_BLOCKS = 1 << 17  # Of 8 KiB each, which is far beyond any cache.
_CHOOSERS = ("CUDA_VISIBLE_DEVICES", "HIP_VISIBLE_DEVICES", "ROCR_VISIBLE_DEVICES")


def this_gpu(backend_name: str, remeasure: bool = False) -> Machine:
    backend = compiling_backend(backend_name)
    assert isinstance(backend, GpuBackend)
    backend.require_device()
    devices = backend.dialect.devices()
    file = cache_file_for(devices, *map(os.environ.get, _CHOOSERS))
    if not remeasure and (cached := read_machine(file)):
        return cached
    code, name = peaks_code(backend), " or ".join(dict.fromkeys(name for name, _ in devices))
    library = compile_library(code, backend.toolchain(code, None))
    return store_machine(in_child(lambda: measure_peaks(library, name)), file)


def peaks_code(backend: GpuBackend) -> Code:
    template, dialect = Template(Path(__file__).with_name("gpu_peaks.j2").read_text()), backend.dialect
    return Code("peaks", "", template.render(api=dialect.name, include=dialect.include), dialect.suffix, "")


def measure_peaks(library: Path, name: str, shrink: int = 1) -> Machine:
    peaks = ctypes.CDLL(str(library))
    peaks.flops_per_second.restype = peaks.bytes_per_second.restype = ctypes.c_double
    double, single = (peaks.flops_per_second(size, _BLOCKS // shrink, _STEPS // shrink, _TRIALS) for size in (8, 4))
    bandwidth = peaks.bytes_per_second(_STREAMED_BLOCKS // shrink, _TRIALS)
    if not (double and single and bandwidth):
        raise RunFailed(f"{name} failed to run the kernels that measure it; they need 1 GiB of its memory")
    return Machine(name, 0, double / 1e9, (Level("memory", None, bandwidth / 1e9),), single / 1e9)
