"""Reductions by accumulators, by private copies and by atomics, on real threads."""

import numpy as np
import pytest

from sdfgtool.backends.interface import compiling_backend
from support import assert_same, parse, run, shown

UPDATES = [
    ("float64", "{0} + {1}"),
    ("float32", "{0} - {1}"),
    ("int8", "{1} + {0}"),
    ("float64", "{0} * {1}"),
    ("uint64", "{0} * {1}"),
    ("float32", "max({0}, {1})"),
    ("float64", "min({0}, {1})"),
    ("float64", "fmax({1}, {0})"),
    ("float32", "fmin({0}, {1})"),
    ("int64", "max({1}, {0})"),
    ("uint16", "min({0}, {1})"),
    ("int32", "{0} & {1}"),
    ("uint8", "{0} | {1}"),
    ("int64", "{0} ^ {1}"),
    ("bool", "{0} and {1}"),
    ("bool", "{0} or {1}"),
]


def source(program):
    return compiling_backend("cpu").generate(program).source


def values(dtype, update, length):
    """Exact in any order, and with NaN and infinity where the operator has a rule for them."""
    rng = np.random.default_rng(0)
    if dtype == "bool":
        return (np.arange(length) == 5) == ("or" in update)
    if not dtype.startswith("float"):
        return (rng.integers(-100, 100, length) | 1).astype(dtype)
    if "(" not in update:
        return rng.choice([0.5, 2, -1], length).astype(dtype)
    numbers = rng.normal(-3 if "max" in update else 3, 1, length)
    numbers[::7], numbers[3::11] = np.nan, -np.inf if "max" in update else np.inf
    return numbers.astype(dtype)


@pytest.mark.parametrize(
    ("extent", "subscript", "means"),
    [("3", "1", "_parts: "), ("3", "bins[i]", "_copies: "), ("...", "bins[i]", "atomic(")],
    ids=["accumulators", "copies", "atomics"],
)
def test_every_operator(compiler, extent, subscript, means):
    header = "".join(f", X{at}: {dtype}[N], R{at}: {dtype}[{extent}]" for at, (dtype, _) in enumerate(UPDATES))
    into = ", ".join(f"R{at}" for at in range(len(UPDATES)))
    lines = [f"def f(bins: int32[N]{header}):", f'    for i in reduce_range(N, into=[{into}], schedule="parallel"):']
    for at, (_, update) in enumerate(UPDATES):
        lines.append(f"        R{at}[{subscript}] = {update.format(f'R{at}[{subscript}]', f'X{at}[i]')}")
    program = parse("\n".join(lines))
    assert shown(compiling_backend("cpu").lower(program, "share")).count(means) == len(UPDATES)
    for length in (0, 1, 203):
        given = {"bins": np.arange(length, dtype="int32") % 3}
        for at, (dtype, update) in enumerate(UPDATES):
            start = [-7, -5, np.nan] if dtype.startswith("float") else [0, "or" not in update and 3, -5]
            given |= {f"X{at}": values(dtype, update, length), f"R{at}": np.array(start).astype(dtype)}
        assert_same(run(program, "cpu", **given), run(program, **given))


def test_nested_and_conditional_reductions(compiler):
    program = parse("""
        def f(A: float64[N, M], r: float64[6], S: float64[N], T: float64[M], P: float64[...], far: int64):
            for i in reduce_range(N, into=[r, P], schedule="parallel"):
                for j in reduce_range(M, into=[r, P], schedule="vector"):
                    r[0] += A[i, j]
                    r[1] = max(max(r[1], A[i, j]), 0.25 * A[i, j])
                    if A[i, j] > 0.5:
                        r[2] -= 1
                    if A[i, j] > 2:
                        P[far] -= 1
            for i in reduce_range(N, into=[T, P], schedule="parallel"):
                s = 0.0
                for j in reduce_range(M, into=[s, T, P], schedule="vector"):
                    s += A[i, j]
                    T[i % M] = min(T[i % M], A[i, j])
                    P[i % 2] += A[i, j]
                S[i] = s
            first_row = 0.0
            for i in map_range(N, schedule="parallel"):
                for j in reduce_range(M, into=[first_row], schedule="vector"):
                    if i == 0:
                        first_row += A[i, j]
            r[3] = first_row
            for i in range(N):
                for j in reduce_range(M, into=[r], schedule="parallel"):
                    r[4] += A[i, j]
                r[5] += r[4]
    """)
    assert source(program).count("= sdfg::share(") == 5  # One merges the copies of an array.
    for rows, columns in ((0, 3), (1, 1), (9, 37)):
        rng = np.random.default_rng(1)
        given = {"A": rng.random((rows, columns)), "r": rng.random(6), "S": np.zeros(rows), "T": np.ones(columns)}
        given |= {"P": np.ones(2), "far": 2**40}
        assert_same(run(program, "cpu", **given), run(program, **given))


def test_no_update_is_lost(compiler):
    program = parse("""
        def f(H: int64[N + 1], P: int64[...], idx: int32[N], counts: int64[2]):
            for i in reduce_range(N, into=[H], schedule="parallel"):
                H[i] += 1
                H[i + 1] += 1
            for i in reduce_range(N, into=[P], schedule="parallel"):
                P[idx[i]] += 1
            for i in map_range(N, schedule="parallel"):
                if idx[i] > 0:
                    counts[0] += 1
    """)
    size = 300_000
    idx = np.arange(size, dtype="int32") % 2
    found = run(program, "cpu", H=np.zeros(size + 1, int), P=np.zeros(2, int), idx=idx, counts=np.zeros(2, int))
    assert found["H"].tolist() == [1, *[2] * (size - 1), 1]
    assert found["P"].tolist() == [size // 2] * 2
    assert found["counts"][0] == size // 2
    assert "counts_parts[" in source(program)


@pytest.mark.parametrize(
    "body",
    [
        "A[i] = A[i - 1] + A[i]",
        "A[0] = A[i]",
        "A[0] += 1; B[i] = A[0]",
        "A[0] = max(B[i], A[0])",
        "k[0] += B[i]",
        "A[0] += B[i]; A[0] *= 2",
        "if B[i] > 0: A[0] = i",
        "if B[i] > 0: t = B[i]\n        if B[i] > 0: A[i] = t",
        "if B[i] > 0: break",
    ],
)
def test_a_map_whose_iterations_conflict_runs_in_order(body):
    header = 'def f(A: float64[N], B: float64[N], k: int64[1]):\n    for i in map_range(1, N, schedule="parallel"):'
    code = source(parse(f"{header}\n        {body}"))
    assert "// Runs in order" in code
    assert "= sdfg::share(" not in code
