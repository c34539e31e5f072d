"""Checks `profile` itself: what its timers cost, whether they add up, and its median.

docs/performance.md gives the method. It takes about three minutes, and exits with 1 if a target is missed.
"""

import argparse
import ctypes
import json
import re
import statistics
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np

from sdfgtool.formats import files
from sdfgtool.inputs.generator import seeded_arguments
from sdfgtool.runtime.arguments import Signature

EXAMPLES = Path(__file__).parents[1] / "examples"
SIZES = {
    "atax": {"M": 3000, "N": 3000},
    "gemm_loops": {"N": 500, "K": 500, "M": 500},
    "jacobi_2d": {"N": 1000, "M": 1000, "steps": 10},
    "mlp": {"B": 600, "K": 600, "H": 600, "M": 600},
    "softmax": {"B": 16, "N": 500, "M": 1000},
}
CALLS, ROUNDS = 20, 15


def tool(*words):
    done = subprocess.run([sys.executable, "-m", "sdfgtool", *map(str, words)], capture_output=True, text=True)
    if done.returncode and not done.stdout:
        sys.exit(done.stderr)
    return done


def profile(*words):
    return json.loads(tool("profile", *words, "--json").stdout)


def time_outside(folder, inputs):
    """Runs in a process of its own, and calls the library as its header says, with none of sdfgtool's code."""
    entry, parameters = re.search(
        r"int (sdfg_\w+)\((.*?)\);", next(Path(folder).glob("*.h")).read_text(), re.S
    ).groups()
    originals = dict(np.load(inputs))
    arguments, taken = {name: value.copy() for name, value in originals.items()}, []
    values = [arguments[parameter.split()[-1]] for parameter in parameters.split(",")]
    raw = [ctypes.c_void_p(each.ctypes.data) if each.ndim else np.ctypeslib.as_ctypes(each) for each in values]
    function = partial(ctypes.CDLL(str(next(Path(folder).glob("*.so"))))[entry], *raw)
    function()
    written = [name for name, value in originals.items() if not np.array_equal(value, arguments[name])]
    for _ in range(5 + CALLS):
        for name in written:
            np.copyto(arguments[name], originals[name])
        start = time.perf_counter()
        function()
        taken.append(time.perf_counter() - start)
    print(1e3 * statistics.median(taken[5:]))


def check_timers(kernels, scratch):
    print(f"{'':<12}{'median ms':>10}{'timers cost':>13}{'95% interval':>19}{'sum of timers':>15}{'to outside':>11}")
    missed = False
    for name in kernels:
        program, folder, inputs = scratch / f"{name}.sdfg", scratch / name, scratch / "inputs.npz"
        tool("optimize", EXAMPLES / name / "dace2.sdfg", "-o", program)
        tool("build", program, "-o", folder)
        np.savez(inputs, **seeded_arguments(Signature(files.load(program)), SIZES[name], {}))
        report = profile(folder, "--inputs", inputs, "--instrument", "--repeat", ROUNDS * CALLS)
        cost, covered = report["timer_overhead"], sum(each["ms"] for each in report["elements"]) / report["median_ms"]
        outside, ratios = [sys.executable, __file__, "--outside", folder, inputs], []
        for _ in range(ROUNDS):
            ours = profile(folder, "--inputs", inputs, "--repeat", CALLS)["median_ms"]
            ratios.append(ours / float(subprocess.check_output(outside)))
        apart, interval = statistics.median(ratios) - 1, f"{cost['low']:+.1%} to {cost['high']:+.1%}"
        print(
            f"{name:<12}{report['median_ms']:>10.2f}{cost['value']:>+13.1%}{interval:>19}{covered:>15.1%}{apart:>+11.1%}"
        )
        missed |= cost["value"] >= 0.02 or abs(covered - 1) > 0.05 or abs(apart) > 0.05
    print("targets: a cost under 2%, a sum within 5% of the median, and a median within 5% of the outside timer's")
    return missed


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kernels", nargs="*", choices=SIZES, default=list(SIZES))
    parser.add_argument("--outside", nargs=2, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.outside:
        return time_outside(*options.outside)
    sys.stdout.reconfigure(line_buffering=True)
    with tempfile.TemporaryDirectory() as scratch:
        missed = check_timers(options.kernels, Path(scratch))
    sys.exit(missed)


if __name__ == "__main__":
    main()
