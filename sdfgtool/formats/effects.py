"""Declares the effects of foreign code as it is read. Nothing later looks for them in its text."""

from __future__ import annotations

import re
from dataclasses import replace

from sdfgtool.ir.nodes import EffectKind, Foreign

_REMARKS_AND_STRINGS = re.compile(r'//[^\n]*|/\*.*?\*/|"(?:\\.|[^"\\\n])*"', re.DOTALL)
_GPU_THREADS = re.compile(
    r"\b(threadIdx|blockIdx|blockDim|gridDim|__shared__|cooperative_groups|__sync(threads|warp)\w*|__(shfl|ballot)\w*)\b"
)
_STATIC_STATE = re.compile(r"\b(static|thread_local)\b")


def evident_effects(node: Foreign) -> frozenset[EffectKind]:
    """Those that the words of C++ code show."""
    found: dict[EffectKind, object] = {
        "gpu_threads": _GPU_THREADS.search(_REMARKS_AND_STRINGS.sub(" ", node.code)),
        "static_state": not node.library and _STATIC_STATE.search(node.code),
    }
    return frozenset(kind for kind, is_shown in found.items() if is_shown)


def declared(node: Foreign, acts_outside: bool = False) -> Foreign:
    """With the evident effects as well as the stated ones, so that a short list cannot hide any."""
    effects = node.effects | evident_effects(node)
    return replace(node, effects=effects | {"outside"} if acts_outside else effects)


def migrated(node: Foreign) -> Foreign:
    """The first release spelled the effect `outside` as an operand without a name, which the code could not see."""
    if "" not in node.connectors or len(node.connectors) != len(node.outputs) + len(node.inputs):
        return node
    count = len(node.outputs)
    return replace(
        node,
        outputs=tuple(ref for name, ref in zip(node.connectors[:count], node.outputs, strict=True) if name),
        inputs=tuple(expr for name, expr in zip(node.connectors[count:], node.inputs, strict=True) if name),
        connectors=tuple(filter(None, node.connectors)),
        effects=node.effects | {"outside"},
    )
