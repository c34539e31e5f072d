"""Fusions of random nests never change a result. PAIRS sets how many are tried, and SEED which."""

import copy
import os
import warnings
from collections import Counter

import numpy as np
import pytest
from hypothesis import note

from random_nests import with_maps_reversed
from random_pairs import SIZES, Pairs
from random_runs import with_randoms
from sdfgtool.errors import Refused, RunFailed
from sdfgtool.formats import files
from sdfgtool.runtime.executable import launcher_for
from sdfgtool.transforms import fusion
from sdfgtool.transforms.catalog import describe_step
from sdfgtool.transforms.fusion import joining, recomputing, shrinking
from sdfgtool.transforms.recipe import parse_recipe, step_as_json
from sdfgtool.transforms.replayer import replay
from sdfgtool.transforms.step import Context
from support import parse
from transforming import transformed

PAIRS, SEED = int(os.environ.get("PAIRS", 50)), int(os.environ.get("SEED", 0))
STEPS = [describe_step(name) for names in fusion.STEPS.values() for name in names]
OPENINGS = [[], ["LoopToMap :loops"], ["LoopToMap :loops"], ["LoopToMap :loops", "LoopTiling :nests tile_size=2"]]


def inputs(rows, columns):
    generator = np.random.default_rng(0)
    arrays = {name: generator.random((20, 20)) for name in "ABC"}
    return {**arrays, "V": generator.random(20), "out": np.zeros(20), "N": rows, "M": columns}


def outcome(program, case, calls):
    launcher, case = launcher_for(program, "interpret"), copy.deepcopy(case)
    with warnings.catch_warnings(action="error"):
        for _ in range(calls):
            launcher(case)()
    return np.concatenate([case[name].ravel() for name in ("A", "B", "V", "out")])


def valid_cases(program, calls):
    """Those in which the program reads nothing undefined, each with its outcome."""
    for case in (inputs(*sizes) for sizes in SIZES):
        try:
            yield case, outcome(program, case, calls)
        except (RunFailed, Warning):
            continue


def applicable(program, random):
    context = Context(program)
    for description in random.sample(STEPS, len(STEPS)):
        candidates = list(description.step.candidates(context))
        for step in random.sample(candidates, len(candidates)):
            try:
                step.apply(context)
            except Refused:
                continue
            return step_as_json(description, step)
    return None


def check_fusions(random, taken):
    note(text := Pairs(random).program())
    calls = 1 + ("R[" in text)  # What persists shows only in a second call.
    cases = list(valid_cases(parse(text), calls))
    program = transformed(parse(text), *random.choice(OPENINGS))
    for _ in range(3):
        if not (step := applicable(program, random)):
            return
        program = replay(program, parse_recipe([step], "chain")).program
        note(f"{step}\n{files.write(program, 'text').decode()}")
        taken[step["transformation_type"]] += 1
        for version in (program, with_maps_reversed(program)):
            for case, expected in cases:
                assert np.allclose(outcome(version, case, calls), expected, 1e-10, 1e-10), (
                    f"differs at {case['N'], case['M']}"
                )


def run_fusions(count):
    taken = Counter()

    @with_randoms(count, SEED)
    def fusions(random):
        check_fusions(random, taken)

    fusions()
    return taken


def test_fusions_keep_results():
    taken = run_fusions(PAIRS)
    print(dict(taken))
    assert {"MapFusion", "MapReduceFusion", "HorizontalExecutionMerging", "OTFMapFusion", "ShrinkArray"} <= set(taken)


@pytest.mark.long
@pytest.mark.parametrize(
    ("module", "proof", "answer"),
    [(joining, "crossing", ()), (shrinking, "is_covered", True), (recomputing, "is_covered", True)],
    ids=["dependences", "shrinking", "recomputing"],
)
def test_the_fusions_find_fault_without_a_proof(monkeypatch, module, proof, answer):
    monkeypatch.setattr(module, proof, lambda *_, **__: answer)
    with pytest.raises((AssertionError, RunFailed, Warning)):
        run_fusions(1000)
