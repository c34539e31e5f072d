import math

import numpy as np
import pytest

import sdfgtool

pytestmark = pytest.mark.long


@pytest.mark.parametrize("compiled", [lambda program: sdfgtool.load(program).compile("interpret"), sdfgtool.jit])
def test_roundings_on_transitions_are_kept(compiled, dace):
    @dace.program
    def cells(x: dace.float64, found: dace.int64[2]):
        found[0] = math.floor(x)
        found[1] = math.ceil(x + 2)

    compiled(cells)(-0.5, found := np.zeros(2, np.int64))
    assert found.tolist() == [-1, 2]
