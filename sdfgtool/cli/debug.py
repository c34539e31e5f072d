from __future__ import annotations

import os
import shutil
import signal
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import click

from sdfgtool.analysis.validation import validate
from sdfgtool.cli.calls import call_arguments, capture_option, define_option, inputs_option
from sdfgtool.cli.common import STANDARD, display_name, file_argument, json_option, print_json, read_bytes
from sdfgtool.debugger.session import CHECKS, USUAL_CHECKS, Session
from sdfgtool.debugger.shell import COMMANDS, Shell, Text, command_of
from sdfgtool.errors import BadArgument, InvalidProgram
from sdfgtool.formats import files
from sdfgtool.ir.nodes import History, Program
from sdfgtool.runtime.arguments import Signature
from sdfgtool.runtime.callee import DEBUGGED_SCALE
from sdfgtool.runtime.folder import read_folder

_PROMPT = "(sdfg) "
_STYLES: dict[str, dict[str, Any]] = {
    "event": {"fg": "cyan"},
    "finding": {"fg": "red", "bold": True},
    "present": {"bold": True},
}
Line = tuple[str, str]  # Where a command stands, and its text.


@click.command()
@file_argument
@inputs_option
@capture_option
@define_option
@click.option(
    "-x", "--script", type=click.Path(dir_okay=False, allow_dash=True), help="Run the commands in this file, and end."
)
@click.option("-c", "--command", "commands", multiple=True, help="One more command, after the script. May be repeated.")
@click.option("-i", "--interactive", is_flag=True, help="Go on at the prompt after those commands.")
@click.option(
    "--catch",
    default=",".join(USUAL_CHECKS),
    show_default=True,
    metavar="CHECKS",
    help=f"Some of {', '.join(CHECKS)}, or none. An access out of bounds always stops the run.",
)
@json_option
@click.pass_context
def debug(
    context: click.Context,
    file: str,
    inputs: Path | None,
    capture: Path | None,
    definitions: tuple[str, ...],
    script: str | None,
    commands: tuple[str, ...],
    interactive: bool,
    catch: str,
    as_json: bool,
) -> None:
    """Run a program step by step in the interpreter.

    It stops at breakpoints and watchpoints, and at the first NaN, access out of bounds, read of a value that was never
    written, or race in a map; after one of those the exit status is 1. `help` at the prompt lists the commands.

    \b
      sdfgtool debug in.sdfg -D N=8
      sdfgtool debug in.sdfg --inputs in.npz -c continue -c print
      sdfgtool debug in.sdfg -c 'break 7 if i == 3' -c continue -i
    """
    is_terminal = sys.stdin is not None and (sys.stdout if file == STANDARD else sys.stdin).isatty()
    if not script and not commands and not interactive:
        script, interactive = (None, True) if is_terminal else (STANDARD, False)
    if file == STANDARD and script == STANDARD:
        raise BadArgument("the commands come from standard input, so name the program's file; or give -c or --script")
    if interactive and (as_json or not is_terminal):
        raise BadArgument("--json needs -c or --script, without -i" if as_json else "-i needs a terminal")
    lines = _script_lines(script, commands)
    program = _read(file)
    if interactive and file == STANDARD:  # The pipe has brought the program, and the terminal takes its place.
        with Path(os.ctermid()).open() as terminal:
            os.dup2(terminal.fileno(), sys.stdin.fileno())
    arguments = call_arguments(Signature(program, checks_uses=False), inputs, definitions, DEBUGGED_SCALE, capture)
    checks = [] if catch == "none" else [word for word in catch.replace(",", " ").split() if word != "bounds"]
    with Session(program, arguments, checks) as session:
        shell = Shell(session, shutil.get_terminal_size().columns if sys.stdout.isatty() else 80)
        if as_json:
            _report_as_json(shell, lines)
        else:
            _show(shell.report())
            for place, line in _until_quit(shell, lines):
                click.secho(_PROMPT + line, dim=True)
                _show(_execute(shell, place, line))
        if interactive:
            _converse(shell)
    context.exit(bool(shell.findings))


def _read(file: str) -> Program:
    """Unlike the other commands, this one takes a program that is sure to go out of bounds."""
    if file != STANDARD and Path(file).is_dir():
        return read_folder(Path(file))[1]
    program, findings = files.check(read_bytes(file), name := display_name(file), warnings=False)
    errors = findings.errors
    if program and errors:
        # In a program with a history, such an access is only a warning.
        others = validate(replace(program, history=History(program, ())), warnings=False).errors
        outside = set(validate(program, warnings=False).errors) - set(others)
        errors = [error for error in errors if error not in outside]
    if program is None or errors:
        raise InvalidProgram("\n".join(f"{name}: {error}" for error in errors))
    return program


def _script_lines(script: str | None, commands: tuple[str, ...]) -> Iterator[Line]:
    """Standard input is read a line at a time, so that another program can wait for each answer."""
    text: Iterable[str] = ()
    if script == STANDARD:
        text = (line.decode(errors="replace") for line in sys.stdin.buffer) if sys.stdin else ()
    elif script:
        text = Path(script).read_text("utf-8-sig", errors="replace").splitlines()

    def lines() -> Iterator[Line]:
        yield from ((f"{display_name(script or '')}:{number}", line) for number, line in enumerate(text, 1))
        yield from ((f"-c {command!r}", command) for command in commands)

    return ((place, line.strip()) for place, line in lines() if line.partition("#")[0].strip())


def _until_quit(shell: Shell, lines: Iterator[Line]) -> Iterator[Line]:
    while not shell.has_quit and (line := next(lines, None)):
        yield line


def _execute(shell: Shell, place: str, line: str) -> Iterator[Text]:
    try:
        yield from shell.execute(line)
    except BadArgument as error:
        raise BadArgument(f"{place}: {error}") from None


def _show(texts: Iterable[Text]) -> None:
    for text, tone in texts:
        click.echo(click.style(text, **_STYLES[tone]) if tone in _STYLES else text)


def _report_as_json(shell: Shell, lines: Iterator[Line]) -> None:
    answers = []
    for place, line in _until_quit(shell, lines):
        output = "\n".join(text for text, _ in _execute(shell, place, line))
        answers.append({"command": line, "output": output, "stop": asdict(shell.session.stop)})
    print_json({"commands": answers, "findings": list(map(asdict, shell.findings))})


def _converse(shell: Shell) -> None:
    import readline  # Its import gives `input` editing and a history.

    def complete(start: str, at: int) -> str | None:
        words = shell.completions(readline.get_line_buffer()[: readline.get_begidx()])
        return [*(word for word in words if word.startswith(start)), None][at]

    readline.set_completer(complete)
    readline.parse_and_bind("tab: complete")
    click.secho("`help` lists the commands", dim=True)
    repeated = ""
    while not shell.has_quit:
        try:
            line = input(_PROMPT).strip() or repeated
            repeated = ""
            if line.partition("#")[0]:
                repeated = line if COMMANDS[name := command_of(line)[0]].moves else ""
                shell.width = shutil.get_terminal_size().columns
                with _interrupting(shell.session, is_running=bool(repeated) or name == "run"):
                    _show(shell.execute(line))
        except BadArgument as error:
            click.secho(str(error), fg="red", err=True)
        except KeyboardInterrupt:
            click.echo()
        except EOFError:
            click.echo()
            return


@contextmanager
def _interrupting(session: Session, is_running: bool) -> Iterator[None]:
    """While the program runs, Ctrl-C stops it at the next element."""
    before = signal.getsignal(signal.SIGINT)
    if is_running:
        signal.signal(signal.SIGINT, lambda *_: session.interrupt())
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, before)
