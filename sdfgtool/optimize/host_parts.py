"""Gives the nests that a GPU program leaves on the host the schedules that they would get for the CPU."""

from __future__ import annotations

from dataclasses import replace
from functools import partial

from sdfgtool.backends.gpu.host_parts import HostWork
from sdfgtool.ir.nodes import Loop
from sdfgtool.ir.tree import describe, outermost_loops
from sdfgtool.model.comparison import Model
from sdfgtool.model.machine import this_machine
from sdfgtool.optimize.attempts import Attempts
from sdfgtool.optimize.lanes import place_lanes
from sdfgtool.optimize.scheduling import Scheduler
from sdfgtool.optimize.search import for_large_sizes
from sdfgtool.optimize.target import Target


def schedule_host_parts(attempts: Attempts, target: Target) -> None:
    """The host is taken to be like this computer."""
    statements = HostWork(attempts.program).long_statements(attempts.program.body)
    nests = [nest for each in statements for nest in ([each] if isinstance(each, Loop) else outermost_loops(each))]
    if not nests:
        return
    model = Model(attempts.program, machine := this_machine(), target.sizes) if target.choices.model else None
    on_host = replace(target, machine=machine, model=model, backend="cpu", is_gpu=False)
    scheduler = Scheduler(attempts, on_host)
    for nest in nests:
        attempts.remark(attempts.nest_of(nest), f"left {describe(nest)} to the host's CPU")
        with attempts.trying("scheduling", nest):
            if small := for_large_sizes(attempts, on_host, nest, partial(scheduler.nest_and_lanes, nest)):
                place_lanes(attempts, small[1], small[0])
