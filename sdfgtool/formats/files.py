"""Programs from and to bytes. Readers load on demand, since every command of a pipeline pays for its imports."""

from __future__ import annotations

import ast
import gzip
import io
import os
import re
import warnings
import zlib
from contextlib import suppress
from importlib import import_module
from pathlib import Path
from typing import IO, Any

import orjson

from sdfgtool.analysis.findings import Findings
from sdfgtool.analysis.validation import validate
from sdfgtool.errors import BadArgument, InvalidProgram
from sdfgtool.formats.document import Json
from sdfgtool.ir.nodes import Program

WRITERS = {
    "native": ("sdfgtool.formats.native", "write"),
    "text": ("sdfgtool.formats.text.writer", "write"),
    "dace": ("sdfgtool.formats.dace_export.writer", "write_for_dace_2"),
    "dace1": ("sdfgtool.formats.dace_export.writer", "write_for_dace_1"),
    "docc": ("sdfgtool.formats.docc.writer", "write"),
}
KINDS = {
    "native": "a native program",
    "text": "a program in the text form",
    "dace": "a DaCe 2 program",
    "dace1": "a DaCe 1 program",
    "docc": "a docc program",
    "recipe": "a recipe",
    "archive": "an archive of arrays",
}
LARGEST_FILE = 256 << 20  # Packed or unpacked. CLOUDSC has 4 MB.
_NON_FINITE = {"Infinity": '"inf"', "-Infinity": '"-inf"', "NaN": '"nan"'}
_STRING_OR_NON_FINITE = re.compile(r'"(?:[^"\\]|\\.)*+"|-?Infinity|NaN')


def load(path: str | os.PathLike[str]) -> Program:
    """Reads a DaCe, docc, native or text program, perhaps gzipped. Raises SdfgError if it is not valid."""
    return read(content_of(path), os.fspath(path))


def content_of(file: str | os.PathLike[str] | IO[bytes]) -> bytes:
    """Of a file that is too large, or endless, only enough for `decode` to refuse it."""
    if isinstance(file, str | os.PathLike):
        with Path(file).open("rb") as stream:
            return content_of(stream)
    return file.read(LARGEST_FILE + 1)


def read(content: bytes, name: str) -> Program:
    """The program, which must be free of errors. `name` is the file's, for messages."""
    program, findings = check(content, name, warnings=False)
    if program is None or findings.errors:
        raise InvalidProgram("\n".join(f"{name}: {finding}" for finding in findings.errors))
    return program


def check(content: bytes, name: str, warnings: bool = True) -> tuple[Program | None, Findings]:
    """As much of the program as could be read, and all its faults."""
    findings, program = Findings(), None
    try:
        with findings.catching(None):
            program = _parse(content, name, findings)
            validate(program, findings, warnings)
    except RecursionError:
        findings.add("the program is nested too deeply")
    return program, findings


def write(program: Program, form: str) -> bytes:
    module, function = WRITERS[form]
    content: bytes = getattr(import_module(module), function)(program)
    return content


def kind_of(content: bytes) -> str | None:
    """Which of `KINDS` it seems to be. It may still have faults."""
    with suppress(InvalidProgram, SyntaxError, ValueError, RecursionError, MemoryError):
        if _is_json(text := decode(content)):
            return _kind_of_json(parse_json(text))
        with warnings.catch_warnings(action="ignore"):
            return "text" if any(isinstance(each, ast.FunctionDef) for each in ast.parse(text).body) else None
    return None


def kind_at(path: Path) -> str | None:
    """None also where there is no regular file that can be read."""
    with suppress(OSError):
        if path.is_file():
            with path.open("rb") as stream:
                return "archive" if stream.peek().startswith(b"PK\x03\x04") else kind_of(content_of(stream))
    return None


def keep_program_at(path: Path, kind: str | None, remedy: str) -> None:
    """Refuses to put that kind of content in the place of a program in another format, which may be an original.

    The `remedy` may name that format as `{form}`.
    """
    if (found := kind_at(path)) in WRITERS and found != kind:
        successor = f" by {KINDS[kind]}" if kind else ""
        raise BadArgument(f"{path} is {KINDS[found]}, and would be overwritten{successor}; {remedy.format(form=found)}")


def decode(content: bytes) -> str:
    try:
        is_packed = content.startswith(b"\x1f\x8b")
        if len(content) > LARGEST_FILE or (is_packed and _unpacks_beyond(content, LARGEST_FILE)):
            raise InvalidProgram(f"the file holds more than {LARGEST_FILE >> 20} MiB, which is the limit")
        content = gzip.decompress(content) if is_packed else content
        return content.decode("utf-8-sig")
    except (EOFError, OSError, zlib.error) as error:
        raise InvalidProgram(f"the gzip data is damaged or cut short ({error})") from None
    except UnicodeDecodeError as error:
        line = content.count(b"\n", 0, error.start) + 1
        raise InvalidProgram(
            f"the file is not UTF-8 text (line {line}, byte {error.start}); save it as UTF-8"
        ) from None


def _unpacks_beyond(content: bytes, size: int) -> bool:
    with gzip.open(io.BytesIO(content)) as stream:
        return stream.seek(size + 1) > size  # Seeking keeps nothing in memory.


def parse_json(text: str) -> Any:
    if "Infinity" in text or "NaN" in text:  # DaCe writes these constants bare, which JSON does not allow.
        text = _STRING_OR_NON_FINITE.sub(lambda found: _NON_FINITE.get(found[0], found[0]), text)
    try:
        return orjson.loads(text)
    except orjson.JSONDecodeError as error:
        cut = "; the file seems to be cut short" if error.pos >= len(text.rstrip()) else ""
        raise InvalidProgram(f"not valid JSON at line {error.lineno}, column {error.colno}: {error.msg}{cut}") from None


def _is_json(text: str) -> bool:
    return text.lstrip().startswith(("{", "["))


def _kind_of_json(value: Any) -> str | None:
    match value:
        case {"format": "sdfgtool"}:
            return "native"
        case {"type": "SDFG"}:
            return "dace1" if str(value.get("dace_version", "0")).startswith(("0", "1.")) else "dace"
        case {"root": _, "containers": _}:
            return "docc"
        case [] | [{"transformation_type": _}, *_] | {"sequence": _}:
            return "recipe"
    return None


def _parse(content: bytes, name: str, findings: Findings) -> Program:
    text = decode(content)
    if not text.strip():
        raise InvalidProgram("the input is empty")
    if not _is_json(text):
        from sdfgtool.formats.text.reader import read as read_text

        return read_text(text, name, findings)
    match _kind_of_json(value := parse_json(text)):
        case "native":
            from sdfgtool.formats.native import read as read_native

            return read_native(Json(value))
        case "dace" | "dace1":
            from sdfgtool.formats.dace.reader import read as read_dace

            return read_dace(Json(value), findings)
        case "docc":
            from sdfgtool.formats.docc.reader import read as read_docc

            return read_docc(Json(value), findings)
        case "recipe" if value:
            raise InvalidProgram("this is a recipe, not a program")
    raise InvalidProgram("this JSON is not a DaCe, docc or sdfgtool program")
