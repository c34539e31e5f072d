"""Times one side of the comparison in a process of its own, and prints the figures as JSON.

python worker.py dace|sdfgtool KERNEL_FOLDER SCRATCH [--no-calls]
"""

import json
import runpy
import statistics
import sys
import time
from pathlib import Path

import numpy as np

CALLS = 5


def compiled_by_dace(kernel, scratch):
    """DaCe's plain build: no auto-optimization, but BLAS for its library nodes."""
    start = time.perf_counter()
    import dace
    from dace.transformation.auto.auto_optimize import set_fast_implementations

    imported = time.perf_counter()
    sdfg = dace.SDFG.from_file(str(kernel / "dace2.sdfg"))
    set_fast_implementations(sdfg, dace.DeviceType.CPU)
    sdfg.build_folder = str(scratch / "dace-build")
    return sdfg.compile(), {"build_s": time.perf_counter() - start, "import_s": imported - start}


def built_by_sdfgtool(kernel, scratch):
    import sdfgtool

    return sdfgtool.load_built(scratch / "built"), {}


def main(side, kernel, scratch, makes_calls):
    function, figures = {"dace": compiled_by_dace, "sdfgtool": built_by_sdfgtool}[side](kernel, scratch)
    if not makes_calls:
        print(json.dumps(figures))
        return
    spec = runpy.run_path(str(kernel / "kernel.py"))
    sizes = spec["SIZES"]["bench"]
    made = spec["make_inputs"](np.random.default_rng(0), **sizes)
    inputs = {name: np.asarray(made[name], kind.partition("[")[0]) for name, kind in spec["ARGS"].items()}
    arrays = {name: value.copy() for name, value in inputs.items() if value.ndim}
    arguments = sizes | {name: value[()] for name, value in inputs.items()} | arrays
    samples = []
    for _ in range(1 + CALLS):
        for name, array in arrays.items():
            np.copyto(array, inputs[name])
        start = time.perf_counter()
        function(**arguments)
        samples.append(time.perf_counter() - start)
    if side == "dace":
        np.savez(scratch / "expected.npz", **arrays)
    else:
        for name, expected in np.load(scratch / "expected.npz").items():
            tolerance = 1e-4 if expected.dtype == np.float32 else 1e-9
            np.testing.assert_allclose(arrays[name], expected, tolerance, tolerance * np.abs(expected).mean())
    print(json.dumps({**figures, "run_s": statistics.median(samples[1:])}))


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]), Path(sys.argv[3]), "--no-calls" not in sys.argv)
