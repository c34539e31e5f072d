"""The elements and transients of a program, grouped by shape, with the marks that tell such twins apart."""

from __future__ import annotations

from binascii import b2a_base64
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from enum import IntFlag
from functools import cached_property
from hashlib import blake2b

from sdfgtool.ir.expr import refs
from sdfgtool.ir.nodes import Block, Container, Loop, Node, Program, Sequence, While
from sdfgtool.ir.tree import children, expressions, kind_of
from sdfgtool.ir.typecheck import Containers
from sdfgtool.transforms.targets.flow import PRIME, Leaf, LeafReader, is_array, number, sources, uses

MARK_LENGTH, SHAPE_LENGTH = 3, 6


class Mark(IntFlag):
    """An edit elsewhere can take one of the first four from an element, but cannot give it to a twin.

    It could hand on the other four, as when DaCe numbers its temporaries anew. So they include the number of twins.
    """

    ARGUMENTS = 1  # The names of those that it reads and writes.
    SOURCES = 2
    USES = 4
    DETAIL = 8  # Its constants, subscripts and depth.
    NAMES = 16  # Those of transients too.
    POSITIONS = 32  # Sources and uses, with each argument by its place in the signature.
    ORDER = 64
    ORDER_AMONG_EQUALS = 128


LASTING = Mark.ARGUMENTS | Mark.SOURCES | Mark.USES | Mark.DETAIL


def digest(value: object, length: int = MARK_LENGTH) -> str:
    text = b2a_base64(blake2b(repr(value).encode(), digest_size=6).digest()).decode()
    return text[:length].replace("+", "-").replace("/", "_")


def signature_order(arguments: Iterable[str], containers: Containers) -> list[str]:
    """Arrays first, each with its sizes, since DaCe sorts symbols by their names."""
    found: dict[str, None] = {}
    for name in (name for name in arguments if containers[name].shape):
        found |= dict.fromkeys([name, *(ref.name for expr in containers[name].layout_exprs for ref in refs(expr))])
    given = dict.fromkeys(arguments)
    return [name for name in found | given if name in given]


@dataclass(frozen=True, slots=True, eq=False)
class Element:
    """A node, or with a name for its `key` a transient. `leaves` are those in the node, or that write the transient."""

    key: int | str
    kind: str
    shape: int
    leaves: range | list[int]
    detail: int = 0
    node: Node | None = None
    around: tuple[str, ...] = ()  # The variables of the loops around it.

    @property
    def title(self) -> str:
        return f"loop {self.node.var}" if isinstance(self.node, Loop) else self.kind


class Twins:
    """The elements of one kind and shape. A set of them is an integer, with a bit for each."""

    def __init__(self, members: list[Element], marks: list[tuple[str, ...]]) -> None:
        self.members, self.marks = members, dict(zip(members, marks, strict=True))
        self._holders: dict[tuple[int, str], int] = defaultdict(int)
        for at, own in enumerate(marks):
            for each in enumerate(own):
                self._holders[each] |= 1 << at

    def by_agreement(self, marks: Iterable[str]) -> dict[int, int]:
        """For each combination of marks, the members that share just those with the given ones."""
        found = {0: (1 << len(self.members)) - 1}
        for at, mark in enumerate(marks):
            holders = self._holders.get((at, mark), 0)
            halves = (((agreed, held & ~holders), (agreed | 1 << at, held & holders)) for agreed, held in found.items())
            found = {agreed: held for pair in halves for agreed, held in pair if held}
        return found

    def among(self, held: int) -> Iterator[Element]:
        while held:
            yield self.members[(lowest := held & -held).bit_length() - 1]
            held ^= lowest


class Survey:
    """Of the nodes in `roots` whose ids are `wanted`, and of the `transients`."""

    def __init__(
        self,
        roots: Iterable[Node],
        containers: Containers,
        arguments: Iterable[str],
        transients: Iterable[str],
        wanted: Callable[[int], bool],
    ) -> None:
        self.arguments = {name: at for at, name in enumerate(signature_order(tuple(arguments), containers))}
        self._reader, self._wanted = LeafReader(containers), wanted
        self._leaves: list[Leaf] = []
        self.elements: dict[int | str, Element] = {}
        self.roots = tuple(roots)
        for root in self.roots:
            self._visit(root, ())
        self._add_transients({name: containers[name] for name in transients})
        self._groups: dict[tuple[str, str], list[Element]] = defaultdict(list)
        shapes = {shape: digest(shape, SHAPE_LENGTH) for shape in {each.shape for each in self.elements.values()}}
        for each in self.elements.values():
            self._groups[each.kind, shapes[each.shape]].append(each)
        self._twins: dict[tuple[str, str], Twins] = {}
        self._accesses: dict[Element, tuple[list[str], list[str]]] = {}

    @classmethod
    def of(cls, program: Program, wanted: Callable[[int], bool] = lambda element_id: True) -> Survey:
        arguments = set(program.arguments)
        transients = [name for name in program.containers if name not in arguments]
        return cls([program.body], program.containers, program.arguments, transients, wanted)

    def twins(self, kind: str, shape: str) -> Twins:
        if (kind, shape) not in self._twins:
            members = self._groups.get((kind, shape), [])
            self._twins[kind, shape] = Twins(members, self._marks(members))
        return self._twins[kind, shape]

    def accesses(self, element: Element) -> tuple[list[str], list[str]]:
        """The arrays that it writes and that it reads, arguments first. Without an array, the scalar written last."""
        if element not in self._accesses:
            leaves, arrays = [self._leaves[at] for at in element.leaves], self._reader.arrays
            targets = [name for leaf in leaves for name in leaf.targets]
            reads = arrays.intersection([name for leaf in leaves for name, _ in leaf.operands])
            first, second = (
                sorted(names, key=lambda name: (name not in self.arguments, name))
                for names in (arrays.intersection(targets) or targets[-1:], reads)
            )
            self._accesses[element] = first, second
        return self._accesses[element]

    def outward_keys(self, loop: Element) -> tuple[str, str]:
        """What stays of a loop when its body is edited: its variable, alone and with what it writes."""
        return digest(loop.title), digest((loop.title, self.accesses(loop)[0]))

    @cached_property
    def loops_by_outward_key(self) -> Mapping[str, list[Element]]:
        found = defaultdict(list)
        for loop in (each for each in self.elements.values() if each.kind == "loop"):
            for key in self.outward_keys(loop):
                found[key].append(loop)
        return found

    def _visit(self, node: Node, around: tuple[str, ...]) -> tuple[int, int]:
        """Its shape and its detail. Only loops nest in a shape: states, calls and blocks come and go."""
        start, reader, inside = len(self._leaves), self._reader, around
        shape = detail = 0
        if isinstance(node, Loop):
            detail = sum(number(at) * reader.index(expr) for at, expr in enumerate(expressions(node)))
            reader.depths[node.var], inside = len(around), (*around, node.var)
        elif not isinstance(node, Sequence | Block):
            self._leaves.append(leaf := reader.leaf(node))
            shape, detail = leaf.shape, leaf.detail
        for child in children(node):
            own = self._visit(child, inside)
            shape, detail = shape + own[0], detail + own[1]
        if isinstance(node, Loop | While):
            shape = number("loop", shape % PRIME)
        if isinstance(node, Loop):
            reader.depths.pop(node.var, None)
        if self._wanted(node.id):
            kind = node.kind if isinstance(node, Sequence) and node.kind != "plain" else kind_of(node)
            leaves = range(start, len(self._leaves))
            self.elements[node.id] = Element(node.id, kind, shape % PRIME, leaves, detail + len(around), node, around)
        return shape, detail

    def _add_transients(self, transients: Mapping[str, Container]) -> None:
        writers = defaultdict(list)
        for at, leaf in enumerate(self._leaves):
            for name in leaf.targets:
                writers[name].append(at)
        for name in dict.fromkeys([*(name for name in writers if name in transients), *transients]):
            container, leaves = transients[name], writers.get(name, [])
            kind, rank = ("array", len(container.shape)) if is_array(container) else ("scalar", 0)
            detail = sum(self._leaves[at].detail for at in leaves)
            self.elements[name] = Element(name, kind, number(rank, container.dtype.is_float), leaves, detail)

    @cached_property
    def _flows(self) -> list[tuple[int, int, int]]:
        by_name = {name: number(name) for name in self.arguments}
        by_place = {name: number(at) for name, at in self.arguments.items()}
        leaves = self._leaves
        placed = map(sum, zip(sources(leaves, by_place, True), uses(leaves, by_place), strict=True))
        return list(zip(sources(leaves, by_name, False), uses(leaves, by_name), placed, strict=True))

    def _flow_of(self, element: Element) -> list[int]:
        """Scalars count only where no array is written, since they may be forwarded."""
        stores = [at for at in element.leaves if not self._reader.arrays.isdisjoint(self._leaves[at].targets)]
        return [
            sum(each) % PRIME
            for each in zip((0, 0, 0), *[self._flows[at] for at in stores or element.leaves], strict=True)
        ]

    def _marks(self, members: list[Element]) -> list[tuple[str, ...]]:
        flows, count = list(map(self._flow_of, members)), len(members)
        lasting = []
        for each, flow in zip(members, flows, strict=True):
            arguments = [[name for name in names if name in self.arguments] for names in self.accesses(each)]
            lasting.append(tuple(map(digest, (arguments, flow[0], flow[1], each.detail % PRIME))))
        equals, seen, found = Counter(lasting), Counter[tuple[str, ...]](), []
        for at, (each, flow, own) in enumerate(zip(members, flows, lasting, strict=True)):
            seen[own] += 1
            names = each.key if each.node is None else self.accesses(each)
            others = (names, count), (flow[2], count), (at, count), (own, seen[own], equals[own])
            found.append((*own, *map(digest, others)))
        return found
