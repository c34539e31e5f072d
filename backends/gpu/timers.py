"""Which elements of a GPU program can be timed. Events lie between the kernels, so none can lie inside one.

They are the events of one thread, so none can lie in a loop that the host's threads share either.
"""

from __future__ import annotations

import warnings

from sdfgtool.backends.gpu.lowering import GPU_PASSES
from sdfgtool.backends.lowering.pipeline import lower
from sdfgtool.ir.devices import kernels_in
from sdfgtool.ir.nodes import Loop, Program, While
from sdfgtool.ir.tree import every, walk


def outside_kernels_only(program: Program, timed: tuple[int, ...]) -> tuple[int, ...]:
    with warnings.catch_warnings(action="ignore"):  # Lowering the program with its timers gives them again.
        lowered = lower(program, GPU_PASSES, "place")
    on_device = {node.id for kernel in kernels_in(lowered.body) for node in walk(kernel)}
    loops = (node for node in walk(program.body) if isinstance(node, Loop | While) and node.id in on_device)
    inside = {node.id for loop in loops for node in walk(loop.body)}
    shared = (loop for part in lowered.functions for loop in every(Loop, part.body) if loop.schedule != "sequential")
    in_threads = {node.id for loop in shared for node in walk(loop.body)}
    for place, elements in (("kernels", inside), ("the host's parallel loops", in_threads)):
        if dropped := [f"@{element}" for element in timed if element in elements]:
            listed = ", ".join(dropped[:5]) + ", ..." * (len(dropped) > 5)
            warnings.warn(f"there are no timers inside {place}, so none on {listed}", stacklevel=1)
    return tuple(element for element in timed if element not in inside and element not in in_threads)
