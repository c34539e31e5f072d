"""Queues, C++ tasklets and library nodes of unknown kinds."""

from __future__ import annotations

import re
from dataclasses import replace

import orjson

from sdfgtool.analysis.runnable import calls_blas
from sdfgtool.errors import Unsupported
from sdfgtool.formats.dace_export.call_lowering import CallLowering
from sdfgtool.formats.dace_export.calls import call_unit
from sdfgtool.formats.dace_export.code import type_name
from sdfgtool.formats.dace_export.interface import identifier
from sdfgtool.formats.dace_export.lapack import lapack_unit, on_whole_arrays
from sdfgtool.formats.dace_export.model import CodeUnit, Entry, Lowered
from sdfgtool.formats.dace_export.ports import Port, port_for, shape_of
from sdfgtool.formats.dace_export.tasklets import code_block
from sdfgtool.ir.algebra import floor_div, maximum, poly, product, simplify
from sdfgtool.ir.draft import Draft
from sdfgtool.ir.dtypes import DType
from sdfgtool.ir.expr import ONE, ZERO, Expr, Ref, op
from sdfgtool.ir.layout import region_shape, subscript, whole
from sdfgtool.ir.nodes import (
    Block,
    Effect,
    Elementwise,
    Foreign,
    Lapack,
    Loop,
    OutsideCall,
    Pop,
    Push,
    Sequence,
    Source,
    Statement,
)
from sdfgtool.ir.tree import every, map_bodies, mentioned, rewrite
from sdfgtool.ir.typecheck import type_of


class EffectLowering:
    """A DaCe tasklet pushes or pops one element and cannot ask for a queue's length, so that is counted beside it.

    `data` gathers the scalars that memlets carry to and from effects.
    """

    def __init__(self, draft: Draft) -> None:
        self.draft, self.containers = draft, draft.containers
        self.data: set[str] = set()
        self.lengths = {
            name: draft.declare(f"{name}_length", DType.int64, shape_of(container) if container.shape else ())
            for name, container in list(draft.containers.items())
            if container.storage == "stream"
        }

    def body(self, body: Sequence) -> Sequence:
        owned = {name for scope in every(Sequence, body) for name in scope.locals}
        unowned = [name for name in self.lengths if name in mentioned(body) - owned]
        body = self.with_lengths(rewrite(CallLowering(self.draft, self.scalar).body(body), self.statement))
        self.data |= {name for name, each in self.containers.items() if each.opaque not in ("", "function")}
        return replace(body, children=(*map(self.emptied, unowned), *body.children))

    def emptied(self, queue: str) -> Statement:
        length = self.containers[self.lengths[queue]]
        target = Ref(length.name, whole(shape_of(length)) if length.shape else ())
        return Block((Elementwise(target, ZERO, id=self.draft.private_id()),), id=self.draft.private_id())

    def with_lengths(self, sequence: Sequence) -> Sequence:
        if not (queues := [name for name in sequence.locals if name in self.lengths]):
            return sequence
        children = (*map(self.emptied, queues), *sequence.children)
        return replace(sequence, children=children, locals=(*sequence.locals, *map(self.lengths.__getitem__, queues)))

    def statement(self, node: Statement) -> list[Statement]:
        match node:
            case Push((queue,), (Ref() as region,)) if region.slices:
                count = product(maximum(0, extent) for extent in region_shape(region)).expr()
                position, element = self.numbered(region)
                return [self.loop(position, count, self.push(queue, element, node.source))]
            case Push((queue,), (value,)):
                return self.push(queue, value, node.source)
            case Pop((queue, target, count)):
                return self.pop(queue, target, count, node.source)
            case Lapack((*_, info)):
                self.data.add(info.name)
                return on_whole_arrays(node, self.draft)
            case OutsideCall(outputs):
                self.data |= {output.name for output in outputs}
            case Foreign(_, inputs):
                saves = [self.carried(value, node.library != "") for value in inputs]
                self.data |= {output.name for output in node.outputs}
                moved = replace(node, inputs=tuple(value for _, value in saves))
                return [*(statement for before, _ in saves for statement in before), moved]
        return [self.with_lengths(node) if isinstance(node, Sequence) else map_bodies(node, self.with_lengths)]

    def carried(self, value: Expr, needs_memlet: bool) -> tuple[list[Statement], Expr]:
        """C++ code can name a symbol itself."""
        if isinstance(value, Ref) and not (value.is_scalar and needs_memlet):
            return [], value
        held = self.scalar("value", type_of(value, self.containers))
        return [self.draft.assignment(held, value)], held

    def scalar(self, wanted: str, dtype: DType) -> Ref:
        self.data.add(name := self.draft.declare(wanted, dtype))
        return Ref(name)

    def numbered(self, region: Ref) -> tuple[str, Ref]:
        """A new counter, and the region's element at that position in row-major order."""
        position, shape = Ref(self.draft.declare("position", DType.int64)), region_shape(region)
        outer = [floor_div(position, product(shape[dim + 1 :])).expr() for dim in range(len(shape))]
        index = [simplify(op("mod", at, shape[dim])) if dim else at for dim, at in enumerate(outer)]
        return position.name, subscript(region, index)

    def loop(self, var: str, count: Expr, body: list[Statement]) -> Loop:
        return Loop(var, ZERO, count, self.draft.sequence(body), id=self.draft.private_id())

    def push(self, queue: Ref, value: Expr, source: Source | None) -> list[Statement]:
        draft, length = self.draft, Ref(self.lengths[queue.name], queue.index)
        held = self.scalar("pushed", self.containers[queue.name].dtype)
        push = Push((queue,), (held,), id=draft.private_id(), source=source)
        return [draft.assignment(held, value), push, draft.assignment(length, op("add", length, ONE))]

    def pop(self, queue: Ref, target: Ref, count: Ref, source: Source | None) -> list[Statement]:
        draft, length = self.draft, Ref(self.lengths[queue.name], queue.index)
        moved = Ref(draft.declare("moved", DType.int64))
        held = self.scalar("popped", self.containers[queue.name].dtype)
        position, element = self.numbered(target)
        room = product(maximum(0, extent) for extent in region_shape(target)).expr()
        one: list[Statement] = [
            Pop((queue, held), id=draft.private_id(), source=source),
            draft.assignment(element, held),
        ]
        return [
            draft.assignment(moved, op("min", length, room)),
            draft.assignment(length, op("sub", length, moved)),
            self.loop(position, moved, one),
            draft.assignment(count, moved),
        ]


def effect_unit(node: Effect, lowered: Lowered) -> CodeUnit:
    if isinstance(node, OutsideCall):
        return call_unit(node, lowered)
    if isinstance(node, Foreign):
        return _foreign(node, lowered)
    if isinstance(node, Lapack):
        return lapack_unit(node, lowered)
    source, target = (node.inputs[0], node.outputs[0]) if isinstance(node, Push) else node.outputs
    assert isinstance(source, Ref)
    containers = lowered.program.containers
    ends = [
        port_for(_free(f"{role}_", lowered), ref, containers[ref.name])
        for role, ref in (("old", source), ("new", target))
    ]
    return CodeUnit(
        kind="Tasklet",
        label=type(node).__name__.lower(),
        attributes={"code": code_block(f"{ends[1].connector} = {ends[0].connector}")},
        reads=(ends[0],),
        writes=(replace(ends[1], volume=None) if isinstance(node, Push) else ends[1],),
        uses=mentioned(node),
        side_effects=isinstance(node, Pop),  # It changes what it only reads.
    )


def _free(wanted: str, lowered: Lowered, taken: tuple[str, ...] = ()) -> str:
    while wanted in lowered.program.containers or wanted in taken:
        wanted += "c"
    return wanted


def _foreign(node: Foreign, lowered: Lowered) -> CodeUnit:
    ends = _Connectors(node, lowered)
    for at, (name, ref) in enumerate(zip(node.connectors, (*node.outputs, *node.inputs), strict=True)):
        assert isinstance(ref, Ref)
        ends.add(name, ref, is_output=at < len(node.outputs))
    label, code = identifier(node.label or "foreign"), node.code
    if node.library:
        attributes = _library_attributes(node, label)
    else:
        if re.search(r"\breturn\b", code):  # DaCe pastes the code into the function of its whole SDFG.
            code = f"[&] {{\n{code}\n\n}}();"
        if ends.prologue:
            code = "\n".join(("{", *ends.prologue, "{", code, "", "}", "}"))
        attributes = {"code": code_block(code, "CPP"), "side_effects": "outside" in node.effects}
        if calls_blas(node, lowered.program):
            attributes["environments"] = ["dace.libraries.blas.environments.openblas.OpenBLAS"]
    return CodeUnit(
        kind="LibraryNode" if node.library else "Tasklet",
        label=label,
        classpath=node.library,
        attributes=attributes,
        reads=tuple(ends.reads),
        writes=tuple(ends.writes),
        uses=mentioned(node),
        side_effects="outside" in node.effects,
    )


def _library_attributes(node: Foreign, label: str) -> Entry:
    try:
        attributes = orjson.loads(node.code or "{}")
    except orjson.JSONDecodeError:
        attributes = None
    if not isinstance(attributes, dict) or "element_id" in attributes:  # That key is docc's.
        raise Unsupported(f"the library node {node.library} in a DaCe file, since it is not from one")
    return {"name": label, **attributes}


class _Connectors:
    """Those of foreign code. `prologue` is C++ that gives the code the names and kinds of operands that it expects."""

    def __init__(self, node: Foreign, lowered: Lowered) -> None:
        self.node, self.lowered, self.containers = node, lowered, lowered.program.containers
        self.reads: list[Port] = []
        self.writes: list[Port] = []
        self.prologue: list[str] = []

    def port(self, wanted: str, ref: Ref) -> Port:
        return port_for(_free(wanted, self.lowered, self.node.connectors), ref, self.containers[ref.name])

    def add(self, name: str, ref: Ref, is_output: bool) -> None:
        container, ports = self.containers[ref.name], self.writes if is_output else self.reads
        port = port_for(name, ref, container)
        if self.node.library:
            ports.append(port)
            return
        if ref.name in self.lowered.symbols:
            if name != ref.name:  # Through a name of its own, since another operand's may hide the symbol.
                self.prologue.insert(0, f"const auto {name}_value = {ref.name};")
                self.prologue.append(f"const {type_name(container.dtype).replace('.', '::')} {name} = {name}_value;")
            return
        is_pointer = bool(ref.slices) and port.volume != poly(1)  # To DaCe, a region of one element is a value.
        if name in self.containers or (ref.slices and not is_pointer):
            port = self.port(f"{name}_c", ref)
            declarator = f"*{name} = &" if ref.slices and not is_pointer else f"&{name} = "
            self.prologue.append(f"auto {declarator}{port.connector};")
        if is_output:  # The code may read an output or leave it alone, but DaCe's starts undefined and is stored.
            self.reads.append(self.port(f"{name}_old", ref))
            if not is_pointer:
                self.prologue.insert(0, f"{port.connector} = {self.reads[-1].connector};")
        ports.append(replace(port, volume=None) if is_output and is_pointer else port)
