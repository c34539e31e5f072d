"""Brings the spellings of one algorithm to one form."""

from __future__ import annotations

from sdfgtool.optimize.attempts import Attempts
from sdfgtool.optimize.target import Target


def normalize(attempts: Attempts, target: Target) -> None:
    pass
