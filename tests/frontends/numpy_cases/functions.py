"""NumPy's functions of whole arrays."""

import numpy as np

from frontends.numpy_cases import case, refused


@case
def reductions_with_nan(a="special N M"):
    return a.max(), np.min(a, axis=0), a.max(1, keepdims=True), a.argmax(), np.argmin(a, axis=1), np.sign(a)


@case
def methods_of_ufuncs(a="float64 N M", at="int64 k"):
    np.add.at(a, at % len(a), a[0])
    np.maximum.at(a[:, 0], at * 0, 0.5)
    return np.subtract.outer(a, at), np.triu(a), np.tril(a, -1), np.vstack((a[0], a[-1])), np.hstack([a, a])


@case
def sizes_that_follow(a="float64 N", k="int"):
    doubled = np.concatenate((a, a[::-1].astype(np.float32)))
    return doubled[::2] + a, np.arange(len(a)) * a, np.ones(abs(k)), np.stack([a, a], axis=-1), np.array([k, 2.5])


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
def infinities_in_complex_sums(a="special N N"):
    return np.einsum("ij->i", a.astype(np.complex128))


@case
def fourier_transforms(a="float32 N M", k="int32 M"):
    spectrum = np.fft.fft(k)
    return np.fft.ifft(spectrum * 2).real, np.fft.fft(a, axis=0, norm="ortho"), np.fft.ifft2(a, norm="forward")


@case
def solvers(a="float64 N N", b="float64 N"):
    definite = a @ a.T + np.eye(len(a))
    return np.linalg.solve(definite, b), np.linalg.inv(definite), np.linalg.cholesky(definite)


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


@case
def rearranging(a="float64 N M", b="float64 M"):
    a.flat[1:3] += a.flat[0]
    x, y = np.meshgrid(b, a[:, 0])
    return (
        np.moveaxis(a[None], 0, -1).squeeze(2) * x + y,
        np.column_stack((b, b)),
        np.dstack([a, a]),
        np.hstack((0.5, b)),
        np.broadcast_to(b, (2, len(b))) * 2,
        np.roll(a, (1, -1), (0, 1)),
        np.diag(b),
        np.array_split(b, 2)[1] + 0,
        np.mgrid[0:2, 1:4],
    )


@case
def folding(a="float64 N M", b="float32 M", out="float64 M"):
    np.sum(a, axis=0, out=out)
    return (
        np.tensordot(a, b, 1),
        np.maximum.reduce(a),
        np.multiply.accumulate(a, 1),
        np.linalg.norm(b, 1),
        np.linalg.norm(a, np.inf, 0),
        np.select([b > 1, b < 0], [b, -b], 2.0),
        b.clip(min=0),
        np.arange(0, 1, 0.3),
    )


@refused("calling np.sort")
def sorting(a="float64 N"):
    b = a + 1
    return np.sort(b)  # here


@refused(r"np.sum with these arguments .*where")
def unknown_keyword(a="float64 N"):
    return np.sum(a, where=a > 0)  # here


@refused("LinAlgError: the matrix is singular")
def singular(a="float64 N N"):
    np.linalg.inv(a * np.nan)
    return np.linalg.solve(a * 0, a[0])  # here


@refused("LinAlgError: the matrix is not positive definite")
def indefinite(a="float64 N N"):
    return np.linalg.cholesky(-a @ a.T)  # here


@refused("negative dimensions")
def negative_extent(k="int64 N"):
    return np.ones(-abs(k[0]) - 1).sum()  # here
