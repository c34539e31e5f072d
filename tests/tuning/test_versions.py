from dataclasses import replace

import pytest

from sdfgtool.ir.nodes import Loop
from sdfgtool.ir.tree import every, outermost_loops
from sdfgtool.optimize.optimizer import optimize
from sdfgtool.optimize.target import Target
from sdfgtool.transforms.recipe import parse_recipe
from sdfgtool.transforms.replayer import replay
from sdfgtool.tuning.keys import SizeClass, nest_key, size_class
from sdfgtool.tuning.knobs import updated
from sdfgtool.tuning.versions import Versions, counterpart
from support import assert_same, parse, run, sample

TWO_NESTS = """
def f(A: float64[N, M], x: float64[M], y: float64[N], B: float64[N, M]):
    s: float64
    for i in range(N):
        s = 0.0
        for j in range(M):
            s += A[i, j] * x[j]
        y[i] = s
    for k in range(1, N):
        for m in range(M):
            B[k, m] = 0.5 * B[k - 1, m] + 1
"""
STENCIL = """
def f(A: float64[N, N], B: float64[N, N], T: int64):
    for t in range(T):
        for i in range(1, N - 1):
            for j in range(N):
                B[i, j] = 0.5 * (A[i - 1, j] + A[i + 1, j])
        for k in range(1, N - 1):
            for m in range(N):
                A[k, m] = 0.5 * (B[k - 1, m] + B[k + 1, m])
"""


def candidates(versions):
    nests = tuple(each.id for each in outermost_loops(versions.plain.program.body))
    return versions.changes((), nests, nests)


def applied(versions, text):
    change = next(each for changes in candidates(versions) for each in changes if text in each.text)
    return versions.with_setting(updated((), change.updates)).program


def names_of_steps(program):
    return [step["transformation_type"] for step in program.history.steps]


@pytest.fixture(scope="module")
def two_nests():
    return Versions(parse(TWO_NESTS), Target(sizes={"N": 3000, "M": 100}))


def test_without_a_setting_it_is_the_plain_result(two_nests):
    assert two_nests.with_setting(()).program.history == optimize(two_nests.program, two_nests.target).program.history


@pytest.mark.parametrize(
    ("text", "step"),
    [
        ("3 vectors", "VectorLanes"),
        ("by 2 and jammed", "UnrollAndJam"),
        ("M=100", "Assume"),
        ("no threads", "VectorizeTransform"),
    ],
)
def test_a_candidate_is_an_ordinary_recipe_with_the_same_results(two_nests, text, step):
    program, arguments = applied(two_nests, text), sample(two_nests.program, N=5, M=4)
    assert step in names_of_steps(program)[len(names_of_steps(two_nests.plain.program)) :]
    assert replay(two_nests.program, parse_recipe(list(program.history.steps), "found")).program == program
    assert_same(run(program, **arguments), run(two_nests.program, **arguments))


def test_a_candidate_leaves_the_other_nest_alone(two_nests):
    plain, program = two_nests.plain.program, applied(two_nests, "loop i (id 1) unrolled by 2")
    first, second = outermost_loops(plain.body)
    assert len(counterpart(plain, first.id, program)) == 4  # With loops before, after and for the rest.
    assert outermost_loops(program.body)[-1] == second


def test_sizes_that_were_made_up_get_no_code(two_nests):
    versions = Versions(two_nests.program, replace(two_nests.target, seeded=frozenset("N")))
    assert {each.text for each in candidates(versions)[0] if "code for" in each.text} == {"code for M=100"}


def test_the_model_is_overruled_and_a_size_of_its_step_varies():
    versions = Versions(parse(STENCIL), Target(sizes={"N": 3000, "T": 100}))
    assert "TilePipeline" in names_of_steps(versions.plain.program)
    assert "TilePipeline" not in names_of_steps(applied(versions, "rolling buffers"))
    assert 32 in [step["parameters"].get("strips") for step in applied(versions, "strips=32").history.steps]


def key_of(text):
    program = parse(text)
    return nest_key(every(Loop, program.body)[0], program.containers)


def test_a_key_ignores_names_and_constants_but_not_subscripts_or_types():
    text = "def f(A: float64[N, N], B: float64[N, N]):\n"
    text += " for i in range(N):\n  for j in range(N):\n   B[i, j] = 2 * A[i, j]"
    renamed = text.replace("A", "z").replace("j", "a").replace("N", "40").replace("2 *", "3.5 *")
    assert key_of(text) == key_of(renamed)
    assert (
        key_of(text) != key_of(text.replace("A[i, j]", "A[j, i]")) != key_of(text.replace("64", "32")) != key_of(text)
    )


def test_sizes_are_near_within_a_factor_and_unknown_ones_are_near_all():
    program = parse(TWO_NESTS)
    usual, larger, short_rows, unknown = (
        size_class(program.body, program, sizes)
        for sizes in ({"N": 500, "M": 500}, {"N": 900, "M": 800}, {"N": 9000, "M": 20}, {})
    )
    assert usual.distance(larger) is not None and usual.distance(short_rows) is None
    assert unknown == SizeClass(0, 0) and unknown.distance(short_rows) == 0
