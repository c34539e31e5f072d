"""Proposes to lay transients out as the arrays are that they are computed from, or into."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator

from sdfgtool.analysis.distances import distance
from sdfgtool.ir.expr import Ref, names
from sdfgtool.ir.layout import fastest_first
from sdfgtool.ir.nodes import Loop, Program
from sdfgtool.ir.tree import every, mentioned, outermost_loops, owned_by
from sdfgtool.ir.typecheck import Containers
from sdfgtool.optimize.attempts import Attempts
from sdfgtool.optimize.shapes import Placed, has_high_reuse, tasklets
from sdfgtool.transforms.regions.permute_layout import PermuteLayout
from sdfgtool.transforms.storage.transients import transient_matrices


def choose_layouts(attempts: Attempts) -> None:
    """What this is worth shows only once the loops have been turned around, so the beam judges it."""
    for name, dimension in _contiguous_dimensions(attempts.program).items():
        if attempts.apply(PermuteLayout(name, dimension)):
            attempts.remark("the program", f"made dimension {dimension} of {name} contiguous")


def open_layouts(program: Program) -> list[str]:
    """The transients of two or more dimensions, but for those of a proven loop, whose step has laid them out."""
    found = [each.name for each in transient_matrices(program)]
    taken = (
        {name for loop in every(Loop, program.body) if loop.is_scheduled for name in owned_by(loop)} if found else set()
    )
    return [name for name in found if name not in taken]


def _contiguous_dimensions(program: Program) -> dict[str, int]:
    """Where they differ from the present ones. Each transient follows the arguments, or those settled before it."""
    containers, unsettled = program.containers, dict.fromkeys(open_layouts(program))
    nests = [each for each in outermost_loops(program.body) if not mentioned(each).isdisjoint(unsettled)]
    users: dict[str, list[Placed]] = {name: [] for name in unsettled}
    for placed in (
        each for nest in nests if not has_high_reuse(nest, containers) for each in _sweeping(nest, containers)
    ):
        for name in users.keys() & {ref.name for ref in placed.elements}:
            users[name].append(placed)
    settled: dict[str, int] = {}

    def walks(ref: Ref, loops: Iterable[Loop]) -> Iterator[str]:
        """The variables of the loops that go through the array element by element."""
        for loop in loops:
            if ref.name in settled:
                yield from [loop.var] * (not ref.view and loop.var in names(ref.index[settled[ref.name]]))
            elif ref.name not in unsettled:
                yield from [loop.var] * (distance(ref, loop, containers) in (1, -1))

    for name in (*users, *reversed(users)):
        votes = Counter(
            at
            for placed in users[name] * (name not in settled)
            for other in placed.elements
            if len(names(other) & {loop.var for loop in placed.loops}) > 1
            for var in walks(other, placed.loops)
            for own in placed.elements
            for at, index in enumerate(own.index)
            if own.name == name and var in names(index)
        )
        if votes:
            settled[name] = max(fastest_first(containers[name]), key=votes.__getitem__)
    return {name: at for name, at in settled.items() if at != fastest_first(containers[name])[0]}


def _sweeping(nest: Loop, containers: Containers) -> Iterator[Placed]:
    return (each for each in tasklets(nest, containers) if len(each.loops) > 1)
