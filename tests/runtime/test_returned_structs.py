import numpy as np
import pytest

import sdfgtool

BEST = """
def best(A: float64[N], __return: Best[:]):
    class Best:
        at: int32
        value: float64
    with unpacked():
        __return.at: array(int32[2], strides=[4])
        __return.value: array(float64[2], strides=[2])
    __return.at[1] = N - 1
    __return.value[1] = A[N - 1]
"""


@pytest.mark.parametrize("backend", ["interpret", "cpu"])
def test_an_array_of_structs_is_allocated_and_returned(backend):
    function = sdfgtool.loads(BEST).compile(backend)
    for last in (5.0, 6.0):
        result = function(np.array([1.0, 2, last]))
        assert (result.tolist(), result.dtype.names, result.itemsize) == ([(0, 0), (2, last)], ("at", "value"), 16)
