"""What a program does with its data: the constants that it compares with, and the values that it cannot take."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from sdfgtool.analysis.influence import sources_in, upstream
from sdfgtool.ir.expr import COMPARISONS, PREDICATES, Const, Expr, Op, Ref, names, parts, refs, subexpressions
from sdfgtool.ir.lapack import operands_of
from sdfgtool.ir.nodes import Cholesky, If, Jump, Lapack, Loop, Node, Operation, Program, Solve, While
from sdfgtool.ir.tree import escaping_jumps, every, expressions, walk

_NEED_POSITIVE = ("sqrt", "log", "log2", "log10", "log1p", "lgamma", "tgamma")
_NEED_SMALL = ("exp", "exp2", "expm1", "sinh", "cosh", "asin", "acos", "atanh")
_DIVISIONS = ("div", "floordiv", "mod", "tdiv", "trem", "fmod")


@dataclass(frozen=True)
class Habits:
    """For finite results, `positive` containers must not be negative, `small` ones must lie within 1, `divisors` must
    not be 0, and `factorized` matrices need a heavy diagonal.

    `subscripts` steer accesses or counted loops, and `endings` decide when another loop ends. `links` hold their own
    subscripts, as a linked list does.
    """

    positive: set[str]
    small: set[str]
    divisors: set[str]
    factorized: set[str]
    subscripts: set[str]
    endings: set[str]
    links: set[str]


def habits_of(program: Program) -> Habits:
    body = program.body
    sources, exprs = sources_in(body), list(_subexpressions(body))
    operators = [each for each in exprs if isinstance(each, Op)]
    rooted = [each.args[0] for each in operators if each.op in _NEED_POSITIVE or _is_fractional_power(each)]
    growing = [each.args[-1] for each in operators if each.op in (*_NEED_SMALL, "pow", "shl", "shr")]
    divisors = [each.args[1] for each in operators if each.op in _DIVISIONS]
    counts = [each.args[1] for each in operators if each.op in ("shl", "shr")]
    elements = [each for each in exprs if isinstance(each, Ref) and each.index]
    ranges = [expr for loop in every(Loop, body) for expr in expressions(loop)]
    diagonals = {ref.name for ref in elements if len(ref.index) > 1 and ref.index[-1] == ref.index[-2]}
    solved = [node.value for node in every(Cholesky, body)] + [node.matrix for node in every(Solve, body)]
    solved += [operands_of(node).matrix for node in every(Lapack, body)]
    pivots = diagonals & upstream(names(*rooted, *divisors), sources)
    own_subscripts = {ref.name: set[str]() for ref in elements if program.containers[ref.name].dtype.is_integer}
    for ref in elements:
        own_subscripts.get(ref.name, set()).update(names(*ref.index))
    return Habits(
        positive=upstream(set().union(*map(_signed, (*rooted, *counts))), sources_in(body, _signed)),
        small=upstream(names(*growing) | _gains(body, program), sources),
        divisors=upstream(names(*divisors), sources),
        factorized=upstream(pivots | names(*solved), sources_in(body, _copied)),
        subscripts=upstream(names(*ranges, *(each for ref in elements for each in ref.index)), sources),
        endings=upstream(names(*(each for loop in every(While, body) for each in _exits(loop))), sources),
        links={name for name, index in own_subscripts.items() if name in upstream(index, sources)},
    )


def _subexpressions(root: Node) -> Iterator[Expr]:
    return (part for node in walk(root) for expr in expressions(node) for part in subexpressions(expr))


def _is_fractional_power(expr: Op) -> bool:
    return expr.op == "pow" and not (isinstance(power := expr.args[1], Const) and power.value % 1 == 0)


def _signed(expr: Expr) -> set[str]:
    """The containers whose sign can make the value negative."""
    match expr:
        case Ref(name):
            return {name}
        case Op("abs" | "exp" | "sqrt" | "hypot") | Op("pow", (_, Const(2))):
            return set()
        case Op("mul", (left, right)) if left == right:
            return set()
        case Op("max" | "fmax", args) if any(isinstance(each, Const) and each.value >= 0 for each in args):
            return set()
    return set().union(*map(_signed, parts(expr)))


def _copied(expr: Expr) -> set[str]:
    return {expr.name} if isinstance(expr, Ref) else set()


def _gains(body: Node, program: Program) -> set[str]:
    """The factors by which a value in a loop is multiplied again and again."""
    found: set[str] = set()
    for loop in (node for node in _outermost(body) if not isinstance(node, Loop) or node.kind == "for"):
        sources = sources_in(loop)
        inputs: dict[str, set[str]] = {}
        for node in every(Operation, loop):
            for product in (each for expr in expressions(node)[1:] for each in subexpressions(expr)):
                if isinstance(product, Op) and product.op == "mul":
                    for own, other in (product.args, product.args[::-1]):
                        for name in (ref.name for ref in refs(own) if program.containers[ref.name].dtype.is_float):
                            if name not in inputs:
                                inputs[name] = upstream([name], sources)
                            found |= names(other) if node.target.name in inputs[name] else set()
    return found


def _outermost(root: Node) -> Iterator[Loop | While]:
    inner: set[int] = set()
    for node in walk(root):
        if isinstance(node, Loop | While) and node.id not in inner:
            inner.update(each.id for each in walk(node))
            yield node


def _exits(loop: While) -> Iterable[Expr]:
    branches = (node for node in every(If, loop) if any(isinstance(each, Jump) for each in escaping_jumps(node)))
    return loop.condition, *(condition for node in branches for condition in node.conditions)


def thresholds(*roots: Node) -> list[float]:
    """Where behaviour may jump: the constants in comparisons, extrema and roots, and what `isnan` tests for."""
    found: set[float] = {0}
    special: list[float] = []
    for root in roots:
        constants = {node.target.name: expressions(node)[1] for node in every(Operation, root) if _is_constant(node)}
        for expr in _subexpressions(root):
            if isinstance(expr, Op) and expr.op in (*COMPARISONS, "min", "max", "fmin", "fmax"):
                sides = (constants.get(each.name, each) if isinstance(each, Ref) else each for each in expr.args)
                found.update(value for side in sides for value in _constants(side))
            elif isinstance(expr, Op) and expr.op in _NEED_POSITIVE:
                found.update(value * sign for value in _constants(expr.args[0]) for sign in (1, -1))
            elif isinstance(expr, Op) and expr.op in PREDICATES:
                special = [math.inf, math.nan]
    return [*sorted(each for each in found if math.isfinite(each)), *special]


def _is_constant(node: Operation) -> bool:
    return len(expressions(node)) == 2 and not names(expressions(node)[1])


def _constants(expr: Expr, sign: int = 1) -> Iterator[float]:
    """Without those in subscripts."""
    if isinstance(expr, Const):
        yield expr.value * sign
    elif not isinstance(expr, Ref):
        for part in parts(expr):
            yield from _constants(part, -sign if isinstance(expr, Op) and expr.op == "neg" else sign)
