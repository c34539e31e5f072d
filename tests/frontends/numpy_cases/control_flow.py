"""Loops, branches, helpers and Python's own containers."""

# ruff: noqa: B905, C419, RUF005

import math
from collections import namedtuple

import numpy as np

from frontends.numpy_cases import case, refused

SCALE, TABLE, WEIGHTS = 1.5, np.array([3, 1, 2]), [0.25, 0.5, 0.25]
Pair = namedtuple("Pair", "left right")


@case
def loop_variables(a="int64 n"):
    i, count, n = -1, 0, len(a)
    for i in range(n):
        n -= 1
        count += i
        i += 10
    for j in range(2):
        for j in range(3):
            count += j
    return i, count, j


@case
def changing_types(a="float32 N", k="int32 N", u="uint8 N"):
    total, count, best, wrapped, mean = 0, 0, -1, 0, 0
    for i in range(len(a)):
        total += a[i]
        count += k[i]
        wrapped += u[i]
        mean = (mean + i) / 2
        if u[i] > best:
            best = u[i]
    return total, count, int(best), int(wrapped), mean


@case
def short_circuits(a="float64 n", k="int"):
    i = 0
    while i < len(a) and a[i] > -1:
        i += 1
        if i % 2:
            continue
        a[i - 1] = 0
    return i, a[0] if len(a) else np.float64(1), k and 6 // k, k or 2, not k, k in (1, 2, 3)


@case
def while_with_jumps(a="float64 n"):
    i, total = 0, 0.0
    while i + 1 < len(a) * 2:
        i += 1
        if a[i // 2] < 0:
            continue
        if total > 3:
            break
        total += float(a[i // 2])
    return i, total


def clamp(x, low=0.0, *, high=SCALE):
    if x < low:
        return low
    return high if x > high else x


def find(a, wanted):
    for i in range(a.shape[0]):
        for j in range(a.shape[1]):
            if a[i, j] > wanted:
                return i, j
    return -1, -1


def bump(a, *steps):
    for step in steps:
        a += step
    a = a * 2
    return Pair.__name__ and a


@case
def helpers(a="float64 N M", x="float"):
    return clamp(x), clamp(x, high=0.5, low=-1.0), find(a, x), a[0, 0] + bump(a[0], 1, x), a * SCALE + TABLE[0]


@case
def iterating(a="float64 n", b="int32 m"):
    total = 0.0
    for i, (x, y) in enumerate(zip(a, b), 1):
        total += i * float(x) * int(y)
    for i in reversed(range(1, len(a), 2)):
        total = 2 * total + i
    for di, dj in ((0, 1), (-1, 2)):
        total += di * dj
    return total


@case
def awkward_names(E="float64 n", pi="int", inf="float", int64="float64 n", größe="int", _="float"):
    for S in range(pi):
        beta = gamma = S
        E[: beta + größe] += inf + np.inf * (gamma > 99 and _) if S > 99 else int64.sum()
    return np.zeros(abs(pi) + 1)[:größe] + math.pi


@case
def jumps_out_of_branches(a="float64 n", k="int"):
    for i in range(len(a)):
        if a[i] > 1:
            found = -i
            break
        if a[i] < 0:
            found = 1
            if i > k:
                found = 2
            if a[i] < -1:
                break
        found = 3 * i
    return found if len(a) else 0, np.round(a, 1), np.zeros(min(len(a), abs(k)))


@case
def short_lists(a="float64 3 3"):
    total = sum(a[at, at] for at in range(len(a)) if at != 1)
    for at in range(3):
        total += WEIGHTS[at] * a[0, at]
    return total, np.zeros((2,) * 2 + a.shape[:1]) + [1, 2, 3], np.cross(a, a[0]), any([x > 0 for x in a[0]])


@case
def rarer_statements(a="float64 n m"):
    for i, j in np.ndindex(a.shape):
        a[i, j] += i - j
    for row in a:
        if (total := row.sum()) > 1:
            break
    else:
        total = np.float64(-1)
    with np.errstate(divide="ignore"):
        return 1 / total


@refused("the function reached `raise ValueError")
def raising(a="float64 3", b="float64 2"):
    if a.shape != b.shape:
        raise ValueError("lengths differ")  # here


@refused("a list of a length that is computed")
def comprehension(a="float64 N"):
    return [2 * x for x in a[a > 0]]  # here


def countdown(n):
    return countdown(n - 1) if n > 0 else 0  # here


@refused("recursion")
def recursing(n="int"):
    return countdown(n)
