"""The symbols that an SDFG assigns."""

from __future__ import annotations

from collections import Counter

from sdfgtool.formats.dace.cpp import assigned_names, assignments_of, code_of
from sdfgtool.formats.dace.shared import subregions
from sdfgtool.formats.document import Json


def assigned_symbols(sdfg: Json) -> Counter[str]:
    """In how many places each is. The locals of tasklets are among them."""
    found = Counter[str]()
    for region in subregions(sdfg):
        for key in ("init_statement", "update_statement"):
            found.update(name for name, _ in assignments_of(region["attributes"][key]))
        for edge in region["edges"]:
            found.update(edge["attributes"]["data"]["attributes"].field("assignments", dict, {}).keys())
        for node in (node for block in region["nodes"] for node in block["nodes"] if node.raw("type") == "Tasklet"):
            found.update(assigned_names(code_of(node["attributes"]["code"])[0]))
    return found
