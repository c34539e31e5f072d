"""Writes docc's newer dialect. Loops keep their ids; so do blocks, nodes and edges that need no splitting."""

from __future__ import annotations

import re
from collections.abc import Iterable
from dataclasses import replace
from functools import reduce
from itertools import zip_longest

import orjson

from sdfgtool.analysis.forwarding import forward_scalars
from sdfgtool.analysis.updates import update_op
from sdfgtool.errors import Unsupported
from sdfgtool.formats.c_offsets import with_plain_offsets
from sdfgtool.formats.docc.blocks import Blocks
from sdfgtool.formats.docc.emission import Elements, Entry, array_type, pointer_type, scalar_type, stored_in, symbolic
from sdfgtool.formats.docc.kernels import (
    BARRIER,
    DEVICE_MEMORY,
    gpu_schedule,
    require_one_side,
    vendor_of,
    with_explicit_threads,
)
from sdfgtool.formats.docc.limits import refuse_what_docc_lacks, with_constants_assigned
from sdfgtool.formats.docc.lowering import lower
from sdfgtool.ir.algebra import direction, poly
from sdfgtool.ir.devices import is_on_device, runs_on_gpu
from sdfgtool.ir.draft import Draft
from sdfgtool.ir.expr import ONE, TRUE, Expr, Ref, negate, op, operands_of, refs, rename
from sdfgtool.ir.layout import span
from sdfgtool.ir.nodes import (
    Block,
    Effect,
    Einsum,
    Foreign,
    If,
    Jump,
    Loop,
    Node,
    Program,
    Sequence,
    Statement,
    Tasklet,
    While,
)
from sdfgtool.ir.parameters import GIVEN, optional_arrays
from sdfgtool.ir.rewriting import renamed
from sdfgtool.ir.tree import describe, every, flatten, mentioned, only_inner_loop

_MISREAD = re.compile(
    r"e|E|I|pi|oo|zoo|nan|inf|true|false|min|max|EulerGamma|Catalan|GoldenRatio|.*[^\x00-\x2d\x2f-\x7f].*"
)
_SCHEDULES = {"parallel": ("CPU_PARALLEL", 1), "vector": ("VECTORIZE", 2)}
_REDUCTIONS = {"add": "add", "mul": "mul", "min": "min", "max": "max", "fmin": "min", "fmax": "max"}
_STACK_BYTES = 64 * 1024


def write(program: Program) -> bytes:
    refuse_what_docc_lacks(program := with_plain_offsets(program))
    flags = {name + GIVEN for name in optional_arrays(program)}
    program = replace(program, arguments=tuple(name for name in program.arguments if name not in flags))
    program = _with_plain_names(with_constants_assigned(program))
    writer = _Writer(program)
    root = writer.sequence(writer.program.body, is_root=True)
    document = {
        "name": re.sub(r"\W|^(?=\d)|^$", "_", program.name, flags=re.ASCII),
        "type": "CPU",
        "element_counter": writer.elements.draft.last_id,
        "containers": writer.types,
        "arguments": program.arguments,
        "externals": [],
        "structures": [],
        "return_type": scalar_type(None),
        "metadata": {},
        "root": root,
    }
    return orjson.dumps(document, option=orjson.OPT_SORT_KEYS | orjson.OPT_APPEND_NEWLINE)


def _with_plain_names(program: Program) -> Program:
    """SymEngine reads some names as constants, and none with a dot."""
    for old in filter(_MISREAD.fullmatch, program.containers):
        draft = Draft(program)
        new = draft.free_name(re.sub(r"\W", "_", old, flags=re.ASCII) + "_")
        draft.containers[new] = replace(draft.containers.pop(old), name=new)
        program = _renamed_everywhere(program, old, new, draft)
    return program


def _renamed_everywhere(program: Program, old: str, new: str, draft: Draft) -> Program:
    draft.containers |= {
        name: each.with_layout(lambda e: rename(e, old, new)) for name, each in draft.containers.items()
    }
    body = renamed(program.body, old, new, draft)
    return replace(draft.finish(body), arguments=tuple(new if name == old else name for name in program.arguments))


class _Writer:
    def __init__(self, program: Program) -> None:
        self.operators, self.vendor = _reduction_operators(program), vendor_of(program)
        explicit, self.thread_numbers = with_explicit_threads(program)
        self.program = lower(explicit)
        require_one_side(self.program)
        self.containers = self.program.containers
        self.elements = Elements(Draft(self.program))
        self.types: dict[str, Entry] = {}
        self.heap: dict[str, Expr] = {}  # The bytes of each array that needs a Malloc.
        for name, container in self.containers.items():
            length = span(container) if container.shape and name not in program.arguments else None
            if not container.shape:
                self.types[name] = stored_in("NV_Symbol" * (name in self.thread_numbers), scalar_type(container.dtype))
            elif container.storage == "gpu_shared" and length:
                self.types[name] = stored_in("NV_Shared", array_type(container.dtype, length.constant or 0))
            elif is_on_device(container):
                self.types[name] = stored_in(DEVICE_MEMORY[self.vendor], pointer_type(container.dtype))
                self.heap |= {name: (length * container.dtype.size).expr()} if length else {}
            elif (
                length
                and 0 < (length.constant or 0) * container.dtype.size <= _STACK_BYTES
                and container.storage != "heap"
            ):
                self.types[name] = array_type(container.dtype, length.constant or 0)
            else:
                self.types[name] = pointer_type(container.dtype)
                self.heap |= {name: (length * container.dtype.size).expr()} if length else {}

    def blocks(self, at: Node | None = None) -> Blocks:
        return Blocks(at or Node(id=-1), self.elements, self.types, self.vendor)

    def sequence(self, sequence: Sequence, is_root: bool = False) -> Entry:
        entry = self.elements.entry(0 if is_root else sequence.id, type="sequence", children=[])
        nested = {name for scope in every(Sequence, sequence)[1:] for name in scope.locals} if is_root else set()
        pending = [name for name in self.heap if name in sequence.locals or (is_root and name not in nested)]
        allocated = []
        for child, following in zip_longest(sequence.children, sequence.children[1:]):
            if isinstance(following, Foreign) and isinstance(child, Block) and not child.operations:
                continue  # What is left of the block that the node came from.
            for name in [name for name in pending if name in mentioned(child) and name not in allocated]:
                (allocation := self.blocks()).allocate(name, self.heap[name])
                entry["children"] += allocation.entries
                allocated.append(name)
            entry["children"] += self.statement(child)
        for name in allocated:
            (release := self.blocks()).free(name)
            entry["children"] += release.entries
        return entry

    def statement(self, node: Statement) -> list[Entry]:
        def entry(kind: str, **keys: object) -> Entry:
            return self.elements.entry(node.id, node.source, type=kind, **keys)

        match node:
            case Foreign(library=library) if library == BARRIER:
                (blocks := self.blocks()).library_node(node, BARRIER)
                return blocks.entries
            case Foreign():
                (blocks := self.blocks()).foreign(node)
                return blocks.entries
            case Effect():
                raise Unsupported(f"{describe(node)} in docc's format")
            case Block(operations, "assignments") if operations:
                # The order within docc's list is arbitrary, so each assignment has a block of its own.
                tasklets = [each for each in operations if isinstance(each, Tasklet)]
                pairs = [{"symbol": each.target.name, "expression": symbolic(each.value)} for each in tasklets]
                return [entry("assignment_block", assignments=[pair]) for pair in pairs]
            case Block(operations):
                blocks = self.blocks(node)
                for operation in operations:
                    blocks.add(operation)
                return blocks.entries
            case Sequence():
                return [self.sequence(node)]
            case Loop():
                return self.einsum(node) or [entry(**self.loop(node))]
            case While(_, body):
                return [entry("while", root=self.sequence(body))]
            case If(conditions, bodies):
                tests = [_else(conditions[:at]) if test == TRUE else test for at, test in enumerate(conditions)]
                branches = [
                    {"condition": symbolic(test), "root": self.sequence(body)}
                    for test, body in zip(tests, bodies, strict=True)
                ]
                return [entry("if_else", branches=branches)]
            case Jump(kind):
                return [entry(kind, **({"data": ""} if kind == "return" else {}))]

    def einsum(self, loop: Loop) -> list[Entry]:
        nest = [loop]
        while inner := only_inner_loop(nest[-1]):
            nest.append(inner)
        match flatten(nest[-1].body).children:
            case (Block((Einsum() as einsum,)) as block,) if einsum.rank >= len(nest):
                # docc runs an Einsum's dimensions in any order, which a factor that reads the result would notice.
                is_recurrence = sum(ref.name == einsum.target.name for ref in refs(einsum.value)) > 1
                if not is_recurrence and all(each.step == ONE and each.id < 0 for each in nest):
                    (blocks := self.blocks(block)).add(einsum, tuple(nest))
                    return blocks.entries
        return []

    def loop(self, loop: Loop) -> Entry:
        operators = {name: self.operators.get((loop.id, name)) for name in loop.reductions}
        kind = loop.kind if all(operators.values()) else "for"
        value, category = _SCHEDULES.get(loop.schedule if kind != "for" else "", ("SEQUENTIAL", 3))
        properties = {"unroll": "full"} if loop.unroll else {}
        if runs_on_gpu(loop):
            if kind == "for":
                raise Unsupported(f"the reduction of {describe(loop)} on the GPU, in docc's format")
            (value, properties), category = gpu_schedule(loop), 0
        var, rising = Ref(loop.var), direction(loop.step) > 0
        tests = [op("lt" if rising else "gt", var, stop) for stop in operands_of("min" if rising else "max", loop.stop)]
        keys: Entry = {
            "kind": "map" if kind == "map" else "for",
            "sub_type": kind,
            "indvar": loop.var,
            "init": symbolic(loop.start),
            "condition": symbolic(_all(tests)),
            "update": symbolic((poly(var) + loop.step).expr()),
            "schedule_type": {
                "value": value,
                "category": category,
                "properties": properties,
            },
            "root": self.sequence(loop.body),
        }
        if kind == "reduce":
            keys["reductions"] = [
                {"container": name, "op": name_of_op} for name, name_of_op in operators.items() if name_of_op != "none"
            ]
        return keys


def _all(tests: Iterable[Expr]) -> Expr:
    return reduce(lambda left, right: op("and", left, right), list(tests) or [TRUE])


def _else(earlier: tuple[Expr, ...]) -> Expr:
    return _all(map(negate, earlier))


def _reduction_operators(program: Program) -> dict[tuple[int, str], str | None]:
    """By loop and container: docc's name for the one operator that updates it, or "none" if nothing does."""
    operators = {}
    forwarded = forward_scalars(program)
    for loop in every(Loop, forwarded.body):
        for name in loop.reductions:
            updates = [each for each in every(Tasklet, loop) if each.target.name == name]
            found = {_REDUCTIONS.get(update_op(each, program.containers) or "") for each in updates} or {"none"}
            operators[loop.id, name] = found.pop() if len(found) == 1 else None
    return operators
