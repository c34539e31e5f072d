"""Runs, times and optimizes a program in a child process, which may crash or be stopped while the editor lives on."""

from __future__ import annotations

import ast
import multiprocessing
import re
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from sdfgtool.errors import BadArgument, RunFailed, SdfgError
from sdfgtool.ir.dtypes import DType
from sdfgtool.ir.expr import Ref, names
from sdfgtool.ir.nodes import Program
from sdfgtool.ir.tree import written
from sdfgtool.runtime.arguments import Array, Signature
from sdfgtool.runtime.executable import launcher_for
from sdfgtool.runtime.isolation import in_child

if TYPE_CHECKING:
    from sdfgtool.optimize.optimizer import Optimized
    from sdfgtool.profiling.report import Report

_INTERPRETED_SCALE = 1e-5  # Of seeded data.
_ELEMENTS_SHOWN = 60
_SECONDS_BETWEEN_KILLS = 0.02
_SIZE = re.compile("[0-9]{1,18}")


@dataclass
class Runs:
    """`make_arguments` takes a signature, definitions as `-D` has them, and the scale of seeded data.

    Unless it `seeds` the arrays, they come from a file, with their shapes.
    """

    make_arguments: Callable[[Signature, tuple[str, ...], float], dict[str, Any]]
    definitions: tuple[str, ...] = ()
    backend: str = "cpu"
    emulate: bool = False
    repeat: int = 10
    seeds: bool = True
    _is_stopped: bool = False
    _is_busy: bool = False

    def arguments(self, signature: Signature, given: Mapping[str, str], is_interpreted: bool = False) -> dict[str, Any]:
        """`given` has, by name, what `-D` takes, or an array's content as a list."""
        listed = {name: _array(name, text) for name, text in given.items() if text.lstrip().startswith("[")}
        if scalars := sorted(listed.keys() & signature.scalars.keys()):
            raise BadArgument(f"{scalars[0]} is a scalar, so give a number and not a list")
        extents = names(
            *(extent for array in signature.arrays.values() for extent in array.shape if isinstance(extent, Ref))
        )
        if negative := sorted(name for name in extents & given.keys() if given[name].startswith("-")):
            raise BadArgument(f"{negative[0]} is the length of an array, so it cannot be {given[negative[0]]}")
        shapes = {name: "x".join(map(str, content.shape)) for name, content in listed.items() if self.seeds}
        texts = {name: text for name, text in given.items() if name not in listed} | shapes
        definitions = tuple(f"{name}={text}" for name, text in texts.items())
        scale = _INTERPRETED_SCALE if is_interpreted or self.emulate or self.backend == "interpret" else 1
        arguments = self.make_arguments(signature, definitions, scale)
        for name, content in listed.items():
            array = arguments[name]
            if not self.seeds and content.shape != array.shape:
                raise BadArgument(f"the inputs give {name} the shape {array.shape}, but the list has {content.shape}")
            with np.errstate(all="ignore"):
                held = content.astype(array.dtype)
            if not (np.isfinite(held) if DType[array.dtype.name].is_float else held == content).all():
                raise BadArgument(f"{name} holds {array.dtype}, so it cannot take these values")
            array[...] = held.reshape(array.shape)
        return arguments

    def run(self, program: Program, given: Mapping[str, str]) -> dict[str, Any]:
        signature = Signature(program)
        with self._stoppable():
            arguments, launcher = self.arguments(signature, given), launcher_for(program, self.backend, self.emulate)

            def job() -> list[tuple[str, str]]:
                launcher(arguments)()
                with np.printoptions(threshold=_ELEMENTS_SHOWN, edgeitems=2, linewidth=52):
                    return [(name, str(arguments[name])) for name in signature.arrays if name in signature.written]

            scalars = {name: str(arguments[name]) for name in signature.scalars}
            lost = sorted(written(program.body) & signature.scalars.keys())
            return {
                "results": in_child(job),
                "scalars": scalars,
                "sizes": integers_in(signature, arguments),
                "lost": lost,
            }

    def profile(self, programs: Sequence[Program], given: Mapping[str, str]) -> tuple[list[Report], list[str]]:
        """All get the arguments of the first."""
        from sdfgtool.editor.timings import reports_on  # The editor is to open without waiting for it.

        with self._stoppable():
            arguments = self.arguments(Signature(programs[0]), given)
            return reports_on(programs, arguments, self.backend, self.emulate, self.repeat)

    def optimize(self, program: Program, given: Mapping[str, str]) -> Optimized:
        from sdfgtool.optimize.optimizer import optimize  # Nor for these.
        from sdfgtool.optimize.target import target_for

        integers = {name for name, scalar in Signature(program).scalars.items() if scalar.dtype.is_integer}
        sizes = {name: int(text) for name, text in given.items() if name in integers and _SIZE.fullmatch(text)}
        with self._stoppable():
            return in_child(lambda: optimize(program, target_for(sizes, backend=self.backend)))

    def stop(self) -> None:
        """From another thread. What is still being compiled is ended as soon as it starts."""
        self._is_stopped = True
        while self._is_busy and self._is_stopped:
            for child in multiprocessing.active_children():
                child.kill()
            time.sleep(_SECONDS_BETWEEN_KILLS)

    @contextmanager
    def _stoppable(self) -> Iterator[None]:
        self._is_stopped, self._is_busy = False, True
        try:
            yield
        except RunFailed:
            if self._is_stopped:
                raise SdfgError("stopped") from None
            raise
        finally:
            self._is_busy = False


def integers_in(signature: Signature, arguments: Mapping[str, Any]) -> dict[str, int]:
    scalars = signature.scalars.items()
    return {name: int(arguments[name]) for name, each in scalars if each.dtype.is_integer and not each.opaque}


def _array(name: str, text: str) -> Array:
    try:
        content = np.array(ast.literal_eval(text.strip().title()))  # The title case turns true into True.
    except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
        content = np.array("")
    if content.dtype.kind not in "biuf":
        raise BadArgument(f"give {name} as a list of numbers, such as [1, 2.5, 3], or as a list of equally long lists")
    return content
