"""The emulator finds the faults that a GPU may let pass."""

import re

import pytest

from emulating import MATMUL, ON_GRID, Emulated
from marks import mostly_long
from sdfgtool.errors import RunFailed
from support import assert_same, parse, run, sample
from transforming import transformed

TILED = transformed(parse(MATMUL), *ON_GRID, "GPUTiling k size=4")
INPUTS = sample(TILED, N=7, M=9, K=11)


def edited(pattern, replacement="", nth=0):
    def edit(source):
        start = source.index("static __global__ void __launch_bounds__")
        found = list(re.finditer(pattern, source[start:]))[nth]
        return source[: start + found.start()] + found.expand(replacement) + source[start + found.end() :]

    return Emulated(TILED, edit=edit)


@pytest.mark.parametrize(
    ("pattern", "replacement", "nth", "because"),
    mostly_long(
        [
            (r"__syncthreads\(\);", "", 0, "depends on the order of its threads"),
            (r"__syncthreads\(\);", "", 1, "depends on the order of its threads"),
            (r"sdfg::transfer\(.*", "", 0, "memory that was never written"),
            (r"sdfg::transfer\(.*", "", 2, "memory that was never written"),
            (r"__syncthreads\(\);", r"if (i_exists) \g<0>", 0, "do not reach the same barrier"),
            (r"sdfg::threads_for\(.*?\}\)", "sdfg::Shape{dim3(1), dim3(64, 32)}", 0, r"blocks of \(64, 32, 1\)"),
            (r"sdfg::threads_for\(.*?\}\)", "sdfg::Shape{dim3(1, 65536), dim3(4, 4)}", 0, r"grid of \(1, 65536, 1\)"),
            (r"sdfg::launch\(", r"daisy_cuda_1_C[0] = 1; \g<0>", 0, "the host reads or writes the device's memory"),
            (r"(sdfg::launch\(.*?)daisy_cuda_1_A", r"\1A", 0, "given a pointer to the host's memory"),
            (r"i_exists = .*", "i_exists = true;", 0, "outside the arrays that it was given"),
        ],
        quick=3,
    ),
)
def test_a_fault_is_an_error(pattern, replacement, nth, because):
    with pytest.raises(RunFailed, match=because):
        edited(pattern, replacement, nth)(**INPUTS)


def test_without_its_download_a_result_stays_on_the_device():
    assert (edited(r"sdfg::transfer\(.*", nth=-1)(**INPUTS)["C"] == INPUTS["C"]).all()


def test_a_call_after_a_fault_starts_afresh():
    emulated = edited(r"i_exists = .*", "i_exists = true;")
    with pytest.raises(RunFailed):
        emulated(**INPUTS)
    inputs = sample(TILED, N=8, M=9, K=11)
    assert_same(emulated(**inputs), run(TILED, **inputs))
