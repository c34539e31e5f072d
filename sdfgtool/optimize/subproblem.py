"""What is left to decide of an order: the units, the dependences that no outer loop carries, and the possible loops."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import cached_property, lru_cache, reduce

import islpy
from islpy import dim_type

from sdfgtool.ir.algebra import Monomial, Poly, poly
from sdfgtool.ir.expr import Ref
from sdfgtool.optimize.linear import independent_rows, solved
from sdfgtool.transforms.affine.model import Model, Unit, kind_of, union

Hyperplane = Mapping[Unit, Poly]  # A possible loop: its time for each unit.
_LARGEST_SKEW, _LARGEST_SHIFT = 6, 12
# The budget does not see the time of isl's scheduler, which can take minutes. Each loop that a size bounds multiplies
# it, and so does the search for short distances among many convex pieces of dependences.
_DEEPEST_WITH_SIZES, _MOST_PIECES_WITH_SIZES, _MOST_PIECES_KEPT_SHORT = 5, 250, 40


@dataclass(frozen=True)
class Subproblem:
    """`fixed` are the loops that already stand around the units. `sums` are the dependences between updates.

    `tiled` is the band whose tiles stand around them, if it has all their loops.
    """

    model: Model
    units: tuple[Unit, ...]
    dependences: islpy.UnionMap
    sums: islpy.UnionMap
    fixed: tuple[Hyperplane, ...] = ()
    tiled: tuple[Hyperplane, ...] = ()

    @classmethod
    def of(cls, model: Model) -> Subproblem:
        conflicts = {id(each.pairs): each for each in model.conflicts()}.values()
        strict, sums = (union(each.pairs for each in conflicts if each.commute == kind) for kind in (False, True))
        return cls(model, tuple(model.units), strict, sums)

    def simultaneous(self, hyperplane: Hyperplane) -> islpy.UnionMap:
        return self.model.simultaneous(tuple((unit, hyperplane[unit]) for unit in self.units))

    @cached_property
    def _derived(self) -> dict[object, Subproblem]:
        """The variants of an order mostly take the same way, and so share the work of isl's scheduler."""
        return {}

    def within(self, hyperplane: Hyperplane) -> Subproblem:
        """Inside one iteration of the loop."""
        if (key := tuple(hyperplane.items())) not in self._derived:
            same = self.simultaneous(hyperplane)
            dependences, sums = (self.model.merged(each.intersect(same)) for each in (self.dependences, self.sums))
            self._derived[key] = replace(self, dependences=dependences, sums=sums, fixed=(*self.fixed, hyperplane))
        return self._derived[key]

    def only(self, units: tuple[Unit, ...]) -> Subproblem:
        if units != self.units and units not in self._derived:
            instances = _instances(self.model, units)
            dependences, sums = (
                each.intersect_domain(instances).intersect_range(instances) for each in (self.dependences, self.sums)
            )
            self._derived[units] = replace(self, units=units, dependences=dependences, sums=sums)
        return self._derived.get(units, self)

    def carries(self, hyperplane: Hyperplane, sums: bool = False) -> bool:
        pairs = self.sums if sums else self.dependences
        return not pairs.is_empty() and not pairs.is_subset(self.simultaneous(hyperplane))

    def freedom(self, unit: Unit, hyperplanes: tuple[Hyperplane, ...] = ()) -> int:
        """How many more loops the unit needs."""
        return len(unit.loops) - len(independent(unit, (*self.fixed, *hyperplanes)))

    def components(self) -> list[tuple[Unit, ...]]:
        """The groups of units that depend on each other both ways, in an order in which they may run."""
        reach = {unit.name: {unit.name} for unit in self.units}

        def note(pairs: islpy.Map) -> None:
            if not pairs.is_empty():
                reach[pairs.get_tuple_name(dim_type.in_)].add(pairs.get_tuple_name(dim_type.out))

        self.dependences.foreach_map(note)
        for middle, beyond in reach.items():
            for reached in reach.values():
                reached.update(tuple(beyond) if middle in reached else ())
        groups, pending = [], list(self.units)
        while pending:
            first = next(u for u in pending if all(o.name in reach[u.name] for o in pending if u.name in reach[o.name]))
            groups.append(tuple(unit for unit in pending if first.name in reach[unit.name]))
            pending = [unit for unit in pending if unit not in groups[-1]]
        return groups

    @cached_property
    def band(self) -> tuple[Hyperplane, ...]:
        """Loops in none of which a dependence runs backwards, so that they may nest in any order and be tiled."""
        if hyperplanes := self._new_among(self.tiled):  # Loops that run along a tile's edges need the least code.
            return hyperplanes
        node = self._schedule().get_root().get_child(0)
        while not hyperplanes and kind_of(node.get_type()) == "band":
            times = node.band_get_partial_schedule()
            found = [self._hyperplane(times.get_at(at)) for at in range(node.band_n_member())]
            hyperplanes = self._new_among(found if node.band_get_permutable() else found[:1])
            hyperplanes = hyperplanes or tuple(filter(self.carries, found))[:1]
            node = node.get_child(0)
        return hyperplanes

    def _schedule(self) -> islpy.Schedule:
        instances, dependences = _instances(self.model, self.units), self.dependences
        relations: list[islpy.Map] = []
        dependences.foreach_map(relations.append)
        pieces, depth = sum(each.n_basic_map() for each in relations), max(len(unit.loops) for unit in self.units)
        if depth > _DEEPEST_WITH_SIZES or pieces > _MOST_PIECES_WITH_SIZES:
            instances, dependences = instances.project_out_all_params(), dependences.project_out_all_params()
        constraints = islpy.ScheduleConstraints.on_domain(instances).set_validity(dependences)
        if pieces <= _MOST_PIECES_KEPT_SHORT:
            constraints = constraints.set_proximity(dependences)
        context = islpy.DEFAULT_CONTEXT
        context.set_schedule_serialize_sccs(1)
        context.set_schedule_outer_coincidence(0)
        context.set_schedule_max_coefficient(_LARGEST_SKEW)
        context.set_schedule_max_constant_term(_LARGEST_SHIFT)
        context.set_schedule_treat_coalescing(1)
        try:
            return constraints.compute_schedule()
        except islpy.Error:
            # That option keeps a skew below the length of a loop, which leaves none for one over two colours.
            context.set_schedule_treat_coalescing(0)
            return constraints.compute_schedule()

    def _new_among(self, found: Iterable[Hyperplane]) -> tuple[Hyperplane, ...]:
        hyperplanes: list[Hyperplane] = []
        for hyperplane in found:
            if any(
                self.freedom(unit, (*hyperplanes, hyperplane)) < self.freedom(unit, (*hyperplanes,))
                for unit in self.units
            ):
                hyperplanes.append(hyperplane)
        return tuple(hyperplanes)

    def _hyperplane(self, times: islpy.UnionPwAff) -> Hyperplane:
        functions: list[islpy.PwAff] = []
        times.foreach_pw_aff(functions.append)
        by_name = {each.get_domain_space().get_tuple_name(dim_type.set): each.get_pieces()[0][1] for each in functions}
        return {
            unit: self._linear(by_name[unit.name], unit) if unit.name in by_name else poly(0) for unit in self.units
        }

    def _linear(self, function: islpy.Aff, unit: Unit) -> Poly:
        terms: dict[Monomial, islpy.Val] = {(): function.get_constant_val()}
        for at, frame in enumerate(unit.frames):
            terms[Ref(frame.atom),] = function.get_coefficient_val(dim_type.in_, at)
        for at in range(function.dim(dim_type.param)):
            atoms = self.model.parameters[function.get_dim_name(dim_type.param, at) or ""]
            terms[atoms] = function.get_coefficient_val(dim_type.param, at)
        return Poly({monomial: int(factor.to_python()) for monomial, factor in terms.items()})


def _instances(model: Model, units: tuple[Unit, ...]) -> islpy.UnionSet:
    return reduce(islpy.UnionSet.union, (islpy.UnionSet.from_set(model.domain(unit)) for unit in units))


def slopes(unit: Unit, hyperplane: Hyperplane) -> tuple[int, ...]:
    return _slopes(hyperplane[unit], unit.atoms)


@lru_cache(maxsize=1 << 12)
def _slopes(time: Poly, atoms: tuple[str, ...]) -> tuple[int, ...]:
    return tuple(time.terms.get((Ref(atom),), 0) for atom in atoms)


def independent(unit: Unit, hyperplanes: tuple[Hyperplane, ...]) -> list[Hyperplane]:
    """The hyperplanes that say something about the unit's instance which the ones before them do not."""
    return [hyperplanes[at] for at in independent_rows(tuple([slopes(unit, hyperplane) for hyperplane in hyperplanes]))]


def direction_of(unit: Unit, hyperplane: Hyperplane, others: tuple[Hyperplane, ...]) -> list[Fraction]:
    """How the unit's counters move when the hyperplane advances by 1 and the others, then its loops, hold still."""
    own = tuple({unit: poly(Ref(frame.atom))} for frame in unit.frames)
    if (chosen := independent(unit, (*others, hyperplane)))[-1:] != [hyperplane] or hyperplane in others:
        return [Fraction(0)] * len(own)
    return list(solved(tuple((*slopes(unit, each), each is hyperplane) for each in independent(unit, (*chosen, *own)))))
