from contextlib import ExitStack
from pathlib import Path

import click

from sdfgtool.cli.common import json_option, print_json
from sdfgtool.tuning.database import open_database


@click.command()
@click.argument("file", type=click.Path(path_type=Path))
@click.argument("others", metavar="[OTHER]...", nargs=-1, type=click.Path(path_type=Path))
@click.option("--merge", is_flag=True, help="Add the results of the others to FILE, which is made if need be.")
@json_option
def database(file: Path, others: tuple[Path, ...], merge: bool, as_json: bool) -> None:
    """List the winners in a database of tuning, or merge others into it.

    \b
      sdfgtool optimize in.sdfg --tune 60 --database mine.db -o fast.sdfg
      sdfgtool database team.db --merge mine.db
    """
    if merge != bool(others):
        raise click.UsageError("to merge, name the databases after FILE and give --merge")
    with ExitStack() as stack:
        sources = [stack.enter_context(open_database(each)) for each in others]
        own = stack.enter_context(open_database(file, writes=merge))
        if merge:
            own.merge(sources)
        winners, losers = own.winners, own.losers()
    if as_json:
        rows = [
            {"nest": each.place.nest, "machine": each.place.machine, "saving": each.saving, "changes": each.title}
            for each in winners
        ]
        print_json({"winners": rows, "losers": losers})
        return
    for each in () if merge else winners:
        click.echo(f"{each.place.nest[:8]} on {each.place.machine}: {each.saving:.0%} saved by {each.title}")
    click.echo(f"{file} has {len(winners)} winner{'s' * (len(winners) != 1)} and {losers} other results", err=merge)
