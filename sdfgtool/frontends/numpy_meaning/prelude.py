"""Functions of NumPy that follow from others. They are never called, but inlined like a user's helpers."""

# mypy: ignore-errors

import numpy as np


def _count(a, axis):
    if axis is None:
        return a.size
    if not isinstance(axis, tuple):
        return a.shape[axis]
    count = 1
    for each in axis:
        count *= a.shape[each]
    return count


def mean(a, axis=None, *, keepdims=False):
    dtype = np.float64 if a.dtype.kind in "biu" else a.dtype
    total = np.sum(a, axis, np.float32 if dtype == np.float16 else dtype, keepdims=keepdims) / _count(a, axis)
    return total.astype(dtype) if dtype == np.float16 else total


def _squares(a):
    return a.real * a.real + a.imag * a.imag if a.dtype.kind == "c" else a * a


def var(a, axis=None, *, ddof=0, keepdims=False):
    deviations = a - mean(a, axis, keepdims=axis is not None)
    return np.sum(_squares(deviations), axis, keepdims=keepdims) / max(_count(a, axis) - ddof, 0)


def std(a, axis=None, *, ddof=0, keepdims=False):
    return np.sqrt(var(a, axis, ddof=ddof, keepdims=keepdims))


def norm(x, *, axis=None, keepdims=False):
    return np.sqrt(np.sum(_squares(x.astype(float) if x.dtype.kind in "biu" else x), axis, keepdims=keepdims))


def _first(a, best, axis):
    """The first position of the best element. NaN is better than all."""
    positions = np.arange(a.shape[axis])
    for _ in a.shape[1:]:
        positions = positions[..., None]
    return np.min(np.where((a == best) | (a != a), np.swapaxes(positions, 0, axis), a.shape[axis]), axis)


def argmax(a, axis=None):
    return _first(a.ravel(), a.max(), 0) if axis is None else _first(a, a.max(axis, keepdims=True), axis)


def argmin(a, axis=None):
    return _first(a.ravel(), a.min(), 0) if axis is None else _first(a, a.min(axis, keepdims=True), axis)


def count_nonzero(a, axis=None):
    return np.sum(a != 0, axis)


def cumsum(a, axis=None):
    if axis is None:
        a, axis = a.ravel(), 0
    result = a.astype(a.sum().dtype)
    rows = np.swapaxes(result, 0, axis)
    for at in range(1, len(rows)):
        rows[at] += rows[at - 1]
    return result


def diff(a, *, axis=-1):
    rows = np.swapaxes(a, -1, axis)
    later, earlier = np.swapaxes(rows[..., 1:], -1, axis), np.swapaxes(rows[..., :-1], -1, axis)
    return later != earlier if a.dtype.kind == "b" else later - earlier


def roll(a, shift, axis=None):
    if axis is None:
        return roll(a.ravel(), shift, 0).reshape(a.shape) if a.ndim > 1 else roll(a, shift, 0)
    result = np.empty_like(a)
    old, new, count = np.swapaxes(a, 0, axis), np.swapaxes(result, 0, axis), a.shape[axis]
    moved = shift % max(count, 1)
    np.swapaxes(new[moved:], 0, axis)[...] = np.swapaxes(old[: count - moved], 0, axis)
    np.swapaxes(new[:moved], 0, axis)[...] = np.swapaxes(old[count - moved :], 0, axis)
    return result


def clip(a, a_min, a_max):
    raised = a if a_min is None else np.maximum(a, a_min)
    return raised if a_max is None else np.minimum(raised, a_max)


def around(a, decimals=0):
    if np.asarray(a).dtype.kind in "iu":
        assert decimals >= 0
        return a + 0
    return (
        np.rint(a * 10.0**decimals) / 10.0**decimals
        if decimals >= 0
        else np.rint(a / 10.0**-decimals) * 10.0**-decimals
    )


def outer(a, b):
    return a.ravel()[:, None] * b.ravel()


def trace(a):
    positions = np.arange(min(a.shape[0], a.shape[1]))
    return np.sum(a[positions, positions], 0)


def eye(N, M=None, k=0, dtype=float):
    return (np.arange(N)[:, None] + k == np.arange(N if M is None else M)).astype(dtype)


def identity(n, dtype=float):
    return eye(n, dtype=dtype)


def linspace(start, stop, num=50, endpoint=True):
    float(start), float(stop)  # Refuses arrays.
    step = (stop - start) / max(num - 1 if endpoint else num, 1)
    result = np.arange(num, dtype=np.asarray(step).dtype) * step + np.asarray(start, np.asarray(step).dtype)
    if endpoint and num > 1:
        result[num - 1] = stop
    return result


def quotient_and_remainder(x, y):
    return x // y, x % y


def vstack(tup):
    return np.stack(tup) if tup[0].ndim == 1 else np.concatenate(tup)


def hstack(tup):
    return np.concatenate(tup, 0 if tup[0].ndim == 1 else 1)


def tril(m, k=0):
    return np.where(np.arange(m.shape[-2])[:, None] + k >= np.arange(m.shape[-1]), m, np.zeros(1, m.dtype))


def triu(m, k=0):
    return np.where(np.arange(m.shape[-2])[:, None] + k <= np.arange(m.shape[-1]), m, np.zeros(1, m.dtype))


def ufunc_outer(ufunc, a, b):
    for _ in b.shape:
        a = a[..., None]
    return ufunc(a, b)


def ufunc_at(ufunc, a, indices, b):
    positions = indices.copy()
    values = np.full((*indices.shape, *a.shape[1:]), b).reshape(indices.size, *a.shape[1:])
    for at, position in enumerate(positions.ravel()):
        a[position] = ufunc(a[position], values[at])


def total(items, start=0):
    for item in items:
        start = start + item
    return start


PRELUDE = {
    **{
        getattr(np, each.__name__): each for each in (mean, var, std, argmax, argmin, count_nonzero, cumsum, diff, roll)
    },
    **{getattr(np, each.__name__): each for each in (clip, around, outer, trace, eye, identity, linspace)},
    **{getattr(np, each.__name__): each for each in (vstack, hstack, tril, triu)},
    np.round: around,
    np.linalg.norm: norm,
    divmod: quotient_and_remainder,
    sum: total,
}
UFUNC_METHODS = {"outer": ufunc_outer, "at": ufunc_at}
