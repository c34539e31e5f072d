from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Annotated, Self

from sdfgtool.errors import Refused, suggestion
from sdfgtool.ir.expr import refs
from sdfgtool.ir.layout import dense_strides, fastest_first, known_shape, overlaps_itself
from sdfgtool.ir.tree import expressions, walk
from sdfgtool.transforms.graph.transients import free_arrays
from sdfgtool.transforms.step import Context, Outcome, Step


@dataclass(frozen=True)
class PermuteLayout(Step):
    """Gives one dimension of a transient array the stride 1. The others keep their order, and no subscript changes."""

    array: Annotated[str, "a transient"]
    dimension: Annotated[int, "the one to become contiguous, from 0"]

    TRUSTS_MAPS = False

    def apply(self, context: Context) -> Outcome:
        program, name, free = context.program, self.array, free_arrays(context.program)
        if name not in free:
            raise Refused(f"{name} is not a transient array whose layout is free{suggestion(name, free)}")
        array = program.containers[name]
        if not (shape := known_shape(array)) or overlaps_itself(array):
            raise Refused(f"{name} has an unknown extent, or elements that overlap")
        if not 0 <= self.dimension < len(shape):
            raise Refused(f"dimension is {self.dimension}, but {name} has {len(shape)}")
        if any(
            ref.name == name and ref.view for node in walk(program.body) for e in expressions(node) for ref in refs(e)
        ):
            raise Refused(f"a view of {name} counts on its layout")
        strides = dense_strides(shape, sorted(fastest_first(array), key=lambda each: each != self.dimension))
        if strides == array.strides:
            raise Refused("it has this layout already")
        return Outcome(
            Context(replace(program, containers={**program.containers, name: replace(array, strides=strides)}))
        )

    @classmethod
    def candidates(cls, context: Context) -> Iterable[Self]:
        arrays = (context.program.containers[name] for name in sorted(free_arrays(context.program)))
        return [cls(array.name, fastest_first(array)[-1]) for array in arrays if len(array.shape) > 1]
