"""A step costs what it touches. The tests count work, and hold the shortcuts to the answers of the long way."""

import random
from dataclasses import replace

import islpy
import pytest

from sdfgtool.analysis import on_demand
from sdfgtool.analysis.accesses.collector import Collector
from sdfgtool.analysis.concurrency import concurrency
from sdfgtool.analysis.dependences import Dependences
from sdfgtool.analysis.forwarding import forward_scalars
from sdfgtool.analysis.liveness import Liveness
from sdfgtool.analysis.on_demand import LivenessOnDemand
from sdfgtool.errors import SdfgError
from sdfgtool.ir.difference import changed_part
from sdfgtool.ir.dtypes import DType
from sdfgtool.ir.nodes import Loop, Operation, Tasklet
from sdfgtool.ir.tree import every, mentioned, outermost_loops, walk
from sdfgtool.model import comparison
from sdfgtool.model.machine import usual_cpu
from sdfgtool.optimize import attempts
from sdfgtool.optimize.attempts import Attempts, State
from sdfgtool.optimize.fusing import Fuser
from sdfgtool.optimize.optimizer import optimize
from sdfgtool.optimize.subproblem import Subproblem
from sdfgtool.optimize.target import Choices, Target
from sdfgtool.transforms import replayer
from sdfgtool.transforms.affine.model import Model
from sdfgtool.transforms.fusion import recomputing
from sdfgtool.transforms.history import replay_history
from sdfgtool.transforms.loops.interchange import LoopInterchange
from sdfgtool.transforms.step import Context, Outcome
from support import parse
from transforming import assert_equivalent, assert_refused, replayed, transformed


def function(arguments, *lines):
    return "\n    ".join([f"def f({arguments}):", *lines])


def loop_of(arguments, statements, header="for i in range(N):"):
    return parse(function(arguments, header, *(f"    {each}" for each in statements)))


def nests_in_time(count):
    nest = ["for i in range(N):", "    for j in range(N):", "        A[j, i] += t"]
    return loop_of("A: float64[N, N]", nest * count, "for t in range(3):")


def counted(monkeypatch, owner, name):
    calls, original = [], getattr(owner, name)
    monkeypatch.setattr(owner, name, lambda *args: calls.append(args) or original(*args))
    return calls


def test_a_step_looks_only_into_the_loops_around_and_inside_its_own(monkeypatch):
    program, entered = nests_in_time(20), counted(monkeypatch, Collector, "enter")
    nest = outermost_loops(every(Loop, program.body)[0])[7]
    LoopInterchange(nest).apply(Context(program))
    assert len(entered) <= 6


def test_a_chain_of_temporaries_is_fused_to_its_end_with_few_copies(monkeypatch):
    count, clones = 64, counted(monkeypatch, recomputing, "clone")
    lines = [f"T{at}: float64[N]" for at in range(count)] + ["T0[:] = A[:]"]
    lines += [f"T{at + 1}[:] = T{at}[:] * 0.5 + A[:]" for at in range(count - 1)]
    program = parse(function("A: float64[N], B: float64[N]", *lines, f"B[:] = T{count - 1}[:]"))
    fused = optimize(program, Target(choices=Choices(model=False))).program
    assert len(every(Loop, fused.body)) == 1
    assert sum(len(every(Tasklet, body)) for body, *_ in clones) < 8 * count
    assert replay_history(fused.history).program == fused
    assert_equivalent(program, fused, (3,))


@pytest.mark.parametrize(
    ("statement", "kind"),
    [
        ("A[i] = A[i] * 0.5 + {at}", "map"),
        ("A[100 * i + {at}] = A[100 * i + {at}] + B[i]", "map"),
        ("A[99 * i + {at}] = B[i]", "for"),
        ("A[i + N] = A[i] + {at}", "map"),
        ("A[0] += B[i] * {at}", "reduce"),
        ("if B[i] > {at}: A[0] += B[i]", "reduce"),
        ("if B[i] > {at}: A[0] = B[i]", "for"),
    ],
)
def test_like_accesses_share_one_dependence_test(monkeypatch, statement, kind):
    program = loop_of("A: float64[100 * N + 100], B: float64[N]", [statement.format(at=at) for at in range(100)])
    tests = counted(monkeypatch, Dependences, "_test")
    context = Context(program)
    found = concurrency(every(Loop, program.body)[0], context.dependences)
    assert ("for" if found.obstacle else "reduce" if found.reductions else "map") == kind
    assert [len(each.tasklets) for each in found.reductions] == [100] * (kind == "reduce")
    assert len(tests) <= 4


def test_the_shortcuts_lose_no_pair_of_iterations_that_meet():
    """Against the elements that the iterations touch, enumerated."""
    draw = random.Random(0)
    for _ in range(60):
        step, slopes = draw.choice((1, 2, 3, -2)), [draw.choice((0, 1, 2, -3)) for _ in range(2)]
        offsets = [[draw.randrange(5) for _ in slopes] for _ in range(4)]
        write, read, *more = (
            ", ".join(f"30 + {a} * i + {b}" for a, b in zip(slopes, each, strict=True)) for each in offsets
        )
        values = range(9)[::step]
        header = f"for i in range({values.start}, {values.stop}, {step}):"
        program = loop_of("A: float64[60, 60]", [f"A[{write}] = A[{read}]", f"A[{more[0]}] = A[{more[1]}]"], header)
        (loop,), dependences = every(Loop, program.body), Dependences.of(program)
        at = {access: (1, 0, 3, 2)[number] for number, access in enumerate(dependences.accesses.by_loop[loop.id])}
        expected = {
            (first, second)
            for first in range(4)
            for second in range(4)
            if not first % 2 & second % 2
            and any(
                all(
                    a * early + b == a * late + c
                    for a, b, c in zip(slopes, offsets[first], offsets[second], strict=True)
                )
                for number, early in enumerate(values)
                for late in values[number + 1 :]
            )
        }
        assert {(at[each.first], at[each.second]) for each in dependences.find(loop)} == expected


@pytest.mark.parametrize(("stop", "plane", "kind"), [("N", "d", "map"), ("N + 1", "d", "for"), ("N", "0", "for")])
def test_a_periodic_subscript_keeps_the_iterations_of_one_period_apart(stop, plane, kind):
    lines = ["for d in range(2):", f"    B[{plane}, (i + s[d]) % N] = i"]
    program = loop_of("B: float64[2, N], s: int64[2]", lines, f"for i in range({stop}):")
    assert ("for" if concurrency(every(Loop, program.body)[0], Dependences.of(program)).obstacle else "map") == kind


JUMPING = """
def f(A: float64[N], n: int64):
    k = 0
    m = 1
    for i in range(N):
        x = A[i]
        while k < n:
            y = x + m
            if y > 3:
                break
            for j in range(k):
                if A[j] > x:
                    return
                if A[j] < 0:
                    continue
                m = j
            k += 1
        T: float64[m]
        T[0] = y
    A[0] = k
"""


@pytest.mark.parametrize("run", [1, 2, 23])
def test_liveness_on_demand_is_that_of_the_whole_program(monkeypatch, run):
    monkeypatch.setattr(on_demand, "_RUN", run)
    program = parse(JUMPING + "    for i in range(k):\n        m = A[i] > m\n    k += m\n" * 3)
    whole = Liveness(program)
    for node in walk(program.body):
        asked = LivenessOnDemand(program)
        assert (asked.before[node.id], asked.after[node.id]) == (whole.before[node.id], whole.after[node.id])


def test_what_is_remembered_of_a_loop_follows_its_declarations_and_what_is_live():
    program = parse(function("A: float64[N]", "for i in range(N):", "    x = A[i]", "    A[i] = x + 1", "A[0] = x"))
    loop = program.body.children[-2]
    dead = replace(program, body=replace(program.body, children=(loop,)))
    narrow = replace(dead, containers={**dead.containers, "x": replace(dead.containers["x"], dtype=DType.float32)})
    assert "x" not in mentioned(forward_scalars(dead).body)
    assert "x" in mentioned(forward_scalars(program).body.children[0])
    assert forward_scalars(dead).body != forward_scalars(narrow).body


def test_the_changed_part_has_whole_nests_inside_the_loops_around_them():
    before = nests_in_time(60)
    nest = outermost_loops(every(Loop, before.body)[0])[7]
    after = transformed(before, f"LoopToMap {nest.id}")
    for part in (changed_part(before, after), changed_part(after, before)):
        assert [loop.var for loop in every(Loop, part.body)] == ["t", "i", "j"] and len(every(Tasklet, part.body)) == 1


def test_a_spent_effort_costs_one_candidate(monkeypatch):
    monkeypatch.setattr(attempts, "_EFFORT", 10)
    trial = Attempts(State(Context(nests_in_time(3))))
    first, second, third = outermost_loops(every(Loop, trial.program.body)[0])
    with trial.trying("two steps"):
        applied = [bool(trial.apply(LoopInterchange(each))) for each in (first, second)]
    with trial.trying("one more"):
        applied.append(bool(trial.apply(LoopInterchange(third))))
    assert applied == [True, False, True]


@pytest.mark.parametrize("offsets", [8, 40])
def test_a_box_of_many_offsets_keeps_their_dependences(offsets):
    total = " + ".join(f"A[i - 1, j + {at}]" for at in range(offsets))
    lines = ["for i in range(1, N):", "    for j in range(N):", f"        A[i, j] = 0.01 * ({total})"]
    text = function(f"A: float64[N, N + {offsets}]", *lines)
    key = every(Tasklet, parse(text).body)[0].id
    legal, illegal = (f"AffineSchedule i order='{key}: j + {skew} * i, i'" for skew in (offsets - 1, offsets - 2))
    assert_equivalent(parse(text), transformed(parse(text), legal), (3,))
    assert_refused(text, illegal, because="would no longer follow")


def test_conditions_on_data_do_not_blur_what_the_subscripts_prove():
    flags = " and ".join(f"B[i, {at}] > 0" for at in range(3))
    lines = [f"{'    ' * depth}if {flags} or B[i, 3] > {depth}:" for depth in range(4)]
    program = loop_of("A: float64[2 * N], B: float64[N, 4]", [*lines, f"{'    ' * 4}A[i + N] = A[i]"])
    (loop,) = every(Loop, program.body)
    assert not list(Dependences.of(program).find(loop))


def test_isl_is_not_asked_for_short_distances_among_many_dependences(monkeypatch):
    asked = counted(monkeypatch, islpy.ScheduleConstraints, "set_proximity")
    for count, is_asked in ((1, True), (8, False)):
        lines = [line for at in range(count) for line in ("for i in range(N):", f"    A[i + {at}] = A[i + {at + 1}]")]
        program = loop_of("A: float64[N + 9], T: int64", lines, "for t in range(T):")
        asked.clear()
        assert Subproblem.of(Model(every(Loop, program.body)[0], Context(program))).band and bool(asked) == is_asked


def test_the_model_decides_what_is_computed_again():
    def is_stored(value):
        lines = ["T: float64[N + 2]", f"T[:] = {value}", "B[:] = T[0:N] + T[1:N + 1] + T[2:N + 2]"]
        program = parse(function("A: float64[N + 2], B: float64[N]", *lines))
        expansions = (f"ExpandLibraryNode {each.id}" for each in every(Operation, program.body))
        steps = Attempts(State(Context(transformed(program, *expansions))))
        Fuser(steps, Target(model=comparison.Model(steps.program, usual_cpu()))).run()
        assert_equivalent(program, steps.program, (4,))
        return "T" in mentioned(steps.program.body)

    assert not is_stored("2.0 * A[:]") and is_stored("exp(sin(A[:])) * tanh(A[:])")


def test_a_long_replay_finds_its_stages_again_and_blames_the_right_one(monkeypatch):
    monkeypatch.setattr(replayer, "_MOST_STAGES", 2)
    program = nests_in_time(5)
    steps = [f"LoopToMap {nest.id}" for nest in outermost_loops(every(Loop, program.body)[0])]
    stages = replayed(program, *steps).stages
    assert [len(stage.history.steps) for _, stage in stages] == [1, 2, 3, 4, 5]

    def repeating_a_statement(self, context):
        """Only the whole program shows that its ids are no longer unique."""
        body = context.program.body
        return Outcome(Context(replace(context.program, body=replace(body, children=body.children * 2))))

    monkeypatch.setattr(LoopInterchange, "apply", repeating_a_statement)
    with pytest.raises(SdfgError, match=r"step 4 \(LoopInterchange\): it would leave the program invalid"):
        replayed(program, *steps[:3], steps[3].replace("LoopToMap", "LoopInterchange"), steps[4])
