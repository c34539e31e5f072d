"""Runs the commands of the README, of docs/ and of each --help, on stand-ins for the files that they name."""

import os
import re
import shutil
import subprocess
import sys
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pytest

import sdfgtool as api
from sdfgtool.cli.main import COMMANDS
from support import EXAMPLES, sample, sdfgtool
from support import parse as parsed

pytestmark = pytest.mark.long

ROOT, FILES = EXAMPLES.parent, Path(__file__).with_name("files")
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
# What would take long, wait for a user or act outside the scratch folder is cut down to a check of its words.
SHORTENED = {
    r"--tune \d+": "--tune 1",
    # Beside other tests, the time of several threads is unclear whatever the limit.
    r"^(sdfgtool profile .*--baseline)": r"OMP_NUM_THREADS=1 \1",
    r"x=16x500x1000": "x=2x50x100",
    r"N=\d{4}": "N=100",
    r"--max-slowdown 5%": "--max-slowdown 1000000%",
    r"^ssh .* HOST ": "",
    r"^(sdfgtool edit [^#]*)": r"\1 --help ",
    r"^make ": f"make --dry-run -C '{ROOT}' ",
    r"\| jq .*": "",
    r" -i$": "",
}
FAILURE = re.compile(r"^sdfgtool: |: error: |^different: | becomes NaN")


@dataclass
class Command:
    line: str
    typed: str = ""
    output: list = field(default_factory=list)


def blocks_of(page):
    for language, block in re.findall(r"^```(\w*)\n(.*?)^```", page.read_text(), re.M | re.S):
        if language == "sh":
            yield [Command(line) for line in block.splitlines()]
        elif block.startswith("$ "):
            yield transcript(block)


def transcript(block):
    commands = []
    for line in block.splitlines():
        if line.startswith("$ "):
            commands.append(Command(line[2:]))
        elif typed := re.match(r"\((?:sdfg|gdb)\) (.*)", line):
            commands[-1].typed += typed[1] + "\n"
        else:
            commands[-1].output.append(line)
    return commands


def without_figures(text):
    return " ".join(re.sub(r"\d[\d.]*", "#", text).split())


@pytest.fixture(scope="module")
def stand_ins(tmp_path_factory):
    folder = tmp_path_factory.mktemp("manual")
    text = {file.name.removesuffix(".sdfg.py"): file.read_text() for file in FILES.iterdir()}
    for name in ("in.sdfg", "kernel.sdfg", "program.json"):
        (folder / name).write_text(text["in"])
    (folder / "roots.sdfg.py").write_text(text["roots"])
    (folder / "shift.py").write_text(text["shift"])
    (folder / "gather.sdfg").write_text(text["gather"])
    (folder / "good.sdfg").write_text(text["good"])
    (folder / "bad.sdfg").write_text(text["good"].replace("+ t", "+ t + t * (i == 1)"))
    for name, example in {"spmv": "spmv", "mlp": "mlp", "before": "jacobi_2d", "after": "jacobi_2d"}.items():
        shutil.copy(EXAMPLES / example / "dace2.sdfg", folder / f"{name}.sdfg")
    (folder / "examples").symlink_to(EXAMPLES)
    for name in ("in", "typical"):
        np.savez(folder / f"{name}.npz", **sample(parsed(text["in"]), N=8))
    np.savez(folder / "wild.npz", A=np.ones(10), idx=[0, 1, 2, 3, 10], T=np.zeros(5))
    np.savez(folder / "matrix.npz", **sparse_inputs())
    api.loads(text["in"]).save(folder / "gpu.sdfg")
    tiled = api.loads(text["in"]).transform("LoopTiling j tile_size=8")
    tiled.save(folder / "out.sdfg")
    sdfgtool("history", "out.sdfg", "--record", "recipe.json", cwd=folder)
    sdfgtool("profile", "in.sdfg", "-D", "N=8", "--instrument", "-o", "report.json", cwd=folder)
    return folder


def sparse_inputs():
    kernel = {}
    exec((EXAMPLES / "spmv" / "kernel.py").read_text(), kernel)
    return kernel["make_inputs"](np.random.default_rng(0), **kernel["SIZES"]["small"])


def run_block(commands, folder):
    variables = os.environ | {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}", "MAKEFLAGS": ""}
    for command in commands:
        line = command.line
        for pattern, replacement in SHORTENED.items():
            line = re.sub(pattern, replacement, line)
        if line.startswith("gdb ") and not shutil.which("gdb"):
            pytest.skip("needs gdb")
        done = subprocess.run(
            ["bash", "-o", "pipefail", "-c", line],
            input=command.typed,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            cwd=folder,
            env=variables,
            text=True,
        )
        if "needs the package dace" in done.stdout:
            pytest.skip("needs DaCe: make test-long")
        if done.returncode == 3 and re.search("GPU|nvcc|hipcc|CuPy", done.stdout):
            return
        assert done.returncode == any(map(FAILURE.search, command.output)), f"{line}\n{done.stdout}"
        for first in command.output[:1]:
            assert without_figures(first) in without_figures(done.stdout), line


@pytest.mark.parametrize("page", [page for page in PAGES if any(blocks_of(page))], ids=lambda page: page.name)
def test_a_page(page, stand_ins, tmp_path):
    folder = shutil.copytree(stand_ins, tmp_path / "work", symlinks=True)
    # A listing that starts with its file's name in a comment is that file.
    for listing, name in re.findall(r"^```\w+\n((?:#|//) (\w+\.(?:py|c))\n.*?)^```", page.read_text(), re.M | re.S):
        (folder / name).write_text(listing)
    for commands in blocks_of(page):
        run_block(commands, folder)


@pytest.mark.parametrize("name", ["", *COMMANDS])
def test_the_examples_of_a_help(name, stand_ins, tmp_path):
    folder = shutil.copytree(stand_ins, tmp_path / "work", symlinks=True)
    examples = re.findall(r"^ {4}((?:\w+=\S+ )?sdfgtool .*)", sdfgtool(*name.split(), "--help").stdout, re.M)
    assert examples
    if name in ("optimize", "verify"):
        program, inputs = ("spmv", "matrix") if name == "optimize" else ("in", "in")
        sdfgtool("run", f"{program}.sdfg", "--inputs", f"{inputs}.npz", "--capture", "data", cwd=folder)
    run_block(map(Command, examples), folder)
