from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Annotated, Self

from sdfgtool.analysis.unit_strides import likely_unit_strides
from sdfgtool.errors import Refused, suggestion
from sdfgtool.ir.assumptions import fixed_integers
from sdfgtool.transforms.step import Context, Outcome, Step


@dataclass(frozen=True)
class Assume(Step):
    """Records the value that an integer argument usually has, such as a stride of 1 or a small extent.

    Each nest that uses the symbol is compiled for that value behind a run-time check, beside a general version, so the
    program stays right for all values. `optimize` plans for the value; no step relies on it. A second `Assume` for the
    symbol replaces the first. See [Assumptions](optimizing.md#assumptions).
    """

    symbol: Annotated[str, "an integer argument that the program does not change"]
    value: Annotated[int, "its usual value"]

    TRUSTS_MAPS = False

    def apply(self, context: Context) -> Outcome:
        program, name = context.program, self.symbol
        if name not in program.arguments:
            raise Refused(f"{name} is not an argument{suggestion(name, fixed_integers(program))}")
        symbol = program.containers[name]
        if symbol.shape or not symbol.dtype.is_integer:
            raise Refused(f"{name} is not an integer scalar")
        if name not in fixed_integers(program):
            raise Refused(f"the program changes {name}")
        if not symbol.dtype.lowest <= self.value <= symbol.dtype.highest:
            raise Refused(f"{self.value} is not a value of {symbol.dtype}")
        if symbol.assumed == self.value:
            raise Refused(f"{name} is assumed to be {self.value} already")
        containers = {**program.containers, name: replace(symbol, assumed=self.value)}
        return Outcome(Context(replace(program, containers=containers)))

    @classmethod
    def candidates(cls, context: Context) -> Iterable[Self]:
        return [cls(name, 1) for name in likely_unit_strides(context.program)]
