"""The text of the nodes that lowering adds. It is for reading, and is not read back."""

from __future__ import annotations

from sdfgtool.ir.expr import TRUE
from sdfgtool.ir.lowered import Allocate, Atomic, Call, Checkpoint, Lanes, Release, Store, Team, Update
from sdfgtool.ir.nodes import Node
from sdfgtool.ir.spelling import escape, spell, spell_all


def lowered_header(node: Team | Lanes) -> str:
    if isinstance(node, Team):
        return f"with team(work={spell(node.work)}):"
    return f"with lanes(bytes={node.lane_bytes}) as ({node.count}, {node.index}):"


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
        case Allocate(outputs) | Release(outputs) | Checkpoint(outputs):
            return f"{type(node).__name__.lower()}({spell_all(outputs)})"
    return None
