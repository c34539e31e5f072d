"""Calls back into Python, and printf."""

import ctypes

import numpy as np
import pytest
from formats.dace_files import State, array, findings_of, in_cpp, load, scalar, sdfg

import sdfgtool
from sdfgtool.errors import BadArgument, InvalidProgram, RunFailed
from sdfgtool.formats import files
from sdfgtool.runtime.executable import executable_for
from support import parse, run, shown

TEXT = r"""
def f(A: float64[3, 4], B: int32[2], look: function, make: function, use: function, who: object, name: string):
    made: uint64
    x: float32
    for i in map_range(3, schedule="parallel"):
        callback(look, i, A[i, 0:4:2], "a \"text\"\n // SDFG_x", name, None, into=[A[i, 1]])
    callback(make, who, A[0, 0] > 0, into=[object(made), B, x])
    callback(use, object(made), x * float32(2.0))
    printf('%5.2f|%-3d|%lu|%s|%c|100%%\n', x, B[0], B[1], name, 65)
"""


@pytest.fixture(scope="module", params=["interpret", "cpu", "from DaCe's file"])
def function(request):
    if request.param == "cpu":
        return executable_for(files.read(files.write(parse(TEXT), "native"), "again"), "cpu")
    form = "text" if request.param == "interpret" else "dace"
    return executable_for(files.read(files.write(parse(TEXT), form), "again"), "interpret")


def arguments(**changes):
    functions = {"look": lambda *_: 0, "make": lambda *_: (0, [1, 2], 3), "use": lambda *_: None}
    return {"A": np.ones((3, 4)), "B": np.zeros(2, np.int32), "who": None, "name": "", **functions, **changes}


def test_numbers_arrays_strings_and_objects_go_both_ways(function, capfd):
    seen, who = [], object()

    def look(i, row, *rest):
        seen.append((i, row.shape, *rest))
        row[1] = -i
        return i + 0.5

    given = arguments(look=look, make=lambda *both: ([*both], [7, 8], 1.25), use=lambda *both: seen.append(both))
    function(**given | {"who": who, "name": "né"})
    ctypes.CDLL(None).fflush(None)
    assert seen == [*((i, (2,), 'a "text"\n // SDFG_x', "né", None) for i in range(3)), ([who, True], 2.5)]
    assert given["A"].tolist() == [[1, i + 0.5, -i, 1] for i in range(3)]
    assert capfd.readouterr().out == " 1.25|7  |8|né|A|100%\n"


def test_an_exception_ends_the_call_and_reaches_the_caller(function):
    given = arguments(look=lambda i, *_: 1 / (1 - i))
    with pytest.raises(ZeroDivisionError):
        function(**given)
    assert not given["B"].any()


@pytest.mark.parametrize(
    ("change", "error", "message"),
    [
        ({"look": 3}, BadArgument, "look must be a function"),
        ({"name": b"x"}, BadArgument, "name must be a string"),
        ({"look": lambda *_: None}, RunFailed, "callback look has returned: it has returned None"),
        ({"make": lambda *_: (0, [1, 2, 3], 1)}, RunFailed, "callback make has returned"),
        ({"make": lambda *_: (0, [1, 2])}, RunFailed, "callback make has returned"),
    ],
)
def test_what_does_not_fit_is_named(function, change, error, message):
    with pytest.raises(error, match=message):
        function(**arguments(**change))


def test_the_optimizer_keeps_the_calls_and_their_order():
    order = []
    given = arguments(look=lambda i, *_: order.append(i) or 0, use=lambda *_: order.append("last"))
    sdfgtool.loads(TEXT).optimize().compile(backend="interpret")(**given)
    assert order == [0, 1, 2, "last"]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("printf('%n', k)", "printf cannot take '%n'"),
        ("printf('%s', k)", "k is not a string"),
        ("printf('%d %d', k)", "takes 2 operands, not 1"),
        ("callback(k)", "k is not a function"),
        ("callback(f, string(f))", "f is not a string"),
    ],
)
def test_a_wrong_call_is_named(line, message):
    with pytest.raises(InvalidProgram, match=message):
        parse(f"def g(f: function, k: int64):\n    {line}")


HALVE = {"halve": {"type": "callback", "arguments": ["float64"], "returntypes": ["float64"]}}


def test_a_callback_in_an_expression_of_a_dace_tasklet():
    state = State().compute("out = 1 + halve(halve(x))", "A[1]", x="A[0]")
    program = load(sdfg({"A": array("2")}, state, symbols=HALVE))
    assert run(program, A=np.array([8.0, 0.0]), halve=lambda x: x / 2)["A"].tolist() == [8, 3]


def test_printf_in_a_dace_tasklet():
    state = State().compute('printf("%s: %f\\n", "5%", x)\nout = x', "A[1]", x="A[0]")
    assert "printf('5%%: %f\\n', x)" in shown(load(sdfg({"A": array("2")}, state)))


def test_cpp_cannot_see_what_is_opaque():
    state = in_cpp(State().compute("out = strlen(s);", "A[0]", s="name[0]"))
    (finding,) = findings_of(sdfg({"A": array("2"), "name": scalar({"type": "string"})}, state))
    assert "C++ code that uses the string name" in finding.message


HOLDING = """
def f(A: float64[N], B: float64[N], C: float64[N], exchange: function):
    for t in range(2):
        for i in map_range(N, schedule="auto"):
            B[i] = A[i] + 1
        first = A[0]
        callback(exchange)
        for i in map_range(N, schedule="auto"):
            C[i] = A[i] + first
            B[i] = 0
"""


@pytest.mark.parametrize(
    ("form", "backend", "target"),
    [("text", "cpu", "cpu"), ("native", "interpret", "cpu"), ("dace", "interpret", "cpu"), ("native", "cuda", "cuda")],
)
def test_a_function_may_use_arrays_that_it_is_not_passed(form, backend, target):
    (A, B, C), seen = np.ones((3, 40)), []

    def exchange():
        seen.append(B[-1])
        A[:] *= 10

    program = sdfgtool.loads(files.write(parse(HOLDING), form)).optimize(backend=target)
    program.compile(backend, emulate=backend == "cuda")(A, B, C, exchange)
    assert (seen, C[-1]) == ([2, 11], 110)


def test_a_function_does_not_make_arrays_writable_or_needed():
    text = "def f(A: float64[2], B: float64[2], spare: float64[2], g: function):\n    callback(g, A[0] + B[1])"
    frozen, seen = np.frombuffer(np.ones(2).tobytes()), []
    executable_for(parse(text), "interpret")(frozen, frozen, None, seen.append, inlined_by_dace=print)
    assert seen == [2]


def test_a_function_beside_an_argument_on_the_gpu():
    text = """
def f(A: array(float64[N], storage="gpu_global"), g: function):
    for i in map_range(N, schedule="gpu_device"):
        A[i] += 1
    callback(g, N)
"""
    A, seen = np.zeros(3), []
    sdfgtool.loads(text).compile("cuda", emulate=True)(A, seen.append)
    assert (A.tolist(), seen) == ([1, 1, 1], [3])
