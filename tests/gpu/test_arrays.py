"""Other libraries' arrays, and the caller's stream."""

import gc
import weakref
from functools import cache
from types import SimpleNamespace

import numpy as np
import pytest
from stand_in_arrays import ROCM, Device, Exported, emulated_cupy

import sdfgtool
from emulating import Emulated
from sdfgtool.api.function import Function
from sdfgtool.errors import BadArgument, RunFailed
from sdfgtool.runtime.executable import Executable
from sdfgtool.runtime.foreign_arrays import viewed
from support import parse
from transforming import transformed

SCALE = "def f(A: float64[N], B: float64[N]):\n for i in map_range(N):\n  B[i] += 2 * A[i]"
THROUGH_TRANSIENT = """
    def f(A: float64[N], B: float64[N]):
        T: float64[N]
        for i in map_range(N):
            T[i] = A[N - 1 - i]
        for j in map_range(N):
            B[j] += 2 * T[N - 1 - j]
"""
KEEPING = "#undef SDFG_KEPT_DEVICE_BYTES\n"


class Jax(Exported):
    __module__ = "jaxlib._jax"


class Older(Exported):
    def __dlpack__(self, stream=None):
        return super().__dlpack__(stream=stream)


def with_cuda_interface(memory, **more):
    return SimpleNamespace(memory=memory, __cuda_array_interface__=memory.__array_interface__ | more)


@cache
def on_device(text, *steps, edit=lambda source: KEEPING + source):
    emulated = Emulated(transformed(parse(text), *steps), edit=edit)
    return Function(Executable(emulated.program, emulated.launcher, is_for_gpu=True)), Device(emulated)


@pytest.fixture
def moved():
    return on_device(THROUGH_TRANSIENT, "GPUTransformSDFG")


@pytest.mark.parametrize("kind", [Exported, Older, with_cuda_interface])
def test_device_arrays_are_used_without_a_copy(moved, kind):
    function, device = moved
    A, B = device.upload(np.arange(5.0), kind), device.upload(np.ones(5), kind)
    function(A=A, B=B)
    function(A=np.ones(5), B=B)
    assert list(device.download(B)) == [3, 5, 7, 9, 11]
    whole, transfers = function._executable.prepare((A, B), {})[0].timed()
    assert whole > transfers == 0
    with pytest.raises(BadArgument, match="overlap"):
        function(A=B, B=B)


def test_a_step_of_docc_takes_them_too():
    function, device = on_device(SCALE, "CUDATransform i block_size=32")
    function(A=device.upload(np.arange(3.0)), B=(B := device.upload(np.ones(3))))
    assert list(device.download(B)) == [1, 3, 5]


def test_the_host_works_on_a_copy_of_a_device_array():
    function, device = on_device(
        "def f(A: float64[N], B: array(float64[N], strides=[2])):\n for i in range(N):\n  B[i] += A[i]"
    )
    whole = device.upload(np.ones(6))
    function(A=device.upload(np.arange(3.0)), B=Exported(whole.memory[::2]))
    assert list(device.download(whole)) == [1, 1, 2, 1, 3, 1]


@pytest.mark.parametrize("dtype", ["bool", "int8", "uint16", "int64", "float16", "float32", "complex128"])
def test_a_capsule_tells_type_and_layout(dtype):
    for array in (
        base := np.arange(24).astype(dtype).reshape(2, 3, 4),
        base.T,
        base[:, ::-1, 1:],
        base[:0],
        base[0, 0, 1, ...],
    ):
        view = viewed("A", Exported(array, device=1))
        assert type(view) is np.ndarray and view.dtype == dtype and np.array_equal(view, array)
        assert np.shares_memory(view, array) == bool(array.size)


def test_unfit_arrays_get_a_message(moved):
    class Refusing(Exported):
        def __dlpack__(self, **options):
            raise BufferError("use tensor.detach()")

    function, device = moved
    A, frozen = device.upload(np.ones(2)), np.broadcast_to(np.ones(2), 2)
    for B, message in [
        (device.upload(np.ones(2), Jax), "B is a JAX array, which is immutable"),
        (device.upload(frozen.copy(), lambda memory: Exported(np.broadcast_to(memory, 2))), "B is read-only"),
        (Exported(np.ones(2), ROCM), "B is on an AMD GPU, but this code is for NVIDIA's; use the backend hip"),
        (Exported(np.ones(2), 8), "^B lies neither on the host nor on a GPU"),
        (Refusing(None), r"B cannot be passed through DLPack: use tensor.detach\(\)"),
        (Exported(np.ones(2, "f4")), "B must hold float64, not float32"),
    ]:
        with pytest.raises(BadArgument, match=message):
            function(A=A, B=B)
    function(A=device.upload(np.ones(2), Jax), B=A)
    assert list(device.download(A)) == [3, 3]
    with pytest.raises(BadArgument, match="A is on a GPU, but this code is for the CPU"):
        sdfgtool.loads(SCALE).compile("interpret")(A=A, B=np.ones(2))


@pytest.mark.long
def test_an_array_on_another_gpu_is_named():
    elsewhere = "#include <cuda_runtime.h>\n#define cudaGetDevice(device) (*device = 1, cudaSuccess)\n"
    function, device = on_device(SCALE, "GPUTransformSDFG", edit=lambda source: elsewhere + source)
    with pytest.raises(RunFailed, match="A: it lies on GPU 0, but the current one is 1"):
        function(A=device.upload(np.ones(2)), B=np.ones(2))


@pytest.mark.parametrize(
    ("stream", "handle", "told"),
    [
        (0, 0, 1),
        (SimpleNamespace(ptr=3), 3, 3),
        (SimpleNamespace(cuda_stream=4), 4, 4),
        (SimpleNamespace(__cuda_stream__=lambda: (0, 5)), 5, 5),
    ],
)
def test_a_call_on_a_stream_does_not_wait(moved, stream, handle, told):
    function, device = moved
    A, B = device.upload(np.arange(3.0)), device.upload(np.ones(3))
    with sdfgtool.on_stream(stream):
        function(A=A, B=B)
    assert [each for each in range(8) if device.is_busy(each)] == [handle] and A.streams == B.streams == [told]
    assert list(device.download(B)) == [1, 3, 5]


def test_it_waits_for_the_hosts_memory_and_for_an_array_that_cannot_be_ordered(moved):
    function, device = moved
    A, B = device.upload(np.arange(3.0)), np.ones(3)
    with sdfgtool.on_stream(3):
        function(A=A, B=B)
        assert list(B) == [1, 3, 5] and not device.is_busy(3)
        function(A=A, B=device.upload(B, lambda memory: with_cuda_interface(memory, stream=4)))
        assert not any(map(device.is_busy, range(8)))


def test_the_arrays_of_a_queued_call_live_until_it_is_done(moved):
    function, device = moved
    A, B = device.upload(np.ones(3)), device.upload(np.ones(3))
    alive = weakref.ref(A)
    with sdfgtool.on_stream(3):
        function(A=A, B=B)
        del A
        function(A=np.ones(0), B=np.ones(0))
        assert gc.collect() >= 0 and alive()
    device.download(B)
    function(A=np.ones(3), B=B)
    assert not alive()


def on_two_streams(function, device):
    pairs = [(device.upload(np.arange(3.0)), device.upload(np.ones(3))) for _ in range(2)]
    for stream in (3, 4, 3, 4):
        with sdfgtool.on_stream(stream):
            function(*pairs[stream - 3])
    return [list(device.download(B)) for _, B in pairs]


def test_streams_do_not_share_a_kept_buffer(moved):
    assert on_two_streams(*moved) == [[1, 5, 9]] * 2


@pytest.mark.long
def test_the_emulator_would_notice_if_they_did():
    def unmarked(source):
        return KEEPING + source.replace("is_under_way ? mark(this_call.stream) : nullptr", "nullptr")

    with pytest.raises(RunFailed, match="two streams use an array"):
        on_two_streams(*on_device(THROUGH_TRANSIENT, "GPUTransformSDFG", edit=unmarked))


@pytest.mark.parametrize("stream", [None, -1, "0", 1.0])
def test_what_is_no_stream_is_refused(stream):
    with pytest.raises(BadArgument, match="on_stream takes a stream"), sdfgtool.on_stream(stream):
        pass


def smoothed(u, weights, index):
    u[1:-1] = u[1:-1] * weights[index[1:-1]]
    return (u + 1)[::2], u, u.sum()


@pytest.mark.long
def test_jit_runs_where_its_arrays_are(monkeypatch):
    pytest.importorskip("dace", reason="needs DaCe: make test-long")
    cupy, function = emulated_cupy(monkeypatch), sdfgtool.jit(smoothed)
    for step, index in [(1, np.arange(9) % 3), (-1, np.arange(9) % 3)]:
        given = np.arange(9.0), np.array([2.0, 3, 4]), index
        u, *others = map(cupy.asarray, given)
        expected = smoothed(given[0][::step], *given[1:])
        with sdfgtool.on_stream(3):
            made, same, total = function(part := u[::step], *others)
        assert same is part and type(made) is cupy.ndarray and total == expected[2]
        assert np.array_equal(made.get(), expected[0]) and np.array_equal(u.get(), given[0])
    assert "gpu_device" in str(function.program(u, *others))
    assert "gpu_device" not in str(function.program(*(Exported(each, device=1) for each in given)))
    with pytest.raises(RunFailed, match="out of bounds"):
        function(u, others[0], cupy.asarray(index + 1))
