"""Runs, times and optimizes a program in a child process, which may crash or be stopped while the editor lives on."""

from __future__ import annotations

import multiprocessing
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from sdfgtool.analysis.findings import Findings
from sdfgtool.editor.lists import in_type_of, listed_array
from sdfgtool.editor.sizes import require_lengths
from sdfgtool.errors import BadArgument, RunFailed, SdfgError
from sdfgtool.inputs.definitions import parse_definitions
from sdfgtool.inputs.generator import Generator
from sdfgtool.ir.nodes import Operation, Program
from sdfgtool.ir.tree import every
from sdfgtool.runtime.arguments import Array, Layout, Signature
from sdfgtool.runtime.callee import DEBUGGED_SCALE, integers_in, seeded_scale
from sdfgtool.runtime.executable import launcher_for
from sdfgtool.runtime.isolation import in_child

if TYPE_CHECKING:
    from sdfgtool.optimize.optimizer import Optimized
    from sdfgtool.profiling.report import Report

_ELEMENTS_SHOWN = 60
_SECONDS_BETWEEN_KILLS = 0.02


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

    def _definitions(self, signature: Signature, given: Mapping[str, str]) -> tuple[tuple[str, ...], dict[str, Array]]:
        """`given` has, by name, what `-D` takes, or an array's content as a list. Those lists are returned too."""
        listed = {name: listed_array(name, text) for name, text in given.items() if text.lstrip().startswith("[")}
        if scalars := sorted(listed.keys() & signature.scalars.keys()):
            raise BadArgument(f"{scalars[0]} is a scalar, so give a number and not a list")
        shapes = {name: "x".join(map(str, content.shape)) for name, content in listed.items() if self.seeds}
        texts = {name: text for name, text in given.items() if name not in listed} | shapes
        definitions = tuple(f"{name}={text}" for name, text in texts.items())
        require_lengths(signature.program, integers_in(signature, parse_definitions(signature, definitions)[0]))
        return definitions, listed

    def sizes(self, program: Program, given: Mapping[str, str]) -> dict[str, int]:
        """Those that a run would have. Where none can be seeded, just the given ones."""
        signature = Signature(program)
        scalars, shapes = parse_definitions(signature, self._definitions(signature, given)[0])
        with suppress(BadArgument):
            if self.seeds:
                scalars = Generator(signature, scalars, shapes).usual_integers(seeded_scale(self.backend, self.emulate))
        return integers_in(signature, scalars)

    def arguments(self, signature: Signature, given: Mapping[str, str], is_debugged: bool = False) -> dict[str, Any]:
        definitions, listed = self._definitions(signature, given)
        scale = DEBUGGED_SCALE if is_debugged else seeded_scale(self.backend, self.emulate)
        arguments = self.make_arguments(signature, definitions, scale)
        for name, content in listed.items():
            array = arguments[name]
            if not self.seeds and content.shape != array.shape:
                raise BadArgument(f"the inputs give {name} the shape {array.shape}, but the list has {content.shape}")
            if (held := in_type_of(content, array)) is None:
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
            return {
                "results": in_child(job),
                "scalars": scalars,
                "sizes": integers_in(signature, arguments),
                "warnings": [each.message for each in lost_results(program)],
            }

    def profile(
        self, programs: Mapping[str, Program], present: Program, given: Mapping[str, str]
    ) -> tuple[list[Report], list[str]]:
        """All get the arguments of the `present` one, whose sizes the page shows."""
        from sdfgtool.editor.timings import reports_on  # The editor is to open without waiting for it.

        with self._stoppable():
            arguments = self.arguments(Signature(present), given)
            return reports_on(programs, arguments, self.backend, self.emulate, self.repeat)

    def optimize(self, program: Program, given: Mapping[str, str]) -> Optimized:
        from sdfgtool.optimize.optimizer import optimize  # Nor for these.
        from sdfgtool.optimize.target import target_for

        signature = Signature(program)
        scalars, shapes = parse_definitions(signature, self._definitions(signature, given)[0])
        layouts: dict[str, Layout] = {name: (shape, ()) for name, shape in shapes.items()}
        sizes = signature.derive_sizes(integers_in(signature, scalars), layouts)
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


def lost_results(program: Program) -> Findings:
    """The first assignment to each scalar argument, which the caller never sees."""
    found, scalars = Findings(), {name for name in program.arguments if not program.containers[name].shape}
    for node in every(Operation, program.body):
        if (name := node.target.name) in scalars:
            scalars.remove(name)
            found.add(
                f"{name} is a scalar, so what the program assigns to it is no result; use an array", node, "warning"
            )
    return found
