from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import partial
from typing import Annotated, Self

from sdfgtool.analysis.accesses import Access
from sdfgtool.errors import Refused
from sdfgtool.ir.devices import all_of, outer_arrays, transfer
from sdfgtool.ir.draft import Draft
from sdfgtool.ir.expr import Expr, Ref, map_parts, refs
from sdfgtool.ir.layout import dense_strides, fastest_first
from sdfgtool.ir.nodes import Container, Loop, Operation, Tasklet, While
from sdfgtool.ir.tree import every, map_bodies, map_operations, outermost_loops, splice, written
from sdfgtool.transforms.step import Context, Outcome, Step
from sdfgtool.transforms.storage.working_copies import shape_to_copy


@dataclass(frozen=True)
class ReadFromCopy(Step):
    """Copies an array before a nest. Reads that come before any write to their element then use the copy.

    That removes write-after-read dependences, as in `for i: A[i] = A[i + 1]`, so that Parallelize can make maps.
    """

    loop: Loop
    array: Annotated[str, "an array that the nest reads and writes"]

    RESULTS = {"loop": "the nest itself"}

    def apply(self, context: Context) -> Outcome:
        loop, name, draft = self.loop, self.array, Draft(context.program)
        shape = shape_to_copy(name, loop, context.program)
        if every(While, loop):
            raise Refused("it holds a while loop, whose iterations cannot be told apart")
        if not (early := _early_reads(name, loop, context)):
            raise Refused(
                f"no read of {name} is proven to come before all writes of its element, and to be in their way"
            )
        array, copy = draft.containers[name], draft.free_name(f"{name}_before")
        draft.containers[copy] = Container(copy, array.dtype, shape, dense_strides(shape, fastest_first(array)))

        def redirected(node: Operation) -> Operation:
            def visit(expr: Expr) -> Expr:
                changed = map_parts(expr, visit)
                return replace(changed, name=copy) if isinstance(changed, Ref) and expr in early[node.id] else changed

            return replace(node, value=visit(node.value)) if isinstance(node, Tasklet) and node.id in early else node

        filling = transfer(all_of(copy, draft.containers), all_of(name, draft.containers), draft.child_id(), draft)
        nest = map_bodies(loop, lambda body: map_operations(body, redirected))
        both = replace(draft.sequence([filling, nest]), locals=(copy,))
        return Outcome(Context(draft.finish(splice(context.program.body, loop.id, [both]))), {"loop": loop.id})

    @classmethod
    def candidates(cls, context: Context) -> Iterable[Self]:
        return [
            cls(nest, name)
            for nest in outermost_loops(context.program.body)
            if any(loop.kind == "for" for loop in every(Loop, nest))
            for name in outer_arrays(nest, context.program.containers)
            if name in written(nest)
        ]


def _early_reads(name: str, nest: Loop, context: Context) -> dict[int, set[Ref]]:
    """By the id of their tasklet: the reads that no write of the nest reaches, and a later iteration overwrites."""
    dependences = context.literal_dependences
    accesses = [each for each in dependences.accesses.by_loop[nest.id] if each.ref.name == name]
    place = {node.id: at for at, node in enumerate(every(Operation, nest))}

    def is_flow(first: Access, second: Access) -> bool:
        return first.ref.name == name and first.is_write and not second.is_write

    def is_flow_in_iteration(first: Access, second: Access, loop: Loop) -> bool:
        """Where an inner loop holds both, that one is asked."""
        shared = [a.loop for a, b in zip(first.scope.frames, second.scope.frames, strict=False) if a.loop == b.loop]
        is_innermost = next(filter(None, reversed(shared))) == loop.id
        return is_flow(first, second) and is_innermost and place.get(first.node.id, -1) < place.get(second.node.id, 0)

    reached: set[tuple[int, Ref]] = set()
    overwritten: set[tuple[int, Ref]] = set()
    for loop in every(Loop, nest):
        flows = (
            *dependences.find(loop, "<", is_flow, trust=False),
            *dependences.find(loop, "=", partial(is_flow_in_iteration, loop=loop), trust=False),
        )
        reached |= {(each.second.node.id, each.second.ref) for each in flows}
        later = dependences.find(loop, "<", lambda first, second: is_flow(second, first), trust=False)
        overwritten |= {(each.first.node.id, each.first.ref) for each in later}
    found: dict[int, set[Ref]] = defaultdict(set)
    early = overwritten - reached
    for read in accesses:
        is_plain = isinstance(read.node, Tasklet) and not read.ref.view and read.ref in refs(read.node.value)
        if is_plain and not read.is_write and (read.node.id, read.ref) in early:
            found[read.node.id].add(read.ref)
    return dict(found)
