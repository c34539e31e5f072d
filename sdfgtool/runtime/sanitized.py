"""Calls a sanitized library. A sanitizer must be in a process from its start, so the calls go to one of their own."""

from __future__ import annotations

import ctypes
import os
import re
import signal
import subprocess
import sys
import tempfile
import time
import weakref
from collections.abc import Mapping
from functools import partial
from multiprocessing import Pipe
from multiprocessing.connection import Connection
from pathlib import Path
from threading import Lock, Thread
from typing import Any

import numpy as np

from sdfgtool.errors import MissingFromMachine, RunFailed, SdfgError
from sdfgtool.ir.nodes import Program
from sdfgtool.runtime.arguments import Array, Signature
from sdfgtool.runtime.executable import Call, native_launcher
from sdfgtool.runtime.folder import Manifest, read_folder
from sdfgtool.runtime.isolation import obituary
from sdfgtool.runtime.timing import own_copy

_RED_ZONE = 2048  # The guarded bytes beside each allocation: the most that the sanitizer has.
# Python leaks by design.
_OPTIONS = {
    "ASAN_OPTIONS": f"detect_leaks=0:allocator_may_return_null=1:redzone={_RED_ZONE}:color=never",
    "UBSAN_OPTIONS": "print_stacktrace=1:color=never",
}
_LISTED = re.compile(r"(\w+\.sdfg\.py):(\d+)")
_Extents = dict[str, tuple[int, int]]  # The first address of each array, and the one after its last.


class SanitizedProcess:
    """It lasts from call to call, so persistent arrays keep their content, and starts anew after a fault."""

    def __init__(self, folder: Path, manifest: Manifest, program: Program) -> None:
        if not Path(manifest.preload).is_file():
            raise MissingFromMachine(f"{folder} is sanitized and needs {manifest.preload}; build it again here")
        self.folder, self.preload, self.signature = folder.absolute(), manifest.preload, Signature(program)
        self._forget_process()

    def _forget_process(self) -> None:
        self.owner, self.turn = os.getpid(), Lock()
        self.process: subprocess.Popen[bytes] | None = None

    def launch(self, arguments: Mapping[str, Any]) -> Call:
        return partial(self._call, arguments)

    def _start(self) -> subprocess.Popen[bytes]:
        self.connection, theirs = Pipe()
        self.errors = tempfile.TemporaryFile()  # noqa: SIM115
        options = {name: f"{ours}:{os.environ.get(name, '')}" for name, ours in _OPTIONS.items()}
        words = theirs.fileno(), self.folder, sys.getrecursionlimit(), os.getpid()
        with theirs:
            process = subprocess.Popen(
                [sys.executable, "-P", "-m", __name__, *map(str, words)],
                env={**os.environ, **options, "LD_PRELOAD": f"{self.preload} {os.environ.get('LD_PRELOAD', '')}"},
                pass_fds=[theirs.fileno()],
                stdin=subprocess.DEVNULL,
                stderr=self.errors,
            )
        weakref.finalize(self, _end, process, self.errors)
        return process

    def _call(self, arguments: Mapping[str, Any]) -> None:
        arrays = {name: arguments[name] for name in self.signature.arrays}
        extents: _Extents = {}
        if self.owner != os.getpid():  # Forked children would read each other's answers.
            self._forget_process()
        with self.turn:
            self.process = process = self.process or self._start()
            try:
                self.connection.send((dict(arguments), {name: array.strides for name, array in arrays.items()}))
                extents = self.connection.recv()
                answer: dict[str, Array] | SdfgError = self.connection.recv()
            except (EOFError, OSError):
                self.process, status = None, process.wait()
                raise RunFailed(self._finding(self._printed(), extents) or obituary(status)) from None
            except KeyboardInterrupt:  # Its answer would pass for that of the next call.
                self.process = None
                process.kill()
                raise
            sys.stderr.write(self._printed())
        if isinstance(answer, SdfgError):
            raise answer
        for name, result in answer.items():
            arrays[name][...] = result

    def _printed(self) -> str:
        self.errors.seek(0)
        text = self.errors.read().decode(errors="replace")
        self.errors.seek(0)
        self.errors.truncate()
        return text

    def _finding(self, report: str, extents: _Extents) -> str:
        """The fault and its element, then the sanitizer's own words without the frames of Python."""
        if found := re.search(r"runtime error: (.*)", report):
            fault = found[1]
        elif found := re.search(r"AddressSanitizer: ([\w-]+)(?: on (?:unknown )?address (0x\w+))?", report):
            access = re.search(r"\b(READ|WRITE)\b", report)
            fault = f"{found[1]}{f' in a {access[1].lower()}' if access else ''}"
            fault += self._beside_array(int(found[2], 16), extents) if found[2] else ""
        else:
            return report.strip()
        lines = [f"{self.signature.program.name} failed: {fault}"]
        if (place := _LISTED.search(report)) and (listing := self.folder / place[1]).is_file():
            shown = listing.read_text(errors="replace").split("\n")[int(place[2]) - 1 :][:1]
            lines.append(f"at {place[0]}: {''.join(shown).strip()}")
        said = re.split(r"\n\n|\nSUMMARY", report[report.rfind("\n", 0, found.start()) + 1 :])[0].splitlines()
        last = max((at for at, line in enumerate(said) if _LISTED.search(line)), default=4)
        return "\n".join([*lines, "", *said[: last + 1]])

    def _beside_array(self, address: int, extents: _Extents) -> str:
        distances = {name: max(start - address, address - end) for name, (start, end) in extents.items()}
        if not distances or distances[name := min(distances, key=distances.__getitem__)] >= _RED_ZONE // 2:
            return ""
        (start, end), size = extents[name], self.signature.arrays[name].dtype.size
        return f" of element {(address - start) // size} of {name}, which has {(end - start) // size}"


def _end(process: subprocess.Popen[bytes], errors: Any) -> None:
    process.kill()
    process.wait()
    errors.close()


def _serve(connection: Connection, folder: Path) -> None:
    manifest, program = read_folder(folder)
    launcher = native_launcher(program, folder / manifest.library, manifest.entry, manifest.packages)
    written = Signature(program).written
    while True:
        arguments, strides = connection.recv()
        arrays = {name: own_copy(arguments[name], strides[name]) for name in strides}
        connection.send({name: np.lib.array_utils.byte_bounds(array) for name, array in arrays.items()})
        try:
            launcher(arguments | arrays)()
            ctypes.CDLL(None).fflush(None)
            connection.send({name: arrays[name] for name in written})
        except SdfgError as error:
            connection.send(error)


def _end_with(parent: int) -> None:
    """The kernel's signal for this would come when the parent's calling thread ends, which may be far sooner."""
    while os.getppid() == parent:
        time.sleep(0.2)
    os._exit(1)


if __name__ == "__main__":
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    sys.setrecursionlimit(int(sys.argv[3]))
    Thread(target=_end_with, args=(int(sys.argv[4]),), daemon=True).start()
    try:
        _serve(Connection(int(sys.argv[1])), Path(sys.argv[2]))
    except (SdfgError, EOFError, MemoryError) as error:
        sys.exit(str(error))
