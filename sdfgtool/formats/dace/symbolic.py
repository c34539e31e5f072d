"""Expressions that DaCe prints from SymPy: shapes, ranges, the numbers of library nodes, and many conditions."""

from __future__ import annotations

import ast
import keyword
import re
from functools import lru_cache

from sdfgtool.formats.dace.expressions import ROUNDINGS, Code
from sdfgtool.formats.expressions import parse_expression
from sdfgtool.ir.algebra import Poly, floor_div, poly, simplify
from sdfgtool.ir.expr import Expr, const, op
from sdfgtool.ir.spelling import escape

_LITERAL_KINDS = {"i": "int", "u": "uint", "f": "float"}


class Symbolic(Code):
    """Shapes, ranges and symbol mappings, where `/` is exact until something rounds it."""

    is_verbatim = False

    def parse(self, text: str) -> Expr:
        return self.read(_without_dollars(text))

    def read(self, node: ast.expr) -> Expr:
        if isinstance(node, ast.BinOp | ast.UnaryOp) and (fraction := self.fraction(node)):
            return floor_div(*fraction).expr()
        return super().read(node)

    def power(self, base: Expr, exponent: Expr) -> Expr:
        return super().power(base, exponent) if self.is_float(base, exponent) else op("pow", base, exponent)

    def fraction(self, node: ast.expr) -> tuple[Poly, Poly] | None:
        """SymPy spreads a division over a sum: `(N - 1)/4` is saved as `N/4 - 1/4`. This gathers it again."""
        if not _divides(node) or self.is_float(*map(self.read, _terms(node))):
            return None
        match node:
            case ast.UnaryOp(_, operand):
                return self.fraction(ast.BinOp(ast.Constant(0), ast.Sub(), operand))
            case ast.BinOp(left, operator, right):
                (a, b), (c, d) = (self.fraction(side) or (poly(self.read(side)), poly(1)) for side in (left, right))
                if isinstance(operator, ast.Mult | ast.Div):
                    return (a * c, b * d) if isinstance(operator, ast.Mult) else (a * d, b * c)
                c = c if isinstance(operator, ast.Add) else -c
                return (a + c, b) if b == d else (a * d + c * b, b * d)
        return None

    def call(self, function: str, args: list[ast.expr]) -> Expr:
        if function in ROUNDINGS and len(args) == 1 and (fraction := self.fraction(args[0])):
            numerator, denominator = fraction
            if function == "floor":  # DaCe's code divides as C does here.
                return simplify(op("tdiv", numerator.expr(), denominator.expr()))
            return (-floor_div(-numerator, denominator)).expr()
        return super().call(function, args)


class Factor(Code):
    """A library node's number, such as its alpha. Here `/` is exact, and SymPy's `I` may be the imaginary unit."""

    is_verbatim = False

    def parse(self, text: str) -> Expr:
        return self.read(_without_dollars(text))

    def name(self, name: str) -> Expr:
        is_unit = name == "I" and not self.names.value(name)
        return op("complex", const(0.0), const(1.0)) if is_unit else super().name(name)

    def operator(self, name: str, left: Expr, right: Expr) -> Expr:
        return op(name, left, right) if name == "div" else super().operator(name, left, right)


class ControlCode(Code):
    """Conditions and assignments between blocks. They are often printed from SymPy, whose roundings they then hold."""

    def call(self, function: str, args: list[ast.expr]) -> Expr:
        if function in ROUNDINGS and len(args) == 1 and _divides(args[0]):
            return Symbolic(self.names).call(function, args)
        return super().call(function, args)


def _divides(node: ast.expr) -> bool:
    match node:
        case ast.BinOp(left, ast.Add() | ast.Sub() | ast.Mult() | ast.Div() as operator, right):
            return isinstance(operator, ast.Div) or _divides(left) or _divides(right)
        case ast.UnaryOp(ast.USub(), operand):
            return _divides(operand)
    return False


def _terms(node: ast.expr) -> list[ast.expr]:
    """What an expression adds, subtracts, multiplies and divides."""
    match node:
        case ast.BinOp(left, ast.Add() | ast.Sub() | ast.Mult() | ast.Div(), right):
            return _terms(left) + _terms(right)
        case ast.UnaryOp(ast.USub(), operand):
            return _terms(operand)
    return [node]


@lru_cache(maxsize=1 << 14)
def _without_dollars(text: str) -> ast.expr:
    if (name := text.removeprefix("$")).isidentifier() and not keyword.iskeyword(name):
        return ast.Name(name)
    text = re.sub(r"symbol\(\$\?[^()]*\)|\$?\?", "__unknown", text)
    text = re.sub(r"symbol\(\$(\w+)[^()]*\)|\$(\w+)", lambda found: escape(found[1] or found[2]), text)
    text = re.sub(r"(\([^()]*\))c(64|128)\b", r"complex\2\1", text)
    typed = r"(?<![\w.])(\d+\.?\d*(?:e[-+]?\d+)?)([iuf])(8|16|32|64)\b"
    return parse_expression(re.sub(typed, lambda found: f"{_LITERAL_KINDS[found[2]]}{found[3]}({found[1]})", text))
