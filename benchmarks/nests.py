"""Seeded loop nests of the kinds that `optimize` has to choose a schedule for, each with sizes."""

import random
from typing import NamedTuple


class Nest(NamedTuple):
    kind: str
    text: str
    sizes: dict[str, int]


def nests(count, seed):
    chance = random.Random(seed)
    return [Nest((kind := KINDS[at % len(KINDS)]).__name__, *kind(chance)) for at in range(count)]


def _program(chance, arrays, lines):
    dtype = chance.choice(["float64", "float64", "float32"])
    declared = (
        f"{name}: {shape if shape.startswith('int') else f'{dtype}[{shape}]'}" for name, shape in arrays.items()
    )
    return f"def nest({', '.join(declared)}):\n" + "".join(f"    {line}\n" for line in lines).replace("real", dtype)


def _loops(ranges, body, chance=None):
    """In a random order, if there is a `chance`."""
    order = chance.sample(list(ranges), len(ranges)) if chance else list(ranges)
    for var in reversed(order):
        body = [f"for {var} in range({ranges[var]}):", *(f"    {line}" for line in body)]
    return body


def _extents(chance, letters, elements=None):
    """Unequal ones, of an array that fits the second cache, the last one, or neither."""
    elements = elements or chance.choice([30_000, 500_000, 5_000_000, 5_000_000])
    weights = [chance.uniform(0.7, 1.3) for _ in letters]
    return {name: int(elements ** (weight / sum(weights))) + 4 for name, weight in zip(letters, weights, strict=True)}


def _axes(rank):
    return dict(zip("ijk"[:rank], "NMK", strict=False))


def _operand(name, axes, order):
    return {name: ", ".join(axes[var] for var in order)}, f"{name}[{', '.join(order)}]"


def transposed_operands(chance):
    axes = _axes(chance.choice([2, 2, 3]))
    (a, first), (b, second), (c, result) = (
        _operand(name, axes, chance.sample(list(axes), len(axes))) for name in "ABC"
    )
    value = chance.choice([f"{first} + {second}", f"{first} * sqrt({second})", f"max({first}, {second})"])
    return _program(chance, a | b | c, _loops(axes, [f"{result} = {value}"], chance)), _extents(chance, axes.values())


def axis_sums(chance):
    axes = _axes(chance.choice([2, 3]))
    summed = chance.choice(list(axes))
    (a, term), (b, result) = _operand("A", axes, list(axes)), _operand("B", axes, [v for v in axes if v != summed])
    body = [f"s = s + {chance.choice([term, f'{term} * {term}', f'exp({term})'])}"]
    body = ["s = real(0)", *_loops({summed: axes[summed]}, body), f"{result} = s"]
    lines = _loops({var: axes[var] for var in axes if var != summed}, body, chance)
    return _program(chance, a | b, lines), _extents(chance, axes.values())


def matrix_times_vectors(chance):
    body = chance.sample(
        ["y[i] += A[i, j] * x[j]", "v[j] += A[i, j] * u[i]", "A[i, j] += u[i] * x[j]"], chance.choice([1, 2])
    )
    arrays = {"A": "N, M", "x": "M", "y": "N", "u": "N", "v": "M"}
    return _program(chance, arrays, _loops({"i": "N", "j": "M"}, body, chance)), _extents(chance, "NM")


def sweeps(chance):
    axes = _axes(chance.choice([1, 2, 2, 3]))

    def sweep(target, source):
        shifted = [", ".join(v + shift * (v == var) for v in axes) for var in axes for shift in (" - 1", " + 1")]
        value = " + ".join(f"{source}[{index}]" for index in shifted)
        ranges = {var: f"1, {extent} - 1" for var, extent in axes.items()}
        return _loops(ranges, [f"{target}[{', '.join(axes)}] = real({1 / len(shifted)}) * ({value})"])

    shape, sizes = ", ".join(axes.values()), _extents(chance, axes.values())
    lines = _loops({"t": "T"}, sweep("B", "A") + sweep("A", "B"))
    return _program(chance, {"A": shape, "B": shape, "T": "int64"}, lines), sizes | {"T": chance.choice([4, 12])}


def recurrences(chance):
    axes = _axes(chance.choice([2, 3]))
    along, here = chance.choice(list(axes)), ", ".join(axes)
    before = ", ".join(var + " - 1" * (var == along) for var in axes)
    value = chance.choice([f"B[{here}] + real(0.5) * A[{before}]", f"B[{here}] / (real(2) + A[{before}])"])
    shape, ranges = ", ".join(axes.values()), axes | {along: f"1, {axes[along]}"}
    lines = _loops(ranges, [f"A[{here}] = {value}"], chance)
    return _program(chance, {"A": shape, "B": shape}, lines), _extents(chance, axes.values())


def tables(chance):
    value = chance.choice(
        ["min(A[i - 1, j], A[i, j - 1]) + B[i, j]", "real(0.3) * (A[i - 1, j] + A[i, j - 1] + B[i, j])"]
    )
    lines = _loops({"i": "1, N", "j": "1, M"}, [f"A[i, j] = {value}"], chance)
    return _program(chance, {"A": "N, M", "B": "N, M"}, lines), _extents(chance, "NM")


def filters(chance):
    body = ["s = real(0)", *_loops({"p": "P"}, ["s = s + x[i + p] * w[p]"]), "y[i] = s"]
    sizes = {"N": chance.choice([20_000, 400_000]), "P": chance.choice([20, 60, 200])}
    return _program(chance, {"x": "N + P", "w": "P", "y": "N"}, _loops({"i": "N"}, body)), sizes


def convolutions(chance):
    width = chance.choice([3, 5, 9])
    inner = _loops({"p": width, "q": width}, ["B[i, j] += A[i + p, j + q] * w[p, q]"], chance)
    arrays = {"A": f"N + {width}, M + {width}", "w": f"{width}, {width}", "B": "N, M"}
    sizes = _extents(chance, "NM", chance.choice([30_000, 600_000]))
    return _program(chance, arrays, _loops({"i": "N", "j": "M"}, inner, chance)), sizes


def nearest(chance):
    inner = ["s = real(0)", *_loops({"k": "K"}, ["s = s + abs(A[i, k] - B[j, k])"]), "best = min(best, s)"]
    lines = _loops({"i": "N"}, ["best = real(1e30)", *_loops({"j": "M"}, inner), "y[i] = best"])
    sizes = {"N": chance.randint(300, 2000), "M": chance.randint(30, 200), "K": chance.choice([3, 12, 20, 130])}
    return _program(chance, {"A": "N, K", "B": "M, K", "y": "N"}, lines), sizes


def pairs(chance):
    term = chance.choice(
        ["m[j] / sqrt(real(1) + (x[i] - x[j]) ** 2)", "m[j] * (x[i] - x[j])", "m[j] * x[i] if x[j] > x[i] else real(0)"]
    )
    lines = _loops({"i": "N", "j": chance.choice(["N", "i"])}, [f"y[i] += {term}"])
    return _program(chance, {"x": "N", "m": "N", "y": "N"}, lines), {"N": chance.choice([700, 5000])}


def solvers(chance):
    row = _loops({"j": "k + 1, N"}, ["A[i, j] -= A[i, k] * A[k, j]"])
    elimination = _loops({"k": "N", "i": "k + 1, N"}, ["A[i, k] = A[i, k] / (A[k, k] + N)", *row])
    column = _loops({"k": "i"}, ["B[i, j] -= A[i, k] * B[k, j]"])
    substitution = _loops({"i": "N", "j": "N"}, [*column, "B[i, j] = B[i, j] / N"], chance)
    lines = chance.choice([elimination, substitution])
    return _program(chance, {"A": "N, N", "B": "N, N"}, lines), {"N": chance.choice([130, 300, 450])}


def gathers(chance):
    ranges = {"i": "N", "k": "K"}
    lines = _loops(ranges, ["B[i, k] = A[near[i, 0], k] - w[i] * A[near[i, 1], k]"], chance)
    sizes = {"N": chance.choice([2000, 40_000]), "K": chance.choice([20, 60])}
    return _program(chance, {"A": "N, K", "B": "N, K", "w": "N", "near": "int32[N, 2]"}, lines), sizes


KINDS = (
    transposed_operands,
    axis_sums,
    matrix_times_vectors,
    sweeps,
    recurrences,
    tables,
    filters,
    convolutions,
    nearest,
    pairs,
    solvers,
    gathers,
)
