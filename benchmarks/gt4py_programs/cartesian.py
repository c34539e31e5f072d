"""Stencils for gt4py.cartesian."""

from functools import cache, partial

import numpy as np
from gt4py import storage
from gt4py.cartesian import gtscript
from gt4py.cartesian.gtscript import (
    BACKWARD,
    FORWARD,
    IJ,
    PARALLEL,
    Field,
    GlobalTable,
    I,
    J,
    K,
    computation,
    exp,
    horizontal,
    interval,
    region,
)

from gt4py_programs import Run

HALO = 3
Volume, Surface, Profile = Field[np.float64], Field[IJ, np.float64], Field[K, np.float64]
Tracers, Matrix = Field[(np.float64, (3,))], GlobalTable[(np.float64, (3, 3))]


def horizontal_diffusion(u: Volume, coefficient: Volume, out: Volume):
    with computation(PARALLEL), interval(...):
        laplacian = 4.0 * u - (u[1, 0, 0] + u[-1, 0, 0] + u[0, 1, 0] + u[0, -1, 0])
        along_x = laplacian[1, 0, 0] - laplacian
        flux_x = 0.0 if along_x * (u[1, 0, 0] - u) > 0.0 else along_x
        along_y = laplacian[0, 1, 0] - laplacian
        flux_y = 0.0 if along_y * (u[0, 1, 0] - u) > 0.0 else along_y
        out = u - coefficient * (flux_x - flux_x[-1, 0, 0] + flux_y - flux_y[0, -1, 0])


def vertical_advection(q: Volume, w: Volume, out: Volume, *, dt: float):
    with computation(FORWARD):
        with interval(0, 1):
            above = 0.25 * dt * (w[0, 0, 1] + w[1, 0, 1])
            upper = above / (1.0 - above)
            right = (q - above * (q[0, 0, 1] - q)) / (1.0 - above)
        with interval(1, -1):
            below = -0.25 * dt * (w + w[1, 0, 0])
            above = 0.25 * dt * (w[0, 0, 1] + w[1, 0, 1])
            scale = 1.0 / (1.0 - below - above - below * upper[0, 0, -1])
            upper = above * scale
            right = (q - below * (q[0, 0, -1] - q + right[0, 0, -1]) - above * (q[0, 0, 1] - q)) * scale
        with interval(-1, None):
            below = -0.25 * dt * (w + w[1, 0, 0])
            right = (q - below * (q[0, 0, -1] - q + right[0, 0, -1])) / (1.0 - below - below * upper[0, 0, -1])
    with computation(BACKWARD):
        with interval(-1, None):
            out = right
        with interval(0, -1):
            out = right - upper * out[0, 0, 1]


def parabolic_flux(q: Volume, wind: Volume, width: Surface, out: Volume):
    with computation(PARALLEL), interval(...):
        edge = (7.0 * (q[-1, 0, 0] + q) - q[-2, 0, 0] - q[1, 0, 0]) / 12.0
        with horizontal(region[I[0], :], region[I[-1] + 1, :]):
            edge = (width * q[-1, 0, 0] + width[-1, 0] * q) / (width[-1, 0] + width)
        with horizontal(region[:, J[0]]):
            edge = 0.5 * (q[-1, 0, 0] + q)
        left = edge - q
        right = edge[1, 0, 0] - q
        courant = wind - 1.5
        if courant > 0.0:
            flux = q[-1, 0, 0] + (1.0 - courant) * (right[-1, 0, 0] - courant * (left[-1, 0, 0] + right[-1, 0, 0]))
        else:
            flux = q + (1.0 + courant) * (left + courant * (left + right))
        out = courant * flux
        with horizontal(region[: I[0] + 2, J[-1] - 1 :]):
            out = 0.0


def saturation_adjustment(heat: Volume, vapour: Volume, pressure: Profile, cloud: Volume):
    with computation(PARALLEL), interval(...):
        start = 200.0 + 50.0 * heat
        temperature = start
        step = 1.0
        condensed = 0.0
        while abs(step) > 1e-7:
            saturated = 0.0038 / pressure * exp(17.27 * (temperature - 273.15) / (temperature - 35.86))
            slope = 4098.0 * saturated / (temperature - 35.86) ** 2
            condensed = 0.004 * vapour - saturated
            change = (start + 2490.0 * condensed - temperature) / (1.0 + 2490.0 * slope)
            temperature += change
            step = change
        cloud = max(condensed, 0.0)


def reacting_tracers(tracers: Tracers, rates: Matrix, density: Volume, out: Tracers, *, dt: float):
    with computation(PARALLEL), interval(...):
        a = 0.5 * (tracers[0, -1, 0][0] + tracers[0, 1, 0][0])
        b = 0.5 * (tracers[0, -1, 0][1] + tracers[0, 1, 0][1])
        c = 0.5 * (tracers[-1, 0, 0][2] + tracers[1, 0, 0][2])
        out[0, 0, 0][0] = a + dt * density * (rates.A[0, 1] * b + rates.A[0, 2] * c - rates.A[0, 0] * a)
        out[0, 0, 0][1] = b + dt * density * (rates.A[1, 0] * a + rates.A[1, 2] * c - rates.A[1, 1] * b)
        out[0, 0, 0][2] = c + dt * density * (rates.A[2, 0] * a + rates.A[2, 1] * b - rates.A[2, 2] * c)


def sedimentation(rain: Volume, speed: Volume, thickness: Profile, total: Surface, out: Volume):
    from __externals__ import CONSERVES, REACH

    with computation(PARALLEL):
        with interval(0, -REACH):
            fall = 2 if speed > 1.7 else (1 if speed > 1.3 else 0)
            moved = rain[0, 0, fall]
        with interval(-REACH, None):
            moved = 0.0
    with computation(FORWARD):
        with interval(0, 1):
            total = moved * thickness
        with interval(1, None):
            total += moved * thickness
    with computation(BACKWARD), interval(...):
        if __INLINED(CONSERVES):
            out = moved / total
        else:
            out = moved


def _run(definition, backend, size, externals=None, **scalars):
    """Each field has a halo, and those that are written have another origin than the rest."""
    random, arrays, origin = np.random.default_rng(0), {}, {}
    for name, kind in ANNOTATIONS[definition].items():
        if name not in scalars:
            axes, first = [axis.name for axis in kind.axes], 1 if name in ("out", "cloud", "total") else HALO
            extents = {"I": size.grid[0] + 2 * HALO, "J": size.grid[1] + 2 * HALO, "K": size.levels}
            shape, dims = (*map(extents.get, axes), *kind.data_dims), (*axes, *map(str, range(len(kind.data_dims))))
            origin[name] = tuple(first if dim in "IJ" else 0 for dim in dims)
            data = 1 + random.random(shape)
            arrays[name] = storage.from_array(data, backend=backend, aligned_index=origin[name], dimensions=dims)
    stencil = cache(lambda: gtscript.stencil(backend, definition, externals=externals or {}))
    domain = (*size.grid, size.levels)
    return Run(stencil, lambda: stencil()(**arrays, **scalars, origin=origin, domain=domain), arrays)


CASES = {
    "horizontal_diffusion": partial(_run, horizontal_diffusion),
    "vertical_advection": partial(_run, vertical_advection, dt=0.1),
    "parabolic_flux": partial(_run, parabolic_flux),
    "saturation_adjustment": partial(_run, saturation_adjustment),
    "reacting_tracers": partial(_run, reacting_tracers, dt=0.1),
    "sedimentation": partial(_run, sedimentation, externals={"CONSERVES": True, "REACH": 2}),
}
ANNOTATIONS = {case.args[0]: dict(case.args[0].__annotations__) for case in CASES.values()}
