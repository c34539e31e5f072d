import shutil
import subprocess
import sys

import numpy as np
import pytest

from sdfgtool.backends.interface import Probes
from sdfgtool.errors import BadArgument, MissingFromMachine, RunFailed
from sdfgtool.runtime.built import load_built
from sdfgtool.runtime.folder import build_folder
from sdfgtool.runtime.isolation import in_child
from support import parse, sdfgtool

GATHER = """
def gather(A: float64[N], idx: int64[M], B: float64[M], shift: int64, d: int64):
    T: float64[M]
    for i in map_range(M, schedule="parallel"):  # @1
        x = A[idx[i]]  # @2
        if x > 0.5:  # @3
            T[i] = 2 * x  # @4
        else:
            T[i] = x  # @5
    for j in range(M):  # @6
        B[j] = T[j + shift * idx[j]] + 7 // d  # @7
    B[:] = B * 2  # @8
"""


def inputs(**changes):
    return {"A": np.arange(10.0), "idx": np.arange(1, 6), "B": np.zeros(5), "shift": 0, "d": 1} | changes


@pytest.mark.skipif(not shutil.which("gdb"), reason="gdb is not installed")
def test_gdb_stops_on_elements_and_shows_the_program(tmp_path):
    built = sdfgtool("build", "--debug", "-o", "built", stdin=GATHER, cwd=tmp_path)
    assert "gdb -x built/gather-gdb.py --args" in built.stderr
    np.savez(tmp_path / "in.npz", **inputs())
    commands = ["break-element 4 if i == 3", "break-element 8", "run", "print x", "continue", "print B[4]", "continue"]
    gdb = ["gdb", "-nx", "-batch", "-iex", "set auto-load off", "-iex", "set debuginfod enabled off"]
    gdb += ["-x", "built/gather-gdb.py", *(word for command in commands for word in ("-ex", command))]
    program = [sys.executable, "-m", "sdfgtool", "run", "built", "--inputs", "in.npz"]
    done = subprocess.run([*gdb, "--args", *program], capture_output=True, text=True, cwd=tmp_path, timeout=120)
    if "ptrace: Operation not permitted" in done.stderr or "Python scripting is not supported" in done.stderr:
        pytest.skip("this gdb lacks Python, or may not trace processes here")
    shown = [line.split("\t")[-1].strip() for line in done.stdout.splitlines() if "# @" in line or line[:1] == "$"]
    assert shown == ["T[i] = 2 * x  # @4", "$1 = 4", "B[0:M] = B[0:M] * 2  # @8", "$2 = 17"], done.stdout + done.stderr


@pytest.mark.long
def test_a_sanitized_build_names_the_fault_and_its_element(tmp_path):
    try:
        build_folder(parse(GATHER), tmp_path, probes=Probes(sanitize=True))
    except MissingFromMachine as error:
        pytest.skip(str(error))
    gather = load_built(tmp_path)
    gather(**(good := inputs()))
    assert good["B"].tolist() == [18, 22, 26, 30, 34]
    with pytest.raises(RunFailed, match="division by zero"):  # A forked child's fault ends only its own process.
        in_child(lambda: gather(**inputs(d=0)))
    with pytest.raises(RunFailed, match=r"read of element 10 of A, which has 10\nat gather.sdfg.py:4: x = .* # @2"):
        gather(**inputs(idx=np.array([1, 2, 10, 4, 5])))
    with pytest.raises(RunFailed, match=r"heap-buffer-overflow in a read\n.* # @7"):  # Just before a transient.
        gather(**inputs(shift=-1))
    with pytest.raises(RunFailed, match=r"division by zero\n.* # @7"):
        gather(**inputs(d=0))


def test_gpu_code_has_no_debug_build(tmp_path):
    with pytest.raises(BadArgument, match="debug"):
        build_folder(parse(GATHER), tmp_path, "cuda", probes=Probes(debug=True))
