"""What `optimize` does for column physics and for gathers."""

import numpy as np

from sdfgtool.ir.expr import ONE
from sdfgtool.ir.nodes import Loop
from sdfgtool.ir.tree import every, outermost_loops
from sdfgtool.optimize.optimizer import optimize
from sdfgtool.optimize.target import Choices, Target
from sdfgtool.transforms.recipe import parse_recipe
from sdfgtool.transforms.replayer import replay
from support import assert_same, parse, run, sample, shown

PHYSICS = """
def f(T: float64[K, N], Q: float64[K, N], out: float64[N], speed: float64[1], K: int32, N: int32, adapts: int32):
    S: float64[K, N]
    rain: float64[N]
    for k in range(1, K + 1):
        for i in range(1, N + 1):
            S[k - 1, i - 1] = exp(T[k - 1, i - 1])
    for c in range(N):
        rain[c] = 0.0
    for k in range(K):
        for c in range(N):
            if Q[k, c] > 0.5:
                excess = Q[k, c] - S[K - 1 - k, c]
            T[k, c] += rain[c]
            if Q[k, c] > 0.5:
                rain[c] += excess
        for c in range(N):
            if adapts:
                speed[0] = T[k, c]
            rain[c] *= speed[0]
    for c in range(1, N):
        out[c] = rain[c] - rain[c - 1]
"""
MESH = """
def f(h: float64[C, K], near: int32[E, 2], far: int32[C, 3]):
    flux: float64[K, E]
    for k in range(K):
        for e in range(E):
            flux[k, e] = h[near[e, 1], k] - h[near[e, 0], k]
    for k in range(K):
        for c in range(C):
            total = 0.0
            for n in range(3):
                if far[c, n] >= 0:
                    total += flux[k, far[c, n]]
            h[c, k] += total
"""
BLOCKS = """
def f(A: float64[B, 90, P], out: float64[B, 90, P], block: int32[B, P], place: int32[B, P]):
    for b in range(B):
        for k in range(90):
            for p in range(P):
                out[b, k, p] = A[block[b, p], k, place[b, p]]
"""


def optimized(program, **sizes):
    result = optimize(program, Target(sizes=sizes, choices=Choices(model=False)))
    assert not result.failures
    steps = result.program.history.steps
    assert shown(replay(program, parse_recipe(list(steps), "test")).program) == shown(result.program)
    return result.program, {step["transformation_type"] for step in steps}


def test_columns_are_freed_and_blocked_as_far_as_they_are_independent():
    result, steps = optimized(program := parse(PHYSICS), K=100, N=100_000)
    assert {"PrivatizeScalar", "LoopUnswitching", "BlockColumns"} <= steps
    blocks, _ = outermost_loops(result.body)
    assert blocks.kind == "map" and "S" in blocks.body.locals and "rain" not in blocks.body.locals
    for adapts in (0, 1):
        inputs = sample(program, K=3, N=131, adapts=adapts)
        assert_same(run(result, **inputs), run(program, **inputs))


def test_columns_that_the_given_flags_tie_together_get_no_blocks():
    assert "BlockColumns" not in optimized(parse(PHYSICS), K=100, N=100_000, adapts=1)[1]


def test_the_levels_of_a_mesh_become_contiguous_and_get_the_lanes():
    (result, _), rng = optimized(program := parse(MESH)), np.random.default_rng(0)
    assert result.containers["flux"].strides[0] == ONE
    assert [loop.stop.name for loop in every(Loop, result.body) if loop.lanes] == ["K", "K"]
    near, far = rng.integers(0, 5, (7, 2), np.int32), rng.integers(-1, 7, (5, 3), np.int32)
    inputs = {"h": rng.random((5, 3)), "near": near, "far": far}
    assert_same(run(result, **inputs), run(program, **inputs))


def test_indices_into_blocks_are_hoisted_out_of_the_levels():
    assert "HoistAddresses" in optimized(parse(BLOCKS))[1]
