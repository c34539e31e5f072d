"""What saving in another format than the native one would lose. It is found by reading back what would be written."""

from __future__ import annotations

import ast
import io
import re
import tokenize
from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import Any, NamedTuple

from sdfgtool.formats import files
from sdfgtool.formats.native import Positions
from sdfgtool.ir.nodes import Einsum, Foreign, Loop, Operation, Program, Tasklet
from sdfgtool.ir.tree import every, mentioned, walk

_ID_COMMENT = re.compile(r"#\s*@-?\d+\s*")
_NUMBERING = re.compile(r"_\d+$")
_NAMES_SHOWN = 5
_MAPS = "maps, which become serial loops"


class Loss(NamedTuple):
    """`name` says which one of its `kind`, where there can be several."""

    kind: str
    name: str = ""


_Trait = tuple[Loss, object]  # What its loss is called, and its value.


def losses_in_writing(program: Program, positions: Positions, content: bytes, own_file: str) -> list[Loss]:
    """`content` is the program in such a format. The lines of a text form in `own_file` count as no source lines."""
    back, findings = files.check(content, "", warnings=False)
    if back is None or findings.errors:
        return [Loss("the whole program, since sdfgtool cannot open the result", findings.errors[0].message)]
    losses = list(_missing(_traits(program, own_file), _traits(back, own_file)))
    used = {*mentioned(program.body), *program.arguments, *back.containers}
    losses += [
        Loss("unused arrays", name) for name, each in program.containers.items() if each.shape and name not in used
    ]
    if program.history and (program.history.steps or program.history.undone):
        losses.append(Loss("the history of steps"))
    if positions:
        losses.append(Loss("the positions of dragged elements"))
    return losses


def losses_in_replacing(original: bytes, program: Program, content: bytes) -> list[Loss]:
    """What the `original` has beyond the program that was read from it. `content` is to replace it, in its format."""
    match files.kind_of(original):
        case "text" if _has_remarks(files.decode(original)):
            return [Loss("the file's comments and docstrings")]
        case "dace" | "dace1":
            serial = {loop.var for loop in every(Loop, program.body) if loop.kind == "for"}
            old, new = (Counter(_parameters(files.parse_json(files.decode(each)))) for each in (original, content))
            anew = Loss("the file's own states, nested SDFGs and ids, and the settings that sdfgtool does not read")
            return [*(Loss(_MAPS, name) for name in old - new if name in serial), anew]
        case "docc":
            return [Loss("the file's own blocks, pointers and views, and the settings that sdfgtool does not read")]
    return []


def told(losses: list[Loss]) -> list[str]:
    """A line for each kind."""
    by_kind: dict[str, list[str]] = defaultdict(list)
    for kind, name in dict.fromkeys(losses):
        by_kind[kind] += [name] if name else []
    lines = []
    for kind, names in by_kind.items():
        rest = f" and {len(names) - _NAMES_SHOWN} more" if len(names) > _NAMES_SHOWN else ""
        lines.append(f"{kind}: {', '.join(names[:_NAMES_SHOWN])}{rest}" if names else kind)
    return lines


def _missing(old: Counter[_Trait], new: Counter[_Trait]) -> Iterator[Loss]:
    """A reader tells two uses of one name apart by a number, which is no loss."""

    def unnumbered(loss: Loss, value: object) -> _Trait:
        return loss._replace(name=_NUMBERING.sub("", loss.name)), value

    spare = Counter(unnumbered(*trait) for trait in (new - old).elements())
    for loss, value in (old - new).elements():
        spare[unnumbered(loss, value)] -= 1
        if spare[unnumbered(loss, value)] < 0:
            yield loss


def _traits(program: Program, own_file: str) -> Counter[_Trait]:
    """All that matters to a user and that a writer may rearrange away."""
    nodes = list(walk(program.body))
    traits = Counter(_loop_traits(program)) + Counter(_data_traits(program))
    for node in nodes:
        if isinstance(node, Einsum | Foreign) or (isinstance(node, Operation) and not isinstance(node, Tasklet)):
            traits[Loss("library nodes, which become other code", type(node).__name__), None] += 1
    for file, line in sorted({node.source for node in nodes if node.source and node.source.file not in ("", own_file)}):
        traits[Loss("source lines", f"{file.rpartition('/')[2]}:{line}"), file] = 1
    for label in sorted({node.label for node in nodes if node.label}):
        traits[Loss("labels"), label] = 1
    traits[Loss("the program's name"), program.name] = 1
    traits[Loss("strict floating-point order"), None] = program.strict_fp
    for name, value in program.assumptions.items():
        traits[Loss("assumptions", name), value] = 1
    traits[Loss("the global C++ code"), None] = bool(program.global_code)
    return traits


def _loop_traits(program: Program) -> Iterator[_Trait]:
    for loop in every(Loop, program.body):
        if loop.kind != "for":
            yield Loss(_MAPS, loop.var), None
        if loop.schedule != "sequential":
            yield Loss(f"the schedule {loop.schedule}", loop.var), None
        if loop.threads:
            yield Loss("GPU axes and block sizes", loop.var), (loop.threads.axis, loop.threads.block_size)
        if loop.unroll:
            yield Loss("unrolling", loop.var), None
        if loop.lanes:
            yield Loss("the choice of SIMD lanes", loop.var), None


def _data_traits(program: Program) -> Iterator[_Trait]:
    used = mentioned(program.body)
    for name, container in program.containers.items():
        if name in program.arguments:
            yield Loss("the type or layout of arguments", name), (container.dtype, container.shape, container.strides)
        elif container.shape and name in used:
            if container.storage != "default":
                yield Loss(f"the storage {container.storage}", name), None
            if container.persistent:
                yield Loss("the content that is kept between calls", name), None


def _parameters(entry: Any) -> Iterator[str]:
    """Of all maps in a part of a DaCe file."""
    if isinstance(entry, dict) and entry.get("type") == "MapEntry":
        yield from entry["attributes"]["params"]
    elif isinstance(entry, dict | list):
        for part in entry.values() if isinstance(entry, dict) else entry:
            yield from _parameters(part)


def _has_remarks(text: str) -> bool:
    tokens = tokenize.generate_tokens(io.StringIO(text, newline=None).readline)
    if any(token.type == tokenize.COMMENT and not _ID_COMMENT.fullmatch(token.string) for token in tokens):
        return True
    statements = (node.value for node in ast.walk(ast.parse(text)) if isinstance(node, ast.Expr))
    return any(isinstance(each, ast.Constant) and isinstance(each.value, str) for each in statements)
