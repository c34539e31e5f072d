"""docc's global variables and its returned value, as containers."""

from __future__ import annotations

import re
from dataclasses import replace

from sdfgtool.errors import Unsupported
from sdfgtool.formats.docc.expressions import literal
from sdfgtool.formats.docc.memory import Memory, layout
from sdfgtool.formats.document import Json
from sdfgtool.ir.algebra import product
from sdfgtool.ir.dtypes import DType
from sdfgtool.ir.expr import ONE, TRUE, ZERO, Expr, Ref, cast, const, negate
from sdfgtool.ir.layout import whole
from sdfgtool.ir.nodes import Block, Container, Copy, If, Sequence, Statement
from sdfgtool.ir.tree import written

RESULT = "__return"
_STATIC = 1


def declare_result(entry: Json, memory: Memory) -> None:
    if not entry or entry["primitive_type"].value == 0:
        return
    if entry.raw("type") != "scalar" or not (dtype := layout(entry).dtype):
        raise Unsupported(f"returning a {entry.raw('type')}")
    memory.containers[RESULT] = Container(RESULT, dtype, (ONE,), (ONE,))
    memory.arguments += (RESULT,)


def returned(entry: Json, memory: Memory) -> list[Statement]:
    """What stands before the jump."""
    if not (text := entry["data"].get(str, "")) or RESULT not in memory.containers:
        return []
    dtype = layout(entry["data_type"]).dtype if entry["data_type"] else None
    value = literal(text, dtype) if dtype else Ref(memory.container(text).name)
    return [memory.draft.assignment(Ref(RESULT, (ZERO,)), value)]


def declare_global(name: str, entry: Json, linkage: object, memory: Memory) -> None:
    """docc declares it as a pointer to the variable. An `extern` one is an argument, and a `static` one persists."""
    memory.refused.add(name)
    declared, text = layout(entry), entry["initializer"].get(str, "")
    length = product(filter(None, declared.shape)).constant
    if entry.raw("type") != "pointer" or not declared.dtype or not length:
        raise Unsupported("a global variable of unknown type or size")
    container = Container(name, declared.dtype, (const(length),), (ONE,))
    if linkage != _STATIC:
        memory.arguments += (name,)
    else:
        numbers = re.findall(r"[^\s{},]+", text)
        is_flat = text.count("{") <= 1 or len(numbers) == length
        if len(numbers) > length or not is_flat:
            raise Unsupported("an initializer that leaves out parts of rows")
        values: list[Expr] = [cast(declared.dtype, literal(number, declared.dtype)) for number in numbers]
        zeros = [const(0, declared.dtype)] * (length - len(values))
        container = replace(container, values=(*values, *zeros)) if values else replace(container, persistent=True)
    memory.containers[name] = container
    memory.refused.remove(name)


def with_first_values(body: Sequence, memory: Memory) -> Sequence:
    """A `static` variable that is written gets its initializer's values in the first call."""
    draft, containers, copies = memory.draft, memory.containers, []
    for name in sorted(name for name in written(body) & containers.keys() if containers[name].values):
        first, everything = draft.free_name(f"{name}_first"), whole([const(len(containers[name].values))])
        containers[first] = replace(containers[name], name=first)
        containers[name] = replace(containers[name], values=(), persistent=True)
        copies.append(Copy(Ref(name, everything), Ref(first, everything), id=draft.private_id()))
    if not copies:
        return body
    flag = Ref(draft.declare("is_initialized", DType.bool, (ONE,)), (ZERO,))
    containers[flag.name] = replace(containers[flag.name], persistent=True)
    once = draft.sequence([Block(tuple(copies), id=draft.private_id()), draft.assignment(flag, TRUE)])
    return replace(body, children=(If((negate(flag),), (once,), id=draft.private_id()), *body.children))
