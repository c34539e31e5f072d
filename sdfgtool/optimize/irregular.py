"""Proposes schedules for nests with parts that are not affine."""

from __future__ import annotations

from sdfgtool.optimize.attempts import Attempts
from sdfgtool.optimize.target import Target


def split_index_sets(attempts: Attempts, target: Target) -> None:
    pass


def schedule_irregular(attempts: Attempts, target: Target) -> None:
    pass
