"""Lists what scripts and programs can rely on, a line for each fact.

`python tests/compatibility/interface.py` adds the new lines to interface.txt. It never removes one.
"""

import inspect
import json
import subprocess
import sys
import tempfile
from importlib import resources
from pathlib import Path

import click

import sdfgtool
from sdfgtool.cli.main import COMMANDS, cli
from sdfgtool.settings import OPTIONS
from sdfgtool.transforms.catalog import ALIASES, describe_step, step_names

RELEASED = Path(__file__).with_name("interface.txt")
STORED = Path(__file__).with_name("stored") / "1"
TEXT, NATIVE, SIZES = STORED / "scale.sdfg.py", STORED / "scale.sdfg", ("-D", "N=4", "-D", "M=3")
REPORTS = {
    "validate": ["validate", "faulty.sdfg.py"],
    "simplify": ["simplify", TEXT, "-o", "out.sdfg"],
    "transform --list": ["transform", TEXT, "--list", "--all"],
    "optimize": ["optimize", TEXT, "--explain", "-o", "out.sdfg"],
    "history": ["history", NATIVE],
    "verify": ["verify", TEXT, "other.sdfg.py", "--backend", "interpret"],
    "analyze": ["analyze", TEXT, "-D", "N=400", "-D", "M=300"],
    "build": ["build", TEXT, "-o", "built"],
    "inputs": ["inputs", TEXT, *SIZES],
    "run": ["run", "built", *SIZES],
    "profile": ["profile", "built", *SIZES, "--baseline", STORED / "report.json", "--max-slowdown", "1000000%"],
    "profile --instrument": ["profile", "built", *SIZES, "--instrument"],
    "profile A B": ["profile", "built", "built", *SIZES],
    "debug": ["debug", TEXT, *SIZES, "-c", "break 3", "-c", "continue", "-c", "print B"],
    "config": ["config"],
    "doctor": ["doctor"],
}


def command_line():
    for name in COMMANDS:
        yield f"command {name}"
        for parameter in cli.get_command(click.Context(cli), name).params:
            for flag in (*parameter.opts, *parameter.secondary_opts) if isinstance(parameter, click.Option) else ():
                yield f"command {name} {flag}{'' if parameter.is_flag else ' VALUE'}"
                yield from (f"command {name} {flag} {each}" for each in getattr(parameter.type, "choices", ()))
    yield from (f"setting {key} {option.variable}" for key, option in OPTIONS.items())


def steps():
    for step in map(describe_step, step_names()):
        yield f"step {step.name}"
        yield from (f"step {step.name} role {at} {field.name}" for at, field in enumerate(step.roles))
        yield from (f"step {step.name} result {name}" for name in step.step.RESULTS)
        for field in step.parameters:
            yield f"step {step.name} parameter {field.name}"
        yield from (
            f"step {step.name} optional {field.name}"
            for field in (*step.roles, *step.parameters)
            if not field.is_required
        )
    yield from (f"step {alias}" for alias in ALIASES)
    bundled = resources.files("sdfgtool.recipes").iterdir()
    yield from (f"recipe {file.name}" for file in bundled if file.name.endswith(".json"))


def python_names():
    named = {name: getattr(sdfgtool, name) for name in sdfgtool.__all__}
    for owner in (sdfgtool.Program, sdfgtool.Builder):
        named |= {f"{owner.__name__}.{name}": each for name, each in vars(owner).items() if not name.startswith("_")}
    for name, each in named.items():
        yield f"python {name}"
        for at, parameter in enumerate(inspect.signature(each).parameters.values() if inspect.isfunction(each) else ()):
            place = "keyword" if parameter.kind is parameter.KEYWORD_ONLY else at
            if parameter.name != "self":
                yield f"python {name} {place} {parameter.replace(annotation=parameter.empty)}"


def key_paths(value, path=""):
    if isinstance(value, dict):
        for key, inner in value.items():
            yield f"{path}.{key}"
            yield from key_paths(inner, f"{path}.{key}")
    for inner in value if isinstance(value, list) else ():
        yield from key_paths(inner, f"{path}[]")


def reports_and_header(folder):
    (folder / "faulty.sdfg.py").write_text("def f(A: float64[4]):\n    A[4] = 0\n")
    (folder / "other.sdfg.py").write_text(TEXT.read_text().replace("alpha *", "alpha +"))
    for title, words in REPORTS.items():
        command = [sys.executable, "-m", "sdfgtool", *words, "--json"]
        done = subprocess.run(command, capture_output=True, cwd=folder, text=True)
        assert done.stdout, (title, done.stderr)
        yield from (f"json {title} {path}" for path in key_paths(json.loads(done.stdout)))
    yield from (f"built {file.name}" for file in (folder / "built").iterdir())
    header = " ".join((folder / "built" / "scale.h").read_text().split())
    yield "c " + header[header.index("int sdfg_scale") :].partition(";")[0]


def interface(folder):
    return {*command_line(), *steps(), *python_names(), *reports_and_header(folder)}


def released():
    return set(RELEASED.read_text().splitlines())


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        RELEASED.write_text("".join(f"{line}\n" for line in sorted(released() | interface(Path(scratch)))))
