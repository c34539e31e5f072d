"""Random programs near the shapes that the steps for solvers and index sets look for. Many only look legal."""

import re
import textwrap

import numpy as np

_HEADER = """\
def f(A: float64[14, 14], F: float64[196], V: float64[14], W: float64[14], P: int64[14], out: float64[2],
      N: int64, c: int32):
    s = 0.5
    t = 0.25
    p = 1
"""


def inputs(size, shift):
    generator = np.random.default_rng(size)
    shapes = {"A": (14, 14), "F": 196, "V": 14, "W": 14}
    arrays = {name: generator.uniform(-1, 1, shape) for name, shape in shapes.items()}
    return {**arrays, "P": generator.integers(0, max(size, 1), 14), "out": np.zeros(2), "N": size, "c": shift}


WRITTEN = ("A", "F", "V", "W", "out")
CASES = [inputs(*each) for each in ((0, 0), (1, -1), (2, 1), (5, 2**31 - 1), (7, -9), (9, 2))]


def loop(var, values, *body):
    return f"for {var} in range({values}):\n" + textwrap.indent("\n".join(filter(None, body)), "    ")


class Solvers:
    """In each choice the first option is the usual one."""

    def __init__(self, random):
        self.random = random

    def usually(self, usual, *others):
        return usual if self.random.random() < 0.75 else self.any(*others)

    def any(self, *options):
        return self.random.choice(options)

    def program(self, shape=None):
        shapes = (self.elimination, self.substitution, self.by_rows, self.halves, self.periodic, self.coloured)
        nest = shape(self) if shape else self.any(*shapes, self.elimination, self.periodic)()
        if ":N" not in nest and self.usually(False, True):  # As in docc's files, but rows may overlap.
            nest = re.sub(r"A\[([^],]*), ([^]]*)\]", r"F[(\1) * N + \2]", nest)
        counters = self.usually("", *(f"i: {dtype}\nj: {dtype}\nk: {dtype}" for dtype in ("int32", "uint64")))
        body = "\n".join((counters, nest, self.usually("", "out[0] = s", "out[1] = t + p")))
        return _HEADER + textwrap.indent(body, "    ") + "\n"

    def elimination(self):
        element, row = self.any(("A[i, j]", "A[{}, m]"), ("A[i, j]", "A[{}, m]"), ("A[j, i]", "A[m, {}]"))
        own, other = row.format("k"), row.format(self.usually("p", "k + 2", "N - 1", "p + 1"))
        others = [
            self.any("p = P[k]", "p = max(P[k], k)", loop("m", "k, N", "if A[m, k] > A[p, k]:\n    p = m")),
            loop("m", self.usually("N", "k, N"), f"s = {own}", f"{own} = {other}", f"{other} = s"),
            f"t = {self.any('A[k, k]', 'A[p, k]', 'A[k, p]', 'A[p, p]', 'A[k + 1, k + 1]')}",
            loop("m", "k + 1, N", f"A[m, k] = A[m, k] * {self.any('t', 's', '0.5')}"),
            f"if {self.any('k == 3', 'k == 4', 'A[k, k] > 0.8')}:\n    {self.any('break', 'return', 'continue')}",
            self.any("V[k] = V[p]", "A[p, 0:N] = 0.5 * A[p, 0:N]", "A[0:N, p] = 0.5 * A[0:N, k]"),
        ]
        beside = ("t = A[i, k]", "A[i, k] = 0.5 * A[i, k]", "V[i] = V[i] + A[i, k]", "A[k, i] = t", "t = 0.5 * t")
        left = self.usually("A[i, k]", "t", "V[i]", "A[k, i]", "A[i, k + 1]", "A[i, p]", "0.1 * i", "A[i, 0]")
        right = self.usually("A[k, j]", "t", "V[j]", "A[j, k]", "A[k + 1, j]", "A[p, j]", "0.1 * (j - k)")
        rows, columns = (
            f"{self.usually('k + 1', 'k', 'k + 2', '2')}, {self.usually('N', 'N - 1', 'N + 2')}" for _ in "ij"
        )
        update = loop("j", columns, f"{element} = {self.usually('', '0.5 * ')}{element} - 0.5 * {left} * {right}")
        parts = [each for each in others if self.random.random() < 0.45]
        nest = loop("i", rows, self.usually("", *beside), update, self.usually("", *beside))
        parts.insert(self.usually(len(parts), 0, len(parts) // 2), nest)
        return loop("k", self.usually("N", "1, N", "N - 2", "N + 1"), *parts)

    def substitution(self):
        def element():
            return self.any("V[i]", "V[k]", "V[p]", "W[i]", "W[k]", "A[i, k]", "A[k, i]", "A[i, i]")

        def operand():
            return element().replace("k", self.any("0", "i + 1"))

        def aside():
            return self.usually("", "p = P[i]", f"t = {operand()}", f"{operand()} = t", "W[i] = s", "s = 0.5 * s")

        target, term = self.usually("V[i]", "A[i, i]", "V[p]", "V[i + 1]"), f"0.5 * {element()} * t"
        update = self.usually(f"s = s + {term}", f"s = s - {term}", f"s = {term} - s", f"s = max(s, {term})")
        values = self.usually("i", "i + 1", "i + 1, N", "N", "i - 1, -1, -1")
        inner = loop("k", values, self.usually(update, f"if W[k] > 0.5:\n    {update}"), aside())
        result = self.any("{0} - s", "(s - {0}) * {1}", "s", "({0} + s) * t", "t - s", "s + {0} if t > 0.2 else {1}")
        start = f"s = {self.usually('0.0', '1.0', operand())}"
        stored = f"{target} = {result.format(operand(), operand())}"
        scaled = element()
        scaling = (f"t = {operand()}", aside(), loop("k", values, f"{scaled} = {scaled} * t"))
        body = self.usually((start, aside(), inner, aside(), stored, aside()), scaling)
        return loop("i", self.usually("N", "N - 1, -1, -1", "0, N, 2"), *body)

    def by_rows(self):
        def triangle(columns, terms, result):
            term = f"0.5 * A[i, k] * {self.usually('A[k, j]', 'A[j, k]')}"
            total = loop("k", self.usually(terms, f"{terms} + 1", f"1, {terms}"), f"s = s + {term}")
            return loop("j", columns, "s = 0.0", total, f"A[i, j] = {result}")

        lower = triangle("i", "j", self.usually("(A[i, j] - s) * A[j, j]", "A[j, i] - s"))
        return loop("i", "N", lower, triangle(self.usually("i, N", "i + 1, N"), "i", "A[i, j] - s"))

    def halves(self):
        first, middle, last = self.usually(("0", "i", "N"), ("1", "i", "N"), ("0", "i + 2", "N"), ("0", "p", "N"))
        body = self.any("A[i, {0}] = A[i, {0}] + 0.5 * A[{0}, i]", "s = 0.5 * s + V[{0}]", "V[{0}] = V[{0} + 1] + {0}")
        halves = loop("j", f"{first}, {middle}", body.format("j")), loop("k", f"{middle}, {last}", body.format("k"))
        return loop("i", "N", *halves, self.usually("", "p = P[i]"))

    def position(self):
        return f"{self.usually('i', 'N - i', 'i + d')} + {self.any(-2, -1, 1, 'c', 'c', 'P[d]', 'p')}"

    def periodic(self):
        def subscript():
            wrapped = f"({self.position()}) % N"
            return self.any(wrapped, wrapped, "i", f"max(min({self.position()}, N - 1), 0)")

        update = f"V[{subscript()}] = 0.5 * {self.any('V', 'W')}[{subscript()}] + s"
        test = f"if {self.position()} {self.any('<', '==', '!=', '>=')} {self.any(0, 1, 'N - 1')}:\n    "
        body = [
            self.usually("", test + "continue", test + "break", "p = P[i]", "s = V[i]"),
            self.usually(update, test + update, f"p = ({self.position()}) % N\nV[p] = V[i] + 1.0"),
        ]
        values = self.usually("N", "1, N", "N - 1, -1, -1", "N - 2, 0, -1")
        if self.any(True, False):
            return loop("d", 2, loop("i", values, *body))
        return loop("i", values, loop("d", self.usually("2", "c % 3", "i % 2", "2, -1, -1"), *body))

    def coloured(self):
        remainder = self.any("({}) % 2", "({}) % 3", "({}) & 1", "trem({}, 2)").format(self.position())
        test = f"if {remainder} {self.any('==', '!=')} {self.any(0, 1, 'd', 'c', 'p')}:\n    "
        update = self.usually("A[d, i] = A[d, i + 1] + A[d + 1, i]", "s = 0.5 * s + V[i]", "p = P[i]")
        body = self.any(test + update, f"{test}continue\n{update}")
        return loop("d", 3, loop("i", self.usually("N", "d, N", "N - 1, d, -1"), body))
