"""The library that C links to if a program is built for several CPUs. Each of those gets a library of its own, since
the linker would merge inline functions and start-up code across instruction sets."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence

from sdfgtool.backends.cpu.features import FEATURES
from sdfgtool.backends.cxx.names import BUILT_IN, c_type
from sdfgtool.backends.cxx.source import template
from sdfgtool.backends.cxx.structures import c_parameters, struct_definitions, type_in_c
from sdfgtool.backends.interface import Code, Target
from sdfgtool.ir.nodes import Program
from sdfgtool.ir.tree import written

_DECLARATION = """\
// The CPU target that was chosen on loading. If none could be, this is null, and the function above returns 3.
const char* {entry}_target(void);

"""


def chooser(program: Program, code: Code, targets: Sequence[Target]) -> Code:
    """It takes the first target that fits."""
    changed, types = written(program.body), []
    for part in c_parameters(program):
        if part.type:
            types.append(type_in_c(part))
            continue
        each = program.containers[part.name]
        element = BUILT_IN.get(each.dtype) or c_type(each.dtype)
        types.append(f"{'const ' * (each.name not in changed)}{element}*" if each.shape else element)
    entry, structs = f"sdfg_{code.name}", struct_definitions(program)
    source = template(
        "cpu/chooser.cpp.j2", entry=entry, structs=structs, types=types, targets=targets, needs=[*map(_masks, targets)]
    )
    before, mark, after = code.header.rpartition("#ifdef __cplusplus")
    return Code(code.name, entry, source, ".cpp", before + _DECLARATION.format(entry=entry) + mark + after)


def _masks(target: Target) -> dict[str, int]:
    masks: dict[str, int] = defaultdict(int)
    for feature in map(FEATURES.__getitem__, target.cpu_features):
        masks[feature.word] |= 1 << feature.bit
    return masks
