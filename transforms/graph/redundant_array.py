from __future__ import annotations

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Self

from sdfgtool.errors import Refused
from sdfgtool.ir.nodes import Loop, Node, Operation, Program, Sequence
from sdfgtool.ir.tree import every, flatten, is_return_target, mentioned, path_to, walk
from sdfgtool.transforms.graph.copies import copied_regions
from sdfgtool.transforms.graph.copy_removal import Line
from sdfgtool.transforms.graph.dead_code import remove_dead_data
from sdfgtool.transforms.graph.structure import with_sequence
from sdfgtool.transforms.graph.transients import used_by_effects
from sdfgtool.transforms.step import Context, Outcome, Step


@dataclass(frozen=True)
class RedundantArray(Step):
    """Removes a copy, and the transient array on one side of it.

    The copy is a copy node, or a loop nest that only moves elements. If it fills a transient, the readers of that read
    the source instead. Otherwise, if it empties a transient, that is computed in the place to which it was copied. The
    states around the copy are fused.
    """

    copy: Node

    TRUSTS_MAPS = False

    def apply(self, context: Context) -> Outcome:
        program = context.program
        regions = copied_regions(self.copy, program.containers) if isinstance(self.copy, Loop | Operation) else None
        if not regions:
            raise Refused("it is neither a copy node nor a loop nest that copies a region element by element")
        target, source = regions
        in_effects = used_by_effects(program)
        fixed = {ref.name: _why_fixed(ref.name, program, in_effects) for ref in regions}
        holder = _holder(program, self.copy)
        flat = flatten(holder)
        outside = mentioned(with_sequence(program.body, replace(holder, children=())))
        fresh = set(fixed) if holder is program.body else set(flat.locals)
        line = Line(flat, program.containers, set(fixed) - outside, fresh)
        at = next(at for at, item in enumerate(line.items) if item.id == self.copy.id)
        reasons = []
        for transient, remove in ((target, line.read_from_source), (source, line.compute_in_place)):
            try:
                if reason := fixed[transient.name]:
                    raise Refused(f"{transient.name} {reason}")
                remove(at, target, source)
            except Refused as refusal:
                reasons.append(str(refusal))
            else:
                new = replace(program, body=with_sequence(program.body, line.result()))
                return Outcome(Context(remove_dead_data(new, Counter())))
        raise Refused(", and ".join(dict.fromkeys(reasons)))

    @classmethod
    def candidates(cls, context: Context) -> Iterable[Self]:
        """Of a nest, only the outermost loop that is a copy."""
        program, found, inner = context.program, [], set[int]()
        for node in walk(program.body):
            if isinstance(node, Loop | Operation) and node.id not in inner and copied_regions(node, program.containers):
                found.append(cls(node))
                inner.update(loop.id for loop in every(Loop, node))
        return found


def _why_fixed(name: str, program: Program, in_effects: set[str]) -> str | None:
    container = program.containers[name]
    if name in program.arguments or not container.shape:
        return "is an argument" if container.shape else "is a scalar"
    if container.persistent or container.values:
        return "keeps its content between calls" if container.persistent else "is a constant"
    return "is used by a C++ tasklet, an unknown node or a stream operation" if name in in_effects else None


def _holder(program: Program, node: Node) -> Sequence:
    """The innermost sequence around the node that cannot be dissolved into another."""
    path = path_to(program.body, node.id)
    return [
        each
        for outer, each in zip([None, *path], path, strict=False)
        if isinstance(each, Sequence) and (not isinstance(outer, Sequence) or is_return_target(each))
    ][-1]
