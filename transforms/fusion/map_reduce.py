from __future__ import annotations

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Self

from sdfgtool.errors import Refused
from sdfgtool.ir.algebra import Poly, poly
from sdfgtool.ir.expansion import expand, separate
from sdfgtool.ir.expr import Ref, refs, substitute
from sdfgtool.ir.layout import address
from sdfgtool.ir.nodes import Block, Loop, Operation, Reduce, Statement
from sdfgtool.ir.tree import describe, every, expressions, path_to, written
from sdfgtool.ir.typecheck import Containers
from sdfgtool.transforms.einsum.expand_library_node import PublicDraft, in_place_of
from sdfgtool.transforms.fusion.map_fusion import fuse_and_shrink, later_statements
from sdfgtool.transforms.fusion.neighbours import lines
from sdfgtool.transforms.loops.band import nested
from sdfgtool.transforms.loops.perfect_nests import perfect_chain
from sdfgtool.transforms.step import Context, Outcome, Step


@dataclass(frozen=True)
class MapReduceFusion(Step):
    """Folds each value that a nest writes into a later reduction at once, so that the array between them can shrink.

    The reduction may have any axes. Its initial value, if it has one, is stored before the first value is folded in.
    Without role 1, it is the first reduction of an array that the nest writes.
    """

    producer: Loop
    reduction: Reduce | None = None

    RESULTS = {"loop": "the joint outermost loop"}

    def apply(self, context: Context) -> Outcome:
        later = (each for each in later_statements(context.program, self.producer) if isinstance(each, Block))
        nodes = [self.reduction] if self.reduction else [node for block in later for node in every(Reduce, block)]
        for node in nodes:
            if node.value.name in written(self.producer):
                return fuse_reduction(context, self.producer, node)
        raise Refused(f"it writes nothing that {describe(nodes[0]) if self.reduction else 'a later reduction'} reads")

    @classmethod
    def candidates(cls, context: Context) -> Iterable[Self]:
        found = []
        for line in lines(context.program.body):
            writers: dict[str, Statement] = {}
            for statement in line:
                for node in every(Reduce, statement) if isinstance(statement, Block) else ():
                    if isinstance(writer := writers.get(node.value.name), Loop):
                        found.append(cls(writer, node))
                writers.update(dict.fromkeys(written(statement), statement))
        return found


def fuse_reduction(context: Context, producer: Loop, node: Reduce) -> Outcome:
    draft = PublicDraft(context.program)
    if not node.value.slices:
        raise Refused(f"{describe(node)} reads only one element")
    if len(separate(node, draft)[0]) > 1:
        raise Refused(f"{describe(node)} cannot fold its values straight into {node.target.name}")
    *start, nest = expand(node, draft)
    assert isinstance(nest, Loop)
    is_ordered = context.program.strict_fp and draft.containers[node.target.name].dtype.is_float
    if len(node.axes) < 2 or not is_ordered:
        nest = _in_order_of(producer, nest, node.value.name, draft.containers)
    expanded = Context(draft.finish(in_place_of(node, [*start, nest], draft)))
    outcome = fuse_and_shrink(expanded, producer, nest)
    for initial in (each for each in start if isinstance(each, Loop)):
        with suppress(Refused):  # Otherwise all initial values are stored ahead of the nest.
            outcome = fuse_and_shrink(
                outcome.context, outcome.context.loop(initial.id), outcome.context.loop(producer.id)
            )
    return replace(outcome, results={"loop": outcome.results["loop"]})


def _in_order_of(producer: Loop, nest: Loop, array: str, containers: Containers) -> Loop:
    """The reduction's loops in the order in which the producer's walk through the array."""
    write = next((each for each in every(Operation, producer) if each.target.name == array), None)
    if write is None:
        return nest
    loops = [node for node in path_to(producer, write.id) if isinstance(node, Loop)]
    strides = [_stride(write.target, loop, containers) for loop in loops]
    chain = perfect_chain(nest)
    read = next(
        ref for each in every(Operation, nest) for expr in expressions(each) for ref in refs(expr) if ref.name == array
    )

    def level(loop: Loop) -> int:
        stride = _stride(read, loop, containers)
        return strides.index(stride) if stride in strides else len(strides)

    return nested(sorted(chain, key=level), [loop.body for loop in chain])


def _stride(ref: Ref, loop: Loop, containers: Containers) -> Poly:
    here = address(ref, containers[ref.name])
    return poly(substitute(here.expr(), {loop.var: (poly(Ref(loop.var)) + loop.step).expr()})) - here
