"""No step changes a result where integers wrap around. LIMITS sets how many random programs are tried, SEED which."""

import os
import random
import warnings
from dataclasses import replace

import numpy as np
import pytest

from emulating import Emulated
from marks import mostly_long
from random_nests import with_maps_reversed
from sdfgtool.analysis.findings import Findings
from sdfgtool.errors import BadArgument, InvalidProgram, RunFailed
from sdfgtool.formats import files
from sdfgtool.formats.c_loops import counted_loop
from sdfgtool.formats.expressions import ExpressionReader
from sdfgtool.formats.text.reader import read
from sdfgtool.ir.draft import Draft
from sdfgtool.ir.dtypes import DType
from sdfgtool.ir.expr import integer
from sdfgtool.ir.nodes import Loop, While
from sdfgtool.ir.tree import every
from sdfgtool.optimize.optimizer import optimize
from sdfgtool.optimize.target import Target
from sdfgtool.runtime.executable import launcher_for
from support import parse, run, shown
from transforming import replayed, transformed

LIMITS, SEED = int(os.environ.get("LIMITS", 140)), int(os.environ.get("SEED", 0))
MAX, MIN = 2**31 - 1, -(2**31)
TYPES = ("int32", "int32", "int32", "int32", "int64", "int64", "uint32", "uint64", "int8", "uint16")
CONSTANTS = (1, 1, 1, 2, 2, 3, 4, 65536, 1103515245, 2**30, MAX, MIN, 2**32, 2**62)
STEPS = (
    "LoopTiling :loops tile_size=2",
    "LoopShift :loops offset=-3",
    "UnrollTransform :loops",
    "LoopSplit :loops split_point=2",
    "LoopDistribute :loops",
)


class Programs:
    """Each loop counts its iterations into a short array, so that one that runs on ends with a fault."""

    def __init__(self, generator):
        self.pick, self.chance = generator.choice, generator.random
        common = self.pick(TYPES)
        self.types = {name: common if self.chance() < 0.6 else self.pick(TYPES) for name in "xyabki"}

    def value(self, scalars, depth=2):
        if not depth or self.chance() < 0.2:
            return self.pick(scalars)
        left = self.value(scalars, depth - 1)
        right = self.value(scalars, depth - 1) if self.chance() < 0.3 else f"({self.pick(CONSTANTS)})"
        forms = ("{} + {}", "{} - {}", "{} + 1", "{} - 1") * 3 + ("{} * {}", "-{}", "{} // 2", "{} % 5", "{} << 3")
        forms += ("abs({})", "min({}, {})", "max({}, {})", "{} & 7", "tdiv({}, 3)", self.pick(TYPES) + "({})")
        return f"({self.pick(forms).format(left, right)})"

    def test(self, scalars):
        return f"{self.value(scalars, 1)} {self.pick(('<', '<=', '>', '>=', '==', '!='))} {self.value(scalars, 1)}"

    def subscript(self, scalar):
        return self.pick(
            ("{}", "{}", "{} + 1", "{} % 8", "{} % 7", "{} // 2 % 8", "{} - x", "max(0, min({}, 7))")
        ).format(scalar)

    def statement(self):
        value, subscript, known = self.value, self.subscript, "xyab"
        counting = ["    T[c] += 1", "    c += 1"]
        match self.pick(
            ("value", "element", "bound", "while", "while", "branches", "guard", "scatter", "handed", "folded")
        ):
            case "value":
                return [f"A[{self.pick(range(8))}] += {value(known, 3)}"]
            case "element":
                return [
                    f"a = {value(known)}",
                    f"A[{subscript('a')}] += 1",
                    *[f"A[{subscript('a')}] *= 3"] * self.pick((0, 1)),
                ]
            case "bound":
                start, stop = self.pick((("a", "b"), ("x", "b"), ("0", "b"), ("a", "y"), ("b - 2", "b")))
                return [
                    f"b = {value(known, 1)}",
                    f"for i in range({start}, {stop}):",
                    *counting,
                    f"    A[0] += {value('i', 1)}",
                ]
            case "while":
                signs, step = (
                    self.pick(((("<", "<="), "+"), ((">", ">="), "-"))),
                    self.pick((1, 1, 2, 3, 2**30, 2**30 + 1)),
                )
                test = f"{self.pick(('k', 'k', 'k', 'k + 1', '2 * k'))} {self.pick(signs[0])} {value(known, 1)}"
                body = self.pick(
                    (counting, [*counting, "    if c > 5:", "        break"], [*counting, "    A[k] += 1"])
                )
                after = ["A[1] += k"] * self.pick((0, 1))
                return [f"k = {value(known, 1)}", f"while {test}:", *body, f"    k = k {signs[1]} {step}", *after]
            case "branches":
                one, other = self.pick(known), self.pick(known)
                first, second = self.pick(
                    (
                        (f"{one} + 1 < {other}", f"{one} >= {other} - 1"),
                        (f"{one} - {other} < 0", f"{one} >= {other}"),
                        (self.test(known), self.test(known)),
                    )
                )
                return [f"if {first}:", "    A[2] += 1", f"elif {second}:", "    A[3] += 1"]
            case "guard":
                test = self.pick(("x + j < x", "x - j > x", "a < x", self.test("xj")))
                return [
                    "for j in range(4):",
                    f"    a = x + {self.types['x']}(j)",
                    f"    if {test.replace('j', self.types['x'] + '(j)')}:",
                    "        A[4] = 2 * A[4] + j",
                ]
            case "handed":
                name, use = f"U{self.pick(range(10**6))}", self.pick(("A[j] += {}", "A[{} % 8] += j", "A[{} & 3] = j"))
                made = [f"{name}: {self.pick(TYPES)}[4]", "for i in range(4):", f"    {name}[i] = {value('iixy')}"]
                return [*made, "for j in range(4):", f"    {use.format(f'{name}[j]')}"]
            case "folded":
                update = self.pick(("a + {}", "a - {}", "a * {}", "max(a, {})", "min({}, a)", "a & {}")).format(
                    value("iixy")
                )
                return ["for i in range(5):", f"    a = {update}", "A[5] = a"]
        place = subscript("a")
        return ["for i in range(4):", f"    a = {value('iix')}", f"    A[{place}] = 2 * A[{place}] + i"]

    def text(self):
        lines = [f"{name}: {self.types[name]}" for name in "abki"]
        lines += ["c = 0", f"a = {self.value('xy', 1)}", f"b = {self.value('xya', 1)}"]
        lines += [line for _ in range(self.pick((1, 1, 2))) for line in self.statement()]
        header = f"def f(A: int64[8], T: int64[8], x: {self.types['x']}, y: {self.types['y']}):"
        return "\n    ".join([header, *lines])

    def edge(self, dtype):
        near = self.pick((dtype.lowest, dtype.highest, dtype.highest, 0))
        return dtype.wrap(near + self.pick((0, 0, 0, 1, -1, 2, -3)))

    def scalars(self):
        x, dtype = self.edge(DType[self.types["x"]]), DType[self.types["y"]]
        return {"x": x, "y": self.pick((self.edge(dtype), dtype.wrap(x + self.pick(range(-3, 4)))))}


def results(launcher, scalars):
    arguments = {"A": np.arange(8), "T": np.zeros(8, np.int64), **scalars}
    with warnings.catch_warnings(action="error"):
        launcher(arguments)()
    return arguments["A"].tolist(), arguments["T"].tolist()


def random_case(number):
    """A valid program, and its result for some arguments at which it has one."""
    programs = Programs(random.Random(f"{SEED} {number}"))
    while True:
        try:
            program = parse(programs.text())
        except InvalidProgram:
            continue
        launcher, expected = launcher_for(program, "interpret"), []
        for scalars in (programs.scalars() for _ in range(12)):
            try:
                expected.append((scalars, results(launcher, scalars)))
            except RunFailed:
                continue
        if expected:
            return program, expected


def assert_gives(program, expected, original, backend="interpret"):
    launcher = launcher_for(program, backend)
    for scalars, wanted in expected:
        try:
            found = results(launcher, scalars)
        except RunFailed as error:
            found = str(error)
        assert found == wanted, f"at {scalars}\n{files.write(original, 'text').decode()}\n{shown(program)}"


def attempted(program, step):
    return replayed(program, step, skip_inapplicable=True).program


def check(number):
    program, expected = random_case(number)
    simple = transformed(program, "Simplify")
    for version in (simple, attempted(program, "Parallelize"), optimize(program, Target()).program):
        assert_gives(version, expected, program)
        if all(integer(loop.start) == 0 for loop in every(Loop, version.body) if loop.kind != "for"):
            assert_gives(with_maps_reversed(version), expected, program)
    if all(
        each.dtype.size < 8 for name, each in program.containers.items() if name in "xyabki"
    ):  # A range that moves needs room in 64 bits.
        assert_gives(attempted(simple, STEPS[number % len(STEPS)]), expected, program)
    assert_gives(read(files.write(simple, "text").decode(), "shown", Findings()), expected, program)


@pytest.mark.parametrize("half", mostly_long([0, 1]))
def test_steps_keep_results_at_the_limits_of_the_types(half):
    for number in range(half * LIMITS // 2, (half + 1) * LIMITS // 2):
        check(number)


@pytest.mark.long
def test_compiled_programs_keep_results_at_the_limits_of_the_types():
    for program, expected in map(random_case, range(LIMITS // 4)):
        assert_gives(program, expected, program, "cpu")
        assert_gives(optimize(program, Target()).program, expected, program, "cpu")


def test_compiled_arithmetic_is_the_interpreters():
    programs, scalars = (
        Programs(random.Random(SEED)),
        {f"v{at}": DType[name] for at, name in enumerate(sorted(set(TYPES)))},
    )
    values = [programs.value(list(scalars), 3) for _ in range(100)]
    arguments = ", ".join(f"{name}: {dtype}" for name, dtype in scalars.items())
    lines = [f"def f(Y: int64[1, 100], {arguments}):", "for i in map_range(1):"]
    program = parse("\n    ".join(lines + [f"    Y[i, {at}] = {value}" for at, value in enumerate(values)]))
    on_gpu = Emulated(transformed(program, "CUDATransform i block_size=32"))
    for _ in range(20):
        given = {name: programs.edge(dtype) for name, dtype in scalars.items()} | {"Y": np.zeros((1, 100), np.int64)}
        wanted = list(zip(values, run(program, **given)["Y"][0], strict=True))
        for found in (run(program, "cpu", **given), on_gpu(**given)):
            assert list(zip(values, found["Y"][0], strict=True)) == wanted, given


def program_of(body):
    lines = ["def f(A: int64[4], x: int32, y: int32):", "k: int32", *body.split("; ")]
    return parse("\n    ".join(lines))


@pytest.mark.parametrize(
    ("body", "x", "y", "wanted"),
    [
        ("k = y; while k < x + 1:;  A[0] += 1;  k = k + 1", MAX, MAX - 3, [0, 0, 0, 0]),
        ("k = y; while k < x:;  A[0] += 1;  k = k + 1500000000", 1500000001, 0, [4, 0, 0, 0]),
        ("k = y; while k <= x:;  A[0] += 1;  if A[0] == 3:;   break;  k = k + 1", MAX, MAX, [3, 0, 0, 0]),
        ("k = x + 1; for i in range(y, k):;  A[0] += 1; A[1] = k", MAX, MAX - 3, [0, MIN, 0, 0]),
        ("k = x + y; A[k] = 1", MIN, MIN + 2, [0, 0, 1, 0]),
        ("k = x * y; A[k] = 1; A[k + 1] = 2", 65536, 65536, [1, 2, 0, 0]),
        ("if x + 1 < y:;  A[0] = 1; elif x >= y - 1:;  A[1] = 1", 0, MIN, [0, 0, 0, 0]),
        ("for i in range(4):;  k = int32(i) * 65536 * 65536;  A[k] = 2 * A[k] + i", 0, 0, [11, 0, 0, 0]),
        ("for i in range(4):;  if x + int32(i) < x:;   A[0] = 2 * A[0] + i", MAX, 0, [11, 0, 0, 0]),
        ("for i in range(1 << 33 >> x, (1 << y) - 8589934591):;  A[0] = i + 1", 34, 33, [1, 0, 0, 0]),
    ],
)
def test_values_that_wrap_around_keep_doing_so(body, x, y, wanted):
    program = program_of(body)
    for version in (program, with_maps_reversed(optimize(program, Target()).program)):
        assert run(version, A=np.zeros(4, np.int64), x=x, y=y)["A"].tolist() == wanted


def test_a_call_is_not_refused_for_a_loop_that_wraps_around_to_nothing():
    program = transformed(program_of("k = 0; while k < x + 1:;  A[k] = 1;  k = k + 1"), "Simplify")
    assert not every(While, program.body)
    assert not run(program, A=np.zeros(4, np.int64), x=MAX, y=0)["A"].any()
    with pytest.raises(BadArgument, match="out of bounds"):
        run(program, A=np.zeros(4, np.int64), x=4, y=0)


@pytest.mark.parametrize(
    "body",
    [
        "k = 0; while k < x:;  A[k] = 1;  k = k + 3",
        "k = x; while k >= y - 1:;  A[k] = 1;  k = k - 1",
        "i: int32; for i in range(y, x):;  k = i + 2;  A[k] = A[k] + 1",
    ],
)
def test_plain_32_bit_loops_still_become_maps(body):
    assert [loop.kind for loop in every(Loop, optimize(program_of(body), Target()).program.body)] == ["map"]


def test_loops_up_to_one_32_bit_bound_still_fuse():
    body = "m: int32 = x + 1; k = x + 1; for i in range(y, m):;  A[i] += 1; for j in range(y, k):;  A[j] *= 2"
    assert len(every(Loop, optimize(program_of(body), Target()).program.body)) == 1


@pytest.mark.parametrize("form", ["dace", "docc"])
def test_a_size_that_keeps_its_type_can_be_exported(form):
    body = "k = x + 1; T: int64[k]; T[:] = 2; for i in range(k):;  A[i] = T[k - 1 - i]"
    program = transformed(program_of(body), "Simplify")
    assert "T: int64[int32(x + 1)]" in shown(program)
    exported = files.read(files.write(program, form), "exported")
    assert run(exported, A=np.zeros(4, np.int64), x=2, y=0)["A"].tolist() == [2, 2, 2, 0]


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("100000 * 100000", 10**10),
        ("2147483647 + 1 + x", 2**31 + 1),
        ("(1 << 40) - 2 ** 41", -(2**40)),
        ("-(-2147483648)", 2**31),
        ("(2 ** 64 - 1) % 1000", 615),
        ("max(3, 100000) * 100000 // 3", 10**10 // 3),
        ("int32(100000) * 100000", 1410065408),
    ],
)
def test_literals_alone_have_pythons_value(text, value):
    program = program_of(f"A[0] = {text}")
    for version in (program, *(parse(files.write(program, form).decode()) for form in ("text", "native"))):
        assert run(version, A=np.zeros(4, np.int64), x=1, y=0)["A"][0] == value


def test_literals_beyond_64_bits_are_refused():
    with pytest.raises(InvalidProgram, match=r"'9 \*\* 9 \*\* 9' does not fit in 64 bits"):
        program_of("A[0] = 9 ** 9 ** 9")


def test_a_stored_product_of_literals_keeps_its_32_bits():
    stored = files.write(program_of("A[0] = 7 * 100000"), "native").replace(b"7 * 100000", b"100000 * 100000")
    program = files.read(stored, "stored")
    assert "A[0] = int32(100000) * int32(100000)" in shown(program)
    assert run(program, A=np.zeros(4, np.int64), x=1, y=0)["A"][0] == 1410065408


def test_a_c_loop_keeps_its_unsigned_arithmetic():
    program = parse("def f(A: int64[4], u: uint32):\n    i: int32\n    for i in range(3):\n        A[0] += 1")
    (old,), expr = every(Loop, program.body), ExpressionReader().text

    def counted(start, condition):
        return counted_loop(Draft(program), old, "i", expr(start), expr(condition), expr("i + 1"), old.body)

    assert counted("-2", "i < u") is None
    (loop,) = counted("0", "i < u + 5")
    assert (
        run(replace(program, body=replace(program.body, children=(loop,))), A=np.zeros(4, np.int64), u=2**32 - 2)["A"][
            0
        ]
        == 3
    )


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("for k in range(x, x + 2):;  A[k % 3] = 1", "k reaches 2147483648, which does not fit int32"),
        ("for i in range(x * x * x):;  A[0] = 1", "does not fit in 64 bits"),
    ],
)
def test_a_range_that_overflows_has_no_result(body, message):
    program = program_of(body)
    with pytest.raises(RunFailed, match=message):
        launcher_for(program, "interpret")({"A": np.zeros(4, np.int64), "x": MAX, "y": 0})()
