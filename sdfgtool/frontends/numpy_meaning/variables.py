"""Variables where paths meet. Elsewhere, assigning to a name only rebinds it, as in Python."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Any

import sympy

from sdfgtool.errors import Unsupported
from sdfgtool.frontends.numpy_meaning import integers
from sdfgtool.frontends.numpy_meaning.aliases import Link
from sdfgtool.frontends.numpy_meaning.graph import Graph, Value, dace_type
from sdfgtool.frontends.numpy_meaning.kinds import NUMBERS, Kind, absorbs, merged
from sdfgtool.frontends.numpy_meaning.shapes import require_equal

Key = tuple[Any, ...]  # A name, and the way into the tuples that it holds.


class Hints:
    """A variable may turn out wider than it was when it was read. The next pass then starts with that type.

    It also unrolls the loops whose variable turned out to index a tuple.
    """

    def __init__(self) -> None:
        self.kinds: dict[object, Kind] = {}
        self.unrolled: set[object] = set()
        self.are_new = self.are_stronger = False


@dataclass(eq=False)
class Home:
    """The container in which a variable passes from one path to another. Its `kind` is provisional `at_start`."""

    variable: str
    container: str
    kind: Kind
    site: object
    at_start: Value = None
    was_read: bool = False


@dataclass
class Variables:
    """Those of one call. `homes` has the scalars' of the joins that are open, and `stored` what these hold now."""

    graph: Graph
    hints: Hints
    caller: Variables | None
    values: dict[str, Value]
    homes: dict[Key, Home] = field(default_factory=dict)
    stored: dict[Home, Value] = field(default_factory=dict)

    @contextmanager
    def path(self) -> Iterator[None]:
        before = self.values, self.stored
        self.values, self.stored = dict(self.values), dict(self.stored)
        yield
        self.values, self.stored = before

    def roots(self, names: Collection[str]) -> set[str]:
        """The arrays that these variables, or any of the callers', lead to."""
        found = (value for name in names if name in self.values for _, value in leaves((), self.values[name]))
        own = {self.graph.root(each) for each in found if self.graph.is_array(each)}
        return own | (self.caller.roots(self.caller.values) if self.caller else set())


def leaves(key: Key, value: Value) -> Iterator[tuple[Key, Value]]:
    if isinstance(value, tuple | list):
        for at, each in enumerate(value):
            yield from leaves((*key, at), each)
    else:
        yield key, value


def rebuilt(like: Any, items: list[Value]) -> Value:
    return like._make(items) if hasattr(like, "_make") else type(like)(items)


def is_data(value: Value) -> bool:
    return isinstance(value, (str, sympy.Expr, *NUMBERS))


class Join:
    """Where paths meet on which `names` were assigned. Each path ends with `flow`, and `bind` starts what follows."""

    def __init__(self, variables: Variables, names: Collection[str], site: object) -> None:
        self._variables, self._graph, self._names, self._site = variables, variables.graph, sorted(names), site
        self._outer_homes, self._known = variables.homes, set(self._graph.sizes.ranges)
        self._homes: dict[Key, Home] = {}
        self._forms: dict[str, Value] = {}
        self._cases = defaultdict[Key, list[Any]](list)
        self._unbound: set[str] = set()
        self._loop_start: int | None = None
        self._read: list[tuple[Key, Value]] = []
        variables.homes = dict(variables.homes)

    def enter_loop(self, live: Collection[str]) -> None:
        self.flow(live, is_start=True)
        self._loop_start = self._graph.aliases.now

    def flow(self, live: Collection[str], is_start: bool = False) -> None:
        graph, values = self._graph, self._variables.values
        moves: list[tuple[Key, Value]] = []
        for name in (each for each in self._names if each in live and each in values):
            if self._form(self._forms.setdefault(name, values[name])) != self._form(values[name]):
                raise Unsupported(f"{name} is of another sort or rank, depending on the path")
            moves += [(key, value) for key, value in leaves((name,), values[name]) if is_data(value)]
        self._unbound |= {each for each in self._names if each in live and each not in values}
        for key, value in (move for move in moves if not graph.is_array(move[1])):
            self._cases[key].append(
                (graph.index(value), graph.sizes.facts) if integers.is_signed(graph, value) else None
            )
            home = self._homes.get(key) or self._variables.homes.get(key)
            if home and self._variables.stored.get(home) is value:
                self._homes[key] = home
            else:
                graph.compute(self._home(key, value, is_start).container, "{0}", integers.checked(graph, value, True))
        others = self._variables.roots(set(live) - set(self._names))
        self._copy_arrays([(key, value) for key, value in moves if graph.is_array(value)], others)

    def _form(self, value: Value) -> object:
        if isinstance(value, tuple | list):
            return type(value), [self._form(each) for each in value]
        return ("data", len(self._graph.shape(value))) if is_data(value) else ("constant", value)

    def _copy_arrays(self, moves: list[tuple[Key, str]], others: set[str]) -> None:
        graph, aliases = self._graph, self._graph.aliases
        homes = {key: self._home(key, value, False).container for key, value in moves}
        since = aliases.now if self._loop_start is None else self._loop_start
        for key, value in moves:
            advice = f"rebinding {key[0]} in a loop or a branch; assign with {key[0]}[...] = or bind it to a copy"
            root = graph.root(value)
            aliases.links.append(Link(homes[key], root, root in others or root in graph.given, since, advice))
            twins = [homes[other] for other, twin in moves if other != key and graph.root(twin) == root]
            aliases.links += [Link(homes[key], twin, True, since, advice) for twin in twins]
        moving = {homes[key]: value for key, value in moves if value != homes[key]}
        with aliases.unseen():
            staged = {home: graph.copied(each) if graph.root(each) in moving else each for home, each in moving.items()}
            for home, value in staged.items():
                graph.assign(home, value)

    def _home(self, key: Key, value: Value, is_start: bool) -> Home:
        graph, hints, shape = self._graph, self._variables.hints, self._graph.shape(value)
        kind, site = integers.kind_with_sign(graph, value), (self._site, key)
        if not (home := self._homes.get(key) or (None if shape else self._variables.homes.get(key))):
            if not all(graph.sizes.is_fixed(each) or each in self._known for x in shape for each in x.free_symbols):
                raise Unsupported(f"{key[0]} has a shape that depends on the path")
            first = hints.kinds.get(site, kind)
            container = graph.temporary(first, shape, graph.fresh(key[0]))
            home = Home(key[0], container, first, site, value if is_start and site not in hints.kinds else None)
        self._homes[key] = home
        if not shape:
            self._variables.homes[key] = home
        try:
            require_equal(graph, graph.shape(home.container), shape)
        except ValueError as error:
            raise Unsupported(f"{key[0]} changes its shape with the path: {error}") from None
        graph.weakness_mattered |= len({each.dtype for each in (kind, home.kind) if each.dtype.kind in "fc"}) > 1
        if not (is_start and absorbs(home.kind, value)):
            self._widen(home, kind if absorbs(kind, home.at_start) else merged(home.kind, kind), bool(shape))
        home.at_start = home.at_start if is_start else None
        return home

    def _widen(self, home: Home, kind: Kind, is_array: bool) -> None:
        hints, old = self._variables.hints, home.kind
        if kind != old and (home.was_read or is_array or home.site in hints.kinds):
            hints.kinds[home.site] = kind
            only_stronger = kind.dtype.kind in "fc" and replace(old, is_weak=False) == kind
            hints.are_stronger |= only_stronger
            hints.are_new |= not only_stronger
        home.kind, self._graph.sdfg.arrays[home.container].dtype = kind, dace_type(kind.dtype)
        if not is_array:
            self._graph.kinds[home.container] = kind

    def bind(self, live: Collection[str]) -> None:
        variables = self._variables
        variables.stored = {home: value for home, value in variables.stored.items() if home.variable not in self._names}
        for name in self._names:
            variables.values.pop(name, None)
            if name in live and name in self._forms:
                variables.values[name] = self._loaded((name,), self._forms[name])

    def close(self, live: Collection[str]) -> None:
        self.bind(live)
        self._variables.homes = self._outer_homes
        for key, value in self._read:
            if key[0] not in self._unbound and None not in self._cases[key] and integers.is_signed(self._graph, value):
                self._graph.sizes.cases[self._graph.index(value)] = self._cases[key]

    def _loaded(self, key: Key, like: Value) -> Value:
        if isinstance(like, tuple | list):
            return rebuilt(like, [self._loaded((*key, at), each) for at, each in enumerate(like)])
        if not is_data(like):
            return like
        graph, home = self._graph, self._homes[key]
        home.was_read = True
        if graph.is_array(home.container):
            return home.container
        graph.compute(now := graph.temporary(home.kind, name=graph.fresh(key[0])), "{0}", home.container)
        value = self._variables.stored[home] = integers.as_value(graph, now)
        self._read.append((key, value))
        return value
