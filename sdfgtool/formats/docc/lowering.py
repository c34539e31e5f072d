"""Rewrites a program into what docc can say: flat memory, one operator in a tasklet, no loads inside expressions."""

from __future__ import annotations

import math
from dataclasses import replace

from sdfgtool.errors import Unsupported
from sdfgtool.formats.docc.emission import SYMBOLIC_OPERATORS, is_plain
from sdfgtool.formats.docc.library import is_docc_node
from sdfgtool.formats.docc.unknown_nodes import names_symbol
from sdfgtool.ir.draft import Draft
from sdfgtool.ir.dtypes import DType
from sdfgtool.ir.expansion import expand, separate
from sdfgtool.ir.expr import (
    COMPARISONS,
    COMPLEX_PARTS,
    ONE,
    TRUE,
    ZERO,
    Cast,
    Const,
    Expr,
    Op,
    Ref,
    const,
    integer,
    map_parts,
    negate,
    op,
    operands_of,
    parts,
)
from sdfgtool.ir.factorizations import without_lapack
from sdfgtool.ir.jump_flags import without_inner_returns
from sdfgtool.ir.nodes import (
    Block,
    Contraction,
    Einsum,
    Foreign,
    If,
    Jump,
    Loop,
    Operation,
    Program,
    Sequence,
    Statement,
    Tasklet,
    While,
)
from sdfgtool.ir.rewriting import widened
from sdfgtool.ir.tree import expressions, map_own_expressions, rewrite
from sdfgtool.ir.typecheck import converted, is_exact_integer, operand_type, type_of

Piece = Statement | Operation


def lower(program: Program) -> Program:
    draft = Draft(program)
    body = without_inner_returns(without_lapack(program.body, draft), draft)
    return draft.finish(rewrite(body, lambda statement: _Lowering(draft).statement(statement)))


class _Lowering:
    """`pieces` collects what must run before the statement at hand."""

    def __init__(self, draft: Draft) -> None:
        self.draft, self.containers = draft, draft.containers
        self.pieces: list[Piece] = []

    def statements(self, like: Block | None = None) -> list[Statement]:
        done: list[Statement] = []
        for piece in self.pieces:
            if not isinstance(piece, Operation):
                done.append(piece)
            elif done and isinstance(last := done[-1], Block) and last.kind == "dataflow":
                done[-1] = replace(last, operations=(*last.operations, piece))
            else:
                done.append(Block((piece,), id=like.id if like else self.draft.private_id(), source=piece.source))
                like = None
        return done

    def statement(self, node: Statement) -> list[Statement]:
        match node:
            case Block(operations, kind) if operations:
                if kind == "assignments" and all(map(self.is_symbolic, operations)):
                    return [node]
                for operation in operations:
                    self.operation(operation)
                return self.statements(like=node)
            case Loop():
                self.pieces.append(map_own_expressions(node, self.index))
            case Foreign(outputs, inputs, connectors):
                pairs = zip(connectors[len(outputs) :], inputs, strict=True)
                values = tuple(self.index(each) if names_symbol(name) else self.operand(each) for name, each in pairs)
                self.pieces.append(replace(node, outputs=tuple(map(self.element, outputs)), inputs=values))
            case If(conditions) if conditions:
                self.branches(node)
            case While(condition, body) if condition != TRUE:
                leave = self.draft.sequence([Jump("break", id=self.draft.private_id())])
                self.branches(If((negate(condition),), (leave,), id=self.draft.private_id()))
                return [
                    replace(node, condition=TRUE, body=replace(body, children=(*self.statements(), *body.children)))
                ]
            case _:
                return [node]
        return self.statements()

    def is_symbolic(self, operation: Operation) -> bool:
        value = expressions(operation)[1]
        is_integer = not self.containers[operation.target.name].dtype.is_float
        has_truths = any(
            isinstance(part, Op) and type_of(part, self.containers) is DType.bool for part in (value, *parts(value))
        )
        return is_integer and is_plain(value) and is_exact_integer(value, self.containers) and not has_truths

    def branches(self, node: If) -> None:
        """A later condition that needs statements of its own is tested only if the earlier ones fail."""
        first = self.condition(node.conditions[0])
        rest: tuple[Sequence, ...] = ()
        if len(node.conditions) > 1:
            others = replace(node, id=self.draft.private_id(), conditions=node.conditions[1:], bodies=node.bodies[1:])
            if all(self.is_test(condition) or condition == TRUE for condition in others.conditions):
                self.pieces.append(replace(node, conditions=(first, *others.conditions)))
                return
            rest = (self.draft.sequence(_Lowering(self.draft).statement(others)),)
        self.pieces.append(replace(node, conditions=(first, *[TRUE] * len(rest)), bodies=(node.bodies[0], *rest)))

    def is_test(self, expr: Expr) -> bool:
        """SymEngine turns comparisons around, which is wrong for NaN, so floats are compared by tasklets."""
        if isinstance(expr, Op) and expr.op in ("and", "or", "not"):
            return all(map(self.is_test, expr.args))
        is_comparison = isinstance(expr, Op) and expr.op in COMPARISONS
        return is_comparison and is_plain(expr) and is_exact_integer(expr, self.containers)

    def condition(self, expr: Expr) -> Expr:
        if expr == TRUE or self.is_test(expr):
            return expr
        return op("ne", self.temporary(DType.bool, expr), ZERO)

    def index(self, expr: Expr) -> Expr:
        if isinstance(expr, Cast) or (isinstance(expr, Ref) and not expr.is_scalar):
            return self.temporary(DType.int64, expr)
        if isinstance(expr, Op) and expr.op not in SYMBOLIC_OPERATORS - {*COMPARISONS, "and", "or", "not"}:
            return self.temporary(DType.int64, widened(expr, self.containers))
        return map_parts(expr, self.index)

    def element(self, ref: Ref) -> Ref:
        lowered = map_parts(ref, self.index)
        assert isinstance(lowered, Ref)
        return lowered

    def operation(self, node: Operation) -> None:
        if isinstance(node, Einsum) and _is_plain_einsum(node):
            self.pieces.append(node)
        elif isinstance(node, Tasklet):
            self.store(node, self.element(node.target), node.value)
        elif isinstance(node, Contraction) and not node.target.slices and (node.alpha, node.beta) != (ONE, ZERO):
            # docc's DOT overwrites its result.
            total = Ref(
                self.draft.declare(self.draft.numbered_name("_value_"), self.containers[node.target.name].dtype)
            )
            self.operation(replace(node, target=total, alpha=ONE, beta=ZERO))
            old = op("select", op("eq", node.beta, ZERO), ZERO, op("mul", node.beta, node.target))
            value = op(
                "add",
                node.target if node.beta == ONE else old,
                total if node.alpha == ONE else op("mul", node.alpha, total),
            )
            self.operation(Tasklet(node.target, value, id=self.draft.private_id()))
        else:
            steps, temporaries = separate(node, self.draft)
            outer, self.pieces = self.pieces, []
            for step in steps:
                if is_docc_node(step, self.containers):
                    self.pieces.append(map_own_expressions(step, self.operand))
                else:
                    loops = self.draft.sequence(expand(step, self.draft))
                    self.pieces += rewrite(loops, lambda statement: _Lowering(self.draft).statement(statement)).children
            inner = (
                [replace(self.draft.sequence(self.statements()), locals=temporaries)] if temporaries else self.pieces
            )
            self.pieces = [*outer, *inner]

    def temporary(self, dtype: DType, value: Expr) -> Ref:
        target = Ref(self.draft.declare(self.draft.numbered_name("_value_"), dtype))
        self.store(Tasklet(target, value, id=self.draft.private_id()), target, value)
        return target

    def operand(self, expr: Expr) -> Expr:
        if isinstance(expr, Ref | Const):
            return self.element(expr) if isinstance(expr, Ref) else expr
        if isinstance(expr, Cast):
            return self.temporary(expr.dtype, expr.arg)
        return self.temporary(type_of(expr, self.containers), expr)

    def store(self, like: Tasklet, target: Ref, value: Expr) -> None:
        """Leaves tasklets of one operator that docc has, or of a product and a sum."""
        value = self.in_docc_terms(value) if isinstance(value, Op) else value
        match value:
            case Op("select", (condition, yes, no)):
                bodies = []
                for choice in (yes, no):
                    branch = _Lowering(self.draft)
                    chosen = Cast(type_of(value, self.containers), choice)
                    branch.store(replace(like, id=self.draft.private_id()), target, chosen)
                    bodies.append(self.draft.sequence(branch.statements()))
                self.pieces.append(If((self.condition(condition), TRUE), tuple(bodies), id=self.draft.private_id()))
                return
            case Op("add", (Op("mul", (Ref() as a, Ref() as b)), Ref() as c)) if self.one_float_type(a, b, c):
                value = op("add", op("mul", self.element(a), self.element(b)), self.element(c))
            case Op(name, args):  # docc checks that operands are of the kind that the tasklet's code names.
                dtype = operand_type(name, [type_of(arg, self.containers) for arg in args])
                value = Op(name, tuple(self.operand(converted(arg, dtype, self.containers)) for arg in args))
            case Cast(dtype, arg) if (
                dtype is type_of(arg, self.containers) or dtype is self.containers[target.name].dtype
            ):
                self.store(like, target, arg)
                return
            case _:
                value = self.operand(value)
        self.pieces.append(Tasklet(target, value, id=like.id, source=like.source))

    def one_float_type(self, *exprs: Expr) -> bool:
        return {type_of(expr, self.containers) for expr in exprs} in ({DType.float32}, {DType.float64})

    def in_docc_terms(self, expr: Op) -> Expr:
        """Spells out the operators for which docc has no tasklet."""
        name, args = expr.op, expr.args
        dtype = operand_type(name, [type_of(arg, self.containers) for arg in args])
        if name in ("conj", *COMPLEX_PARTS):  # Of a real number.
            return const(0, dtype) if name == "imag" else Cast(dtype, args[0])
        if name in ("and", "or"):
            other = op("ne", args[1], ZERO)
            return op("select", args[0], *((other, const(False)) if name == "and" else (TRUE, other)))
        if name in ("not", "bitnot") or (name == "neg" and not dtype.is_float):
            return {
                "not": op("eq", args[0], ZERO),
                "bitnot": op("bitxor", args[0], const(-1, dtype)),
                "neg": op("sub", ZERO, args[0]),
            }[name]
        if name not in ("min", "max", "mod", "floordiv", "div", "pow", "isnan", "isinf", "isfinite"):
            return expr
        a, b = (each if type_of(each, self.containers) is dtype else Cast(dtype, each) for each in (args[0], args[-1]))
        if name.startswith("is"):
            return op(
                {"isnan": "ne", "isinf": "eq", "isfinite": "lt"}[name],
                op("abs", a),
                op("abs", a) if name == "isnan" else const(math.inf),
            )
        if name in ("div", "pow") and dtype.is_float:
            return op(name, a, b)
        a, b = self.operand(a), self.operand(b)
        if name in ("min", "max"):
            return op("select", op("lt" if name == "min" else "gt", b, a), b, a) if dtype.is_float else op(name, a, b)
        if name == "pow":
            if not 0 <= (exponent := integer(args[1]) or -1) <= 64:
                raise Unsupported("a power of integers with this exponent, in docc's format")
            return op("mul", a, op("pow", a, const(exponent - 1)) if exponent > 1 else ONE)
        if name == "floordiv" and dtype.is_float:
            return op("floor", op("div", a, b))
        rest = self.operand(op("fmod" if dtype.is_float else "trem", a, b))
        is_off = op("and", op("ne", rest, ZERO), op("ne", op("lt", rest, ZERO), op("lt", b, ZERO)))
        if name == "mod":
            return op("select", is_off, op("add", rest, b), rest)
        return op("sub", op("tdiv", a, b), is_off)


def _is_plain_einsum(node: Einsum) -> bool:
    match node.value:
        case Op("add", (total, term)) if total == node.target:
            operands = [total, *operands_of("mul", term)]
            return all(isinstance(each, Ref | Const) and all(map(is_plain, parts(each))) for each in operands)
    return False
