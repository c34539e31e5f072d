"""Where a DaCe file does not mean what it seems to. `tests/peers/dace_programs.py` has DaCe compute such values."""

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
    conditional,
    cpp,
    findings_of,
    in_cpp,
    load,
    loop,
    memlet,
    scalar,
    sdfg,
    subset,
    transition,
    view,
)

from sdfgtool.formats import files
from sdfgtool.ir.nodes import Loop
from sdfgtool.ir.tree import every
from sdfgtool.runtime.executable import executable_for
from support import run

NAN, SUM, MAX = float("nan"), "lambda a, b: a + b", "lambda a, b: max(a, b)"
LOWEST = -sys.float_info.max
STREAM = array("1", kind="Stream", transient=True)


def forms(document):
    """The program as read, and after the way through a native file and through an export."""
    program = load(document)
    return [program, *(files.read(files.write(program, form), "test") for form in ("native", "dace"))]


def assert_gives(document, expected, backend="interpret", **given):
    arguments = {name: np.array(value, order="K") if np.ndim(value) else value for name, value in given.items()}
    for program in forms(document) if backend == "interpret" else [load(document)]:
        after = run(program, backend, **arguments)
        for name, value in expected.items():
            np.testing.assert_array_equal(after[name], value, name)


def messages(document, severity):
    return " ".join(finding.message for finding in findings_of(document) if finding.severity == severity)


def in_map(text, output, ranges, wcr=None, schedule="Default", **inputs):
    state = State()
    return state.compute(text, output, state.map("i", ranges, schedule=schedule), wcr, **inputs)


def formula(text):
    state = State().compute(text if "out" in text else f"out = {text}", "R[0]", x="x[0]", k="k[0]")
    return sdfg({"R": array("1"), "x": scalar(), "k": scalar("int64")}, state)


# Arithmetic.


@pytest.mark.parametrize(
    ("text", "x", "expected"),
    [
        ("max(0.0, x)", NAN, NAN),
        ("min(x, 1.0)", NAN, 1),
        ("max(5.0, x, 3.0)", NAN, 5),
        ("Min(1.0, x)", NAN, NAN),
        ("x // 0.1", 1, 10),
        ("py_mod(x, 0.1)", 1, 0),
        ("int_floor(x, 2)", 3, 1.5),
        ("pow(k, 2) / 2 + floor(k) / 2", 0, 28),
        ("sgn(x) / 2", 3, 0),
        ("dace.int8(x) ** 2 + left_shift(dace.int8(x), 4)", 100, 16 + 64),
        ("dace.int32(-k) < 3000000000", 0, 0),
        ("out: dace.int32 = x", 2.5, 2),
    ],
)
def test_arithmetic_is_that_of_daces_runtime(text, x, expected):
    assert_gives(formula(text), {"R": [expected]}, R=[0.0], x=x, k=7)
    assert not findings_of(formula(text))


@pytest.mark.parametrize(
    ("text", "expected", "warning"),
    [
        ("Max(1, x)", 2.5, "DaCe truncates Max(1, x) to an integer"),
        ("math.sqrt(k)", 2, "DaCe truncates sqrt(k) to an integer"),
        ("k ** 0.5", 2, "DaCe truncates sqrt(k) to an integer"),
        ("x ** (1/2)", 1, "divides the exponent 1/2 as integers"),
        ("k * math.pi", 21, "DaCe truncates math.pi"),
        ("3 < k < 5", 1, "as C does"),
        ("1 == k < 9", 1, "as C does"),
    ],
)
def test_validate_points_at_arithmetic_that_dace_misreads(text, expected, warning):
    assert_gives(formula(text), {"R": [expected]}, R=[0.0], x=2.5, k=7)
    assert warning in messages(formula(text), "warning")


def test_a_range_and_a_subscript_truncate_their_quotients():
    states = in_map("out = 1", "R[0]", "0:9 + N // 2", SUM), State().compute("out = a[9 + N // 2]", "R[1]", a="A")
    document = sdfg({"R": array("2"), "A": array("9")}, *states)
    assert_gives(document, {"R": [6, 6]}, R=[0.0, 0], A=np.arange(9.0), N=-7)


def test_min_and_max_in_cpp_give_the_later_operand_for_nan():
    text = "out[0] = max(0.0, x); out[1] = min(x, 1.0); out[2] = max(5.0, x, 3.0); out[3] = Max(0, 2.5);"
    document = sdfg({"R": array("4"), "x": scalar()}, in_cpp(State().compute(text, "R", x="x[0]")))
    assert_gives(document, {"R": [NAN, 1, 5, 2]}, "cpu", R=np.zeros(4), x=NAN)


def test_a_connector_cannot_reinterpret_an_array():
    document = formula("x")
    document["nodes"][0]["nodes"][0]["attributes"]["in_connectors"]["x"] = "int64"
    assert "not supported: the connector x, which sees the float64 of x as int64" in messages(document, "error")


# Conflict resolution.


@pytest.mark.parametrize(
    ("target", "wcr", "schedule", "expected", "kind"),
    [
        ("B[0]", MAX, "Sequential", [2, 1, NAN, 5], "for"),
        ("B[0]", "lambda a, b: max(b, a)", "Sequential", [2, 1, NAN, 5], "for"),
        ("B[i]", MAX, "Default", [9, NAN, -4, 5], "map"),
        ("B[0]", MAX, "Default", [9, 1, NAN, 5], "reduce"),
    ],
)
def test_a_resolved_maximum_is_daces_wherever_the_order_is_fixed(target, wcr, schedule, expected, kind):
    document = sdfg({"A": array("4"), "B": array("4")}, in_map("out = a", target, "0:4", wcr, schedule, a="A[i]"))
    assert_gives(document, {"B": expected}, A=[9, NAN, -4, 2], B=[1, 1, NAN, 5])
    assert [each.kind for each in every(Loop, load(document).body)] == [kind]


def test_dace_knows_a_resolution_by_the_name_of_its_function():
    state = in_map("out = a", "B[0]", "0:2", "lambda a, b: max(a, abs(b))", a="A[i]")
    document = sdfg({"A": array("2"), "B": array("1")}, state)
    assert_gives(document, {"B": [2]}, A=[-9.0, 2], B=[0.0])
    assert "DaCe takes the conflict resolution" in messages(document, "warning")


def reduction(columns, wcr, output_wcr=None, **attributes):
    state = State()
    node = state.library("standard.nodes.reduce.Reduce", axes=[1], wcr=wcr, **attributes)
    state.read("A", node, None)
    state.write(node, None, "B", wcr=output_wcr)
    return sdfg({"A": array(f"3, {columns}"), "B": array("3")}, state)


@pytest.mark.parametrize(
    ("document", "rows", "expected"),
    [
        (reduction("N", MAX, identity="-9"), [[NAN, NAN], [NAN, 2], [-np.inf, -20]], [-9, 2, -9]),
        (reduction("N", MAX, identity=str(LOWEST)), [[NAN, NAN], [NAN, 2], [-1, -20]], [NAN, 2, -1]),
        (reduction("N", MAX, identity=str(LOWEST)), np.zeros((3, 0)), [LOWEST] * 3),
        (reduction("3", MAX, identity="-9", schedule="Sequential"), [[5, NAN, 1], [1, 2, NAN], [3, 2, 1]], [1, NAN, 3]),
        (reduction("2", SUM, SUM, identity="0"), np.ones((3, 2)), [2] * 3),
        (reduction("1", SUM, identity="5"), np.ones((3, 1)), [1] * 3),
        (reduction("1", MAX, identity=str(LOWEST)), [[NAN], [-np.inf], [2]], [NAN, -np.inf, 2]),
    ],
    ids=["from a number", "as NumPy has it", "empty", "in turn", "resolved output", "one column", "one maximum"],
)
def test_the_edges_of_a_reduce_node(document, rows, expected):
    assert_gives(document, {"B": expected}, A=rows, B=np.full(3, 100.0))


@pytest.mark.parametrize(("wcr", "expected"), [(SUM, [1, 5, 7]), ("lambda a, b: b", [1, 4, 2]), (None, [4, 2, 7])])
def test_a_chained_assignment_fetches_the_old_value_of_a_resolution(wcr, expected):
    state = State()
    scope, tasklet = (
        state.map("i", "0:3", schedule="Default" if wcr else "Sequential"),
        state.tasklet("first = c[1] = n"),
    )
    state.read("A[i]", tasklet, "n", scope)
    state.write(tasklet, "c", "C[0:2]", scope, wcr=wcr, dynamic=True)
    state.write(tasklet, "first", "B[i]", scope)
    document = sdfg({"A": array("3"), "B": array("3"), "C": array("2", "int32")}, state)
    assert_gives(document, {"B": expected}, A=[4.5, 2.5, 7.5], B=np.zeros(3), C=np.int32([1, 1]))
    assert [each.kind for each in every(Loop, load(document).body)] == ["for"]


def product(kind, rank=2, addend=None, right="B", **attributes):
    state = State()
    node = state.library(f"blas.nodes.{kind}", **attributes)
    for connector, operand in {"_a": "A", "_b": right, "_c": addend}.items():
        if operand:
            state.read(operand, node, connector)
    state.write(node, "_c", "C")
    shape = ", ".join("2" * rank)
    return sdfg({name: array(shape) for name in "ACD"} | {"B": array(shape if right == "B" else "2, 4")}, state)


def test_an_input_and_an_output_of_one_name_are_the_output():
    document, ones = product("Gemm", addend="D", beta="1"), np.ones((2, 2))
    assert_gives(document, {"C": 12 * ones}, A=ones, B=ones, C=10 * ones, D=100 * ones)
    assert "does not read D" in messages(document, "warning")


@pytest.mark.parametrize("document", [product("BatchedMatMul", 3, alpha="2"), product("Gemm", right="B[0:2, 0:4:2]")])
def test_validate_points_at_what_daces_expansions_ignore(document):
    assert "default expansion of this library node does not" in messages(document, "warning")


# Streams, and the order within a state.


@pytest.mark.parametrize(("seeds_first", "expected"), [(True, 10), (False, 0)])
def test_a_consume_scope_and_its_seed_keep_daces_order(seeds_first, expected):
    state = State().copy("A[0]", "q") if seeds_first else State()
    entry = state.node("ConsumeEntry", pe_index="pe")
    scope, tasklet = (entry, state.node("ConsumeExit", {"scope_entry": str(entry)})), state.tasklet("out = e")
    state.read("q", entry, "IN_stream")
    state.edge(entry, "OUT_stream", tasklet, "e", memlet("q[0]"))
    state.write(tasklet, "out", "B[0]", scope, wcr=SUM)
    state = state if seeds_first else state.copy("A[0]", "q")
    assert_gives(sdfg({"A": array("1"), "B": array("1"), "q": STREAM}, state), {"B": [expected]}, A=[10.0], B=[0.0])


def test_a_consume_scope_takes_chunks():
    state = State()
    entry = state.node("ConsumeEntry", pe_index="pe", chunksize=2, label="c")
    scope = entry, state.node("ConsumeExit", {"scope_entry": str(entry)})
    tasklet = state.tasklet("out = 100 + e[__dace_c_numelems - 1]")
    state.read("q", entry, "IN_stream")
    state.edge(entry, "OUT_stream", tasklet, "e", memlet("q[0:2]"))
    state.write(tasklet, "out", "B[0]", scope, wcr=SUM)
    document = sdfg({"A": array("3"), "B": array("1"), "q": STREAM}, State().copy("A", "q"), state)
    assert_gives(document, {"B": [205]}, A=[1.0, 2, 3], B=[0.0])


def test_a_tasklet_waits_for_the_element_that_it_pops():
    state = State().compute("out = e", "B[0]", e="q[0]").compute("out = 7", "q[0]")
    assert_gives(sdfg({"B": array("1"), "q": STREAM}, state), {"B": [7]}, B=[0.0])


def test_a_tasklet_pops_as_often_as_it_says():
    state = State()
    tasklet = state.tasklet("a = s.pop()\nb = s.pop()\nout = 10 * a + b")
    state.read("q[0]", tasklet, "s", volume="2")
    state.write(tasklet, "out", "A[0]")
    assert_gives(sdfg({"A": array("2"), "q": STREAM}, State().copy("A", "q"), state), {"A": [12, 2]}, A=[1.0, 2])


@pytest.mark.parametrize("shape", ["4", "2, 2", "1"])
def test_only_what_was_pushed_goes_on_through_an_array(shape):
    state = State()
    (entry, leave), tasklet = state.map("i", "1:5", schedule="Sequential"), state.tasklet("if i != 2:\n    out = i * i")
    state.edge(entry, None, tasklet, None, {})
    inner, stage, outer = state.write(tasklet, "out", "inner[0]", dynamic=True), state.access("T"), state.access("q")
    state.edge(inner, None, stage, None, memlet("T"))
    state.edge(stage, None, leave, "IN_q", memlet("q[0]"))
    state.edge(leave, "OUT_q", outer, None, memlet("q[0]"))
    state.edge(outer, None, state.access("B"), None, memlet("B[1]"))
    arrays = {"B": array("5"), "T": array(shape, transient=True), "inner": STREAM, "q": STREAM}
    assert_gives(sdfg(arrays, state), {"B": [0, 1, 9, 16, 0]}, B=np.zeros(5))


@pytest.mark.parametrize(("other", "expected"), [(None, [0, 9, 9, 9, 9, 9]), ("0:2, 0:3", [0, 3, 1, 4, 2, 5])])
def test_an_array_goes_into_a_stream_in_the_order_of_its_memory(other, expected):
    state = State()
    moved = memlet("q[0]") | ({"other_subset": subset(other)} if other else {})
    state.edge(state.access("A"), None, state.access("q"), None, moved)
    arrays = {"A": array("2, 3", strides=["1", "2"]), "B": array("6"), "q": STREAM}
    document = sdfg(arrays, state, State().copy("q", "B"))
    assert_gives(document, {"B": expected}, A=np.arange(6.0).reshape(2, 3), B=np.full(6, 9.0))


def test_two_writes_that_no_edge_orders_keep_daces_order():
    state = State()
    late, early = state.tasklet("out = a + 1"), state.tasklet("out = a + 2")
    for tasklet in (early, late):
        state.read("A[0]", tasklet, "a")
        state.write(tasklet, "out", "B[0]")
    assert_gives(sdfg({"A": array("1"), "B": array("1")}, state), {"B": [1]}, A=[0.0], B=[0.0])


def test_validate_points_at_a_write_that_dace_makes_before_a_read():
    arrays = {"A": array("1"), "B": array("1")}
    writes_first = State().compute("out = 5", "A[0]").compute("out = a", "B[0]", a="A[0]")
    reads_first = State().compute("out = a", "B[0]", a="A[0]").compute("out = 5", "A[0]")
    assert "no edge orders this write of A" in messages(sdfg(arrays, writes_first), "warning")
    assert not findings_of(sdfg(arrays, reads_first))


# Tasklets that assign symbols.


def assigning(state, version=V2, **symbols):
    """Sets k to 3 before the state, and stores it in A[0] afterwards."""
    edges = [transition(0, 1, k="3"), transition(1, 2)]
    states = State(), state, State().compute("out = k", "A[0]")
    return sdfg({"A": array("6")}, *states, edges=edges, version=version, symbols=symbols)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("k = 5\nout = a + k", [5, 1, 2, 3, 4, 8]),
        ("if a > 0:\n    k += 1\nout = a", [4, 1, 2, 3, 3, 5]),
        ("out = 0\nfor k in range(5):\n    out += k\nout += 100 * k", [3, 1, 2, 310, 4, 5]),
    ],
)
def test_a_tasklet_assigns_a_symbol(text, expected):
    assert_gives(assigning(State().compute(text, "A[k]", a="A[k]")), {"A": expected}, A=np.arange(6.0))


def test_cpp_assigns_a_symbol():
    document = assigning(in_cpp(State().compute("out = a + k++;", "A[k]", a="A[k]")))
    assert_gives(document, {"A": [4, 1, 2, 3, 6, 5]}, "cpu", A=np.arange(6.0))


@pytest.mark.parametrize(("symbols", "expected"), [({}, 3), ({"k": "int64"}, 5)])
def test_dace_1_assigns_only_a_declared_symbol(symbols, expected):
    document = assigning(State().compute("k = 5\nout = k", "A[1]"), V1, **symbols)
    assert_gives(document, {"A": [expected, 5, 0, 0, 0, 0]}, A=np.zeros(6))


def test_a_tasklet_moves_a_loop_towards_its_end():
    body = State().compute("out = k + 1\nk += 2", "A[0]", wcr=SUM)
    assert_gives(sdfg({"A": array("1")}, loop("k = 0", "k < 9", "k = k + 1", body)), {"A": [12]}, A=[0.0])


def test_a_symbol_that_a_tasklet_assigns_stays_inside_its_nested_sdfg():
    state = State()
    inner = sdfg({"x": array("6")}, State().compute("k += 1\nout = k", "x[1]"), symbols={"k": "int64"})
    state.write(state.nested(inner, k="k"), "x", "A")
    assert_gives(assigning(state), {"A": [3, 4, 0, 0, 0, 0]}, A=np.zeros(6))


def test_a_map_that_assigns_a_symbol_runs_in_turn():
    document = assigning(in_map("k += i\nout = k", "A[i]", "1:4"))
    assert_gives(document, {"A": [9, 4, 6, 9, 0, 0]}, A=np.zeros(6))
    assert [each.kind for each in every(Loop, load(document).body)] == ["for"]
    assert "a tasklet that assigns i" in messages(assigning(in_map("i = 2\nout = 1", "A[1]", "0:4")), "error")


def test_a_symbol_that_only_a_tasklet_assigns_is_an_argument_once_it_is_read():
    states = State().compute("if a > 0:\n    N = 2\nout = a", "A[0]", a="A[0]"), State().compute("out = N", "A[0]")
    assert load(sdfg({"A": array("1")}, states[0])).arguments == ("A",)
    assert_gives(sdfg({"A": array("1")}, *states), {"A": [7]}, A=[0.0], N=7)


def test_a_tasklet_updates_a_scalar_without_a_connector():
    states = State().compute("out = 1", "t[0]"), State().compute("t += 2\nout = 0", "A[0]"), State().copy("t", "A")
    assert_gives(sdfg({"A": array("1"), "t": scalar(transient=True)}, *states), {"A": [3]}, A=[0.0])


@pytest.mark.parametrize(("update_first", "expected"), [(True, 5), (False, 7)])
def test_continue_skips_the_update_of_an_inverted_loop(update_first, expected):
    skip = conditional(("n[0] % 2 == 0", {"type": "ContinueBlock"}))
    count = State().compute("out = m + 1", "n[0]", m="n[0]")
    do_while = loop("k = 0", "k < 3", "k = k + 1", count, skip, inverted=True, update_before_condition=update_first)
    assert_gives(sdfg({"n": array("1", "int64")}, do_while), {"n": [expected]}, n=[0])


# What outlasts a call.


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


# Teams of threads.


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


# Layouts.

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


# The rest.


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
