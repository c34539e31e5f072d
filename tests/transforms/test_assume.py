"""The step `Assume`, and what becomes of its fact in files."""

import pytest

from sdfgtool.formats import files
from sdfgtool.transforms.schedules.assume import Assume
from sdfgtool.transforms.step import Context
from support import assert_same, parse, run, sample, sdfgtool
from transforming import assert_refused, transformed

PROGRAM = """
def f(A: array(float64[N, M], strides=[r, c]), x: float64, n: int8, k: int32):
    k = k + 1
    for i in map_range(N):
        for j in map_range(M):
            A[i, j] = x * k + n * i + j
"""


def test_a_second_value_replaces_the_first():
    steps = "Assume symbol=c value=1", "Assume symbol=M value=3", "Assume symbol=c value=2"
    assert transformed(parse(PROGRAM), *steps).assumptions == {"c": 2, "M": 3}


@pytest.mark.parametrize(
    ("words", "because"),
    [
        ("symbol=i value=1", "i is not an argument"),
        ("symbol=A value=1", "not an integer scalar"),
        ("symbol=x value=1", "not an integer scalar"),
        ("symbol=k value=1", "the program changes k"),
        ("symbol=n value=200", "not a value of int8"),
    ],
)
def test_refusals(words, because):
    assert_refused(PROGRAM, f"Assume {words}", because=because)


def test_no_step_relies_on_the_value():
    text = "def f(A: float64[9], d: int64):\n    for i in range(4):\n        A[i + d] += A[i]"
    assert_refused(text, "Assume symbol=d value=0", "LoopToMap i", because="")


def test_the_likely_unit_stride_is_offered_until_one_is_assumed():
    program = parse(PROGRAM)
    assert list(Assume.candidates(Context(program))) == [Assume("c", 1)]
    assert not Assume.candidates(Context(transformed(program, "Assume symbol=r value=1")))


@pytest.mark.parametrize("form", ["native", "text", "dace", "dace1", "docc"])
def test_our_formats_keep_it_and_the_others_keep_the_meaning(form):
    text = PROGRAM.replace("k = k + 1", "pass")
    program = transformed(parse(text), "Assume symbol=c value=1", "Assume symbol=n value=-2")
    again = files.read(files.write(program, form), "test")
    assert again.assumptions == (program.assumptions if form in ("native", "text") else {})
    if form != "docc":  # Its arrays are flat.
        inputs = sample(program, N=2, M=3, c=2)
        assert_same(run(again, **inputs), run(program, **inputs))


@pytest.mark.parametrize("annotation", ["assume(int64)", "assume(int64, x)", "assume(float64, 1)", "assume(int8, 300)"])
def test_a_faulty_annotation_is_reported(annotation):
    done = sdfgtool("validate", "-", stdin=f"def f(n: {annotation}):\n    pass")
    assert done.returncode == 1 and "assume" in done.stdout + done.stderr


def test_undo_takes_it_back():
    assumed = sdfgtool("transform", "-t", "Assume symbol=c value=1", stdin=PROGRAM).stdout
    assert files.read(assumed.encode(), "test").assumptions == {"c": 1}
    assert files.read(sdfgtool("history", "--undo", "1", stdin=assumed).stdout.encode(), "test").assumptions == {}
