"""Whatever breaks down in a search costs one candidate, and is told."""

import json
from dataclasses import replace

import islpy
import pytest

from sdfgtool.analysis.presburger import TooHard
from sdfgtool.errors import Refused
from sdfgtool.ir.expr import Ref
from sdfgtool.ir.tree import map_expressions
from sdfgtool.optimize import fusing, kernels, scheduling, subproblem
from sdfgtool.optimize.optimizer import optimize
from sdfgtool.optimize.target import Target, target_for
from sdfgtool.transforms.affine import generation
from sdfgtool.transforms.fusion.map_fusion import MapFusion
from sdfgtool.transforms.graph.simplify import Simplify
from sdfgtool.transforms.loops.tiling import LoopTiling
from sdfgtool.transforms.offers import offers
from sdfgtool.transforms.step import Context, Outcome
from support import parse, sdfgtool
from transforming import assert_equivalent, transformed

RED_BLACK = """
def red_black(A: float64[N], T: int64):
    for t in range(T):
        for c in range(2):
            for i in range(1 + c, N - 1, 2):
                A[i] = 0.5 * (A[i - 1] + A[i + 1])
"""
THREE_NESTS = parse("""
    def f(A: float64[N], B: float64[N], C: float64[N, N]):
        for i in range(N):
            A[i] = A[i] * 2
        for j in range(N):
            B[j] = A[j] + 1
        for k in range(1, N):  # @50
            for l in range(1, N):
                C[k, l] = C[k - 1, l] + C[k, l - 1]  # @52
""")
GPU = target_for({}, False, "cuda")


def steps_of(result):
    return {step["transformation_type"] for step in result.program.history.steps}


def raising(error):
    def fail(*_, **__):
        raise error

    return fail


def isl_error(*_, **__):
    islpy.Set("{ [i] }").intersect(islpy.Set("{ [i, j] }"))


def test_isl_schedules_a_red_black_sweep():
    program = parse(RED_BLACK)
    result = optimize(program, Target())
    assert not result.failures and not any("isl" in remark.text for remark in result.remarks)
    assert_equivalent(program, result.program, (0, 3, 8))
    assert json.loads(sdfgtool("optimize", "--backend", "cuda", "--json", stdin=RED_BLACK).stdout)["nests"]


def test_the_scheduler_is_spared_the_sizes_of_a_deep_nest(monkeypatch):
    counters, asked = "abcdef", []
    loops = "".join(f"{'    ' * depth}for {var} in range(1, N):\n" for depth, var in enumerate(counters, 1))
    terms = (f"A[{', '.join(var + ' - 1' * (var == moved) for var in counters)}]" for moved in counters)
    program = parse(
        f"def f(A: float64[N, N, N, N, N, N]):\n{loops}{'    ' * 7}A[{', '.join(counters)}] = {' + '.join(terms)}"
    )
    monkeypatch.setattr(islpy.ScheduleConstraints, "compute_schedule", lambda self: asked.append(self) or isl_error())
    optimize(program, Target())
    assert not asked[0].get_validity().dim(islpy.dim_type.param)


ISL, BUDGET = (isl_error, "isl found no"), (raising(TooHard()), "isl found no")
DEPTH, BUG = (raising(RecursionError()), "nested too deeply"), (raising(KeyError("x")), "internal error (KeyError")


@pytest.mark.parametrize(
    ("owner", "name", "fault", "told", "target", "kept"),
    [
        (subproblem.Subproblem, "_schedule", *ISL, Target(), "MapFusion"),
        (subproblem.Subproblem, "_schedule", *BUG, Target(), "MapFusion"),
        (subproblem.Subproblem, "_schedule", *DEPTH, GPU, "GPUTransformSDFG"),
        (scheduling, "call_blas", *BUDGET, Target(), "AffineSchedule"),
        (fusing, "ranges_agree", *BUG, Target(), "AffineSchedule"),
        (MapFusion, "apply", *ISL, Target(), "AffineSchedule"),
        (Simplify, "apply", *DEPTH, Target(), "MapFusion"),
        (kernels, "_shape", *BUG, GPU, "GPUTransformSDFG"),
    ],
)
def test_a_breakdown_costs_only_its_candidate(monkeypatch, fault, told, owner, name, target, kept):
    monkeypatch.setattr(owner, name, fault)
    result = optimize(THREE_NESTS, target)
    assert kept in steps_of(result)
    assert any(told in remark.text and remark.is_obstacle for remark in result.remarks)
    assert_equivalent(THREE_NESTS, result.program, (4,))


def test_a_step_that_leaves_the_program_invalid_is_dropped(monkeypatch):
    def damage(_, context):
        body = map_expressions(context.program.body, lambda expr: Ref("A") if expr == Ref("N") else expr)
        return Outcome(Context(replace(context.program, body=body)))

    monkeypatch.setattr(scheduling.AffineSchedule, "apply", damage)
    result = optimize(THREE_NESTS, Target())
    assert "MapFusion" in steps_of(result) and "AffineSchedule" not in steps_of(result)
    assert "AffineSchedule failed: it would leave the program invalid" in result.failures[0].text


def test_an_explicit_step_is_refused_where_isl_fails(monkeypatch):
    monkeypatch.setattr(generation, "generate", isl_error)
    monkeypatch.setattr(LoopTiling, "apply", isl_error)
    for step in ("AffineSchedule 50 order='52: k, l'", "LoopTiling i tile_size=4"):
        with pytest.raises(Refused, match=r"too intricate|isl found no answer"):
            transformed(THREE_NESTS, step)


def test_the_list_of_steps_outlives_a_faulty_one(monkeypatch):
    monkeypatch.setattr(LoopTiling, "apply", isl_error)
    monkeypatch.setattr(MapFusion, "candidates", raising(KeyError("x")))
    with pytest.warns(UserWarning, match=r"MapFusion\w* is left out: internal error"):
        found = offers(THREE_NESTS)
    assert {offer.refusal for offer in found if offer.description.name == "LoopTiling"} == {
        "isl found no answer within its limits"
    }
    assert any(offer.refusal is None for offer in found)
