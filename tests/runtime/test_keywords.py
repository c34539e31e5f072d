"""A keyword that a kernel does not know is refused."""

import json

import numpy as np
import pytest

import sdfgtool
from sdfgtool.errors import BadArgument
from sdfgtool.runtime.arguments import Signature

SCALE = sdfgtool.loads("""
def scale(A: float64[N], steps: int64):
    spare: int64
    for i in range(N):
        A[i] *= steps
""")


@pytest.mark.parametrize(
    ("keyword", "hint"), [("step", "did you mean steps"), ("n", "did you mean N"), ("i", "it has A, steps, N")]
)
def test_an_unknown_integer_is_refused(keyword, hint):
    with pytest.raises(BadArgument, match=f"scale has no argument {keyword}; {hint}"):
        SCALE.compile("interpret")(A=np.ones(2), steps=2, **{keyword: 2})


def test_a_declared_symbol_may_be_passed_though_nothing_uses_it(tmp_path):
    SCALE.optimize().build(tmp_path / "out")
    sdfgtool.load_built(tmp_path / "out")(A=(array := np.ones(2)), steps=3, spare=7)
    assert array.tolist() == [3, 3]


def test_stored_data_may_have_the_sizes_of_another_program():
    assert "M" not in Signature(SCALE._tree).bind({"A": np.ones(2), "steps": 1, "M": 4}, rearrange=True)


def test_a_length_cannot_be_negative():
    with pytest.raises(BadArgument, match="N is -1, which cannot be the length of an array"):
        SCALE.compile("interpret")(A=np.ones(0), steps=2, N=-1)


def test_an_unused_symbol_of_a_dace_file_may_be_passed():
    document = json.loads(SCALE.dumps("dace"))
    document["attributes"]["symbols"]["unused"] = "int32"
    kernel = sdfgtool.loads(json.dumps(document)).simplify().compile("interpret")
    kernel(A=(array := np.ones(2)), steps=3, unused=7)
    assert array.tolist() == [3, 3]
