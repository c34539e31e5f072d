"""Programs for gt4py.next, on a grid and on a mesh."""

import gt4py.next as gtx
from gt4py.next import exp, max_over, maximum, min_over, minimum, neighbor_sum, sqrt, where
from gt4py.next.experimental import as_offset, concat_where

from gt4py_programs.meshes import run

IDim, JDim, Vertex, Edge, Cell = map(gtx.Dimension, ("I", "J", "Vertex", "Edge", "Cell"))
K = gtx.Dimension("K", gtx.DimensionKind.VERTICAL)
V2EDim, E2VDim, C2EDim, E2CDim, C2E2CDim = (
    gtx.Dimension(name, gtx.DimensionKind.LOCAL) for name in ("V2E", "E2V", "C2E", "E2C", "C2E2C")
)
V2E = gtx.FieldOffset("V2E", source=Edge, target=(Vertex, V2EDim))
E2V = gtx.FieldOffset("E2V", source=Vertex, target=(Edge, E2VDim))
C2E = gtx.FieldOffset("C2E", source=Edge, target=(Cell, C2EDim))
E2C = gtx.FieldOffset("E2C", source=Cell, target=(Edge, E2CDim))
C2E2C = gtx.FieldOffset("C2E2C", source=Cell, target=(Cell, C2E2CDim))
Koff = gtx.FieldOffset("Koff", source=K, target=(K,))
Volume, Surface = gtx.Field[gtx.Dims[IDim, JDim, K], float], gtx.Field[gtx.Dims[IDim, JDim], float]
OnVertices, OnEdges, OnCells = (gtx.Field[gtx.Dims[place, K], float] for place in (Vertex, Edge, Cell))
PerVertex, PerEdge, PerCell = (gtx.Field[gtx.Dims[place], float] for place in (Vertex, Edge, Cell))
AroundVertex, AroundCell = gtx.Field[gtx.Dims[Vertex, V2EDim], float], gtx.Field[gtx.Dims[Cell, C2EDim], float]
Levels = gtx.Field[gtx.Dims[Cell, K], gtx.int32]


@gtx.field_operator
def _laplacian(u: Volume) -> Volume:
    return u(IDim - 1) + u(IDim + 1) + u(JDim - 1) + u(JDim + 1) - 4.0 * u


@gtx.field_operator
def _hyperdiffusion(u: Volume, strength: Surface) -> Volume:
    return u - strength * _laplacian(_laplacian(u))


@gtx.program
def hyperdiffusion(u: Volume, strength: Surface, out: Volume):
    _hyperdiffusion(u, strength, out=out[2:-2, 2:-2, :])


@gtx.field_operator
def _winds(h: Volume, u: Volume, v: Volume, dt: float) -> tuple[Volume, Volume]:
    energy = 9.81 * h + 0.25 * (u * u + u(IDim - 1) * u(IDim - 1) + v * v + v(JDim - 1) * v(JDim - 1))
    vorticity = (v(IDim + 1) - v - u(JDim + 1) + u) / (h + h(IDim + 1) + h(JDim + 1) + h(IDim + 1)(JDim + 1))
    return (
        u + dt * ((vorticity + vorticity(JDim - 1)) * (v + v(JDim - 1)) - energy(IDim + 1) + energy),
        v - dt * ((vorticity + vorticity(IDim - 1)) * (u + u(IDim - 1)) + energy(JDim + 1) - energy),
    )


@gtx.field_operator
def _height(h: Volume, winds: tuple[Volume, Volume], dt: float) -> Volume:
    east, north = winds[0] * (h + h(IDim + 1)), winds[1] * (h + h(JDim + 1))
    return h - 0.5 * dt * (east - east(IDim - 1) + north - north(JDim - 1))


@gtx.program
def shallow_water(
    h: Volume,
    u: Volume,
    v: Volume,
    next_h: Volume,
    winds: tuple[Volume, Volume],
    dt: float,
    nx: gtx.int32,
    ny: gtx.int32,
    nz: gtx.int32,
):
    _winds(h, u, v, dt, out=winds, domain={IDim: (-1, nx), JDim: (-1, ny), K: (0, nz)})
    _height(h, winds, dt, out=next_h, domain={IDim: (0, nx), JDim: (0, ny), K: (0, nz)})


@gtx.scan_operator(axis=K, forward=True, init=(0.0, 0.0))
def _eliminate(state: tuple[float, float], a: float, b: float, c: float, d: float) -> tuple[float, float]:
    scale = 1.0 / (b - a * state[0])
    return c * scale, (d - a * state[1]) * scale


@gtx.scan_operator(axis=K, forward=False, init=0.0)
def _substitute(following: float, upper: float, right: float) -> float:
    return right - upper * following


@gtx.field_operator
def _implicit_mixing(q: Volume, mixing: Volume, dt: float) -> Volume:
    upper, right = _eliminate(-dt * mixing, 1.0 + 2.0 * dt * mixing, -dt * mixing, q)
    return _substitute(upper, right)


@gtx.program
def implicit_mixing(q: Volume, mixing: Volume, dt: float, out: Volume):
    _implicit_mixing(q, mixing, dt, out=out)


@gtx.field_operator
def _gradient(
    p: OnVertices, normal: tuple[PerEdge, PerEdge], sign: AroundVertex, area: PerVertex
) -> tuple[OnVertices, OnVertices]:
    mean = 0.5 * (p(E2V[0]) + p(E2V[1]))
    east, north = normal[0] * mean, normal[1] * mean
    return neighbor_sum(east(V2E) * sign, axis=V2EDim) / area, neighbor_sum(north(V2E) * sign, axis=V2EDim) / area


@gtx.program
def gradient(
    p: OnVertices, normal: tuple[PerEdge, PerEdge], sign: AroundVertex, area: PerVertex, x: OnVertices, y: OnVertices
):
    _gradient(p, normal, sign, area, out=(x, y))


@gtx.field_operator
def _limited_transport(q: OnCells, wind: OnEdges, weights: AroundCell, dt: float) -> OnCells:
    flux = (wind - 1.5) * where(wind > 1.5, q(E2C[0]), q(E2C[1]))
    moved = q - dt * neighbor_sum(weights * flux(C2E), axis=C2EDim)
    highest, lowest = maximum(q, max_over(q(C2E2C), axis=C2E2CDim)), minimum(q, min_over(q(C2E2C), axis=C2E2CDim))
    return maximum(lowest, minimum(highest, moved))


@gtx.program
def limited_transport(q: OnCells, wind: OnEdges, weights: AroundCell, dt: float, out: OnCells):
    _limited_transport(q, wind, weights, dt, out=out)


@gtx.field_operator
def _boundary_layer(
    t: OnCells, wind: OnCells, ground: PerCell, source: Levels, nz: gtx.int32, sponge: gtx.int32, is_moist: bool
) -> OnCells:
    mixing = sqrt(1.0 + wind * wind) * exp(-t)
    inner = 0.5 * (mixing + mixing(K - 1)) * (t - t(K - 1))
    flux = concat_where(K < 1, 0.0 * t, concat_where(nz > K, inner, ground - t(K - 1)))
    heated = t + flux(K + 1) - flux
    if is_moist:
        heated = heated + 0.1 * t(as_offset(Koff, source))
    return concat_where((K >= 1) & (sponge > K), 0.5 * (heated + t), heated)


@gtx.program
def boundary_layer(
    t: OnCells,
    wind: OnCells,
    ground: PerCell,
    source: Levels,
    nz: gtx.int32,
    sponge: gtx.int32,
    is_moist: bool,
    out: OnCells,
):
    _boundary_layer(t, wind, ground, source, nz, sponge, is_moist, out=out)


def _with_halo(size):
    return {dim: (-2, extent + 2) for dim, extent in zip("IJ", size.grid, strict=True)}


ON_A_GRID = ("hyperdiffusion", "shallow_water", "implicit_mixing")
CASES = {
    "hyperdiffusion": lambda backend, size: run(hyperdiffusion, backend, size, ranges=_with_halo(size)),
    "shallow_water": lambda backend, size: run(
        shallow_water,
        backend,
        size,
        scalars={"nx": size.grid[0], "ny": size.grid[1], "nz": size.levels},
        ranges=_with_halo(size),
    ),
    "implicit_mixing": lambda backend, size: run(implicit_mixing, backend, size),
    "gradient": lambda backend, size: run(gradient, backend, size, ["V2E", "E2V"]),
    "limited_transport": lambda backend, size: run(limited_transport, backend, size, ["C2E", "E2C", "C2E2C"]),
    "boundary_layer": lambda backend, size: run(
        boundary_layer,
        backend,
        size,
        scalars={"nz": size.levels, "sponge": 4, "is_moist": True},
        static=["nz", "is_moist"],
    ),
}
