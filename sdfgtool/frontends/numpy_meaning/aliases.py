"""Arrays that are copies here, where NumPy has one array under two names. No write may show the difference."""

from __future__ import annotations

import linecache
from collections import defaultdict
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from typing import NamedTuple

Place = tuple[str, int]  # A file and a line.


def located(file: str, line: int, message: str) -> str:
    return f"{file}:{line}: {message}\n    {linecache.getline(file, line).strip()}".rstrip()


class Event(NamedTuple):
    """`loops` has the times at which the loops around it start."""

    time: int
    loops: tuple[int, ...]
    place: Place


class Link(NamedTuple):
    """From the time `since`, `copy` stands for `source`. That `stays` in use, or else only hands on its own links."""

    copy: str
    source: str
    stays: bool
    since: int
    advice: str


class Aliases:
    def __init__(self) -> None:
        self.now, self.place = 0, ("", 0)
        self.reads, self.writes = defaultdict[str, list[Event]](list), defaultdict[str, list[Event]](list)
        self.links: list[Link] = []
        self.loops: tuple[int, ...] = ()

    def read(self, array: str) -> None:
        self.reads[array].append(self._event())

    def write(self, array: str) -> None:
        self.writes[array].append(self._event())

    def _event(self) -> Event:
        self.now += 1
        return Event(self.now, self.loops, self.place)

    @contextmanager
    def loop(self) -> Iterator[None]:
        outer = self.loops
        self.loops = (*outer, self._event().time)
        yield
        self.loops = outer

    @contextmanager
    def unseen(self) -> Iterator[None]:
        """For the copying itself, whose writes are not the user's."""
        writes, self.writes = self.writes, defaultdict(list)
        yield
        self.writes = writes

    def conflict(self, inputs: Collection[str]) -> tuple[Place, str] | None:
        """A write to one of two such arrays before a use of the other, with advice. The caller uses all `inputs`."""
        for link in self.links:
            for partner, advice in self._partners(link):
                for written, other in ((link.copy, partner), (partner, link.copy)):
                    for write in (each for each in self.writes[written] if each.time > link.since):
                        if other in inputs or any(_follows(read, write, link.since) for read in self.reads[other]):
                            return write.place, advice
        return None

    def _partners(self, first: Link) -> list[tuple[str, str]]:
        reached = [first]
        for link in reached:
            reached += [each for each in self.links if each.copy == link.source and each not in reached]
        return [(link.source, link.advice) for link in reached if link.stays and link.source != first.copy]


def _follows(read: Event, write: Event, since: int) -> bool:
    return read.time > write.time or any(start > since and start in write.loops for start in read.loops)
