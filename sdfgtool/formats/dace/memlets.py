"""Memlets as references."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, NamedTuple

from sdfgtool.errors import InvalidProgram, Unsupported
from sdfgtool.formats.dace.bindings import Binding, Subset, alias, misfit, squeezed
from sdfgtool.formats.dace.descriptors import dtype_of
from sdfgtool.formats.dace.graph import Edge, Vertex
from sdfgtool.formats.dace.grid_code import DISTRIBUTED
from sdfgtool.formats.dace.scope import Scope
from sdfgtool.formats.dace.views import view_edge, viewed
from sdfgtool.ir.algebra import poly, product
from sdfgtool.ir.dtypes import DType
from sdfgtool.ir.expr import ONE, ZERO, Expr, Ref, Slice
from sdfgtool.ir.layout import extent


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


class Memlets:
    """Those of one state. `popped` has the element of each consume scope."""

    def __init__(self, scope: Scope) -> None:
        self.scope = scope
        self.popped: dict[Vertex, Binding] = {}
        self._views: dict[Vertex, Binding] = {}

    def ports(self, vertex: Vertex) -> tuple[list[Port], list[Port]] | None:
        """The inputs and the outputs. None if a memlet is faulty: each is reported under the id of its edge."""
        inputs: list[Port] = []
        outputs: list[Port] = []
        takes, gives, is_sound = vertex.connectors("in_connectors"), vertex.connectors("out_connectors"), True
        for edge in (*vertex.incoming, *vertex.outgoing):
            try:
                if self.scope.kinds.get(edge.data) in DISTRIBUTED:
                    continue
                if edge.data and edge.target is vertex:
                    inputs.append(Port(edge.target_connector, takes.get(edge.target_connector), self.source(edge)))
                elif edge.data:
                    outputs.append(Port(edge.source_connector, gives.get(edge.source_connector), self.target(edge)))
            except InvalidProgram as error:
                self.scope.shared.findings.add(str(error), edge.at)
                is_sound = False
        return (inputs, outputs) if is_sound else None

    def source(self, edge: Edge) -> Operand:
        return self._operand(edge, edge.first().source)

    def target(self, edge: Edge) -> Operand:
        return self._operand(edge, edge.last().target)

    def _operand(self, edge: Edge, end: Vertex) -> Operand:
        if end in self.popped:
            is_whole = Slice in map(type, self._subset(edge, "subset") or ())
            return _operand(self.popped[end], None if is_whole else (ZERO,), edge, None)
        if end.kind != "AccessNode":  # Up to 1.0, two tasklets may pass a scalar directly.
            return _operand(self.scope.binding(edge.data), self._subset(edge, "subset"), edge, None)
        if end.data != edge.data:
            self.scope.entry_of(edge.data)
            self.scope.entry_of(end.data)
            raise InvalidProgram(f"memlet {edge.id} names {edge.data}, but its access node {end.id} holds {end.data}")
        return _operand(self.binding(end), self._subset(edge, "subset"), edge, end.id)

    def _subset(self, edge: Edge, key: str) -> Subset | None:
        if edge.memlet.raw("veclen") not in (None, 1):
            raise Unsupported(f"vector accesses to {edge.data}")
        return self.scope.subsets.subset(edge.memlet, key)

    def _side(self, edge: Edge, is_source: bool) -> Subset | None:
        """Of an edge between two access nodes: the subset that belongs to this end."""
        source, target = edge.first().source, edge.last().target
        if edge.data not in (source.data, target.data) and source not in self.popped:
            self.scope.entry_of(edge.data)
            raise InvalidProgram(f"memlet {edge.id} names {edge.data}, but joins {source.data} and {target.data}")
        is_within = source.data == target.data
        names_source = edge.memlet.field("is_data_src", bool, True) if is_within else edge.data != target.data
        return self._subset(edge, "subset" if names_source == is_source else "other_subset")

    def binding(self, access: Vertex) -> Binding:
        if not self.scope.is_view(access.data):
            return self.scope.binding(access.data)
        if access not in self._views or self.scope.references:  # A reference's target is chosen anew for each use.
            edge, owner = view_edge(access), self.binding(viewed(access, self.scope))
            origin = owner.select(self._side(edge, edge.target is access) or owner.everything())
            descriptor = self.scope.descriptor(access.data)
            if descriptor.dtype is not owner.container.dtype:
                raise Unsupported(f"the view {access.data}, which sees {owner.container.dtype} as {descriptor.dtype}")
            self._views[access] = alias(descriptor, owner.container, origin)
            if problem := misfit(self._views[access], origin):
                self.scope.shared.findings.add(f"the view {problem}", access.at, "warning")
        return self._views[access]

    def is_copy(self, edge: Edge) -> bool:
        """True for the innermost edge of a path between two access nodes, unless it binds a view."""
        source, target = edge.source, edge.target
        if not edge.data or not (source.data or source.is_entry) or not (target.data or target.entry):
            return False
        first = edge.first().source
        if not (first.data or first.is_entry) or not edge.last().target.data:
            return False
        return not any(self.scope.is_view(end.data) and view_edge(end) is edge for end in (source, target))

    def ends(self, edge: Edge) -> tuple[Operand, Operand]:
        """The source and the target of a copy."""
        source, target = edge.first().source, edge.last().target
        origin, destination = self.popped.get(source) or self.binding(source), self.binding(target)
        read, written = None if source in self.popped else self._side(edge, True), self._side(edge, False)
        if "stream" not in (origin.container.storage, destination.container.storage):
            if read and not written:
                written = self._implied_subset(read, destination)
            elif written and not read:
                read = self._implied_subset(written, origin)
        access = None if source in self.popped else source.id
        return _operand(origin, read, edge, access), _operand(destination, written, edge, target.id)

    def origin(self, setting: Edge) -> Ref:
        """What the edge into a reference's `set` makes it point to."""
        binding = self.binding(setting.first().source)
        return binding.select(self._side(setting, True) or binding.everything())

    def _implied_subset(self, given: Subset, other: Binding) -> Subset:
        shape = other.descriptor.shape
        if not other.container.shape and Slice not in map(type, given):
            return other.everything()
        sizes = [extent(position) if isinstance(position, Slice) else ONE for position in given]
        surplus = (product(shape) - product(sizes)).constant
        if surplus == 0 or len(given) != len(shape):
            return other.everything()
        if self.scope.shared.since_2 and surplus is not None:  # Only where the counts cannot be equal.
            return given
        origins: list[Expr] = [(-poly(offset)).expr() for offset in other.descriptor.offset]
        slices = (Slice(at, (poly(at) + size).expr(), ONE) for at, size in zip(origins, sizes, strict=True))
        return tuple(map(squeezed, slices))


def _operand(binding: Binding, subset: Subset | None, edge: Edge, access: int | None) -> Operand:
    subset = binding.everything() if subset is None else subset
    return Operand(binding, subset, edge, access, binding.select(subset, True, edge.id, access))
