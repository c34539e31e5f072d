"""bfloat16 and the 8-bit floats round as ml_dtypes rounds a float32, and pass through every format and call."""

import subprocess

import ml_dtypes
import numpy as np
import pytest

import sdfgtool
from sdfgtool.errors import Unsupported
from sdfgtool.formats import files
from sdfgtool.ir.dtypes import DType
from sdfgtool.runtime.archives import archive_of, read_archive
from sdfgtool.verification.difference import differing
from support import parse, run
from support import sdfgtool as command

NAMES = "bfloat16", "float8_e4m3fn", "float8_e5m2"
HEADER = (
    "every#: T[M#], wide#: float64[M#], given#: float64[N#], rounded#: T[N#], s#: T, mixed#: T[6], other#: float16[2]"
)
BODY = """
    wide#[:] = every#[:]
    rounded#[:] = given#[:]
    mixed#[0] = s# * s# + T(0.3)
    mixed#[1] = max(s#, mixed#[0]) if s# else T(2)
    mixed#[2] = sqrt(abs(s#)) + int32(s#) + real(complex128(s#) * complex(0.0, 1.0) ** 2)
    mixed#[3] = float8_e5m2(s#) + bfloat16(mixed#[2])
    mixed#[4] = reduce("add", ones, initial=0)
    mixed#[5] = other#[0]
    other#[1] = s#
"""
PROGRAM = "def f(ones: bfloat16[320], {}):{}".format(
    ", ".join(HEADER.replace("T", name).replace("#", str(at)) for at, name in enumerate(NAMES)),
    "".join(BODY.replace("T", name).replace("#", str(at)) for at, name in enumerate(NAMES)),
)


def all_values(name, step=1):
    size = np.dtype(name).itemsize
    return np.arange(0, 256**size, step if size > 1 else 1).astype(f"u{size}").view(name)


def hard_to_round(name, step=1):
    """Each value, each tie, and their neighbours in float32 and float64."""
    with np.errstate(all="ignore"):
        values = all_values(name, step)
        ties = (values.astype(float) + (values.view(f"u{values.itemsize}") + 1).view(name).astype(float)) / 2
        near = np.concatenate([values.astype(float), ties, [464, 61440, 3.4e38, 1e300, np.inf, 1e-60]])
        return np.concatenate([near * factor for factor in (1, -1, 1 + 2**-23, 1 - 2**-23, 1 + 2**-40)])


def rounded(values, name):
    with np.errstate(all="ignore"):
        return np.asarray(values, np.float64).astype(np.float32).astype(name)


def assert_identical(found, expected):
    with np.errstate(all="ignore"):
        found, expected = (np.asarray(each).astype(float) for each in (found, expected))
    np.testing.assert_array_equal(found, expected)
    np.testing.assert_array_equal(*(np.signbit(each[each == each]) for each in (found, expected)))


@pytest.mark.parametrize("name", NAMES)
def test_constants_round_as_in_ml_dtypes(name):
    given = hard_to_round(name, 61)
    assert_identical(list(map(DType[name].round, given.tolist())), rounded(given, name))
    assert DType[name].greatest == float(ml_dtypes.finfo(name).max)


@pytest.mark.parametrize("backend", ["interpret", "gcc", pytest.param("clang", marks=pytest.mark.long)], indirect=True)
def test_every_value_converts_both_ways(backend):
    program = files.read(files.write(files.read(files.write(parse(PROGRAM), "text"), "f"), "native"), "f")
    given, step = {"ones": np.ones(320, "bfloat16")}, 1 if backend == "cpu" else 251
    for at, name in enumerate(NAMES):
        every, hard = all_values(name, step), hard_to_round(name, step)
        own = {"every": every, "wide": np.zeros(len(every)), "given": hard, "rounded": np.zeros(len(hard), name)}
        own |= {"s": 2.3, "mixed": np.zeros(6, name), "other": np.float16([0.7, 0])}
        given |= {f"{key}{at}": value for key, value in own.items()}
    found = run(program, backend, **given)
    for at, name in enumerate(NAMES):
        assert_identical(found[f"wide{at}"], given[f"every{at}"])
        assert_identical(found[f"rounded{at}"], rounded(given[f"given{at}"], name))
        s, third = (float(rounded(each, name)) for each in (2.3, 0.3))
        root = float(rounded(np.sqrt(s) + int(s) - s, name))
        others = float(rounded(s, "float8_e5m2")) + root
        assert_identical(found[f"mixed{at}"], rounded([s * s + third] * 2 + [root, others, 320, np.float16(0.7)], name))
        assert found[f"other{at}"][1] == s


@pytest.mark.parametrize("name", NAMES)
def test_archives_hold_them_as_bytes(name, tmp_path):
    values = all_values(name, 1000)
    np.savez(tmp_path / "numpy.npz", x=values, s=values[3])
    (tmp_path / "ours.npz").write_bytes(archive_of({"x": values, "s": values[3]}))
    for file in ("numpy.npz", "ours.npz"):
        found = read_archive(tmp_path / file, dict.fromkeys("xs", DType[name]))
        assert found["x"].dtype == name and found["x"].tobytes() == values.tobytes() and found["s"] == values[3]
    assert np.load(tmp_path / "ours.npz")["x"].view(name).tobytes() == values.tobytes()


@pytest.mark.parametrize("name", NAMES)
def test_verify_allows_one_unit_in_the_last_place_or_a_hundredth(name):
    wanted = np.array([1, 1, 1, np.nan, np.nan], name)
    found = (wanted.view(f"u{wanted.itemsize}") + np.uint8([0, 1, 2, 0, 0])).view(name)
    found[4] = 1
    assert differing(found, wanted).tolist() == [False, False, True, False, True]


@pytest.mark.parametrize(("name", "form"), [*((name, "dace") for name in NAMES), ("bfloat16", "docc")])
def test_exports_keep_the_type(name, form):
    program = parse(f"def f(x: {name}[3], y: float64[3]):\n x[:] = sqrt(x) + {name}(y)\n y[0] = reduce('add', x)")
    exported, given = (
        files.read(files.write(program, form), "export"),
        {"x": np.array([2, 3, 5], name), "y": np.ones(3) / 3},
    )
    assert exported.containers["x"].dtype.name == name
    for key, value in run(program, **given).items():
        assert_identical(run(exported, **given)[key], value)


def test_what_lacks_them_says_so():
    program = sdfgtool.loads("def f(x: float64[3]): x[:] = float8_e5m2(x)")
    with pytest.raises(Unsupported, match=r"the type float8_e5m2 in .*docc's format"):
        program.dumps("docc")
    with pytest.raises(Unsupported, match="the type float8_e5m2, in a file for DaCe 1"):
        program.dumps("dace1")


@pytest.mark.long
@pytest.mark.parametrize("name", ["bfloat16", "float8_e5m2"])
def test_the_commands_and_the_header(name, tmp_path):
    text = f"def f(x: {name}[N], s: {name}, t: {name}[1]):\n x[:] = x * s\n for i in range(N): t[0] += x[i]"
    (tmp_path / "f.py").write_text(text)
    (tmp_path / "other.py").write_text(text.replace("x * s", "x + s"))
    for words in ("optimize f.py -o g.json", "verify f.py g.json", "build g.json -o f", "inputs f.py -D N=9 -o in.npz"):
        assert (done := command(*words.split(), cwd=tmp_path)).returncode == 0, done.stderr
    done = command("verify", "f.py", "other.py", cwd=tmp_path)
    assert done.returncode == 1 and "instead of" in done.stdout + done.stderr
    assert command(*["run", "f", "--inputs", "in.npz", "-o", "out.npz"], cwd=tmp_path).returncode == 0
    before, after = (np.load(tmp_path / f"{each}.npz") for each in ("in", "out"))
    assert_identical(after["x"].view(name), before["x"].view(name) * before["s"].view(name))
    function, x = sdfgtool.load_built(tmp_path / "f"), np.ones(2, name)
    for _ in range(3):  # The later calls take the gate.
        function(x=x, s=2.001, t=np.zeros(1, name))
    assert x.tolist() == [8, 8]
    two, four = (int(np.array(each, name).view(bits := f"uint{8 * x.itemsize}")) for each in (2, 4))
    caller = (
        f'#include "f/f.h"\nint main() {{ {bits}_t x = {two}, t = 0; return sdfg_f(&x, {two}, &t, 1) || t != {four}; }}'
    )
    (tmp_path / "main.c").write_text(caller)
    subprocess.run("cc -Werror main.c -Lf -lf -Wl,-rpath,f && ./a.out", shell=True, cwd=tmp_path, check=True)
