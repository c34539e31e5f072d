"""The sizes in which the operands of a library node must agree."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping

from sdfgtool.errors import InvalidProgram
from sdfgtool.ir.algebra import Poly, minimum, poly, product
from sdfgtool.ir.expr import ONE, Expr, Ref, const, refs, substitute
from sdfgtool.ir.lapack import operands_of
from sdfgtool.ir.layout import region_shape
from sdfgtool.ir.nodes import (
    Cholesky,
    Contraction,
    Copy,
    Elementwise,
    Fourier,
    Lapack,
    Node,
    Operation,
    Reduce,
    Solve,
    Transpose,
)
from sdfgtool.ir.spelling import spell


def extent_mismatch(node: Node, values: Mapping[str, int]) -> str | None:
    """How the operands of a library node provably disagree in size, given these values of scalars."""
    constants = {name: const(value) for name, value in values.items()}
    for ref, found, needed in agreements(node):
        left, right = (poly(substitute(size.expr(), constants)) for size in (found, needed))
        both_empty = (left.constant or 0) <= 0 and (right.constant or 0) <= 0 and left.constant is not None
        if (left - right).constant and not both_empty:
            return f"{spell(ref)} has {spell(left.expr())} elements where {spell(right.expr())} are needed"
    return None


def agreements(node: Node) -> Iterator[tuple[Ref, Poly, Poly]]:
    """For each operand of a library node, a size that it has and the size that it must have."""
    shape = region_shape(node.target) if isinstance(node, Operation) else ()

    def agree(ref: Ref, needed: list[Expr]) -> Iterator[tuple[Ref, Poly, Poly]]:
        if len(ref.slices) != len(needed):
            raise InvalidProgram(f"{spell(ref)} has {len(ref.slices)} dimensions where {len(needed)} are needed")
        return ((ref, poly(found), poly(size)) for found, size in zip(region_shape(ref), needed, strict=True))

    match node:
        case Copy(_, value):
            yield value, product(region_shape(value)), product(shape)
        case Elementwise(_, value):
            for ref in refs(value):  # Dimensions are matched from the last, and an extent of 1 fits any.
                pairs = zip(reversed(region_shape(ref)), reversed(shape), strict=False)
                yield from agree(ref, [ONE if own == ONE else needed for own, needed in pairs][::-1])
        case Transpose(target, value, axes):
            if sorted(axes) != list(range(len(value.slices))):
                raise InvalidProgram(f"the axes {list(axes)} are no permutation of the dimensions of {spell(value)}")
            yield from agree(target, [region_shape(value)[axis] for axis in axes])
        case Cholesky(target, matrix) | Solve(target, matrix, None):
            for ref in (target, matrix):
                yield from agree(ref, [(*shape, ONE)[0]] * 2)
        case Solve(target, matrix, Ref() as right):
            yield from agree(target, [*(shape[:2] or [ONE])])
            yield from agree(matrix, [shape[0]] * 2)
            yield from agree(right, list(shape))
        case Fourier(target, value):
            for ref in (target, value):
                yield from agree(ref, [(*shape, ONE)[0]])
        case Lapack(routine=routine):
            matrix, _, pivots, known = operands_of(node)
            rows, columns = (*region_shape(matrix), ONE, ONE)[:2]
            yield from agree(matrix, [rows, columns if routine == "getrf" else rows])
            yield from agree(pivots, [minimum(rows, columns) if routine == "getrf" else rows]) if pivots else ()
            yield from agree(known, [rows, *region_shape(known)[1:2]]) if known else ()
        case Reduce(target, value, _, axes):
            if len(set(axes) & set(range(len(value.slices)))) < len(axes):
                raise InvalidProgram(f"{spell(value)} does not have the axes {list(axes)}")
            yield from agree(target, [size for axis, size in enumerate(region_shape(value)) if axis not in axes])
        case Contraction(target, subscripts, factors):
            if not re.fullmatch("[a-zA-Z,]*->[a-zA-Z]*", subscripts):
                raise InvalidProgram(f"the subscripts {subscripts!r} do not have the form ik,kj->ij")
            *inputs, output = node.letters
            if not factors or len(inputs) != len(factors) or len(set(output) & set("".join(inputs))) != len(output):
                raise InvalidProgram(f"the subscripts {subscripts} do not fit {len(factors)} factors and a result")
            sizes: dict[str, Expr] = {}
            for ref, letters in zip((*factors, target), node.letters, strict=True):
                own = (*region_shape(ref), *[ONE] * len(letters))
                yield from agree(ref, [sizes.setdefault(letter, own[at]) for at, letter in enumerate(letters)])
