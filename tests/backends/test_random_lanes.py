"""Random loops in lanes against the interpreter, with every array next to a page that may not be touched.

`LOOPS=20000 SEED=0 pytest tests/backends/test_random_lanes.py -k agree` is a long run.
"""

import ctypes
import faulthandler
import mmap
import os
import warnings
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from marks import mostly_long
from random_lanes import arguments, program_text
from sdfgtool.backends.interface import compiling_backend
from sdfgtool.backends.interpret.backend import Interpreter
from sdfgtool.backends.lowering import vectorize
from sdfgtool.backends.lowering.simd.masks import Masking
from sdfgtool.backends.lowering.simd.values import Values
from sdfgtool.errors import RunFailed
from sdfgtool.ir.expr import TRUE
from sdfgtool.ir.lowered import Lanes
from sdfgtool.ir.tree import every, written
from sdfgtool.runtime.executable import launcher_for
from sdfgtool.runtime.isolation import in_child
from support import assert_same, parse

LOOPS, SEED = int(os.environ.get("LOOPS", 40)), int(os.environ.get("SEED", 0))
BATCH, LIBC = 40, ctypes.CDLL(None)
MOST_LANES = 16 if "avx512dq" in Path("/proc/cpuinfo").read_text() else 8
LENGTHS = range(3 * MOST_LANES + 1)


def fenced(given, at_end):
    """Each array on a page of its own, at the end or the start, between two pages that are protected."""
    arrays, page = {name: value for name, value in given.items() if isinstance(value, np.ndarray)}, mmap.PAGESIZE
    memory = mmap.mmap(-1, (2 * len(arrays) + 1) * page)
    start, placed = ctypes.addressof(ctypes.c_char.from_buffer(memory)), {}
    for number in range(len(arrays) + 1):
        assert LIBC.mprotect(ctypes.c_void_p(start + 2 * number * page), ctypes.c_size_t(page), 0) == 0
    for number, (name, value) in enumerate(arrays.items()):
        offset = (2 * number + 1) * page + (page - value.nbytes) * (at_end or not value.size)
        placed[name] = np.ndarray(value.shape, value.dtype, memory, offset)
        placed[name][...] = value
    return given | placed


def copied(given):
    return {name: value.copy() if isinstance(value, np.ndarray) else value for name, value in given.items()}


def compare(seeds, lengths=LENGTHS):
    program = parse(program_text(seeds))
    interpret, launch = Interpreter().prepare(program), launcher_for(program, "cpu")
    outputs = [name for name in program.arguments if name in written(program.body)]

    def run_all():
        faulthandler.disable()
        for length in lengths:
            given = arguments(length, seeds[0])
            placements = [fenced(given, at_end) for at_end in (True, False)]
            for seed in seeds:
                interpret(expected := given | {name: given[name].copy() for name in outputs} | {"case": seed})
                for found in placements:
                    for name in outputs:
                        found[name][...] = given[name]
                    launch(found | {"case": seed})()
                    differing = (name for name in outputs if found[name].tobytes() != expected[name].tobytes())
                    try:
                        assert_same(found, {name: expected[name] for name in differing})
                    except AssertionError as error:
                        raise RunFailed(f"seed {seed} at length {length}: {error}") from None

    in_child(run_all)


@pytest.mark.parametrize("part", mostly_long([slice(14), slice(14, None)]))
@pytest.mark.parametrize("first", range(SEED, SEED + LOOPS, BATCH))
def test_lanes_agree_with_the_interpreter(first, part, monkeypatch):
    monkeypatch.setenv("CXXFLAGS", "-O1" if first // BATCH % 8 else "")  # Long runs would mostly compile.
    compare(range(first, first + BATCH)[part])


@pytest.mark.long
@pytest.mark.parametrize("first", range(SEED, SEED + LOOPS, BATCH))
def test_so_do_the_further_versions_that_a_short_program_gets(first, monkeypatch):
    monkeypatch.setenv("CXXFLAGS", "-O1")
    monkeypatch.setattr(vectorize, "is_long", lambda program: False)
    compare(range(first, first + BATCH), LENGTHS[::3])


@pytest.mark.long
def test_so_do_those_of_each_compiler_and_width(compiler, monkeypatch):
    for first, width in ((100, 16), (110, 64)):
        monkeypatch.setenv("CXXFLAGS", f"-DSDFG_VECTOR_BYTES={width} -O1 -Wno-psabi")
        compare(range(first, first + 10), (0, 1, 15, 16, 17, 50))


def test_the_interpreter_runs_the_lowered_loops():
    seeds = range(200, 215)
    lowered = compiling_backend("cpu").lower(program := parse(program_text(seeds)))
    assert sum(len(every(Lanes, each.body)) for each in (lowered, *lowered.functions)) == len(seeds)
    plain, in_lanes = Interpreter().prepare(program), Interpreter().prepare(lowered)
    for seed in seeds:
        for length in (3, 26):
            plain(expected := copied(given := arguments(length) | {"case": seed}))
            with warnings.catch_warnings(action="error"):
                in_lanes(found := copied(given))
            assert_same(found, expected)


def unmasked(method):
    return lambda self, *others: method(self, *others[:-1], replace(others[-1], mask=TRUE, has_lanes=True, touched={}))


@pytest.mark.long
@pytest.mark.parametrize(
    ("owner", "name", "needs"),
    [(Values, "load", "S["), (Values, "uniform", "none[0]"), (Masking, "store", "T["), (Masking, "assign", "break")],
)
def test_it_fails_when_a_mask_is_switched_off(owner, name, needs, monkeypatch):
    method = getattr(owner, name)
    monkeypatch.setenv("CXXFLAGS", "-O0")
    forgetful = unmasked(method) if name != "assign" else lambda self, *others, keeps_old: method(self, *others, False)
    monkeypatch.setattr(owner, name, forgetful)
    with pytest.raises(RunFailed, match=r"seed \d+ at|out of bounds|division"):
        compare([seed for seed in range(1, 200) if needs in program_text([seed])][:6], (3, 9))
