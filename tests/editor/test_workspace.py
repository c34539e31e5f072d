"""History, saving and running, through the commands that the page sends."""

import gzip

import pytest

from sdfgtool.editor.storage import NeedsConsent
from sdfgtool.errors import BadArgument, InvalidProgram, SdfgError
from sdfgtool.formats import files
from sdfgtool.transforms.offers import offers
from sdfgtool.transforms.shorthand import parse_shorthand
from sdfgtool.transforms.targets.recording import recipe_of
from support import EXAMPLES, shown

PROGRAM = "def f(x: float64[N]):\n    for i in range(N):\n        x[i] = 1\n"
TILING = parse_shorthand("LoopTiling 1 tile_size=4")


def test_the_steps_of_a_selection_are_those_that_the_command_lists(editor):
    work = editor(EXAMPLES / "gemm_loops/dace2.sdfg", "gemm.sdfg")
    found = [(each["step"], each["refusal"]) for each in work("offers", ids=[13])["offers"]]
    listed = [each for each in offers(work.program) if {"element_id": 13} in each.step["subgraph"].values()]
    assert sorted(found, key=str) == sorted(((each.step, each.refusal) for each in listed), key=str)
    assert [refusal is None for _, refusal in found] == [each.refusal is None for each in listed]
    assert "Simplify" in [each["step"]["transformation_type"] for each in work("offers")["offers"]]


def test_a_preview_changes_nothing(editor):
    work = editor(PROGRAM)
    with pytest.raises(SdfgError, match=r"^refused loop i"):
        work("preview", step="LoopTiling i tile_size=0")
    preview = work("preview", step=TILING)
    assert sorted(preview["changed"]) == [1, 3]
    assert "+    for i_tile0 in range(0, N, 4):  # @3" in preview["diff"]
    assert not work.is_unsaved


def test_a_native_file_keeps_its_history_and_what_was_undone(editor):
    work = editor(PROGRAM)
    work("apply", step=TILING)
    work("optimize")
    optimized = work.program
    work("jump", to=1)
    work("save", name="f.sdfg", form="native")
    again = editor(name="f.sdfg")
    assert again.timeline.at == 1 and again.program.history.steps == (TILING,)
    assert again.timeline.recipe() == recipe_of(again.program)
    again("jump", to=len(again.timeline.versions) - 1)
    assert again.program == optimized
    again("jump", to=0)
    assert shown(again.program) == "for i in range(N):\n    x[i] = 1\n"


@pytest.mark.parametrize(("source", "form"), [("dace1.sdfg", "dace1"), ("dace2.sdfg", "dace"), ("docc.json", "docc")])
def test_a_file_is_saved_in_its_own_format(editor, tmp_path, source, form):
    work = editor(EXAMPLES / "gemm_loops" / source, source)
    assert work.storage.form == form
    work("save", name="packed.sdfgz", form=form, overwrites=True)
    assert gzip.decompress((tmp_path / "packed.sdfgz").read_bytes()) == files.write(work.program, form)


def test_only_plain_names_beside_the_file_are_written(editor, tmp_path):
    (tmp_path / "inner").mkdir()
    (outside := tmp_path / "outside").write_text("kept")
    (tmp_path / "inner/link").symlink_to(outside)
    work = editor(PROGRAM, "inner/f.py")
    for name in ("../outside", str(outside), "link", "", ".", "..", "a/b", "a\0"):
        for form in ("native", "recipe"):
            with pytest.raises(BadArgument):
                work("save", name=name, form=form, overwrites=True)
    assert outside.read_text() == "kept"
    assert sorted(path.name for path in (tmp_path / "inner").iterdir()) == ["f.py", "link"]


def test_nothing_is_overwritten_unseen(editor, tmp_path):
    work = editor(PROGRAM)
    (tmp_path / "other").write_text("kept")
    with pytest.raises(NeedsConsent, match="exists already"):
        work("save", name="other", form="recipe")
    with pytest.raises(BadArgument, match="the program's own file"):
        work("save", name="program.py", form="recipe", overwrites=True)
    work("save", name="program.py", form="text")
    (tmp_path / "program.py").write_text("newer")
    with pytest.raises(NeedsConsent, match="changed on disk"):
        work("save", name="program.py", form="text")
    assert (tmp_path / "program.py").read_text() == "newer"


@pytest.mark.parametrize("remark", ["# Why.\n", '"""Why."""\n'])
def test_comments_are_not_lost_unasked(editor, remark):
    work = editor(remark + PROGRAM)
    work("save", name="copy.py", form="text")
    with pytest.raises(NeedsConsent, match="comments and docstrings"):
        work("save", name="program.py", form="text")
    work("save", name="program.py", form="text", overwrites=True)
    work("save", name="program.py", form="text")
    editor()("save", name="program.py", form="text")


def test_optimizing_that_finds_nothing_is_no_version(editor):
    work = editor("def f(x: float64[1]):\n    x[0] = 1\n")
    work("optimize")
    assert len(work.timeline.versions) == 1 and not work.is_unsaved


def test_unfinished_work_is_saved_and_opened_but_a_half_read_file_is_not(editor):
    work = editor(PROGRAM)
    work.do("delete", memlets=[{"id": 2, "position": 0}])
    with pytest.raises(InvalidProgram, match="only the native format"):
        work("save", name="program.py", form="text")
    work("save", name="f.sdfg", form="native")
    assert editor(name="f.sdfg").faults == ["unknown name out1"]
    with pytest.raises(InvalidProgram, match="not part of the text form"):
        editor(PROGRAM + "    import os\n")


def test_the_debugger_stops_at_a_finding_and_ends_with_an_edit(editor):
    work = editor("def f(x: float64[N]):\n    for i in range(N):\n        x[i] = x[i] / x[i]\n")
    work("debug", move="start", arguments={"x": "[2, 0, 3]"})
    report = work("debug", move="resume", expressions=["x[0] + 1", "z"])
    assert (report["stop"]["reason"], report["stop"]["iteration"]) == ("nan", {"i": 1})
    assert report["values"][0] == ["x[0] + 1", "2.0"] and "z" in report["values"][1][1]
    work("apply", step=TILING)
    with pytest.raises(BadArgument, match="not running"):
        work("debug", move="step")


@pytest.mark.parametrize("text", ["[1, [2]]", '["a"]', "[1,", "[[1, 2], [3, 4]]", "3x3"])
def test_an_array_that_does_not_fit_is_refused(editor, text):
    with pytest.raises(BadArgument, match="x"):
        editor(PROGRAM)("debug", move="start", arguments={"x": text})


def test_a_list_is_taken_if_the_array_can_hold_its_values(editor):
    work = editor("def f(x: uint8[N], y: int8[N]):\n    x[0] = y[0]\n")
    assert work("debug", move="start", arguments={"x": "[200]"}, expressions=["x[0]"])["values"] == [["x[0]", "200"]]
    for name, text in (("y", "[300]"), ("x", "[-1]"), ("x", "[1.5]"), ("N", "[1]")):
        with pytest.raises(BadArgument, match=f"{name} (holds|is a scalar)"):
            work("debug", move="start", arguments={name: text})
