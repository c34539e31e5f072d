"""Describes an element of one program, and finds it in another, or says why that cannot be done with certainty."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from itertools import chain, islice
from operator import xor
from typing import Any, Self

from sdfgtool.errors import InvalidRecipe, Refused
from sdfgtool.ir.nodes import Loop
from sdfgtool.ir.tree import describe, every, walk
from sdfgtool.transforms.known_keys import require_known
from sdfgtool.transforms.targets.survey import (
    LASTING,
    MARK_LENGTH,
    SHAPE_LENGTH,
    Element,
    Mark,
    Survey,
    digest,
)
from sdfgtool.transforms.targets.ties import Tie, ties_in

_MOST_NAMES, _MOST_TWINS, _MOST_SHOWN = 5, 4, 3
_PLACE, _NAMES = int(Mark.POSITIONS | Mark.ORDER), int(Mark.NAMES)
_MARK = rf"[\w-]{{{MARK_LENGTH}}}"
_KEY = re.compile(
    rf"([\w-]{{{SHAPE_LENGTH}}})((?:{_MARK}){{{len(Mark)}}})\.((?:{_MARK})*)\.((?:[0-9a-f]{{2}})*)\.((?:{_MARK})*)"
    rf"(?:\.((?:{_MARK}){{2,}}))?"
)


class TargetLost(Refused):
    """A step's target is gone, or cannot be told from another element."""


@dataclass(frozen=True)
class Sketch:
    """An element as it was when it first appeared: in the program, or in what the step with the alias `maker` made.

    Transients in `writes` and `reads` stand in parentheses. The `outward_keys` were its alone. `rivals` has the
    combinations of marks that some twin shared with it, and `twins` the digests of those that were most like it.
    It has a `tie` if some twin shared all its lasting marks.
    """

    title: str
    writes: tuple[str, ...]
    reads: tuple[str, ...]
    shape: str
    marks: tuple[str, ...]
    outward_keys: tuple[str, ...]
    rivals: bytes
    twins: tuple[str, ...]
    tie: Tie | None
    maker: str | None = None

    @property
    def kind(self) -> str:
        return self.title.partition(" ")[0]

    def __str__(self) -> str:
        return _in_words(self.title, self.writes, self.reads)

    def to_json(self) -> dict[str, str]:
        parts = [(self.shape, *self.marks), self.outward_keys, (self.rivals.hex(),), self.twins]
        parts += [(self.tie.standing, self.tie.rank, *self.tie.foreign)] if self.tie else []
        entry = {"is": self.title, "writes": " ".join(self.writes), "reads": " ".join(self.reads), "from": self.maker}
        return {name: text for name, text in entry.items() if text} | {"key": ".".join(map("".join, parts))}

    @classmethod
    def from_json(cls, entry: Mapping[str, Any]) -> Self:
        require_known(entry, ("is", "writes", "reads", "from", "key"), "it has no key")
        if not all(isinstance(each, str) for each in entry.values()):
            raise InvalidRecipe("its values must be text")
        if not (key := _KEY.fullmatch(entry.get("key", ""))):
            raise InvalidRecipe("its key is damaged; remove the entry to go by the id, or record the recipe again")
        marks, outward, twins, tied = (tuple(re.findall(_MARK, key[at] or "")) for at in (2, 3, 5, 6))
        rivals, tie = bytes.fromhex(key[4]), Tie(tied[0], tied[1], tied[2:]) if tied else None
        writes, reads = (tuple(entry.get(name, "").split()) for name in ("writes", "reads"))
        return cls(entry["is"], writes, reads, key[1], marks, outward, rivals, twins, tie, entry.get("from"))


def sketch_of(element: Element, survey: Survey, maker: str | None) -> Sketch:
    shape = digest(element.shape, SHAPE_LENGTH)
    group = survey.twins(element.kind, shape)
    # Only the element itself has its place in the order.
    shared = {agreed: held for agreed, held in group.by_agreement(group.marks[element]).items() if agreed != 0xFF}
    rivals = bytes(sorted(each for each in shared if not any(each != other == each | other for other in shared)))
    nearest = sorted((each for each in shared if each & LASTING != LASTING), key=lambda each: -each.bit_count())
    twins = islice((twin for each in nearest for twin in group.among(shared[each])), _MOST_TWINS)
    digests = tuple(dict.fromkeys(_lasting_digest(group.marks[twin]) for twin in twins))
    outward = survey.outward_keys(element) if element.kind == "loop" else ()
    own = tuple(key for key in outward if len(survey.loops_by_outward_key[key]) == 1)
    marks, tie = group.marks[element], ties_in(survey).of(element, group)
    return Sketch(element.title, *_listed(element, survey), shape, marks, own, rivals, digests, tie, maker)


def same_elements(sketch: Sketch, survey: Survey) -> list[Element]:
    """Those of its shape that may be it. Each shares more with it than any twin did, and none outdoes another."""
    group = survey.twins(sketch.kind, sketch.shape)

    def beats_rivals(agreed: int) -> bool:
        return all(agreed & ~rival for rival in sketch.rivals)

    agreement = {  # There may be thousands, of which few matter.
        each: agreed
        for agreed, held in group.by_agreement(sketch.marks).items()
        if beats_rivals(agreed) or agreed & _NAMES or agreed & LASTING == LASTING
        for each in group.among(held)
    }
    if sketch.tie:
        agreement = ties_in(survey).corrected(sketch.tie, agreement, group)
    found = [
        (agreed, each)
        for each, agreed in agreement.items()
        if beats_rivals(agreed)
        if _lasting_digest(group.marks[each]) not in sketch.twins and _may_be(sketch, each, agreed, survey)
    ]
    for marks in (int(LASTING), 0xFF):
        kinds = {agreed & marks for agreed, _ in found}
        best = {each for each in kinds if not any(each != other == each | other for other in kinds)}
        found = [(agreed, each) for agreed, each in found if agreed & marks in best]
        if len(best) > 1:
            break
    picks = [each for _, each in found]
    if len(picks) != 1 or sketch.maker:
        return picks
    return [*picks, *(each for each in agreement if _contests(each, picks[0], agreement, survey))]


def edited_loop(sketch: Sketch, survey: Survey) -> Element | None:
    """The loop whose body has changed, if it was and is the only one over its variable that writes such arrays."""
    for key in sketch.outward_keys:
        if len(loops := survey.loops_by_outward_key.get(key, [])) == 1:
            writes, reads = survey.accesses(loops[0])
            written, read = ({name.strip("()") for name in names} for names in (sketch.writes, sketch.reads))
            kept = (name for name in writes if name in written and (name in survey.arguments or _is_chosen(name)))
            if any(kept) and (not read or read.intersection(reads)):
                return loops[0]
    return None


def lost(sketch: Sketch, survey: Survey, candidates: list[Element]) -> str:
    """Why no one element is it, and which are nearest."""
    group = survey.twins(sketch.kind, sketch.shape)
    if not candidates and any(rival & LASTING == LASTING for rival in sketch.rivals):
        alike = (each for each in group.members if _lasting_digest(group.marks[each]) == _lasting_digest(sketch.marks))
        if candidates := list(alike):
            return f"is ambiguous, since its twins have changed or moved: {_shown(candidates, survey)}"
    if candidates:
        return f"is ambiguous: it may be {_shown(candidates, survey)}"

    def likeness(each: Element) -> tuple[int, bool]:
        writes, reads = _listed(each, survey)
        shared = 2 * len({*writes} & {*sketch.writes}) + len({*reads} & {*sketch.reads})
        return shared + 2 * (each in group.marks), each.title == sketch.title

    nearest = max((each for each in survey.elements.values() if each.kind == sketch.kind), key=likeness, default=None)
    return f"is gone; the nearest is {shown(nearest, survey)}" if nearest else f"is gone, and no {sketch.kind} is left"


def shown(element: Element, survey: Survey) -> str:
    if not (node := element.node):
        return f"{element.kind} {element.key}"
    source = next((each.source for each in walk(node) if each.source), None)
    return _in_words(describe(node) + f" at {source}" * bool(source), *_listed(element, survey))


def _shown(elements: list[Element], survey: Survey) -> str:
    more = len(elements) - _MOST_SHOWN
    return ", or ".join([*(shown(each, survey) for each in elements[:_MOST_SHOWN]), *[f"{more} more"] * (more > 0)])


def _in_words(title: str, writes: Iterable[str], reads: Iterable[str]) -> str:
    lists = (("writes", writes), ("reads", reads))
    said = [f"{verb} {', '.join(name.strip('()') for name in names)}" for verb, names in lists if names]
    return title + f" that {' and '.join(said)}" * bool(said)


def _listed(element: Element, survey: Survey) -> tuple[tuple[str, ...], tuple[str, ...]]:
    writes, reads = (
        tuple(name if name in survey.arguments else f"({name})" for name in names[:_MOST_NAMES])
        for names in survey.accesses(element)
    )
    return writes if element.node else (), reads


def _lasting_digest(marks: tuple[str, ...]) -> str:
    return digest(marks[: LASTING.bit_count()])


def _is_chosen(name: str) -> bool:
    """A numbered name may have gone to another temporary."""
    return not name.rstrip(")")[-1:].isdigit()


def _contests(other: Element, pick: Element, agreement: Mapping[Element, int], survey: Survey) -> bool:
    """Whether names and flow contradict each other, as when two arrays or their uses have been swapped."""
    only = agreement[other] & ~agreement[pick]
    if only & _PLACE == _PLACE:
        return True
    if not only & _NAMES:
        return False
    names = ({*chain(*survey.accesses(each))} if each.node else {str(each.key)} for each in (other, pick))
    return all(name in survey.arguments or _is_chosen(name) for name in xor(*names))


def _may_be(sketch: Sketch, element: Element, agreed: int, survey: Survey) -> bool:
    """Its shape does not suffice: a like nest may have been written for other arrays."""
    pairs = zip((sketch.writes, sketch.reads), survey.accesses(element), strict=True)
    kept = [name in names for old, names in pairs for name in old if name in survey.arguments]
    if not all(kept):
        return False
    if sketch.maker:
        return True
    if not agreed & Mark.DETAIL and _is_interchanged(sketch, element):
        return False
    if not agreed & (Mark.USES | Mark.POSITIONS) and _writes_elsewhere(sketch, element, survey):
        return False
    names = (*sketch.writes, *sketch.reads)
    if kept or agreed & (Mark.USES | Mark.POSITIONS) or (agreed & Mark.SOURCES and sketch.reads):
        return True
    if any(not name.startswith("(") for name in names):  # All its arguments have been renamed, or it is another.
        return bool(agreed & (Mark.DETAIL | Mark.ORDER))
    return bool(agreed & Mark.NAMES) and all(map(_is_chosen, names if element.node else (str(element.key),)))


def _writes_elsewhere(sketch: Sketch, element: Element, survey: Survey) -> bool:
    """Of one that wrote only transients: whether it writes an argument now, or leaves one of them to other code."""
    if not sketch.writes or not all(name.startswith("(") for name in sketch.writes):
        return False
    old, new = {name.strip("()") for name in sketch.writes}, set(survey.accesses(element)[0])
    return any(name in survey.arguments for name in new - old) or any(
        _is_chosen(name) and name in survey.elements for name in old - new
    )


def _is_interchanged(sketch: Sketch, element: Element) -> bool:
    if not isinstance(loop := element.node, Loop) or element.title == sketch.title:
        return False
    return sketch.title.partition(" ")[2] in (*element.around, *(each.var for each in every(Loop, loop)))
