"""Builds and times GT4Py programs with sdfgtool and with GT4Py's own CPU backends, each on its own storages.

Run it in an environment with GT4Py and icon4py, as `make bench-gt4py` does. GT4Py's builds are slow, so each is made
once, and its folder keeps the CPU seconds that it took. docs/performance.md gives the method.
"""

import argparse
import json
import os
import re
import shutil
import statistics
import subprocess
import sys
import time
from importlib import import_module
from pathlib import Path

import numpy as np

from gt4py_programs import LARGE, Size

OURS = "sdfgtool"
PEERS = {
    "cartesian": ("gt:cpu_ifirst", "gt:cpu_kfirst", "dace:cpu", "dace:cpu_kfirst", "dace:cpu_KJI"),
    "declarative": ("gtfn", "dace"),
    "dycore": ("gtfn", "dace"),
}
ROUNDS, CALLS = 4, 3
TINY, TINY_CALLS, TINY_CASES = Size((4, 4), (3, 3), 4), 300, ("horizontal_diffusion", "hyperdiffusion", "gradient")


def configure(folder):
    """Ahead of GT4Py's import."""
    os.environ.update(GT_CACHE_ROOT=str(folder), GT4PY_BUILD_CACHE_DIR=str(folder), XDG_CACHE_HOME=str(folder))
    os.environ.update(GT4PY_BUILD_CACHE_LIFETIME="persistent", GT4PY_BUILD_JOBS_MODE="serial")
    os.environ["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"


def prepared(kind, case, name, size=LARGE):
    if name == OURS:
        run_cpu = import_module("sdfgtool.gt4py").run_cpu
        backend = "sdfgtool:cpu" if kind == "cartesian" else run_cpu
    elif kind == "cartesian":
        backend = name
    else:  # On a mesh they may count on their own layout, as in icon4py.
        is_mesh = case not in import_module("gt4py_programs.declarative").ON_A_GRID
        runners = import_module(f"gt4py.next.program_processors.runners.{name}")
        settings = runners.GTFNConfig if name == "gtfn" else runners.DaCeConfig
        backend = getattr(runners, f"make_{name}_toolchain")(settings(unstructured_horizontal_has_unit_stride=is_mesh))
    return import_module(f"gt4py_programs.{kind}").CASES[case](backend, size)


def record_of(folder, case, name):
    return folder / f"{case} {name}.json"


def build(folder, kind, case, name):
    """In a process of its own. The imports and GT4Py's parsing of the definitions are not counted."""
    run, before = prepared(kind, case, name), sum(os.times()[:4])
    run.compile()
    record_of(folder, case, name).write_text(json.dumps({"cpu_seconds": sum(os.times()[:4]) - before}))


def measure(kind, case, names, size=LARGE, calls=CALLS):
    """The median seconds of a call through GT4Py, for each backend that gives our results."""
    runs = {name: prepared(kind, case, name, size) for name in names}
    for run in runs.values():
        run.compile()
        run.call()
    for name, run in list(runs.items()):
        ours = runs[OURS].arrays.items()
        if wrong := [key for key, array in ours if not np.allclose(array, run.arrays[key], 1e-7, 1e-9)]:
            print(f"{case}: {name} differs from {OURS} in {', '.join(wrong)}", file=sys.stderr)
            del runs[name]
    samples = {name: [] for name in runs}
    for _ in range(ROUNDS):
        for name, run in runs.items():
            for _ in range(calls):
                start = time.perf_counter()
                run.call()
                samples[name].append(time.perf_counter() - start)
    return {name: statistics.median(each) for name, each in samples.items()}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--builds", type=Path, default=Path("build/gt4py"), help="the folder that keeps them")
    parser.add_argument("--only", default="", help="a regular expression for the programs")
    parser.add_argument("--peers", default="", help="one for the backends to build; all that are built are timed")
    parser.add_argument("--build-only", action="store_true")
    parser.add_argument("--time-only", action="store_true", help="do not build with sdfgtool again")
    parser.add_argument("--one-build", nargs=3, help=argparse.SUPPRESS)
    options = parser.parse_args()
    (folder := options.builds.absolute()).mkdir(parents=True, exist_ok=True)
    configure(folder)
    if options.one_build:
        return build(folder, *options.one_build)
    cases = [(kind, case) for kind in PEERS for case in import_module(f"gt4py_programs.{kind}").CASES]
    cases = [(kind, case) for kind, case in cases if re.search(options.only, case)]
    if not options.time_only:
        for ours in [folder / "sdfgtool", *folder.glob(".gt4py_cache/sdfgtool"), *folder.glob(".gt_cache/*/sdfgtool*")]:
            shutil.rmtree(ours, ignore_errors=True)
        for kind, case in cases:
            peers = [name for name in PEERS[kind] if re.search(options.peers, name)]
            for name in (OURS, *(name for name in peers if not record_of(folder, case, name).exists())):
                subprocess.run([sys.executable, __file__, "--builds", folder, "--one-build", kind, case, name])
    if options.build_only:
        return None
    print("| program | fastest of GT4Py | its call | ours | ratio | its build | ours | ratio | its others |")
    ratios, tiny = [], {}
    for kind, case in cases:
        records = {name: record_of(folder, case, name) for name in (OURS, *PEERS[kind])}
        builds = {name: json.loads(file.read_text())["cpu_seconds"] for name, file in records.items() if file.exists()}
        calls = measure(kind, case, builds)
        ours = calls.pop(OURS)
        if case in TINY_CASES:
            tiny[case] = measure(kind, case, builds, TINY, TINY_CALLS)
        if not calls:
            print(f"| {case} | | | {1e3 * ours:.2f} ms | | | {builds[OURS]:.1f} s | | |")
            continue
        best, *others = sorted(calls, key=calls.get)
        ratios.append((calls[best] / ours, builds[best] / builds[OURS]))
        print(
            f"| {case} | {best} | {1e3 * calls[best]:.2f} ms | {1e3 * ours:.2f} ms | {ratios[-1][0]:.2f} "
            f"| {builds[best]:.1f} s | {builds[OURS]:.1f} s | {ratios[-1][1]:.1f} "
            f"| {', '.join(f'{name} {1e3 * calls[name]:.2f} ms' for name in others)} |"
        )
    if ratios:
        calls, builds = (statistics.geometric_mean(each) for each in zip(*ratios, strict=True))
        print(f"geometric means over {len(ratios)}: calls {calls:.2f}, builds {builds:.1f}")
    for case, calls in tiny.items():
        print(f"a tiny call of {case}:", ", ".join(f"{name} {1e6 * each:.1f} µs" for name, each in calls.items()))
    return None


if __name__ == "__main__":
    main()
