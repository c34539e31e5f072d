"""Proposes where transients lie, and how."""

from __future__ import annotations

from sdfgtool.optimize.attempts import Attempts
from sdfgtool.optimize.target import Target


def place_transients(attempts: Attempts, target: Target) -> None:
    pass
