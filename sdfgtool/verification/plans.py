"""Which seeded inputs a comparison tries: first those on which steps go wrong, then variations of the fruitful ones."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from itertools import count, cycle
from math import isfinite
from random import Random
from typing import get_args

from sdfgtool.inputs.data import Spread, Style
from sdfgtool.inputs.generator import Generator, Plan
from sdfgtool.inputs.sizes import Aim
from sdfgtool.ir.algebra import poly
from sdfgtool.ir.expr import integer, subexpressions
from sdfgtool.ir.nodes import Loop, Program
from sdfgtool.ir.tree import every, expressions, walk

_PRIMES = (7, 5, 11, 3, 13)
_MOST_ALONE = 6  # Of the sizes that take an awkward value while the others keep theirs.
_MOST_BLOCKS, _LARGEST_BLOCK = 4, 1 << 17
_STYLES = tuple(Style(spread, is_signed) for is_signed in (True, False) for spread in get_args(Spread))


class Plans:
    def __init__(self, generator: Generator, programs: Sequence[Program]) -> None:
        self.generator, self.random = generator, Random(0)
        self.primes = dict(
            zip((name for name in generator.sizes.sizes if name not in generator.sizes.enumerations), cycle(_PRIMES))
        )
        steps = {abs(poly(loop.step).constant or 1) for program in programs for loop in every(Loop, program.body)}
        self.tiles = sorted(steps - {1})
        self.blocks = sorted(set().union(*map(_possible_block_sizes, programs)) - steps)
        limits = [each for each in generator.thresholds if isfinite(each)]
        self.whole = sorted({int(each) + near for each in limits for near in (-1, 0, 1, 2) if each % 1 == 0})
        self.scales = sorted({abs(each) * 2 for each in limits if 0 < abs(each) < 1e12} | {1e-6, 1e-3, 30, 1000})
        self.seeds = count()

    def opening(self) -> Iterator[Plan]:
        primes = self.primes
        yield self._plan(Aim(7, primes))
        yield self._plan(Aim(7, dict(zip(primes, reversed(primes.values()), strict=True)), padding=1))
        for style in _STYLES:
            yield self._plan(Aim(7, primes), style)
        edges = (*(tile + 1 for tile in self.tiles), *(2 * tile for tile in self.tiles[-1:]))
        yield from self._at_sizes((0, 1, 2, 37, *edges))
        for style in _STYLES:
            yield self._plan(self._varied_aim(Aim(7, primes), 1 / 2), self.random.choice((style, None)))

    def larger(self) -> Iterator[Plan]:
        """For code that was blocked or buffered by hand."""
        return self._at_sizes((*(block + 2 for block in self.blocks[:_MOST_BLOCKS]), 300))

    def _at_sizes(self, sizes: Sequence[int]) -> Iterator[Plan]:
        primes = self.primes
        for size in dict.fromkeys(sizes if primes else ()):
            alone = self.random.sample(list(primes), min(len(primes), _MOST_ALONE)) if len(primes) > 1 else []
            for targets in (*(primes | {name: size} for name in alone), dict.fromkeys(primes, size)):
                yield self._plan(Aim(max(size, 2), targets, trips=0))

    def variation(self, plan: Plan, arguments: Collection[str]) -> Plan:
        """With other values for a few, or many, of these arguments."""
        random, signature = self.random, self.generator.signature
        share = random.choice((0.03, 0.1, 0.3, 1))
        data = [name for name in signature.program.arguments if name in arguments]
        chosen = random.sample(data, min(len(data), 1 + int(share * len(data))))
        own = {name: (self._style(), next(self.seeds)) for name in chosen}
        aim = self._varied_aim(plan.aim, random.choice((0, 0.1, 0.5)))
        if random.random() < 1 / 4:
            return replace(
                plan,
                aim=aim,
                seed=next(self.seeds),
                own={name: (style, next(self.seeds)) for name, (style, _) in plan.own.items()},
            )
        return replace(plan, aim=aim, own={**plan.own, **own})

    def _plan(self, aim: Aim, style: Style | None = None) -> Plan:
        return Plan(aim, style, next(self.seeds))

    def _style(self) -> Style:
        random = self.random
        style = random.choice(_STYLES)
        return (
            replace(style, scale=random.choice(self.scales))
            if style.spread == "unit" and random.random() < 0.8
            else style
        )

    def _varied_aim(self, aim: Aim, share: float) -> Aim:
        random, sizes, targets = self.random, self.generator.sizes, dict(aim.targets)
        for name in sizes.sizes:
            if random.random() < share:
                awkward = [each for each in self.whole if each > 0] + [
                    tile * 2 + 1 for tile in (*self.tiles, *self.blocks)
                ]
                targets[name] = random.choice(awkward) if awkward and random.random() < 0.3 else random.randint(1, 16)
        for name in sizes.others:
            if random.random() < share:
                wide = random.getrandbits(random.randint(1, 63)) * random.choice((1, -1))
                targets[name] = random.choices((random.choice(self.whole), random.randint(-4, 9), wide), (5, 4, 1))[0]
        return replace(aim, targets=targets, trips=random.choice((aim.trips, 3, 0) if share else (aim.trips,)))


def _possible_block_sizes(program: Program) -> set[int]:
    """Any integer constant may be the size of a block or a buffer."""
    exprs = [expr for node in walk(program.body) for expr in expressions(node)]
    exprs += [expr for container in program.containers.values() for expr in container.layout_exprs]
    constants = (integer(part) or 0 for expr in exprs for part in subexpressions(expr))
    return {each for each in constants if _PRIMES[-1] <= each <= _LARGEST_BLOCK}
