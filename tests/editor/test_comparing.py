"""Two versions side by side: which nests belong together, and the page that shows them."""

import json
import re
import shutil
from dataclasses import replace

import pytest
from editor.test_in_browser import HOSTILE, drawn, open_tab, press, view
from playwright.sync_api import expect

from sdfgtool.editor.comparison import comparison_of
from sdfgtool.editor.lineage import Lineage, lineage_of
from sdfgtool.editor.measurements import times_of
from sdfgtool.editor.sizes import guessed_sizes
from sdfgtool.errors import BadArgument
from sdfgtool.formats import files
from sdfgtool.profiling.report import digest_of, read_pair
from sdfgtool.runtime.arguments import Signature
from support import EXAMPLES, parse, sdfgtool
from transforming import transformed

STAGES = """
def f(A: float64[N], B: float64[N], C: float64[N], D: float64[N]):
    T: float64[N]
    for i in map_range(N):  # @1
        T[i] = 2 * A[i]
    for j in map_range(N):  # @2
        B[j] = T[j] + 1
    for k in range(N):  # @3
        C[k] = A[k]
    for m in range(N):  # @4
        D[m] = 3 * D[m]
"""
STEPS = "OTFMapFusion 1 2", "LoopTiling 3 tile_size=4"


def groups(lineage):
    """The variables of the changed nests on either side, and the kinds of their steps."""
    return [
        (
            *(" ".join(nest.var for nest in side) for side in (each.before, each.after)),
            [step.split()[0] for _, step in sorted(each.steps.items())],
        )
        for each in lineage.changes
        if each.is_changed
    ]


def test_each_step_goes_with_the_nests_that_it_has_changed():
    before = parse(STAGES)
    after = files.read(files.write(transformed(before, *STEPS, "Simplify", "Simplify"), "native"), "stored")
    lineage = lineage_of([(before, ""), (after, "")])
    assert groups(lineage) == [("i j", "j", ["OTFMapFusion", "Simplify"]), ("k", "k_tile0", ["LoopTiling"])]
    assert lineage.is_traced and lineage.other_steps == ["Simplify"] and len(lineage.changes) == 3


def test_without_a_history_nests_are_matched_by_what_they_write():
    before = parse(STAGES)
    after = parse(re.sub("  # @.*", "", files.write(transformed(before, *STEPS), "text").decode()))
    lineage = lineage_of([(before, ""), (after, "")])
    assert groups(lineage) == [("i j", "j", []), ("k", "k_tile0", [])] and not lineage.is_traced
    assert groups(lineage_of([(after, ""), (before, "")])) == [("j", "i j", []), ("k_tile0", "k", [])]


def test_the_nests_of_a_time_loop_are_told_apart():
    head, declaration, body = STAGES.strip().split("\n", 2)
    before = parse(f"{head}\n{declaration}\n    for t in range(N):  # @9\n    " + body.replace("\n", "\n    "))
    tiled = transformed(before, STEPS[1])
    assert groups(lineage_of([(before, ""), (tiled, "")])) == [("k", "k_tile0", ["LoopTiling"])]


def test_a_file_that_was_moved_is_still_the_origin():
    before, moved = (files.read(STAGES.encode(), name) for name in ("here.py", "there.py"))
    assert before != moved
    lineage = lineage_of([(moved, ""), (transformed(before, STEPS[1]), "")])
    assert groups(lineage) == [("k", "k_tile0", ["LoopTiling"])] and lineage.is_traced


def test_kernels_that_the_model_of_a_cpu_has_estimated_get_a_warning():
    programs = [before := parse(STAGES), transformed(before, "GPUTransformSDFG")]
    (warning,) = comparison_of("ab", programs, Lineage([], [], True), "cpu", {})["warnings"]
    assert warning.startswith("b has GPU kernels")


def test_a_history_that_does_not_replay_is_passed_over():
    after = transformed(before := parse(STAGES), STEPS[1])
    foreign = replace(after, history=replace(after.history, steps=({"transformation_type": "FromAPlugIn"},)))
    assert groups(lineage_of([(before, ""), (foreign, "")])) == [("k", "k_tile0", [])]


def test_versions_are_compared_across_an_edit_and_in_either_direction(editor):
    work = editor(STAGES)
    with pytest.raises(BadArgument, match="version 0 is the present one"):
        work("compare")
    work("apply", step=STEPS[1])
    work.do("change", address={"id": 4}, name="stop", value="N - 1")
    work("apply", step=STEPS[0])
    answer = work("compare", against=0, arguments={"N": "1000"})
    steps = [[step.split()[0] for step in each["steps"]] for each in answer["changes"]]
    assert steps == [["OTFMapFusion"], ["LoopTiling"], ["set"]] and answer["sizes"] == {"N": 1000}
    assert all(nest["estimate"] > 0 and nest["time"] is None for nest in answer["changes"][0]["nests"][0])
    work("jump", to=0)
    assert work("compare", against=3, arguments={"N": "1000"})["changes"] == answer["changes"]


@pytest.mark.parametrize(
    ("programs", "cause"),
    [
        ([{"samples_ms": [1]}], "no report on two programs"),
        ([{"samples_ms": [1]}, {"samples_ms": [1, 2]}], "the same number of samples_ms"),
        ([{"samples_ms": [1]}, {"samples_ms": [1], "timer_overhead": {"value": "x"}}], "timer_overhead must be"),
    ],
)
def test_a_damaged_report_on_two_programs_is_refused(tmp_path, programs, cause):
    (tmp_path / "r.json").write_text(json.dumps({"programs": programs}))
    with pytest.raises(BadArgument, match=cause):
        read_pair(tmp_path / "r.json")


def test_all_versions_have_the_sizes_of_a_run(editor):
    work = editor(STAGES)
    work.runs.backend = "interpret"
    sizes = work("sizes")["sizes"]
    work("apply", step=STEPS[0])
    assert work("sizes")["sizes"] == work("compare")["sizes"] == sizes
    assert work.runs.arguments(Signature(work.program), {})["N"] == sizes["N"]
    assert work("sizes", arguments={"A": "[1, nan, -inf]"})["sizes"] == {"N": 3}
    for command in ("sizes", "compare", "optimize"):
        with pytest.raises(BadArgument, match="N is the length of an array"):
            work(command, arguments={"N": "-3"})


def test_a_blocked_version_keeps_the_guesses_of_its_origin():
    text = "def f(A: float64[N], last: int64):\n    for i in range(last):\n        A[i] = 2 * A[i]"
    assert guessed_sizes(transformed(origin := parse(text), "LoopTiling i tile_size=4"), {}) == guessed_sizes(
        origin, {}
    )


def test_a_report_is_refused_on_a_version_that_differs_only_in_its_schedule():
    report = {"digest": digest_of(before := parse(STAGES)), "samples_ms": [1]}
    assert times_of(report, files.read(files.write(before, "native"), "stored"))["calls"] == 1
    with pytest.raises(BadArgument, match="another version"):
        times_of(report, transformed(before, "OMPTransform 3"))


def test_an_assignment_to_a_scalar_argument_is_a_problem_at_once(editor):
    (problem,) = editor(STAGES.replace("C[k] =", "s =").replace("def f(", "def f(s: float64, ")).faults
    assert problem.startswith("s is a scalar")


@pytest.mark.long
def test_interpreted_times_come_with_a_warning(editor):
    work = editor(STAGES)
    work.runs.backend = "interpret"
    work("apply", step=STEPS[0])
    assert "the interpreter's times" in work("profile", arguments={"N": "3"})["warnings"][0]


@pytest.mark.long
def test_names_in_a_comparison_stay_text_and_a_kernel_has_its_own_code(page, tmp_path):
    (before := tmp_path / "<img src=x onerror=alert(1)>\"'.py").write_text(STAGES)
    after = transformed(replace(files.load(before), global_code=f"// {HOSTILE}"), "GPUTransformSDFG")
    view(page, tmp_path, before, "-", "--backend", "cuda", stdin=files.write(after, "native"))
    expect(page.locator(".verdict")).to_contain_text(before.name)
    press(page, "Texts")
    expect(page.locator("#comparison")).to_contain_text("</script><img")
    expect(page.locator("img")).to_have_count(0)
    press(page, "Close")
    page.fill("#search", "@1")
    page.press("#search", "Enter")
    open_tab(page, "Code")
    expect(page.locator("#tab-code .code-line", has_text="__global__")).to_have_text(re.compile("kernel_1"))
    expect(page.locator("#tab-code .code-line", has_text="sdfg::launch(")).to_have_count(1)


def shares(cell):
    return [int(text.strip("<%")) for text in cell.locator(".nest > :last-child").all_text_contents()]


@pytest.mark.long
def test_optimize_and_then_profile_shows_both_versions(page, serve, tmp_path):
    shutil.copy(EXAMPLES / "softmax/dace2.sdfg", tmp_path)
    page.goto(serve("dace2.sdfg", "--repeat", 3, "-D", "B=4", "-D", "M=20").url)
    expect(page.get_by_role("button", name="Compare", exact=True)).to_be_disabled()
    page.select_option("#overlay", "operations")
    page.fill("#symbols [name=N]", "-5")
    expect(page.locator("#symbols .invalid")).to_be_visible()
    page.fill("#symbols [name=N]", "50")
    press(page, "Optimize")
    expect(page.locator("#tab-run")).to_contain_text("Optimized")
    expect(page.locator("#tab-run [name=N]")).to_have_value("50")
    press(page, "Compare")
    expect(page.locator(".verdict")).to_contain_text("By the estimate, version 1 is")

    press(page, "Profile")
    expect(page.locator(".verdict")).to_have_text(
        re.compile(r"^version 1 is [\d.]+ times as \w+ as version 0: between")
    )
    expect(page.locator(".summary")).to_contain_text("N\u00a0=\u00a050")
    before, steps, after, _ = page.locator("tr.change").first.locator("td").all()
    expect(before).to_contain_text(re.compile(r"@\d+weightsmap __i0, __i1, __i2[\d.]+ .s[\d.]+ .s<?\d+%"))
    expect(steps).to_contain_text("Fusion")
    assert sum(shares(before)) <= 100 + len(shares(before)) and len(shares(before)) > len(shares(after))
    assert all(pane.locator("g.selected").count() for pane in page.locator(".version-pane").all())
    page.keyboard.press("Delete")
    page.keyboard.press("Escape")
    expect(page.locator("#comparison")).to_be_hidden()
    expect(page.locator("#legend")).to_contain_text("N\u00a0=\u00a050")
    press(page, "Compare")
    expect(page.locator(".verdict")).to_contain_text("95% confidence")

    press(page, "Undo")
    expect(page.locator("#comparison")).to_be_hidden()
    press(page, "Profile")
    expect(page.locator("#verdict")).to_contain_text("The median is")
    open_tab(page, "History")
    press(page, "Compare with version 1")
    expect(page.locator(".verdict")).to_contain_text("By the estimate, version 1 is")


@pytest.mark.long
def test_view_writes_the_comparison_as_a_page(page, tmp_path):
    (before := tmp_path / "a.py").write_text(STAGES)
    (after := tmp_path / "b.sdfg").write_bytes(files.write(transformed(files.load(before), *STEPS), "native"))
    report = tmp_path / "r.json"
    assert sdfgtool("profile", after, before, "--depth", 2, "-D", "N=5000", "-o", report).returncode == 0
    view(page, tmp_path, before, after, "--profile", report)
    found = 1 / json.loads(report.read_text())["programs"][1]["ratio"]["value"]
    claim = re.search(r"b.sdfg is ([\d.]+) times as (\w+) as", page.locator(".verdict").inner_text())
    assert (1 / float(claim[1]) if claim[2] == "fast" else float(claim[1])) == pytest.approx(found, rel=0.1)
    expect(page.locator("tr.change")).to_have_count(2)
    expect(page.locator("tr.same")).to_contain_text("1 nest")

    press(page, "Texts")
    page.locator("tr.change", has_text="LoopTiling 3 tile_size=4").locator(".steps").click()
    left, right = page.locator(".version-pane").all()
    expect(left.locator(".code-line.chosen")).to_have_count(2)
    expect(right.locator(".code-line.chosen").first).to_contain_text("k_tile0")
    left.locator(".code-line", has_text="T[i] = ").click()
    expect(page.locator("tr.chosen")).to_contain_text("OTFMapFusion 1 2")
    press(page, "Close")
    expect(drawn(page, ".loop", "k_tile0").first).to_be_attached()

    for words, cause in (
        ((after, before, "-o", tmp_path / "x.svg"), "must end in .html"),
        ((before, before, "--profile", report, "-o", tmp_path / "x.html"), "another version"),
    ):
        assert cause in sdfgtool("view", *words).stderr
