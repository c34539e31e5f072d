"""A package defines library nodes through entry points."""

import sys

import numpy as np
import pytest
from formats.dace_files import State, array, findings_of, load, sdfg

from sdfgtool.formats import files
from sdfgtool.formats.dace.registered import registered
from support import run

PACKAGE = '''
def running_sum(node):
    dtype = node.inputs["_x"].dtype
    return f"""
    def running_sum(_x: {dtype}[M], _sums: {dtype}[M], _total: {dtype}[1], _start: {dtype}, N: int64):
        A: {dtype}[M + 1]
        A[0] = _start
        for i in range(M):
            A[i + 1] = A[i] + {float(node.attributes["weight"])} * _x[i]
        _sums[:] = A[1:]
        _total[0] = 0
        if N < 0:
            return
        for i in reduce_range(M, into=[_total]):
            _total[0] += _x[i]
    """


def given(node):
    return node.attributes["text"]
'''
ENTRY_POINTS = "[sdfgtool.library_nodes]\nscans.RunningSum = my_scans:running_sum\nscans.Given = my_scans:given\n"


@pytest.fixture(autouse=True)
def _installed(tmp_path, monkeypatch):
    (tmp_path / "my_scans.py").write_text(PACKAGE)
    (metadata := tmp_path / "my_scans-1.0.dist-info").mkdir()
    (metadata / "METADATA").write_text("Metadata-Version: 2.1\nName: my-scans\nVersion: 1.0\n")
    (metadata / "entry_points.txt").write_text(ENTRY_POINTS)
    monkeypatch.syspath_prepend(tmp_path)
    registered.cache_clear()
    yield
    registered.cache_clear()
    sys.modules.pop("my_scans", None)


def document(name, **attributes):
    """The node stands in a map over the rows, and works in place."""
    state = State()
    rows, node = state.map("i", "0:2"), state.node("LibraryNode", {"classpath": f"scans.{name}"}, **attributes)
    state.read("A[i, 1:4]", node, "_x", rows)
    state.read("A[i, 0]", node, "_start", rows)
    state.write(node, "_sums", "A[i, 1:4]", rows)
    state.write(node, "_total", "M[i]", rows)
    return sdfg({"A": array("2, 4"), "M": array("2")}, state)


@pytest.mark.parametrize(("n", "totals"), [(1, [6, 18]), (-1, [0, 0])])
def test_the_definition_takes_the_nodes_place(n, totals):
    assert not findings_of(document("RunningSum", weight=2))
    program = files.read(files.write(load(document("RunningSum", weight=2)), "text"), "test")
    found = run(program, A=np.arange(8.0).reshape(2, 4), M=np.ones(2), N=n)
    assert found["A"].tolist() == [[0, 2, 6, 12], [4, 14, 26, 40]] and found["M"].tolist() == totals


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (None, "KeyError: 'text'"),
        (3, "expected a program in the text form, found int"),
        ("def f(_sums: float64[3]):\n _sums[0] = y", "line 2: unknown name y"),
        ("def f(_sums: float64[3]): pass", "the output _total needs an argument"),
        ("def f(_sums: float32[3], _total: float64[1]): pass", "_sums is declared as float32, but is float64"),
        ("def f(_sums: float64[K], _total: float64[K]): pass", "_total has 1 elements where 3 are needed"),
        ("def f(_sums: float64[1, 1, 3], _total: float64[1]): pass", "_sums is declared with 3 dimensions, but has 1"),
        ("def f(_x: float64[3], _sums: float64[3], _total: float64[1]): _x[0] = 1", "the node has no output _x"),
    ],
)
def test_a_faulty_definition_is_reported_with_its_package(text, message):
    (finding,) = findings_of(document("Given", **({} if text is None else {"text": text})))
    assert finding.message.startswith("my_scans:given, which defines scans.Given: ") and message in finding.message


def test_a_node_that_no_package_defines_is_not_runnable():
    (finding,) = findings_of(document("Other"))
    assert (finding.severity, finding.message.partition(":")[0]) == ("warning", "not runnable")
