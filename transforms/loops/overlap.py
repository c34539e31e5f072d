from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

from sdfgtool.errors import Refused
from sdfgtool.ir.algebra import Poly, maximum, minimum, poly
from sdfgtool.ir.devices import runs_on_gpu
from sdfgtool.ir.draft import Draft
from sdfgtool.ir.expr import ONE, Expr, Ref, Slice, names, refs
from sdfgtool.ir.messages import listed
from sdfgtool.ir.nodes import Loop, Message, Node, Operation, Sequence, Statement
from sdfgtool.ir.spelling import spell
from sdfgtool.ir.tree import (
    describe,
    effects_in,
    escaping_jumps,
    every,
    expressions,
    flatten,
    is_return_target,
    map_bodies,
    only_inner_loop,
    path_to,
    rewrite,
    touched,
    walk,
    written,
)
from sdfgtool.transforms.loops.legality import require_all_iterations
from sdfgtool.transforms.loops.sites import copy_of, over
from sdfgtool.transforms.step import Context, Outcome, Step

Range = tuple[Poly | Expr, Poly | Expr]


@dataclass(frozen=True)
class OverlapExchange(Step):
    """Computes the interior of a stencil while its halos travel, and the edges after the wait for them.

    The nest must follow an `mpi.wait`. Its interior is the iterations that touch nothing that is being received, and
    write nothing that is being sent.
    """

    loop: Loop

    RESULTS = {"interior": "the loop itself", "edges": "the new nests after the wait"}

    def apply(self, context: Context) -> Outcome:
        loop, draft = self.loop, Draft(context.program)
        path = path_to(context.program.body, loop.id)
        at = max(at for at in range(len(path) - 1) if at == 0 or _is_whole_body(path[at - 1], path[at]))
        around = path[at]
        assert isinstance(around, Sequence)
        before, waits, after = _neighbours(flat := flatten(around), loop, context)
        band = _band(loop)
        cuts = _cuts(band, waits)
        for each in band[: max((at + 1 for at, each in enumerate(band) if any(cuts[each.var])), default=0)]:
            _require_any_order(each, context)
        interior: list[Range] = [
            (poly(each.start) + cuts[each.var][0], poly(each.stop) - cuts[each.var][1]) for each in band
        ]
        edges = []
        for depth, each in enumerate(band):
            (first, last), (low, high) = interior[depth], cuts[each.var]
            strips: list[Range] = [(each.start, minimum(first, each.stop))] * bool(low)
            strips += [(maximum(first, last), each.stop)] * bool(high)
            for strip in strips:
                edges.append(copy_of(_nest(band, [*interior[:depth], strip], is_edge=True), draft))
        changed = replace(flat, children=(*before, _nest(band, interior), *waits, *edges, *after))
        body = _replaced(context.program.body, changed)
        return Outcome(Context(draft.finish(body)), {"interior": loop.id}, {"edges": [each.id for each in edges]})


def _is_whole_body(parent: Node, node: Node) -> bool:
    return isinstance(node, Sequence) and (not isinstance(parent, Sequence) or is_return_target(node))


def _replaced(root: Sequence, new: Sequence) -> Sequence:
    def swap(old: Sequence) -> Sequence:
        return new if old.id == new.id else old

    return swap(rewrite(root, lambda node: [swap(node) if isinstance(node, Sequence) else map_bodies(node, swap)]))


def _neighbours(body: Sequence, loop: Loop, context: Context) -> tuple[list[Statement], list[Message], list[Statement]]:
    """What comes before the nest, the last waits among that, and what follows it."""
    at = next(at for at, each in enumerate(body.children) if each.id == loop.id)
    before, waits, passed = list(body.children[:at]), list[Message](), list[Statement]()
    while before and (_is_wait(last := before[-1]) or not (waits or effects_in(last) or escaping_jumps(last))):
        if isinstance(node := before.pop(), Message):
            waits.insert(0, node)
        else:
            passed.insert(0, node)
    if not waits:
        raise Refused("it does not follow an mpi.wait")
    if effects_in(loop) or escaping_jumps(loop) or any(map(runs_on_gpu, every(Loop, loop))):
        raise Refused("it has effects or jumps of its own, or runs on the GPU")
    for wait in waits:
        buffers = {ref.name for role in ("sent", "received") for ref in listed(wait, role) if isinstance(ref, Ref)}
        others = (
            expr for role, expr in zip(wait.roles, expressions(wait), strict=True) if role not in ("sent", "received")
        )
        plain = names(*others, *(each for expr in expressions(wait) for ref in refs(expr) for each in ref.index))
        for node, shared in (*((each, plain | buffers) for each in passed), (loop, plain)):
            if clash := shared & (written(node) | written(wait) & touched(node, context.program.containers)):
                raise Refused(f"{describe(node)} uses {min(clash)}, so it must stay behind {describe(wait)}")
    return before + passed, waits, list(body.children[at + 1 :])


def _is_wait(node: Statement) -> bool:
    return isinstance(node, Message) and node.routine == "wait"


def _band(loop: Loop) -> list[Loop]:
    """The loops of its perfect nest that form a box."""
    band: list[Loop] = []
    inner: Loop | None = loop
    while inner and inner.step == ONE and names(*expressions(inner)).isdisjoint(written(loop)):
        band.append(inner)
        inner = only_inner_loop(inner)
    if not band:
        raise Refused("its step is not 1")
    return band


def _require_any_order(loop: Loop, context: Context) -> None:
    require_all_iterations(loop)
    # A map's promise never overrules a proof.
    dependences = context.dependences
    if found := next(dependences.find(loop), None) if loop.kind == "for" else dependences.conflict_in_map(loop):
        raise Refused(f"the iterations of loop {loop.var} must keep their order: {found}")


class _Cut(NamedTuple):
    """So many iterations at one end of a loop may touch a buffer."""

    width: int
    var: str = ""
    is_high: bool = False


def _cuts(band: list[Loop], waits: list[Message]) -> dict[str, list[int]]:
    """For each loop, how many iterations at its low and at its high end must wait."""
    cuts = {each.var: [0, 0] for each in band}
    used = dict.fromkeys(ref for node in walk(band[0]) for expr in expressions(node) for ref in refs(expr))
    stored = dict.fromkeys(each.target for each in every(Operation, band[0]))
    for role, accesses in (("received", used), ("sent", stored)):
        for buffer in (ref for wait in waits for ref in listed(wait, role) if isinstance(ref, Ref)):
            for ref in (each for each in accesses if each.name == buffer.name):
                if not (cut := min(_ways_around(ref, buffer, band), default=None)):
                    raise Refused(f"{spell(ref)} may touch {spell(buffer)}, which is being {role}, in any iteration")
                if cut.width > 0:
                    cuts[cut.var][cut.is_high] = max(cuts[cut.var][cut.is_high], cut.width)
    for each in band:
        if (length := (poly(each.stop) - each.start).constant) is not None and sum(cuts[each.var]) >= length > 0:
            raise Refused(f"each iteration of loop {each.var} touches a buffer that is under way")
    return cuts


def _ways_around(ref: Ref, buffer: Ref, band: list[Loop]) -> Iterator[_Cut]:
    """One dimension in which the two are apart is enough."""
    changing = written(band[0])
    for index, part in zip(ref.index, buffer.index, strict=True) if not (ref.view or buffer.view) else ():
        if isinstance(index, Slice) or (isinstance(part, Slice) and (poly(part.step).constant or 0) < 1):
            continue
        low, end = (poly(part.start), poly(part.stop)) if isinstance(part, Slice) else (poly(part), poly(part) + 1)
        if any(gap.constant is not None and gap.constant >= 0 for gap in (poly(index) - end, low - index - 1)):
            yield _Cut(0)
        for loop in band:
            shift = poly(index) - Ref(loop.var)
            if not names(shift.expr()).isdisjoint(changing):
                continue
            for is_high, width in ((False, end - shift - loop.start), (True, poly(loop.stop) - low + shift)):
                if width.constant is not None:
                    yield _Cut(width.constant, loop.var, is_high)


def _nest(band: list[Loop], ranges: list[Range], is_edge: bool = False) -> Loop:
    """With these ranges for its outer loops. The last of those is the short one of an edge."""
    depth = len(ranges) - 1
    nest = over(band[depth], *ranges[depth])
    nest = replace(nest, lanes=0, schedule="sequential") if is_edge else nest
    for outer, bounds in zip(reversed(band[:depth]), reversed(ranges[:depth]), strict=True):
        nest = replace(over(outer, *bounds), body=replace(outer.body, children=(nest,)))
    return nest
