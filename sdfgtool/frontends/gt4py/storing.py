"""Which terms of an assignment are kept in a temporary, and which are worked out wherever they are read."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Mapping
from heapq import heappop, heappush
from math import prod

from sdfgtool.errors import Unsupported
from sdfgtool.frontends.gt4py.next_terms import Table
from sdfgtool.frontends.gt4py.signature import Signature
from sdfgtool.frontends.gt4py.terms import Field, Term, Terms, below, weight

Place = tuple[tuple[str, Term], ...]  # The index along each dimension that is not at the present point.
Reader = tuple[object, frozenset[str]]  # A stage, and its dimensions.
Use = tuple[Reader, Place]
# The weight of a trip to a temporary and back, if that holds a column, a plane or a whole mesh.
_COLUMN_TRIP, _PLANE_TRIP, _MESH_TRIP = 8, 16, 40
_LOAD, _MANY = 2, 4


class Placer:
    """Works out terms at a place, so that only their loads are moved. Those that have a field are loaded from it."""

    def __init__(self, terms: Terms, fields: Mapping[Term, Field]) -> None:
        self._terms, self._fields = terms, fields
        self._known: dict[tuple[Term, Place], Term] = {}

    def at(self, term: Term, place: Place = ()) -> Term:
        key = term, within(place, term)
        if key not in self._known:
            self._known[key] = self._load(self._fields[term], place) if term in self._fields else self.inline(*key)
        return self._known[key]

    def inline(self, term: Term, place: Place = ()) -> Term:
        match term.op:
            case "const" | "scalar":
                return term
            case "index":
                return dict(place).get(term.detail, term)
            case "same":
                return self.at(term.args[0], place)
            case "moved":
                return self.at(term.args[0], self.entering(term, place))
            case "load" | "carry":
                return self._load(term.detail, place)
        return self._terms.rebuilt(term, tuple([self.at(arg, place) for arg in term.args]))

    def entering(self, moved: Term, place: Place) -> Place:
        indices = dict(place) | {moved.detail: self.at(moved.args[1], place)}
        return tuple((dim, indices[dim]) for dim in sorted(indices) if indices[dim].offset_along(dim) != 0)

    def _load(self, field: Field, place: Place) -> Term:
        indices = dict(place)
        return self._terms.load(field, [indices.get(dim) or self._terms.index(dim) for dim in field.dims])


def within(place: Place, term: Term) -> Place:
    return tuple(each for each in place if each[0] in term.dims)


def stored_terms(
    outputs: list[tuple[frozenset[str], list[Term]]],
    buffered: Collection[Term],
    scans: Mapping[Field, Term],
    tables: Mapping[str, Table],
    signature: Signature,
) -> list[Term]:
    """Those that stages with these dimensions and values need, each ahead of what it reads. Scans are among them."""
    judge, stored = _Judge(signature, {each.rows: each.length for each in tables.values()}), list[Term]()
    uses: dict[Term, set[Use]] = defaultdict(set)
    pending: list[tuple[int, Term]] = []
    feeds: dict[Term, str] = {}  # What a scan needs, with its axis.

    def use(term: Term, reader: Reader, place: Place) -> None:
        if term not in uses:
            heappush(pending, (-term.number, term))
        uses[term].add((reader, within(place, term)))

    for number, (dims, values) in enumerate(outputs):
        for value in values:
            use(value, (number, dims), ())
    while pending:
        term = heappop(pending)[1]
        places = uses[term]
        if term.op == "load" and term.detail in scans:
            if not all(index.is_known for _, place in places for _, index in place):
                raise Unsupported("as_offset on the result of a scan")
            use(scans[term.detail], (term, term.dims), ())
            continue
        if term.op == "scan" or term in buffered or judge.pays(term, places, feeds.get(term)):
            stored.append(term)
            places = {((term, term.dims), ())}
        if term.op == "scan" or term.is_carried:
            feeds |= dict.fromkeys(term.args, term.detail.axis if term.op == "scan" else feeds[term])
        for reader, place in places:
            for at, arg in enumerate(term.args):
                use(arg, reader, judge.plain.entering(term, place) if term.op == "moved" and at == 0 else place)
    return stored


class _Judge:
    """`lengths` has those of a mesh's dimensions, since it has more edges than cells or vertices."""

    def __init__(self, signature: Signature, lengths: Mapping[str, int]) -> None:
        self.signature, self.lengths, self.plain = signature, lengths, Placer(signature.terms, {})

    def pays(self, term: Term, uses: set[Use], scan_axis: str | None) -> bool:
        kinds, indices = self.signature.kinds, [each for _, place in uses for each in place]
        if term.is_known or term.is_carried or term.op in ("load", "moved", "same") or not term.dims:
            return False
        if any(kinds[dim] == "local" for dim in term.dims) or not all(index.is_known for _, index in indices):
            return False
        repeats = sum(self._repeats(term, dims) for (_, dims), _ in uses)
        if repeats <= 1 and scan_axis is None:
            return False
        work = sum(map(weight, below([self.plain.at(term)])))
        if self._innermost(term.dims) == scan_axis and work > _COLUMN_TRIP:
            return True  # Outside the scan it gets lanes.
        across = [index.base_and_offset[0] for dim, index in indices if kinds[dim] != "vertical"]
        trip = _MESH_TRIP if any(index.op != "index" for index in across) else _PLANE_TRIP if across else _COLUMN_TRIP
        return repeats * (work - _LOAD) > work + trip

    def _repeats(self, term: Term, dims: frozenset[str]) -> float:
        """How often a stage over these dimensions works out each element of the term, for one use."""
        own, theirs = ([self.lengths[dim] for dim in each if dim in self.lengths] for each in (term.dims, dims))
        if len(term.dims) < len(dims) and self._innermost(dims) in term.dims:
            return _MANY  # Otherwise the compiler moves it out of the loop.
        return max(round(4 * prod(theirs) / max(prod(own), 1)), 1) / 4 if own and theirs else 1

    def _innermost(self, dims: frozenset[str]) -> str:
        return self.signature.order(dims)[-1]
