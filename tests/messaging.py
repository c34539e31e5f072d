"""Helpers for the tests of MPI, and a program that calls every routine."""

import os
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pytest

MPIEXEC = Path(sys.executable).with_name("mpiexec")
needs_mpi = pytest.mark.skipif(not (find_spec("mpi4py") and MPIEXEC.exists()), reason="needs mpi4py and mpich")

# With P ranks. Each routine leaves its result in a row of `out`, in every other column.
EVERY_ROUTINE = """
def routines(x: float64[P, 4], out: float64[12, 8 * P], facts: int64[6], z: complex128[2], h: float16[3]):
    rank: int32
    ranks: int32
    requests: int64[2, 2]
    half: int64
    line: int64
    lone: float64
    mpi.rank(rank)
    mpi.size(ranks)
    mpi.recv(out[0, 0:2 * P + 4:2], source=(rank - 1) % ranks, tag=7, request=requests[0, 0])
    mpi.recv(lone, source=(rank + 1) % ranks, tag=8, request=requests[0, 1])
    mpi.send(x[:, 1], dest=(rank + 1) % ranks, tag=7, request=requests[1, 0])
    mpi.send(2 * x[0, 0], dest=(rank - 1) % ranks, tag=8, request=requests[1, 1])
    mpi.wait(requests[0, 0], found_source=facts[0], found_tag=facts[1])
    mpi.wait(requests)
    out[1, 0] = lone
    out[2, 0:8:2] = x[0, :]
    mpi.bcast(out[2, 0:8:2], root=ranks - 1)
    mpi.reduce(x[0, :], out[3, 0:8:2], root=0, op="max")
    mpi.allreduce(x[:, 0:2], out[4, 0:4 * P:2], op="sum", request=requests[0, 0])
    mpi.reduce_scatter(x, out[5, 0:8:2], op="min")
    mpi.wait(requests[0, 0])
    mpi.scatter(x, out[6, 0:8:2], root=0)
    mpi.gather(x[0, 0:2], out[7, 0:4 * P:2], root=0)
    mpi.allgather(x[0, :], out[8, 0:8 * P:2])
    mpi.alltoall(x, out[9, 0:8 * P:2])
    mpi.allreduce(z, z, op="prod")
    mpi.bcast(h, root=0)
    mpi.barrier()
    mpi.split(half, color=rank % 2, key=-rank)
    mpi.rank(facts[2], comm=half)
    mpi.allreduce(int64(rank), facts[3], comm=half)
    mpi.free(half)
    mpi.grid(line, dims=[ROWS, P // ROWS], keep=[0, 1])
    mpi.size(facts[4], comm=line)
    mpi.rank(facts[5], comm=line)
    mpi.gatherv(x[0, 0:rank + 1], out[10, 0:8 * P:2], root=0, recv_counts=COUNTS, offsets=OFFSETS)
    mpi.alltoallv(x, out[11, 0:8 * P:2], send_counts=COUNTS, recv_counts=OWN)
"""


def every_routine(ranks):
    words = {"ROWS": 1 + (ranks == 4), "COUNTS": [*range(1, ranks + 1)], "OFFSETS": [*range(0, 4 * ranks, 4)]}
    text = EVERY_ROUTINE.replace("OWN", f"[{', '.join(['rank + 1'] * ranks)}]")
    for word, value in words.items():
        text = text.replace(word, str(value))
    return text


def given_to(rank, ranks):
    x = np.random.default_rng(rank).random((ranks, 4))
    zeros = {"out": np.full((12, 8 * ranks), -1.0), "facts": np.zeros(6, np.int64)}
    return {"x": x, "z": np.array([1j, rank + 1]), "h": np.full(3, rank + 0.5, np.float16), **zeros}


def expected_on(rank, ranks):
    x = np.array([given_to(each, ranks)["x"] for each in range(ranks)])
    start = rank * (rank + 1) // 2
    rows = [
        x[rank - 1, :, 1],
        [2 * x[(rank + 1) % ranks, 0, 0]],
        x[-1, 0],
        x[:, 0].max(axis=0) if rank == 0 else [],
        x[:, :, :2].sum(axis=0),
        x[:, rank].min(axis=0),
        x[0, rank],
        x[:, 0, :2] if rank == 0 else [],
        x[:, 0],
        x[:, rank],
        np.where(np.tri(ranks, 4), x[:, 0], -1) if rank == 0 else [],
        x.reshape(ranks, -1)[:, start : start + rank + 1],
    ]
    out = given_to(rank, ranks)["out"]
    for row, values in zip(out, map(np.ravel, rows), strict=True):
        row[: 2 * len(values) : 2] = values
    half, columns = range(rank % 2, ranks, 2), 2 if ranks == 4 else ranks
    facts = [(rank - 1) % ranks, 7, half[::-1].index(rank), sum(half), columns, rank % columns]
    z = np.array([1j**ranks, np.prod(range(1, ranks + 1))])
    return {"out": out, "facts": np.array(facts), "z": z, "h": np.full(3, 0.5, np.float16)}


def mpiexec(ranks, *words, cwd=None, python=sys.executable, **variables):
    command = [Path(python).with_name("mpiexec"), "-n", ranks, python, *words]
    variables = os.environ | variables
    return subprocess.run([*map(str, command)], capture_output=True, text=True, cwd=cwd, env=variables, timeout=300)
