"""Recorded recipes, replayed on programs that have been edited."""

import json
import pickle
import random
import textwrap
from dataclasses import replace

import jsonschema
import pytest
from random_edits import SAME, STOPPED, decoy_trial, tagged, trials, with_numbered_temporaries

from compatibility.interface import STORED
from sdfgtool.errors import InvalidRecipe, Refused
from sdfgtool.formats import files
from sdfgtool.transforms import recipe as recipes
from sdfgtool.transforms.graph.simplify import simplify_and_record
from sdfgtool.transforms.recipe import parse_recipe
from sdfgtool.transforms.reference import recipe_schema
from sdfgtool.transforms.replayer import replay
from sdfgtool.transforms.targets.recording import recipe_of, recipe_text
from support import EXAMPLES, parse, sdfgtool, shown
from transforming import transformed

TILE_SECOND = "LoopTiling i#1 tile_size=4"


def program(*statements, arrays="ABCD", transients="", sizes="N"):
    """A statement such as `B[i] = A[i]` stands in a loop over i of its own."""
    declared = ", ".join([*(f"{name}: float64[N]" for name in arrays), *(f"{name}: int64" for name in sizes)])
    loops = [f"for i in range(N):\n    {each}" if "[i]" in each and "for" not in each else each for each in statements]
    body = "\n".join([*(f"{name}: float64[N]" for name in transients.split()), *loops])
    return parse(f"def f({declared}):\n" + textwrap.indent(body, "    "))


def again(recorded, edited, **options):
    return replay(edited, parse_recipe(json.loads(recipe_text(recipe_of(recorded))), "r.json"), **options)


def assert_follows(before, steps, after, wanted):
    result = again(transformed(before, *steps), after)
    assert shown(result.program) == shown(transformed(after, *wanted))
    return result


TWINS = "B[i] = 2.0 * A[i]", "D[i] = 2.0 * C[i]"


@pytest.mark.parametrize(
    ("edited", "nth"),
    [
        (program("A[0] = 1.0", *TWINS), 1),
        (program("C[i] = 2.0 * A[i]", *TWINS), 2),
        (program(TWINS[1]), 0),
        (program(TWINS[1], arrays="CD"), 0),
        (program(*TWINS[::-1]), 0),
        (program(TWINS[0], "D[i] = 3.0 * C[i]"), 1),
        (program("Q[i] = 2.0 * P[i]", "S[i] = 2.0 * R[i]", arrays="PQRS"), 1),
        (program("S[i] = 2.0 * C[i]", "B[i] = 2.0 * A[i]", arrays="ABCS"), 0),
    ],
)
def test_a_step_follows_its_nest(edited, nth):
    assert not assert_follows(program(*TWINS), [TILE_SECOND], edited, [f"LoopTiling i#{nth} tile_size=4"]).remarks


@pytest.mark.parametrize(
    ("edited", "cause"),
    [
        (program(TWINS[0]), r"is gone; the nearest is loop i \(id 1\) at test:2 that writes B and reads A"),
        (program(TWINS[0], arrays="AB"), "is gone"),
        (program(TWINS[0], "F[i] = 2.0 * E[i]", arrays="ABCDEF"), "is gone"),
        (program("F[i] = 2.0 * E[i]", TWINS[0], arrays="EFAB"), "is gone"),
        (program(TWINS[0], "C[i] = 2.0 * D[i]"), "is gone"),
        (program(*TWINS, TWINS[1]), r"is ambiguous: it may be loop i \(id \d+\) at test:4 .*, or loop i .* at test:6"),
        (program("A[0] = 1.0"), "is gone, and no loop is left"),
    ],
)
def test_a_step_never_takes_a_twin(edited, cause):
    start = r"step 1 \(LoopTiling\): its target \d+, the loop i that writes D and reads C, "
    with pytest.raises(Refused, match=start + cause):
        again(transformed(program(*TWINS), TILE_SECOND), edited)


def test_equal_twins_go_by_their_order_while_all_are_there():
    same = ["A[i] = 2.0 * A[i]"] * 2
    assert_follows(program(*same), [TILE_SECOND], program("B[i] = 0.0", *same), ["LoopTiling i#2 tile_size=4"])
    with pytest.raises(Refused, match="is ambiguous, since its twins have changed or moved"):
        again(transformed(program(*same), TILE_SECOND), program("B[i] = 0.0", same[0]))


SWEEP = "for i in range(N):\n    A[i] = 2.0 * A[i]"


def under(head, *statements):
    return f"{head}:\n" + textwrap.indent("\n".join(statements), "    ")


@pytest.mark.parametrize(
    ("one", "other"),
    [
        (SWEEP, SWEEP.replace("(N)", "(M)")),
        ("B[i] = A[i] + A[M]", "B[i] = A[i] + A[K]"),
        (under("if M == 0", SWEEP), under("if M == 1", SWEEP)),
        (under("for t in range(M)", SWEEP), under("for t in range(K)", SWEEP)),
        (under("for t in range(M)", SWEEP, "B[0] = 1.0"), under("for t in range(M)", SWEEP, "C[0] = 1.0")),
    ],
    ids=["bounds", "subscripts", "conditions", "outer loops", "neighbours"],
)
def test_equal_twins_go_by_their_looks_before_their_order(one, other):
    before, step = program(one, other, sizes="NMK"), "LoopTiling i#0 tile_size=4"
    assert_follows(before, [step], program(other, one, sizes="NMK"), [TILE_SECOND])
    assert_follows(before, [step], program(one, sizes="NMK"), [step])
    with pytest.raises(Refused, match="is ambiguous"):
        again(transformed(before, step), program(other, other, sizes="NMK"))


ZEROS = "T[i] = 0.0", "U[i] = 0.0"


@pytest.mark.parametrize(
    ("before", "after"),
    [
        (program(*TWINS), program(*TWINS[::-1], arrays="CDAB")),
        (program(SWEEP, SWEEP), program(SWEEP, "B[i] = 2.0 * B[i]")),
        tuple(program(*ZEROS, f"B[i] = {one}[i] - {other}[i]", transients="T U") for one, other in ("TU", "UT")),
        tuple(
            program(under(head, *one) + "\n" + under("else", *other))
            for head, one, other in (
                ("if N > 4", [SWEEP], [SWEEP, "B[0] = 1.0"]),
                ("if N <= 4", [SWEEP, "B[0] = 1.0"], [SWEEP]),
            )
        ),
    ],
    ids=["swapped names", "a twin takes its place", "swapped uses", "swapped branches"],
)
def test_a_replay_stops_where_the_marks_contradict_each_other(before, after):
    with pytest.raises(Refused, match="is ambiguous"):
        again(transformed(before, "LoopTiling i#0 tile_size=4"), after)


def test_twins_between_temporaries_go_by_the_flow_and_not_by_their_numbers():
    def chains(*ends):
        stages = ("t{2}[i] = {0}[i] + 1.0", "u{2}[i] = exp(t{2}[i])", "{1}[i] = u{2}[i] * u{2}[i]")
        statements = [stage.format(*pair, at) for at, pair in enumerate(ends) for stage in stages]
        return program(*statements, transients=" ".join(f"t{at} u{at}" for at in range(len(ends))))

    assert_follows(chains("AB", "CD"), [TILE_SECOND], chains("CD", "AB"), ["LoopTiling i#4 tile_size=4"])
    with pytest.raises(Refused, match="is gone"):
        again(transformed(chains("AB", "CD"), TILE_SECOND), chains("CD"))


def test_a_nest_that_fills_a_temporary_is_not_taken_for_one_that_fills_another_array():
    before = program("T[i] = 0.0", "A[0] = T[0]", transients="T")
    with pytest.raises(Refused, match="is gone"):
        again(transformed(before, "LoopToMap i"), program("B[i] = 0.0", "T[0] = 1.0", "A[0] = T[0]", transients="T"))


def test_a_loop_whose_body_was_edited_is_followed_with_a_warning():
    edited = program(TWINS[0], "D[i] = 2.0 * C[i] + A[i]")
    (remark,) = assert_follows(program(*TWINS), [TILE_SECOND], edited, [TILE_SECOND]).remarks
    assert "has been edited, and is now loop i" in remark and remark.endswith("writes D and reads A, C")


def test_loops_that_the_user_has_interchanged_are_not_mixed_up():
    def nest(outer, inner):
        return program(f"for {outer} in range(N):\n    for {inner} in range(N):\n        B[i] += A[j]")

    assert_follows(nest("i", "j"), ["LoopTiling i tile_size=2"], nest("j", "i"), ["LoopTiling i tile_size=2"])


NEST = """
def f({A}: float64[{N}, {M}], {y}: float64[{N}], {M}: int64, {N}: int64):
    {s}: float64
    {T}: float64[{N}, {M}]
    {first}
    for {i} in range({N}):
        {s} = 0.0
        for {j} in range({M}):
            {T}[{i}, {j}] = {A}[{i}, {j}] * 2.0
            {s} = {s} + {T}[{i}, {j}]
        {y}[{i}] = {s}
"""
PLAIN = {name: name for name in "AyNMsTij"} | {"first": "pass"}
RENAMED = dict(zip("AyNMsTij", "XwKLrUji", strict=True)) | {"first": "for k in range(K):\n        w[k] = 1.0"}


def order(tree):
    (loop,) = [each for each in tree.body.children if getattr(each, "body", None)][-1:]
    start, inner, end = loop.body.children
    ids = start.operations[0].id, inner.body.children[0].operations[0].id, end.operations[0].id
    return dict(zip("abc", ids, strict=True))


@pytest.mark.parametrize(
    "steps",
    [
        ["LoopSplit {j} split_point={i}+{M}//2"],
        ["LoopVersioning {i} sizes={N},{M} least=8"],
        ["Assume symbol={M} value=8"],
        ["PadArray array={T} period=1024"],
        ["LoopTiling {j} tile_size=4", "InLocalStorage {j} {A}"],
        ["LoopTiling {j} tile_size=4 as=t", "LoopTiling t.outer tile_size=2"],
        ["ExpandTemporary {i} container={s}", 'AffineSchedule {i} order="{a}: 0, {i}; {b}: 1, {j}, {i}; {c}: 2, {i}"'],
    ],
    ids=lambda steps: steps[-1].split()[0],
)
def test_parameters_and_later_steps_follow_too(steps):
    before, after = (parse(NEST.format(**names)) for names in (PLAIN, RENAMED))
    old, new = (
        [step.format(**names, **order(tree)) for step in steps] for names, tree in ((PLAIN, before), (RENAMED, after))
    )
    assert_follows(before, old, after, new)


def test_a_region_takes_in_no_new_nest():
    def stages(*more):
        statements = "for i in map_range(N):\n    T[i] = A[i]", *more, "for k in map_range(N):\n    B[k] = T[k]"
        return program(*statements, transients="T")

    with pytest.raises(Refused, match="its region had 2 nests and now has 3"):
        again(transformed(stages(), "NestSDFG i k"), stages("for j in map_range(N):\n    D[j] = C[j]"))


def test_skipping_leaves_out_what_depends_on_a_lost_target(tmp_path):
    steps = "LoopTiling i#0 tile_size=8 as=t", "LoopTiling t.outer tile_size=2", "LoopToMap i#1"
    (tmp_path / "r.json").write_bytes(recipe_text(recipe_of(transformed(program(*TWINS), *steps))))
    (tmp_path / "p.py").write_bytes(files.write(edited := program(TWINS[1]), "text"))
    assert sdfgtool("replay", "p.py", "r.json", cwd=tmp_path).returncode == 1
    done = sdfgtool("replay", "p.py", "r.json", "--skip-inapplicable", "--to", "text", cwd=tmp_path)
    first, second = done.stderr.splitlines()
    assert done.returncode == 0 and shown(parse(done.stdout)) == shown(transformed(edited, "LoopToMap i"))
    assert "step 1 (LoopTiling): skipped: its target 1, the loop i that writes B and reads A, is gone" in first
    assert second.endswith("step 2 (LoopTiling): skipped: it depends on step 1 (LoopTiling), which was skipped")


def test_steps_can_be_removed_and_changed_by_hand():
    steps = "LoopTiling i#0 tile_size=8", "LoopTiling i#1 tile_size=4 as=t", "LoopToMap t.outer"
    _, *recipe = recipe_of(transformed(before := program(*TWINS), *steps))
    recipe[0]["parameters"] = {"tile_size": 16}
    wanted = transformed(before, steps[1].replace("4", "16"), steps[2])
    assert shown(replay(before, parse_recipe(recipe, "r")).program) == shown(wanted)
    with pytest.raises(Refused, match='comes from a step with "as": "s2", which is missing'):
        replay(before, parse_recipe(recipe[1:], "r"))
    recipe[0]["subgraph"] = {"0": {"element_id": 1}}
    assert shown(replay(before, parse_recipe(recipe[:1], "r")).program) == shown(
        transformed(before, "LoopTiling 1 tile_size=16")
    )


def test_a_history_gives_one_recipe_wherever_it_has_been():
    done = transformed(transformed(program(*TWINS), TILE_SECOND), "LoopToMap i_tile0")
    recipe = recipe_of(done)
    assert recipe == recipe_of(files.read(files.write(done, "native"), "file"))
    assert pickle.loads(pickle.dumps(done.history.steps)) == done.history.steps
    jsonschema.Draft202012Validator(recipe_schema()).validate(recipe)


@pytest.mark.parametrize("form", ["native", "text", "dace", "docc"])
def test_a_recipe_is_not_applied_to_what_it_has_made(form):
    steps = TILE_SECOND, "LoopShift i#0 offset=1", "Simplify"
    done = transformed(origin := program(*TWINS), *steps)
    for count in (1, 3):
        saved = files.read(files.write(transformed(origin, *steps[:count]), form), "saved")
        with pytest.raises(Refused, match=r"(?s)step 1 .*the program (has|seems to have) had this step already"):
            again(done, saved)
    skipped = again(done, saved, skip_inapplicable=True)
    assert shown(skipped.program).count("for ") == 3 and "had this step already" in skipped.remarks[-1]
    assert shown(again(done, files.read(files.write(origin, "text"), "origin")).program) == shown(done)


GRID = "def f(A: float64[N, N], B: float64[N, N], C: float64[N, N]):\n"


def nest(outer, inner, statement):
    return f"    for {outer} in range(N):\n        for {inner} in range(N):\n            {statement}\n"


def test_a_new_nest_that_looks_like_a_result_does_not_stop_a_recipe():
    target = nest("j", "i", "B[i, j] = B[i, j] + A[i, j]")
    edited = parse(GRID + nest("i", "j", "B[i, j] = 0.0") + target)
    assert_follows(parse(GRID + target), ["LoopInterchange j i"], edited, ["LoopInterchange j#1 i#1"])


def test_only_the_step_whose_result_was_written_into_the_source_is_skipped():
    first, second = nest("k", "m", "C[k, m] = A[k, m]"), "B[i, j] = 2.0 * A[i, j]"
    done = transformed(parse(GRID + first + nest("j", "i", second)), "LoopTiling k tile_size=4", "LoopInterchange j i")
    edited = parse(GRID + first + nest("i", "j", second))
    with pytest.raises(Refused, match=r"(?s)step 2 .* had this step already"):
        again(done, edited)
    assert shown(again(done, edited, skip_inapplicable=True).program).count("k_tile0 in") == 1


def test_a_loop_may_be_tiled_twice_by_one_recipe():
    steps = "Simplify", "LoopTiling i tile_size=64", "LoopTiling i tile_size=4", "Simplify"
    done = transformed(origin := program(TWINS[0]), *steps)
    assert shown(again(done, origin).program) == shown(again(done, transformed(origin, "Simplify")).program)
    assert shown(again(done, origin).program) == shown(done)


def test_steps_that_undo_each_other_still_apply_to_where_they_started():
    there = transformed(origin := program(TWINS[0]), "LoopShift i offset=1")
    back = transformed(replace(there, history=None), "LoopShift i offset=-1")
    assert shown(again(transformed(there, "LoopShift i offset=-1"), origin).program) == shown(back)
    assert shown(replay(origin, parse_recipe(recipe_of(there) + recipe_of(back), "r")).program) == shown(back)


def test_what_simplify_made_between_other_steps_is_a_target_too():
    counted = "k = 0\nwhile k < N:\n    C[k] = 1.0\n    k = k + 1"
    before, after = (program("k: int64", *more, TWINS[0], counted) for more in ((), (TWINS[1],)))
    done = transformed(simplify_and_record(transformed(before, "LoopToMap i")).program, "LoopTiling k tile_size=2")
    wanted = transformed(after, "LoopToMap i#1", "Simplify", "LoopTiling k tile_size=2")
    assert shown(again(done, after).program) == shown(wanted)


@pytest.mark.long
def test_without_targets_a_recipe_has_only_what_doccs_have(tmp_path):
    (tmp_path / "p").write_bytes(files.write(done := transformed(program(*TWINS), TILE_SECOND), "native"))
    recipe = json.loads(sdfgtool("history", "p", "--record", "-", "--ids-only", cwd=tmp_path).stdout)
    assert recipe == list(done.history.steps) and [*recipe[0]] == ["transformation_type", "subgraph", "parameters"]


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"version": 3}, "format version 3, but this sdfgtool reads up to 2"),
        ({"targets": ["x"]}, "targets must be an object"),
        ({"targets": {"1": 1}}, 'target 1: it is an object with the key "is"'),
        ({"targets": {"1": {"is": "loop i", "key": "x"}}}, "target 1: its key is damaged"),
        ({"targets": {"1": {"is": "loop i", "write": "B"}}}, "did you mean writes"),
        ({"targets": {"i": {"counter": "x"}}}, "its counter is damaged"),
    ],
)
def test_damaged_targets_are_named(change, cause):
    (step,) = recipe_of(transformed(program(*TWINS), TILE_SECOND))
    with pytest.raises(InvalidRecipe, match=cause):
        parse_recipe([step | change], "r")


def test_a_stored_recipe_still_finds_its_targets():
    folder = STORED.with_name(str(recipes.VERSION))
    result = replay(
        files.load(folder / "edited.sdfg.py"), parse_recipe(json.loads((folder / "recipe.json").read_text()), "r")
    )
    assert shown(result.program) == shown(files.load(folder / "replayed.sdfg.py")) and not result.remarks


@pytest.mark.long
def test_another_export_gets_the_same_steps():
    one, other = (files.load(EXAMPLES / "hdiff" / name) for name in ("dace2.sdfg", "dace2_raw.sdfg"))
    for source, target in ((one, other), (other, one)):
        steps = ["Simplify", "MapFusion __i0#1 __i0#2"]
        assert shown(again(transformed(source, *steps), target).program) == shown(transformed(target, *steps))


@pytest.mark.parametrize("seed", range(2))
def test_seeded_edits_leave_the_schedule_as_it_was(seed):
    sweep = "for i in range(1, N - 1):\n        {}[i] = 0.5 * ({}[i - 1] + {}[i + 1])"
    pairs = [("T", "A", "A"), ("B", "T", "T"), ("U", "C", "C"), ("D", "U", "U")]
    loop = "for t in range(N):\n    " + "\n    ".join(sweep.format(*pair) for pair in pairs)
    origin = tagged(with_numbered_temporaries(program(loop, "A[i] = 0.5 * D[i]", transients="T U")))
    steps = "Simplify", "LoopTiling i#2 tile_size=8 as=t", "LoopToMap t.outer", "VectorizeTransform i#4"
    done, chance = transformed(origin, *steps), random.Random(seed)
    found = list(trials(done, chance))
    assert {outcome for _, outcome, _ in found} == {SAME} and len({edit for edit, _, _ in found}) == 6, found
    assert decoy_trial(done, chance)[0] == STOPPED
