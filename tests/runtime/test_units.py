"""A library is linked from objects, each of which is compiled once."""

import os
import re
import select
import shutil
import signal
import subprocess
import sys
import time
from contextlib import suppress
from dataclasses import replace

import numpy as np
import pytest

from sdfgtool import load_built
from sdfgtool.backends.cpu import units
from sdfgtool.backends.cpu.helpers import Helpers
from sdfgtool.backends.interface import Probes, compiling_backend
from sdfgtool.backends.lowering import outline
from sdfgtool.formats import files
from sdfgtool.ir.nodes import Loop
from sdfgtool.ir.tree import every
from sdfgtool.runtime import processes
from sdfgtool.runtime.cache import cache_folder
from sdfgtool.runtime.compiler import compile_library
from sdfgtool.runtime.executable import native_launcher
from sdfgtool.runtime.folder import build_folder
from support import assert_same, parse, run, sample
from transforming import transformed

CPU = compiling_backend("cpu")
CLANG = next(filter(shutil.which, ["clang++", *(f"clang++-{version}" for version in range(22, 13, -1))]), None)
COMPLEX_TYPES = {"complex64_t": "float _Complex", "complex128_t": "double _Complex"}
# The names are also words of the helpers.
STAGE = """
    T#: float64[N, N]
    for i in map_range(N, schedule="parallel"):
        for j in map_range(N, schedule="auto"):
            T#[i, j] = load[i, j] * sdfg + {}
    for i in range(1, N):
        for j in range(N):
            data[#, j] += T#[i, j] * T#[i - 1, j]
"""


def stages(*terms):
    body = "".join(STAGE.format(term).replace("#", str(at)) for at, term in enumerate(terms))
    return parse(f"def f(load: float64[N, N], data: float64[{len(terms)}, N], sdfg: float64):{body}")


@pytest.fixture(autouse=True)
def _small_units(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.setattr(units, "_SHORTEST_UNIT", 0)


def sources(program):
    return [unit.source for unit in CPU.generate(program).splitter.split().units]


def symbols(file, *flags):
    lines = subprocess.run(["nm", "--defined-only", *flags, file], capture_output=True, text=True, check=True).stdout
    return {tuple(line.split(maxsplit=2)[1:]) for line in lines.splitlines()}


def test_only_a_changed_nest_is_compiled_again(tmp_path):
    build_folder(stages("sin(load[j, i])", "j"), tmp_path / "built")
    objects = {file: file.stat().st_mtime_ns for file in cache_folder().glob("*.o")}
    assert len(objects) > 4
    program = stages("exp(load[j, i])", "j")
    build_folder(program, tmp_path / "built")
    assert objects == {file: file.stat().st_mtime_ns for file in objects}
    assert len(list(cache_folder().glob("*.o"))) == len(objects) + 1
    given = sample(program, N=9)
    found = {name: np.copy(value) for name, value in given.items()}
    load_built(tmp_path / "built")(**found)
    assert_same({"data": found["data"]}, {"data": run(program, **given)["data"]})


def test_a_step_on_a_long_program_leaves_other_units_as_they_are():
    program = stages(*range(18))
    loops = [loop for loop in every(Loop, program.body) if loop.var == "j" and loop.schedule == "auto"]
    before, after = sources(program), sources(transformed(program, f"LoopTiling {loops[1].id} tile_size=8"))
    terms = [term for source in set(after) - set(before) for term in re.findall(r"\* x\d+ \+ (\d+)\.0", source)]
    assert set(terms) == {"1"}
    assert len(before) > 20
    assert set(before[len(before) // 2 :]) <= set(after)  # The pieces that call the later nests too.


STATEFUL = """
def f(A: float64[N], Z: complex128[N], calls: int64[2]):
    global_code("static int64_t counted;")
    P: array(float64[N], persistent=True)
    Q: array(float64[1], storage="stream")
    for t in range(2):
        for i in map_range(N, schedule="parallel"):
            P[i] += 1
            Z[i] = Z[i] * Z[i] + exp(A[i])
    for i in map_range(N, schedule="parallel"):
        T: float64[N]
        for j in range(N):
            T[j] = A[j] + i
        P[i] += T[N - 1]
    for i in range(N):
        push(Q[0], P[i])
    pop(Q[0], A[:], calls[1])
    for i in range(N):
        foreign("n = ++counted;", outputs={"n": calls[0]})
    for i in range(N):
        foreign("n = ++counted;", outputs={"n": calls[0]})
"""


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("compiler", ["g++", pytest.param(CLANG, marks=pytest.mark.long)])
def test_state_exists_once_and_nothing_more_is_exported(compiler, monkeypatch):
    if not compiler:
        pytest.skip("clang++ is not installed")
    monkeypatch.setenv("CXX", compiler)
    monkeypatch.setattr(outline, "_LONGEST_WHOLE", 0)
    monkeypatch.setattr(outline, "_PIECE_WEIGHT", 16)
    code, results, exports = CPU.generate(program := parse(STATEFUL)), [], []
    assert len(code.splitter.split().units) > 5
    for version in (code, replace(code, source=code.source + "// Edited, so it is compiled as it stands.\n")):
        library = compile_library(version, CPU.toolchain(code, None))
        arguments = sample(program, N=5)
        launch = native_launcher(program, library, code.entry, ())
        launch(arguments)()
        launch(arguments)()
        results.append(arguments)
        exports.append(symbols(library, "-D"))
    assert results[0]["calls"].tolist() == [20, 5]
    assert_same(*results)
    assert exports[0] <= exports[1]


def test_the_helpers_that_objects_repeat_hold_no_state(tmp_path):
    helpers = Helpers({*units._STATELESS, "complex"}, {"exp"}, {"exp"}, {"exp"}, COMPLEX_TYPES, {}, "", False)
    (source := tmp_path / "helpers.cpp").write_text(units._head(helpers))
    flags = ["-std=c++17", "-O0", "-fkeep-inline-functions", "-fno-exceptions", "-c"]
    subprocess.run(["g++", *flags, source, "-o", tmp_path / "helpers.o"], check=True)
    state = {name for kind, name in symbols(tmp_path / "helpers.o", "-C") if kind in "bBdDuvV"}
    assert state == {"sdfg::callers_action", "sdfg::interruptible"}  # Only the entry points use these.


def test_timed_functions_share_the_timers():
    program = stages(1, 2)
    timed = tuple(loop.id for loop in every(Loop, program.body) if loop.schedule == "auto")
    split = CPU.generate_with(program, Probes(timed)).splitter.split()
    assert sum("sdfg::timers" in unit.source for unit in split.units) == 1


def test_flags_that_suit_only_one_file_still_build(tmp_path, monkeypatch):
    (header := tmp_path / "extra.h").write_text("int defined_in_each_file = 1;")
    monkeypatch.setenv("CXXFLAGS", f"-include {header}")
    program = parse("def f(A: float64[N]):\n    T: float64[N]\n    T[:] = 2\n    A[:] = T[:]")
    with pytest.warns(UserWarning, match="compiled as one file.*defined_in_each_file"):
        build_folder(program, tmp_path / "built")
    load_built(tmp_path / "built")(A := np.zeros(2))
    assert A.tolist() == [2, 2]


def test_ctrl_c_ends_the_compilers_and_their_children(tmp_path):
    wrapper, started = tmp_path / "cxx", tmp_path / "started"
    wrapper.write_text(f"""#!/bin/sh
        case "$*" in *-dM*) exec g++ "$@";; esac
        sleep 600 &
        echo $$ $! >> {started}
        wait
    """)
    wrapper.chmod(0o755)
    (file := tmp_path / "f.sdfg").write_bytes(files.write(stages(1), "native"))
    command = [sys.executable, "-m", "sdfgtool", "build", file, "-o", tmp_path / "built", "--compiler", wrapper]
    with subprocess.Popen(command, preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)) as build:
        most = min(3, processes.usable_cpus()) + 1  # With the gate's.
        while build.poll() is None and not (started.exists() and started.read_text().count("\n") >= most):
            time.sleep(0.01)
        build.send_signal(signal.SIGINT)
    assert build.returncode == 130
    pids = started.read_text().split()
    assert len(pids) == 2 * most
    for pid in pids:
        with suppress(ProcessLookupError):
            ended = os.pidfd_open(int(pid))
            assert select.select([ended], [], [], 60)[0]
            os.close(ended)
    assert not list(cache_folder().iterdir())


@pytest.mark.parametrize(
    ("group", "limits", "expected"),
    [
        ("0::/a/b", {"a/cpu.max": "250000 100000", "a/b/cpu.max": "max 100000"}, 3),
        ("3:cpu,cpuacct:/a", {"cpu/cpu.cfs_quota_us": "50000", "cpu/cpu.cfs_period_us": "100000"}, 1),
        ("3:cpu:/", {"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100000"}, 8),
    ],
)
def test_a_quota_bounds_the_compilers(group, limits, expected, tmp_path, monkeypatch):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: set(range(8)))
    for name, text in {"../../../proc/self/cgroup": group, **limits}.items():
        (file := (tmp_path / "sys/fs/cgroup" / name).resolve()).parent.mkdir(parents=True, exist_ok=True)
        file.write_text(text + "\n")
    assert processes.usable_cpus(tmp_path) == expected
