"""The parts of a source file and its header that are the same for every C++ target."""

from __future__ import annotations

import re
import sys
from contextlib import suppress
from functools import cache
from importlib.util import cache_from_source
from pathlib import Path

from jinja2 import Environment, FileSystemLoader, StrictUndefined
from jinja2 import __version__ as jinja_version
from jinja2.bccache import Bucket, FileSystemBytecodeCache

from sdfgtool.analysis.runnable import MATH_NAMES, RUN_TIME, dace_names
from sdfgtool.backends.cxx.names import IN_HEADER
from sdfgtool.backends.cxx.statements import StatementPrinter
from sdfgtool.backends.cxx.structures import Unpacking, struct_definitions
from sdfgtool.backends.cxx.tasklets import TaskletFunction, UserCode, headers_for
from sdfgtool.ir.expr import MATH
from sdfgtool.ir.layout import row_major
from sdfgtool.ir.nodes import Callback, Message, OutsideCall, Program
from sdfgtool.ir.tree import every


class _CompiledTemplates(FileSystemBytecodeCache):
    """Kept where and when Python keeps this module's bytecode. Compiling them takes a tenth of a small build."""

    def load_bytecode(self, bucket: Bucket) -> None:
        with suppress(OSError):
            super().load_bytecode(bucket)

    def dump_bytecode(self, bucket: Bucket) -> None:
        if not sys.dont_write_bytecode:
            with suppress(OSError):
                super().dump_bytecode(bucket)


_BACKENDS = Path(__file__).parents[1]
_ENVIRONMENT = Environment(
    loader=FileSystemLoader(_BACKENDS),
    undefined=StrictUndefined,
    trim_blocks=True,
    keep_trailing_newline=True,
    auto_reload=False,
    bytecode_cache=_CompiledTemplates(str(Path(cache_from_source(__file__)).parent), f"jinja-{jinja_version}-%s"),
)
_OPAQUE = {"function": "an sdfg_callback", "string": "a string", "object": "anything, for the callbacks"}
_NO_CALLS = {"fmin", "fmax"}
_PLAIN_NAMES = ("sgn", "sign", "heaviside", "reciprocal", "deg2rad", "rad2deg")


def template(place: str, /, **values: object) -> str:
    """`place` is such as `cpu/memory.hpp`. Only a Jinja template takes values; another may include its neighbours."""
    path = place.replace("/", "/templates/")
    if path.endswith(".j2"):
        return _ENVIRONMENT.get_template(path).render(values)
    return _with_includes(_BACKENDS / path)


def vendored(path: str) -> str:
    return _with_includes(_BACKENDS / path)


@cache
def _with_includes(file: Path) -> str:
    return re.sub(r'(?m)^#include "(.*)"$', lambda found: _with_includes(file.with_name(found[1])), file.read_text())


def math_functions(helpers: set[str]) -> dict[str, int]:
    """Those of <math.h> among an expression printer's helpers, each with the number of its operands."""
    return {name: arity for name, arity in sorted({**MATH, "pow": 2}.items()) if name in helpers - _NO_CALLS}


def user_code(program: Program, functions: list[TaskletFunction]) -> list[UserCode]:
    tasklets = [function.definition for function in functions]
    shared = UserCode("SDFG_global_code", "the program's global code", program.global_code)
    return [shared, *tasklets] if tasklets and shared.code else tasklets


def epilogue(pieces: list[UserCode], for_gpu: bool = False) -> list[str]:
    """The user's code, behind what it names of our counterpart to DaCe's run time."""
    if not pieces:
        return []
    texts = [piece.text() for piece in pieces]

    def is_free(name: str) -> bool:
        """Whether only tasklets call it. The global code is the piece without an opening."""
        return {bool(piece.opening) for piece in pieces if re.search(rf"\b{name}\b", piece.code)} == {True}

    support = template(
        "cxx/tasklets.hpp.j2",
        needs_complex=any(re.search(r"complex|::(conj|real|imag)\b", text) for text in texts),
        headers=headers_for(pieces),
        functions=MATH_NAMES,
        plain_names=[name for name in _PLAIN_NAMES if is_free(name)],
        device="__device__ " * for_gpu,
        both="__host__ __device__ " * for_gpu,
    )
    used = {name for text in texts for name in dace_names(text)}
    is_open = any(re.search(r"\busing\s+namespace\s+dace\s*;", text) for text in texts)
    parts = [
        template(f"cxx/dace_{part}.hpp") for part, names in RUN_TIME.items() if is_open or used.intersection(names)
    ]
    return [support, *parts, *texts]


def header(entry: str, printer: StatementPrinter, for_gpu: bool = False, unpacking: Unpacking | None = None) -> str:
    layouts = unpacking.remarks() if unpacking else []
    for array in (printer.containers[name] for name in printer.program.arguments):
        if array.shape and not unpacking:
            shape = ", ".join(printer.expr.value(extent) if extent else "?" for extent in array.shape)
            strides = ", ".join(map(printer.expr.value, array.strides))
            order = "row-major" if array.strides == row_major(array.shape) else f"strides ({strides})"
            layouts.append(f"{printer.names[array.name]}: shape ({shape}), {order}")
        elif array.opaque:
            layouts.append(f"{printer.names[array.name]}: the address of {_OPAQUE[array.opaque]}")
    narrow = (printer.containers[name] for name in printer.program.arguments)
    layouts += [
        f"{printer.names[each.name]}: the bits of {each.dtype}" for each in narrow if each.dtype.needs_ml_dtypes
    ]
    calls = set(map(type, every(OutsideCall, printer.program.body))) | {
        type(node) for function in printer.program.functions for node in every(OutsideCall, function.body)
    }
    return template(
        "cxx/header.h.j2",
        entry=entry,
        parameters=unpacking.parameters(for_header=True) if unpacking else printer.parameters(types=IN_HEADER),
        structs=struct_definitions(unpacking.program) if unpacking else [],
        layouts=layouts,
        for_gpu=for_gpu,
        has_messages=Message in calls,
        callbacks=template("cpu/callbacks.hpp") * (Callback in calls),
    )
