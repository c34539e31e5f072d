"""The versions that a program has been through in the editor."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cache, partial
from itertools import takewhile, zip_longest
from typing import Any, Literal

from sdfgtool.editor.edits import Renaming
from sdfgtool.errors import BadArgument
from sdfgtool.formats.native import Positions
from sdfgtool.ir.nodes import Program
from sdfgtool.transforms.history import history_of, moved_in_history, resolved_steps
from sdfgtool.transforms.shorthand import spell_shorthand
from sdfgtool.transforms.targets.recording import recipe_of

Kind = Literal["start", "steps", "edit", "move"]


@dataclass(frozen=True, eq=False)
class Version:
    """One that only the file's history knows is replayed when its `program` is first asked for."""

    label: str
    kind: Kind
    program: Callable[[], Program]
    positions: Positions
    steps: tuple[Mapping[str, Any], ...] = ()
    renamed: Renaming | None = None


class Timeline:
    def __init__(self, program: Program, positions: Positions) -> None:
        past = history_of(program)
        self.at = len(past.steps)

        def replayed(count: int) -> Callable[[], Program]:
            return cache(partial(moved_in_history, program, count - self.at)) if count != self.at else lambda: program

        self.versions = [Version("start", "start", replayed(0), positions)]
        for count, (step, resolved) in enumerate(zip((*past.steps, *past.undone), resolved_steps(past), strict=True)):
            self.versions.append(Version(spell_shorthand(resolved), "steps", replayed(count + 1), positions, (step,)))

    @property
    def current(self) -> Version:
        return self.versions[self.at]

    @property
    def program(self) -> Program:
        return self.current.program()

    def add_steps(self, program: Program, label: str = "") -> None:
        steps = history_of(program).steps[len(history_of(self.program).steps) :]
        label = label or "; ".join(map(spell_shorthand, steps))
        self._add(Version(label, "steps", lambda: program, self.current.positions, steps))

    def add_edit(self, program: Program, label: str, renamed: Renaming | None = None) -> None:
        """No step leads to an edited program, so the history that its file will hold starts anew."""
        assert not program.history
        self._add(Version(label, "edit", lambda: program, self.current.positions, renamed=renamed))

    def add_move(self, positions: Positions, label: str) -> None:
        self._add(Version(label, "move", self.current.program, positions))

    def _add(self, version: Version) -> None:
        self.versions[self.at + 1 :] = [version]
        self.at += 1

    def jump(self, to: int) -> None:
        if not 0 <= to < len(self.versions):
            raise BadArgument(f"there is no version {to}")
        self.versions[to].program()  # Raises if the file's history does not replay.
        self.at = to

    def original(self) -> int:
        """The earliest version that steps alone have made the present one from."""
        return max(at for at, version in enumerate(self.versions[: self.at + 1]) if version.kind in ("start", "edit"))

    def stops(self, first: int, last: int) -> list[tuple[Program, str]]:
        """Those two versions, and the ones on either side of each edit between them, with the label of that edit."""
        edits = [at for at in range(first + 1, last + 1) if self.versions[at].kind == "edit"]
        chosen = sorted({first, last, *edits, *(at - 1 for at in edits)})
        return [(self.versions[at].program(), self.versions[at].label * (at in edits)) for at in chosen]

    def recipe(self) -> list[Mapping[str, Any]]:
        """The steps up to the present version, without the edits between them."""
        steps: list[Mapping[str, Any]] = []
        for version, following in zip_longest(self.versions[: self.at + 1], self.versions[1 : self.at + 1]):
            if not following or following.kind == "edit":
                steps += recipe_of(version.program(), len(steps))
        return steps

    def stored(self) -> Program:
        """The program with the steps that could be redone, as a native file keeps them."""
        ahead = takewhile(lambda version: version.kind != "edit", self.versions[self.at + 1 :])
        undone = tuple(step for version in ahead for step in version.steps)
        if not undone and not self.program.history:
            return self.program
        return replace(self.program, history=replace(history_of(self.program), undone=undone))
