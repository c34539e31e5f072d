"""Recognises `if x > best: best = x; at = i`, which lanes can run although its iterations depend on each other."""

from __future__ import annotations

from collections.abc import Iterable, Set
from dataclasses import dataclass
from itertools import combinations

from sdfgtool.ir.algebra import may_fail
from sdfgtool.ir.dtypes import DType, holds
from sdfgtool.ir.expr import Cast, Expr, Op, Ref, names, operands_of, parts
from sdfgtool.ir.layout import address
from sdfgtool.ir.nodes import Block, If, Loop, Sequence, Tasklet
from sdfgtool.ir.tree import every, flatten, written
from sdfgtool.ir.typecheck import Containers, type_of

TURNED = {"lt": "gt", "le": "ge", "gt": "lt", "ge": "le"}


@dataclass(frozen=True)
class Selection:
    """`branch` runs `record` and the `payloads` where the recorded value stands in `order` to the target of `record`.

    All targets hold still. The loop thus leaves in them what the first best iteration stores, or with `le` and `ge` the
    last.
    """

    branch: If
    comparison: Expr
    order: str
    record: Tasklet
    payloads: tuple[Tasklet, ...]

    @property
    def tasklets(self) -> tuple[Tasklet, ...]:
        return self.record, *self.payloads


def selections(loop: Loop, private: Set[str], containers: Containers) -> list[Selection]:
    """Those that set no `private` scalar. Whether anything else touches their targets is for the dependences to say."""
    branches = [branch for branch in every(If, loop.body) if len(branch.bodies) == 1]
    owned = {*private, *(name for scope in every(Sequence, loop) for name in scope.locals)} if branches else set()
    found = (_selection(branch, loop, containers) for branch in branches)
    return [each for each in found if each and owned.isdisjoint(written(each.branch))]


def follows_from_counter(value: Expr, loop: Loop) -> bool:
    """Whether it can be worked out after the loop, for the iteration that won."""
    return names(value).isdisjoint(written(loop.body))


def _selection(branch: If, loop: Loop, containers: Containers) -> Selection | None:
    body = flatten(branch.bodies[0])
    if body.locals or not all(isinstance(child, Block) for child in body.children):
        return None
    tasklets, targets, tests = every(Tasklet, body), written(body), operands_of("and", branch.conditions[0])
    reading = [test for test in tests if not names(test).isdisjoint(targets)]
    if len(reading) != 1 or not isinstance(test := reading[0], Op) or test.op not in TURNED:
        return None
    if not names(*(each.value for each in tasklets)).isdisjoint(targets):
        return None
    if not _are_still_and_apart([each.target for each in tasklets], loop, containers):
        return None
    for (value, best), order in ((test.args, test.op), (test.args[::-1], TURNED[test.op])):
        for record in (each for each in tasklets if each.target == best and _records(each, value, containers)):
            payloads = tuple(each for each in tasklets if each is not record)
            # A lane knows only its own best, so it takes the branch in iterations where the loop would not.
            eager = [each.value for each in payloads if not follows_from_counter(each.value, loop)]
            is_safe = not any(map(may_fail, (*tests[tests.index(test) + 1 :], *eager)))
            return Selection(branch, test, order, record, payloads) if is_safe else None
    return None


def _records(tasklet: Tasklet, value: Expr, containers: Containers) -> bool:
    dtype = containers[tasklet.target.name].dtype
    is_exact = holds(dtype, type_of(value, containers)) and dtype is not DType.bool
    return is_exact and tasklet.value in (value, Cast(dtype, value))


def _are_still_and_apart(targets: Iterable[Ref], loop: Loop, containers: Containers) -> bool:
    targets = list(targets)
    if not names(*(part for target in targets for part in parts(target))).isdisjoint(written(loop)):
        return False
    return all(
        one.name != other.name or (address(one, containers[one.name]) - address(other, containers[one.name])).constant
        for one, other in combinations(targets, 2)
    )
