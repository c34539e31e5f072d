"""A program as the tree of elements that is drawn.

An element has a `key` that outlasts steps and edits, a `kind`, a `text`, and the `id` of its node if it has one. Its
`children` run from top to bottom, unless it has `edges`, which make them a graph. The branches of an `if` are abreast.
"""

from __future__ import annotations

from collections.abc import Iterable
from itertools import groupby

from sdfgtool.editor.dataflow import Dataflow, Element
from sdfgtool.editor.memlets import Memlet, Memlets
from sdfgtool.editor.properties import properties_of
from sdfgtool.formats.text.writer import header, statement
from sdfgtool.ir.expr import TRUE, Slice
from sdfgtool.ir.nodes import (
    Block,
    Effect,
    Foreign,
    If,
    Jump,
    Lapack,
    Loop,
    Node,
    Operation,
    Program,
    Sequence,
    Statement,
    Tasklet,
    While,
)
from sdfgtool.ir.spelling import spell
from sdfgtool.ir.tree import mentioned

_MOST_UNUSED = 12


def scene_of(program: Program, lists_unused: bool = False) -> Element:
    body = _Scene(program).stack(program.body.children)
    if lists_unused and (unused := _unused(program)):
        nodes = [{"key": f"unused.{name}", "kind": "access", "text": name, "container": name} for name in unused]
        body.insert(0, {"key": "unused", "kind": "tray", "text": "not connected", "children": nodes, "edges": []})
    return {"key": "program", "kind": "program", "text": program.name, "id": program.body.id, "children": body}


def _unused(program: Program) -> list[str]:
    """The newest of those that wait for a memlet. Integer scalars are symbols, which need none."""
    used = mentioned(program.body)
    data = (each for each in program.containers.values() if each.shape or not each.dtype.is_integer)
    return [each.name for each in data if each.name not in used][-_MOST_UNUSED:]


def _element(node: Node, kind: str, text: str, **more: object) -> Element:
    element = {"key": f"n{node.id}", "kind": kind, "text": text, "id": node.id, "type": type(node).__name__}
    return element | {"properties": properties_of(node)} | ({"source": str(node.source)} if node.source else {}) | more


def _is_map(node: Node) -> bool:
    return isinstance(node, Loop) and node.kind != "for"


def _is_dataflow(node: Node) -> bool:
    """Whether the statement is drawn in one graph with its neighbours. A block that the file names stands alone."""
    if isinstance(node, Block):
        return node.kind == "dataflow" and node.id < 0 and bool(node.operations)
    return _is_map(node) or isinstance(node, Effect)


def _spread(statements: Iterable[Statement]) -> list[Statement]:
    """Without the sequences that only group them."""
    return [
        inner
        for each in statements
        for inner in (
            _spread(each.children) if isinstance(each, Sequence) and each.kind == "plain" and each.id < 0 else [each]
        )
    ]


class _Scene:
    def __init__(self, program: Program) -> None:
        self.program, self.memlets = program, Memlets(program)

    def stack(self, statements: Iterable[Statement]) -> list[Element]:
        elements: list[Element] = []
        for is_dataflow, group in groupby(_spread(statements), _is_dataflow):
            run = list(group)
            if not is_dataflow:
                elements += map(self.control, run)
                continue
            graph = self.graph(run)
            first = next(child["key"] for child in graph["children"] if "container" not in child)
            elements.append({"key": f"s{first}", "kind": "state", "text": "", **graph})
        return elements

    def control(self, node: Statement) -> Element:
        match node:
            case Block(operations, "assignments") if operations:
                lines = [_element(each, "assignment", statement(each)) for each in operations]
                return _element(node, "assignments", node.label, children=lines)
            case Block():
                return _element(node, "state", node.label or "block", **self.graph([node]))
            case Sequence(_, _, "state") if all(map(_is_dataflow, inner := _spread(node.children))):
                return _element(node, "state", node.label or "state", **self.graph(inner))
            case Sequence(inner_statements, _, kind):
                text = node.label or {"call": "nested program", "plain": "sequence"}.get(kind, kind)
                return _element(
                    node, "call" if kind == "call" else "region", text, children=self.stack(inner_statements)
                )
            case Loop() | While():
                return _element(node, "loop", header(node).removesuffix(":"), children=self.stack(node.body.children))
            case If():
                return _element(node, "if", node.label or "if", children=self.branches(node))
        assert isinstance(node, Jump)
        return _element(node, "jump", node.kind)

    def branches(self, node: If) -> list[Element]:
        found = []
        for at, (condition, body) in enumerate(zip(node.conditions, node.bodies, strict=False)):
            is_else = 0 < at == len(node.conditions) - 1 and condition == TRUE
            text = "else" if is_else else f"{'elif' if at else 'if'} {spell(condition)}"
            branch = _element(body, "branch", text, children=self.stack(body.children), type="Branch")
            found.append(branch | {"properties": {"condition": spell(condition)}})
        return found

    def graph(self, statements: list[Statement], border: Iterable[Memlet] = ()) -> Element:
        passing = list(border)
        inputs, outputs = ({each.name for each in passing if each.is_write is side} for side in (False, True))
        flow = Dataflow(self.program, inputs, outputs)
        for node in statements:
            if isinstance(node, Loop):
                flow.add(self.map(node), self.memlets.around(node))
                continue
            for leaf in node.operations if isinstance(node, Block) else [node]:
                assert isinstance(leaf, Operation | Effect)
                flow.add(self.leaf(leaf), self.memlets.own(leaf))
        return flow.finish()

    def leaf(self, node: Operation | Effect) -> Element:
        if isinstance(node, Foreign):
            return _element(node, "library" if node.library else "tasklet", node.library or node.code.strip())
        if isinstance(node, Tasklet):
            return _element(node, "tasklet", statement(node))
        title = node.routine.capitalize() if isinstance(node, Lapack) else type(node).__name__
        return _element(node, "library", statement(node), title=title)

    def map(self, outer: Loop) -> Element:
        """A perfect nest of like maps is one scope, as in DaCe. Each of its `parts` can still be selected."""
        nest = [outer]
        while len(body := _spread(nest[-1].body.children)) == 1 and isinstance(body[0], Loop):
            if (body[0].kind, body[0].schedule) != (outer.kind, outer.schedule):
                break
            nest.append(body[0])
        parts = [_element(loop, "range", _range_text(loop), schedule=loop.schedule) for loop in nest]
        border = self.memlets.around(outer)
        while len(body) == 1 and isinstance(body[0], Sequence) and body[0].kind == "state":
            body = _spread(body[0].children)
        if all(_is_dataflow(each) or (isinstance(each, Block) and each.operations) for each in body):
            graph = self.graph(body, border)
        else:
            passing = {each.name for each in border}
            flow = Dataflow(self.program, passing, passing)
            region = {"key": f"b{nest[-1].id}", "kind": "call", "text": "body", "children": self.stack(body)}
            flow.add(region, [each for each in self.memlets.around(*body) if each.name in passing])
            graph = flow.finish()
        text = ", ".join(part["text"] for part in parts)
        return parts[0] | {"kind": "map", "text": text, "parts": parts, **graph}


def _range_text(loop: Loop) -> str:
    reduced = f" → {', '.join(loop.reductions)}" if loop.kind == "reduce" and loop.reductions else ""
    return f"{loop.var} = {spell(Slice(loop.start, loop.stop, loop.step))}{reduced}"
