"""A part of a program as a program of its own, and the inputs that reach it in a call of the whole."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from sdfgtool.analysis.on_demand import LivenessOnDemand
from sdfgtool.errors import BadArgument, Refused
from sdfgtool.ir.draft import Draft
from sdfgtool.ir.dtypes import DType
from sdfgtool.ir.expr import ONE, ZERO, Ref, const, names, op, rename
from sdfgtool.ir.nodes import Block, If, Loop, Node, Operation, Program, Sequence, Statement, While
from sdfgtool.ir.rewriting import renamed
from sdfgtool.ir.tree import (
    children,
    escaping_jumps,
    expressions,
    flatten,
    mentioned,
    owned_by,
    path_to,
    splice,
    touched,
    written,
)
from sdfgtool.optimize.attempts import first_fault
from sdfgtool.runtime.arguments import Array, Signature
from sdfgtool.runtime.isolation import in_child
from sdfgtool.runtime.snapshots import reporting_launcher


@dataclass(frozen=True)
class Cutout:
    """It begins where the element `first` of the whole program does. `given` has each argument's name there."""

    program: Program
    first: int
    given: Mapping[str, str]


def cut_out(program: Program, first: int, last: int | None = None) -> Cutout:
    """The statements from `first` to `last`. A scalar that they leave for later code comes back in an array of one."""
    program = _alone_in_block(_alone_in_block(program, first), first if last is None else last)
    region = _region(program, first, first if last is None else last)
    draft, containers = Draft(program), program.containers
    body = draft.sequence(region)
    if jumps := escaping_jumps(body):
        raise Refused(f"a {jumps[0].kind} (id {jumps[0].id}) leaves it; cut out what is around it")
    liveness, owned = LivenessOnDemand(program), owned_by(body)
    used = touched(body, containers).union(owned, *(containers[name].layout_names for name in owned))
    shared = _used_elsewhere(program.body, {each.id for each in region}) | _carried(program, region[0])
    arrays = {name for name in used - owned if containers[name].shape and not containers[name].values}
    arrays &= shared.union(program.arguments, (name for name in arrays if containers[name].persistent))
    layouts = set[str]().union(*(containers[name].layout_names for name in arrays))
    scalars = used & liveness.before[region[0].id] | layouts
    for name in sorted(layouts & written(body)):
        raise Refused(f"it sets {name}, which is the size of an array that other code uses too")
    for each in (containers[name] for name in sorted(arrays | scalars)):
        if each.opaque or each.storage == "stream":
            raise Refused(f"it shares the {each.opaque or 'stream'} {each.name} with other code, and no file holds one")
    draft.containers = {name: each for name, each in containers.items() if name in used}
    for name in arrays - set(program.arguments):
        draft.containers[name] = replace(containers[name], storage="default", persistent=False)
    left = sorted(written(body) & liveness.after[region[-1].id])
    results = {name: draft.declare(f"{name}_out", containers[name].dtype, (ONE,)) for name in left}
    stores = (draft.assignment(Ref(result, (ZERO,)), Ref(name)) for name, result in results.items())
    own = sorted(name for name in used - owned - arrays if containers[name].shape and not containers[name].values)
    body, plain = _without_members(replace(body, children=(*region, *stores), locals=tuple(own)), draft)
    given = {plain.get(name, name): name for name in (*program.arguments, *sorted(used)) if name in arrays | scalars}
    arguments = *given, *(plain.get(name, name) for name in results.values())
    part = replace(draft.finish(body), name=f"{program.name}_cutout", arguments=arguments, parameters=(), history=None)
    if fault := first_fault(part, part):
        raise Refused(f"it is no valid program by itself: {fault}")
    return Cutout(part, first, given)


def _without_members(body: Sequence, draft: Draft) -> tuple[Sequence, dict[str, str]]:
    """A member of a structure, such as `body.mass`, becomes a plain argument. Also returns the new names."""
    plain = {}
    for old in [name for name in draft.containers if "." in name]:
        plain[old] = new = draft.free_name(old.replace(".", "_"))
        draft.containers[new] = replace(draft.containers.pop(old), name=new)
        body, swap = renamed(body, old, new, draft), partial(rename, old=old, new=new)
        draft.containers = {name: each.with_layout(swap) for name, each in draft.containers.items()}
    return body, plain


def _alone_in_block(program: Program, element_id: int) -> Program:
    """So that a library node is a statement."""
    if not (path := path_to(program.body, element_id)):
        raise BadArgument(f"{program.name} has no statement with the id {element_id}; `sdfgtool show` prints the ids")
    if not isinstance(path[-1], Operation) or len(children(block := path[-2])) == 1:
        return program
    assert isinstance(block, Block)
    draft = Draft(program)
    pieces = [replace(block, operations=(each,), absorbed=(), id=draft.private_id()) for each in block.operations]
    return draft.finish(splice(program.body, block.id, [Sequence(tuple(pieces), id=block.id)]))


def _statement(program: Program, element_id: int) -> list[Node]:
    """The path to the statement that it stands for: an operation's block, or the loop or branch of a body."""
    path = path_to(program.body, element_id)
    return path[:-1] if len(path) > 1 and not isinstance(path[-2], Sequence) else path


def _region(program: Program, first: int, last: int) -> tuple[Statement, ...]:
    paths = _statement(program, first), _statement(program, last)
    if len(paths[0]) == 1:
        return (program.body,)
    home: Node = next(
        (node for node in reversed(paths[0][:-1]) if isinstance(node, Sequence) and path_to(node, last)), program.body
    )
    assert isinstance(home, Sequence)
    for line in (home.children, flatten(home).children):
        places = {each.id: at for at, each in enumerate(line)}
        start, stop = (places.get(path[-1].id) for path in paths)
        if start is not None and stop is not None and start <= stop:
            return line[start : stop + 1]
    raise BadArgument(f"element {last} does not follow element {first} in the same loop or branch")


def _used_elsewhere(node: Node, region: set[int]) -> frozenset[str]:
    if node.id in region:
        return frozenset()
    if isinstance(node, Block):
        return mentioned(node)
    return frozenset(names(*expressions(node))).union(*(_used_elsewhere(each, region) for each in children(node)))


def _carried(program: Program, statement: Statement) -> set[str]:
    """What may keep a value from one visit of the statement to the next."""
    loops = [node for node in path_to(program.body, statement.id)[:-1] if isinstance(node, Loop | While)]
    return set(mentioned(loops[-1]) - owned_by(loops[-1])) if loops else set()


class Interceptor:
    """One build of the whole program, which hands over the inputs of any of its cutouts at their `visit`."""

    def __init__(self, program: Program, cutouts: list[Cutout], visit: int = 1) -> None:
        self.signature, self._visit = Signature(program), visit
        self._markers: dict[int, int] = {}
        for cutout in cutouts:
            program = self._marked(_alone_in_block(program, cutout.first), cutout.first)
        self._flag = (draft := Draft(program)).declare("reached", DType.int64)  # For a cutout that has no inputs.
        body = replace(program.body, children=(draft.assignment(Ref(self._flag), ONE), *program.body.children))
        points = [(name, self._markers[each.first]) for each in cutouts for name in (*each.given.values(), self._flag)]
        self._wanted, self._found = 0, dict[str, Array]()
        self._launcher = reporting_launcher(draft.finish(body), "cpu", points, self._take)

    def _marked(self, program: Program, element_id: int) -> Program:
        draft, path = Draft(program), _statement(program, element_id)
        count, marker = Ref(draft.declare("visits", DType.int64)), draft.sequence([])
        self._markers[element_id] = marker.id
        is_due = op("eq", count, const(self._visit))
        ahead: list[Statement] = [
            draft.assignment(count, op("add", count, ONE)),
            If((is_due,), (draft.sequence([marker]),), id=draft.private_id()),
        ]
        if len(path) == 1:
            body = replace(program.body, children=(*ahead, *program.body.children))
        else:
            statement = next(each for each in children(path[-2]) if each is path[-1] and isinstance(each, Statement))
            body = splice(program.body, statement.id, [*ahead, statement])
        return draft.finish(replace(body, children=(draft.assignment(count, ZERO), *body.children)))

    def _take(self, point: tuple[str, int], content: Array) -> None:
        if point[1] == self._wanted:
            self._found[point[0]] = content.copy(order="K")

    def inputs(self, cutout: Cutout, arguments: Mapping[str, Any]) -> dict[str, Any]:
        """Elements of a transient that have no value yet are 0."""

        def call() -> dict[str, Array]:
            self._launcher(arguments)()
            return self._found

        self._wanted = self._markers[cutout.first]
        if (found := in_child(call)).pop(self._flag, None) is None:
            times = "never reaches it" if self._visit == 1 else f"reaches it fewer than {self._visit} times"
            raise Refused(f"this call {times}")
        signature = Signature(cutout.program)
        results = {name: np.zeros(1, each.dtype.name) for name, each in signature.arrays.items()}
        return signature.bind(results | {name: found[there] for name, there in cutout.given.items()}, rearrange=True)
