"""The text of the nodes that lowering adds. It is for reading, and is not read back."""

from __future__ import annotations

from sdfgtool.ir.expr import TRUE
from sdfgtool.ir.lowered import (
    ANY_SIZE,
    WHOLE_WARPS,
    Allocate,
    Atomic,
    Call,
    Checkpoint,
    Lanes,
    Launch,
    Prefetch,
    Release,
    Store,
    Team,
    Total,
    Update,
)
from sdfgtool.ir.nodes import Node
from sdfgtool.ir.spelling import escape, spell, spell_all

_SIZES = {ANY_SIZE: "any", WHOLE_WARPS: "warps"}


def lowered_header(node: Node) -> str | None:
    match node:
        case Team():
            return f"with team(work={spell(node.work)}):"
        case Lanes():
            return f"with lanes(bytes={node.lane_bytes}) as ({node.count}, {node.index}):"
        case Launch():
            block = ", ".join(str(_SIZES.get(size, size)) for size in node.block)
            gathers = f", gathers=[{', '.join('xyz'[axis] for axis in node.gathers)}]" * bool(node.gathers)
            team = f", team={spell(node.team)}" if node.team else ""
            return f"with launch(trips=[{spell_all(node.trips)}], block=[{block}]{gathers}{team}):"
        case Total():
            return f'with total({spell(node.part)}, "{node.op}", over="{node.over}"):'
    return None


def lowered_statement(node: Node) -> str | None:
    match node:
        case Update(target, value, _, across):
            return f"update({spell(target)}, {spell(value)}, across=[{', '.join(map(escape, across))}])"
        case Atomic(target, value):
            return f"atomic({spell(target)}, {spell(value)})"
        case Store(target, value, step, mask):
            return f"store({spell_all((target, value))}, step={step}{f', mask={spell(mask)}' * (mask != TRUE)})"
        case Call(_, inputs, function):
            return f"{function}({spell_all(inputs)})"
        case Prefetch(_, inputs):
            return f"prefetch({spell_all(inputs)})"
        case Allocate(outputs) | Release(outputs) | Checkpoint(outputs):
            return f"{type(node).__name__.lower()}({spell_all(outputs)})"
    return None
