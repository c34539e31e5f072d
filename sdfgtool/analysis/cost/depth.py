"""The longest chain of operations, if all iterations that may run side by side do, and reductions are trees.

Statements run one after the other, and the tasklets of a block as soon as their operands are there.
"""

from __future__ import annotations

from functools import cache

from sdfgtool.analysis.accesses import Frame
from sdfgtool.analysis.cost.formula import ONE, Formula, log2, product, symbol, total
from sdfgtool.analysis.cost.loops import Verdicts
from sdfgtool.analysis.cost.operations import Stage, height, is_counted
from sdfgtool.analysis.cost.points import Image, Nest, distinct, is_tiled, iterations, trips
from sdfgtool.analysis.cost.survey import Survey
from sdfgtool.analysis.cost.tally import Place
from sdfgtool.analysis.cost.translation import is_translatable, translated
from sdfgtool.analysis.extremes import alternatives, bound_over
from sdfgtool.ir.algebra import Poly, ceil_div, direction, poly
from sdfgtool.ir.expr import Expr, Ref, const, names, parts
from sdfgtool.ir.nodes import Block, If, Loop, Node, Tasklet, While
from sdfgtool.ir.spelling import spell
from sdfgtool.ir.tree import children

_MOST_TERMS = 24  # A plain bound says more than a longer formula.
# A place, the counters whose iterations run side by side, and the levels of a reduction's tree.
Link = tuple[Place, frozenset[str], Formula]
Chain = dict[Link, int]


class Depths:
    """An element's depth is what all its runs add to the program's."""

    def __init__(self, survey: Survey, verdicts: Verdicts) -> None:
        self.survey, self.verdicts = survey, verdicts
        self._chains: dict[int, Chain] = {}
        self._bounded: set[int] = set()
        self._chain(survey.program.body, frozenset())

    def of(self, node: Node) -> tuple[Formula, bool]:
        """The depth, and whether it is exact rather than an upper bound."""
        chain = self._chains[node.id]
        is_exact = node.id not in self._bounded and all(_is_regular(place, parallel) for place, parallel, _ in chain)
        rounds = [_rounds(place, side_by_side, is_exact) for place, side_by_side, _ in chain]
        lengths = (levels * length for (_, _, levels), length in chain.items())
        depth = total(times * length for (times, _), length in zip(rounds, lengths, strict=True))
        return depth, is_exact and all(is_tight for _, is_tight in rounds)

    def _chain(self, node: Node, side_by_side: frozenset[str]) -> Chain:
        site, inner = self.survey.sites[node.id], side_by_side
        stages = list(site.stages)
        if isinstance(node, Loop) and site.inner and (kind := self.verdicts.of(node).kind) != "carried":
            frames = site.inner.nest.frames
            inner = side_by_side | {frames[-1].atom if frames else str(site.inner.rounds)}
            if kind == "reduction":
                stages.append(
                    Stage(site.inner, 0, inner, (_length(frames[-1]) if frames else Ref(str(site.inner.rounds)),))
                )
        chains = [self._chain(child, inner) for child in children(node)]
        own = height(node.value) if isinstance(node, Tasklet) else 0
        if isinstance(node, Block):
            own = _critical_path(node)
            chains = [
                chain for chain, each in zip(chains, node.operations, strict=True) if not isinstance(each, Tasklet)
            ]
        elif isinstance(node, If):
            own = max(map(height, node.conditions))
            chains = [{link: max(each.get(link, 0) for each in chains) for chain in chains for link in chain}]
        elif isinstance(node, While) and site.inner:
            stages.append(Stage(site.inner, height(node.condition), frozenset()))
        chain: Chain = {}
        for stage in (Stage(site.place, own, frozenset()), *stages):
            chains.append({(stage.place, side_by_side | stage.side_by_side, ONE): stage.length})
            if stage.folded:
                chains.append({(stage.place, side_by_side | stage.side_by_side, self._levels(stage, node)): 1})
        for link, length in (item for each in chains for item in each.items() if item[1]):
            chain[link] = chain.get(link, 0) + length
        is_bound = not site.certain or site.tally.bounded or any(each.id in self._bounded for each in children(node))
        if is_bound and chain:
            self._bounded.add(node.id)
        self._chains[node.id] = chain
        return chain

    def _levels(self, stage: Stage, node: Node) -> Formula:
        """Where the length of the reduction varies, the longest counts."""
        place, widest = stage.place, [largest(poly(each), stage.place) for each in stage.folded]
        if any(bound is None or poly(bound) != poly(each) for bound, each in zip(widest, stage.folded, strict=True)):
            self._bounded.add(node.id)
        known = [each for each in widest if each is not None and names(each) <= self.survey.scalars.parameters]
        return log2(product(map(translated, known)) if len(known) == len(widest) else place.visits)


def _length(frame: Frame) -> Expr:
    sign = direction(frame.step)
    return ceil_div((poly(frame.stop) - frame.start) * sign, poly(frame.step) * sign).expr()


@cache
def largest(value: Poly, place: Place) -> Expr | None:
    """An upper bound over all visits of the place. It takes one bound from each end of a loop, to stay small."""
    found = bound_over(value, place.nest.frames, upper=True, avoiding=place.counters)
    bounds = [each.expr() for each in alternatives(found, "min")] if found else []
    fixed = [each for each in bounds if is_translatable(each) and names(each).isdisjoint(place.counters)]
    return min(fixed, key=lambda each: (len(names(each)), len(spell(each))), default=None)


@cache
def _is_regular(place: Place, side_by_side: frozenset[str]) -> bool:
    """Whether all iterations that run side by side do the same, so that any of them is the longest."""
    in_order = (trips(frame).symbols for frame in place.nest.frames if frame.atom not in side_by_side)
    is_hidden = place.rounds and side_by_side - place.counters
    return not is_hidden and side_by_side.isdisjoint(names(*place.nest.guards).union(*in_order))


@cache
def _rounds(place: Place, side_by_side: frozenset[str], tight: bool) -> tuple[Formula, bool]:
    """How many visits of the place follow each other, and whether it is not merely a bound."""
    frames, guards = place.nest
    outer = symbol(place.rounds) if place.rounds and place.rounds not in side_by_side else ONE
    if side_by_side.isdisjoint(place.counters) and tight:
        return (iterations(place.nest) * outer if place.rounds else place.visits), True
    in_order = [frame for frame in frames if frame.atom not in side_by_side]
    if tight:
        turns = tuple((poly(Ref(frame.atom)) - frame.start).expr() for frame in in_order)
        if (found := distinct((Image(place.nest, turns),))) is not None and len(found.terms) <= _MOST_TERMS:
            return found * outer, True
    # No parallel loop is taken to be empty, and a loop that depends on one or on a tile is as long as it can be.
    kept: list[Frame] = []
    varying = set(side_by_side)
    for frame in in_order:
        if is_tiled(frame) or not varying.isdisjoint(names(frame.start, frame.stop, frame.step)):
            if (longest := largest(poly(_length(frame)), place)) is None:
                return place.visits, False
            varying.add(frame.atom)
            frame = Frame(frame.atom, const(0), longest, const(1), None)
        kept.append(frame)
    return iterations(
        Nest(tuple(kept), tuple(each for each in guards if names(each).isdisjoint(place.counters if varying else ())))
    ) * outer, False


def _critical_path(block: Block) -> int:
    ready: dict[str, int] = {}
    longest = 0
    for tasklet in block.operations:
        if isinstance(tasklet, Tasklet):
            ready[tasklet.target.name] = end = _finish(tasklet.value, ready)
            longest = max(longest, end)
    return longest


def _finish(expr: Expr, ready: dict[str, int]) -> int:
    if isinstance(expr, Ref):
        return max(ready.get(name, 0) for name in names(expr))
    return is_counted(expr) + max((_finish(part, ready) for part in parts(expr)), default=0)
