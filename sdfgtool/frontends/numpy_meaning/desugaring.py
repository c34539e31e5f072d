"""Rewrites constructs to plainer ones. DaCe's maps and tasklets become what DaCe runs for them in Python."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator
from typing import Any

from dace.frontend.python.tasklet_runner import TaskletRewriter

_CONSUMERS = ("sum", "min", "max", "any", "all", "tuple", "list")


def assignment(name: str, value: ast.expr, at: ast.AST) -> ast.stmt:
    return _located(ast.Assign([ast.Name(name, ast.Store())], value), at)


def _located(node: ast.stmt, at: ast.AST) -> ast.stmt:
    return ast.fix_missing_locations(ast.copy_location(node, at))


class Desugaring(ast.NodeTransformer):
    def __init__(self) -> None:
        self.tasklet_lines: set[int] = set()

    def visit_Call(self, node: ast.Call) -> ast.AST:
        match node:
            case ast.Call(ast.Name(name), [ast.GeneratorExp(item, clauses), *_]) if name in _CONSUMERS:
                node.args[0] = ast.copy_location(ast.ListComp(item, clauses), node.args[0])
        return self.generic_visit(node)

    def visit_For(self, node: ast.For | ast.While) -> list[ast.stmt]:
        """`else` runs unless a `break` has cleared a flag."""

        def marked(body: list[ast.stmt]) -> Iterator[ast.stmt]:
            for each in body:
                if isinstance(each, ast.If):
                    each.body, each.orelse = list(marked(each.body)), list(marked(each.orelse))
                yield from [assignment(flag, ast.Constant(False), each)] * isinstance(each, ast.Break) + [each]

        self.generic_visit(node)
        if not node.orelse:
            return [node]
        flag = f"loop {node.lineno} ran out"
        rest = _located(ast.If(ast.Name(flag, ast.Load()), node.orelse, []), node.orelse[0])
        node.body, node.orelse = list(marked(node.body)), []
        return [assignment(flag, ast.Constant(True), node), node, rest]

    visit_While = visit_For

    def visit_With(self, node: ast.With) -> list[ast.stmt]:
        self.generic_visit(node)
        text = ", ".join(map(ast.unparse, node.items))
        if text in ("dace.tasklet", "dace.tasklet()"):
            return _with_own_names(self._tasklet(node), node)
        return node.body if re.fullmatch(r"((np|numpy)\.errstate|dace\.named)\([^()]*\)", text) else [node]

    def visit_FunctionDef(self, node: ast.FunctionDef) -> list[ast.stmt]:
        """As in `@dace.map(_[0:N]) def body(i)` and `@dace.map def body(i: _[0:N])`."""
        decorator: Any = node.decorator_list[0] if len(node.decorator_list) == 1 else ast.Constant(None)
        kind, parameters = ast.unparse(getattr(decorator, "func", decorator)), node.args.args
        ranges = getattr(decorator, "args", None) or [each.annotation for each in parameters]
        is_plain = all(isinstance(each, ast.Subscript) for each in ranges)
        if kind not in ("dace.tasklet", "dace.map", "dace.mapscope") or not is_plain:
            return [node]
        self.generic_visit(node)
        body = node.body if kind == "dace.mapscope" else self._tasklet(node)
        if parameters:
            axes = ast.Tuple([axis for x in ranges for axis in getattr(x.slice, "elts", [x.slice])], ast.Load())
            target = ast.Tuple([ast.Name(each.arg, ast.Store()) for each in parameters], ast.Store())
            grid = ast.Subscript(ast.Attribute(ast.Name("dace", ast.Load()), "map", ast.Load()), axes, ast.Load())
            body = [_located(ast.For(target, grid, body, []), node)]
        return _with_own_names(body, node)

    def _tasklet(self, node: ast.With | ast.FunctionDef) -> list[ast.stmt]:
        self.tasklet_lines |= set(range(node.lineno, (node.end_lineno or 0) + 1))
        (block,) = TaskletRewriter().rewrite_tasklet(_located(ast.With([], node.body), node)).body
        return list(ast.fix_missing_locations(block).body)


def _with_own_names(body: list[ast.stmt], scope: ast.stmt) -> list[ast.stmt]:
    nodes = [each for statement in body for each in ast.walk(statement)]
    own = {each.id for each in nodes if isinstance(each, ast.Name) and isinstance(each.ctx, ast.Store)}
    for each in nodes:
        if (name := getattr(each, field := "arg" if isinstance(each, ast.arg) else "id", None)) in own:
            setattr(each, field, f"{name} of line {scope.lineno}")
    return body
