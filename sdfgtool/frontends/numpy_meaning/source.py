"""A function's syntax tree, with one exit, and the variables that are live in it."""

from __future__ import annotations
import __future__

import ast
import linecache
import re
import sys
import warnings
from collections.abc import Iterable, Iterator
from contextlib import suppress
from copy import copy, deepcopy
from dataclasses import dataclass, field
from functools import lru_cache
from inspect import findsource
from types import CodeType, FunctionType
from typing import Any

from sdfgtool.errors import Unsupported
from sdfgtool.frontends.jit.captures import digest_of
from sdfgtool.frontends.numpy_meaning.desugaring import Desugaring, assignment

RESULT, _RETURNED = "the result", "has returned"
Names = frozenset[str]


@dataclass
class Definition:
    """`after` has the variables that may be read after a statement, and `head` those before each turn of a loop."""

    node: ast.FunctionDef | ast.Lambda
    body: list[ast.stmt]
    tasklet_lines: set[int]
    after: dict[ast.stmt, Names] = field(default_factory=dict)
    head: dict[ast.stmt, Names] = field(default_factory=dict)


def definition_of(function: FunctionType) -> Definition:
    code = function.__code__
    linecache.checkcache(code.co_filename)
    if not (node := next(filter(None, (_find(code, text) for text in _texts(function))), None)):
        if not linecache.getlines(code.co_filename):
            raise Unsupported(f"{function.__name__} has no source to read; define it in a file or a notebook")
        raise Unsupported(f"the source of {function.__name__} is not what Python has loaded; import it again")
    own: Any = deepcopy(node)
    own.body = own.body if isinstance(own.body, list) else [ast.copy_location(ast.Return(own.body), own)]
    (desugaring := Desugaring()).generic_visit(own)
    body = own.body if ends(own.body) else [*own.body, ast.copy_location(ast.Return(None), node)]
    body = [assignment(_RETURNED, ast.Constant(False), node), *_with_one_exit(body, False)]
    definition = Definition(node, body, desugaring.tasklet_lines)
    _live_before(definition, body, frozenset([RESULT]), (frozenset(), frozenset()))
    return definition


def _texts(function: FunctionType) -> Iterator[str]:
    """Where its source may be: in a file or a cell, after `python -c`, or among the lines typed at the prompt."""
    with suppress(OSError):
        yield "".join(
            linecache.getlines(function.__code__.co_filename, function.__globals__) or findsource(function)[0]
        )
    yield from sys.orig_argv
    history = sys.modules.get("readline")
    typed = [history.get_history_item(at + 1) for at in range(history.get_current_history_length())] if history else []
    yield from reversed(
        re.findall(r"^(?:@.*\n)*(?:def|class) .*\n(?:[^\w@].*\n)*", "\n".join([*filter(None, typed), ""]), re.MULTILINE)
    )


@lru_cache(maxsize=8)
def _parsed(text: str) -> ast.Module:
    return ast.parse(text)


def _find(code: CodeType, text: str) -> ast.FunctionDef | ast.Lambda | None:
    """Only if the text compiles to this very code. A notebook compiles each statement of a cell alone."""
    flags = code.co_flags & __future__.annotations.compiler_flag | ast.PyCF_ALLOW_TOP_LEVEL_AWAIT
    try:
        with warnings.catch_warnings(action="ignore"):
            module = _parsed(text)
            first = code.co_firstlineno
            around = [top for top in module.body if _first_line(top) <= first <= (top.end_lineno or first)]
            found = [(top, node) for top in around for node in ast.walk(top) if _defines(node, code)]
            if len(found) > 1:
                raise Unsupported("several lambdas on one line")
            for top, node in found:
                for tree in (ast.Module([top], []), module):
                    if digest_of(code) in _digests(tree, code, flags):
                        assert isinstance(node, ast.FunctionDef | ast.Lambda)
                        return node
    except SyntaxError:
        pass
    return None


def _digests(tree: ast.Module, code: CodeType, flags: int) -> Iterator[str]:
    inside = _inside(compile(tree, code.co_filename, "exec", flags, dont_inherit=True))
    return (digest_of(each) for each in inside if each.co_firstlineno == code.co_firstlineno)


def _first_line(node: ast.stmt | ast.expr) -> int:
    return min(each.lineno for each in (node, *getattr(node, "decorator_list", ())))


def _defines(node: ast.AST, code: CodeType) -> bool:
    is_named = isinstance(node, ast.FunctionDef | ast.Lambda) and getattr(node, "name", "<lambda>") == code.co_name
    return is_named and _first_line(node) == code.co_firstlineno  # type: ignore[arg-type]


def _inside(code: CodeType) -> Iterator[CodeType]:
    for each in code.co_consts:
        if isinstance(each, CodeType):
            yield each
            yield from _inside(each)


def ends(body: list[ast.stmt]) -> bool:
    """Whether control never reaches what follows."""
    for statement in body:
        match statement:
            case ast.Return() | ast.Raise() | ast.Break() | ast.Continue():
                return True
            case ast.If(_, then, otherwise) if ends(then) and ends(otherwise):
                return True
            case ast.While(ast.Constant(True), inner) if not has_jump(inner, ast.Break):
                return True
    return False


def has_jump(body: list[ast.stmt], *kinds: type) -> bool:
    """One that belongs to the loop with this body."""
    return any(
        isinstance(each, kinds) or (isinstance(each, ast.If) and has_jump([*each.body, *each.orelse], *kinds))
        for each in body
    )


def _with_one_exit(body: list[ast.stmt], in_loop: bool) -> list[ast.stmt]:
    """A return sets the result and skips the rest. So a helper can be inlined, and all results get one type."""
    for at, statement in enumerate(body):
        if not any(isinstance(each, ast.Return) for each in ast.walk(statement)):
            continue
        rest, returned = body[at + 1 :], ast.Name(_RETURNED, ast.Load())
        new: list[ast.stmt]
        match statement:
            case ast.Return(value):
                result = assignment(RESULT, value or ast.Constant(None), statement)
                new, rest = [result, assignment(_RETURNED, ast.Constant(True), statement), *[ast.Break()] * in_loop], []
            case ast.If(test, then, otherwise):
                if not in_loop and (ends(then) or ends(otherwise)):
                    then, otherwise, rest = then + rest * (not ends(then)), otherwise + rest * (not ends(otherwise)), []
                new = [ast.If(test, _with_one_exit(then, in_loop), _with_one_exit(otherwise, in_loop))]
            case ast.For() | ast.While():
                loop = copy(statement)
                loop.body = _with_one_exit(loop.body, True)
                new = [loop, *[ast.If(returned, [ast.Break()], [])] * in_loop]
            case _:
                continue
        rest = _with_one_exit(rest, in_loop)
        if rest and not in_loop:
            rest = [ast.If(ast.UnaryOp(ast.Not(), returned), rest, [])]
        for each in (*new, *rest):
            ast.fix_missing_locations(each if hasattr(each, "lineno") else ast.copy_location(each, statement))
        return [*body[:at], *new, *rest]
    return body


def names_in(nodes: Iterable[ast.AST], context: type) -> Names:
    found = (each for node in nodes for each in ast.walk(node))
    return frozenset(each.id for each in found if isinstance(each, ast.Name) and isinstance(each.ctx, context))


def only_updated(body: list[ast.stmt]) -> Names:
    """The names that are assigned by `+=` and the like alone, which for an array is no rebinding."""
    nodes = [each for statement in body for each in ast.walk(statement)]
    updated = {each.target for each in nodes if isinstance(each, ast.AugAssign)}
    stored = [each for each in nodes if isinstance(each, ast.Name) and isinstance(each.ctx, ast.Store)]
    return frozenset({each.id for each in stored} - {each.id for each in stored if each not in updated})


def rotation(body: list[ast.stmt], live: Names) -> tuple[Names, int]:
    """The live variables that a loop's body only passes around, and the turns until each has its own value back."""
    origins, others = dict[str, str](), list[ast.stmt]()
    for statement in body:
        match statement:
            case ast.Assign([ast.Name() as target], ast.Name() as value):
                pairs = [(target, value)]
            case ast.Assign([ast.Tuple(targets)], ast.Tuple(values)) if len(targets) == len(values):
                pairs = list(zip(targets, values, strict=True))  # type: ignore[arg-type]
            case _:
                pairs = []
        if pairs and all(isinstance(each, ast.Name) for pair in pairs for each in pair):
            origins |= {target.id: origins.get(value.id, value.id) for target, value in pairs}
        else:
            others.append(statement)
    moved = {name: origin for name, origin in origins.items() if name in live and name != origin}
    rebound = names_in(others, ast.Store) - only_updated(others)
    is_closed = sorted(moved) == sorted(moved.values()) and rebound.isdisjoint(origins)
    # Two or three names without one that stays form one cycle.
    return (frozenset(moved), len(moved)) if is_closed and len(moved) <= 3 else (frozenset(), 0)


def _live_before(definition: Definition, body: list[ast.stmt], live: Names, jumps: tuple[Names, Names]) -> Names:
    """`jumps` has what is live where a break leads, and where a continue does."""
    for statement in reversed(body):
        definition.after[statement] = live
        match statement:
            case ast.Break() | ast.Continue():
                live = jumps[isinstance(statement, ast.Continue)]
            case ast.If(test, then, otherwise):
                branches = (_live_before(definition, each, live, jumps) for each in (then, otherwise))
                live = names_in([test], ast.Load).union(*branches)
            case ast.For() | ast.While():
                own = [statement.target, statement.iter] if isinstance(statement, ast.For) else [statement.test]
                head, grown = None, live | names_in(own if isinstance(statement, ast.While) else [], ast.Load)
                while grown != head:
                    head = grown
                    grown |= _live_before(definition, statement.body, head, (live, head)) - names_in(
                        own[:-1], ast.Store
                    )
                definition.head[statement] = grown
                live = grown | names_in(own, ast.Load)
            case ast.AugAssign(ast.Name(name)):
                live = live | {name} | names_in([statement], ast.Load)
            case ast.AnnAssign(ast.Name(name), value=ast.expr()):
                live = live - {name} | names_in([statement], ast.Load)
            case _:
                targets = getattr(statement, "targets", [])
                live = live - names_in(targets, ast.Store) | names_in([statement], ast.Load)
    return live
