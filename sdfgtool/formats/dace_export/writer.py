"""Writes a program as a file for DaCe 2.0 or 1.0.

`lowering` rewrites it to what DaCe can say, `planning` divides that into states, and `control` and `graph` spell them.
"""

from __future__ import annotations

from itertools import count

import orjson

from sdfgtool.formats.dace_export.calls import callback_type
from sdfgtool.formats.dace_export.code import refuse_types_that_dace_1_lacks
from sdfgtool.formats.dace_export.control import Machine, Regions
from sdfgtool.formats.dace_export.descriptors import Descriptors
from sdfgtool.formats.dace_export.interface import identifier
from sdfgtool.formats.dace_export.lowering import lower
from sdfgtool.formats.dace_export.model import Entry, Lowered, NestedUnit, Region
from sdfgtool.formats.dace_export.planning import plan
from sdfgtool.formats.dace_export.structures import Packing
from sdfgtool.formats.dace_export.tasklets import code_block
from sdfgtool.ir.expr import Ref, names
from sdfgtool.ir.nodes import Program

_VERSIONS = {1: "1.0.2", 2: "2.0.0b2"}


def write_for_dace_2(program: Program) -> bytes:
    return _write(program, 2)


def write_for_dace_1(program: Program) -> bytes:
    refuse_types_that_dace_1_lacks(program)
    return _write(program, 1)


def _write(program: Program, major: int) -> bytes:
    packing = Packing(program, major)
    lowered, region = plan(*lower(packing.flat, major))
    document = _Writer(lowered).sdfg(identifier(program.name), region, lowered.program.arguments)
    packing.complete(document)
    if program.global_code:
        document["attributes"]["global_code"] = {"frame": code_block(program.global_code, "CPP")}
    return orjson.dumps(document | {"dace_version": _VERSIONS[major]}, option=orjson.OPT_APPEND_NEWLINE)


class _Writer:
    def __init__(self, lowered: Lowered) -> None:
        self.lowered, self.region_ids = lowered, count()

    def sdfg(self, name: str | None, region: Region, given: tuple[str, ...]) -> Entry:
        lowered, containers, own_id = self.lowered, self.lowered.program.containers, next(self.region_ids)
        descriptors = Descriptors(lowered, frozenset(given), is_nested=name is None)
        for container in (each for each in given if each not in lowered.symbols):
            descriptors.use(container)
        control = (Machine if lowered.major == 1 else Regions)(descriptors, self.nested, self.region_ids)
        contents = control.contents(region)
        used = control.used.union(given)
        used |= names(*(expr for each in used for expr in containers[each].layout_exprs))
        attributes: Entry = {
            "name": name or f"body_{own_id}",
            "_arrays": descriptors.arrays,
            "symbols": {
                each: callback_type(each, descriptors) if containers[each].opaque else str(lowered.symbol_type(each))
                for each in sorted(used & lowered.symbols)
            },
            "constants_prop": descriptors.constants,
        }
        if lowered.major > 1:
            attributes["using_explicit_control_flow"] = True
        return {"type": "SDFG", "attributes": attributes, "label": "", "cfg_list_id": own_id, **contents}

    def nested(self, unit: NestedUnit) -> Entry:
        sdfg = self.sdfg(None, unit.body, tuple(dict.fromkeys(port.name for port in (*unit.reads, *unit.writes))))
        text = Descriptors(self.lowered, frozenset()).text
        mapping = {name: text(Ref(name)) for name in sdfg["attributes"]["symbols"] if name not in unit.private}
        return {"sdfg": sdfg, "symbol_mapping": mapping}
