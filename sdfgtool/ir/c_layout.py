"""Where C puts the members of a structure on a 64-bit machine, and the way from a parameter to a member's rows."""

from __future__ import annotations

from dataclasses import replace
from functools import lru_cache
from typing import Literal, NamedTuple

from sdfgtool.ir.dtypes import DType
from sdfgtool.ir.nodes import Parameter
from sdfgtool.ir.parameters import Leaf

POINTER = 8


class Move(NamedTuple):
    """Of an address: `add` so many bytes, `load` the pointer there, or `index` a table of entries of so many bytes."""

    kind: Literal["add", "load", "index"]
    bytes: int = 0


class Room(NamedTuple):
    size: int
    alignment: int
    offsets: dict[str, int]


@lru_cache(maxsize=1 << 10)
def room(part: Parameter) -> Room:
    if part.length:
        one = room(replace(part, length=0))
        return Room(one.size * part.length, one.alignment, {})
    if part.pointers:
        return Room(POINTER, POINTER, {})
    if not part.members:
        return Room(DType[part.type].size, DType[part.type].real.size, {})
    end, offsets, alignment = 0, {}, max(room(member).alignment for member in part.members)
    for member in part.members:
        offsets[member.name] = end + -end % room(member).alignment
        end = offsets[member.name] + room(member).size
    return Room(end + -end % alignment, alignment, offsets)


def element(part: Parameter) -> Parameter:
    """What its outermost array holds, or its outermost pointer leads to."""
    return replace(part, length=0) if part.length else replace(part, pointers=part.pointers[1:])


def target(part: Parameter) -> Parameter:
    """What is left behind all its arrays and pointers."""
    return replace(part, length=0, pointers=())


def route(leaf: Leaf) -> list[Move]:
    """From the address of the parameter itself to the first element of a row."""
    moves: list[Move] = []
    for owner, part in zip((None, *leaf.path), leaf.path, strict=False):
        moves += [Move("add", room(target(owner)).offsets[part.name])] if owner else []
        while part.length or part.pointers:
            moves += [] if part.length else [Move("load")]
            moves += [Move("index", room(element(part)).size)] if part.length or part.pointers[0] == "many" else []
            part = element(part)
    last = max((at for at, move in enumerate(moves) if move.kind == "load"), default=0)
    return [move for at, move in enumerate(moves) if at <= last or move.kind != "index"]


def route_in_c(leaf: Leaf, parameter: str, at: str, row: str, lengths: list[str]) -> list[str]:
    """Statements that leave in a new `char* at` where a row starts, or null. `lengths` are those of the tables."""
    is_pointer, moves, later = bool(leaf.path[0].pointers), route(leaf), list(lengths)
    lines = [f"char* {at} = (char*){'' if is_pointer else '&'}{parameter};"]
    for kind, size in moves[is_pointer:]:
        if kind == "index":
            length = later.pop(0)
            position = "".join((row, *(f" / ({each})" for each in later), f" % ({length})" * (len(lengths) > 1)))
            lines.append(f"if ({at}) {at} += {position} * {size};")
        elif kind == "load" or size:
            lines.append(f"if ({at}) {at} += {size};" if size else f"if ({at}) {at} = (char*)*(void**){at};")
    return lines
