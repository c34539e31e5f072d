"""Values and shapes that a user gives as text: `N=512`, `A=512x256`."""

from __future__ import annotations

import re
from typing import Any

from sdfgtool.errors import BadArgument, suggestion
from sdfgtool.ir.algebra import evaluate
from sdfgtool.ir.expr import names
from sdfgtool.ir.layout import known_shape
from sdfgtool.ir.nodes import Program
from sdfgtool.runtime.arguments import Signature, checked_scalar


def parse_definitions(
    signature: Signature, definitions: tuple[str, ...]
) -> tuple[dict[str, Any], dict[str, tuple[int, ...]]]:
    scalars, shapes = {}, {}
    for definition in definitions:
        name, _, text = (part.strip() for part in definition.partition("="))
        if name in signature.arrays:
            if not re.fullmatch(r"\d{1,15}(x\d{1,15})*", text):
                raise BadArgument(f"-D {definition}: {name} is an array, so give its shape, as in {name}=512x256")
            shapes[name] = tuple(map(int, text.split("x")))
        elif name in signature.scalars and signature.scalars[name].opaque:
            scalars[name] = checked_scalar(signature.scalars[name], definition.partition("=")[2])
        elif name in signature.scalars:
            try:
                number = _number(text)
            except ValueError:
                raise BadArgument(f"-D {definition}: give a number, as in {name}=512") from None
            scalars[name] = checked_scalar(signature.scalars[name], number)
        else:
            known = signature.program.arguments
            raise BadArgument(f"-D {definition}: the arguments are {', '.join(known)}{suggestion(name, known)}")
    return scalars, shapes


def defined_integers(program: Program, definitions: tuple[str, ...]) -> dict[str, int]:
    """Those that the definitions give, and the sizes that follow from their shapes."""
    scalars, shapes = parse_definitions(signature := Signature(program), definitions)
    given = {name: int(value) for name, value in scalars.items() if not program.containers[name].dtype.is_float}
    sizes = signature.derive_sizes(given, {name: (shape, ()) for name, shape in shapes.items()})
    for name, shape in shapes.items():
        if (declared := known_shape(program.containers[name])) is None:
            continue  # A bare pointer's shape says nothing about the symbols.
        wanted = [evaluate(extent, sizes) for extent in declared]
        given_text = f"-D {name}={'x'.join(map(str, shape))}"
        if len(wanted) != len(shape) or any(
            each is not None and max(each, 0) != extent for each, extent in zip(wanted, shape, strict=True)
        ):
            used = ", ".join(f"{size}={sizes[size]}" for size in sorted(names(*declared) & sizes.keys()))
            raise BadArgument(f"{given_text} does not fit {signature.declaration(name)}{f' with {used}' * bool(used)}")
        if missing := sorted(names(*declared) - sizes.keys()):
            raise BadArgument(f"{given_text} does not settle {' and '.join(missing)}; give {missing[0]} with -D")
    return sizes


def _number(text: str) -> int | float | complex:
    if text.lower() in ("true", "false"):
        return text.lower() == "true"
    return int(text) if re.fullmatch(r"[-+]?\d+", text) else complex(text) if "j" in text else float(text)
