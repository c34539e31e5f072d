"""Random loop nests, and random chains of steps over them."""

from dataclasses import replace

from sdfgtool.errors import Refused
from sdfgtool.formats.expressions import ExpressionReader
from sdfgtool.ir.algebra import poly, trip_count
from sdfgtool.ir.nodes import Loop
from sdfgtool.ir.tree import rewrite, walk
from sdfgtool.transforms.catalog import BUILT_IN, describe_step, step_names
from sdfgtool.transforms.loops.legality import demote_conflicting_maps
from sdfgtool.transforms.recipe import parse_recipe, step_as_json
from sdfgtool.transforms.replayer import replay
from sdfgtool.transforms.shorthand import parse_shorthand
from sdfgtool.transforms.step import Context

SIZES = [(0, 3), (1, 1), (3, 0), (5, 4), (4, 7)]
_LARGEST_PROGRAM = 80
_RANGES = ["N", "M", "N", "M", "1, N", "1, M - 1", "N - 1, -1, -1", "0, N, 2", "1, M, 3", "M - 1, 0, -2", "3"]
_TRIANGLES = ["{0}", "{0} + 1", "{0}, N", "{0} + 1, M", "{0}, {0} + 2", "{0}, -1, -1", "{0} // 2, M", "{0}, N, 2"]
_ALWAYS_LEGAL = ("LoopShift", "LoopSplit", "MultiLevelTiling", "UnrollTransform", "EinsumLift")
_OPENINGS = [
    *[((), ())] * 6,
    ((), ("TimeTiling",)),
    (("LoopTiling :nests tile_size=2",), ("TileFusion",)),
    (("TileNest :nests tile_size=2 inner_tile_size=3",), ("LoopPeeling", "OutLocalStorage")),
    ((), ("EinsumLift", "EinsumExpand", "Einsum2Dot", "Einsum2Gemm", "ExpandLibraryNode")),
]
_PARAMETERS = {
    "tile_size": [2, 3, 4],
    "tile_size_2": [2],
    "inner_tile_size": [2, 3],
    "time_tile_size": [2, 3],
    "factor": [2, 3],
    "size": [2, 3],
    "block_size": [2, 3],
    "fullcopy": [False, True],
    "skew_factor": [1, 1, 2, -1],
    "keep": [1, 1, 2],
    "count": [2, 2, 3],
    "predicate": [False, True],
    "offset": ["1", "-2", "N"],
    "split_point": ["2", "-1", "N // 2", "M + 5"],
}


class Nests:
    """Subscripts stay within bounds by a margin. F is flat, with rows of M, as in docc's files."""

    def __init__(self, random):
        self.random = random
        self.ranges = random.choice([_RANGES, _RANGES, ["N", "M"]])
        # Few arrays make many dependences, and many make steps that are legal.
        self.targets = random.choice(["A", "AB", "AV", "ABV", "ABVF", "F", "ABVFs", "Vs", "AHs"])

    def program(self):
        lines = [
            "def nests(A: float64[30, 30], B: float64[30, 30], C: float64[30, 30], V: float64[30], W: float64[30],",
            "          F: float64[...], H: int64[30], P: int64[30], out: float64[1], N: int64, M: int64):",
            "    s = 0.5",
        ]
        for _ in range(self.random.choice([1, 1, 2])):
            lines += self.loop({}, self.random.choice([1, 2, 2, 2, 3, 3]))
        return "\n".join([*lines, "    out[0] = s", ""])

    def loop(self, around, depth):
        var = "ijk"[len(around)]
        is_triangle = around and self.random.random() < 0.25
        bounds = (
            self.random.choice(_TRIANGLES).format(self.random.choice(list(around)))
            if is_triangle
            else self.random.choice(self.ranges)
        )
        inside, indent = {**around, var: bounds}, "    " * (len(around) + 1)
        lines = [f"{indent}for {var} in range({bounds}):"]
        shape = self.random.choice(["l", "l", "l", "l", "sl", "ls", "ll"] if depth > 1 else ["s", "s", "ss"])
        for part in shape:
            lines += (
                self.loop(inside, depth - 1)
                if part == "l"
                else [f"{indent}    {line}" for line in self.statement(inside)]
            )
        return lines

    def index(self, around, preferred):
        random = self.random
        var = list(around)[max(preferred, -len(around))] if random.random() < 0.75 else random.choice(list(around))
        form = random.choice(
            ["{} + 3"] * 8 + ["{} + 2", "{} + 4", "{} + 5", "2 * {} + 3", "20 - {}", "3", "{} + i + 3"]
        )
        return form.format(var)

    def element(self, name, around):
        columns = [var for var, bounds in around.items() if bounds in ("M", "1, M - 1")]
        if name == "F" and columns:
            return f"F[({self.index(around, -2)}) * M + {self.random.choice(columns)}]"
        if name in "FVW":
            return f"{name.replace('F', 'V')}[{self.index(around, self.random.choice([-1, -2]))}]"
        if name == "H":
            return f"H[P[{self.index(around, -1)}]]"
        return (
            name
            if name == "s"
            else f"{name}[{self.index(around, self.random.choice([-2, -2, -3]))}, {self.index(around, -1)}]"
        )

    def statement(self, around):
        random = self.random
        target, var = self.element(random.choice(self.targets), around), random.choice(list(around))
        a, b = (self.element(random.choice([*self.targets.replace("H", ""), *"CCW"]), around) for _ in range(2))
        if target.startswith("H"):
            return [random.choice([f"{target} += {var}", f"{target} = {var}"])]
        return random.choice(
            [
                [f"{target} = 0.5 * {a} + 0.25 * {b}"],
                [f"{target} = 0.5 * {a} + 0.1 * {var}"],
                [f"{target} += {self.element('C', around)} * {self.element(random.choice('CW'), around)}"],
                [f"{target} -= 0.125 * {a}"],
                [f"{target} = max({target}, {a})"],
                [f"t = {a}", f"{target} = 0.5 * t + 0.25 * {b}"],
                [f"t = 0.5 * {a}", f"{target} = t", f"{self.element(random.choice('AB'), around)} = 0.5 * t"],
                [f"o = {self.index(around, -1)}", f"V[o] = 0.5 * {a}"],
                [f"if {var} > 1:", f"    {target} = 0.5 * {a}"],
                [f"if {self.element('C', around)} > 0.5:", f"    {target} += 0.25 * {a}"],
                [f"if {var} == 2:", f"    {random.choice(['continue', 'break'])}", f"{target} = 0.5 * {a}"],
            ]
        )


def random_step(program, random, favoured):
    """The program after one step that applies, with that step; None if none of those tried does."""
    context, _ = demote_conflicting_maps(Context(program))
    for_cpu = [name for name in step_names() if name in favoured or ".gpu." not in BUILT_IN[name]]
    # Steps that are always legal would crowd out those that need a proof.
    for name in sorted(for_cpu, key=lambda name: random.random() + 0.15 * (name in _ALWAYS_LEGAL) - (name in favoured)):
        description = describe_step(name)
        candidates = list(description.step.candidates(context))
        for step in random.sample(candidates, min(len(candidates), 3)):
            varied = {
                field.name: random.choice(_PARAMETERS[field.name])
                for field in description.parameters
                if field.name in _PARAMETERS
            }
            step = replace(
                step,
                **{
                    key: ExpressionReader().text(value) if isinstance(value, str) else value
                    for key, value in varied.items()
                },
            )
            try:
                step.apply(context)
            except Refused:
                continue
            entry = step_as_json(description, step)
            return replay(program, parse_recipe([entry], "chain")).program, entry
    return None


def random_chain(program, random):
    """Some steps apply only after certain others, so a chain may start with those and then favour what they prepare."""
    opening, favoured = random.choice(_OPENINGS)
    for text in opening:
        program = replay(program, parse_recipe([parse_shorthand(text)], "chain")).program
        yield program, text
    for _ in range(random.randint(1, 4) + len(favoured)):
        if sum(1 for _ in walk(program.body)) > _LARGEST_PROGRAM or not (
            taken := random_step(program, random, favoured)
        ):
            return
        program, entry = taken
        yield program, entry


def with_maps_reversed(program):
    """The interpreter runs every loop in order, so this is what puts a map's promise to the test."""

    def reverse(node):
        if not isinstance(node, Loop) or node.kind == "for":
            return [node]
        last = (trip_count(node.start, node.stop, node.step) - 1) * node.step + node.start
        return [
            replace(node, start=last.expr(), stop=(poly(node.start) - node.step).expr(), step=(-poly(node.step)).expr())
        ]

    return replace(program, body=rewrite(program.body, reverse))
