import pytest

import sdfgtool
from support import EXAMPLES, parse, shown
from transforming import assert_refused, assert_rewrites, transformed

EXCHANGE = """
def f(u: float64[N + 4, M + 2], v: float64[N + 4, M + 2], s: float64[1]):
    r: int64[4]
    mpi.recv(u[0:2, 1:M + 1], 0, 0, r[0])
    mpi.recv(u[2:N + 2, M + 1], 0, 1, r[1])
    mpi.send(u[N:N + 2, 1:M + 1], 0, 0, r[2])
    mpi.send(u[2:N + 2, 1], 0, 1, r[3])
    mpi.wait(r)
"""
NEST = "    for i in range(2, N + 2):\n        for j in range(1, M + 1):\n            {}\n"


def test_the_interior_goes_ahead_of_the_wait_and_the_edges_follow_it():
    text = EXCHANGE + "    c = s[0]\n" + NEST.format("v[i, j] += c * u[i - 2, j] + u[i + 2, j] + u[i, j + 1]")
    lines = shown(assert_rewrites(text, "OverlapExchange i")).splitlines()[5:]
    assert [line.strip().split("(r[")[0] for line in lines if "v[" not in line] == [
        "c = s[0]",
        "for i in range(4, N + 2):",
        "for j in range(1, M):",
        "mpi.wait",
        "for i0 in range(2, min(4, N + 2)):",
        "for j in range(1, M + 1):",
        "for i1 in range(4, N + 2):",
        "for j in range(max(1, M), M + 1):",
    ]


def test_what_is_being_sent_is_written_after_the_wait():
    after = shown(assert_rewrites(EXCHANGE + NEST.format("u[i, j] = v[i, j]"), "OverlapExchange i"))
    assert "for i in range(2, N):\n    for j in range(2, M + 1):" in after


def test_a_sum_may_be_split_once_its_order_is_free():
    text = EXCHANGE + NEST.format("s[0] += u[i - 1, j]")
    assert_refused(text, "OverlapExchange i", because="must keep their order")
    assert_rewrites(text, "Parallelize", "OverlapExchange i")


@pytest.mark.parametrize(
    ("text", "because"),
    [
        (EXCHANGE + NEST.format("v[i, j] = u[0, j]"), "u.0, j. may touch u.0:2, 1:M . 1., which is being received"),
        (EXCHANGE + NEST.format("v[i, j] = u[(i * i) % 3, j]"), "may touch"),
        (EXCHANGE + NEST.format("v[i, j] = v[i - 1, j] + u[i - 1, j]"), "must keep their order"),
        (EXCHANGE + NEST.replace("range", "map_range").format("v[i, j] = v[i - 1, j] + u[i - 1, j]"), "their order"),
        (EXCHANGE + "    s[0] = u[0, 1]\n" + NEST.format("v[i, j] = s[0]"), "uses u, so it must stay behind"),
        (EXCHANGE + "    mpi.barrier()\n" + NEST.format("v[i, j] = u[i, j]"), "does not follow an mpi.wait"),
        (EXCHANGE.replace("(r)", "(r, r[0])") + NEST.format("v[i, j] = r[0]"), "uses r"),
    ],
)
def test_refusals(text, because):
    assert_refused(text, "OverlapExchange i", because=because)


def test_it_follows_the_optimizer():
    optimized = sdfgtool.load(EXAMPLES / "heat_mpi" / "heat.sdfg.py").optimize()
    assert "range(2, N" in shown(transformed(parse(str(optimized)), "OverlapExchange i"))
