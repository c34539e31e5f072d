"""What a program demands of its integer arguments, so that no access is out of bounds and no loop is empty.

The demands speak of scalars, of the lowest and the highest element of an integer array, and of a bare pointer's length.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace

from sdfgtool.analysis.extremes import value_range
from sdfgtool.analysis.operand_sizes import agreements
from sdfgtool.inputs.solver import Clause
from sdfgtool.inputs.unknowns import Unknown, Unknowns
from sdfgtool.ir.algebra import OPERATORS, Poly, direction, maximum, minimum, poly
from sdfgtool.ir.expr import (
    COMPARISONS,
    TRUE,
    ZERO,
    Cast,
    Const,
    Expr,
    Op,
    Ref,
    Slice,
    conditional_parts,
    integer,
    names,
    op,
    parts,
)
from sdfgtool.ir.layout import span
from sdfgtool.ir.messages import listed
from sdfgtool.ir.nodes import (
    Block,
    Copy,
    Effect,
    Elementwise,
    If,
    Jump,
    Loop,
    Message,
    Node,
    Operation,
    Program,
    Sequence,
    Statement,
    Tasklet,
    While,
)
from sdfgtool.ir.tree import expressions, is_return_target, written

_LONGEST = 40  # Parts of a value that is followed. Sums of sums would grow without bound.
_OPPOSITE = {"lt": "ge", "le": "gt", "gt": "le", "ge": "lt", "eq": "ne", "ne": "eq"}
TRIPS = "#trips"  # In `wishes`: how many iterations each loop is to have.


def lowest_of(array: str) -> str:
    return f"lowest {array}"


def highest_of(array: str) -> str:
    return f"highest {array}"


def length_of(pointer: str) -> str:
    return f"length {pointer}"


@dataclass
class IndexArray:
    """An argument whose elements serve as subscripts or loop bounds.

    `skipped` are values that every use tests for first. One that `ascends` gives the starts and ends of ranges. One
    that `scatters` tells the iterations of a map where to write, so no value may repeat.
    """

    skipped: frozenset[int] | None = None
    ascends: bool = False
    scatters: bool = False


@dataclass
class Demands:
    """`unmeasured` are the bare pointers with an access that no clause covers.

    `slots` has, for each dimension of an array, the scalars that pick a position in it.
    """

    needs: list[Clause] = field(default_factory=list)
    wishes: list[Clause] = field(default_factory=list)
    index_arrays: dict[str, IndexArray] = field(default_factory=lambda: defaultdict(IndexArray))
    unmeasured: set[str] = field(default_factory=set)
    slots: dict[tuple[str, int], set[str]] = field(default_factory=lambda: defaultdict(set))


@dataclass(frozen=True)
class _Place:
    """What is known there: `facts` are not negative, and `unequal` values are not 0. `guards` come from conditions."""

    facts: tuple[Poly, ...] = ()
    guards: tuple[Poly, ...] = ()
    unequal: tuple[Poly, ...] = ()
    is_in_map: bool = False

    def given(self, condition: Expr, holds: bool = True) -> _Place:
        match condition:
            case Op("not", (inner,)):
                return self.given(inner, not holds)
            case Op("and" | "or" as name, (left, right)) if (name == "and") == holds:
                return self.given(left, holds).given(right, holds)
            case Op("eq" | "ne" as name, (Op(inner) as test, Const(0 | 1 as value))) if inner in COMPARISONS:
                return self.given(test, holds == ((name == "eq") == bool(value)))
            case Op(name, (left, right)) if name in COMPARISONS:
                name, gap = name if holds else _OPPOSITE[name], poly(left) - right
                if name == "ne":
                    return replace(self, unequal=(*self.unequal, gap))
                new = {"lt": (-gap - 1,), "le": (-gap,), "gt": (gap - 1,), "ge": (gap,), "eq": (gap, -gap)}[name]
                return replace(self, facts=(*self.facts, *new), guards=(*self.guards, *new))
        return self


def demands_of(program: Program) -> Demands:
    reader = _Reader(program)
    for name in program.arguments:
        for extent in filter(None, program.containers[name].shape):
            reader.need(poly(reader.value(extent)), _Place())
            reader.wish(poly(reader.value(extent)))
        if program.containers[name].is_extent:
            reader.need(poly(Ref(name)), _Place())
            reader.wish(poly(Ref(name)))
    reader.sequence(program.body, _Place())
    return reader.found


class _Reader:
    """Follows the integers through the program. `values` has a scalar's value, or what was stored in an array."""

    def __init__(self, program: Program) -> None:
        self.containers, self.arguments = program.containers, set(program.arguments)
        self.found, self.unknowns = Demands(), Unknowns()
        self.values: dict[str, tuple[Expr, ...]] = {
            name: tuple(dict.fromkeys(container.values)) if container.shape else (Ref(name),)
            for name, container in self.containers.items()
            if not container.dtype.is_float and (container.values or (name in self.arguments and not container.shape))
        }
        self.elements: dict[tuple[str, tuple[Expr, ...]], Ref] = {}
        self.answers: dict[tuple[Poly, tuple[Poly, ...]], bool] = {}

    def anything(self) -> Ref:
        return self.unknowns.new(Unknown(None))

    def one_of(self, values: Iterable[Expr]) -> Expr:
        """Those that may be anything are left out: the others still say what is needed."""
        known = [each for each in dict.fromkeys(values) if not self.is_anything(each)]
        if not known:
            return self.anything()
        return self.unknowns.new(Unknown((poly(minimum(*known)), poly(maximum(*known)))))

    def is_anything(self, value: Expr) -> bool:
        return isinstance(value, Ref) and self.unknowns.known.get(value.name) == Unknown(None)

    def value(self, expr: Expr) -> Expr:
        """Over arguments and unknowns."""
        match expr:
            case Const(_, dtype) if not dtype.is_float:
                return expr
            case Cast(dtype, arg) if dtype.is_integer:
                return self.value(arg)
            case Ref(name) if not self.containers[name].dtype.is_float:
                if expr.is_scalar:
                    return self.values.get(name, (None,))[0] or self.anything()
                return self.element(expr)
            case Op("select", (_, yes, no)):
                return self.one_of(map(self.value, (yes, no)))
            case Op(name, args) if name in OPERATORS:
                return self.operator(name, tuple(map(self.value, args)))
        return self.anything()

    def operator(self, name: str, args: tuple[Expr, ...]) -> Expr:
        if name not in ("and", "or", "min", "max") and any(map(self.is_anything, args)):
            return self.anything()
        if name in ("mod", "trem") and self.unknowns.inside(poly(args[0])):
            lowest = minimum(0, args[0]) if name == "trem" else ZERO
            return self.unknowns.new(Unknown((poly(lowest), poly(args[1]) - 1), sweeps=True))
        value = op("floordiv" if name == "tdiv" and self.unknowns.inside(poly(args[0])) else name, *args)
        return value if _size(value) <= _LONGEST else self.anything()

    def element(self, ref: Ref) -> Expr:
        stored = self.values.get(ref.name, ())
        if ref.name not in self.arguments or not self.containers[ref.name].dtype.is_integer:
            return self.one_of(stored)
        index = tuple(poly(self.value(each.start if isinstance(each, Slice) else each)).expr() for each in ref.index)
        if (ref.name, index) not in self.elements:
            limits = poly(Ref(lowest_of(ref.name))), poly(Ref(highest_of(ref.name)))
            sweeps = bool(ref.slices) or any(self.unknowns.inside(poly(each)) for each in index)
            self.elements[ref.name, index] = self.unknowns.new(Unknown(limits, sweeps, ref.name))
        passed = self.elements[ref.name, index]
        return self.one_of((passed, *stored)) if stored else passed

    def need(self, value: Poly, place: _Place) -> bool:
        """Whether it could be stated."""
        self.note_index_arrays(value, place)
        if (value, place.facts) not in self.answers:
            clauses = self.unknowns.always(value, place.facts)
            escapes = {-each - 1 for each in place.guards if each.constant is None and not self.unknowns.inside(each)}
            # An empty clause shows a condition that was not understood, or a program that no input helps.
            self.found.needs += [clause | escapes for clause in clauses or () if clause]
            self.answers[value, place.facts] = clauses is not None
        return self.answers[value, place.facts]

    def wish(self, length: Poly) -> None:
        clauses = self.unknowns.sometimes(length - Ref(TRIPS))
        self.found.wishes += [frozenset(each for each in clause if names(each.expr()) - {TRIPS}) for clause in clauses]

    def note_index_arrays(self, value: Poly, place: _Place) -> None:
        known, behind = self.unknowns.known, self.unknowns.behind(value)
        skipped: dict[str, set[int]] = {known[name].element: set() for name in behind if known[name].element}
        # Each of these is 0 for a value that does not get here.
        tests = [*place.unequal, *(-each for each in place.unequal), *(each + 1 for each in place.guards)]
        for name in (name for name in behind if skipped and (known[name].element or not known[name].sweeps)):
            values = {-gap for each in tests if (gap := (each - Ref(name)).constant) is not None}
            for origin in self.unknowns.behind(poly(Ref(name))):
                skipped.get(known[origin].element, set()).update(values)
        for array, values in skipped.items():
            use = self.found.index_arrays[array]
            use.skipped = frozenset(values) if use.skipped is None else use.skipped & values

    def arrays_in(self, value: Poly) -> list[str]:
        """Once for each of their elements that changes with a loop."""
        inside = (self.unknowns.known[name] for name in self.unknowns.inside(value))
        return [each.element for each in inside if each.element and each.sweeps]

    def counter(self, start: Expr, stop: Expr, step: Expr, place: _Place) -> tuple[Ref, _Place]:
        """And the place inside the range."""
        sign, stride = direction(step), abs(integer(poly(step).expr()) or 1)
        start, stop, step = map(self.value, (start, stop, step))
        length = (poly(stop) - start) * sign
        self.need(poly(step) * sign - 1, place)
        self.wish(length)
        self.note_index_arrays(length, place)
        for name in (arrays := self.arrays_in(length)):
            self.found.index_arrays[name].ascends |= arrays.count(name) > 1
        # The last value is at least this far out. To ask for more would refuse the sizes that the step divides.
        limits = value_range(start, (poly(stop) - sign * (stride - 1)).expr(), poly(sign).expr())
        return self.unknowns.new(Unknown(limits, sweeps=True)), replace(place, facts=(*place.facts, length - 1))

    def sequence(self, sequence: Sequence, place: _Place) -> None:
        for child in sequence.children:
            place = self.statement(child, place)
        if is_return_target(sequence):
            self.blur(written(sequence))

    def statement(self, node: Statement, place: _Place) -> _Place:
        """Returns the place after it."""
        match node:
            case Block(operations):
                for operation in operations:
                    self.operation(operation, place)
            case Sequence():
                self.sequence(node, place)
            case Loop() | While():
                self.loop(node, place)
            case If():
                return self.branches(node, place)
            case Effect():
                for expr in expressions(node):
                    self.accesses(expr, place)
                self.agree(node, place)
                self.blur(written(node))
                if isinstance(node, Message):
                    self.on_one_rank(node, place)
        return place

    def on_one_rank(self, node: Message, place: _Place) -> None:
        """Made-up arguments name no other rank than 0."""
        for peer in (poly(self.value(each)) for role in ("dest", "source", "root") for each in listed(node, role)):
            self.need(peer, place)
            self.need(-peer, place)

    def blur(self, changed: Iterable[str]) -> None:
        """Their present values are now only some of those that they may have."""
        for name in sorted(changed):
            if name in self.values and not self.containers[name].shape:
                self.values[name] = (self.one_of(self.values[name]),)

    def merge(self, changed: Iterable[str], outcomes: list[dict[str, tuple[Expr, ...]]]) -> None:
        for name in sorted(changed):
            if values := tuple(dict.fromkeys(value for each in outcomes for value in each.get(name, ()))):
                self.values[name] = values if self.containers[name].shape or not values[1:] else (self.one_of(values),)

    def loop(self, loop: Loop | While, place: _Place) -> None:
        for expr in expressions(loop) if isinstance(loop, Loop) else ():
            self.accesses(expr, place)
        before = dict(self.values)
        self.blur(written(loop))
        if isinstance(loop, Loop):
            counter, inside = self.counter(loop.start, loop.stop, loop.step, place)
            self.values[loop.var] = (counter,)
            inside = replace(inside, is_in_map=inside.is_in_map or loop.kind == "map")
        else:
            self.accesses(loop.condition, place)
            inside = place.given(self.value(loop.condition))
        self.sequence(loop.body, inside)
        self.merge(written(loop.body), [before, self.values])
        self.blur(written(loop.body))
        if isinstance(loop, Loop):
            del self.values[loop.var]

    def branches(self, node: If, place: _Place) -> _Place:
        before, rest, after = self.values, place, place
        outcomes = [] if node.conditions[-1] == TRUE else [before]
        for condition, body in zip(node.conditions, node.bodies, strict=True):
            self.values = dict(before)
            self.accesses(condition, rest)
            test = self.value(condition)
            self.sequence(body, rest.given(test))
            outcomes.append(self.values)
            has_left = after is rest and body.children and isinstance(body.children[-1], Jump)
            rest = rest.given(test, holds=False)
            after = rest if has_left else after
        self.values = dict(before)
        self.merge(written(node), outcomes)
        return after

    def agree(self, node: Node, place: _Place) -> None:
        for _, found, needed in () if isinstance(node, Tasklet) else agreements(node):
            gap = poly(self.value(found.expr())) - self.value(needed.expr())
            if not self.unknowns.inside(gap):
                self.need(gap, place)
                self.need(-gap, place)

    def operation(self, node: Operation, place: _Place) -> None:
        for expr in expressions(node):
            self.accesses(expr, place)
        self.agree(node, place)
        target, container = node.target, self.containers[node.target.name]
        if place.is_in_map and target.index and not target.slices:
            for name in (name for each in target.index for name in self.arrays_in(poly(self.value(each)))):
                self.found.index_arrays[name].scatters = True
        if not container.dtype.is_float:
            value = self.value(node.value) if isinstance(node, Tasklet | Elementwise | Copy) else self.anything()
            earlier = self.values.get(target.name, ()) if container.shape else ()
            self.values[target.name] = tuple(dict.fromkeys((*earlier, value)))[:_LONGEST]

    def accesses(self, expr: Expr, place: _Place) -> None:
        for part, condition in conditional_parts(expr):
            self.accesses(part, place if condition is TRUE else place.given(self.value(condition)))
        if isinstance(expr, Ref) and not expr.is_scalar:
            for position, extent, inside in self.positions(expr, place):
                self.need(position, inside)
                if extent is not None and not self.need(extent - position - 1, inside):
                    self.found.unmeasured.add(expr.name)

    def positions(self, ref: Ref, place: _Place) -> Iterator[tuple[Poly, Poly | None, _Place]]:
        """Each subscript with its extent. Where those do not bound the address, that too."""
        container = self.containers[ref.name]
        layout = ref.view or container
        index = []
        for dim, each in enumerate(ref.index):
            if isinstance(each, Slice):
                counter, place = self.counter(each.start, each.stop, each.step, place)
                index.append(poly(counter))
            else:
                index.append(poly(self.value(each)))
                if not self.unknowns.inside(index[-1]):
                    self.found.slots[ref.name, dim] |= names(index[-1].expr())
        for position, extent in zip(index, layout.shape, strict=True):
            yield position, poly(self.value(extent)) if extent else None, place
        if (whole := span(container)) is None or ref.view:
            steps = (position * self.value(stride) for position, stride in zip(index, layout.strides, strict=True))
            address = sum(steps, poly(self.value(ref.view.offset if ref.view else ZERO)))
            if whole is not None:
                yield address, poly(self.value(whole.expr())), place
            elif ref.name in self.arguments:
                yield address, poly(Ref(length_of(ref.name))), place


def _size(expr: Expr) -> int:
    return 1 + sum(map(_size, parts(expr)))
