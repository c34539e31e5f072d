"""Stepping, breakpoints, watchpoints and expressions."""

import threading

import numpy as np
import pytest

from sdfgtool.debugger.session import Session
from sdfgtool.errors import BadArgument
from sdfgtool.formats import files
from sdfgtool.ir.expr import refs
from sdfgtool.ir.nodes import Block, Tasklet
from sdfgtool.ir.tree import every
from support import EXAMPLES, assert_same, parse, run, sample

ROWS = """
def f(A: float64[N, 3], B: float64[N], P: int32[...]):
    T: float64[N]
    for i in range(N):
        s = 0.0
        for j in range(3):
            s += A[i, j]
        T[i] = s
    B[:] = 2 * T[:]
"""
OUTER, CLEAR, INNER, ADD, KEEP, DOUBLE = range(1, 7)


@pytest.fixture
def session():
    arguments = {"A": np.arange(12.0).reshape(4, 3), "B": np.zeros(4), "P": np.array([5, 6, 7], np.int32)}
    with Session(parse(ROWS), arguments) as session:
        yield session
    assert not arguments["B"].any()


def place(stop):
    return stop.element_id, *stop.iteration.values()


def test_step_enters_loops_and_next_passes_them(session):
    assert (session.stop.reason, place(session.stop)) == ("start", (OUTER,))
    assert [place(session.step()) for _ in range(4)] == [(CLEAR, 0), (INNER, 0), (ADD, 0, 0), (ADD, 0, 1)]
    assert [node.id for node in session.frames] == [OUTER, INNER, ADD]
    assert place(session.finish()) == (KEEP, 0)
    assert [place(session.next()) for _ in range(3)] == [(CLEAR, 1), (INNER, 1), (KEEP, 1)]
    assert place(session.finish()) == (DOUBLE,)
    assert session.next().reason == session.step().reason == "finished"
    assert session.value("B").tolist() == [6, 24, 42, 60]


def test_a_breakpoint_ends_a_next_and_outlasts_a_restart(session):
    point = session.break_at(ADD, "i == 2 and s > 10")
    assert place(session.next()) == (ADD, 2, 2)
    assert session.resume().reason == "finished"
    session.restart()
    assert (session.evaluate("B"), place(session.resume()), point.hits) == ("[0. 0. 0. 0.]", (ADD, 2, 2), 1)
    session.delete(point.number)
    session.restart()
    assert session.resume().is_end


@pytest.mark.parametrize(
    ("where", "condition", "stops"),
    [
        (OUTER, None, [(OUTER,)]),
        ("i", "i % 2", [(CLEAR, 1), (CLEAR, 3)]),
        ("@3", "i == 1", [(INNER, 1)]),
        ("test:8", "i > 0 and T[i - 1] > 20", [(KEEP, 3)]),
        (KEEP, "T[2] > 0", [(KEEP, 3)]),  # What has no value yet is not true.
        (KEEP, "B[i - 1] > 99", [(KEEP, 0)]),  # A condition that fails stops the run.
    ],
)
def test_breakpoints(session, where, condition, stops):
    session.break_at(where, condition)
    assert [place(session.resume()) for _ in stops] == stops
    assert session.resume().is_end


def test_blocks_and_memlets_of_a_file_take_breakpoints():
    program = files.load(EXAMPLES / "gemm_loops" / "docc.json")
    block = next(block for block in every(Block, program.body) if block.operations)
    tasklet, memlet = next(
        (each, ref.memlet) for each in every(Tasklet, program.body) for ref in refs(each.value) if ref.memlet
    )
    for element_id, statement in ((block.id, block.operations[0]), (memlet, tasklet)):
        with Session(program, sample(program, _s0=2, _s1=3, _s2=2)) as session:
            session.break_at(element_id)
            assert session.resume().element_id == statement.id


@pytest.mark.parametrize(
    ("part", "condition", "messages"),
    [
        ("T[1:3]", None, ["T[1] = 12.0", "T[2] = 21.0"]),
        ("s", "s > 20", ["s = 21.0, was 13.0", "s = 30.0, was 19.0"]),
        ("B", None, ["B[0] = 6.0, was 0.0; 4 elements were written"]),
        ("B[2]", None, ["B[2] = 42.0, was 0.0"]),
        ("i", "i == 2", ["i = 2, was 1"]),
    ],
)
def test_watchpoints(session, part, condition, messages):
    session.watch(part, condition)
    assert [session.resume().message for _ in messages] == [f"watchpoint 1: {message}" for message in messages]
    assert session.resume().is_end


def test_expressions(session):
    assert session.evaluate("T") == "-- (T has no value here)"
    session.break_at(KEEP, "i == 2")
    session.resume()
    expected = {
        "-7 // i + N": "0",
        "A[i, 1:]": "[7. 8.]",
        "A[-1]": "[ 9. 10. 11.]",
        "A[::-2, 0]": "[9. 3.]",
        "T": "[3 12 -- --]",
        "T[0:3] - A[:3, 1]": "[2 8 --]",
        "sum(T) / max(A[0] + 1)": "5.0",
        "any(A > 10) and not all(P > 5)": "True",
        "P": "[5 6 7]",
        "A.view(1, [4], [3])[1:3]": "[4. 7.]",
    }
    assert {text: session.evaluate(text) for text in expected} == expected
    assert {each.name: each.text for each in session.variables()}["T"] == "3 to 12, 2 unwritten"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("__import__('os').system('true')", "not supported"),
        ("A.shape", "has no A.shape"),
        ("A[", "cannot parse"),
        ("AA[0]", "did you mean A?"),
        ("A[0, 0, 0]", "has 2 dimensions"),
        ("N[0]", "has 0 dimensions"),
        ("A[0.5, 0]", "must be one integer"),
        ("B[P]", "must be one integer"),
        ("A[4]", "out of bounds"),
        ("A[N - 5]", "is -1"),
        ("A[::0]", "is 0"),
        ("A[0] + B", r"\(3,\) and \(4,\) differ"),
        ("N // 0", "divided by zero"),
        ("int8(A & 1)", "A & 1 needs integers"),
    ],
)
def test_bad_expressions(session, text, message):
    with pytest.raises(BadArgument, match=message):
        session.evaluate(text)


def test_what_cannot_be_hit_is_refused(session):
    for attempt, message in (
        (lambda: session.break_at(99), "no element 99"),
        (lambda: session.break_at("test:99"), "no element comes from"),
        (lambda: session.break_at(KEEP, "j == 1"), "outside its loop"),
        (lambda: session.watch("A"), "never writes A"),
        (lambda: session.watch("B[9]"), "out of bounds"),
        (lambda: session.watch("s + 1"), "no container"),
    ):
        with pytest.raises(BadArgument, match=message):
            attempt()
    assert not session.points


def test_an_endless_run_is_interrupted_and_closed():
    threads = threading.active_count()
    with Session(parse("def f(A: int64[1]):\n    while A[0] >= 0: A[0] += 1"), {"A": np.zeros(1, int)}) as session:
        assert session.resume(seconds=0.01).reason == "interrupt"
    assert threading.active_count() == threads


def test_queues_are_shown():
    program = parse('def f(A: int64[2]):\n    S: array(int64[1], storage="stream")\n    push(S[0], A[0:2])')
    with Session(program, {"A": np.array([4, 5])}) as session:
        session.resume()
        assert session.evaluate("S") == "S[0]: [4, 5]"


@pytest.mark.parametrize("file", ["softmax/dace2.sdfg", "atax/docc.json", "nbody/dace2.sdfg"])
def test_a_sound_program_runs_through_with_its_own_results(file):
    program = files.load(EXAMPLES / file)
    sizes = [name for name in program.arguments if not program.containers[name].shape]
    arguments = sample(program, **{name: 3 for name in sizes if program.containers[name].dtype.is_integer})
    with Session(program, arguments) as session:
        assert session.resume().reason == "finished"
        found = {name: session.value(name).data for name in program.arguments}
    assert_same(found, run(program, **arguments))


def test_a_watched_element_outside_a_transient_is_reported_once(session):
    session.watch("T[9]")
    assert "T[9] is out of bounds" in session.resume().message
    assert session.resume().reason == "finished"


def test_a_view_too_large_for_the_memory_is_refused(session):
    with pytest.raises(BadArgument, match="too many elements"):
        session.evaluate(f"B.view(0, [{2**56}], [0])[0:{2**56}]")


def test_integers_keep_their_digits_beside_unwritten_elements():
    with Session(
        parse("def f(B: int64[1]):\n T: int64[2]\n T[0] = 12345678\n B[0] = T[0]"), {"B": np.zeros(1, int)}
    ) as run:
        run.step()
        assert run.evaluate("T") == "[12345678 --]"
        assert [each.text for each in run.variables()] == ["0", "12345678, 1 unwritten"]
