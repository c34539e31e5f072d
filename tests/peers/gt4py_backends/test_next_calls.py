"""The corners of gt4py.next: types, domains, aliases, bad arguments, the cache and compiling in other processes."""

import subprocess
import sys

import numpy as np
import pytest

gtx = pytest.importorskip("gt4py.next", reason="needs GT4Py: make test-peers")

from gt4py.next import astype, broadcast, max_over, maximum, neighbor_sum, where
from gt4py.next.experimental import concat_where

from gt4py_programs import SMALL, meshes
from gt4py_programs.declarative import (
    E2C,
    E2V,
    V2E,
    AroundCell,
    AroundVertex,
    C2EDim,
    Cell,
    Edge,
    K,
    OnCells,
    PerEdge,
    PerVertex,
    V2EDim,
    Vertex,
)
from sdfgtool import SdfgError
from sdfgtool.frontends.gt4py import kernel
from sdfgtool.gt4py import run_cpu
from support import EXAMPLES

Integers, Singles = gtx.Field[gtx.Dims[Cell], gtx.int32], gtx.Field[gtx.Dims[Cell], gtx.float32]
Point, Column = gtx.Field[gtx.Dims[()], float], gtx.Field[gtx.Dims[K], float]
DATA = np.random.default_rng(0).random((4, 6))
pytestmark = pytest.mark.filterwarnings(
    "error::sdfgtool.backends.interpret.values.UndefinedRead", "ignore:Calling generic programs"
)


def cells(data=DATA, start=0):
    return gtx.as_field({Cell: len(data), K: (start, start + data.shape[1])}, data, allocator=run_cpu)


def ours(operator):
    return operator.with_backend(run_cpu)


@gtx.field_operator
def difference(a: OnCells) -> OnCells:
    return a - a(K - 1)


@gtx.program
def differences(a: OnCells, out: OnCells, count: gtx.int32, top: gtx.int32, bottom: gtx.int32):
    difference(a, out=out, domain={Cell: (0, count), K: (top, bottom)})


@gtx.scan_operator(axis=K, forward=True, init=0.0)
def running(total: float, a: float) -> float:
    return total + a


@gtx.field_operator
def around(a: PerEdge) -> tuple[PerVertex, PerVertex, PerVertex]:
    count = neighbor_sum(broadcast(1.0, (Vertex, V2EDim)), axis=V2EDim)
    return neighbor_sum(a(V2E), axis=V2EDim), max_over(a(V2E), axis=V2EDim), count


def neighbours(rows, skip_value=-1):
    return {"V2E": gtx.as_connectivity([Vertex, V2EDim], Edge, np.array(rows, np.int32), skip_value=skip_value)}


def test_numbers_mean_what_they_do_in_numpy():
    @gtx.field_operator
    def numbers(n: Integers, d: Integers, x: Singles, y: Singles) -> tuple[Integers, Integers, Singles, Singles]:
        return where(d != 0, n // d, n), n % d + astype(y * y, gtx.int32), maximum(y, x), y**2 + astype(n, gtx.float32)

    n, d = np.array([-7, 7, -7, 5, -(2**31)], np.int32), np.array([2, -2, -2, 0, -1], np.int32)
    x, y = np.array([np.nan, 1, -1, np.inf, 0], np.float32), np.array([1, 2.5, -3, 0, -0.5], np.float32)
    results = []
    for operator in (ours(numbers), numbers):
        results.append(tuple(gtx.as_field([Cell], np.zeros_like(each)) for each in (n, n, x, x)))
        with np.errstate(all="ignore"):
            operator(*(gtx.as_field([Cell], each) for each in (n, d, x, y)), out=results[-1])
    for found, expected in zip(*results, strict=True):
        np.testing.assert_array_equal(found.ndarray, expected.ndarray)


@pytest.mark.usefixtures("interpreted")
def test_missing_neighbours_are_neither_read_nor_counted():
    a = gtx.as_field({Edge: (2, 5)}, np.array([1.0, -np.inf, np.nan]))
    out = tuple(gtx.zeros({Vertex: 3}) for _ in range(3))
    ours(around)(a, out=out, offset_provider=neighbours([[2, -1, 2], [-1, 3, -1], [-1, -1, -1]]))
    assert [each.ndarray.tolist() for each in out] == [[2, -np.inf, 0], [1, -np.inf, -np.inf], [2, 1, 0]]


@pytest.mark.usefixtures("interpreted")
def test_a_neighbour_keeps_its_own_list_of_neighbours():
    @gtx.field_operator
    def of_first_cell(weights: AroundCell) -> tuple[PerEdge, PerEdge]:
        return weights(E2C[0])[C2EDim(1)], weights(E2C[1])[C2EDim(2)]

    provider = meshes.connectivities(SMALL, run_cpu, ["E2C"])
    sides, weights = provider["E2C"].ndarray, np.random.default_rng(0).random((meshes.extents(SMALL)["Cell"], 3))
    out = tuple(gtx.zeros({Edge: len(sides)}) for _ in range(2))
    ours(of_first_cell)(gtx.as_field([Cell, C2EDim], weights), out=out, offset_provider=provider)
    assert all(np.array_equal(each.ndarray, weights[sides[:, at], at + 1]) for at, each in enumerate(out))


def test_a_list_with_gaps_is_reduced_only_where_its_table_lies():
    @gtx.field_operator
    def of_first_end(weights: AroundVertex) -> PerEdge:
        return neighbor_sum(weights(E2V[0]), axis=V2EDim)

    provider = meshes.connectivities(SMALL, run_cpu, ["E2V", "V2E"])
    with pytest.raises(SdfgError, match=r"a reduction over V2E on Edge in .*; reduce first, and shift the result"):
        ours(of_first_end)(gtx.zeros({Vertex: 20, V2EDim: 6}), out=gtx.zeros({Edge: 60}), offset_provider=provider)


def test_stages_over_different_cells_share_their_loop(monkeypatch, interpreted):
    @gtx.field_operator
    def both(a: OnCells) -> tuple[OnCells, OnCells]:
        return running(a) + 1.0, a + 2.0

    @gtx.program
    def apart(a: OnCells, out: OnCells, count: gtx.int32):
        both(a, out=(out, a), domain=({Cell: (0, count), K: (0, 6)}, {Cell: (1, 4), K: (0, 6)}))

    programs, load = [], kernel.load_built
    monkeypatch.setattr(kernel, "load_built", lambda program: programs.append(program) or load(program))
    for count in (0, 2, 4):
        ours(apart)(a := cells(), out := cells(np.zeros((4, 6))), count)
        assert np.allclose(out.ndarray[:count], DATA[:count].cumsum(1) + 1) and not out.ndarray[count:].any()
        assert np.array_equal(a.ndarray, np.vstack([DATA[:1], DATA[1:] + 2]))
    assert all(len(each.shape) < 2 for name, each in programs[0].containers.items() if name not in ("a", "out"))


@pytest.mark.usefixtures("interpreted")
def test_a_read_beyond_a_domain_is_refused_before_anything_is_written():
    out = cells(np.zeros((4, 6)))
    with pytest.raises(SdfgError, match="difference reads a at K = -1:5, but its domain there is 0:6"):
        ours(difference)(cells(), out=out)
    program = ours(differences)
    with pytest.raises(
        SdfgError, match=r"calls\.py:\d+: differences writes out at K = 1:7, but its domain there is 0:6"
    ):
        program(cells(), out, 4, 1, 7)
    program(cells(), out, 0, -5, 9)
    assert not out.ndarray.any()
    sums = tuple(gtx.zeros({Vertex: 1}) for _ in range(3))
    for table, span in ((neighbours([[0, 3]]), "3:4"), (neighbours([[-1, 1]], None), "-1:0")):
        with pytest.raises(SdfgError, match=f"reads a at Edge = {span}, but its domain there is 0:3"):
            ours(around)(gtx.zeros({Edge: 3}), out=sums, offset_provider=table)
    with pytest.raises(SdfgError, match="around reduces over V2E, which no table in offset_provider has"):
        ours(around)(gtx.zeros({Edge: 3}), out=sums)


@pytest.mark.usefixtures("interpreted")
def test_an_output_may_be_an_input_or_a_part_of_one():
    operator, expected = ours(difference), np.hstack([DATA[:, :1], np.diff(DATA)])
    for _ in range(2):
        a, b, c = cells(), cells(), cells()
        operator(a, out=a, domain={Cell: (0, 4), K: (1, 6)})
        operator(b, out=b[:, 1:])
        operator(cells(), out=c, domain={Cell: (0, 4), K: (1, 6)})
        assert all(np.array_equal(each.ndarray, expected) for each in (a, b, c))


@pytest.mark.usefixtures("interpreted")
def test_outputs_may_swap_and_differ_in_their_domains():
    @gtx.field_operator
    def swapped(a: OnCells, b: OnCells) -> tuple[OnCells, OnCells]:
        return b, a

    operator, a, b = ours(swapped), cells(), cells(-DATA)
    operator(a, b, out=(a, b))
    assert np.array_equal(a.ndarray, -DATA) and np.array_equal(b.ndarray, DATA)
    operator(a, b, out=(short := cells(np.zeros((4, 2)), 3), tall := cells(np.zeros((3, 6)))))
    assert np.array_equal(short.ndarray, DATA[:, 3:5]) and np.array_equal(tall.ndarray, -DATA[:3])


@pytest.mark.usefixtures("interpreted")
def test_a_later_assignment_sees_an_earlier_one_under_any_name():
    @gtx.program
    def twice(a: OnCells, b: OnCells, first: OnCells, second: OnCells):
        difference(a, out=first[:, 1:])
        difference(b, out=second[:, 2:])

    a, out = cells(), cells()
    ours(twice)(a, a, a, out)
    assert np.allclose(out.ndarray[:, 2:], np.diff(DATA, 2))
    with pytest.raises(SdfgError, match="overlap in memory"):
        ours(twice)(a, a, a[:3, :], out)


@pytest.mark.usefixtures("interpreted")
def test_a_scan_starts_where_it_is_first_needed():
    @gtx.field_operator
    def below_level(a: OnCells, level: gtx.int32) -> OnCells:
        return concat_where(level <= K, running(a), -1.0)

    operator, out = ours(below_level), cells()
    for level in (0, 2, 6, 99):
        operator(cells(), np.int32(level), out=out)
        assert np.allclose(out.ndarray[:, level:], DATA[:, level:].cumsum(1)) and (out.ndarray[:, :level] == -1).all()


@pytest.mark.usefixtures("interpreted")
def test_fields_of_few_dimensions_and_branches_that_are_not_taken():
    @gtx.field_operator
    def chosen(a: Column, point: Point, dummy: Column, is_real: bool) -> Column:
        if is_real:
            return running(dummy)
        return running(a) * point

    a, out = gtx.as_field([K], DATA[0]), gtx.zeros({K: 6})
    ours(chosen)(a, gtx.as_field([], np.array(2.0)), gtx.zeros({K: 1}), False, out=out)
    assert np.allclose(out.ndarray, 2 * DATA[0].cumsum())
    ours(running)(a, out=out)
    assert np.allclose(out.ndarray, DATA[0].cumsum())


SCRIPT = """
import sys
import gt4py.next as gtx
import sdfgtool.gt4py

X = gtx.Dimension("X")

@gtx.field_operator(backend=sdfgtool.gt4py.run_cpu)
def twice(a: gtx.Field[gtx.Dims[X], float]):
    return 2.0 * a

if __name__ == "__main__":
    a = gtx.ones({X: 3})
    twice(a, out=(out := gtx.zeros({X: 3})))
    print(out.ndarray, "sdfgtool.optimize.optimizer" in sys.modules)
"""


def test_a_worker_compiles_into_the_cache_of_gt4py_and_a_later_run_finds_it(tmp_path, monkeypatch):
    (tmp_path / "script.py").write_text(SCRIPT)
    monkeypatch.setenv("GT4PY_BUILD_CACHE_LIFETIME", "persistent")
    monkeypatch.setenv("GT4PY_BUILD_CACHE_DIR", str(tmp_path))
    for mode in ("process", "serial"):
        monkeypatch.setenv("GT4PY_BUILD_JOBS_MODE", mode)
        done = subprocess.run([sys.executable, "script.py"], cwd=tmp_path, capture_output=True, text=True)
        assert done.stdout == "[2. 2. 2.] False\n", done.stderr
    assert len(list(tmp_path.glob(".gt4py_cache/sdfgtool/*/program.sdfg"))) == 1


@pytest.mark.parametrize("kind", ["wheel", "git"])
def test_the_extra_installs_outside_the_checkout(kind, tmp_path, monkeypatch):
    """From the last commit. The package index must be in reach."""
    monkeypatch.delenv("PYTHONPATH", raising=False)
    python, source = tmp_path / "env/bin/python", f"git+file://localhost{EXAMPLES.parent}"  # Old pips want a host.
    subprocess.run([sys.executable, "-m", "venv", tmp_path / "env"], check=True)
    if kind == "wheel":
        subprocess.run([python, "-m", "pip", "wheel", "--no-deps", "--wheel-dir", tmp_path, source], check=True)
        source = next(tmp_path.glob("*.whl")).as_uri()
    subprocess.run([python, "-m", "pip", "install", "--no-compile", f"sdfgtool[gt4py] @ {source}"], check=True)
    (tmp_path / "script.py").write_text(SCRIPT)
    done = subprocess.run([python, "script.py"], cwd=tmp_path, capture_output=True, text=True)
    assert done.stdout.startswith("[2. 2. 2.]"), done.stderr
