"""The operands and attributes of one of DaCe's library nodes."""

from __future__ import annotations

from typing import Any

from sdfgtool.analysis.updates import COMMUTATIVE
from sdfgtool.errors import InvalidProgram
from sdfgtool.formats.dace.graph import Vertex
from sdfgtool.formats.dace.memlets import Operand, Port
from sdfgtool.formats.dace.resolutions import apply_lambda
from sdfgtool.formats.dace.scope import Scope
from sdfgtool.formats.dace.subsets import text_of
from sdfgtool.formats.dace.symbolic import Factor
from sdfgtool.formats.dace.writes import Piece
from sdfgtool.ir.expr import ZERO, Expr, Op, Ref
from sdfgtool.ir.layout import region_shape
from sdfgtool.ir.nodes import Elementwise


class LibraryNode:
    """`before` collects what prepares its operands."""

    def __init__(self, vertex: Vertex, inputs: list[Port], output: Operand, scope: Scope) -> None:
        self.attributes, self.scope, self.output, self.at = vertex.attributes, scope, output, vertex.at
        self.place: dict[str, Any] = {"id": self.at.id, "label": self.at.label, "source": self.at.source}
        self.inputs = {port.connector: port.operand for port in inputs}
        self.before: list[Piece] = []

    def input(self, *connectors: str) -> Operand:
        """The first of these that the node has; its only input if none is named."""
        found = [self.inputs[name] for name in connectors or self.inputs if name in self.inputs]
        if not found or (len(found) > 1 and not connectors):
            raise InvalidProgram(
                f"the library node needs {f'the input {connectors[0]}' if connectors else 'one input'}"
            )
        return found[0]

    def note_ignored(self, what: str) -> None:
        """What DaCe computes here depends on the expansion that it is set up for."""
        self.scope.warn(f"sdfgtool honours {what}, but DaCe's default expansion of this library node does not")

    def scale(self, key: str, default: Expr) -> Expr:
        entry = self.attributes[key]
        return Factor(self.scope).parse(text_of(entry)) if entry else default

    def axes(self, key: str, operand: Operand, default: range) -> list[int]:
        rank = len(operand.subset)
        axes = [axis.get(int) for axis in self.attributes[key]] if self.attributes[key] else list(default)
        if not all(-rank <= axis < rank for axis in axes):
            raise InvalidProgram(f"memlet {operand.edge.id} has {rank} dimensions, so it lacks some of the axes {axes}")
        return [axis % rank for axis in axes]

    def operator(self, wcr: str) -> str | None:
        """The commutative operator that the lambda applies to its two arguments, if that is all it does."""
        old, new = Ref(self.output.ref.name), Ref(self.output.ref.name, (ZERO,))
        match apply_lambda(wcr, self.scope, old, new):
            case Op(name, args) if name in COMMUTATIVE and set(args) == {old, new}:
                return name
        return None

    def fill(self, target: Ref, value: Expr) -> None:
        self.before.append(Elementwise(target, value, id=self.scope.draft.private_id(), source=self.at.source))

    def saved(self, like: Ref, value: Expr) -> Ref:
        """A temporary with the shape and type of a region, which holds this value."""
        copy = self.scope.temporary(f"{like.name}_copy", self.scope.containers[like.name].dtype, region_shape(like))
        self.fill(copy, value)
        return copy
