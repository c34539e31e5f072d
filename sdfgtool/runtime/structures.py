"""Turns a call with structures and tables of pointers into one with flat arguments."""

from __future__ import annotations

import ctypes
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import lru_cache, partial
from math import prod
from typing import Any, NamedTuple

import numpy as np

from sdfgtool.backends.interpret.memory import length_of, strided
from sdfgtool.errors import BadArgument
from sdfgtool.ir.algebra import evaluate
from sdfgtool.ir.expr import names
from sdfgtool.ir.nodes import Container
from sdfgtool.ir.parameters import GIVEN, STEP, boundless, leaves
from sdfgtool.runtime.arguments import Array, Layout, Signature, checked_scalar, layout_of, solved
from sdfgtool.runtime.members import Listed, Raw, Value, find
from sdfgtool.runtime.overlaps import Stretch, check_apart, stretch_of


class InPlace(NamedTuple):
    """Memory of which only the start is known, and for a table each row's distance from that in elements."""

    start: int
    rows: Array | None = None


@dataclass
class Flat:
    """The arrays in `copies` were gathered, and each of `afterwards` hands back what the call has left in one."""

    given: dict[str, Any]
    in_place: dict[str, InPlace] = field(default_factory=dict)
    copies: set[str] = field(default_factory=set)
    afterwards: list[Callable[[Mapping[str, Any]], None]] = field(default_factory=list)
    rows: list[Stretch] = field(default_factory=list)  # Where the caller has what is in place, or was gathered.

    @property
    def is_plain(self) -> bool:
        return not (self.in_place or self.copies or self.afterwards)


class Unpacker:
    """Unless the code `takes_addresses`, it needs each member as an array, and so with all its sizes."""

    def __init__(self, signature: Signature, takes_addresses: bool) -> None:
        self.signature, self.takes_addresses = signature, takes_addresses
        self.leaves = leaves(signature.program)
        self.compound = {each.name for each in signature.program.parameters if each.type}
        self._sizes = lru_cache(maxsize=256)(self._derived_sizes)

    def flat(self, given: Mapping[str, Any]) -> Flat:
        flat, raws = Flat({name: value for name, value in given.items() if name not in self.compound}), {}
        for name, leaf in self.leaves.items():
            if (root := leaf.path[0].name) not in given:
                if root in self.signature.returned and name not in given:
                    flat.copies.add(name)
                continue
            if name in flat.given:
                raise BadArgument(f"{name} is given twice, by its name and in {root}")
            match find(given[root], leaf.path, root):
                case Raw() as raw if leaf.is_single:
                    element = _array_at(self._start(name, raw.rows([])[0]), self._container(name), ((1,), (1,)))
                    flat.given[name] = element if name in self.signature.arrays else element[0]
                case Raw() as raw:
                    raws[name] = raw
                case Listed(rows, lengths):
                    self._gather(flat, name, rows, lengths)
                case Value(content) as value if leaf.is_single and name in self.signature.arrays:
                    if isinstance(content, np.ndarray):
                        flat.given[name] = content
                    else:
                        self._gather(flat, name, [value], (1,))
                case Value(content):
                    flat.given[name] = content
        self._share_sizes(flat.given)
        if raws:
            self._follow(flat, raws)
        if flat.rows:
            whole = ((name, flat.given.get(name)) for name in self.signature.arrays if name not in flat.copies)
            arrays = [stretch_of(name, each) for name, each in whole if isinstance(each, np.ndarray)]
            check_apart([*arrays, *flat.rows], self.signature.written)
        return flat

    def _container(self, name: str) -> Container:
        return self.signature.program.containers[name]

    def _start(self, name: str, address: int) -> int:
        if not address:
            raise BadArgument(f"{name} is a null pointer, or lies behind one")
        return address

    def _share_sizes(self, given: dict[str, Any]) -> None:
        """A symbol that is left out has the value of the members of that name, if these agree."""
        scalars = self.signature.scalars
        for name in (name for name in scalars if name not in given and name in self.signature.named_like_members):
            members = (each for each in self.signature.named_like_members[name] if each in given)
            if len(values := {checked_scalar(scalars[each], given[each]) for each in members}) == 1:
                given[name] = values.pop()

    def _gather(self, flat: Flat, name: str, rows: list[Value], lengths: tuple[int, ...]) -> None:
        container, is_written = self._container(name), name in self.signature.written
        arrays = [_as_row(container, row) for row in rows]
        if len(shapes := {each.shape for each in arrays}) > 1:
            raise BadArgument(f"the rows of {name} have the shapes {min(shapes)} and {max(shapes)}; pass pointers")
        shape = (*lengths, *next(iter(shapes), (0,) * (len(container.shape) - len(lengths))))
        flat.given[name] = np.array(arrays, container.dtype.name).reshape(shape)
        flat.copies.add(name)
        flat.rows += (stretch_of(name, row.content) for row in rows if isinstance(row.content, np.ndarray))
        if is_written:
            for row in rows:  # The call must not find out afterwards that it cannot.
                _store(name, row, row.content)
            flat.afterwards.append(partial(_scatter, name, rows, len(lengths)))

    def _follow(self, flat: Flat, raws: dict[str, Raw]) -> None:
        signature, given = self.signature, flat.given
        integers = {name: checked_scalar(signature.scalars[name], given[name]) for name in signature.integers(given)}
        arrays = {name: each for name in signature.arrays if isinstance(each := given.get(name), np.ndarray)}
        layouts = tuple(
            (name, (each.shape, ()) if name in flat.copies else layout_of(each)) for name, each in arrays.items()
        )
        counts = tuple((name, raw.lengths, raw.room) for name, raw in raws.items())
        sizes, own = self._sizes(tuple(integers.items()), layouts, counts)
        given |= {name: value for name, value in sizes.items() if not name.endswith(STEP)}
        for name, raw in raws.items():
            container, (tables, layout) = self._container(name), own[name]
            rows = raw.rows(tables)
            if not tables and not rows[0] and name + GIVEN in signature.scalars:
                given[name] = None
            elif not tables and layout:
                given[name] = _array_at(self._start(name, rows[0]) if all(layout[0]) else 0, container, layout)
            elif self.takes_addresses:
                flat.in_place[name] = _in_place(container, rows) if tables else InPlace(self._start(name, rows[0]))
                given |= {name + GIVEN: True} if name + GIVEN in signature.scalars else {}
                flat.rows += self._stretches(container, rows, len(tables), layout)
            elif layout:
                views = [_array_at(self._start(name, row), container, layout) for row in rows]
                self._gather(flat, name, list(map(Value, views)), tuple(tables))
        for name in flat.in_place:
            for size in self._container(name).layout_names - given.keys():
                given[size] = boundless(signature.scalars[size].dtype)

    def _stretches(self, container: Container, rows: list[int], rank: int, layout: Layout | None) -> list[Stretch]:
        """Rows may be shorter than a size that the code does not read. Then only their first elements count."""
        if not layout or not names(*filter(None, container.shape[rank:])) <= self.signature.needed_sizes:
            layout = (1,), (1,)
        size = length_of(*layout) * container.dtype.size
        return [Stretch(container.name, at, at + size, partial(_array_at, at, container, layout)) for at in rows if at]

    def _derived_sizes(
        self,
        integers: tuple[tuple[str, int], ...],
        layouts: tuple[tuple[str, Layout], ...],
        counts: tuple[tuple[str, tuple[int, ...], int | None], ...],
    ) -> tuple[dict[str, int], dict[str, tuple[list[int], Layout | None]]]:
        """Also for each member the lengths of its tables, and the layout of a row if that is known."""
        signature, sizes, found = self.signature, dict(integers), {}
        signature.derive_sizes(sizes, dict(layouts))
        for name, lengths, room in counts:
            shape = self._container(name).shape
            known = (*lengths, *[room] * (self.leaves[name].tables > len(lengths) or len(shape) == 1))
            sizes |= filter(
                None, [solved(a, b, sizes) for a, b in zip(shape, known, strict=False) if a and b is not None]
            )
        for name, lengths, room in counts:
            container, rank = self._container(name), self.leaves[name].tables
            shape, strides = container.shape[rank:], container.strides[rank:]
            missing = names(*filter(None, container.shape), *strides) - sizes.keys()
            needed = missing & (names(*filter(None, container.shape[:rank]), *strides) | signature.needed_sizes)
            if lacking := needed if self.takes_addresses else missing:
                listed = ", ".join(map(signature.declaration, sorted(lacking)))
                raise BadArgument(f"missing argument: {listed}, which the pointer {name} does not tell")
            extents = [max(evaluate(each, sizes) or 0, 0) if each else 0 for each in container.shape]
            if None in shape and not self.takes_addresses:
                raise BadArgument(f"{name} must be a NumPy array, since the program does not tell its size")
            if (listed_too := tuple(extents[: len(lengths)])) != lengths:
                raise BadArgument(
                    f"{signature.declaration(name)} needs lists of the lengths {listed_too}, not {lengths}"
                )
            if room is not None and room < (extents[0] if rank else prod(extents)):
                raise BadArgument(f"{signature.declaration(name)} needs more than the {room} entries that it was given")
            row = tuple(extents[rank:]), tuple(evaluate(each, sizes) or 0 for each in strides)
            if any(stride < 0 for stride in row[1]):
                raise BadArgument(f"{signature.declaration(name)} has the strides {row[1]}, and so runs backwards")
            found[name] = extents[:rank], None if missing or None in shape else row
        return sizes, found


def _array_at(address: int, container: Container, layout: Layout) -> Array:
    (shape, strides), dtype = layout, container.dtype
    if not (length := length_of(shape, strides)):
        return np.empty(shape, dtype.name)
    memory = np.frombuffer(memoryview((ctypes.c_char * (length * dtype.size)).from_address(address)), dtype.name)
    return strided(memory, shape, [stride * dtype.size for stride in strides])


def _in_place(container: Container, rows: list[int]) -> InPlace:
    start, size = next(filter(None, rows), 0), container.dtype.size
    if any(row and (row - start) % size for row in rows):
        raise BadArgument(f"the rows of {container.name} are not aligned to its element size")
    return InPlace(start, (np.array(rows, np.int64) - start) // size)


def _as_row(container: Container, row: Value) -> Array:
    if not isinstance(row.content, np.ndarray):
        return np.array(checked_scalar(container, row.content), container.dtype.name)
    if row.content.dtype != container.dtype.name:
        raise BadArgument(f"{container.name} must hold {container.dtype}, not {row.content.dtype}")
    return row.content


def _store(name: str, row: Value, content: Any) -> None:
    try:
        if isinstance(row.content, np.ndarray):
            row.content[...] = content
        else:
            row.store(content.item() if isinstance(content, np.generic) else content)
    except (AttributeError, TypeError, ValueError):
        raise BadArgument(f"{name} is read-only, but the program writes to it") from None


def _scatter(name: str, rows: list[Value], rank: int, arguments: Mapping[str, Any]) -> None:
    for row, index in zip(rows, np.ndindex(arguments[name].shape[:rank]), strict=True):
        _store(name, row, arguments[name][index])
