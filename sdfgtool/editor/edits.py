"""What a user changes by hand. Unlike a step, an edit may change the results, and may leave faults."""

from __future__ import annotations

import keyword
import unicodedata
from dataclasses import replace
from typing import NamedTuple, get_args

from sdfgtool.analysis.requests import with_buffers
from sdfgtool.editor import structure
from sdfgtool.editor.memlets import references
from sdfgtool.editor.properties import STATEMENT, with_property
from sdfgtool.editor.structure import Where, path_of, with_nodes
from sdfgtool.errors import BadArgument, InvalidProgram
from sdfgtool.formats.document import Json
from sdfgtool.formats.effects import declared, evident_effects
from sdfgtool.formats.text.fragments import FragmentReader
from sdfgtool.ir.callbacks import with_reach, without_reach
from sdfgtool.ir.draft import Draft
from sdfgtool.ir.dtypes import DType
from sdfgtool.ir.expr import TRUE, Expr, Ref, map_parts, names, refs, rename
from sdfgtool.ir.layout import row_major
from sdfgtool.ir.nodes import (
    Block,
    Container,
    Effect,
    Foreign,
    If,
    Jump,
    Loop,
    Node,
    Operation,
    Program,
    Sequence,
    Statement,
    While,
)
from sdfgtool.ir.rewriting import renamed
from sdfgtool.ir.spelling import spell
from sdfgtool.ir.tree import describe, every, expressions, map_own_expressions, mentioned, rewrite, written

ARGUMENT = "argument"


def unproven(body: Sequence) -> Sequence:
    """What a step has proven of a loop need not hold after an edit, so the backend must check it again."""

    def forget(node: Statement) -> list[Statement]:
        return [replace(node, proven=False) if isinstance(node, Loop) and node.proven else node]

    return rewrite(body, forget)


def _checked_name(text: str) -> str:
    """Spelled as Python's parser will spell it when it reads the name in a statement."""
    name = unicodedata.normalize("NFKC", text.strip())
    if not name.isidentifier() or keyword.iskeyword(name):
        raise InvalidProgram(f"{name!r} cannot be a name: use letters, digits and _, and no keyword")
    return name


def _where(request: Json) -> Where:
    for where in get_args(Where):
        if request["where"].value == where:
            found: Where = where
            return found
    raise request["where"].fault(f"expected one of {', '.join(get_args(Where))}")


class Renaming(NamedTuple):
    """The page lets its arguments and conditions follow. A loop's variable changes only `within` that loop."""

    old: str
    new: str
    within: int | None = None


class Edit:
    """Each method of `ACTIONS` takes the page's request, and returns what the history calls the change."""

    ACTIONS = ("add", "add_container", "change", "delete", "move")

    def __init__(self, program: Program) -> None:
        self.program, self.draft = program, Draft(program)
        self.reader, self.containers = FragmentReader(self.draft), self.draft.containers
        self.body, self.arguments = program.body, list(program.arguments)
        self.made: int | None = None
        self.renaming: Renaming | None = None

    def result(self) -> Program:
        counters = [{loop.var for loop in every(Loop, body)} for body in (self.program.body, self.body)]
        for name in (counters[0] - counters[1] - self.used() - set(self.arguments)) & self.containers.keys():
            self.drop_container(name)
        self.draft.base = self.program  # Its own properties may have changed.
        finished = self.draft.finish(with_buffers(unproven(self.body), self.containers))
        return with_reach(replace(finished, arguments=tuple(self.arguments)))

    def used(self) -> set[str]:
        layouts = names(*(expr for each in self.containers.values() for expr in each.layout_exprs))
        return layouts | mentioned(body := without_reach(self.body)) | written(body)

    # Statements.

    def add(self, request: Json) -> str:
        path, kind = path_of(self.body, request["id"].get(int)), request["kind"].get(str)
        if kind == "branch":
            return self.add_branch(path, request["condition"].get(str))
        node = self.new_node(kind, request)
        self.body, self.made = structure.inserted(self.draft, path, _where(request), node), node.id
        return f"add {describe(node)}"

    def new_node(self, kind: str, request: Json) -> Node:
        new_id, empty = self.draft.next_id(), self.draft.sequence(())
        match kind:
            case "tasklet":
                return self.reader.leaf(request[STATEMENT].get(str), Node(id=new_id))
            case "block":
                return Block((), id=new_id, label=request["label"].get(str, ""))
            case "for" | "map":
                start, stop, step = (self.reader.text(request[name].get(str)) for name in ("start", "stop", "step"))
                loop = Loop(self.counter(request["var"].get(str)), start, stop, empty, step, id=new_id)
                return loop if kind == "for" else replace(loop, kind="map", schedule="auto")
            case "while":
                return While(self.reader.text(request["condition"].get(str)), empty, id=new_id)
            case "if":
                return If((self.reader.text(request["condition"].get(str)),), (empty,), id=new_id)
            case "break" | "continue" | "return":
                return Jump(kind, id=new_id)
        raise request["kind"].fault(f"there is no kind of element {kind!r}")

    def add_branch(self, path: list[Node], condition: str) -> str:
        """Without a condition it is the `else`. Any other comes before that."""
        if not isinstance(node := path[-1], If):
            raise BadArgument(f"{describe(node)} has no branches")
        test = self.reader.text(condition) if condition.strip() else TRUE
        at = len(node.bodies) - (len(node.bodies) > 1 and node.conditions[-1] == TRUE)
        if test == TRUE and at < len(node.bodies):
            raise BadArgument("it has an else already, so give a condition")
        conditions = (*node.conditions[:at], test, *node.conditions[at:])
        bodies = (*node.bodies[:at], self.draft.sequence(()), *node.bodies[at:])
        self.body, self.made = with_nodes(path, [replace(node, conditions=conditions, bodies=bodies)]), bodies[at].id
        return f"add a branch to {describe(node)}"

    def counter(self, text: str, dtype: DType = DType.int64) -> str:
        if (name := _checked_name(text)) in self.arguments:
            raise InvalidProgram(f"{name} is an argument, so it cannot be a loop's variable")
        return self.containers.setdefault(name, Container(name, dtype)).name

    def move(self, request: Json) -> str:
        """To the element `to`; without one, by one place."""
        path, where = path_of(self.body, request["id"].get(int)), _where(request)
        anchor = path_of(self.body, request["to"].get(int)) if request["to"] else structure.next_place(path, where)
        self.body = structure.moved(self.draft, path, anchor, where)
        return f"move {describe(path[-1])} {where} {describe(anchor[-1])}"

    def delete(self, request: Json) -> str:
        if name := request["container"].get(str, ""):
            if self.container(name).name in self.used():
                raise BadArgument(f"{name} is still in use; disconnect it first")
            self.drop_container(name)
            return f"delete {name}"
        if memlets := list(request["memlets"]):
            # From the last, since an edge takes the references in its subscripts with it.
            places = sorted(((each["position"].get(int), each["id"].get(int)) for each in memlets), reverse=True)
            return "disconnect " + ", ".join(self.connect(owner, position, None) for position, owner in places)
        paths = [path_of(self.body, each.get(int)) for each in request["ids"].required()]
        for path in paths:
            self.body = structure.removed(path_of(self.body, path[-1].id))
        return f"delete {', '.join(describe(path[-1]) for path in paths)}"

    def connect(self, owner: int, position: int, new: Ref | None) -> str:
        """Puts a memlet in place of another, or an open connector for None. Returns the old one's text."""
        path = path_of(self.body, owner)
        node, operands = path[-1], references(path[-1])
        if not isinstance(node, Operation | Effect) or not 0 <= position < len(operands):
            raise BadArgument(f"{describe(node)} has no such memlet")
        outputs = len(node.outputs) if isinstance(node, Effect) else 1
        starts = [sum(len(refs(expr)) for expr in expressions(node)[:at]) for at in range(outputs)]
        old, taken = operands[position], self.containers.keys() | mentioned(node)
        stem = "out" if position in starts else "in"
        ref = new or Ref(next(name for number in range(1, 2**31) if (name := f"{stem}{number}") not in taken))
        ref, numbers = replace(ref, memlet=old.memlet), iter(range(len(expressions(node))))

        def swap(expr: Expr) -> Expr:
            return ref if expr == old else map_parts(expr, swap)

        def change(expr: Expr) -> Expr:
            at = next(numbers)
            if position in starts:
                return ref if at == starts.index(position) else expr
            return map_parts(expr, swap) if at < outputs else swap(expr)

        self.body = with_nodes(path, [map_own_expressions(node, change)])
        return spell(old)

    # Properties.

    def change(self, request: Json) -> str:
        address, name, text = request["address"], request["name"].get(str), request["value"].get(str)
        if container := address["container"].get(str, ""):
            self.change_container(self.container(container), name, text)
            return f"set {name} of {container}"
        if not address["id"]:
            text = _checked_name(text) if name == "name" else text
            self.program = with_property(self.program, name, text, self.reader)
            if unknown := [each for each in self.program.arguments if each not in self.containers]:
                raise InvalidProgram(f"there is no container {unknown[0]}")
            self.arguments = list(dict.fromkeys(self.program.arguments))
            return f"set {name} of the program"
        if address["position"]:
            if not isinstance(ref := self.reader.text(text), Ref):
                raise InvalidProgram(f"{text!r} is not a container or a part of one, such as x[i]")
            return f"connect {spell(ref)} for {self.connect(address['id'].get(int), address['position'].get(int), ref)}"
        path = path_of(self.body, address["id"].get(int))
        self.body = self.changed_node(path, name, text)
        return f"set {name} of {describe(path[-1])}"

    def changed_node(self, path: list[Node], name: str, text: str) -> Sequence:
        node = path[-1]
        if name == "condition" and len(path) > 1 and isinstance(choice := path[-2], If):
            pairs = zip(choice.conditions, choice.bodies, strict=True)
            conditions = tuple(self.reader.text(text) if body is node else test for test, body in pairs)
            return with_nodes(path[:-1], [replace(choice, conditions=conditions)])
        if name == STATEMENT and isinstance(node, Operation | Effect):
            new = replace(self.reader.leaf(text, node), label=node.label)
            if isinstance(new, Operation) != isinstance(node, Operation):
                raise InvalidProgram("an assignment and a call cannot take each other's place; add a new statement")
            return with_nodes(path, [new])
        if name == "var" and isinstance(node, Loop):
            return with_nodes(path, [self.with_counter(node, _checked_name(text))])
        if isinstance(node, Foreign):  # What the old code showed goes with it.
            stated = replace(node, effects=node.effects - evident_effects(node))
            return with_nodes(path, [declared(with_property(stated, name, text, self.reader))])
        return with_nodes(path, [with_property(node, name, text, self.reader)])

    def with_counter(self, loop: Loop, var: str) -> Loop:
        """The variable keeps its type. It takes over an open connector's name only if it has no uses of its own."""
        if var == loop.var:
            return loop
        if var in mentioned(loop) | written(loop.body) and (var in self.containers or loop.var in mentioned(loop.body)):
            raise InvalidProgram(f"the loop uses {var} already")
        dtype = self.container(loop.var).dtype
        if (other := self.containers[self.counter(var, dtype)].dtype) != dtype:
            raise InvalidProgram(f"there is a {var} already, and it is {other}, whereas {loop.var} is {dtype}")
        self.renaming = Renaming(loop.var, var, loop.id)
        return replace(loop, var=var, body=renamed(loop.body, loop.var, var, self.draft))

    # Containers.

    def container(self, name: str) -> Container:
        if name not in self.containers:
            raise BadArgument(f"there is no container {name}")
        return self.containers[name]

    def free_name(self, text: str) -> str:
        if (name := _checked_name(text)) in self.containers:
            raise InvalidProgram(f"there is a container {name} already")
        return name

    def add_container(self, request: Json) -> str:
        name = self.free_name(request["name"].get(str))
        self.containers[name] = Container(name, DType.float64)
        for key in (ARGUMENT, "dtype", "shape"):
            self.change_container(self.containers[name], key, request[key].get(str))
        return f"add {name}"

    def change_container(self, old: Container, key: str, text: str) -> None:
        """As in the text form, an unknown name in a layout is a new size, and dense strides follow the shape."""
        if key == ARGUMENT:
            self.arguments = [name for name in self.arguments if name != old.name] + [old.name] * (text == "true")
            return
        if key == "name":
            if _checked_name(text) != old.name:
                self.rename_container(old.name, self.free_name(text))
            return
        new = with_property(old, key, text, self.reader)
        if key == "shape" and (old.strides == row_major(old.shape) or len(new.shape) != len(old.shape)):
            new = replace(new, strides=row_major(new.shape))
        self.containers[old.name] = new
        for size in sorted(names(*new.layout_exprs) - self.containers.keys()):
            self.containers[size] = Container(size, DType.int64)
            self.arguments.append(size)

    def rename_container(self, old: str, new: str) -> None:
        if {old, new} <= self.used():
            raise InvalidProgram(f"there is an open connector {new} already; connect {old} to it, or take another name")
        self.arguments = [new if name == old else name for name in self.arguments]
        everything = [replace(each, name=new) if each.name == old else each for each in self.containers.values()]
        self.containers.clear()
        self.containers.update(
            {each.name: each.with_layout(lambda expr: rename(expr, old, new)) for each in everything}
        )
        self.body, self.renaming = renamed(self.body, old, new, self.draft), Renaming(old, new)

    def drop_container(self, name: str) -> None:
        del self.containers[name]
        self.arguments = [each for each in self.arguments if each != name]
        for owner in (each for each in every(Sequence, self.body) if name in each.locals):
            kept = tuple(each for each in owner.locals if each != name)
            self.body = with_nodes(path_of(self.body, owner.id), [replace(owner, locals=kept)])
