"""Which elements get timers, and what a report calls them."""

from __future__ import annotations

import re
from collections.abc import Iterator

from sdfgtool.errors import BadArgument, suggestion
from sdfgtool.ir.nodes import Effect, Foreign, Loop, Node, Operation, Program, Tasklet, While
from sdfgtool.ir.spelling import spell
from sdfgtool.ir.tree import children, every, kind_of, walk, written


def select(program: Program, wanted: str, depth: int = 1) -> tuple[int, ...]:
    """The ids, in program order. `wanted` lists, between commas: `nests`, `loops`, ids and loop variables.

    With a `depth` above 1, each brings the nests inside it along, and those bring theirs.
    """
    nodes = {node.id: node for node in walk(program.body)}
    level = [node for word in wanted.split(",") for node in _named(word.strip(), program, nodes)]
    chosen: set[int] = set()
    for _ in range(depth):
        chosen.update(node.id for node in level)
        if not (level := [inner for node in level for inner in next_level(node)]):
            break
    return tuple(element for element in nodes if element in chosen)


def _named(word: str, program: Program, nodes: dict[int, Node]) -> list[Node]:
    if re.fullmatch(r"@?-?[0-9]{1,18}", word):
        if (element := int(word.removeprefix("@"))) not in nodes:
            raise BadArgument(f"{program.name} has no element with the id {element}; `sdfgtool show` prints the ids")
        return [nodes[element]]
    if word == "nests":
        return list(nests_in(program.body))
    if word == "loops":
        return [node for node in nodes.values() if isinstance(node, Loop | While)]
    loops = every(Loop, program.body)
    if not (found := [loop for loop in loops if loop.var == word]):
        hint = suggestion(word, {"nests", "loops", *(loop.var for loop in loops)})
        raise BadArgument(f"cannot time {word!r}: it is not `nests`, `loops`, an id or a loop's variable{hint}")
    return list(found)


def nests_in(node: Node) -> Iterator[Node]:
    """The outermost loops, library nodes and C++ tasklets below the node: all that can take long."""
    for child in children(node):
        if isinstance(child, Loop | While | Operation | Effect) and not isinstance(child, Tasklet):
            yield child
        else:
            yield from nests_in(child)


def next_level(node: Node) -> list[Node]:
    return list(nests_in(perfect_nest(node)[-1] if isinstance(node, Loop) else node))


def perfect_nest(loop: Loop) -> list[Loop]:
    """Timers between these loops would only repeat its time. A map in a plain loop starts a nest of its own."""
    inner = list(nests_in(loop))
    if len(inner) != 1 or not isinstance(only := inner[0], Loop) or (loop.kind, only.kind) == ("for", "map"):
        return [loop]
    return [loop, *perfect_nest(only)]


def parents(root: Node, chosen: tuple[int, ...]) -> dict[int, int | None]:
    """For each chosen element, the nearest one around it."""
    found: dict[int, int | None] = {}
    wanted = set(chosen)

    def visit(node: Node, parent: int | None) -> None:
        if node.id in wanted:
            found[node.id] = parent
        for child in children(node):
            visit(child, node.id if node.id in wanted else parent)

    visit(root, None)
    return found


def title(node: Node, program: Program) -> str:
    """Such as `map i, j -> B`: what it is, and the arrays that it writes."""
    if isinstance(node, Loop):
        what = f"{node.kind} {', '.join(loop.var for loop in perfect_nest(node))}"
    elif isinstance(node, While):
        what = f"while {spell(node.condition)}"
    else:
        what = "C++" if isinstance(node, Foreign) else kind_of(node)
    changed = sorted(written(node), key=lambda name: (name not in program.arguments, name))
    targets = [name for name in changed if program.containers[name].shape or isinstance(node, Operation)]
    return f"{what} -> {', '.join(targets[:3])}{', ...' * (len(targets) > 3)}" if targets else what
