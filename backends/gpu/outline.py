"""Makes a function of the code of each launch."""

from __future__ import annotations

from dataclasses import replace
from itertools import chain, count

from sdfgtool.analysis.liveness import Liveness
from sdfgtool.backends.lowering.functions import as_call
from sdfgtool.backends.lowering.storage import is_constant
from sdfgtool.ir.lowered import Kernel, Launch, Lowered, Lowering
from sdfgtool.ir.nodes import Statement
from sdfgtool.ir.tree import flatten, rewrite


def outline_kernels(program: Lowered) -> Lowered:
    draft, liveness, taken = Lowering(program), Liveness(program), set[str]()

    def is_passed(array: str) -> bool:
        """The host's constants are not on the device, so a kernel has its own."""
        return not is_constant(program.containers[array])

    def visit(node: Statement) -> list[Statement]:
        if not isinstance(node, Launch):
            return [node]
        choices = chain([node.name], (f"{node.name}_{number}" for number in count(len(taken))))
        taken.add(name := next(each for each in choices if each not in taken))
        body, live = flatten(draft.sequence(node.children)), (liveness.before[node.id], liveness.after[node.id])
        call = as_call(name, body, live, is_passed, draft, Kernel)
        assert not draft.functions[-1].results, "scalars come back through the device's memory"
        return [replace(node, children=(call,))]

    return draft.finish(rewrite(program.body, visit))
