"""DaCe's `Stencil`, whose code subscripts its connectors by constant offsets, as a nest of maps."""

from __future__ import annotations

import ast
from typing import NamedTuple

from sdfgtool.errors import InvalidProgram
from sdfgtool.formats.dace.cpp import code_of
from sdfgtool.formats.dace.library_nodes import LibraryNode
from sdfgtool.formats.dace.memlets import Operand
from sdfgtool.formats.dace.subsets import text_of
from sdfgtool.formats.dace.tasklets import read_statements
from sdfgtool.formats.dace.writes import Piece, in_blocks
from sdfgtool.formats.document import Json
from sdfgtool.formats.expressions import excerpt, parse_statements
from sdfgtool.ir.expr import Expr, Ref, const, op
from sdfgtool.ir.loops import Field, minus, plus
from sdfgtool.ir.nodes import Statement

_KINDS = ("shrink", "constant", "copy")


class _Access(NamedTuple):
    connector: str
    offsets: tuple[int, ...]


class _Accesses(ast.NodeTransformer):
    """Gives each subscript of a connector a name."""

    def __init__(self, connectors: set[str]) -> None:
        self.connectors = connectors
        self.names: dict[_Access, str] = {}

    def visit_Subscript(self, node: ast.Subscript) -> ast.AST:
        if not isinstance(node.value, ast.Name) or node.value.id not in self.connectors:
            return self.generic_visit(node)
        try:
            offsets = tuple(
                map(ast.literal_eval, node.slice.elts if isinstance(node.slice, ast.Tuple) else [node.slice])
            )
        except (ValueError, TypeError):
            offsets = (None,)
        if not all(type(offset) is int for offset in offsets):
            raise InvalidProgram(f"a stencil's offsets are integer constants, unlike those of {excerpt(node)}")
        name = "_".join((node.value.id, "at", *(str(offset).replace("-", "m") for offset in offsets)))
        return ast.Name(self.names.setdefault(_Access(node.value.id, offsets), name), node.ctx)


def stencil(node: LibraryNode) -> list[Piece]:
    return _Stencil(node).pieces()


class _Stencil:
    """The points are those of its operand of the highest rank. Offsets count from the point that is written."""

    def __init__(self, node: LibraryNode) -> None:
        self.node, self.loops = node, node.loops
        self.shape = max((node.field(each).shape for each in (*node.outputs.values(), *node.inputs.values())), key=len)
        accesses = _Accesses({*node.inputs, *node.outputs})
        # The parser's trees are shared, and this one is about to be changed.
        shared = parse_statements(code_of(node.attributes["code"].required())[0])
        self.code = accesses.visit(ast.parse("\n".join(map(ast.unparse, shared)))).body
        self.names = accesses.names
        written = [access for access in self.names if access.connector in node.outputs]
        centres = {access.offsets for access in written}
        if len(centres) != 1 or len(written) != len(node.outputs) or len(min(centres)) != len(self.shape):
            raise InvalidProgram(f"a stencil writes all its outputs at one and the same {len(self.shape)} offsets")
        self.centre = centres.pop()
        self.fields = {name: node.field(each, self.shape) for name, each in node.outputs.items()}
        self.fields |= {name: self.input(name, each) for name, each in node.inputs.items()}
        self.read = [access for access in self.names if access not in written]

    def dimensions(self, connector: str) -> list[int]:
        """Those of the points along which the operand extends."""
        if not (mapping := self.node.attributes["iterator_mapping"][connector]):
            return list(range(len(self.shape)))
        flags = [str(flag.value) in ("True", "1") for flag in mapping]
        if any(flags) and len(flags) != len(self.shape):
            raise InvalidProgram(f"the iterator mapping of {connector} needs {len(self.shape)} entries")
        return [dim for dim, is_used in enumerate(flags) if is_used]

    def input(self, connector: str, operand: Operand) -> Field:
        if operand.is_single and all(access.connector != connector for access in self.names):
            return self.node.apart(operand)
        return self.node.apart(operand, tuple(self.shape[dim] for dim in self.dimensions(connector)))

    def offsets(self, access: _Access) -> dict[int, int]:
        """By the dimension of the points."""
        dimensions = self.dimensions(access.connector)
        if len(access.offsets) != len(dimensions) and (dimensions or any(access.offsets)):
            raise InvalidProgram(
                f"{access.connector} has {len(dimensions)} dimensions, but {len(access.offsets)} offsets"
            )
        offsets = {dim: offset - self.centre[dim] for dim, offset in zip(dimensions, access.offsets, strict=False)}
        if any(offset and dim != own for own, (dim, offset) in enumerate(offsets.items())):
            self.node.note_ignored(f"the iterator mapping of {access.connector} at the boundary")
        return offsets

    def boundary(self, connector: str) -> tuple[str, Json]:
        conditions = self.node.attributes["boundary_conditions"]
        entries = list(conditions) if type(conditions.value) is list else [conditions]  # An ordered mapping is a list.
        condition = next((entry[connector] for entry in entries if entry[connector]), Json(None))
        if (kind := condition.field("btype", str, "shrink")) not in _KINDS:
            raise InvalidProgram(f"the boundary condition of {connector} is {kind}; there are {', '.join(_KINDS)}")
        return kind, condition["value"]

    def value(self, access: _Access, point: tuple[Expr, ...]) -> Expr:
        field, offsets = self.fields[access.connector], self.offsets(access)
        kind, constant = self.boundary(access.connector)
        value: Expr = field(*(plus(point[dim], offset) for dim, offset in offsets.items()))
        if kind == "shrink":
            return value
        centre = field(*(point[dim] for dim in offsets))
        outside = centre if kind == "copy" else self.node.scope.code.text(text_of(constant.required()))
        for dim, offset in offsets.items():
            if offset:
                limit = const(-offset) if offset < 0 else minus(self.shape[dim], offset)
                value = op("select", op("ge" if offset < 0 else "lt", point[dim], limit), value, outside)
        return value

    def point(self, point: tuple[Expr, ...]) -> list[Statement]:
        node, loops = self.node, self.loops
        values: dict[str, Expr] = {name: self.fields[name].ref for name, each in node.inputs.items() if each.is_single}
        loads: list[Statement] = []
        for access in self.read:
            value, name = self.value(access, point), self.names[access]
            values[name] = loaded = loops.scalar(name, node.type_of(value))
            loads.append(loops.store(loaded, value))
        results = {access.connector: name for access, name in self.names.items() if access not in self.read}
        pieces, assigned = read_statements(self.code, values, node.vertex, node.scope)
        if missing := [connector for connector, name in results.items() if name not in assigned]:
            raise InvalidProgram(f"the stencil does not always assign its output {missing[0]}")
        stores = [loops.store(self.fields[connector](*point), assigned[name]) for connector, name in results.items()]
        return [*loads, *in_blocks(pieces, loops.draft), *stores]

    def pieces(self) -> list[Piece]:
        shrinking = [self.offsets(each) for each in self.read if self.boundary(each.connector)[0] == "shrink"]

        def nest(*point: Ref) -> list[Statement]:
            if (dim := len(point)) == len(self.shape):
                return self.point(point)
            reach = [0, *(offsets.get(dim, 0) for offsets in shrinking)]
            start, stop = const(-min(reach)), minus(self.shape[dim], max(reach))
            return [self.loops.loop(start, stop, lambda at: nest(*point, at), "map")]

        return self.node.placed([], nest())
