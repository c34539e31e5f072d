"""The jobs on what lies around the programs: streams, other libraries' arrays, BLAS, and the device's limits."""

import os
from functools import partial
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path

import ml_dtypes
import numpy as np

import sdfgtool
from gpu_checks.device import Skipped, Wrong, require_close

STREAM_ELEMENTS, ROW, PRODUCT = 1 << 29, 1 << 13, 4096  # So many that a call from Python is lost in the time.
REVERSING = """
def reversing(A: float32[N], B: float32[N]):
    T: float32[N]
    T[:] = A + B
    for i in map_range(N):
        B[i] = T[N - 1 - i] + T[i]
"""
BATCHED = """
def batched(A: {0}[P, Q, N, K], B: {0}[Q, M, K], C: {0}[P, Q, N, M]):
    C[:, :, :, :] = einsum("pqik,qjk->pqij", A, B)
"""
WITH_HOST_PARTS = """
def with_host_parts(A: array(float64[N, N], storage="gpu_global"), x: float64[N], total: float64[1]):
    for i in map_range(N, schedule="gpu_device"):
        A[i, i] += N
    A[:, :] = inverse(A)
    for j in reduce_range(N, into=[total], schedule="parallel"):
        total[0] += exp(x[j])
"""
MATMUL = "def matmul(A: {0}[N, N], B: {0}[N, N], C: {0}[N, N]):\n C[:, :] = einsum('ik,kj->ij', A, B)"
# Each with the number of arrays that it sweeps.
SWEEPS = {
    "triad": (3, "A: float64[N, M], B: float64[N, M], out: float64[N, M]", "out[:, :] = A + 2.0 * B"),
    "row sums": (1, "A: float64[N, M], out: float64[N]", 'out[:] = reduce("add", A, axes=[1], initial=0.0)'),
    "column sums": (1, "A: float64[N, M], out: float64[M]", 'out[:] = reduce("add", A, axes=[0], initial=0.0)'),
}


def built(device, scratch, name, text):
    return device.function(scratch / name, lambda: sdfgtool.loads(text).optimize(device.backend))


def library(name):
    if not find_spec(name):
        raise Skipped(f"{name} is not installed")
    return import_module(name)


def reversed_sums(A, B):
    return (A + B)[::-1] + (A + B)


def streams(device, scratch):
    """Two streams take turns with one program's kept buffer, on temporaries that are dropped at once."""
    function, xp, size = built(device, scratch, "f", REVERSING), device.xp, 99 if device.emulate else 1 << 24
    queues = [3, 4] if device.emulate else [xp.cuda.Stream(non_blocking=True) for _ in range(2)]
    expected = [np.arange(size, dtype="f4") % period for period in (5, 7)]
    found = list(map(device.moved, expected))
    for turn in range(12):
        with sdfgtool.on_stream(queues[at := turn % 2]):
            function(A=xp.full(size, turn, "f4"), B=found[at])
    device.wait()
    for turn in range(12):
        expected[turn % 2] = reversed_sums(np.float32(turn), expected[turn % 2])
    for each, wanted in zip(found, expected, strict=True):
        require_close("B", device.fetched(each), wanted)
    return {}


def torch_arrays(device, scratch):
    function, torch = built(device, scratch, "f", REVERSING), library("torch")
    if not device.emulate and not torch.cuda.is_available():
        raise Skipped("this PyTorch has no GPU")
    stream = None if device.emulate else torch.cuda.Stream()
    with torch.cuda.stream(stream), sdfgtool.on_stream(stream or 0):
        A = torch.arange(1000.0, device="cuda" if stream else "cpu")
        function(A=A, B=(B := torch.ones_like(A)))
        require_close("B", B.cpu().numpy(), reversed_sums(np.arange(1000, dtype="f4"), 1))
    return {}


def jax_arrays(device, scratch):
    os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"
    function, jax = built(device, scratch, "f", REVERSING), library("jax")
    if not device.emulate and jax.default_backend() == "cpu":
        raise Skipped("this JAX has no GPU")
    with sdfgtool.on_stream(0):
        function(A=jax.numpy.arange(1000.0), B=(B := device.xp.ones(1000, "f4")))
    require_close("B", device.fetched(B), reversed_sums(np.arange(1000, dtype="f4"), 1))
    return {}


def normalized(x, index):
    y = x[index] * 2
    return y / y.sum(), y.max()


def jit(device, scratch):
    library("dace")
    arguments = np.linspace(1, 2, 1000), np.arange(3000) % 1000
    found, wanted = sdfgtool.jit(normalized)(*map(device.moved, arguments)), normalized(*arguments)
    if not isinstance(found[0], device.xp.ndarray) or found[1] != wanted[1]:
        raise Wrong(f"it gave a {type(found[0]).__name__} and {found[1]}")
    require_close("the result", device.fetched(found[0]), wanted[0])
    return {}


def host_parts(device, scratch):
    """The CPU's objects in the vendor's library, with LAPACK for an array on the device."""
    function = device.function(scratch / "f", lambda: sdfgtool.loads(WITH_HOST_PARTS))
    A, x = np.random.default_rng(0).random((200, 200)), np.linspace(0, 1, 200)
    with sdfgtool.on_stream(0):
        function(A=(found := device.moved(A)), x=device.moved(x), total=(total := np.zeros(1)))
    require_close("A", device.fetched(found), np.linalg.inv(A + 200 * np.eye(200)))
    require_close("total", total, np.exp(x).sum(keepdims=True))
    return {}


def products(device, scratch):
    """Of small integers, whose sums are exact in any order."""
    chance = np.random.default_rng(0)
    for dtype in map(np.dtype, ("f8", "f4", "f2", ml_dtypes.bfloat16)):
        A, B = (chance.integers(-4, 5, shape).astype(dtype) for shape in ((2, 3, 33, 129), (3, 72, 129)))
        built(device, scratch, dtype.name, BATCHED.format(dtype.name))(
            A=A, B=B, C=(C := np.empty((2, 3, 33, 72), dtype))
        )
        if not np.array_equal(C, (A.astype("f8") @ B.astype("f8").mT).astype(dtype)):
            raise Wrong(f"wrong result in {dtype}")
    return {}


def vendor_products(device, scratch):
    products(device, scratch)
    if f"lib{'cu' if device.backend == 'cuda' else 'hip'}blas" not in Path("/proc/self/maps").read_text():
        raise Skipped("the vendor's BLAS was not found")
    return {}


def own_products(device, scratch):
    os.environ["SDFGTOOL_GPU_BLAS"] = ""
    return products(device, scratch)


def sweep(name, device, scratch):
    """Its bandwidth as a share of a copy's."""
    xp, (count, parameters, statement) = device.xp, SWEEPS[name]
    function = built(device, scratch, "f", f"def sweep({parameters}):\n {statement}")
    shape = (5, 70) if device.emulate else (min(STREAM_ELEMENTS, xp.cuda.runtime.memGetInfo()[0] // 8 // 5) // ROW, ROW)
    A, B = xp.ones(shape), xp.ones(shape)
    copy = device.milliseconds(lambda: xp.copyto(B, A)) / 2
    wanted = A + 2 * B if count > 1 else A.sum(axis=int(name == "row sums"))
    out = xp.zeros_like(wanted)
    milliseconds = device.milliseconds(partial(function, *(A, B)[: 1 + (count > 1)], out))
    if not xp.array_equal(out, wanted):
        raise Wrong("wrong result")
    return {"share": count * copy / milliseconds, "copy_gb_per_s": A.nbytes / copy / 1e6}


def product_speed(dtype, is_own, device, scratch):
    """As a share of that of CuPy's `@`."""
    os.environ.update({"SDFGTOOL_GPU_BLAS": ""} if is_own else {})
    function, size = built(device, scratch, "f", MATMUL.format(dtype)), 9 if device.emulate else PRODUCT
    A, B, C = (device.moved(np.random.default_rng(seed).random((size, size)).astype(dtype)) for seed in range(3))
    ours, theirs = device.milliseconds(lambda: function(A=A, B=B, C=C)), device.milliseconds(lambda: A @ B)
    wanted = device.fetched(A.astype("f4") @ B.astype("f4"))
    require_close("C", device.fetched(C), wanted, 1e-4 if dtype == "float32" else 1e-3)
    return {"share": theirs / ours}


CHECKS = {
    "streams": streams,
    "PyTorch": torch_arrays,
    "JAX": jax_arrays,
    "jit": jit,
    "host parts": host_parts,
    "vendor's products": vendor_products,
    "own products": own_products,
}
OF_COPY, OF_VENDOR = 0.8, 0.6
LIMITS = {
    **{name: (partial(sweep, name), OF_COPY) for name in SWEEPS},
    "own float32 product": (partial(product_speed, "float32", True), OF_VENDOR),
    "float16 product": (partial(product_speed, "float16", False), 0),
}
