from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Self

from sdfgtool.analysis.accesses import Accesses, variable_of
from sdfgtool.analysis.delinearize import common_indices
from sdfgtool.analysis.dependences import Dependence
from sdfgtool.errors import Refused
from sdfgtool.ir.algebra import poly
from sdfgtool.ir.draft import Draft
from sdfgtool.ir.expr import names
from sdfgtool.ir.nodes import Loop
from sdfgtool.ir.parameters import is_name
from sdfgtool.ir.spelling import spell
from sdfgtool.ir.tree import expressions, only_inner_loop
from sdfgtool.transforms.fusion.joining import crossing, fuse, joined, require_fusable, spell_range
from sdfgtool.transforms.fusion.map_fusion import handed_over, later_statements, partners
from sdfgtool.transforms.fusion.neighbours import stretch
from sdfgtool.transforms.fusion.shrinking import shrink_intermediates
from sdfgtool.transforms.loops.perfect_nests import perfect_chain
from sdfgtool.transforms.step import Context, Outcome, Step


@dataclass(frozen=True)
class HorizontalExecutionMerging(Step):
    """Merges two stages of a stencil that cover the same horizontal points, unless they depend at a horizontal offset.

    A stage is a nest of maps, with a vertical loop around them, inside them or not at all. The merged maps are still
    maps, and take the earlier of the two source locations. A field that only the two stages use becomes a scalar or a
    column. OTFMapFusion merges stages that read at an offset. Without role 1, the stage takes in the following ones,
    up to the first that it cannot.
    """

    first: Loop
    second: Loop | None = None

    RESULTS = {"stage": "the outermost loop of the merged stage", "inner": "the innermost loop that was merged"}

    def apply(self, context: Context) -> Outcome:
        later = [self.second] if self.second else later_statements(context.program, self.first)
        outcome = None
        for loop_id in [each.id for each in later if isinstance(each, Loop)]:
            try:
                outcome = merge_stages(context, context.loop(self.first.id), context.loop(loop_id))
            except Refused:
                if outcome is None:
                    raise
                break
            context = outcome.context
        if outcome is None:
            raise Refused("no stage follows it")
        return outcome

    @classmethod
    def candidates(cls, context: Context) -> Iterable[Self]:
        """Nests of two or more maps."""
        pairs = partners(context.program)
        return [cls(*pair) for pair in pairs if all(sum(map(_is_map, perfect_chain(each))) > 1 for each in pair)]


def merge_stages(context: Context, first: Loop, second: Loop) -> Outcome:
    draft, between = Draft(context.program), stretch(context, first, second)
    stages = _stage(first), _stage(second)
    if len(stages[0]) != len(stages[1]):
        raise Refused(f"the stages have {len(stages[0])} and {len(stages[1])} dimensions")
    merged = _merged(first, second, len(stages[0]), draft)
    require_fusable(first, second, between, draft)
    alone = between.place.excerpt([merged], draft)
    for level, pair in enumerate(zip(*stages, strict=True)):
        for backwards in (False, True) if all(map(_is_map, pair)) else ():
            for dependence in crossing(alone, merged, second, backwards, level):
                raise Refused(_offset_in_words(dependence, backwards, alone.dependences.accesses))

    draft = Draft(context.program)
    fusion = fuse(context, first, second, draft)
    if len(fusion.loops) < len(stages[0]):
        raise Refused(fusion.notes[-1])
    program = shrink_intermediates(draft.finish(fusion.body), first.id, handed_over(first, second, context.program))
    return Outcome(Context(program), {"stage": first.id, "inner": fusion.loops[-1]}, notes=fusion.notes)


def _is_map(loop: Loop) -> bool:
    return loop.kind == "map"


def _stage(loop: Loop) -> list[Loop]:
    """The perfectly nested loops down to the last map."""
    chain = perfect_chain(loop)
    while chain and not _is_map(chain[-1]):
        chain.pop()
    if not chain:
        raise Refused(f"loop {loop.var} is no stage, since it has no map; LoopToMap makes one")
    return chain


def _merged(first: Loop, second: Loop, levels: int, draft: Draft) -> Loop:
    """The outermost levels of two perfect nests as one, to ask about its dependences."""
    if list(map(poly, expressions(first))) != list(map(poly, expressions(second))):
        raise Refused(
            f"the stages cover different points: {first.var} runs over {spell_range(first)}, "
            f"but {second.var} over {spell_range(second)}"
        )
    loop = joined(first, second, draft)
    if levels == 1:
        return loop
    count = len(first.body.children)
    one, other = (
        only_inner_loop(replace(loop, body=replace(loop.body, children=part)))
        for part in (loop.body.children[:count], loop.body.children[count:])
    )
    assert one and other
    return replace(loop, body=replace(loop.body, children=(_merged(one, other, levels - 1, draft),)))


def _offset_in_words(dependence: Dependence, backwards: bool, accesses: Accesses) -> str:
    earlier, later = (dependence.first, dependence.second)[:: -1 if backwards else 1]
    indices = common_indices([earlier, later], accesses)
    read, write = (later, earlier) if earlier.is_write else (earlier, later)
    offsets = [(a - b).expr() for a, b in zip(indices[read], indices[write], strict=True)]
    is_fixed = all(variable_of(atom) == atom and is_name(atom) for atom in names(*offsets))
    where = f"the offset [{', '.join(map(spell, offsets))}]" if is_fixed else "an offset that varies"
    kind = f"{'write' if later.is_write else 'read'} after {'write' if earlier.is_write else 'read'}"
    hint = "; OTFMapFusion may compute it again there" * (not later.is_write)
    verb = "has" if dependence.exact else "may have"
    return f"{dependence.container} {verb} a {kind} at {where}, from {spell(write.ref)} to {spell(read.ref)}{hint}"
