"""Callbacks and prints."""

from __future__ import annotations

import sys
from collections.abc import Callable
from typing import Any

import numpy as np

from sdfgtool.backends.handles import ObjectPlace, call_back, text_of, value_at
from sdfgtool.backends.interpret.arithmetic import converter
from sdfgtool.backends.interpret.values import Values
from sdfgtool.ir.callbacks import Passed, conversions, passed, reaching
from sdfgtool.ir.expr import Ref
from sdfgtool.ir.nodes import Callback, Print


def callback(node: Callback, values: Values) -> Callable[[], None]:
    """It gets copies of the arrays, which are stored after it."""
    function, (parameters, results) = values.value(node.inputs[0]), passed(node)
    regions = {ref: values.region(ref) for ref in reaching(node, ()).outputs}
    readers = [None if each.kind == "array" else _argument(each, values) for each in parameters]

    def run() -> None:
        places = {ref: region() for ref, region in regions.items()}
        copies = {ref: np.array(memory.flat[addresses]) for ref, (memory, addresses) in places.items()}
        before = {ref: copy.tobytes() for ref, copy in copies.items()}

        def copy_of(each: Passed) -> Any:
            assert isinstance(each.value, Ref)
            return ObjectPlace(copies[each.value]) if each.kind == "object" else copies[each.value]

        arguments = [read() if read else copy_of(each) for each, read in zip(parameters, readers, strict=True)]
        call_back(int(function()), arguments, list(map(copy_of, results)))
        returned = {each.value for each in results}
        for ref, (memory, addresses) in places.items():
            old, new = np.frombuffer(before[ref], f"V{memory.flat.itemsize}"), copies[ref].ravel()
            changed = (old != new.view(old.dtype)) | (ref in returned)
            values.store(ref, memory, addresses.ravel()[changed], new[changed])

    return run


def _argument(each: Passed, values: Values) -> Callable[[], Any]:
    kind, value = each
    if isinstance(value, str):
        return lambda: text_of(value)
    read = values.value(value)
    return read if kind == "number" else lambda: value_at(int(read()))


def printing(node: Print, values: Values) -> Callable[[], None]:
    wanted, readers, format = conversions(node.format), list(map(values.value, node.inputs)), node.format
    for each in reversed(wanted):
        format = f"{format[: each.span[0]]}%{each.options}{each.letter}{format[each.span[1] :]}"
    converters = [value_at if each.letter == "s" else converter(each.dtype) for each in wanted]

    def run() -> None:
        sys.stdout.write(format % tuple(convert(read()) for convert, read in zip(converters, readers, strict=True)))

    return run
