"""Triangles on a torus, with ICON's tables of neighbours, and seeded arguments for programs of gt4py.next."""

from functools import cache

import gt4py.next as gtx
import numpy as np
from gt4py.next.type_system import type_specifications as ts

from gt4py_programs import Run

_PLACES = {"C": "Cell", "E": "Edge", "V": "Vertex"}


@cache
def tables(rows, columns):
    """Every seventh vertex lacks a neighbour, as the twelve corners of an icosahedron do."""
    vertices = np.arange(rows * columns).reshape(rows, columns)
    east, north = np.roll(vertices, -1, 1), np.roll(vertices, -1, 0)
    c2v = np.stack([vertices, east, north, east, np.roll(east, -1, 0), north], axis=-1).reshape(-1, 3)
    sides = np.sort(np.stack([c2v, np.roll(c2v, -1, 1)], axis=-1), axis=-1).reshape(-1, 2)
    e2v, c2e = np.unique(sides, axis=0, return_inverse=True)
    c2e = c2e.reshape(-1, 3)

    def inverse(table):
        return np.argsort(table, axis=None, kind="stable").reshape(table.max() + 1, -1) // table.shape[1]

    def others(first, second, own):
        reached = second[first].reshape(len(first), -1)
        return reached[(reached[:, :, None] != own[:, None, :]).all(axis=2)].reshape(len(first), -1)

    e2c, v2c, v2e = inverse(c2e), inverse(c2v), inverse(e2v)
    v2c[::7, -1] = v2e[::7, -1] = -1
    cells, edges = np.arange(len(c2e))[:, None], np.arange(len(e2v))[:, None]
    c2e2c, e2c2e = others(c2e, e2c, cells), others(e2c, c2e, edges)
    return {
        "C2V": c2v,
        "C2E": c2e,
        "E2V": e2v,
        "E2C": e2c,
        "V2C": v2c,
        "V2E": v2e,
        "C2E2C": c2e2c,
        "E2C2E": e2c2e,
        "C2E2CO": np.hstack([cells, c2e2c]),
        "E2C2EO": np.hstack([edges, e2c2e]),
        "E2C2V": np.hstack([e2v, others(e2c, c2v, e2v)]),
    }


def connectivities(size, allocator, names):
    found = {}
    for name in names:
        table, (rows, *_, target) = tables(*size.mesh)[name], name.removesuffix("O").split("2")
        dims = [gtx.Dimension(_PLACES[rows]), gtx.Dimension(name, gtx.DimensionKind.LOCAL)]
        skip_value = -1 if table.min() < 0 else None
        found[name] = gtx.as_connectivity(
            dims, gtx.Dimension(_PLACES[target]), table.astype(np.int32), skip_value=skip_value, allocator=allocator
        )
    return found


def extents(size):
    vertices = size.mesh[0] * size.mesh[1]
    widths = {name: table.shape[1] for name, table in tables(*size.mesh).items()}
    places = {"Vertex": vertices, "Cell": 2 * vertices, "Edge": 3 * vertices}
    return places | widths | {"I": size.grid[0], "J": size.grid[1], "K": size.levels}


def run(program, backend, size, offsets=(), scalars=None, static=(), ranges=None, allocator=...):
    """Floats that `scalars` lacks are seeded too. `ranges` has those of dimensions that differ from the size's."""
    allocator = backend if allocator is ... else allocator
    random, spans, arrays = np.random.default_rng(0), extents(size) | (ranges or {}), {}

    def seeded(name, type_):
        if isinstance(type_, ts.TupleType):
            return tuple(seeded(f"{name}[{at}]", each) for at, each in enumerate(type_.types))
        if isinstance(type_, ts.ScalarType):
            dtype = np.dtype(type_.kind.name.lower())
            return dtype.type(scalars[name] if name in (scalars or {}) or dtype.kind != "f" else 0.1 + random.random())
        domain, dtype = (
            gtx.domain({dim: spans[dim.value] for dim in type_.dims}),
            np.dtype(type_.dtype.kind.name.lower()),
        )
        data = random.random(domain.shape)
        data = 1 + data if dtype.kind == "f" else data < 0.5
        if dtype.kind == "i":  # Offsets to other levels.
            data[..., -2:] = False
        field = gtx.as_field(domain, data.astype(dtype), allocator=allocator)
        arrays[name] = field.ndarray
        return field

    types = program.__gt_type__().definition.pos_or_kw_args
    arguments = {name: seeded(name, type_) for name, type_ in types.items()}
    provider, bound = connectivities(size, allocator, offsets), program.with_backend(backend)

    def compile_it():
        if backend:
            bound.compile(offset_provider=provider, **{name: [arguments[name]] for name in static})
            gtx.wait_for_compilation()

    return Run(compile_it, lambda: bound(**arguments, offset_provider=provider), arrays)
