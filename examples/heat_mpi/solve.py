"""Solves the heat equation on all ranks, and checks the result against NumPy's: mpiexec -n 4 python solve.py"""

import hashlib
from pathlib import Path

import numpy as np
from mpi4py import MPI

import sdfgtool

ROWS, COLUMNS, ROUNDS = 240, 200, 25
world = MPI.COMM_WORLD
program = sdfgtool.load(Path(__file__).with_name("heat.sdfg.py"))
heat = program.transform("OverlapExchange i", "OverlapExchange k", "StrictFloatingPoint").optimize().compile()

start = np.random.default_rng(0).random((ROWS, COLUMNS))
u, mean = np.pad(np.split(start, world.size)[world.rank], ((1, 1), (0, 0))), np.zeros(1)
heat(u=u, mean=mean, rounds=ROUNDS)
parts = world.gather(u[1:-1])

if world.rank == 0:
    expected = start
    for _ in range(2 * ROUNDS):
        above, below = np.roll(expected, 1, axis=0), np.roll(expected, -1, axis=0)
        expected[:, 1:-1] = 0.2 * ((expected + above + below)[:, 1:-1] + expected[:, :-2] + expected[:, 2:])
    result = np.concatenate(parts)
    np.testing.assert_allclose(result, expected, rtol=1e-12)
    print(f"mean {mean[0]:.12f}, digest {hashlib.sha256(result).hexdigest()[:12]}")
