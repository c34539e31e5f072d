"""Which accesses to one container are worth a dependence test. A long loop has far too many pairs to test each."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import NamedTuple

from sdfgtool.analysis.accesses import Access, Accesses, Scope, is_unknown
from sdfgtool.analysis.delinearize import Index
from sdfgtool.analysis.pinning import never_meet
from sdfgtool.ir.algebra import poly
from sdfgtool.ir.expr import names

_MOST_SCOPES = 64  # Of accesses that may meet. Beyond, conditions on data no longer tell them apart.


class Alike(NamedTuple):
    """Accesses for all of which a test of `model` holds."""

    model: Access
    element: Index
    members: list[Access]


def meetings(
    indices: Mapping[Access, Index], accesses: Accesses, depth: int, order: str
) -> Iterator[tuple[Alike, Alike]]:
    """Writes with reads, reads with writes, and writes with writes, as far as they may touch one element.

    They run in one execution of the loop at this depth, in the `order` that `Dependences.find` takes.
    """
    sets: list[tuple[Alike, list[Alike], list[Alike]]] = []
    for group in _apart(indices, accesses, depth):
        if not _is_pinned(group, indices, accesses, depth, order):
            alike = _alike(group, indices)
            reads, writes = ([each for each in alike if each.model.is_write == kind] for kind in (False, True))
            sets += [(each, reads, writes) for each in alike]
    yield from ((first, second) for first, reads, _ in sets if first.model.is_write for second in reads)
    yield from ((first, second) for first, _, writes in sets if not first.model.is_write for second in writes)
    yield from ((first, second) for first, _, writes in sets if first.model.is_write for second in writes)


def _is_pinned(
    group: list[Access], indices: Mapping[Access, Index], accesses: Accesses, depth: int, order: str
) -> bool:
    common = [own for at, own in enumerate(indices[group[0]]) if all(indices[each][at] == own for each in group)]
    return never_meet(common, group[0].scope.frames[depth:], order, depth, accesses)


def _apart(indices: Mapping[Access, Index], accesses: Accesses, depth: int) -> list[list[Access]]:
    """Groups whose constant offsets keep them apart: `A[i, 0]` from `A[i, 1]`, and `A[2*i]` from `A[2*i + 1]`."""
    first = next(iter(indices))
    frame, periods = first.scope.frames[depth], {}
    for at, position in enumerate(indices[first]):
        offsets = {(index[at] - position).constant if index[at] != position else 0 for index in indices.values()}
        linear = None if None in offsets or len(offsets) == 1 else position.linear_in(frame.atom)
        if linear and accesses.depth(linear[1].expr()) <= depth:
            periods[at] = abs(linear[0] * (poly(frame.step).constant or 1))
    groups = defaultdict(list)
    for access, index in indices.items():
        constants = ((index[at].terms.get((), 0), period) for at, period in periods.items())
        groups[tuple(constant % period if period else constant for constant, period in constants)].append(access)
    return list(groups.values())


def _alike(group: list[Access], indices: Mapping[Access, Index]) -> list[Alike]:
    is_crowded = len({id(each.scope) for each in group}) > _MOST_SCOPES
    scopes: dict[Scope, Scope] = {}
    found: dict[object, Alike] = {}
    for access in group:
        scope = access.scope
        if is_crowded:
            guards = tuple(guard for guard in scope.guards if not any(map(is_unknown, names(guard))))
            scope = Scope(scope.frames, guards, scope.certain and len(guards) == len(scope.guards))
            scope = scopes.setdefault(scope, scope)
        place = indices[access], access.index, access.ref.view, id(scope), access.private_to
        if (key := (*place, access.is_write, access.update, type(access.node))) not in found:
            found[key] = Alike(replace(access, scope=scope) if is_crowded else access, indices[access], [])
        found[key].members.append(access)
    return list(found.values())
