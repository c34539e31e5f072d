"""The operands and attributes of one of DaCe's library nodes."""

from __future__ import annotations

from dataclasses import replace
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
from sdfgtool.ir.algebra import poly
from sdfgtool.ir.dtypes import DType
from sdfgtool.ir.expr import ONE, ZERO, Expr, Op, Ref, Slice
from sdfgtool.ir.layout import extent, region_shape
from sdfgtool.ir.loops import Field, Loops
from sdfgtool.ir.nodes import Block, Elementwise, Loop, Statement
from sdfgtool.ir.spelling import spell
from sdfgtool.ir.typecheck import type_of


class LibraryNode:
    """`before` collects what prepares its operands. `output` is the first of its outputs."""

    def __init__(self, vertex: Vertex, inputs: list[Port], outputs: list[Port], scope: Scope) -> None:
        self.vertex, self.attributes, self.scope, self.at = vertex, vertex.attributes, scope, vertex.at
        self.output, self.outputs = outputs[0].operand, {port.connector: port.operand for port in outputs}
        self.loops = Loops(scope.draft, self.at.source)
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

    def optional_integer(self, key: str, default: int | None) -> int | None:
        """DaCe leaves out an attribute that has its default, so null is not the same as none."""
        if key not in self.attributes.get(dict, {}):
            return default
        return self.attributes.field(key, int) if self.attributes[key] else None

    def type_of(self, expr: Expr) -> DType:
        return type_of(expr, self.scope.containers)

    def field(self, operand: Operand, shape: tuple[Expr, ...] | None = None) -> Field:
        """With the dimensions of its memlet, or with a shape that it must have but for extents of 1."""
        if shape is not None:
            return self.fitted(operand.ref, shape)
        return Field(operand.ref, tuple(extent(each) if isinstance(each, Slice) else ONE for each in operand.subset))

    def fitted(self, region: Ref, shape: tuple[Expr, ...]) -> Field:
        found, needed = region_shape(region), [size for size in shape if size != ONE]
        if len(found) != len(needed):
            raise InvalidProgram(f"{spell(region)} has {len(found)} dimensions where {len(needed)} are needed")
        for own, size in zip(found, needed, strict=True):
            if (poly(own) - size).constant:
                raise InvalidProgram(f"{spell(region)} has {spell(own)} elements where {spell(size)} are needed")
        return Field(region, shape)

    def apart(self, operand: Operand, shape: tuple[Expr, ...] | None = None) -> Field:
        """The field of an input, or of a copy of it if an output may overlap it."""
        field = self.field(operand, shape)
        is_written = any(each.ref.name == field.ref.name for each in self.outputs.values())
        return Field(self.saved(field.ref, field.ref), field.shape) if is_written else field

    def placed(
        self, before: list[Statement], main: list[Statement], after: list[Statement] | None = None
    ) -> list[Piece]:
        """What `loops` has written. The main part's first loop, or else its first statement, takes the node's id."""
        at = next((at for at, each in enumerate(main) if isinstance(each, Loop)), 0)
        if isinstance(first := main[at], Block):
            main[at] = replace(first, operations=(replace(first.operations[0], **self.place), *first.operations[1:]))
        else:
            main[at] = replace(first, **self.place)
        return [*self.loops.finish([*before, *main, *(after or ())])]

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
