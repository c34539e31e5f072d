"""Random chains of steps on random nests never change a result. CHAINS sets how many are tried, and SEED which."""

import copy
import os
import warnings

import numpy as np
import pytest
from hypothesis import note

from marks import mostly_long
from random_nests import SIZES, Nests, random_chain, with_maps_reversed
from random_runs import with_randoms
from sdfgtool.analysis.dependences import Dependences
from sdfgtool.formats import files
from sdfgtool.ir.nodes import Loop
from sdfgtool.ir.tree import every
from sdfgtool.runtime.executable import launcher_for
from support import parse
from transforming import transformed

CHAINS, SEED = int(os.environ.get("CHAINS", 40)), int(os.environ.get("SEED", 0))


def inputs(rows, columns):
    generator = np.random.default_rng(0)
    arrays = {name: generator.random((30, 30)) for name in "ABC"} | {name: generator.random(30) for name in "VW"}
    tables = {"H": np.zeros(30, np.int64), "P": generator.integers(0, 4, 30)}
    return {**arrays, **tables, "F": generator.random(30 * columns), "out": np.zeros(1), "N": rows, "M": columns}


CASES = [inputs(*sizes) for sizes in SIZES]
WRITTEN = ("A", "B", "V", "F", "H", "out")


def results(program, cases, backend="interpret"):
    launcher, found = launcher_for(program, backend), copy.deepcopy(cases)
    with warnings.catch_warnings(action="error"):
        for case in found:
            launcher(case)()
    return found


def check_chain(random):
    original = parse(text := Nests(random).program())
    note(text)
    expected = results(original, CASES)
    for program, step in random_chain(original, random):
        note(f"{step}\n{files.write(program, 'text').decode()}")
        has_maps = any(loop.kind != "for" for loop in every(Loop, program.body))
        for version in (program, with_maps_reversed(program))[: 1 + has_maps]:
            assert_agree(results(version, CASES), expected)


def assert_agree(outcomes, expected):
    for found, wanted in zip(outcomes, expected, strict=True):
        for name in WRITTEN:
            assert np.allclose(found[name], wanted[name], 1e-10, 1e-10), f"{name} differs at {found['N'], found['M']}"


def check_compiled_chain(random):
    original = parse(Nests(random).program())
    program = [original, *(program for program, _ in random_chain(original, random))][-1]
    note(files.write(program := transformed(program, "OMPTransform :loops"), "text").decode())
    assert_agree(results(program, CASES, "cpu"), results(original, CASES))


def run_chains(count, check=check_chain):
    @with_randoms(count, SEED)
    def chains(random):
        check(random)

    chains()


@pytest.mark.parametrize("count", mostly_long([CHAINS, 3 * CHAINS]))
def test_chains_of_steps_keep_results(count):
    run_chains(count)


@pytest.mark.parametrize("count", mostly_long([CHAINS, 3 * CHAINS]))
def test_compiled_results_of_chains_agree_with_the_interpreter(count):
    run_chains(count // 10, check_compiled_chain)


def test_the_chains_find_fault_without_the_dependence_check(monkeypatch):
    monkeypatch.setattr(Dependences, "find", lambda *_, **__: iter(()))
    with pytest.raises(AssertionError, match="differs at"):
        run_chains(150)
