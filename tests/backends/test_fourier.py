"""Fourier transforms against NumPy: through pocketfft, as loops, and in the interpreter."""

import shutil
from textwrap import dedent

import numpy as np
import pytest
from click.testing import CliRunner

import sdfgtool
from emulating import Emulated
from sdfgtool.cli.main import cli
from sdfgtool.errors import InvalidProgram
from support import assert_same, parse, run

TEXT = dedent("""
    def f(x: float64[N], z: complex128[N, 2], found: complex128[4, N]):
        found[0, :] = fft(x)
        found[1, N - 1:-1:-1] = fft(x, inverse=True)
        for i in map_range(2, schedule="parallel"):
            found[2 + i, :] = fft(z[:, i])
        z[:, 0] = fft(z[:, 0], inverse=True)
""")


def assert_transforms(call, lengths):
    for n in lengths:
        x, z = np.cos(np.arange(n) ** 2), np.exp(1j * np.arange(2 * n).reshape(n, 2) ** 1.5)
        found = call(x=x, z=z.copy(), found=np.zeros((4, n), complex))
        if n:
            rows = np.fft.fft(x), n * np.fft.ifft(x)[::-1], *np.fft.fft(z.T)
            assert_same(found, {"found": np.stack(rows), "z": np.stack([n * np.fft.ifft(z[:, 0]), z[:, 1]], 1)})


def test_in_the_interpreter():
    program = parse(sdfgtool.loads(sdfgtool.loads(TEXT).dumps()).dumps("text"))
    assert_transforms(lambda **given: run(program, **given), (0, 1, 2, 7))


def test_analyze_counts_five_n_log_n(tmp_path):
    (path := tmp_path / "f.py").write_text("def f(x: complex128[N]): x[:] = fft(x)")
    flops = CliRunner().invoke(cli, ["analyze", str(path), "-D", "N=16"]).output.splitlines()[1]
    assert flops.endswith("10*ceiling(log(N, 2))*floor(N/2) = 320")


def test_as_loops():
    program = sdfgtool.loads("def f(x: complex64[N], y: complex128[N]):\n y[:] = fft(x, inverse=True)  # @1")
    loops = parse(program.transform("ExpandLibraryNode 1").dumps("text"))
    for n in (0, 1, 2, 3, 8):
        x = np.exp(1j * np.arange(n) ** 2).astype(np.complex64)
        assert_same(run(loops, x=x, y=np.zeros(n, complex)), {"y": n * np.fft.ifft(x.astype(complex)) if n else x})


@pytest.mark.long
def test_a_built_folder_transforms_any_length_wherever_it_is_moved(tmp_path):
    sdfgtool.loads(TEXT).build(tmp_path / "first")
    function = sdfgtool.load_built(shutil.move(tmp_path / "first", tmp_path / "second"))
    assert "Copyright (C) 2010-2022 Max-Planck-Society" in (tmp_path / "second/f.cpp").read_text()
    assert_transforms(lambda **given: function(**given) or given, (0, 1, 2, 3, 12, 64, 97, 1000, 10007))


@pytest.mark.long
def test_in_the_emulator():
    optimized = sdfgtool.loads(TEXT).optimize("cuda")
    assert_transforms(Emulated(parse(optimized.dumps())), (0, 1, 5, 16))


@pytest.mark.parametrize(
    ("statement", "message"),
    [
        ("x[:] = fft(x)", "x needs a complex type"),
        ("z[0, :] = fft(x)", "has 4 elements where 3 are needed"),
        ("z[:, :] = fft(z)", "has 2 dimensions where 1 are needed"),
    ],
)
def test_operands_that_do_not_fit_are_refused(statement, message):
    with pytest.raises(InvalidProgram, match=message):
        parse(f"def f(x: float64[4], z: complex128[3, 3]): {statement}")
