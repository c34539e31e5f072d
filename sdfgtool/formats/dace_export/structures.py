"""Lets DaCe call a program with structures and optional arrays as it called the original.

Each member becomes a transient, which two first states fill: a number is copied, and an array is a reference. C++
follows the pointers to what lies behind a table or in a `dace.struct`.
"""

from __future__ import annotations

from contextlib import suppress
from dataclasses import replace

import orjson

from sdfgtool.errors import Unsupported
from sdfgtool.formats.dace_export.control import transition
from sdfgtool.formats.dace_export.interface import identifier, is_result, moved
from sdfgtool.formats.dace_export.model import Entry
from sdfgtool.formats.dace_export.tasklets import code_block
from sdfgtool.ir.algebra import product
from sdfgtool.ir.c_layout import element, room, route_in_c
from sdfgtool.ir.draft import Draft
from sdfgtool.ir.expr import Expr, Ref, rename
from sdfgtool.ir.nodes import Parameter, Program
from sdfgtool.ir.parameters import GIVEN, ROWS, STEP, VOID, Leaf, leaves, parameters_of, tabled, unpacked
from sdfgtool.ir.rows import with_row_offsets
from sdfgtool.ir.spelling import spell

_ONE = {"type": "Range", "ranges": [{"start": "0", "end": "0", "step": "1", "tile": "1"}]}


class Packing:
    """`flat` is the program to write, in which `names` stand for the unpacked arguments."""

    def __init__(self, program: Program, major: int) -> None:
        if program.parameters and major < 2:
            raise Unsupported("structures and tables of pointers in a file for DaCe 1")
        self.program, self.leaves, self.tables = program, leaves(program), tabled(program)
        self.roots = [each for each in program.parameters if each.type]
        self.names: dict[str, str] = {}
        self.flat = self._with_plain_names(with_row_offsets(program)) if self.roots or unpacked(program) else program

    def _with_plain_names(self, program: Program) -> Program:
        draft, body, roots = Draft(program), program.body, {each.name for each in self.roots}
        arguments = [name for name in program.arguments if not name.endswith(STEP)]
        for old in (name for name in program.containers if name in roots or ("." in name and name in arguments)):
            body, new = moved(old, f"{identifier(old).strip('_')}_v", body, draft)
            del draft.containers[old]
            for name, container in draft.containers.items():
                draft.containers[name] = container.with_layout(lambda expr: rename(expr, old, new))  # noqa: B023
            self.names |= {old: new} if old in arguments else {}
        arguments = [self.names.get(name, name) for name in arguments]
        draft.base = replace(program, arguments=tuple(arguments), parameters=())
        sizes = {size for name, each in draft.containers.items() if name not in arguments for size in each.layout_names}
        for name in sorted(
            sizes.intersection(map(self.names.get, self.leaves))
        ):  # DaCe must not allocate by it at once.
            body, copy = moved(name, f"{name}_copy", body, draft)
            body = replace(body, children=(draft.assignment(Ref(copy), Ref(name)), *body.children))
        return draft.finish(body)

    def complete(self, document: Entry) -> None:
        """Changes the file that was written of `flat`."""
        attributes = document["attributes"]
        attributes["arg_names"] = [each.name for each in parameters_of(self.program) if not is_result(each.name)]
        arrays, symbols = attributes["_arrays"], attributes["symbols"]
        first, second, assignments = _State("numbers"), _State("arrays"), {}
        flags: dict[str, str] = {}
        for root in self.roots:
            arrays[root.name] = self._descriptor(root, root.name, arrays)
            with suppress(orjson.JSONDecodeError):
                arrays[root.name]["attributes"]["dtype"] = orjson.loads(root.origin)
        for old, new in self.names.items():
            leaf = self.leaves.get(old)
            if new in arrays:
                arrays[new]["attributes"]["transient"] = True
            if old.endswith(GIVEN) and not leaf:
                array, symbol = old.removesuffix(GIVEN), new if new in symbols else f"{new}_symbol"
                symbols[symbol], flags[symbol] = "bool", array
                arrays.get(array, {"attributes": {}})["attributes"]["optional"] = True
                if symbol != new:
                    second.tasklet(code_block(f"value = {symbol}"), {"value": (new, None, "", _ONE)})
            elif leaf and self.program.containers[old].shape:
                self._refer(leaf, arrays, second)
            elif leaf and new in symbols and _is_direct(leaf):
                assignments[new] = old
            elif leaf:
                if (data := new if new in arrays else f"{new}_value") != new:
                    arrays[data], assignments[new] = _data("Scalar", leaf.path[-1].type, transient=True), data
                self._load(leaf, data, first)
        if first.nodes or second.nodes or assignments or flags:
            _prepend(document, first, assignments, flags, second)

    def _route(self, leaf: Leaf, row: str = "") -> list[str]:
        return route_in_c(leaf, leaf.path[0].name, "__at", row, list(map(self._text, self.tables.get(leaf.name, ()))))

    def _text(self, size: Expr) -> str:
        for old, new in self.names.items():
            size = rename(size, old, new)
        return f"({spell(size)})"

    def _load(self, leaf: Leaf, data: str, state: _State) -> None:
        if _is_direct(leaf):
            state.copy(leaf.name, data, _ONE, "")
        else:
            lines = [*self._route(leaf), "__builtin_memcpy(&__value, __at, sizeof __value);"]
            state.tasklet(code_block("\n".join(lines), "CPP"), {"__value": (data, None, "", _ONE)})

    def _refer(self, leaf: Leaf, arrays: dict[str, Entry], state: _State) -> None:
        name, dtype = self.names[leaf.name], self.program.containers[leaf.name].dtype
        arrays[name]["type"], everything = "ArrayReference", _everything(arrays[name])
        if _is_direct(leaf):
            state.copy(leaf.name, name, everything, "set")
            return
        outputs: Outputs = {"__start": (name, {"type": "pointer", "dtype": dtype.name}, "set", everything)}
        lines = [*self._route(leaf), "__start = (decltype(__start))__at;"]
        if lengths := self.tables.get(leaf.name):
            rows = self.names[leaf.name + ROWS]
            outputs["__rows"] = rows, {"type": "pointer", "dtype": "int64"}, "", _everything(arrays[rows])
            each_row = f"for (int64_t __row = 0; __row < {self._text(product(lengths).expr())}; ++__row)"
            lines = [
                "__start = nullptr;",
                f"{each_row} {{",
                *self._route(leaf, "__row"),
                "if (!__start) __start = (decltype(__start))__at;",
                "__rows[__row] = (int64_t)__at;",
                "}",
                f"{each_row} __rows[__row] = (__rows[__row] - (int64_t)__start) / {dtype.size};",
            ]
        state.tasklet(code_block("\n".join(lines), "CPP"), outputs)

    def _descriptor(self, part: Parameter, path: str, arrays: dict[str, Entry]) -> Entry:
        """Only a member that DaCe itself reaches needs its true shape."""
        if part.length:
            raise Unsupported(f"the array {path} inside a structure, in a DaCe file")
        if not part.pointers:
            return _data("Scalar", _type(part))
        inner = element(part)
        if part.pointers == ("one",) and part.members:
            members = [[each.name, self._descriptor(each, f"{path}.{each.name}", arrays)] for each in part.members]
            return _data("Structure", _type(part), members=members, name=part.type)
        if inner.pointers:
            target = element(inner) if inner.pointers == ("one",) and not inner.members else inner
            return _data("ContainerArray", _type(inner), stype=self._descriptor(target, "", arrays))
        if path in self.leaves and _is_direct(self.leaves[path]):
            layout = arrays[self.names[path]]["attributes"]
            return {"type": "Array", "attributes": layout | {"optional": path + GIVEN in self.names or None}}
        return _data("Array", _type(inner))


def _is_direct(leaf: Leaf) -> bool:
    """Whether only structures lie on the way, so that DaCe has a name for it."""
    *owners, own = leaf.path
    return bool(owners) and all(each.pointers == ("one",) for each in owners) and own.pointers in ((), ("many",))


def _type(part: Parameter) -> object:
    if part.pointers:
        return {"type": "pointer", "dtype": _type(element(part))}
    if not part.members:
        return "uint8" if part.type == VOID else part.type
    data, lengths = (
        [[each.name, _type(each)] for each in part.members],
        [[each.name, "1"] for each in part.members if each.pointers],
    )
    return {"type": "struct", "name": part.type, "data": data, "length": lengths, "bytes": room(part).size}


def _data(kind: str, dtype: object, **attributes: object) -> Entry:
    layout = {"strides": ["1"], "offset": ["0"], "total_size": "1"} if kind.endswith("Array") else {}
    return {"type": kind, "attributes": {"dtype": dtype, "shape": ["1"], **layout, **attributes}}


def _everything(array: Entry) -> Entry:
    ranges = [{"start": "0", "end": f"({size}) - 1", "step": "1", "tile": "1"} for size in array["attributes"]["shape"]]
    return {"type": "Range", "ranges": ranges}


Outputs = dict[
    str, tuple[str, object, str, Entry]
]  # For a connector: the data, its type, the connector there, the subset.


class _State:
    def __init__(self, label: str) -> None:
        self.label = f"unpack_{label}"
        self.nodes: list[Entry] = []
        self.edges: list[Entry] = []

    def node(self, kind: str, **attributes: object) -> str:
        self.nodes.append({"type": kind, "label": self.label, "attributes": attributes, "id": len(self.nodes)})
        return str(len(self.nodes) - 1)

    def into(self, data: str, enters: str, source: str, leaves: str, memlet: Entry) -> None:
        target = self.node("AccessNode", data=data, in_connectors={enters: None} if enters else {})
        ends = {"src": source, "src_connector": leaves or None, "dst": target, "dst_connector": enters or None}
        moved = {"type": "Memlet", "attributes": memlet | {"volume": "1"}}
        self.edges.append({"type": "MultiConnectorEdge", **ends, "attributes": {"data": moved}})

    def copy(self, member: str, data: str, subset: Entry, enters: str) -> None:
        memlet = {"data": member, "subset": subset, "is_data_src": True}
        self.into(data, enters, self.node("AccessNode", data=member), "", memlet)

    def tasklet(self, code: Entry, outputs: Outputs) -> None:
        types = {connector: dtype for connector, (_, dtype, _, _) in outputs.items()}
        tasklet = self.node("Tasklet", label=self.label, code=code, out_connectors=types, side_effects=False)
        for connector, (data, _, enters, subset) in outputs.items():
            self.into(data, enters, tasklet, connector, {"data": data, "subset": subset})

    def entry(self, position: int) -> Entry:
        contents = {"nodes": self.nodes, "edges": self.edges, "scope_dict": {"-1": list(range(len(self.nodes)))}}
        return {
            "type": "SDFGState",
            "label": self.label,
            "id": position,
            "collapsed": False,
            "attributes": {},
            **contents,
        }


def _prepend(document: Entry, first: _State, assignments: dict[str, str], flags: dict[str, str], last: _State) -> None:
    """DaCe can test for None only in a condition."""
    nodes, edges, start = document["nodes"], document["edges"], document["start_block"]
    document["start_block"] = len(nodes)
    nodes.append(first.entry(len(nodes)))
    for symbol, array in flags.items():
        at = len(nodes) - 1
        nodes += [_State(f"{symbol}_{way}").entry(at + 1 + way) for way in range(3)]
        edges += [
            transition(at, at + 1, "1", {symbol: "False"}),
            transition(at + 1, at + 2, f"({array} is not None)", {}),
            transition(at + 1, at + 3, f"({array} is None)", {}),
            transition(at + 2, at + 3, "1", {symbol: "True"}),
        ]
    edges += [transition(len(nodes) - 1, len(nodes), "1", assignments), transition(len(nodes), start, "1", {})]
    nodes.append(last.entry(len(nodes)))
