"""The steps for solvers and index sets are refused or right. SOLVERS sets how many programs are tried."""

import copy
import os
import random
from collections import Counter
from contextlib import suppress
from dataclasses import replace

import numpy as np
import pytest
from random_solvers import CASES, WRITTEN, Solvers

from random_nests import with_maps_reversed
from sdfgtool.analysis.validation import validate
from sdfgtool.errors import Refused
from sdfgtool.ir.nodes import Loop
from sdfgtool.ir.tree import every
from sdfgtool.runtime.executable import launcher_for
from sdfgtool.transforms.affine.accumulate_in_place import AccumulateInPlace
from sdfgtool.transforms.affine.reload_scalar import ReloadScalar
from sdfgtool.transforms.loops import trailing_update
from sdfgtool.transforms.loops.delay_update import DelayUpdate
from sdfgtool.transforms.loops.interior import SplitInterior
from sdfgtool.transforms.loops.join import LoopJoin
from sdfgtool.transforms.loops.residues import StepOverResidues
from sdfgtool.transforms.loops.siblings import Siblings
from sdfgtool.transforms.loops.wrap import SplitAtWrap
from sdfgtool.transforms.step import Context
from support import parse

SOLVERS, SEED = int(os.environ.get("SOLVERS", 40)), int(os.environ.get("SEED", 0))


def results(program):
    launcher, found = launcher_for(program, "interpret"), copy.deepcopy(CASES)
    for case in found:
        launcher(case)()
    return np.concatenate([case[name].ravel() for case in found for name in WRITTEN])


def candidates(context, size):
    for kind in (ReloadScalar, LoopJoin, SplitInterior, SplitAtWrap, StepOverResidues):
        yield from kind.candidates(context)
    yield from (replace(step, size=size) for step in DelayUpdate.candidates(context))
    yield from (AccumulateInPlace(loop, "s") for loop in every(Loop, context.program.body) if loop.var == "k")


def check(texts):
    """How often each kind of step has applied."""
    applied = Counter()
    for number, text in enumerate(texts):
        context = Context(parse(text))
        for step in candidates(context, size=2 + number % 2):
            with suppress(Refused):
                changed, expected = step.apply(context).context.program, results(context.program)
                assert not validate(changed, warnings=False).errors, text
                found = results(with_maps_reversed(changed))
                assert np.allclose(found, expected, 1e-9, 1e-9), f"the result differs after {type(step)}:\n{text}"
                applied[type(step)] += 1
    return applied


def test_the_steps_keep_results():
    solvers = Solvers(random.Random(SEED))
    assert len(check(solvers.program() for _ in range(SOLVERS))) >= 5


@pytest.mark.parametrize(
    ("shape", "owner", "proof"),
    [(Solvers.elimination, trailing_update, "_may_be_delayed"), (Solvers.substitution, Siblings, "require_apart")],
)
def test_the_programs_find_fault_without_a_proof(monkeypatch, shape, owner, proof):
    monkeypatch.setattr(owner, proof, lambda *_: None)
    solvers = Solvers(random.Random(0))
    with pytest.raises(AssertionError, match="differs"):
        check(solvers.program(shape) for _ in range(100))
