import json

import pytest
from formats import dace_files as dace
from formats import docc_files as docc

from sdfgtool.formats import files
from support import EXAMPLES


def found_in(content):
    return [str(finding) for finding in files.check(json.dumps(content).encode(), "test")[1]]


def found_in_body(body):
    header = "def f(A: float64[N], B: float64[N, 4], C: float64[M], idx: int64[N], x: float64):\n"
    return files.check((header + "".join(f" {line}\n" for line in body.split("\n"))).encode(), "test")[1]


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("A[0] = xx", "unknown name xx; did you mean x?"),
        ("B[0] = 1", "B[0] has 1 indices, but the rank is 2"),
        ("A[x] = 1", "x is float64, but an index, extent or bound must be an integer"),
        ("A[0] = x << 1", "x << 1 needs integers"),
        ("A[0] = C", "C[0:M] is a region, but one element is needed here"),
        ("B[0, 0:4] = copy(A[0:3])", "A[0:3] has 3 elements where 4 are needed"),
        ("A[:] = einsum('ik,k->i', B, C[0:5])", "C[0:5] has 5 elements where 4 are needed"),
        ("A[:] = reduce('sub', B, axes=[1])", "cannot reduce with sub"),
        ("x = reduce('add', A, axes=[0, 0])", "does not have the axes [0, 0]"),
        ("A[:] = einsum('i,i', A)", "do not have the form ik,kj->ij"),
        ("A[N // 0] = 1", "N // 0 divides by zero"),
        ("x.view(0, [1], [1])[0] = 1", "x is a scalar, so it has no view"),
        ("u: uint8\nfor u in range(300): pass", "a loop variable needs at least 32 bits"),
        ("while x > 0: A[N] = 1", "out of bounds: with N=0, index 0"),
        ("break", "break is outside a loop"),
        ("for i in range(0, N, 0): pass", "loop i has the step 0"),
        ("for i in range(N): i = 0", "the body of loop i changes i"),
        ("for i in range(N): pass\nA[0] = i", "i is read after its loop"),
        ("if x > 0:\n T: float64[2]\nT[0] = 1", "T is used outside the scope that owns it"),
        ("n = 2\nT: float64[n]\nT[0] = 1\nn = 3\nT[1] = 1", "n changes while the layout of T depends on it"),
        ("B[0, 4] = 1", "B[0, 4] is out of bounds: index 4 is not below the extent 4"),
        ("for i in range(N): A[i + 1] = 1", "with N=1, i=0, index 1 is not below the extent 1"),
        ("for i in range(N - 1, -1, -1): A[i - 1] = 1", "index -1 is negative"),
        ("for i in range(N):\n for j in range(i + 2): A[j] = 1", "A[j] is out of bounds"),
        ("if x > 0: A[N] = 1", "A[N] is out of bounds"),
        ("k = N\nA[k] = 1", "A[k] is out of bounds"),
        ("A[1:N + 1] = 0", "A[1:N + 1] is out of bounds"),
    ],
)
def test_errors(body, message):
    (finding,) = found_in_body(body)
    assert finding.severity == "error" and message in finding.message
    assert finding.element_id > 0 and finding.source.line > 1


@pytest.mark.parametrize(
    "body",
    [
        "for i in range(M): A[i] = 1",
        "A[2000] = 1",
        "for i in range(N):\n if i > 0: A[i - 1] = 1",
        "for i in range(N): A[i] = A[i + 1] if i + 1 < N else 0",
        "for i in range(N):\n if C[0] > i: A[i + 1] = 1",
        "for i in range(N + 1):\n if i == N: break\n A[i] = 1",
        "for i in range(0, 6, 3): B[0, i] = 1",
        "for i in range(9, 9): B[0, i] = 1",
        "for i in range(N): A[(i - 1) % N] = 1",
        "for i in map_range(N): A[idx[i]] = 1",
        "for i in map_range(N):\n t = A[i]\n A[i] = t * t",
        "for i in reduce_range(N, into=[C]): C[0] += A[i]",
    ],
)
def test_what_is_not_provably_wrong_passes(body):
    assert found_in_body(body) == []


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("T: float64[N]\nA[0] = T[0]", "transient T is read but never written"),
        ("for i in map_range(N): C[0] = A[i]", "the iterations of map i conflict"),
        ("for i in map_range(1, N): A[i] = A[i - 1]", "the iterations of map i conflict"),
    ],
)
def test_warnings(body, message):
    (finding,) = found_in_body(body)
    assert finding.severity == "warning" and message in finding.message


def test_every_fault_of_a_dace_file_is_reported_with_its_id_and_line():
    arrays = {"A": dace.array("N"), "B": dace.array("N, N"), "k": dace.scalar("int32")}
    state = dace.State()  # Its id is 1, so the node at position p has the id p + 2, and is from line p + 10.
    state.compute("out = a + b", "A[0, 0]", a="B[0]", b="A[Q]")
    state.compute("out = missing", "A[0]")
    state.compute("out = 1", "A[N]")
    state.compute("out = 1", "A[0]").attributes_of(8)["in_connectors"]["spare"] = None
    back = state.tasklet("out = a")
    state.read("A[0]", back, "a", origin=state.write(back, "out", "A[0]"))
    state.access("Z")
    state["edges"].append({"src": "4", "dst": "99"})
    assert sorted(found_in(dace.sdfg(arrays, state))) == [
        "error: element 10, kernel.py:18: dangling connector: no edge is attached to spare",
        "error: element 14, kernel.py:22: unknown container Z",
        "error: element 15, kernel.py:10: B has 1 indices, but the rank is 2",
        "error: element 16, kernel.py:10: unknown name Q",
        "error: element 17, kernel.py:10: A has 2 indices, but the rank is 1",
        "error: element 22, kernel.py:20: the dataflow has a cycle: 12 -> 13 -> 12",
        "error: element 23, kernel.py:14: dangling edge: its state has no node at position 99",
        "error: element 6, kernel.py:14: unknown name missing",
        "error: element 8, kernel.py:16: A[N] is out of bounds: with N=0, index 0 is not below the extent 0",
    ]


def test_faults_around_and_inside_a_dace_map_are_all_reported():
    state = dace.State()
    state.compute("out = missing", "A[i]", state.map("i", "0:Q"), a="A[i]")
    state["edges"][0]["attributes"]["data"]["attributes"] = dace.memlet("A[0:N, 0:N]")
    messages = [line.split(": ")[-1] for line in found_in(dace.sdfg({"A": dace.array("N")}, state))]
    assert messages == ["A has 2 indices, but the rank is 1", "unknown name Q", "unknown name missing"]


def test_a_nested_sdfg_must_agree_on_types():
    state = dace.State()
    inner = dace.sdfg({"x": dace.array("N", "int32")}, dace.State())
    state.write(state.nested(inner, N="N"), "x", "A")
    expected = "error: element 2, kernel.py:10: not supported: the connector x, which sees the float64 of A as int32"
    assert found_in(dace.sdfg({"A": dace.array("N")}, state)) == [expected]


def test_a_fault_on_a_transition_is_reported_under_the_id_of_its_edge():
    content = dace.sdfg({"A": dace.array("4")}, dace.State(), dace.State(), edges=[dace.transition(0, 1, k="A[4]")])
    assert found_in(content) == ["error: element 3: A[4] is out of bounds: index 4 is not below the extent 4"]


def test_every_fault_of_a_docc_file_is_reported_with_its_id_and_line():
    wrong = docc.tasklet(docc.FP_ADD, "A[0, 0]", "Z[0]", "k[0]")
    mistyped = docc.tasklet(docc.ASSIGN, "A[0]", 1, seen_as=[{"type": "pointer", "pointee_type": docc.INT32}])
    loose = docc.tasklet(docc.FP_ADD, "A[0]", 1, 2)
    outside = docc.loop("k", "0", "(k <= 4)", "1 + k", docc.tasklet(docc.ASSIGN, "T[k]", 1))
    unknown = docc.loop("k", "0", "(k < Q)", "1 + k", docc.assign(k="R"))
    cyclic = docc.tasklet(docc.ASSIGN, "A[0]", "A[1]")
    transients = {"T": docc.array(4), "k": docc.INT64}
    content = docc.document({"A": docc.POINTER}, transients, wrong, mistyped, loose, outside, unknown, cyclic)
    loose["dataflow"]["edges"][0]["src"] = 999
    loose["dataflow"]["edges"][1]["dst_conn"] = "_other"
    first, second = cyclic["dataflow"]["edges"]
    first["src"] = second["dst"]
    assert found_in(content) == [
        "error: element 6, kernel.py:6: unknown container Z",
        "error: element 7, kernel.py:7: k is a scalar, but has 1 indices",
        "error: element 8, kernel.py:8: A has 2 indices, but the rank is 1",
        "error: element 14, kernel.py:14: A holds float64, but is accessed as int32",
        "error: element 20, kernel.py:20: dangling edge: its block has no node 999",
        "error: element 21, kernel.py:21: dangling edge: node 16 has no input _other",
        "error: element 16, kernel.py:16: dangling connector: no edge leads to _in0, _in1",
        "error: element 31, kernel.py:31: unknown name Q",
        "error: element 35, kernel.py:35: the dataflow has a cycle: 35 -> 37 -> 35",
        "error: element 33, kernel.py:33: unknown name R",
        "error: element 26, kernel.py:26: T[k] is out of bounds: with k=4, index 4 is not below the extent 4",
    ]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda content: content.update(element_counter=3), "between 0 and element_counter, 3"),
        (lambda content: content["root"]["children"][0]["dataflow"]["edges"][0].update(element_id=3), "have the id 3"),
    ],
)
def test_the_ids_of_a_docc_file_must_be_sound(change, message):
    content = docc.document({"A": docc.POINTER}, {}, docc.tasklet(docc.ASSIGN, "A[0]", 1))
    change(content)
    assert any(message in line for line in found_in(content))


def test_the_examples_have_no_findings():
    paths = [*EXAMPLES.glob("*/dace*.sdfg"), *EXAMPLES.glob("*/docc.json")]
    assert paths and [finding for path in paths for finding in files.check(path.read_bytes(), "test")[1]] == []
