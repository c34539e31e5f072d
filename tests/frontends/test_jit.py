"""Calls, specialization and the cache. Most tests interpret, which spares them the compiler."""

import enum
import importlib.util
import os
import pickle
import runpy
import subprocess
import sys
import textwrap
from collections import namedtuple
from functools import partial
from types import SimpleNamespace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import sdfgtool
from sdfgtool import SdfgError
from sdfgtool.frontends.jit import function as jitting
from sdfgtool.frontends.jit import store
from support import EXAMPLES

interpreted = partial(sdfgtool.jit, backend="interpret", recipe=[])
KERNELS = os.environ.get("KERNELS", "").split() or [EXAMPLES / "spmv"]


def needs_dace(test):
    return pytest.mark.long(pytest.mark.usefixtures("dace")(test))


def module_from(text, file):
    file.write_text("import numpy as np\nimport sdfgtool\n" + textwrap.dedent(text))
    module = importlib.util.module_from_spec(importlib.util.spec_from_file_location(file.stem, file))
    exec(compile(file.read_text(), str(file), "exec"), vars(module))
    return module


@sdfgtool.jit
def axpy(x, y, /, alpha=2.0, *, shift=None):
    """Adds to y."""
    y += alpha * x if shift is None else alpha * x + shift


def test_without_dace_the_first_call_names_the_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "dace", None)
    with pytest.raises(SdfgError, match=r"jit needs the package dace, .*\[dace\]"):
        interpreted(axpy)(np.ones(2), np.ones(2))


def test_it_looks_like_the_function():
    assert (axpy.__name__, axpy.__doc__) == ("axpy", "Adds to y.")
    with pytest.raises(TypeError, match=r"axpy\(\) missing 1 required positional argument: 'y'"):
        axpy(1)
    with pytest.raises(SdfgError, match="jit takes a Python function or a DaCe program, not str"):
        sdfgtool.jit("cuda")
    with pytest.raises(SdfgError, match="neither a file nor one of the bundled recipes"):
        sdfgtool.jit(axpy, recipe="absent.json")


@needs_dace
@pytest.mark.parametrize("folder", KERNELS, ids=os.path.basename)
def test_a_kernel(folder):
    kernel = runpy.run_path(f"{folder}/kernel.py")
    made = kernel["make_inputs"](np.random.default_rng(0), **kernel["SIZES"]["small"])
    found, expected = (
        {name: np.array(made[name], kind.partition("[")[0])[()] for name, kind in kernel["ARGS"].items()} for _ in "ab"
    )
    sdfgtool.jit(kernel["kernel"])(**found)
    kernel["kernel"](**expected)
    for name, wanted in expected.items():
        assert_allclose(found[name], wanted, atol=(1e-4 if wanted.dtype == np.float32 else 1e-9) * abs(wanted).max())


@needs_dace
def test_only_types_ranks_and_unit_strides_need_a_build(builds):
    function = interpreted(axpy)
    for shape in ((8, 8), (5, 9), (1, 7), (0, 3)):
        function(np.ones(shape), y := np.ones(shape), alpha=float(shape[0]))
        assert_array_equal(y, 1 + shape[0])
    assert len(builds) == 1
    for step in (2, 3):
        function(np.ones((6, 6))[::step, 1:], np.ones((6 // step, 5)))
    assert len(builds) == 2
    function(np.ones((1, 5)), y := np.ones((6, 5)), shift=np.arange(5))
    assert_array_equal(y[3], [3, 4, 5, 6, 7])
    assert len(builds) == 3


@needs_dace
def test_overlapping_arguments():
    function, memory = interpreted(axpy), np.ones(5)
    function(memory, memory)
    assert_array_equal(memory, 3)
    for x, y in ((memory[1:], memory[:-1]), (memory[::-1], memory)):
        with pytest.raises(SdfgError, match=r"test_jit.py:\d+: x and y overlap in memory"):
            function(x, y)
    with pytest.raises(SdfgError, match="x is a MaskedArray, not a plain array"):
        function(np.ma.ones(5), memory)


@needs_dace
def test_objects_and_methods(builds):
    class Model:
        def __init__(self, rate):
            self.rate, self.state = rate, namedtuple("State", "u steps")(np.ones(3), 2)

        def tendency(self):
            return -self.rate * self.state.u

        @interpreted
        def advance(self, **options):
            for _ in range(self.state.steps):
                self.state.u[:] += options["dt"] * self.tendency()

    for rate in (0.5, 0.25):
        (model := Model(rate)).advance(dt=2.0)
        assert_array_equal(model.state.u, (1 - 2 * rate) ** 2)
    assert len(builds) == 1


@needs_dace
def test_properties_partials_and_enums():
    Mode = enum.Enum("Mode", "PLAIN NEGATED")

    class Tank:
        def __init__(self):
            self.levels, self.scale = np.ones(2), partial(np.multiply, 3)

        @property
        def volume(self):
            return self.levels.sum()

        def __call__(self, x):
            self.levels[:] += self.scale(x)

    @interpreted
    def gain(tank, mode):
        before = tank.volume
        tank(1.0)
        return before - tank.volume if mode is Mode.NEGATED else tank.volume - before

    assert [gain(Tank(), mode) for mode in Mode] == [6, -6]


@needs_dace
def test_a_function_that_is_in_no_file(monkeypatch):
    lines = ["@staticmethod", "def half(x):", "    return x // 2"]
    typed = ["def half(x):", "    return 0", *lines, "half(3)", "def half(x):", "    return 1"]
    history = SimpleNamespace(get_current_history_length=typed.__len__, get_history_item=lambda at: typed[at - 1])
    for name, change in (
        ("<stdin>", lambda patch: patch.setitem(sys.modules, "readline", history)),
        ("<string>", lambda patch: patch.setattr(sys, "orig_argv", ["python", "-c", "\n".join(lines)])),
    ):
        with monkeypatch.context() as patch:
            change(patch)
            exec(compile("\n".join(lines), name, "exec"), scope := {})
            assert interpreted(scope["half"].__func__)(-7) == -4


CHANGING = """
import types
SCALE, TABLE, WEIGHTS, settings, options = 2.0, np.ones(2), [1.0], types.ModuleType("settings"), {"sign": 1}
settings.offset, activation = 0.0, np.abs

def helper(x, power=1):
    return abs(x) ** power * SCALE

def make(bias):
    def function(x):
        return (activation(helper(x)) + settings.offset + bias + TABLE[0] + sum(WEIGHTS)) * options["sign"]

    return function
"""


@needs_dace
def test_no_change_between_two_calls_is_missed(tmp_path, monkeypatch):
    def compiled(program, backend, compile=sdfgtool.Program.compile):
        """It takes any call by the quickest way, so only `jit` itself can notice a change."""
        function = partial(compile(program, backend))
        function.attempt = lambda *inputs: function(*inputs) if inputs[-1].dtype == float else NotImplemented
        return function

    monkeypatch.setattr(sdfgtool.Program, "compile", compiled)
    module = module_from(CHANGING, tmp_path / "changing.py")
    jitted, x = interpreted(plain := module.make(1.0)), np.array([-3.0, 2.0])
    changes = [
        "pass",
        "SCALE = 3.0",
        "TABLE[0] = 5",
        "TABLE = np.zeros(3, int)",
        "WEIGHTS.append(2.0)",
        "WEIGHTS = (4.0,)",
        "settings.offset = 0.5",
        "options['sign'] = -1",
        "activation = np.square",
        "helper.__defaults__ = (2,)",
        "abs = np.exp",
        "plain.__closure__[0].cell_contents = 7.0",
        "helper.__code__ = other.helper.__code__",
    ]
    module.plain, module.other = plain, module_from(CHANGING.replace("* SCALE", "+ SCALE"), tmp_path / "other.py")
    for change in changes:
        exec(change, vars(module))
        for _ in range(2):
            assert_allclose(jitted(x), plain(x), err_msg=change)


@needs_dace
def test_an_edited_file_is_not_taken_for_the_loaded_function(tmp_path):
    module = module_from("def double(x):\n    return 2 * x", file := tmp_path / "edited.py")
    file.write_text(file.read_text().replace("2 *", "30 *"))
    with pytest.raises(SdfgError, match="the source of double is not what Python has loaded"):
        interpreted(module.double)(1.0)
    with pytest.raises(SdfgError, match="has no source to read"):
        interpreted(eval("lambda x: x"))(1.0)


STORED = """
FACTOR = 2.0

def helper(x):
    return x * FACTOR

@sdfgtool.jit
def scale(x, k):
    return helper(x[:k])
"""


@needs_dace
def test_the_disk_serves_a_build_only_while_nothing_has_changed(tmp_path, monkeypatch, builds):
    x, file = np.arange(4.0), tmp_path / "stored.py"
    module = module_from(STORED, file)
    store._installation.cache_clear()
    for k in (3, 3, 2):
        assert_array_equal(module.scale(x, k), 2 * x[:k])
    assert len(builds) == 1
    script = "import sys, numpy, stored; print(stored.scale(numpy.ones(9), 2), 'dace' in sys.modules)"
    warm = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, capture_output=True, text=True)
    assert warm.stdout == "[2. 2.] False\n", warm.stderr
    module.FACTOR = 3.0  # After calls that took the quickest way.
    assert_array_equal(module.scale(x, 2), [0, 3])

    def is_served(text=STORED, k=2, **options):
        with monkeypatch.context() as patch:
            patch.setattr(jitting.Jitted, "_built", lambda *_: 1 / 0)
            try:
                return sdfgtool.jit(module_from(text, file).scale, **options)(x, k) is not None
            except ZeroDivisionError:
                return False

    assert is_served() and is_served(STORED.replace("2.0", "3.0"))
    assert not any(is_served(STORED.replace(*edit)) for edit in (("2.0", "2"), ("x * F", "x + F"), (":k", "k:")))
    assert not (is_served(k=-1) or is_served(k=5) or is_served(strict_fp=True) or is_served(recipe=[]))
    for change in (
        lambda patch: patch.setenv("CXXFLAGS", "-O1"),
        lambda patch: patch.setattr(store, "this_machine", lambda: "another"),
        lambda patch: patch.setattr(store, "cpu_info", lambda: "flags : sse2"),
        lambda patch: patch.setattr(sdfgtool, "__version__", "99"),
        lambda patch: patch.setattr(store, "find_spec", partial(another_dace, store.find_spec)),
    ):
        with monkeypatch.context() as patch:
            change(patch)
            store._installation.cache_clear()
            assert not is_served()
    store._installation.cache_clear()
    for library in store.cache_folder().glob("jit/*/*/libscale.so"):
        library.unlink()
    assert_array_equal(module_from(STORED, file).scale(x, 2), [0, 2])


def another_dace(find_spec, name):
    return SimpleNamespace(origin=__file__) if name == "dace" else find_spec(name)


@needs_dace
def test_the_program_and_its_recipe(tmp_path):
    x = np.ones(3)
    program = sdfgtool.jit(axpy, backend="interpret", strict_fp=True).program(x, x + 1)
    assert program.arguments[:3] == ("x", "y", "alpha") and "strict_fp()" in str(program)
    assert axpy.original(x, x + 1).replay(program.history) == program
    assert interpreted(axpy, recipe=program.history).program(x, x + 1) == program
    assert interpreted(axpy, recipe="tile").program(x, x + 1) == axpy.original(x, x + 1).replay("tile")


def test_it_is_pickled_by_name(monkeypatch):
    monkeypatch.setitem(sys.modules, axpy.__module__, SimpleNamespace(axpy=axpy))
    assert pickle.loads(pickle.dumps(axpy)) is axpy
