"""Expressions of lowered programs. A varying one is computed lane by lane, in the lanes that are off too."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from functools import reduce
from typing import Any

from sdfgtool.backends.interpret.arithmetic import Number, Trap, converter, function
from sdfgtool.backends.interpret.memory import Memory
from sdfgtool.backends.interpret.values import Thunk, Values
from sdfgtool.ir.expr import Expr, Op, Ref, integer, parts
from sdfgtool.ir.lowered import Lowered, Varying, is_varying, joins_lanes
from sdfgtool.ir.spelling import spell
from sdfgtool.ir.typecheck import EAGER, type_of

VECTOR_BYTES, THREADS = 32, 3  # Of the machine that the interpreter stands for.
_CHOICES: dict[str, Callable[[list[Any]], Any]] = {
    "both": all,
    "either": any,
    "blend": lambda got: got[2 - bool(got[0])],
}


class LaneValues(Values):
    """`lane` is the one being computed, of `lanes`. `own` has the memories of each varying container, by lane."""

    def __init__(self, program: Lowered) -> None:
        super().__init__(program)
        self.lane, self.lanes, self.in_region = 0, 1, False
        self.own: dict[str, dict[int, Memory]] = {}

    def memory(self, name: str) -> Memory:
        container = self.containers[name]
        if not isinstance(container, Varying):
            return super().memory(name)
        by_lane = self.own.setdefault(name, {})
        if self.lane not in by_lane:
            by_lane[self.lane] = memory = Memory.blank(name, container.dtype, *self.layout(name))
            memory.fill(0)
        return by_lane[self.lane]

    def undefined(self, name: str) -> None:
        """A scalar that all lanes share may be read for none of them."""
        if not self.in_region or self.containers[name].shape:
            super().undefined(name)

    def each_lane(self) -> Iterator[int]:
        outer = self.lane
        try:
            for self.lane in range(self.lanes):  # noqa: B020
                yield self.lane
        finally:
            self.lane = outer

    def in_lanes(self, thunk: Thunk) -> list[Number]:
        return [thunk() for _ in self.each_lane()]

    def value(self, expr: Expr, is_index: bool = False, leaves: Mapping[Expr, Thunk] | None = None) -> Thunk:
        if not isinstance(expr, Op):
            return super().value(expr, is_index, leaves)
        if expr.op == "parts_for":
            most, per_thread = map(self.index, expr.args[1:])
            return lambda: max(min(most(), THREADS * min(per_thread(), 2)), 1)
        if expr.op == "until_aligned":
            return lambda: self.lanes // 2
        if expr.op in EAGER:
            return self._eager(expr)
        if joins_lanes(expr.op):
            return self._joined(expr)
        if expr.op not in ("load", "load_if", "each_lane"):
            return super().value(expr, is_index, leaves)
        element, value, is_on = expr.args[0], self.value(expr.args[0]), self.value(expr.args[-1])
        step = integer(expr.args[1]) if expr.op == "load" else 0
        check = self.spacing(element, step or 0, is_on) if step or expr.op == "load_if" else None

        def masked() -> Number:
            if check:
                check()
            return value() if is_on() else 0

        return masked

    def spacing(self, element: Expr, step: int, is_on: Thunk) -> Callable[[], None]:
        """Works out the address in the first lane, as the machine does, and checks that the others follow from it."""
        assert isinstance(element, Ref)
        subscripts, place = list(map(self.index, parts(element))), self.element(element)

        def check() -> None:
            if self.lane:
                return
            for subscript in subscripts:
                subscript()
            if len({place()[1] - step * lane for lane in self.each_lane() if step and is_on()}) > 1:
                raise Trap(f"the lanes of {spell(element)} do not lie {step} apart")

        return check

    def _eager(self, expr: Op) -> Thunk:
        args, convert = list(map(self.value, expr.args)), converter(type_of(expr, self.containers))
        choose = _CHOICES[expr.op]
        return lambda: convert(choose([arg() for arg in args]))

    def _joined(self, expr: Op) -> Thunk:
        first, last, dtype = self.value(expr.args[0]), self.value(expr.args[-1]), type_of(expr, self.containers)
        if expr.op == "pick":
            return lambda: self.in_lanes(first)[self.in_lanes(last).index(True)]
        if expr.op in ("any", "fold_or", "fold_and"):
            return lambda: (all if expr.op == "fold_and" else any)(self.in_lanes(first))
        fold, convert = function(expr.op.removeprefix("fold_"), dtype), converter(dtype)
        return lambda: reduce(lambda a, b: convert(fold(a, b)), self.in_lanes(first))

    def require_uniform(self, *exprs: Expr) -> None:
        for expr in exprs:
            if is_varying(expr, self.containers):
                raise Trap(f"{spell(expr)} differs between lanes")
