"""What users do in a hurry, in a real browser."""

import re
import shutil

import numpy as np
import pytest
from editor.test_in_browser import drawn, fill_in, open_tab, press
from playwright.sync_api import expect

from support import EXAMPLES, sdfgtool

pytestmark = pytest.mark.long
GRID = """
def f(A: float64[N, M], x: float64[N], s: float64):
    for i in map_range(N):
        for j in map_range(M):
            A[i, j] = A[i, j] * x[i] + s
    for k in range(N):
        x[k] = 2 * x[k]
"""


@pytest.fixture
def opened(page, serve, tmp_path):
    (tmp_path / "f.sdfg.py").write_text(GRID)
    server = serve("f.sdfg.py", "-D", "N=4", "-D", "M=3", "--repeat", 3)
    page.goto(server.url)
    expect(drawn(page, ".loop")).to_have_count(1)
    return server


def versions(page):
    open_tab(page, "History")
    return page.locator(".version")


def test_fields_keep_what_is_typed(page, opened, tmp_path):
    drawn(page, ".loop").locator(".title").click()
    page.fill("[name=stop]", "N - 1")
    page.keyboard.press("Tab")
    expect(drawn(page, ".loop", "N - 1")).to_be_visible()
    page.keyboard.type("2")
    page.keyboard.press("Enter")
    expect(drawn(page, ".loop", "range(0, N - 1, 2)")).to_be_visible()
    page.keyboard.press("Control+z")
    expect(drawn(page, ".loop", "range(N - 1)")).to_be_visible()

    page.fill("[name=stop]", "N +")
    for name in ("Save", "Run"):
        press(page, name)
        expect(page.locator("#notes .error")).to_have_text("Correct the field stop first.")
        expect(page.locator("#tab-properties .error")).to_be_visible()
        page.locator("#notes .error").click()
    assert (tmp_path / "f.sdfg.py").read_text() == GRID


def test_a_field_outlasts_a_slow_answer_and_a_look_at_another_tab(page, opened, tmp_path):
    held = []
    page.route("**/edit", lambda route: held.append(route), times=1)
    drawn(page, ".loop").locator(".title").click()
    page.fill("[name=stop]", "N - 1")
    with page.expect_request("**/edit"):
        page.keyboard.press("Tab")
    page.keyboard.type("2")
    held[0].continue_()
    expect(drawn(page, ".loop", "range(N - 1)")).to_be_visible()
    page.keyboard.type("5")
    drawn(page, ".access", "x").first.click()
    expect(drawn(page, ".loop", "range(0, N - 1, 25)")).to_be_visible()
    expect(versions(page)).to_have_count(3)

    open_tab(page, "Properties")
    page.fill("[name=shape]", "N +")
    open_tab(page, "History")
    press(page, "Save")
    expect(page.locator("#notes .error")).to_have_text("Correct the field shape first.")
    expect(page.locator("[name=shape]")).to_have_value("N +")
    assert (tmp_path / "f.sdfg.py").read_text() == GRID
    page.keyboard.press("Escape")
    expect(page.locator("[name=shape]")).to_have_value("N")
    press(page, "Save")
    expect(page.locator("#notes")).to_have_text("Saved f.sdfg.py")


def test_conditions_and_values_follow_a_rename_back_and_forth(page, opened):
    open_tab(page, "Run")
    page.fill("#tab-run [name=x]", "[1, 2, 3, 4]")
    open_tab(page, "Properties")
    drawn(page, ".tasklet", "2 * x").click()
    press(page, "Breakpoint")
    open_tab(page, "Debug")
    page.fill("[name^=condition]", "x[k] == 3")
    open_tab(page, "Properties")
    for element, field, name in ((".loop .title", "var", "m"), (".access >> text=x", "name", "y")):
        page.locator(f"#world {element}").first.click()
        page.fill(f"#tab-properties [name={field}]", name)
        page.keyboard.press("Enter")
        expect(drawn(page, ".tasklet", "x[m] =" if name == "m" else "y[m] =")).to_be_visible()
    for button, condition, place in ((None, "y[m]", "m = 2"), ("Undo", "x[m]", "m = 2"), ("Undo", "x[k]", "k = 2")):
        if button:
            press(page, button)
        open_tab(page, "Debug")
        expect(page.locator("[name^=condition]")).to_have_value(f"{condition} == 3")
        press(page, "Debug")
        expect(page.locator("#stop")).to_contain_text(place)


def test_a_run_has_the_sizes_that_the_legend_shows(page, serve, tmp_path):
    (tmp_path / "f.sdfg.py").write_text(GRID)
    page.goto(serve("f.sdfg.py", "--backend", "interpret").url)
    page.select_option("#overlay", "operations")
    open_tab(page, "Run")
    expect(page.locator("#tab-run [name=M]")).to_have_attribute("placeholder", re.compile(r"^\d+$"))
    columns = page.input_value("#symbols [name=M]")
    page.fill("#symbols [name=N]", "2")
    press(page, "Run")
    expect(page.locator("#tab-run")).to_contain_text(f"M = {columns}")
    page.fill("#tab-run [name=N]", "-3")
    expect(page.locator("#legend")).to_contain_text("The length N cannot be negative.")


def test_a_step_is_applied_once_and_as_it_is_shown(page, opened):
    drawn(page, ".loop").locator(".title").click()
    open_tab(page, "Steps")
    tiling = page.locator(".offer", has_text=re.compile("^LoopTiling"))
    tiling.locator("summary").click()
    tiling.locator("[name=tile_size]").fill("4")
    tiling.get_by_text("Preview").click()
    apply = page.locator("#preview").get_by_text("Apply")
    expect(apply).to_be_visible()
    tiling.locator("[name=tile_size]").fill("2")
    apply.evaluate("(apply) => [1, 2].forEach(() => apply.click())")
    expect(drawn(page, ".loop", "range(0, N, 2)")).to_be_visible()
    press(page, "Run")
    expect(page.locator("#tab-run")).to_contain_text("Results")
    expect(versions(page)).to_have_count(2)


def test_breakpoints_and_values_follow_a_rename_and_survive_a_reload(page, opened):
    page.fill("#search", "@1")
    page.press("#search", "Enter")
    press(page, "Breakpoint")
    open_tab(page, "Run")
    page.fill("#tab-run [name=x]", "[1., .5, 2, 3]")
    open_tab(page, "Debug")
    page.fill("[name^=condition]", "if j == 2 and x[i] == 0.5")
    open_tab(page, "Properties")
    drawn(page, ".access", "x").first.click()
    expect(page.locator("#tab-properties")).to_contain_text(re.compile(r"Written byx\[k\] = .*Read byA\[i, j\]"))
    page.fill("#tab-properties [name=name]", "y")
    page.keyboard.press("Enter")
    expect(drawn(page, ".access", "y").first).to_be_visible()
    page.on("dialog", lambda dialog: dialog.accept())
    page.reload()
    press(page, "Debug")
    expect(page.locator("#stop")).to_contain_text("i = 1, j = 2")

    for condition in ("y[i - 1] > 100", "y > 100"):
        page.fill("[name^=condition]", condition)
        press(page, "Restart")
        expect(page.locator("#stop")).to_contain_text("its condition fails")
        press(page, "End")
        press(page, "Start")
    page.fill("[name^=condition]", "k == 1")
    press(page, "Restart")
    expect(page.locator("#notes .error")).to_contain_text("k has no value")
    expect(page.locator("#stop")).to_have_count(0)


def test_a_change_in_another_tab_and_a_server_that_has_ended_are_told(page, opened, browser, tmp_path):
    press(page, "Edit text…")
    text = page.locator("#retyping textarea")
    text.fill(text.input_value().replace("2 * x", "3 * x"))
    other = browser.new_page()
    other.goto(opened.url)
    fill_in(other, "Container", name="extra")
    other.close()
    for _ in range(2):
        press(page, "Apply")
        expect(page.locator("#retyping pre")).to_contain_text("extra")
    press(page, "Replace it with my text")
    expect(drawn(page, ".tasklet", "3 * x")).to_be_visible()

    press(page, "Edit text…")
    text.fill(text.input_value().replace("3 * x", "4 * x"))
    page.keyboard.press("Control+s")
    expect(page.locator("#notes")).to_have_text("Saved f.sdfg.py")
    assert "4 * x" in (tmp_path / "f.sdfg.py").read_text()
    press(page, "Save as…")
    for name, form in (("k.sdfg", "native"), ("k.sdfg.py", "text")):
        page.fill("dialog [name=name]", name)
        expect(page.locator("dialog [name=form]")).to_have_value(form)
    press(page, "Cancel")

    other = browser.new_page()
    other.goto(opened.url)
    fill_in(other, "Container", name="more")
    other.close()
    press(page, "Undo")
    expect(page.locator("#notes .error")).to_contain_text("changed in another tab")

    opened.kill()
    opened.wait()
    press(page, "Undo")
    expect(page.locator("#notes .error")).to_contain_text("The server has ended")


def test_a_search_puts_whole_names_first_and_skips_what_is_hidden(page, opened):
    page.fill("#search", "x")
    expect(page.locator("#tab-outline .item").first).to_have_text("x")
    press(page, "Hide access nodes")
    expect(page.locator("#tab-outline .item .access")).to_have_count(0)
    expect(page.locator("#tab-outline")).to_contain_text("2 matches")


def test_a_search_finds_source_places_and_goes_on_where_it_was(page, opened):
    page.fill("#search", "f.sdfg.py:7")
    page.press("#search", "Enter")
    expect(drawn(page, ".tasklet.selected")).to_have_text("x[k] = 2 * x[k]")
    page.fill("#search", "x")
    found = page.locator("#tab-outline .item")
    for at in range(2):
        page.press("#search", "Enter")
        expect(found.nth(at)).to_have_class(re.compile("chosen"))
    page.locator("#tab-text .code-line", has_text="for k").click()
    expect(page.locator("#tab-outline .chosen")).to_have_count(0)
    page.press("#search", "Enter")
    expect(found.nth(2)).to_have_class(re.compile("chosen"))


def test_arguments_that_make_no_sense_get_a_message(page, serve, tmp_path):
    (tmp_path / "f.sdfg.py").write_text(GRID.replace("x[k] = 2 * x[k]", "s = 2 * x[k]"))
    page.goto(serve("f.sdfg.py", "--backend", "interpret", "-D", "M=2").url)
    open_tab(page, "Run")
    for size, message in (("-3", "N is the length of an array"), ("3", "s is a scalar, so what the program assigns")):
        page.fill("#tab-run [name=N]", size)
        press(page, "Run")
        expect(page.locator("#tab-run .message")).to_contain_text(message)


def test_index_arrays_can_be_typed(page, serve, tmp_path):
    shutil.copy(EXAMPLES / "spmv/dace2.sdfg", tmp_path)
    page.goto(serve("dace2.sdfg", "--backend", "interpret").url)
    open_tab(page, "Run")
    for name, text in {"indptr": "[0, 2, 3]", "indices": "[0, 3, 1]", "values": "[1, 2, 3]"}.items():
        page.fill(f"#tab-run [name={name}]", text)
    press(page, "Run")
    expect(page.locator("#tab-run")).to_contain_text(re.compile(r"Results.*N = 2, NNZ = 3", re.DOTALL))
    page.fill("#tab-run [name=x]", "[1, 10, 100, 1000]")
    press(page, "Run")
    expect(page.locator("#tab-run .result")).to_have_text(re.compile(r"\[2001\. +30\.\]"))


def test_a_capture_gives_the_arguments_and_the_sizes(page, serve, tmp_path):
    (tmp_path / "f.sdfg.py").write_text(GRID)
    np.savez(tmp_path / "in.npz", A=np.ones((2, 1)), x=np.array([3.0, 4.0]), s=0.5)
    words = "f.sdfg.py", "--backend", "interpret", "--capture", "seen"
    assert sdfgtool("run", *words, "--inputs", "in.npz", "-o", "out.npz", cwd=tmp_path).returncode == 0
    page.goto(serve(*words).url)
    page.select_option("#overlay", "operations")
    expect(page.locator("#symbols [name=N]")).to_have_value("2")
    press(page, "Run")
    expect(page.locator("#tab-run .result").last).to_have_text("[6. 8.]")
    page.fill("#tab-run [name=x]", "[1, 2]")
    press(page, "Run")
    expect(page.locator("#tab-run .result").last).to_have_text("[2. 4.]")
    page.fill("#tab-run [name=x]", "[1, 2, 3]")
    press(page, "Run")
    expect(page.locator("#tab-run .error")).to_contain_text("the inputs give x the shape (2,)")


def test_a_recipe_is_refused_on_the_file_that_has_its_steps(page, opened, tmp_path):
    open_tab(page, "Steps")
    page.fill("[name=step]", "LoopTiling k tile_size=2")
    page.keyboard.press("Enter")
    page.locator("#preview").get_by_text("Apply").click()
    expect(page.locator("body")).to_have_class("unsaved")
    press(page, "Save")
    fill_in(page, None, "Save anyway")
    open_tab(page, "History")
    fill_in(page, "Export recipe…", "Export", name="r.json")
    again = sdfgtool("replay", "f.sdfg.py", "r.json", cwd=tmp_path)
    assert again.returncode == 1 and "the program has had this step already" in again.stderr
    assert sdfgtool("replay", "-", "r.json", "--to", "text", stdin=GRID, cwd=tmp_path).stdout.count("for k") == 2
