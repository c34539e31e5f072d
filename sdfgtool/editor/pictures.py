"""Static pictures: SVG from the page's own drawing code, and Graphviz's DOT."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator, Mapping
from itertools import pairwise
from typing import Any
from xml.etree.ElementTree import Element as XmlElement
from xml.etree.ElementTree import SubElement, tostring

from sdfgtool.editor.assets import bundled, client_file, layout_library
from sdfgtool.editor.dataflow import ENTRY, EXIT, Element
from sdfgtool.editor.page import as_json
from sdfgtool.errors import SdfgError
from sdfgtool.extras import import_extra

_NOT_IN_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")
_STACK_BYTES = 6 << 20
_DOT_SHAPES = {"access": "ellipse", "tasklet": "octagon", "library": "note", "assignments": "box", "jump": "oval"}
_DOT_COLORS = {"state": "#eaf2fd", "loop": "#f1eefd", "if": "#fff7e3", "branch": "#fffbf2", "map": "#e6f7ee"}


def svg_of(shown: Mapping[str, Any], profile: Mapping[str, Any] | None, expands_all: bool) -> bytes:
    quickjs = import_extra("quickjs", "an SVG picture")
    engine = quickjs.Context()
    engine.set_max_stack_size(_STACK_BYTES)
    engine.eval(layout_library())
    engine.module(bundled("picture.js"))
    try:
        answer = engine.get("picture")(as_json({"shown": shown, "profile": profile, "expandsAll": expands_all}))
    except quickjs.JSException as error:
        raise SdfgError(f"the graph cannot be laid out: {str(error).splitlines()[0]}") from None
    picture = json.loads(answer)
    size = {"width": str(picture["width"]), "height": str(picture["height"])}
    frame = {"xmlns": "http://www.w3.org/2000/svg", "class": "graph", "viewBox": f"0 0 {' '.join(size.values())}"}
    root = XmlElement("svg", frame | size)
    SubElement(root, "style").text = _light_style()
    SubElement(root, "rect", size | {"fill": "#ffffff"})
    _append(root, picture["drawing"])
    return tostring(root, encoding="unicode").encode() + b"\n"


def _light_style() -> str:
    light, _, rules = client_file("drawing/graph.css").split("}", 2)
    colors = dict(re.findall(r"(--[\w-]+): (#\w+)", light))
    return re.sub(r"var\((--[\w-]+)\)", lambda found: colors[found[1]], rules)


def _append(parent: XmlElement, drawing: list[Any]) -> None:
    tag, attributes, *content = drawing
    node = SubElement(parent, tag, {name: str(value) for name, value in attributes.items() if name != "data-key"})
    for part in content:
        if isinstance(part, str):
            node.text = _NOT_IN_XML.sub("\ufffd", part)
        else:
            _append(node, part)


def dot_of(scene: Element) -> bytes:
    """Regions, states and maps are clusters, and control flow runs between their borders."""
    fonts = (f'{what} [fontname="monospace", fontsize=10]' for what in ("graph", "node", "edge"))
    lines = ["compound=true", *fonts, 'node [style=filled, fillcolor="white"]', *_dot_content(scene)]
    return "".join([f"digraph {_quoted(scene['text'])} {{\n", *(f"  {line}\n" for line in lines), "}\n"]).encode()


def _quoted(text: str) -> str:
    text = _NOT_IN_XML.sub("\ufffd", text)
    return '"' + text.replace("\\", "\\\\").replace('"', '\\"').replace("&", "&amp;").replace("\n", "\\n") + '"'


def _is_cluster(element: Element) -> bool:
    return "children" in element and element["kind"] != "assignments"


def _port(element: Element, end: str) -> str:
    return _quoted(f"{element['key']} {end}" if _is_cluster(element) else element["key"])


def _dot_element(element: Element) -> Iterator[str]:
    kind, label = element["kind"], _quoted(element["text"])
    if not _is_cluster(element):
        lines = [line["text"] for line in element.get("children", [element])]
        yield f"{_port(element, '')} [shape={_DOT_SHAPES.get(kind, 'box')}, label={_quoted(chr(10).join(lines))}]"
        return
    yield f"subgraph {_quoted('cluster ' + element['key'])} {{"
    color, title = _DOT_COLORS.get(kind, "#f8f9fb"), '""' if kind == "map" else label
    inside = [f'label={title}; labeljust=l; style="filled,rounded"; color="#aab2c0"; fillcolor="{color}"']
    for end, shape in ((ENTRY, "trapezium"), (EXIT, "invtrapezium")):
        looks = f"shape={shape}, label={label}" if kind == "map" else "shape=point, style=invis"
        inside.append(f"{_port(element, end)} [{looks}]")
    yield from (f"  {line}" for line in (*inside, *_dot_content(element)))
    yield "}"


def _dot_content(element: Element) -> Iterator[str]:
    children = {child["key"]: child for child in element["children"]}
    for child in children.values():
        yield from _dot_element(child)
    is_chain = "edges" not in element and element["kind"] != "if"
    chain = list(children) if is_chain else []
    control = [{"kind": "control", "from": a, "to": b} for a, b in pairwise(chain)]
    edges = [*element.get("edges", ()), *control]
    for edge in edges:
        tail, head = children.get(edge["from"]), children.get(edge["to"])
        looks = [
            {"control": 'color="#3d74c9"', "order": "style=dashed"}.get(edge["kind"])
            or f"label={_quoted(edge['text'])}"
        ]
        for side, end in (("ltail", tail), ("lhead", head)):
            if end and _is_cluster(end) and end["kind"] != "map":
                looks.append(f"{side}={_quoted('cluster ' + end['key'])}")
        start = _port(tail, EXIT) if tail else _port(element, ENTRY)
        yield f"{start} -> {_port(head, ENTRY) if head else _port(element, EXIT)} [{', '.join(looks)}]"
    if element["kind"] != "program":  # Invisible edges keep the content between the cluster's two ends.
        heads, tails = ({edge[end] for edge in edges} for end in ("to", "from"))
        for key, child in children.items():
            yield from [f"{_port(element, ENTRY)} -> {_port(child, ENTRY)} [style=invis]"] * (key not in heads)
            yield from [f"{_port(child, EXIT)} -> {_port(element, EXIT)} [style=invis]"] * (key not in tails)
