"""What holds still while a part of a program runs, and so can be evaluated ahead of it."""

from __future__ import annotations

from collections.abc import Iterable, Set
from functools import partial, reduce
from itertools import pairwise

from sdfgtool.ir.algebra import may_fail
from sdfgtool.ir.expr import TRUE, Expr, names, negate, op, operands_of
from sdfgtool.ir.nodes import Block, If, Loop, Node, Program, Sequence
from sdfgtool.ir.tree import is_return_target, path_to, written


def defined_at(program: Program, node: Node) -> set[str]:
    """The containers that have a value whenever the node starts."""
    found = set(program.arguments)
    for outer, inner in pairwise(path_to(program.body, node.id)):
        if isinstance(outer, Loop):
            found.add(outer.var)
        elif isinstance(outer, Sequence):
            for child in outer.children[: [each.id for each in outer.children].index(inner.id)]:
                found = _after(child, found)
    return found


def defined_after(statements: Iterable[Node], before: Set[str]) -> set[str]:
    return reduce(lambda found, node: _after(node, found), statements, set(before))


def _after(node: Node, before: set[str]) -> set[str]:
    """A loop may not run at all, and leaves its variable without a value."""
    if isinstance(node, Block):
        return before | written(node)
    if isinstance(node, Sequence) and not is_return_target(node):
        return defined_after(node.children, before) - set(node.locals)
    if isinstance(node, If):
        skipped = [] if TRUE in node.conditions else [before]
        return set.intersection(*skipped, *(_after(body, before) for body in node.bodies))
    return before - {node.var} if isinstance(node, Loop) else before


def is_steady(expr: Expr, steady: Set[str]) -> bool:
    return names(expr) <= steady and not may_fail(expr)


def all_of(conditions: Iterable[Expr]) -> Expr:
    return reduce(partial(op, "and"), [each for each in conditions if each != TRUE] or [TRUE])


def split_condition(condition: Expr, steady: Set[str]) -> tuple[Expr, Expr]:
    """Its steady factors and its others. Either may be just True."""
    factors = operands_of("and", condition)
    return all_of(each for each in factors if is_steady(each, steady)), all_of(
        each for each in factors if not is_steady(each, steady)
    )


def steady_guards(branch: If, steady: Set[str]) -> list[Expr]:
    """For each body, a steady condition without which it does not run."""
    guards: list[Expr] = []
    failed: list[Expr] = []
    for condition in branch.conditions:
        guards.append(all_of([*failed, split_condition(condition, steady)[0]]))
        failed += [negate(condition)] * is_steady(condition, steady)
    return guards
