"""What `--to dace` and `--to dace1` write, judged without DaCe. `tests/peers` has DaCe run the same programs."""

import json

import numpy as np
import pytest

from export_cases import PROGRAMS, case
from sdfgtool.errors import Unsupported
from sdfgtool.formats import files
from sdfgtool.ir.nodes import Loop, Reduce
from sdfgtool.ir.tree import every, walk
from sdfgtool.transforms.graph.simplify import simplify
from support import EXAMPLES, assert_same, parse, run, sample, sdfgtool, shown

each_form = pytest.mark.parametrize("form", ["dace", "dace1"])


def exported(text, form="dace"):
    return json.loads(files.write(parse(text), form))


def found(document, *kinds):
    """All objects of these types, at any depth."""
    inner = document.values() if isinstance(document, dict) else document if isinstance(document, list) else ()
    own = [document] if isinstance(document, dict) and document.get("type") in kinds else []
    return own + [each for part in inner for each in found(part, *kinds)]


def transients(document):
    return [each for each in found(document, "Array", "Scalar", "ArrayView") if each["attributes"]["transient"]]


def memlets(document, connector):
    edges = found(document, "MultiConnectorEdge")
    return [edge["attributes"]["data"]["attributes"] for edge in edges if edge["dst_connector"] == connector]


def ranges(subset):
    return [(each["start"], each["end"]) for each in subset["ranges"]]


def assert_survives(program, form, inputs, backend="interpret"):
    back = files.read(files.write(program, form), "export")
    assert back.arguments[: len(program.arguments)] == program.arguments
    assert_same(run(back, backend, **inputs), run(program, backend, **inputs))


@each_form
@pytest.mark.parametrize("name", PROGRAMS)
def test_hard_cases_keep_their_results(name, form):
    program, inputs = case(name)
    back = files.read(files.write(program, form), "export")
    backend = "cpu" if name == "cpp" else "interpret"
    results = run(back, backend, **inputs)
    for argument, value in run(program, backend, **inputs).items():
        np.testing.assert_allclose(results[argument], value, 1e-6, err_msg=argument)


@each_form
@pytest.mark.parametrize(
    "file", ["atax/docc.json", "cholesky/dace1.sdfg", "histogram/dace2.sdfg", "mlp/dace2.sdfg", "nbody/dace2.sdfg"]
)
def test_kernels_keep_their_arguments_and_results(file, form):
    program = files.load(EXAMPLES / file)
    integers = [name for name in program.arguments if program.containers[name].dtype.is_integer]
    assert_survives(
        program, form, sample(program, **{name: 4 for name in integers if not program.containers[name].shape})
    )


STENCIL = """
    def f(A: float64[N, M], B: float64[N, M]):
        for i in map_range(1, N - 1, schedule="parallel"):
            for j in map_range(2, M, schedule="parallel"):
                t = A[i - 1, j] + A[i + 1, j - 2]; B[i, j] = t * t
"""


def test_a_perfect_nest_is_one_map_with_one_united_memlet_per_container():
    document = exported(STENCIL, "dace1")
    (entry,) = found(document, "MapEntry")
    assert (entry["attributes"]["params"], entry["attributes"]["schedule"]) == (["i", "j"], "CPU_Multicore")
    (outer,) = memlets(document, "IN_A")
    assert ranges(outer["subset"]) == [("0", "N - 1"), ("0", "M - 1")]
    assert ranges(memlets(document, "IN_B")[0]["subset"]) == [("i", "i"), ("j", "j")]
    (written,) = (edge for edge in found(document, "MultiConnectorEdge") if edge["src_connector"] == "OUT_B")
    assert ranges(written["attributes"]["data"]["attributes"]["subset"]) == [("1", "N - 2"), ("2", "M - 1")]
    assert (len(found(document, "SDFGState")), len(found(document, "Tasklet")), transients(document)) == (1, 1, [])


def test_the_viewer_finds_each_node_in_its_scope():
    (state,) = exported(STENCIL)["nodes"]
    assert sorted(node for members in state["scope_dict"].values() for node in members) == list(range(5))
    for position, node in enumerate(state["nodes"]):
        assert node["id"] == position
        assert position in state["scope_dict"][node["scope_entry"] or "-1"]


def test_a_guarded_access_does_not_widen_the_outer_memlet_beyond_the_array():
    text = """
        def f(A: float64[N], B: float64[N]):
            for i in map_range(N):
                B[i] = A[i - 1] + A[i + 1] if 0 < i < N - 1 else 0
    """
    assert ranges(memlets(exported(text, "dace1"), "IN_A")[0]["subset"]) == [("0", "N - 1")]


@each_form
@pytest.mark.parametrize("value", ["A[i - 1] if i > 0 else 0", "i > 0 and A[i - 1] > 1", "i == 0 or A[i - 1] > 1"])
def test_a_guarded_read_is_a_dynamic_memlet(value, form):
    """DaCe binds that to a reference, and loads nothing ahead of the tasklet."""
    document = exported(f"def f(A: float64[N], B: float64[N]):\n for i in range(N):\n  B[i] = {value}", form)
    assert [memlet["dynamic"] for memlet in memlets(document, "A_in")] == [True]


def test_a_reduce_loop_is_a_map_with_conflict_resolution():
    document = exported("def f(A: float64[N], s: float64[1]):\n for i in reduce_range(N, into=[s]):\n  s[0] -= A[i]")
    assert len(found(document, "MapEntry")) == 1
    assert [memlet["wcr"] for memlet in memlets(document, "IN_s")] == ["lambda a, b: a + b"]


@pytest.mark.parametrize(("guard", "prefix"), [("", ""), ("if A[i] > 0: ", ""), ("", "f")])
def test_a_tasklet_has_one_lambda_at_most(guard, prefix):
    """DaCe gives them all one name in C++."""
    document = exported(f"""
        def f(A: float64[N], low: float64[1], high: float64[1], total: float64[1]):
            for i in reduce_range(N, into=[low, high, total]):
                {guard}low[0] = {prefix}min(low[0], A[i]); total[0] += A[i]; high[0] = {prefix}max(high[0], A[i])
    """)
    outputs = [sorted(tasklet["attributes"]["out_connectors"]) for tasklet in found(document, "Tasklet")]
    assert sorted(name for names in outputs for name in names) == ["high_out", "low_out", "total_out"]
    assert not any({"low_out", "high_out"} <= set(names) for names in outputs)


@each_form
@pytest.mark.parametrize(
    ("updates", "is_map"),
    [
        ("s[0] = s[0] + A[i] + s[0] * A[i]", True),
        ("t = 0.1 * A[i]; s[0] = s[0] + t - 2.0 * t * s[0]", True),
        ("s[0] = s[0] + A[i] + s[0] * 0.5", False),
        ("s[0] = s[0] + A[i] + s[0] * s[0] * A[i]", False),
        ("s[0] = s[0] + A[i] + s[0] * A[0]", False),
        ("s[0] = s[0] + A[i] + s[0] * A[i]; s[0] += 1", False),
    ],
)
def test_an_update_with_a_formula_of_its_own_stays_parallel_if_its_order_is_free(updates, is_map, form):
    header = 'def f(A: float64[N], s: float64[2]):\n for i in reduce_range(N, into=[s], schedule="auto"):\n  '
    program = parse(header + updates)
    (loop,) = every(Loop, files.read(files.write(program, form), "export").body)
    assert (loop.kind, loop.schedule) == (("reduce", "auto") if is_map else ("for", "sequential"))
    assert_survives(program, form, {"A": np.arange(1.0, 5), "s": np.ones(2)})


@each_form
def test_extrema_come_back_as_the_same_operators(form):
    program, _ = case("extrema_of_nan")
    back = files.read(files.write(program, form), "export")
    reductions = [[loop.reductions for loop in every(Loop, each.body) if loop.reductions] for each in (program, back)]
    assert reductions[0] == reductions[1]
    assert len(list(every(Reduce, back.body))) == len(list(every(Reduce, program.body)))
    assert "max(A[0], X[i])" in shown(back)


LINES = """
    def f(A: float64[N], B: float64[N], s: float64[1]):
        for i in reduce_range(N, into=[s], schedule="auto"):
            t = A[i] * 2
            B[i] = t + 1
            s[0] += t
        A[:] = copy(B)
        s[0] = reduce("add", A[:], axes=[0])
"""


@each_form
@pytest.mark.parametrize("file", [None, "nbody/dace2.sdfg", "mlp/dace2.sdfg"])
def test_source_lines_are_kept(file, form):
    def sources(program):
        return {node.source for node in walk(program.body) if node.source}

    program = files.load(EXAMPLES / file) if file else parse(LINES)
    assert sources(files.read(files.write(program, form), "export")) == sources(program) != set()


def test_a_map_whose_iterations_conflict_becomes_a_loop():
    document = exported("def f(A: float64[N]):\n for i in map_range(1, N):\n  A[i] += A[i - 1]")
    assert [each["type"] for each in found(document, "MapEntry", "LoopRegion")] == ["LoopRegion"]


def test_a_write_after_a_read_stays_behind_it_in_one_state():
    (state,) = exported("def f(A: float64[N], B: float64[N]):\n B[:] = copy(A)\n A[:] = 0")["nodes"]
    (order,) = (edge for edge in state["edges"] if state["nodes"][int(edge["dst"])]["type"] == "MapEntry")
    assert state["nodes"][int(order["src"])]["attributes"]["data"] == "B"


def test_control_flow_has_one_form_for_each_version():
    regions, flat = (exported(PROGRAMS["jumps"], form) for form in ("dace", "dace1"))
    kinds = ("LoopRegion", "ConditionalBlock", "BreakBlock", "ContinueBlock", "ReturnBlock")
    assert {each["type"] for each in found(regions, *kinds)} == set(kinds)
    assert found(flat, *kinds) == []


@each_form
def test_a_loop_inside_a_map_goes_into_a_nested_sdfg(form):
    text = """
        def f(A: float64[N, M]):
            for i in map_range(N):
                for j in range(1, M):
                    A[i, j] += A[i, j - 1]
    """
    document = exported(text, form)
    (nested,) = found(document, "NestedSDFG")
    inner = nested["attributes"]["sdfg"]["attributes"]
    assert sorted(nested["attributes"]["symbol_mapping"]) == ["M", "N", "i"]
    assert inner["_arrays"] == document["attributes"]["_arrays"]


@each_form
def test_library_nodes_stay_library_nodes(form):
    documents = [exported(PROGRAMS[name], form) for name in ("products", "solvers", "views")]
    classes = {node["classpath"].rpartition(".")[2] for node in found(documents, "LibraryNode")}
    products = {"Gemm", "Gemv", "Dot", "BatchedMatMul", "Einsum"}
    assert classes == products | {"Reduce", "Transpose", "TensorTranspose", "Cholesky", "Solve", "Inv"}


def test_an_unknown_library_node_is_written_back():
    text = """
        def f(A: float64[N], B: float64[N]):
            foreign('{"name": "fft", "norm": "ortho"}', inputs={"_x": A[:]}, outputs={"_y": B[:]}, library="my.FFT")
    """
    again = files.read(files.write(parse(text), "dace"), "export")
    (node,) = found(json.loads(files.write(again, "dace")), "LibraryNode")
    attributes = node["attributes"]
    assert (node["classpath"], attributes["norm"]) == ("my.FFT", "ortho")
    assert (list(attributes["in_connectors"]), list(attributes["out_connectors"])) == (["_x"], ["_y"])


def test_the_host_reaches_gpu_memory_only_by_copies():
    text = """
        def f(A: float64[N], s: float64[1]):
            D: array(float64[N], storage="gpu_global")
            D[:] = copy(A)
            for i in map_range(N, schedule="gpu_device"):
                D[i] *= 2
            D[0] = D[1] + 1
            s[0] = D[0]
    """
    (state,) = exported(text)["nodes"]
    for edge in state["edges"]:
        ends = [state["nodes"][int(edge[end])] for end in ("src", "dst")]
        if edge["attributes"]["data"]["attributes"].get("data") == "D":
            assert all(end["scope_entry"] or end["type"] != "Tasklet" for end in ends)
    assert_survives(parse(text), "dace", {"A": np.arange(3.0), "s": np.zeros(1)})


def test_simplified_files_need_no_more_than_in_dace():
    """DaCe's own simplify() leaves 1 state and 8 transients."""
    document = json.loads(files.write(simplify(files.load(EXAMPLES / "jacobi_2d/dace2_raw.sdfg")).program, "dace"))
    assert len(found(document, "SDFGState")) == 1
    assert len(transients(document)) <= 8


@pytest.mark.parametrize(
    ("text", "feature"),
    [
        ("def f(new: float64[1]):\n new[0] = 1", "an argument named new"),
        ("def f(A: float64[1], N: int64):\n T: float64[N >> 1]\n T[0] = 1\n A[0] = T[0]", "N >> 1 as a size"),
    ],
)
def test_what_cannot_be_said_is_refused_by_name(text, feature):
    with pytest.raises(Unsupported, match=feature):
        exported(text)


def test_the_bytes_do_not_depend_on_the_hash_seed():
    text = "\n".join(line[8:] for line in PROGRAMS["lifetimes"].splitlines())
    first, second = (sdfgtool("convert", "--to", "dace", stdin=text, PYTHONHASHSEED=seed).stdout for seed in "12")
    assert json.loads(first)["dace_version"] == "2.0.0b2"
    assert first == second


def test_an_object_is_never_held_in_a_local_of_a_tasklet():
    """It would be declared as an integer, to which C++ does not convert a pointer."""
    document = exported("""
        def f(make: function, use: function, who: object, k: int64):
            box: uint64
            callback(make, into=[object(box)])
            if k > 0:
                box = who
            callback(use, object(box))
    """)
    codes = [tasklet["attributes"]["code"]["string_data"] for tasklet in found(document, "Tasklet")]
    assert any("box" in code for code in codes) and not any("uint64" in code for code in codes)
