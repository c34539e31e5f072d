"""A library node that sdfgtool does not know, as a `Foreign` statement and back.

Its `code` is the node's JSON, with one more key, `edges`: for each connector, the type of its edge and whether that
leaves the node. A connector in braces stands for a symbol that the JSON names, so that steps see what it reads.
"""

from __future__ import annotations

import re
from collections.abc import Callable
from typing import Any

import orjson

from sdfgtool.errors import Unsupported
from sdfgtool.formats.docc.emission import Entry, symbolic
from sdfgtool.formats.docc.graph import Graph, Place, element
from sdfgtool.formats.docc.memory import layout
from sdfgtool.formats.document import Json
from sdfgtool.formats.effects import declared
from sdfgtool.ir.expr import ONE, ZERO, Expr, Ref, Slice, const
from sdfgtool.ir.layout import whole
from sdfgtool.ir.nodes import Foreign
from sdfgtool.ir.tree import describe

_WORD = re.compile(r"\b[A-Za-z_]\w*")
_NO_EXPRESSIONS = ("type", "code", "implementation_type", "name", "callee_name", "inputs", "outputs", "output")
_ENDLESS = const(1 << 40)  # Stands for the end of a pointer whose length the file does not give.


def read_unknown(graph: Graph, node: Json, place: Place) -> Foreign:
    """It may read and write all that lies behind the pointers that it gets."""
    node_id, code = element(node).id, node["code"].get(str)
    outputs: list[tuple[str, Ref]] = []
    inputs: list[tuple[str, Expr]] = []
    edges = []
    for edge in graph.incoming[node_id]:
        if _passes_pointer(graph, edge, "src"):
            outputs.append((edge["dst_conn"].get(str), _behind(graph, edge)))
            edges.append({"base_type": edge["base_type"].value, "leaves": False})
        else:
            inputs.append((edge["dst_conn"].get(str), graph.value(edge)))
    for edge in graph.outgoing[node_id]:
        is_pointer = _passes_pointer(graph, edge, "dst")
        if is_pointer and not layout(edge["base_type"]).view and edge["src_conn"].value not in dict(outputs):
            raise Unsupported(f"the library node {code}, which gives a pointer")
        outputs.append((edge["src_conn"].get(str), _behind(graph, edge) if is_pointer else graph.memlet(edge, "dst")))
        edges.append({"base_type": edge["base_type"].value, "leaves": True})
    values = (edge for edge in graph.incoming[node_id] if not _passes_pointer(graph, edge, "src"))
    edges += [{"base_type": edge["base_type"].value, "leaves": False} for edge in values]
    content = {key: value.value for key, value in node.items() if key not in ("element_id", "debug_info")}
    content["edges"] = edges

    words: dict[str, str] = {}
    _respelled(content, lambda word: words.setdefault(word, word))
    named = (graph.containers[word] for word in sorted(words.keys() & graph.containers.keys()))
    inputs += [(f"{{{each.name}}}", Ref(each.name)) for each in named if not each.shape and not each.dtype.is_float]
    unknown = Foreign(
        tuple(ref for _, ref in outputs),
        tuple(value for _, value in inputs),
        tuple(connector for connector, _ in (*outputs, *inputs)),
        orjson.dumps(content, option=orjson.OPT_SORT_KEYS).decode(),
        code,
        **place,
    )
    return declared(unknown, acts_outside=not code.startswith("ml::"))


def _passes_pointer(graph: Graph, edge: Json, end: str) -> bool:
    data = graph.nodes[edge[end].get(int)]
    is_access = data["type"].value == "access_node"
    return is_access and not edge["subset"].value and bool(graph.memory.container(data["data"].get(str)).shape)


def _behind(graph: Graph, edge: Json) -> Ref:
    container, offset = graph.memory.locate(graph.name_at(edge, graph.data_end(edge)), None)
    shape = tuple(extent or _ENDLESS for extent in container.shape)
    if offset == ZERO:
        return Ref(container.name, whole(shape))
    if len(shape) > 1:
        raise Unsupported(f"a pointer into the middle of {container.name}, at an unknown library node")
    return Ref(container.name, (Slice(offset, shape[0], ONE),))


def _respelled(value: Any, change: Callable[[str], str]) -> Any:
    """With each word changed, in all the strings that may be expressions."""
    if isinstance(value, dict):
        return {key: inner if key in _NO_EXPRESSIONS else _respelled(inner, change) for key, inner in value.items()}
    if isinstance(value, list):
        return [_respelled(inner, change) for inner in value]
    return _WORD.sub(lambda word: change(word[0]), value) if isinstance(value, str) else value


def names_symbol(connector: str) -> bool:
    return connector.startswith("{")


def restored(node: Foreign) -> tuple[Entry, list[tuple[str, Expr, Entry, bool]]]:
    """The node's keys. For each edge: the connector, the operand, the edge's type, and whether it leaves the node."""
    try:
        content = orjson.loads(node.code)
    except orjson.JSONDecodeError:
        content = None
    if not (isinstance(content, dict) and node.library and content.get("code") == node.library and "edges" in content):
        kind = f"the library node {node.library}" if node.library else "a C++ tasklet"
        raise Unsupported(f"{kind} (id {node.id}), in docc's format")
    operands = list(zip(node.connectors, (*node.outputs, *node.inputs), strict=True))
    symbols = {connector[1:-1]: symbolic(value) for connector, value in operands if names_symbol(connector)}
    keys = _respelled(content, lambda word: symbols.get(word, word))
    edges = list(Json(keys)["edges"])
    connected = [(connector, value) for connector, value in operands if not names_symbol(connector)]
    if len(edges) != len(connected):
        raise Unsupported(f"{describe(node)}, whose code does not describe its edges, in docc's format")
    del keys["edges"]
    return keys, [
        (connector, value, edge["base_type"].get(dict), edge["leaves"].get(bool))
        for (connector, value), edge in zip(connected, edges, strict=True)
    ]
