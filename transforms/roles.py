"""How a step names its elements: by docc's id, or by a selector that serves many programs."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from sdfgtool.errors import InvalidRecipe, suggestion
from sdfgtool.ir.expr import refs
from sdfgtool.ir.nodes import Loop, Node, Operation, Program
from sdfgtool.ir.tree import describe, every, expressions, is_innermost, outermost_loops, path_to, walk
from sdfgtool.transforms.known_keys import require_known
from sdfgtool.transforms.step import AccessNode

SELECTIONS: dict[str, Callable[[Node], list[Loop]]] = {
    "nests": outermost_loops,
    "innermost": lambda root: list(filter(is_innermost, every(Loop, root))),
    "loops": lambda root: every(Loop, root),
}
_KEYS = ("element_id", "loop", "container", "select", "result")


@dataclass(frozen=True)
class ById:
    element_id: int


@dataclass(frozen=True)
class ByVariable:
    var: str
    nth: int | None = None

    def find(self, root: Node) -> int:
        loops = every(Loop, root)
        found = [loop.id for loop in loops if loop.var == self.var]
        listed = ", ".join(map(str, found))
        if not found:
            raise InvalidRecipe(f"there is no loop over {self.var}{suggestion(self.var, {loop.var for loop in loops})}")
        if self.nth is None and len(found) > 1:
            raise InvalidRecipe(
                f"{len(found)} loops run over {self.var}, with the ids {listed}; add nth, or give an id"
            )
        if not 0 <= (self.nth or 0) < len(found):
            raise InvalidRecipe(f"nth is {self.nth} and counts from 0, but the loops over {self.var} are only {listed}")
        return found[self.nth or 0]


@dataclass(frozen=True)
class ByContainer:
    name: str

    def find(self, program: Program) -> AccessNode:
        if self.name not in program.containers:
            raise InvalidRecipe(f"there is no container {self.name}{suggestion(self.name, program.containers)}")
        return AccessNode(self.name)


@dataclass(frozen=True)
class Selection:
    which: str

    def find(self, root: Node) -> list[int]:
        return [loop.id for loop in SELECTIONS[self.which](root)]


@dataclass(frozen=True)
class ByResult:
    step: str
    result: str


Role = ById | ByVariable | ByContainer | Selection | ByResult
Element = Node | AccessNode


def element(program: Program, element_id: int, kind: type) -> Element:
    """The element with this id, which must be of this kind."""
    found: Element | None = next(reversed(path_to(program.body, element_id)), None)
    if found is None:
        memlets = (ref for node in walk(program.body) for expr in expressions(node) for ref in refs(expr))
        found = next((AccessNode(ref.name, element_id) for ref in memlets if ref.access == element_id), None)
    if found is None:
        raise InvalidRecipe(f"the program has no {kind_in_words(kind)} with the id {element_id}")
    if not isinstance(found, kind):
        actual = (
            describe(found) if isinstance(found, Node) else f"an access node of {found.container} (id {element_id})"
        )
        raise InvalidRecipe(
            f"the role needs a{'n' * (kind_in_words(kind)[0] in 'aeo')} {kind_in_words(kind)}, not {actual}"
        )
    return found


def kind_in_words(kind: type) -> str:
    return {AccessNode: "access node", Operation: "library node", Node: "statement"}.get(kind, kind.__name__.lower())


def parse_role(entry: Any) -> Role:
    """Beside `element_id`, docc records the element's `type` and header, which are ignored as docc ignores them."""
    if isinstance(entry, Mapping) and not {"element_id", "type"} <= entry.keys():
        require_known(entry, (*_KEYS, "nth"), "a role has no key")
        if len(ways := [key for key in _KEYS if key in entry]) > 1 or (ways and "nth" in entry and ways != ["loop"]):
            raise InvalidRecipe(f"{ways[0]} does not go with {[*ways, 'nth'][1]}")
    match entry:
        case {"element_id": int(element_id)} if not isinstance(element_id, bool):
            return ById(element_id)
        case {"loop": str(var), **rest} if "element_id" not in rest and type(rest.get("nth", 0)) is int:
            return ByVariable(var, entry.get("nth"))
        case {"container": str(name)}:
            return ByContainer(name)
        case {"select": str(which)}:
            if which not in SELECTIONS:
                raise InvalidRecipe(
                    f"select is one of {', '.join(SELECTIONS)}, not {which}{suggestion(which, SELECTIONS)}"
                )
            return Selection(which)
        case {"result": str(name)} if "." in name:
            return ByResult(*name.rsplit(".", 1))
    keys = [key for key in _KEYS if isinstance(entry, Mapping) and key in entry]
    if keys:
        example = {"element_id": "an integer", "result": 'text such as "t.outer"', "loop": "text, and nth an integer"}
        raise InvalidRecipe(f"{keys[0]} must be {example.get(keys[0], 'text')}")
    raise InvalidRecipe(f"a role is an object with one of the keys {', '.join(_KEYS)}")
