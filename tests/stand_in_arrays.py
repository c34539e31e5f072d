"""Stand-ins for the arrays of GPU libraries. Their capsules are NumPy's."""

import ctypes
import mmap
import os
import sys
from types import SimpleNamespace

import numpy as np

from sdfgtool.backends.gpu.backend import GpuBackend
from sdfgtool.runtime.arguments import Signature
from sdfgtool.runtime.gpu import GpuCall
from support import sample

CUDA, ROCM = 2, 10


def at_address(address, like):
    interface = like.__array_interface__ | {"data": (address, not like.flags.writeable)}
    return np.asarray(SimpleNamespace(__array_interface__=interface))


class Exported:
    """`streams` are those that consumers have named."""

    def __init__(self, memory, device=CUDA):
        self.memory, self.device, self.streams = memory, device, []

    def __dlpack_device__(self):
        return self.device, 0

    def __dlpack__(self, *, stream=None, max_version=None):
        self.streams.append(stream)
        return self.memory.__dlpack__(max_version=max_version)

    def __setitem__(self, key, value):
        raise NotImplementedError


class Device:
    """The memory of one emulated library."""

    def __init__(self, emulated, api="cuda"):
        self.api = api
        self.library = emulated.launcher(Signature(emulated.program).bind(sample(emulated.program, N=1))).library
        self.library.sdfg_emulator_is_busy.restype = ctypes.c_bool

    def copy(self, to, source, size):
        self.library[f"{self.api}DeviceSynchronize"]()
        self.library[f"{self.api}MemcpyAsync"](
            ctypes.c_void_p(to), ctypes.c_void_p(source), ctypes.c_size_t(size), 4, None
        )
        self.library[f"{self.api}DeviceSynchronize"]()

    def upload(self, array, kind=Exported):
        self.library[f"{self.api}Malloc"](ctypes.byref(address := ctypes.c_void_p()), ctypes.c_size_t(array.nbytes))
        self.copy(address.value, array.ctypes.data, array.nbytes)
        return kind(at_address(address.value, array))

    def download(self, array):
        result = np.empty_like(array.memory)
        self.copy(result.ctypes.data, array.memory.ctypes.data, result.nbytes)
        return result

    def is_busy(self, stream):
        return self.library.sdfg_emulator_is_busy(ctypes.c_void_p(stream))


def emulated_cupy(monkeypatch, size=1 << 24):
    """Has all GPU code emulated, and gives a small CuPy. Any use of its addresses outside a call is a fault."""
    os.ftruncate(file := os.memfd_create("device"), size)
    own, guarded = (np.frombuffer(mmap.mmap(file, size), np.uint8) for _ in range(2))
    os.close(file)
    used, run = 0, GpuCall._emulated

    def allow(access):
        assert not ctypes.CDLL(None).mprotect(ctypes.c_void_p(guarded.ctypes.data), ctypes.c_size_t(size), access)

    def with_access(call):
        allow(mmap.PROT_READ | mmap.PROT_WRITE)
        try:
            return run(call)
        finally:
            allow(0)

    class ndarray(Exported):
        __module__ = "cupy._core.core"

        def __init__(self, content):
            super().__init__(at_address(content.ctypes.data - own.ctypes.data + guarded.ctypes.data, content))
            self.content, self.shape, self.itemsize = content, content.shape, content.itemsize
            self.strides, self.dtype = content.strides, content.dtype
            self.data = SimpleNamespace(ptr=self.memory.ctypes.data)
            self.min, self.max = content.min, content.max

        def get(self):
            return self.content.copy()

        def copy(self, order):
            return asarray(self.content.copy(order))

        def __getitem__(self, key):
            return ndarray(self.content[key])

        def __setitem__(self, key, value):
            self.content[key] = value.content

    def asarray(array):
        nonlocal used
        dense = array.copy("K")
        content = np.ndarray(dense.shape, dense.dtype, own, used, dense.strides)
        content[...], used = dense, used + dense.nbytes // 256 * 256 + 256
        return ndarray(content)

    def as_strided(array, shape, strides):
        return ndarray(np.lib.stride_tricks.as_strided(array.content, shape, strides))

    cupy = SimpleNamespace(
        ndarray=ndarray,
        asarray=asarray,
        zeros=lambda *args: asarray(np.zeros(*args)),
        lib=SimpleNamespace(stride_tricks=SimpleNamespace(as_strided=as_strided)),
        cuda=SimpleNamespace(runtime=SimpleNamespace(is_hip=False), get_current_stream=lambda: SimpleNamespace(ptr=0)),
    )
    allow(0)
    monkeypatch.setitem(sys.modules, "cupy", cupy)
    monkeypatch.setattr(GpuCall, "_emulated", with_access)
    monkeypatch.setattr(GpuBackend, "require_device", lambda self: None)
    monkeypatch.setattr(GpuBackend, "toolchain", lambda self, code, arch: self.emulation(code))
    return cupy
