import json
import re
from dataclasses import replace

import jsonschema
import pytest

from sdfgtool.errors import InvalidRecipe, Refused, SdfgError
from sdfgtool.formats import files
from sdfgtool.ir.nodes import Loop
from sdfgtool.ir.tree import every
from sdfgtool.transforms.history import moved_in_history
from sdfgtool.transforms.loops.shift import LoopShift
from sdfgtool.transforms.offers import offers
from sdfgtool.transforms.recipe import parse_recipe
from sdfgtool.transforms.reference import recipe_schema, reference_page
from sdfgtool.transforms.replayer import replay
from sdfgtool.transforms.shorthand import parse_shorthand, spell_shorthand
from sdfgtool.transforms.step import Context, Outcome
from support import EXAMPLES, parse, shown
from transforming import assert_equivalent, replayed, transformed

SCHEMA = jsonschema.validators.validator_for(recipe_schema())(recipe_schema())
PROGRAM = parse("""
    def f(A: float64[N, N], B: float64[N]):
        for i in range(N):  # @1
            for j in range(N):  # @2
                A[i, j] += B[j]  # @3
        for j in range(1, N):  # @4
            B[j] = B[j - 1]  # @5
""")


def schedules(program):
    return {loop.id: loop.schedule for loop in every(Loop, program.body) if loop.schedule != "sequential"}


def step(name, role, **parameters):
    return {"transformation_type": name, "subgraph": {"0": role}, "parameters": parameters}


def test_every_fault_of_form_is_reported_before_a_step_runs():
    recipe = [
        step("LoopTilling", {"loop": "i"}),
        step("LoopTiling", {"loop": "i"}),
        step("LoopTiling", {"loop": "i"}, tile_size="32"),
        step("LoopToMap", {"select": "nest"}),
        step("LoopToMap", {"result": "t.outer"}),
        {"transformation_type": "LoopToMap"},
        step("CUDATransform", {"loop": "i"}),
        7,
    ]
    with pytest.raises(InvalidRecipe) as raised:
        parse_recipe(recipe, "r.json")
    causes = ["did you mean LoopTiling", "tile_size is missing", "must be an integer, not '32'", "did you mean nests"]
    causes += ['no earlier step has "as": "t"', 'lacks the role "0"', "block_size is missing", "a step is an object"]
    for number, (line, cause) in enumerate(zip(str(raised.value).splitlines(), causes, strict=True), 1):
        assert line.startswith(f"r.json, step {number}") and cause in line


@pytest.mark.parametrize(
    ("steps", "message"),
    [
        (["OMPTransform 4", "LoopToMap 3"], r"step 2 .*needs a loop, not tasklet \(id 3\)"),
        (["LoopToMap 99"], "no loop with the id 99"),
        (["LoopInterchange 1", "LoopToMap 1"], "step 2 .*no loop with the id 1"),
        (["LoopToMap j"], "2 loops run over j, with the ids 2, 4"),
        (["LoopToMap j#2"], "nth is 2"),
        (["InLocalStorage 2 Q"], "no container Q"),
    ],
)
def test_a_role_that_names_nothing_stops_even_a_skipping_replay(steps, message):
    with pytest.raises(InvalidRecipe, match=message):
        replayed(PROGRAM, *steps, skip_inapplicable=True)


def test_a_refusal_names_the_step_the_element_and_the_witness():
    with pytest.raises(Refused, match=r"step 2 \(OMPTransform\): refused loop j \(id 4\) at test:6: .*reads B\[1\]"):
        transformed(PROGRAM, "OMPTransform i", "OMPTransform j#1")


def test_skipping_goes_on_and_tells():
    result = replayed(PROGRAM, "OMPTransform 4", "OMPTransform 1", skip_inapplicable=True)
    assert schedules(result.program) == {1: "parallel"}
    assert "step 1 (OMPTransform): skipped" in result.remarks[0]


@pytest.mark.parametrize(("selection", "ids"), [("nests", [1]), ("innermost", [2]), ("loops", [1, 2])])
def test_a_selection_skips_what_is_refused_and_records_ids(selection, ids):
    result = replayed(PROGRAM, f"OMPTransform :{selection}")
    assert [each["subgraph"]["0"]["element_id"] for each in result.program.history.steps] == ids
    assert len(result.remarks) == 1 and "id 4" in result.remarks[0]


def test_no_match_is_a_warning():
    assert replayed(parse("def f(a: float64):\n    pass"), "LoopToMap :loops").remarks[0].endswith("nothing matches")


def test_results_follow_each_match_of_a_selection():
    result = transformed(PROGRAM, "LoopTiling :innermost tile_size=2 as=t", "LoopPeeling t.inner")
    assert shown(result).count("else:") == 2


def test_older_spellings_and_the_wrapper_are_read():
    tile = {"transformation_type": "LoopTiling", "loop_element_id": 2, "tile_size": 2}
    copy = {"transformation_type": "InLocalStorage", "subgraph": {"0": {"element_id": 2}}, "container": "B"}
    lift = {"transformation_type": "EinsumLift", "tasklet_element_id": 3, "as": "e"}
    expand = step("EinsumPromotion", {"result": "e.einsum"})
    result = replay(PROGRAM, parse_recipe({"sequence": [tile, copy, lift, expand]}, "r")).program
    assert [each["transformation_type"] for each in result.history.steps][-2:] == ["EinsumLift", "EinsumExpand"]
    assert_equivalent(PROGRAM, result)


def test_the_step_that_breaks_the_program_is_the_one_blamed(monkeypatch):
    def careless(self, context):
        containers = {name: each for name, each in context.program.containers.items() if name != "i"}
        return Outcome(Context(replace(context.program, containers=containers)))

    monkeypatch.setattr(LoopShift, "apply", careless)
    with pytest.raises(SdfgError, match=r"step 2 \(LoopShift\): it would leave the program invalid"):
        transformed(PROGRAM, "LoopToMap 1", "LoopShift 1 offset=1", "LoopToMap 2")


def test_undo_and_redo_give_the_same_bytes():
    first = transformed(PROGRAM, "LoopTiling i tile_size=2")
    second = transformed(first, "LoopInterchange i")
    undone = files.read(files.write(moved_in_history(second, -1), "native"), "undone")
    assert files.write(undone, "text") == files.write(first, "text")
    assert files.write(moved_in_history(undone, 1), "native") == files.write(second, "native")
    assert not transformed(undone, "LoopToMap i").history.undone
    with pytest.raises(Refused, match="cannot undo 3 steps: the history has 2"):
        moved_in_history(second, -3)


@pytest.mark.parametrize("program", [PROGRAM, parse("def f(A: float64[N]):\n    while A[0] > 2:\n        return")])
def test_each_offer_replays_alone_and_each_refusal_is_one(program):
    for offer in offers(program):
        assert parse_shorthand(spell_shorthand(offer.step)) == offer.step
        SCHEMA.validate([offer.step])
        if offer.refusal:
            with pytest.raises(Refused, match=re.escape(offer.refusal)):
                replay(program, parse_recipe([offer.step], "offer"))
        else:
            assert_equivalent(program, replay(program, parse_recipe([offer.step], "offer")).program, (1, 5))


def test_the_most_promising_offer_comes_first():
    product = files.load(EXAMPLES / "matmul.sdfg.py")
    assert [offer.step["transformation_type"] for offer in offers(product)[:2]] == ["LoopsToBLAS", "PackProducts"]


def test_the_schema_takes_real_recipes_and_refuses_faulty_ones():
    root = EXAMPLES.parent
    SCHEMA.check_schema(recipe_schema())
    for path in (*root.glob("recipes/*.json"), *root.glob("tests/data/recipes/*/recipe.json")):
        SCHEMA.validate(json.loads(path.read_text()))
    with pytest.raises(jsonschema.ValidationError):
        SCHEMA.validate([step("LoopTiling", {"loop": "i"}, tile_size="32")])


def test_the_reference_page_is_up_to_date():
    assert (EXAMPLES.parent / "docs" / "transformations.md").read_text() == reference_page()


def test_undo_does_not_lose_an_edit_made_by_hand():
    stored = files.write(transformed(PROGRAM, "LoopToMap i"), "native")
    edited = files.read(stored.replace(b'"B[j - 1]"', b'"B[0]"', 1), "edited")
    with pytest.raises(Refused, match="edited after its last step"):
        moved_in_history(edited, -1)
