"""C++ expressions as Python's syntax trees, for conditions and loop statements. Tasklets in C++ stay text."""

from __future__ import annotations

import ast
import re
from collections import deque

from sdfgtool.errors import Unsupported
from sdfgtool.formats.document import Json
from sdfgtool.formats.expressions import excerpt, expanded, parse_expression, parse_statements

_TOKEN = re.compile(r"(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?\w*|\w+(?:::\w+)*|&&|\|\||<<|>>|\+\+|--|[<>=!]=|\S")
_NUMBER = re.compile(r"(?P<whole>0|[1-9]\d*)(?P<long>[lL]*)|(?P<real>(?=.*[.eE])[\d.]+(?:[eE][-+]?\d+)?)(?P<f>[fF]?)")
_LEVELS: list[dict[str, ast.boolop | ast.operator | ast.cmpop]] = [
    {"||": ast.Or()},
    {"&&": ast.And()},
    {"|": ast.BitOr()},
    {"^": ast.BitXor()},
    {"&": ast.BitAnd()},
    {"==": ast.Eq(), "!=": ast.NotEq()},
    {"<": ast.Lt(), "<=": ast.LtE(), ">": ast.Gt(), ">=": ast.GtE()},
    {"<<": ast.LShift(), ">>": ast.RShift()},
    {"+": ast.Add(), "-": ast.Sub()},
    {"*": ast.Mult(), "/": ast.Div(), "%": ast.Mod()},
]
_PREFIXES: dict[str, ast.unaryop] = {"!": ast.Not(), "-": ast.USub(), "+": ast.UAdd(), "~": ast.Invert()}
_ASSIGNMENT = re.compile(
    r"(?<![\w.])(\w+)\s*(?:(?:[-+*/%&|^]|//|\*\*|<<|>>)?=(?!=)|\+\+|--)|(?:\+\+|--|[(,=]\s*&)\s*(\w+)"
)
_CASTS = ("int", "long", "float", "double", "bool")


def code_of(block: Json) -> tuple[str, str]:
    """The text and the language of a code block. In the oldest files it may be bare text."""
    if type(block.value) is str:
        return block.value, "Python"
    return block.field("string_data", str, ""), block.field("language", str, "Python")


def assigned_names(text: str) -> set[str]:
    """Those that Python or C++ seems to assign, or whose address it takes."""
    return {before or after for before, after in _ASSIGNMENT.findall(text)}


def condition_of(block: Json) -> ast.expr | None:
    text, language = code_of(block)
    if not text.strip():
        return None
    return parse_expression(text) if language == "Python" else _Parser(text).whole()


def assignments_of(block: Json) -> list[tuple[str, ast.expr]]:
    """Those of a loop's first or repeated statement."""
    text, language = code_of(block)
    if language != "Python":
        return [_cpp_assignment(part.strip()) for part in text.split(";") if part.strip()]
    assignments = []
    for statement in parse_statements(text) if text else ():
        match expanded(statement) if isinstance(statement, ast.AugAssign) else statement:
            case ast.Assign([ast.Name(name)], value):
                assignments.append((name, value))
            case _:
                raise Unsupported(f"the loop statement {excerpt(statement)}")
    return assignments


def _cpp_assignment(text: str) -> tuple[str, ast.expr]:
    if found := re.fullmatch(r"([-+])\1\s*(\w+)|(\w+)\s*([-+])\4", text):
        text = f"{found[2] or found[3]} {found[1] or found[4]}= 1"
    if not (found := re.fullmatch(r"(\w+)\s*([-+*/%&|^]|<<|>>)?=(.*)", text, re.DOTALL)):
        raise Unsupported(f"the loop statement {excerpt(text)} in C++")
    name, operator, value = found.groups()
    return name, _Parser(f"{name} {operator} ({value})" if operator else value).whole()


class _Parser:
    def __init__(self, text: str) -> None:
        self.refusal = Unsupported(f"the C++ {excerpt(text)}, which is no plain expression")
        self.tokens = deque([*_TOKEN.findall(text.strip().removesuffix(";")), "", ""])

    def accept(self, token: str) -> bool:
        if self.tokens[0] != token:
            return False
        self.tokens.popleft()
        return True

    def expect(self, token: str) -> None:
        if not self.accept(token):
            raise self.refusal

    def until(self, token: str) -> ast.expr:
        found = self.choice()
        self.expect(token)
        return found

    def whole(self) -> ast.expr:
        return self.until("")

    def choice(self) -> ast.expr:
        test = self.binary(0)
        return ast.IfExp(test, self.until(":"), self.choice()) if self.accept("?") else test

    def binary(self, level: int) -> ast.expr:
        if level == len(_LEVELS):
            return self.unary()
        left = self.binary(level + 1)
        while self.tokens[0] in _LEVELS[level]:
            operator, right = _LEVELS[level][self.tokens.popleft()], self.binary(level + 1)
            if isinstance(operator, ast.boolop):
                left = ast.BoolOp(operator, [left, right])
            elif isinstance(operator, ast.cmpop):
                left = ast.Compare(left, [operator], [right])
            else:
                left = ast.BinOp(left, operator, right)
        return left

    def unary(self) -> ast.expr:
        token = self.tokens.popleft()
        if token in _PREFIXES:
            return ast.UnaryOp(_PREFIXES[token], self.unary())
        if token == "(" and self.tokens[0] in _CASTS and self.tokens[1] == ")":
            dtype, _ = self.tokens.popleft(), self.tokens.popleft()
            return _call(dtype, self.unary())
        if token == "(":
            return self.until(")")
        if number := _NUMBER.fullmatch(token):
            value = ast.Constant(int(number["whole"]) if number["whole"] else float(number["real"]))
            return _call("long", value) if number["long"] else _call("float", value) if number["f"] else value
        if not (name := token.replace("::", ".")).replace(".", "_").isidentifier():
            raise self.refusal
        if self.accept("["):
            return ast.Subscript(ast.Name(name), self.until("]"))
        if not self.accept("("):
            return ast.Name(name)
        args = [self.choice()]
        while self.accept(","):
            args.append(self.choice())
        self.expect(")")
        return _call(name, *args)


def _call(function: str, *args: ast.expr) -> ast.expr:
    return ast.Call(ast.Name(function), list(args), [])
