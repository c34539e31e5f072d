"""`jit` gives NumPy's result, or refuses with the user's line. TRIALS is the number of seeds for each function."""

import linecache
import os
import re

import numpy as np
import pytest

import sdfgtool
from frontends.comparing import arguments_for, assert_like_numpy
from frontends.numpy_cases import CASES, REFUSED, aliasing, arithmetic, control_flow, functions, indexing  # noqa: F401

pytestmark = [pytest.mark.long, pytest.mark.usefixtures("dace")]
TRIALS = int(os.environ.get("TRIALS", 2))
# C++ and the interpreter could differ on these. All are compiled if TRIALS is set.
COMPILED = ("integer_division", "reductions_with_nan", "changing_types")


def name_of(value):
    return getattr(value, "__name__", "")


@pytest.mark.parametrize("function", CASES, ids=name_of)
def test_the_result_is_numpys(function):
    interpreted = sdfgtool.jit(function, backend="interpret", recipe=[])
    for seed in range(TRIALS):
        assert_like_numpy(interpreted, seed)
    if "TRIALS" in os.environ or function.__name__ in COMPILED:
        assert_like_numpy(sdfgtool.jit(function), 0)


@pytest.mark.parametrize(("function", "message"), REFUSED, ids=name_of)
def test_a_refusal_names_its_line(function, message):
    with pytest.raises(sdfgtool.SdfgError, match=message) as caught:
        sdfgtool.jit(function, backend="interpret", recipe=[])(*arguments_for(function, 0))
    file, line = re.match(r"(.*?):(\d+): ", str(caught.value)).groups()
    assert linecache.getline(file, int(line)).endswith("# here\n")


def test_the_comparison_sees_daces_own_meaning(dace):
    def uncorrected(a="special N", b="special N"):
        return np.maximum(a, b)

    def as_dace(*arrays):
        function = sdfgtool.load(dace.program(uncorrected).to_sdfg(*arrays)).compile("interpret")
        return function(*arrays)

    as_dace.__wrapped__ = uncorrected
    with pytest.raises(AssertionError, match="nan"):
        for seed in range(0, 20, 2):
            assert_like_numpy(as_dace, seed)
