"""Times the first call under `sdfgtool.jit` beside Numba's, and warm starts. docs/performance.md gives the method.

python first_calls.py [--numba-python PYTHON] KERNEL_FOLDER...
"""

import argparse
import json
import os
import runpy
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

STAGES = {
    "importing DaCe": ("sdfgtool.frontends.jit.function", "import_extra"),
    "parsing": ("sdfgtool.frontends.jit.function:Jitted", "_parse"),
    "optimizing": ("sdfgtool:Program", "optimize"),
    "compiling": ("sdfgtool.frontends.jit.store", "add"),
}


def first_call(side, folder):
    """The seconds from before the compiler's import to the end of the call."""
    spec = runpy.run_path(f"{folder}/kernel.py")
    made = spec["make_inputs"](np.random.default_rng(0), **spec["SIZES"]["small"])
    arguments = [np.array(made[name], kind.partition("[")[0])[()] for name, kind in spec["ARGS"].items()]
    figures, start = {}, time.perf_counter()
    if side == "numba":
        import numba

        numba.njit(spec["kernel"])(*arguments)
    else:
        import sdfgtool

        if side == "cold":
            time_stages(figures)
        sdfgtool.jit(spec["kernel"])(*arguments)
        assert ("dace" in sys.modules) == (side == "cold")
    return figures | {"all": time.perf_counter() - start}


def time_stages(figures):
    from pkgutil import resolve_name

    def timed(stage, function):
        def call(*args, **keywords):
            start = time.perf_counter()
            result = function(*args, **keywords)
            figures[stage] = time.perf_counter() - start - (figures["importing DaCe"] if stage == "parsing" else 0)
            return result

        return call

    for stage, (owner, name) in STAGES.items():
        setattr(resolve_name(owner), name, timed(stage, getattr(resolve_name(owner), name)))


def measured(python, side, folder, **variables):
    """None if it fails, as Numba does on some of NumPy."""
    done = subprocess.run([python, __file__, "--side", side, folder], env=os.environ | variables, capture_output=True)
    if done.returncode and side != "numba":
        sys.exit(done.stderr.decode())
    return None if done.returncode else json.loads(done.stdout)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", nargs="+")
    parser.add_argument("--numba-python")
    parser.add_argument("--side", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.side:
        print(json.dumps(first_call(options.side, *options.folders)))
        return
    from peers import python_for

    rows, numba_python = [], options.numba_python or python_for("numba")
    with tempfile.TemporaryDirectory() as cache:  # One for all, so only the first kernel compiles the run-time helpers.
        for folder in options.folders:
            cold, warm = (measured(sys.executable, side, folder, XDG_CACHE_HOME=cache) for side in ("cold", "warm"))
            row = {"first call": cold.pop("all"), **cold, "warm start": warm["all"]}
            if numba := measured(numba_python, "numba", folder, PYTHONPATH=""):
                row |= {"Numba": numba["all"], "ratio to Numba": row["first call"] / numba["all"]}
            rows.append(row)
            print(f"{Path(folder).name}: {', '.join(f'{key} {value:.2f}' for key, value in row.items())}", flush=True)
    for key in dict.fromkeys(key for row in rows for key in row):
        values = [row[key] for row in rows if key in row]
        print(f"{key}: median {statistics.median(values):.2f}, at most {max(values):.2f}, of {len(values)} kernels")


if __name__ == "__main__":
    main()
