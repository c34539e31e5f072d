"""Rewrites a tasklet's code, so that it has a connector for each member of a struct that it uses."""

from __future__ import annotations

import ast
import re
from collections.abc import Callable
from copy import deepcopy
from functools import reduce
from typing import NamedTuple

from sdfgtool.errors import InvalidProgram, Unsupported
from sdfgtool.formats.dace.forms import Form, Pointer, Struct, numbers_in
from sdfgtool.formats.expressions import excerpt, parse_expression, parse_statements
from sdfgtool.ir.dtypes import DType

Path = tuple[str, ...]


class Record(NamedTuple):
    """`connect` gives the name of a new connector for the member at the end of a path."""

    form: Form
    wcr: str
    connect: Callable[[Path], str]


def split_cpp(text: str, records: dict[str, Record]) -> str:
    for connector, record in records.items():

        def member(found: re.Match[str], connector: str = connector, record: Record = record) -> str:
            form, path, rest = record.form, list[str](), found[1]
            while _is_struct(form) and (step := re.match(r"\s*(?:\.|->)\s*(\w+)", rest)):
                form, path, rest = _member_form(form, step[1]), [*path, step[1]], rest[step.end() :]
            if not path or _is_struct(form) or record.wcr:
                raise Unsupported(f"C++ that uses the struct {connector} other than member by member")
            return record.connect(tuple(path)) + rest

        skipped = r"""//[^\n]*|/\*.*?\*/|"(?:[^"\\\n]|\\.)*"|"""
        pattern = rf"{skipped}(?<![\w.])(?<!->){re.escape(connector)}\b((?:\s*(?:\.|->)\s*\w+)*)"
        text = re.sub(pattern, lambda found: found[0] if found[1] is None else member(found), text, flags=re.DOTALL)
    return text


def split_python(text: str, records: dict[str, Record], types: dict[str, Struct]) -> str:
    """`types` has the structs that the code can construct."""
    splitting = _Splitting(records, types)
    return "\n".join(ast.unparse(splitting.visit(statement)) for statement in deepcopy(parse_statements(text)))


def _is_struct(form: Form | None) -> bool:
    return _is_struct(form.target) if isinstance(form, Pointer) else isinstance(form, Struct)


def _member_form(form: Form, name: str) -> Form:
    while isinstance(form, Pointer):
        form = form.target
    if not isinstance(form, Struct) or name not in form.members:
        raise InvalidProgram(f"the tasklet uses the member {name}, which its struct lacks")
    return form.members[name]


class _Operands(ast.NodeTransformer):
    def __init__(self, values: dict[str, ast.expr]) -> None:
        self.values = values

    def visit_Name(self, node: ast.Name) -> ast.expr:
        return self.values.get(node.id, node)


class _Splitting(ast.NodeTransformer):
    """A local that holds a struct becomes one for each member too."""

    def __init__(self, records: dict[str, Record], types: dict[str, Struct]) -> None:
        self.records, self.types = dict(records), types

    def form(self, node: ast.expr) -> Form | None:
        """Of a struct or a member."""
        match node:
            case ast.Name(name) if name in self.records:
                return self.records[name].form
            case ast.Subscript(inner) | ast.IfExp(_, inner, _) if _is_struct(form := self.form(inner)):
                return form
            case ast.Attribute(owner, name) if (form := self.form(owner)) and _is_struct(form):
                return _member_form(form, name)
            case ast.Call(function, []):
                return self.types.get(ast.unparse(function).removeprefix("__DACESTRUCT_"))
        return None

    def member(self, struct: ast.expr, path: Path) -> ast.expr:
        match struct:
            case _ if not path:
                value: ast.expr = self.visit(deepcopy(struct))
                return value
            case ast.Name(name) if name in self.records:
                return ast.Name(self.records[name].connect(path))
            case ast.Subscript(ast.Name() as owner, index):
                return ast.Subscript(self.member(owner, path), self.visit(deepcopy(index)))
            case ast.Attribute(owner, name):
                return self.member(owner, (name, *path))
            case ast.Call(_, [], keywords) if form := self.form(struct):
                given = next((each.value for each in keywords if each.arg == path[0]), None)
                value = self.member(given, path[1:]) if given else ast.Constant(0)
                dtype = reduce(_member_form, path, form)
                return ast.Call(ast.Name(f"dace.{dtype}"), [value], []) if isinstance(dtype, DType) else value
            case ast.IfExp(test, yes, no):
                return ast.IfExp(self.visit(deepcopy(test)), self.member(yes, path), self.member(no, path))
        raise Unsupported(f"the member {'.'.join(path)} of {excerpt(struct)}")

    def visit_Name(self, node: ast.Name) -> ast.expr:
        if node.id in self.records:
            raise Unsupported(f"using the struct {node.id} as a whole, other than to assign it")
        return node

    def visit_Attribute(self, node: ast.Attribute) -> ast.AST:
        root = self.records.get(ast.unparse(node).partition(".")[0].partition("[")[0])
        if root and root.wcr and isinstance(node.ctx, ast.Store):
            raise Unsupported(f"conflict resolution on the single member {excerpt(node)}")
        is_member = (form := self.form(node)) and not _is_struct(form)
        return self.member(node.value, (node.attr,)) if is_member else self.generic_visit(node)

    def visit_Assign(self, node: ast.Assign) -> ast.AST:
        target, value = node.targets[0], node.value
        if isinstance(target, ast.Name) and target.id not in self.records and _is_struct(form := self.form(value)):
            assert form
            self.records[target.id] = Record(form, "", lambda path: "__".join((target.id, *path)))
        if len(node.targets) > 1 or not (form := self.form(target)) or not _is_struct(form):
            return self.generic_visit(node)
        owner = target.value if isinstance(target, ast.Subscript) else target
        wcr = self.records[owner.id].wcr if isinstance(owner, ast.Name) else ""
        match parse_expression(wcr) if wcr else None:
            case ast.Lambda(ast.arguments(args=[old, new]), body):
                value = _Operands({old.arg: target, new.arg: value}).visit(deepcopy(body))
        paths = numbers_in(form, ast.unparse(target))
        targets, values = (ast.Tuple([self.member(each, path) for path in paths]) for each in (target, value))
        return ast.copy_location(ast.Assign([targets], values), node)
