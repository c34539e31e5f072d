"""One program under edit, and the commands that the page sends."""

from __future__ import annotations

import threading
from collections.abc import Callable
from dataclasses import replace
from functools import cached_property
from itertools import count
from pathlib import Path
from typing import Any

from sdfgtool.analysis.validation import validate
from sdfgtool.editor import steps
from sdfgtool.editor.counts import costs_of
from sdfgtool.editor.debugging import Debugging
from sdfgtool.editor.description import describe
from sdfgtool.editor.edits import Edit, Renaming, unproven
from sdfgtool.editor.generated import code_of
from sdfgtool.editor.properties import choices
from sdfgtool.editor.recovery import Recovery
from sdfgtool.editor.retyping import retyped
from sdfgtool.editor.runs import Runs, lost_results
from sdfgtool.editor.storage import Storage, read_for_editing
from sdfgtool.editor.timeline import Timeline, Version
from sdfgtool.editor.versions import Comparer
from sdfgtool.errors import BadArgument, InvalidProgram, SdfgError
from sdfgtool.formats import files, native
from sdfgtool.formats.document import Json
from sdfgtool.ir.nodes import Program
from sdfgtool.runtime.arguments import Signature
from sdfgtool.transforms.offers import Candidates
from sdfgtool.transforms.targets.recording import recipe_text

Answer = dict[str, Any]
RECIPE = "recipe"
_FARTHEST = 10**6  # That an element can be moved, in pixels.


class OutOfDate(SdfgError):
    """Another tab has changed the program, so what this one sent may mean something else by now."""


class _Examined:
    """A program, and what has been worked out about it. The `serial` tells the page when its own results are stale."""

    _serials = count(1)

    def __init__(self, program: Program) -> None:
        self.program, self.serial = program, next(self._serials)
        self.faults = validate(program)
        self.shown = describe(program, [*self.faults, *lost_results(program)], {}, lists_unused=True)

    def require_valid(self) -> None:
        if errors := self.faults.errors:
            raise InvalidProgram(f"the program has a fault to fix first: {errors[0].message}")

    @property
    def valid(self) -> Program:
        self.require_valid()
        return self.program

    @cached_property
    def candidates(self) -> Candidates:
        return Candidates(self.valid)


class Workspace:
    """Each command is the method of its name. They take turns, but some overtake a job, which may never end."""

    COMMANDS = (
        *("state", "costs", "code", "offers", "compare", "preview", "apply", "jump", "edit", "retype", "place"),
        *("sizes", "optimize", "run", "profile", "debug", "stop", "wait", "save", "leftovers", "recover", "discard"),
    )
    _JOBS = ("optimize", "run", "profile", "debug")
    _OVERTAKING = ("state", "save")

    def __init__(self, path: Path | None, runs: Runs) -> None:
        self.storage, self.runs = Storage(path), runs
        self.timeline = Timeline(*self.storage.open())
        self.recovery, self._recovery_problem = Recovery(self.storage), ""
        self._saved: Version | None = self.timeline.current
        self._revision, self._job = 0, ""
        self._examined = _Examined(self.timeline.program)
        self._debugging: Debugging | None = None
        self._comparer = Comparer(runs)
        self._turn = threading.Lock()
        self._lock = threading.Lock()  # For the timeline and the files. A job holds it only while it changes them.

    @property
    def is_unsaved(self) -> bool:
        return self.timeline.current is not self._saved

    def setup(self) -> Answer:
        given = (definition.partition("=") for definition in self.runs.definitions)
        arguments = {name.strip(): text.strip() for name, _, text in given}
        return {"choices": choices(), "formats": list(files.WRITERS), "arguments": arguments}

    def answer(self, command: str, request: Json) -> Answer:
        if command == "stop":
            return self.stop(request)
        if command in self._OVERTAKING:
            with self._lock:
                return self._carry_out(command, request)
        with self._turn:
            if command not in self._JOBS:
                with self._lock:
                    return self._carry_out(command, request)
            self._job = command
            try:
                return self._carry_out(command, request)
            finally:
                self._job = ""

    def _carry_out(self, command: str, request: Json) -> Answer:
        if command not in ("state", "wait", "leftovers") and request["revision"].get(int) != self._revision:
            raise OutOfDate("the program was changed in another tab; this is how it is now")
        method: Callable[[Json], Answer] = getattr(self, command)
        try:
            return method(request)
        except OSError as error:
            raise SdfgError(_told(error)) from None
        except (RecursionError, MemoryError):
            raise SdfgError("the program is nested too deeply, or too large") from None

    def state(self, _: Json | None = None) -> Answer:
        versions = [
            {"label": each.label, "kind": each.kind, "renamed": each.renamed} for each in self.timeline.versions
        ]
        file = {"name": self.storage.name, "form": self.storage.form, "folder": str(self.storage.folder)}
        return {
            "shown": self._examined.shown | {"positions": self.timeline.current.positions},
            "status": {
                "revision": self._revision,
                "serial": self._examined.serial,
                "versions": versions,
                "at": self.timeline.at,
                "file": file,
                "isUnsaved": self.is_unsaved,
                "job": self._job,
                "recoveryProblem": self._recovery_problem,
            },
        }

    def wait(self, _: Json) -> Answer:
        """The state after the present job, for a page that was loaded during it."""
        return self.state()

    def _changed(self, examined: _Examined | None = None, **more: Any) -> Answer:
        self._revision += 1
        self._keep_copy()
        if (program := self.timeline.program) is not self._examined.program:
            self._examined = examined or _Examined(program)
            self._end_debugging()
        return self.state() | more

    def _keep_copy(self) -> None:
        """Work goes on without one, and the page says so."""
        self._recovery_problem = ""
        try:
            if self.is_unsaved:
                self.recovery.keep(native.write(self.timeline.stored(), self.timeline.current.positions))
            else:
                self.recovery.clear()
        except (OSError, InvalidProgram) as error:
            self._recovery_problem = _told(error) if isinstance(error, OSError) else str(error)

    def _edited(self, program: Program, label: str, renamed: Renaming | None = None, **more: Any) -> Answer:
        """It is examined first, so that an edit which cannot even be drawn changes nothing."""
        examined = _Examined(replace(program, history=None))
        # Only the text tells 0.0 from -0.0.
        if program == self.timeline.program and examined.shown["text"] == self._examined.shown["text"]:
            return self.state()
        self.timeline.add_edit(examined.program, label, renamed)
        return self._changed(examined, **more)

    def costs(self, _: Json) -> Answer:
        return costs_of(self._examined.valid)

    def sizes(self, request: Json) -> Answer:
        return {"sizes": self.runs.sizes(self._examined.valid, _given(request))}

    def code(self, _: Json) -> Answer:
        return code_of(self._examined.valid, self.runs.backend)

    def offers(self, request: Json) -> Answer:
        ids = {each.get(int) for each in request["ids"]}
        return {"offers": steps.offers_for(self._examined.candidates, ids, request["container"].get(str, ""))}

    def preview(self, request: Json) -> Answer:
        result = steps.applied(self._examined.valid, request["step"])
        shown = describe(result.program, validate(result.program), self.timeline.current.positions)
        return {"shown": shown, "remarks": result.remarks, **steps.difference(self.timeline.program, result.program)}

    def apply(self, request: Json) -> Answer:
        result = steps.applied(self._examined.valid, request["step"])
        if result.stages:
            self.timeline.add_steps(result.program)
        return self._changed(remarks=result.remarks)

    def jump(self, request: Json) -> Answer:
        self.timeline.jump(request["to"].get(int))
        return self._changed()

    def edit(self, request: Json) -> Answer:
        if (action := request["action"].get(str)) not in Edit.ACTIONS:
            raise request["action"].fault(f"expected one of {', '.join(Edit.ACTIONS)}")
        edit = Edit(self.timeline.program)
        label = getattr(edit, action)(request)
        return self._edited(edit.result(), label, edit.renaming, made=edit.made)

    def retype(self, request: Json) -> Answer:
        if (text := request["text"].get(str)) == self._examined.shown["text"]:
            return self.state()
        program = retyped(self.timeline.program, text)
        return self._edited(replace(program, body=unproven(program.body)), "edit the text")

    def place(self, request: Json) -> Answer:
        """Without a key, all go back to where the layout puts them."""
        if not request["key"]:
            self.timeline.add_move({}, "tidy up")
            return self._changed()
        across, down = (max(-_FARTHEST, min(request[name].get(int), _FARTHEST)) for name in ("across", "down"))
        positions = {**self.timeline.current.positions, request["key"].get(str): (across, down)}
        self.timeline.add_move(positions, "drag an element")
        return self._changed()

    def optimize(self, request: Json) -> Answer:
        result = self.runs.optimize(self._examined.valid, _given(request))
        remarks = [f"{each.nest}: {'but ' * each.is_obstacle}{each.text}" for each in result.remarks]
        with self._lock:
            if result.program != self.timeline.program:
                self.timeline.add_steps(result.program, "optimize")
            return self._changed(remarks=remarks)

    def run(self, request: Json) -> Answer:
        return self.runs.run(self._examined.valid, _given(request))

    def profile(self, request: Json) -> Answer:
        return self._comparer.profile(self.timeline, self._against(request), _given(request))

    def compare(self, request: Json) -> Answer:
        sizes = self.runs.sizes(self._examined.valid, _given(request))
        return self._comparer.estimate(self.timeline, self._against(request), sizes)

    def _against(self, request: Json) -> int:
        """The version that the user has picked, or else the original."""
        self._examined.require_valid()
        return request["against"].get(int, self.timeline.original())

    def debug(self, request: Json) -> Answer:
        """`move` is start, end, look, or one of the debugger's. Each request has all breakpoints and expressions."""
        if (move := request["move"].get(str)) in ("start", "end"):
            self._end_debugging()
        if move == "end":
            return {}
        if move == "start":
            signature = Signature(program := self._examined.valid, checks_uses=False)
            self._debugging = Debugging(program, self.runs.arguments(signature, _given(request), is_debugged=True))
        if not self._debugging:
            raise BadArgument("the debugger is not running")
        breakpoints = {each["id"].get(int): each["condition"].get(str) for each in request["breakpoints"]}
        try:
            self._debugging.break_at(breakpoints)
        except BadArgument:
            if move == "start":
                self._end_debugging()
            raise
        if move not in ("start", "look") or (move == "start" and breakpoints):
            self._debugging.move("resume" if move == "start" else move)
        return self._debugging.report([each.get(str) for each in request["expressions"]])

    def _end_debugging(self) -> None:
        if self._debugging:
            self._debugging.session.close()
        self._debugging = None

    def stop(self, _: Json | None = None) -> Answer:
        self.runs.stop()
        if debugging := self._debugging:
            debugging.session.interrupt()
        return {}

    def save(self, request: Json) -> Answer:
        """Only the native format can hold a program with faults."""
        name, form, overwrites = (
            request["name"].get(str),
            request["form"].get(str),
            request["overwrites"].get(bool, False),
        )
        if form == RECIPE:
            if name and name == self.storage.name:
                raise BadArgument(f"{name} is the program's own file; give the recipe another name")
            self.storage.export(name, recipe_text(self.timeline.recipe()), overwrites)
            return self.state()
        if form != "native" and (errors := self._examined.faults.errors):
            raise InvalidProgram(f"only the native format can hold a program with a fault: {errors[0].message}")
        self.storage.save(self.timeline.stored(), self.timeline.current.positions, name, form, overwrites)
        self._saved = self.timeline.current
        self._keep_copy()
        return self.state()

    def leftovers(self, _: Json) -> Answer:
        """None is offered while there is unsaved work, whose place it would take."""
        found = [] if self.is_unsaved else self.recovery.leftovers()
        return {
            "leftovers": [
                {"key": folder.name, "name": Path(note.file).name, "time": time, "isOutdated": is_outdated}
                for folder, note, time, is_outdated in found
            ]
        }

    def recover(self, request: Json) -> Answer:
        if self.is_unsaved:
            raise BadArgument("save the present work first, since the recovered work takes its place")
        leftover = self.recovery.leftover(request["key"].get(str))
        timeline = Timeline(*read_for_editing(leftover.program.read_bytes(), str(leftover.program)))
        examined, note = _Examined(timeline.program), leftover.note
        self.storage.resume(Path(note.file) if note.file else None, note.form, note.digest)
        self.recovery.adopt(leftover)
        self.timeline, self._saved = timeline, None
        return self._changed(examined)

    def discard(self, request: Json) -> Answer:
        self.recovery.discard(self.recovery.leftover(request["key"].get(str)))
        return {}


def _told(error: OSError) -> str:
    return f"{error.filename}: {error.strerror}" if error.filename else str(error)


def _given(request: Json) -> dict[str, str]:
    return {name: text for name, entry in request["arguments"].items() if (text := entry.get(str).strip())}
