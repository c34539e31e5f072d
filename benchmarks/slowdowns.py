"""Looks for programs that `optimize` makes slower than they are as read, or under `parallelize.json`.

Each folder has a `dace2.sdfg`. One with a `kernel.py` runs at its bench size, and others on seeded arguments. All run
again at a size that fits the second cache. `optimize` is told no sizes.
"""

import argparse
import json
import runpy
from math import inf, prod
from pathlib import Path

import numpy as np
from regret import milliseconds

from sdfgtool.errors import SdfgError
from sdfgtool.formats import files
from sdfgtool.inputs.generator import Generator
from sdfgtool.model.machine import this_machine
from sdfgtool.optimize.optimizer import optimize
from sdfgtool.optimize.target import target_for
from sdfgtool.runtime.arguments import Signature
from sdfgtool.runtime.executable import launcher_for
from sdfgtool.runtime.timing import time_calls
from sdfgtool.transforms.recipe import parse_recipe
from sdfgtool.transforms.replayer import replay

PARALLELIZE = parse_recipe(json.loads((Path(__file__).parents[1] / "recipes/parallelize.json").read_text()), "recipe")
LIMIT, NOISE_MS, LONG_MS = 1.1, 0.002, 10


def versions_of(folder):
    """Optimized, as read, and under the recipe."""
    program = files.load(folder / "dace2.sdfg")
    return optimize(program, target_for({})).program, program, replay(program, PARALLELIZE, True).program


def shrunk(spec, most_bytes):
    """The bench sizes, with all extents cut by one factor until the arrays fit."""
    arrays = [kind.rstrip("]").split("[") for kind in spec["ARGS"].values() if "[" in kind]
    bench, factor = spec["SIZES"]["bench"], 1.0
    extents = {name for name in bench if any(name in shape.replace(",", " ").split() for _, shape in arrays)}
    while True:
        sizes = {
            name: max(int(size * factor), min(size, 5)) if name in extents else size for name, size in bench.items()
        }
        if factor < 1e-9 or most_bytes >= sum(
            np.dtype(kind).itemsize * prod(eval(f"({shape},)", {}, sizes)) for kind, shape in arrays
        ):
            return sizes
        factor *= 0.95


def seeded(signature, launcher, most_bytes):
    """Sizes grow until the arrays no longer fit, or a call gets long, as it soon does where the work is quadratic."""
    fitting = None
    for power in range(11, 0, -1):
        arguments = Generator(signature, {}, {}).usual(4.0**-power)
        if fitting and sum(np.asarray(each).nbytes for each in arguments.values()) > most_bytes:
            break
        fitting = arguments
        if time_calls(launcher, signature, arguments, 1)[0].milliseconds > LONG_MS:
            break
    return fitting


def arguments_for(folder, program, launcher, is_small):
    signature, cache = Signature(program), this_machine().second_cache
    if not (folder / "kernel.py").exists():
        return seeded(signature, launcher, cache if is_small else inf)
    spec = runpy.run_path(str(folder / "kernel.py"))
    sizes = shrunk(spec, cache) if is_small else spec["SIZES"]["bench"]
    made = spec["make_inputs"](np.random.default_rng(0), **sizes)
    made = {name: np.asarray(made[name], kind.partition("[")[0])[()] for name, kind in spec["ARGS"].items()}
    return signature.bind({name: size for name, size in sizes.items() if name in program.arguments} | made)


def report(folder, program, launchers):
    """Returns at how many of the two sizes it is slower."""
    line, slower = f"{folder.name:<26}", 0
    for is_small in (False, True):
        optimized, *others = milliseconds(launchers, arguments_for(folder, program, launchers[1], is_small))
        slower += (is_slower := optimized > LIMIT * min(others) + NOISE_MS)
        line += f"{optimized:>10.3f}{optimized / min(others):>7.2f}{' slower' * is_slower:<7}"
    print(line, flush=True)
    return slower


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", nargs="+", type=Path)
    print(f"{'':<26}{'large (ms)':>10}{'ratio':>7}{'small (ms)':>17}{'ratio':>7}")
    counts = []
    for folder in parser.parse_args().folders:
        try:
            versions = versions_of(folder)
            counts.append(report(folder, versions[1], [launcher_for(each, "cpu") for each in versions]))
        except SdfgError as error:
            print(f"{folder.name:<26}left out: {str(error)[:80]}")
    print(f"{sum(map(bool, counts))} of {len(counts)} programs are more than 10% slower at one size or both")


if __name__ == "__main__":
    main()
