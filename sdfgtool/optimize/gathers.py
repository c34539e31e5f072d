"""Proposes orders and layouts for nests with indirect subscripts."""

from __future__ import annotations

from sdfgtool.optimize.attempts import Attempts
from sdfgtool.optimize.target import Target


def arrange_gathers(attempts: Attempts, target: Target) -> None:
    pass
