"""Histories that DaCe 2.0.0b2 wrote, with tests/peers/make_dace_histories.py."""

import gzip
import json
from pathlib import Path

import pytest

from sdfgtool.errors import InvalidProgram
from sdfgtool.formats import files
from sdfgtool.ir.expr import integer
from sdfgtool.ir.tree import outermost_loops
from sdfgtool.transforms.dace_history.translation import translate_history
from support import EXAMPLES, assert_same, parse, run, sample, sdfgtool

FOLDER = Path(__file__).parents[1] / "data" / "dace_histories"


def translated(name, change=lambda attributes: None):
    document = json.loads(gzip.decompress((FOLDER / f"{name}.sdfgz").read_bytes()))
    change(document["attributes"])
    return translate_history(json.dumps(document).encode(), name)


def nests(node):
    """Each loop's dimension and step, without those that copy to a buffer."""
    loops = [loop for loop in outermost_loops(node) if not loop.var.startswith("__daisy")]
    return sorted((loop.var.replace("tile_", "").split("_tile")[0], integer(loop.step), nests(loop)) for loop in loops)


@pytest.mark.parametrize("name", ["tiled", "fused"])
def test_the_steps_give_daces_loops_and_results(name):
    ours, theirs = translated(name), files.load(FOLDER / f"{name}.sdfgz")
    assert ours.is_whole and not any(entry.problem for entry in ours.entries)
    assert nests(ours.program.body) == nests(theirs.body) != nests(ours.program.history.origin.body)
    inputs = sample(
        theirs, **{size: 6 + at for at, size in enumerate("KMN") if size in theirs.arguments}
    )  # For its buffer.
    assert_same(run(ours.program, **inputs), run(theirs, **inputs))


@pytest.mark.long
def test_what_has_no_step_is_named_and_the_rest_is_recorded(tmp_path):
    done = sdfgtool("history", FOLDER / "lacking.sdfgz", "--record", "r.json", "--origin", "-o", "first", cwd=tmp_path)
    assert done.returncode == 0
    assert done.stderr.splitlines() == [
        "warning: left out 1 (MapTiling): its tile size is K, and LoopTiling takes a number",
        "warning: left out 2 (MapTiling): no loop stands for tile_p, since an earlier step is missing",
        "warning: left out 5 (MapExpansion): its nodes cannot be found, since 4 (MapToForLoop) has renumbered them",
    ]
    result = parse(sdfgtool("replay", "first", "r.json", "--to", "text", cwd=tmp_path).stdout)
    assert nests(result.body) == [("i", 8, [("i", 1, [("j", 1, [("k", 1, [])])])]), ("p", 1, [("q", 1, [])])]


def test_a_history_with_a_gap_is_noticed():
    assert not translated("tiled", lambda attributes: attributes["transformation_hist"].pop(5)).is_whole
    entries = translated("tiled", lambda attributes: attributes["transformation_hist"].pop(0)).entries
    assert any("the history does not tell all that was done" in (entry.problem or "") for entry in entries)


def on_node(entry, name, at, **options):
    return entry | {"transformation": name, "_subgraph": {"0": at, "2": at}} | options


@pytest.mark.parametrize(
    ("name", "first", "second"),
    [
        ("MapFission", "sdfgtool has no such step", "2 (MapFission) has renumbered them"),
        ("OTFMapFusion", "OTFMapFusion is refused", "2 (OTFMapFusion) has renumbered them"),
        ("MapToForLoop", "", "2 (MapToForLoop) has renumbered them"),
        ("Vectorization", "", "they come after the remainder map of a Vectorization"),
    ],
)
def test_no_step_goes_to_a_position_that_dace_may_have_given_to_another_node(name, first, second):
    def change(attributes):
        tiling, shuffle = attributes["transformation_hist"][:2]
        count, own = len(attributes["orig_sdfg"]["nodes"][0]["nodes"]), shuffle["_subgraph"]["0"]
        later = on_node(tiling, "MapTiling", count, tile_sizes=["2"])  # Else the outer map of the tiling.
        attributes["transformation_hist"] = [shuffle, on_node(shuffle, name, own), tiling, later]

    ours = translated("tiled", change)
    assert first in (ours.entries[1].problem or "") and bool(first) != bool(ours.entries[1].steps)
    assert second in ours.entries[3].problem and ours.is_whole


def test_a_history_needs_its_first_graph():
    with pytest.raises(InvalidProgram, match="lacks the graph from which that starts"):
        translated("tiled", lambda attributes: attributes.pop("orig_sdfg"))


@pytest.mark.parametrize("file", ["hdiff/dace2.sdfg", "gemm_loops/docc.json", "matmul.sdfg.py"])
def test_other_files_have_none(file):
    assert translate_history((EXAMPLES / file).read_bytes(), file) is None


@pytest.mark.long
def test_two_outputs_do_not_share_standard_output():
    done = sdfgtool("history", FOLDER / "tiled.sdfgz", "--record", "-", "--origin")
    assert (done.returncode, done.stdout) == (2, "") and "would both go to standard output" in done.stderr
