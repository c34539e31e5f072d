"""MPI on one rank, whose messages all go to itself."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from itertools import count
from math import prod
from typing import Any

import numpy as np

from sdfgtool.backends.interpret.arithmetic import Trap
from sdfgtool.backends.interpret.library import reader
from sdfgtool.backends.interpret.memory import Array
from sdfgtool.backends.interpret.values import Values
from sdfgtool.backends.mpi import launched, special_numbers
from sdfgtool.errors import BadArgument
from sdfgtool.ir.expr import Expr, Ref
from sdfgtool.ir.messages import OUTPUTS, listed, operands, output
from sdfgtool.ir.nodes import Message
from sdfgtool.ir.typecheck import type_of


@dataclass
class _Letter:
    """A message, or the wish for one. `addresses` are where it goes in the container of `into`."""

    comm: int
    tag: int | None
    content: Array | None = None
    into: Ref | None = None
    addresses: Array | None = None
    source: int = 0


@dataclass
class Post:
    """The state of one run."""

    unclaimed: list[_Letter] = field(default_factory=list)
    expected: list[_Letter] = field(default_factory=list)
    requests: dict[int, _Letter] = field(default_factory=dict)
    last_request: int = 0
    communicators: count[int] = field(default_factory=lambda: count(1))


def message(node: Message, values: Values) -> Callable[[], None]:
    if (ranks := launched().size) > 1:
        raise BadArgument(f"the interpreter runs MPI on one rank, but mpiexec has started {ranks}")

    def thunk(role: str, value: Expr | list[Expr]) -> Callable[[], Any]:
        if not isinstance(value, Expr):
            each = list(map(values.index, value))
            return lambda: [int(one()) for one in each]
        if role not in ("data", "requests"):
            return values.index(value)
        if isinstance(value, Ref) and value.slices:
            read = reader(value, values)
            return lambda: read().ravel()
        scalar, dtype = values.value(value), type_of(value, values.containers)
        return lambda: np.array([scalar()], dtype.name)

    inputs = {role: thunk(role, each) for role, each in operands(node).items() if role not in (*OUTPUTS, "sent")}
    places = {role: values.region(ref) for role in OUTPUTS - {"received"} if (ref := output(node, role))}

    def run() -> None:
        call = _Call(node, values, {role: read() for role, read in inputs.items()}, places)
        getattr(call, node.routine, call.collective)()

    return run


class _Call:
    def __init__(self, node: Message, values: Values, given: dict[str, Any], places: dict[str, Any]) -> None:
        self.node, self.values, self.given, self.places = node, values, given, places
        self.post: Post = values.outside.setdefault(Post, Post())
        # Any communicator but those that the program has made is the caller's name for the world.
        self.comm = comm if 0 < (comm := given.get("comm", 0)) < 1 << 20 else 0

    def store(self, role: str, value: int) -> None:
        if target := output(self.node, role):
            memory, addresses = self.places[role]()
            self.values.store(target, memory, addresses, np.array(value))

    def letter(self, tag: int | None = None, content: Array | None = None) -> _Letter:
        addresses = self.places["into"]()[1].ravel() if "into" in self.places else None
        return _Letter(self.comm, tag, content, output(self.node, "into"), addresses)

    def start(self, letter: _Letter) -> None:
        if "request" not in self.node.roles:
            self.finish(letter)
            return
        self.post.last_request += 1
        self.post.requests[self.post.last_request] = letter
        self.store("request", self.post.last_request)

    def finish(self, letter: _Letter) -> None:
        if not letter.into or letter.addresses is None:
            return
        if letter.content is None:
            raise Trap(f"it would wait forever: the only rank has sent nothing for {letter.into.name}")
        memory = self.values.memory(letter.into.name)
        if letter.content.size > letter.addresses.size or (
            letter.content.size and letter.content.dtype != memory.flat.dtype
        ):
            found = f"{letter.content.size} of {letter.content.dtype}"
            raise Trap(f"{letter.into.name} has room for {letter.addresses.size} of {memory.flat.dtype}, not {found}")
        self.values.store(letter.into, memory, letter.addresses[: letter.content.size], letter.content)

    def is_peer(self, role: str) -> bool:
        """False for MPI_PROC_NULL."""
        rank = self.given[role]
        if rank == 0 or (rank < 0 and role == "source" and rank == special_numbers().any_source):
            return True
        if rank < 0 and role != "root" and rank == special_numbers().no_rank:
            return False
        raise Trap(f"the {role} is {rank}, but the interpreter has only the rank 0")

    def send(self) -> None:
        if self.is_peer("dest"):
            if (tag := self.given["tag"]) < 0:
                raise Trap(f"the tag {tag} is negative")
            self.post.unclaimed.append(self.letter(tag, self.given["data"]))
            self.match()
        self.start(self.letter())

    def recv(self) -> None:
        tag = self.given["tag"]
        letter = self.letter(None if tag < 0 and tag == special_numbers().any_tag else tag)
        if self.is_peer("source"):
            self.post.expected.append(letter)
            self.match()
        else:
            letter.content, letter.source, letter.tag = np.empty(0), self.given["source"], special_numbers().any_tag
        self.start(letter)

    def match(self) -> None:
        for wish_at, wish in enumerate(self.post.expected):
            for at, letter in enumerate(self.post.unclaimed):
                if wish.comm == letter.comm and wish.tag in (None, letter.tag):
                    wish.content, wish.tag = letter.content, letter.tag
                    del self.post.expected[wish_at], self.post.unclaimed[at]
                    return

    def wait(self) -> None:
        owners = {ref.name for ref in listed(self.node, "received") if isinstance(ref, Ref)}
        for number in self.given["requests"].tolist():
            if not 0 <= number <= self.post.last_request:
                raise Trap(f"{number} is not a request")
            if not (letter := self.post.requests.pop(number, None)) or not letter.into:
                continue
            if letter.into.name not in owners:
                raise Trap(f"the message for {letter.into.name} cannot end at this wait")
            self.finish(letter)
            if letter.tag is not None:
                self.store("found_source", letter.source)
                self.store("found_tag", letter.tag)

    def collective(self) -> None:
        given, letter = self.given, self.letter()
        if "root" in given:
            self.is_peer("root")
        if letter.addresses is None or "data" not in given:
            self.start(_Letter(self.comm, None))
            return
        letter.content, room = given["data"], letter.addresses.size
        if counts := given.get("recv_counts"):
            if len(counts) > 1:
                raise Trap(f"there are {len(counts)} counts for 1 rank")
            offset, sent = given.get("offsets", [0])[0], given.get("send_counts", [given["data"].size])[0]
            if min(offset, sent) < 0 or sent != counts[0] or offset + sent > room or sent > given["data"].size:
                raise Trap("the piece of rank 0 does not fit its buffers")
            letter.content, letter.addresses = given["data"][:sent], letter.addresses[offset:]
        elif given["data"].size != room:
            raise Trap(f"on one rank, both buffers need as many elements, not {given['data'].size} and {room}")
        self.start(letter)

    def rank(self) -> None:
        self.store("result", 0)

    def size(self) -> None:
        self.store("result", 1)

    def split(self) -> None:
        self.store("result", next(self.post.communicators))

    def grid(self) -> None:
        if set(dims := self.given["dims"]) != {1}:
            raise Trap(f"a grid of {dims} needs {prod(dims)} ranks, but the interpreter has one")
        self.split()

    def from_fortran(self) -> None:
        self.store("result", 0)

    def abort(self) -> None:
        raise Trap(f"the program has aborted with the code {self.given['code']}")
