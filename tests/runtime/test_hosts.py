"""A call must not harm the process that makes it. Each runs in one of its own, from `hosts.py`."""

import os
import shutil
import subprocess
import sys

import hosts
import numpy as np
import pytest

from sdfgtool.backends.interface import compiling_backend
from sdfgtool.ir.lowered import Checkpoint
from sdfgtool.ir.nodes import Loop
from sdfgtool.ir.tree import every
from sdfgtool.runtime.folder import build_folder
from support import parse, run

CLANG = next(filter(shutil.which, ["clang++", *(f"clang++-{version}" for version in range(22, 13, -1))]), None)


@pytest.fixture(scope="module", params=["g++", pytest.param("clang++", marks=pytest.mark.long)])
def folder(request, tmp_path_factory):
    if not (compiler := CLANG if request.param == "clang++" else shutil.which("g++")):
        pytest.skip(f"{request.param} is not installed")
    built = tmp_path_factory.mktemp("built")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("CXX", compiler)
        patch.setenv("CXXFLAGS", f"-DSDFG_PARALLEL_WORK=0 -DSDFG_KEPT_BYTES={40 << 20}")
        for program in map(parse, (hosts.ALGEBRA, hosts.FRAMES, hosts.LOOPS, hosts.LASTING)):
            build_folder(program, built / program.name)
    return built


def survives(*command, **variables):
    environment = os.environ | {"OMP_NUM_THREADS": "2"} | variables
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, env=environment, timeout=120)
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize(
    "host",
    ["forks", "failed_allocations", "ctrl_c", "resident_memory", "unloading", "persistent_arrays", "others_blas"],
)
def test_the_process_is_unharmed(folder, host):
    survives(sys.executable, hosts.__file__, host, folder)


def test_callers_and_workers_may_have_small_stacks(folder):
    survives(sys.executable, hosts.__file__, "small_stacks", folder, OMP_STACKSIZE="256K")


def test_lapack_runs_without_a_limit_on_the_stack(folder, tmp_path):
    if subprocess.run("ulimit -s unlimited", shell=True, capture_output=True).returncode:
        pytest.skip("the stack's hard limit is finite")
    np.savez(inputs := tmp_path / "in.npz", A=np.eye(400), X=np.zeros((2, 400, 400)), P=np.zeros((400, 400)))
    command = [sys.executable, "-m", "sdfgtool", "run", folder / "algebra", "--inputs", inputs]
    survives("sh", "-c", 'ulimit -s unlimited; exec "$@"', "sh", *command)


def test_all_libraries_together_let_at_most_64_threads_into_blas(tmp_path, monkeypatch):
    (tmp_path / "counting.cpp").write_text("""
        #include <unistd.h>
        extern "C" {
        int inside, most;
        double cblas_ddot() {
          const int count = __atomic_add_fetch(&inside, 1, __ATOMIC_SEQ_CST);
          if (count > most) most = count;
          usleep(300000);
          return __atomic_sub_fetch(&inside, 1, __ATOMIC_SEQ_CST);
        }
        void cblas_dgemv() {}
        void cblas_dgemm() {}
        void cblas_dsyrk() {}
        }
    """)
    survives("c++", "-shared", "-fPIC", tmp_path / "counting.cpp", "-o", tmp_path / "libcounting.so")
    monkeypatch.setenv("SDFGTOOL_BLAS", str(tmp_path / "libcounting.so"))
    monkeypatch.setenv("CXXFLAGS", "-O0")
    for name in ("dot", "other_dot"):
        build_folder(parse(f'def {name}(x: float64[4], y: float64[1]): y[0] = einsum("i,i->", x, x)'), tmp_path / name)
    survives(sys.executable, hosts.__file__, "crowd_in_blas", tmp_path)


def test_a_long_loop_runs_each_iteration_once():
    program = parse("""
        def f(A: int64[3], low: int64, high: int64):
            for i in range(low, high, 3):
                A[0] += i
            for j in map_range(high, low, -2, schedule="parallel"):
                A[1] += j
    """)
    most = 2**63 - 1
    for low, high in ((-5, 3 * 2**23 + 2), (7, 7), (most - 9, most - 3), (most, -most - 1)):
        sums = [np.arange(low, high, 3).sum(), np.arange(high, low, -2).sum()] if low < high < 2**40 else None
        sums = sums or [np.array(list(each), int).sum() for each in (range(low, high, 3), range(high, low, -2))]
        assert run(program, "cpu", A=np.zeros(3, int), low=low, high=high)["A"][:2].tolist() == sums


def test_only_outer_loops_look_for_ctrl_c():
    program = parse("""
        def f(A: float64[N, N], B: float64[N, N], x: float64[N], T: int64):
            for t in range(T):
                for i in range(N):
                    for j in range(N):
                        A[i, j] += B[j, i]
            for p in range(N):
                for q in range(N):
                    x[p] += B[0, q]
    """)
    loops = every(Loop, compiling_backend("cpu").lower(program, "checkpoints").body)
    assert [loop.var for loop in loops if isinstance(loop.body.children[0], Checkpoint)] == ["t", "p"]
