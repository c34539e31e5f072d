import html
import signal
import sys
import tempfile
import threading
import time
import webbrowser
from pathlib import Path
from queue import SimpleQueue

import click

from sdfgtool.backends.interface import backend_named
from sdfgtool.cli.calls import call_arguments, capture_option, define_option, emulate_option, inputs_option
from sdfgtool.cli.common import backend_option, compiler_options, repeat_option, threads_option
from sdfgtool.editor.runs import Runs
from sdfgtool.editor.server import Server
from sdfgtool.editor.workspace import Workspace
from sdfgtool.errors import SdfgError
from sdfgtool.inputs.definitions import parse_definitions
from sdfgtool.ir.nodes import Program
from sdfgtool.runtime.arguments import Signature
from sdfgtool.runtime.callee import integers_in

_SECONDS_TO_CONFIRM = 10


@click.command()
@click.argument("file", required=False, type=click.Path(dir_okay=False, path_type=Path))
@click.option("--port", type=click.IntRange(0, 65535), default=0, metavar="N", help="[default: any free one]")
@click.option("--no-browser", is_flag=True, help="Only print the address, as for an SSH tunnel.")
@inputs_option
@capture_option
@define_option
@backend_option
@emulate_option
@repeat_option
@threads_option
@compiler_options
def edit(
    file: Path | None,
    port: int,
    no_browser: bool,
    inputs: Path | None,
    capture: Path | None,
    definitions: tuple[str, ...],
    backend: str,
    emulate: bool,
    repeat: int,
) -> None:
    """Edit, transform, profile and debug a program in the browser.

    Without a FILE, or with one that does not exist yet, the program starts empty. The address goes to standard output.
    Whoever has it can run code as you. Ctrl-C ends the server.

    \b
      sdfgtool edit in.sdfg -D N=512
      sdfgtool edit new.sdfg --no-browser --port 8123
    """
    if file == Path("-"):
        raise click.UsageError("name a file: standard input could not be saved to")
    backend = "cuda" if emulate and backend in ("cpu", "interpret") else backend
    backend_named(backend)
    runs = Runs(
        lambda signature, given, scale: call_arguments(signature, inputs, given, scale, capture),
        definitions,
        backend,
        emulate,
        repeat,
        seeds=not (inputs or capture),
    )
    workspace = Workspace(file, runs)
    if (program := workspace.timeline.program).arguments:
        _settle_sizes(runs, program)
    server = Server(workspace, port)
    click.echo(server.url)
    if sys.stderr.isatty():
        click.echo("the editor is at this address until you press Ctrl-C", err=True)
    if workspace.recovery.leftovers():
        click.echo("an editor ended with unsaved work; the page offers to recover it", err=True)
    signal.signal(signal.SIGPIPE, signal.SIG_IGN)  # A tab that is closed in the middle of an answer ends nothing.
    threading.Thread(target=server.http.serve_forever, daemon=True).start()
    with tempfile.TemporaryDirectory() as folder:
        if not no_browser:
            _open_browser(server.url, Path(folder))
        _wait(workspace)
    workspace.recovery.clear()  # The user has given the work up. Any other end leaves it to be recovered.


def _settle_sizes(runs: Runs, program: Program) -> None:
    """The page shows those of stored inputs. If these do not fit, the program may yet be edited to take them."""
    if runs.definitions:
        parse_definitions(Signature(program, checks_uses=False), runs.definitions)
    if runs.seeds:
        return
    try:
        signature = Signature(program, checks_uses=False)
        stored = integers_in(signature, runs.make_arguments(signature, runs.definitions, 1))
    except SdfgError as error:
        click.echo(f"warning: {error}", err=True)
    else:
        runs.definitions = (*(f"{name}={value}" for name, value in stored.items()), *runs.definitions)


def _open_browser(url: str, private: Path) -> None:
    """Through a file of the user's own, since other users of the machine can see a browser's command line."""
    leader = private / "editor.html"
    leader.write_text(f'<!doctype html><meta http-equiv="refresh" content="0; url={html.escape(url)}">')
    threading.Thread(target=webbrowser.open, args=(leader.as_uri(),), daemon=True).start()


def _wait(workspace: Workspace) -> None:
    """Presses are queued, since as an exception a second one could arrive while the first is being handled."""
    presses: SimpleQueue[float] = SimpleQueue()
    signal.signal(signal.SIGINT, lambda *_: presses.put(time.monotonic()))
    warned = -float("inf")
    while (pressed := presses.get()) - warned >= _SECONDS_TO_CONFIRM and workspace.is_unsaved:
        warned = pressed
        click.echo("\nthere is unsaved work; save it in the browser, or press Ctrl-C again to lose it", err=True)
