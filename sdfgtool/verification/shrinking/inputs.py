"""Ways to make a program's arguments smaller and plainer."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import numpy as np

from sdfgtool.errors import SdfgError
from sdfgtool.inputs.generator import Generator, Plan
from sdfgtool.inputs.sizes import Aim
from sdfgtool.ir.algebra import evaluate
from sdfgtool.ir.nodes import Program
from sdfgtool.runtime.arguments import Signature
from sdfgtool.verification.running import Arguments

_SIZES = (1, 2, 3, 5, 9, 17, 33, 65, 129, 257, 1025)  # Just over the usual tiles.


def elements_in(arguments: Arguments) -> int:
    return sum(np.size(each) for each in arguments.values())


def seeded_smaller(program: Program, arguments: Arguments) -> Iterator[Arguments]:
    """New data, which keeps index arrays and strides valid. The smallest comes first."""
    with suppress(SdfgError):
        generator = Generator(Signature(program, checks_uses=False), {}, {}, is_checked=True)
        for aim in map(Aim, _SIZES):
            values = generator.sizes.solve(aim)
            if generator.bytes(values) > 16 * elements_in(arguments):
                return
            with suppress(SdfgError):
                if elements_in(drawn := generator.draw(Plan(aim), values)) < elements_in(arguments):
                    yield drawn


def with_smaller(name: str, program: Program, arguments: Arguments) -> Iterator[Arguments]:
    """The same data, cut to a smaller value of one integer."""
    container = program.containers[name]
    if container.shape or container.opaque or not container.dtype.is_integer:
        return
    old = int(arguments[name])
    for value in sorted({1, 2, 3, 4, old // 4, old // 2, 3 * old // 4, old - 1}):
        if 0 < value < old:
            yield fitted(program, {**arguments, name: value})


def with_plainer(name: str, program: Program, arguments: Arguments) -> Iterator[Arguments]:
    """Floats that a reader can compute with: 1, 2, 3 and so on, or at least round ones."""
    if not program.containers[name].dtype.is_float:
        return
    old = arguments[name]
    if not isinstance(old, np.ndarray):
        yield {**arguments, name: 2.0}
    elif old.dtype.kind in "fc":
        with np.errstate(all="ignore"):
            for values in (np.arange(1, old.size + 1).reshape(old.shape), np.round(old), np.round(old, 2)):
                (new := old.copy(order="K"))[...] = values
                yield {**arguments, name: new}


def fitted(program: Program, arguments: Arguments) -> dict[str, Any]:
    """Just the program's own, with each array cut to its shape. One that is missing is made up."""
    sizes = {name: int(each) for name, each in arguments.items() if isinstance(each, int | np.integer)}
    found: dict[str, Any] = {}
    for name in program.arguments:
        container = program.containers[name]
        shape = [extent and evaluate(extent, sizes) for extent in container.shape]
        if name not in arguments:
            values = np.random.default_rng(len(found)).integers(1, 10, [max(each or 0, 0) for each in shape])
            found[name] = values.astype(container.dtype.name)
        elif isinstance(old := arguments[name], np.ndarray) and old.ndim == len(shape) > 0:
            found[name] = old[tuple(slice(each and max(each, 0)) for each in shape)].copy(order="K")
        else:
            found[name] = old
    return found
