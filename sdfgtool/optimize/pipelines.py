"""Proposes to fuse stages of stencils and products."""

from __future__ import annotations

from sdfgtool.optimize.attempts import Attempts
from sdfgtool.optimize.target import Target


def fuse_pipelines(attempts: Attempts, target: Target) -> None:
    pass


def fuse_product_chains(attempts: Attempts, target: Target) -> None:
    pass
