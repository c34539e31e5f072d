"""The programs that `profile` times, each with arguments that make their times comparable."""

from __future__ import annotations

import warnings
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from sdfgtool.cli.calls import call_arguments
from sdfgtool.errors import BadArgument
from sdfgtool.inputs.definitions import parse_definitions
from sdfgtool.profiling.measurement import Subject
from sdfgtool.runtime.arguments import Signature
from sdfgtool.runtime.callee import Callee


def prepare_subjects(
    callees: Sequence[tuple[str, Callee]],
    inputs: Path | None,
    capture: Path | None,
    definitions: tuple[str, ...],
    usual_sizes: Mapping[str, Any],
) -> list[Subject]:
    """All get the arguments of the first, as far as these fit. Seeded data takes open sizes from `usual_sizes`."""
    (_, first), *others = callees
    known = {name for _, callee in callees for name in callee.signature.program.arguments}

    def own_definitions(callee: Callee) -> tuple[str, ...]:
        strangers = known.difference(callee.signature.program.arguments)
        return tuple(each for each in definitions if _defined(each) not in strangers)

    def own_arguments(callee: Callee, sizes: Mapping[str, Any]) -> dict[str, Any]:
        own = own_definitions(callee)
        usual = () if inputs or capture else _open_sizes(callee.signature, own, sizes)
        return call_arguments(callee.signature, inputs, (*usual, *own), callee.scale, capture)

    arguments = [own_arguments(first, usual_sizes)]
    for name, callee in others:
        signature = callee.signature
        offered = arguments[0] | parse_definitions(signature, own_definitions(callee))[0]
        if shared := _shared(offered, signature):
            arguments.append(shared)
            continue
        if not inputs and not capture:
            _require_extents(name, signature, offered)
            warnings.warn(f"{name} cannot take the first program's arguments, and gets its own", stacklevel=1)
        arguments.append(own_arguments(callee, arguments[0]))
    for name, callee in callees:
        if callee.built and callee.built[1].preload:
            warnings.warn(f"{name} is sanitized, so its times say little", stacklevel=1)
    return [
        Subject(callee.signature, callee.launcher(), given, callee.backend, callee.emulate)
        for (_, callee), given in zip(callees, arguments, strict=True)
    ]


def _defined(definition: str) -> str:
    return definition.partition("=")[0].strip()


def _open_sizes(signature: Signature, definitions: tuple[str, ...], sizes: Mapping[str, Any]) -> list[str]:
    """As definitions. A given shape may settle any size, so then there are none."""
    if any(_defined(each) in signature.arrays for each in definitions):
        return []
    return [f"{name}={size}" for name, size in sizes.items() if name in signature.scalars and type(size) is int]


def _require_extents(name: str, signature: Signature, offered: Mapping[str, Any]) -> None:
    """Bare pointers do not give their sizes away, and made-up ones would compare the same kernel at other sizes."""
    missing = [each for each, scalar in signature.scalars.items() if scalar.is_extent and each not in offered]
    if missing and signature.arrays.keys() - set(signature.results) <= offered.keys():
        raise BadArgument(f"{name} needs {', '.join(missing)} to take the first program's arrays; give them with -D")


def _shared(arguments: Mapping[str, Any], signature: Signature) -> dict[str, Any] | None:
    with suppress(BadArgument):
        own = {name: arguments[name] for name in signature.program.arguments if name in arguments}
        return signature.bind(own, rearrange=True)
    return None
