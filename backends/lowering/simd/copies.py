"""The varying containers of one loop."""

from __future__ import annotations

from dataclasses import replace

from sdfgtool.ir.dtypes import DType
from sdfgtool.ir.expr import Ref
from sdfgtool.ir.lowered import Lowering, Varying
from sdfgtool.ir.nodes import Container


class Copies:
    """A scalar or private array has a copy for each of the vectors side by side. `made` has all their names."""

    def __init__(self, draft: Lowering) -> None:
        self.draft, self.count = draft, draft.scalar("lanes")
        self.made: list[str] = []
        self.index = self.new("lane", DType.int32)
        self._copies: dict[tuple[str, int], str] = {}

    def new(self, wanted: str, dtype: DType) -> Ref:
        return Ref(self._declare(Container(wanted, dtype)))

    def of(self, name: str, vector: int) -> str:
        if (name, vector) not in self._copies:
            self._copies[name, vector] = self._declare(replace(self.draft.containers[name], name=f"{name}_{vector}"))
        return self._copies[name, vector]

    def _declare(self, like: Container) -> str:
        self.made.append(name := self.draft.free_name(like.name))
        self.draft.containers[name] = Varying(name, like.dtype, like.shape, like.strides, like.storage)
        return name
