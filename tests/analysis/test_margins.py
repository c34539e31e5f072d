"""Margins clear only accesses that stay inside, and ranges hold only arguments that pass. A loop in Python decides."""

import os
import random
from itertools import product

import pytest

from sdfgtool.analysis.accesses import collect
from sdfgtool.analysis.margins import Margins
from sdfgtool.errors import InvalidProgram
from support import parse

NESTS, SEED = int(os.environ.get("NESTS", 60)), int(os.environ.get("SEED", 0))
VALUES = range(-3, 9)


class Probe:
    """An array that notes whether it was left."""

    def __init__(self, length):
        self.length, self.is_left = length, False

    def __setitem__(self, index, _):
        self.is_left |= not 0 <= index < self.length


def random_text(draw):
    def term(*names):
        one, other, number = draw.choice(names), draw.choice(names), draw.randrange(3)
        forms = [
            one,
            one,
            f"{one} + {number}",
            f"{one} - {number}",
            f"{one} + {other}",
            f"{one} - {other}",
            str(number),
        ]
        return draw.choice([*forms, f"2 * {one}", f"{one} // 2", f"min({one}, {other})", f"max({one}, {number})"])

    inner = draw.choice([f"{term('i', 'a')}, {term('i', 'N', 'b')}", f"{term('i', 'b')}, {draw.randrange(-1, 2)}, -1"])
    guard = draw.choice(
        ["True", f"{term('i', 'j')} {draw.choice(['<', '<=', '>', '>=', '==', '!='])} {term('a', 'N')}"]
    )
    return f"""
    for i in range({draw.choice(["0", "1", "a"])}, {term("N", "N", "b")}, {draw.choice((1, 2))}):
        for j in range({inner}):
            if {guard}:
                A[{term("i", "j", "j", "a")}] = 1
    """


def test_random_nests():
    draw, cleared, widened = random.Random(SEED), 0, 0
    for _ in range(NESTS):
        body, length, plain = random_text(draw), draw.randrange(3, 8), {}
        try:
            program = parse(f"def f(A: int8[{draw.choice(('N', '...'))}], N: int64, a: int64, b: int64):{body}")
        except InvalidProgram:  # It is always outside.
            continue
        exec(f"def f(A, N, a, b):{body}", plain)
        leaving = set()
        for pair in product(VALUES, repeat=2):
            plain["f"](probe := Probe(length), length, *pair)
            leaving |= {pair} if probe.is_left else set()
        margins = Margins(collect(program, arrays_only=True))
        for a, b in draw.sample(sorted(product(VALUES, repeat=2)), 8):
            values = {"N": length, "a": a, "b": b}, {"A": length}
            if not margins.doubtful(*values).all:
                assert (a, b) not in leaving, (body, values)
                cleared += 1
            if (a, b) not in leaving:
                ranges = {"a": (a, a), "b": (b, b)} | margins.narrow(dict.fromkeys("ab", (-3, 8)), *values)
                box = set(product(*(range(low, high + 1) for low, high in ranges.values())))
                assert (a, b) in box and not box & leaving, (body, values, ranges)
                widened += len(box) > 1
    assert min(cleared, widened) > NESTS


@pytest.mark.parametrize(
    "body",
    [
        "for i in range(N):\n  for j in range(i): A[i - j] = 1",
        "for i in range(N):\n  if i > 0 and i < N - 1: A[i - 1] = A[i + 1]",
        "for t in range(0, N, 32):\n  for i in range(t, min(t + 32, N)): A[i] = 1",
    ],
)
def test_usual_nests_need_no_isl(body):
    margins = Margins(collect(parse(f"def f(A: int8[N]):\n {body}"), arrays_only=True))
    assert not margins.doubtful({"N": 100}, {}).all
