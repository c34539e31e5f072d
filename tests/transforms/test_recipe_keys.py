"""A misspelled key in a recipe is refused, by the parser and by the schema alike."""

import jsonschema
import pytest

from sdfgtool.errors import InvalidRecipe
from sdfgtool.transforms.recipe import parse_recipe
from sdfgtool.transforms.reference import recipe_schema

SCHEMA = jsonschema.Draft202012Validator(recipe_schema())
LOOP = {"0": {"loop": "i"}}


def recipe(name, subgraph=LOOP, **keys):
    return [{"transformation_type": name, "subgraph": subgraph, **keys}]


def storage(**value):
    return recipe("InLocalStorage", LOOP | {"1": {"container": "A"}}, parameters={"storage_type": value})


@pytest.mark.parametrize(
    ("document", "message"),
    [
        (recipe("TileNest", parameters={"tilesize": 64}), "no parameter tilesize; did you mean tile_size"),
        (recipe("TileNest", paramters={"tile_size": 64}), "no key paramters; did you mean parameters"),
        (recipe("TileNest", tilesize=64), "no key tilesize; did you mean tile_size"),
        (recipe("TileNest", parameters={"radius": 1}), "no parameter radius"),
        ([{"transformation_type": "Parallelize", "subgraf": LOOP}], "no key subgraf; did you mean subgraph"),
        ([{"transformation_type": "Parallelize", "loop_element_id": 1}], "no key loop_element_id; did you mean nest_"),
        ([{"transformationtype": "Simplify"}], "no key transformationtype; did you mean transformation_type"),
        (recipe("Parallelize", {"1": {"loop": "i"}}), r'no role "1"; it takes "0" \(nest\)'),
        (recipe("Simplify"), 'no role "0"; it takes none'),
        (recipe("LoopToMap", {"0": {"loop": "i", "nht": 1}}), "role 0: a role has no key nht; did you mean nth"),
        (recipe("LoopToMap", {"0": {"select": "loops", "nth": 1}}), "select does not go with nth"),
        (recipe("LoopToMap", {"0": {"select": "loops", "loop": "i"}}), "loop does not go with select"),
        (storage(value="CPU_Stack", alocation=0), "storage_type has no key alocation; did you mean allocation"),
        ({"sequence": [], "sequences": []}, "a recipe has no key sequences; did you mean sequence"),
    ],
)
def test_unknown_keys_are_refused(document, message):
    with pytest.raises(InvalidRecipe, match=message):
        parse_recipe(document, "test")
    assert not SCHEMA.is_valid(document)


@pytest.mark.parametrize(
    "document",
    [
        recipe("LoopTiling", parameters={"tile_size": 4, "simplify_bounds": False}, comment="fits L1"),
        recipe("LoopToMap", {"0": {"element_id": 1, "type": "for", "indvar": "i", "init": "0"}}),
        recipe("LoopInterchange", {"0": {"element_id": 1}}, outer_loop_element_id=1, inner_loop_element_id=2),
        [{"transformation_type": "Einsum2Dot", "einsum_node_element_id": 3, "target_tune": "openmp"}],
        storage(value="CPU_Stack", allocation=0, deallocation=0),
        {"$schema": "recipe.schema.json", "sequence": recipe("LoopToMap")},
    ],
)
def test_what_docc_records_is_accepted(document):
    assert len(parse_recipe(document, "test")) == 1
    assert SCHEMA.is_valid(document)
