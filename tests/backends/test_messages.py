"""MPI on one rank: what the routines mean, and what keeps steps from their buffers."""

import random

import numpy as np
import pytest
from messaging import every_routine, expected_on, given_to, needs_mpi

from sdfgtool.backends.mpi import special_numbers
from sdfgtool.errors import InvalidProgram, Refused, RunFailed, Unsupported
from sdfgtool.formats import files
from sdfgtool.transforms.catalog import BUILT_IN, describe_step
from sdfgtool.transforms.step import Context
from support import EXAMPLES, assert_same, parse, run, sample, shown

HEAT = (EXAMPLES / "heat_mpi" / "heat.sdfg.py").read_text()


def program_with(*lines):
    return parse("\n    ".join(["def f(A: float64[4, 4], B: float64[4], k: int64):", "r: int64[4]", *lines]))


@pytest.mark.parametrize("form", ["native", "text"])
def test_every_routine_in_the_interpreter(form):
    program = files.read(files.write(parse(every_routine(1)), form), "again")
    assert_same(run(program, **given_to(0, 1)), expected_on(0, 1))


def test_messages_go_to_dace_and_come_back():
    program = parse(HEAT)
    inputs = sample(program, N=3, M=5, rounds=2)
    assert_same(run(files.read(files.write(program, "dace"), "again"), **inputs), run(program, **inputs))


def test_a_receive_is_written_at_its_wait_and_a_send_is_read_at_once():
    lines = "mpi.recv(B, 0, 0, r[0])", "mpi.send(A[0, :], 0, 0, r[1])", "A[0, :] = B[:]", "mpi.wait(r[0:2])"
    after = run(program_with(*lines), A=np.ones((4, 4)), B=np.zeros(4), k=0)
    assert after["A"][0].tolist() == [0] * 4
    assert after["B"].tolist() == [1] * 4


@pytest.mark.parametrize(
    ("lines", "waits"),
    [
        (
            ["mpi.recv(A[0, :], 0, 0, r[0])", "mpi.send(B, 0, 0, r[1])", "mpi.wait(r[1])", "mpi.wait(r)"],
            ["r[1], sent=[B[0:4]]", "r[0:4], received=[A[0, 0:4]]"],
        ),
        (["for i in range(4):", "    mpi.recv(A[i, 1], 0, i, r[i])", "mpi.wait(r)"], ["r[0:4], received=[A[0:4, 1]]"]),
        (["m = k", "mpi.recv(A[0, m], 0, 0, r[0])", "m = 0", "mpi.wait(r)"], ["r[0:4], received=[A[0, 0:4]]"]),
        (["q: int64", "mpi.recv(B, 0, 0, q)", "r[k] = q", "mpi.wait(r[2])"], ["r[2], received=[B[0:4]]"]),
        (
            ["r[:] = 0", "for i in range(4):", "    mpi.wait(r)", "    mpi.recv(B, 0, 0, r[0])", "mpi.wait(r)"],
            ["r[0:4], received=[B[0:4]]"] * 2,
        ),
        (
            [
                "while k:",
                "    mpi.recv(B, 0, 0, r[0])",
                "    if k > 1:",
                "        break",
                "    mpi.wait(r)",
                "mpi.wait(r)",
            ],
            ["r[0:4], received=[B[0:4]]"] * 2,
        ),
    ],
)
def test_a_wait_lists_the_buffers_that_may_be_under_way(lines, waits):
    found = [line.strip() for line in shown(program_with(*lines)).splitlines() if "mpi.wait" in line]
    assert found == [f"mpi.wait({each})" for each in waits]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("mpi.sned(B, 0, 0)", "unknown routine mpi.sned; did you mean send"),
        ("mpi.send(B, dest=0)", "mpi.send needs its operand tag"),
        ("mpi.send(B, 0, 0, source=1)", "no further operand source"),
        ("mpi.send(B, 0.5, 0)", "dest must be an integer"),
        ("mpi.recv(B, 0, 0, B[0])", "request must be an int64"),
        ("mpi.allreduce(B, r)", "is float64, but r.0:4. is int64"),
        ("mpi.allreduce(B, B, op='bor')", "MPI has no bor of float64"),
        ("mpi.grid(r[0], [2, 2], [1])", "2 dims but 1 keep"),
    ],
)
def test_a_wrong_call_is_named(line, message):
    with pytest.raises(InvalidProgram, match=message):
        program_with(line)


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        (["mpi.recv(B, 0, 0)"], "would wait forever"),
        (["mpi.send(B, 1, 0)"], "the dest is 1, but the interpreter has only the rank 0"),
        (["mpi.send(A, 0, 0)", "mpi.recv(B, 0, 0)"], "B has room for 4 of float64, not 16"),
        (["mpi.allgather(B, A)"], "not 4 and 16"),
        (["r[:] = 99", "mpi.wait(r)"], "99 is not a request"),
    ],
)
def test_the_interpreter_finds_what_would_hang_or_fail(lines, message):
    with pytest.raises(RunFailed, match=message):
        run(program_with(*lines), A=np.ones((4, 4)), B=np.zeros(4), k=0)


@needs_mpi
def test_no_rank_sends_nothing():
    lines = "mpi.send(A, k, 0)", "mpi.recv(B, k, 0)"
    assert not run(program_with(*lines), A=np.ones((4, 4)), B=np.zeros(4), k=special_numbers().no_rank)["B"].any()


def test_made_up_arguments_send_to_the_only_rank():
    assert sample(program_with("mpi.send(B, k - 3, 0)", "mpi.recv(B, k - 3, 0)"))["k"] == 3


def test_dace_cannot_zero_a_request():
    with pytest.raises(Unsupported, match="computes with the request r"):
        files.write(program_with("r[:] = 0", "mpi.wait(r)"), "dace")


STAGED = """
def f(u: float64[N + 2], w: float64[N], rounds: int64):
    r: int64[2]
    edge: float64[1]
    halo: float64[1]
    t: float64[N]
    for n in range(rounds):
        edge[0] = u[N] + n
        mpi.recv(halo, 0, 0, r[0])
        mpi.send(edge, 0, 0, r[1])
        for i in map_range(N):
            t[i] = u[i + 1] * 0.5
        mpi.wait(r)
        u[0] = halo[0]
        for j in map_range(N):
            w[j] = t[j] + u[j]
        for m in map_range(N):
            u[m + 1] = w[m]
"""


@pytest.mark.long
@pytest.mark.parametrize("text", [HEAT, STAGED])
def test_no_chain_of_steps_changes_what_messages_carry(text):
    program, seeds, applied = parse(text), random.Random(0), set()
    inputs = sample(program, N=5, rounds=2, **({"M": 6} if text is HEAT else {}))
    expected, names = run(program, **inputs), [name for name in BUILT_IN if "gpu" not in BUILT_IN[name]]
    for _ in range(4):
        context = Context(program)
        for name in seeds.sample(names, len(names)):
            steps = list(describe_step(name).step.candidates(context))
            try:
                changed = seeds.choice(steps).apply(context).context if steps else context
            except Refused:
                continue
            if len(shown(changed.program)) < 3 * len(text):
                context, applied = changed, applied | {name} if steps else applied
                assert_same(run(context.program, **inputs), expected)
    assert len(applied) > 10
