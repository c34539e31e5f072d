"""A live SDFG can expand the library nodes that sdfgtool does not know, which its file could not."""

from __future__ import annotations

from copy import deepcopy
from typing import Any

from sdfgtool.formats.dace.library import is_known

# Their expansions need what we cannot supply, or ask a service outside the machine.
_LEFT_WHOLE = tuple(f"dace.libraries.{name}." for name in ("ai", "comm", "mpi", "pblas"))


def with_unknown_nodes_expanded(sdfg: Any, dace: Any) -> Any:
    """A copy, if it has any. Where DaCe fails, the nodes stay, and `validate` flags them."""

    def unknown(graph: Any) -> list[tuple[Any, Any]]:
        nodes = (pair for pair in graph.all_nodes_recursive() if isinstance(pair[0], dace.nodes.LibraryNode))
        return [
            pair for pair in nodes if not is_known(path := _classpath(pair[0])) and not path.startswith(_LEFT_WHOLE)
        ]

    if not unknown(sdfg):
        return sdfg
    try:
        expanded = deepcopy(sdfg)
        while found := unknown(expanded):
            node, state = found[0]
            node.expand(*((state,) if dace.__version__ >= "2" else (state.sdfg, state)))
    except Exception:  # An expansion is the user's code, and raises errors of all kinds.
        return sdfg
    return expanded


def _classpath(node: Any) -> str:
    return f"{type(node).__module__}.{type(node).__name__}"
