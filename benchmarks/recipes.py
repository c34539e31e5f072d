"""Measures the matrix-product recipe beside OpenBLAS, and a replay beside DaCe's start-up, in one run.

docs/performance.md gives the method.
"""

import argparse
import json
import math
import statistics
import tempfile
from pathlib import Path

from beside_dace import SDFGTOOL, VALIDATE_IN_DACE, output_of, seconds

ROOT = Path(__file__).parents[1]
SIZES = {"N": 1531, "M": 1523, "K": 1543}  # Primes, and so no multiples of any tile.
ROUNDS, REPLAYED_STEPS = 5, 12


def product_speed(scratch):
    """The two take turns, so that a busy moment of the machine meets both."""
    sizes = [word for name, size in SIZES.items() for word in ("-D", f"{name}={size}")]
    gigaflops = {"matmul": [], "blas": []}
    for recipe in gigaflops:
        output_of([SDFGTOOL, "replay", ROOT / "examples/matmul.sdfg.py", recipe, "-o", scratch / f"{recipe}.sdfg"])
        output_of([SDFGTOOL, "build", scratch / f"{recipe}.sdfg", "-o", scratch / recipe], XDG_CACHE_HOME=str(scratch))
    if "cblas" in (scratch / "matmul" / "matmul.cpp").read_text():
        raise SystemExit("the recipe's code calls BLAS")
    for _ in range(ROUNDS):
        for recipe, samples in gigaflops.items():
            report = json.loads(output_of([SDFGTOOL, "profile", scratch / recipe, *sizes, "--json"]))
            samples.append(2e-6 * math.prod(SIZES.values()) / report["median_ms"])
    ours, theirs = map(statistics.median, gigaflops.values())
    print(f"matmul.json: {ours:.0f} GFLOP/s, OpenBLAS {theirs:.0f}: {ours / theirs:.0%}; the target is 90%")


def replay_time(dace_python, scratch):
    """A recipe that docc recorded for a matrix product, with local storage, and one step more."""
    case = ROOT / "tests/data/recipes/matmul_cpu_chain"
    steps = json.loads((case / "recipe.json").read_text())
    steps.append({"transformation_type": "UnrollTransform", "subgraph": {"0": {"loop": "k"}}})
    assert len(steps) == REPLAYED_STEPS
    (recipe := scratch / "recipe.json").write_text(json.dumps(steps))
    replay = [SDFGTOOL, "replay", case / "program.json.gz", recipe, "-o", scratch / "replayed.sdfg"]
    validate = [dace_python, "-c", VALIDATE_IN_DACE, ROOT / "examples/gemm_loops/dace2.sdfg"]
    rounds = [[seconds(command, 1, scratch) for command in (replay, validate)] for _ in range(ROUNDS)]
    ours, theirs = map(statistics.median, zip(*rounds, strict=True))
    times = f"{ours * 1e3:.0f} ms, DaCe's import and validate {theirs * 1e3:.0f} ms"
    print(f"a replay of {REPLAYED_STEPS} steps: {times}: {ours / theirs:.0%}; the target is under 25%")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--dace-python", type=Path, required=True, help="a Python that has DaCe")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        product_speed(Path(scratch))
        replay_time(options.dace_python.absolute(), Path(scratch))


if __name__ == "__main__":
    main()
