"""Arguments, input and output that the subcommands share."""

from __future__ import annotations

import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import click
import orjson

from sdfgtool.cli.overwriting import check_outputs
from sdfgtool.errors import BadArgument
from sdfgtool.formats import files
from sdfgtool.ir.nodes import Program
from sdfgtool.runtime.atomic import write_atomically
from sdfgtool.settings import Settings, read_settings, using

Command = TypeVar("Command", bound=Callable[..., Any])
STANDARD = "-"
file_argument = click.argument("file", default=STANDARD, type=click.Path(allow_dash=True))
output_option = click.option(
    "-o", "--output", default=STANDARD, type=click.Path(allow_dash=True), help="Write here, not to standard output."
)
form_option = click.option(
    "--to",
    "form",
    type=click.Choice(list(files.WRITERS)),
    default="native",
    show_default=True,
    help="The format to write. Give it to replace a program in another format.",
)
json_option = click.option("--json", "as_json", is_flag=True, help="Report as JSON.")


def settings() -> Settings:
    """Those of the running command. The first call reads the file."""
    found: Settings | None = click.get_current_context().find_root().obj
    return found or use_settings(read_settings())


def use_settings(chosen: Settings) -> Settings:
    """Until the command ends."""
    context = click.get_current_context().find_root()
    context.obj = chosen
    context.with_resource(using(chosen))
    return chosen


def configured_backend() -> str:
    from sdfgtool.backends.interface import backend_named

    setting = settings()["backend"]
    try:
        if setting.source != "default":
            backend_named(str(setting.value))
    except BadArgument as error:
        raise BadArgument(f"{setting.place}: {error}") from None
    return str(setting.value)


def _override(_: click.Context, option: click.Parameter, value: int | str | None) -> None:
    if value is not None:
        use_settings(settings().with_flag(str(option.name), value))


def _setting_option(name: str, **attributes: Any) -> Callable[[Command], Command]:
    """It takes effect by itself, so the command has no parameter for it."""
    return click.option(name, expose_value=False, callback=_override, **attributes)


backend_option = click.option(
    "--backend",
    default=configured_backend,
    metavar="NAME",
    help="cpu, cuda, hip, or interpret to check every access.  [default: the setting, else cpu]",
)
repeat_option = click.option(
    "--repeat",
    type=click.IntRange(min=1),
    default=lambda: settings()["repeat"].value,
    metavar="N",
    help="The timed calls.  [default: the setting, else 10]",
)
threads_option = _setting_option("--threads", type=click.IntRange(min=1), metavar="N", help="The CPU threads.")


def compiler_options(command: Command) -> Command:
    """--compiler and --flags, for a command that compiles. Like `threads_option`, they add no parameters to it."""
    compiler = _setting_option("--compiler", metavar="COMMAND", help="The C++ compiler for the CPU.")
    return compiler(_setting_option("--flags", metavar="FLAGS", help="More flags for that compiler.")(command))


def display_name(file: str) -> str:
    return "<stdin>" if file == STANDARD else click.format_filename(file)


def read_bytes(file: str) -> bytes:
    check_outputs()  # Ahead of all work, and of the first of several outputs.
    if file != STANDARD:
        return files.content_of(file)
    if sys.stdin is None or sys.stdin.isatty():
        raise BadArgument("name a file, or pipe one in")
    return files.content_of(sys.stdin.buffer)


def read_program(file: str) -> Program:
    return files.read(read_bytes(file), display_name(file))


def write_bytes(output: str, content: bytes) -> None:
    check_outputs()
    if output == STANDARD:
        click.echo(content, nl=False)
    else:
        write_atomically(Path(output), content)


def write_code(output: str, text: str, language: str) -> None:
    """In colour on a terminal, and exactly as it is anywhere else."""
    if output != STANDARD or not sys.stdout.isatty():
        write_bytes(output, text.encode())
        return
    from rich.console import Console
    from rich.syntax import Syntax

    Console().print(Syntax(text, language, theme="ansi_dark").highlight(text), end="", soft_wrap=True)


def tell(remark: str) -> None:
    click.echo(remark, err=True)


def print_json(report: Any) -> None:
    click.echo(orjson.dumps(report, option=orjson.OPT_INDENT_2))
