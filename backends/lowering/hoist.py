"""Puts each transient array on the stack or the heap, and moves those on the heap out of loops where it can."""

from __future__ import annotations

from collections.abc import Callable, Set
from dataclasses import replace

from sdfgtool.backends.lowering.storage import fixed_bytes, is_constant, stack_bytes
from sdfgtool.ir.algebra import may_fail
from sdfgtool.ir.expr import names
from sdfgtool.ir.lowered import Lowered
from sdfgtool.ir.nodes import Container, Loop, Sequence, Statement, While
from sdfgtool.ir.tree import every, map_bodies, owned_by, rewrite, written

_STACK_BYTES = 16 * 1024
_WORKER_BYTES = 128 * 1024  # Of all arrays together on the stack of an OpenMP thread, whose size is not ours to choose.


def hoist_arrays(program: Lowered) -> Lowered:
    containers = dict(with_storages(program, program.containers.keys()).containers)
    for loop in (each for each in every(Loop, program.body) if each.schedule == "parallel"):
        total = 0
        for size, name in sorted((stack_bytes([containers[name]]), name) for name in owned_by(loop)):
            if (total := total + size) > _WORKER_BYTES:
                containers[name] = replace(containers[name], storage="heap")
    return hoisted(replace(program, containers=containers), _has_threads)


def _has_threads(node: Statement) -> bool:
    return isinstance(node, Loop) and node.schedule == "parallel"


def with_storages(program: Lowered, among: Set[str]) -> Lowered:
    placed = {name: _placed(program.containers[name]) for name in among - set(program.arguments)}
    return replace(program, containers={**program.containers, **placed})


def _placed(array: Container) -> Container:
    if not array.shape or array.storage == "stream":
        return array
    if is_constant(array):
        return replace(array, storage="default")
    fits = (fixed_bytes(array) or _STACK_BYTES + 1) <= _STACK_BYTES and not array.persistent
    return replace(array, storage="stack" if fits and array.storage != "heap" else "heap")


def hoisted(program: Lowered, keeps_its_own: Callable[[Statement], bool]) -> Lowered:
    """One allocation serves all iterations in which an array has the same size."""
    moved: dict[int, tuple[str, ...]] = {}

    def is_reusable(array: Container, node: Statement) -> bool:
        if not array.shape or array.storage in ("stack", "stream"):
            return False
        return names(*array.layout_exprs).isdisjoint(written(node)) and not any(map(may_fail, array.layout_exprs))

    def adopt(sequence: Sequence) -> Sequence:
        adopted = [name for child in sequence.children for name in moved.get(child.id, ())]
        return replace(sequence, locals=tuple(dict.fromkeys((*sequence.locals, *adopted)))) if adopted else sequence

    def hoist(node: Statement) -> list[Statement]:
        node = adopt(node) if isinstance(node, Sequence) else map_bodies(node, adopt)
        if isinstance(node, Loop | While) and not keeps_its_own(node):
            body, candidates = node.body, (program.containers[name] for name in node.body.locals)
            moved[node.id] = tuple(array.name for array in candidates if is_reusable(array, node))
            kept = tuple(name for name in body.locals if name not in moved[node.id])
            return [replace(node, body=replace(body, locals=kept)) if moved[node.id] else node]
        if isinstance(node, Sequence) and node.kind == "plain" and not keeps_its_own(node):
            moved[node.id] = tuple(name for name in node.locals if is_reusable(program.containers[name], node))
            return [replace(node, locals=tuple(name for name in node.locals if name not in moved[node.id]))]
        return [node]

    return replace(program, body=adopt(rewrite(program.body, hoist)))
