"""What one operation costs: a tasklet, a library node, or a statement that cannot be looked into."""

from __future__ import annotations

from typing import NamedTuple

from sdfgtool.analysis.cost.scalars import Scalars
from sdfgtool.analysis.cost.tally import Place, Tally, either
from sdfgtool.ir.algebra import Poly, poly
from sdfgtool.ir.dtypes import DType
from sdfgtool.ir.expansion import letter_extents
from sdfgtool.ir.expr import (
    COMPLEX_PARTS,
    MATH,
    ONE,
    ZERO,
    Const,
    Expr,
    Op,
    Ref,
    Slice,
    const,
    op,
    parts,
    refs,
)
from sdfgtool.ir.lapack import operands_of
from sdfgtool.ir.layout import region_shape
from sdfgtool.ir.nodes import (
    Cholesky,
    Contraction,
    Effect,
    Elementwise,
    Foreign,
    Fourier,
    Lapack,
    Node,
    Operation,
    Program,
    Push,
    Reduce,
    Solve,
    Tasklet,
)
from sdfgtool.ir.tree import accumulates, expressions
from sdfgtool.ir.typecheck import operand_type, type_of

FLOPS, WORK, READ, WRITTEN = "flops", "work", "bytes_read", "bytes_written"
_FLOATING = {"add", "sub", "mul", "div", "floordiv", "mod", "pow", "min", "max", "abs", *MATH}
_FREE = {"select", "complex", *COMPLEX_PARTS}
_COMPLEX = {"add": 2, "sub": 2, "mul": 6, "div": 11}  # Real operations in one on complex numbers.


def flops_of(name: str, dtype: DType) -> int:
    return (
        _COMPLEX.get(name, 1) if dtype.is_complex and name in _FLOATING else int(dtype.is_float and name in _FLOATING)
    )


def is_counted(expr: Expr) -> bool:
    """Whether it is an operation that counts as work."""
    return isinstance(expr, Op) and expr.op not in _FREE


class Touch(NamedTuple):
    """An access to an array, with a loop in `place` for each slice. `layout` has the offset, and then the strides."""

    ref: Ref
    place: Place
    subscripts: tuple[Expr, ...]
    layout: tuple[Expr, ...]
    certain: bool

    @property
    def address(self) -> Poly:
        terms = (poly(position) * stride for position, stride in zip(self.subscripts, self.layout[1:], strict=True))
        return sum(terms, poly(self.layout[0]))


class Stage(NamedTuple):
    """A part of a library node's critical path: `length` operations, and a tree over `folded` values, at each visit."""

    place: Place
    length: int
    side_by_side: frozenset[str]
    folded: tuple[Expr, ...] = ()


class Meter:
    """Measures the expressions of one node, as they are evaluated once at a place."""

    def __init__(self, program: Program, scalars: Scalars, node: Node) -> None:
        self.program, self.containers, self.scalars, self.node = program, program.containers, scalars, node
        self.tally = Tally()
        self.touches: list[Touch] = []
        self.stages: list[Stage] = []
        self.unknowns: dict[str, tuple[str, Place]] = {}
        self._loaded: set[tuple[Ref, int | None]] = set()
        self._perhaps_loaded: set[tuple[Ref, int | None]] = set()
        self._certain = True

    def operation(self, node: Operation, place: Place) -> None:
        if isinstance(node, Tasklet):
            self.value(node.value, place)
        elif isinstance(node, Elementwise):
            for region in refs(node.value):
                if region.slices:
                    self.load(region, place)
            self.value(node.value, each := self.over(region_shape(node.target), place), once=place)
            self.stage(each, place, height(node.value))
        elif isinstance(node, Contraction):
            busy = place
            for extent in map(self.scalars.resolve, letter_extents(node).values()):
                busy = busy.where(self.scalars.possible(op("gt", extent, ZERO), place))
            for factor in node.factors:
                self.load(factor, busy)
            place = busy if _is(node.beta, 1) else place
            self.value(node.alpha, place)
            self.value(node.beta, place)
        else:
            for operand in expressions(node)[1:]:
                self.value(operand, place)
        self.library(node, place)
        if accumulates(node):
            self.load(node.target, place)
        self.store(node.target, place)

    def effect(self, node: Effect, place: Place) -> None:
        if isinstance(node, Lapack):
            self.lapack(node, place)
            return
        for value in node.inputs:
            self.value(value, place)
        if isinstance(node, Foreign):
            anything = self.unknown("operations", place, "the operations in code that cannot be looked into")
            self.tally.add(FLOPS, anything, 1)
            self.tally.add(WORK, anything, 1)
            self.stages.append(Stage(anything, 1, frozenset()))
            self._certain = False
            for output in node.outputs:
                self.store(output, place)
            self.touches = [touch._replace(certain=False) for touch in self.touches]
            self.tally.bounded |= {READ, WRITTEN} & self.tally.measures
            return
        self.subscripts(node.outputs[0], place)  # The queue itself counts as little as a scalar does.
        if not isinstance(node, Push):
            self._certain = False
            for output in node.outputs[1:]:
                self.store(output, place)
            self.tally.bounded |= {WRITTEN} & self.tally.measures

    def library(self, node: Operation, place: Place) -> None:
        dtype, shape = self.containers[node.target.name].dtype, region_shape(node.target)
        if isinstance(node, Reduce):
            extents = region_shape(node.value)
            self.arithmetic(node.op, dtype, each := self.over(extents, place))
            self.stage(each, place, 1, tuple(extents[axis] for axis in node.axes))
        elif isinstance(node, Contraction):
            lengths = letter_extents(node)
            summed = tuple(extent for letter, extent in lengths.items() if letter not in node.letters[-1])
            terms, results = self.over(tuple(lengths.values()), place), self.over(shape, place)
            scalings = (not _is(node.alpha, 1)) + (accumulates(node) and not _is(node.beta, 1))
            additions = int(bool(summed) or accumulates(node))
            self.arithmetic("mul", dtype, terms, len(node.factors) - 1)
            self.arithmetic("add", dtype, terms, additions)
            self.arithmetic("mul", dtype, results, scalings)
            self.stage(terms, place, len(node.factors) - 1 + additions, summed)
            self.stage(results, place, min(scalings, 1))
        elif isinstance(node, Cholesky | Solve):
            self.factorization(isinstance(node, Cholesky), dtype, (*shape, ONE, ONE)[:2], place)
        elif isinstance(node, Fourier):
            self.fourier(dtype, shape[0], place)

    def fourier(self, dtype: DType, length: Expr, place: Place) -> None:
        """The customary 5 n log2(n) operations, which are those of a power of two."""
        butterflies = self.over((op("floordiv", length, const(2)), op("halvings", length)), place)
        self.arithmetic("mul", dtype, butterflies)
        self.arithmetic("add", dtype, butterflies, 2)
        self.stage(self.over((length,), place), place, 2, (length,))

    def lapack(self, node: Lapack, place: Place) -> None:
        """As if it succeeds. `getri` counts as `getrs` on the identity."""
        matrix, _, pivots, right = operands_of(node)
        dtype, (rows, columns) = self.containers[matrix.name].dtype, region_shape(matrix)
        for ref in (matrix, right, None if node.routine == "getrf" else pivots):
            if ref:
                self.load(ref, place)
        if node.routine == "potrf":
            self.factorization(True, dtype, (rows, rows), place)
            self.tally.bounded |= {READ, WRITTEN}  # It touches only one triangle.
        else:
            steps = self.over(region_shape(pivots or matrix), place)
            self.stages.append(Stage(steps, 3, frozenset()))
            first = (poly(steps.counter) + 1).expr() if steps.nest.frames else ONE
            below = self.along(Slice(first, self.scalars.resolve(rows), ONE), steps)
            if node.routine == "getrf":
                self.arithmetic("div", dtype, below)
                self.updates(dtype, self.along(Slice(first, self.scalars.resolve(columns), ONE), below))
            else:
                sides = region_shape(right or matrix)[1:]
                self.arithmetic("div", dtype, self.over(sides, steps))
                self.updates(dtype, self.over(sides, below), 2)
        for output in node.outputs:
            self.store(output, place)

    def updates(self, dtype: DType, place: Place, times: int = 1) -> None:
        self.arithmetic("mul", dtype, place, times)
        self.arithmetic("sub", dtype, place, times)

    def factorization(self, is_cholesky: bool, dtype: DType, shape: tuple[Expr, ...], place: Place) -> None:
        """By the textbook's algorithms, without the search for pivots."""

        def after(outer: Place) -> Place:
            return outer.looping((poly(pivots.counter) + 1).expr(), pivots.nest.frames[-1].stop, ONE)

        pivots = self.over(shape[:1], place)
        self.stages.append(Stage(pivots, 4 if is_cholesky else 6, frozenset()))
        if not pivots.nest.frames:
            return self.updates(dtype, pivots)
        self.arithmetic("div", dtype, below := after(pivots))
        if is_cholesky:
            self.arithmetic("sqrt", dtype, pivots)
            return self.updates(
                dtype, below.looping(below.nest.frames[-1].start, (poly(below.counter) + 1).expr(), ONE)
            )
        self.updates(dtype, after(below))
        self.arithmetic("div", dtype, self.over(shape[1:], pivots))
        return self.updates(dtype, self.over(shape[1:], below), 2)

    def stage(self, each: Place, place: Place, length: int, folded: tuple[Expr, ...] = ()) -> None:
        self.stages.append(
            Stage(each, length, each.counters - place.counters, tuple(map(self.scalars.resolve, folded)))
        )

    def arithmetic(self, name: str, dtype: DType, place: Place, times: int = 1) -> None:
        flops = flops_of(name, dtype)
        self.tally.add(FLOPS, place, flops * times)
        self.tally.add(WORK, place, max(flops, 1) * times)

    def value(self, expr: Expr, place: Place, is_index: bool = False, once: Place | None = None) -> None:
        """Inside a library node, elements are loaded at `once`, and regions have been."""
        if type(expr) is Ref:
            if not expr.is_scalar and not (once and expr.slices):
                self.load(expr, once or place)
            return
        is_lazy = type(expr) is Op and expr.op in ("select", "and", "or")
        for part in parts(expr)[: 1 if is_lazy else None]:
            self.value(part, place, is_index and type(expr) in (Op, Slice), once)
        if type(expr) is not Op:
            return
        if is_counted(expr) and not is_index:
            self.arithmetic(expr.op, operand_type(expr.op, [type_of(arg, self.containers) for arg in expr.args]), place)
        if is_lazy:
            outcomes = {"select": expr.args[1:], "and": (expr.args[1], ZERO), "or": (ZERO, expr.args[1])}[expr.op]
            self.choice(expr.args[0], outcomes, place, is_index, once)

    def choice(self, test: Expr, outcomes: tuple[Expr, ...], place: Place, is_index: bool, once: Place | None) -> None:
        condition, branches, somewhere = self.scalars.condition(test), [], set()
        decided = self.scalars.is_known(condition, place)
        outer, loaded, certain = self.tally, self._loaded, self._certain
        for value, outcome in zip(outcomes, (True, False), strict=True):
            self.tally, self._loaded, self._certain = Tally(), set(loaded), certain and decided
            guard = self.scalars.possible(condition, place, outcome)
            self.value(value, place.where(guard), is_index, once and once.where(guard))
            branches.append(self.tally)
            somewhere |= self._loaded
        self._perhaps_loaded |= somewhere
        self.tally, self._loaded, self._certain = outer, loaded, certain
        outer.include(either(branches, decided))

    def load(self, ref: Ref, place: Place) -> None:
        """A tasklet loads each memlet once, however often it uses it, and a library node each operand."""
        self.subscripts(ref, place)
        is_tasklet = isinstance(self.node, Tasklet)
        if isinstance(self.node, Operation) and (ref.memlet is not None or not is_tasklet):
            if (key := (ref, ref.memlet if is_tasklet else None)) in self._loaded:
                return
            if key in self._perhaps_loaded:
                self.tally.bounded.add(READ)
            self._loaded.add(key)
        self.access(READ, ref, place)

    def store(self, ref: Ref, place: Place) -> None:
        self.subscripts(ref, place)
        self.access(WRITTEN, ref, place)

    def subscripts(self, ref: Ref, place: Place) -> None:
        for part in parts(ref):
            self.value(part, place, is_index=True)

    def access(self, measure: str, ref: Ref, place: Place) -> None:
        container, resolve = self.containers[ref.name], self.scalars.resolve
        if all(extent == ONE for extent in container.shape) and not (
            container.shape and ref.name in self.program.arguments
        ):
            return  # It stays in a register.
        index, along = [], []
        for position in map(resolve, ref.index):
            if isinstance(position, Slice):
                place, start = self.along(position, place), position.start
                position = place.counter if place.nest.frames else self.scalars.unknown()
                along.append((poly(position) - start).expr())
            index.append(position)
        if measure == READ and isinstance(self.node, Cholesky) and ref is self.node.value and len(along) == 2:
            place = place.where(self.scalars.possible(op("ge" if self.node.lower else "le", *along), place))
        self.tally.add(measure, place, container.dtype.size)
        layout = (ref.view.offset, *ref.view.strides) if ref.view else (ZERO, *container.strides)
        self.touches.append(Touch(ref, place, tuple(index), tuple(map(resolve, layout)), self._certain))

    def over(self, shape: tuple[Expr, ...], place: Place) -> Place:
        for extent in shape:
            place = self.along(Slice(ZERO, self.scalars.resolve(extent), ONE), place)
        return place

    def along(self, indices: Slice, place: Place) -> Place:
        if all(self.scalars.is_known(end, place) for end in parts(indices)):
            return place.looping(*parts(indices))
        if wider := self.scalars.widened(indices.start, indices.stop, indices.step, place):
            self.tally.bounded |= {FLOPS, WORK, READ, WRITTEN}
            self._certain = False
            return place.looping(*wider, indices.step)
        return self.unknown("elements", place, "the length of a region, over all its uses")

    def unknown(self, noun: str, place: Place, meaning: str) -> Place:
        name = unknown_name(noun, self.node) + (f"_{len(self.unknowns) + 1}" if self.unknowns else "")
        self.unknowns[name] = meaning, place
        return place.repeating(name)


def unknown_name(noun: str, node: Node) -> str:
    return f"?{noun}_{node.id}".replace("-", "m")


def height(expr: Expr) -> int:
    """The longest chain of operations in a value."""
    return 0 if type(expr) is Ref else is_counted(expr) + max(map(height, parts(expr)), default=0)


def _is(expr: Expr, number: int) -> bool:
    return isinstance(expr, Const) and expr.value == number
