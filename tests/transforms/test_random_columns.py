"""Whatever region the steps accept gives the same results, also with its blocks in the opposite order."""

import os
import random
from contextlib import suppress
from dataclasses import replace

import pytest
from random_columns import program_text

from sdfgtool.analysis.validation import validate
from sdfgtool.errors import Refused
from sdfgtool.ir.algebra import floor_div, poly
from sdfgtool.ir.nodes import Loop, Sequence
from sdfgtool.ir.tree import every, splice
from sdfgtool.transforms.regions.block_columns import BlockColumns
from sdfgtool.transforms.regions.independence import Region
from sdfgtool.transforms.regions.unswitching import LoopUnswitching
from sdfgtool.transforms.step import Context
from support import assert_same, parse, run, sample

COUNT = int(os.environ.get("REGIONS", "18"))


def backwards(program, loop):
    last = floor_div(poly(loop.stop) - loop.start - 1, loop.step) * loop.step + loop.start
    turned = replace(loop, start=last.expr(), stop=(poly(loop.start) - 1).expr(), step=(-poly(loop.step)).expr())
    return replace(program, body=splice(program.body, loop.id, [turned]))


def is_blocked(seed):
    rng = random.Random(seed)
    program = parse(program_text(rng))
    context = Context(program)
    for _ in range(2):
        with suppress(Refused, IndexError):
            context = rng.choice(LoopUnswitching.candidates(context)).apply(context).context
    for _ in range(4):
        home = rng.choice([context.program.body] * 9 + every(Sequence, context.program.body))
        ends = sorted(rng.choices(range(len(home.children)), k=2)) if rng.random() < 0.5 else (0, -1)
        first, last = (home.children[at] for at in ends) if home.children else (None, None)
        loops = [loop for loop in every(Loop, home) if loop.var in "ij"]
        with suppress(Refused, IndexError):
            step = BlockColumns(rng.choice(loops), first, last, rng.randint(1, 3), rng.random() < 0.5)
            outcome = replace(step, copy=len(loops) % 2 == 1).apply(context)
            break
    else:
        return False
    blocked = outcome.context.program
    assert not validate(blocked).errors
    for size, flag in ((0, 1), (4, 0), (3, 1), (3, 2)):
        inputs = sample(program, N=size, flag=flag)
        version = backwards(blocked, outcome.context.loop(outcome.results["outer"])) if flag != seed % 3 else blocked
        assert_same(run(version, **inputs), run(program, **inputs))
    return True


def test_blocks_keep_the_results():
    assert sum(map(is_blocked, range(COUNT))) > COUNT // 3


@pytest.mark.long
def test_it_fails_with_a_proof_switched_off(monkeypatch):
    monkeypatch.setattr(Region, "_between_loops", lambda self: ())
    with pytest.raises(AssertionError):
        for seed in range(200):
            is_blocked(seed)
