"""How one program came from another, as far as its history tells."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property

from sdfgtool.errors import SdfgError
from sdfgtool.ir.nodes import Program
from sdfgtool.transforms.catalog import BUILT_IN
from sdfgtool.transforms.graph.simplify import simplify
from sdfgtool.transforms.history import history_of, replay_history
from sdfgtool.verification.outline import key_of, outline

Stages = Sequence[tuple[str, Program]]  # Each step's name, with its result.


class Lineage:
    def __init__(self, first: Program, second: Program, stages: Stages | None = None) -> None:
        self.first, self.second, self._stages = first, second, stages

    @cached_property
    def stages(self) -> Stages:
        """From the first program on."""
        if self._stages is not None:
            return self._stages
        past, earlier = history_of(self.second), history_of(self.first)
        with suppress(SdfgError):  # A history that no longer replays tells nothing.
            if past.steps and past.origin == earlier.origin:
                stages = replay_history(past).stages
                return stages[len(earlier.steps) :] if past.steps[: len(earlier.steps)] == earlier.steps else stages
        return ()

    @cached_property
    def is_proven(self) -> bool:
        """Whether built-in steps, each of which proves itself, lead from the one to the other."""
        past, earlier = history_of(self.second), history_of(self.first)
        if not all(step.get("transformation_type") in BUILT_IN for step in past.steps) or not self.stages:
            return False
        is_unedited = self._stages is not None or not earlier.steps or replay_history(earlier).program == self.first
        last = self.stages[-1][1]
        return is_unedited and (last.body, last.containers) == (self.second.body, self.second.containers)

    @property
    def claims_steps(self) -> bool:
        """Quick, and not yet checked."""
        return bool(self._stages or history_of(self.second).steps != history_of(self.first).steps)

    @cached_property
    def simplified(self) -> tuple[Program, Program]:
        return simplify(self.first).program, simplify(self.second).program

    @cached_property
    def simplify_alike(self) -> bool:
        """Then they differ only in dead code, in temporaries and in assumptions."""
        first, second = self.simplified
        common = first.containers.keys() & second.containers.keys()
        pairs = ((first.containers[name], second.containers[name]) for name in common)
        is_declared_alike = all(replace(old, assumed=new.assumed) == new for old, new in pairs)
        return is_declared_alike and key_of(outline(first.body)) == key_of(outline(second.body))
