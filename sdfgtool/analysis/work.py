"""A rough count of the operations and memory accesses that a part of a program performs, for decisions of scale."""

from __future__ import annotations

from collections import Counter

from sdfgtool.analysis.extremes import alternatives, bound_over
from sdfgtool.ir.algebra import INTEGER_DIVISIONS, Poly, ceil_div, direction, minimum, poly
from sdfgtool.ir.expansion import letter_extents
from sdfgtool.ir.expr import MATH, ONE, Const, Expr, Op, Ref, const, integer, map_parts, names, op, parts, refs
from sdfgtool.ir.lapack import operands_of
from sdfgtool.ir.layout import region_shape
from sdfgtool.ir.memo import remembered
from sdfgtool.ir.nodes import (
    Cholesky,
    Contraction,
    Effect,
    Fourier,
    Lapack,
    Loop,
    Node,
    Operation,
    Reduce,
    Solve,
    While,
)
from sdfgtool.ir.spelling import spell
from sdfgtool.ir.tree import children, expressions, path_to, walk, written

_UNKNOWN_TRIPS = 16
_SLOW_OPERATOR = 10
_MOST_BOUNDS = 16


def work(node: Node) -> Expr:
    """In terms of scalars that have their value before the node starts. Triangles count as rectangles."""
    return _work(node, (), written(node))


def most_work(node: Node, outer: Node) -> Expr:
    """Of one of its runs inside `outer`, in terms of scalars that have their value before that starts."""
    around = tuple(each for each in path_to(outer, node.id)[:-1] if isinstance(each, Loop))
    return _work(node, around, written(outer))


def most_trips(loop: Loop, around: tuple[Loop, ...]) -> int | None:
    """A constant bound on its iterations, wherever the loops around it stand."""
    sign, changing = direction(loop.step), frozenset(each.var for each in around)
    lengths = alternatives((poly(loop.stop) - loop.start) * sign, "min")[:_MOST_BOUNDS]
    widest = (bound_over(each, around, upper=True, avoiding=changing) for each in lengths)
    bounds = (ceil_div(each, poly(loop.step) * sign).constant for each in widest if each is not None)
    return min((max(bound, 0) for bound in bounds if bound is not None), default=None)


def _work(node: Node, loops: tuple[Loop, ...], changing: frozenset[str]) -> Expr:
    """Not multiplied out: for a tiled nest that would take hundreds of terms."""

    def times(total: Expr, length: Poly, step: Poly) -> Expr:
        bounds = (
            bound_over(each, loops, upper=True, avoiding=changing)
            for each in alternatives(length, "min")[:_MOST_BOUNDS]
        )
        trips = {ceil_div(bound, step).expr(): None for bound in bounds if bound is not None}
        known = [each for each in trips if not names(each) & changing and all(ref.is_scalar for ref in refs(each))]
        shortest = sorted(known, key=lambda each: len(spell(each)))[:2] or [const(_UNKNOWN_TRIPS)]
        return _product(minimum(*map(_without_division_by_zero, shortest)), total)

    if isinstance(node, Operation | Lapack):
        total: Expr = const(sum(map(_cost, expressions(node))))
        for extent in reversed(_extents(node)):
            total = times(total, poly(extent), poly(1))
        return total
    if isinstance(node, Effect):
        return const(_SLOW_OPERATOR)
    inside = (*loops, node) if isinstance(node, Loop) else loops
    total = _sum([_work(child, inside, changing) for child in children(node)])
    if isinstance(node, Loop):
        sign = direction(node.step)
        return times(total, (poly(node.stop) - node.start) * sign, poly(node.step) * sign)
    return _product(const(_UNKNOWN_TRIPS), total) if isinstance(node, While) else total


def _extents(node: Operation | Lapack) -> tuple[Expr, ...]:
    """Those of the loops that it stands for."""
    if isinstance(node, Lapack):
        matrix, _, _, right = operands_of(node)
        return region_shape(matrix)[0], *region_shape(right or matrix)
    if isinstance(node, Contraction):
        return tuple(letter_extents(node).values())
    shape = region_shape(node.value if isinstance(node, Reduce) else node.target)
    if isinstance(node, Fourier):
        return *shape, const(_SLOW_OPERATOR)
    return shape[:1] * 3 if isinstance(node, Cholesky | Solve) else shape


def _product(left: Expr, right: Expr) -> Expr:
    if isinstance(left, Const) and isinstance(right, Const):
        return const(min(max(int(left.value) * int(right.value), 0), 1 << 62))
    return right if left == ONE else op("mul", left, right)


def _sum(terms: list[Expr]) -> Expr:
    """As a balanced tree, since there may be thousands."""
    counts = Counter(term for term in terms if not isinstance(term, Const))
    constant = sum(integer(term) or 0 for term in terms)
    pending = [term if count == 1 else _product(const(count), term) for term, count in counts.items()]
    pending += [const(min(constant, 1 << 62))] * (bool(constant) or not pending)
    while len(pending) > 1:
        pending = [
            *(op("add", *pending[at : at + 2]) for at in range(0, len(pending) - 1, 2)),
            *pending[len(pending) // 2 * 2 :],
        ]
    return pending[0]


def operations(node: Node) -> int:
    """The cost of the operations in the node, if each ran once."""
    return remembered(node, {}, operations, lambda: sum(_cost(e) for each in walk(node) for e in expressions(each)))


def _without_division_by_zero(expr: Expr) -> Expr:
    """The count is evaluated outside the conditions that guard the program's own divisions."""
    expr = map_parts(expr, _without_division_by_zero)
    if isinstance(expr, Op) and expr.op in INTEGER_DIVISIONS and not integer(expr.args[1]):
        return op(expr.op, expr.args[0], op("max", expr.args[1], ONE))
    return expr


def _cost(expr: Expr) -> int:
    if isinstance(expr, Ref):
        return int(not expr.is_scalar)
    own = 0 if not isinstance(expr, Op) else _SLOW_OPERATOR if expr.op in (*MATH, "div", "pow") else 1
    return own + sum(map(_cost, parts(expr)))
