"""Targets that are told by their place: in the signature, or beside the element in a step's first role."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping

from sdfgtool.ir.expr import refs
from sdfgtool.ir.nodes import Block, Loop, Node, Program, Sequence
from sdfgtool.ir.tree import expressions, flatten, outermost_loops, path_to, walk
from sdfgtool.transforms.targets.matching import TargetLost
from sdfgtool.transforms.targets.survey import signature_order

NAME = re.compile(r"(?<![\w.])[^\W\d][\w.]*+(?!\s*\()")  # In an expression; not that of a function.
_TOKEN = re.compile(r"(?:([\w.]+)@)?(-?\d+)(\(?)|\)")


def like_arguments(name: str, program: Program) -> list[str]:
    """Those of its type and rank."""
    kinds = {each: (program.containers[each].dtype, len(program.containers[each].shape)) for each in program.arguments}
    return [each for each in signature_order(program.arguments, program.containers) if kinds[each] == kinds[name]]


def argument_place(name: str, program: Program) -> str:
    container, others = program.containers[name], like_arguments(name, program)
    return f"{container.dtype}{'[]' * len(container.shape)} {others.index(name) + 1} of {len(others)}"


def counters_around(node: Node, program: Program) -> list[str]:
    """The variables of the loops around it, and its own, from the inside out."""
    return [each.var for each in reversed(path_to(program.body, node.id)) if isinstance(each, Loop)]


def access_nodes(container: str, node: Node) -> list[int]:
    memlets = (ref for each in walk(node) for expr in expressions(each) for ref in refs(expr))
    return list(dict.fromkeys(ref.access for ref in memlets if ref.name == container and ref.access is not None))


def nests_between(first: Node, last: Node, program: Program) -> int:
    """How many lie in the region from the one to the other, both included."""
    paths = path_to(program.body, first.id), path_to(program.body, last.id)
    for parent, one, other in zip(paths[0], paths[0][1:], paths[1][1:], strict=False):
        if one is not other and isinstance(parent, Sequence):
            start, end = sorted(at for at, each in enumerate(parent.children) if each is one or each is other)
            return len(outermost_loops(Sequence(parent.children[start : end + 1], id=0)))
    return 0


def outline(nest: Loop) -> str:
    """Its loops, and the first of each run of statements between them: `i@1(4 j@2(7))`."""
    found, is_in_run = [], False
    for child in flatten(nest.body).children:
        if isinstance(child, Loop):
            found.append(outline(child))
        elif not is_in_run:
            found.append(str(child.operations[0].id if isinstance(child, Block) else child.id))
        is_in_run = not isinstance(child, Loop)
    return f"{nest.var}@{nest.id}({' '.join(found)})"


def order_for(nest: Loop, order: str, recorded: str, names: Mapping[str, str]) -> str:
    """An order that was written for the `recorded` outline, with the nest's own ids and variables."""
    old, new = list(_entries(recorded)), list(_entries(present := outline(nest)))
    if [len(around) for _, around in old] != [len(around) for _, around in new]:
        raise TargetLost(f"its order is for the loops and statements {recorded}, but the nest now has {present}")
    places = {
        key: (own, {**names, **dict(zip(around, variables, strict=True))})
        for (key, around), (own, variables) in zip(old, new, strict=True)
    }

    def entry(found: re.Match[str]) -> str:
        key, variables = places.get(found[1], (found[1], names))
        return key + renamed(found[2], variables)

    return re.sub(r"(-?\d+)(\s*:[^;]*)", entry, order)


def renamed(text: str, names: Mapping[str, str]) -> str:
    return NAME.sub(lambda found: names.get(found[0], found[0]), text)


def _entries(text: str) -> Iterator[tuple[str, tuple[str, ...]]]:
    """Each id in an outline, with the variables of the loops around it."""
    around: tuple[str, ...] = ()
    for token in _TOKEN.finditer(text):
        if token[2]:
            yield token[2], around
        around = (*around, token[1] or "") if token[3] else around if token[2] else around[:-1]
