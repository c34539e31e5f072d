"""The ends of memlet paths."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, NamedTuple

from sdfgtool.errors import Unsupported
from sdfgtool.formats.dace.bindings import Binding, Subset
from sdfgtool.formats.dace.descriptors import dtype_of
from sdfgtool.formats.dace.graph import Edge
from sdfgtool.formats.dace.unknown_sizes import within
from sdfgtool.ir.dtypes import DType
from sdfgtool.ir.expr import Ref, Slice


@dataclass(slots=True, eq=False)
class Operand:
    """One end of a memlet path: a subset, in DaCe's terms, of what an access node names.

    `ref` is that element or region, without the dimensions of which it has one element.
    """

    binding: Binding
    subset: Subset
    edge: Edge
    access: int | None
    ref: Ref

    def at(self, subset: Subset) -> Ref:
        return self.binding.select(subset, True, self.edge.id, self.access)

    def unsqueezed(self) -> Ref:
        return self.binding.select(self.subset, False, self.edge.id, self.access)

    @property
    def units(self) -> list[bool]:
        """Which dimensions `ref` squeezes out."""
        return [type(position) is not Slice for position in self.subset]

    @property
    def is_single(self) -> bool:
        return Slice not in map(type, self.subset)

    @property
    def is_of_a_scalar(self) -> bool:
        return self.binding.descriptor.is_scalar

    @property
    def is_stream(self) -> bool:
        return self.binding.container.storage == "stream"

    @property
    def is_dynamic(self) -> bool:
        memlet = self.edge.memlet
        if self.is_stream and str(memlet.raw("volume")) not in ("None", "1"):  # The code pops as often as it likes.
            return True
        return bool(memlet.raw("dynamic")) or memlet.raw("num_accesses") in ("-1", -1)

    @property
    def wcr(self) -> str:
        memlet = self.edge.memlet
        wcr = memlet.field("wcr", str, "")
        if wcr and memlet.raw("wcr_identity") is not None:
            raise Unsupported(f"the wcr_identity of a memlet of {self.edge.data}")
        return wcr


class Port(NamedTuple):
    """An operand at a node that computes. `declared` is the JSON of its connector's type."""

    connector: str
    declared: Any
    operand: Operand

    def value_type(self, is_output: bool) -> DType | None:
        """That of a tasklet's connector which holds one value. DaCe reinterprets an array's bytes as that type."""
        if self.declared is None or (type(self.declared) is dict and self.declared.get("type") == "pointer"):
            return None
        dtype, operand = dtype_of(self.declared, self.connector), self.operand
        own = operand.binding.container.dtype
        takes_low_bytes = dtype.size == own.size or (dtype.size < own.size and not is_output)
        is_assigned = operand.is_stream or (is_output and not operand.wcr and operand.is_of_a_scalar)
        if dtype is own or is_assigned or (dtype.is_integer and own.is_integer and takes_low_bytes):
            return dtype
        raise Unsupported(f"the connector {self.connector}, which sees the {own} of {operand.edge.data} as {dtype}")


def operand_of(binding: Binding, subset: Subset | None, edge: Edge, access: int | None) -> Operand:
    subset = completed(subset, binding)
    return Operand(binding, subset, edge, access, binding.select(subset, True, edge.id, access))


def completed(subset: Subset | None, binding: Binding) -> Subset:
    """With what a memlet leaves open: all of it, unknown ends, or the lanes of vectors."""
    if subset is None:
        return binding.everything()
    if binding.descriptor.has_lanes and len(subset) < len(binding.descriptor.shape):
        subset = (*subset, binding.everything()[-1])
    return within(subset, binding)
