"""The interpreter stops at whatever has no defined result, and says where."""

import numpy as np
import pytest

from sdfgtool.backends.interpret.values import UndefinedRead
from sdfgtool.errors import RunFailed
from support import parse, run


def interpret(body):
    program = parse(f"def f(A: float64[2, 3], P: float64[...], k: int64[3], x: float64):\n    {body}")
    return run(program, A=np.zeros((2, 3)), P=np.zeros(4), k=np.array([0, 3, -(2**63)]), x=1e30)


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("for i in range(2): A[0, k[i]] = 1", r"tasklet \(id \d\), test:2, at i=1: A\[0, 3\] is out of bounds"),
        ("x = A[k[0] - 1, 0]", r"A\[-1, 0\] is out of bounds for the shape \(2, 3\)"),
        ("P[k[1] + 1] = 1", "it is element 4 of 4"),
        ("A[0, 0:k[1] + 1] = 1", "out of bounds"),
        ("A[0, 0:k[1]] = copy(P[0:2])", "do not fit each other"),
        ("A[0, 0:3:k[0]] = 1", "has the step 0"),
        ("for i in range(0, 3, k[0]): x = i", "its step is 0"),
        ("x = 1 // k[0]", "divided by zero"),
        ("x = k[2] % -1", "does not fit int64"),
        ("x = 1 << 11 * k[1]", "int32 is shifted by 33"),
        ("k[0] = x", r"1e\+30 does not fit int64"),
    ],
)
def test_faults(body, message):
    with pytest.raises(RunFailed, match=message):
        interpret(body)


def test_a_local_has_no_value_from_the_last_iteration():
    with pytest.raises(UndefinedRead, match="T is read where it has no value"):
        interpret("for i in range(2):\n        T: float64[2]\n        T[i] = 1\n        A[i, 0] = T[0]")


def test_only_the_needed_operand_is_evaluated():
    assert interpret("A[0, 0] = P[k[2]] if k[0] != 0 and 1 // k[0] else 5")["A"][0, 0] == 5


def test_an_undefined_value_may_be_copied_between_transients_but_not_used():
    text = "def f(A: float64[1]):\n    T: float64[2]\n    T[0] = 1\n    first = T[0]\n    second = T[1]\n    A[0] = {}"
    assert run(parse(text.format("first")), A=np.zeros(1))["A"] == [1]
    with pytest.raises(RuntimeWarning, match="second is read where it has no value"):
        run(parse(text.format("second")), A=np.zeros(1))


def test_a_copy_of_a_partly_written_transient_is_no_fault_yet():
    lines = "T: float64[2]", "U: float64[2]", "T[0] = 3", "U[:] = copy(T)", "A[0] = U[{}]"
    text = "\n    ".join(["def f(A: float64[2]):", *lines])
    assert run(parse(text.format(0)), A=np.zeros(2))["A"][0] == 3
    with pytest.raises(UndefinedRead, match="U is read"):
        run(parse(text.format(1)), A=np.zeros(2))
