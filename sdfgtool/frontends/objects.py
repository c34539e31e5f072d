"""DaCe's and docc's objects, by way of their JSON. Whoever holds such an object has imported its package."""

from __future__ import annotations

import json
import sys
from collections.abc import Mapping
from typing import Any

from sdfgtool.errors import BadArgument, InvalidProgram
from sdfgtool.extras import import_extra
from sdfgtool.formats import files
from sdfgtool.frontends.live_graphs import serialized
from sdfgtool.frontends.unknown_nodes import with_unknown_nodes_expanded
from sdfgtool.ir.nodes import Program


def content_and_name(source: Any) -> tuple[bytes, str]:
    """The file that would hold a DaCe SDFG or program, a docc graph or parsed JSON, and a name for messages."""
    dace, docc = sys.modules.get("dace"), sys.modules.get("docc.sdfg")
    if isinstance(source, Mapping):
        return _parsed_json(source), "<JSON>"
    if dace and (isinstance(source, dace.SDFG) or hasattr(source, "__sdfg__")):
        sdfg = source if isinstance(source, dace.SDFG) else _parsed_program(source)
        return serialized(with_unknown_nodes_expanded(sdfg, dace), dace).encode(), f"<SDFG {sdfg.name}>"
    if docc and isinstance(source, docc.StructuredSDFG):
        return source.to_json().encode(), f"<docc graph {source.name}>"
    others = "an open file, parsed JSON, a DaCe SDFG or program, or a docc graph will also do"
    advice = "its to_sdfg(...) gives the graph for some arguments" if hasattr(source, "to_sdfg") else others
    raise BadArgument(f"expected a path, found {type(source).__name__}; {advice}")


def to_dace(program: Program) -> Any:
    dace = import_extra("dace", "to_dace")
    return dace.SDFG.from_json(json.loads(files.write(program, "dace1" if dace.__version__ < "2" else "dace")))


def _parsed_json(document: Mapping[Any, Any]) -> bytes:
    try:
        return json.dumps(dict(document)).encode()
    except (TypeError, ValueError) as error:
        raise BadArgument(f"this is not parsed JSON: {error}") from None


def _parsed_program(program: Any) -> Any:
    try:
        return program.__sdfg__()
    except Exception as error:  # DaCe's front end raises errors of all kinds.
        name = getattr(program, "name", type(program).__name__)
        raise InvalidProgram(
            f"DaCe cannot make an SDFG of {name}: {str(error).rstrip('.')}. "
            f"If that depends on its arguments, load {name}.to_sdfg(...), or use sdfgtool.jit"
        ) from error
