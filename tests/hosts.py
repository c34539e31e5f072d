"""Processes that call built programs. `python hosts.py NAME FOLDER` runs one, and fails if it is harmed."""

import ctypes
import os
import re
import resource
import signal
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from importlib.util import find_spec
from pathlib import Path

import numpy as np

import sdfgtool
from sdfgtool.errors import RunFailed

ARRAYS = 40
ALGEBRA = """
def algebra(A: float64[N, N], X: float64[K, N, N], P: float64[N, N]):
    X[0, :, :] = inverse(A)
    for k in map_range(1, K, schedule="parallel"):
        X[k, :, :] = inverse(A)
    P[:, :] = einsum("ij,jk->ik", A, X[K - 1, :, :])
"""


def on_the_stack(name, indent):
    """Statements that need all of many small arrays at once, and add up to their number."""
    arrays = [f"{name}{number}" for number in range(ARRAYS)]
    lines = [f"{each}: float64[2048]" for each in arrays] + [f"{each}[at[0]] = 1" for each in arrays]
    return "".join(f"{' ' * indent}{line}\n" for line in lines), " + ".join(f"{each}[at[1]]" for each in arrays)


(_OUTER, _OUTER_SUM), (_INNER, _INNER_SUM) = on_the_stack("S", 4), on_the_stack("T", 8)
FRAMES = f"""
def frames(at: int64[2], A: float64[8]):
{_OUTER}    A[0] = {_OUTER_SUM}
    for i in map_range(1, 8, schedule="parallel"):
{_INNER}        A[i] = {_INNER_SUM}
"""
# Each case is a kind of loop that `n` makes endless, or an allocation in threads that `m` makes fail.
ENDLESS, ALLOCATING, COSTLY, CHAIN = (*range(7), 10, 11, 12), range(7, 10), 13, 14
LOOPS = """
def loops(A: float64[4], case: int64, n: int64, m: int64):
    if case == 0:
        for a in range(n):
            A[0] = 0.5 * A[0] + 1
    elif case == 1:
        for b in map_range(n, schedule="parallel"):
            A[1] += 1 / (b + 1.0)
    elif case == 2:
        for c in map_range(4, schedule="parallel"):
            k = 0
            while k < n:
                A[c] = 0.5 * A[c] + 1
                k += 1
    elif case == 3:
        U: float64[m]
        U[:] = 1
        for t in range(n):
            for d in map_range(m, schedule="parallel"):
                U[d] = 0.5 * U[d] + A[0]
        A[1] = U[m - 1]
    elif case == 4:
        for e in map_range(2, schedule="parallel"):
            for f in map_range(2, schedule="parallel"):
                for g in range(n):
                    for h in range(m):
                        A[2 * e + f] = 0.5 * A[2 * e + f] + 1
    elif case == 5:
        for o in range(n, 0, -1):
            A[0] = 0.5 * A[0] + 1
            if A[0] < 0:
                break
    elif case == 6:
        for p in map_range(4, schedule="parallel"):
            for q in range(n):
                A[p] = 0.5 * A[p] + 1
    elif case == 7:
        for i in map_range(4, schedule="parallel"):
            T: float64[m]
            T[:] = A[i]
            A[i] = T[n % m] + 1
    elif case == 8:
        for j in map_range(4, schedule="parallel"):
            for r in range(2):
                where: int64[1 + m * j * r]
                where[:] = j
                A[0] += where[n % (1 + m * j * r)]
    elif case == 9:
        for s in map_range(4, schedule="parallel"):
            if s == 3:
                V: float64[m]
                V[:] = A[s]
                A[s] = V[n % m] + 1
    elif case == 10:
        for u in map_range(n, schedule="parallel"):
            for v in range(m):
                A[0] += 1 / (u + v + 1.0)
    elif case == 11:
        for w in range(100):
            for x in range(n):
                A[0] = 0.5 * A[0] + w
    elif case == 12:
        X: float64[1000]
        for y in map_range(1000, schedule="parallel"):
            X[y] = 0
            for z in range(n):
                X[y] = 0.5 * X[y] + 1
        A[0] = X[m]
    elif case == 13:
        Y: float64[m]
        for costly in map_range(m, schedule="parallel"):
            Y[costly] = 0
            for step in range(n):
                Y[costly] = sin(Y[costly]) + 2
            A[1] += 1
        A[0] = Y[n % m]
    else:
        W0: float64[m]
        W1: float64[m]
        W2: float64[m]
        W0[:] = A[0]
        W1[:] = A[1]
        W2[:] = A[2]
        A[3] = W0[n] + W1[n] + W2[n]
"""
LASTING = """
def lasting(A: float64[1], n: int64, m: int64):
    P: array(float64[m], persistent=True)
    P[:] = P + 1
    for t in range(n):
        P[0] = 0.5 * P[0] + 1
    A[0] = P[m - 1]
"""


def in_thread(work, stack_bytes):
    threading.stack_size(stack_bytes)
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(work).result()


def resident_mib():
    return int(re.search(r"VmRSS:\s*(\d+)", Path("/proc/self/status").read_text())[1]) >> 10


def invert(algebra, size, count=3):
    A = np.random.default_rng(0).random((size, size)) + size * np.eye(size)
    algebra(A, np.empty((count, size, size)), product := np.empty((size, size)))
    assert np.allclose(product, np.eye(size))


def small_stacks(folder):
    algebra, frames = sdfgtool.load_built(folder / "algebra"), sdfgtool.load_built(folder / "frames")
    in_thread(lambda: invert(algebra, 400), 128 << 10)
    A = np.zeros(8)
    in_thread(lambda: frames(np.array([5, 5]), A), 128 << 10)
    assert A.tolist() == [ARRAYS] * 8


def forks(folder):
    """After calls on this thread and on another, and during those of a third."""
    algebra, loops = sdfgtool.load_built(folder / "algebra"), sdfgtool.load_built(folder / "loops")
    is_done = threading.Event()

    def call():
        invert(algebra, 48)
        loops(A := np.ones(4), 7, 0, 100_000)
        assert A.tolist() == [2] * 4

    def call_and_fork():
        call()
        if not (child := os.fork()):
            signal.alarm(60)
            call()
            os._exit(0)
        assert os.waitpid(child, 0)[1] == 0

    def keep_calling():
        while not is_done.is_set():
            call()

    with ThreadPoolExecutor(2) as pool:
        beside = pool.submit(keep_calling)
        try:
            for _ in range(3):
                call_and_fork()
                pool.submit(call_and_fork).result()
        finally:
            is_done.set()
        beside.result()


def failed_allocations(folder):
    loops = sdfgtool.load_built(folder / "loops")
    for case in (*ALLOCATING, *ALLOCATING):  # The second time, the gate makes the call.
        try:
            loops(np.ones(4), case, 0, 1 << 50)
        except RunFailed as error:
            assert "ran out of memory" in str(error)
        else:
            raise AssertionError(f"case {case} did not fail")
        loops(A := np.ones(4), case, 0, 5)
        assert A.tolist() == {7: [2, 2, 2, 2], 8: [13, 1, 1, 1], 9: [1, 1, 1, 2]}[case]


def press_ctrl_c_during(work):
    """Again and again, in case the call had not begun."""
    is_over = threading.Event()

    def press():
        delay = 0.02
        while not is_over.wait(delay):
            os.kill(os.getpid(), signal.SIGINT)
            delay = 2

    threading.Thread(target=press).start()
    try:
        work()
    except KeyboardInterrupt:
        return True
    finally:
        is_over.set()
    return False


def ctrl_c(folder):
    signal.signal(signal.SIGINT, signal.default_int_handler)
    loops = sdfgtool.load_built(folder / "loops")
    for case in ENDLESS:
        loops(before := np.ones(4), case, 9, 3)
        assert press_ctrl_c_during(lambda: loops(np.ones(4), case, 1 << 60, 3))  # noqa: B023
        loops(after := np.ones(4), case, 9, 3)
        assert np.allclose(after, before)
    A = np.zeros(4)
    assert press_ctrl_c_during(lambda: loops(A, COSTLY, 1 << 20, 1 << 20))
    assert A[1] < 1024  # Iterations that were finished.
    start = resident_mib()
    for _ in range(5):
        assert press_ctrl_c_during(lambda: loops(np.ones(4), 3, 1 << 60, 2 << 20))
    assert resident_mib() < start + 40  # One block of 16 MiB is kept.

    # Neither another thread's call ends, nor one under a handler that means to go on.
    def count():
        loops(A := np.zeros(4), 1, 50_000_000, 3)
        assert np.isclose(A[1], np.log(5e7) + np.euler_gamma)

    with ThreadPoolExecutor(1) as pool:
        beside = pool.submit(count)
        assert press_ctrl_c_during(lambda: loops(np.ones(4), 0, 1 << 60, 3))
        beside.result()
    signal.signal(signal.SIGINT, lambda *_: None)
    assert not press_ctrl_c_during(count)


def resident_memory(folder):
    """The library may keep 40 MiB, and each call needs three arrays of 36."""
    loops, size = sdfgtool.load_built(folder / "loops"), 36 << 17

    def call():
        before = resource.getrusage(resource.RUSAGE_SELF).ru_minflt
        loops(np.ones(4), CHAIN, 0, size)
        return resource.getrusage(resource.RUSAGE_SELF).ru_minflt - before

    ctypes.CDLL(None).prctl(41, 1, 0, 0, 0)  # No huge pages, so that faults count the fresh memory.
    start, first = resident_mib(), call()
    assert resident_mib() < start + 60
    assert min(call() for _ in range(4)) < first / 10
    while resident_mib() > start + 60:  # Until it has been idle for a while.
        time.sleep(0.05)
    call(), call()
    loops = None
    assert resident_mib() < start + 20


def unloading(folder):
    """As a C program does it."""
    path, start = str(next((folder / "loops").glob("*.so"))), resident_mib()
    library = ctypes.CDLL(path)
    library.sdfg_loops((ctypes.c_double * 4)(), *map(ctypes.c_int64, (CHAIN, 0, 36 << 17)))
    assert resident_mib() > start + 30
    assert ctypes.CDLL(None).dlclose(ctypes.c_void_p(library._handle)) == 0
    assert resident_mib() < start + 20
    assert path not in Path("/proc/self/maps").read_text()


def persistent_arrays(folder):
    """A child does not wait for a call on another thread, and the arrays go with the function."""
    lasting, start = sdfgtool.load_built(folder / "lasting"), resident_mib()
    lasting(np.ones(1), 0, 8 << 20)
    lasting = None
    assert resident_mib() < start + 20
    endless = sdfgtool.load_built(folder / "lasting")
    threading.Thread(target=endless, args=(np.ones(1), 1 << 60, 2), daemon=True).start()
    time.sleep(0.05)
    if not (child := os.fork()):
        signal.alarm(60)
        endless(np.ones(1), 0, 2)
        os._exit(0)
    os._exit(bool(os.waitpid(child, 0)[1]))


def own_openblas():
    return ctypes.CDLL(str(next(Path(find_spec("scipy_openblas32").origin).parent.glob("lib/libscipy_openblas*"))))


def others_blas(folder):
    algebra = sdfgtool.load_built(folder / "algebra")
    assert not hasattr(ctypes.CDLL(None), "scipy_openblas_set_num_threads")
    own_openblas().scipy_openblas_set_num_threads(3)
    invert(algebra, 100)
    assert own_openblas().scipy_openblas_get_num_threads() == 3


def crowd_in_blas(folder):
    """Under a BLAS that counts the threads in it."""
    with ThreadPoolExecutor(100) as pool:
        functions = [sdfgtool.load_built(folder / name) for name in ("dot", "other_dot")] * 50
        list(pool.map(lambda function: function(np.ones(4), np.ones(1)), functions))
    assert 1 < ctypes.c_int.in_dll(ctypes.CDLL(str(folder / "libcounting.so")), "most").value <= 64


if __name__ == "__main__":
    globals()[sys.argv[1]](Path(sys.argv[2]))
