"""Measures what a checked call with five small arrays costs, beside Numba's call of the same function.

Each side runs in a process of its own, and the two take turns.
"""

import argparse
import json
import subprocess
import sys
import tempfile
import timeit
from itertools import cycle
from pathlib import Path

import numpy as np

PROGRAMS = """
def plain(a: float64[N], b: float64[N], c: float64[N], d: float64[N], e: float64[N], x: float64):
    for i in range(N):
        e[i] = a[i] + x * b[i] + c[i] * d[i]
---
def nested(a: float64[N, M], b: float64[N, M], c: float64[N, M], d: float64[N, M], e: float64[N, M], steps: int64):
    for t in range(steps):
        for i in range(N):
            for j in range(M):
                e[i, j] += a[i, j] * b[i, j] + c[i, j] * d[i, j]
---
def element(a: float64[N], b: float64[N], c: float64[N], d: float64[N], e: float64[N], k: int64):
    e[k] = a[k] * b[k] + c[k] * d[k]
---
def returning(a: float64[N], b: float64[N], c: float64[N], d: float64[N], e: float64[N], __return: float64[N]):
    for i in range(N):
        __return[i] = a[i] * b[i] + c[i] * d[i] + e[i]
"""
ONE, TWO = (8,), (2, 4)
CASES = {
    "by position": ("plain", ONE, "f(a, b, c, d, e, 2.0)"),
    "by name": ("plain", ONE, "f(a=a, b=b, c=c, d=d, e=e, x=2.0)"),
    "with a time loop": ("nested", TWO, "f(a, b, c, d, e, 1)"),
    "a new index each time": ("element", (100_000,), "f(a, b, c, d, e, next(indices))"),
    "returning an array": ("returning", ONE, "f(a, b, c, d, e)"),
}
CALLS, ROUNDS, MOST_MICROSECONDS, MOST_TIMES_NUMBA = 20_000, 2, 5, 3


def plain(a, b, c, d, e, x):
    for i in range(len(e)):
        e[i] = a[i] + x * b[i] + c[i] * d[i]


def nested(a, b, c, d, e, steps):
    for _ in range(steps):
        for i in range(e.shape[0]):
            for j in range(e.shape[1]):
                e[i, j] += a[i, j] * b[i, j] + c[i, j] * d[i, j]


def element(a, b, c, d, e, k):
    e[k] = a[k] * b[k] + c[k] * d[k]


def returning(a, b, c, d, e):
    result = np.empty(len(e))
    for i in range(len(e)):
        result[i] = a[i] * b[i] + c[i] * d[i] + e[i]
    return result


def function_of(side, name, folder):
    if side == "numba":
        import numba

        return numba.njit(globals()[name])
    import sdfgtool

    return sdfgtool.load_built(folder / name)


def measure(side, folder):
    """For each case: the median microseconds, and a checksum of the first call."""
    figures = {}
    for title, (name, shape, statement) in CASES.items():
        arrays = dict(zip("abcde", np.random.default_rng(0).random((5, *shape)), strict=True))
        names = {"f": function_of(side, name, folder), "indices": cycle(range(shape[0])), **arrays}
        returned = eval(statement, names)
        checksum = (arrays["e"] if returned is None else returned).sum()
        figures[title] = np.median(timeit.repeat(statement, globals=names, number=CALLS)) / CALLS * 1e6, checksum
    return figures


def compare(numba_python):
    import sdfgtool
    from peers import python_for

    pythons = {"sdfgtool": sys.executable, "numba": numba_python or python_for("numba")}
    rounds = {side: [] for side in pythons}
    with tempfile.TemporaryDirectory() as folder:
        for program in map(sdfgtool.loads, PROGRAMS.split("---")):
            program.optimize().build(Path(folder, program.name))
        for side in [*pythons] * ROUNDS:
            command = [pythons[side], __file__, "--side", side, "--folder", folder]
            rounds[side].append(json.loads(subprocess.check_output(command)))
    print(f"{'µs for a call':<24}{'sdfgtool':>10}{'Numba':>8}{'ratio':>7}")
    for title in CASES:
        (ours, own_sum), (theirs, their_sum) = (min(each[title] for each in rounds[side]) for side in pythons)
        assert np.isclose(own_sum, their_sum), title
        verdict = "met" if ours < MOST_MICROSECONDS or ours <= MOST_TIMES_NUMBA * theirs else "MISSED"
        print(f"{title:<24}{ours:>10.2f}{theirs:>8.2f}{ours / theirs:>7.1f}  {verdict}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--numba-python", help="a Python that has Numba; by default that of peers.py")
    parser.add_argument("--side", help=argparse.SUPPRESS)
    parser.add_argument("--folder", type=Path, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.side:
        print(json.dumps(measure(options.side, options.folder)))
    else:
        compare(options.numba_python)
