"""The passes from a program to what the CPU's printer spells, in their order."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from functools import partial

from sdfgtool.backends.lowering.accumulate import accumulate
from sdfgtool.backends.lowering.allocate import allocate
from sdfgtool.backends.lowering.checkpoints import add_checkpoints
from sdfgtool.backends.lowering.expand import expand
from sdfgtool.backends.lowering.hoist import hoist_arrays
from sdfgtool.backends.lowering.libraries import is_library_call_on_cpu
from sdfgtool.backends.lowering.name_strides import name_strides
from sdfgtool.backends.lowering.outline import outline
from sdfgtool.backends.lowering.privatize import privatize
from sdfgtool.backends.lowering.products import add_register_kernels
from sdfgtool.backends.lowering.schedule import schedule
from sdfgtool.backends.lowering.searches import remember_best_values
from sdfgtool.backends.lowering.share import share
from sdfgtool.backends.lowering.specialize import specialize
from sdfgtool.backends.lowering.teams import form_teams
from sdfgtool.backends.lowering.unswitch import unswitch
from sdfgtool.backends.lowering.vectorize import vectorize
from sdfgtool.errors import BadArgument, suggestion
from sdfgtool.ir.lowered import Lowered, as_lowered
from sdfgtool.ir.nodes import Program

Passes = Mapping[str, Callable[[Lowered], Lowered]]

CPU_PASSES: Passes = {
    "specialize": specialize,
    "products": add_register_kernels,
    "expand": partial(expand, keeps=is_library_call_on_cpu),
    "searches": remember_best_values,
    "schedule": schedule,
    "accumulate": accumulate,
    "checkpoints": add_checkpoints,
    "teams": form_teams,
    "share": share,
    "unswitch": unswitch,
    "vectorize": vectorize,
    "strides": name_strides,
    "privatize": privatize,
    "hoist": hoist_arrays,
    "outline": outline,
    "allocate": allocate,
}


def lower(program: Program, passes: Passes, until: str | None = None) -> Lowered:
    if until is not None and until not in passes:
        raise BadArgument(f"unknown pass {until}; there are {', '.join(passes)}{suggestion(until, passes)}")
    lowered = as_lowered(program)
    for name, apply in passes.items():
        lowered = apply(lowered)
        if name == until:
            break
    return lowered
