"""Teams, the parts of parallel loops, and how many threads there are."""

import os
import subprocess
import sys

import numpy as np
import pytest

from sdfgtool.backends.interface import compiling_backend
from sdfgtool.ir.lowered import Team
from sdfgtool.ir.nodes import Loop
from sdfgtool.ir.tree import every
from sdfgtool.model.cpus import usable_cpus
from sdfgtool.runtime.folder import build_folder
from support import assert_same, parse, run, sample

CPU = compiling_backend("cpu")
STEPS = """
def f(A: float64[N, M], B: float64[N, M], C: float64[N, M], T: int64):
    for t in range(T):
        for i in map_range(1, N - 1, schedule="parallel"):
            for j in range(M):
                B[i, j] = A[i - 1, j] + A[i + 1, j]
        for k in map_range(1, N - 1, schedule="parallel"):
            for j in range(M):
                SECOND
"""


@pytest.mark.parametrize(
    ("second", "barriers"),
    [
        ("C[k, j] = C[k, j] + A[k + 1, j]", 1),
        ("C[k, j] = B[k, M - 1 - j]", 1),
        ("C[k, j] = B[k + 1, j]", 2),
        ("A[k, j] = B[k, j] / 2", 2),
    ],
)
def test_one_team_has_barriers_only_where_parts_depend_on_each_other(second, barriers):
    program = parse(STEPS.replace("SECOND", second))
    (team,) = every(Team, CPU.lower(program, "share").body)
    assert sum(loop.schedule == "parallel" for loop in every(Loop, team)) == barriers
    for rows, steps in ((2, 1), (3, 0), (41, 30)):
        given = sample(program, N=rows, M=5, T=steps)
        assert_same(run(program, "cpu", **given), run(program, **given))


def test_two_levels_are_shared_out_together(compiler):
    program = parse("""
        def f(A: int64[N, M, 2]):
            for i in map_range(N - 1, -1, -1, schedule="parallel"):
                for j in map_range(1, M, 2, schedule="parallel"):
                    for k in range(2):
                        A[i, j, k] += 1 + i * j
    """)
    assert "i_row" in CPU.generate(program).source
    for rows, columns in ((0, 5), (3, 1), (1, 40), (7, 11)):
        given = sample(program, N=rows, M=columns)
        assert_same(run(program, "cpu", **given), run(program, **given))


def test_a_scalar_that_one_iteration_sets_outlives_the_threads():
    program = parse("""
        def f(A: float64[N], r: float64[1]):
            last = -1.0
            for i in map_range(N, schedule="parallel"):
                A[i] *= 2
                if i == 17:
                    last = A[i]
            r[0] = last
    """)
    assert "sdfg::share" in CPU.generate(program).source
    for length in (5, 40):
        given = sample(program, N=length)
        assert_same(run(program, "cpu", **given), run(program, **given))


@pytest.mark.parametrize("inner", ["for j in range(M): t = j * 2; Y[j] = t + t * t", "for t in range(M): Y[t] = t"])
def test_a_scalar_that_outlives_the_threads_may_serve_an_inner_loop_too(inner):
    program = parse(f"""
        def f(A: int64[N], Y: int64[M]):
            t = -1
            for i in map_range(N, schedule="parallel"):
                A[i] = 1
                if i == 17:
                    {inner}
                    t = 3
            A[0] = t
    """)
    given = sample(program, N=21, M=11)
    assert_same(run(CPU.lower(program), **given), run(program, **given))


def test_the_version_for_one_part_keeps_the_reductions_of_a_declared_counter():
    program = parse("""
        def f(X: int64[N, M], H: int64[4]):
            for i in reduce_range(N, into=[H], schedule="parallel"):
                total: int64 = 0
                j: int32
                for j in range(M, lanes=1):
                    total += X[i, j]
                H[i % 4] += total
    """)
    given = sample(program, N=1, M=11)
    assert_same(run(CPU.lower(program), **given), run(program, **given))


def test_a_sum_is_the_same_in_every_run():
    program = parse("""
        def f(A: float32[N], r: float32[200]):
            for t in range(200):
                for i in reduce_range(N, into=[r], schedule="parallel"):
                    r[t] += A[i]
    """)
    values = np.random.default_rng(0).normal(size=50_000).astype("float32")
    assert len(set(run(program, "cpu", A=values, r=np.zeros(200, "float32"))["r"])) == 1


@pytest.mark.parametrize("size", [5, 400])
def test_uneven_work_reduces_into_an_array_with_few_copies_and_with_many(size):
    program = parse("""
    def f(x: int64[N], y: int64[N]):
        for j in reduce_range(N, into=[y], schedule="parallel"):
            for i in range(j, N):
                y[i] = y[i] + x[j] * i
    """)
    x, y = np.arange(size), np.ones(size, np.int64)
    assert np.array_equal(run(program, "cpu", x=x, y=y)["y"], 1 + np.cumsum(x) * x)


def test_a_trifle_is_not_shared():
    text = "def f(A: float64[N]):\n    for i in map_range(LENGTH, schedule='parallel'):\n        A[i] = 0"
    assert [("sdfg::share" in CPU.generate(parse(text.replace("LENGTH", n))).source) for n in "4N"] == [False, True]


COUNT = """
import os, sys, numpy, sdfgtool
before = len(os.listdir("/proc/self/task"))
(f := sdfgtool.load_built(sys.argv[1]))(numpy.zeros(1000))
print(len(os.listdir("/proc/self/task")) - before + 1)
"""
LIMITS = [
    ({"proc/self/cgroup": "0::/a/b", "sys/fs/cgroup/a/b/cpu.max": "max 100000"}, 2),
    ({"proc/self/cgroup": "0::/a/b", "sys/fs/cgroup/a/cpu.max": "50000 100000"}, 1),
    ({"proc/self/cgroup": "0::/", "sys/fs/cgroup/cpu.max": "150000 100000"}, 2),
    (
        {"proc/self/cgroup": "5:memory:/x\n4:cpu,cpuacct:/docker/1\n"}
        | {f"sys/fs/cgroup/cpu/cpu.cfs_{name}_us": "100000" for name in ("quota", "period")},
        1,
    ),
]


@pytest.mark.skipif(len(os.sched_getaffinity(0)) < 2, reason="needs two CPUs")
def test_the_threads_honour_a_quota_and_the_affinity(tmp_path, monkeypatch):
    root, two = tmp_path / "root", sorted(os.sched_getaffinity(0))[:2]
    monkeypatch.setenv("CXXFLAGS", f"-DSDFG_PARALLEL_WORK=0 '-DSDFG_SYSTEM_ROOT=\"{root}\"'")
    monkeypatch.delenv("OMP_NUM_THREADS")
    build_folder(parse("def f(A: float64[N]):\n    A[:] = 1"), tmp_path / "f")

    def threads(cpus):
        command = [sys.executable, "-c", COUNT, tmp_path / "f"]
        return int(subprocess.check_output(command, preexec_fn=lambda: os.sched_setaffinity(0, cpus)))

    assert threads(two[:1]) == 1
    for number, (files, expected) in enumerate(LIMITS):
        for name, text in files.items():
            (root / name).parent.mkdir(parents=True, exist_ok=True)
            (root / name).write_text(text)
        assert threads(two) == min(usable_cpus(root), 2) == expected
        root.rename(tmp_path / f"used{number}")
