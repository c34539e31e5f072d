"""A compiled program as a Python function."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from sdfgtool.api.guard import guarded
from sdfgtool.ir import nodes
from sdfgtool.ir.parameters import parameters_of
from sdfgtool.ir.spelling import spell

if TYPE_CHECKING:
    from sdfgtool.runtime.executable import Executable

_ARGUMENTS_SHOWN = 8


class Function:
    """Call it with NumPy arrays and numbers, by name or in the program's order. Sizes follow from the arrays.

    It works in place, and returns the program's results: nothing, an array, or a tuple of arrays.
    """

    # As a slot, `__call__` leads straight into compiled code.
    __slots__ = ("__call__", "_executable", "attempt")
    __call__: Callable[..., Any]
    attempt: Callable[..., Any]  # Makes only a call that is like an earlier one, and otherwise returns NotImplemented.

    def __init__(self, executable: Executable) -> None:
        from sdfgtool.runtime.gate import gated

        self._executable = executable
        self.__call__, self.attempt = gated(executable, guarded)

    @property
    def __signature__(self) -> inspect.Signature:
        """`inspect` cannot look into the slot."""
        return inspect.signature(self._executable)

    def __repr__(self) -> str:
        return f"<compiled {signature_text(self._executable.signature.program)}>"


def signature_text(tree: nodes.Program) -> str:
    shown = []
    parameters = parameters_of(tree)
    for parameter in parameters[:_ARGUMENTS_SHOWN]:
        if parameter.type:
            shown.append(f"{parameter.name}: {parameter.type}{'[:]' * parameter.pointers.count('many')}")
            continue
        container = tree.containers[parameter.name]
        shape = ", ".join(spell(extent) if extent else "..." for extent in container.shape)
        shown.append(f"{container.name}: {container.opaque or container.dtype}{f'[{shape}]' * bool(shape)}")
    more = len(parameters) - len(shown)
    return f"{tree.name}({', '.join(shown)}{f', and {more} more' * bool(more)})"
