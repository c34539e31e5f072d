"""Checks and times the GPU backend on a real GPU. docs/gpu-check.md gives the method.

With --emulate it only checks results, on the CPU.
"""

import argparse
import json
import os
import runpy
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
import warnings
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from multiprocessing import get_context
from pathlib import Path

import numpy as np

import sdfgtool

BESIDE_CUPY, OF_COPY, OF_VENDOR = 2.0, 0.7, 0.6
CALLS, LONGEST_CALL_S, MOST_PYTHON_ITERATIONS = 7, 1.0, 3000
STREAM_ELEMENTS, ROW, PRODUCT = 1 << 29, 1 << 13, 4096  # So many that a call from Python is lost in the time.
PATIENCE_S = 60
# Each with the arrays of float64[N, M] that it sweeps.
STREAMS = {
    "triad": (3, "def triad(A: float64[N, M], B: float64[N, M], C: float64[N, M]):\n A[:, :] = B + 2.0 * C"),
    "row_sums": (1, 'def row_sums(A: float64[N, M], x: float64[N]):\n x[:] = reduce("add", A, axes=[1], initial=0.0)'),
    "column_sums": (
        1,
        'def column_sums(A: float64[N, M], y: float64[M]):\n y[:] = reduce("add", A, axes=[0], initial=0.0)',
    ),
}
MATMUL = "def matmul(A: float32[N, N], B: float32[N, N], C: float32[N, N]):\n C[:, :] = einsum('ik,kj->ij', A, B)"
WORKS_ON_HOST = "the program works on it on the host"
CALL_BUILT = """
import sys, numpy, sdfgtool
sdfgtool.load_built(sys.argv[1])(**numpy.load(sys.argv[2]))
"""


class NoArrayCode(Exception):
    """The kernel loops over single elements, which CuPy is not meant for."""


def inputs(kernel, size):
    spec = runpy.run_path(str(kernel / "kernel.py"))
    sizes = spec["SIZES"][size]
    made = spec["make_inputs"](np.random.default_rng(0), **sizes)
    return (
        spec["kernel"],
        {name: np.asarray(made[name], kind.partition("[")[0])[()] for name, kind in spec["ARGS"].items()},
        sizes,
    )


def copied(arguments, array=np.array):
    return {name: array(value) if isinstance(value, np.ndarray) else value for name, value in arguments.items()}


def build(source, folder, backend, emulate):
    warnings.simplefilter("ignore")
    program = (sdfgtool.loads(source) if isinstance(source, str) else sdfgtool.load(source)).optimize(backend)
    program.save(folder.with_suffix(".sdfg"))
    if not emulate:
        program.build(folder, backend)
    return "__syncthreads" in program.codegen(backend)


def difference(found, expected):
    for name, wanted in expected.items():
        if isinstance(wanted, np.ndarray):
            tolerance = {"float32": 1e-4, "float64": 1e-9}.get(wanted.dtype.name, 0)
            if not np.allclose(found[name], wanted, tolerance, tolerance * np.abs(wanted).mean()):
                return f"wrong result in {name}"
    return None


def check(kernel, function, cupy):
    """With NumPy's arrays, and with CuPy's unless the program keeps some on the host."""
    reference, arguments, sizes = inputs(kernel, "small")
    reference(**(expected := copied(arguments)))
    function(**sizes | (found := copied(arguments)))
    if (problem := difference(found, expected)) or not cupy:
        return problem
    try:
        function(**sizes | (resident := copied(arguments, cupy.asarray)))
    except sdfgtool.SdfgError as error:
        return None if WORKS_ON_HOST in str(error) else str(error)
    return difference({name: cupy.asnumpy(value) for name, value in resident.items()}, expected)


def sanitize(kernel, folder):
    _, arguments, sizes = inputs(kernel, "small")
    np.savez(data := folder.with_suffix(".npz"), **sizes | arguments)
    for tool in ("memcheck", "racecheck", "synccheck"):
        command = [
            "compute-sanitizer",
            "--tool",
            tool,
            "--error-exitcode",
            "9",
            sys.executable,
            "-c",
            CALL_BUILT,
            folder,
            data,
        ]
        own_products = os.environ | {"SDFGTOOL_GPU_BLAS": ""}
        done = subprocess.run(["timeout", str(PATIENCE_S), *command], capture_output=True, text=True, env=own_products)
        if done.returncode:
            return f"{tool}, status {done.returncode}: {' '.join((done.stdout + done.stderr).split())[:300]}"
    return None


def milliseconds(call, cupy, restore=lambda: None):
    samples = []
    for _ in range(1 + CALLS):
        restore()
        cupy.cuda.runtime.deviceSynchronize()
        start = time.perf_counter()
        call()
        cupy.cuda.runtime.deviceSynchronize()
        samples.append(time.perf_counter() - start)
        if len(samples) > 1 and samples[-1] > LONGEST_CALL_S:
            break
    return 1e3 * statistics.median(samples[1:])


def race(kernel, function, cupy):
    """Our time, and CuPy's on the kernel's own source if that is array code. The data are on the device for both."""
    reference, arguments, sizes = inputs(kernel, "bench")
    originals, resident = copied(arguments, cupy.asarray), copied(arguments, cupy.asarray)
    arrays = [name for name, value in arguments.items() if isinstance(value, np.ndarray)]
    iterations = 0

    def restore():
        nonlocal iterations
        iterations = 0
        for name in arrays:
            cupy.copyto(resident[name], originals[name])

    def counted(*bounds):
        nonlocal iterations
        if (iterations := iterations + len(range(*bounds))) > MOST_PYTHON_ITERATIONS:
            raise NoArrayCode
        return range(*bounds)

    try:
        ours = milliseconds(lambda: function(**sizes | resident), cupy, restore)
    except sdfgtool.SdfgError as error:
        if WORKS_ON_HOST not in str(error):
            raise
        return None, None
    reference.__globals__.update(np=cupy, range=counted)
    try:
        return ours, milliseconds(lambda: reference(**resident), cupy, restore)
    except NoArrayCode:
        return ours, None


def rooflines(scratch):
    import cupy

    shape = min(STREAM_ELEMENTS, cupy.cuda.runtime.memGetInfo()[0] // 8 // 5) // ROW, ROW
    arrays = {name: cupy.ones(shape) for name in "ABC"} | {"x": cupy.ones(shape[0]), "y": cupy.ones(shape[1])}
    copy = milliseconds(lambda: cupy.copyto(arrays["A"], arrays["B"]), cupy) / 2
    print(f"\na copy on the device moves {arrays['A'].nbytes / copy / 1e6:.0f} GB/s", flush=True)
    shares = {}
    for name, (sweeps, source) in STREAMS.items():
        function, used = sdfgtool.load_built(scratch / name), sdfgtool.loads(source).arguments
        own = {each: arrays[each] for each in used if each in arrays}
        shares[f"{name}, of the copy's bandwidth"] = (
            sweeps * copy / milliseconds(partial(function, **own), cupy),
            OF_COPY,
        )
    A, B, C = (cupy.asarray(np.random.default_rng(0).random((PRODUCT, PRODUCT), np.float32)) for _ in range(3))
    os.environ["SDFGTOOL_GPU_BLAS"] = ""
    product = sdfgtool.load_built(scratch / "matmul")
    ours, theirs = milliseconds(lambda: product(A=A, B=B, C=C), cupy), milliseconds(lambda: A @ B, cupy)
    is_right = bool(cupy.allclose(C, A @ B, 1e-4))
    shares["our own float32 product, of the vendor's" + ", BUT WRONG" * (not is_right)] = (
        theirs / ours * is_right,
        OF_VENDOR,
    )
    return shares


def examine(kernel, scratch, backend, emulate):
    """What is wrong, if anything; our time; and CuPy's."""
    if emulate:
        function = sdfgtool.load(scratch / f"{kernel.name}.sdfg").compile(backend, emulate=True)
        return check(kernel, function, None), None, None
    import cupy

    function = sdfgtool.load_built(scratch / kernel.name)
    return (
        (problem, None, None) if (problem := check(kernel, function, cupy)) else (None, *race(kernel, function, cupy))
    )


def apart(job, *arguments):
    """In a process of its own, since after a fault on the GPU all later calls of a process fail."""
    with get_context("spawn").Pool(1) as pool:
        return pool.apply_async(job, arguments).get(PATIENCE_S)


@contextmanager
def noting(problems, name):
    """One failure must not cost the rest of a run on a rare machine."""
    try:
        yield
    except Exception as error:
        problems[name] = f"{type(error).__name__}: {error}"


def build_all(options, scratch, problems):
    """For each program that builds, whether it has barriers."""
    sources = {kernel.name: kernel / "dace2.sdfg" for kernel in options.kernels}
    sources |= {name: source for name, (_, source) in STREAMS.items()} | {"matmul": MATMUL}
    has_barriers = {}
    with ProcessPoolExecutor(mp_context=get_context("spawn")) as pool:
        jobs = {
            name: pool.submit(build, source, scratch / name, options.backend, options.emulate)
            for name, source in sources.items()
        }
        for name, job in jobs.items():
            with noting(problems, name):
                has_barriers[name] = job.result()
    return has_barriers


def examine_all(kernels, options, scratch, problems):
    report = {}
    print(f"{'kernel':<18}{'result':>8}{'ms':>10}{'CuPy ms':>10}{'ratio':>8}")
    for kernel in kernels:
        ours = theirs = None
        with noting(problems, kernel.name):
            problem, ours, theirs = apart(examine, kernel, scratch, options.backend, options.emulate)
            if problem:
                problems[kernel.name] = problem
        report[kernel.name] = {"ms": ours, "cupy_ms": theirs}
        cells = (f"{each:.3g}" if each else "-" for each in (ours, theirs, theirs and theirs / ours))
        verdict = "WRONG" if kernel.name in problems else "right"
        print(f"{kernel.name:<18}{verdict:>8}" + "{:>10}{:>10}{:>8}".format(*cells), flush=True)
    return report


def sanitize_all(kernels, scratch):
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        found = pool.map(sanitize, kernels, [scratch / kernel.name for kernel in kernels])
    print(f"compute-sanitizer ran on the {len(kernels)} kernels that use shared memory")
    return {f"{kernel.name} under compute-sanitizer": each for kernel, each in zip(kernels, found, strict=True) if each}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kernels", nargs="+", type=Path)
    parser.add_argument("--backend", default="cuda", choices=["cuda", "hip"])
    parser.add_argument("--emulate", action="store_true")
    parser.add_argument("--json", type=Path, help="where to store the figures")
    options = parser.parse_args()
    if not options.emulate:
        try:
            import cupy

            cupy.cuda.runtime.getDeviceCount()
        except (ImportError, RuntimeError) as error:
            sys.exit(f"this needs a GPU and CuPy ({error}); --emulate checks the results on the CPU")
    problems, shares = {}, {}
    with tempfile.TemporaryDirectory() as folder:
        has_barriers = build_all(options, scratch := Path(folder), problems)
        kernels = [kernel for kernel in options.kernels if kernel.name in has_barriers]
        report = examine_all(kernels, options, scratch, problems)
        if not options.emulate:
            ratios = [each["cupy_ms"] / each["ms"] for each in report.values() if each["cupy_ms"]]
            shares["geomean beside CuPy"] = statistics.geometric_mean(ratios or [1]), BESIDE_CUPY
            with noting(problems, "bandwidth and product"):
                shares |= apart(rooflines, scratch)
            if options.backend == "cuda" and shutil.which("compute-sanitizer"):
                problems |= sanitize_all([kernel for kernel in kernels if has_barriers[kernel.name]], scratch)
            else:
                print("compute-sanitizer was not run: it is not installed, or the backend is not cuda")
    for what, (value, target) in shares.items():
        print(f"{what}: {value:.2f}{f', below the target of {target}' * (value < target)}")
    for what, problem in problems.items():
        print(f"{what}: {problem}")
    if options.json:
        options.json.write_text(json.dumps({"kernels": report, "shares": shares, "problems": problems}, indent=2))
    sys.exit(bool(problems) or any(value < target for value, target in shares.values()))


if __name__ == "__main__":
    main()
