"""Finds the subcommand, loads only that one, and turns errors into messages and exit statuses."""

from __future__ import annotations

import gc
import os
import signal
import sys
import warnings
from importlib import import_module
from typing import Any

import click

from sdfgtool import __version__
from sdfgtool.api.guard import guarded
from sdfgtool.errors import SdfgError

COMMANDS = (
    "validate",
    "show",
    "convert",
    "simplify",
    "transform",
    "replay",
    "optimize",
    "cutout",
    "database",
    "history",
    "steps",
    "verify",
    "analyze",
    "codegen",
    "build",
    "inputs",
    "run",
    "profile",
    "debug",
    "view",
    "edit",
    "machine",
    "config",
    "doctor",
)
_WITHOUT_SETTINGS = ("validate", "show", "convert", "simplify", "history", "steps", "inputs", "debug", "database")


class _LazyGroup(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        return getattr(import_module(f"sdfgtool.cli.{cmd_name}"), cmd_name) if cmd_name in COMMANDS else None

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except SdfgError as error:
            error.args = (ctx.obj.explain(str(error)),) if ctx.obj else error.args
            raise
        except KeyboardInterrupt:
            exec("")  # After one inside an `exec`, as of a dataclass, Python would end by the signal. This clears that.
            sys.exit(128 + signal.SIGINT)  # click would exit with 1, which is an answer.


@click.group(cls=_LazyGroup, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__, prog_name="sdfgtool")
@click.pass_context
def cli(context: click.Context) -> None:
    """Check, transform, compile and time SDFGs from DaCe and docc.

    FILE is a DaCe, docc, native or text program, perhaps gzipped. Left out, or as -, it is standard input.

    \b
      sdfgtool transform in.sdfg --recipe tile.json | sdfgtool profile

    Exit status: 0 done, 1 the answer is no, 2 wrong usage, 3 something is missing from this machine.
    """
    if os.environ.get("NO_COLOR"):
        context.color = False
    if context.invoked_subcommand not in _WITHOUT_SETTINGS:
        from sdfgtool.cli.common import settings  # It loads the readers, which --version does without.

        settings()


def main() -> None:
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    warnings.showwarning = lambda message, *_, **__: click.echo(f"warning: {message}", err=True)
    try:
        with guarded():
            cli(prog_name="sdfgtool")
    except SdfgError as error:
        click.echo(f"sdfgtool: {error}", err=True)
        sys.exit(error.status)
    finally:
        gc.freeze()  # Python would search all modules for cycles before it exits.
