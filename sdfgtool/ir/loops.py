"""Writes the loops that stand for one element of a program, such as a library node."""

from __future__ import annotations

from collections.abc import Callable, Collection
from dataclasses import dataclass, replace

from sdfgtool.ir.algebra import poly
from sdfgtool.ir.draft import Draft
from sdfgtool.ir.dtypes import DType
from sdfgtool.ir.expr import ONE, TRUE, ZERO, Expr, Ref, op, refs
from sdfgtool.ir.layout import region_shape, subscript, whole
from sdfgtool.ir.nodes import Block, If, Loop, LoopKind, Sequence, Source, Statement, Tasklet

Body = Callable[..., list[Statement]]  # From the variables of loops to their statements.


@dataclass(frozen=True)
class Field:
    """An array to be indexed. Its region may lack the dimensions of which `shape` has one element."""

    ref: Ref
    shape: tuple[Expr, ...]

    def __call__(self, *index: Expr) -> Ref:
        """Indices beyond its rank are dropped, so a vector serves as a matrix of one column."""
        is_squeezed = len(self.ref.slices) < len(self.shape)
        pairs = zip(index, self.shape, strict=False)
        return subscript(self.ref, (at for at, extent in pairs if extent != ONE or not is_squeezed))


def field_of(region: Ref) -> Field:
    return Field(region, region_shape(region))


def plus(index: Expr, amount: Expr | int) -> Expr:
    return (poly(index) + amount).expr()


def minus(index: Expr, amount: Expr | int) -> Expr:
    return (poly(index) - amount).expr()


class Loops:
    """`prologue` sets the sizes of the arrays in `owned`. `finish` puts both around the statements."""

    def __init__(self, draft: Draft, source: Source | None) -> None:
        self.draft, self.source = draft, source
        self.prologue: list[Statement] = []
        self.owned: list[str] = []

    def finish(self, statements: list[Statement]) -> list[Statement]:
        if not self.owned:
            return [*self.prologue, *statements]
        return [*self.prologue, Sequence(tuple(statements), tuple(self.owned), id=self.draft.private_id())]

    def scalar(self, wanted: str, dtype: DType) -> Ref:
        return Ref(self.draft.declare(wanted, dtype))

    def fixed(self, wanted: str, value: Expr) -> Ref:
        """An integer that is worked out ahead of all statements."""
        self.prologue.append(self.store(scalar := self.scalar(wanted, DType.int64), value))
        return scalar

    def size(self, extent: Expr) -> Expr:
        """The layout of an array may use scalars only."""
        return extent if all(ref.is_scalar for ref in refs(extent)) else self.fixed("size", extent)

    def array(self, wanted: str, dtype: DType, *shape: Expr) -> Field:
        kept = tuple(self.size(extent) for extent in shape if extent != ONE)
        name = self.draft.declare(wanted, dtype, kept)
        self.owned += [name] * bool(kept)
        return Field(Ref(name, whole(kept)), shape)

    def store(self, target: Ref, value: Expr) -> Block:
        return Block(
            (Tasklet(target, value, id=self.draft.private_id(), source=self.source),), id=self.draft.private_id()
        )

    def update(self, target: Ref, operator: str, value: Expr) -> Block:
        return self.store(target, op(operator, target, value))

    def when(self, condition: Expr, then: list[Statement], otherwise: list[Statement] | None = None) -> If:
        bodies = tuple(self.draft.sequence(body) for body in (then, otherwise) if body is not None)
        return If((condition, TRUE)[: len(bodies)], bodies, id=self.draft.private_id(), source=self.source)

    def loop(self, start: Expr, stop: Expr, body: Body, kind: LoopKind = "for", into: Ref | None = None) -> Loop:
        """`into` is what a loop of the kind `reduce` updates."""
        counter = self.scalar(self.draft.numbered_name("n"), DType.int64)
        loop = Loop(counter.name, start, stop, self.draft.sequence(body(counter)), id=self.draft.private_id())
        loop = replace(loop, kind=kind, schedule="sequential" if kind == "for" else "auto", source=self.source)
        return replace(loop, reductions=(into.name,)) if into and kind == "reduce" else loop

    def nest(
        self,
        shape: tuple[Expr, ...],
        body: Body,
        kind: LoopKind = "map",
        folded: Collection[int] = (),
        into: Ref | None = None,
    ) -> list[Statement]:
        """A loop for each extent but those of 1. Those of the `folded` dimensions reduce `into` a container."""

        def inside(*index: Expr) -> list[Statement]:
            if (dim := len(index)) == len(shape):
                return body(*index)
            if shape[dim] == ONE:
                return inside(*index, ZERO)
            own = "reduce" if dim in folded else kind
            return [self.loop(ZERO, shape[dim], lambda at: inside(*index, at), own, into)]

        return inside()

    def fill(self, target: Field, value: Callable[..., Expr]) -> list[Statement]:
        return self.nest(target.shape, lambda *index: [self.store(target(*index), value(*index))])
