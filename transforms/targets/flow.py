"""Numbers that stand for where a statement's values come from and where they go.

They are linear in the operands, so a temporary or a copy on the way leaves them as they are, and so does its name.
Recorded recipes hold digests of them: whatever changes one makes a new version of that format.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from hashlib import blake2b

from sdfgtool.ir.expr import Cast, Const, Expr, Op, Ref, integer, parts, subexpressions
from sdfgtool.ir.nodes import Container, Copy, Effect, Elementwise, Node, Operation, Tasklet
from sdfgtool.ir.tree import expressions, kind_of
from sdfgtool.ir.typecheck import Containers

PRIME = 2**61 - 1


@lru_cache(maxsize=1 << 14)
def number(*words: object) -> int:
    """The same in every process."""
    return int.from_bytes(blake2b(repr(words).encode(), digest_size=8).digest()) % PRIME


def is_array(container: Container | None) -> bool:
    """DaCe has arrays of one element where another of its versions has scalars."""
    return container is not None and any(integer(extent) != 1 for extent in container.shape)


def _constant(constant: Const) -> int:
    return number(repr(float(constant.value)))


@dataclass(slots=True)
class Leaf:
    """An operation, an effect, or the conditions of a branch. Its value is `base` plus each operand times its factor.

    `shape` counts its operators and accesses to arrays. `detail` has its constants and subscripts.
    """

    targets: list[str] = field(default_factory=list)
    operands: list[tuple[str, int]] = field(default_factory=list)
    base: int = 0
    shape: int = 0
    detail: int = 0


class LeafReader:
    """`depths` has the variables of the loops around what is being read."""

    def __init__(self, containers: Containers) -> None:
        self.containers = containers
        self.arrays = {name for name, each in containers.items() if each.shape and is_array(each)}
        self.depths: dict[str, int] = {}

    def leaf(self, node: Node) -> Leaf:
        leaf, exprs = Leaf(), expressions(node)
        targets = (node.target,) if isinstance(node, Operation) else node.outputs if isinstance(node, Effect) else ()
        for target in targets:
            leaf.targets.append(target.name)
            self._access(target, "write", leaf)
        is_plain = isinstance(node, Tasklet | Elementwise | Copy)
        # Whether index arithmetic stands in a subscript or in a statement depends on who wrote the file.
        is_index = is_plain and leaf.targets[0] not in self.arrays and not self._is_float(leaf.targets[0])
        for at, expr in enumerate(exprs[len(targets) :]):
            self._value(expr, 1 if is_plain else number(kind_of(node), at), leaf, not is_index)
        leaf.shape += number(kind_of(node)) * (bool(targets) and not is_plain)
        return leaf

    def index(self, expr: Expr) -> int:
        """Whatever the order of its terms, which goes by their names."""
        if type(expr) is Ref and not expr.index:
            return number("loop", self.depths.get(expr.name))
        if type(expr) is Const:
            return _constant(expr)
        return sum(map(self.index, parts(expr))) + (number(expr.op) if type(expr) is Op else 0)

    def _is_float(self, name: str) -> bool:
        return name in self.containers and self.containers[name].dtype.is_float

    def _value(self, expr: Expr, factor: int, leaf: Leaf, counts: bool) -> None:
        if type(expr) is Op:
            leaf.base += factor * number(expr.op)
            leaf.shape += number(expr.op) * counts
            for at, arg in enumerate(expr.args):
                self._value(arg, factor * number(expr.op, at) % PRIME, leaf, counts)
        elif type(expr) is Ref:
            if expr.name not in self.depths:
                leaf.operands.append((expr.name, factor))
            self._access(expr, "read", leaf)
        elif type(expr) is Cast:
            self._value(expr.arg, factor, leaf, counts)
        elif type(expr) is Const:
            leaf.detail += _constant(expr)

    def _access(self, ref: Ref, how: str, leaf: Leaf) -> None:
        if ref.name not in self.arrays:
            return
        leaf.shape += number(how, len(self.containers[ref.name].shape))
        for at, index in enumerate(ref.index):
            leaf.detail += number(how, at) * self.index(index)
            if type(index) is not Const and (type(index) is not Ref or index.index):
                tables = (each.name for each in subexpressions(index) if type(each) is Ref and each.index)
                leaf.operands += [(name, number("index")) for name in tables]


def sources(leaves: Sequence[Leaf], labels: Mapping[str, int], with_details: bool) -> list[int]:
    """For each leaf, how its value is computed from the arguments, which have `labels`."""
    values, found = dict(labels), []
    for leaf in leaves:
        value = leaf.base + leaf.detail * with_details
        for name, factor in leaf.operands:
            value += factor * values.get(name, 0)
        found.append(value := value % PRIME)
        for name in leaf.targets:
            if name not in labels:
                values[name] = value
    return found


def uses(leaves: Sequence[Leaf], labels: Mapping[str, int]) -> list[int]:
    """For each leaf, how its value goes into the arguments."""
    values, found, overwritten = dict(labels), [], set[str]()
    for leaf in reversed(leaves):
        found.append(value := sum([values.get(name, 0) for name in leaf.targets]) % PRIME if leaf.targets else 1)
        overwritten.update(leaf.targets)
        for name, factor in leaf.operands:
            if name not in labels:
                values[name] = (factor * value + (0 if name in overwritten else values.get(name, 0))) % PRIME
                overwritten.discard(name)
    return found[::-1]
