"""What tuning gains over plain `optimize`, and how much of that its database gives to renamed and resized copies.

`tune` and `judge` are separate runs, which share only the files in the folder. `cluster` needs Dask.
"""

import argparse
import ast
import json
import re
import runpy
import subprocess
import sys
import time
from dataclasses import replace
from pathlib import Path
from statistics import geometric_mean, median
from tempfile import TemporaryDirectory

import numpy as np

from sdfgtool.formats import files
from sdfgtool.runtime.arguments import Signature
from sdfgtool.runtime.executable import launcher_for
from sdfgtool.runtime.isolation import in_child
from sdfgtool.runtime.timing import Stopwatch

RESIZED, SMALLEST_RESIZED = 0.83, 16
PROCESSES, PAIRS = 2, 4


def sdfgtool(*words):
    return subprocess.run(
        [sys.executable, "-m", "sdfgtool", *map(str, words)], stdout=subprocess.PIPE, check=True
    ).stdout


def inputs_of(kernel, sizes):
    made = kernel["make_inputs"](np.random.default_rng(0), **sizes)
    return {name: np.asarray(value, kernel["ARGS"][name].partition("[")[0]) for name, value in made.items()}


def tune(options):
    for folder in options.kernels:
        kernel, stem = runpy.run_path(str(folder / "kernel.py")), options.folder / folder.name
        with TemporaryDirectory() as scratch:
            np.savez(inputs := Path(scratch, "in.npz"), **inputs_of(kernel, kernel["SIZES"]["bench"]))
            words = "--inputs", inputs, "--tune", options.seconds, "--database", options.folder / "tuning.db"
            report = sdfgtool("optimize", folder / "dace2.sdfg", *words, "--json", "-o", f"{stem}.sdfg")
        Path(f"{stem}.json").write_bytes(report)
        print(folder.name, *json.loads(report)["trials"][-3:], sep="\n  ")


def renamed(program):
    """The text form, with new names whose alphabetical order is the reverse of the old."""
    text, old = files.write(replace(program, history=None), "text").decode(), sorted(program.containers, reverse=True)
    new = {name: f"v{number:03}" for number, name in enumerate(old)}
    tree = ast.parse(text)
    for node in ast.walk(tree):
        for field in {ast.Name: ["id"], ast.arg: ["arg"]}.get(type(node), ()):
            setattr(node, field, new.get(getattr(node, field), getattr(node, field)))
    return re.sub(r"def \w+", "def other", ast.unparse(tree), count=1), new


def speedup(signature, launchers, given):
    """The median over pairs of calls, in several processes. Both must give the same results."""

    def ratios():
        inputs = signature.bind(given, rearrange=True)
        originals = {name: inputs[name] for name in signature.written}
        arguments = inputs | {name: array.copy("K") for name, array in originals.items()}
        watches, results = [Stopwatch(each, arguments, originals) for each in launchers], []
        for watch in watches:
            watch.sample()
            results.append([arguments[name].ravel()[::7].copy() for name in originals])
        for pair in zip(*results, strict=True):
            np.testing.assert_allclose(*pair, rtol=1e-6, atol=1e-6 * np.abs(pair[0]).max())
        turns = ({each: each.sample().milliseconds for each in watches[:: (-1) ** at]} for at in range(PAIRS))
        return [times[watches[0]] / times[watches[1]] for times in turns]

    return median(ratio for _ in range(PROCESSES) for ratio in in_child(ratios))


def judge(options):
    rows = []
    for folder in options.kernels:
        kernel, stem = runpy.run_path(str(folder / "kernel.py")), options.folder / folder.name
        source, sizes = folder / "dace2.sdfg", kernel["SIZES"]["bench"]
        text, names = renamed(files.load(source))
        Path(f"{stem}.copy.py").write_text(text)
        other = {name: round(size * RESIZED) if size > SMALLEST_RESIZED else size for name, size in sizes.items()}
        own = [f"-D{name}={size}" for name, size in sizes.items()]
        theirs = [f"{stem}.copy.py", *(f"-D{names[name]}={size}" for name, size in other.items())]
        versions = {
            "plain": [source, *own],
            "copy.plain": theirs,
            "copy.reused": [*theirs, "--database", options.folder / "tuning.db"],
        }
        for version, words in versions.items() if not options.only_times else ():
            sdfgtool("optimize", *words, "-o", f"{stem}.{version}.sdfg")
        plain, copy, reused = (files.load(f"{stem}.{version}.sdfg") for version in versions)
        contests = [(plain, files.load(f"{stem}.sdfg"), sizes, {}), (copy, reused, other, names)]
        gains = []
        for old, new, at, naming in contests:
            launchers = [launcher_for(each, "cpu") for each in (old, new)]
            if not options.only_builds:
                given = {naming.get(name, name): each for name, each in inputs_of(kernel, at).items()}
                gains.append(1.0 if old == new else speedup(Signature(old), launchers, given))
        if gains:
            report = json.loads(Path(f"{stem}.json").read_text())["tuning"]
            rows.append((gains[0], report["best_measured"], gains[1]))
            print(
                f"{folder.name:20} tuned {gains[0]:.2f}, best measured {rows[-1][1]:.2f}, copy {gains[1]:.2f}", end=""
            )
            print(f", {report['measurements']} measurements:", "; ".join(each["changes"] for each in report["kept"]))
    if rows:
        tuned, best, copies = map(geometric_mean, zip(*rows, strict=True))
        print(f"geometric means: tuned {tuned:.3f}, best measured {best:.3f}, copies {copies:.3f}")
        print(f"the database gives {(copies - 1) / (tuned - 1):.0%} of the gain" if tuned > 1 else "nothing was gained")


def cluster(options):
    """The real searches and a real scheduler, with workers that sleep in place of each build and timing."""
    from distributed import LocalCluster

    from sdfgtool.optimize.target import target_for
    from sdfgtool.tuning import jobs, workshop
    from sdfgtool.tuning.cluster import cluster_at
    from sdfgtool.tuning.keys import SizeClass, nest_key
    from sdfgtool.tuning.search import Search
    from sdfgtool.tuning.tuner import tune
    from sdfgtool.tuning.versions import Versions, nests_in

    chance, spans, surveys, searches = np.random.default_rng(0), [], {}, []
    for folder in options.kernels:
        sizes = runpy.run_path(str(folder / "kernel.py"))["SIZES"]["bench"]
        versions = Versions(files.load(folder / "dace2.sdfg"), target_for(sizes))
        loops = list(nests_in((program := versions.plain.program).body))
        nests = [
            jobs.Nest(each.id, nest_key(each, program.containers), "", "", SizeClass(0, 0), 1 / len(loops))
            for each in loops
        ]
        changes = versions.changes((), ids := tuple(each.id for each in loops), ids)
        surveys[folder.name] = jobs.Surveyed(dict(zip(nests, changes, strict=True)), 0.5, 0.01)
        searches.append(Search(folder.name, versions, None))

    def sleep(self, job, seconds):
        start = time.monotonic()
        time.sleep(chance.uniform(0.5, 1.5))
        spans.append((start, time.monotonic()))
        if isinstance(job, jobs.Survey):
            return surveys[job.study]
        if isinstance(job, jobs.Final):
            return jobs.Verdict(0.9, True, result=searches[0].result)
        if chance.random() < 0.1:
            return jobs.Verdict(0.9, True, changes=surveys[job.study].nests[job.nest])
        return jobs.Verdict(1.05)

    workshop.Workshop.run = sleep
    local = {"processes": False, "threads_per_worker": 1, "protocol": "tcp", "host": "127.0.0.1"}
    local |= {"dashboard_address": None, "scheduler_kwargs": {"dashboard_address": "127.0.0.1:0"}}
    with LocalCluster(n_workers=options.workers, **local) as own, cluster_at(own.scheduler_address) as pool:
        start = time.monotonic()
        tune(searches, pool, start + options.seconds, lambda _: None)
        end = time.monotonic()
        time.sleep(2)
    busy = sum(min(stop, end) - min(begin, end) for begin, stop in spans) / options.workers / (end - start)
    print(f"{options.workers} workers were busy for {busy:.0%} of {end - start:.0f} s, with {len(spans)} jobs")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=["tune", "judge", "cluster"])
    parser.add_argument("kernels", nargs="+", type=Path, help="folders with a kernel.py and a dace2.sdfg")
    parser.add_argument("--folder", type=Path, default=Path("build/tuning"))
    parser.add_argument("--seconds", type=float, default=60)
    parser.add_argument("--workers", type=int, default=32)
    parser.add_argument("--only-builds", action="store_true", help="judge: make the versions, and time nothing")
    parser.add_argument("--only-times", action="store_true", help="judge: time what --only-builds has made")
    options = parser.parse_args()
    options.folder.mkdir(parents=True, exist_ok=True)
    {"tune": tune, "judge": judge, "cluster": cluster}[options.part](options)


if __name__ == "__main__":
    main()
