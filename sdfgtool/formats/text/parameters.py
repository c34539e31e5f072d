"""Structures and tables of pointers in the text form: a `class` for each structure, and the `unpacked` arguments."""

from __future__ import annotations

import ast
from collections.abc import Callable
from dataclasses import replace

from sdfgtool.errors import InvalidProgram, suggestion
from sdfgtool.formats.expressions import excerpt
from sdfgtool.ir.dtypes import DType
from sdfgtool.ir.nodes import Parameter, Program
from sdfgtool.ir.parameters import VOID, parameters_of, struct_types, unpacked
from sdfgtool.ir.spelling import escape, unescape


def signature_and_preamble(program: Program, declaration: Callable[[str], str]) -> tuple[list[str], list[str]]:
    """The parameters of the `def`, and the lines with which its body starts."""
    signature = [_declaration(each) if each.type else declaration(each.name) for each in parameters_of(program)]
    lines: list[str] = []
    for name, members in struct_types(program.parameters).items():
        lines += [f"class {escape(name)}:", *(f"    {_declaration(member)}" for member in members)]
    if names := unpacked(program):
        lines += ["with unpacked():", *(f"    {declaration(name)}" for name in names)]
    return signature, lines


def _declaration(part: Parameter) -> str:
    text = escape(part.type)
    for pointer in reversed(part.pointers):
        text = f"pointer({text})" if pointer == "one" else f"{text}[:]"
    return f"{escape(part.name)}: {f'inline({text}, {part.length})' if part.length else text}"


def read_parameters(
    function: ast.FunctionDef, statements: list[ast.stmt]
) -> tuple[tuple[Parameter, ...], list[ast.arg], list[ast.stmt]]:
    """The parameters if any is compound, the arguments to declare, and the statements after the preamble."""
    types: dict[str, tuple[Parameter, ...]] = dict.fromkeys((VOID, *DType.__members__), ())
    statements, members = list(statements), []
    while statements and isinstance(struct := statements[0], ast.ClassDef):
        if (name := unescape(struct.name)) in types or struct.bases or struct.decorator_list:
            raise InvalidProgram(f"line {struct.lineno}: a structure has the form `class Name:`, with a new name")
        types[name] = tuple(_part(each, types) for each in _declared(struct.body))
        del statements[0]
    match statements:
        case [ast.With([ast.withitem(ast.Call(ast.Name("unpacked"), [], []), None)], body), *statements]:
            members = _declared(body)
    plain = [each for each in function.args.args if not _is_compound(each.annotation, types)]
    parameters = (Parameter(unescape(each.arg)) if each in plain else _part(each, types) for each in function.args.args)
    return tuple(parameters) if len(plain) < len(function.args.args) else (), plain + members, statements


def _declared(body: list[ast.stmt]) -> list[ast.arg]:
    found = []
    for statement in body:
        if not isinstance(statement, ast.AnnAssign) or statement.value:
            raise InvalidProgram(f"line {statement.lineno}: expected `name: type`, found {excerpt(statement)}")
        found.append(ast.arg(ast.unparse(statement.target), statement.annotation, lineno=statement.lineno))
    return found


def _is_compound(annotation: ast.expr | None, types: dict[str, tuple[Parameter, ...]]) -> bool:
    match annotation:
        case ast.Call(ast.Name("pointer")):
            return True
        case ast.Subscript(inner, ast.Slice(None, None, None)):
            return isinstance(inner, ast.Subscript) or _is_compound(inner, types)
    return isinstance(annotation, ast.Name) and bool(types.get(unescape(annotation.id)))


def _part(declared: ast.arg, types: dict[str, tuple[Parameter, ...]]) -> Parameter:
    def read(node: ast.expr | None) -> Parameter:
        match node:
            case ast.Name(name) if unescape(name) in types:
                return Parameter(unescape(declared.arg), unescape(name), members=types[unescape(name)])
            case ast.Call(ast.Name("pointer"), [inner], []) if not (part := read(inner)).length:
                return replace(part, pointers=("one", *part.pointers))
            case ast.Subscript(inner, ast.Slice(None, None, None)) if not (part := read(inner)).length:
                return replace(part, pointers=("many", *part.pointers))
            case ast.Call(ast.Name("inline"), [inner, ast.Constant(int(length))], []) if not (
                part := read(inner)
            ).length:
                return replace(part, length=length)
        found = ast.unparse(node) if node else "no type"
        raise InvalidProgram(
            f"line {declared.lineno}: {declared.arg} needs a type such as int32, float64[:] or pointer(Name), "
            f"not {found}{suggestion(found, types)}"
        )

    return read(declared.annotation)
