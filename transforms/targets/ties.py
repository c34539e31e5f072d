"""Tells apart twins that share all lasting marks, such as two sweeps over one array in different branches.

Their order alone would hand a step to the other as soon as they change places.
"""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Mapping
from functools import cached_property, lru_cache
from typing import NamedTuple

from sdfgtool.ir.nodes import If, Loop, Node, While
from sdfgtool.ir.spelling import spell
from sdfgtool.ir.tree import children, expressions, walk
from sdfgtool.transforms.targets.survey import LASTING, Element, Mark, Survey, Twins, digest

_MOST_FOREIGN = 8
_ORDERS = int(Mark.ORDER | Mark.ORDER_AMONG_EQUALS)
_NUMBERED = re.compile(r"\b([^\W\d]\w*?)[\d_]*\d\b")


class Tie(NamedTuple):
    """Digests of an element's place among the equals with its looks, and among the twins on its arguments.

    `foreign` are the looks that its nearest equals had and it had not.
    """

    standing: str
    rank: str
    foreign: tuple[str, ...]


class Ties:
    """An element's looks are its own text, the heads of the loops and branches around it, and what else those hold."""

    def __init__(self, survey: Survey) -> None:
        self._survey = survey
        self._places: dict[Twins, dict[Element, tuple[str, str]]] = {}
        self._looks: dict[Element, tuple[str, ...]] = {}

    def of(self, element: Element, group: Twins) -> Tie | None:
        if len(equals := self._equals(group.marks[element], group)) == 1:
            return None
        own, at = self._looks_of(element), equals.index(element)
        window = range(max(at - _MOST_FOREIGN, 0), min(at + _MOST_FOREIGN, len(equals)))
        nearest = sorted(window, key=lambda other: abs(other - at))
        foreign = dict.fromkeys(each for other in nearest for each in self._looks_of(equals[other]) if each not in own)
        return Tie(*self._places_in(group)[element], tuple(foreign)[:_MOST_FOREIGN])

    def corrected(self, tie: Tie, agreement: Mapping[Element, int], group: Twins) -> dict[Element, int]:
        """The marks that each member shares with the element, with those of order only where they can be trusted."""
        places = self._places_in(group)
        if same := [each for each in agreement if places[each][0] == tie.standing]:
            return {each: agreed & ~_ORDERS | _ORDERS * (each in same) for each, agreed in agreement.items()}
        found = {}
        for each, agreed in agreement.items():
            if agreed & Mark.ARGUMENTS and places[each][1] != tie.rank:
                agreed &= ~int(Mark.ORDER)
            found[each] = agreed if set(tie.foreign).isdisjoint(self._looks_of(each)) else agreed & ~_ORDERS
        return found

    def _equals(self, marks: tuple[str, ...], group: Twins) -> list[Element]:
        return list(group.among(group.by_agreement(marks[: LASTING.bit_count()])[LASTING]))

    def _places_in(self, group: Twins) -> dict[Element, tuple[str, str]]:
        if group not in self._places:
            alike = _places((marks[: LASTING.bit_count()], self._looks_of(each)) for each, marks in group.marks.items())
            akin = _places(marks[0] for marks in group.marks.values())
            self._places[group] = dict(zip(group.members, zip(alike, akin, strict=True), strict=True))
        return self._places[group]

    def _looks_of(self, element: Element) -> tuple[str, ...]:
        if element not in self._looks:
            text = [self._text(each) for each in walk(element.node)] if element.node else []
            heads, contents = self._surroundings[element.key]
            self._looks[element] = digest([each for each in text if each]), heads, contents
        return self._looks[element]

    @cached_property
    def _surroundings(self) -> Mapping[int | str, tuple[str, str]]:
        survey, at_top = self._survey, (digest("heads"), digest("contents"))
        found = defaultdict[int | str, tuple[str, str]](lambda: at_top)
        for node in (each for root in survey.roots for each in walk(root)):
            for at, child in enumerate(children(node)):
                heads, contents = found[node.id]
                if isinstance(node, Loop | While | If):
                    heads = digest((heads, self._text(node), at))
                    if body := survey.elements.get(child.id):
                        arrays = [sorted(map(self._unnumbered, names)) for names in survey.accesses(body)]
                        contents = digest((contents, body.shape, arrays))
                found[child.id] = heads, contents
        return found

    def _text(self, node: Node) -> str:
        return self._unnumbered(
            "; ".join([*([node.var] if isinstance(node, Loop) else ()), *map(spell, expressions(node))])
        )

    def _unnumbered(self, text: str) -> str:
        """Another export may hand on the numbers of temporaries."""
        return _NUMBERED.sub(lambda name: name[0] if name[0] in self._survey.arguments else name[1], text)


@lru_cache(maxsize=4)
def ties_in(survey: Survey) -> Ties:
    return Ties(survey)


def _places(kinds: Iterable[Hashable]) -> list[str]:
    """For each, its kind, and which of how many of that kind it is."""
    seen, numbered = Counter[Hashable](), []
    for kind in kinds:
        seen[kind] += 1
        numbered.append((kind, seen[kind]))
    return [digest((kind, nth, seen[kind])) for kind, nth in numbered]
