"""Conflict resolutions as DaCe applies them, which is not always as their lambdas read."""

from __future__ import annotations

import ast
from collections.abc import Collection
from dataclasses import replace

from sdfgtool.errors import InvalidProgram
from sdfgtool.formats.dace.expressions import Code
from sdfgtool.formats.dace.scope import Scope
from sdfgtool.formats.expressions import excerpt, parse_expression
from sdfgtool.ir.algebra import poly
from sdfgtool.ir.expr import Expr, Op, names, op, refs
from sdfgtool.ir.nodes import Block, Operation, Sequence, Statement, Tasklet
from sdfgtool.ir.tree import every, expressions, rewrite, walk, with_operations, written


def apply_lambda(wcr: str, scope: Scope, old: Expr, new: Expr) -> Expr:
    first, second, body = _parts(wcr)
    return Code(scope, {first: old, second: new}).read(body)


def recognised(wcr: str, scope: Scope) -> str:
    """Except in a copy, DaCe knows some operators by name alone, and applies them to the old and the new value."""
    first, second, body = _parts(wcr)
    match body:
        case ast.Call(ast.Name("min" | "max" as name), operands):
            meaning = f"{name}(a, b)"
        case ast.BoolOp(operator, operands):
            meaning = "a and b" if isinstance(operator, ast.And) else "a or b"
        case ast.Compare(left, [ast.NotEq(), *_], rest):
            meaning, operands = "a != b", [left, *rest]
        case _:
            return wcr
    if sorted(map(ast.unparse, operands)) != sorted((first, second)):
        scope.warn(f"DaCe takes the conflict resolution {excerpt(wcr)} for 'lambda a, b: {meaning}'")
    return f"lambda a, b: {meaning}"


def _parts(wcr: str) -> tuple[str, str, ast.expr]:
    match parse_expression(wcr):
        case ast.Lambda(ast.arguments(args=[first, second]), body):
            return first.arg, second.arg, body
    raise InvalidProgram(f"a conflict resolution is a lambda of two arguments, not {wcr!r}")


def skipping_nan(tasklet: Tasklet) -> Tasklet | None:
    """For `x = max(y, x)`, the update `x = max(x, y)`. They differ only on NaN, which the first forgets all before."""
    match tasklet.value:
        case Op("min" | "max" as name, (new, old)) if old == tasklet.target:
            return replace(tasklet, value=op(name, old, new))
    return None


def in_any_order(body: Sequence, extrema: Collection[int], parameters: list[str]) -> tuple[Sequence, set[str]]:
    """The body of a concurrent map, and the containers whose extrema stay exact since no two iterations meet in them.

    `extrema` has the ids of tasklets that `skipping_nan` takes. Where iterations do meet, what DaCe makes of a NaN
    depends on the order of its threads.
    """
    pending = [each for each in every(Tasklet, body) if each.id in extrema and skipping_nan(each)] if extrema else []
    apart = {name for name in {each.target.name for each in pending} if _lie_apart(name, body, parameters)}
    freed = {each.id for each in pending if each.target.name not in apart}

    def free(operation: Operation) -> Operation:
        return (operation.id in freed and isinstance(operation, Tasklet) and skipping_nan(operation)) or operation

    def free_block(node: Statement) -> list[Statement]:
        return [with_operations(node, map(free, node.operations)) if isinstance(node, Block) else node]

    return rewrite(body, free_block) if freed else body, apart


def _lie_apart(name: str, body: Sequence, parameters: list[str]) -> bool:
    """Whether the body has one reference to the container, in which each parameter moves a subscript of its own."""
    used = {ref for node in walk(body) for expr in expressions(node) for ref in refs(expr) if ref.name == name}
    reference, *others = used
    if others or reference.view or reference.slices:
        return False
    changing = {*written(body), *parameters}

    def moves(parameter: str, position: Expr) -> bool:
        slope, rest = poly(position).linear_in(parameter) or (0, poly(position))
        return slope != 0 and changing.isdisjoint(names(rest.expr()))

    return all(any(moves(parameter, position) for position in reference.index) for parameter in parameters)
