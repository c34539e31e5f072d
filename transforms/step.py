"""What a transformation is: a frozen dataclass whose fields are its roles and parameters, and an `apply`."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from typing import Annotated, Any, ClassVar, Self, cast, get_origin, get_type_hints

from sdfgtool.analysis.accesses import collect
from sdfgtool.analysis.dependences import Dependences
from sdfgtool.analysis.liveness import Liveness
from sdfgtool.analysis.on_demand import LivenessOnDemand
from sdfgtool.analysis.presburger import TooHard
from sdfgtool.errors import Refused, SdfgError
from sdfgtool.ir.nodes import History, Loop, Program
from sdfgtool.ir.tree import every, path_to


class Context:
    """A program and its analyses, each computed when a step first asks for it."""

    def __init__(self, program: Program) -> None:
        self.program = program

    @cached_property
    def dependences(self) -> Dependences:
        return Dependences.of(self.program)

    @cached_property
    def literal_dependences(self) -> Dependences:
        """Between the accesses as they stand, scalar temporaries included: for a step that rewrites them."""
        return Dependences(collect(self.program))

    @cached_property
    def liveness(self) -> Liveness:
        return LivenessOnDemand(self.program)

    def loop(self, loop_id: int) -> Loop:
        found = path_to(self.program.body, loop_id)[-1]
        assert isinstance(found, Loop)
        return found

    def rescheduled(self, program: Program) -> Context:
        """Keeps the analyses, for a program that differs only in the kinds and schedules of its loops."""
        other = Context(program)
        other.dependences = self.dependences.rescheduled(program)
        return other


@dataclass(frozen=True)
class Outcome:
    """Later steps can name `results`, each one element, and `selections`. `notes` say what the step left undone."""

    context: Context
    results: Mapping[str, int] = field(default_factory=dict)
    selections: Mapping[str, list[int]] = field(default_factory=dict)
    notes: tuple[str, ...] = ()


class Step(ABC):
    """A frozen dataclass. Fields that hold nodes are roles; the others are parameters, annotated with their meaning.

    The fields give the step its JSON, its `-t` syntax, its help and its schema, and the docstring its description. A
    step without roles acts on the whole program.
    """

    RESULTS: ClassVar[Mapping[str, str]] = {}
    SUGGESTED: ClassVar[Mapping[str, Any]] = {}  # The parameters with which `--list` tries the step.
    TRUSTS_MAPS: ClassVar[bool] = True  # Whether maps that provably conflict must become plain loops before the step.

    @abstractmethod
    def apply(self, context: Context) -> Outcome:
        """Raises Refused, with the reason, unless the new program is proven to give the same results."""

    @classmethod
    def candidates(cls, context: Context) -> Iterable[Self]:
        """The steps of this kind that `--list` tries: by default, one for each element that can take the first role."""
        make = cast(Callable[..., Self], cls)
        hints = get_type_hints(cls, include_extras=True)
        roles = [hints[each.name] for each in fields(cast(Any, cls)) if get_origin(hints[each.name]) is not Annotated]
        if not roles:
            return [make(**cls.SUGGESTED)]
        return [make(node, **cls.SUGGESTED) for node in every(roles[0], context.program.body)]


@dataclass(frozen=True)
class AccessNode:
    """As a role: a container's accesses inside role 0; those through one access node, if `node` is given."""

    container: str
    node: int | None = None


@contextmanager
def refusing_when_stuck() -> Iterator[None]:
    """Around a step's work: a proof that cannot be finished is a refusal."""
    try:
        yield
    except Exception as error:
        if reason := _limit_met(error):
            raise Refused(reason) from None
        raise


def failure_in_words(error: Exception) -> str:
    """For a search, which goes on even after a fault in sdfgtool or a plug-in."""
    if isinstance(error, SdfgError):
        return str(error)
    return _limit_met(error) or f"internal error ({type(error).__name__}: {error})"


def _limit_met(error: Exception) -> str | None:
    if isinstance(error, TooHard) or type(error).__module__.startswith("islpy"):  # isl may not be loaded.
        return "isl found no answer within its limits"
    return "the program is nested too deeply" if isinstance(error, RecursionError) else None


def recorded(before: Program, steps: Iterable[Mapping[str, Any]], after: Program) -> Program:
    """`after`, with the history of `before` and the steps that lead from one to the other."""
    past = before.history or History(before, ())
    return replace(after, history=History(past.origin, (*past.steps, *steps)))
