"""Simpler ways to say the same branch."""

from __future__ import annotations

from dataclasses import replace

from sdfgtool.analysis.forwarding import depth_of
from sdfgtool.ir.dtypes import DType
from sdfgtool.ir.expr import TRUE, Const, Expr, names, op, refs
from sdfgtool.ir.intervals import Intervals
from sdfgtool.ir.logic import is_exhaustive
from sdfgtool.ir.nodes import Block, If, Sequence, Tasklet
from sdfgtool.transforms.graph.facts import Facts
from sdfgtool.transforms.graph.folding import convert, opposite, truth

_MAX_DEPTH = 12  # Of a value that may become one side of a selection.
_MAX_COMPARED = 6  # The conditions of a chain that is checked for covering every case.


def with_branches(node: If, cases: list[tuple[Expr, Sequence]]) -> If:
    """The very same node, if these are its branches."""
    old = list(zip(node.conditions, node.bodies, strict=True))
    if len(old) == len(cases) and all(a is c and b is d for (a, b), (c, d) in zip(old, cases, strict=True)):
        return node
    return replace(node, conditions=tuple(each for each, _ in cases), bodies=tuple(body for _, body in cases))


def tidied(node: If, intervals: Intervals) -> If | None:
    """With `else` where the last condition must hold, `elif` for a branch alone in an `else`, and no idle end."""
    cases, containers = list(zip(node.conditions, node.bodies, strict=True)), intervals.containers
    while cases and not cases[-1][1].children:
        cases.pop()
    if not cases:
        return None
    condition, last = cases[-1]
    may_be_else = condition != TRUE and 1 < len(cases) <= _MAX_COMPARED
    if may_be_else and is_exhaustive((each for each, _ in cases), containers, intervals):
        cases[-1] = condition, last = TRUE, last
    if condition == TRUE and len(cases) == 2 and not cases[0][1].children:
        cases = [(opposite(cases[0][0], containers), last)]
    elif (
        condition == TRUE and len(last.children) == 1 and isinstance(inner := last.children[0], If) and not last.locals
    ):
        cases[-1:] = zip(inner.conditions, inner.bodies, strict=True)
    return with_branches(node, cases)


def as_selection(node: If, facts: Facts) -> Block | None:
    """One assignment, for two branches that only assign the same element.

    If neither might be taken, that must be a scalar that is undefined so far: then the second value is as good as any.
    """
    assignments = [found for body in node.bodies[:3] if (found := _only_assignment(body))]
    if not len(node.bodies) == len(assignments) == 2:
        return None
    first, second = assignments
    name, containers = first.target.name, facts.containers
    if second.target != first.target or name in names(first.value, second.value):
        return None
    if node.conditions[1] != TRUE and not (
        first.target.is_scalar and facts.is_undefined(name) and isinstance(second.value, Const)
    ):
        return None
    dtype, condition = containers[name].dtype, node.conditions[0]
    # A condition that may keep a subscript in bounds stays a branch, which no reader of an export takes for eager.
    if any(not ref.is_scalar and ref not in refs(condition) for each in assignments for ref in refs(each.value)):
        return None
    yes, no = (convert(each.value, dtype, containers) for each in assignments)
    value: Expr = op("select", condition, yes, no)
    if dtype is DType.bool and isinstance(yes, Const) and isinstance(no, Const) and yes != no:
        value = (truth if yes.value else opposite)(condition, containers)
    return Block((replace(first, value=value, source=first.source or node.source),), id=node.bodies[0].children[0].id)


def _only_assignment(body: Sequence) -> Tasklet | None:
    match body:
        case Sequence((Block((Tasklet() as tasklet,)),), ()) if depth_of(tasklet.value) <= _MAX_DEPTH:
            return tasklet
    return None
