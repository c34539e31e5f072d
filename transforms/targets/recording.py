"""Makes a recipe of a history, with each step's targets named by structure too."""

from __future__ import annotations

import json
from collections.abc import Iterable, Iterator, Mapping
from itertools import dropwhile
from typing import Any

from sdfgtool.ir.nodes import Program
from sdfgtool.ir.tree import ids_in
from sdfgtool.transforms.history import history_of, replay_history
from sdfgtool.transforms.recipe import VERSION
from sdfgtool.transforms.targets.legend import RESULT, Entry, Place
from sdfgtool.transforms.targets.matching import sketch_of
from sdfgtool.transforms.targets.results import digest_of, digests_in
from sdfgtool.transforms.targets.survey import Survey
from sdfgtool.transforms.targets.traces import TracedStep


def recipe_of(program: Program, earlier: int = 0) -> list[dict[str, Any]]:
    """All steps from the program's origin on. `earlier` is how many will stand before them in the recipe."""
    past = history_of(program)
    if not _are_traced(past.steps):
        past = history_of(replay_history(past).program)
    recipe = [{**step} for step in past.steps]
    traces = {at: step for at, step in enumerate(past.steps) if isinstance(step, TracedStep)}
    start, base = next(((at, step.base) for at, step in traces.items() if step.base), (0, None))
    survey = Survey.of(base) if base else None
    makers: dict[int | str, int] = {}
    wanted = {key for step in traces.values() for key in step.tracked}
    results = dict(_results(traces, digests_in(past.origin) | digests_in(base))) if base else {}
    for at, step in traces.items():
        legend: dict[str, Entry] = {}
        for key in step.tracked:
            maker = makers.get(key)
            own = survey if maker is None else traces[maker].made.survey
            if own and key in own.elements:
                alias = None if maker is None else recipe[maker].setdefault("as", f"s{earlier + maker + 1}")
                legend[str(key)] = sketch_of(own.elements[key], own, alias)
        if targets := {key: entry.to_json() for key, entry in (legend | step.placed | results.get(at, {})).items()}:
            recipe[at]["targets"] = targets
        if at >= start:
            made = (*step.made.ids, *step.made.private_ids, *step.made.transients)
            makers |= dict.fromkeys(wanted.intersection(made), at)
    if first := next((step for step in recipe if "targets" in step), None):
        first["version"] = VERSION
    return [dict(sorted(step.items(), key=lambda item: item[0] == "targets")) for step in recipe]


def _results(traces: Mapping[int, TracedStep], known: set[str]) -> Iterator[tuple[int, dict[str, Entry]]]:
    """The nests by which each step can be told, since the program had none like them before.

    A step without targets may be repeated, so it counts only where it changes what such a step has left.
    """
    marked: set[int] = set()
    for at, step in traces.items():
        new = {digest: nest for nest in step.nests if (digest := digest_of(nest, step.arrays)) not in known}
        known.update(new)
        if own := [digest for digest, nest in new.items() if step.tracked or not marked.isdisjoint(ids_in(nest))]:
            marked.update(*(ids_in(new[digest]) for digest in own))
            yield at, {RESULT: Place("leaves", " ".join(own))}


def _are_traced(steps: Iterable[Mapping[str, Any]]) -> bool:
    """Those from a file are not. That does not matter for the first ones, as long as they name nothing."""
    rest = dropwhile(lambda step: not step.get("subgraph") and not step.get("parameters"), steps)
    return all(isinstance(step, TracedStep) for step in rest)


def recipe_text(steps: Iterable[Mapping[str, Any]]) -> bytes:
    """JSON with a line for each step, and one more for each of its targets."""
    texts = []
    for step in steps:
        text = _line({key: value for key, value in step.items() if key != "targets"})
        if targets := [f"    {_line(key)}: {_line(entry)}" for key, entry in step.get("targets", {}).items()]:
            text = text[:-1] + ', "targets": {\n' + ",\n".join(targets) + "}}"
        texts.append(f"\n  {text}")
    return ("[" + ",".join(texts) + "\n" * bool(texts) + "]\n").encode()


def _line(value: object) -> str:
    return json.dumps(value, ensure_ascii=False)
