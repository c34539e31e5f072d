"""The built program inside a stored report.

A shared machine's speed can change twofold between two runs, and by another factor for each program. So the only
sound yardstick for a baseline is the baseline itself, timed again in alternation with its successor.
"""

from __future__ import annotations

import base64
import io
import tempfile
import zipfile
import zlib
from pathlib import Path
from statistics import median
from typing import Any

from sdfgtool.backends.interface import CompilingBackend, backend_named
from sdfgtool.errors import BadArgument, InvalidProgram, MissingFromMachine
from sdfgtool.model.cpus import thread_count
from sdfgtool.profiling.measurement import Subject
from sdfgtool.profiling.report import Report
from sdfgtool.runtime.arguments import Signature
from sdfgtool.runtime.built import folder_launcher, require_cpu
from sdfgtool.runtime.folder import MANIFEST, PROGRAM, build_folder, read_folder


def add_build(report: Report, subject: Subject, built: Path | None) -> None:
    """`built` is the folder that the subject's code came from, if any. Emulated or interpreted runs have no build."""
    if subject.emulate or not isinstance(backend_named(subject.backend), CompilingBackend):
        return
    packed = io.BytesIO()
    with tempfile.TemporaryDirectory() as scratch, zipfile.ZipFile(packed, "w", zipfile.ZIP_DEFLATED) as archive:
        if not built:
            build_folder(subject.signature.program, built := Path(scratch), subject.backend, is_standalone=False)
        for name in (MANIFEST, PROGRAM, *read_folder(built)[0].libraries):
            archive.writestr(zipfile.ZipInfo(name), (built / name).read_bytes(), zipfile.ZIP_DEFLATED)
    report["build"] = {"median_ms": median(report["samples_ms"]), "zip": base64.b64encode(packed.getvalue()).decode()}


def has_build(report: Report) -> bool:
    """Times that were edited are a budget, for which the build does not stand."""
    build: Any = report.get("build")
    return isinstance(build, dict) and build.get("median_ms") == median(report["samples_ms"])


def stored_subject(report: Report, name: str, new: Subject, folder: Path) -> Subject | None:
    """The report's build, unpacked in `folder`, with the arguments of `new`.

    None if it cannot run so, or if that would hide a change of the sizes, the threads or the backend.
    """
    sizes, threads = report.get("sizes", {}), report.get("conditions", {}).get("threads")
    if new.emulate or (report.get("backend"), threads) != (new.backend, thread_count()):
        return None
    if any(size != new.arguments[each] for each, size in sizes.items() if each in new.signature.scalars):
        return None
    try:
        with zipfile.ZipFile(io.BytesIO(base64.b64decode(report["build"].get("zip")))) as archive:
            archive.extractall(folder)
        manifest, program = read_folder(folder)
    except (TypeError, ValueError, EOFError, RuntimeError, zipfile.BadZipFile, zlib.error, InvalidProgram):
        raise BadArgument(f"{name}: its build is damaged; store the report again") from None
    signature, offered = Signature(program), {**sizes, **new.arguments}
    try:
        require_cpu(folder, manifest)
        own = signature.bind({each: offered[each] for each in program.arguments if each in offered}, rearrange=True)
    except (MissingFromMachine, BadArgument):
        return None
    return Subject(signature, lambda arguments: folder_launcher(folder, manifest, program)(arguments), own, new.backend)
