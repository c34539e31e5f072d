"""Decides where transient arrays lie, and how often they are allocated."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace

from sdfgtool.ir.algebra import may_fail
from sdfgtool.ir.expr import names
from sdfgtool.ir.layout import span
from sdfgtool.ir.nodes import Container, Loop, Program, Sequence, Statement, While
from sdfgtool.ir.tree import N, every, map_bodies, rewrite, written

_STACK_BYTES = 16 * 1024
_WORKER_BYTES = 128 * 1024  # Of all arrays together on the stack of an OpenMP thread, whose size is not ours to choose.
_ALIGNMENT = 64


def stack_elements(array: Container) -> int | None:
    """The length of an array that is small enough for the stack."""
    size = span(array)
    length = size.constant if size else None
    fits = length is not None and length * array.dtype.size <= _STACK_BYTES
    return max(length or 0, 1) if fits and array.storage not in ("heap", "stream") and not array.persistent else None


def stack_bytes(arrays: Iterable[Container]) -> int:
    lengths = ((stack_elements(each), each.dtype.size) for each in arrays if each.shape and not is_constant(each))
    return sum(length * size + _ALIGNMENT for length, size in lengths if length)


def spare_workers_stacks(program: Program, threaded: set[int]) -> Program:
    """Moves the largest arrays of each threaded loop to the heap, until the others fit."""
    containers = dict(program.containers)
    for loop in (each for each in every(Loop, program.body) if each.id in threaded):
        owned = (containers[name] for sequence in every(Sequence, loop) for name in sequence.locals)
        total = 0
        for size, name in sorted((stack_bytes([array]), array.name) for array in owned):
            if (total := total + size) > _WORKER_BYTES:
                containers[name] = replace(containers[name], storage="heap")
    return replace(program, containers=containers)


def is_constant(array: Container) -> bool:
    return bool(array.values) and array.storage != "stream"


def reusable_arrays(loop: Loop | While, program: Program) -> tuple[str, ...]:
    """The body's heap arrays that are the same size in every iteration, so that one allocation serves them all."""
    arrays = (program.containers[name] for name in loop.body.locals)
    on_heap = [array for array in arrays if array.shape and array.storage != "stream" and not stack_elements(array)]
    changing = written(loop) if on_heap else set()
    steady = (array for array in on_heap if not names(*array.layout_exprs) & changing)
    return tuple(array.name for array in steady if not any(map(may_fail, array.layout_exprs)))


def hoist_allocations(program: Program, threaded: set[int]) -> Program:
    """Moves reusable arrays out of loops, as far as a `threaded` one, whose threads each need their own."""
    hoisted: dict[int, tuple[str, ...]] = {}

    def adopt(sequence: Sequence) -> Sequence:
        adopted = [name for child in sequence.children for name in hoisted.get(child.id, ())]
        return replace(sequence, locals=(*sequence.locals, *adopted)) if adopted else sequence

    def hoist(node: Statement) -> list[Statement]:
        node = adopt(node) if isinstance(node, Sequence) else map_bodies(node, adopt)
        if isinstance(node, Loop | While) and node.id not in threaded:
            hoisted[node.id] = reusable_arrays(node, program)
            return [without_locals(node, hoisted[node.id])]
        return [node]

    return replace(program, body=adopt(rewrite(program.body, hoist)))


def share_constants(program: Program) -> Program:
    """Takes the constants from the sequences that own them, since one copy serves all."""
    if not (constants := {name for name, array in program.containers.items() if is_constant(array)}):
        return program

    def disown(sequence: Sequence) -> Sequence:
        return replace(sequence, locals=tuple(name for name in sequence.locals if name not in constants))

    body = rewrite(
        program.body, lambda node: [disown(node) if isinstance(node, Sequence) else map_bodies(node, disown)]
    )
    return replace(program, body=body)


def without_locals(loop: N, dropped: tuple[str, ...]) -> N:
    if not dropped:
        return loop
    return map_bodies(
        loop, lambda body: replace(body, locals=tuple(name for name in body.locals if name not in dropped))
    )
