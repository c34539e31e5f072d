import json
import os
import re
import sys

import pexpect
import pytest

from support import EXAMPLES, sdfgtool

GEMM = EXAMPLES / "gemm_loops/dace2.sdfg"


def test_json_has_formulas_and_numbers():
    report = json.loads(sdfgtool("analyze", GEMM, "-D", "A=4000000x5000000", "-D", "M=6000000", "--json").stdout)
    assert report["flops"] == {"symbolic": "M*N*(3*K + 1)", "value": 24 * 10**12 * 15_000_001}
    loops = {each["variable"]: each["loop"]["kind"] for each in report["elements"] if each["kind"] == "loop"}
    assert loops == {"i": "parallel", "j": "parallel", "k": "reduction"}
    assert report["hot_spots"][0]["suggestions"][0]["step"].startswith("LoopsToBLAS")


def test_a_count_that_depends_on_the_data_has_no_value():
    report = json.loads(sdfgtool("analyze", EXAMPLES / "spmv/dace2.sdfg", "-D", "N=9", "--json").stdout)
    assert (report["flops"]["value"], report["flops"]["certainty"]) == (None, "unknown")
    assert report["bytes_written"] == {"symbolic": "8*N", "value": 72}
    assert report["flops"]["symbolic"].removeprefix("2*") in report["unknowns"]


def test_text_is_plain_in_a_pipe_and_its_steps_apply():
    file = EXAMPLES / "lu/dace2.sdfg"
    text = sdfgtool("analyze", file).stdout
    assert "\x1b" not in text
    assert max(map(len, text.splitlines())) <= 80
    assert re.search(r"loop k @\d+ carried: A +100% .* memory", text)
    assert sdfgtool("transform", file, "-t", re.findall(r"try ([^:]+):", text)[0]).returncode == 0


def test_hot_elements_have_colour_on_a_terminal_unless_told_otherwise():
    def output(**variables):
        words = ["-m", "sdfgtool", "analyze", str(EXAMPLES / "mlp/dace2.sdfg")]
        return pexpect.spawn(sys.executable, words, env=os.environ | variables).read().decode()

    assert "\x1b[31m" in output(NO_COLOR="")
    assert not re.search(r"\x1b\[\d+m", output(NO_COLOR="1"))


@pytest.mark.parametrize(
    ("given", "taken"), [((), {"N": 6000001, "halo": 1}), (("-D", "halo=4000000"), {"N": 14000001})]
)
def test_stand_ins_leave_no_loop_empty(given, taken):
    source = "def f(A: float64[N], halo: int64):\n for i in range(halo, N - halo):\n  A[i] *= 2.0"
    report = json.loads(sdfgtool("analyze", "-", *given, "--json", stdin=source).stdout)
    assert report["model"]["stand_ins"] == taken
    assert report["elements"][0]["share"] == pytest.approx(1)


@pytest.mark.parametrize(
    ("shape", "message"),
    [("A=3x4", "does not fit"), ("A=9", "does not fit"), ("B=100", "does not settle K and M")],
)
def test_a_shape_must_fit_and_settle_its_symbols(shape, message):
    done = sdfgtool("analyze", "-", "-D", shape, stdin="def f(A: float64[N, N], B: float64[K * M]): B[0] = A[0, 0]")
    assert (done.returncode, message in done.stderr) == (2, True)


def test_tiles_of_single_sweeps_are_not_offered_for_reuse_between_time_steps():
    source = """def f(A: float64[N, N], B: float64[N, N], s: float64[1], T: int64):
    for t in range(T):
        for i in range(N):
            for j in range(N):
                B[i, j] = A[N - 1 - i, j] * s[0]
        s[0] = B[0, 0]
        for k in range(N):
            for m in range(N):
                A[k, m] = B[N - 1 - k, m]
"""
    text = sdfgtool("analyze", "-", stdin=source).stdout
    assert "100% of the time, bound by memory" in text
    assert "TileNest" not in text
