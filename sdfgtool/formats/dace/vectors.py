"""A tasklet with vector connectors, as DaCe's Vectorization leaves it: a loop over the lanes."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

from sdfgtool.errors import Unsupported
from sdfgtool.formats.dace.bindings import as_slice
from sdfgtool.formats.dace.memlets import Port
from sdfgtool.formats.dace.scope import Scope
from sdfgtool.formats.dace.writes import Piece, in_blocks
from sdfgtool.formats.document import Json
from sdfgtool.ir.algebra import poly
from sdfgtool.ir.dtypes import DType
from sdfgtool.ir.expr import ONE, ZERO, Ref, Slice
from sdfgtool.ir.layout import region_shape
from sdfgtool.ir.nodes import Loop


def is_vector(port: Port) -> bool:
    return type(port.declared) is dict and port.declared.get("type") == "vector"


def by_lanes(
    inputs: list[Port], outputs: list[Port], scope: Scope, read: Callable[[list[Port], list[Port]], list[Piece]]
) -> list[Piece]:
    width = next(
        scope.subsets.index(Json(port.declared)["elements"]) for port in (*inputs, *outputs) if is_vector(port)
    )
    # Conflict resolution folds the lanes into one element.
    outputs = [
        port._replace(declared=None) if port.operand.is_single and port.operand.wcr else port for port in outputs
    ]
    for port in filter(is_vector, (*inputs, *outputs)):
        own = region_shape(port.operand.ref)[-port.operand.binding.descriptor.has_lanes :] or (ONE,)
        if own != (width,) or scope.subsets.index(Json(port.declared)["elements"]) != width:
            raise Unsupported(f"the vector connector {port.connector}, whose memlet is not one vector")
    for port in outputs:
        target = port.operand.ref
        is_read_elsewhere = any(
            other.operand.ref.name == target.name and (other.operand.ref != target or not is_vector(port))
            for other in inputs
        )
        if is_read_elsewhere or not (is_vector(port) or port.operand.wcr):
            raise Unsupported(f"vector lanes that meet in the connector {port.connector}")
    lane = Ref(scope.declare("lane", DType.int64))

    def one_lane(port: Port) -> Port:
        if not is_vector(port):
            return port
        operand = port.operand
        last = max((dim for dim, at in enumerate(operand.subset) if isinstance(at, Slice)), default=-1)
        own = enumerate(operand.subset)
        subset = tuple((poly(as_slice(at).start) + lane).expr() if dim == last else at for dim, at in own)
        declared = None if Slice in map(type, subset) else port.declared.get("dtype")
        return Port(port.connector, declared, replace(operand, subset=subset, ref=operand.at(subset)))

    body = in_blocks(read(list(map(one_lane, inputs)), list(map(one_lane, outputs))), scope.draft)
    return [Loop(lane.name, ZERO, width, scope.draft.sequence(body), id=scope.draft.private_id())]
