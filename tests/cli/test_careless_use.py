"""Files as people have them, and commands that are cut short."""

import json
import os
import signal
import subprocess
import sys
import time

import numpy as np
import pytest

from sdfgtool.formats import files
from support import EXAMPLES, assert_same, parse, run, sample, sdfgtool

COMMAND = [sys.executable, "-m", "sdfgtool"]
FILE = EXAMPLES / "atax" / "dace2.sdfg"


def backwards(value):
    if isinstance(value, dict):
        return {key: backwards(value[key]) for key in reversed(value)}
    return list(map(backwards, value)) if isinstance(value, list) else value


def untidy(content):
    text = json.dumps(backwards(json.loads(content)), indent="\t", ensure_ascii=False)
    return text.replace("\n", "\r\n").encode("utf-8-sig")


@pytest.mark.parametrize("name", ["dace2.sdfg", "docc.json", "native"])
@pytest.mark.parametrize("kernel", ["atax", "cholesky"])
def test_key_order_indentation_and_line_ends_change_nothing(kernel, name):
    folder = EXAMPLES / kernel
    content = files.write(files.load(folder / "dace2.sdfg"), name) if name == "native" else (folder / name).read_bytes()
    clean, other = (files.read(each, "test") for each in (content, untidy(content)))
    assert files.write(other, "native") == files.write(clean, "native")


def test_an_untidy_recipe_at_an_untidy_path_and_writing_over_the_input(tmp_path):
    (folder := tmp_path / "mes données").mkdir()
    recipe = (EXAMPLES.parent / "recipes/parallelize.json").read_bytes()
    (folder / "à 1.json").write_bytes(untidy(recipe))
    (program := folder / "ça va.sdfg").write_bytes(FILE.read_bytes())
    assert sdfgtool("replay", program, folder / "à 1.json", "--to", "native", "-o", program).returncode == 0
    assert program.read_text() == sdfgtool("replay", FILE, "-", stdin=recipe).stdout


@pytest.mark.parametrize("program", [FILE, EXAMPLES / "matmul.sdfg.py"])
def test_recipe_and_program_swapped(program):
    done = sdfgtool("replay", EXAMPLES.parent / "recipes/tile.json", program)
    assert done.returncode == 1 and f"{program}: this is a program, not a recipe" in done.stderr


def test_names_that_cpp_or_the_generated_code_has_taken():
    program = parse("""
        def main(double: float64[N], int64_t: float64[N], sdfg: float64, größe: float64[N], restrict: int64):
            new: float64[N]
            for this in map_range(N, schedule="parallel"):
                new[this] = double[this] * sdfg + restrict
            for namespace in reduce_range(N, into=[größe], schedule="parallel"):
                linux = exp(new[namespace])
                größe[0] += linux
                int64_t[namespace] = linux
    """)
    inputs = sample(program, N=9, restrict=2)
    assert_same(run(program, "cpu", **inputs), run(program, **inputs))


def test_a_closed_pipe_ends_quietly():
    reading, writing = os.pipe()
    os.close(reading)
    done = subprocess.run([*COMMAND, "show", FILE], stdout=writing, stderr=subprocess.PIPE)
    os.close(writing)
    assert (done.returncode, done.stderr) == (-signal.SIGPIPE, b"")


def test_a_write_that_fails_halfway_leaves_the_old_file(tmp_path):
    (output := tmp_path / "out.sdfg").write_text("old")
    line = ["sh", "-c", 'ulimit -f 1; exec "$@"', "sh", *COMMAND, "convert", FILE, "-o", output]
    done = subprocess.run(line, capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (1, f"sdfgtool: {output}: File too large\n")
    assert (output.read_text(), list(tmp_path.iterdir())) == ("old", [output])


def test_a_full_disk():
    done = sdfgtool("show", FILE, "-o", "/dev/full")
    assert (done.returncode, done.stderr) == (1, "sdfgtool: /dev/full: No space left on device\n")


def test_ctrl_c_during_a_build_leaves_nothing(tmp_path):
    (compiler := tmp_path / "cxx").write_text(
        f'#!/bin/sh\ncase " $* " in *" -o "*) touch "{tmp_path}/started"; exec sleep 60;; esac\nexec c++ "$@"\n'
    )
    compiler.chmod(0o755)
    variables = os.environ | {"CXX": str(compiler), "XDG_CACHE_HOME": str(tmp_path / "cache")}
    process = subprocess.Popen(
        [*COMMAND, "build", EXAMPLES / "matmul.sdfg.py", "-o", tmp_path / "out"],
        env=variables,
        stderr=subprocess.PIPE,
        process_group=0,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )
    while process.poll() is None and not (tmp_path / "started").exists():
        time.sleep(0.02)
    os.killpg(process.pid, signal.SIGINT)
    assert b"Traceback" not in process.communicate()[1] and process.returncode == 130
    assert not list((tmp_path / "cache").glob("sdfgtool/*")) and not list(tmp_path.glob("out/*"))


def test_a_cache_that_cannot_be_written(tmp_path):
    (blocker := tmp_path / "file").touch()
    done = sdfgtool("run", EXAMPLES / "matmul.sdfg.py", XDG_CACHE_HOME=str(blocker))
    assert done.returncode == 3 and "set XDG_CACHE_HOME" in done.stderr


def test_arguments_beyond_the_machines_memory_are_refused_before_they_are_made():
    length = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") // 16
    text = "def f(A: float64[N], B: float64[N], C: float64[N]):\n A[:] = B + C"
    line = ["sh", "-c", 'ulimit -v 4000000; exec "$@"', "sh", *COMMAND, "run", "-D", f"N={length}"]
    done = subprocess.run(line, input=text, capture_output=True, text=True, env=os.environ | {"OMP_NUM_THREADS": "1"})
    assert done.returncode == 2 and "this machine has" in done.stderr


def test_an_array_of_more_than_two_billion_elements():
    """Its pages are never touched but for a few, and the sizes and counters are of 32 bits."""
    from sdfgtool import loads

    function = loads("""
def f(A: uint8[N, M], N: int32, M: int32, row: int32[1]):
    i: int32
    for i in map_range(N - 2, N, schedule="parallel"):
        A[i, M - 1] = A[row[0], 0] + 1
    """).compile()
    A = np.zeros((50_000, 50_001), np.uint8)
    A[49_000, 0] = 6
    function(A=A, row=np.array([49_000], np.int32))
    assert A[-3:, -1].tolist() == [0, 7, 7]
