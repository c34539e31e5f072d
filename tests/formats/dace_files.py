"""Small DaCe files, built in place. Subsets are written as in Python: "i, 0:N"."""

import json

from sdfgtool.formats import files

V1, V2 = "1.0.2", "2.0.0b2"


def array(shape, dtype="float64", kind="Array", **attributes):
    return {"type": kind, "attributes": {"dtype": dtype, "shape": shape.split(", "), **attributes}}


def scalar(dtype="float64", **attributes):
    return array("1", dtype, "Scalar", **attributes)


def view(shape, strides, dtype="float64"):
    return array(shape, dtype, "ArrayView", strides=strides.split(", "), transient=True)


def code(text):
    return {"string_data": text, "language": "Python"}


def cpp(text):
    return {"string_data": text, "language": "CPP"}


def in_cpp(state, **attributes):
    """Makes C++ of the state's only tasklet."""
    (tasklet,) = (node["attributes"] for node in state["nodes"] if node["type"] == "Tasklet")
    tasklet |= {"code": cpp(tasklet["code"]["string_data"]), **attributes}
    return state


def subset(text):
    ranges = []
    for part in text.split(", "):
        start, stop, step = [*part.split(":"), None, None][:3]
        end = start if stop is None else f"({stop}) {'+' if step and step[0] == '-' else '-'} 1"
        ranges.append({"start": start, "end": end, "step": step or "1", "tile": "1"})
    return {"type": "Range", "ranges": ranges}


def memlet(text, **attributes):
    name, _, indices = text.removesuffix("]").partition("[")
    return {"data": name, **({"subset": subset(indices)} if indices else {}), **attributes}


class State(dict):
    """Methods that add a node return its position. The node at position p claims to come from line 10 + p."""

    def __init__(self, label="state"):
        super().__init__(type="SDFGState", label=label, attributes={}, nodes=[], edges=[])

    def node(self, kind, keys=(), **attributes):
        position = len(self["nodes"])
        attributes |= {"in_connectors": {}, "out_connectors": {}}
        attributes["debuginfo"] = {"start_line": 10 + position, "filename": "kernel.py"}
        self["nodes"].append({"type": kind, "attributes": attributes, **dict(keys)})
        return position

    def access(self, name, **attributes):
        return self.node("AccessNode", data=name, **attributes)

    def tasklet(self, text):
        return self.node("Tasklet", code=code(text))

    def library(self, name, **attributes):
        return self.node("LibraryNode", {"classpath": f"dace.libraries.{name}"}, **attributes)

    def nested(self, inner, **symbols):
        return self.node("NestedSDFG", sdfg=inner, symbol_mapping=symbols)

    def map(self, params, ranges, **attributes):
        entry = self.node("MapEntry", params=params.split(", "), range=subset(ranges), **attributes)
        return entry, self.node("MapExit", {"scope_entry": str(entry)})

    def attributes_of(self, node):
        return self["nodes"][node]["attributes"]

    def edge(self, source, leaves, target, enters, moved):
        """Declares the connectors too."""
        for node, side, connector in ((source, "out", leaves), (target, "in", enters)):
            if connector:
                self.attributes_of(node)[f"{side}_connectors"].setdefault(connector, None)
        ends = {"src": str(source), "src_connector": leaves, "dst": str(target), "dst_connector": enters}
        self["edges"].append({**ends, "attributes": {"data": {"attributes": moved}}})

    def read(self, text, node, connector, through=None, origin=None, **attributes):
        moved = memlet(text, **attributes)
        source, leaves = self.access(moved["data"]) if origin is None else origin, None
        if through:
            port = len(self["edges"])
            self.edge(source, None, through[0], f"IN_{port}", memlet(moved["data"]))
            source, leaves = through[0], f"OUT_{port}"
        self.edge(source, leaves, node, connector, moved)

    def write(self, node, connector, text, through=None, **attributes):
        """Returns the access node."""
        moved = memlet(text, **attributes)
        target = self.access(moved["data"])
        if through:
            port = len(self["edges"])
            self.edge(node, connector, through[1], f"IN_{port}", moved)
            self.edge(through[1], f"OUT_{port}", target, None, memlet(moved["data"]))
        else:
            self.edge(node, connector, target, None, moved)
        return target

    def compute(self, text, output, through=None, wcr=None, **inputs):
        """Adds a tasklet whose only output is `out`, and returns the state."""
        tasklet = self.tasklet(text)
        for connector, source in inputs.items():
            self.read(source, tasklet, connector, through)
        if through and not inputs:
            self.edge(through[0], None, tasklet, None, {})
        self.write(tasklet, "out", output, through, wcr=wcr)
        return self

    def copy(self, source, target, other=None, **attributes):
        moved = memlet(source, **attributes) | ({"other_subset": subset(other)} if other else {})
        self.edge(self.access(moved["data"]), None, self.access(target), None, moved)
        return self


def transition(source, target, condition="1", **assignments):
    data = {"attributes": {"condition": code(condition), "assignments": assignments}}
    return {"src": str(source), "dst": str(target), "attributes": {"data": data}}


def region(blocks, edges=None, kind="ControlFlowRegion", **attributes):
    """Without edges, the blocks run in turn."""
    edges = [transition(at, at + 1) for at in range(len(blocks) - 1)] if edges is None else edges
    return {"type": kind, "nodes": list(blocks), "edges": edges, "start_block": 0, "attributes": attributes}


def loop(init, condition, update, *blocks, **attributes):
    parts = {"init_statement": code(init), "loop_condition": code(condition), "update_statement": code(update)}
    return region(blocks, None, "LoopRegion", **parts, **attributes)


def conditional(*branches):
    pairs = [[condition and code(condition), region([block])] for condition, block in branches]
    return {"type": "ConditionalBlock", "branches": pairs}


def sdfg(arrays, *blocks, edges=None, symbols=None, version=V2, **attributes):
    named = {"name": "test", "_arrays": arrays, "symbols": {"N": "int64", **(symbols or {})}}
    return region(blocks, edges, "SDFG", **named, **attributes) | {"dace_version": version}


def load(document):
    return files.read(json.dumps(document).encode(), "test")


def findings_of(document):
    return files.check(json.dumps(document).encode(), "test")[1]
