"""Removes a transient array together with the copy that fills it or empties it."""

from __future__ import annotations

from bisect import bisect_left, insort
from collections import Counter, defaultdict
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace

from sdfgtool.analysis.footprints import (
    is_contiguous,
    only_tasklet,
    operations_and_statements,
    overwritten,
    references,
)
from sdfgtool.errors import Refused
from sdfgtool.ir.expr import Expr, Ref, map_parts, names, parts
from sdfgtool.ir.layout import region_shape, region_strides
from sdfgtool.ir.nodes import Block, Copy, Elementwise, Loop, Node, Program, Sequence, Statement, Tasklet, While
from sdfgtool.ir.spelling import spell
from sdfgtool.ir.tree import (
    describe,
    escaping_jumps,
    map_bodies,
    map_expressions,
    mentioned,
    rewrite,
    walk,
    with_children,
    with_operations,
    written,
)
from sdfgtool.ir.typecheck import Containers
from sdfgtool.transforms.graph.copies import Alias, copied_regions
from sdfgtool.transforms.graph.transients import confined_inside, free_arrays


class Line:
    """The operations and other statements of a flat sequence, and the positions at which each container is used.

    `free` are the arrays that may go and are used nowhere else; the `fresh` ones start undefined on each entry.
    """

    def __init__(self, sequence: Sequence, containers: Containers, free: set[str], fresh: set[str]) -> None:
        self.sequence, self.containers, self.free, self.fresh = sequence, containers, set(free), fresh
        self.items = list(operations_and_statements(sequence))
        self.uses: dict[str, list[int]] = defaultdict(list)
        self.writes: dict[str, list[int]] = defaultdict(list)
        self.jumps = [at for at, item in enumerate(self.items) if escaping_jumps(item)]
        for at, item in enumerate(self.items):
            for name in mentioned(item):
                self.uses[name].append(at)
            for name in written(item):
                self.writes[name].append(at)
        self.aliases: dict[str, Alias] = {}
        self.removed: set[int] = set()

    def regions(self, at: int) -> tuple[Ref, Ref] | None:
        """Those of the copy at this position, after the replacements so far."""
        if not (found := copied_regions(self.items[at], self.containers)):
            return None
        if any(ref.name in self.aliases and not self.aliases[ref.name].can_restate(ref) for ref in found):
            return None
        target, source = map(self.restated, found)
        assert isinstance(target, Ref) and isinstance(source, Ref)
        return target, source

    def read_from_source(self, at: int, target: Ref, source: Ref) -> None:
        """Lets the readers of the copy's target read its source."""
        name = target.name
        alias = self.alias(at, target, source)
        if other := [each for each in self.writes[name] if each != at]:
            raise Refused(f"{describe(self.items[other[0]])} writes {name} too")
        if self.uses[name][0] < at:
            raise Refused(f"{describe(self.items[self.uses[name][0]])} reads {name} before the copy")
        self.require_unchanged(self.inputs(source), at, self.uses[name][-1], name)
        self.accept(at, alias)

    def compute_in_place(self, at: int, target: Ref, source: Ref) -> None:
        """Lets the writers of the copy's source write its target."""
        name, host = source.name, self.containers[target.name]
        alias = self.alias(at, source, target)
        first, last = self.uses[name][0], self.uses[name][-1]
        if target.view and not is_contiguous(region_shape(target), region_strides(target, host)):
            raise Refused(f"the elements of {spell(target)} may overlap")
        if late := _between(self.writes[name], at, last):
            raise Refused(f"{describe(self.items[late[0]])} writes {name} after the copy")
        if name not in self.fresh and name not in overwritten(self.items[first], self.containers):
            raise Refused(f"{name} may keep values from an earlier iteration")
        if jumps := _between(self.jumps, first, at):
            raise Refused(f"a jump in {describe(self.items[jumps[0]])} may skip the copy")
        for use in _between(self.uses[host.name], first, at - 1, limit=2):
            if use > first or not self.updates_in_place(first, alias):
                raise Refused(f"{describe(self.items[use])} uses {host.name} while {name} is being computed")
        self.require_unchanged([host.name], at + 1, last, name)
        self.require_unchanged(self.inputs(target, with_itself=False), first, last, name)
        self.accept(at, alias)

    def alias(self, at: int, whole: Ref, region: Ref) -> Alias:
        name = whole.name
        if name not in self.free:
            raise Refused(f"{name} is also used outside the loop or branch that holds the copy")
        alias = Alias.of(whole, region, self.containers)
        for item in (self.items[use] for use in self.uses[name] if use != at and not alias.is_alike):
            for ref in references(item, name):
                if not alias.can_restate(ref):
                    raise Refused(f"{spell(ref)} counts on the layout of {name}, which {spell(region)} does not have")
        return alias

    def inputs(self, region: Ref, with_itself: bool = True) -> list[str]:
        read = names(*([region] if with_itself else parts(region)))
        return sorted(read.union(*(names(*self.containers[name].layout_exprs) for name in names(region))))

    def require_unchanged(self, containers: Iterable[str], first: int, last: int, needed: str) -> None:
        for name in containers:
            if writes := _between(self.writes[name], first, last):
                raise Refused(f"{describe(self.items[writes[0]])} writes {name} while {needed} is in use")

    def updates_in_place(self, at: int, alias: Alias) -> bool:
        """Whether the item is a nest in which each iteration reads of the host just the element that it would write."""
        if not (nest := only_tasklet(self.items[at])) or self.aliases.keys() & mentioned(self.items[at]):
            return False
        element = alias.restated(nest[1].target) if nest[1].target.name == alias.array.name else None
        is_filled = alias.array.name in overwritten(self.items[at], self.containers)
        return is_filled and all(ref == element for ref in references(self.items[at], alias.host.name))

    def accept(self, at: int, alias: Alias) -> None:
        name = alias.array.name
        self.aliases[name] = alias
        self.removed.add(self.items[at].id)
        self.free -= {name, *names(alias.region)}
        for positions, heirs in ((self.uses, names(alias.region)), (self.writes, [alias.host.name])):
            for heir in heirs:
                for position in positions[name]:
                    if position != at:
                        insort(positions[heir], position)

    def restated(self, expr: Expr) -> Expr:
        if self.aliases.keys().isdisjoint(names(expr)):
            return expr
        expr = map_parts(expr, self.restated)
        return self.aliases[expr.name].restated(expr) if isinstance(expr, Ref) and expr.name in self.aliases else expr

    def result(self) -> Sequence:
        def renamed(node: Statement) -> list[Statement]:
            if isinstance(node, Loop) and not self.aliases.keys().isdisjoint(node.reductions):
                hosts = (self.aliases[name].host.name if name in self.aliases else name for name in node.reductions)
                return [replace(node, reductions=tuple(dict.fromkeys(hosts)))]
            return [node]

        def restated(child: Statement) -> tuple[Statement, ...]:
            if self.aliases.keys().isdisjoint(mentioned(child)):
                return () if isinstance(child, Block) and not child.operations else (child,)
            return rewrite(map_expressions(Sequence((child,), id=0), self.restated), renamed).children

        if not self.aliases:
            return self.sequence
        kept = (
            with_operations(child, (each for each in child.operations if each.id not in self.removed))
            if isinstance(child, Block)
            else child
            for child in self.sequence.children
            if child.id not in self.removed
        )
        return with_children(self.sequence, (new for child in kept for new in restated(child)))


def _between(positions: list[int], first: int, last: int, limit: int = 1) -> list[int]:
    start = bisect_left(positions, first)
    return [each for each in positions[start : start + limit] if each <= last]


def _moves_elements(node: Node) -> bool:
    if not isinstance(node, Copy | Elementwise | Tasklet) or not isinstance(node.value, Ref):
        return False
    return not node.target.is_scalar and not node.value.is_scalar


def remove_redundant_arrays(program: Program, counts: Counter[str]) -> Program:
    """For a program whose sequences are flat. A chain of copies goes in one sweep: forwards, and then backwards."""

    def visit(sequence: Sequence, free: set[str], fresh: set[str]) -> Sequence:
        fresh = fresh | free.intersection(sequence.locals)
        for is_forward in (True, False):
            line = Line(sequence, program.containers, free, fresh)
            for at in range(len(line.items))[:: 1 if is_forward else -1]:
                if not free.isdisjoint(mentioned(line.items[at])) and (regions := line.regions(at)):
                    with suppress(Refused):
                        (line.read_from_source if is_forward else line.compute_in_place)(at, *regions)
            counts["RedundantArray"] += len(line.aliases)
            sequence = line.result()
        inner = {
            body.id: visit(body, inside, set() if isinstance(child, Loop | While) else inside & fresh)
            for child, body, inside in confined_inside(sequence, free)
        }

        def new(body: Sequence) -> Sequence:
            return inner.get(body.id, body)

        return with_children(
            sequence, (new(c) if isinstance(c, Sequence) else map_bodies(c, new) for c in sequence.children)
        )

    arrays = free_arrays(program) if any(map(_moves_elements, walk(program.body))) else set()
    body = visit(program.body, arrays, arrays) if arrays else program.body
    return program if body is program.body else replace(program, body=body)
