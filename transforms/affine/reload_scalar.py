from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Annotated, Self

from sdfgtool.errors import Refused
from sdfgtool.ir.draft import Draft
from sdfgtool.ir.expr import Ref, names, parts, substitute, without_ids
from sdfgtool.ir.nodes import Block, Loop, Tasklet
from sdfgtool.ir.tree import (
    describe,
    every,
    expressions,
    flatten,
    map_bodies,
    map_expressions,
    mentioned,
    walk,
    written,
)
from sdfgtool.transforms.loops.siblings import Siblings, lone_tasklet, require_plain_code
from sdfgtool.transforms.step import Context, Outcome, Step


@dataclass(frozen=True)
class ReloadScalar(Step):
    """Has a loop read the element that a scalar was loaded from, so that the scalar no longer ties the loops around it.

    Unlike with SinkScalars, the loop may write other elements of the array, as in `A[k + 1:, k] /= A[k, k]`.
    """

    loop: Loop
    container: Annotated[str, "a floating-point scalar that is loaded beside the loop, before it"]

    RESULTS = {"loop": "the loop itself"}

    def apply(self, context: Context) -> Outcome:
        name, draft = self.container, Draft(context.program)
        siblings, containers = Siblings.of(self.loop, draft), draft.containers
        writers = [at for at in range(siblings.at + 1) if name in written(siblings.statements[at])]
        load = lone_tasklet(siblings.statements[writers[-1]]) if writers else None
        if not load or not _is_load(load, context) or name not in mentioned(self.loop.body):
            raise Refused(f"it does not use a {name} that was loaded from an array before it")
        assert isinstance(load.value, Ref)
        since = draft.sequence(siblings.statements[writers[-1] + 1 : siblings.at + 1])
        require_plain_code(since.children)
        if names(*parts(load.value), *containers[load.value.name].layout_exprs) & (written(since) | {name}):
            raise Refused(f"the place that {describe(load)} reads changes after it")
        for inner in every(Loop, self.loop.body):
            if name in names(*expressions(inner)):
                raise Refused(f"{describe(inner)} has {name} in its range")
        later = {node.id for node in walk(since)}
        siblings.require_apart(
            lambda write, read: write.node.id in later and read.node.id == load.id and not read.is_write, context
        )
        values = {name: without_ids(load.value)}
        loop = map_bodies(self.loop, lambda body: map_expressions(body, lambda expr: substitute(expr, values)))
        statements = (loop if each.id == loop.id else each for each in siblings.statements)
        return Outcome(Context(siblings.replaced_by(statements, draft)), {"loop": loop.id})

    @classmethod
    def candidates(cls, context: Context) -> Iterable[Self]:
        outer = every(Loop, context.program.body)
        return [cls(loop, name) for each in outer for loop, name in loaded_before_loops(each, context)]


def loaded_before_loops(outer: Loop, context: Context) -> list[tuple[Loop, str]]:
    """The loops of its body, with the scalars that they take from arrays which they also write."""
    loads: list[Tasklet] = []
    found = []
    for child in flatten(outer.body).children:
        if isinstance(child, Block):
            loads += (each for each in every(Tasklet, child) if _is_load(each, context))
        elif isinstance(child, Loop):
            used = (each for each in loads if each.target.name in mentioned(child) - written(child))
            found += [(child, each.target.name) for each in used if names(each.value) & written(child)]
    return found


def _is_load(tasklet: Tasklet, context: Context) -> bool:
    target, value, containers = tasklet.target, tasklet.value, context.program.containers
    if not target.is_scalar or not isinstance(value, Ref) or value.is_scalar:
        return False
    return containers[target.name].dtype.is_float and containers[target.name].dtype is containers[value.name].dtype
