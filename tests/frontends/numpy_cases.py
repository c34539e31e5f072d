"""Functions on which DaCe's front end alone differs from NumPy, or would be likely to.

A default describes an argument: a type and a shape, where a letter is a size that each trial draws anew.
"""

# ruff: noqa: B007, B905

import math
from collections import namedtuple

import numpy as np

CASES, REFUSED = [], []
SCALE, TABLE, Pair = 1.5, np.array([3, 1, 2]), namedtuple("Pair", "left right")


def case(function):
    CASES.append(function)
    return function


def refused(message):
    return lambda function: REFUSED.append((function, message))


@case
def integer_division(a="int32 n", b="int32 n", k="int"):
    return a / b, a // b, a % b, np.fmod(a, b), a // 3, a % -3, -7 // (abs(k) + 1), k % 5, k / 2, k // -2


@case
def float_division(a="float64 n", b="float64 n", c="float32 n"):
    return a // b, a % b, np.fmod(a, b), c % 0.1, 1.0 // c, divmod(a, 0.3)


@case
def extremes_with_nan(a="special n m", b="special m"):
    return np.maximum(a, b), np.minimum(b, a), np.maximum(a, 0), np.minimum(0.5, a), np.fmax(a, b), np.clip(a, -1, 1)


@case
def reductions_with_nan(a="special N M"):
    return a.max(), np.min(a, axis=0), a.max(1, keepdims=True), a.argmax(), np.argmin(a, axis=1), np.sign(a)


@case
def pythons_extremes(a="special N", x="float"):
    return float(max(a[0], x)), float(max(x, a[0])), min(a[-1], a[0], a[0] * 2), min(len(a), 2)


@case
def promotion(a="float32 n", i="int32 n", u="uint8 n", x="float", s="float64", k="int"):
    return a * 0.1, a * x, a * s, a + i, a * k, i * x, u + 200, u * i, -u, u / u, np.sqrt(u), i + np.int64(1), i < 2**40


@case
def truth_values(p="bool n", q="bool n", x="float", y="float"):
    return p + q, p * q, ~p, p ^ q, p.sum(), p * 2.0, (x > 0) + (y > 0), -(x > y), p.any(), np.all(q), np.mean(p | True)


@case
def overflow_and_powers(a="int8 n", b="int64 n", k="int"):
    return (
        a * a * a // 2,
        a**3,
        b**2,
        2 ** abs(b % 5),
        np.sum(a * a),
        a.prod(),
        k**2,
        2.0**k,
        abs(b) ** 0.5,
        a << (b % 70).astype(np.int8),
    )


@case
def shifts(a="int32 n", b="int32 n", k="int"):
    return a << b, a >> b, a >> 2, k >> 1, k << 3, k & 6, ~k, 1 << abs(k)


@case
def roots_in_conditions(a="float64 N", k="int"):
    count = 0
    for i in range(len(a)):
        if a[i] > 0 and np.sqrt(a[i]) > 1 and a[i] ** (1 / 2) < 2:
            count += 1
    return count, math.sqrt(abs(k)), abs(k) ** 0.5, math.pi / (abs(k) + 1), np.exp(k), 0 < k < 3


@case
def rounding(a="float64 N"):
    half = np.floor(a * 4) / 2
    return (
        np.rint(half),
        np.round(half),
        round(half[0]),
        int(a[0]),
        math.floor(a[0]),
        math.ceil(a[0]),
        a.astype(np.int32),
    )


@case
def negative_indices(u="float64 N", at="int64 M"):
    out = np.zeros_like(u)
    for i in range(len(u)):
        out[i] = u[i - 1] + u[-i] + u[-1 - i]
    for j in range(len(at)):
        out[at[j] % (2 * len(u)) - len(u)] += j
    return out


@case
def loops_from_data(u="float64 7", ends="int32 2"):
    total = 0.0
    for p in range(ends[0] % 5 - 3, ends[1] % 5):
        total = 2 * total + u[p]
    return float(total)


@case
def slices_are_cut(a="float64 n", k="int"):
    return a[:k], a[k:], a[:0], a[2:100], a[-100:3], a[::-1], a[k::-2], a[1::3], a[5:2].sum(), a[:-k].sum(), a[-2:] * 2


@case
def slices_from_data(a="float64 n", b="float64 n", ends="int32 m 2"):
    sums = np.zeros(len(ends))
    for i in range(len(ends)):
        low, high = ends[i, 0] % 9 - 4, ends[i, 1] % 9 - 2
        sums[i] = np.sum(a[low:high] * b[low:high]) + a[high:low:-1].sum()
    return sums


@case
def blocks(a="float64 n", b="float64 n"):
    for start in range(0, len(a), 3):
        b[start : start + 3] = a[start : start + 3] - a[start : start + 3].sum()


@case
def overlapping_slices(a="float64 n", b="float64 n", c="float64 n n"):
    a[1:] = a[:-1]
    b[1:] += b[:-1]
    a[:] = a[::-1]
    c[:] = c.T
    c += c.T
    b[1:-1] = b[:-2] + b[2:]
    c[:] = c @ c


@case
def rebinding(a="float64 n", b="float64 n"):
    old = a
    a = a + 1
    a *= 2
    b += old
    twin = b
    twin -= 3
    b = b * 2
    return a, b, old


@case
def aliasing_names(a="float64 N"):
    x = a[0] * 2
    y = x
    x += 1
    first = a[0]
    a[0] = 7
    t = a * 2
    u = t
    u[0] = 5
    row = t[1:]
    row *= 3
    a[0], a[-1] = a[-1], a[0]
    return x, y, first, t


@case
def rebinding_in_loops(u="float64 n", steps="int"):
    previous, current = np.zeros_like(u), u.copy()
    for step in range(steps):
        previous[1:] = 2 * current[1:] - previous[1:]
        previous, current = current, previous
    for step in range(3):
        u = u * 0.5 + current
    return u, previous


@case
def swapping_buffers(u="float64 n", v="float64 n", steps="int"):
    total, third = 0, u * 2
    for step in range(steps):
        v[1:-1] = u[:-2] + u[2:] + step
        total += step
        u, v = v, u
    u, v = u + 1, v + 1
    for step in range(1, abs(steps) * 2, 2):
        third += u * step - v
        spare = u
        u = v
        v = third
        third = spare
    return u + 0, v - third, total


@case
def methods_of_ufuncs(a="float64 N M", at="int64 k"):
    np.add.at(a, at % len(a), a[0])
    np.maximum.at(a[:, 0], at * 0, 0.5)
    return np.subtract.outer(a, at), np.triu(a), np.tril(a, -1), np.vstack((a[0], a[-1])), np.hstack([a, a])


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


@case
def broadcasting(a="float64 n m", row="float64 m", one="float64 1", column="float64 n 1"):
    a[:] = a * one + column
    a[:, :1] = row[:1].sum()
    return a + row, column * row, a[:1] + a, a[:, 0:1] - a, a[None].shape, a[..., None, :].ndim


@case
def sizes_that_follow(a="float64 N", k="int"):
    doubled = np.concatenate((a, a[::-1].astype(np.float32)))
    return doubled[::2] + a, np.arange(len(a)) * a, np.ones(abs(k)), np.stack([a, a], axis=-1), np.array([k, 2.5])


@case
def reshaping(a="float64 N 4"):
    a.reshape(-1, 2).sum()
    return a[:, ::2].reshape(-1) * 1, a.T.ravel() + 0, a[::-1].flatten(), a.reshape(len(a), 2, 2).sum(axis=1)


@case
def writing_through_views(a="float64 N M"):
    fresh = np.zeros((len(a), 6))
    fresh.reshape(-1, 3)[:, 1] = 4
    a[0][1:][::2] = 5
    for row in a:
        row -= 1
    return fresh


@case
def writing_transposed(a="float64 N M"):
    a.T[0] += 1
    np.flip(a, 1)[:, 0] *= 2
    np.add(a, 1, out=a)


@case
def returned_views(a="float64 N M"):
    local = a * 2
    return a, a[1:], a.T, a[:, -1], a[0, 0], local, local[::-1, None], None, (len(a), True)


@case
def empty_reductions(a="float64 n m", k="int16 n"):
    return (
        a.sum(),
        a.sum(axis=0),
        np.prod(a, axis=-1),
        k.sum(),
        a @ a.T,
        np.cumsum(k),
        (a > 0).all(axis=1),
        sum(k) + np.int16(0),
    )


@case
def statistics(a="float32 N M", k="int32 N"):
    return a.mean(axis=0), k.mean(), a.var(), np.std(a, axis=1), np.linalg.norm(k), a.sum((0, 1), keepdims=True)


@case
def products(a="float64 n m", b="float32 m k", x="int32 m", c="float64 2 n m"):
    return a @ b, a @ x, x @ b, x @ x, np.dot(a, x), a.T @ a, c @ b, c @ x, np.outer(x, x), a[:, ::-1] @ b[::-1, ::2]


@case
def contractions(a="float64 N N", c="float64 2 N M"):
    return np.einsum("ij,bjk->kbi", a, c), np.einsum("ii", a), np.einsum("bjk->kj", c), np.trace(a)


@case
def solvers(a="float64 N N", b="float64 N"):
    definite = a @ a.T + np.eye(len(a))
    return np.linalg.solve(definite, b), np.linalg.inv(definite), np.linalg.cholesky(definite)


@case
def complex_numbers(z="complex64 n", x="float64 n", w="complex"):
    return z * x, z * w, abs(z), +z.real, np.conj(z) / (z + 9), np.exp(1j * x), z**2, w.imag, z.sum()


@case
def arrays_of_indices(a="float64 N M", at="int64 k"):
    rows = at % (2 * len(a)) - len(a)
    picked = a[rows], a[:, rows * 0], a[rows, -1], a[rows[:, None], rows * 0], a[[0, -1]]
    a[rows] += 1
    a[rows, 0] = at
    return picked


@case
def masks(a="float64 n m", k="int32 n"):
    a[a < 0] = 0
    a[k > 0] += 0.5
    k[k % 2 == 1] = 2.7
    return np.where(a > 1, a, 0), np.where(k, 1, 2.5), np.count_nonzero(a)


@case
def moving_elements(a="float64 n m", k="int"):
    return (
        np.roll(a, k, axis=0),
        np.roll(a, -1, 1),
        np.diff(a),
        np.cumsum(a, 0),
        np.linspace(0, k, len(a)),
        np.eye(2, 3, 1),
    )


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
def squares_of_either_sign(a="float64 30"):
    for i in range(-5, 5):
        if i >= 0:
            a[i * i - 20] += i


@refused("power is complex")
def complex_power(x="float"):
    return (-abs(x)) ** 0.5  # here


@refused("second name from rebinding v in a loop")
def swapping_arguments(u="float64 N", v="float64 N"):
    while u[0] < 9:
        v[:] = u + 1  # here
        u, v = v, u


@refused("second name from reshaping")
def writing_to_a_reshaped_slice(a="float64 N 4"):
    a[:, ::2].reshape(-1)[0] = 1  # here


@refused("second name from rebinding")
def writing_behind_a_choice(a="float64 N", b="float64 N", x="float"):
    chosen = a if x > 0 else b
    a[0] = 1  # here
    return chosen[0]


@refused("selecting by a mask")
def selecting(a="float64 N"):
    return a[a > 0]  # here


@refused("calling np.sort")
def sorting(a="float64 N"):
    b = a + 1
    return np.sort(b)  # here


@refused(r"np.sum with these arguments .*where")
def unknown_keyword(a="float64 N"):
    return np.sum(a, where=a > 0)  # here


@refused(r"shapes \(3,\) and \(2,\) cannot be broadcast")
def unequal_sizes(a="float64 3", b="float64 2"):
    return a + b  # here


@refused("cannot store float64 in an array of int32")
def narrowing_in_place(a="int32 N"):
    a /= 2  # here


@refused("exponent may be negative")
def negative_powers(a="int64 N"):
    return 2 ** int(a[0])  # here


@refused("outgrows 64 bits")
def factorial(a="float64 30"):
    product = 1
    for i in range(1, len(a)):
        product *= i  # here
    return product


@refused("x changes its shape")
def growing(x="float64 N"):
    for step in range(2):  # here
        x = np.concatenate((x, x))
    return x


@refused("the function reached `raise ValueError")
def raising(a="float64 3", b="float64 2"):
    if a.shape != b.shape:
        raise ValueError("lengths differ")  # here


@refused("a comprehension")
def comprehension(a="float64 N"):
    return [2 * x for x in a]  # here


def countdown(n):
    return countdown(n - 1) if n > 0 else 0  # here


@refused("recursion")
def recursing(n="int"):
    return countdown(n)
