"""The file for a live SDFG. DaCe's own would not always mean what DaCe compiles."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any


def serialized(sdfg: Any, dace: Any) -> str:
    """DaCe saves assignments through SymPy, which takes all names for integers, and so makes `x` of `floor(x)`."""
    edges = [edge.data for edge, _ in sdfg.all_edges_recursive() if isinstance(edge.data, dace.InterstateEdge)]
    written: dict[object, list[dict[str, str]]] = {}
    for edge in edges:
        texts = {name: str(value) for name, value in edge.assignments.items()}
        written.setdefault(getattr(edge, "guid", None), []).append(texts)
    for saved in _transitions(document := sdfg.to_json()):
        own, *twins = written.get(saved.get("guid"), [{}])
        if own and all(each == own for each in twins):
            saved["assignments"] = own
    return str(dace.serialize.dumps(document))


def _transitions(part: Any) -> Iterator[dict[str, Any]]:
    if isinstance(part, dict) and part.get("type") == "InterstateEdge":
        yield part["attributes"]
    elif isinstance(part, dict | list | tuple):
        for inner in part.values() if isinstance(part, dict) else part:
            yield from _transitions(inner)
