"""Reads a DaCe file. Ids follow positions in the file, so they do not depend on how its parts are lowered."""

from __future__ import annotations

import re
from dataclasses import replace

from sdfgtool.analysis.findings import Findings
from sdfgtool.analysis.requests import with_buffers
from sdfgtool.errors import InvalidProgram, Unsupported, suggestion
from sdfgtool.formats.c_loops import keep_final_values
from sdfgtool.formats.dace.callbacks import mark_opaque_arguments
from sdfgtool.formats.dace.foreign import init_and_exit
from sdfgtool.formats.dace.lifetimes import on_one_thread, size_persistent_arrays
from sdfgtool.formats.dace.open_strides import choose_open_strides
from sdfgtool.formats.dace.regions import read_sdfg
from sdfgtool.formats.dace.reinterpreting import without_shadows
from sdfgtool.formats.dace.scope import Scope
from sdfgtool.formats.dace.shared import Shared
from sdfgtool.formats.dace.surroundings import global_code
from sdfgtool.formats.dace.unknown_sizes import UNKNOWN
from sdfgtool.formats.document import Json
from sdfgtool.formats.ownership import place_locals
from sdfgtool.ir.callbacks import with_reach, without_reach
from sdfgtool.ir.dtypes import DType
from sdfgtool.ir.nodes import Container, Parameter, Program, Sequence
from sdfgtool.ir.parameters import leaves
from sdfgtool.ir.tree import mentioned, written

_NEWEST_MAJOR = 2
_REFUSAL = str(Unsupported(""))


def read(document: Json, findings: Findings) -> Program:
    shared = Shared(_has_new_meanings(document.field("dace_version", str, "0")))
    program = _read(document, shared, [])
    # Callers rely on the names of arguments, so these come first in a second reading.
    taken, changed = shared.taken, _changed_members(program)
    if taken or changed:
        shared = Shared(shared.since_2, changed_members=changed)
        program = _read(document, shared, taken)
        if shared.taken:
            raise InvalidProgram(f"{shared.taken[0]} names both a container and a symbol")
    refused: set[str] = set()
    for finding in shared.findings:  # A feature is refused once, at its first use.
        if finding.message not in refused:
            findings.append(finding)
        if finding.message.startswith(_REFUSAL):
            refused.add(finding.message)
    return program


def _changed_members(program: Program) -> frozenset[str]:
    """The numbers behind a caller's pointer that the program writes."""
    behind = {name for name, leaf in leaves(program).items() if leaf.ways and not program.containers[name].shape}
    return written(without_reach(program.body)) & behind if behind else frozenset()


def _has_new_meanings(version: str) -> bool:
    """Nested SDFGs, `//` and `Mod` changed after 2.0.0a6."""
    major = int(found[0]) if (found := re.match(r"\d{1,9}", version)) else 0
    if major > _NEWEST_MAJOR:
        raise InvalidProgram(
            f"the file is from DaCe {version}, but this sdfgtool knows DaCe up to {_NEWEST_MAJOR}; upgrade it"
        )
    return major == 2 and not re.fullmatch(r"2\.0\.0a[0-6]", version)


def _read(document: Json, shared: Shared, reserved: list[str]) -> Program:
    shared.number(document)
    scope = Scope(document, shared)
    for name, entry in scope.arrays.items():
        if not entry["attributes"].field("transient", bool, False):
            try:
                scope.place_of(name)
            except InvalidProgram as error:
                shared.findings.add(str(error) if isinstance(error, Unsupported) else f"container {name}: {error}")
    for name in reserved:
        if name not in scope.arrays:
            scope.declared.setdefault(name, "int64")
            scope.value(name)
    draft, statements = shared.draft, read_sdfg(document, scope)
    body = without_shadows(Sequence((*init_and_exit(scope), *shared.grids.values(), *statements), id=0), shared)
    body = with_buffers(keep_final_values(draft, body), draft.containers)
    listed = _listed_arguments(scope)
    for name in sorted(scope.unread):
        scope.withdraw(name)
    with shared.findings.catching(None):
        mark_opaque_arguments(scope)
    choose_open_strides(body, shared, listed)
    size_persistent_arrays(body, shared)

    if UNKNOWN.name in mentioned(body).union(*(each.layout_names for each in draft.containers.values())):
        raise Unsupported("a size that is marked as unknown, where the program needs it")
    shared.zeroed |= {name for name in shared.lifetimes if name.partition(".")[0] in shared.zeroed}
    shared.zeroed &= draft.containers.keys()

    def confines(name: str, sequence: Sequence) -> bool:
        lifetime = shared.lifetimes[name]
        # An access node counts as a use, even if it only hands the container to a map or a nested SDFG.
        if lifetime == "Global" or sequence.id not in shared.around.get(name.partition(".")[0], {sequence.id}):
            return False
        if sequence.kind == "state":
            return lifetime != "SDFG" and (bool(draft.containers[name].shape) or name in shared.zeroed)
        return sequence.id == shared.homes.get(name) or (sequence.id in shared.map_bodies and lifetime == "Scope")

    body = on_one_thread(place_locals(draft, body, shared.lifetimes, confines, shared.zeroed), shared.thread_local)
    for symbol in filter(str.isidentifier, scope.declared):  # A caller may pass one that nothing uses.
        draft.containers.setdefault(symbol, Container(symbol, DType.int64))
    # The Python function's own parameters keep their order; results and symbols follow by name.
    compound = {name: parameter for name, parameter in shared.structures.items() if parameter}
    plain = [name for name in shared.arguments if "." not in name and name not in compound]
    others = sorted((*plain, *compound), key=lambda name: (name in plain and not draft.containers[name].shape, name))
    order = dict.fromkeys([*listed, *others])
    program = replace(
        draft.finish(body),
        name=scope.attributes.field("name", str),
        arguments=tuple(dict.fromkeys([*(name for name in order if name not in compound), *shared.arguments])),
        global_code=global_code(shared),
        parameters=tuple(compound.get(name) or Parameter(name) for name in order if compound),
    )
    return with_reach(program)


def _listed_arguments(scope: Scope) -> list[str]:
    """DaCe gives each name in `arg_names` a position, so a symbol there is an argument even if nothing reads it."""
    shared, listed = scope.shared, [name.get(str) for name in scope.attributes["arg_names"]]
    for at, name in enumerate(listed):
        with shared.findings.catching(None):
            if name in listed[:at]:
                raise InvalidProgram(f"arg_names lists {name} twice")
            if name in scope.declared and name not in scope.arrays:
                scope.list_symbol(name)
            elif name not in scope.arrays or not scope.is_argument(name):
                known = suggestion(name, shared.arguments)
                raise InvalidProgram(f"arg_names lists {name}, which is neither an argument nor a symbol{known}")
    return [name for name in listed if name in shared.arguments or shared.structures.get(name)]
