"""LAPACK's routines as DaCe's nodes, which take whole row-major arrays."""

from __future__ import annotations

from sdfgtool.formats.dace_export.model import CodeUnit, Lowered
from sdfgtool.formats.dace_export.ports import Port, port_for
from sdfgtool.ir.draft import Draft
from sdfgtool.ir.expr import Ref, integer
from sdfgtool.ir.factorizations import without_lapack
from sdfgtool.ir.lapack import ROLES, by_role, lapack_call
from sdfgtool.ir.layout import known_shape, region_shape, row_major, whole
from sdfgtool.ir.loops import Loops
from sdfgtool.ir.nodes import Block, Copy, Lapack, Statement
from sdfgtool.ir.tree import mentioned


def on_whole_arrays(node: Lapack, draft: Draft) -> list[Statement]:
    """Through copies where needed. DaCe overlooks extents of 1, and has no complex `potrf`, so those become loops."""
    operands, loops = by_role(node), Loops(draft, node.source)
    extents = [integer(extent) for ref in operands.values() for extent in region_shape(ref)]
    is_complex = draft.containers[operands["matrix"].name].dtype.is_complex
    if any(extent is not None and extent < 2 for extent in extents) or (is_complex and node.routine == "potrf"):
        return [without_lapack(draft.sequence([node]), draft)]
    before: list[Statement] = []
    after: list[Statement] = []

    def copy(target: Ref, value: Ref) -> Statement:
        return Block((Copy(target, value, id=draft.private_id(), source=node.source),), id=draft.private_id())

    def passed(role: str, ref: Ref) -> Ref:
        array = draft.containers[ref.name]
        is_whole = ref == Ref(ref.name, whole(known_shape(array) or ())) and array.strides == row_major(array.shape)
        if role == "info" or (is_whole and sum(each.name == ref.name for each in operands.values()) == 1):
            return ref
        held = loops.array(f"{ref.name}_dense", array.dtype, *region_shape(ref)).ref
        before.append(copy(held, ref))
        after.extend([copy(ref, held)] * ROLES[node.routine][role])
        return held

    refs = [passed(role, ref) for role, ref in operands.items()]
    return loops.finish([*before, lapack_call(node.routine, refs, node.lower, id=node.id, source=node.source), *after])


def lapack_unit(node: Lapack, lowered: Lowered) -> CodeUnit:
    name, operands = node.routine, by_role(node)

    def ports(**roles: str) -> tuple[Port, ...]:
        connected = ((connector, operands[role]) for connector, role in roles.items() if role in operands)
        return tuple(port_for(connector, ref, lowered.program.containers[ref.name]) for connector, ref in connected)

    if name == "getrs":
        reads, writes = ports(_a="matrix", _rhs_in="right"), ports(_rhs_out="right", _res="info")
    else:
        reads, writes = ports(_xin="matrix"), ports(_xout="matrix", _res="info")
    return CodeUnit(
        kind="LibraryNode",
        label=name,
        classpath=f"dace.libraries.lapack.nodes.{name}.{name.capitalize()}",
        attributes={"name": name, "implementation": "OpenBLAS"} | ({"lower": node.lower} if name == "potrf" else {}),
        reads=reads if name == "getrf" else (*reads, *ports(_ipiv="pivots")),
        writes=(*writes, *ports(_ipiv="pivots")) if name == "getrf" else writes,
        uses=mentioned(node),
    )
