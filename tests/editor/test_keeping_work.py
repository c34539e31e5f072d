"""Nothing is lost unasked: not by saving, not by a killed editor, and not by an endless run."""

import shutil
import signal

import pytest
from playwright.sync_api import expect

from sdfgtool.editor.storage import NeedsConsent
from sdfgtool.errors import SdfgError
from sdfgtool.formats import files
from sdfgtool.ir.nodes import Loop
from sdfgtool.ir.tree import every
from support import EXAMPLES, shown

PROGRAM = "def f(x: float64[N]):\n    for i in range(N):\n        x[i] = 1\n"
KERNEL = EXAMPLES / "gemm_loops/dace2.sdfg"


def press(page, name):
    page.get_by_role("button", name=name, exact=True).last.click()


def retype(page, text):
    press(page, "Edit text…")
    page.locator("#retyping textarea").fill(text)
    press(page, "Apply")
    expect(page.locator("body")).to_have_class("unsaved")


def save_as(page, name, form):
    press(page, "Save as…")
    page.locator("dialog [name=name]").fill(name)
    page.select_option("dialog [name=form]", form)
    press(page, "Save")


def question(work, name, form):
    with pytest.raises(NeedsConsent) as asked:
        work("save", name=name, form=form)
    return asked.value


def test_an_original_is_replaced_only_after_a_question(page, serve, tmp_path):
    shutil.copy(KERNEL, original := tmp_path / "a.sdfg")
    page.goto(serve("a.sdfg").url)
    expect(page.locator("#name")).to_have_text("a.sdfg")
    press(page, "Save")
    expect(page.locator("dialog li").last).to_contain_text("the file's own states")
    press(page, "Cancel")
    save_as(page, "b.sdfg", "native")
    expect(page.locator("#name")).to_have_text("b.sdfg")
    save_as(page, "a.sdfg", "native")
    expect(page.locator("dialog").last).to_contain_text("a.sdfg exists already. It is a DaCe 2 program, and would")
    assert original.read_bytes() == KERNEL.read_bytes()
    press(page, "Overwrite")
    expect(page.locator("#name")).to_have_text("a.sdfg")
    assert files.kind_at(original) == "native"


def test_another_name_or_format_than_the_current_one_is_asked_for(editor):
    work = editor(PROGRAM)
    assert "is a program in the text form, and would become a native" in question(work, "program.py", "native").replaced
    work("save", name="b.py", form="text")
    assert question(work, "program.py", "text").replaced == "program.py exists already"
    work("save", name="b.py", form="text")


@pytest.mark.parametrize(
    ("body", "form", "loss"),
    [
        ("for i in map_range(1, N, schedule='auto'):\n  x[i] = x[i - 1]", "dace", "maps, which become serial loops: i"),
        ("for i in map_range(N, schedule='vector'):\n  x[i] = 1", "dace1", "the schedule vector: i"),
        ("x[:] = x[:] * 2", "docc", "library nodes, which become other code: Elementwise"),
    ],
)
def test_what_a_format_loses_is_named_and_asked_for_once(editor, tmp_path, body, form, loss):
    work = editor(f"def f(x: float64[N]):\n {body}\n")
    assert loss in question(work, "out", form).losses and not (tmp_path / "out").exists()
    work("save", name="out", form=form, overwrites=True)
    work("save", name="out", form=form)
    work("place", key="1", across=5, down=5)
    assert question(work, "out", form).losses == ["the positions of dragged elements"]


def test_a_map_that_comes_back_under_another_name_is_no_loss(editor):
    work = editor(PROGRAM + "    for i in map_range(N, schedule='auto'):\n        x[i] *= 2\n")
    work("save", name="a.sdfg", form="dace")
    assert [loop.kind for loop in every(Loop, editor(name="a.sdfg").program.body)] == ["for", "map"]


def test_the_text_form_loses_history_and_source_lines(editor):
    work = editor(KERNEL, "a.sdfg")
    work("apply", step="LoopTiling i tile_size=4")
    kinds = {line.partition(":")[0] for line in question(work, "a.py", "text").losses}
    assert kinds == {"source lines", "labels", "the history of steps"}


def test_a_map_that_only_the_file_has_is_not_lost_unasked(editor, tmp_path):
    work = editor(PROGRAM.replace("range", "map_range"))
    work("save", name="a.sdfg", form="dace", overwrites=True)
    again = editor(name="a.sdfg")
    assert [loop.kind for loop in every(Loop, again.program.body)] == ["for"]
    assert "maps, which become serial loops: i" in question(again, "a.sdfg", "dace").losses


@pytest.mark.parametrize(
    "deaths", [[signal.SIGHUP], pytest.param([signal.SIGTERM, signal.SIGKILL], marks=pytest.mark.long)]
)
def test_work_is_recovered_after_each_kind_of_death(deaths, page, serve, tmp_path, recovery_folder):
    (file := tmp_path / "f.py").write_text(PROGRAM)
    page.on("dialog", lambda warning: warning.accept())
    page.goto((process := serve("f.py")).url)
    for value, death in enumerate(deaths, 2):
        retype(page, PROGRAM.replace("= 1", f"= {value}"))
        expect(page.locator("#world")).to_contain_text(f"= {value}")
        process.send_signal(death)
        process.wait()
        page.goto((process := serve("f.py")).url)
        expect(page.locator("dialog")).to_contain_text("unsaved changes to f.py")
        press(page, "Recover")
        expect(page.locator("#world")).to_contain_text(f"= {value}")
    assert not any(path.stat().st_mode & 0o077 for path in recovery_folder.parent.rglob("*"))
    assert file.read_text() == PROGRAM
    press(page, "Save")
    expect(page.locator("body")).not_to_have_class("unsaved")
    assert f"= {value}" in file.read_text() and not list(recovery_folder.iterdir())


def changed(work, value):
    work("retype", text=PROGRAM.replace("= 1", f"= {value}"))
    return work


def kill(work):
    """Its end gives up the lock, and does nothing else."""
    work.recovery._lock.close()


def offered(work):
    return work("leftovers")["leftovers"]


def test_two_editors_on_one_file_keep_their_work_apart(editor):
    first, second, third = changed(editor(PROGRAM), 2), changed(editor(), 3), editor()
    assert not offered(third)
    kill(first)
    second("save", name="program.py", form="text")
    assert not offered(editor(name="other.py"))
    (leftover,) = offered(third)
    assert leftover["isOutdated"]
    third("recover", key=leftover["key"])
    assert "= 2" in shown(third.program)
    assert question(third, "program.py", "text").replaced == "program.py has changed on disk"
    with pytest.raises(SdfgError, match="another editor has recovered"):
        second("discard", key=leftover["key"])


@pytest.mark.parametrize("name", ["program.py", "b.sdfg"])
def test_work_comes_back_with_its_name_history_and_faults(editor, name):
    work = editor(PROGRAM)
    work("save", name="b.sdfg", form="native")
    work("apply", step="LoopTiling i tile_size=4")
    kill(work)
    again = editor(name=name)
    again("recover", key=offered(again)[0]["key"])
    assert (again.program, again.timeline.recipe()) == (work.program, work.timeline.recipe())
    assert (again.storage.name, again.storage.form, again.is_unsaved) == ("b.sdfg", "native", True)
    again.do("delete", memlets=[{"id": 2, "position": 0}])
    kill(again)
    last = editor(name=name)
    last("recover", key=offered(last)[0]["key"])
    assert last.faults == again.faults != []
    last("save", name="b.sdfg", form="native")


def test_an_untitled_program_is_offered_until_it_is_discarded(editor, recovery_folder):
    kill(changed(editor(name=None), 2))
    assert not offered(editor(PROGRAM))
    (leftover,) = offered(editor(name=None))
    (recovery_folder / leftover["key"] / "program.sdfg").write_text("{")
    with pytest.raises(SdfgError, match="not valid JSON"):
        editor(name=None)("recover", key=leftover["key"])
    editor(name=None)("discard", key=leftover["key"])
    assert not list(recovery_folder.iterdir())


def test_undoing_all_leaves_nothing_to_recover(editor, recovery_folder):
    changed(editor(PROGRAM), 2)("jump", to=0)
    assert not list(recovery_folder.iterdir())


def test_work_goes_on_where_no_copy_can_be_kept(editor, monkeypatch):
    monkeypatch.setenv("XDG_STATE_HOME", "/dev/null")
    work = changed(editor(PROGRAM), 2)
    assert "= 2" in shown(work.program) and "Not a directory" in work.state()["status"]["recoveryProblem"]


@pytest.mark.long
def test_an_endless_run_leaves_save_reload_and_stop(page, serve, tmp_path):
    endless = "def f(x: int64[1]):\n    while True:\n        x[0] = {}\n"
    (file := tmp_path / "f.py").write_text(endless.format(1))
    page.goto(serve("f.py", "--backend", "interpret").url)
    retype(page, endless.format(2))
    press(page, "Run")
    expect(page.locator("#activity")).to_contain_text("Stop")
    page.on("dialog", lambda warning: warning.accept())
    page.reload()
    expect(page.locator("#activity")).to_contain_text("Stop")
    press(page, "Save")
    expect(page.locator("#notes")).to_contain_text("Saved f.py")
    assert "x[0] = 2" in file.read_text()
    press(page, "Stop")
    expect(page.locator("#activity")).to_be_empty()
    retype(page, endless.format(3))
