"""The gate makes a call only if Python's checks would, and with the same outcome."""

import gc
import inspect
import os
import pickle
import random
import sys
import threading
import weakref

import numpy as np
import pytest

from sdfgtool.api.function import Function
from sdfgtool.errors import BadArgument, InvalidProgram
from sdfgtool.runtime import gate
from sdfgtool.runtime.built import load_built
from sdfgtool.runtime.folder import build_folder
from support import parse

CALLS, SEED = int(os.environ.get("CALLS", 1500)), int(os.environ.get("SEED", 0))
PROGRAM = parse("""
    def f(
        A: array(float64[N, M], strides=[S, 1]), x: array(float64[N], strides=[T]), y: array(float64[N], strides=[U]),
        P: float64[...], k: int8, big: uint64, flag: bool, half: float16, single: float32, z: complex64,
        __return_0: array(complex128[2, 3], strides=[1, 2]), __return_1: array(int64[N], strides=[2]),
    ):
        spare: int64
        for i in range(N):
            y[i] = A[i, M - 1] + x[i] + P[k]
            __return_1[i] = big if flag else k
        __return_0[0, 0] = half
        __return_0[1, 0] = single
        __return_0[0, 2] = z
        while P[0] == 99:
            y[0] = 1
            foreign('__asm__ volatile("" ::: "memory");', effects=["outside"])
""")
NUMBERS = [
    *(
        0,
        1,
        2,
        3,
        5,
        6,
        -1,
        127,
        128,
        2**63 - 1,
        2**63,
        2**64,
        10**400,
        True,
        2.0,
        0.1,
        1e300,
        float("nan"),
        1j,
        2 + 0j,
    ),
    *(kind(1) for kind in (np.bool_, np.int8, np.uint64, np.float16, np.float32, np.longdouble, np.complex64)),
    *(np.complex128(1 + 2j), np.uint64(2**64 - 1), np.array(2), np.array(0.1), np.array([[1j]]), np.ones(2)),
    *(np.array(1, object), np.array("1", object), np.timedelta64(1), "1", None),
]


class Subclass(np.ndarray):
    pass


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("CXXFLAGS", "-O0")
        build_folder(PROGRAM, built := tmp_path_factory.mktemp("built"))
    return built


def good(memory, rows=3):
    arrays = {"A": memory[:12].reshape(3, 4)[:rows], "x": memory[20:26:2][:rows], "y": memory[30:36:2][:rows]}
    numbers = {"k": 2, "big": 7, "flag": True, "half": 0.1, "single": 0.1, "z": 0.1 + 2j}
    return {**arrays, "P": memory[40:46], **numbers}


def changed_array(draw, array, memory):
    def at(offset, strides=array.strides):
        return np.ndarray(array.shape, array.dtype, memory, offset, strides)

    def read_only():
        (view := array.view()).flags.writeable = False
        return view

    changes = [
        lambda: at(8 * draw.randrange(16, 46)),
        lambda: at(8 * draw.choice((20, 21, 22, 29, 30, 31, 32))),
        lambda: at(8 * 50 + 4),
        lambda: at(8 * 50, [8 * draw.choice((-1, 0, 1, 2, 4)) for _ in array.shape]),
        lambda: array.view(draw.choice(("int64", ">f8", "complex64", pickle.loads(pickle.dumps(array.dtype))))),
        lambda: array[..., : draw.randrange(3)],
        lambda: array[None],
        lambda: array.view(Subclass),
        lambda: array.tolist(),
        read_only,
    ]
    return draw.choice(changes)()


def random_call(draw, memory):
    """A good one with a few changes, so that it is close to one that was accepted before."""
    named = (usual := good(memory, draw.choice((3, 3, 3, 2, 0)))).copy()
    for name in draw.sample([*usual, "A", "x", "y", "k", "N", "S", "spare", "other", "__return_1"], draw.randrange(3)):
        if draw.random() < 0.05:
            named.pop(name, None)
        elif name == "__return_1":
            named[name] = memory.view("int64")[draw.choice((20, 21, 60)) :: 2][:3]
        elif isinstance(usual.get(name), np.ndarray):
            named[name] = changed_array(draw, usual[name], memory)
        else:
            named[name] = draw.choice(NUMBERS[:7] if draw.random() < 0.4 else NUMBERS)
    first = [name for name in PROGRAM.arguments[: draw.choice((0, 4, 10))] if name in named]
    positional = [named.pop(name) if draw.random() < 0.998 else named[name] for name in first]
    return positional, dict(draw.sample(list(named.items()), len(named)))


def outcome(function, positional, named, memory):
    memory[:] = np.arange(len(memory)) / 7
    try:
        results = function(*positional, **named)
    except BadArgument as error:
        return str(error)
    if results is NotImplemented:
        return results
    return memory.tobytes(), [(each.dtype, each.shape, each.tobytes()) for each in results]


def test_random_calls_end_as_under_pythons_checks(folder):
    checked, function = load_built(folder), Function(load_built(folder))
    draw, memory, made, refused = random.Random(SEED), np.empty(80), 0, 0
    for _ in range(CALLS):
        call = *random_call(draw, memory), memory
        expected, found = outcome(checked, *call), outcome(function.attempt, *call)
        made, refused = made + (found is not NotImplemented), refused + isinstance(expected, str)
        assert (outcome(function, *call) if found is NotImplemented else found) == expected, call[:2]
    assert min(made, refused) > CALLS / 4


def test_an_index_may_change_within_its_bounds_without_python(folder):
    function, given = Function(load_built(folder)), good(np.zeros(80))
    for k in (1, 2):
        function(**given | {"k": k})
    made = [k for k in range(-200, 200) if function.attempt(**given | {"k": k, "big": abs(k)}) is not NotImplemented]
    assert made == list(range(6))


@pytest.mark.parametrize(
    "change", [{"x": np.ones(6)[::2].view(Subclass)}, {"single": np.float32(1)}, {"half": np.array(1, "float32")}]
)
def test_another_type_is_another_kind_of_call(folder, change):
    function, given = Function(load_built(folder)), good(np.zeros(80)) | {"half": np.array(1.0)}
    function(**given)
    assert function.attempt(**given | change) is NotImplemented
    function(**given | change)
    assert function.attempt(**given | change) is not NotImplemented


def test_a_call_keeps_no_reference_and_a_function_is_in_no_cycle(folder, monkeypatch):
    monkeypatch.setattr(gate, "_MOST_PLANS", 2)
    function, memory = Function(executable := load_built(folder)), np.zeros(80)
    calls = [good(memory, rows) | {"z": np.array(1j)} for rows in (1, 1, 2, 2, 3, 3)]
    watched = [calls[0][name] for name in ("A", "y", "z")]
    function(**calls[0])
    before = list(map(sys.getrefcount, watched))
    results = [weakref.ref(each) for given in calls * 3 for each in function(**given)]
    assert list(map(sys.getrefcount, watched)) == before
    assert not any(each() is not None for each in results)
    gc.disable()
    try:
        launcher, executable, function = weakref.ref(executable.launcher), None, None
        assert launcher() is None
    finally:
        gc.enable()


def test_a_function_can_be_inspected(folder):
    assert list(inspect.signature(Function(load_built(folder))).parameters) == ["positional", "named"]


def test_other_threads_run_during_a_call(folder):
    function, given = Function(load_built(folder)), good(np.zeros(80))
    function(**given)
    given["P"][0] = 99

    def release():
        while given["y"][0] != 1:
            pass
        given["P"][0] = 0

    threading.Thread(target=release).start()
    assert function.attempt(**given) is not NotImplemented


def test_a_folder_works_without_its_gate_but_not_with_a_damaged_one(tmp_path, folder):
    (tmp_path / "support").mkdir()
    for file in folder.glob("*.*"):
        (tmp_path / file.name).write_bytes(file.read_bytes())
    assert Function(load_built(tmp_path))(**good(np.zeros(80)))[1].tolist() == [7] * 3
    (tmp_path / "support" / next(folder.glob("support/*")).name).write_bytes(b"\x7fELF")
    with pytest.raises(InvalidProgram, match=r"gate.* has changed since the build"):
        load_built(tmp_path)
