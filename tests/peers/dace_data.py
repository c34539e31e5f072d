"""Programs on structures, vectors and other unusual data, each called as its DaCe user would. It needs DaCe.

python dace_data.py save|dace|export FOLDER [NAME...]

`save` leaves NAME.sdfg. The others call that or NAME.export in DaCe, and leave NAME.dace.npz or NAME.export.npz. A case
gives its arguments, and the arrays and structures to look at afterwards. `sdfgtool` calls ours with the same objects,
in a Python that has both: it leaves NAME.WAY.npz.
"""

# ruff: noqa: F722, F821
import ctypes
import json
import sys
import traceback
import warnings
from multiprocessing import get_context
from pathlib import Path
from types import SimpleNamespace
from typing import Optional

import dace
import numpy as np
from dace import Memlet
from dace.data import ContainerArray, Structure

L, M, N, nnz = map(dace.symbol, ("L", "M", "N", "nnz"))
CASES = {}
Sparse = Structure({"starts": dace.int32[M + 1], "columns": dace.int32[nnz], "values": dace.float64[nnz]}, "Sparse")
Point = dace.struct("Point", x=dace.float32, y=dace.float32, z=dace.int16)


def case(build):
    CASES[build.__name__] = build
    return build


def numbers(*shape, dtype=float):
    return (np.arange(np.prod(shape)) * 7 % 11 - 3).astype(dtype).reshape(shape).copy()


def packed(structure, **members):
    own = {name: value.ctypes.data if isinstance(value, np.ndarray) else value for name, value in members.items()}
    own = {name: ctypes.pointer(value) if isinstance(value, ctypes.Structure) else value for name, value in own.items()}
    made = structure.dtype.base_type.as_ctypes()(**own)
    made.kept = members
    return made


def addresses(things):
    return np.array(
        [each.ctypes.data if isinstance(each, np.ndarray) else ctypes.addressof(each) for each in things], np.uintp
    )


def sparse(scale=1):
    starts, columns = np.array([0, 2, 2, 5], np.int32), np.array([0, 3, 1, 2, 3], np.int32)
    return packed(Sparse, starts=starts, columns=columns, values=scale * numbers(5))


def bind(state, owner, view, memlet, writes=False):
    node = state.add_access(view)
    if writes:
        state.add_edge(node, "views", owner, None, Memlet(memlet))
    else:
        state.add_edge(owner, None, node, "views", Memlet(memlet))
    return node


@dace.program
def sparse_product(A: Sparse, x: dace.float64[N], y: dace.float64[M]):
    for i in dace.map[0:M]:
        for at in range(A.starts[i], A.starts[i + 1]):
            y[i] += A.values[at] * x[A.columns[at]]


@case
def members_in_ranges():
    y = np.zeros(3)
    return sparse_product.to_sdfg(), {"A": sparse(), "x": numbers(4), "y": y, "M": 3, "N": 4, "nnz": 5}, [y]


@case
def members_in_ranges_unsimplified():
    y = np.zeros(3)
    return (
        sparse_product.to_sdfg(simplify=False),
        {"A": sparse(), "x": numbers(4), "y": y, "M": 3, "N": 4, "nnz": 5},
        [y],
    )


@case
def transient_structure():
    @dace.program
    def compress(A: dace.float64[M, N], B: Sparse):
        found = dace.define_local_structure(Sparse)
        at = 0
        for i in range(M):
            found.starts[i] = at
            for j in range(N):
                if A[i, j] > 2:
                    found.values[at] = A[i, j]
                    found.columns[at] = j
                    at += 1
        found.starts[M] = at
        B.starts[:] = found.starts[:]
        B.columns[:] = found.columns[:]
        B.values[:] = found.values[:]

    B = sparse()
    return compress.to_sdfg(), {"A": numbers(3, 4), "B": B, "M": 3, "N": 4, "nnz": 5}, list(B.kept.values())


Grid = Structure({"flag": dace.int8, "count": dace.int64, "area": dace.float64[M, N], "spare": dace.int32[7]}, "Grid")
Model = Structure({"dt": dace.float32, "grid": Grid, "total": dace.float64, "field": dace.float64[M, N]}, "Model")


@dace.program
def scale(grid: Grid, field: dace.float64[M, N]):
    for i in dace.map[0 : grid.count]:
        field[i, :] = field[i, :] * grid.area[i, :]


def model():
    return packed(
        Model, dt=0.5, grid=packed(Grid, flag=1, count=2, area=numbers(3, 4)), field=numbers(3, 4) + 1, total=3
    )


@dace.program
def advance(model: Model):
    if model.grid.flag > 0:
        for i in range(model.grid.count):
            model.field[i, :] += model.dt * model.grid.area[i, :]
    model.total = model.total + model.field[1, 1]


@case
def nested_structures():
    own = model()
    return advance.to_sdfg(), {"model": own, "M": 3, "N": 4}, [own.kept["field"], lambda: own.total]


@case
def nested_structures_unsimplified():
    own = model()
    return advance.to_sdfg(simplify=False), {"model": own, "M": 3, "N": 4}, [own.kept["field"], lambda: own.total]


@case
def structure_in_a_call():
    @dace.program
    def twice(grid: Grid, field: dace.float64[M, N]):
        scale(grid, field)
        scale(grid, field)

    field = numbers(3, 4)
    return twice.to_sdfg(simplify=False), {"grid": model().kept["grid"], "field": field, "M": 3, "N": 4}, [field]


@case
def members_in_library_nodes():
    Blocks = Structure({"upper": dace.complex128[L, N, N], "lower": dace.complex128[L, N, N]}, "Blocks")

    @dace.program
    def sweep(A: Blocks, B: Blocks):
        for i in range(L):
            B.upper[i] = A.upper[i] @ A.lower[i]
            B.lower[i] = np.transpose(B.upper[i])

    A, B = (packed(Blocks, upper=numbers(2, 3, 3) * 1j + at, lower=numbers(2, 3, 3) + 2j) for at in range(2))
    return sweep.to_sdfg(), {"A": A, "B": B, "L": 2, "N": 3}, list(B.kept.values())


@case
def sizes_that_are_members():
    """As Fortran's derived types arrive: views, whose sizes an edge takes from members."""
    rows, columns, n, m = map(dace.symbol, ("rows", "columns", "n", "m"))
    wind = dace.data.Array(dace.float64, (rows, columns), strides=(1, rows))
    Level = Structure({"rows": dace.int32, "columns": dace.int32, "wind": wind}, "Level")
    Nest = Structure({"now": Level, "next": Level}, "Nest")
    graph = dace.SDFG("fortran")
    graph.add_datadesc("nest", Nest)
    state = graph.add_state_after(
        graph.add_state(), assignments={"n": "nest.now.rows", "m": "nest.now.columns", "k": "nest.next.rows"}
    )
    graph.add_symbol("k", dace.int32)
    for name, stride in (("now", n), ("next", dace.symbol("k"))):
        graph.add_view(f"w_{name}", (stride, m), dace.float64, strides=(1, stride))
    now = bind(state, state.add_access("nest"), "w_now", "nest.now.wind[0, 0]")
    following = bind(state, state.add_access("nest"), "w_next", "nest.next.wind[0, 0]", True)
    nodes = {"input_nodes": {"w_now": now}, "output_nodes": {"w_next": following}, "external_edges": True}
    state.add_mapped_tasklet(
        "step",
        {"i": "0:n", "j": "0:m"},
        {"a": Memlet("w_now[i, j]")},
        "b = a + i",
        {"b": Memlet("w_next[i, j]")},
        **nodes,
    )
    now, following = (packed(Level, rows=size, columns=2, wind=np.asfortranarray(numbers(size, 2))) for size in (3, 5))
    return graph, {"nest": packed(Nest, now=now, next=following)}, [following.kept["wind"]]


@case
def table_of_structures():
    graph = dace.SDFG("tables")
    graph.add_datadesc("A", Sparse[L])
    graph.add_datadesc("B", Sparse[L])
    state = graph.add_state()
    entry, leaving = state.add_map("each", {"k": "0:L"}, dace.ScheduleType.Sequential)
    for name in "ab":
        graph.add_datadesc_view(name, Sparse)
        graph.add_view(f"{name}_values", [nnz], dace.float64)
    a, b = state.add_access("a"), state.add_access("b")
    source, target = bind(state, a, "a_values", "a.values[0:nnz]"), bind(state, b, "b_values", "b.values[0:nnz]", True)
    nodes = {
        "input_nodes": {"a_values": source},
        "output_nodes": {"b_values": target},
        "external_edges": True,
        "propagate": False,
    }
    state.add_mapped_tasklet(
        "add", {"i": "0:nnz"}, {"x": Memlet("a_values[i]")}, "y = x + i", {"y": Memlet("b_values[i]")}, **nodes
    )
    state.add_memlet_path(state.add_access("A"), entry, a, dst_conn="views", memlet=Memlet("A[L - 1 - k]"))
    state.add_memlet_path(b, leaving, state.add_access("B"), src_conn="views", memlet=Memlet("B[k]"))
    A, B = ([sparse(at) for at in range(3)] for _ in "AB")
    return (
        graph,
        {"A": addresses(A), "B": addresses(B), "L": 3, "M": 3, "nnz": 5},
        [each.kept["values"] for each in B] + [lambda: len(A + B)],
    )


@case
def members_in_access_nodes():
    graph = dace.SDFG("wrapped")
    Wrapper = Structure({"inner": Sparse, "scale": dace.float64}, "Wrapper")
    graph.add_datadesc("W", Wrapper)
    graph.add_view("places", [nnz], dace.int32)
    state = graph.add_state()
    columns = bind(state, state.add_access("W"), "places", "W.inner.columns[0:nnz]")
    memlets = {"c": Memlet("places[i]"), "s": Memlet("W.scale[0]")}, "v = c * s", {"v": Memlet("W.inner.values[i]")}
    state.add_mapped_tasklet("scale", {"i": "0:nnz"}, *memlets, input_nodes={"places": columns}, external_edges=True)
    own = sparse()
    return graph, {"W": packed(Wrapper, inner=own, scale=2.5), "nnz": 5}, [own.kept["values"]]


@case
def copied_members():
    Inner = Structure({"a": dace.float32[4], "b": dace.int32}, "Inner")
    Outer = Structure({"x": Inner, "y": dace.float64[2, 2]}, "Outer")

    @dace.program
    def assign(A: Outer, B: Outer):
        B.x.a[:] = A.x.a[:]
        B.y[:] = A.y[:] + A.x.b

    A, B = (SimpleNamespace(x=SimpleNamespace(a=numbers(4, dtype="f4") * n, b=n), y=numbers(2, 2) + n) for n in (1, 2))
    return (
        assign.to_sdfg(),
        {"A": Outer.make_argument_from_object(A), "B": Outer.make_argument_from_object(B)},
        [B.x.a, B.y, lambda: A.x.b],
    )


@case
def jagged_rows():
    graph = dace.SDFG("jagged")
    graph.add_datadesc("A", ContainerArray(dace.float64[N], [M]))
    graph.add_view("row", [N], dace.float64)
    graph.add_array("sums", [M], dace.float64)
    state = graph.add_state()
    outer, inner = state.add_map("rows", {"i": "0:M"}), state.add_map("row", {"j": "0:i + 1"})
    tasklet, row = state.add_tasklet("add", {"x"}, {"y"}, "y = x"), state.add_access("row")
    state.add_memlet_path(state.add_access("A"), outer[0], row, dst_conn="views", memlet=Memlet("A[i]"))
    state.add_memlet_path(row, inner[0], tasklet, dst_conn="x", memlet=Memlet("row[j]"))
    state.add_memlet_path(
        tasklet,
        inner[1],
        outer[1],
        state.add_access("sums"),
        src_conn="y",
        memlet=Memlet("sums[i]", wcr="lambda a, b: a + b"),
    )
    table = (ctypes.POINTER(ctypes.c_double) * 4)(*((ctypes.c_double * size)(*numbers(size)) for size in range(1, 5)))
    sums = np.zeros(4)
    return graph, {"A": table, "sums": sums, "M": 4}, [sums]


@case
def table_of_tables():
    graph, table = dace.SDFG("levels"), ContainerArray(ContainerArray(dace.float64[N], [3]), [2])
    graph.add_datadesc("A", table)
    graph.add_datadesc_view("plane", table.stype)
    graph.add_view("row", [N], dace.float64)
    graph.add_array("B", [2], dace.float64)
    state = graph.add_state()
    row = bind(state, bind(state, state.add_access("A"), "plane", "A[1]"), "row", "plane[2]")
    state.add_nedge(row, state.add_access("B"), Memlet("row[1:3]"))
    rows = [[numbers(4) + 10 * i + 100 * j for j in range(3)] for i in range(2)]
    planes, B = list(map(addresses, rows)), np.zeros(2)
    return graph, {"A": addresses(planes), "B": B}, [B, lambda: len(rows) + len(planes)]


@case
def table_inside_a_structure():
    Tracer = Structure({"weight": dace.float32, "q": dace.float32[N]}, "Tracer")
    Air = Structure({"tracers": Tracer[M], "active": dace.int32}, "Air")
    graph = dace.SDFG("air")
    graph.add_datadesc("air", Air)
    graph.add_datadesc_view("tracers", Air.members["tracers"])
    graph.add_datadesc_view("tracer", Tracer)
    graph.add_array("out", [M, N], dace.float32)
    state = graph.add_state_after(graph.add_state(), assignments={"count": "air.active"})
    entry, leaving = state.add_map("each", {"i": "0:count", "j": "0:N"})
    tracers, tracer = bind(state, state.add_access("air"), "tracers", "air.tracers[0:M]"), state.add_access("tracer")
    tasklet = state.add_tasklet("weigh", {"w", "q"}, {"y"}, "y = w * q")
    state.add_memlet_path(tracers, entry, tracer, dst_conn="views", memlet=Memlet("tracers[i]"))
    state.add_edge(tracer, None, tasklet, "q", Memlet("tracer.q[j]"))
    state.add_edge(tracer, None, tasklet, "w", Memlet(data="tracer.weight", subset="0"))
    state.add_memlet_path(tasklet, leaving, state.add_access("out"), src_conn="y", memlet=Memlet("out[i, j]"))
    own, out = [packed(Tracer, weight=at + 1, q=numbers(4, dtype="f4") + at) for at in range(3)], np.zeros((3, 4), "f4")
    return (
        graph,
        {"air": packed(Air, tracers=addresses(own), active=2), "out": out, "M": 3, "N": 4},
        [out, lambda: len(own)],
    )


def points(count):
    made = np.zeros(count, np.dtype(Point.as_ctypes()))
    made["x"], made["y"], made["z"] = numbers(count), numbers(count)[::-1] / 2, numbers(count) + 5
    return made


@case
def array_of_structs():
    @dace.program
    def turn(A: Point[N], B: Point[N], lengths: dace.float32[N]):
        for i in dace.map[0:N]:
            with dace.tasklet:
                a << A[i]
                b = Point(x=a.y, y=-a.x, z=a.z)
                length = a.x * a.x + a.y * a.y
                b >> B[i]
                length >> lengths[i]

    B, lengths = points(5), np.zeros(5, "f4")
    return turn.to_sdfg(), {"A": points(5), "B": B, "lengths": lengths, "N": 5}, [B["x"], B["y"], B["z"], lengths]


@case
def copied_structs():
    @dace.program
    def shift(A: Point[6], B: Point[6]):
        B[1:5] = A[2:6]

    B = points(6)
    return shift.to_sdfg(), {"A": points(6), "B": B}, [B["x"], B["y"], B["z"]]


@case
def resolved_struct():
    Pair = dace.struct("Pair", x=dace.float32, y=dace.float32)
    graph = dace.SDFG("resolved")
    graph.add_array("total", [1], Pair)
    memlet = Memlet("total[0]", wcr="lambda a, b: Pair(x=a.x + b.x, y=max(a.y, b.y))")
    graph.add_state().add_mapped_tasklet(
        "add", {"i": "0:9"}, {}, "p = Pair(x=float(i), y=float(i % 4))", {"p": memlet}, external_edges=True
    )
    total = np.ones(1, np.dtype(Pair.as_ctypes()))
    return graph, {"total": total}, [total["x"], total["y"]]


@case
def structs_with_pointers_in_cpp():
    Row = dace.struct("Row", count=dace.int32, data=(dace.pointer(dace.float32), "count"))
    graph = dace.SDFG("rows")
    for name in "AB":
        graph.add_array(name, [3], Row)
    code = "for (int j = 0; j < a.count; ++j) b->data[j] = a.data[j] + 1;"
    tasklet, *_ = graph.add_state().add_mapped_tasklet(
        "add",
        {"i": "0:3"},
        {"a": Memlet("A[i]")},
        code,
        {"b": Memlet("B[i]")},
        language=dace.Language.CPP,
        external_edges=True,
    )
    tasklet.out_connectors["b"] = dace.pointer(Row)
    rows = [[numbers(size, dtype="f4") for size in (1, 4, 2)] for _ in "AB"]
    A, B = (np.array([(len(row), row.ctypes.data) for row in own], np.dtype(Row.as_ctypes())) for own in rows)
    return graph, {"A": A, "B": B}, [*rows[1], lambda: len(rows)]


@dace.program
def weigh(data: dace.float64[N], weights: Optional[dace.float64[N]]):  # noqa: UP045
    if weights is None:
        data += 1
    else:
        data *= weights


@dace.program
def weigh_twice(data: dace.float64[N], weights: Optional[dace.float64[N]]):  # noqa: UP045
    weigh(data, weights)
    weigh(data, weights)


def weighing(program, weights, **options):
    data = numbers(4)
    return program.to_sdfg(**options), {"data": data, "weights": weights, "N": 4}, [data]


CASES["optional_given"] = lambda: weighing(weigh, numbers(4))
CASES["optional_absent"] = lambda: weighing(weigh, None)
CASES["optional_in_a_call"] = lambda: weighing(weigh_twice, None, simplify=False)


@case
def optional_in_a_tasklet():
    graph = dace.SDFG("tested")
    graph.add_array("A", [2], dace.float64)
    graph.add_array("B", [1], dace.float64)
    graph.arrays["A"].optional = True
    state = graph.add_state()
    tasklet = state.add_tasklet("pick", {"a"}, {"b"}, "b = 7 if a is None else a[1]")
    state.add_edge(state.add_access("A"), None, tasklet, "a", Memlet("A[0:2]"))
    state.add_edge(tasklet, "b", state.add_access("B"), None, Memlet("B[0]"))
    B = np.zeros(1)
    return graph, {"A": None, "B": B}, [B]


def reshaping(declared, given):
    graph = dace.SDFG("positions")
    graph.add_array("A", declared, dace.float64)
    index = ", ".join("ijk"[: len(declared)])
    ranges = {name: f"0:{size}" for name, size in zip("ijk", declared, strict=False)}
    graph.add_state().add_mapped_tasklet(
        "add",
        ranges,
        {"a": Memlet(f"A[{index}]")},
        "b = a + 100 * i",
        {"b": Memlet(f"A[{index}]")},
        external_edges=True,
    )
    return graph, {"A": given}, [given]


CASES["matrix_for_a_vector"] = lambda: reshaping([6], numbers(2, 3))
CASES["vector_for_a_matrix"] = lambda: reshaping([2, 3], numbers(6))
CASES["columns_for_a_vector"] = lambda: reshaping([6], np.asfortranarray(numbers(2, 3)))


def on_vectors(code, memlet="A[i]"):
    graph, vector = dace.SDFG("vectors"), dace.vector(dace.float32, 4)
    graph.add_array("A", [N], vector)
    graph.add_array("B", [N], vector)
    graph.add_transient("T", [N], vector)
    graph.add_scalar("s", dace.float32)
    state = graph.add_state()
    state.add_mapped_tasklet(
        "work",
        {"i": "0:N"},
        {"a": Memlet(memlet), "c": Memlet("s[0]")},
        code,
        {"b": Memlet("T[i]")},
        language=dace.Language.CPP if ";" in code else dace.Language.Python,
        external_edges=True,
    )
    state = graph.add_state_after(state)
    state.add_nedge(state.add_access("T"), state.add_access("B"), Memlet("T[1:N] -> [0:N - 1]"))
    B = np.zeros(12, "f4")
    return graph, {"A": numbers(3, 4, dtype="f4"), "B": B, "s": np.float32(2), "N": 3}, [B]


CASES["vectors"] = lambda: on_vectors("b = a * a + c")
CASES["lanes_of_vectors"] = lambda: on_vectors("b[0] = a[3]; b[1] = a[2]; b[2] = c; b[3] = a[0];")
CASES["several_vectors"] = lambda: on_vectors("b = a[0] + a[i]", "A[0:N]")


@case
def vectors_between_tasklets():
    graph, pair = dace.SDFG("folded"), dace.vector(dace.float32, 2)
    graph.add_array("A", [2], pair)
    graph.add_array("B", [5], dace.float32)
    state = graph.add_state()
    first, second = (
        state.add_tasklet("first", {"a"}, {"b"}, "b = a * 3"),
        state.add_tasklet("second", {"a"}, {"b": pair}, "b = a + a"),
    )
    third, A, B = state.add_tasklet("third", {"a"}, {"b": pair}, "b = a"), state.add_access("A"), state.add_access("B")
    state.add_edge(A, None, first, "a", Memlet("A[1]"))
    graph.add_scalar("t", pair, transient=True)
    state.add_edge(first, "b", between := state.add_access("t"), None, Memlet("t[0]"))
    state.add_edge(between, None, second, "a", Memlet("t[0]"))
    state.add_edge(second, "b", B, None, Memlet("B[4]", wcr="lambda a, b: a + b"))
    state.add_edge(A, None, third, "a", Memlet("A[0]"))
    state.add_edge(third, "b", B, None, Memlet("B[0]"))
    result = np.ones(5, "f4")
    return graph, {"A": numbers(4, dtype="f4"), "B": result}, [result]


@dace.program
def pick(table: dace.float64["?", 3], row: dace.float64[3], at: dace.int32):
    row += table[at, :]


@case
def unknown_extent():
    row = np.zeros(3)
    return pick.to_sdfg(), {"table": numbers(4, 3), "row": row, "at": 2}, [row]


@case
def unknown_extent_in_a_map():
    graph, row = dace.SDFG("diagonal"), np.zeros(3)
    graph.add_datadesc("table", dace.float64["?", 3])
    graph.add_array("row", [3], dace.float64)
    memlets = {"a": Memlet("table[i + 1, i]")}, "b = a", {"b": Memlet("row[i]")}
    graph.add_state().add_mapped_tasklet("pick", {"i": "0:3"}, *memlets, external_edges=True)
    return graph, {"table": numbers(4, 3), "row": row}, [row]


def one_tasklet(code, inputs, outputs, **arrays):
    """A memlet may come with its connector's type."""
    graph = dace.SDFG("single")
    for name, value in arrays.items():
        graph.add_array(name, value.shape, dace.typeclass(value.dtype.type))
    state = graph.add_state()
    types = (
        {name: each[1] if type(each) is tuple else None for name, each in own.items()} for own in (inputs, outputs)
    )
    tasklet = state.add_tasklet("work", *types, code, dace.Language.CPP if ";" in code else dace.Language.Python)
    for name, each in (inputs | outputs).items():
        access = state.add_access((memlet := Memlet(each[0] if type(each) is tuple else each)).data)
        state.add_edge(*((access, None, tasklet, name) if name in inputs else (tasklet, name, access, None)), memlet)
    return graph, arrays, list(arrays.values())


def optional_in_cpp(given):
    graph, arrays, _ = one_tasklet("b = a ? a[1] : 7;", {"a": "A[0:2]"}, {"b": "B[0]"}, A=numbers(2), B=numbers(1))
    graph.arrays["A"].optional = True
    return graph, arrays | {"A": given}, [arrays["B"]]


CASES["optional_absent_in_cpp"] = lambda: optional_in_cpp(None)
CASES["optional_given_in_cpp"] = lambda: optional_in_cpp(numbers(2))
CASES["tiles_at_a_tasklet"] = lambda: one_tasklet(
    "b = a[0, 1] + 10 * a[1, 0] + 100 * a[1, 1]",
    {"a": "A[1, 1:9:5:2, 2]"},
    {"b": "B[0]"},
    A=numbers(2, 9, 3),
    B=numbers(1),
)
CASES["wider_connector"] = lambda: one_tasklet(
    "b = a + 1",
    {"a": ("A[1]", dace.int32)},
    {"b": ("B[1]", dace.int16)},
    A=numbers(4, dtype="i2"),
    B=numbers(2, dtype="i8"),
)


@case
def tiles_in_copies():
    graph, arrays = dace.SDFG("tiles"), {"A": numbers(9, 11), "B": numbers(4, 6), "C": np.zeros((9, 11))}
    for name, value in arrays.items():
        graph.add_array(name, value.shape, dace.float64)
    state = graph.add_state()
    A, B, C = map(state.add_access, "ABC")
    state.add_nedge(A, B, Memlet("A[1:8:5:2, 2:10:6:3]"))
    state.add_nedge(B, C, Memlet("C[0:7:4:2, 0:8:5:3]"))
    return graph, arrays, list(arrays.values())


def retyped(own, seen):
    @dace.program
    def change(A: own[N, 4], total: seen[1]):
        rows = A[1:]
        B = rows.view(seen)
        B[:] = B * B + B
        total[0] = B[1, 1]

    A, total = (numbers(3, 4) * 9001).astype(own.type), np.zeros(1, seen.type)
    return change.to_sdfg(), {"A": A, "total": total, "N": 3}, [A, total]


CASES["narrower_view"] = lambda: retyped(dace.int32, dace.int16)
CASES["wider_view"] = lambda: retyped(dace.int16, dace.uint32)
CASES["parts_of_complex_numbers"] = lambda: retyped(dace.complex128, dace.float64)
CASES["pairs_as_complex_numbers"] = lambda: retyped(dace.float32, dace.complex64)


def pointing(code):
    graph = dace.SDFG("pointing")
    graph.add_array("A", [8], dace.float64)
    graph.add_array("at", [1], dace.int32)
    graph.add_reference("p", [3], dace.float64)
    state, pointer = graph.add_state(), dace.pointer(dace.float64)
    tasklet = state.add_tasklet(
        "point",
        {"a": pointer, "k": None},
        {"o": pointer},
        code,
        dace.Language.CPP if ";" in code else dace.Language.Python,
    )
    state.add_edge(state.add_access("A"), None, tasklet, "a", Memlet("A[1:8]"))
    state.add_edge(state.add_access("at"), None, tasklet, "k", Memlet("at[0]"))
    state.add_edge(tasklet, "o", state.add_access("p"), "set", Memlet("p[0:3]"))
    graph.add_state_after(state).add_mapped_tasklet(
        "fill", {"i": "0:3"}, {}, "b = 50 + i", {"b": Memlet("p[i]")}, external_edges=True
    )
    A = numbers(8)
    return graph, {"A": A, "at": np.array([2], np.int32)}, [A]


CASES["reference_from_python"] = lambda: pointing("o = a + k + 1")
CASES["reference_from_cpp"] = lambda: pointing("o = &a[2 * k];")


def ours(way, path):
    import sdfgtool

    program = sdfgtool.load(path)
    if way == "write":
        path.with_suffix(".export").write_text(program.optimize().dumps("dace"))
        return lambda **_: None
    if way == "text":
        function = sdfgtool.loads(str(program)).compile()
        # DaCe wants the sizes of unused members too, and the text form drops symbols that nothing uses.
        unused = json.loads(path.read_text())["attributes"].get("symbols", {}).keys() - program.arguments
        return lambda **given: function(**{name: value for name, value in given.items() if name not in unused})
    return (
        program.compile("interpret")
        if way == "interpret"
        else (program.optimize() if way == "optimized" else program).compile()
    )


def perform(task, folder, name):
    try:
        graph, arguments, results = CASES[name]()
        if task == "save":
            graph.name = name
            graph.save(folder / f"{name}.sdfg")
            return
        if task in ("dace", "export"):
            function = dace.SDFG.from_file(folder / f"{name}.{'sdfg' if task == 'dace' else task}").compile()
        else:
            function = ours(task, folder / f"{name}.sdfg")
        function(**arguments)
        np.savez(folder / f"{name}.{task}.npz", *(each() if callable(each) else each for each in results))
    except Exception:
        (folder / f"{name}.{task}.txt").write_text(traceback.format_exc())


def main(tasks, folder, *names):
    warnings.simplefilter("ignore")
    for task in tasks.split(","):
        for name in names or CASES:  # A crash ends only its own case.
            child = get_context("fork").Process(target=perform, args=(task, Path(folder), name))
            child.start()
            child.join()


if __name__ == "__main__":
    main(*sys.argv[1:])
