"""After each pass of each back end, the interpreter gives the original's results, and reads nothing undefined.

`PASS_PROGRAMS=500 SEED=0 pytest tests/backends/test_passes.py` is a long run.
"""

import os
import random
import warnings
from pathlib import Path

import numpy as np
import pytest
from gpu.test_random_programs import by_steps
from optimize.test_random_programs import Tangles
from transforms.test_random_chains import CASES

from emulating import MATMUL, ON_GRID
from marks import mostly_long
from random_nests import Nests
from sdfgtool.backends.gpu.lowering import GPU_PASSES
from sdfgtool.backends.interpret.values import UndefinedRead
from sdfgtool.backends.lowering.pipeline import CPU_PASSES, lower
from sdfgtool.formats import files
from sdfgtool.ir.lowered import as_lowered
from sdfgtool.ir.nodes import If, Loop
from sdfgtool.optimize.optimizer import optimize
from sdfgtool.optimize.target import target_for
from sdfgtool.runtime.arguments import Signature
from support import EXAMPLES, assert_same, parse, run, sample
from transforming import transformed

PROGRAMS, SEED = int(os.environ.get("PASS_PROGRAMS", 8)), int(os.environ.get("SEED", 0))
PASSES = {"cpu": CPU_PASSES, "cuda": GPU_PASSES}
DATA = Path(__file__).parents[1] / "data"
each_backend = pytest.mark.parametrize("backend", PASSES)


def optimized(program, backend):
    return optimize(program, target_for({}, backend=backend)).program


def assert_passes_keep_results(original, scheduled, backend, cases):
    expected, lowered = [run(original, **case) for case in cases], as_lowered(scheduled)
    for name, apply in PASSES[backend].items():
        with warnings.catch_warnings(action="ignore", category=UserWarning):  # Of loops that run in order.
            lowered, before = apply(lowered), lowered
        if lowered == before:
            continue
        print(f"# After {name}:", files.write(lowered, "text").decode(), sep="\n")
        for case, results in zip(cases, expected, strict=True):
            assert_same(run(lowered, **case), results)


def small_case(program, size=5):
    return sample(program, **{name: size for name, each in Signature(program).scalars.items() if each.dtype.is_integer})


@each_backend
@pytest.mark.parametrize("name", ["atax", "cholesky", "histogram", "softmax"])
def test_examples(name, backend):
    program = files.load(EXAMPLES / name / "dace2.sdfg")
    assert_passes_keep_results(program, optimized(program, backend), backend, [small_case(program)])


@each_backend
@pytest.mark.parametrize("name", ["nested_multistate_in_map", "nested_symbol_mapping"])
def test_nested_programs(name, backend):
    program = files.load(DATA / "graph" / f"{name}.dace2.sdfgz")
    inputs = {key: value[()] for key, value in np.load(DATA / "graph" / f"{name}.inputs.npz").items()}
    assert_passes_keep_results(program, optimized(program, backend), backend, [inputs])


@each_backend
def test_tiles_in_shared_memory(backend):
    program = parse(MATMUL)
    tiled = transformed(program, *ON_GRID, "GPUTiling k size=4")
    assert_passes_keep_results(program, tiled, backend, [small_case(program)])


@each_backend
def test_versions_for_assumed_values(backend):
    program = parse("""
        def f(A: array(float64[N, M], strides=[M * s, s]), x: float64[N],
              N: int64, M: assume(int64, 3), s: assume(int64, 1)):
            for i in map_range(N, schedule="gpu_device"):
                T: float64[M]
                T[:] = A[i, :] * M
                for j in reduce_range(M, into=[x], schedule="gpu_block"):
                    x[i] += T[M - 1 - j]
    """)
    cases = [sample(program, N=4, M=length, s=stride) for length, stride in ((3, 1), (3, 2), (5, 1), (0, 1))]
    assert_passes_keep_results(program, program, backend, cases)


def test_an_element_without_a_value_may_be_transferred_but_not_read():
    text = """
        def f(A: float64[2]):
            T: float64[2]
            for i in map_range(1, schedule="gpu_device"):
                T[i] = 1.0
            A[0] = T[{}]
    """
    program = parse(text.format(0))
    assert_passes_keep_results(program, program, "cuda", [sample(program)])
    with pytest.raises(UndefinedRead, match="T is read"):
        run(lower(parse(text.format(1)), GPU_PASSES), **sample(program))


@each_backend
@pytest.mark.parametrize("seed", mostly_long(range(SEED, SEED + PROGRAMS), max(PROGRAMS - 4, 1)))
def test_random_nests(seed, backend):
    chance = random.Random(seed)
    original = parse(chance.choice([Nests, Tangles])(chance).program())
    scheduled = by_steps(original, chance) if seed % 2 else optimized(original, backend)

    assert_passes_keep_results(original, scheduled, backend, CASES[2:4])


def test_a_branch_that_is_a_whole_loop_moves_out_and_loads_nothing_for_an_empty_one():
    text = """
    def f(A: float64[N], on: int32[N], N: int64):
        for i in range(N):
            if on[0] > 0:
                A[i] = 1
        for i in range(N):
            if on[0] > 0:
                on[i] = 0
    """
    lowered = lower(program := parse(text), CPU_PASSES, "unswitch")
    assert [type(each) for each in lowered.body.children] == [If, Loop]
    for size in (0, 3):
        inputs = {"A": np.zeros(size), "on": np.ones(size, np.int32)}
        assert_same(run(lowered, **inputs), run(program, **inputs))


def test_a_branch_moves_out_of_a_loop_that_only_a_break_ends():
    text = """
    def f(A: float64[4], on: int32, N: int64):
        for i in range(0, N, 2):
            if on > 0:
                if i >= 4:
                    break
                A[i] = 1
    """
    lowered = lower(parse(text), CPU_PASSES, "unswitch")
    assert list(run(lowered, A=np.zeros(4), on=1, N=2**63 - 1)["A"]) == [1, 0, 1, 0]
