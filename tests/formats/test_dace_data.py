"""DaCe's structures, tables, optional arrays, vectors, unknown sizes, tiles and views of another type."""

import json

import numpy as np
import pytest
from formats.dace_files import (
    State,
    array,
    conditional,
    findings_of,
    in_cpp,
    load,
    memlet,
    scalar,
    sdfg,
    subset,
    transition,
    view,
)

from sdfgtool.errors import Unsupported
from sdfgtool.formats import files
from sdfgtool.ir.nodes import Loop
from sdfgtool.ir.parameters import parameters_of
from sdfgtool.ir.tree import every
from support import run, shown

POINT = {"type": "struct", "name": "Point", "data": [["x", "float32"], ["y", "float32"], ["tag", "int8"]]}


def structure(name, kind="Structure", transient=False, **members):
    return {
        "type": kind,
        "attributes": {"name": name, "shape": ["1"], "members": [*members.items()], "transient": transient},
    }


def table(length, element, kind="ContainerArray", **attributes):
    return array(length, None, kind, stype=element, **attributes)


def bound(state, name, text, origin=None):
    node = state.access(name)
    state.read(text, node, "views", origin=state.access(text.split("[")[0].split(".")[0]) if origin is None else origin)
    return node


def everywhere(program, **given):
    """The results, which the native file and the text form must give too."""
    after = run(program, **given)
    for form in ("native", "text"):
        again = files.read(files.write(program, form), form)
        assert parameters_of(again) == parameters_of(program)
        np.testing.assert_equal(run(again, **given), after)
    return after


BODY = structure("Body", n=scalar("int32"), spare=array("9"), mass=array("n", strides=["1"]), total=scalar())
WORLD = structure("World", dt=scalar("float32"), body=BODY)


def weighing():
    state = State()
    loop = state.map("i", "0:count")
    state.compute("out = m * dt", "w.body.total[0]", loop, "lambda a, b: a + b", m="w.body.mass[i]", dt="w.dt[0]")
    blocks = State(), conditional(("w.body.mass[0] > 0 and w.dt < 9", state))
    return load(sdfg({"w": WORLD}, *blocks, edges=[transition(0, 1, count="w.body.n")], arg_names=["w"]))


def test_the_members_that_are_used_become_arguments():
    program = weighing()
    assert sorted(program.arguments) == ["w.body.mass", "w.body.n", "w.body.total", "w.dt"]
    assert "reduce_range(w.body.n, into=[w.body.total]" in shown(program)
    given = {
        "w.dt": 0.5,
        "w.body.mass": np.array([1.0, 2, 4]),
        "w.body.total": np.array(1.0),
        "w.body.spare": np.ones(9),
    }
    assert everywhere(program, **given)["w.body.total"].tolist() == [4.5]


def test_the_export_has_the_same_parameters_and_results():
    exported = files.write(program := weighing(), "dace")
    assert json.loads(exported)["attributes"]["arg_names"] == ["w"]
    assert (again := files.read(exported, "export")).parameters == program.parameters
    given = {"w.dt": 2, "w.body.mass": np.array([1.0, 2]), "w.body.total": np.zeros(1)}
    assert run(again, **given)["w.body.total"].tolist() == [6]
    for form in ("dace1", "docc"):
        with pytest.raises(Unsupported, match="structure"):
            files.write(program, form)


def test_a_nested_sdfg_and_views_reach_a_transient_structure():
    pair = structure("Pair", first=array("2"), second=array("2"))
    inner = sdfg({"p": pair}, State().compute("out = a + 1", "p.second[1]", a="p.first[1]"))
    filling, calling, taking = State().copy("A[0:2]", "t.first"), State(), State()
    call = calling.nested(inner)
    calling.read("t[0]", call, "p")
    calling.write(call, "p", "t[0]")
    member = bound(taking, "v", "s.second[1]", bound(taking, "s", "t[0]"))
    taking.edge(member, None, taking.access("A"), None, memlet("v[0]", other_subset=subset("0")))
    arrays = {"A": array("2"), "t": structure("Pair", transient=True, first=array("2"), second=array("2"))}
    arrays |= {"s": structure("Pair", "StructureView", True, first=array("2"), second=array("2")), "v": view("1", "1")}
    later = conditional(("s.first[1] == 5 and v[0] == 6", State().compute("out = -1", "A[1]")))
    assert everywhere(load(sdfg(arrays, filling, calling, taking, later)), A=np.array([0.0, 5]))["A"].tolist() == [
        6,
        -1,
    ]


def test_a_view_whose_place_varies_is_refused_in_a_condition():
    state = State()
    bound(state, "v", "A[k]")
    blocks = State(), state, State(), conditional(("v[0] > 0", State().compute("out = 1", "A[0]")))
    edges = [transition(0, 1, k="0"), transition(1, 2, k="1"), transition(2, 3)]
    (finding,) = findings_of(sdfg({"A": array("2"), "v": view("1", "1")}, *blocks, edges=edges))
    assert "not supported: using the view v away from its access nodes" in finding.message


def test_a_table_of_structures_is_one_more_dimension():
    tracer = structure("Tracer", weight=scalar(), q=array("N"))
    state = State()
    loop, element, tasklet = state.map("k, i", "0:3, 0:N"), state.access("t"), state.tasklet("out = w * q")
    state.read("T[2 - k]", element, "views", loop)
    state.read("t.weight[0]", tasklet, "w", origin=element)
    state.read("t.q[i]", tasklet, "q", origin=element)
    state.write(tasklet, "out", "B[k, i]", loop)
    arrays = {"T": table("3", tracer), "t": tracer | {"type": "StructureView"}, "B": array("3, N")}
    arrays["t"]["attributes"] = tracer["attributes"] | {"transient": True}
    program = load(sdfg(arrays, conditional(("T[1].q[0] > 0", state))))
    assert "B[k, i] = T.weight[-k + 2] * T.q[-k + 2, i]" in shown(program)
    given = {"T.weight": np.array([1.0, 2, 3]), "T.q": np.arange(6.0).reshape(3, 2), "B": np.zeros((3, 2))}
    assert everywhere(program, **given)["B"].tolist() == [[12, 15], [4, 6], [0, 1]]


def test_an_array_of_structs_has_interleaved_members():
    state = State()
    text = "p = a\np.x = a.y + 1\nout = p if a.tag else Point(y=a.x, x=7)"
    state.compute(text, "A[i]", state.map("i", "0:2"), a="A[i]")
    program = load(sdfg({"A": array("2", POINT), "B": array("1", POINT)}, state, State().copy("A[1]", "B")))
    assert "A.y: array(float32[2], strides=[3])" in shown(program)
    given = {"A.x": np.float32([1, 2]), "A.y": np.float32([3, 4]), "A.tag": np.int8([0, 1])}
    after = everywhere(program, **given, **{name.replace("A", "B"): each[:1] for name, each in given.items()})
    assert [after[name].tolist() for name in ("A.x", "A.y", "B.x", "B.tag")] == [[7, 5], [1, 4], [5], [1]]


def test_an_optional_array_has_a_flag():
    ways = conditional(("w is None", State().compute("out = -1", "A[0]")), (None, State().copy("w[0:1]", "A")))
    program = load(sdfg({"A": array("1"), "w": array("1")}, ways))
    for each in (program, files.read(files.write(program, "dace"), "export")):
        assert everywhere(each, A=np.zeros(1))["A"].tolist() == [-1]
        assert everywhere(each, A=np.zeros(1), w=np.ones(1))["A"].tolist() == [1]


def test_the_lanes_of_vectors_are_a_last_dimension():
    vector, state = {"type": "vector", "dtype": "float64", "elements": "2"}, State()
    state.compute("out = a * a + b[0]", "A[i]", state.map("i", "0:2"), a="A[i]", b="B[0:2]")
    program = load(sdfg({"A": array("2", vector), "B": array("2", vector)}, state))
    assert everywhere(program, A=np.arange(4.0), B=np.array([[10.0, 20], [0, 0]]))["A"].tolist() == [[10, 21], [14, 29]]


def test_a_tasklet_hands_a_vector_to_the_next_which_folds_it():
    vector, state = {"type": "vector", "dtype": "float64", "elements": "2"}, State()
    first, second = state.tasklet("b = 2 * a"), state.tasklet("b = a + 1")
    state.read("A[1]", first, "a")
    state.read("t[0]", second, "a", origin=state.write(first, "b", "t[0]"))
    state.write(second, "b", "B[0]", wcr="lambda a, b: a + b")
    state.attributes_of(second)["out_connectors"]["b"] = vector
    program = load(sdfg({"A": array("2", vector), "B": array("1"), "t": scalar(vector, transient=True)}, state))
    assert everywhere(program, A=np.arange(4.0), B=np.zeros(1))["B"].tolist() == [12]


def test_an_unknown_extent_follows_from_the_array():
    state = State()
    call = state.nested(sdfg({"x": array("?, 2", strides=["2", "1"])}, State().compute("out = 1", "x[2, 1]")))
    state.write(call, "x", "A[0:?, 0:2]")
    program = load(sdfg({"A": array("$?, 2", strides=["2", "1"])}, state))
    assert [each.name for each in parameters_of(program)] == ["A"]
    assert everywhere(program, A=np.zeros((3, 2)))["A"].tolist() == [[0, 0], [0, 0], [0, 1]]


def test_a_copy_goes_tile_by_tile():
    state = State().copy("A[1:8:4]", "B")
    state["edges"][0]["attributes"]["data"]["attributes"]["subset"]["ranges"][0]["tile"] = "3"
    program = load(sdfg({"A": array("8"), "B": array("6")}, state))
    assert everywhere(program, A=np.arange(8.0), B=np.zeros(6))["B"].tolist() == [1, 2, 3, 5, 6, 7]


@pytest.mark.parametrize(
    ("own", "seen"),
    [("int32", "int8"), ("int16", "uint64"), ("uint8", "int8"), ("complex64", "float32"), ("float64", "complex128")],
)
def test_a_view_of_another_type_is_numpys(own, seen):
    A = (np.arange(-4, 8) * 40001 * (1 + 2j if "complex" in own else 1)).astype(own)
    expected = A.copy()
    part = expected[4:].view(seen)
    part[:] = part * 3 + 1
    state = State()
    loop, tasklet, result = state.map("i", f"0:{len(part)}"), state.tasklet("out = 3 * a + 1"), state.access("v")
    state.read("v[i]", tasklet, "a", loop, bound(state, "v", "A[4:12]"))
    state.edge(tasklet, "out", loop[1], "IN_v", memlet("v[i]"))
    state.edge(loop[1], "OUT_v", result, None, memlet("v"))
    state.edge(result, "views", state.access("A"), None, memlet("A[4:12]"))
    program = load(sdfg({"A": array("12", own), "v": view(str(len(part)), "1", seen)}, state))
    assert everywhere(program, A=A)["A"].tolist() == expected.tolist()
    assert (every(Loop, program.body)[0].kind == "for") == (part.itemsize < A.itemsize)


def pointing(text):
    state = State()
    tasklet = state.tasklet(text)
    state.read("A[1:4]", tasklet, "a")
    state.edge(tasklet, "o", state.access("p"), "set", memlet("p[0:1]"))
    arrays = {"A": array("4"), "p": array("1", kind="ArrayReference", transient=True)}
    return sdfg(arrays, in_cpp(state) if ";" in text else state, State().compute("out = 1", "p[0]"))


@pytest.mark.parametrize("text", ["o = a + N - 1", "o = &a[N - 1];"])
def test_code_can_set_a_reference(text):
    assert everywhere(load(pointing(text)), A=np.zeros(4), N=3)["A"].tolist() == [0, 0, 0, 1]


def retyped(dtype):
    state = State()
    bound(state, "v", "A[0:2]")
    return sdfg({"A": array("2"), "v": view("2", "1", dtype)}, state)


@pytest.mark.parametrize(
    ("document", "message"),
    [
        (pointing("o = (double*)malloc(8);"), "setting the reference p to other than an input pointer"),
        (retyped("int64"), "the view v, which sees the float64 of A as int64"),
        (sdfg({"a": BODY, "b": BODY}, State().copy("a[0]", "b")), "copying a, which DaCe holds as a pointer"),
        (sdfg({"a": BODY}, State().compute("out = 1", "a.mas[0]")), "a has no member mas; did you mean mass?"),
        (sdfg({"T": array("?", transient=True)}, State().compute("out = 1", "T[0]")), "size is marked as unknown"),
        (sdfg({"A": array("2", POINT)}, in_cpp(State().compute("out = a;", "A[0]", a="A[1]"))), "member by member"),
    ],
)
def test_what_cannot_be_flattened_is_refused_by_name(document, message):
    assert any(message in finding.message for finding in findings_of(document).errors)


def test_members_that_are_declared_as_symbols_or_references():
    grid = structure("Grid", rows="$M", cells=array("2", kind="ArrayReference"))
    layout = {"type": "struct", "name": "Grid", "data": [["rows", "int16"]]}
    grid["attributes"]["dtype"] = {"type": "pointer", "dtype": layout}
    state = State().compute("out = n * x", "g.cells[0]", n="g.rows[0]", x="g.cells[1]")
    program = load(sdfg({"g": grid}, state))
    assert program.containers["g.rows"].dtype.name == "int16"
    assert everywhere(program, **{"g.rows": 3, "g.cells": np.array([0.0, 2])})["g.cells"].tolist() == [6, 2]
    setting = State()
    setting.read("A[0:2]", setting.access("g.cells"), "set")
    (finding,) = findings_of(sdfg({"g": grid, "A": array("2")}, setting))
    assert "setting g.cells, a reference in a structure" in finding.message
