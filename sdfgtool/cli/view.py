from pathlib import Path
from typing import Any

import click

from sdfgtool.backends.interface import backend_named
from sdfgtool.cli.common import (
    STANDARD,
    backend_option,
    display_name,
    file_argument,
    read_bytes,
    read_program,
    write_bytes,
)
from sdfgtool.cli.progress import status_line
from sdfgtool.editor.counts import costs_of
from sdfgtool.editor.description import describe
from sdfgtool.editor.generated import code_of
from sdfgtool.editor.page import page_of
from sdfgtool.editor.pictures import dot_of, svg_of
from sdfgtool.editor.sizes import require_lengths
from sdfgtool.editor.storage import positions_in
from sdfgtool.errors import BadArgument, InvalidProgram
from sdfgtool.formats import files
from sdfgtool.ir.nodes import Program

_SUFFIXES = (".html", ".htm", ".svg", ".dot", ".gv")


@click.command()
@file_argument
@click.argument("later", required=False, type=click.Path(allow_dash=True))
@click.option(
    "-o",
    "--output",
    required=True,
    type=click.Path(dir_okay=False, allow_dash=True),
    help="A page (.html), or a static picture (.svg or .dot). - writes the page to standard output.",
)
@click.option(
    "-D", "definitions", multiple=True, metavar="NAME=VALUE", help="The value that a symbol starts with (N=512)."
)
@click.option(
    "--profile",
    "report",
    type=click.Path(dir_okay=False, path_type=Path),
    metavar="REPORT",
    help="Show the times from `profile FILE [LATER] --depth 2 -o REPORT`.",
)
@click.option("--expand", is_flag=True, help="Collapse nothing in an SVG, however large the program.")
@backend_option
def view(
    file: str,
    later: str | None,
    output: str,
    definitions: tuple[str, ...],
    report: Path | None,
    expand: bool,
    backend: str,
) -> None:
    """Draw the graph, as a page that works offline or as a picture.

    The page has search, an outline, the text form, the generated code, and overlays of operations, bytes and time.
    With a LATER version, it shows the two side by side: the nests that changed, the steps behind them, and their times.

    \b
      sdfgtool view in.sdfg -o page.html
      sdfgtool view in.sdfg --profile report.json -o graph.svg
      sdfgtool view in.sdfg out.sdfg -o change.html
    """
    suffix = ".html" if output == STANDARD else Path(output).suffix.lower()
    if suffix not in _SUFFIXES:
        raise BadArgument(f"-o {output}: the name must end in .html, .svg or .dot")
    if expand and suffix != ".svg":
        raise BadArgument("--expand is for an SVG; a page has a button for it, and DOT collapses nothing")
    if report and suffix in (".dot", ".gv"):
        raise BadArgument("--profile is for a page or an SVG")
    if "" in (file, later):
        raise BadArgument("a program's name is empty")
    if later and suffix not in (".html", ".htm"):
        raise BadArgument("two programs are compared on a page, so the name must end in .html")
    if file == later == STANDARD:
        raise BadArgument("only one program can come from standard input")
    backend_named(backend)
    with status_line() as show:
        show("reading")
        earlier, comparison = read_program(file) if later else None, None
        content, name = read_bytes(later or file), display_name(later or file)
        program, findings = files.check(content, name)
        if program is None or findings.errors:
            raise InvalidProgram("\n".join(f"{name}: {finding}" for finding in findings.errors))
        symbols = _symbols(program, definitions)
        if earlier:
            show("comparing")
            comparison, profile = _comparison([display_name(file), name], [earlier, program], backend, symbols, report)
            symbols = comparison["sizes"] | symbols
        else:
            profile = _times(report, program) if report else None
            symbols = (profile["sizes"] if profile else {}) | symbols
        shown = describe(program, findings, positions_in(content))
        show("drawing")
        if suffix == ".svg":
            picture = svg_of(shown, profile, expand)
        elif suffix in (".dot", ".gv"):
            picture = dot_of(shown["scene"])
        else:
            data = {"shown": shown, "costs": costs_of(program, symbols), "code": code_of(program, backend)}
            more = {"profile": profile, "symbols": symbols, "comparison": comparison}
            picture = page_of("viewer", program.name, data | more)
    write_bytes(output, picture)


def _times(report: Path, program: Program) -> dict[str, Any]:
    from sdfgtool.editor.measurements import times_of  # These load NumPy.
    from sdfgtool.profiling.report import read_report

    content = read_report(report)
    if not content.get("elements"):
        raise BadArgument(f"{report} has no times of elements; make it with `profile --instrument -o REPORT`")
    return times_of(content, program)


def _comparison(
    names: list[str], programs: list[Program], backend: str, sizes: dict[str, int], report: Path | None
) -> tuple[dict[str, Any], dict[str, Any] | None]:
    """With the profile of the later one."""
    from sdfgtool.editor.comparison import comparison_of  # These load NumPy.
    from sdfgtool.editor.lineage import lineage_of
    from sdfgtool.editor.measurements import is_on, times_of
    from sdfgtool.profiling.report import read_pair

    reports = read_pair(report) if report else []
    is_named_in_reverse = [each.get("file") for each in reports] == names[::-1] != names
    if all(map(is_on, reports[::-1], programs)) and (is_named_in_reverse or not all(map(is_on, reports, programs))):
        reports.reverse()
    profile = times_of(reports[1], programs[1]) if reports else None
    lineage = lineage_of([(each, "") for each in programs])
    return comparison_of(names, programs, lineage, backend, sizes, reports), profile


def _symbols(program: Program, definitions: tuple[str, ...]) -> dict[str, Any]:
    if not definitions:
        return {}
    from sdfgtool.inputs.definitions import defined_integers  # It loads NumPy.

    require_lengths(program, sizes := defined_integers(program, definitions))
    return sizes
