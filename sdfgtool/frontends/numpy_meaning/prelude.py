"""Functions of NumPy that follow from others. They are never called, but inlined like a user's helpers."""

# mypy: ignore-errors

import dace
import numpy as np


def _several(value):
    return value if isinstance(value, tuple) or isinstance(value, list) else (value,)  # noqa: SIM101


def _count(a, axis):
    count = 1
    for extent in a.shape if axis is None else [a.shape[each] for each in _several(axis)]:
        count *= extent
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


def norm(x, ord=None, axis=None, keepdims=False):
    x = x.astype(float) if x.dtype.kind in "biu" else x
    if ord is None:
        return np.sqrt(np.sum(_squares(x), axis, keepdims=keepdims))
    only_if(x.ndim == 1 if axis is None else len(_several(axis)) == 1, "np.linalg.norm of a matrix, with `ord`")
    if ord == np.inf:
        return abs(x).max(axis, keepdims=keepdims)
    only_if(ord > 0, "np.linalg.norm with an `ord` that is not a positive constant")
    return np.sum(abs(x) ** ord, axis, keepdims=keepdims) ** (1 / ord)


def only_if(condition, what):
    """Refuses `what`, unless the condition is known to hold."""


def _first(a, best, axis):
    """The first position of the best element. NaN is better than all."""
    positions = np.arange(a.shape[axis])[(..., *[None] * (a.ndim - 1))]
    return np.min(np.where((a == best) | (a != a), np.swapaxes(positions, 0, axis), a.shape[axis]), axis)


def _best(extreme, a, axis):
    return _first(a.ravel(), extreme(a), 0) if axis is None else _first(a, extreme(a, axis, keepdims=True), axis)


def nonzero(a):
    found, count = np.empty((a.ndim, a.size), np.int64), 0
    for position in np.ndindex(a.shape):
        if a[position]:
            found[:, count] = position
            count += 1
    return tuple([found[axis, :count] for axis in range(a.ndim)])


def _widened(ufunc, a):
    return a.astype(a.sum().dtype) if ufunc.__name__ in ("add", "multiply") else a.astype(ufunc(a, a).dtype)


def accumulate(ufunc, array, axis=0):
    result = _widened(ufunc, array.ravel() if axis is None else array)
    rows = np.swapaxes(result, 0, 0 if axis is None else axis)
    for at in range(1, len(rows)):
        rows[at] = ufunc(rows[at - 1], rows[at])
    return result


def reduce(ufunc, array, axis=0, *, keepdims=False):
    only_if(ufunc.__name__ in _REDUCIBLE, "`reduce` of this ufunc")
    return _REDUCTIONS[ufunc.__name__](array, axis, keepdims=keepdims)


def at(ufunc, a, indices, b):
    values = np.full((*indices.shape, *a.shape[1:]), b).reshape(indices.size, *a.shape[1:])
    for at, position in enumerate(indices.flatten()):
        a[position] = ufunc(a[position], values[at])


def diff(a, *, axis=-1):
    later, earlier = _part(a, 1, None, axis), _part(a, None, -1, axis)
    return later != earlier if a.dtype.kind == "b" else later - earlier


def _part(a, start, stop, axis):
    return np.swapaxes(np.swapaxes(a, 0, axis)[start:stop], 0, axis)


def _rolled(a, shift, axis):
    result, count = np.empty_like(a), a.shape[axis]
    moved = shift % max(count, 1)
    _part(result, moved, None, axis)[...] = _part(a, None, count - moved, axis)
    _part(result, None, moved, axis)[...] = _part(a, count - moved, None, axis)
    return result


def roll(a, shift, axis=None):
    if axis is None:
        return _rolled(a.ravel(), shift, 0).reshape(a.shape) if a.ndim > 1 else _rolled(a, shift, 0)
    shifts, axes = _several(shift), _several(axis)
    only_if(len(shifts) in (1, len(axes)), "np.roll with more shifts than axes")
    for each, along in zip(shifts * len(axes), axes):  # noqa: B905
        a = _rolled(a, each, along)
    return a


def array_split(ary, indices_or_sections, axis=0, _is_even=False):
    ends, extent = indices_or_sections, ary.shape[axis]
    if not isinstance(ends, tuple) and not isinstance(ends, list):
        assert not (_is_even and extent % ends), "the array cannot be split evenly"
        ends = [at * (extent // ends) + min(at, extent - extent // ends * ends) for at in range(1, ends)]
    return [_part(ary, start, stop, axis) for start, stop in zip([None, *ends], [*ends, None])]  # noqa: B905


def clip(a, a_min=None, a_max=None, *, min=None, max=None):
    low, high = min if a_min is None else a_min, max if a_max is None else a_max
    raised = np.array(a) if low is None else np.maximum(a, low)
    return raised if high is None else np.minimum(raised, high)


def around(a, decimals=0):
    if np.asarray(a).dtype.kind in "iu":
        only_if(decimals >= 0, "rounding integers to tens")
        return a + 0
    scale = 10.0 ** abs(decimals)
    return np.rint(a * scale) / scale if decimals >= 0 else np.rint(a / scale) * scale


def select(condlist, choicelist, default=0):
    only_if(len(condlist) == len(choicelist), "np.select with lists of two lengths")
    default = np.asarray(default, np.result_type(*choicelist, default))
    for condition, choice in reversed(zip(condlist, choicelist)):  # noqa: B905
        default = np.where(condition, choice, default)
    return default


def linspace(start, stop, num=50, endpoint=True):
    float(start), float(stop)  # Refuses arrays.
    step = (stop - start) / max(num - 1 if endpoint else num, 1)
    result = np.arange(num, dtype=np.asarray(step).dtype) * step + np.asarray(start, np.asarray(step).dtype)
    if endpoint and num > 1:
        result[num - 1] = stop
    return result


def meshgrid(*xi, indexing="xy"):
    only_if(indexing in ("xy", "ij"), "this `indexing`")
    axes = (1, 0, *range(2, len(xi))) if indexing == "xy" and len(xi) > 1 else tuple(range(len(xi)))
    shape = [xi[each].size for each in axes]
    return tuple([np.full(shape, x.ravel()[(..., *[None] * (len(xi) - 1 - at))]) for x, at in zip(xi, axes)])  # noqa: B905


def mgrid(ranges, is_stacked):
    grids = meshgrid(*[np.arange(*each) for each in ranges], indexing="ij")
    return np.stack(grids) if is_stacked else grids[0]


def _diagonal(a):
    return (np.arange(min(a.shape[0], a.shape[1])),) * 2


def fill_diagonal(a, val):
    only_if(a.ndim == 2, "np.fill_diagonal of more than a matrix")
    a[_diagonal(a)] = val


def diag(v):
    if v.ndim == 2:
        return np.einsum("ii->i", v[: min(v.shape), : min(v.shape)])
    fill_diagonal(result := np.zeros(v.shape * 2, v.dtype), v)
    return result


def cross(a, b):
    assert a.shape[-1] == b.shape[-1] == 3
    a, b = np.moveaxis(a, -1, 0), np.moveaxis(b, -1, 0)
    return np.stack([a[i] * b[j] - a[j] * b[i] for i, j in ((1, 2), (2, 0), (0, 1))], -1)


def total(items, start=0):
    for item in items:
        start = start + item
    return start


def _diagonals(rows, columns):
    """The number of the diagonal that each element is on."""
    return np.arange(columns) - np.arange(rows)[:, None]


_REDUCTIONS = dict(add=np.sum, multiply=np.prod, maximum=np.max, minimum=np.min, logical_and=np.all, logical_or=np.any)  # noqa: C408
_REDUCIBLE = tuple(_REDUCTIONS)
PRELUDE = {
    **{getattr(np, each.__name__): each for each in (mean, var, nonzero, diff, roll, array_split, clip, around)},
    **{getattr(np, each.__name__): each for each in (select, linspace, meshgrid, fill_diagonal, diag, cross)},
    np.round: around,
    np.linalg.norm: norm,
    np.std: lambda a, axis=None, *, ddof=0, keepdims=False: np.sqrt(var(a, axis, ddof=ddof, keepdims=keepdims)),
    np.argmax: lambda a, axis=None: _best(np.max, a, axis),
    np.argmin: lambda a, axis=None: _best(np.min, a, axis),
    np.count_nonzero: lambda a, axis=None: np.sum(a != 0, axis),
    np.flatnonzero: lambda a: nonzero(a.ravel())[0],
    np.cumsum: lambda a, axis=None: accumulate(np.add, a, axis),
    np.cumprod: lambda a, axis=None: accumulate(np.multiply, a, axis),
    np.outer: lambda a, b: a.ravel()[:, None] * b.ravel(),
    np.inner: lambda a, b: np.tensordot(a, b, (-1, -1)),
    np.vdot: lambda a, b: a.ravel().conj() @ b.ravel(),
    np.trace: lambda a: np.sum(a[_diagonal(a)], 0),
    np.eye: lambda N, M=None, k=0, dtype=float: (_diagonals(N, N if M is None else M) == k).astype(dtype),
    np.identity: lambda n, dtype=float: np.eye(n, dtype=dtype),
    np.tril: lambda m, k=0: np.where(_diagonals(m.shape[-2], m.shape[-1]) <= k, m, np.zeros(1, m.dtype)),
    np.triu: lambda m, k=0: np.where(_diagonals(m.shape[-2], m.shape[-1]) >= k, m, np.zeros(1, m.dtype)),
    np.copy: lambda a: np.array(a),
    np.ravel: lambda a: a.reshape(-1),
    np.stack: lambda arrays, axis=0: np.concatenate([np.expand_dims(each, axis) for each in arrays], axis),
    np.vstack: lambda tup: np.concatenate([np.atleast_2d(each) for each in tup]),
    np.hstack: lambda tup: np.concatenate([np.atleast_1d(each) for each in tup], 0 if np.ndim(tup[0]) < 2 else 1),
    np.dstack: lambda tup: np.concatenate([np.atleast_3d(each) for each in tup], 2),
    np.column_stack: lambda tup: np.concatenate([np.atleast_2d(x).T if np.ndim(x) < 2 else x for x in tup], 1),
    np.split: lambda ary, indices_or_sections, axis=0: array_split(ary, indices_or_sections, axis, True),
    np.hsplit: lambda ary, indices_or_sections: np.split(ary, indices_or_sections, min(ary.ndim - 1, 1)),
    np.vsplit: lambda ary, indices_or_sections: np.split(ary, indices_or_sections, 0),
    np.dsplit: lambda ary, indices_or_sections: np.split(ary, indices_or_sections, 2),
    np.fft.fft2: lambda a, *, norm=None: np.fft.fft(np.fft.fft(a, norm=norm), axis=-2, norm=norm),
    np.fft.ifft2: lambda a, *, norm=None: np.fft.ifft(np.fft.ifft(a, norm=norm), axis=-2, norm=norm),
    np.angle: lambda z: np.arctan2(np.imag(z), np.real(z)),
    np.modf: lambda x: (np.copysign(np.fmod(np.where(np.isinf(x), 0, x), 1.0), x), np.trunc(x * 1.0)),
    np.divmod: lambda x, y: (np.floor_divide(x, y), np.remainder(x, y)),
    divmod: lambda x, y: (x // y, x % y),
    sum: total,
    any: lambda items: total([bool(each) for each in items]) > 0 if isinstance(items, list) else bool(items.any(0)),
    all: lambda items: total([not each for each in items]) == 0 if isinstance(items, list) else bool(items.all(0)),
    dace.define_local_scalar: lambda dtype: dtype(0),
}
METHODS = {
    "copy": PRELUDE[np.copy],
    "flatten": lambda a: a.ravel().copy(),
    "conj": lambda a: np.conj(a) if np.asarray(a).dtype.kind == "c" else a,
    "mgrid": mgrid,
    "ufunc.outer": lambda ufunc, a, b: ufunc(a[(..., *[None] * b.ndim)], b),
    **{f"ufunc.{each.__name__}": each for each in (at, reduce, accumulate)},
}
METHODS["conjugate"] = METHODS["conj"]
