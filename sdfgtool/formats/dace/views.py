"""Which edge binds a view, and which arrays a reference may be set to."""

from __future__ import annotations

from sdfgtool.errors import InvalidProgram, Unsupported
from sdfgtool.formats.dace.descriptors import REFERENCES
from sdfgtool.formats.dace.graph import Edge, Vertex, read_graph
from sdfgtool.formats.dace.references import Reference
from sdfgtool.formats.dace.scope import Scope
from sdfgtool.formats.dace.shared import subregions
from sdfgtool.formats.document import Json


def view_edge(view: Vertex) -> Edge:
    ins, outs = ([edge for edge in edges if edge.data] for edges in (view.incoming, view.outgoing))
    named = [edge for edge in ins if edge.target_connector == "views"]
    named += [edge for edge in outs if edge.source_connector == "views"]
    if named or (len(ins) == 1) != (len(outs) == 1):
        return named[0] if named else ins[0] if len(ins) == 1 else outs[0]
    if len(ins) != 1:
        raise InvalidProgram(f"no single edge binds the view {view.data}")
    into, out = ins[0], outs[0]
    for binds_in, binds_out in (
        (into.first().source.kind == "AccessNode", out.last().target.kind == "AccessNode"),
        (into.data != view.data, out.data != view.data),
        (into.source.is_entry, out.target.entry is not None),
    ):
        if binds_in != binds_out:
            return into if binds_in else out
    return into


def viewed(view: Vertex, scope: Scope) -> Vertex:
    """The access node at the other end of the edge that binds it."""
    edge = view_edge(view)
    owner = edge.first().source if edge.target is view else edge.last().target
    if owner.kind != "AccessNode" or (scope.is_view(owner.data) and view_edge(owner) is edge):
        raise InvalidProgram(f"the view {view.data} is not bound to a container")
    return owner


def find_references(sdfg: Json, scope: Scope) -> None:
    """Looks ahead for all that they are set to, since in a loop a use may stand before a setting that reaches it."""
    settings: dict[str, list[tuple[str, bool]]] = {name: [] for name, kind in scope.kinds.items() if kind in REFERENCES}
    if not settings:
        return
    for state in (block for region in subregions(sdfg) for block in region["nodes"]):
        if state.raw("type") == "SDFGState" and any(edge.raw("dst_connector") == "set" for edge in state["edges"]):
            for vertex in read_graph(state, scope):
                for edge in vertex.incoming if vertex.data in settings else ():
                    if edge.target_connector == "set":
                        settings[vertex.data] += _origins(edge, scope)
    for name in list(settings):
        if not scope.arrays[name]["attributes"].raw("transient") and settings.pop(name):
            raise Unsupported(f"setting the reference {name}, which comes from outside its SDFG")
    for name in settings:
        reached = [name]
        for each in reached:
            reached += dict.fromkeys(source for source, _ in settings.get(each, ()) if source not in reached)
        displaced = any(moves for each in reached for _, moves in settings.get(each, ()))
        scope.references[name] = Reference(name, scope, [each for each in reached if each not in settings], displaced)


def pointers_into(tasklet: Vertex) -> dict[str, Edge]:
    """The inputs that are declared as pointers, or have several elements."""
    declared = tasklet.connectors("in_connectors")
    return {
        name: edge
        for name, edge in tasklet.inlets.items()
        if type(declared.get(name)) is dict
        or any(each.raw("start") != each.raw("end") for each in edge.memlet["subset"]["ranges"])
    }


def _origins(setting: Edge, scope: Scope) -> list[tuple[str, bool]]:
    if (source := setting.first().source).kind == "Tasklet" and (pointers := pointers_into(source)):
        return [(_origin(edge, scope)[0], True) for edge in pointers.values()]
    return [_origin(setting, scope)]


def _origin(setting: Edge, scope: Scope) -> tuple[str, bool]:
    """The array or reference into which it points, and whether that may be anywhere but at index 0."""
    source = setting.first().source
    if source.kind != "AccessNode":
        raise Unsupported(f"setting the reference {setting.target.data} to a pointer that code computes")
    subsets = [setting.memlet[key] for key in ("subset", "other_subset")]
    starts = [each.raw("start") for subset in subsets for each in subset["ranges"]]
    is_displaced = any(start != "0" for start in starts) or any(subset.raw("indices") for subset in subsets)
    name = setting.data if source.holds(setting.data) else source.data
    while scope.is_view(source.data) and not scope.structures.has(source.data):
        data, source, is_displaced = view_edge(source).data, viewed(source, scope), True
        name = data if source.holds(data) else source.data
    if scope.structures.has(name):
        return name, is_displaced
    offset = scope.entry_of(source.data)["attributes"].field("offset", list, [])
    return source.data, is_displaced or any(shift != "0" for shift in offset)
