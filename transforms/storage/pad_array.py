from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Annotated, Self

from sdfgtool.errors import Refused
from sdfgtool.ir.algebra import minimum, poly
from sdfgtool.ir.expr import const, op
from sdfgtool.ir.layout import fastest_first, known_shape
from sdfgtool.transforms.step import Context, Outcome, Step
from sdfgtool.transforms.storage.transients import free_array, transient_matrices

_LINE = 64


@dataclass(frozen=True)
class PadArray(Step):
    """Lengthens the rows and planes of a transient by a cache line where they would be a multiple of `period` bytes.

    Such rows compete for the same few sets of a cache. Where sizes are symbols, the program decides when it runs.
    """

    array: Annotated[str, "the transient"]
    period: Annotated[int, "a power of two, from 256 on"] = 1024

    def apply(self, context: Context) -> Outcome:
        program, array = context.program, free_array(self.array, context.program)
        if not 4 * _LINE <= self.period <= 1 << 30 or self.period & (self.period - 1):
            raise Refused(f"period is {self.period}, but must be a power of two from {4 * _LINE} to 2**30")
        shape, order = known_shape(array) or (), fastest_first(array)
        strides, stride, dense = list(array.strides), poly(1), poly(1)
        for at in order:
            if poly(array.strides[at]) != dense:
                raise Refused(f"{array.name} has gaps already")
            # If rows are padded, planes may be a multiple again.
            rest = op("mod", stride.expr(), const(self.period // array.dtype.size))
            stride += (poly(1) - minimum(rest, 1)) * (_LINE // array.dtype.size)
            strides[at], stride, dense = stride.expr(), stride * shape[at], dense * shape[at]
        if list(map(poly, strides)) == list(map(poly, array.strides)):
            raise Refused(f"no stride of {array.name} is a multiple of {self.period} bytes")
        padded = replace(array, strides=tuple(strides))
        return Outcome(Context(replace(program, containers={**program.containers, array.name: padded})))

    @classmethod
    def candidates(cls, context: Context) -> Iterable[Self]:
        return [cls(each.name) for each in transient_matrices(context.program)]
