"""What flows into and out of a statement, as the edges of a drawing show it."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

from sdfgtool.analysis.extremes import bound_over, value_range
from sdfgtool.ir.algebra import Poly, maximum, minimum, poly
from sdfgtool.ir.expr import ONE, ZERO, Expr, Ref, Slice, names, parts, refs
from sdfgtool.ir.layout import region_shape
from sdfgtool.ir.nodes import Effect, Loop, Node, Operation, Program, Sequence
from sdfgtool.ir.spelling import spell
from sdfgtool.ir.tree import accumulates, children, every, expressions, written

Span = tuple[Poly, Poly] | None  # The first and last index in one dimension, if they are known.
_LONGEST_SUBSET = 44


@dataclass(frozen=True)
class Memlet:
    """`position` counts the references of an operation. A memlet without one sums up all those inside a scope.

    `elements` is how many one run of the operation moves, as a tree like those of the counts; None if that varies.
    """

    name: str
    text: str
    is_write: bool
    position: int | None = None
    element_id: int | None = None
    access_id: int | None = None
    elements: Any = 1


@dataclass(frozen=True)
class _Reach:
    name: str
    is_write: bool
    spans: tuple[Span, ...] | None


def references(node: Node) -> list[Ref]:
    """In the order that `Memlet.position` counts."""
    return [ref for expr in expressions(node) for ref in refs(expr)]


class Memlets:
    def __init__(self, program: Program) -> None:
        self.program, self.containers = program, program.containers
        unchanged = set(program.arguments) - written(program.body)
        sizes = {name for name in unchanged if not (each := self.containers[name]).shape and each.dtype.is_integer}
        self.symbols = sizes | {loop.var for loop in every(Loop, program.body)}
        self._reaches: dict[int, list[_Reach]] = {}

    def own(self, node: Operation | Effect) -> list[Memlet]:
        """Symbols, such as sizes and loop variables, are known everywhere and need no edge."""
        outputs = node.outputs if isinstance(node, Effect) else (node.target,)
        found: dict[tuple[Ref, bool], Memlet] = {}
        position = 0
        for at, expr in enumerate(expressions(node)):
            for ref in refs(expr):
                is_write = at < len(outputs) and ref is expr
                if is_write or ref.name not in self.symbols:
                    memlet = Memlet(ref.name, spell(ref), is_write, position, ref.memlet, ref.access, _elements(ref))
                    found.setdefault((ref, is_write), memlet)
                position += 1
        if isinstance(node, Operation) and accumulates(node):
            found.setdefault(
                (node.target, False),
                Memlet(node.target.name, spell(node.target), False, elements=_elements(node.target)),
            )
        return list(found.values())

    def around(self, *nodes: Node) -> list[Memlet]:
        """One for each container that passes the border of these statements, in each direction."""
        inner = frozenset[str]().union(*map(written, nodes))
        reduced = {name for node in nodes if isinstance(node, Loop) for name in node.reductions}
        grouped: dict[tuple[str, bool], list[_Reach]] = {}
        for reach in (reach for node in nodes for reach in self.reaches(node)):
            passes = reach.name not in inner or reach.name in reduced or self.outlives_scopes(reach.name)
            if passes and reach.name in self.containers:
                grouped.setdefault((reach.name, reach.is_write), []).append(reach)
        return [Memlet(name, self.subset(name, each), is_write) for (name, is_write), each in grouped.items()]

    def outlives_scopes(self, name: str) -> bool:
        return name in self.program.arguments or (name in self.containers and bool(self.containers[name].shape))

    def reaches(self, node: Node) -> list[_Reach]:
        if node.id not in self._reaches:
            self._reaches[node.id] = list(dict.fromkeys(self._find_reaches(node)))
        return self._reaches[node.id]

    def _find_reaches(self, node: Node) -> Iterator[_Reach]:
        operands = references(node)
        if isinstance(node, Operation | Effect):
            for memlet in self.own(node):
                yield _Reach(memlet.name, memlet.is_write, _spans(operands[memlet.position or 0]))
            return
        yield from (_Reach(ref.name, False, _spans(ref)) for ref in operands if ref.name not in self.symbols)
        owned = node.locals if isinstance(node, Sequence) and node is not self.program.body else ()
        for reach in (reach for child in children(node) for reach in self.reaches(child)):
            if reach.name not in owned:
                is_swept = isinstance(node, Loop) and reach.spans
                yield replace(reach, spans=_swept(reach.spans or (), node)) if is_swept else reach

    def subset(self, name: str, reaches: list[_Reach]) -> str:
        """A box around the accesses; a whole dimension where nothing closer is known, or is too long to read."""
        shape = self.containers[name].shape if name in self.containers else ()
        boxes = [reach.spans for reach in reaches if reach.spans and len(reach.spans) == len(shape)]
        if len(boxes) < len(reaches):
            return name
        dimensions = zip(zip(*boxes, strict=True), shape, strict=True)
        text = f"{name}[{', '.join(_hull(spans, extent) for spans, extent in dimensions)}]"
        return text if len(text) <= _LONGEST_SUBSET + len(name) else f"{name}[…]"


def _elements(ref: Ref) -> Any:
    factors: list[Any] = []
    for extent in region_shape(ref):
        terms = poly(extent).terms.items()
        if not all(isinstance(atom, Ref) and atom.is_scalar for atoms, _ in terms for atom in atoms):
            return None
        factors.append(["max", 0, ["+", 0, *(["*", factor, *map(spell, atoms)] for atoms, factor in terms)]])
    return ["*", *factors] if factors else 1


def _spans(ref: Ref) -> tuple[Span, ...] | None:
    def span(index: Expr) -> Span:
        if any(inner.index for inner in refs(index)):
            return None
        return value_range(*parts(index)) if isinstance(index, Slice) else (poly(index), poly(index))

    return None if ref.view else tuple(map(span, ref.index))


def _swept(spans: tuple[Span, ...], loop: Node) -> tuple[Span, ...]:
    assert isinstance(loop, Loop)
    changing = written(loop.body)

    def sweep(span: Span) -> Span:
        if span is None or not changing.isdisjoint(names(span[0].expr(), span[1].expr())):
            return None
        first, last = bound_over(span[0], [loop], upper=False), bound_over(span[1], [loop], upper=True)
        return None if first is None or last is None else (first, last)

    return tuple(map(sweep, spans))


def _hull(spans: tuple[Span, ...], extent: Expr | None) -> str:
    known = [span for span in spans if span]
    overshoots = extent and any(((last + 1 - extent).constant or 0) > 0 for _, last in known)
    if overshoots or len(known) < len(spans):
        return spell(Slice(ZERO, extent, ONE)) if extent else ":"
    first, last = minimum(*(span[0] for span in known)), maximum(*(span[1] for span in known))
    return spell(first if first == last else Slice(first, (poly(last) + 1).expr(), ONE))
