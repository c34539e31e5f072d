"""Time sdfgtool side by side with DaCe, docc, Numba and NumPy on kernels in NumPy.

    python peers.py KERNEL_DIR... [--peers dace,docc,numba,numpy,sdfgtool] [--json OUT]

Every variant of every peer runs in a process of its own: one warm-up, then the median of five
calls, each on freshly restored inputs. A peer scores its fastest variant with a correct result;
a variant that takes over twice as long as an earlier one is dropped after its first timed call.

The peers' environments and builds are kept in ${XDG_CACHE_HOME:-~/.cache}/sdfgtool-peers; delete
its builds/ folder to measure compile times again. Run times and sdfgtool builds are never cached.
The peers need g++, clang 21 or 19 with libomp, OpenBLAS and LAPACKE. $SDFGTOOL is the command to
test and $SDFGTOOL_PYTHON a Python that can import it (default: the one beside the command).
"""

from __future__ import annotations

import argparse
import ast
import ctypes
import hashlib
import importlib
import json
import os
import re
import shlex
import shutil
import signal
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from math import inf
from pathlib import Path
from typing import Any

CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache").absolute() / "sdfgtool-peers"
SDFGTOOL = shlex.split(os.environ.get("SDFGTOOL", "sdfgtool"))
NUMPY = ["numpy==2.4.6", "scipy==1.17.1"]
PACKAGES = {
    "dace": ["dace==2.0.0b2", *NUMPY],
    "docc": ["docc-compiler==0.8.1", *NUMPY],
    "numba": ["numba==0.68.1", *NUMPY],
}
VARIANTS = {  # The table names the variant whenever it is not the first one.
    "dace": ["auto", "plain"],
    "docc": ["openmp", "einsum", "no-norm"],
    "numba": ["serial", "parallel"],
    "numpy": ["plain"],
    "sdfgtool": ["optimize"],
}
REPETITIONS = 5
TOLERANCE = {"float64": 1e-9, "float32": 1e-4, "complex128": 1e-9, "complex64": 1e-4}

Result = dict[str, Any]  # "ms" and "compile_s", or "error"
Call = Callable[[], object]


# Inside a peer's process. The working directory is the build folder, with a copy of kernel.py.


def build_dace(variant: str, module: Any, args: dict[str, Any], symbols: dict[str, int]) -> Call:
    import dace
    from dace.codegen.compiler import load_precompiled_sdfg
    from dace.transformation.auto.auto_optimize import auto_optimize, set_fast_implementations

    if Path("compile_s").exists():
        compiled = load_precompiled_sdfg(Path("out").absolute())
    else:
        sdfg = dace.SDFG.from_file("dace2.sdfg")
        (auto_optimize if variant == "auto" else set_fast_implementations)(sdfg, dace.DeviceType.CPU)
        sdfg.build_folder = str(Path("out").absolute())
        compiled = sdfg.compile()
    return lambda: compiled(**args, **symbols)


def build_docc(variant: str, module: Any, args: dict[str, Any], symbols: dict[str, int]) -> Call:
    from docc.python import native

    if not shutil.which("clang++-21"):  # The compiler that docc calls by default.
        os.environ["DOCC_BACKEND_COMPILER"] = "clang++-19"
    passes = {"einsum": variant == "einsum", "normalize": variant != "no-norm"}
    program = native(module.kernel, target="openmp", remote_tuning=False, reuse_binaries=True, **passes)
    compiled = program.compile(*args.values(), output_folder=str(Path("out").absolute()))
    return lambda: compiled(*args.values())


def build_numba(variant: str, module: Any, args: dict[str, Any], symbols: dict[str, int]) -> Call:
    import numba

    signature = tuple(numba.typeof(value) for value in args.values())
    options = {"fastmath": variant != "strict", "parallel": variant == "parallel", "error_model": "numpy"}
    compiled = numba.njit(signature, cache=True, **options)(module.kernel)
    return lambda: compiled(*args.values())


def build_numpy(variant: str, module: Any, args: dict[str, Any], symbols: dict[str, int]) -> Call:
    return lambda: module.kernel(**args)


def build_sdfgtool(variant: str, module: Any, args: dict[str, Any], symbols: dict[str, int]) -> Call:
    import sdfgtool

    subprocess.run([*SDFGTOOL, "optimize", "dace2.sdfg", "-o", "opt.sdfg"], check=True)
    subprocess.run([*SDFGTOOL, "build", "opt.sdfg", "-o", "out"], check=True)
    compiled = sdfgtool.load_built(str(Path("out").absolute()))
    known = sdfgtool.load("opt.sdfg").arguments
    sizes = {name: size for name, size in symbols.items() if name in known}
    return lambda: compiled(**args, **sizes)


BUILD = {"dace": build_dace, "docc": build_docc, "numba": build_numba, "numpy": build_numpy, "sdfgtool": build_sdfgtool}


def write_reference(peer: str, module: Any, sizes: dict[str, int], data: Path) -> None:
    """Save the inputs, and the arrays as NumPy or Numba without fastmath leaves them."""
    import numpy as np

    made = module.make_inputs(np.random.default_rng(0), **sizes)
    args = {name: np.asarray(made[name], kind.partition("[")[0])[()] for name, kind in module.ARGS.items()}
    np.savez(data / "inputs.npz", **args)
    BUILD[peer]("strict", module, args, {})()
    if not all(np.isfinite(value).all() for value in args.values()):
        raise ArithmeticError("the reference result is not finite")
    np.savez(data / "expected.npz", **args)


def verify(arrays: dict[str, Any], data: Path) -> None:
    import numpy as np

    with np.load(data / "expected.npz") as expected:
        for name, got in arrays.items():
            want = expected[name]
            if not np.array_equal(got, want):
                tolerance = TOLERANCE.get(want.dtype.name, 0.0)
                if not np.allclose(got, want, rtol=tolerance, atol=tolerance * np.abs(want).mean()):
                    raise ArithmeticError(f"wrong result in {name}: off by up to {np.abs(got - want).max():.3g}")


def blas_cores() -> dict[str, str]:
    """The CPU kernels that each loaded OpenBLAS has chosen."""
    cores = {}
    for path in set(re.findall(r"/\S*/lib\w*openblas[^/\s]*$", Path("/proc/self/maps").read_text(), re.MULTILINE)):
        for name in ("openblas_get_corename", "scipy_openblas_get_corename", "scipy_openblas_get_corename64_"):
            if corename := getattr(ctypes.CDLL(path), name, None):
                corename.restype = ctypes.c_char_p
                cores[Path(path).name] = corename().decode()
    return cores


def measure(peer: str, variant: str, module: Any, sizes: dict[str, int], data: Path, limit_ms: float) -> Result:
    import numpy as np

    inputs = dict(np.load(data / "inputs.npz"))
    arrays = {name: value.copy() for name, value in inputs.items() if value.ndim}
    args = {name: arrays.get(name, inputs[name][()]) for name in module.ARGS}
    # Python numbers wherever they keep the type: docc miscompiles np.float64 arguments.
    args.update({name: args[name].item() for name, kind in module.ARGS.items() if kind in ("float64", "int64")})
    importlib.import_module(peer)
    start = time.perf_counter()
    call = BUILD[peer](variant, module, args, {name: size for name, size in sizes.items() if name not in args})
    stamp = Path("compile_s")
    if not stamp.exists():
        stamp.write_text(f"{time.perf_counter() - start:.2f}")
    samples = []
    for repetition in range(1 + REPETITIONS):
        for name, array in arrays.items():
            np.copyto(array, inputs[name])
        start = time.perf_counter()
        call()
        samples.append(1e3 * (time.perf_counter() - start))
        if repetition in (0, REPETITIONS):
            verify(arrays, data)
        if repetition == 1 and min(samples) > limit_ms:
            break
    return {
        "ms": statistics.median(samples[1:]),
        "samples_ms": samples[1:],
        "compile_s": float(stamp.read_text()),
        "blas": blas_cores(),
    }


def worker(peer: str, variant: str, size: str, data: str, limit_ms: str) -> None:
    sys.path.insert(0, str(Path.cwd()))
    module = importlib.import_module("kernel")
    result: Result = {}
    try:
        if variant == "reference":
            write_reference(peer, module, module.SIZES[size], Path(data))
        else:
            result = measure(peer, variant, module, module.SIZES[size], Path(data), float(limit_ms))
    except Exception as error:
        result = {"error": f"{type(error).__name__}: {' '.join(str(error).split())[:300]}"}
    Path(data, "result.json").write_text(json.dumps(result))


# The driver, which needs the standard library only.


def python_for(peer: str) -> Path:
    """The peer's interpreter; its environment is created on first use."""
    if peer == "sdfgtool":
        beside = Path(shutil.which(SDFGTOOL[0]) or SDFGTOOL[0]).resolve().with_name("python")
        return Path(shutil.which(os.environ.get("SDFGTOOL_PYTHON", "")) or beside).absolute()
    name = "numba" if peer == "numpy" else peer
    venv, packages = CACHE / name, PACKAGES[name]
    python, stamp = venv / "bin" / "python", venv / "packages.txt"
    if not stamp.exists() or stamp.read_text().split() != packages:
        shutil.rmtree(venv, ignore_errors=True)
        if shutil.which("uv"):
            subprocess.run(["uv", "venv", "-q", "-p", sys.executable, venv], check=True)
            subprocess.run(["uv", "pip", "install", "-q", "-p", python, *packages], check=True)
        else:
            subprocess.run([sys.executable, "-m", "venv", venv], check=True)
            subprocess.run([python, "-m", "pip", "install", "-q", *packages], check=True)
        stamp.write_text("\n".join(packages))
    return python


def build_folder(peer: str, variant: str, folder: Path, size: str, data: Path) -> Path:
    """A finished build of the same sources for the same CPU, or a fresh folder with the sources."""
    sources = [folder / "kernel.py", folder / "dace2.sdfg"]
    cpu = re.findall(r"^(?:flags|Features).*", Path("/proc/cpuinfo").read_text(), re.MULTILINE)[:1]
    key = hashlib.sha256(repr([cpu, size, PACKAGES, *(path.read_bytes() for path in sources)]).encode()).hexdigest()
    cached = peer != "sdfgtool" and variant != "reference"
    build = (CACHE / "builds" if cached else data) / f"{folder.name}-{peer}-{variant}-{key[:12]}"
    if not (build / "compile_s").exists():
        shutil.rmtree(build, ignore_errors=True)
        build.mkdir(parents=True)
        for path in sources:
            shutil.copy(path, build)
    return build


def run(
    peer: str, variant: str, folder: Path, data: Path, options: argparse.Namespace, limit_ms: float = inf
) -> Result:
    python, build = python_for(peer), build_folder(peer, variant, folder, options.size, data)
    hidden = ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE", "DOCC_", "DACE_", "NUMBA_")
    env = {name: value for name, value in os.environ.items() if not name.startswith(hidden)}
    if peer in ("dace", "numba") and re.search(r"@|np\.dot", (folder / "kernel.py").read_text()):
        env["GOMP_SPINCOUNT"] = "10000"  # Or idle OpenMP threads take cores from OpenBLAS's own threads.
    env["PATH"] = f"{python.parent}{os.pathsep}{env['PATH']}"
    env["SDFGTOOL"] = shlex.join([str(Path(shutil.which(SDFGTOOL[0]) or SDFGTOOL[0]).absolute()), *SDFGTOOL[1:]])
    command = [python, Path(__file__).resolve(), "--worker", peer, variant, options.size, data, str(limit_ms)]
    answer, log = data / "result.json", data / "log.txt"
    answer.unlink(missing_ok=True)
    with log.open("w") as output:
        process = subprocess.Popen(command, cwd=build, env=env, stdout=output, stderr=output, start_new_session=True)
    try:
        process.wait(options.timeout)
    except subprocess.TimeoutExpired:
        return {"error": f"timed out after {options.timeout:g} s"}
    finally:
        if process.poll() is None:
            os.killpg(process.pid, signal.SIGKILL)
            process.wait()
    text = answer.read_text() if answer.exists() else ""  # Empty if the peer crashed while it was written.
    result = json.loads(text) if text else {"error": f"exit status {process.returncode}"}
    return {**result, "log": log.read_text(errors="replace")[-1000:]} if "error" in result else result


def has_scalar_loops(folder: Path) -> bool:
    """Whether the kernel has a loop without any slice in it, which plain Python would take minutes over."""
    module = ast.parse((folder / "kernel.py").read_text())
    kernel = next(node for node in module.body if isinstance(node, ast.FunctionDef) and node.name == "kernel")
    loops = [node for node in ast.walk(kernel) if isinstance(node, (ast.For, ast.While))]
    return any(not any(isinstance(node, ast.Slice) for node in ast.walk(loop)) for loop in loops)


def bench(folder: Path, options: argparse.Namespace) -> dict[str, Result]:
    """Each peer's best result on one kernel, with all its variants."""
    scalar = has_scalar_loops(folder)
    results = {}
    with tempfile.TemporaryDirectory() as data:
        reference = run("numba" if scalar else "numpy", "reference", folder, Path(data), options)
        if "error" in reference:
            raise SystemExit(f"{folder.name}: no reference result: {reference['error']}\n{reference['log']}")
        for peer in options.peers:
            if peer == "numpy" and scalar:
                continue
            variants: dict[str, Result] = {}
            for variant in VARIANTS[peer]:
                limit_ms = 2 * min((result.get("ms", inf) for result in variants.values()), default=inf)
                variants[variant] = run(peer, variant, folder, Path(data), options, limit_ms)
            best = min(variants, key=lambda variant: variants[variant].get("ms", inf))
            results[peer] = {**variants[best], "variant": best, "variants": variants}
    return results


def speedups(results: dict[str, Result]) -> dict[str, float]:
    """Peer time over sdfgtool time, for each peer with a correct result and for the best of them."""
    times = {peer: result["ms"] for peer, result in results.items() if "ms" in result}
    ours = times.pop("sdfgtool", None)
    if ours is None or not times:
        return {}
    return {peer: ms / ours for peer, ms in {**times, "best": min(times.values())}.items()}


def cell(peer: str, result: Result | None) -> str:
    if result is None:
        return "-"
    if "error" in result:
        return "wrong" if "wrong result" in result["error"] else "failed"
    label = "" if result["variant"] == VARIANTS[peer][0] else f"({result['variant']}) "
    return f"{label}{result['ms']:.2f}"


def print_row(name: str, cells: list[str]) -> None:
    print(f"{name:<20}" + "".join(f"{text:>20}" for text in cells), flush=True)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folders", metavar="KERNEL_DIR", nargs="+", type=lambda text: Path(text).resolve())
    parser.add_argument("--peers", type=lambda text: text.split(","), default=list(VARIANTS))
    parser.add_argument("--json", type=Path, metavar="OUT", help="write all samples, compile times and errors")
    parser.add_argument("--size", choices=["bench", "small"], default="bench")
    parser.add_argument("--timeout", type=float, default=180, help="seconds to build and run one variant")
    options = parser.parse_args()
    if unknown := set(options.peers) - set(VARIANTS):
        parser.error(f"unknown peers: {', '.join(sorted(unknown))}")
    if "sdfgtool" in options.peers and not (shutil.which(SDFGTOOL[0]) and python_for("sdfgtool").exists()):
        parser.error("sdfgtool not found: set $SDFGTOOL and $SDFGTOOL_PYTHON, or leave it out of --peers")

    kernels: dict[str, dict[str, Result]] = {}
    ratios: dict[str, list[float]] = {}
    print_row("ms", [*options.peers, "best peer/sdfgtool"])
    for folder in options.folders:
        results = kernels[folder.name] = bench(folder, options)
        speedup = speedups(results)
        cells = [cell(peer, results.get(peer)) for peer in options.peers]
        print_row(folder.name, [*cells, f"{speedup['best']:.2f}" if speedup else "-"])
        for peer, ratio in speedup.items():
            ratios.setdefault(peer, []).append(ratio)
        if options.json:
            geomeans = {peer: statistics.geometric_mean(values) for peer, values in ratios.items()}
            report = {"size": options.size, "geomeans": geomeans, "kernels": kernels}
            options.json.write_text(json.dumps(report, indent=1))

    print()
    for peer, values in sorted(ratios.items()):
        geomean = statistics.geometric_mean(values)
        print(f"geomean {peer}/sdfgtool: {geomean:.2f} ({len(values)} of {len(kernels)} kernels)")
    cores: dict[str, str] = {}
    for name, results in kernels.items():
        for peer, best in results.items():
            cores.update(best.get("blas", {}))
            for variant, result in best["variants"].items():
                if "error" in result:
                    print(f"{name}: {peer} {variant}: {result['error']}")
    print("OpenBLAS kernels:", ", ".join(f"{core} ({library})" for library, core in sorted(cores.items())))
    return int(any("error" in results.get("sdfgtool", {}) for results in kernels.values()))


if __name__ == "__main__":
    sys.exit(worker(*sys.argv[2:]) if sys.argv[1:2] == ["--worker"] else main())
