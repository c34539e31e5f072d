"""Measures how the time and memory of `optimize` and of its recipe's replay grow with a program's length and depth.

Times are the CPU seconds of the whole command, and memory is its peak. Each replay must give the same bytes.
"""

import argparse
import os
import re
import subprocess
import tempfile
from pathlib import Path

from beside_dace import SDFGTOOL


def function(arguments, transients, statements):
    return "\n".join([f"def f({arguments}):", *(f"    {line}" for line in (*transients, *statements)), ""])


def inside(headers, statements):
    for header in reversed(headers):
        statements = [header, *(f"    {line}" for line in statements)]
    return statements


def temporaries(count):
    steps = [f"T{at}[:, :] = {f'T{at - 1}' if at else 'A'}[:, :] * {1 / (at + 2)} + B[:, :]" for at in range(count)]
    return function(
        "A: float64[N, M], B: float64[N, M], C: float64[N, M]",
        [f"T{at}: float64[N, M]" for at in range(count)],
        [*steps, f"C[:, :] = T{count - 1}[:, :] + A[:, :]"],
    )


def updates(count):
    lines = [f"A[i] = A[i] * {1 / (at + 2)} + B[i + {at}]" for at in range(count)]
    return function(f"A: float64[N], B: float64[N + {count}]", [], inside(["for i in range(N):"], lines))


def columns(count):
    lines = [f"A[i, {at + 1}] = A[i, {at}] * 0.5 + B[i]" for at in range(count)]
    return function(f"A: float64[N, {count + 1}], B: float64[N]", [], inside(["for i in range(N):"], lines))


def shifts(count):
    lines = [f"A[i, j + {at + 1}] = A[i, j + {at}] * 0.5 + B[i, j]" for at in range(count)]
    loops = ["for i in range(N):", "for j in range(M):"]
    return function(f"A: float64[N, M + {count}], B: float64[N, M]", [], inside(loops, lines))


def fields(count):
    lines = [f"X{at + 1}[i, j] = X{at}[i, j] * 0.5 + X{at + 1}[i - 1, j]" for at in range(count)]
    arguments = ", ".join(f"X{at}: float64[N, M]" for at in range(count + 1))
    return function(arguments, [], inside(["for i in range(1, N):", "for j in range(M):"], lines))


def stencil(source, target):
    value = " + ".join(f"{source}[{index}]" for index in ("i - 1, j", "i + 1, j", "i, j - 1", "i, j + 1"))
    return inside(["for i in range(1, N - 1):", "for j in range(1, M - 1):"], [f"{target}[i, j] = 0.25 * ({value})"])


def stencils(is_chained, is_repeated):
    def program(count):
        pairs = [(f"X{at}", f"X{at + 1}" if is_chained else f"Y{at}") for at in range(count)]
        arrays = ", ".join(f"{name}: float64[N, M]" for name in dict.fromkeys(sum(pairs, ())))
        nests = [line for pair in pairs for line in stencil(*pair)]
        return function(f"{arrays}, T: int64", [], inside(["for t in range(T):"] * is_repeated, nests))

    return program


def branches(count):
    lines = [f"if B[i] > {at}: A[i] = A[i] * 0.5 + B[i]" for at in range(count)]
    return function("A: float64[N], B: float64[N]", [], inside(["for i in range(N):"], lines))


def scalars(count):
    lines = [f"x{at + 1} = x{at} * x{at} + B[i]" for at in range(count)]
    body = ["x0 = B[i]", *lines, f"A[i] = x{count}"]
    return function("A: float64[N], B: float64[N]", [], inside(["for i in range(N):"], body))


def on_arrays(statements, loops=()):
    """The same statements again and again, each time from one array to the next."""

    def program(count):
        arrays = ", ".join(f"X{at}: float64[N, N]" for at in range(count + 1))
        parts = (
            inside(loops, [each.format(f"X{at}", f"X{at + 1}", at=at) for each in statements]) for at in range(count)
        )
        return function(f"{arrays}, W: float64[N, N]", [], [line for part in parts for line in part])

    return program


DOWN_COLUMNS = on_arrays(
    ["{1}[i, j] = {1}[i - 1, j] + {0}[N - 1 - i, j]"], ["for j in range(N):", "for i in range(1, N):"]
)
PRODUCTS = on_arrays(["{1}[i, j] += {0}[i, k] * W[k, j]"], [f"for {var} in range(N):" for var in "ijk"])
NORMS = on_arrays(["s{at}: float64[1]", 's{at}[0] = reduce("add", {0}, initial=0.0)', "{1}[:, :] = {0} / s{at}[0]"])
JOINABLE = on_arrays(["{1}[i, j] = {0}[i, j] * W[i, j]"], ["for i in range(N):", "for j in range(N):"])


def nest(depth, start, arguments, statement, stop="N{at}"):
    """`arguments` has, for each array, the loops that its dimensions go with."""
    sizes = [stop.format(at=at) for at in range(depth)]
    loops = [f"for i{at} in range({start}, {size}):" for at, size in enumerate(sizes)]
    arrays = ", ".join(f"{name}: float64[{', '.join(sizes[at] for at in own)}]" for name, own in arguments.items())
    return function(arrays, [], inside(loops, [statement]))


def element(name, loops, back=None):
    return f"{name}[{', '.join(f'i{at}' + ' - 1' * (at == back) for at in loops)}]"


def recurrence(depth, stop="N{at}"):
    earlier = " + ".join(element("A", range(depth), at) for at in range(depth))
    return nest(depth, 1, {"A": range(depth)}, f"{element('A', range(depth))} = {earlier}", stop)


def transposition(depth):
    value = f"2.0 * {element('A', reversed(range(depth)))}"
    return nest(depth, 0, {"A": range(depth)[::-1], "B": range(depth)}, f"{element('B', range(depth))} = {value}")


def reduction(depth):
    kept = range(0, depth, 2)
    return nest(depth, 0, {"A": range(depth), "B": kept}, f"{element('B', kept)} += {element('A', range(depth))}")


def contraction(depth):
    loops = {name: [at for at in range(depth) if at % 3 != unused] for unused, name in enumerate("ABC")}
    a, b, c = (element(*each) for each in loops.items())
    return nest(depth, 0, loops, f"{c} += {a} * {b}")


def relaxation(depth):
    """In place, inside a time loop."""
    space = range(1, depth)
    around = [element("A", space, at) for at in space]
    total = " + ".join([*around, *(each.replace("- 1", "+ 1") for each in around)])
    loops = ["for t in range(T):", *(f"for i{at} in range(1, N{at} - 1):" for at in space)]
    arguments = f"A: float64[{', '.join(f'N{at}' for at in space)}], T: int64"
    return function(arguments, [], inside(loops, [f"{element('A', space)} = 0.1 * ({total})"]))


def simplex(depth):
    loops = [f"for i{at} in range({f'i{at - 1}' if at else 'N'}):" for at in range(depth)]
    product = " * ".join(f"A[i{at}, i{at + 1}]" for at in range(depth - 1))
    return function("A: float64[N, N], B: float64[N]", [], inside(loops, [f"B[i{depth - 1}] += {product}"]))


LONG = {
    "chained temporaries": (temporaries, 30),
    "statements on one element": (updates, 100),
    "statements on a column each": (columns, 100),
    "statements on shifted elements": (shifts, 100),
    "statements on an array each": (fields, 100),
    "statements on scalars": (scalars, 100),
    "statements in branches": (branches, 100),
    "nests to join": (JOINABLE, 30),
    "nests to interchange": (DOWN_COLUMNS, 30),
    "products in loops": (PRODUCTS, 30),
    "sums and their users": (NORMS, 30),
    "independent stencils": (stencils(False, False), 30),
    "chained stencils": (stencils(True, False), 30),
    "independent stencils in time": (stencils(False, True), 30),
    "chained stencils in time": (stencils(True, True), 30),
}
DEEP = {
    "recurrence": recurrence,
    "recurrence in a cube": lambda depth: recurrence(depth, "N"),
    "relaxation": relaxation,
    "sum over a simplex": simplex,
    "transposition": transposition,
    "reduction": reduction,
    "contraction": contraction,
}


def measured(*words):
    """The CPU seconds and the peak megabytes of a command."""
    with subprocess.Popen([SDFGTOOL, *words], stderr=subprocess.PIPE, text=True) as command:
        messages = command.stderr.read()
        _, status, usage = os.wait4(command.pid, 0)
    assert status == 0, messages
    return usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024


def optimized_and_replayed(text, with_replay=True):
    with tempfile.TemporaryDirectory() as scratch:
        source, recipe, fast, again = (Path(scratch, name) for name in ("in.sdfg.py", "r.json", "a.sdfg", "b.sdfg"))
        source.write_text(text)
        figures = measured("optimize", source, "--record", recipe, "-o", fast)
        if with_replay:
            figures += measured("replay", source, recipe, "-o", again)
            assert again.read_bytes() == fast.read_bytes()
    return figures


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", default="", metavar="REGEX", help="the programs whose name has this")
    parser.add_argument("--depths", type=int, nargs="+", default=range(5, 11))
    options = parser.parse_args()
    titles = ("optimize (s)", "(MB)", "replay (s)", "(MB)")
    print(f"{'':<32}{'length':>11}" + "".join(f"{title:>21}" for title in titles))
    for name, (program, count) in LONG.items():
        if re.search(options.only, name):
            pairs = zip(*(optimized_and_replayed(program(each)) for each in (count, 10 * count)), strict=True)
            cells = "".join(f"{short:>8.1f}{long:>7.1f}{f'{long / short:.1f}x':>6}" for short, long in pairs)
            print(f"{name:<32}{count:>6}{10 * count:>5}{cells}", flush=True)
    print(f"\n{'optimize (s) at depth':<32}" + "".join(f"{depth:>7}" for depth in options.depths))
    for name, program in DEEP.items():
        if re.search(options.only, name):
            cells = "".join(f"{optimized_and_replayed(program(depth), False)[0]:>7.1f}" for depth in options.depths)
            print(f"{name:<32}{cells}", flush=True)


if __name__ == "__main__":
    main()
