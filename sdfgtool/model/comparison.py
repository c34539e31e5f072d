"""Ranks versions of one program by the time of the parts in which they differ."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import replace
from itertools import takewhile
from math import isclose
from statistics import geometric_mean

from sdfgtool.ir.nodes import Block, If, Loop, Program, Sequence, Statement, While
from sdfgtool.ir.tree import mentioned, written
from sdfgtool.model.estimate import Estimator
from sdfgtool.model.machine import Machine
from sdfgtool.model.sizes import typical_sizes

_NEIGHBOURS = 4  # The unchanged statements on either side of a change that are estimated with it, as they share caches.


class Model:
    """For a program and all that steps make of it. Where sizes are missing, it takes a mean over typical ones."""

    def __init__(self, program: Program, machine: Machine, given: Mapping[str, int] | None = None) -> None:
        self.cases = [Estimator(machine, sizes) for sizes in typical_sizes(program, given or {})]

    def seconds(self, program: Program) -> float:
        return _mean(case.seconds(program) for case in self.cases)

    def differences(self, versions: list[Program]) -> list[float]:
        """For each version, the seconds of what not all of them have. It takes no longer in a long program."""
        bodies = [version.body for version in versions]
        if any(body is not bodies[0] for body in bodies):
            versions = [replace(each, body=body) for each, body in zip(versions, _excerpts(bodies), strict=True)]
        by_case = []
        for case in self.cases:
            times = [{node: time.seconds for node, time in case.times(each).items()} for each in versions]
            common = {
                node
                for node, seconds in times[0].items()
                if all(isclose(own.get(node, -1), seconds, rel_tol=1e-6) for own in times[1:])
            }
            by_case.append([sum(seconds for node, seconds in own.items() if node not in common) for own in times])
        return [_mean(own) for own in zip(*by_case, strict=True)]


def _mean(seconds: Iterable[float]) -> float:
    return geometric_mean(max(each, 1e-9) for each in seconds)


def _excerpts(bodies: list[Sequence]) -> list[Sequence]:
    """Without the statements that they all have, but for the nearest and those that set what the others read."""
    lines = [body.children for body in bodies]
    head = _shared_length(lines)
    tail = _shared_length([line[head:][::-1] for line in lines])
    middles = [line[head : len(line) - tail] for line in lines]
    if all(len(each) == 1 for each in middles):
        middles = [(each,) for each in _inner_excerpts([each[0] for each in middles])]
    used = frozenset[str]().union(*(mentioned(each) for middle in middles for each in middle))
    near = max(head - _NEIGHBOURS, 0)
    settings = (each for each in lines[0][:near] if type(each) is Block and not used.isdisjoint(written(each)))
    before, after = (
        (*list(settings)[-_NEIGHBOURS:], *lines[0][near:head]),
        lines[0][len(lines[0]) - tail :][:_NEIGHBOURS],
    )
    return [replace(body, children=(*before, *middle, *after)) for body, middle in zip(bodies, middles, strict=True)]


def _shared_length(lines: list[tuple[Statement, ...]]) -> int:
    return sum(1 for _ in takewhile(lambda row: all(each is row[0] for each in row), zip(*lines, strict=False)))


def _inner_excerpts(nodes: list[Statement]) -> list[Statement]:
    """Only a loop or branch that is the same in all but its bodies can do without parts of them."""
    if len(sequences := [each for each in nodes if isinstance(each, Sequence)]) == len(nodes):
        return [*_excerpts(sequences)]
    loops = [each for each in nodes if isinstance(each, Loop | While)]
    if len(loops) == len(nodes) and all(replace(each, body=loops[0].body) == loops[0] for each in loops):
        inner = _excerpts([each.body for each in loops])
        is_whole = all(len(new.children) == len(old.body.children) for old, new in zip(loops, inner, strict=True))
        if is_whole and all(new.children == old.body.children for old, new in zip(loops, inner, strict=True)):
            return nodes  # The estimator remembers these.
        return [replace(each, body=body) for each, body in zip(loops, inner, strict=True)]
    branches = [each for each in nodes if isinstance(each, If)]
    if len(branches) == len(nodes) and all(each.conditions == branches[0].conditions for each in branches):
        cases = [_excerpts(list(bodies)) for bodies in zip(*(each.bodies for each in branches), strict=True)]
        return [replace(each, bodies=bodies) for each, bodies in zip(branches, zip(*cases, strict=True), strict=True)]
    return nodes
