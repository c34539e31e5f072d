"""Small programs on which a reader of DaCe's files can go wrong, and what DaCe makes of them. It needs DaCe.

python dace_programs.py build|rerun FOLDER [NAME...]

`build` leaves NAME.sdfg, NAME.in.npz and, after two calls, NAME.out.npz. `rerun` does the same two calls of
NAME.export, and leaves NAME.again.npz. NAME.txt says why DaCe could not.
"""

import sys
from functools import partial
from itertools import product
from multiprocessing import get_context
from pathlib import Path

import dace
import numpy as np
from dace import Memlet

NAN, SUM = float("nan"), "lambda a, b: a + b"
Schedule, Lifetime = dace.ScheduleType, dace.AllocationLifetime
PROGRAMS = {}
PATIENCE_S = 60


class Graph(dace.SDFG):
    """States run in turn. `given` gathers the arguments."""

    def begin(self):
        self.given, self.last = {}, None
        return self

    def data(self, **arrays):
        for name, content in arrays.items():
            self.given[name] = value = np.array(content, order="K")
            strides = [stride // value.itemsize for stride in value.strides]
            self.add_array(name, value.shape, dace.typeclass(value.dtype.type), strides=strides)

    def then(self, block=None, **assignments):
        if block is not None:
            self.add_node(block)
        block = self.add_state() if block is None else block
        if self.last is not None:
            self.add_edge(self.last, block, dace.InterstateEdge(assignments=assignments))
        self.last = block
        return block


def program(build, name=None, **options):
    PROGRAMS[name or build.__name__] = partial(build, **options)
    return build


def compute(state, code, outputs, scope=None, language=dace.Language.Python, **inputs):
    memlets = [
        {name: Memlet(each) if type(each) is str else each for name, each in side.items()} for side in (inputs, outputs)
    ]
    tasklet = state.add_tasklet("code", *map(set, memlets), code, language=language)
    for name, memlet in memlets[0].items():
        state.add_memlet_path(state.add_read(memlet.data), *(scope or ())[:1], tasklet, dst_conn=name, memlet=memlet)
    if scope and not inputs:
        state.add_nedge(scope[0], tasklet, Memlet())
    for name, memlet in memlets[1].items():
        state.add_memlet_path(tasklet, *(scope or ())[1:], state.add_write(memlet.data), src_conn=name, memlet=memlet)
    return tasklet


def in_turn(state, **ranges):
    return state.add_map("each", ranges, schedule=Schedule.Sequential)


def copy(state, source, target, memlet):
    state.add_nedge(state.add_read(source), state.add_write(target), Memlet(memlet) if type(memlet) is str else memlet)


def formulas(g, texts, xs, ys, language=dace.Language.Python):
    """Each formula on all pairs of an x and a y."""
    x, y = zip(*product(xs, ys), strict=True)
    g.data(X=x, Y=y, R=np.zeros((len(texts), len(x))))
    for row, text in enumerate(texts):
        state, code = g.then(), text if "out" in text else f"out = {text}" + ";" * (language is dace.Language.CPP)
        compute(state, code, {"out": f"R[{row}, i]"}, in_turn(state, i=f"0:{len(x)}"), language, x="X[i]", y="Y[i]")


EXTREMA = [
    "max(x, y)",
    "min(x, y)",
    "max(0.0, x)",
    "min(x, 1)",
    "max(x, y, 1.0)",
    "min(1.0, x, y)",
    "Max(x, y)",
    "Min(1.0, y + 0.5 if y == y else 0.5)",
]
program(formulas, "extrema", texts=EXTREMA, xs=[NAN, -1.5, 2.5], ys=[NAN, 0.25, 3.0])
program(
    formulas,
    "extrema_in_cpp",
    texts=[*EXTREMA[:-1], "Max(0, y > 0 ? y : 0.5)", "std::max(x, y)"],
    xs=[NAN, -1.5, 2.5],
    ys=[NAN, 0.25, 3.0],
    language=dace.Language.CPP,
)
program(
    formulas,
    "float_divisions",
    texts=["x // y", "py_floor(x, y)", "py_mod(x, y)"],
    xs=[1.0, -7.5],
    ys=[0.1, -2.0, 0.25],
)
program(formulas, "chained_comparisons", texts=["x < y < 2", "x == y == 1", "3 > x > y"], xs=[0, 3], ys=[0, 3, 5])
program(
    formulas,
    "integer_functions",
    texts=[
        "math.sqrt(x)",
        "sqrt(x)",
        "x ** 0.5",
        "math.exp(y)",
        "math.log(x)",
        "pow(x, y)",
        "pow(x, 2) / 2",
        "math.pow(x, y)",
        "math.pow(x, 2) / 2",
        "x ** y",
        "x ** 2 / 2",
        "x ** -1",
        "x ** 0 / 2",
        "floor(x) / 2",
        "ceil(x) / 2",
        "math.ceil(x) / 2",
        "round(x) / 2",
        "ROUND(x) / 2",
        "deg2rad(100 * x)",
        "sgn(0.5 * x) / 2",
        "x * math.pi",
        "math.pi / 2",
        "2 * math.pi * 0.5",
        "abs(y) / 2",
        "fabs(y) / 2",
        "int_ceil(y, x)",
        "int_floor(y, x)",
        "y // x",
        "y % x",
    ],
    xs=[3, 7],
    ys=[-1, 2],
)
program(
    formulas,
    "literals",
    texts=["x + 3000000000", "x < 3000000000", "x + 5000000000", "x - 2147483648", "x + -3000000000"],
    xs=np.int32([-1, 2000000000]),
    ys=[0],
)
program(
    formulas,
    "statements",
    texts=[
        "out: dace.int32 = x",
        "t: dace.float32 = x\nout = t",
        "t = 1\nt = x\nout = t",
        "out = 0\nfor i in range(3):\n    out += i\nout += 10 * i",
    ],
    xs=[2.1, -3.7],
    ys=[0],
)
program(formulas, "ceiling_of_floats", texts=["ceiling(x)"], xs=[2.1], ys=[0])

program(
    formulas,
    "small_integers",
    texts=["x + y", "left_shift(x, 4)", "x ** 2", "bitwise_and(x, 300)", "abs(x)"],
    xs=np.int8([100, -128]),
    ys=np.int8([100]),
)


def resolved(g, wcr, schedule=Schedule.Sequential, target="B[0]"):
    g.data(A=[9.0, NAN, -4.0, 2.0], B=[1.0, 1.0, NAN, 5.0])
    state = g.then()
    compute(state, "out = a", {"out": Memlet(target, wcr=wcr)}, state.add_map("each", {"i": "0:4"}, schedule), a="A[i]")


program(resolved, "maximum_in_turn", wcr="lambda a, b: max(a, b)")
program(resolved, "minimum_with_its_operands_swapped", wcr="lambda a, b: min(b, a)")
program(resolved, "maximum_without_conflicts", wcr="lambda a, b: max(a, b)", schedule=Schedule.Default, target="B[i]")
program(resolved, "maximum_of_more", wcr="lambda a, b: max(a, abs(b))")


@program
def maximum_in_a_copy(g):
    g.data(A=[9.0, NAN, -4.0, 2.0], B=[1.0, 1.0, NAN, 5.0])
    copy(g.then(), "A", "B", Memlet("B[0:4]", wcr="lambda a, b: max(a, b)"))


def reduction(g, rows, wcr, identity, output_wcr=None):
    g.data(A=rows, B=np.full(len(rows), 100.0))
    state = g.then()
    node = state.add_reduce(wcr, [1], identity)
    state.add_nedge(state.add_read("A"), node, Memlet.from_array("A", g.arrays["A"]))
    state.add_nedge(node, state.add_write("B"), Memlet(f"B[0:{len(rows)}]", wcr=output_wcr))


program(
    reduction,
    "reduce_to_nan",
    rows=[[NAN, NAN], [NAN, 2], [-1, -20]],
    wcr="lambda a, b: max(a, b)",
    identity=-1.7976931348623157e308,
)
program(reduction, "reduce_without_identity", rows=[[1.0, 2], [3, 4]], wcr=SUM, identity=None)
program(reduction, "reduce_from_five", rows=[[1.0, 2], [3, 4]], wcr=SUM, identity=5)
program(reduction, "reduce_one_column", rows=[[1.0], [3]], wcr=SUM, identity=None)
program(reduction, "reduce_one_column_from_five", rows=[[1.0], [3]], wcr=SUM, identity=5)
program(reduction, "reduce_with_a_resolved_output", rows=[[1.0, 2], [3, 4]], wcr=SUM, identity=0, output_wcr=SUM)


def product_node(g, kind, wcr=None, **attributes):
    from dace.libraries import blas

    matrix = np.arange(9.0).reshape(3, 3)
    inputs, output = {"Gemv": (("_A", "_x"), "_y"), "Ger": (("_A", "_x", "_y"), "_res")}.get(kind, (("_a", "_b"), "_c"))
    node, state = getattr(blas.nodes if hasattr(blas.nodes, kind) else blas.nodes.ger, kind)("node"), g.then()
    for key, value in attributes.items():
        setattr(node, key, value)
    for at, connector in enumerate((*inputs, output)):
        name = f"V{at}"
        g.data(**{name: (matrix[1] if connector in ("_x", "_y") else matrix) + at})
        whole = Memlet.from_array(name, g.arrays[name], wcr=wcr if connector == output else None)
        if connector == output:
            state.add_edge(node, connector, state.add_write(name), None, whole)
        else:
            state.add_edge(state.add_read(name), None, node, connector, whole)


program(product_node, "product_scaled", kind="MatMul", alpha=2)
program(product_node, "product_with_a_resolved_output", kind="MatMul", wcr=SUM)
program(product_node, "gemm_transposed", kind="Gemm", alpha=2, transB=True)
program(product_node, "gemv_of_a_part", kind="Gemv", n=2, m=2)
program(product_node, "ger_of_a_part", kind="Ger", n=2, m=2, alpha=3)


def consumed(g, seeds_first):
    g.data(number=[90417], total=[0])
    g.add_stream("todo", dace.int64, transient=True)
    state = g.then()
    if seeds_first:
        copy(state, "number", "todo", "todo[0]")
    entry, leave = state.add_consume("work", ("worker", "1"))
    step = state.add_tasklet("step", {"n"}, {"rest", "digit"}, "digit = n % 10\nif n >= 10:\n    rest = n / 10")
    state.add_edge(state.add_read("todo"), None, entry, "IN_stream", Memlet("todo[0]"))
    state.add_edge(entry, "OUT_stream", step, "n", Memlet("todo[0]"))
    state.add_memlet_path(step, leave, state.add_write("todo"), src_conn="rest", memlet=Memlet("todo[0]", dynamic=True))
    total = Memlet("total[0]", wcr=SUM, dynamic=True)
    state.add_memlet_path(step, leave, state.add_write("total"), src_conn="digit", memlet=total)
    if not seeds_first:
        copy(state, "number", "todo", "todo[0]")


program(consumed, "consume_after_the_seed", seeds_first=True)
program(consumed, "consume_before_the_seed", seeds_first=False)


def streamed(g, source, push, target, drain):
    g.data(A=source, B=target)
    g.add_stream("q", dace.float64, transient=True)
    copy(g.then(), "A", "q", Memlet(data="q", subset="0", other_subset=push))
    copy(g.then(), "q", "B", drain)


COLUMNS = np.asfortranarray(np.arange(6.0).reshape(2, 3))
program(streamed, "push_named_by_the_stream", source=[1.0, 2, 3], push=None, target=np.zeros(3), drain="B[0:3]")
program(streamed, "push_columns", source=COLUMNS, push="0:2, 0:3", target=np.zeros(6), drain="B[0:6]")
program(streamed, "push_with_a_step", source=np.arange(6.0), push="1:6:2", target=np.zeros(3), drain="B[0:3]")
program(
    streamed,
    "drain_into_columns",
    source=np.arange(6.0),
    push="0:6",
    target=COLUMNS,
    drain=Memlet(data="q", subset="0", other_subset="0:2, 0:3"),
)


@program
def pop_twice(g):
    g.data(A=[1.0, 2], B=[0.0])
    g.add_stream("q", dace.float64, transient=True)
    copy(g.then(), "A", "q", Memlet(data="q", subset="0", other_subset="0:2"))
    compute(g.then(), "a = s.pop()\nb = s.pop()\nout = 10 * a + b", {"out": "B[0]"}, s=Memlet("q[0]", volume=2))


@program
def stream_as_a_cursor(g):
    g.data(B=np.zeros(6))
    g.add_stream("q", dace.float64, transient=True)
    state = g.then()
    compute(state, "out = i + 1", {"out": Memlet("q[0]", dynamic=True)}, in_turn(state, i="0:4"))
    state.add_nedge(state.sink_nodes()[0], state.add_write("B"), Memlet("B[1]", dynamic=True))


@program
def stream_through_an_array(g):
    g.data(squares=np.zeros(5, np.int64))
    g.add_transient("stage", [4], dace.int64)
    for name in ("inner", "outer"):
        g.add_stream(name, dace.int64, transient=True)
    state = g.then()
    (entry, leave), square = in_turn(state, k="1:6"), state.add_tasklet("square", {}, {"y"}, "y = k * k")
    inner, stage, outer = map(state.add_access, ("inner", "stage", "outer"))
    state.add_nedge(entry, square, Memlet())
    state.add_edge(square, "y", inner, None, Memlet("inner[0]"))
    state.add_nedge(inner, stage, Memlet("stage[0:4]"))
    state.add_memlet_path(stage, leave, outer, memlet=Memlet("outer[0]"))
    state.add_nedge(outer, state.add_write("squares"), Memlet("squares[0:5]"))


def assigning(g, code, language=dace.Language.Python):
    g.data(A=np.arange(10), B=np.zeros(10, np.int64), seen=[0])
    g.then()
    compute(g.then(k="3"), code, {"out": "B[k]"}, None, language, a="A[k]")
    compute(g.then(later="k + 100"), "out = later", {"out": "seen[0]"})


program(assigning, "symbol_assigned", code="k = 5\nout = a + k")
program(assigning, "symbol_updated", code="if a > 0:\n    k += 4\nout = a")
program(assigning, "symbol_hidden", code="out = a\nif a > 0:\n    k: dace.int32 = 5\n    k += 1\n    out = k")
program(assigning, "symbol_assigned_in_cpp", code="out = a + k++;", language=dace.Language.CPP)


@program
def symbol_ends_a_loop(g):
    g.data(B=np.zeros(10, np.int64))
    g.then()
    guard, body, end = g.then(k="0"), g.add_state(), g.add_state()
    g.add_edge(guard, body, dace.InterstateEdge("k < 9"))
    g.add_edge(guard, end, dace.InterstateEdge("k >= 9"))
    g.add_edge(body, guard, dace.InterstateEdge(assignments={"k": "k + 1"}))
    compute(body, "out = k + 1\nk = k + 2", {"out": "B[k]"})


@program
def symbol_assigned_in_a_nested_sdfg(g):
    g.data(B=np.zeros(2, np.int64))
    inner = Graph("inner").begin()
    inner.data(B=np.zeros(2, np.int64))
    inner.add_symbol("k", dace.int64)
    compute(inner.then(), "k += 1\nout = k", {"out": "B[k - 4]"})
    inner.__class__ = dace.SDFG
    g.then()
    state = g.then(k="3")
    state.add_edge(
        state.add_nested_sdfg(
            sdfg=inner,
            inputs={},
            outputs={"B"},
            symbol_mapping={"k": "k"},
            **({"parent": None} if dace.__version__ < "2" else {}),
        ),
        "B",
        state.add_write("B"),
        None,
        Memlet("B[0:2]"),
    )
    compute(g.then(), "out = k", {"out": "B[1]"})


@program
def container_updated_without_a_connector(g):
    g.data(B=[0.0])
    g.add_scalar("t", dace.float64, transient=True)
    compute(g.then(), "out = 1", {"out": "t[0]"})
    compute(g.then(), "t += 2\nout = 0", {"out": "B[0]"})
    copy(g.then(), "t", "B", "B[0]")


def chained(g, wcr):
    g.data(A=[4.5, 2.5, 7.5], C=np.int32([1, 1]), B=np.zeros(3))
    state = g.then()
    outputs = {"c": Memlet("C[0:2]", wcr=wcr, dynamic=True), "first": "B[i]"}
    compute(state, "first = c[1] = n", outputs, in_turn(state, i="0:3"), n="A[i]")


program(chained, "fetch_and_add", wcr=SUM)
program(chained, "exchange", wcr="lambda a, b: b")
program(chained, "chained_assignment", wcr=None)


def counter(g, size="2", **options):
    g.data(B=[0])
    g.add_symbol("N", dace.int64)
    g.given["N"] = 2
    g.add_transient("T", [dace.symbolic.pystr_to_symbolic(size)], dace.int64, **options)
    g.then()
    state = g.then(K="N + 1")
    compute(state, "now = old + 1\nout = now + N", {"now": "T[0]", "out": "B[0]"}, old="T[0]")
    for node in state.data_nodes():
        node.setzero = node.data == "T"


program(counter, "persistent", lifetime=Lifetime.Persistent)
program(counter, "persistent_sized_on_an_edge", size="K", lifetime=Lifetime.Persistent)
program(counter, "persistent_for_each_thread", lifetime=Lifetime.Persistent, storage=dace.StorageType.CPU_ThreadLocal)
program(counter, "global_lifetime", lifetime=Lifetime.Global)


@program
def team_of_three(g):
    g.data(B=np.zeros(4, np.int64))
    state = g.then()
    scope = state.add_map("team", {"who": "0:1"}, Schedule.CPU_Persistent)
    scope[0].map.omp_num_threads = 3
    compute(state, "out = who + 10", {"out": "B[who]"}, scope)


@program
def team_shares_a_map(g):
    g.data(B=np.zeros(4, np.int64))
    state = g.then()
    team, each = state.add_map("team", {"who": "0:3"}, Schedule.CPU_Persistent), state.add_map("each", {"i": "0:4"})
    tasklet = state.add_tasklet("code", {}, {"out"}, "out = i")
    state.add_memlet_path(team[0], each[0], tasklet, memlet=Memlet())
    state.add_memlet_path(
        tasklet, each[1], team[1], state.add_write("B"), src_conn="out", memlet=Memlet("B[i]", wcr=SUM)
    )


def copied(g, source, target, memlet, wcr=None):
    g.data(A=source, B=target)
    name, own, other = memlet
    copy(g.then(), "A", "B", Memlet(data=name, subset=own, other_subset=other, wcr=wcr))


BLOCK, FLAT, ROWS = "0:2, 0:3", "0:6", np.arange(6.0).reshape(2, 3)
for wcr, suffix in ((None, ""), (SUM, "_added")):
    program(copied, f"columns_to_flat{suffix}", source=COLUMNS, target=np.zeros(6), memlet=("A", BLOCK, FLAT), wcr=wcr)
    program(
        copied, f"flat_from_columns{suffix}", source=COLUMNS, target=np.zeros(6), memlet=("B", FLAT, BLOCK), wcr=wcr
    )
    program(
        copied, f"flat_to_columns{suffix}", source=np.arange(6.0), target=COLUMNS, memlet=("A", FLAT, BLOCK), wcr=wcr
    )
    program(
        copied, f"columns_from_flat{suffix}", source=np.arange(6.0), target=COLUMNS, memlet=("B", BLOCK, FLAT), wcr=wcr
    )
CUBE = np.asfortranarray(np.arange(12.0).reshape(2, 3, 2))
program(
    copied,
    "columns_to_columns",
    source=CUBE,
    target=np.zeros((4, 3), order="F"),
    memlet=("A", f"{BLOCK}, 0:2", "0:4, 0:3"),
)
program(copied, "columns_to_rows", source=COLUMNS, target=np.zeros((2, 3)), memlet=("A", BLOCK, BLOCK))
program(
    copied,
    "columns_to_other_columns",
    source=COLUMNS,
    target=np.zeros((3, 2), order="F"),
    memlet=("A", BLOCK, "0:3, 0:2"),
)
program(copied, "flat_to_a_block", source=np.arange(6.0), target=np.zeros((3, 4)), memlet=("A", FLAT, BLOCK))
program(copied, "rows_to_every_other", source=ROWS, target=np.zeros(12), memlet=("A", BLOCK, "0:12:2"))


@program
def init_code(g):
    g.data(B=[0])
    g.append_global_code("static int total;")
    g.append_init_code("total += 100;")
    g.append_exit_code("total = 0;")
    for _ in range(2):
        tasklet = compute(g.then(), "out = ++total + ++__state->calls;", {"out": "B[0]"}, None, dace.Language.CPP)
        tasklet.code_init = dace.properties.CodeBlock("total *= 2; __state->calls = 0;", dace.Language.CPP)
    tasklet.state_fields = ["int calls;"]


def do_while(g, update_first):
    from dace.sdfg.state import ContinueBlock, LoopRegion

    g.data(B=np.zeros(9, np.int64), n=[0])
    g.then()
    loop = g.then(LoopRegion("loop", "k < 3", "k", "k = 0", "k = k + 1", True, update_before_condition=update_first))
    count, skip, rest = loop.add_state(is_start_block=True), ContinueBlock("skip"), loop.add_state()
    loop.add_node(skip)
    compute(count, "out = m + 1", {"out": "n[0]"}, m="n[0]")
    compute(rest, "out = m", {"out": "B[k]"}, m="n[0]")
    loop.add_edge(count, skip, dace.InterstateEdge("n[0] % 2 == 0"))
    loop.add_edge(count, rest, dace.InterstateEdge("n[0] % 2 != 0"))
    g.using_explicit_control_flow = True


program(do_while, "continue_in_a_do_while", update_first=True)
program(do_while, "continue_before_the_test", update_first=False)


def typed(g, content, dtype, is_output=False):
    g.data(A=content, B=np.zeros_like(content))
    tasklet = compute(g.then(), "out = a", {"out": "B[0]"}, a="A[0]")
    (tasklet.out_connectors if is_output else tasklet.in_connectors)["out" if is_output else "a"] = dtype


program(typed, "connector_of_integers_on_floats", content=[2.5, 1.0], dtype=dace.int64)
program(typed, "connector_that_is_narrower", content=[2**32 + 5, 1], dtype=dace.int32)
program(typed, "output_that_is_narrower", content=[-5, 1], dtype=dace.int32, is_output=True)


@program
def transitions(g):
    texts = [
        "ceiling(N / 2)",
        "int_ceil(N, 2)",
        "floor(-N / 2)",
        "-N // 2",
        "-N % 4",
        "Mod(-N, 4)",
        "N / 2",
        "Max(1.5, x)",
        "max(x, 1.5)",
        "N ** 2 / 2",
        "int(x)",
        "float(N) / 2",
    ]
    g.data(R=np.zeros(len(texts)))
    g.add_symbol("N", dace.int64)
    g.add_symbol("x", dace.float64)
    g.given |= {"N": 7, "x": 2.5}
    g.then()
    for at, text in enumerate(texts):
        g.add_symbol(f"v{at}", dace.float64)
        compute(g.then(**{f"v{at}": text}), f"out = v{at}", {"out": f"R[{at}]"})


@program
def ranges(g):
    texts = [
        "ceiling(N / 2)",
        "int_ceil(N, 2)",
        "floor(N / 2)",
        "N // 2",
        "N / 2",
        "9 + (-N) // 2",
        "9 + (-N) % 4",
        "9 + int_floor(-N, 2)",
        "Min(N, 2 ** (N - 5))",
    ]
    g.data(R=np.zeros(len(texts)))
    g.add_symbol("N", dace.int64)
    g.given["N"] = 7
    for at, text in enumerate(texts):
        state = g.then()
        compute(state, "out = 1", {"out": Memlet(f"R[{at}]", wcr=SUM)}, in_turn(state, i=f"0:{text}"))


@program
def subscripts(g):
    g.data(A=np.arange(20.0), R=np.zeros(3), K=[-7])
    for at, text in enumerate(["9 + k // 2", "9 + k % 4", "9 + k / 2"]):
        compute(g.then(), f"out = a[{text}]", {"out": f"R[{at}]"}, a="A[0:20]", k="K[0]")


@program
def unordered_writes(g):
    g.data(B=[0.0], A=[1.0])
    state = g.then()
    late, early = (state.add_tasklet(name, {"a"}, {"out"}, f"out = a + {len(name)}") for name in ("late", "early"))
    for tasklet in (early, late):
        state.add_edge(state.add_read("A"), None, tasklet, "a", Memlet("A[0]"))
        state.add_edge(tasklet, "out", state.add_write("B"), None, Memlet("B[0]"))


@program
def unordered_write_and_read(g):
    g.data(B=[0.0], A=[1.0])
    state = g.then()
    compute(state, "out = 5", {"out": "A[0]"})
    compute(state, "out = b + a", {"out": "B[0]"}, a="A[0]", b="B[0]")


def build(name, folder):
    graph = Graph(name).begin()
    PROGRAMS[name](graph)
    given, graph.__class__ = graph.given, dace.SDFG
    graph.save(str(folder / f"{name}.sdfg"))
    np.savez(folder / f"{name}.in.npz", **given)
    call_twice(folder / f"{name}.sdfg", folder / f"{name}.out.npz")


def rerun(name, folder):
    if (path := folder / f"{name}.export").exists():
        call_twice(path, folder / f"{name}.again.npz")


def call_twice(path, outputs):
    given = np.load(path.with_suffix(".in.npz"))
    values = {name: value.copy(order="K") if value.ndim else value[()] for name, value in given.items()}
    function = dace.SDFG.from_file(str(path)).compile()
    for _ in range(2):
        function(**values)
    np.savez(outputs, **values)


def attempt(task, name, folder):
    try:
        {"build": build, "rerun": rerun}[task](name, folder)
    except Exception as error:
        (folder / f"{name}.txt").write_text(f"{type(error).__name__}: {error}")


def main(task, folder, *names):
    """Each in a process of its own, since DaCe's code may crash, or wait forever for an element of a stream."""
    for name in names or PROGRAMS:
        process = get_context("fork").Process(target=attempt, args=(task, name, Path(folder)))
        process.start()
        process.join(PATIENCE_S)
        process.kill()


if __name__ == "__main__":
    main(*sys.argv[1:])
