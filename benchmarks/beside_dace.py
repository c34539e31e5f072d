"""Measures sdfgtool beside DaCe in one run: validating, building, and the speed of the code.

docs/performance.md gives the method. Each kernel folder has a kernel.py and a dace2.sdfg.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

SDFGTOOL = Path(sys.executable).with_name("sdfgtool")
WORKER = Path(__file__).with_name("worker.py")
VALIDATE_IN_DACE = "import sys, dace; dace.SDFG.from_file(sys.argv[1]).validate()"
TARGETS = {"validate": 8, "build": 4, "run": 1}
# Settings that would slow one side or the other.
UNSET = ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE", "PYTHONDONTWRITEBYTECODE")


def output_of(command, **variables):
    environment = {name: value for name, value in os.environ.items() if name not in UNSET} | variables
    done = subprocess.run(list(map(str, command)), env=environment, capture_output=True, text=True)
    if done.returncode:
        sys.exit(f"{' '.join(map(str, command))} failed:\n{done.stderr[-2000:]}")
    return done.stdout


def seconds(command, repeat, scratch):
    """The median for the whole process, each time with an empty build cache."""
    samples = []
    for _ in range(repeat):
        cache = tempfile.mkdtemp(dir=scratch)
        start = time.perf_counter()
        output_of(command, XDG_CACHE_HOME=cache)
        samples.append(time.perf_counter() - start)
    return statistics.median(samples)


def measure(kernel, dace_python, scratch, wanted):
    """For each figure, DaCe's seconds and ours; and the ratio of the builds if DaCe's import is not counted."""
    program, parallel, figures = kernel / "dace2.sdfg", scratch / "parallel.sdfg", {}
    if "validate" in wanted:
        figures["validate"] = [
            seconds([dace_python, "-c", VALIDATE_IN_DACE, program], 3, scratch),
            seconds([SDFGTOOL, "validate", program], 7, scratch),
        ]
    # On both sides, idle OpenMP threads would otherwise take cores from those of OpenBLAS.
    variables = {"GOMP_SPINCOUNT": "10000"} if "MatMul" in program.read_text() else {}
    variables["PATH"] = f"{dace_python.parent}{os.pathsep}{os.environ['PATH']}"

    def worker(python, side):
        command = [python, WORKER, side, kernel, scratch, *["--no-calls"] * ("run" not in wanted)]
        return json.loads(output_of(command, **variables).splitlines()[-1])

    build = seconds([SDFGTOOL, "build", program, "-o", scratch / "plain"], 3, scratch)
    theirs = worker(dace_python, "dace")
    figures["build"] = [theirs["build_s"], build]
    if "run" in wanted:
        output_of([SDFGTOOL, "transform", program, "--recipe", "parallelize.json", "-o", parallel])
        output_of([SDFGTOOL, "build", parallel, "-o", scratch / "built"], XDG_CACHE_HOME=str(scratch))
        figures["run"] = [theirs["run_s"], worker(sys.executable, "sdfgtool")["run_s"]]
    return figures, (theirs["build_s"] - theirs["import_s"]) / build


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kernels", nargs="+", type=Path)
    parser.add_argument("--dace-python", type=Path, required=True, help="a Python that has DaCe")
    parser.add_argument("--only-builds", action="store_true", help="neither validate nor run")
    options = parser.parse_args()
    targets = {"build": TARGETS["build"]} if options.only_builds else TARGETS
    ratios, without_import = {figure: [] for figure in targets}, []
    print(f"{'ms':<14}" + "".join(f"{figure + ': DaCe':>16}{'ours':>8}{'ratio':>7}" for figure in targets))
    for kernel in options.kernels:
        with tempfile.TemporaryDirectory() as scratch:
            figures, ratio = measure(kernel.absolute(), options.dace_python.absolute(), Path(scratch), targets)
        without_import.append(ratio)
        cells = []
        for figure, (theirs, ours) in figures.items():
            ratios[figure].append(theirs / ours)
            cells.append(f"{theirs * 1e3:>16.0f}{ours * 1e3:>8.0f}{theirs / ours:>7.1f}")
        print(f"{kernel.name:<14}{''.join(cells)}", flush=True)
    print()
    for figure, target in targets.items():
        mean = statistics.geometric_mean(ratios[figure])
        verdict = "met" if mean >= target else "MISSED"
        print(f"{figure}: geomean {mean:.2f}, lowest {min(ratios[figure]):.2f}; the target of {target} is {verdict}")
    print(f"build, not counting DaCe's import: geomean {statistics.geometric_mean(without_import):.2f}")


if __name__ == "__main__":
    main()
