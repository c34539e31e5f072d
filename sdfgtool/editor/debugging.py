"""The debugger's session, with breakpoints by element and answers for the page."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import asdict
from typing import Any

from sdfgtool.debugger.session import Session
from sdfgtool.errors import BadArgument
from sdfgtool.ir.nodes import Program

MOVES = ("step", "next", "finish", "resume")
_VALUE_COLUMNS = 48


class Debugging:
    def __init__(self, program: Program, arguments: Mapping[str, Any]) -> None:
        self.session = Session(program, arguments)
        self._set: dict[tuple[int, str], int] = {}

    def break_at(self, breakpoints: Mapping[int, str]) -> None:
        """Just these, each with its condition or none."""
        for place in self._set.keys() - breakpoints.items():
            self.session.delete(self._set.pop(place))
        for element_id, condition in breakpoints.items() - self._set.keys():
            test = re.sub(r"^if\b", "", condition).strip()
            self._set[element_id, condition] = self.session.break_at(element_id, test or None).number

    def move(self, name: str) -> None:
        if name not in MOVES:
            raise BadArgument(f"the debugger can {', '.join(MOVES)}, not {name}")
        getattr(self.session, name)()

    def report(self, expressions: list[str]) -> dict[str, Any]:
        """The variables that the present element uses come first."""
        stop, operands = self.session.stop, self.session.operands()
        variables = sorted(self.session.variables(), key=lambda each: each.name not in operands)
        return {
            "stop": asdict(stop) | {"isEnd": stop.is_end, "isFinding": stop.is_finding},
            "variables": [asdict(each) | {"isOperand": each.name in operands} for each in variables],
            "values": [[text, self._value(text)] for text in expressions],
        }

    def _value(self, text: str) -> str:
        try:
            return self.session.evaluate(text, _VALUE_COLUMNS)
        except BadArgument as error:
            return str(error)
