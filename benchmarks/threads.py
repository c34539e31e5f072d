"""Times two threads against one, on an idle machine and beside a busy process. docs/performance.md gives the method."""

import os
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

from beside_dace import SDFGTOOL, output_of

STENCIL = """
def stencil(A: float64[N, N], B: float64[N, N], T: int64):
    for t in range(T):
        B[1:N - 1, 1:N - 1] = 0.25 * (A[:N - 2, 1:N - 1] + A[2:, 1:N - 1] + A[1:N - 1, :N - 2] + A[1:N - 1, 2:])
        A[1:N - 1, 1:N - 1] = B[1:N - 1, 1:N - 1]
"""
CALLS = """
import sys, time, numpy, sdfgtool
stencil, (size, steps, calls) = sdfgtool.load_built(sys.argv[1]), map(int, sys.argv[2:])
A, B = numpy.ones((size, size)), numpy.ones((size, size))
start = time.perf_counter()
for _ in range(calls):
    stencil(A, B, steps)
print(time.perf_counter() - start)
"""
CASES = {"short loops": (200, 10000, 1), "long loops": (1000, 400, 1), "many short calls": (300, 1, 3000)}
ROUNDS = 3


def main():
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:2])
    with tempfile.TemporaryDirectory() as scratch:
        (source := Path(scratch, "stencil.sdfg.py")).write_text(STENCIL)
        output_of([SDFGTOOL, "build", source, "-o", built := Path(scratch, "built")])

        def seconds(case, threads):
            return float(output_of([sys.executable, "-c", CALLS, built, *map(str, case)], OMP_NUM_THREADS=str(threads)))

        for machine, work in (("idle", "input()"), ("beside a busy process", "while True: pass")):
            with subprocess.Popen([sys.executable, "-c", work], stdin=subprocess.PIPE) as neighbour:
                try:
                    for name, case in CASES.items():
                        ratio = statistics.median(seconds(case, 2) / seconds(case, 1) for _ in range(ROUNDS))
                        print(f"{machine}, {name}: two threads take {ratio:.2f} of the time of one", flush=True)
                finally:
                    neighbour.kill()


if __name__ == "__main__":
    main()
