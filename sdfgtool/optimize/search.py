"""Lets candidates compete, with each other and with the program as it stands."""

from __future__ import annotations

from collections.abc import Callable, Mapping

from sdfgtool.ir.nodes import Node
from sdfgtool.optimize.attempts import Attempts
from sdfgtool.optimize.target import Target

Candidates = Mapping[str, Callable[[], object]]  # By what `--explain` calls them. Each applies steps to the attempts.


def compete(attempts: Attempts, target: Target, subject: Node | None, candidates: Candidates) -> bool:
    """Whether one has won. Each starts from the present state, and one that breaks down is out."""
    start = attempts.state
    for name, candidate in candidates.items():
        with attempts.trying(name, subject):
            candidate()
        if attempts.state.steps is not start.steps:
            return True
        attempts.state = start
    return False
