"""Random orders are refused or right, and `optimize` never changes a result. PROGRAMS sets how many are tried."""

import os
import re
from contextlib import suppress
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import note
from transforms.test_random_chains import CASES, WRITTEN, assert_agree, results

from random_nests import Nests, random_step, with_maps_reversed
from random_runs import with_randoms
from sdfgtool.analysis.validation import validate
from sdfgtool.errors import Refused
from sdfgtool.formats import files
from sdfgtool.ir.algebra import direction
from sdfgtool.ir.nodes import Loop
from sdfgtool.ir.tree import every, walk
from sdfgtool.model.machine import usual_cpu
from sdfgtool.optimize.optimizer import optimize
from sdfgtool.optimize.target import Choices, Target
from sdfgtool.transforms.affine import legality
from sdfgtool.transforms.affine.affine_schedule import AffineSchedule
from sdfgtool.transforms.affine.model import Model
from sdfgtool.transforms.schedules.parallelize import Parallelize
from sdfgtool.transforms.step import Context
from support import parse

PROGRAMS, SEED = int(os.environ.get("PROGRAMS", 20)), int(os.environ.get("SEED", 0))
LARGEST_PROGRAM = 80
# Tiles so small that the small test sizes cross their edges.
TINY = Target(
    usual_cpu(threads=1, caches={1: 128, 2: 512 << 10}),
    choices=Choices(tile=4, time_tile=2, row_bytes=32, copies=6, model=False),
)


class Tangles(Nests):
    """Also has what ties the statements of a nest together: scalars and rows that are handed on, and library nodes."""

    def program(self):
        self.rows = 0
        declared = self.random.choice(["", "", "    i: int32\n    j: int32\n    k: int32\n"])
        return super().program().replace("    s = 0.5\n", f"{declared}    s = 0.5\n")

    def loop(self, around, depth):
        header, *body = super().loop(around, depth)
        if depth == 1 or self.random.random() < 0.5:
            return [header, *body]
        self.rows += 1
        var, row, indent = "ijk"[len(around)], f"T{self.rows}", "    " * (len(around) + 2)
        inner, element = "ijk"[len(around) + 1], f"A[{var} + 3, 3]"
        before, operand, after = self.random.choice(
            [
                ([f"u{row} = 0.5 * {element}"], f"u{row}", []),
                ([f"u{row} = {element}"], f"u{row}", [f"V[{var} + 3] = u{row}"]),
                ([f"n{row} = {var} + 4"], f"W[n{row}]", []),
                ([f"{row}: float64[2]", f"{row}[:] = {element}"], f"{row}[1]", []),
                (
                    [f"{row}: float64[4]", f"for {inner} in range(4):", f"    {row}[{inner}] = {element}"],
                    f"{row}[2]",
                    [],
                ),
                ([f"u{row}: float64", f'u{row} = reduce("add", B[{var} + 3, 2:5], initial=0.0)'], f"0.1 * u{row}", []),
                ([], f"A.view(1, [29, 30], [30, 1])[{var} + 3, 2]", []),
            ]
        )
        body = [re.sub(r"(?<=[+*] )[CW]\[[^]]*\]|0\.5(?= \* )", f"min({operand}, 0.5)", line) for line in body]
        return [header, *(indent + line for line in before), *body, *(indent + line for line in after)]


def assert_no_false_promise(program):
    """Running a map backwards would not show that its iterations share a temporary."""
    dependences = Context(program).literal_dependences
    for loop in (loop for loop in every(Loop, program.body) if loop.kind != "for"):
        for found in dependences.find(loop, trust=False):
            assert not found.exact or found.container in loop.reductions, f"{loop.var} is no map: {found}"


def for_random(count, check):
    outcomes = []

    @with_randoms(count, SEED)
    def each(random):
        note(text := random.choice([Nests, Tangles])(random).program())
        original = parse(text)
        outcomes.append(changed := check(original, random))
        if changed:
            note(files.write(changed, "text").decode())
            assert not validate(changed, warnings=False).errors
            assert_no_false_promise(changed)
            expected = results(original, CASES)
            for version in (changed, with_maps_reversed(changed)):
                assert_agree(results(version, CASES), expected)

    each()
    return [outcome for outcome in outcomes if outcome]


def random_order(model, random):
    """One pattern for all units, in which a unit's innermost variable stands in for the loops that it lacks."""
    depth = max(len(unit.loops) for unit in model.units)
    loops = [f"{{{at}}}" for at in random.sample(range(depth), depth)]
    if depth > 1 and random.random() < 0.3:
        loops[-1] = f"{loops[-1]} + {random.choice([1, 2])} * {loops[-2]}"
    if random.random() < 0.15:
        loops[0] = f"-{loops[0]}"
    tiles = [f"({each} + SHIFT) // {random.choice([2, 4])}" for each in loops if random.random() < 0.3]
    if depth > 1 and random.random() < 0.15:
        tiles.append(f"sign({loops[1]} - {loops[0]})")
    if depth > 1 and random.random() < 0.5:
        jammed = loops[-random.choice([2, 2, 3]) : -1]
        loops[-1 - len(jammed) : -1] = (
            *(f"({each}) // 2" for each in jammed),
            *(f"JAM(({each}) % 2)" for each in jammed),
        )
    pattern = [*tiles, *loops]
    pattern.insert(random.choice([0, len(pattern), len(pattern)]), "NUMBER")
    entries = []
    for number, unit in enumerate(model.units):
        variables = [loop.var for loop in unit.loops] + [unit.loops[-1].var] * depth
        text = ", ".join(pattern).format(*variables).replace("NUMBER", str(number))
        text = text.replace("SHIFT", str(random.choice([0, 0, number])))
        entries.append(f"{unit.key}: {text.replace('JAM', 'jam' * (len(unit.loops) == depth))}")
    return "; ".join(entries)


def present_order(model, random):
    """Always legal, with loops that are strip-mined, or stretched so that their units take turns."""
    size, entries = random.choice([2, 3]), []
    form = random.choice(["{0}, {1}", f"{{0}} // {size}, {{0}}, {{1}}", "9 * {0} + {1}"])
    for unit in model.units:
        counters = (f"{direction(loop.step)} * {loop.var}" for loop in unit.loops)
        entries.append(f"{unit.key}: {', '.join(map(form.format, counters, unit.position))}")
    return "; ".join(entries)


def reordered(program, random):
    nest = random.choice(every(Loop, program.body)[:1] * 3 + every(Loop, program.body))
    try:
        order = random.choice([random_order] * 4 + [present_order])(Model(nest, Context(program)), random)
        note(order)
        return AffineSchedule(nest, order).apply(Context(program)).context.program
    except Refused:
        return None


def among_other_steps(program, random):
    """A proof must not outlive the step that makes it false."""
    with suppress(Refused):
        program = Parallelize().apply(Context(program)).context.program
    for _ in range(2):
        program = reordered(program, random) or program
        if sum(1 for _ in walk(program.body)) > LARGEST_PROGRAM:
            break
        program, step = random_step(program, random, ("ExpandTemporary",)) or (program, None)
        note(step)
        assert_no_false_promise(program)
    return program


def test_random_orders_are_refused_or_right():
    assert len(for_random(2 * PROGRAMS, reordered)) > PROGRAMS // 3


def test_the_random_orders_find_fault_without_the_dependences(monkeypatch):
    monkeypatch.setattr(legality, "carried", lambda *_: [])
    with pytest.raises(AssertionError, match=r"differs at|is no map"):
        for_random(60, reordered)


def test_optimized_programs_keep_their_results():
    def without_failures(program, chance):
        result = optimize(program, chance.choice([TINY, TINY, Target()]))
        assert not result.failures
        return result.program

    optimized = for_random(PROGRAMS, without_failures)
    assert any(step["transformation_type"] == "AffineSchedule" for each in optimized for step in each.history.steps)


def test_other_steps_keep_the_promises_of_maps():
    assert for_random(PROGRAMS // 5, among_other_steps)


def test_strict_programs_compile_to_the_same_bits(monkeypatch):
    monkeypatch.setenv("CXXFLAGS", "-DSDFG_PARALLEL_WORK=0")

    def strict(program, _):
        optimized = optimize(program, replace(TINY, strict_fp=True)).program
        for found, wanted in zip(results(optimized, CASES, "cpu"), results(program, CASES), strict=True):
            for name in WRITTEN:
                np.testing.assert_array_equal(found[name], wanted[name], name)
        return optimized

    assert for_random(PROGRAMS // 12, strict)
