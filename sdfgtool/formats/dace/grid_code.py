"""Takes out of an SDFG's init and exit code what DaCe put there for its process grids, which `grids` makes anew."""

from __future__ import annotations

import re
from collections.abc import Iterator

from sdfgtool.formats.document import Json

# Each kind of descriptor, and the table in which DaCe 1 has them. They hold no data.
DISTRIBUTED = {"ProcessGrid": "_pgrids", "SubArray": "_subarrays", "RedistrArray": "_rdistrarrays"}
_TOKENS = re.compile(r'//[^\n]*|/\*.*?\*/|"(?:\\.|[^"\\\n])*"|[{(;)]|}(?:\s*(?:else\b|;))?', re.DOTALL)


def without_grid_code(text: str, attributes: Json) -> str:
    names = [name for name, entry in attributes["_arrays"].items() if entry.raw("type") in DISTRIBUTED]
    names += [name for table in DISTRIBUTED.values() for name, _ in attributes[table].items()]
    if not names:
        return text
    name = f"(?:{'|'.join(map(re.escape, names))})"
    own = re.compile(
        rf"\s*((if \(|{{\s*|delete\[\] )?__state->{name}|int {name}_periods|MPI_Cart_create\(.*>{name}_dims)"
    )
    return "".join(statement for statement in _statements(text) if not own.match(statement))


def _statements(text: str) -> Iterator[str]:
    start = depth = 0
    for token in _TOKENS.finditer(text):
        depth += (token[0] in "{(") - (token[0][0] in "})")
        if not depth and token[0][-1] in ";}":
            yield text[start : token.end()]
            start = token.end()
    yield text[start:]
