"""What the declared effects of statements mean for their order."""

from __future__ import annotations

from typing import NamedTuple

from sdfgtool.ir.nodes import Effect, EffectKind, Loop, Node, OutsideCall, Sequence
from sdfgtool.ir.tree import effects_in, every

FOREIGN_EFFECTS: tuple[EffectKind, ...] = ("outside", "static_state", "gpu_threads")  # The rest are those of streams.


class SharedEffect(NamedTuple):
    """Why iterations must run one at a time, and the stream that they share, if that is why."""

    reason: str
    streams: tuple[str, ...] = ()


def queue_name(node: Node) -> str | None:
    """The stream that the statement pushes to or pops."""
    return node.outputs[0].name if isinstance(node, Effect) and "queue" in node.effects else None


def both_act_outside(one: Node, other: Node) -> bool:
    """If so, they keep their order although they may share no container."""
    return "outside" in effects_in(one) and "outside" in effects_in(other)


def _kind(node: Effect) -> str:
    return f"a {type(node).__name__.lower()}" if isinstance(node, OutsideCall) else "a C++ tasklet"


def shared_effect(loop: Loop) -> SharedEffect | None:
    """A map's promise of independence does not extend to queues, nor to the world outside the program."""
    if not effects_in(loop):
        return None
    owned = {name for scope in every(Sequence, loop) for name in scope.locals}
    for node in every(Effect, loop):
        if "outside" in node.effects:
            return SharedEffect(f"{_kind(node)} (id {node.id}) acts outside the program")
        if (stream := queue_name(node)) and stream not in owned:
            return SharedEffect(f"its iterations share the stream {stream}", (stream,))
    return None
