"""The heat equation on two ranks with a thread each, beside one rank with two threads, in alternating rounds."""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path
from statistics import median

import sdfgtool

HEAT = Path(__file__).parents[1] / "examples" / "heat_mpi" / "heat.sdfg.py"
GRIDS = ((256, 256, 400), (1024, 1024, 20), (4096, 4096, 2))  # Rows, columns and rounds of two steps.
ROUNDS = 3


def profile(file, ranks, rows, columns, rounds):
    sizes = (f"-DN={rows // ranks}", f"-DM={columns}", f"-Drounds={rounds}")
    command = [Path(sys.executable).with_name("mpiexec"), "-n", str(ranks), sys.executable, "-m", "sdfgtool"]
    variables = os.environ | {"OMP_NUM_THREADS": str(2 // ranks)}
    done = subprocess.run([*command, "profile", file, *sizes, "--json"], env=variables, capture_output=True, check=True)
    return json.loads(done.stdout)["median_ms"]


def main():
    program = sdfgtool.load(HEAT)
    with tempfile.TemporaryDirectory() as folder:
        plain, overlapped = Path(folder, "plain.sdfg"), Path(folder, "overlapped.sdfg")
        program.optimize().save(plain)
        program.transform("OverlapExchange i", "OverlapExchange k").optimize().save(overlapped)
        print("| grid | one rank, two threads | two ranks | ratio | with OverlapExchange |\n|---|--:|--:|--:|--:|")
        for grid in GRIDS:
            runs = ((plain, 1), (plain, 2), (overlapped, 2))
            times = [[profile(*run, *grid) for run in runs] for _ in range(ROUNDS)]
            threads, ranks, overlap = map(median, zip(*times, strict=True))
            ratios = f"{ranks / threads:.2f} | {overlap / threads:.2f}"
            print(f"| {grid[0]} x {grid[1]} | {threads:.1f} ms | {ranks:.1f} ms | {ratios} |")


if __name__ == "__main__":
    main()
