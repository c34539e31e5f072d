"""Which values `optimize` assumes, and how they steer the order of loops."""

import numpy as np
import pytest

from emulating import Emulated
from sdfgtool.analysis.kernels import grid_of
from sdfgtool.analysis.unit_strides import likely_unit_strides
from sdfgtool.formats import files
from sdfgtool.ir.devices import kernels_in
from sdfgtool.ir.expr import names
from sdfgtool.ir.nodes import Loop, Tasklet
from sdfgtool.ir.tree import every
from sdfgtool.optimize.optimizer import optimize
from sdfgtool.optimize.target import Target, target_for
from support import assert_same, parse, run, sample, sdfgtool

DOUBLE = """
def f(A: array(float64[N, M], strides=[r, c])):
    for i in map_range(N):
        for j in map_range(M):
            A[i, j] *= 2
"""
LAYOUTS = [{"r": 40, "c": 1}, {"r": 1, "c": 40}, {"r": 80, "c": 2}]


def walked_dimension(program, loop):
    (tasklet,) = every(Tasklet, program.body)
    return [loop.var in names(index) for index in tasklet.target.index].index(True)


def assumed(*words, cwd=None):
    return files.read(sdfgtool("optimize", *words, stdin=DOUBLE, cwd=cwd).stdout.encode(), "test").assumptions


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (DOUBLE, ["c"]),
        (DOUBLE.replace("A[i, j]", "A[j, i]"), ["r"]),
        (DOUBLE.replace("A[i, j]", "A[j, i]").replace("map_range", "range"), ["c"]),
        (DOUBLE.replace("[r, c])", "[r, c]), B: array(float64[N, M], strides=[1, N])"), ["r"]),
        (DOUBLE.replace("[r, c]", "[r, 1]"), []),
        (DOUBLE.replace("[r, c]", "[2 * M, 2]"), []),
    ],
)
def test_the_likely_unit_stride(text, expected):
    assert likely_unit_strides(parse(text)) == expected


@pytest.mark.parametrize(("sizes", "dimension"), [({}, 1), ({"r": 1}, 0), ({"c": 1, "r": 500}, 1)])
def test_the_loop_with_the_unit_stride_is_innermost_and_other_layouts_stay_right(sizes, dimension):
    program = parse(DOUBLE)
    result = optimize(program, Target(sizes=sizes)).program
    assert walked_dimension(result, every(Loop, result.body)[-1]) == dimension
    for layout in LAYOUTS:
        inputs = sample(program, N=5, M=7, **layout)
        assert_same(run(result, **inputs), run(program, **inputs))


def test_a_loop_that_is_assumed_to_be_short_may_be_long():
    program = parse("""
    def f(A: float64[N, K], B: float64[K, M], C: float64[N, M]):
        for i in range(N):
            for j in range(M):
                for k in range(K):
                    C[i, j] += A[i, k] * B[k, j]
    """)
    result = optimize(program, Target(sizes={"K": 3})).program
    assert result.assumptions == {"K": 3}
    for length in (0, 3, 11):
        inputs = sample(program, N=5, M=9, K=length)
        assert_same(run(result, "cpu", **inputs), run(program, **inputs))


def test_gpu_threads_run_along_the_unit_stride():
    program = parse(DOUBLE)
    result = optimize(program, target_for({"r": 1}, backend="cuda")).program
    (kernel,) = kernels_in(result.body)
    assert walked_dimension(result, grid_of(kernel, result.containers).axes[0][0]) == 0
    emulated = Emulated(result)
    for layout in LAYOUTS:
        inputs = sample(program, N=35, M=7, **layout)
        assert_same(emulated(**inputs), run(program, **inputs))


def test_definitions_and_inputs_yield_steps(tmp_path):
    assert assumed("-D", "N=3", "-D", "M=500", "-D", "r=1") == {"N": 3, "r": 1}
    np.savez(tmp_path / "in.npz", A=np.ones((40, 4), order="F"), r=1, c=40)
    assert assumed("--inputs", "in.npz", cwd=tmp_path) == {"M": 4, "r": 1}


@pytest.mark.long
def test_sizes_that_tuning_makes_up_are_not_assumed():
    assert assumed("--tune", "0", "-D", "N=3") == {"N": 3, "c": 1}
