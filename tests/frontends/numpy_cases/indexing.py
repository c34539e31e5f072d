"""Indices, slices, masks and broadcasting."""

import numpy as np

from frontends.numpy_cases import case, refused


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
def broadcasting(a="float64 n m", row="float64 m", one="float64 1", column="float64 n 1"):
    a[:] = a * one + column
    a[:, :1] = row[:1].sum()
    return a + row, column * row, a[:1] + a, a[:, 0:1] - a, a[None].shape, a[..., None, :].ndim


@case
def arrays_of_indices(a="float64 N M", at="int64 k"):
    rows = at % (2 * len(a)) - len(a)
    picked = a[rows], a[:, rows * 0], a[rows, -1], a[rows[:, None], rows * 0], a[[0, -1]], a[rows.astype(np.uint64)]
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
def selecting_by_masks(a="float64 n m", b="float64 n m"):
    a[a > 0] = a[a > 0] ** -1.5 + b[a > 0]
    b[b[:, :1].sum(axis=1) > 0, :1] += 5
    return a[b < 0].sum(), np.flatnonzero(a > 1).sum()


@case
def periodic_and_clamped(a="float64 n"):
    out = np.zeros_like(a)
    for i in range(len(a)):
        right = i + 1
        if right == len(a):
            right = 0
        out[i] = a[right] + a[i - 1 if i != 0 else len(a) - 1] + a[max(min(i + 2, len(a) - 1), 0)]
    return out


@case
def branches_that_never_run(a="float64 N"):
    last, total = 0, a[0]
    for i in range(1, len(a)):
        if a[i] > 0:
            last = len(a) - 1 - i
    if last > len(a) - 1:
        total += a[last // 2]
    for i in range(len(a) - 1, (len(a) - 1) // 2):
        total += a[i]
    return total + a[last]


@case
def squares_of_either_sign(a="float64 30"):
    for i in range(-5, 5):
        if i >= 0:
            a[i * i - 20] += i


@refused("returning an array whose shape is computed")
def selecting(a="float64 N"):
    return a[a > 0]  # here


@refused(r"shapes \(3,\) and \(2,\) cannot be broadcast")
def unequal_sizes(a="float64 3", b="float64 2"):
    return a + b  # here
