"""Copies between the host and the device, and the device arrays that an argument can stand in for."""

from __future__ import annotations

from typing import NamedTuple

from sdfgtool.analysis.footprints import is_contiguous, is_whole, operations_and_statements
from sdfgtool.ir.algebra import maximum, product
from sdfgtool.ir.devices import is_on_device
from sdfgtool.ir.expr import ONE, Expr, Ref
from sdfgtool.ir.layout import region_shape, region_strides
from sdfgtool.ir.lowered import Allocate, Release
from sdfgtool.ir.nodes import Copy, Node, Program, Sequence, Tasklet
from sdfgtool.ir.tree import escaping_jumps, every, mentioned, written
from sdfgtool.ir.typecheck import Containers


class Transfer(NamedTuple):
    """Each of `dimensions` is a length, the target's stride and the source's."""

    target: Ref
    source: Ref
    dimensions: list[tuple[Expr, Expr, Expr]]


def as_transfer(node: Node, containers: Containers) -> Transfer | None:
    """Of a copy from or to the device that needs no kernel."""
    if not isinstance(node, Copy | Tasklet) or not isinstance(node.value, Ref):
        return None
    ends = node.target, node.value
    first, second = arrays = [containers[ref.name] for ref in ends]
    if (
        first.dtype is not second.dtype
        or not (first.shape and second.shape)
        or second.values
        or not any(map(is_on_device, arrays))
    ):
        return None
    if isinstance(node, Tasklet) and all(map(is_on_device, arrays)):
        return None
    layouts = [(region_shape(ref), region_strides(ref, containers[ref.name])) for ref in ends]
    to, source = ([pair for pair in zip(*layout, strict=True) if pair[0] != ONE] for layout in layouts)
    if [length for length, _ in to] == [length for length, _ in source]:
        dimensions = [(length, left, right) for (length, left), (_, right) in zip(to, source, strict=True)]
        return Transfer(*ends, dimensions or [(ONE, ONE, ONE)])
    if all(is_contiguous(*layout) for layout in layouts):
        return Transfer(*ends, [(product(maximum(0, length) for length, _ in to).expr(), ONE, ONE)])
    return None


def crosses_sides(node: Node, containers: Containers) -> bool:
    """Whether it is a transfer with one end on the host."""
    copy = as_transfer(node, containers)
    return copy is not None and not all(is_on_device(containers[ref.name]) for ref in (copy.target, copy.source))


def stand_ins(program: Program) -> dict[str, str]:
    """For a device array that only mirrors an argument, that argument. If it is on the device, it needs no mirror."""
    found = {}
    for scope in every(Sequence, program.body):
        for name in scope.locals:
            array = program.containers[name]
            if is_on_device(array) and not array.persistent and (argument := _mirrored(name, scope, program)):
                found[name] = argument
    return found


def _mirrored(name: str, scope: Sequence, program: Program) -> str | None:
    """Uploads come first and downloads last, and in between nothing looks at the argument."""
    containers = program.containers
    pieces = [piece for piece in operations_and_statements(scope) if not isinstance(piece, Allocate | Release)]
    users = [at for at, piece in enumerate(pieces) if name in mentioned(piece)]
    copies = {at: copy for at in users[:1] + users[-1:] if (copy := as_transfer(pieces[at], containers))}
    partners = {ref.name for copy in copies.values() for ref in (copy.target, copy.source)} - {name}
    if len(partners) != 1 or (argument := partners.pop()) not in program.arguments:
        return None
    if containers[argument].strides != containers[name].strides:
        return None
    for at, (target, source, _) in copies.items():
        is_in_place = at == users[0 if target.name == name else -1] and (target.index, target.view) == (
            source.index,
            source.view,
        )
        if not is_in_place or not is_whole(target if target.name == name else source, containers):
            return None
    between = [pieces[at] for at in range(users[0], users[-1] + 1) if at not in copies]
    is_downloaded = any(copy.target.name == argument for copy in copies.values())
    if any(argument in mentioned(piece) or escaping_jumps(piece) for piece in between):
        return None
    return argument if is_downloaded or not any(name in written(piece) for piece in between) else None
