"""Has a call look for Ctrl-C after library calls, and in the loops that may run long.

Looking takes one load, but a second exit hinders a compiler. So a loop that ends within a pass over an array, or that
has few iterations, does without.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from itertools import product

from sdfgtool.backends.lowering.ranges import tile_length
from sdfgtool.ir.algebra import trip_count
from sdfgtool.ir.expr import Cast, Expr, Op, Ref, integer, names, parts, refs
from sdfgtool.ir.lowered import Checkpoint, Lowered, Lowering
from sdfgtool.ir.nodes import Block, Loop, Node, Statement, While
from sdfgtool.ir.tree import children, every, expressions, is_library_node, outermost_loops, rewrite, walk

# In iterations of innermost loops.
_UNKNOWN, _LONG, _WORTH_A_LOOK, _BRIEF = 1 << 20, 1 << 26, 1 << 8, 1 << 22


def add_checkpoints(program: Lowered) -> Lowered:
    draft, lengths = Lowering(program), _Lengths()
    looking = {loop.id for loop in every(Loop, program.body) if lengths.needs_a_look(loop)}

    def visit(node: Statement) -> list[Statement]:
        if isinstance(node, Block) and any(map(is_library_node, node.operations)):
            return [node, Checkpoint(id=draft.private_id())]
        if isinstance(node, While) or (isinstance(node, Loop) and node.id in looking):
            statements = (Checkpoint(id=draft.private_id()), *node.body.children)
            return [replace(node, body=replace(node.body, children=statements))]
        return [node]

    return draft.finish(rewrite(program.body, visit))


class _Lengths:
    """Guesses of how many iterations of innermost loops a node stands for."""

    def __init__(self) -> None:
        self._known: dict[int, int] = {}

    def of(self, node: Node) -> int:
        if _is_open_ended(node):
            return _LONG
        if node.id not in self._known:
            inner = max(map(self.of, children(node)), default=1)
            self._known[node.id] = inner * _likely_trips(node) if isinstance(node, Loop) else inner
        return self._known[node.id]

    def is_tight(self, loop: Loop) -> bool:
        return self.of(loop.body) < _WORTH_A_LOOK

    def needs_a_look(self, loop: Loop) -> bool:
        return _is_unbounded(loop) if self.is_tight(loop) else self.of(loop) >= _LONG and not self.is_one_pass(loop)

    def is_one_pass(self, loop: Loop) -> bool:
        """Whether it has two levels that walk through an array together, and so end within one pass over memory."""
        if any(map(_is_open_ended, walk(loop))):
            return False
        return all(
            self.of(inner) < _WORTH_A_LOOK or (self.is_tight(inner) and _walk_together(loop, inner))
            for inner in outermost_loops(loop)
        )


def _is_unbounded(loop: Loop) -> bool:
    """Whether it may have very many iterations, and neither walks through an array nor has its loops do so."""
    if _likely_trips(loop) != _UNKNOWN and _likely_trips(loop) <= _BRIEF:
        return False
    return loop.var not in names(*(inner.start for inner in every(Loop, loop.body))) and not _moves_a_subscript(loop)


def _moves_a_subscript(loop: Loop) -> bool:
    return any(loop.var in subscript for index in _indices(loop) for subscript in index)


def _is_open_ended(node: Node) -> bool:
    return isinstance(node, While) or is_library_node(node)


def _walk_together(outer: Loop, inner: Loop) -> bool:
    """As in `A[i, j]` or `A[i * M + j]`, but not in `A[i + j]`."""
    return any(
        first is not second or first[outer.var] != first[inner.var]
        for index in _indices(inner)
        for first, second in product(index, index)
        if outer.var in first and inner.var in second
    )


def _indices(loop: Loop) -> Iterator[list[dict[str, bool]]]:
    """For each subscript of each access in the loop, the scalars that move it steadily, and if each has a factor."""
    for node in walk(loop.body):
        for ref in (ref for expr in expressions(node) for ref in refs(expr) if ref.index):
            yield [dict(_movers(subscript, False)) for subscript in ref.index]


def _movers(expr: Expr, is_scaled: bool) -> Iterator[tuple[str, bool]]:
    if isinstance(expr, Ref) and expr.is_scalar:
        yield expr.name, is_scaled
    elif isinstance(expr, Cast) or (isinstance(expr, Op) and expr.op in ("add", "sub", "neg", "mul")):
        for part in parts(expr):
            yield from _movers(part, is_scaled or (isinstance(expr, Op) and expr.op == "mul"))


def _likely_trips(loop: Loop) -> int:
    known = trip_count(loop.start, loop.stop, loop.step).constant
    if known is None and (length := tile_length(loop)) is not None:
        known = -(-length // abs(integer(loop.step) or 1))
    return _UNKNOWN if known is None else max(known, 1)
