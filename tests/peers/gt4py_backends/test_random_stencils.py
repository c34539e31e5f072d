"""Seeded programs of both kinds, in several layouts. STENCILS sets their number, and COMPILED how many get built."""

import os
import random

import numpy as np
import pytest

gtx = pytest.importorskip("gt4py.next", reason="needs GT4Py: make test-peers")

from gt4py import storage
from gt4py.cartesian import gtscript

from gt4py_programs import Size, meshes
from sdfgtool.gt4py import run_cpu

FIRST = int(os.environ.get("SEED", 0))
SEEDS = range(FIRST, FIRST + int(os.environ.get("STENCILS", 40)))
_DIMS = {"OnCells": "Cell", "OnEdges": "Edge", "OnVertices": "Vertex"}
pytestmark = pytest.mark.filterwarnings("error::sdfgtool.backends.interpret.values.UndefinedRead", "ignore:The layout")


@pytest.fixture(params=SEEDS)
def seed(request):
    if request.param - FIRST >= int(os.environ.get("COMPILED", 6)):
        request.getfixturevalue("interpreted")
    return request.param


def formula(pick, operand, depth):
    if depth == 0 or pick.random() < 0.2:
        return operand()
    form = pick.choice(["({} + {})", "({} - 0.5 * {})", "sin({} * {})", "({} / (2.0 + abs({})))", "MAX({}, {})"])
    return form.format(formula(pick, operand, depth - 1), formula(pick, operand, depth - 1))


def cartesian_source(pick):
    """GT4Py allows offsets on what a computation writes only if it is new there, and none in a region."""

    def operand(depth):
        name = pick.choice([*"abpqr", *fresh, *fresh, "scale", *targets])
        moves = name in "ab" or (depth == 0 and name not in targets)
        i, j = (pick.choice([0, 0, -1, 1]) if moves else 0 for _ in "ij")
        k = 0 if name in fresh or (order == "PARALLEL" and name in targets) else pick.choice(levels)
        return name if name in ("scale", "flat") else f"{name}[{i}, {j}, {k}]"

    def statements(depth):
        for _ in range(pick.randint(1, 3 - depth)):
            kind, indent = pick.random(), "    " * (depth + 2)
            if kind < 0.2 and depth < 2:
                yield f"{indent}if {operand(1)} > {pick.random():.2f}:"
                yield from (*statements(depth + 1), f"{indent}else:", *statements(depth + 1))
            elif kind < 0.4 and depth == 0:
                region = pick.choice(["I[0], :", ":, J[-1]", ": I[0] + 2, J[-1] - 1 :", "I[0] + 1 : I[-1], :"])
                yield from (f"{indent}with horizontal(region[{region}]):", *statements(1))
            else:
                yield f"{indent}{pick.choice(targets)} = {formula(pick, lambda: operand(depth), 2)}"

    lines = [
        "from gt4py.cartesian.gtscript import *",
        "from gt4py.cartesian.gtscript import Field, IJ",
        "F = Field[float]",
        "def stencil(a: F, b: F, x: F, y: F, flat: Field[IJ, float], scale: float):",
        "    with computation(PARALLEL), interval(...):",
        *("        p = a + b", "        q = a * b", "        r = a - b"),
    ]
    for left in range(pick.randint(1, 3), -1, -1):
        order, fresh = pick.choice(["PARALLEL", "FORWARD", "BACKWARD"]), [f"new{left}"]
        span, levels = pick.choice([("...", [0]), ("1, None", [0, -1]), ("0, -1", [0, 1]), ("1, -1", [-1, 0, 1])])
        targets = pick.sample("pqr", pick.randint(1, 2)) if left else ["x", "y", *["flat"] * (order != "PARALLEL")]
        lines += [f"    with computation({order}), interval({span}):", f"        new{left} = a + {pick.choice('bpqr')}"]
        lines += statements(0)
    lines += ["    with computation(PARALLEL), interval(...):", "        y += x + p + q + r + flat * scale"]
    return "\n".join(lines).replace("MAX", "max") + "\n"


def test_cartesian(seed, imported):
    pick = random.Random(seed)
    definition = imported(source := cartesian_source(pick), f"cartesian_{seed}").stencil
    reference = gtscript.stencil("numpy", definition)
    ours, layout = gtscript.stencil("sdfgtool:cpu", definition), pick.choice(["sdfgtool:cpu", "numpy", "dace:cpu"])
    halo = max(max(map(max, each.boundary[:2])) for each in reference.field_info.values()) + 1
    domain, numbers, results = (pick.randint(4, 9), 5, pick.randint(3, 6)), np.random.default_rng(seed), []
    shape = (domain[0] + 2 * halo, domain[1] + 2 * halo, domain[2])
    data = {name: numbers.random(shape) for name in "abxy"} | {"flat": numbers.random(shape[:2])}
    for stencil in (ours, reference):
        results.append({name: storage.from_array(each, backend=layout) for name, each in data.items()})
        stencil(**results[-1], scale=0.5, origin=(halo, halo, 0), domain=domain)
    for name, expected in results[1].items():
        np.testing.assert_allclose(results[0][name], expected, 1e-9, 1e-12, err_msg=f"{name} in\n{source}")


def next_source(pick, is_mesh):
    """The embedded execution starts a scan at the output's first level, so what follows one keeps to its level."""
    places = ["OnCells", "OnEdges", "OnVertices"] if is_mesh else ["Volume"]
    values = [(f"in{at}", places[at % len(places)], False) for at in range(3)] + [("x", places[0], False)]
    gathers = {
        "OnCells": [
            ("OnEdges", "neighbor_sum({}(C2E), axis=C2EDim)"),
            ("OnCells", "max_over({}(C2E2C), axis=C2E2CDim)"),
        ],
        "OnEdges": [("OnCells", "{}(E2C[1])"), ("OnVertices", "{}(E2V[0])")],
        "OnVertices": [("OnEdges", "neighbor_sum({}(V2E), axis=V2EDim)")],
        "Volume": [("Volume", f"{{}}({move})") for move in ("IDim + 1", "IDim - 1", "JDim - 1")],
    }
    lines = []
    for at in range(count := pick.randint(4, 9)):
        place, kind, scanned = places[0] if at >= count - 2 else pick.choice(places), pick.random(), []

        def operand(place=place, kind=kind, scanned=scanned):
            origin, form = pick.choice(gathers[place]) if pick.random() < 0.3 else (place, "{}")
            moves = form == "{}" and pick.random() < 0.3
            found = [each for each in values if each[1] == origin and not (each[2] and (moves or kind < 0.3))]
            name, _, is_scanned = pick.choice(found[-3:])
            scanned.append(is_scanned)
            return f"{name}(K {pick.choice('+-')} 1)" if moves else form.format(name)

        first, second = formula(pick, operand, 2), formula(pick, operand, 1)
        if kind < 0.3:
            test = pick.choice(["K < level", "K >= level + 1", "K == 2", "(K > 0) & (K <= level)"])
            if is_mesh and pick.random() < 0.4:
                test = f"{_DIMS[place]} {pick.choice(['<', '>='])} level + 5"
            value = f"concat_where({test}, {first}, {second})"
        elif kind < 0.45:
            value = f"{first} if {pick.choice(['flag', 'level > 2'])} else {second}"
        elif kind < 0.55:
            value = f"where({operand()} > 1.5, {first}, {second})"
        elif kind < 0.7:
            value = f"{pick.choice(['down', 'up'])}({first}, {second})"
        else:
            value = f"{first} + {second}"
        lines.append(f"    v{at} = {value}".replace("MAX", "maximum"))
        values.append((f"v{at}", place, any(scanned) or 0.55 <= kind < 0.7))
    types = ", ".join(f"{name}: {place}" for name, place, _ in values[:4]) + ", level: gtx.int32, flag: bool"
    spans = (
        [f"Cell: {each}" for each in ("(3, 15)", "(0, 9)", "(12, 20)")] if is_mesh else ["IDim: (0, 4), JDim: (1, 3)"]
    )
    domains = [f"{{{pick.choice(spans)}, K: ({pick.choice([0, 1])}, top)}}" for _ in range(2)]
    domain = domains[0] if any(each[2] for each in values) else f"({', '.join(domains)})"
    steps = "\n".join(lines)
    return f"""
from gt4py.next import abs, sin
from gt4py_programs.declarative import *

@gtx.scan_operator(axis=K, forward=True, init=0.5)
def down(state: float, a: float, b: float) -> float:
    return 0.5 * state + a if a > b else state - b

@gtx.scan_operator(axis=K, forward=False, init=0.0)
def up(state: float, a: float, b: float) -> float:
    return (a + state) / (2.0 + b * b)

@gtx.field_operator
def operator({types}):
{steps}
    return v{count - 1} + 0.5, v{count - 2} + 0.5

@gtx.program
def program({types}, y: {places[0]}, top: gtx.int32):
    operator(in0, in1, in2, x, level, flag, out=(x, y), domain={domain})
"""


@pytest.mark.parametrize("is_mesh", [False, True])
def test_next(seed, is_mesh, imported):
    pick = random.Random(2 * seed + is_mesh)
    program = imported(source := next_source(pick, is_mesh), f"next_{seed}").program
    scalars = {"level": pick.randint(-1, 6), "flag": pick.random() < 0.5, "top": pick.randint(3, 5)}
    options = {
        "offsets": ["C2E", "E2C", "E2V", "V2E", "C2E2C"] * is_mesh,
        "scalars": scalars,
        "static": pick.sample(sorted(scalars), pick.randint(0, 3)),
        "ranges": dict.fromkeys("IJK", (-9, 15)),
        "allocator": pick.choice([run_cpu, run_cpu, None, np]),
    }
    runs = [meshes.run(program, backend, Size((0, 0), (3, 4), 0), **options) for backend in (run_cpu, None)]
    for run in runs:
        run.compile()
        run.call()
    for name, expected in runs[1].arrays.items():
        np.testing.assert_allclose(runs[0].arrays[name], expected, 1e-9, 1e-12, err_msg=f"{name} in\n{source}")
