"""Where the arguments of a call come from: an archive, a capture, or seeded data."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path
from typing import Any

from sdfgtool.errors import BadArgument
from sdfgtool.inputs.definitions import parse_definitions
from sdfgtool.inputs.generator import Generator
from sdfgtool.runtime.archives import read_archive
from sdfgtool.runtime.arguments import Signature
from sdfgtool.runtime.captures import Capture, find_capture, require_capture

Tell = Callable[[str], object]  # Gets what the user should know of the choice.
_MOST_NAMED = 24


def arguments_from(
    signature: Signature,
    inputs: Path | None,
    definitions: tuple[str, ...],
    scale: float = 1,
    capture: Path | None = None,
    *,
    tell: Tell,
) -> dict[str, Any]:
    """From the inputs, which then also renew the capture; else from the capture; else seeded."""
    scalars, shapes = parse_definitions(signature, definitions)
    if not (source := inputs or capture):
        return seeded(signature, scalars, shapes, scale, tell=tell)
    if shapes:
        raise BadArgument(f"-D {next(iter(shapes))} gives a shape, but the arrays come from {source}")
    if inputs and not inputs.is_dir():
        arguments = signature.bind(read_archive(inputs, signature.dtypes) | scalars, rearrange=True)
    else:
        arguments = require_capture(source).arguments(signature, scalars)
    if inputs and capture:
        take_capture(Capture(capture), signature, arguments, tell)
    return arguments


def seeded(
    signature: Signature,
    scalars: dict[str, Any],
    shapes: dict[str, tuple[int, ...]],
    scale: float,
    seed: int = 0,
    *,
    tell: Tell,
) -> dict[str, Any]:
    """Says which integers were chosen."""
    generator = Generator(signature, scalars, shapes)
    arguments = generator.usual(scale, seed)
    settled = {*scalars, *generator.sizes.strides}
    integers = (name for name, scalar in signature.scalars.items() if scalar.dtype.is_integer and name not in settled)
    if chosen := [f"-D {name}={arguments[name]}" for name in integers]:
        rest = len(chosen) - _MOST_NAMED
        listed = " ".join(chosen[:_MOST_NAMED]) + f" and {rest} more, which `sdfgtool inputs --json` lists" * (rest > 0)
        tell(f"using seeded data, with {listed}")
    return arguments


def take_capture(capture: Capture, signature: Signature, arguments: dict[str, Any], tell: Tell) -> None:
    """One that already has these arguments keeps its writes, unless new ones are coming."""
    misfit = (old := find_capture(capture.folder)) and old.misfit(signature, arguments)
    if misfit or not old or capture.watched:
        capture.save(signature, arguments)
    state = "using the arguments captured" if old else "captured the arguments"
    tell(f"{misfit}; took it again" if misfit else f"{state} in {capture.folder}")
