"""Memlets as references."""

from __future__ import annotations

from sdfgtool.errors import InvalidProgram, Unsupported
from sdfgtool.formats.dace.bindings import Binding, Subset, alias, misfit, squeezed
from sdfgtool.formats.dace.compounds import Compound
from sdfgtool.formats.dace.connectors import (
    Whole,
    add_members,
    check_shadows,
    name_tested_arrays,
    with_declared_type,
    with_vector_type,
)
from sdfgtool.formats.dace.forms import numbers_in
from sdfgtool.formats.dace.graph import Edge, Vertex
from sdfgtool.formats.dace.grid_code import DISTRIBUTED
from sdfgtool.formats.dace.operands import Operand as Operand
from sdfgtool.formats.dace.operands import Port as Port
from sdfgtool.formats.dace.operands import completed, operand_of
from sdfgtool.formats.dace.reinterpreting import seen_as
from sdfgtool.formats.dace.scope import Scope
from sdfgtool.formats.dace.structures import Place
from sdfgtool.formats.dace.tiles import has_tiles, tiled
from sdfgtool.formats.dace.unknown_sizes import sized_like
from sdfgtool.formats.dace.views import view_edge, viewed
from sdfgtool.ir.algebra import poly, product
from sdfgtool.ir.expr import ONE, ZERO, Expr, Ref, Slice
from sdfgtool.ir.layout import extent

End = tuple[Place, Subset | None, int | None]  # With the id of its access node.


class Memlets:
    """Those of one state. `popped` has the element of each consume scope."""

    def __init__(self, scope: Scope) -> None:
        self.scope = scope
        self.popped: dict[Vertex, Binding] = {}
        self._views: dict[Vertex, Place] = {}

    def ports(self, vertex: Vertex) -> tuple[list[Port], list[Port]] | None:
        """The inputs and the outputs. None if a memlet is faulty: each is reported under the id of its edge."""
        inputs: list[Port] = []
        outputs: list[Port] = []
        takes, gives, is_sound = vertex.connectors("in_connectors"), vertex.connectors("out_connectors"), True
        vertex.attributes, wholes = vertex.json["attributes"], list[Whole]()
        for edge in (edge for edge in (*vertex.incoming, *vertex.outgoing) if edge.data):
            is_input = edge.target is vertex
            connector = edge.target_connector if is_input else edge.source_connector
            try:
                if self.scope.kinds.get(edge.data) in DISTRIBUTED:
                    continue
                place, subset, access = self._end(edge, is_input)
                if isinstance(place, Compound) and vertex.kind == "Tasklet" and Slice not in map(type, subset or ()):
                    place, subset = (place.at(subset), None) if subset else (place, None)
                if isinstance(place, Compound):
                    wholes.append(Whole(connector, place, subset, edge, access))
                    continue
                declared = (takes if is_input else gives).get(connector)
                if subset and vertex.kind != "NestedSDFG" and has_tiles(edge, "subset"):
                    if vertex.kind != "Tasklet":
                        raise Unsupported("a range with a tile size at a library node")
                    place, subset = tiled(place, subset, edge, "subset", self.scope, is_copy=False), None
                port = Port(connector, declared, operand_of(place, subset, edge, access))
                if declared and declared != place.container.dtype.name and vertex.kind == "Tasklet":
                    port = with_declared_type(port, not is_input, self.scope)
                if place.descriptor.has_lanes or type(declared) is dict:
                    port = _with_lanes(port, vertex, self.scope)
                (inputs if is_input else outputs).append(port)
            except InvalidProgram as error:
                self.scope.shared.findings.add(str(error), edge.at)
                is_sound = False
        if is_sound and vertex.kind == "Tasklet":
            name_tested_arrays(vertex, inputs, outputs, self.scope)
            check_shadows(vertex, inputs, outputs, self.scope)
            if wholes:
                add_members(vertex, wholes, inputs, outputs, self.scope)
        elif wholes and vertex.kind not in ("NestedSDFG", "Tasklet"):
            raise Unsupported(f"the structure {wholes[0].edge.data} as an operand of a library node")
        self.scope.handed = wholes
        return (inputs, outputs) if is_sound else None

    def source(self, edge: Edge) -> Operand:
        place, subset, access = self._end(edge, True)
        return operand_of(_numbers(place, edge), subset, edge, access)

    def _end(self, edge: Edge, is_source: bool) -> End:
        end = edge.first().source if is_source else edge.last().target
        if end in self.popped:
            is_whole = Slice in map(type, self._subset(edge, "subset") or ())
            return self.popped[end], None if is_whole else (ZERO,), None
        if end.kind != "AccessNode":  # Up to 1.0, two tasklets may pass a scalar directly.
            return self.scope.place_of(edge.data), self._subset(edge, "subset"), None
        if not end.holds(edge.data):
            self.scope.entry_of(edge.data.partition(".")[0])
            self.scope.entry_of(end.data.partition(".")[0])
            raise InvalidProgram(f"memlet {edge.id} names {edge.data}, but its access node {end.id} holds {end.data}")
        return self.place(end, edge.data), self._subset(edge, "subset"), end.id

    def _subset(self, edge: Edge, key: str) -> Subset | None:
        if edge.memlet.raw("veclen") not in (None, 1):
            raise Unsupported(f"vector accesses to {edge.data}")
        return self.scope.subsets.subset(edge.memlet, key)

    def _side(self, edge: Edge, is_source: bool) -> str:
        """Of an edge between two access nodes: the key of the subset that belongs to this end."""
        source, target = edge.first().source, edge.last().target
        if not (source.holds(edge.data) or target.holds(edge.data) or source in self.popped):
            self.scope.entry_of(edge.data.partition(".")[0])
            raise InvalidProgram(f"memlet {edge.id} names {edge.data}, but joins {source.data} and {target.data}")
        is_within = source.holds(edge.data) and target.holds(edge.data)
        names_source = edge.memlet.field("is_data_src", bool, True) if is_within else not target.holds(edge.data)
        return "subset" if names_source == is_source else "other_subset"

    def _joined(self, edge: Edge, is_source: bool, is_viewed: bool = False) -> tuple[Place, Subset | None]:
        """One end of an edge between two access nodes. A member is named by a memlet, or else by the connector."""
        key, outer = self._side(edge, is_source), edge.first() if is_source else edge.last()
        end, member = (outer.source, outer.source_connector) if is_source else (outer.target, outer.target_connector)
        name = edge.data if key == "subset" else outer.data if outer is not edge and end.holds(outer.data) else end.data
        # A view of a whole member needs none of the symbols in which this SDFG declares that.
        if is_viewed and "." in name and self.scope.structures.starts_with(name, edge.memlet[key]):
            return self.place(end, name, as_declared=False), None
        place = self.place(end, name)
        if isinstance(place, Compound) and name == end.data and member not in ("", "views", "set"):
            place = place.at(self._subset(edge, key))
            return self.scope.structures.inside(place, name, f"{name}.{member}", not is_viewed), None
        subset = self._subset(edge, key)
        if subset and isinstance(place, Binding) and not is_viewed and has_tiles(edge, key):
            place = tiled(place, subset, edge, key, self.scope, is_copy=True)
            return place, place.everything()
        return place, subset

    def place(self, access: Vertex, name: str = "", as_declared: bool = True) -> Place:
        """What the access node holds, or the member of it with this name."""
        scope, name = self.scope, name or access.data
        if not scope.is_view(access.data):
            return scope.place_of(name, as_declared)
        if access not in self._views or scope.references:  # A reference's target is chosen anew for each use.
            self._views[access] = self._view(access)
            scope.structures.note_view(access.data, self._views[access])
        return scope.structures.inside(self._views[access], access.data, name, as_declared)

    def _view(self, access: Vertex) -> Place:
        scope, name, edge = self.scope, access.data, view_edge(access)
        viewed(access, scope)
        owner, subset = self._joined(edge, edge.target is access, is_viewed=True)
        if isinstance(owner, Compound):
            owner, subset = owner.seen_as(scope.structures.form(name), subset, scope, False), None
        if isinstance(owner, Compound) != scope.structures.has(name):
            raise Unsupported(f"the view {name}, which sees a structure as numbers or numbers as a structure")
        if isinstance(owner, Compound):
            return owner
        origin, descriptor = owner.select(completed(subset, owner)), sized_like(scope.descriptor(name), owner)
        if descriptor.dtype is not owner.container.dtype:
            return seen_as(descriptor, owner.container, origin, scope.shared, f"the view {name}")
        binding = alias(descriptor, owner.container, origin)
        if problem := misfit(binding, origin):
            scope.shared.findings.add(f"the view {problem}", access.at, "warning")
        return binding

    def is_copy(self, edge: Edge) -> bool:
        """True for the innermost edge of a path between two access nodes, unless it binds a view."""
        source, target = edge.source, edge.target
        if not edge.data or not (source.data or source.is_entry) or not (target.data or target.entry):
            return False
        first = edge.first().source
        if not (first.data or first.is_entry) or not edge.last().target.data:
            return False
        return not any(self.scope.is_view(end.data) and view_edge(end) is edge for end in (source, target))

    def copies(self, edge: Edge) -> list[tuple[Operand, Operand]]:
        """The source and the target of a copy. One of structs is a copy of each member."""
        source, target = edge.first().source, edge.last().target
        origin, read = (self.popped[source], None) if source in self.popped else self._joined(edge, True)
        destination, written = self._joined(edge, False)
        pairs: list[tuple[Place, Place]] = [(origin, destination)]
        if isinstance(origin, Compound) and isinstance(destination, Compound):
            if edge.memlet.raw("wcr"):
                raise Unsupported(f"conflict resolution on a copy of the struct {edge.data}")
            if origin.is_behind_pointer or destination.is_behind_pointer:
                raise Unsupported(f"copying {edge.data}, which DaCe holds as a pointer; copy its members")
            pairs = [(origin.along(path), destination.along(path)) for path in numbers_in(origin.form, origin.path)]
        access, ends = None if source in self.popped else source.id, []
        for left, right in ((_numbers(left, edge), _numbers(right, edge)) for left, right in pairs):
            own, other = read and completed(read, left), written and completed(written, right)
            if "stream" not in (left.container.storage, right.container.storage):
                if own and not other:
                    other = self._implied_subset(own, right)
                elif other and not own:
                    own = self._implied_subset(other, left)
            ends.append((operand_of(left, own, edge, access), operand_of(right, other, edge, target.id)))
        return ends

    def origin(self, setting: Edge) -> Ref:
        """What the edge into a reference's `set` makes it point to."""
        place, subset = self._joined(setting, True)
        binding = _numbers(place, setting)
        return binding.select(completed(subset, binding))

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


def _numbers(place: Place, edge: Edge) -> Binding:
    if isinstance(place, Compound):
        raise Unsupported(f"memlet {edge.id}, which takes the structure or table {place.path} for numbers")
    return place


def _with_lanes(port: Port, vertex: Vertex, scope: Scope) -> Port:
    if vertex.kind == "Tasklet":
        return with_vector_type(port, vertex, scope)
    is_blind = vertex.kind == "NestedSDFG" or vertex.json.field("classpath", str, "").endswith("CopyLibraryNode")
    if port.operand.binding.descriptor.has_lanes and not is_blind:
        raise Unsupported(f"the array of vectors {port.operand.edge.data} as an operand of a library node")
    return port
