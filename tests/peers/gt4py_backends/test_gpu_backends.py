"""The GPU backends, emulated and on stand-ins for CuPy's arrays, give what the CPU's give."""

from dataclasses import replace

import numpy as np
import pytest

gtx = pytest.importorskip("gt4py.next", reason="needs GT4Py: make test-peers")

from gt4py.storage.cartesian import interface, utils
from stand_in_arrays import emulated_cupy

from gt4py_programs import SMALL, cartesian, declarative
from sdfgtool.frontends.gt4py.kernel import Kernel
from sdfgtool.gt4py import run_cpu, run_gpu


def results(case, backend):
    run = case(backend, SMALL)
    run.compile()
    run.call()
    return run.arrays


def assert_same(case, ours, reference, monkeypatch):
    """GT4Py sees NumPy's arrays in the GPU's layouts, and the kernel sees them on the device."""
    expected, cupy, call, moved = results(case, reference), emulated_cupy(monkeypatch), Kernel.call, []

    def on_device(kernel, arrays, *rest):
        moved.append(there := list(map(cupy.asarray, arrays)))
        call(kernel, there, *rest)
        assert list(kernel._variants) == [kernel._usual_variant]
        for array, each in zip(arrays, there, strict=True):
            array[...] = each.get()

    monkeypatch.setattr(Kernel, "call", on_device)
    found = results(case, ours)
    assert moved
    for name, array in expected.items():
        np.testing.assert_allclose(found[name], array, 1e-9, 1e-12, equal_nan=False, err_msg=name)


@pytest.mark.parametrize("name", cartesian.CASES)
def test_cartesian_stencils(name, monkeypatch):
    monkeypatch.setattr(utils, "cp", np)
    monkeypatch.setattr(interface.storage_utils, "allocate_gpu", utils.allocate_cpu)
    assert_same(cartesian.CASES[name], "sdfgtool:gpu", "numpy", monkeypatch)


@pytest.mark.parametrize("name", declarative.CASES)
def test_declarative_programs(name, monkeypatch):
    on_host = replace(run_gpu, allocator=gtx.custom_layout_allocators.StandardCPUFieldBufferAllocator())
    assert_same(declarative.CASES[name], on_host, run_cpu, monkeypatch)
