"""Applies a recipe's steps in order, validating what each has changed, and the whole program at the end."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, fields
from functools import cached_property
from typing import Any, cast

from sdfgtool.analysis.validation import validate
from sdfgtool.errors import InvalidRecipe, Refused, SdfgError
from sdfgtool.ir.difference import changed_part
from sdfgtool.ir.nodes import Loop, Node, Program, While
from sdfgtool.ir.tree import describe, path_to
from sdfgtool.transforms.loops.legality import demote_conflicting_maps
from sdfgtool.transforms.recipe import Request
from sdfgtool.transforms.roles import ByContainer, ById, ByResult, ByVariable, Element, Role, Selection, element
from sdfgtool.transforms.step import AccessNode, Context, Step, recorded, refusing_when_stuck
from sdfgtool.transforms.targets.finding import Finder
from sdfgtool.transforms.targets.matching import TargetLost
from sdfgtool.transforms.targets.results import Repeats
from sdfgtool.transforms.targets.traces import TracedStep, traced

Results = Mapping[str, int | list[int]]
Stages = list[tuple[str, Program]]
_MOST_STAGES = 32  # That are kept unasked. Each takes memory in proportion to the program's length.


@dataclass
class Replay:
    """`remarks` tell what was skipped or left alone, and why. `stages` has the program after each step that applied."""

    program: Program
    remarks: list[str] = field(default_factory=list)
    find_stages: Callable[[], Stages] = field(default=list, compare=False, repr=False)

    @cached_property
    def stages(self) -> Stages:
        return self.find_stages()


@dataclass(frozen=True)
class _Made:
    """What a step with an alias made: one entry for each time it applied. `is_selection` if that may be any number."""

    results: list[Results]
    is_selection: bool

    def ids(self, result: str) -> list[int]:
        found = (results.get(result, []) for results in self.results)
        return [each for ids in found for each in (ids if isinstance(ids, list) else [ids])]


def replay(
    program: Program,
    requests: Sequence[Request],
    skip_inapplicable: bool = False,
    after_each: Callable[[Request, Program], None] | None = None,
) -> Replay:
    if problems := [
        f"{each.place}: {problem}" for at, each in enumerate(requests) for problem in _id_problems(each, program, at)
    ]:
        raise InvalidRecipe("\n".join(problems))
    if not requests:
        return Replay(program)
    replayer, done = _Replayer(program, requests, skip_inapplicable, _MOST_STAGES), list[Request]()

    def stages() -> Stages:
        if replayer.has_all_stages:
            return replayer.stages
        again = _Replayer(program, requests, skip_inapplicable, len(done))
        for request in done:
            again.run(request)
        return again.stages

    def blame_invalid_stage() -> None:
        if replayer.stages and validate(replayer.stages[-1][1], warnings=False).errors:
            for place, stage in stages():
                if errors := validate(stage, warnings=False).errors:
                    raise SdfgError(f"{place}: it would leave the program invalid: {errors[0]}")

    for request in requests:
        try:
            replayer.run(request)
        except SdfgError as error:
            error.args = (f"{request.place}: {error}",)
            blame_invalid_stage()
            raise
        done.append(request)
        if after_each:
            after_each(request, replayer.context.program)
    blame_invalid_stage()
    return Replay(replayer.program() if replayer.recorded else program, replayer.remarks, stages)


def _id_problems(request: Request, program: Program, position: int) -> Iterator[str]:
    """Ids are never used twice, so one that was handed out before the recipe can be checked before any step runs."""
    for role_field in request.description.roles:
        role = request.roles.get(role_field.name)
        if not isinstance(role, ById) or str(role.element_id) in request.legend:
            continue
        if position and any(isinstance(each, While) for each in path_to(program.body, role.element_id)[-1:]):
            continue  # Simplify may make a counted loop of it, with this id.
        if position == 0 or program.last_private_id <= role.element_id <= program.last_id:
            try:
                element(program, role.element_id, role_field.kind)
            except InvalidRecipe as error:
                yield str(error)


def _recordings(requests: Sequence[Request]) -> list[list[Request]]:
    """Only its first step with targets says that a recording starts, so the steps before that one join it."""
    found: list[list[Request]] = []
    has_targets = True
    for request in requests:
        if not found or (request.starts and has_targets):
            found.append([])
            has_targets = False
        found[-1].append(request)
        has_targets |= bool(request.legend)
    return found


class _Replayer:
    def __init__(self, origin: Program, requests: Sequence[Request], skip_inapplicable: bool, most_stages: int) -> None:
        self.origin, self.context, self.skip_inapplicable = origin, Context(origin), skip_inapplicable
        self.remarks: list[str] = []
        self.stages: Stages = []
        self.most_stages, self.has_all_stages = most_stages, True
        self.recorded: list[TracedStep] = []
        self.finder = Finder(self.remarks)
        self.made: dict[str, _Made] = {}
        self.has_checked_maps = False
        self.recordings = {id(each[0]): each for each in _recordings(requests)}
        self.repeats = Repeats(origin, ())

    def program(self) -> Program:
        """As it is now, with the steps so far in its history."""
        return recorded(self.origin, self.recorded, self.context.program)

    def run(self, request: Request) -> None:
        if recording := self.recordings.get(id(request)):
            self.repeats = Repeats(self.context.program, recording)
        if request.description.step.TRUSTS_MAPS and not self.has_checked_maps:
            self.context, notes = demote_conflicting_maps(self.context)
            self.remarks += [f"warning: {note}" for note in notes]
            self.has_checked_maps = True
        if request.starts:
            self.finder = Finder(self.remarks)
        count = len(self.recorded)
        try:
            self.run_once(request)
        except TargetLost as lost:
            if not self.skip_inapplicable:
                raise
            self.remarks.append(f"{request.place}: skipped: {lost}")
            self.made |= {request.alias: _Made([], False)} if request.alias else {}
        if request.alias:
            self.finder.made[request.alias] = request.place, self.recorded[-1].made if self.recorded[count:] else None

    def run_once(self, request: Request) -> None:
        """A step that is applied twice is still legal, so nothing else would stop it."""
        program = self.context.program
        try:
            restated = self.finder.restated(request, program) if request.legend else request
            if not self.repeats.has_had(request, restated, program):
                self.run_found(restated)
                return
        except Refused as refusal:
            if self.repeats.may_have_had(request):
                refusal.args = (f"{refusal}\nthe program seems to have had this step already{self.where_to_start}",)
            raise
        raise TargetLost(f"the program has had this step already{self.where_to_start}")

    @property
    def where_to_start(self) -> str:
        origin = ", which `sdfgtool history --origin` writes" * bool(self.origin.history)
        return f"; the recipe starts from the program before that{origin}" * (not self.skip_inapplicable)

    def run_found(self, request: Request) -> None:
        before = self.context.program
        first = next(iter(request.roles.values()), ById(self.context.program.body.id))
        is_selection = isinstance(first, Selection) or (
            isinstance(first, ByResult) and self.made[first.step].is_selection
        )
        matches, results = self.candidates(first, self.context.program.body), []
        if not matches and isinstance(first, Selection):
            self.remarks.append(f"warning: {request.place}: nothing matches")
        elif not matches and not is_selection:
            self.remarks.append(f"{request.place}: skipped, like the step whose result it names")
        for position, element_id in enumerate(matches):
            try:
                results.append(self.apply(request, self.elements(request, element_id, position, is_selection)))
            except Refused as refusal:
                if not is_selection and not self.skip_inapplicable:
                    raise
                self.remarks.append(f"{request.place}: {'skipped: ' * (not is_selection)}{refusal}")
        if request.alias:
            has_lists = any(isinstance(ids, list) for each in results for ids in each.values())
            self.made[request.alias] = _Made(results, is_selection or has_lists)
        if results:
            program = self.program()
            is_suspect = validate(changed_part(program, before), warnings=False).errors
            if is_suspect and (errors := validate(program, warnings=False).errors):
                raise SdfgError(f"it would leave the program invalid: {errors[0]}")
            if len(self.stages) == self.most_stages:
                self.stages, self.has_all_stages = [], False
            self.stages.append((request.place, program))

    def candidates(self, role: Role, root: Node) -> list[int]:
        match role:
            case ById(element_id):
                return [element_id]
            case ByVariable():
                return [role.find(root)]
            case Selection():
                return role.find(root)
            case ByResult(step, result):
                return self.made[step].ids(result)
            case ByContainer(name):
                raise InvalidRecipe(f"the container {name} cannot take this role")

    def elements(self, request: Request, first_id: int, position: int, is_selection: bool) -> dict[str, Element]:
        """Under a selection, the later roles are looked for inside the match, and a miss only skips that match."""
        program, kinds = self.context.program, {each.name: each.kind for each in request.description.roles}
        found: dict[str, Element] = {}
        root: Node = program.body
        for name, role in request.roles.items():
            try:
                if isinstance(role, ByContainer) and kinds[name] is AccessNode:
                    found[name] = role.find(program)
                    continue
                ids = self.candidates(role, root) if found else [first_id]
                ids = ids[position : position + 1] if found and isinstance(role, ByResult) and len(ids) > 1 else ids
                if len(ids) != 1:
                    raise InvalidRecipe(f"{len(ids)} elements match the role of the {name}")
                found[name] = element(program, ids[0], kinds[name])
            except InvalidRecipe as error:
                if is_selection:
                    raise Refused(f"left element {first_id} alone: {error}") from None
                raise
            if len(found) == 1 and is_selection and isinstance(match := found[name], Loop):
                root = match.body
        return found

    def apply(self, request: Request, elements: Mapping[str, Element]) -> Results:
        step = request.description.step(**elements, **request.parameters)
        try:
            with refusing_when_stuck():
                outcome = step.apply(self.context)
        except Refused as refusal:
            raise Refused(f"refused {subject_of(step)}: {refusal}") from None
        before, self.context = self.context.program, outcome.context
        self.remarks += [f"{request.place}: {note}" for note in outcome.notes]
        self.recorded.append(traced(request.description, step, before, self.context.program, self.recorded))
        return {**outcome.results, **outcome.selections}


def subject_of(step: Step) -> str:
    """The element in the step's first role, as messages name it."""
    subject = subject_node(step)
    return describe(subject) + f" at {subject.source}" * bool(subject.source) if subject else "the program"


def subject_node(step: Step) -> Node | None:
    """None for a step that has no roles."""
    values = (getattr(step, each.name) for each in fields(cast(Any, step)))
    return next((value for value in values if isinstance(value, Node)), None)
