from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Annotated

from sdfgtool.errors import Refused
from sdfgtool.ir.draft import Draft
from sdfgtool.ir.nodes import Block, Loop, Sequence
from sdfgtool.ir.rewriting import renamed
from sdfgtool.ir.tree import escaping_jumps, is_return_target, mentioned, splice, walk, written
from sdfgtool.transforms.step import Context, Outcome, Step


@dataclass(frozen=True)
class LoopDistribute(Step):
    """Splits a loop's body between two loops that run one after the other.

    The parts of a body are its children; those of a lone state or block are that one's.
    """

    loop: Loop
    keep: Annotated[int, "how many parts stay in the first loop"] = 1

    RESULTS = {"first": "the loop with the first parts", "second": "the new loop with the others"}

    def apply(self, context: Context) -> Outcome:
        draft = Draft(context.program)
        body = _parts(self.loop.body, draft)
        if not 0 < self.keep < len(body.children):
            raise Refused(
                f"its body has {len(body.children)} part{'s' * (len(body.children) != 1)}, so it cannot be "
                f"split after {self.keep}"
            )
        return distribute(context, replace(self.loop, body=body), self.keep, draft)


def _parts(body: Sequence, draft: Draft) -> Sequence:
    """Blocks that only hold an id for docc's sake do not count."""
    body = replace(
        body,
        children=tuple(
            child for child in body.children if not isinstance(child, Block) or child.operations or child.absorbed
        ),
    )
    match body.children:
        case (Sequence() as only,) if not is_return_target(only):
            return _parts(replace(body, children=only.children, locals=body.locals + only.locals), draft)
        case (Block(operations) as only,) if len(operations) > 1:
            rest = (replace(only, id=draft.private_id(), operations=(each,), absorbed=()) for each in operations[1:])
            return replace(body, children=(replace(only, operations=operations[:1]), *rest))
    return body


def distribute(context: Context, loop: Loop, keep: int, draft: Draft) -> Outcome:
    first, second = (
        replace(loop.body, children=part) for part in (loop.body.children[:keep], loop.body.children[keep:])
    )
    if jumps := escaping_jumps(loop.body):
        raise Refused(f"its body has a {jumps[0].kind} (id {jumps[0].id})")
    _require_nothing_handed_over(context, loop, first, second)
    earlier = {node.id for child in first.children for node in walk(child)}
    for dependence in context.dependences.find(
        loop, among=lambda a, b: a.node.id not in earlier and b.node.id in earlier
    ):
        if not dependence.commutes:
            raise Refused(
                f"the first part {'depends' if dependence.exact else 'may depend'} on earlier iterations of the "
                f"second: {dependence}"
            )

    old = draft.containers[loop.var]
    var = draft.declare(draft.numbered_name(loop.var), old.dtype)
    second_id, body_id = draft.loop_ids()
    in_first, in_second = (mentioned(part) | written(part) for part in (first, second))
    first = replace(first, locals=tuple(name for name in first.locals if name in in_first or name not in in_second))
    second = replace(second, id=body_id, locals=tuple(name for name in second.locals if name in in_second))
    # Left without an owner, a scalar that both parts use would be shared among the iterations.
    for name in [name for name in second.locals if name in in_first]:
        own = draft.declare(draft.numbered_name(f"{name}_"), draft.containers[name].dtype)
        second = renamed(second, name, own, draft)
    second = renamed(second, loop.var, var, draft)
    loops = [_with_body(loop, first), _with_body(replace(loop, id=second_id, var=var), second)]
    program = draft.finish(splice(context.program.body, loop.id, list(loops)))
    return Outcome(Context(program), {"first": loop.id, "second": second_id})


def _with_body(loop: Loop, body: Sequence) -> Loop:
    reductions = tuple(name for name in loop.reductions if name in written(body))
    return replace(
        loop, body=body, reductions=reductions, kind="map" if loop.reductions and not reductions else loop.kind
    )


def _require_nothing_handed_over(context: Context, loop: Loop, first: Sequence, second: Sequence) -> None:
    """A scalar or a local holds one iteration's value, and would have been overwritten when the second loop starts."""
    live = context.liveness.before
    at_split = next(
        (live[node.id] for child in second.children for node in walk(child) if node.id in live), frozenset()
    )
    arrays = {name for name in loop.body.locals if context.program.containers[name].shape}
    used = written(second).union(*map(context.liveness.reads, walk(second)))
    if carried := (written(first) & at_split & used) | (arrays & mentioned(first) & mentioned(second)):
        raise Refused(f"{min(carried)} carries a value from the first part to the second")
