"""DaCe programs with callbacks or MPI, each run by DaCe, by sdfgtool, and by DaCe from sdfgtool's export.

[mpiexec -n 4] python dace_calls.py callbacks|messages, with DaCe and sdfgtool both importable
"""

import copy
import functools
import sys

import dace
import numpy as np
from mpi4py import MPI

import sdfgtool

N, P = dace.symbol("N", dace.int64), dace.symbol("P", dace.int64)
WORLD, REQUEST, LOG = MPI.COMM_WORLD, dace.opaque("MPI_Request"), []


def unparsed(function):
    """DaCe calls back what it cannot read."""
    return functools.partial(function)


@unparsed
def note(*values):
    LOG.append([each.tolist() if isinstance(each, np.ndarray) else each for each in values])


@unparsed
def scaled(a, factor):
    a += 1
    return a * factor


@unparsed
def two_results(x):
    return x + 1, np.full(3, x)


@unparsed
def boxed(x):
    return {"content": x}


@unparsed
def unboxed(box):
    return box["content"] * 2


@dace.program
def calls(A: dace.float64[N], B: dace.float64[3], label: str):
    for i in range(3):
        note("round", 7, A[i], label, None)
    C: dace.float64[N] = scaled(A, 2.0)
    x = dace.float64(0)
    x, B[:] = two_results(A[0])
    box = boxed(x)
    y: dace.float64 = unboxed(box)
    A[:] = C + y
    note(A[1:3], B)


@dace.program
def returns_an_object(A: dace.float64[3]):
    return boxed(A[1])


@dace.program
def exchanges(u: dace.float64[N + 4], v: dace.float64[4, 3], w: dace.float64[3], up: dace.int32, down: dace.int32):
    requests = np.empty((4,), dtype=REQUEST)
    first, second = np.int32(up * 0), np.int32(up * 0 + 1)
    for _ in range(2):
        dace.comm.Isend(u[2:4], up, first, requests[0])
        dace.comm.Isend(u[N : N + 2], down, second, requests[1])
        dace.comm.Irecv(u[N + 2 :], down, first, requests[2])
        dace.comm.Irecv(u[0:2], up, second, requests[3])
        dace.comm.Waitall(requests)
        u[2:-2] = (u[4:] + u[:-4]) / 2
    dace.comm.Scatter(v, w, root=1)
    dace.comm.Allreduce(MPI.IN_PLACE, w, op=MPI.MAX)
    w += u[1:4]
    dace.comm.Gather(w, v, root=0)
    dace.comm.Bcast(v, root=0)
    t = v + up
    dace.comm.Alltoall(t, v)


@dace.program
def blocks(A: dace.int64[4 * P, 6 * P], B: dace.int64[4 * P, 6 * P], x: dace.int64[4 * P], y: dace.int64[4 * P]):
    grid = dace.comm.Cart_create([P, P])
    rows = dace.comm.Cart_create([2 * P, 1])
    first_column = dace.comm.Cart_sub(grid, [True, False], exact_grid=0)
    each_row = dace.comm.Cart_sub(grid, [False, True])
    square = np.zeros((4, 6), dace.int64)
    strip = np.zeros((2, 6 * P), dace.int64)
    piece = np.zeros((4,), dace.int64)
    old = dace.comm.BlockScatter(A, square, grid)
    after = dace.comm.Subarray(B, strip, process_grid=rows)
    square *= 3
    dace.comm.Redistribute(square, old, strip, after)
    dace.comm.BlockGather(strip, B, rows)
    dace.comm.BlockScatter(x, piece, first_column, each_row)
    piece += square[:, 0]
    dace.comm.Allreduce(MPI.IN_PLACE, piece, op=MPI.SUM, grid=each_row)
    dace.comm.BlockGather(piece, y, first_column, each_row)


def nodes():
    """Those that have no spelling in Python."""
    from dace.libraries import comm

    graph, state = dace.SDFG("nodes"), None
    for name, length in {"a": 8, "b": 8, "c": 2, "d": 10, "e": 32}.items():
        graph.add_array(name, [length], dace.float64)
    graph.add_array("k", [7], dace.int32)
    graph.add_array("rows", [4, 4], dace.float64)
    graph.add_array("columns", [4, 4], dace.float64, strides=[1, 4])
    graph.add_scalar("half", dace.int64, transient=True)
    graph.add_transient("request", [1], dace.opaque("MPI_Request"))

    def add(node, inputs, outputs):
        nonlocal state
        state = graph.add_state_after(state) if state else graph.add_state()
        state.add_node(node)
        for connector, text in inputs.items():
            node.add_in_connector(connector)
            state.add_edge(state.add_read((memlet := dace.Memlet(text)).data), None, node, connector, memlet)
        for connector, text in outputs.items():
            node.add_out_connector(connector)
            state.add_edge(node, connector, state.add_write((memlet := dace.Memlet(text)).data), None, memlet)

    add(comm.CommRank("rank"), {}, {"_rank": "k[2]"})
    add(comm.CommSplit("split"), {"_color": "k[0]", "_key": "k[2]"}, {"_newcomm": "half[0]"})
    add(comm.Allreduce("mean", "avg"), {"_inbuffer": "a[0:8:2]", "_comm": "half[0]"}, {"_outbuffer": "b[0:4]"})
    add(comm.CommSize("size"), {"_comm": "half[0]"}, {"_size": "k[3]"})
    add(comm.CommFree("free"), {"_comm": "half[0]"}, {})
    add(comm.Barrier("barrier"), {}, {})
    add(comm.Reduce("least", "MPI_MIN"), {"_inbuffer": "b[0:8]", "_root": "k[1]"}, {"_outbuffer": "b[0:8]"})
    add(comm.ReduceScatter("part", "Product"), {"_inbuffer": "b[0:8]"}, {"_outbuffer": "c[0:2]"})
    add(
        comm.Gatherv("uneven", [2] * 4, [8, 0, 2, 5]),
        {"_inbuffer": "c[0:2]", "_root": "k[1]"},
        {"_outbuffer": "d[0:10]"},
    )
    add(comm.Alltoallv("each", [1] * 4, [1] * 4), {"_inbuffer": "a[0:4]"}, {"_outbuffer": "a[4:8]"})
    (started := comm.Allgather("all")).nonblocking = True
    add(started, {"_inbuffer": "a[0:8]"}, {"_outbuffer": "e[0:32]", "_request": "request[0]"})
    add(comm.Waitall("wait"), {"_request": "request[0]"}, {})
    add(comm.Irecv("block"), {"_src": "k[4]", "_tag": "k[1]"}, {"_buffer": "rows[1:3, 0:3]", "_request": "request[0]"})
    add(comm.Send("columns"), {"_buffer": "columns[0:3, 2:4]", "_dest": "k[4]", "_tag": "k[1]"}, {})
    add(comm.Wait("status"), {"_request": "request[0]"}, {"_stat_source": "k[5]", "_stat_tag": "k[6]"})
    return graph


def cases(kind):
    rank, random = WORLD.rank, np.random.default_rng(WORLD.rank).random
    if kind == "callbacks":
        for program, given in (
            (calls, {"A": random(5), "B": random(3), "label": "né", "N": 5}),
            (returns_an_object, {"A": random(3)}),
        ):
            graph = program.to_sdfg()
            yield graph, given | program.__sdfg_closure__()
        return
    peers = {"up": rank - 1 if rank else MPI.PROC_NULL, "down": rank + 1 if rank < 3 else MPI.PROC_NULL}
    yield exchanges.to_sdfg(), {"u": random(8), "v": random((4, 3)), "w": random(3), "N": 4, **peers}
    whole = {
        name: (100 * random(shape)).astype(int) for name, shape in zip("ABxy", [(8, 12)] * 2 + [8] * 2, strict=True)
    }
    yield blocks.to_sdfg(), {**whole, "P": 2}
    arrays = {name: random(length) for name, length in {"a": 8, "b": 8, "c": 2, "d": 10, "e": 32}.items()}
    yield (
        nodes(),
        {
            **arrays,
            "rows": random((4, 4)),
            "columns": random((4, 4)).T,
            "k": np.array([rank % 2, 3, 0, 0, rank ^ 1, 0, 0], np.int32),
        },
    )


def outcome(function, given):
    given = copy.deepcopy(given)
    LOG.clear()
    returned = function(**given)
    return {name: each for name, each in given.items() if isinstance(each, np.ndarray)}, [returned, *LOG]


def main(kind):
    for graph, given in cases(kind):
        program = sdfgtool.load(graph)
        (exported := program.to_dace()).name = f"{graph.name}_again"
        arrays, others = outcome(dace.sdfg.utils.distributed_compile(graph, WORLD), given)
        contestants = {
            "as read": program.compile(),
            "optimized": sdfgtool.loads(str(program)).optimize().compile(),
            "exported": dace.sdfg.utils.distributed_compile(exported, WORLD),
            "read again": sdfgtool.load(program.to_dace()).compile(),
        }
        for name, function in contestants.items():
            found, logged = outcome(function, given)
            assert logged == others, (graph.name, name, logged, others)
            for each, expected in arrays.items():
                np.testing.assert_allclose(found[each], expected, 1e-12, err_msg=f"{graph.name}, {name}: {each}")
        if WORLD.rank == 0:
            print("same:", graph.name, flush=True)


if __name__ == "__main__":
    main(sys.argv[1])
