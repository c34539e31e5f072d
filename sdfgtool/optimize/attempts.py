"""The program as the optimizer has it so far, with the steps that led there and the reasons for those that did not."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Any

from sdfgtool.analysis.validation import validate
from sdfgtool.errors import Refused, SdfgError
from sdfgtool.ir.nodes import Loop, Node, Program
from sdfgtool.ir.tree import describe, ids_in, path_to, walk
from sdfgtool.ir.typecheck import Containers
from sdfgtool.optimize.target import Steering
from sdfgtool.transforms.catalog import describe_step
from sdfgtool.transforms.loops.legality import demote_conflicting_maps
from sdfgtool.transforms.replayer import subject_node
from sdfgtool.transforms.step import Context, Outcome, Step, failure_in_words, recorded
from sdfgtool.transforms.targets.traces import traced

_EFFORT = 1_500_000  # For one candidate: the elements that its steps act on, summed over those.


@dataclass(frozen=True)
class Remark:
    """What was done in an outermost nest, or what stood in the way."""

    nest: str
    text: str
    is_obstacle: bool = False


@dataclass(frozen=True)
class State:
    context: Context
    steps: tuple[Mapping[str, Any], ...] = ()
    remarks: tuple[Remark, ...] = ()


def nest_name(nest: Node) -> str:
    source = next((each.source for each in walk(nest) if each.source), None)
    return describe(nest) + f" at {source}" * bool(source)


def first_fault(before: Program, after: Program) -> str | None:
    errors = validate(recorded(before, (), after), warnings=False).errors
    return str(errors[0]) if errors else None


@dataclass
class Attempts:
    """To take steps back, put an earlier `state` in place. `effort` is what the present candidate has left.

    `failures` are the parts of the search that broke down. They stay on record when steps are taken back.
    """

    state: State
    progress: Callable[[str], None] = lambda text: None
    effort: int = _EFFORT
    validates: bool = False  # Whether each step's result is validated, which is slow.
    steering: Steering = field(default_factory=Steering)
    refusal: str = field(default="", init=False)
    failures: list[Remark] = field(default_factory=list, init=False)

    @property
    def context(self) -> Context:
        return self.state.context

    @property
    def program(self) -> Program:
        return self.state.context.program

    @property
    def containers(self) -> Containers:
        return self.program.containers

    def loop(self, loop_id: int) -> Loop | None:
        """None if a step has removed it."""
        found = path_to(self.program.body, loop_id)[-1:]
        return next((node for node in found if isinstance(node, Loop)), None)

    def apply(self, step: Step, is_needed: bool = False) -> Outcome | None:
        """None if it is refused, with the reason in `refusal`. What `is_needed` is tried even when time is up."""
        self.effort -= len(ids_in(subject_node(step) or self.program.body))
        if self.effort < 0 and not is_needed:
            self.refusal = "too many steps were tried on it"
            return None
        if not (steered := self.steering.step(step, self.program)):
            self.refusal = "tuning found the program faster without it"
            return None
        state, step, name = self.state, steered, type(step).__name__
        self.progress(f"{len(state.steps)} steps, trying {name}")
        try:
            outcome = step.apply(self.context)
            if self.validates and (fault := first_fault(self.program, outcome.context.program)):
                raise SdfgError(f"it would leave the program invalid: {fault}")
        except Refused as refusal:
            self.refusal = str(refusal)
            return None
        except Exception as error:
            self.refusal = self._fail(name, subject_node(step), error)
            return None
        done = traced(describe_step(name), step, self.program, outcome.context.program, state.steps)
        self.state = replace(state, context=outcome.context, steps=(*state.steps, done))
        return outcome

    @contextmanager
    def trying(self, what: str, node: Node | None = None) -> Iterator[None]:
        """Around a heuristic. If it breaks down, its steps are taken back and the search goes on after it.

        It has an effort of its own, so that what one nest takes is never missing for the next.
        """
        before, effort, self.effort = self.state, self.effort, _EFFORT
        try:
            yield
        except Exception as error:
            self.state = before
            self._fail(what, node, error)
        finally:
            self.effort = effort

    def _fail(self, what: str, node: Node | None, error: Exception) -> str:
        reason = failure_in_words(error)
        self.failures.append(Remark(self.nest_of(node) if node else "the program", f"{what} failed: {reason}", True))
        return reason

    def check_maps(self) -> None:
        """As a replay does before its first step that relies on them."""
        self.state = replace(self.state, context=demote_conflicting_maps(self.context)[0])

    def nest_of(self, node: Node) -> str:
        """How remarks name the outermost loop around the element."""
        return nest_name(next((each for each in path_to(self.program.body, node.id) if isinstance(each, Loop)), node))

    def remark(self, nest: str, text: str, is_obstacle: bool = False) -> None:
        self.state = replace(self.state, remarks=(*self.state.remarks, Remark(nest, text, is_obstacle)))

    def merge_remarks(self, gone: list[str], nest: str) -> None:
        """For nests that have become part of another."""
        remarks = (replace(each, nest=nest) if each.nest in gone else each for each in self.state.remarks)
        self.state = replace(self.state, remarks=tuple(remarks))
