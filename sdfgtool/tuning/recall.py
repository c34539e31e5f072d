"""Finds a program's nests in the database."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass, replace

from sdfgtool.ir.nodes import Node
from sdfgtool.ir.tree import describe, ids_in
from sdfgtool.tuning.database import Database, Winner
from sdfgtool.tuning.keys import SizeClass, keyed_nests, machine_key, program_key, size_class, work_key
from sdfgtool.tuning.knobs import updated
from sdfgtool.tuning.versions import Versions


@dataclass(frozen=True)
class Recalled:
    """`is_exact` if the winner was measured for this very key and class of sizes."""

    nest: str
    winner: Winner
    is_exact: bool


def recall(versions: Versions, database: Database) -> dict[str, Recalled]:
    """By key. A nest with a winner speaks for those inside it, and an equal nest counts before one that is alike."""
    program, target = versions.plain.program, versions.target
    equal, alike = defaultdict[str, list[Winner]](list), defaultdict[str, list[Winner]](list)
    nests = list(keyed_nests(program.body, program.containers))
    places = versions.places_of_decisions.union(key for key, _ in nests)
    for each in database.winners:
        if each.place.machine == machine_key(target.machine, target.backend):
            equal[each.place.nest].append(each)
            if any(knob.where in places for knob, _ in (*each.setting, *each.picks)):
                alike[each.work].append(replace(each, setting=updated(each.picks, each.setting)))
    found: dict[str, Recalled] = {}

    def look_up(key: str, node: Node, title: str, winners: list[Winner]) -> bool:
        if (
            winners
            and key not in found
            and (best := _nearest(winners, sizes := size_class(node, program, target.sizes)))
        ):
            found[key] = Recalled(title, best, (best.place.nest, best.place.sizes) == (key, sizes))
        return key in found

    look_up(whole := program_key(program), program.body, "the program", equal[whole])
    covered: set[int] = set()
    for is_equal in (True, False) if alike else (True,):
        for key, nest in (pair for pair in nests if covered.isdisjoint(ids_in(pair[1]))):
            if look_up(key, nest, describe(nest), equal[key] if is_equal else alike[work_key(nest, program)]):
                covered |= ids_in(nest)
    return found


def _nearest(winners: list[Winner], sizes: SizeClass) -> Winner | None:
    """The best of those for the nearest sizes. For unknown sizes, the largest are taken to be the nearest."""

    def rank(winner: Winner) -> tuple[float, ...]:
        return -(sizes.distance(winner.place.sizes) or 0), 0 if sizes.bytes else winner.place.sizes.bytes, winner.saving

    return max((each for each in winners if sizes.distance(each.place.sizes) is not None), key=rank, default=None)
