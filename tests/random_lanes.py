"""Seeded loops with branches, early exits, gathers, reductions, and accesses that only a mask makes safe.

All floats are whole numbers, so that no rounding can send a lane down another branch.
"""

import random

import numpy as np

HEADER = """def f(
    case: int64, N: int64, H: int64, E: int64, scale: float32,
    X: float64[N], F: float32[N], K: int32[N], D: int32[N], B: int8[N], M: bool[N], Z: complex128[N], V: complex64[N],
    W: float64[N, 3], P: float32[N, 2], G: float32[5], L: int64[N], S: float32[H], A: float32[N], none: float32[E],
    Y: float64[N], U: float32[N], I: int32[N], J: int16[N], O: bool[N], C: complex128[N], T: float32[H],
    Q: float32[N, 3], sums: float64[3], small: float32[3], counts: int32[3], bins: float32[5], best: float32[2],
    at: int64[1], seen: bool[2],
):
"""
MOST_INNER = 4


def arguments(size, seed=0):
    rng = np.random.default_rng([seed, size])

    def whole(dtype, *shape, low=-9, high=9):
        return rng.integers(low, high + 1, shape).astype(dtype)

    half = size // 2
    return {
        "N": size,
        "H": half,
        "E": 0,
        "scale": 3.0,
        **{name: whole("float64", size) for name in "XY"},
        **{name: whole("float32", size) for name in "FU"},
        **{name: whole("float32", half) for name in "ST"},
        **{name: whole("bool", size, low=0, high=1) for name in "MO"},
        **{name: whole("complex128", size) + 1j * whole("float64", size) for name in "ZC"},
        "V": (whole("float32", size) + 1j * whole("float32", size)).astype("complex64"),
        "K": np.where(whole(int, size) > -4, whole(int, size, low=0, high=4), 1 << 28).astype("int32"),
        "D": whole("int32", size, low=-2, high=MOST_INNER),
        "A": np.where(whole(int, size) > -7, whole(int, size, low=-2, high=2), np.nan).astype("float32"),
        "B": whole("int8", size),
        "L": whole("int64", size),
        "I": whole("int32", size),
        "J": whole("int16", size),
        "W": whole("float64", size, 3),
        "P": whole("float32", size, 2),
        "Q": whole("float32", size, 3),
        "G": whole("float32", 5),
        "bins": whole("float32", 5),
        "none": whole("float32", 0),
        "sums": whole("float64", 3),
        "small": whole("float32", 3),
        "counts": whole("int32", 3),
        "best": whole("float32", 2, low=-1, high=1),
        "at": np.array([-1]),
        "seen": np.array([False, True]),
    }


def program_text(seeds):
    """The argument `case` picks the loop of one seed."""
    return HEADER + "".join(f"    if case == {seed}:\n{_Loop(seed).text()}" for seed in seeds)


class _Loop:
    def __init__(self, seed):
        self.rng, self.tag, self.lines = random.Random(seed), seed, []
        self.is_wide, self.is_large = self.rng.random() < 0.6, seed % 16 == 0
        self.i = f"i{seed}"
        self.out = self.rng.choice([self.i, self.i, f"N - 1 - {self.i}"])  # The element that an iteration owns.
        self.floats, self.integers = [f"x{seed}", f"y{seed}"][: 1 + self.is_large], [f"k{seed}"]
        self.array = f"own{seed}" if self.rng.random() < 0.15 else None
        self.counters, self.loops, self.has_contest = [], 0, False

    def pick(self, *choices):
        """A function among them is called."""
        chosen = self.rng.choice([each for each in choices if each])
        return chosen() if callable(chosen) else chosen

    def text(self):
        bounds = self.pick("N", "N", "N", "1, N", "N - 1, -1, -1", "0, N, 2")
        self.line(2, f"for {self.i} in range({bounds}, lanes={self.pick(1, 1, 2, 3)}):")
        for name in self.floats:
            self.line(3, f"{name}: {self.pick('float32', self.is_wide and 'float64')} = {self.element()}")
        self.line(3, f"{self.integers[0]}: int32 = {self.pick(f'D[{self.i}]', '2')}")
        if self.array:
            self.line(3, f"{self.array}: float32[3]")
            self.lines += [f"{'    ' * 3}{self.array}[{at}] = {self.element()}\n" for at in range(3)]
        self.block(3, self.rng.randint(2, 4) if self.is_large else self.rng.randint(1, 2))
        self.line(3, f"U[{self.out}] += {' + '.join(self.floats + self.integers)}")
        return "".join(self.lines)

    def line(self, depth, text):
        self.lines.append(f"{'    ' * depth}{text}\n")

    def element(self):
        i = self.i
        wide = (f"X[{i}]", f"W[{i}, 1]", f"X[N - 1 - {i}]", f"real(Z[{i}] * conj(V[{i}]))") * self.is_wide
        return self.pick(f"F[{i}]", f"F[N - 1 - {i}]", f"P[{i}, 1]", f"U[{self.out}]", f"imag(V[{i}])", "scale", *wide)

    def number(self, depth=1):
        """An integer."""
        i, inner = self.i, lambda: self.number(depth - 1)
        leaves = (f"D[{i}]", f"B[{i}]", "3", self.integers[0], *(i, f"L[{i}]") * self.is_wide, *self.counters)
        if not depth:
            return self.pick(*leaves)
        return self.pick(
            lambda: self.pick(*leaves),
            lambda: f"({inner()} {self.pick('+', '-', '&', '^')} {inner()})",
            lambda: f"({inner()} {self.pick('//', '%')} {self.pick(2, 3, 7, -3)})",
            lambda: f"{self.pick('tdiv', 'trem')}({inner()}, 3)",
            lambda: f"({inner()} // D[{i}] if D[{i}] != 0 else 1)",
            lambda: f"(1 << D[{i}] if D[{i}] >= 0 else {inner()} >> 1)",
            lambda: f"(int32(A[{i}]) if not isnan(A[{i}]) else 0)",
            lambda: f"int32({self.test(0)})",
        )

    def value(self, depth=1):
        i, inner = self.i, lambda: self.value(depth - 1)
        if not depth:
            own = self.array and f"{self.array}[{self.pick('1', f'D[{i}] % 3', *(f'{j} % 3' for j in self.counters))}]"
            rows = (f"P[{i}, {j} % 2]" for j in self.counters)
            return self.pick(self.element, *self.floats, own, "float32(2)", *rows)
        return self.pick(
            lambda: self.value(0),
            lambda: f"({inner()} {self.pick('+', '-')} {inner()})",
            lambda: f"{self.value(0)} * {self.value(0)}",
            lambda: f"{self.pick('min', 'max', 'fmax', 'copysign')}({inner()}, {inner()})",
            lambda: f"{self.pick('abs', '-', 'floor', 'rint')}({inner()})",
            lambda: f"{self.pick('floor', 'ceil', 'trunc', 'round')}({inner()} / 2)",
            lambda: f"{self.value(0)} ** 2",
            lambda: f"({inner()} if {self.test(depth - 1)} else {inner()})",
            lambda: f"float32({self.number(depth - 1)})",
            self.is_wide and f"float32(float64(L[{i}] << 40 | 1) % 7)",
            lambda: f"float32({self.pick('uint8', 'int16', 'uint16')}({self.number(0)}) % 11)",
            lambda: f"(G[K[{i}]] if K[{i}] < 5 else {inner()})",
            lambda: f"(S[{self.pick(i, f'H - 1 - {i}')}] if {i} < H else {inner()})",
            lambda: f"(none[{self.pick('0', i)}] + 1 // E if F[{i}] > 9 else {inner()})",
        )

    def test(self, depth=1):
        i, order = self.i, self.pick("<", "<=", ">", "==", "!=")
        wide = self.pick("1", "H - 2", "(H << 32) - (4 << 32) + 1")
        if not depth:
            return self.pick(
                f"M[{i}]", f"{self.value(0)} > 0", f"{i} {order} H", f"N {order} 9", f"D[{i}] {order} {wide}"
            )
        return self.pick(
            lambda: self.test(0),
            lambda: f"{self.value(depth - 1)} {order} {self.value(depth - 1)}",
            lambda: f"{self.number(depth - 1)} {order} 2",
            lambda: f"({self.test(depth - 1)} {self.pick('and', 'or')} {self.test(depth - 1)})",
            lambda: f"(not {self.test(depth - 1)})",
            lambda: f"({i} < H and S[{i}] > 0)",
        )

    def block(self, depth, length):
        for _ in range(length):
            nested = (self.branch, self.call, *[len(self.counters) < 2 and self.loop] * 2) * (depth < 5 + self.is_large)
            self.rng.choice([self.assignment, self.store, self.reduction, self.jump, *filter(None, nested)])(depth)

    def assignment(self, depth):
        own = self.array and f"{self.array}[{self.pick('0', f'D[{self.i}] % 3')}]"
        if self.rng.random() < 0.25:
            self.line(depth, f"{self.integers[0]} = {self.number()} % 5")
        else:
            self.line(depth, f"{self.pick(*self.floats, own)} = min(max({self.value(1 + self.is_large)}, -20), 20)")

    def store(self, depth):
        i, out = self.i, self.out
        call = self.pick("exp", "sin", "tanh")
        factor = self.pick(f"Z[{i}]", f"Z[N - 1 - {i}]", f"exp(Z[{i}] / 8)", f"abs(Z[{i}])")
        wide = (
            lambda: f"Y[{out}] = {call}({self.value(0)} / 8.0) if {self.test(0)} else sin(X[{i}])",
            lambda: f"C[{out}] = {factor} * {self.value(0)}",
            lambda: f"C[{out}] = conj(V[N - 1 - {i}]) if {self.test(0)} else -Z[K[{i}] % N]",
            lambda: f"C[{out}] = Z[{i}] / complex({self.value(0)}, 1.0)",
        )
        text = self.pick(
            lambda: f"U[{out}] = min(max({self.value()}, -20), 20)",
            lambda: f"{self.pick('I', 'J')}[{out}] = {self.number()}",
            lambda: f"O[{out}] = {self.test()}",
            lambda: f"Q[{out}, {self.pick('0', '2', f'D[{i}] % 3')}] = {self.value()}",
            lambda: f"if {i} < H: T[{i}] = {self.value(1)}",
            *wide * self.is_wide,
        )
        self.line(depth, text)

    def reduction(self, depth):
        i = self.i
        wide = (lambda: f"sums[0] += {self.value(1)}", lambda: f"sums[1] = min(sums[1], float64({self.value(1)}))")
        text = self.pick(
            lambda: f"small[0] -= float32({self.value(0)})",
            lambda: f"small[1] = max(small[1], A[{i}])",
            lambda: f"small[2] = fmin(small[2], A[{i}])",
            lambda: f"counts[0] += int32({self.number(1)})",
            lambda: f"counts[1] = counts[1] ^ int32({self.number(1)})",
            lambda: self.pick(f"seen[0] = {self.test(0)} or seen[0]", f"seen[1] = seen[1] and M[{i}]"),
            lambda: f"if K[{i}] < 5: bins[K[{i}]] += float32({self.value(0)})",
            not self.has_contest and self.contest,
            not self.has_contest and self.contest,
            *wide * self.is_wide,
        )
        self.line(depth, text)

    def contest(self):
        self.has_contest, value = True, self.pick(f"A[{self.i}]", f"F[{self.i}]")
        payload = self.pick("; ", f"; at[0] = {self.i}", f"; best[1] = {self.floats[0]}; at[0] = L[{self.i}]")
        return f"if {value} {self.pick('<', '<=', '>', '>=')} best[0]: best[0] = {value}{payload}"

    def jump(self, depth):
        self.line(
            depth, f"if {self.test(1)}: {self.pick('continue', self.counters and 'break', self.counters and 'break')}"
        )

    def branch(self, depth):
        has_common_store = self.rng.random() < 0.2
        for word in filter(None, ("if", *self.pick(["else"], ["else"], ["elif"], ["elif", "else"], [""], [""]))):
            self.line(depth, "else:" if word == "else" else f"{word} {self.test(1 + self.is_large)}:")
            self.block(depth + 1, self.rng.randint(1, 1 + self.is_large))
            if has_common_store:
                self.line(depth + 1, f"J[{self.out}] = {self.number(0)}")

    def call(self, depth):
        """A nested program that returns early. No other jump may leave it."""
        self.line(depth, "with call():")
        self.assignment(depth + 1)
        self.line(depth + 1, f"if {self.test()}: return")
        self.store(depth + 1)

    def loop(self, depth):
        self.loops += 1
        j, i = f"j{self.tag}_{self.loops}", self.i
        if self.rng.random() < 0.4:
            self.line(depth, f"{j}: int32 = 0")
            self.line(depth, f"while {j} < {self.pick(MOST_INNER, f'D[{i}]')} and {self.test(1)}:")
            self.line(depth + 1, f"{j} += 1")
        else:
            bounds = self.pick("3", f"D[{i}]", f"D[{i}], 3", f"2, D[{i}] - 3, -1", f"{i}, min({i} + 3, N)", "H % 3")
            self.line(depth, f"for {j} in range({bounds}):")
        self.counters.append(j)
        if self.rng.random() < 0.4:
            self.jump(depth + 1)
        self.block(depth + 1, self.rng.randint(1, 2 + self.is_large))
        self.counters.pop()
