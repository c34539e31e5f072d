"""Runs the optimizer with some of its decisions overruled, and lists the alternatives to those that it has taken."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import fields, replace
from typing import Any, NamedTuple, cast

from sdfgtool.ir.nodes import Node, Program
from sdfgtool.ir.tree import describe, ids_in, written
from sdfgtool.ir.typecheck import Containers
from sdfgtool.optimize.target import Choices, Steering
from sdfgtool.transforms.catalog import describe_step
from sdfgtool.transforms.recipe import step_as_json
from sdfgtool.transforms.replayer import subject_node
from sdfgtool.transforms.step import Step
from sdfgtool.tuning.keys import nest_key
from sdfgtool.tuning.knobs import Change, Knob, Setting

_SIZES = {
    "BlockColumns": ("size",),
    "DelayUpdate": ("size",),
    "FuseEpilogue": ("rows",),
    "FusePipeline": ("strips",),
    "PackProducts": ("rows",),
    "TilePipeline": ("steps", "strips"),
}
_FACTORS = {2: 0.7, 1 / 2: 0.7, 3 / 2: 0.3, 2 / 3: 0.3, 4: 0.25, 1 / 4: 0.25}
# The steps that may be left out, each with the priority of that.
_OPTIONAL = {
    "FuseEpilogue": 0.4,
    "LoopsToBLAS": 0.3,
    "PackProducts": 0.2,
    "PermuteLayout": 0.3,
    "PadArray": 0.2,
    "LoopInterchange": 0.1,
    "MapFusion": 0.2,
    "OTFMapFusion": 0.04,
    "SplitAtWrap": 0.05,
    "SplitInterior": 0.05,
    "UnrollTransform": 0.1,
    "VectorLanes": 0.1,
}
_FOR_ORDERS = {
    "row_bytes": (4608, 2304, 18432),
    "tile": (32, 48, 192, 16),
    "copies": (8, 6, 4),
    "time_tile": (4, 16, 32),
}
_FOR_CPUS = {"model": (0,), "blas": (0,), "panels": (0,)}
_FOR_GPUS = {"teams": (0,), "shared_tile": (16, 64, 0), "recomputing": (0, 200)}


class Alternative(NamedTuple):
    """`ids` and `arrays` are the elements that the decision was about, and what those write.

    For a contest, `seconds` are the model's for what was at stake.
    """

    change: Change
    ids: frozenset[int]
    arrays: frozenset[str]
    seconds: float = 0


def _about(subject: Node | None, containers: Containers, changes: Iterable[Change]) -> list[Alternative]:
    arrays = frozenset(name for name in (written(subject) if subject else ()) if containers[name].shape)
    return [Alternative(each, ids_in(subject) if subject else frozenset(), arrays) for each in changes]


class Overruling(Steering):
    def __init__(self, setting: Setting) -> None:
        self.values = dict(setting)
        self._steps_concerned = {knob.name.partition(".")[0] for knob in self.values}
        self._steps: list[tuple[Step, Containers]] = []
        self._contests: list[Alternative] = []

    def step(self, step: Step, program: Program) -> Step | None:
        if (name := type(step).__name__) in self._steps_concerned:
            where = _key(subject_node(step), program.containers)
            if name in _OPTIONAL and Knob("skip", where, name) in self.values:
                return None
            knobs = {size: Knob("parameter", where, f"{name}.{size}") for size in _SIZES.get(name, ())}
            sizes = {size: self.values[knob] for size, knob in knobs.items() if knob in self.values}
            step = replace(cast(Any, step), **sizes)
        if name in _OPTIONAL or name in _SIZES or name == "AffineSchedule":
            self._steps.append((step, program.containers))
        return step

    def winner(self, subject: Node | None, program: Program, seconds: Mapping[str, float], winner: str) -> str:
        rivals = list(seconds)
        knob = Knob("contest", _key(subject, program.containers), re.sub(r"(?<=loop )\S+|\d+", "#", "|".join(rivals)))
        if (place := self.values.get(knob, len(rivals))) < len(rivals) and rivals[place] != winner:
            winner, self.overruled = rivals[place], self.overruled + 1
        present, changes = ((knob, rivals.index(winner)),), []
        for place, name in enumerate(rivals):
            text, priority = name if place else f"without {winner}", min(seconds[winner] / seconds[name], 1) ** 2
            changes += [Change(text, ((knob, place),), priority, present)] * (name != winner)
        about = _about(subject, program.containers, changes)
        self._contests += [each._replace(seconds=seconds[winner]) for each in about]
        return winner

    def choices(self, nest: Node, program: Program, choices: Choices) -> Choices:
        return self.chosen(choices, nest_key(nest, program.containers))

    def chosen(self, choices: Choices, where: str = "") -> Choices:
        knobs = {each.name: Knob("choice", where, each.name) for each in fields(choices)}
        values: dict[str, Any] = {name: self.values[knob] for name, knob in knobs.items() if knob in self.values}
        return replace(choices, **values)

    def alternatives(self, result: Program, is_gpu: bool) -> list[Alternative]:
        """To each contest, and to each step that has stayed in the result."""
        history = result.history.steps if result.history else ()
        found, stayed = [*self._contests], {repr(each) for each in history}
        for step, containers in self._steps:
            if repr(step_as_json(describe_step(type(step).__name__), step)) in stayed:
                subject = subject_node(step)
                found += _about(subject, containers, _instead_of(step, _key(subject, containers)))
        whole = _choices(_FOR_GPUS if is_gpu else _FOR_CPUS, "", priority=0.05)
        return [*found, *_about(None, result.containers, whole)]


def _instead_of(step: Step, where: str) -> Iterator[Change]:
    name, subject = type(step).__name__, subject_node(step)
    if name in _OPTIONAL:
        text = f"without {name}" + (f" on {describe(subject)}" if subject else "")
        yield Change(text, ((Knob("skip", where, name), 1),), _OPTIONAL[name])
    for size in _SIZES.get(name, ()):
        for factor, priority in _FACTORS.items():
            if value := round(getattr(step, size) * factor):
                yield Change(f"{name} {size}={value}", ((Knob("parameter", where, f"{name}.{size}"), value),), priority)
    if name == "AffineSchedule":
        yield from _choices(_FOR_ORDERS, where, priority=0.7)


def _choices(table: Mapping[str, tuple[int, ...]], where: str, priority: float) -> Iterator[Change]:
    for name, values in table.items():
        for rank, value in enumerate(values):
            yield Change(f"{name}={value}", ((Knob("choice", where, name), value),), priority * 0.7**rank)


def _key(subject: Node | None, containers: Containers) -> str:
    return nest_key(subject, containers) if subject else ""
