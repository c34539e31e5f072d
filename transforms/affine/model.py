"""A nest as statements, the integer sets of their instances, and the pairs of instances that must keep their order."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cache, cached_property, partial, reduce
from itertools import islice, product
from typing import Any

import islpy

from sdfgtool.analysis.accesses import Access, Frame, Scope, collect, is_unknown
from sdfgtool.analysis.delinearize import Index, common_indices
from sdfgtool.analysis.presburger import System
from sdfgtool.errors import Refused
from sdfgtool.ir.algebra import Monomial, Poly, direction, may_fail, poly
from sdfgtool.ir.devices import runs_on_gpu
from sdfgtool.ir.draft import Draft
from sdfgtool.ir.expr import Expr, Op, Ref, names
from sdfgtool.ir.memo import remembered
from sdfgtool.ir.nodes import Block, Effect, Loop, Sequence, Statement
from sdfgtool.ir.tree import describe, escaping_jumps, every, flatten, touched, walk, written
from sdfgtool.transforms.affine.temporaries import require_size_before, without_unused_locals
from sdfgtool.transforms.fusion.excerpt import Place
from sdfgtool.transforms.step import Context

BUDGET = 20_000_000  # isl's count of operations for one nest: a few seconds.
_DEEPEST_MERGED = 4
_MOST_OFFSETS = 32  # Of accesses that differ only in those. Pairs of more take too long, so a box stands for them.


@dataclass(frozen=True, eq=False)
class Unit:
    """A run of statements that a new order keeps together. `key` is the id of its first element.

    `counters` are isl's names for the variables of `loops`, and `position` its place in each of their bodies.
    """

    key: int
    name: str
    loops: tuple[Loop, ...]
    frames: tuple[Frame, ...]
    counters: tuple[str, ...]
    position: tuple[int, ...]
    body: Sequence

    @cached_property
    def atoms(self) -> tuple[str, ...]:
        return tuple(frame.atom for frame in self.frames)

    @property
    def instance(self) -> str:
        return f"{self.name}[{', '.join(self.counters)}]"


@dataclass(frozen=True)
class Conflicts:
    """Pairs of instances, the earlier first, that touch one element. Those that `commute` are updates of one kind."""

    container: str
    commute: bool
    pairs: islpy.UnionMap


class Model:
    """`hoisted` are the locals that several units share, and that must therefore outlive the loops that own them."""

    def __init__(self, nest: Loop, context: Context) -> None:
        self.containers = context.program.containers
        self.nest = nest = without_unused_locals(nest, self.containers)
        if effects := every(Effect, nest):
            raise Refused(f"it holds {describe(effects[0])}, whose accesses are not known")
        if any(map(runs_on_gpu, every(Loop, nest))):
            raise Refused("it runs on the GPU")
        live = context.liveness.after[nest.id] | context.liveness.before[nest.id]
        self.accesses = collect(Place((), live).excerpt([nest], Draft(context.program)).program)
        self.system = System(self.accesses)
        self.units: list[Unit] = []
        self.hoisted: list[str] = []
        if not self._is_affine(nest, ()):
            raise Refused("it has a jump, or its range is not affine")
        self._split(nest, (), (), ())
        self.unit_of = {node.id: unit for unit in self.units for each in unit.body.children for node in walk(each)}
        self.indices = self._shared_accesses()
        self._domains = {unit: self._constraints(Scope(unit.frames)) for unit in self.units}
        self._relations = self._access_relations()
        self.parameters = {
            name: atoms
            for (atoms, _), name in self.system.variables.items()
            if not max(map(self.accesses.depth, atoms))
        }
        self._prefix = f"[{', '.join(self.parameters)}] ->"
        self._conflicts: list[Conflicts] | None = None
        self._simultaneous: dict[tuple[tuple[Unit, Poly], ...], islpy.UnionMap] = {}

    @classmethod
    def of(cls, nest: Loop, context: Context) -> Model:
        """One for all the orders that are tried on the nest, and for their proofs."""
        program, liveness = context.program, context.liveness
        live = (liveness.after[nest.id] | liveness.before[nest.id]) & touched(nest, program.containers)
        return remembered(
            nest, program.containers, "affine model", lambda: cls(nest, context), (live, program.strict_fp)
        )

    def frame(self, loop: Loop) -> Frame:
        return self.accesses.frames[loop.id]

    def _is_affine(self, loop: Loop, around: tuple[Frame, ...]) -> bool:
        frame = self.frame(loop)
        if any(map(escaping_jumps, loop.body.children)) or not poly(frame.step).constant:
            return False
        return self.is_affine([frame.start, frame.stop], around)

    def is_affine(self, exprs: Iterable[Expr], frames: tuple[Frame, ...], known_only: bool = False) -> bool:
        """In these counters, and in values that can be worked out before the nest starts.

        With `known_only`, these values must be among the nest's `parameters`.
        """
        system = System(self.accesses)
        for expr in exprs:
            system.term(expr)
        counters = {(Ref(frame.atom),) for frame in frames}
        others = [atoms for atoms, _ in system.variables if atoms not in counters]
        return all(self._is_fixed(atoms) and (not known_only or atoms in self.parameters.values()) for atoms in others)

    def _is_fixed(self, atoms: Monomial) -> bool:
        is_known = not any(is_unknown(name) or name in self.accesses.depths for name in names(*atoms))
        return is_known and not any(map(may_fail, atoms))

    def _split(self, loop: Loop, loops: tuple[Loop, ...], frames: tuple[Frame, ...], position: tuple[int, ...]) -> None:
        loops, frames, body = (*loops, loop), (*frames, self.frame(loop)), flatten(loop.body)
        counters = tuple(self.system.variable((Ref(frame.atom),)) for frame in frames)
        parts = self._parts(body, frames)
        uses = [frozenset[str]().union(*(touched(each, self.containers) for each in _listed(part))) for part in parts]
        users = {name: [part for part, used in zip(parts, uses, strict=True) if name in used] for name in body.locals}
        for at, part in enumerate(parts):
            if isinstance(part, Loop):
                self._split(part, loops, frames, (*position, at))
                continue
            owned = tuple(name for name in body.locals if len(users[name]) == 1 and users[name][0] is part)
            key = part[0].operations[0].id if isinstance(part[0], Block) else part[0].id
            own = replace(body, children=tuple(part), locals=owned)
            self.units.append(Unit(key, f"S{len(self.units)}", loops, frames, counters, (*position, at), own))
        for name in body.locals:
            if len(users[name]) > 1 or any(isinstance(part, Loop) for part in users[name]):
                require_size_before(self.nest, self.containers[name])
                self.hoisted.append(name)

    def _parts(self, body: Sequence, frames: tuple[Frame, ...]) -> list[Loop | list[Statement]]:
        """The body's affine loops, and the runs of other statements between them."""
        parts: list[Loop | list[Statement]] = []
        for child in body.children:
            if isinstance(child, Loop) and self._is_affine(child, frames):
                parts.append(child)
            elif parts and isinstance(run := parts[-1], list):
                run.append(child)
            else:
                parts.append([child])
        return parts

    def _shared_accesses(self) -> dict[Access, Index]:
        """Those through which instances can meet: not to a unit's own locals, nor to scalars that die within it."""
        liveness, changed = self.accesses.liveness, written(self.nest)
        private = {name for name in changed if not self.containers[name].shape}
        for unit in self.units:
            live = liveness.before[unit.body.children[0].id] | liveness.after[unit.body.children[-1].id]
            private -= touched(unit.body, self.containers) & live
        private.update(name for unit in self.units for scope in every(Sequence, unit.body) for name in scope.locals)
        groups = defaultdict(list)
        for access in self.accesses.by_loop[self.nest.id]:
            if access.node.id in self.unit_of and access.ref.name in changed and access.ref.name not in private:
                groups[access.ref.name].append(access)
        return {
            access: index for group in groups.values() for access, index in common_indices(group, self.accesses).items()
        }

    def _constraints(self, scope: Scope) -> list[str]:
        self.system.constraints = []
        return self.system.within(scope).constraints

    def _access_relations(self) -> dict[str, dict[str, dict[str, None]]]:
        """By container, and then by what is done to it: a read, a write, or an update with some operator."""
        families: dict[object, dict[Index, Access]] = defaultdict(dict)
        for access, index in self.indices.items():
            shape = tuple(position - position.terms.get((), 0) for position in index)
            key = access.ref.name, self._kind(access), self.unit_of[access.node.id], id(access.scope), shape
            families[key].setdefault(index, access)
        kinds: dict[str, dict[str, dict[str, None]]] = defaultdict(lambda: defaultdict(dict))
        for family in families.values():
            boxes = [(access, index, index) for index, access in family.items()]
            if len(boxes) > _MOST_OFFSETS:
                sides = [sorted(side, key=lambda each: each.terms.get((), 0)) for side in zip(*family, strict=True)]
                boxes = [(boxes[0][0], tuple(side[0] for side in sides), tuple(side[-1] for side in sides))]
            for access, low, high in boxes:
                kinds[access.ref.name][self._kind(access)][self._relation(access, low, high)] = None
        return kinds

    def _relation(self, access: Access, index: Index, last: Index) -> str:
        """Whatever is not affine is free to take any value, so the relation can only be too large."""
        unit, term = self.unit_of[access.node.id], self.system.term
        places = [
            f"e{at} = {term(low)}" if low == high else f"{term(low)} <= e{at} <= {term(high)}"
            for at, (low, high) in enumerate(zip(index, last, strict=True))
        ]
        constraints = " and ".join([*self._constraints(access.scope), *places])
        free = [
            name
            for (atoms, _), name in self.system.variables.items()
            if name not in unit.counters and max(map(self.accesses.depth, atoms)) and f"*{name}" in constraints
        ]
        element = ", ".join(f"e{at}" for at in range(len(index)))
        return f"{unit.instance} -> [{element}] : exists ({', '.join(free)} : {constraints})"

    def domain(self, unit: Unit) -> islpy.Set:
        return islpy.Set(f"{self._prefix} {{ {unit.instance} : {' and '.join(self._domains[unit])} }}")

    def times(self, unit: Unit, order: Iterable[Expr | Poly]) -> islpy.Map:
        """When each instance runs. The expressions are over atoms."""
        terms = list(map(self.system.term, order))
        time = ", ".join(f"t{at}" for at in range(len(terms)))
        constraints = [*self._domains[unit], *(f"t{at} = {term}" for at, term in enumerate(terms))]
        return islpy.Map(f"{self._prefix} {{ {unit.instance} -> [{time}] : {' and '.join(constraints)} }}")

    def simultaneous(self, times: tuple[tuple[Unit, Poly], ...]) -> islpy.UnionMap:
        """The pairs of points that have the same time, whether or not they are instances."""
        if times not in self._simultaneous:
            functions = "; ".join(f"{unit.instance} -> [t] : t = {self.system.term(time)}" for unit, time in times)
            each = islpy.UnionMap(f"{self._prefix} {{ {functions} }}")
            self._simultaneous[times] = each.apply_range(each.reverse())
        return self._simultaneous[times]

    def gaps(self, unit: Unit) -> list[Poly]:
        """Between a subscript that the unit writes and one that it reads, either way. Constant ones are left out."""
        sides: dict[tuple[str, int], tuple[dict[Poly, None], dict[Poly, None]]] = defaultdict(lambda: ({}, {}))
        for access, index in self.indices.items():
            for at, position in enumerate(index if self.unit_of[access.node.id] is unit else ()):
                sides[access.ref.name, at][access.is_write][position] = None
        pairs = (pair for sets in sides.values() for pair in product(*(islice(each, _MOST_OFFSETS) for each in sets)))
        gaps = (gap for read, write in pairs for gap in (write - read, read - write))
        return [gap for gap in dict.fromkeys(gaps) if gap.constant is None]

    def cases(self, unit: Unit, order: Iterable[Expr]) -> list[islpy.Set]:
        """The parts of the unit's instances on which no time needs a case distinction."""
        cases = [self.domain(unit)]
        for time in order:
            if isinstance(time, Op) and time.op in ("min", "max"):
                function = islpy.PwAff(f"{self._prefix} {{ {unit.instance} -> [{self.system.term(time)}] }}")
                cases = [case.intersect(part) for case in cases for part, _ in function.get_pieces()]
        return cases

    def present_order(self, unit: Unit) -> list[Poly]:
        pairs = zip(unit.frames, unit.position, strict=True)
        order = [each for frame, at in pairs for each in (poly(Ref(frame.atom)) * direction(frame.step), poly(at))]
        return order + [poly(0)] * (2 * max(len(each.loops) for each in self.units) - len(order))

    def conflicts(self) -> list[Conflicts]:
        """Containers that are accessed alike share one object for their `pairs`."""
        if self._conflicts is None:
            times = union(self.times(unit, self.present_order(unit)) for unit in self.units)
            among = cache(partial(self._meetings, times.lex_lt_union_map(times)))
            self._conflicts = [
                Conflicts(name, commute, pairs)
                for name, kinds in self._relations.items()
                for commute, pairs in among(tuple((kind, "; ".join(each)) for kind, each in kinds.items()))
            ]
        return self._conflicts

    def _meetings(
        self, earlier: islpy.UnionMap, texts: tuple[tuple[str, str], ...]
    ) -> list[tuple[bool, islpy.UnionMap]]:
        maps = {kind: islpy.UnionMap(f"{self._prefix} {{ {text} }}") for kind, text in texts}
        meetings = defaultdict(list)
        for first, second in product(maps, maps):
            if (first, second) != ("read", "read"):
                meetings[first == second != "write"].append(maps[first].apply_range(maps[second].reverse()))
        found = ((commute, union(each).intersect(earlier)) for commute, each in meetings.items())
        return [(commute, self.merged(pairs)) for commute, pairs in found if not pairs.is_empty()]

    def merged(self, pairs: islpy.UnionMap) -> islpy.UnionMap:
        """In few pieces. But a star in many dimensions would become one with more faces than isl can handle."""
        return pairs.coalesce() if max(len(unit.loops) for unit in self.units) <= _DEEPEST_MERGED else pairs

    def _kind(self, access: Access) -> str:
        # Rounding to a narrow float is so coarse that updates in another order would give another result.
        if access.update and not self.containers[access.ref.name].dtype.is_narrow_float:
            return access.update
        return "write" if access.is_write else "read"


def _listed(part: Loop | list[Statement]) -> list[Statement]:
    return part if isinstance(part, list) else [part]


def kind_of(constant: Any) -> str:
    """The name of one of isl's constants, which islpy's type hints take for integers."""
    return str(constant.name).rstrip("_")


def union(maps: Iterable[islpy.Map | islpy.UnionMap]) -> islpy.UnionMap:
    return reduce(islpy.UnionMap.union, (_as_union(each) for each in maps), islpy.UnionMap("{ }"))


def _as_union(relation: islpy.Map | islpy.UnionMap) -> islpy.UnionMap:
    return relation if isinstance(relation, islpy.UnionMap) else islpy.UnionMap.from_map(relation)
