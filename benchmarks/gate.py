"""Counts the verdicts of `profile --baseline` on an unchanged program, and on one with 30% more work.

Run it on an idle machine; it starts a busy process of its own for some trials. It exits with 1 if a target is missed.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from collections import Counter, defaultdict
from contextlib import contextmanager, nullcontext
from pathlib import Path

USUAL, SLOWER = 10, 13
PROGRAMS = {
    "stencil": """
def stencil(A: float64[700, 700], B: float64[700, 700]):
    for t in range({steps}):
        for i in map_range(1, 699, schedule="auto"):
            for j in map_range(1, 699, schedule="auto"):
                B[i, j] = 0.2 * (B[i, j] + A[i - 1, j] + A[i + 1, j] + A[i, j - 1] + A[i, j + 1])
""",
    "one_region": """
def one_region(A: float64[700, 700], B: float64[700, 700]):
    for i in map_range(1, 699, schedule="auto"):
        for t in range({steps}):
            for j in range(1, 699):
                B[i, j] = sqrt(B[i, j] * B[i, j] + A[i - 1, j] * A[i + 1, j])
""",
    "recurrence": """
def recurrence(A: float64[60000]):
    for t in range({steps}):
        for i in range(1, 60000):
            A[i] = 0.5 * (A[i - 1] + A[i])
""",
}
# The steps of each, and whether a busy process runs beside it.
CASES = {"unchanged, idle": (USUAL, False), "30% more, idle": (SLOWER, False), "30% more, busy": (SLOWER, True)}
BASELINES = {"build": "the old build", "report": "a report from -o", "times": "a report from --json"}


def tool(*words):
    done = subprocess.run([sys.executable, "-m", "sdfgtool", *map(str, words)], capture_output=True, text=True)
    if done.returncode and not done.stdout:
        sys.exit(done.stderr)
    return done


@contextmanager
def busy_process():
    spin = f"import os\nwhile os.getppid() == {os.getpid()}: pass"  # It must not outlive a killed benchmark.
    with subprocess.Popen([sys.executable, "-c", spin]) as process:
        try:
            yield
        finally:
            process.kill()


def stored_baseline(kind, build):
    report = build.with_suffix(f".{kind}.json")
    if kind == "report":
        tool("profile", build, "-o", report)
    elif kind == "times":
        report.write_text(tool("profile", build, "--json").stdout)
    return build if kind == "build" else report


def run_trials(trials, kinds, scratch):
    """The programs take turns. Each trial stores its own reports."""
    for name, text in PROGRAMS.items():
        for steps in (USUAL, SLOWER):
            (source := scratch / "program.sdfg.py").write_text(text.format(steps=steps))
            tool("build", source, "-o", scratch / f"{name}{steps}")
    found = defaultdict(list)
    for trial in range(trials):
        print(f"trial {trial + 1} of {trials}", file=sys.stderr)
        name = list(PROGRAMS)[trial % len(PROGRAMS)]
        for kind in kinds:
            baseline = stored_baseline(kind, scratch / f"{name}{USUAL}")
            for case, (steps, is_busy) in CASES.items():
                with busy_process() if is_busy else nullcontext():
                    done = tool("profile", scratch / f"{name}{steps}", "--baseline", baseline, "--json")
                found[kind, case].append(json.loads(done.stdout)["baseline"] | {"status": done.returncode})
    return found


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=20)
    parser.add_argument("--baselines", nargs="+", choices=BASELINES, default=["build", "report"])
    options, start, missed = parser.parse_args(), time.monotonic(), False
    with tempfile.TemporaryDirectory() as scratch:
        found = run_trials(options.trials, options.baselines, Path(scratch))
    print(f"{'baseline':<22}{'program':<17}{'exit 0':>7}{'regression':>12}{'unclear':>9}{'rounds':>8}   measured")
    for (kind, case), verdicts in found.items():
        counts, passed = Counter(each["verdict"] for each in verdicts), sum(not each["status"] for each in verdicts)
        slowdowns, rounds = [each["slowdown"] for each in verdicts], sum(each["rounds"] for each in verdicts)
        print(
            f"{BASELINES[kind]:<22}{case:<17}{passed:>7}{counts['regression']:>12}{counts['unclear']:>9}"
            f"{rounds / len(verdicts):>8.1f}   {min(slowdowns):+.1%} to {max(slowdowns):+.1%}"
        )
        missed |= passed < 0.95 * len(verdicts) if CASES[case][0] == USUAL else passed > 0
    print(f"{options.trials} trials in {time.monotonic() - start:.0f} s")
    print("targets: exit 0 in 19 of 20 trials when unchanged, and never with more work")
    sys.exit(missed)


if __name__ == "__main__":
    main()
