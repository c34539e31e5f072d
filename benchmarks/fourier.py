"""Fourier transforms of one vector beside numpy.fft: how many times faster a call is, by the best of 7 rounds."""

from timeit import repeat

import numpy as np

import sdfgtool

LENGTHS = 64, 1000, 4096, 10007, 1 << 16, 1 << 20


def speedup(function, dtype, length):
    x = np.random.default_rng(0).random(length).astype(dtype)
    y, calls = np.fft.fft(x), max(1, 20000 // length)
    theirs, ours = (
        min(repeat(call, number=calls, repeat=7)) for call in (lambda: np.fft.fft(x, out=y), lambda: function(x=x, y=y))
    )
    return theirs / ours


def main():
    print(f"{'length':12}", *(f"{length:>8}" for length in LENGTHS))
    for dtype, result in ("complex128", "complex128"), ("float64", "complex128"), ("complex64", "complex64"):
        function = sdfgtool.loads(f"def f(x: {dtype}[N], y: {result}[N]): y[:] = fft(x)").compile()
        print(f"{dtype:12}", *(f"{speedup(function, dtype, length):8.1f}" for length in LENGTHS))


if __name__ == "__main__":
    main()
