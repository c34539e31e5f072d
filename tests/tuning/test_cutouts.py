import numpy as np
import pytest

from sdfgtool.errors import BadArgument, Refused
from sdfgtool.formats import files
from sdfgtool.ir.assumptions import fixed_integers
from sdfgtool.ir.nodes import Contraction, Loop
from sdfgtool.ir.tree import every, outermost_loops
from sdfgtool.tuning.cutouts import Interceptor, cut_out
from support import EXAMPLES, assert_same, parse, run, sample, sdfgtool

STEPS = """
def f(A: float64[N], B: float64[N], T: int64):
    tmp: float64[N]
    total: float64
    for t in range(T):
        for i in range(N):
            tmp[i] = A[i] + t
        total = 1.0
        for j in range(N):
            total = total + tmp[j]
        for k in range(N):
            A[k] = total * B[k]
"""


def loop_ids(program):
    return {loop.var: loop.id for loop in every(Loop, program.body)}


def test_the_inputs_are_those_of_the_visit_and_a_scalar_comes_back(tmp_path):
    (tmp_path / "f.py").write_text(STEPS)
    np.savez(tmp_path / "in.npz", A=[1.0, 2.0], B=[1.0, 3.0], T=3)
    words = "--inputs", "in.npz", "--visit", 2, "--save-inputs", "nest.npz", "-o", "nest.sdfg"
    assert sdfgtool("cutout", "f.py", loop_ids(parse(STEPS))["j"], *words, cwd=tmp_path).returncode == 0
    given = dict(np.load(tmp_path / "nest.npz"))
    assert given.keys() == {"N", "tmp", "total", "total_out"} and given["tmp"].tolist() == [5, 13]
    assert run(files.load(tmp_path / "nest.sdfg"), **given)["total_out"].tolist() == [19]


def test_a_region_keeps_the_transients_that_only_it_uses():
    program = parse("""
        def f(A: float64[N], B: float64[N], C: float64[N]):
            tmp: float64[N]
            for i in range(N):
                tmp[i] = 2 * A[i]
            for j in range(N):
                B[j] = tmp[N - 1 - j]
            for k in range(N):
                C[k] = B[k]
        """)
    ids = loop_ids(program)
    part = cut_out(program, ids["i"], ids["j"]).program
    assert part.arguments == ("A", "B", "N")
    assert run(part, A=np.arange(3.0), B=np.zeros(3))["B"].tolist() == [4, 2, 0]


def test_a_transient_that_carries_values_between_visits_is_an_argument():
    program = parse("""
        def f(A: float64[N], T: int64):
            last: float64[N]
            for t in range(T):
                for i in range(N):
                    if t > 0:
                        A[i] += last[i]
                    last[i] = A[i]
        """)
    assert set(cut_out(program, loop_ids(program)["i"]).program.arguments) == {"A", "N", "last", "t"}


def test_a_library_node_is_cut_out_of_its_block():
    program = files.load(EXAMPLES / "mlp" / "dace2.sdfg")
    part = cut_out(program, every(Contraction, program.body)[0].id).program
    assert len(every(Contraction, part.body)) == 1 and not every(Loop, part.body)


def test_the_members_of_a_structure_become_plain_arguments():
    program = parse("""
        def f(body: pointer(Body), result: float64[4]):
            class Body:
                mass: float64[:]
            with unpacked():
                body.mass: float64[4]
            for k in range(4):
                result[k] = 2 * body.mass[k]
        """)
    part = cut_out(program, loop_ids(program)["k"])
    assert part.given == {"result": "result", "body_mass": "body.mass"}
    assert run(part.program, body_mass=np.ones(4), result=np.zeros(4))["result"].tolist() == [2] * 4


def test_what_cannot_stand_alone_is_refused():
    program = parse("""
        def f(A: float64[N]):
            for i in range(N):
                if A[i] > 0:
                    break
                for j in range(N):
                    A[j] = 0
        """)
    outer, inner = every(Loop, program.body)
    with pytest.raises(Refused, match="a break"):
        cut_out(program, outer.body.children[0].id)
    with pytest.raises(BadArgument, match="does not follow"):
        cut_out(program, inner.id, outer.id)
    with pytest.raises(BadArgument, match="no statement with the id 999"):
        cut_out(program, 999)


@pytest.mark.long
def test_a_nest_that_is_not_reached_has_no_inputs():
    part = cut_out(program := parse(STEPS), loop_ids(program)["k"])
    with pytest.raises(Refused, match="reaches it fewer than 4 times"):
        Interceptor(program, [part], visit=4).inputs(part, sample(program, N=3, T=3))


@pytest.mark.long
@pytest.mark.parametrize("file", ["hdiff/dace2.sdfg", "jacobi_2d/dace2_raw.sdfg", "gemm_loops/docc.json"])
def test_the_last_nest_on_its_inputs_gives_the_results_of_the_program(file):
    program = files.load(EXAMPLES / file)
    arguments = sample(program, **dict.fromkeys(fixed_integers(program), 6))
    part = cut_out(program, outermost_loops(program.body)[-1].id)
    found = run(part.program, **Interceptor(program, [part]).inputs(part, arguments))
    whole = run(program, **arguments)
    shared = {name: np.ravel(whole[name]) for name in found.keys() & whole.keys() if np.ndim(whole[name])}
    assert shared
    assert_same({name: np.ravel(each) for name, each in found.items()}, shared)
