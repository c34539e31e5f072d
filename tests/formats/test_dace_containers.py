"""DaCe's containers beyond plain arrays: constants, lifetimes, storages, references, structs, and what is refused."""

import numpy as np
import pytest
from formats.dace_files import (
    V1,
    State,
    array,
    code,
    conditional,
    findings_of,
    load,
    loop,
    memlet,
    scalar,
    sdfg,
    transition,
    view,
)

from sdfgtool.errors import BadArgument
from sdfgtool.ir.nodes import If, Loop
from sdfgtool.ir.tree import every
from sdfgtool.runtime.arguments import Signature
from support import run, shown

WEIGHTS = {"W": [array("2, 2", "int32"), {"type": "ndarray", "data": [[1, 2], [3, 4]], "dtype": "int32"}]}
PAIR = {"type": "struct", "name": "pair", "data": [["idx", "int32"], ["val", "float64"]]}


def reference(shape="2"):
    return array(shape, kind="ArrayReference", transient=True)


def pointing(*settings):
    state = State()
    for name, target in settings:
        state.read(target, state.access(name), "set")
    return state


def in_map(text, output, ranges="0:2", wcr=None, schedule="Default", **inputs):
    state = State()
    return state.compute(text, output, state.map("i", ranges, schedule=schedule), wcr, **inputs)


def test_a_constant_array_is_seen_by_conditions_and_by_nested_sdfgs():
    state = State()
    call = state.nested(sdfg({"x": array("2")}, in_map("out = W[1, i]", "x[i]")))
    state.write(call, "x", "A")
    program = load(sdfg({"A": array("2")}, conditional(("W[0, 1] == 2", state)), constants_prop=WEIGHTS))
    assert [name for name, each in program.containers.items() if each.values] == ["W"]
    assert run(program, A=np.zeros(2))["A"].tolist() == [3, 4]


def test_a_constant_may_have_an_access_node():
    arrays = {"W": array("2, 2", "int32", transient=True), "A": array("4", "int32")}
    program = load(sdfg(arrays, State().copy("W", "A"), constants_prop=WEIGHTS))
    assert run(program, A=np.zeros(4, np.int32))["A"].tolist() == [1, 2, 3, 4]


@pytest.mark.parametrize("lifetime", ["Persistent", "External"])
def test_a_lasting_scalar_is_a_persistent_array(lifetime):
    count = State().compute("out = n + 1", "calls[0]", n="calls[0]")
    arrays = {"calls": scalar(transient=True, lifetime=lifetime), "A": array("1")}
    program = load(sdfg(arrays, count, State().copy("calls", "A")))
    assert program.containers["calls"].persistent
    assert run(program, A=np.zeros(1))["A"].tolist() == [1]


def test_gpu_storages_and_schedules_are_kept():
    arrays = {"A": array("2"), "D": array("2", transient=True, storage="GPU_Global")}
    states = State().copy("A", "D"), in_map("out = 2 * d", "D[i]", schedule="GPU_Device", d="D[i]")
    program = load(sdfg(arrays, *states, State().copy("D", "A")))
    assert program.containers["D"].storage == "gpu_global"
    assert [each.schedule for each in every(Loop, program.body)] == ["gpu_device"]
    assert run(program, A=np.ones(2))["A"].tolist() == [2, 2]


def test_a_start_offset_moves_no_index():
    arrays = {"A": array("2"), "T": array("2", transient=True, start_offset=3, total_size="5")}
    program = load(sdfg(arrays, in_map("out = i + 1", "T[i]"), State().copy("T", "A")))
    assert run(program, A=np.zeros(2))["A"].tolist() == [1, 2]


def test_arguments_that_may_alias_are_read_but_must_not_overlap():
    program = load(sdfg({"A": array("2", may_alias=True), "B": array("2", may_alias=True)}, State().copy("A", "B")))
    memory = np.arange(3.0)
    assert run(program, A=memory[:2], B=np.zeros(2))["B"].tolist() == [0, 1]
    with pytest.raises(BadArgument, match="overlap"):
        Signature(program).bind({"A": memory[:2], "B": memory[1:]})


def test_a_reference_with_one_target_is_that_array():
    program = load(sdfg({"A": array("2"), "p": reference()}, pointing(("p", "A")), in_map("out = 1", "p[i]")))
    assert "A[i] = 1" in shown(program)
    assert not every(If, program.body)


@pytest.mark.parametrize(("k", "expected"), [(1, [[7, 8], [1, 1]]), (0, [[0, 0], [7, 8]])])
def test_a_reference_follows_the_branch_that_set_it(k, expected):
    choice = conditional(("k > 0", pointing(("p", "A"))), (None, pointing(("p", "B[1:3]"))))
    arrays = {"A": array("2"), "B": array("3"), "p": reference()}
    program = load(sdfg(arrays, choice, in_map("out = 7 + i", "p[i]"), symbols={"k": "int32"}))
    after = run(program, A=np.zeros(2), B=np.ones(3), k=k)
    assert [after["A"].tolist(), after["B"].tolist()[1:]] == expected


def test_references_swap_in_a_loop_and_reach_conditions_views_and_nested_sdfgs():
    double = State()
    call = double.nested(sdfg({"x": array("2"), "y": array("2")}, in_map("out = 2 * a", "y[i]", a="x[i]")))
    double.read("p", call, "x")
    double.write(call, "y", "q")
    swap = [pointing(pair) for pair in ("tp", "pq", "qt")]
    result = State()
    tail = result.access("tail")
    result.read("p[1]", tail, "views")
    result.edge(tail, None, result.access("C"), None, memlet("C"))
    arrays = {"A": array("2"), "B": array("2"), "C": array("1"), "tail": view("1", "1")}
    arrays |= {name: reference() for name in "pqt"}
    body = loop("", "p[0] < 8", "", double, *swap)
    after = run(
        load(sdfg(arrays, pointing("pA", "qB"), body, result)), A=np.array([1.0, 2]), B=np.zeros(2), C=np.ones(1)
    )
    assert [after[name].tolist() for name in "ABC"] == [[4, 8], [8, 16], [16]]


def test_an_array_of_structs_is_one_array_for_each_member():
    larger = "lambda x, y: pair(val=max(x.val, y.val), idx=(y.idx if x.val < y.val else x.idx))"
    states = [
        State().compute("out = pair(val=-1.0, idx=-1)", "best[0]"),
        in_map("out = pair(idx=i, val=a)", "best[0]", "0:N", larger, a="A[i]"),
        State().compute("out = b.idx", "at[0]", b="best[0]"),
        conditional(("best[0].val > 8", State().compute("out = 1", "at[1]"))),
    ]
    arrays = {"A": array("N"), "at": array("2", "int32"), "best": array("1", PAIR, transient=True)}
    program = load(sdfg(arrays, *states))
    assert [each.kind for each in every(Loop, program.body)] == ["for"]
    assert run(program, A=np.array([2.0, 9, 4, 9]), at=np.zeros(2, np.int32))["at"].tolist() == [1, 1]


def test_an_argument_keeps_its_name_although_a_map_took_it_first():
    states = in_map("out = i", "A[i]"), State().compute("out = i", "A[0]")
    program = load(sdfg({"A": array("2")}, *states, symbols={"i": "int64"}))
    assert run(program, A=np.zeros(2), i=5)["A"].tolist() == [5, 1]


def test_the_oldest_layout_needs_no_symbols():
    state = State()
    call = state.nested(oldest({"x": array("2")}, in_map("out = scale", "x[i]")))
    state.write(call, "x", "A", num_accesses="2", veclen=1)
    for node in state["nodes"]:
        node["attributes"] |= {side: [*node["attributes"][side]] for side in ("in_connectors", "out_connectors")}
    assert run(load(oldest({"A": array("2")}, state)), A=np.zeros(2), scale=3)["A"].tolist() == [3, 3]


def oldest(arrays, state):
    document = sdfg(arrays, state, version=V1, global_code=code("")) | {"undefined_symbols": []}
    del document["dace_version"], document["attributes"]["symbols"], document["start_block"]
    return document


@pytest.mark.parametrize(
    ("descriptor", "feature"),
    [
        (array("4", storage="FPGA_Global", transient=True), "the storage FPGA_Global of A"),
        (array("4", kind="Stream"), "the stream A as an argument"),
        (array("4", "float128"), "the type float128 of A"),
        (scalar({"type": "vector", "dtype": "float32", "elements": "4"}), "the vector type of A"),
        (array("1", kind="StructureReference"), "the StructureReference A"),
    ],
)
def test_a_container_is_refused_once_and_by_name(descriptor, feature):
    findings = findings_of(sdfg({"A": descriptor}, *(State().compute("out = 1", "A[0]") for _ in range(3))))
    assert [finding.message for finding in findings] == [f"not supported: {feature}"]


def test_a_nested_sdfg_in_another_file_is_refused_by_its_path():
    state = State()
    state.write(state.node("NestedSDFG", ext_sdfg_path="inner.sdfg"), "x", "A")
    (finding,) = findings_of(sdfg({"A": array("2")}, state))
    assert "not supported: the nested SDFG in the file inner.sdfg" in finding.message


@pytest.mark.parametrize(("shape", "is_sliced"), [("2, 3", True), ("2, 5", False)])
def test_a_column_that_is_described_like_its_field_is_plain_indexing(shape, is_sliced):
    state = State()
    call = state.nested(sdfg({"x": array(shape, strides=["4", "1"])}, in_map("out = 1", "x[0, i]")))
    state.write(call, "x", "A[1, 1:3]")
    program = load(sdfg({"A": array("2, 4")}, state, version=V1))
    assert ("A[1, i + 1] = 1" in shown(program)) == is_sliced
    assert run(program, A=np.zeros((2, 4)))["A"].tolist() == [[0] * 4, [0, 1, 1, 0]]


def test_a_view_may_run_past_the_end_of_a_row():
    state = State()
    across = state.access("across")
    state.read("A[0, 2]", across, "views")
    state.edge(across, None, state.access("B"), None, memlet("B"))
    program = load(sdfg({"A": array("2, 3"), "B": array("3"), "across": view("3", "1")}, state))
    assert run(program, A=np.arange(6.0).reshape(2, 3), B=np.zeros(3))["B"].tolist() == [2, 3, 4]


@pytest.mark.parametrize(("again", "is_valid"), [("n", True), ("n + 1", False)])
def test_a_size_may_be_assigned_again_if_it_stays_the_same(again, is_valid):
    arrays = {"A": array("N"), "T": array("size", transient=True)}
    states = State(), State().copy("A[0:n]", "T", "0:n"), State().copy("T[0:n]", "A", "1:n + 1")
    edges = [transition(0, 1, size="n"), transition(1, 2, size=again)]
    document = sdfg(arrays, *states, edges=edges, symbols={"n": "int64", "size": "int64"})
    if is_valid:
        assert run(load(document), A=np.arange(4.0), n=2)["A"].tolist() == [0, 0, 1, 3]
    else:
        assert "size changes while the layout of T depends on it" in findings_of(document)[0].message
