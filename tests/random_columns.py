"""Seeded programs in the style of column physics, most of them with something that ties the columns together."""

HEADER = """
def f(A: float64[4, N + 4], B: float64[4, N + 4], C: float64[N + 4, 4], r: float64[4], N: int64, flag: int32):
    T: float64[4, N + 4]
    U: float64[N + 4]
    V: float64[4]
    s: float64
    t: float64
    for i in range(N + 4):
        U[i] = 1.0
        for k in range(4):
            T[k, i] = A[k, i]
    for k in range(4):
        V[k] = 0.5
    s = 0.25
    t = 0.75
"""


def program_text(rng):
    risk = rng.choice([0, 0.03, 0.1])

    def column_loop(level):
        var, shift = rng.choice("ij"), rng.choice([0, 0, 1])
        start, stop = rng.choice([(1, 1), (1, 1), (2, 1), (1, 3)])

        def element():
            at = f"{var} + {rng.choice([-1, 1]) * (rng.random() < risk) - shift}"
            if rng.random() < risk:
                return rng.choice(["s", "t", f"V[{level}]", "U[1]", "r[0]"])
            return rng.choice(
                [f"A[{level}, {at}]", f"B[{level}, {at}]", f"C[{at}, {level}]", f"T[{level}, {at}]", f"U[{at}]"]
            )

        def statement():
            value = f"0.5 * {element()} + {rng.choice([element(), element(), f'V[{level}]', f'0.125 * {var}'])}"
            plain = f"{element()} = {value}"
            return rng.choices(
                [
                    [plain],
                    [f"if {element()} > 0.5:", f"    {plain}"],
                    [f"t = {value}", f"{element()} = t"],
                    [f"r[{rng.choice(['1', level])}] += {value}"],
                    ["if flag == 1:", f"    {rng.choice(['s', 'V[1]', 'r[2]'])} = {value}", f"{element()} += V[1]"],
                    ["if flag == 0:", f"    t = {value}", "elif flag == 1:", "    t = 2.0", f"{element()} = t"],
                ],
                [6, 3, 2, 1, 0.5, 0.5],
            )[0]

        body = [line for _ in range(rng.randint(1, 2)) for line in statement()]
        return [f"for {var} in range({start + shift}, N + {stop + shift}):", *indented(body)]

    def statements(level, depth):
        lines = []
        for _ in range(rng.randint(1, 3 - depth // 2)):
            kind = rng.choices(["columns", "levels", "branch", "shared"], [5, 4 * (level == "0"), depth < 2, 1])[0]
            if kind == "levels":
                lines += [f"for k in range({rng.choice(['4', '3, 0, -1'])}):", *indented(statements("k", depth + 1))]
            elif kind == "branch":
                lines += [
                    f"if {rng.choice(['flag > 0', f'V[{level}] > 0.6'])}:",
                    *indented(statements(level, depth + 1)),
                ]
            elif kind == "shared":
                lines.append(rng.choice([f"V[{level}] += 0.25", f"V[{level}] = s", "s = s * 0.5", "r[3] += s"]))
            else:
                lines += column_loop(level)
        return lines

    body = statements("0", 0)
    body = ["for step in range(2):", *indented(body)] if rng.random() < 0.3 else body
    ending = rng.choice([[], [], ["r[0] = U[2]"], ["r[0] = s + t"], ["r[0] = V[1]"]])
    return HEADER + "".join(f"    {line}\n" for line in (*body, *ending))


def indented(lines):
    return [f"    {line}" for line in lines]
