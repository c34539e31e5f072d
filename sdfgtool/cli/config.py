import os

import click

from sdfgtool.cli.common import (
    compiler_options,
    configured_backend,
    json_option,
    print_json,
    settings,
    threads_option,
    use_settings,
)
from sdfgtool.settings import OPTIONS, Setting

_WIDEST_ALIGNED = 32  # A longer value does not push the origins of the others aside.


@click.command()
@click.option("--backend", metavar="NAME", help="cpu, cuda, hip or interpret.")
@click.option("--repeat", type=click.IntRange(min=1), metavar="N", help="The timed calls.")
@threads_option
@compiler_options
@json_option
def config(backend: str | None, repeat: int | None, as_json: bool) -> None:
    """Show each setting, and where its value comes from.

    A flag beats the environment, which beats the file. The file is the nearest sdfgtool.toml, or pyproject.toml with a
    table [tool.sdfgtool], from the working folder upwards; SDFGTOOL_CONFIG names another.

    \b
      echo 'repeat = 100' > sdfgtool.toml
      CXX=clang++ sdfgtool config --threads 4
    """
    for name, value in (("backend", backend), ("repeat", repeat)):
        if value is not None:
            use_settings(settings().with_flag(name, value))
    current = settings()
    configured_backend()
    if as_json:
        entries = {name: current[name]._asdict() | {"variable": OPTIONS[name].variable} for name in OPTIONS}
        print_json({"file": current.file and click.format_filename(current.file), "settings": entries})
        return
    texts = {name: str(current[name].value or f"({OPTIONS[name].unset})") for name in OPTIONS}
    width = max(len(text) for text in texts.values() if len(text) <= _WIDEST_ALIGNED)
    for name, text in texts.items():
        is_default = current[name].source == "default"
        value = click.style(text.ljust(width), bold=not is_default)
        click.echo(f"{name:<10}{value}  {click.style(_origin(current[name]), dim=is_default)}")
    if not current.file:
        click.echo("there is no sdfgtool.toml or [tool.sdfgtool] in use", err=True)


def _origin(setting: Setting) -> str:
    if not setting.place:
        return setting.source
    place = min(setting.place, os.path.relpath(setting.place), key=len) if setting.source == "file" else setting.place
    return f"{setting.source} {click.format_filename(place)}"
