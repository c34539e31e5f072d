"""Finds a member in what a caller has passed for a structure or a table: Python's objects, or C's memory."""

from __future__ import annotations

import ctypes
from collections.abc import Callable, Mapping, MutableMapping
from dataclasses import dataclass
from functools import lru_cache, partial
from typing import Any

import numpy as np

from sdfgtool.errors import BadArgument
from sdfgtool.ir.c_layout import POINTER, Move, element, room, route, target
from sdfgtool.ir.nodes import Parameter
from sdfgtool.ir.parameters import VOID, Leaf

Path = tuple[Parameter, ...]
_BY_REFERENCE = type(ctypes.byref(ctypes.c_int()))
_DOCC_MEMBERS = (int, float, np.int64, np.int32, np.float32, np.ndarray)
_FROM_C = (ctypes.Structure, ctypes.Array, ctypes._Pointer, ctypes.c_void_p, _BY_REFERENCE)


def _refuse(_: Any) -> None:
    raise TypeError


@dataclass(frozen=True)
class Value:
    """An array or a number. `store` puts another number in its place."""

    content: Any
    store: Callable[[Any], None] = _refuse


@dataclass(frozen=True)
class Listed:
    """One row after the other, from nested lists of these lengths."""

    rows: list[Value]
    lengths: tuple[int, ...]


@dataclass(frozen=True)
class Raw:
    """The `moves` lead on from these addresses, which come from lists of these `lengths`.

    The memory there has `room` for so many elements, if that is known.
    """

    addresses: list[int]
    moves: tuple[Move, ...]
    lengths: tuple[int, ...] = ()
    room: int | None = None

    def rows(self, tables: list[int]) -> list[int]:
        """Where each starts, given the lengths of the tables. A null pointer leads to 0."""
        found, counts = self.addresses, iter(tables[len(self.lengths) :])
        for kind, size in self.moves:
            if kind == "index":
                offsets = range(0, next(counts) * size, size)
                found = [start and start + offset for start in found for offset in offsets]
            else:
                found = [
                    at and (at + size if kind == "add" else ctypes.c_size_t.from_address(at).value) for at in found
                ]
        return found


Found = Value | Listed | Raw | None


def find(value: Any, path: Path, name: str, store: Callable[[Any], None] = _refuse) -> Found:
    """The member at the end of the path. `value` is what was given for its start, and `name` says where."""
    part, rest = path[0], path[1:]
    if isinstance(value, _FROM_C):
        return _from_c(value, path, name)
    is_array = _is_array(part)
    if isinstance(value, np.ndarray | np.void) and value.dtype.names and rest:
        names = {f"member_{at}": key for at, key in enumerate(value.dtype.names)} | {
            key: key for key in value.dtype.names
        }
        if not any(each.pointers for each in rest) and rest[0].name in names:
            return find(np.asarray(value)[names[rest[0].name]], rest, f"{name}.{rest[0].name}")
        fields = {key: field[1] for key, field in (value.dtype.fields or {}).items()}
        _check_layout(target(part), fields, value.dtype.itemsize, name)
        return _in_array(np.asarray(value), path, name, element(part) if is_array else target(part))
    holds_pointers = is_array and bool(element(part).pointers)
    has_addresses = isinstance(value, np.ndarray) and value.dtype.kind in "iu" and value.itemsize == POINTER
    if holds_pointers and has_addresses and (rest or value.ndim == 1):
        return _in_array(value, path, name, element(part))
    is_list = isinstance(value, list | tuple) or (isinstance(value, np.ndarray) and value.dtype == object)
    if is_list and is_array and (rest or holds_pointers):
        entries = list(value.flat if isinstance(value, np.ndarray) else value)
        return _listed([find(each, (element(part), *rest), f"{name}[{at}]") for at, each in enumerate(entries)], name)
    if not rest or value is None:
        return Value(value, store)
    return _member_of(value, rest, name)


def _is_array(part: Parameter) -> bool:
    return bool(part.length) or part.pointers[:1] == ("many",)


def _member_of(owner: Any, path: Path, name: str) -> Found:
    member = path[0].name
    if isinstance(owner, int | float | complex | str | np.ndarray | np.generic):
        raise BadArgument(
            f"{name} must be a ctypes structure, a mapping or an object with the attribute {member}, "
            f"not {type(owner).__name__}"
        )
    if isinstance(owner, Mapping):
        store = partial(owner.__setitem__, member) if isinstance(owner, MutableMapping) else _refuse
        return find(owner[member], path, f"{name}.{member}", store) if member in owner else None
    if not hasattr(owner, member) and not (member := _numbered_attribute(owner, member)):
        return None
    return find(getattr(owner, member), path, f"{name}.{member}", partial(setattr, owner, member))


def _numbered_attribute(owner: Any, member: str) -> str:
    """docc numbers an object's public numbers and arrays in the order of their names."""
    own = getattr(owner, "__dict__", {}).items()
    names: list[str] = sorted(key for key, value in own if key[0] != "_" and isinstance(value, _DOCC_MEMBERS))
    return {f"member_{at}": key for at, key in enumerate(names)}.get(member, "")


def _listed(entries: list[Found], name: str) -> Found:
    lengths = {getattr(each, "lengths", ()) for each in entries}
    if None in entries or len(set(map(type, entries))) > 1 or len(lengths) > 1:
        raise BadArgument(f"the entries of {name} must be alike: each with all members, and all from ctypes or none")
    shape = (len(entries), *next(iter(lengths), ()))
    if raws := [each for each in entries if isinstance(each, Raw)]:
        if len({each.moves for each in raws}) > 1:
            raise BadArgument(f"the entries of {name} must be alike, but some have more in ctypes than others")
        return Raw([address for each in raws for address in each.addresses], raws[0].moves, shape)
    rows = (each.rows if isinstance(each, Listed) else [each] for each in entries)
    return Listed([row for own in rows for row in own if isinstance(row, Value)], shape)


@lru_cache(maxsize=1 << 12)
def _moves(path: Path) -> tuple[Move, ...]:
    """From the memory that the path's first pointer leads to."""
    return tuple(route(Leaf(path))[bool(path[0].pointers and not path[0].length) :])


def _in_array(array: np.ndarray[Any, Any], path: Path, name: str, entry: Parameter) -> Raw:
    if not (array.flags.c_contiguous or array.flags.f_contiguous) or array.itemsize != room(entry).size:
        raise BadArgument(f"{name} must be contiguous, with entries of {room(entry).size} bytes")
    return Raw([array.ctypes.data], _moves(path), room=array.size if _is_array(path[0]) else None)


def _from_c(value: Any, path: Path, name: str) -> Found:
    part, value = path[0], getattr(value, "_obj", value) if isinstance(value, _BY_REFERENCE) else value
    _check_type(value.__class__, part, name)
    if isinstance(value, ctypes.Array) and len(path) == 1 and not Leaf(path).tables:
        return Value(np.ctypeslib.as_array(value))
    if isinstance(value, ctypes._Pointer | ctypes.c_void_p):
        return Raw([ctypes.cast(value, ctypes.c_void_p).value or 0], _moves(path))
    count = len(value) if isinstance(value, ctypes.Array) else 1
    return Raw([ctypes.addressof(value)], _moves(path), room=count if _is_array(part) else None)


@lru_cache(maxsize=1 << 10)
def _check_type(kind: Any, part: Parameter, name: str) -> None:
    """As far as ctypes tells. DaCe declares most pointers as void."""
    levels = len(part.pointers) + bool(part.length)
    while issubclass(kind, ctypes.Array | ctypes._Pointer) and levels:
        kind, levels = getattr(kind, "_type_"), levels - 1  # noqa: B009
    if kind is ctypes.c_void_p and (part.pointers or part.length):
        return
    is_struct = issubclass(kind, ctypes.Structure)
    if not part.members:
        if levels or (ctypes.sizeof(kind) != room(target(part)).size if is_struct else np.dtype(kind) != part.type):
            raise BadArgument(f"{name} must hold {part.type}{'*' * levels}, not {kind.__name__}")
        return
    if not is_struct or (levels and len(part.pointers) + bool(part.length) > 1):
        raise BadArgument(f"{name} must hold {'pointers to ' * bool(levels)}the structure {part.type}")
    fields = {field[0]: field[1] for field in getattr(kind, "_fields_", ())}
    _check_layout(target(part), {key: getattr(kind, key).offset for key in fields}, ctypes.sizeof(kind), name)
    for member, own in zip(part.members, fields.values(), strict=True):
        if member.type != VOID and not (member.pointers and issubclass(own, ctypes._SimpleCData)):
            _check_type(own, member, f"{name}.{member.name}")


def _check_layout(struct: Parameter, offsets: dict[str, int], size: int, name: str) -> None:
    needed = room(struct)
    if struct.members[0].name == "member_0":  # Only their order counts.
        offsets = {f"member_{at}": offset for at, offset in enumerate(offsets.values())}
    if offsets != needed.offsets or size != needed.size:
        wanted, found = (", ".join(f"{key} at {at}" for key, at in each.items()) for each in (needed.offsets, offsets))
        raise BadArgument(
            f"{name} must be laid out as the structure {struct.type}, with {wanted} in {needed.size} bytes, "
            f"but has {found} in {size}"
        )
