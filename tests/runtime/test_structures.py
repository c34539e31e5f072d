"""Calls with structures, tables of pointers, absent arrays and buffers of another shape."""

import ctypes
import platform
import shutil
import subprocess
from collections import namedtuple
from types import SimpleNamespace

import numpy as np
import pytest

import sdfgtool as api
from emulating import Emulated
from sdfgtool.errors import BadArgument, InvalidProgram
from sdfgtool.runtime.executable import executable_for
from support import parse, sdfgtool

AIR = """
def air(air: pointer(Air), points: Point[:], bias: float64[N], N: int32):
    class Tracer:
        weight: float32
        q: float64[:]
    class Air:
        flag: int8
        tracers: pointer(Tracer)[:]
        count: int64
        total: float64
        spare: int32[:]
    class Point:
        x: float64
        tag: int16
        y: float64
    with unpacked():
        air.count: int64
        air.total: float64[1]
        air.tracers.weight: array(float32[air.count], strides=[air.tracers.weight.step])
        air.tracers.weight.step: int64
        air.tracers.q: array(float64[air.count, N], strides=[air.tracers.q.step, 1])
        air.tracers.q.step: int64
        points.x: array(float64[N], strides=[3])
        points.y: array(float64[N], strides=[3])
        bias.given: bool
    for k in map_range(air.count, schedule="auto"):
        for i in map_range(N, schedule="auto"):
            air.tracers.q[k, i] = air.tracers.q[k, i] * air.tracers.weight[k] + (bias[i] if bias.given else 0.0)
    for i in map_range(N, schedule="auto"):
        points.x[i] = points.y[i] + 1
        points.y[i] = -1
    air.total[0] = reduce("add", air.tracers.q)
"""
BODY = """
def body(body: pointer(Body), out: float64[N], N: int64, M: int64):
    class Body:
        scale: float64
        mass: float64[:]
    with unpacked():
        body.scale: float64
        body.mass: float64[M]
    for i in range(N):
        out[i] = body.scale * body.mass[i]
"""
POINT = np.dtype([("x", "f8"), ("tag", "i2"), ("y", "f8")], align=True)


def struct(name, **fields):
    return type(name, (ctypes.Structure,), {"_fields_": list(fields.items())})


Tracer, Body = (
    struct("Tracer", weight=ctypes.c_float, q=ctypes.c_void_p),
    struct("Body", scale=ctypes.c_double, mass=ctypes.c_void_p),
)
Air = struct(
    "Air",
    flag=ctypes.c_int8,
    tracers=ctypes.c_void_p,
    count=ctypes.c_int64,
    total=ctypes.c_double,
    spare=ctypes.c_void_p,
)


def from_ctypes(rows):
    tracers = [Tracer(2 + at, row.ctypes.data) for at, row in enumerate(rows)]
    table = np.array(list(map(ctypes.addressof, tracers)), np.uintp)
    air = Air(tracers=table.ctypes.data, count=len(rows))
    air.kept = tracers, table
    return air


def from_objects(rows):
    return SimpleNamespace(total=0, tracers=[{"weight": 2 + at, "q": row} for at, row in enumerate(rows)])


@pytest.fixture(scope="module", params=["interpret", "cpu"])
def air(request):
    return executable_for(parse(AIR), request.param)


@pytest.mark.parametrize("make", [from_ctypes, from_objects])
@pytest.mark.parametrize("bias", [None, np.array([10.0, 20])])
def test_rows_are_changed_wherever_they_lie(air, make, bias):
    memory = np.arange(9.0)
    rows, points = [memory[7:9], memory[0:2], memory[3:5]], np.array([(1, 2, 3), (4, 5, 6)], POINT)
    expected = [row * (2 + at) + (0 if bias is None else bias) for at, row in enumerate(rows)]
    air(own := make(rows), points, bias)
    np.testing.assert_array_equal(rows, expected)
    assert (own.total, memory[2], points.tolist()) == (np.sum(expected), 2, [(4, 2, -1), (7, 5, -1)])


@pytest.mark.parametrize(
    ("value", "message"),
    [
        (3, "air must be a ctypes structure, a mapping or an object with the attribute"),
        (Body(), "must be laid out as the structure Air, with flag at 0, tracers at 8"),
        (ctypes.POINTER(Air)(), r"air\.\w+ is a null pointer"),
        ({"total": 0}, r"missing arguments: air.tracers.weight \(float32\[air.count\]\)"),
        (from_objects([np.zeros(2), np.zeros(3)]), r"the rows of air.tracers.q have the shapes \(2,\) and \(3,\)"),
        (from_objects([np.zeros(2, "f4")]), "air.tracers.q must hold float64, not float32"),
        (from_objects([row := np.zeros(2), row]), "two rows of air.tracers.q are the same memory"),
        (from_ctypes([row, row]), "two rows of air.tracers.q are the same memory"),
        (from_objects([(pool := np.zeros(3))[1:], pool[:2]]), "two rows of air.tracers.q overlap"),
        (from_ctypes([pool[1:], pool[:2]]), "two rows of air.tracers.q overlap"),
        (namedtuple("Frozen", "total tracers")(0, from_objects([row]).tracers), "air.total is read-only"),
    ],
)
def test_a_faulty_structure_is_named(air, value, message):
    with pytest.raises(BadArgument, match=message):
        air(value, np.zeros(2, POINT))


@pytest.mark.parametrize("make", [from_ctypes, from_objects])
def test_a_row_must_not_overlap_another_argument(air, make):
    memory = np.zeros(3)
    with pytest.raises(BadArgument, match=r"bias and air\.tracers\.q overlap"):
        air(make([memory[1:]]), np.zeros(2, POINT), memory[:2])


def test_rows_may_lie_between_each_other(air):
    columns = np.ones((2, 2))
    air(from_objects(list(columns.T)), np.zeros(2, POINT))
    assert columns.tolist() == [[2, 3], [2, 3]]


def test_the_gate_repeats_calls_and_a_pointer_needs_no_length(monkeypatch):
    function, out, mass = api.loads(BODY).compile(), np.zeros(2), np.array([1.0, 2, 3])
    function(Body(2, mass.ctypes.data), out)
    assert out.tolist() == [2, 4]
    with pytest.raises(api.SdfgError, match="out of bounds"):
        function(Body(2, mass.ctypes.data), out, M=1)
    with pytest.raises(api.SdfgError, match="overlap"):
        function(Body(2, out.ctypes.data), out)
    function({"scale": 1.0, "mass": mass}, out)
    monkeypatch.setattr(type(function._executable.signature), "bind", None)
    function(SimpleNamespace(scale=3.0, mass=mass + 1), out)
    assert out.tolist() == [6, 9]


@pytest.mark.long
def test_threads_make_no_copies_of_a_pointer_of_unknown_length():
    text = BODY.replace("M: int64", "M: int8").partition("    for i")[0]
    text += (
        '    for i in reduce_range(N, into=[body.mass], schedule="parallel"):\n        body.mass[int32(out[i])] += 1'
    )
    memory = np.full(127, -0.0)  # Adding the zeros of a copy would lose these signs.
    api.loads(text).compile()(Body(0, memory.ctypes.data), np.ones(1 << 20))
    assert (memory[1], np.signbit(memory).sum()) == (1 << 20, 126)
    assert "< 127" in api.loads(text).codegen()


def test_an_absent_array_must_not_be_used():
    text = "def f(A: float64[2], w: float64[M], on: bool):\n with unpacked():\n  w.given: bool\n if on:\n  A[0] = w[0]"
    function = executable_for(parse(text), "interpret")
    function(np.zeros(2), None, False)
    with pytest.raises(BadArgument, match="uses w, which is not given"):
        function(np.zeros(2), on=True)
    with pytest.raises(BadArgument, match="A must be a NumPy array, not NoneType"):
        function(None, None, False)


@pytest.mark.parametrize(
    ("declared", "given", "problem"),
    [
        ("2, 3", np.zeros(6), None),
        ("2, 3", np.zeros((1, 6)), None),
        ("2, 3", np.zeros((2, 1, 3)), None),
        ("6, 1", np.zeros((2, 3), order="F"), None),
        ("2, 3", np.zeros((3, 2)), r"must have the shape \(2, 3\), not \(3, 2\)"),
        ("2, 3", np.zeros((3, 2, 1)), r"must have the shape \(2, 3\)"),
        ("2, 3", np.zeros(7), r"must have the shape \(2, 3\)"),
        ("2, 3", np.zeros(12)[::2], "needs both to be contiguous"),
        ("2, 3", np.zeros((2, 3, 1), order="F"), "must have the strides"),
        ("N, 3", np.zeros(6), "must have 2 dimensions.*give N"),
    ],
)
def test_a_buffer_has_the_declared_elements_and_no_gaps(declared, given, problem):
    function = executable_for(parse(f"def f(A: float64[{declared}]):\n A[1, 0] = 1"), "interpret")
    if problem:
        with pytest.raises(BadArgument, match=problem):
            function(given)
    else:
        function(given)
        assert np.flatnonzero(given.ravel("K")).tolist() == [int(declared[-1])]


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("body.scale: float64", "body.scale: float32", "body.scale is float32, but its parameter holds float64"),
        ("body.scale: float64", "body.size: int32", "body.size is no member of a parameter"),
        ("mass: float64[:]", "mass: float64[:][:]", "the rows of body.mass need a known shape"),
        ("mass: float64[:]", "mass: pointer(Bdy)", "mass needs a type such as"),
    ],
)
def test_members_must_fit_their_structure(old, new, message):
    with pytest.raises(InvalidProgram, match=message):
        parse(BODY.replace(old, new))


@pytest.mark.long
def test_archives_name_the_members_and_keep_the_callers_shapes(tmp_path):
    (tmp_path / "air.py").write_text(AIR)
    assert sdfgtool("inputs", "air.py", "-D", "N=4", "-D", "air.count=3", "-o", "in.npz", cwd=tmp_path).returncode == 0
    given = {name: value for name, value in np.load(tmp_path / "in.npz").items() if "bias" not in name}
    given |= {"air.total": np.array(0.0), "air.spare": np.arange(3), "air.tracers.q": np.arange(12.0)}
    np.savez(tmp_path / "in.npz", **given)
    assert sdfgtool("optimize", "air.py", "-o", "fast.sdfg", cwd=tmp_path).returncode == 0
    assert sdfgtool("verify", "air.py", "fast.sdfg", cwd=tmp_path).returncode == 0
    assert sdfgtool("run", "fast.sdfg", "--inputs", "in.npz", "-o", "out.npz", cwd=tmp_path).stderr == ""
    after = np.load(tmp_path / "out.npz")
    np.testing.assert_allclose(after["air.tracers.q"], np.arange(12.0) * given["air.tracers.weight"].repeat(4))
    assert after["points.x"].tolist() == (given["points.y"] + 1).tolist()
    assert (after["air.total"].shape, after["air.spare"].tolist(), "bias" in after) == ((), [0, 1, 2], False)
    assert sdfgtool("view", "fast.sdfg", "-o", "page.html", cwd=tmp_path).returncode == 0
    assert "air.tracers.q" in (tmp_path / "page.html").read_text()


@pytest.mark.long
def test_a_gpu_gets_the_members():
    program = api.loads(AIR).optimize("cuda", N=100_000)
    assert "__global__" in Emulated(program._tree).source
    rows, points = [np.ones(2), np.ones(2)], np.array([(1, 2, 3), (4, 5, 6)], POINT)
    program.compile("cuda", emulate=True)(own := from_ctypes(rows), points, None)
    assert (np.array(rows).tolist(), own.total, points.tolist()) == ([[2, 2], [3, 3]], 10, [(4, 2, -1), (7, 5, -1)])


C_CALLER = """
#include <stdio.h>
#include "air.h"
int main(void) {
  double first[2] = {1, 2}, second[2] = {3, 4}, bias[2] = {10, 20};
  struct Tracer one = {2, first}, two = {3, second}, *table[2] = {&two, &one};
  struct Air air = {.tracers = table, .count = 2};
  struct Point points[2] = {{1, 2, 3}, {4, 5, 6}};
  if (sdfg_air(&air, points, 0, 2) || sdfg_air(&air, points, bias, 2)) return 1;
  printf("%.0f %.0f %.0f", air.total, second[1], points[1].x + points[1].tag);
}
"""
FORTRAN_CALLER = """
program main
  use air
  real(c_double), target :: first(2) = [1, 2], second(2) = [3, 4]
  type(Tracer_type), target :: one, two
  type(c_ptr), target :: table(2)
  type(Air_type) :: own
  type(Point_type) :: points(2) = [Point_type(1, 2, 3), Point_type(4, 5, 6)]
  one = Tracer_type(2, c_loc(first))
  two = Tracer_type(3, c_loc(second))
  table = [c_loc(two), c_loc(one)]
  own%tracers = c_loc(table)
  own%count = 2
  if (sdfg_air(own, points, N=2) /= 0) stop 1
  if (sdfg_air(own, points, [10d0, 20d0], 2) /= 0) stop 1
  write (*, "(I0, 1X, I0, 1X, I0)", advance="no") int(own%total), int(second(2)), int(points(2)%x) + points(2)%tag
end program
"""


@pytest.mark.long
@pytest.mark.parametrize(
    ("compiler", "files", "source", "arch"),
    [("cc", ["main.c"], C_CALLER, "x86-64,x86-64-v2"), ("gfortran", ["air.f90", "main.f90"], FORTRAN_CALLER, None)],
    ids=["c", "fortran"],
)
def test_other_languages_pass_structures(compiler, files, source, arch, tmp_path):
    if not shutil.which(compiler):
        pytest.skip(f"{compiler} is not installed")
    api.loads(AIR).build(tmp_path, arch=arch if platform.machine() == "x86_64" else None)
    (tmp_path / files[-1]).write_text(source)
    subprocess.run([compiler, *files, "-L.", "-lair", f"-Wl,-rpath,{tmp_path}"], cwd=tmp_path, check=True)
    assert subprocess.run(["./a.out"], cwd=tmp_path, capture_output=True, text=True).stdout == "162 56 5"
    api.load_built(tmp_path)(own := from_ctypes(rows := [np.ones(2)]), np.zeros(2, POINT))
    assert (own.total, rows[0].tolist()) == (4, [2, 2])


def test_a_step_on_one_line_can_name_a_member():
    program = api.loads(BODY).transform("LoopTiling i tile_size=2", "InLocalStorage i body.mass")
    out = np.zeros(3)
    program.compile("interpret")(body={"scale": 2.0, "mass": np.arange(3.0)}, out=out)
    assert out.tolist() == [0, 2, 4]
    assert program.history[-1]["transformation_type"] == "InLocalStorage"
