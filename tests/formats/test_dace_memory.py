"""What DaCe does with lasting data, teams of threads, layouts and the types of symbols."""

import subprocess
import sys
from itertools import pairwise

import numpy as np
import pytest
from formats.dace_files import (
    V1,
    V2,
    State,
    array,
    code,
    cpp,
    findings_of,
    in_cpp,
    load,
    memlet,
    sdfg,
    subset,
    transition,
    view,
)
from formats.dace_meanings import SUM, assert_gives, forms, in_map, messages

from sdfgtool.formats import files
from sdfgtool.ir.nodes import Loop
from sdfgtool.ir.tree import every
from sdfgtool.runtime.executable import executable_for


def counter(size, assignment="N + 1", **attributes):
    arrays = {"A": array("1"), "T": array(size, transient=True, lifetime="Persistent", **attributes)}
    states = State(), State().compute("out = t + 1", "T[0]", t="T[0]"), State().copy("T[0]", "A")
    return sdfg(arrays, *states, edges=[transition(0, 1, K=assignment), transition(1, 2)])


def counts(program, backend="interpret", **given):
    function, result = executable_for(program, backend), np.zeros(1)
    return [(function(A=result, **given), result[0])[1] for _ in range(3)]


@pytest.mark.parametrize("document", [counter("K"), counter("2", storage="CPU_ThreadLocal")], ids=["edge", "thread"])
def test_a_persistent_array_keeps_its_content(document):
    assert [counts(program, N=2) for program in forms(document)] == [[1, 2, 3]] * 3


def test_a_persistent_array_cannot_take_its_size_from_data():
    assert "not supported: the persistent array T" in messages(counter("K", "int(A[0])"), "error")


def test_a_map_runs_in_turn_if_its_iterations_would_share_a_threads_own_array():
    arrays = {"A": array("4"), "at": array("4", "int32"), "T": array("4", transient=True, storage="CPU_ThreadLocal")}
    document = sdfg(arrays, in_map("out[j] = i", "T", "0:4", j="at[i]"), State().copy("T", "A"))
    assert [each.kind for each in every(Loop, load(document).body)] == ["for"]


def test_init_and_exit_code_runs_once_for_each_loaded_function(tmp_path):
    states = [in_cpp(State().compute("out = ++total;", "A[0]"), code_init=cpp("total *= 2;")) for _ in range(2)]
    surroundings = {"global": "static int total;", "init": "total += 10;", "exit": 'printf("exit %d\\n", total);'}
    attributes = {f"{kind}_code": {"frame": cpp(text)} for kind, text in surroundings.items()}
    (tmp_path / "counter.sdfg").write_bytes(files.write(load(sdfg({"A": array("1")}, *states, **attributes)), "native"))
    script = """if True:
        import multiprocessing, numpy, sdfgtool
        A, program = numpy.zeros(1), sdfgtool.load("counter.sdfg")
        child = multiprocessing.get_context("fork").Process(target=lambda: program.compile()(A))
        child.start()
        child.join()
        first, second = program.compile(), program.compile()
        for function in (first, first, second):
            function(A)
            print(int(A[0]), flush=True)
    """
    printed = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, capture_output=True, text=True, check=True)
    assert sorted(printed.stdout.splitlines()) == ["42", "42", "44", "exit 42", "exit 42", "exit 44"]


def team(text, output, threads=0, wcr=None, inner=None):
    state = State()
    scope, tasklet = state.map("who", "0:9", schedule="CPU_Persistent", omp_num_threads=threads), state.tasklet(text)
    first, last = state.map("i", inner) if inner else (None, None)
    path = [node for node in (scope[0], first, tasklet) if node is not None]
    for source, target in pairwise(path):
        state.edge(source, None, target, None, {})
    if inner:
        state.edge(tasklet, "out", last, "IN_A", memlet(output, wcr=wcr))
    state.write(last if inner else tasklet, "OUT_A" if inner else "out", output, scope, wcr=wcr)
    return sdfg({"A": array("4")}, state)


@pytest.mark.parametrize(
    ("document", "expected"),
    [
        (team("out = who + 10 * __omp_num_threads", "A[who]", 3), [30, 31, 32, 0]),
        (team("out = 1", "A[0]", 2, SUM), [2, 0, 0, 0]),
        (team("out = i", "A[i]", 0, SUM, "0:4"), [0, 1, 2, 3]),
    ],
    ids=["numbers", "sum", "shared map"],
)
def test_a_persistent_map_runs_once_for_each_thread(document, expected):
    assert_gives(document, {"A": expected}, A=np.zeros(4))


@pytest.mark.parametrize(
    ("document", "cause"),
    [
        (team("out = who", "A[0]"), "the number of threads"),
        (team("out = 1", "A[0]", 0, SUM), "the number of threads"),
        (team("out = who", "A[i]", 2, None, "0:4"), "how its threads share"),
    ],
)
def test_a_persistent_map_is_refused_if_the_machine_decides_its_result(document, cause):
    assert f"not supported: a CPU_Persistent map whose result depends on {cause}" in messages(document, "error")


BY_ROWS, BY_COLUMNS = [0, 1, 2, 3, 4, 5], [0, 3, 1, 4, 2, 5]


@pytest.mark.parametrize(
    ("version", "named", "wcr", "expected"),
    [
        (V2, "A", None, BY_COLUMNS),
        (V2, "C", None, BY_COLUMNS),
        (V2, "A", SUM, BY_ROWS),
        (V2, "C", SUM, BY_COLUMNS),
        (V1, "A", None, BY_ROWS),
        (V1, "C", None, BY_COLUMNS),
    ],
)
def test_a_copy_from_column_major_to_flat(version, named, wcr, expected):
    state, (own, other) = State(), ("0:2, 0:3", "0:6")[:: 1 if named == "A" else -1]
    moved = memlet(f"{named}[{own}]", other_subset=subset(other), wcr=wcr)
    state.edge(state.access("A"), None, state.access("C"), None, moved)
    document = sdfg({"A": array("2, 3", strides=["1", "2"]), "C": array("6")}, state, version=version)
    assert_gives(document, {"C": expected}, A=np.arange(6.0).reshape(2, 3), C=np.zeros(6))


def test_dace_1_copies_to_consecutive_elements_where_the_rank_changes():
    document = sdfg({"A": array("4"), "C": array("2, 3")}, State().copy("A[0:4]", "C", "0:2, 0:2"), version=V1)
    assert_gives(document, {"C": [[1, 2, 3], [4, 0, 0]]}, A=[1.0, 2, 3, 4], C=np.zeros((2, 3)))
    assert "C[0:2, 0:2] has gaps" in messages(document, "warning")


@pytest.mark.parametrize(("region", "is_amiss"), [("0:N, 1:3", True), ("1:3, 0:N", False)])
def test_validate_points_at_a_dense_view_of_a_strided_slice(region, is_amiss):
    state = State()
    flat = state.access("flat")
    state.read(f"A[{region}]", flat, "views")
    state.edge(flat, None, state.access("B"), None, memlet("B"))
    findings = findings_of(sdfg({"A": array("N, N"), "B": array("2 * N"), "flat": view("2 * N", "1")}, state))
    assert [(each.severity, each.source.line) for each in findings] == [("warning", 10)] * is_amiss
    assert all("the view flat stands for A[0:N, 1:3]" in each.message for each in findings)


@pytest.mark.parametrize(
    ("dtype", "value", "expected"),
    [("uint8", "N", 44), ("int8", "N", 300), ("bool", "N", 1), ("uint32", "-N", 2**32 - 300)],
)
def test_a_nested_sdfgs_symbol_has_its_own_type(dtype, value, expected):
    state = State()
    inner = sdfg({"x": array("1")}, State().compute("out = k", "x[0]"), symbols={"k": dtype})
    state.write(state.nested(inner, k=value), "x", "A")
    assert_gives(sdfg({"A": array("1")}, state), {"A": [expected]}, A=[0.0], N=300)


def test_a_tasklet_cannot_index_a_column_major_constant():
    constants = {"W": [array("2, 2", strides=["1", "2"]), {"type": "ndarray", "data": [[1, 2], [3, 4]]}]}
    document = sdfg({"A": array("1")}, State().compute("out = W[0, 1]", "A[0]"), constants_prop=constants)
    assert "not supported: indexing the constant W" in messages(document, "error")


def test_each_name_in_arg_names_keeps_its_position():
    def listing(*names):
        return sdfg({"A": array("1"), "B": array("1")}, State().copy("A", "B"), arg_names=list(names))

    assert [each.arguments for each in forms(listing("B", "N", "A"))] == [("B", "N", "A")] * 3
    assert "arg_names lists AA, which is neither an argument nor a symbol" in messages(listing("AA", "B"), "error")
    assert "arg_names lists B twice" in messages(listing("B", "B", "A"), "error")


def test_data_cannot_be_restored_from_a_report():
    state = State().copy("A", "B")
    state.attributes_of(0).update(instrument="Restore", instrument_condition=code("1"))
    assert "not supported: restoring A" in messages(sdfg({"A": array("1"), "B": array("1")}, state), "error")
