import pytest

from marks import mostly_long
from sdfgtool.cli.recipes import read_recipe
from sdfgtool.formats import files
from sdfgtool.ir.nodes import Contraction, Loop
from sdfgtool.ir.tree import every, outermost_loops
from sdfgtool.transforms.loops.perfect_nests import perfect_chain
from sdfgtool.transforms.replayer import replay
from sdfgtool.verification.search import compare_seeded
from sdfgtool.verification.subject import Setting
from support import EXAMPLES

PRODUCTS = ["gemm_loops/dace1.sdfg", "gemm_loops/dace2.sdfg", "gemm_loops/docc.json", "matmul.sdfg.py"]


def applied(recipe, file):
    """Having checked that the results stay the same."""
    before = files.load(EXAMPLES / file)
    after = replay(before, read_recipe(recipe)).program
    verdict = compare_seeded(before, after, Setting("cpu"), {}, {})
    assert verdict.is_same and verdict.inputs > 3
    return after


@pytest.mark.parametrize("file", mostly_long(PRODUCTS))
def test_tile_puts_three_tile_loops_around_a_product(file):
    product = outermost_loops(applied("tile.json", file).body)[-1]
    assert ["_tile" in loop.var for loop in perfect_chain(product)] == [True, True, True, False]


@pytest.mark.parametrize("file", mostly_long(["lu/dace2.sdfg", "jacobi_2d/docc.json"]))
def test_tile_goes_inside_a_loop_that_must_stay(file):
    (outer,) = outermost_loops(applied("tile.json", file).body)
    assert "_tile" not in outer.var
    assert any("_tile" in loop.var for loop in every(Loop, outer))


@pytest.mark.parametrize("file", mostly_long(["nbody/dace2.sdfg", "cholesky/docc.json", "histogram/dace1.sdfg"]))
def test_parallelize(file):
    assert any(loop.schedule == "parallel" for loop in every(Loop, applied("parallelize.json", file).body))


@pytest.mark.parametrize("file", mostly_long(PRODUCTS[1:]))
def test_matmul_packs_panels_for_a_register_kernel(file):
    program = applied("matmul.json", file)
    assert "panels" in program.containers and any(loop.lanes > 1 for loop in every(Loop, program.body))
    assert not every(Contraction, program.body)


@pytest.mark.parametrize("file", mostly_long(PRODUCTS[1:]))
def test_blas_makes_one_matrix_product(file):
    (node,) = every(Contraction, applied("blas.json", file).body)
    assert list(map(len, node.letters)) == [2, 2, 2]


@pytest.mark.parametrize("file", mostly_long(["jacobi_2d/dace2.sdfg", "jacobi_2d/docc.json", "seidel.sdfg.py"]))
def test_time_tile(file):
    (nest,) = outermost_loops(applied("time_tile.json", file).body)
    assert [loop.var for loop in perfect_chain(nest)][:3] == ["t_tile0", "slab0", "t"]
