"""Runs a program in Python, one statement after another."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from threading import Lock
from typing import Any

import numpy as np

from sdfgtool.backends.interface import InterpretingBackend
from sdfgtool.backends.interpret.actions import Actions
from sdfgtool.backends.interpret.lowered import LoweredActions
from sdfgtool.backends.interpret.observer import Observer
from sdfgtool.backends.interpret.values import Values
from sdfgtool.ir.lowered import Lowered
from sdfgtool.ir.nodes import Program


class Interpreter(InterpretingBackend):
    def prepare(self, program: Program, observer: Observer | None = None) -> Callable[[Mapping[str, Any]], None]:
        actions = (
            LoweredActions(program) if isinstance(program, Lowered) else Actions(Values(program, observer), program)
        )
        values, body, one_at_a_time = actions.values, actions.action(program.body), Lock()

        def run(arguments: Mapping[str, Any]) -> None:
            with one_at_a_time, np.errstate(all="ignore"):
                values.start(arguments)
                body()

        return run


BACKEND = Interpreter()
