"""A Fourier transform as loops, in n log n operations for any length n.

Bluestein's identity jk = (j² + k² - (k - j)²) / 2 makes a convolution of it, which transforms of a power of two carry
out. Those take Stockham's passes, whose butterflies are independent and go from one half of an array to the other.
"""

from __future__ import annotations

import math

from sdfgtool.ir.algebra import maximum, simplify
from sdfgtool.ir.draft import Draft
from sdfgtool.ir.dtypes import DType
from sdfgtool.ir.expr import ONE, ZERO, Expr, Ref, cast, const, op
from sdfgtool.ir.layout import region_shape
from sdfgtool.ir.loops import Field, Loops, field_of, minus, plus
from sdfgtool.ir.nodes import Fourier, Statement, While

_WORKING, _TWO = DType.complex128, const(2)


def fourier_loops(node: Fourier, draft: Draft) -> list[Statement]:
    writer = _Writer(node, draft)
    return writer.finish(writer.convolution())


def _turn(half_turns: Expr, parts: Expr, sign: int) -> Expr:
    angle = op("div", op("mul", const(sign * math.pi), half_turns), parts)
    return op("complex", op("cos", angle), op("sin", angle))


class _Writer(Loops):
    """The padded length is twice `half`, and 2 to the power of `passes`."""

    def __init__(self, node: Fourier, draft: Draft) -> None:
        super().__init__(draft, node.source)
        self.node, self.length = node, self.size(*region_shape(node.target))
        self.half, self.passes = self.fixed("half", ONE), self.fixed("passes", ONE)
        doubling = draft.sequence([self.update(self.half, "mul", _TWO), self.update(self.passes, "add", ONE)])
        self.prologue.append(While(op("lt", self.half, self.length), doubling, id=draft.private_id()))
        self.padded = plus(self.half, self.half)
        self.room = maximum(plus(self.length, self.length), 2)  # For `half`. A GPU must know it before a launch.
        self.twiddles = Field(self.array("twiddles", _WORKING, self.room).ref, (self.half,))

    def chirp(self, at: Expr) -> Expr:
        square = op("mod", op("mul", at, at), plus(self.length, self.length))
        return _turn(square, self.length, 1 if self.node.inverse else -1)

    def convolution(self) -> list[Statement]:
        length, padded, zero = self.length, self.padded, const(0, _WORKING)
        signal, kernel = (self.array(name, _WORKING, _TWO, plus(self.room, self.room)) for name in ("signal", "kernel"))
        last = op("mod", self.passes, _TWO)  # The half in which the passes end.

        def start(k: Ref) -> list[Statement]:
            sample = op("mul", cast(_WORKING, field_of(self.node.value)(k)), self.chirp(k))
            distance = op("min", k, minus(padded, k))
            weight = op("select", op("lt", distance, length), op("conj", self.chirp(distance)), zero)
            return [
                self.store(signal(ZERO, k), op("select", op("lt", k, length), sample, zero)),
                self.store(kernel(ZERO, k), weight),
            ]

        def product(k: Ref) -> list[Statement]:  # Conjugated before and after, a transform is its inverse.
            return [self.store(signal(ZERO, k), op("conj", op("mul", signal(last, k), kernel(last, k))))]

        def result(k: Expr) -> Expr:
            return op("div", op("mul", op("conj", signal(last, k)), self.chirp(k)), padded)

        return [
            *self.fill(self.twiddles, lambda k: _turn(k, self.half, -1)),
            self.loop(ZERO, padded, start, "map"),
            *self.transform(signal),
            *self.transform(kernel),
            self.loop(ZERO, padded, product, "map"),
            *self.transform(signal),
            *self.fill(field_of(self.node.target), result),
        ]

    def transform(self, data: Field) -> list[Statement]:
        stride = self.scalar("stride", DType.int64)

        def one_pass(number: Ref) -> list[Statement]:
            old, new = (simplify(op("mod", each, _TWO)) for each in (number, plus(number, 1)))

            def butterfly(k: Ref) -> list[Statement]:
                group = minus(k, op("mod", k, stride))
                first, second, place = data(old, k), data(old, plus(k, self.half)), plus(group, k)
                return [
                    self.store(data(new, place), op("add", first, second)),
                    self.store(
                        data(new, plus(place, stride)), op("mul", op("sub", first, second), self.twiddles(group))
                    ),
                ]

            return [self.loop(ZERO, self.half, butterfly, "map"), self.update(stride, "mul", _TWO)]

        return [self.store(stride, ONE), self.loop(ZERO, self.passes, one_pass)]
