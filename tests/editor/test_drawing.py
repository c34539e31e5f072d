"""The scene, the counts in the page, and static pictures."""

import json
import shutil
import subprocess
from xml.etree import ElementTree

import pytest
import quickjs

from sdfgtool.analysis.cost.report import analyze
from sdfgtool.editor.assets import bundled
from sdfgtool.editor.counts import costs_of
from sdfgtool.editor.description import describe
from sdfgtool.editor.generated import code_of
from sdfgtool.editor.measurements import times_of
from sdfgtool.editor.pictures import dot_of, svg_of
from sdfgtool.editor.scene import scene_of
from sdfgtool.errors import BadArgument
from sdfgtool.formats import files
from sdfgtool.transforms.recipe import parse_recipe
from sdfgtool.transforms.replayer import replay
from sdfgtool.transforms.shorthand import parse_shorthand
from support import EXAMPLES, parse, sdfgtool

STENCIL = """
    def f(A: float64[N], B: float64[N]):
        for i in map_range(1, N - 1):  # @1
            t = A[i - 1] + A[i + 1]  # @2
            B[i] = t * 0.5  # @3
        A[0] = 0  # @4
"""
REPORT = {"program": "f", "samples_ms": [3.0], "sizes": {"N": 9}, "elements": [{"id": 1, "ms": 2.5}]}


def wires(graph):
    names = {child["key"]: child.get("container") or child["id"] for child in graph["children"]}
    return [(names.get(edge["from"]), edge.get("text"), names.get(edge["to"])) for edge in graph["edges"]]


def test_a_map_is_a_scope_whose_outer_memlets_cover_the_inner_ones():
    (state,) = scene_of(parse(STENCIL))["children"]
    assert wires(state) == [("A", "A[0:N]", 1), (1, "B[1:N - 1]", "B"), (1, None, 4), (4, "A[0]", "A")]
    inside = [(None, "A[i - 1]", 2), (None, "A[i + 1]", 2), (2, "t", "t"), ("t", "t", 3), (3, "B[i]", None)]
    assert wires(state["children"][0]) == inside


def test_the_page_counts_as_the_analysis_does():
    steps = parse_recipe([parse_shorthand("LoopTiling :loops tile_size=3")], "test")
    program = replay(files.load(EXAMPLES / "lu/dace2.sdfg"), steps).program
    costs, engine = costs_of(program), quickjs.Context()
    engine.eval(bundled("drawing/formulas.js"))
    engine.eval(f"const trees = {json.dumps(costs['trees'])}")
    count = engine.eval("(number, size) => evaluate(trees[number], new Map([['N', size]]), trees)")
    for element, cost in analyze(program).elements.items():
        for size in (0, 1, 8, 41):
            flops, moved = (count(costs[name][element][0], size) for name in ("operations", "bytes"))
            assert flops == cost.flops.at({"N": size})
            assert moved == cost.bytes_read.at({"N": size}) + cost.bytes_written.at({"N": size})


def test_lines_of_code_belong_to_their_elements():
    code = code_of(parse(STENCIL), "cpu")
    lines = {owner: code["source"].split("\n")[number - 1].strip() for number, owner in code["owners"]}
    assert lines[3].startswith("B[i] = ") and lines[4].startswith("A[0] = ")
    assert code["heirs"] == {2: 3}


def test_a_report_on_another_version_is_refused():
    with pytest.raises(BadArgument, match="its element 1 is for j, but here that is map i"):
        times_of(REPORT | {"elements": [{"id": 1, "ms": 1.0, "title": "for j"}]}, parse(STENCIL))


def test_an_svg_needs_no_browser_and_shows_times(tmp_path):
    (tmp_path / "report.json").write_text(json.dumps(REPORT))
    done = sdfgtool(
        "view", "--profile", "report.json", "-o", "f.svg", stdin=STENCIL.replace("\n    ", "\n"), cwd=tmp_path, PATH=""
    )
    assert done.returncode == 0, done.stderr
    texts = [each.text for each in ElementTree.parse(tmp_path / "f.svg").iterfind(".//{*}text")]
    assert {"i = 1:N - 1", "B[i] = t * 0.5", "A[0:N]", "2.5 ms"} <= set(texts)
    assert "var(" not in (tmp_path / "f.svg").read_text()


def test_another_kind_of_file_is_refused(tmp_path):
    done = sdfgtool("view", "-o", tmp_path / "f.png")
    assert done.returncode == 2 and ".html, .svg or .dot" in done.stderr


def test_deep_nesting_is_drawn():
    branches = "".join(f"{' ' * depth}if x[0] > {depth}:\n" for depth in range(1, 71))
    shown = describe(parse(f"def f(x: float64[4]):\n{branches}{' ' * 71}x[0] = 1"), [], {})
    assert b"if x[0] &gt; 70" in svg_of(shown, None, True)


MARKUP = '</text>"];\\N &lt; \x01'
WITH_MARKUP = f"def f(x: float64[4]):\n    if x[0] > 0:\n        foreign({MARKUP!r}, outputs={{'x': x[0]}})"


def test_markup_stays_text_in_an_svg():
    picture = ElementTree.fromstring(svg_of(describe(parse(WITH_MARKUP), [], {}), None, False))
    assert MARKUP.replace("\x01", "\ufffd") in [each.text for each in picture.iterfind(".//{*}text")]


@pytest.mark.skipif(not shutil.which("dot"), reason="Graphviz is not installed")
@pytest.mark.parametrize(("text", "label"), [(STENCIL, "B[1:N - 1]"), (WITH_MARKUP, MARKUP[:-2])])
def test_graphviz_draws_the_dot_file(text, label):
    done = subprocess.run(["dot", "-Tsvg"], input=dot_of(scene_of(parse(text))), capture_output=True)
    assert not done.stderr
    assert any(each.text.startswith(label) for each in ElementTree.fromstring(done.stdout).iterfind(".//{*}text"))
