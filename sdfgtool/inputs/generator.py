"""Seeded arguments for a user who gives none. All that runs a program takes them from here."""

from __future__ import annotations

import os
import zlib
from bisect import bisect_left
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from math import lcm, prod
from typing import Any

import numpy as np

from sdfgtool.analysis.bounds import footprints
from sdfgtool.analysis.work import work
from sdfgtool.errors import BadArgument, InvalidProgram
from sdfgtool.inputs import data
from sdfgtool.inputs.data import Style
from sdfgtool.inputs.demands import demands_of, highest_of, length_of, lowest_of
from sdfgtool.inputs.habits import habits_of, thresholds
from sdfgtool.inputs.sizes import Aim, Shapes, Sizes
from sdfgtool.ir.algebra import evaluate, evaluate_product, poly
from sdfgtool.ir.layout import known_shape
from sdfgtool.ir.nodes import Container, Loop, Program
from sdfgtool.ir.tree import every
from sdfgtool.runtime.arguments import Array, Layout, Signature, blank

_WORK = 4e9  # Tens of milliseconds of vector code.
_BYTES = 256 << 20
# No powers of two, whose strides would measure cache conflicts.
_LADDER = [
    3,
    4,
    5,
    6,
    8,
    *(digit * 10**power for power in range(8) for digit in (10, 12, 15, 20, 25, 30, 40, 50, 60, 80)),
]


@dataclass(frozen=True)
class Plan:
    """All that decides one set of arguments. Without a `style`, each gets one on which results should stay finite.

    `own` gives single arguments another style and seed.
    """

    aim: Aim
    style: Style | None = None
    seed: int = 0
    own: Mapping[str, tuple[Style, int]] = field(default_factory=dict)


class Generator:
    """`given` scalars and `shapes` are kept. Data also lies around the constants of the programs in `beside`.

    For a call that `is_checked` as it runs, the length of a pointer with unknown subscripts is guessed.
    """

    def __init__(
        self,
        signature: Signature,
        given: Mapping[str, Any],
        shapes: Shapes,
        beside: Sequence[Program] = (),
        is_checked: bool = False,
    ) -> None:
        self.signature, self.given, self.shapes, self.is_checked = signature, given, shapes, is_checked
        # A program gets the same arguments before and after its transformations, so that the times compare.
        self.program = program = _origin(signature.program)
        self.demands, self.habits, self.effort = demands_of(program), habits_of(program), work(program.body)
        self.thresholds = thresholds(*(each.body for each in (program, *beside)))
        integers = {name: int(value) for name, value in given.items() if not signature.scalars[name].dtype.is_float}
        self.sizes = Sizes(program, self.demands, integers, shapes)

    def usual(self, scale: float = 1, seed: int = 0) -> dict[str, Any]:
        """As large as time and memory suggest, times `scale`."""
        return self._usual(scale, lambda own, aim: own.draw(Plan(aim, seed=seed), own.sizes.solve(aim)))

    def usual_integers(self, scale: float = 1) -> dict[str, int]:
        """Those that `usual` gives, without making any array."""
        return self._usual(scale, Generator._fitting_integers)

    def _usual(self, scale: float, make: Callable[[Generator, Aim], dict[str, Any]]) -> dict[str, Any]:
        least = self.sizes.solve(Aim(_LADDER[0]))

        def is_too_large(size: int) -> bool:
            values = self.sizes.solve(Aim(size))
            is_costly = self.work(values) > _WORK * scale or self.bytes(values) > _BYTES * scale
            # An extent such as `2 ** N` wraps around.
            return (
                is_costly
                or self._empty_arrays(values) > self._empty_arrays(least)
                or self.sizes.is_cramped(size, values)
            )

        refusals = []
        for size in self._roundings(_LADDER[max(bisect_left(_LADDER, True, key=is_too_large) - 1, 0)]):
            try:
                return make(self, Aim(size))
            except BadArgument as refusal:
                refusals.append(refusal)
        if self.program is not self.signature.program:  # It may have been edited since its origin.
            own = Signature(replace(self.signature.program, history=None))
            return Generator(own, self.given, self.shapes)._usual(scale, make)
        raise refusals[0]

    def _fitting_integers(self, aim: Aim) -> dict[str, int]:
        integers = self._integers(values := self.sizes.solve(aim))
        self._layouts(integers, values)
        return integers

    def _integers(self, values: Mapping[str, int]) -> dict[str, int]:
        return {name: values[name] for name, each in self.signature.scalars.items() if not each.dtype.is_float}

    def _empty_arrays(self, values: Mapping[str, int]) -> set[str]:
        return {name for name, array in self.signature.arrays.items() if _length(array, values) == 0}

    def _roundings(self, size: int) -> Iterator[int]:
        """Some programs take only multiples of a step, or powers of two."""
        steps = lcm(*(poly(loop.step).constant or 1 for loop in every(Loop, self.program.body)))
        rounded = (
            size,
            max(size - size % steps, min(steps, 1 << 12)),
            1 << size.bit_length() - 1,
            size + 1,
            *_LADDER[:8],
        )
        yield from dict.fromkeys(rounded if self.sizes.sizes else [size])

    def work(self, values: Mapping[str, int]) -> int:
        try:
            return evaluate(self.effort, values) or 0
        except InvalidProgram:
            return 0

    def bytes(self, values: Mapping[str, int]) -> int:
        total, largest = 0, max((values[name] for name in self.sizes.sizes), default=0)
        for name, container in self.program.containers.items():
            length = _length(container, values)
            length = largest if length is None else length  # The program works it out.
            total += 0 if name in self.shapes else length * container.dtype.size
        return total

    def draw(self, plan: Plan, values: Mapping[str, int]) -> dict[str, Any]:
        """`values` are those that `sizes` gives for the plan's aim."""
        signature, integers = self.signature, self._integers(values)
        layouts = self._layouts(integers, values)
        arguments: dict[str, Any] = dict(integers)
        for name in signature.scalars.keys() - integers.keys():
            arguments[name] = self.given[name] if name in self.given else self._content(name, (), plan, values)[()]
        for name, array in signature.arrays.items():
            arguments[name] = blank(array, layouts[name])
            try:
                arguments[name][...] = self._content(name, layouts[name][0], plan, values)
            except MemoryError:
                raise BadArgument(f"there is not enough memory for {name} with the shape {layouts[name][0]}") from None
        return signature.bind(arguments)

    def _layouts(self, integers: Mapping[str, int], values: Mapping[str, int]) -> dict[str, Layout]:
        signature, shapes = self.signature, dict(self.shapes)
        pointers = [name for name in self.sizes.pointers if name not in shapes]
        reached = footprints(signature.accesses, integers) if pointers else {}
        for name in pointers:
            if (length := reached.get(name, 0)) is None and name in self.demands.unmeasured:
                if not self.is_checked:
                    raise BadArgument(
                        f"the file does not tell how large {name} is, and its subscripts depend on data; "
                        f"give --inputs, or -D {name}=LENGTH"
                    )
                length = max(0, values[length_of(name)], *integers.values()) + 1
            shapes[name] = (values[length_of(name)] if length is None else length,)
        try:
            layouts = {name: signature.layout(name, integers, shapes.get(name)) for name in signature.arrays}
        except InvalidProgram as error:
            raise BadArgument(str(error)) from None
        _require_memory({name: prod(layouts[name][0]) * each.dtype.size for name, each in signature.arrays.items()})
        return layouts

    def _content(self, name: str, shape: tuple[int, ...], plan: Plan, values: Mapping[str, int]) -> Array:
        """It does not depend on the other arguments' data."""
        dtype, habits = self.program.containers[name].dtype, self.habits
        style, seed = plan.own.get(name, (plan.style, plan.seed))
        random = np.random.default_rng([seed, zlib.crc32(name.encode())])
        if use := self.demands.index_arrays.get(name):
            low, high = values[lowest_of(name)], values[highest_of(name)]
            return data.indices(random, shape, low, max(low, high), use, name in habits.links)
        if style is None and not shape:
            return np.asarray(0.25 + 0.75 * data.numbers(random, dtype, (), Style("unit", is_signed=False), ()))
        content = data.numbers(random, dtype, shape, style or self._usual_style(name), self.thresholds)
        if style is None and name in habits.factorized and dtype.is_float and shape[1:] and shape[-1] == shape[-2]:
            return data.with_heavy_diagonal(content)
        return content

    def _usual_style(self, name: str) -> Style:
        habits, is_float = self.habits, self.program.containers[name].dtype.is_float
        if name in habits.subscripts or name in habits.endings:
            spread: data.Spread = "unit" if is_float or name not in habits.subscripts else "whole"
            return Style(spread, is_signed=False, has_zeros=name not in habits.endings | habits.divisors)
        is_restrained = name in habits.small or name in habits.positive
        style = Style("unit" if is_restrained else "mixed", is_signed=name not in habits.positive)
        return replace(style, has_zeros=name not in habits.divisors)


def seeded_arguments(
    signature: Signature, given: Mapping[str, Any], shapes: Shapes, scale: float = 1, seed: int = 0
) -> dict[str, Any]:
    return Generator(signature, given, shapes).usual(scale, seed)


def _length(container: Container, values: Mapping[str, int]) -> int | None:
    try:
        shape = known_shape(container)
        return values.get(length_of(container.name)) if shape is None else evaluate_product(shape, values)
    except InvalidProgram:
        return None


def _origin(program: Program) -> Program:
    """Unless its arguments were edited since. An assumption is no edit."""

    def arguments(version: Program) -> list[Container]:
        return [replace(version.containers[name], assumed=None) for name in version.arguments]

    origin = program.history.origin if program.history else program
    return origin if arguments(origin) == arguments(program) else program


def _require_memory(sizes: Mapping[str, int]) -> None:
    """Linux would grant each array on its own, and kill some process once they are filled."""
    present = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    if (needed := sum(sizes.values())) > present:
        raise BadArgument(
            f"there is not enough memory for {max(sizes, key=sizes.__getitem__)} and the other arguments: "
            f"they take {needed >> 20:,} MiB, and this machine has {present >> 20:,}"
        )
