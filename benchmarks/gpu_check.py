"""Checks and times the GPU backend on a real GPU. docs/gpu.md gives the method.

The exit status is 0 if all is right and meets its target, 1 if not, 3 without a GPU, and 4 if time ran out first.
"""

import argparse
import hashlib
import json
import math
import os
import re
import shutil
import signal
import statistics
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

from gpu_checks.cases import paths_of
from gpu_checks.machinery import CHECKS, LIMITS

from sdfgtool.backends.interface import compiling_backend
from sdfgtool.runtime.atomic import write_atomically

ROOT = Path(__file__).resolve().parents[1]
PARTS = ("results", "limits", "speed", "sanitizer")
BESIDE = {"cupy": 3.0, "dace": 1.5}
BUILDING_S, RUNNING_S = 280, 60  # The most that one job may take.
VERDICT_S = 300
CORES = len(os.sched_getaffinity(0))


class Check:
    """`figures` has the outcome of each finished job, by part and name. Each job that it lacks is done."""

    def __init__(self, options):
        self.options, self.deadline = options, time.monotonic() + options.seconds
        self.lock, self.running, self.unfinished = threading.Lock(), set(), 0
        self.paths = self.chosen(paths_of([each.absolute() for each in options.kernels], options.shared.absolute()))
        self.figures = {"identity": identity_of(options)}
        with suppress(OSError, ValueError):
            if (earlier := json.loads(options.json.read_text())).get("identity") == self.figures["identity"]:
                self.figures = earlier
        for part in self.figures.keys() - {"identity"} if options.again else ():
            self.figures[part] = {
                name: each for name, each in self.figures[part].items() if not each.keys() & {"problem", "skipped"}
            }
        self.folder = options.folder.absolute() / self.figures["identity"]["code"]
        options.json.parent.mkdir(parents=True, exist_ok=True)

    def chosen(self, named):
        return {name: each for name, each in named.items() if re.search(self.options.only, name)}

    def scratch(self, name):
        (folder := self.folder / re.sub(r"\W", "_", name)).mkdir(parents=True, exist_ok=True)
        return folder

    def run(self, job, name, patience, wrapper=(), **variables):
        """The job's outcome, or None if our time ran out."""
        if (left := self.deadline - time.monotonic()) <= 0:
            return None
        scratch, label = self.scratch(name), "-".join([job, *wrapper[2:3]])
        (answer := scratch / f"{label}.json").unlink(missing_ok=True)
        subject = ["machinery", name] if job == "machinery" else [job, self.paths[name]]
        where = self.options.backend, "emulator" if self.options.emulate else "gpu"
        command = [*wrapper, sys.executable, "-P", "-m", "gpu_checks", *subject, scratch, *where, answer]
        path = os.pathsep.join(filter(None, [str(ROOT / "benchmarks"), os.environ.get("PYTHONPATH")]))
        with (log := answer.with_suffix(".log")).open("w") as output:
            environment = os.environ | variables | {"PYTHONPATH": path}
            process = subprocess.Popen(command, stdout=output, stderr=output, env=environment, process_group=0)
        self.running.add(process.pid)
        try:
            status = process.wait(min(patience, left))
        except subprocess.TimeoutExpired:
            os.killpg(process.pid, signal.SIGKILL)
            process.wait()
            return {"problem": f"no answer in {patience} s"} if patience < left else None
        finally:
            self.running.discard(process.pid)
        if time.monotonic() > self.deadline and status:
            return None
        said = " ".join(log.read_text(errors="replace").split())
        if wrapper and "Device not supported" in said:
            return {"skipped": "compute-sanitizer does not support this device"}
        return {"problem": f"status {status}: {said[:300]}"} if status else json.loads(answer.read_text())

    def stop(self):
        self.deadline = 0
        for group in list(self.running):
            with suppress(ProcessLookupError):
                os.killpg(group, signal.SIGKILL)

    def note(self, part, name, outcome):
        with self.lock:
            if outcome is None:
                self.unfinished += 1
                return
            self.figures.setdefault(part, {})[name] = outcome
            write_atomically(self.options.json, json.dumps(self.figures, indent=1).encode())
            numbers = (f"{key} {value:.3g}" for key, value in outcome.items() if isinstance(value, float))
            skipped = outcome.get("skipped") and f"skipped: {outcome['skipped']}"
            print(
                f"{part:<10}{name:<32}{outcome.get('problem') or skipped or ', '.join(numbers) or 'right'}", flush=True
            )

    def missing(self, part, names):
        return [name for name in names if name not in self.figures.get(part, {})]

    def in_parallel(self, work, items):
        with ThreadPoolExecutor(self.options.jobs) as pool:
            try:
                list(pool.map(work, items))
            except BaseException:
                self.stop()
                raise

    def right_cases(self):
        found = self.figures.get("results", {})
        return [name for name in self.paths if name in found and "problem" not in found[name]]

    def results(self):
        def check(name):
            self.note("results", name, self.run("machinery" if name in CHECKS else "results", name, BUILDING_S))

        names = [*self.paths, *self.chosen(CHECKS)]
        (interim := threading.Timer(VERDICT_S, self.verdict, [names])).start()
        try:
            self.in_parallel(check, self.missing("results", names))
        finally:
            interim.cancel()
        self.verdict(names)

    def verdict(self, names):
        found = {name: each for name, each in self.figures.get("results", {}).copy().items() if name in names}
        wrong, skipped = ([name for name, each in found.items() if key in each] for key in ("problem", "skipped"))
        counts = (
            f"{len(found) - len(wrong) - len(skipped)} right, {len(skipped)} skipped, {len(names) - len(found)} not run"
        )
        print(f"\nverdict: {len(wrong)} wrong{''.join(f' ({name})' for name in wrong)}, {counts}\n", flush=True)

    def limits(self):
        for name in self.missing("limits", self.chosen(LIMITS)):
            self.in_parallel(lambda name: self.note("limits", name, self.run("machinery", name, BUILDING_S)), [name])

    def speed(self):
        """A few cases at a time are built side by side and then timed alone, so that a short run has figures too."""
        cases = [
            name
            for name in reversed(self.right_cases())
            if any(self.missing(each, [name]) for each in ("ours", *BESIDE))
        ]
        for first in range(0, len(cases), count := max(self.options.jobs // 2, 1)):
            group = cases[first : first + count]
            builds = [("build_dace", "dace", "dace.built"), ("prepare", "ours", "large.pickle")]
            self.in_parallel(self.build, [(name, *each) for each in builds for name in group])
            for name in group:
                self.in_parallel(self.time, [name])

    def build(self, work):
        name, job, part, product = work
        if (self.scratch(name) / product).exists() or (part == "dace" and not self.missing(part, [name])):
            return
        if outcome := self.run(job, name, BUILDING_S, OMP_NUM_THREADS="2", OPENBLAS_NUM_THREADS="2"):
            self.note(part, name, outcome)

    def time(self, name):
        for part in (each for each in ("ours", *BESIDE) if self.missing(each, [name])):
            has_failed = "problem" in self.figures.get("ours", {}).get(name, {})
            outcome = {"skipped": "ours has failed"} if has_failed else self.run(f"time_{part}", name, RUNNING_S)
            self.note(part, name, outcome)
            if outcome is None:
                return
        (self.scratch(name) / "large.pickle").unlink(missing_ok=True)

    def sanitizer(self):
        if self.options.emulate or self.options.backend != "cuda" or not shutil.which("compute-sanitizer"):
            print("compute-sanitizer was not run: it needs to be installed, and an NVIDIA GPU")
            return

        def check(name):
            outcome = {}
            for tool in ("memcheck", "racecheck", "synccheck"):
                wrapper = ("compute-sanitizer", "--tool", tool, "--error-exitcode", "9")
                if (outcome := self.run("sanitized", name, BUILDING_S, wrapper)) != {}:
                    break
            self.note("sanitizer", name, outcome)

        cases = [name for name in self.right_cases() if self.figures["results"][name].get("has_barriers")]
        self.in_parallel(check, self.missing("sanitizer", cases))


def identity_of(options):
    """Figures count only for the code and the device that gave them."""
    digest = hashlib.sha256(f"{options.backend} {options.emulate}".encode())
    for folder in ("sdfgtool", "backends", "transforms", "benchmarks/gpu_checks"):
        for file in sorted(each for each in (ROOT / folder).rglob("*.*") if each.is_file() and each.suffix != ".pyc"):
            digest.update(file.read_bytes())
    devices = ["the emulator"] if options.emulate else compiling_backend(options.backend).dialect.devices()[0]
    return {"code": digest.hexdigest()[:16], "backend": options.backend, "device": " ".join(devices)}


def shares_of(figures):
    """Each with its target. A peer counts where both it and we are right."""
    limits = figures.get("limits", {})
    shares = {name: (each["share"], LIMITS[name][1]) for name, each in limits.items() if "share" in each}
    ours = {name: each["ms"] for name, each in figures.get("ours", {}).items() if "ms" in each}
    for peer, target in BESIDE.items():
        if ratios := [
            each["ms"] / ours[name] for name, each in figures.get(peer, {}).items() if "ms" in each and name in ours
        ]:
            shares[f"times as fast as {peer}, on {len(ratios)} programs"] = statistics.geometric_mean(ratios), target
    return shares


def conclude(check):
    figures, is_emulated = check.figures, check.options.emulate
    shares = {} if is_emulated else shares_of(figures)
    for what, (value, target) in shares.items():
        print(f"{what}: {value:.2f}{f', below the target of {target}' * (value < target)}")
    own = [
        (part, *each) for part in ("results", "limits", "ours", "sanitizer") for each in figures.get(part, {}).items()
    ]
    problems = [f"{part}, {name}: {outcome['problem']}" for part, name, outcome in own if "problem" in outcome]
    remarks = ["this ran on the CPU, so its times mean nothing"] * is_emulated
    remarks += ["time ran out; the same command goes on from here"] * bool(check.unfinished)
    print(*problems, *remarks, f"the figures are in {check.options.json}, and the logs in {check.folder}", sep="\n")
    return 4 if check.unfinished else int(bool(problems) or any(value < target for value, target in shares.values()))


def parts_in(text):
    if unknown := set(text.split(",")) - set(PARTS):
        raise argparse.ArgumentTypeError(f"there is no part {min(unknown)}; they are {', '.join(PARTS)}")
    return text.split(",")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kernels", nargs="*", type=Path)
    parser.add_argument("--backend", default="cuda", choices=["cuda", "hip"])
    parser.add_argument("--emulate", action="store_true", help="on the CPU, and by default only the results")
    parser.add_argument("--shared", type=Path, default=ROOT.parent / "shared", help="the folder with more programs")
    parser.add_argument("--only", type=re.compile, default="", help="a pattern for the names of programs and checks")
    parser.add_argument("--parts", type=parts_in, help=f"of {','.join(PARTS)}")
    parser.add_argument("--seconds", type=float, default=math.inf, help="when to stop; the next run goes on from there")
    parser.add_argument("--again", action="store_true", help="repeat the jobs that failed or were skipped")
    parser.add_argument("--jobs", type=int, default=min(CORES, 16), help="how many to build or check at once")
    parser.add_argument("--json", type=Path, default=ROOT / "build/gpu-check.json", help="the figures so far")
    parser.add_argument("--folder", type=Path, default=ROOT / "build/gpu-check", help="for builds and logs")
    options = parser.parse_args()
    if not options.emulate:
        probe = subprocess.run(
            [sys.executable, "-c", "import cupy; cupy.zeros(1).get()"], capture_output=True, text=True
        )
        if probe.returncode or not compiling_backend(options.backend).dialect.devices():
            reason = probe.stderr.strip().rpartition("\n")[2] or f"there is none for {options.backend}"
            parser.exit(3, f"this needs a GPU and CuPy ({reason}); --emulate checks the results on the CPU\n")
    check = Check(options)
    if not (check.paths or check.chosen(CHECKS | LIMITS)):
        parser.error(f"no program or check is named like {options.only.pattern}")
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        for part in PARTS:
            if part == "results" or part in (options.parts or ([] if options.emulate else PARTS)):
                getattr(check, part)()
    except KeyboardInterrupt:
        check.unfinished += 1
    sys.exit(conclude(check))


if __name__ == "__main__":
    main()
