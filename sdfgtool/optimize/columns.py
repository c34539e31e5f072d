"""Proposes to take a dimension that many nests share in blocks, outermost."""

from __future__ import annotations

from sdfgtool.optimize.attempts import Attempts
from sdfgtool.optimize.target import Target


def free_columns(attempts: Attempts, target: Target) -> None:
    pass


def block_columns(attempts: Attempts, target: Target) -> None:
    pass
