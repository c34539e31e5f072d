"""A user's work, in a real browser."""

import re
import shutil

import numpy as np
import pytest
from playwright.sync_api import expect

from sdfgtool.analysis.cost.report import analyze
from sdfgtool.formats import files
from support import EXAMPLES, parse, run, sdfgtool, shown

HOSTILE = "</script><img src=x onerror=\"document.title='ran'\"><!--"


def drawn(page, selector, text=None):
    return page.locator(f"#world g{selector}", has_text=text)


def press(page, name):
    page.get_by_role("button", name=name, exact=True).last.click()


def open_tab(page, name):
    page.get_by_role("tab", name=name).click()


def fill_in(page, opener, action="Add", **values):
    if opener:
        press(page, opener)
    for name, value in values.items():
        page.locator(f"dialog [name={name}]").clear()
        page.keyboard.type(value)  # Unlike `fill`, this meets the handlers of keys.
    page.locator("dialog").get_by_role("button", name=action, exact=True).click()
    expect(page.locator("dialog")).to_have_count(0)


def drag(page, source, target, with_shift=False):
    source.hover()
    if with_shift:
        page.keyboard.down("Shift")
    page.mouse.down()
    target.hover()
    page.mouse.up()
    page.keyboard.up("Shift")


def center(page, container):
    """Of an access node. It is found and measured in one go, since any answer of the server redraws it."""
    return page.evaluate(
        """(name) => {
            const node = [...document.querySelectorAll("#world .access")].find((each) => each.textContent === name);
            const { x, y, width, height } = node.getBoundingClientRect();
            return [x + width / 2, y + height / 2];
        }""",
        container,
    )


def view(page, tmp_path, *words, stdin=b""):
    done = sdfgtool("view", *words, "-o", tmp_path / "page.html", stdin=stdin)
    assert done.returncode == 0, done.stderr
    page.goto((tmp_path / "page.html").as_uri())


def test_a_kernel_is_tiled_edited_profiled_debugged_saved_and_replayed(page, serve, tmp_path):
    kernel = EXAMPLES / "gemm_loops/dace2.sdfg"
    shutil.copy(kernel, tmp_path / "gemm.sdfg")
    page.goto(serve("gemm.sdfg", "-D", "N=12", "-D", "M=10", "-D", "K=6", "--repeat", 3).url)
    expect(drawn(page, ".loop")).to_have_count(4)

    drawn(page, ".loop", "for k in").locator(".toggle").click()
    expect(drawn(page, ".loop.collapsed")).to_contain_text("1 loop, 5 operations")
    expect(drawn(page, ".tasklet")).to_have_count(1)

    page.select_option("#overlay", "operations")
    expect(page.locator("#legend")).to_contain_text("2.28 kFLOP in all")  # 12 * 10 * (1 + 3 * 6)

    drawn(page, ".loop", "for i in").locator(".title").click()
    open_tab(page, "Steps")
    expect(page.locator(".offer.refused", has_text="UnrollTransform")).to_contain_text("no constant bound")
    tiling = page.locator(".offer", has_text=re.compile("^LoopTiling"))
    tiling.locator("summary").click()
    tiling.locator("[name=tile_size]").fill("0")
    tiling.get_by_text("Preview").click()
    expect(tiling.get_by_role("alert")).to_contain_text("tile_size")
    tiling.locator("[name=tile_size]").fill("4")
    tiling.get_by_text("Preview").click()
    expect(drawn(page, ".loop.changed", "range(0, N, 4)")).to_be_visible()
    expect(page.locator("#preview .added").first).to_contain_text("i_tile0")
    expect(page).to_have_title("gemm.sdfg – sdfgtool")  # noqa: RUF001
    page.locator("#preview").get_by_text("Apply").click()
    expect(page.locator("body")).to_have_class("unsaved")

    press(page, "Undo")
    expect(drawn(page, ".loop", "i_tile0")).to_have_count(0)
    open_tab(page, "History")
    page.locator(".version", has_text="LoopTiling 1 tile_size=4").click()
    expect(drawn(page, ".loop", "range(0, N, 4)")).to_be_visible()

    open_tab(page, "Properties")
    drawn(page, ".tasklet").click()
    statement = page.locator("[name=statement]")
    statement.fill("C[i, j] = C[i, j] * betta")
    statement.press("Enter")
    expect(drawn(page, ".tasklet.error")).to_be_visible()
    expect(page.locator("#tab-properties .error")).to_contain_text("did you mean beta?")
    statement.fill("C[i, j] = C[i, j] * 2.0")
    statement.press("Enter")
    expect(drawn(page, ".error")).to_have_count(0)

    press(page, "Profile")
    expect(page.locator("#legend")).to_contain_text(re.compile(r"Measured time.*s in all.*Of 3 calls"))
    expect(drawn(page, ".amount").first).to_contain_text(re.compile(r"\d [nµm]?s"))

    page.keyboard.press("b")
    open_tab(page, "Debug")
    page.fill("[name^=condition]", "i == 5 and j == 2")
    press(page, "Debug")
    expect(page.locator("#stop")).to_contain_text("i_tile0 = 4, i = 5, j = 2")
    expect(drawn(page, ".tasklet.current.breakpoint")).to_be_visible()
    press(page, "Step")
    expect(page.locator("#variables tr", has_text=re.compile("^j"))).to_have_text("j3int64")

    press(page, "Save as…")
    page.locator("dialog [name=name]").fill("edited.sdfg")
    press(page, "Save")
    fill_in(page, None, "Save anyway")
    expect(page.locator("body")).not_to_have_class("unsaved")
    A, B, C = np.ones((12, 6)), np.ones((6, 10)), np.ones((12, 10))
    assert (run(files.load(tmp_path / "edited.sdfg"), alpha=1.0, beta=9.0, A=A, B=B, C=C)["C"] == 8).all()

    open_tab(page, "History")
    fill_in(page, "Export recipe…", "Export", name="recipe.json")
    replayed = sdfgtool("replay", kernel, tmp_path / "recipe.json", "--to", "text")
    assert "for i_tile0 in range(0, N, 4):" in replayed.stdout, replayed.stderr


def test_axpy_is_built_from_an_empty_program(page, serve, tmp_path):
    page.goto(serve("axpy.sdfg").url)
    for name, shape in (("a", ""), ("x", "N"), ("y", "N")):
        fill_in(page, "Container", name=name, shape=shape)
    fill_in(page, "Map")
    fill_in(page, "Tasklet", statement="out = a * in1 + in2")
    expect(drawn(page, ".open")).to_have_count(3)

    drag(page, drawn(page, ".access", "x"), drawn(page, ".open", "in1"))
    fill_in(page, None, "Connect")
    open_tab(page, "Data")
    drag(page, page.locator("#tab-data .item", has_text="y:"), drawn(page, ".open", "in2"))
    fill_in(page, None, "Connect")
    drag(page, drawn(page, ".tasklet"), drawn(page, ".access", "y"), with_shift=True)
    fill_in(page, None, "Connect")
    expect(drawn(page, ".tasklet")).to_have_text("y[i] = a * x[i] + y[i]")

    open_tab(page, "Run")
    for name, value in (("a", "2"), ("x", "[1, 2, 3]"), ("y", "[10, 20, 30]")):
        page.fill(f"#tab-run [name={name}]", value)
    press(page, "Run")
    expect(page.locator("#tab-run .result")).to_have_text("[12. 24. 36.]")

    # A dragged node keeps its place through an edit of the text, and in the file.
    def distance():
        return center(page, "x")[1] - center(page, "a")[1]

    x, y = center(page, "a")
    page.mouse.move(x, y)
    page.mouse.down()
    page.mouse.move(x, y - 50)
    page.mouse.up()
    press(page, "Edit text…")
    text = page.locator("#retyping textarea")
    text.fill(text.input_value().replace("a * x[i]", "x[i] * a"))
    fill_in(page, None, "Apply")
    assert distance() > 30

    (tmp_path / "axpy.sdfg").write_text("somebody else's")
    press(page, "Save")
    fill_in(page, None, "Overwrite")
    saved = shown(files.load(tmp_path / "axpy.sdfg"))
    assert saved == 'for i in map_range(N, schedule="auto"):\n    y[i] = x[i] * a + y[i]\n'
    press(page, "Undo")
    expect(page.locator("body")).to_have_class("unsaved")
    with page.expect_event("dialog") as warning:
        page.evaluate("setTimeout(() => location.reload())")
    assert warning.value.type == "beforeunload"
    warning.value.accept()
    page.wait_for_load_state()
    view(page, tmp_path, tmp_path / "axpy.sdfg")
    assert distance() > 30


def test_hasty_keys_lose_neither_typed_text_nor_an_undo(page, serve):
    page.goto(serve().url)
    for name in "ab":
        fill_in(page, "Container", name=name)
    press(page, "Edit text…")
    page.keyboard.type("typed")
    expect(page.locator("#retyping textarea")).to_have_value(re.compile("typed"))
    page.keyboard.press("Control+s")
    page.keyboard.press("Escape")
    expect(page.locator("dialog", has_text="Discard the changes")).to_be_visible()
    press(page, "Discard")
    expect(page.locator("dialog")).to_have_count(0)
    page.get_by_role("button", name="Undo").evaluate("(undo) => [1, 2, 3].forEach(() => undo.click())")
    expect(drawn(page, ".access")).to_have_count(0)
    expect(page.locator("#notes .error")).to_have_count(0)


def test_the_offline_page_counts_searches_and_shows_lines(page, tmp_path):
    kernel, requests = EXAMPLES / "cholesky/dace2.sdfg", []
    page.on("request", lambda request: requests.append(request.url))
    view(page, tmp_path, kernel, "-D", "N=10")
    page.select_option("#overlay", "operations")
    flops = analyze(files.load(kernel)).total.flops
    expect(page.locator("#legend .total")).to_have_text(f"{flops.at({'N': 10})} FLOP in all")
    page.fill("#symbols [name=N]", "13")
    expect(page.locator("#legend .total")).to_have_text(f"{flops.at({'N': 13})} FLOP in all")

    press(page, "Collapse")
    expect(drawn(page, ".tasklet")).to_have_count(0)
    page.keyboard.type("/sqrt(")
    page.press("#search", "Enter")
    expect(drawn(page, ".tasklet.selected")).to_contain_text("sqrt(")
    expect(page.locator("#tab-text .chosen")).to_contain_text("sqrt(")
    open_tab(page, "Code")
    expect(page.locator("#tab-code .chosen")).to_contain_text("sqrt(")

    press(page, "Hide access nodes")
    expect(drawn(page, ".access")).to_have_count(0)
    press(page, "Light or dark")
    expect(page.locator("html")).to_have_attribute("data-theme", "dark")
    assert requests == [(tmp_path / "page.html").as_uri()]


def test_a_label_with_markup_stays_text(page, tmp_path):
    program = files.write(parse(f"def f(x: float64[4]):\n    foreign({HOSTILE!r}, outputs={{'x': x[0]}})"), "native")
    quoted = HOSTILE.replace('"', '\\"').encode()
    program = program.replace(b'"name":"f"', b'"name":"%b"' % quoted).replace(
        b'"id":1,', b'"id":1,"label":"%b",' % quoted
    )
    view(page, tmp_path, stdin=program)
    drawn(page, ".tasklet", "</script>").click()
    expect(page.locator("#tab-properties .row", has_text=re.compile("^label"))).to_have_text(f"label{HOSTILE}")
    expect(page.locator("#name")).to_have_text(HOSTILE)
    assert page.title() == HOSTILE
    assert page.locator("img").count() == 0


@pytest.mark.long
def test_a_large_graph_is_laid_out_only_as_it_is_expanded(page, tmp_path):
    body = "".join(f"        x[i] = x[i] + {number}\n" for number in range(30))
    view(page, tmp_path, stdin="def f(x: float64[N]):\n" + f"    for i in range(N):\n{body}" * 12)
    expect(drawn(page, ".state.collapsed").first).to_contain_text("30 operations")
    page.add_init_script("""
        const set = Map.prototype.set;
        window.laidOut = 0;
        Map.prototype.set = function (key, value) {
            window.laidOut += key?.kind === "tasklet" && value?.width > 0;
            return set.call(this, key, value);
        };""")
    page.reload()
    assert page.evaluate("laidOut") == 0
    page.locator("#tab-outline .twisty").nth(1).click()
    expect(drawn(page, ".tasklet").first).to_be_visible()
    assert page.evaluate("laidOut") == 30
