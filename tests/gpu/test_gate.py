"""Repeated calls of GPU code skip Python's checks, and accept and refuse the same as those."""

import gc
import weakref
from functools import cache

import numpy as np
import pytest
from stand_in_arrays import ROCM, Exported, emulated_cupy

import sdfgtool
from emulating import Emulated
from sdfgtool.api.function import Function
from sdfgtool.errors import BadArgument
from sdfgtool.runtime.arguments import Signature
from sdfgtool.runtime.executable import Executable
from support import parse

SHIFTED = """
    def f(A: float64[N], __return: float64[M], x: float32, at: int32):
        for i in map_range(M, schedule="gpu_device"):
            __return[i] = x * A[i + at]
"""


@cache
def emulated():
    return Emulated(parse(SHIFTED))


@pytest.fixture
def cupy(monkeypatch):
    return emulated_cupy(monkeypatch)


@pytest.fixture
def checks(monkeypatch):
    calls, bind = [], Signature.bind
    monkeypatch.setattr(Signature, "bind", lambda *given: calls.append(1) or bind(*given))
    return calls


def executable():
    return Executable(emulated().program, emulated().launcher, is_for_gpu=True)


def test_only_the_first_calls_are_checked(cupy, checks):
    function, A, B = Function(executable()), cupy.asarray(np.arange(40.0)), cupy.zeros(3)
    for at in range(30):
        assert function(A, B, at / 2, at=at) is B
        assert list(B.get()) == [at / 2 * (at + i) for i in range(3)]
    assert len(checks) < 10


def test_cupys_arrays_are_exported_again_only_for_another_stream(cupy):
    function, A, B = Function(executable()), cupy.asarray(np.arange(41.0)), cupy.zeros(5)
    function(A, B, 1.0, 0)
    A.streams.clear()
    for stream in (0, 3, 3):
        with sdfgtool.on_stream(stream):
            function(A, B, 1.0, 0)
    function(A, B, 1.0, 0)
    assert A.streams == [3, 3]


def test_a_plan_keeps_no_array_alive(cupy):
    function, A, B = Function(executable()), cupy.zeros(4), np.zeros(4)
    function(A, B, 1.0, 0), function(A, B, 1.0, 0)
    alive = weakref.ref(A), weakref.ref(B)
    del A, B
    assert gc.collect() >= 0 and [each() for each in alive] == [None, None]


def test_it_agrees_with_the_checks_on_calls_that_differ_in_one_thing(cupy):
    whole, host = cupy.asarray(np.arange(16.0)), np.arange(8.0)
    A, B = whole[:8], whole[8:12]
    frozen, other = np.broadcast_to(B.memory, 4), Exported(B.memory)
    usual = {"A": A, "__return": B, "x": 2.0, "at": 1}
    changes = {
        "A": [host, host.view("i8"), host[::2], whole[:9], whole[::2], Exported(A.memory, ROCM), None, 1.0, [1.0]],
        "__return": [other, Exported(frozen), whole[4:8], whole[8:16], Exported(B.memory.view("i8")), np.zeros(4)],
        "x": [3, np.float32(4), True, 1j, 10**400, "2", np.array(5.0), whole[:1]],
        "at": [0, 2, 4, 5, -1, 2**32, 2.0, 2.5, np.int64(3), np.int64(5), True, whole[:1]],
        "N": [8, 9],
        "unknown": [1],
    }

    def outcome(function, given):
        B.content[:] = 0
        try:
            result = function(**given)
        except BadArgument as error:
            return str(error)
        return result is given["__return"], B.content.tolist()

    function, checked = Function(executable()), executable()
    for name, values in changes.items():
        for given in (each for value in values for each in (usual, *[usual | {name: value}] * 2)):
            assert outcome(function, given) == outcome(checked, given), (name, given)
    for positional in ((A, B, 2.0, 1, 8, 4, 0), (A, B, 2.0)):
        with pytest.raises(BadArgument, match=r"too many|missing"):
            function(*positional)
