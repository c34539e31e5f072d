"""Frees the loops that only their workspaces keep sequential."""

from __future__ import annotations

from sdfgtool.analysis.concurrency import concurrency
from sdfgtool.analysis.short_loops import is_short
from sdfgtool.ir.nodes import Loop
from sdfgtool.ir.tree import every, is_innermost
from sdfgtool.optimize.attempts import Attempts
from sdfgtool.transforms.regions.workspace import PrivatizeWorkspace, workspaces


def privatize_workspaces(attempts: Attempts) -> None:
    """From the inside out, since the innermost loop that can own an array needs the smallest copy of it."""
    for loop_id in [loop.id for loop in every(Loop, attempts.program.body) if loop.kind == "for"][::-1]:
        loop, before = attempts.context.loop(loop_id), attempts.state
        if is_innermost(loop) or is_short(loop, attempts.containers):
            continue
        if not (arrays := workspaces(loop, attempts.context)):
            continue
        is_done = all(attempts.apply(PrivatizeWorkspace(attempts.context.loop(loop_id), name)) for name in arrays)
        if is_done and not concurrency(attempts.context.loop(loop_id), attempts.context.dependences).obstacle:
            attempts.remark(
                attempts.nest_of(loop), f"gave each iteration of loop {loop.var} its own {', '.join(arrays)}"
            )
        else:
            attempts.state = before
