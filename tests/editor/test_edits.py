"""Changes by hand, in the graph and in the text."""

import os
import random
import textwrap
from dataclasses import replace

import pytest

from sdfgtool.errors import InvalidProgram, SdfgError
from sdfgtool.formats import files, native
from sdfgtool.formats.document import Json
from sdfgtool.ir.nodes import Loop
from sdfgtool.ir.tree import every, walk
from sdfgtool.transforms.shorthand import parse_shorthand
from support import EXAMPLES, shown

EDITS = int(os.environ.get("EDITS", 60))
PROGRAM = """\
def f(x: float64[N], y: float64[N], k: int64[N]):
    for i in range(N):  # @1
        y[i] = y[i] + x[k[i]] * x[k[i]]  # @2
        if x[i] > 0:  # @3
            x[i] = 0  # @4
    y[0] = 5  # @5
"""


def lines(work):
    return shown(work.program).splitlines()


def test_a_memlet_is_replaced_only_on_its_own_side(editor):
    work = editor(PROGRAM)
    work.do("change", address={"id": 2, "position": 2}, name="subset", value="y[0]")
    work.do("delete", memlets=[{"id": 2, "position": 3}, {"id": 2, "position": 0}])
    assert lines(work)[1] == "    out1 = y[0] + in1 * in1"
    assert work.faults == ["unknown name out1", "unknown name in1"]


def test_renaming_reaches_every_use(editor):
    work = editor(PROGRAM)
    work.do("change", address={"id": 1}, name="var", value="j")
    work.do("change", address={"container": "N"}, name="name", value="M")
    text = files.write(work.program, "text").decode()
    assert text == PROGRAM.replace("N", "M").replace("[i]", "[j]").replace("for i", "for j").replace(
        "])", "], M: int64)"
    )
    assert not work.faults and "i" not in work.program.containers


def test_renaming_captures_no_open_connector(editor):
    work = editor(PROGRAM)
    work.do("change", address={"id": 4}, name="statement", value="x[i] = in1")
    with pytest.raises(InvalidProgram, match="uses in1 already"):
        work.do("change", address={"id": 1}, name="var", value="in1")
    with pytest.raises(InvalidProgram, match="open connector in1"):
        work.do("change", address={"container": "N"}, name="name", value="in1")


def test_a_renamed_loop_variable_keeps_its_type_and_hides_no_argument(editor):
    work = editor(
        "def f(x: float64[N], y: float64[M]):\n    i: int32\n"
        "    for i in range(N):  # @1\n        x[i] = i * i\n    for j in range(N):\n        x[j] = 0\n"
    )
    for name, message in (("M", "is an argument"), ("j", "it is int64, whereas i is int32")):
        with pytest.raises(InvalidProgram, match=message):
            work.do("change", address={"id": 1}, name="var", value=name)
    work.do("change", address={"id": 1}, name="var", value="k")
    assert "k: int32" in work.state()["shown"]["text"]


def test_the_sign_of_a_zero_is_a_change(editor):
    work = editor("def f(x: float64[1]):\n    x[0] = 0.0  # @1\n")
    work.do("change", address={"id": 1}, name="statement", value="x[0] = -0.0")
    assert lines(work) == ["x[0] = -0.0"]


def test_a_library_node_is_added_by_its_statement(editor):
    work = editor("def f(A: float64[N, N], s: float64[N]):\n    pass\n")
    work.do(
        "add",
        id=work.program.body.id,
        where="into",
        kind="tasklet",
        statement='s[:] = reduce("add", A[:, :], axes=[1], initial=0)',
    )
    assert "library" in [each["kind"] for each in _things(work.state()["shown"]["scene"])] and not work.faults


def test_an_open_output_stays_open_through_an_edit_of_the_text(editor):
    work = editor(PROGRAM)
    work.do("delete", memlets=[{"id": 4, "position": 0}])
    text = work.state()["shown"]["text"].replace("= 5", "= 6")
    work("retype", text=text)
    assert work.faults == ["unknown name out1"] and "y[0] = 6" in lines(work)
    work("retype", text=text.replace("\n", "\n    out1: float64\n", 1))
    assert "out1" in work.program.containers


def test_a_statement_moves_in_and_out(editor):
    work = editor(PROGRAM)
    work.do("move", id=5, to=3, where="into")
    assert lines(work)[3:] == ["        x[i] = 0", "        y[0] = 5"]
    for _ in range(2):
        work.do("move", id=5, where="before")
    assert lines(work)[2:4] == ["    y[0] = 5", "    if x[i] > 0:"]
    work.do("move", id=2, where="before")
    assert lines(work)[1:3] == ["y[i] = y[i] + x[k[i]] * x[k[i]]", "for i in range(N):"]


def test_branches_are_added_changed_and_deleted(editor):
    work = editor(PROGRAM)
    otherwise = work.do("add", id=3, kind="branch", condition="")["made"]
    work.do("add", id=otherwise, where="into", kind="break")
    second = work.do("add", id=3, kind="branch", condition="x[i] < 0")["made"]
    work.do("change", address={"id": second}, name="condition", value="x[i] < -1")
    work.do("delete", ids=[work.program.body.children[0].body.children[1].bodies[0].id])
    assert lines(work)[2:6] == ["    if x[i] < -1:", "        pass", "    else:", "        break"]


def test_a_new_shape_brings_its_strides_and_sizes(editor):
    work = editor(PROGRAM)
    work.do("add_container", name="T", dtype="float32", shape="N", argument="false")
    work.do("change", address={"container": "T"}, name="shape", value="N, 2 * M")
    work.do("add", id=0, where="into", kind="tasklet", statement="T[:, :] = 0")
    assert work.state()["shown"]["containers"]["T"]["text"] == "T: float32[N, 2 * M]"
    assert work.program.arguments[-1] == "M" and not work.faults


@pytest.mark.parametrize(
    ("action", "request_", "message"),
    [
        ("change", {"address": {"id": 1}, "name": "stop", "value": "N +"}, "cannot parse"),
        ("change", {"address": {"id": 1}, "name": "kind", "value": "while"}, "one of for, map, reduce"),
        ("change", {"address": {"id": 1}, "name": "var", "value": "x"}, "uses x already"),
        ("change", {"address": {"container": "x"}, "name": "name", "value": "\uff59"}, "container y already"),
        ("change", {"address": {}, "name": "name", "value": "a b"}, "cannot be a name"),
        (
            "add",
            {"id": 5, "where": "after", "kind": "for", "var": "N", "start": "0", "stop": "3", "step": "1"},
            "N is an argument",
        ),
        ("change", {"address": {"id": 1}, "name": "proven", "value": "true"}, "no property proven"),
        ("change", {"address": {"id": 2}, "name": "statement", "value": "import os"}, "one assignment"),
        ("change", {"address": {"container": "x"}, "name": "name", "value": "y"}, "container y already"),
        ("change", {"address": {}, "name": "arguments", "value": "x, z"}, "no container z"),
        ("delete", {"container": "N"}, "still in use"),
        ("move", {"id": 1, "to": 4, "where": "after"}, "into itself"),
        ("move", {"id": 1, "where": "before"}, "nothing comes before"),
    ],
)
def test_a_refused_edit_says_why_and_changes_nothing(editor, action, request_, message):
    work = editor(PROGRAM)
    with pytest.raises(SdfgError, match=message):
        work.do(action, **request_)
    assert not work.is_unsaved


def test_an_edit_voids_what_a_step_has_proven(editor):
    work = editor(
        "def f(A: float64[N, N]):\n    for i in range(N):\n        for j in range(N):\n            A[i, j] = 1\n"
    )
    work("apply", step=parse_shorthand("LoopToMap i"))
    (loop,) = work.program.body.children
    work.timeline.add_edit(
        replace(work.program, history=None, body=replace(work.program.body, children=(replace(loop, proven=True),))), ""
    )
    work.do("change", address={"id": 3}, name="statement", value="A[0, j] = A[0, j] * 2 + i")
    assert not any(each.proven for each in every(Loop, work.program.body))
    assert "the iterations of map i conflict" in work.faults[0]


def test_an_edit_of_the_text_keeps_states_labels_and_memlets(editor):
    work = editor(EXAMPLES / "spmv/dace2.sdfg", "spmv.sdfg")
    before, text = work.program, work.state()["shown"]["text"]
    work("retype", text=text.replace("acc = 0.0", "acc = 1.0"))
    assert "acc = 1.0" in shown(work.program)
    work("retype", text=text)
    assert work.program.body == before.body
    assert b'"memlets":[[0,34,26],[1,30,25],[2,31,24]]' in files.write(work.program, "native")


def test_a_text_that_cannot_be_read_is_refused_with_its_line(editor):
    with pytest.raises(InvalidProgram, match=r"line 7: 'print\(x\)' is not part"):
        editor(PROGRAM)("retype", text=PROGRAM + textwrap.indent("print(x)", "    "))


def _things(element):
    yield element
    for inner in (*element.get("children", ()), *element.get("edges", ()), *element.get("parts", ())):
        yield from _things(inner)


@pytest.mark.parametrize("kernel", ["softmax/dace2.sdfg", "spmv/docc.json", "mlp/dace2.sdfg"])
def test_any_series_of_edits_leaves_a_program_that_is_drawn_and_stored(editor, kernel):
    work, chance, accepted = editor(EXAMPLES / kernel, "kernel"), random.Random(kernel), 0
    for _ in range(EDITS):
        state = work.state()["shown"]
        things, names = list(_things(state["scene"])), list(state["containers"])
        node, other = (chance.choice([each for each in things if "id" in each]) for _ in range(2))
        edge = chance.choice([each for each in things if "owner" in each] or [{"owner": 0, "position": 0}])
        name, where = chance.choice(names), chance.choice(["before", "after", "into"])
        text = chance.choice(
            ["", "0", "1.5", "q", "true", "map", "int8", name, f"{name}[0]", f"{name}, 2", f"{name} = q"]
        )
        new = {"var": "q", "start": "0", "step": "1", "id": node["id"], "where": where}
        new |= dict.fromkeys(("stop", "condition", "statement"), text)
        requests = [
            {
                "action": "add",
                "kind": chance.choice(["tasklet", "map", "for", "if", "block", "break", "branch"]),
                **new,
            },
            {"action": "move", "id": node["id"], "to": chance.choice([None, other["id"]]), "where": where},
            {"action": "change", "address": {"id": node["id"]}, "name": chance.choice([*node.get("properties", "-")])},
            {
                "action": "change",
                "address": {"container": name},
                "name": chance.choice([*state["containers"][name]["properties"], "argument"]),
            },
            {"action": "change", "address": {"id": edge["owner"], "position": edge["position"]}, "name": "subset"},
            {"action": "delete", **chance.choice([{"ids": [node["id"]]}, {"container": name}])},
        ]
        try:
            work("edit", value=text, **chance.choice(requests))
        except SdfgError:
            assert work.state()["shown"] == state
            continue
        accepted += 1
        ids = [each.id for each in walk(work.program.body)]
        assert len(set(ids)) == len(ids)
        assert native.read(Json(files.parse_json(native.write(work.program).decode()))) == work.program
    assert accepted > EDITS / 4


def test_an_assumed_value_is_a_property(editor):
    work = editor(PROGRAM)
    work.do("change", address={"container": "N"}, name="assumed", value="8")
    assert (work.program.assumptions, work.faults) == ({"N": 8}, [])
    work.do("change", address={"container": "N"}, name="assumed", value="")
    assert not work.program.assumptions


def test_new_code_brings_its_own_effects_and_keeps_the_stated_ones(editor):
    work = editor("def f(x: float64[1]):\n    foreign('__syncthreads();', effects=['outside'])  # @1")
    work.do("change", address={"id": 1}, name="code", value="static int n;")
    assert "effects=['outside', 'static_state'])" in shown(work.program)
