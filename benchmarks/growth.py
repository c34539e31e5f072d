"""Measures how the time and memory of `optimize` and of its recipe's replay grow with a program's length and depth.

Each measurement is a process of its own. Times are CPU seconds without Python's start, and memory is the peak.
"""

import argparse
import json
import re
import resource
import subprocess
import sys
import time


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


def nest(depth, start, arguments, statement):
    loops = [f"for i{at} in range({start}, N):" for at in range(depth)]
    arrays = ", ".join(f"{name}: float64[{', '.join('N' * rank)}]" for name, rank in arguments.items())
    return function(arrays, [], inside(loops, [statement]))


def element(name, loops, back=None):
    return f"{name}[{', '.join(f'i{at}' + ' - 1' * (at == back) for at in loops)}]"


def recurrence(depth):
    earlier = " + ".join(element("A", range(depth), at) for at in range(depth))
    return nest(depth, 1, {"A": depth}, f"{element('A', range(depth))} = {earlier}")


def transposition(depth):
    value = f"2.0 * {element('A', reversed(range(depth)))}"
    return nest(depth, 0, {"A": depth, "B": depth}, f"{element('B', range(depth))} = {value}")


def reduction(depth):
    kept = range(0, depth, 2)
    return nest(depth, 0, {"A": depth, "B": len(kept)}, f"{element('B', kept)} += {element('A', range(depth))}")


def contraction(depth):
    loops = {name: [at for at in range(depth) if at % 3 != unused] for unused, name in enumerate("ABC")}
    a, b, c = (element(*each) for each in loops.items())
    return nest(depth, 0, {name: len(own) for name, own in loops.items()}, f"{c} += {a} * {b}")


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
DEEP = {"recurrence": recurrence, "transposition": transposition, "reduction": reduction, "contraction": contraction}


def measure(text):
    from sdfgtool.api.guard import guarded
    from sdfgtool.formats import files
    from sdfgtool.optimize.optimizer import optimize
    from sdfgtool.optimize.target import Target
    from sdfgtool.transforms.history import replay_history

    with guarded():
        program = files.read(text.encode(), "generated")
        start = time.process_time()
        optimized = optimize(program, Target()).program
        middle = time.process_time()
        assert replay_history(optimized.history).program == optimized
    return middle - start, time.process_time() - middle, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024


def measured(text):
    done = subprocess.run(
        [sys.executable, __file__, "--one"], input=text, stdout=subprocess.PIPE, text=True, check=True
    )
    return json.loads(done.stdout)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", default="", metavar="REGEX", help="the programs whose name has this")
    parser.add_argument("--depths", type=int, nargs="+", default=range(5, 11))
    parser.add_argument("--one", action="store_true", help="measure the program on standard input")
    options = parser.parse_args()
    if options.one:
        print(json.dumps(measure(sys.stdin.read())))
        return
    print(f"{'':<32}{'length':>11}{'optimize (s)':>22}{'replay (s)':>22}{'memory (MB)':>22}")
    for name, (program, count) in LONG.items():
        if re.search(options.only, name):
            pairs = zip(measured(program(count)), measured(program(10 * count)), strict=True)
            cells = "".join(f"{short:>9.2f}{long:>7.2f}{f'{long / short:.1f}x':>6}" for short, long in pairs)
            print(f"{name:<32}{count:>6}{10 * count:>5}{cells}", flush=True)
    print(f"\n{'optimize (s) at depth':<32}" + "".join(f"{depth:>7}" for depth in options.depths))
    for name, program in DEEP.items():
        if re.search(options.only, name):
            cells = "".join(f"{measured(program(depth))[0]:>7.2f}" for depth in options.depths)
            print(f"{name:<32}{cells}", flush=True)


if __name__ == "__main__":
    main()
