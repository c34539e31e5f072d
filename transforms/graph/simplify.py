"""Runs the passes that are always safe and never make a program slower, until none finds anything."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from itertools import count

from sdfgtool.analysis.forwarding import Forwarder
from sdfgtool.ir.nodes import Program, Tasklet
from sdfgtool.ir.tree import every
from sdfgtool.transforms.graph.consolidate import consolidate_edges
from sdfgtool.transforms.graph.copy_removal import remove_redundant_arrays
from sdfgtool.transforms.graph.counted_loops import recover_counted_loops
from sdfgtool.transforms.graph.dead_code import remove_dead_data, remove_dead_stores
from sdfgtool.transforms.graph.propagation import propagate
from sdfgtool.transforms.graph.structure import straighten
from sdfgtool.transforms.graph.transients import arrays_to_scalars, localize_arrays
from sdfgtool.transforms.step import Context, Outcome, Step, recorded

Pass = Callable[[Program, Counter[str]], Program]  # Returns the very same program if it finds nothing.
Progress = Callable[[int, str], None]  # Is told the round, from 1, and the pass that starts.


@dataclass(frozen=True)
class Simplified:
    """`counts` tells how often each pass applied, and leaves out those that never did."""

    program: Program
    counts: Mapping[str, int]


def _forward_scalars(program: Program, counts: Counter[str]) -> Program:
    if not any(tasklet.target.is_scalar for tasklet in every(Tasklet, program.body)):
        return program
    forwarder = Forwarder(program)
    program = forwarder.run()
    counts["ScalarForwarding"] += forwarder.count
    return program


_PASSES: Mapping[str, Pass] = {
    "fusing states": straighten,
    "finding scalars": arrays_to_scalars,
    "forwarding scalars": _forward_scalars,
    "localizing arrays": localize_arrays,
    "removing redundant arrays": remove_redundant_arrays,
    "removing dead data": remove_dead_data,
    "propagating constants": propagate,
    "removing dead stores": remove_dead_stores,
    "finding counted loops": recover_counted_loops,
}


def simplify(program: Program, progress: Progress | None = None) -> Simplified:
    """The history is left as it is. If nothing applies, the result holds the very same program."""
    counts = Counter[str]()
    settled: dict[str, Program] = {}  # The last program in which each pass found nothing.
    for number in count(1):
        start = program
        for name, run in _PASSES.items():
            if settled.get(name) is not program:
                if progress:
                    progress(number, name)
                settled[name], program = program, run(program, counts)
        if program is start:
            break
    program = consolidate_edges(program, counts)  # It changes only ids, which no other pass looks at.
    return Simplified(program, {name: times for name, times in sorted(counts.items()) if times})


def simplify_and_record(program: Program, progress: Progress | None = None) -> Simplified:
    """The same, with the step added to the program's history as a replay would add it."""
    result = simplify(program, progress)
    step = {"transformation_type": Simplify.__name__, "subgraph": {}, "parameters": {}}
    return replace(result, program=recorded(program, [step], result.program))


@dataclass(frozen=True)
class Simplify(Step):
    """Cleans up the whole program, until nothing is left to do.

    It fuses states, inlines calls, propagates constants and copies, forwards scalar temporaries, and removes dead code,
    dead data and redundant arrays. It is never refused.
    """

    TRUSTS_MAPS = False

    def apply(self, context: Context) -> Outcome:
        program = simplify(context.program).program
        return Outcome(context if program is context.program else Context(program))
