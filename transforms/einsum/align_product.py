from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, replace
from string import ascii_letters
from typing import Annotated, Self

from sdfgtool.errors import Refused
from sdfgtool.ir.algebra import poly
from sdfgtool.ir.expansion import letter_extents
from sdfgtool.ir.expr import ONE, ZERO, Expr, Ref
from sdfgtool.ir.layout import address, known_shape, region_shape, region_strides, whole, window
from sdfgtool.ir.nodes import Container, Contraction
from sdfgtool.ir.spelling import spell
from sdfgtool.ir.tree import every, map_operations
from sdfgtool.transforms.step import Context, Outcome, Step


@dataclass(frozen=True)
class AlignProduct(Step):
    """Restates a product in the dimensions of an array that it sees through a view.

    A dimension of the view that spans several of the array, such as a batch of `B * H` matrices, is split in all
    operands. The product can then be fused with loops over that array, and the array can shrink.
    """

    product: Contraction
    array: Annotated[str, "the operand that loses its view"]

    def apply(self, context: Context) -> Outcome:
        node, containers = self.product, context.program.containers
        operands = (*node.factors, node.target)
        chosen = next((at for at, ref in enumerate(operands) if ref.name == self.array and ref.view), None)
        if chosen is None:
            raise Refused(f"it sees no array {self.array} through a view")
        array, own = containers[self.array], node.letters[chosen]
        if len(set(own)) < len(own) or not (shape := known_shape(array)):
            raise Refused(f"it takes a diagonal of {self.array}, or the size of that is not known")
        spans = dict(zip(own, _spans(operands[chosen], array, shape), strict=True))
        spare = (letter for letter in ascii_letters if letter not in node.subscripts)
        pieces = {old: old + "".join(next(spare) for _ in span[1:]) for old, span in spans.items()}
        extents = {old: [shape[at] for at in span] for old, span in spans.items()}
        new = [
            _split(ref, letters, extents, containers[ref.name])
            for ref, letters in zip(operands, node.letters, strict=True)
        ]
        words = ["".join(pieces.get(old, old) for old in letters) for letters in node.letters]
        by_dimension = {at: letter for old, span in spans.items() for at, letter in zip(span, pieces[old], strict=True)}
        index = tuple(each if at in by_dimension else ZERO for at, each in enumerate(whole(shape)))
        new[chosen] = replace(operands[chosen], index=index, view=None)
        words[chosen] = "".join(by_dimension[at] for at in sorted(by_dimension))
        aligned = replace(
            node, target=new[-1], factors=tuple(new[:-1]), subscripts=f"{','.join(words[:-1])}->{words[-1]}"
        )
        in_order = "".join(pieces.get(old, old) for old in _summed(node))
        if context.program.strict_fp and containers[node.target.name].dtype.is_float and _summed(aligned) != in_order:
            raise Refused("it would reorder a sum, which strict floating point forbids")
        body = map_operations(context.program.body, lambda each: aligned if each.id == node.id else each)
        return Outcome(Context(replace(context.program, body=body)))

    @classmethod
    def candidates(cls, context: Context) -> Iterable[Self]:
        products = every(Contraction, context.program.body)
        return [cls(node, node.target.name) for node in products if node.target.view and len(node.letters[-1]) > 2]


def _summed(node: Contraction) -> str:
    """The letters of its sum, in the order of their loops."""
    return "".join(letter for letter in letter_extents(node) if letter not in node.letters[-1])


def _spans(region: Ref, array: Container, shape: tuple[Expr, ...]) -> list[list[int]]:
    """For each dimension of the region, those of the array that it runs through, from the outermost on."""
    left, spans = sorted(range(len(shape)), key=lambda at: shape[at] == ONE), []
    for extent, stride in zip(region_shape(region), region_strides(region, array), strict=True):
        span: list[int] = []
        covered = poly(1)
        while not span or covered != poly(extent):
            at = next((at for at in left if poly(array.strides[at]) == covered * stride), None)
            if at is None:
                raise Refused(f"{spell(region)} does not run through whole dimensions of {array.name}")
            left.remove(at)
            span, covered = [at, *span], covered * shape[at]
        spans.append(span)
    if address(region, array).terms:
        raise Refused(f"{spell(region)} does not start at the first element of {array.name}")
    return spans


def _split(region: Ref, letters: str, extents: dict[str, list[Expr]], array: Container) -> Ref:
    if all(len(extents.get(letter, ())) < 2 for letter in letters):
        return region
    shape: list[Expr] = []
    strides: list[Expr] = []
    for letter, extent, stride in reversed(
        list(zip(letters, region_shape(region), region_strides(region, array), strict=True))
    ):
        step = poly(stride)
        for piece in reversed(extents.get(letter, [extent])):
            shape, strides, step = [piece, *shape], [step.expr(), *strides], step * piece
    return window(region, array, tuple(shape), tuple(strides))
