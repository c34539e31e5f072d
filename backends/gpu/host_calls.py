"""Finds calls of host functions in device code, which the emulator's compiler cannot tell from any others."""

from __future__ import annotations

import re
import subprocess
import tempfile
from pathlib import Path

from sdfgtool.backends.gpu.dialects import Dialect
from sdfgtool.backends.gpu.toolchain import compiler_of
from sdfgtool.backends.interface import Code
from sdfgtool.errors import MissingFromMachine, RunFailed

# nvcc's wording, and clang's two.
_HOST_CALL = re.compile(
    r"""calling a __host__ function\("([^"]+)"\)"""
    r"|reference to __host__ function '([^']+)'"
    r"|no matching function for call to '([^']+)'(?:(?!error:)[\s\S])*call to __host__ function"
)


def refuse_host_calls(code: Code, dialect: Dialect) -> None:
    """It asks the vendor's compiler, if that is installed. Other faults are left to the emulator's compiler."""
    try:
        compiler = compiler_of(dialect)
    except MissingFromMachine:
        return
    with tempfile.TemporaryDirectory() as folder:
        (source := Path(folder, code.name + code.suffix)).write_text(code.source, encoding="utf-8")
        command = [*dialect.command(compiler, [dialect.usual_arch], code.strict_fp), *dialect.device_only, source.name]
        report = subprocess.run(command, cwd=folder, capture_output=True, text=True, errors="replace").stderr
    if call := _HOST_CALL.search(report):
        titles = dict(code.user_code)
        place = re.search(rf"\b({'|'.join(titles)})[:(](\d+)", report)
        subject = f"{titles[place[1]]}, line {place[2]}," if place else "C++ code"
        name = " ".join(next(filter(None, call.groups())).split())
        raise RunFailed(f"{subject} runs in a kernel, but calls {name}, which exists only on the host")
