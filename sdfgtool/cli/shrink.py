"""`--shrink`: writes a small case for a difference that `verify` has found."""

from __future__ import annotations

import shlex
from contextlib import suppress
from pathlib import Path

import click
import numpy as np

from sdfgtool.cli.common import write_bytes
from sdfgtool.cli.progress import status_line
from sdfgtool.errors import SdfgError
from sdfgtool.formats import files
from sdfgtool.ir.nodes import Program
from sdfgtool.runtime.archives import archive_of
from sdfgtool.transforms.recipe import parse_recipe
from sdfgtool.transforms.replayer import replay
from sdfgtool.transforms.targets.recording import recipe_of, recipe_text
from sdfgtool.verification.comparison import Verdict
from sdfgtool.verification.outline import key_of, outline
from sdfgtool.verification.shrinking.inputs import elements_in
from sdfgtool.verification.shrinking.shrinker import Reproducer, Shrinker
from sdfgtool.verification.subject import Setting

_ON_THE_CPU = Setting("cpu")


def shrink_into(folder: Path, second: Program, verdict: Verdict, setting: Setting = _ON_THE_CPU) -> None:
    """After Ctrl-C, it writes what it has."""
    if not verdict.difference:
        return
    if not verdict.case:
        click.echo("nothing to shrink, since the programs did not run", err=True)
        return
    with status_line() as show:
        shrinker = Shrinker(second, verdict.case, verdict.difference, setting, show)
        start = shrinker.best
        with suppress(KeyboardInterrupt):
            shrinker.run()
    best = shrinker.best
    contents = _files_of(best)
    folder.mkdir(parents=True, exist_ok=True)
    for name, content in contents.items():
        write_bytes(str(folder / name), content)
    first, other, inputs = ("./" * str(folder).startswith("-") + str(folder / name) for name in contents)
    options = ["--backend", setting.backend] * (setting.backend != "cpu") + ["--emulate"] * setting.emulate
    commands = [["verify", first, "-" if best.steps else other, "--inputs", inputs, *options]]
    commands[:0] = [["replay", first, other]] * bool(best.steps)
    counts = (
        f"{best.statements} of {start.statements} statements",
        *[f"the step{'s' * (len(best.steps) > 1)} {', '.join(each['transformation_type'] for each in best.steps)}"]
        * bool(best.steps),
        f"{elements_in(best.arguments)} of {elements_in(start.arguments)} input values",
    )
    click.echo(f"shrunk to {', '.join(counts[:-1])} and {counts[-1]}: {best.difference}", err=True)
    click.echo("  " + " | ".join(shlex.join(["sdfgtool", *words]) for words in commands), err=True)


def _files_of(case: Reproducer) -> dict[str, bytes]:
    containers = case.first.containers
    arrays = {name: np.asarray(value, containers[name].dtype.name) for name, value in case.arguments.items()}
    if not case.steps:
        both = {f"{name}.sdfg.py": files.write(getattr(case, name), "text") for name in ("first", "second")}
        return both | {"inputs.npz": archive_of(arrays)}
    steps, name, content = recipe_of(case.second), "program.sdfg", files.write(case.first, "native")
    with suppress(SdfgError):  # The text form lacks the ids of blocks and states, which a step may need.
        text = files.write(case.first, "text")
        again = replay(files.read(text, name), parse_recipe(steps, "recipe")).program
        if key_of(outline(again.body)) == key_of(outline(case.second.body)):
            name, content = "program.sdfg.py", text
    return {name: content, "recipe.json": recipe_text(steps), "inputs.npz": archive_of(arrays)}
