"""Random loop nests give the same results as GPU code. GPU_PROGRAMS sets how many are tried."""

import os
import random
from contextlib import suppress

import pytest
from optimize.test_random_programs import Tangles
from transforms.test_random_chains import CASES, assert_agree, results

from emulating import Emulated
from marks import mostly_long
from random_nests import Nests, random_step
from sdfgtool.errors import Refused
from sdfgtool.formats import files
from sdfgtool.optimize.optimizer import optimize
from sdfgtool.optimize.target import target_for
from support import parse
from transforming import transformed

FIRST = int(os.environ.get("SEED", 0))
PROGRAMS = int(os.environ.get("GPU_PROGRAMS", 8))
OPENINGS = ("CUDATransform", "GPUTransformMap", "GPUTransformSDFG")
SEQUELS = (
    "CUDAParallelizeNestedMap",
    "GPUThreadBlockMap",
    "GPUTiling",
    "GPUOneBlock",
    "GPURunOnHost",
    "GPULoopReordering",
    "OutLocalStorage",
    "LoopTiling",
)


def by_steps(program, chance):
    with suppress(Refused):
        program = transformed(program, "Parallelize")
    for names in ([chance.choice(OPENINGS)], SEQUELS[:2], SEQUELS, SEQUELS):
        program, _ = random_step(program, chance, tuple(names)) or (program, None)
    return program


@pytest.mark.parametrize("seed", mostly_long(range(FIRST, FIRST + PROGRAMS), max(PROGRAMS - 4, 1)))
def test_gpu_code_keeps_the_results(seed):
    chance = random.Random(seed)
    original, backend = parse(chance.choice([Nests, Tangles])(chance).program()), chance.choice(["cuda", "hip"])
    moved = by_steps(original, chance) if seed % 2 else optimize(original, target_for({}, backend=backend)).program
    print(files.write(moved, "text").decode())
    emulated, expected = Emulated(moved, backend), results(original, CASES)
    assert_agree(results(moved, CASES), expected)
    assert_agree([emulated(**case) for case in CASES], expected)
