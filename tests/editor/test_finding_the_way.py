"""What the page shows of a program at first sight, under an overlay, and of a nest's code."""

import pytest
from editor.test_in_browser import drawn, open_tab, press, view
from playwright.sync_api import expect

from support import EXAMPLES

pytestmark = pytest.mark.long
SWEEPS = """
def f(A: float64[N], B: float64[N], C: float32[N]):
    for t in range(10):
        for i in map_range(1, N - 1):  # @20
            B[i] = A[i - 1] + A[i + 1]
        for j in map_range(N // 10):  # @30
            C[j] = 7.0
    A[0:N] = copy(B[0:N])
"""
HOTTEST = "rgb(248, 122, 98)"


def fill_of(element):
    return element.locator(".face").first.evaluate("(face) => face.style.fill")


def test_a_wide_program_opens_readably_at_its_first_map(page, tmp_path):
    page.set_viewport_size({"width": 1280, "height": 800})
    view(page, tmp_path, EXAMPLES / "hdiff/dace2.sdfg")
    first = drawn(page, ".map", "field_slice_plus_field_slice[").first
    expect(first).to_be_in_viewport(ratio=1)
    pixels = "(text) => parseFloat(getComputedStyle(text).fontSize) * text.getScreenCTM().a"
    assert first.locator("text").first.evaluate(pixels) >= 10
    rows = page.locator("#tab-outline .item:has(.map)").all_text_contents()
    assert len(set(rows)) == len(rows) == 20


def test_memlets_show_their_volume_and_colours_compare_siblings(page, tmp_path):
    view(page, tmp_path, "-D", "N=1002", stdin=SWEEPS)
    page.select_option("#overlay", "bytes")
    volumes = {"A[i - 1]": "80 kB", "A[0:N]160": "160 kB", "B[1:N - 1]": "80 kB", "C[j]": "4 kB", "B[0:N]": "8.02 kB"}
    for label, volume in volumes.items():
        expect(drawn(page, ".memlet", label).locator(".amount")).to_have_text(volume)
    large, small = (drawn(page, ".map", name) for name in ("i = ", "j = "))
    assert fill_of(large) == fill_of(drawn(page, ".loop")) == HOTTEST != fill_of(small)
    assert fill_of(drawn(page, ".tasklet", "7.0")) == fill_of(small)
    drawn(page, ".memlet", "A[0:N]160").locator("rect").first.click()
    expect(page.locator("#tab-properties")).to_contain_text("volume20,000 elements")


def test_a_nest_shows_its_own_code(page, tmp_path):
    view(page, tmp_path, stdin=SWEEPS)
    open_tab(page, "Code")
    page.fill("#search", "@30")
    page.press("#search", "Enter")
    code = page.locator("#tab-code")
    expect(code).to_contain_text("@30 has")
    lines = "\n".join(code.locator(".code-line").all_text_contents())
    assert "C[" in lines and "B[" not in lines and lines.count("{") == lines.count("}") > 0
    press(page, "Whole file")
    assert code.locator(".listing").bounding_box()["height"] > 5000
    expect(code.locator(".chosen").first).to_be_in_viewport()
