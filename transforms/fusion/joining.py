"""Runs the bodies of two loops in one, as deep as their ranges agree and their dependences allow."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace

from sdfgtool.analysis.accesses import Access
from sdfgtool.analysis.concurrency import concurrency
from sdfgtool.analysis.dependences import Dependence
from sdfgtool.errors import Refused
from sdfgtool.ir.algebra import poly, trip_count
from sdfgtool.ir.devices import runs_on_gpu
from sdfgtool.ir.draft import Draft
from sdfgtool.ir.expr import Ref, names
from sdfgtool.ir.nodes import Loop, Node, Schedule, Sequence, Source
from sdfgtool.ir.rewriting import renamed, with_counter
from sdfgtool.ir.spelling import spell_all
from sdfgtool.ir.tree import escaping_jumps, expressions, flatten, mentioned, touched, walk, written
from sdfgtool.transforms.fusion.neighbours import Stretch, stretch
from sdfgtool.transforms.loops.interleaving import require_no_shared_outside
from sdfgtool.transforms.loops.legality import classified, loaded_size, require_all_iterations
from sdfgtool.transforms.step import Context

_SCHEDULES: tuple[Schedule, ...] = ("sequential", "vector", "auto", "parallel", "gpu_block", "gpu_device")


@dataclass(frozen=True)
class Fusion:
    """The program's new body, the ids of the fused loops from the outermost on, and what was lost or left undone."""

    body: Sequence
    loops: tuple[int, ...]
    notes: tuple[str, ...]


def ranges_agree(first: Loop, second: Loop) -> bool:
    """Whether they have the same step and length, wherever they start."""
    if poly(first.step) != poly(second.step):
        return False
    return trip_count(first.start, first.stop, first.step) == trip_count(second.start, second.stop, first.step)


def spell_range(loop: Loop) -> str:
    return f"range({spell_all(expressions(loop)[: 2 + (poly(loop.step) != poly(1))])})"


def fuse(context: Context, first: Loop, second: Loop, draft: Draft, depth: int = 0) -> Fusion:
    """Fuses at least the two loops themselves, and at most `depth` levels, unless that is 0. Nothing shrinks here."""
    between = stretch(context, first, second)
    require_fusable(first, second, between, draft)
    before, after = between.cleared(draft.containers)
    loop = joined(first, second, draft)
    alone = between.place.excerpt([loop], draft)
    for dependence in crossing(alone, loop, second, backwards=True):
        if not dependence.commutes:
            raise Refused(
                f"fusing it with loop {second.var} {'would' if dependence.exact else 'might'} reverse a "
                f"dependence: {dependence}"
            )
    loop, notes = _with_kind(loop, first, second, alone)

    inner: tuple[int, ...] = ()
    if depth != 1 and (pair := _inner_pair(loop, second)):
        trial = Draft(draft.finish(alone.program.body))
        try:
            deeper = fuse(alone, *pair, trial, max(depth - 1, 0))
        except Refused as refusal:
            notes += (f"left the inner loops {pair[0].var} and {pair[1].var} apart: {refusal}",)
        else:
            draft.containers, draft.last_id, draft.last_private_id = (
                trial.containers,
                trial.last_id,
                trial.last_private_id,
            )
            loop = replace(loop, body=Context(trial.finish(deeper.body)).loop(loop.id).body)
            inner, notes = deeper.loops, notes + deeper.notes
    return Fusion(between.replaced([*before, loop, *after]), (loop.id, *inner), notes)


def require_fusable(first: Loop, second: Loop, between: Stretch, draft: Draft) -> None:
    """All but the dependences through arrays."""
    if not ranges_agree(first, second):
        raise Refused(f"it runs over {spell_range(first)}, but loop {second.var} over {spell_range(second)}")
    if first.schedule != second.schedule and any(map(runs_on_gpu, (first, second))):
        raise Refused(f"its schedule is {first.schedule}, but that of loop {second.var} is {second.schedule}")
    require_all_iterations(second)
    if jumps := escaping_jumps(first.body):
        raise Refused(f"a {jumps[0].kind} (id {jumps[0].id}) in loop {first.var} would skip the other loop's body too")
    require_no_shared_outside(first, second)
    for loop, other in ((first, second), (second, first)):
        if header := written(loop) & names(*expressions(other)):
            raise Refused(f"loop {loop.var} changes {min(header)}, which the range of loop {other.var} uses")
        if scalars := written(loop) & touched(other, draft.containers) & between.place.live:
            raise Refused(f"loop {loop.var} changes {min(scalars)}, whose value loop {other.var} needs or sets")


def joined(first: Loop, second: Loop, draft: Draft) -> Loop:
    """A plain loop with both bodies, whether or not that means the same. All that is in them keeps its id."""
    var, head, tail = first.var, first.body, second.body
    if var != second.var and var in written(tail) | mentioned(tail):
        var = draft.declare(draft.numbered_name(var), draft.containers[var].dtype)
        head = renamed(head, first.var, var, draft)
    shift = poly(second.start) - first.start
    if shift.terms or draft.containers[var].dtype is not draft.containers[second.var].dtype:
        tail = with_counter(tail, second.var, (shift + Ref(var)).expr(), draft)
        if array := loaded_size(draft):
            raise Refused(f"the size of {array} would depend on the array that a loop takes its start from")
    elif var != second.var:
        tail = renamed(tail, second.var, var, draft)
    body = replace(head, children=head.children + tail.children, locals=head.locals + tail.locals)
    loop = replace(
        first,
        var=var,
        body=body,
        unroll=first.unroll and second.unroll,
        lanes=min(first.lanes, second.lanes),
        source=_earlier(first.source, second.source),
    )
    return replace(loop, kind="for", schedule="sequential", reductions=(), proven=first.proven and second.proven)


def crossing(alone: Context, loop: Loop, second: Loop, backwards: bool, level: int = 0) -> Iterator[Dependence]:
    """From the first body to a later iteration of the second, or `backwards` from the second to one of the first."""
    later = _ids(second.body)

    def among(source: Access, sink: Access) -> bool:
        return (source.node.id in later, sink.node.id in later) == (backwards, not backwards)

    return alone.dependences.find(loop, "=" * level + "<", among, trust=False)


def _ids(node: Node) -> set[int]:
    return {each.id for each in walk(node)}


def _earlier(first: Source | None, second: Source | None) -> Source | None:
    return min(first, second) if first and second and first.file == second.file else first or second


def _with_kind(loop: Loop, first: Loop, second: Loop, alone: Context) -> tuple[Loop, tuple[str, ...]]:
    """Two maps keep their promise if nothing joins different iterations of the two. Anything else is proven anew."""
    if first.kind == second.kind == "for":
        return loop, ()
    loop = replace(loop, schedule=max(first.schedule, second.schedule, key=_SCHEDULES.index))
    reductions = tuple(dict.fromkeys(first.reductions + second.reductions))
    if (
        "for" not in (first.kind, second.kind)
        and not mentioned(first) & mentioned(second) & set(reductions)
        and not any(any(crossing(alone, loop, second, backwards)) for backwards in (False, True))
    ):
        return replace(loop, kind="reduce" if reductions else "map", reductions=reductions), ()
    found = concurrency(loop, alone.dependences, trust=False)
    if found.obstacle and runs_on_gpu(loop):
        raise Refused(f"the fused loop could not run on the GPU: {found.obstacle}")
    return classified(loop, found), (f"loop {loop.var} now runs in order: {found.obstacle}",) * bool(found.obstacle)


def _inner_pair(loop: Loop, second: Loop) -> tuple[Loop, Loop] | None:
    """The last loop of the first body and the first one of the second, if their ranges agree."""
    later = _ids(second.body)
    loops = [child for child in flatten(loop.body).children if isinstance(child, Loop)]
    at = sum(each.id not in later for each in loops)
    return (loops[at - 1], loops[at]) if 0 < at < len(loops) and ranges_agree(loops[at - 1], loops[at]) else None
