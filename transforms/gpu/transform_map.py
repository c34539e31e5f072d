from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Annotated, Self

from sdfgtool.analysis.footprints import overwritten
from sdfgtool.errors import Refused
from sdfgtool.ir.devices import host_arrays
from sdfgtool.ir.draft import Draft
from sdfgtool.ir.nodes import Block, Loop, Node, Operation, Reduce, Statement, Tasklet
from sdfgtool.ir.tree import every, outermost_loops, splice
from sdfgtool.transforms.einsum.expand_library_node import in_place_of
from sdfgtool.transforms.gpu.legality import require_host, whole_grid
from sdfgtool.transforms.gpu.offloading import between_copies, mirror
from sdfgtool.transforms.gpu.reach import Reach
from sdfgtool.transforms.step import Context, Outcome, Step


@dataclass(frozen=True)
class GPUTransformMap(Step):
    """Moves a map, a reduction or another library node to the GPU, with copies of its arrays before and after it.

    The maps that are perfectly nested in it join the grid, and all other loops run in order. Small transients lie in
    registers; the others are allocated once for each launch, and the device copies outside the loops around it.
    """

    node: Node
    fullcopy: Annotated[bool, "whether to copy whole arrays, rather than the box of elements that it touches"] = False

    RESULTS = {"node": "the loop or library node itself"}

    def apply(self, context: Context) -> Outcome:
        node, program, draft = self.node, context.program, Draft(context.program)
        require_host(node, program)
        statement: Statement
        if isinstance(node, Loop):
            statement = node
        elif isinstance(node, Operation) and not isinstance(node, Tasklet):
            statement = Block((node,), id=draft.next_id())
            program = draft.finish(in_place_of(node, [statement], draft))
        else:
            raise Refused("it is neither a loop nor a library node")
        body = draft.sequence([whole_grid(node, context) if isinstance(node, Loop) else statement])
        if not (arrays := host_arrays(node, program.containers)) and not isinstance(node, Loop):
            raise Refused("it uses no array on the host")
        reach = Reach([statement], draft.finish(program.body))
        mirrors = [mirror(name, f"gpu_{name}", reach, draft, only_touched=not self.fullcopy) for name in arrays]
        moved = between_copies(body, mirrors, draft, overwritten(node, program.containers))
        result = draft.finish(splice(program.body, statement.id, list(moved.children), moved.locals))
        return Outcome(Context(result), {"node": node.id})

    @classmethod
    def candidates(cls, context: Context) -> Iterable[Self]:
        return map(cls, (*outermost_loops(context.program.body), *every(Reduce, context.program.body)))
