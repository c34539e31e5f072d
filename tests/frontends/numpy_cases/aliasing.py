"""Views, overlaps and names for one array."""

# ruff: noqa: B007

import numpy as np

from frontends.numpy_cases import case, refused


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
def views_that_stay_views(z="complex128 N", a="float64 N 6"):
    z.real.sum()
    same = a.conj()
    same += 1
    return (
        z.real,
        z[1:].imag,
        a[:, ::2].reshape(-1),
        np.einsum("ij->ji", a),
        np.rot90(a),
        *np.hsplit(a, [1, 3]),
        np.clip(a, None, None),
    )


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


@refused("x changes its shape")
def growing(x="float64 N"):
    for step in range(2):  # here
        x = np.concatenate((x, x))
    return x
