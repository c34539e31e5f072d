"""Python syntax to expression trees. Text is parsed, never evaluated; each format supplies its own meanings."""

from __future__ import annotations

import ast
import warnings
from functools import lru_cache, reduce

from sdfgtool.errors import InvalidProgram, Unsupported
from sdfgtool.ir.dtypes import DType
from sdfgtool.ir.expr import ARITY, ONE, Const, Expr, Op, Ref, Slice, View, cast, const, op
from sdfgtool.ir.literals import wide_value
from sdfgtool.ir.spelling import unescape

_OPERATORS: dict[type[ast.AST], str] = {
    ast.Add: "add",
    ast.Sub: "sub",
    ast.Mult: "mul",
    ast.Div: "div",
    ast.FloorDiv: "floordiv",
    ast.Mod: "mod",
    ast.BitAnd: "bitand",
    ast.BitOr: "bitor",
    ast.BitXor: "bitxor",
    ast.LShift: "shl",
    ast.RShift: "shr",
    ast.Lt: "lt",
    ast.LtE: "le",
    ast.Gt: "gt",
    ast.GtE: "ge",
    ast.Eq: "eq",
    ast.NotEq: "ne",
    ast.Pow: "pow",
    ast.USub: "neg",
    ast.Invert: "bitnot",
    ast.Not: "not",
    ast.And: "and",
    ast.Or: "or",
}
_VARIADIC = ("min", "max", "and", "or")


@lru_cache(maxsize=1 << 14)
def parse_statements(text: str) -> list[ast.stmt]:
    try:
        with warnings.catch_warnings(action="ignore"):
            return ast.parse(text).body
    except (SyntaxError, ValueError, MemoryError) as error:
        raise InvalidProgram(f"cannot parse {excerpt(text)}: {getattr(error, 'msg', error)}") from None


def parse_expression(text: str) -> ast.expr:
    match parse_statements(text.strip()):
        case [ast.Expr(value)]:
            return value
    raise InvalidProgram(f"{excerpt(text)} is not an expression")


def excerpt(text: str | ast.AST) -> str:
    text = text if isinstance(text, str) else ast.unparse(text)
    return repr(text if len(text) <= 70 else text[:67] + "...")


def dotted(node: ast.expr) -> str:
    """The text of a name such as `dace.float64`."""
    if isinstance(node, ast.Attribute) and isinstance(node.value, ast.Name):
        return f"{node.value.id}.{node.attr}"
    return ast.unparse(node)


def plain_name(node: ast.expr) -> str:
    """The text of `A` or `body.mass`. It is empty for any other expression."""
    if isinstance(node, ast.Attribute):
        return (owner := plain_name(node.value)) and f"{owner}.{node.attr}"
    return node.id if isinstance(node, ast.Name) else ""


def expanded(statement: ast.AugAssign) -> ast.Assign:
    """`x += y` as `x = x + y`."""
    value = ast.BinOp(statement.target, statement.op, statement.value)
    return ast.copy_location(ast.Assign([statement.target], value), statement)


class ExpressionReader:
    """Reads what `spell` writes."""

    def text(self, text: str) -> Expr:
        return self.read(parse_expression(text))

    def read(self, node: ast.expr) -> Expr:
        if type(node) is ast.Name:  # The two most frequent kinds, since `match` is slow.
            return self.name(unescape(node.id))
        if type(node) is ast.BinOp and type(node.op) in _OPERATORS:
            return self.operator(_OPERATORS[type(node.op)], self.read(node.left), self.read(node.right))
        match node:
            case ast.Constant(bool() | int() | float() as value):
                return const(value)
            case ast.Constant(complex() as value):
                return op("complex", const(value.real), const(value.imag))
            case ast.Call(ast.Name(function), args, []):
                return self.call(function, args)
            case ast.Call(ast.Attribute() as attribute, args, []):
                return self.call(dotted(attribute), args)
            case ast.Subscript(base, ast.Tuple(index)):
                return self.subscript(base, index)
            case ast.Subscript(base, index):
                return self.subscript(base, [index])
            case ast.UnaryOp(ast.UAdd(), operand):
                return self.read(operand)
            case ast.UnaryOp(ast.USub(), ast.Constant(int() | float() as value)):
                return const(-value)
            case ast.UnaryOp(operator, operand):
                return self.apply(_OPERATORS[type(operator)], [self.read(operand)])
            case ast.BoolOp(operator, values):
                return self.apply(_OPERATORS[type(operator)], list(map(self.read, values)))
            case ast.Compare(left, operators, rest) if all(type(each) in _OPERATORS for each in operators):
                sides = [self.read(side) for side in (left, *rest)]
                links = zip(operators, sides, sides[1:], strict=False)
                return self.apply("and", [op(_OPERATORS[type(each)], a, b) for each, a, b in links])
            case ast.IfExp(test, yes, no):
                return op("select", self.read(test), self.read(yes), self.read(no))
        return self.other(node)

    def name(self, name: str) -> Expr:
        return Ref(name)

    def subscript(self, base: ast.expr, index: list[ast.expr]) -> Expr:
        view: View | None
        match base:
            case ast.Call(ast.Attribute(owner, "view"), [offset, ast.List(shape), ast.List(strides)], []):
                view = View(self.read(offset), tuple(map(self.read, shape)), tuple(map(self.read, strides)))
            case _:
                owner, view = base, None
        if not (name := plain_name(owner)):
            raise InvalidProgram(f"{excerpt(base)} cannot be indexed")
        return Ref(unescape(name), tuple(map(self.position, index)), view)

    def position(self, node: ast.expr) -> Expr:
        if isinstance(node, ast.Slice) and node.lower and node.upper:
            return Slice(self.read(node.lower), self.read(node.upper), self.read(node.step) if node.step else ONE)
        return self.read(node)

    def operator(self, name: str, left: Expr, right: Expr) -> Expr:
        return op(name, left, right)

    def call(self, function: str, args: list[ast.expr]) -> Expr:
        match args:
            case [ast.Constant("inf" | "-inf" | "nan" as special)] if function in DType.__members__:
                return const(float(special), DType[function])
            case [arg] if function in DType.__members__:
                return cast(DType[function], self.read(arg))
        if function not in ARITY:
            raise Unsupported(f"the function {function}")
        return self.apply(function, list(map(self.read, args)))

    def apply(self, name: str, args: list[Expr]) -> Expr:
        if name in _VARIADIC and args:
            return reduce(lambda left, right: op(name, left, right), args)
        if len(args) != ARITY[name]:
            raise InvalidProgram(f"{name} takes {ARITY[name]} operands, not {len(args)}")
        if name == "neg" and isinstance(args[0], Const) and args[0].dtype.is_float:
            return const(-args[0].value, args[0].dtype)
        return Op(name, tuple(args))

    def other(self, node: ast.expr) -> Expr:
        if member := plain_name(node):
            return self.name(unescape(member))
        raise Unsupported(f"the expression {excerpt(node)}")


class SourceReader(ExpressionReader):
    """For what people write: `100000 * 100000` has Python's value. Stored files keep C's."""

    def read(self, node: ast.expr) -> Expr:
        if not isinstance(node, ast.BinOp | ast.UnaryOp | ast.Call) or not _has_only_literals(node):
            return super().read(node)
        expr = ExpressionReader().read(node)
        if (value := wide_value(expr)) is None:
            return super().read(node)
        if not DType.int64.lowest <= value <= DType.uint64.highest:
            raise InvalidProgram(f"{excerpt(node)} does not fit in 64 bits")
        return const(value, DType.int64 if value <= DType.int64.highest else DType.uint64)


def _has_only_literals(node: ast.expr) -> bool:
    match node:
        case ast.BinOp(left, _, right):
            return _has_only_literals(right) and _has_only_literals(left)
        case ast.UnaryOp(_, operand):
            return _has_only_literals(operand)
        case ast.Call(ast.Name("min" | "max" | "abs"), args, []):
            return all(map(_has_only_literals, args))
    return isinstance(node, ast.Constant) and type(node.value) is int
