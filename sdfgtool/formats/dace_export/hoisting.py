"""Moves what DaCe's subsets and ranges cannot say into scalars that are computed just before."""

from __future__ import annotations

from dataclasses import replace

from sdfgtool.formats.dace_export.code import needs_tasklet
from sdfgtool.formats.dace_export.interface import can_be_indexed
from sdfgtool.formats.dace_export.symbolic import Indices
from sdfgtool.ir.algebra import INTEGER_DIVISIONS, direction, simplify
from sdfgtool.ir.draft import Draft
from sdfgtool.ir.dtypes import DType
from sdfgtool.ir.expr import FALSE, TRUE, Cast, Const, Expr, Op, Ref, Slice, cast, integer, map_parts, negate, op, refs
from sdfgtool.ir.nodes import Block, Copy, If, Jump, Loop, Operation, Program, Sequence, Statement, Tasklet, While
from sdfgtool.ir.tree import every, flatten, map_bodies, map_own_expressions, written
from sdfgtool.ir.typecheck import converted, type_of

_LARGEST_SAFE_FACTOR = 1 << 12


class Hoister:
    """The scalars in `data`, to which it adds, cannot be symbols. The tasklets in `updates` stay `x = x op y`."""

    def __init__(self, program: Program, major: int, indices: Indices, data: set[str], updates: frozenset[int]) -> None:
        self.draft, self.major, self.indices, self.data = Draft(program), major, indices, data
        self.containers, self.updates = self.draft.containers, updates
        self.counters = {loop.var for loop in every(Loop, program.body)}
        self.fixed = set(program.arguments) - written(program.body)
        self.prologue: list[Statement] = []
        self.signed_arguments: dict[str, Ref] = {}
        # What the statement at hand needs first, and the scalars that it may use in place of expressions.
        self.before: list[Statement] = []
        self.known: dict[Expr, Ref] = {}
        self.is_guarded = False
        self.is_on_host = True
        self.is_condition = False

    def program(self) -> Program:
        body = self.sequence(self.draft.base.body)
        return self.draft.finish(replace(body, children=(*self.prologue, *body.children)))

    def sequence(self, sequence: Sequence) -> Sequence:
        outer = self.before, self.known, self.is_guarded
        children: list[Statement] = []
        for child in flatten(sequence).children:
            for piece in child.operations if isinstance(child, Block) else (child,):
                self.before, self.known, self.is_condition = [], {}, isinstance(piece, If | While)
                changed = self.statement(piece)
                children += (*self.before, changed)
        self.before, self.known, self.is_guarded = outer
        return replace(flatten(sequence), children=tuple(children))

    def statement(self, node: Operation | Statement) -> Statement:
        match node:
            case Tasklet(target, Op(name, (_, share))) if node.id in self.updates:
                place = self.place(target)
                return self.block(replace(node, target=place, value=op(name, place, self.value(share))))
            case Tasklet():
                return self.block(self.tasklet(node))
            case Operation():
                return self.block(map_own_expressions(node, self.operand))
            case Loop(_, start, stop, _, step):
                # A step that is written as negative must stay so.
                size = self.index(step if direction(step) > 0 else simplify(op("neg", step)))
                step = size if direction(step) > 0 else simplify(op("neg", size))
                return self.loop_body(replace(node, start=self.index(start), stop=self.index(stop), step=step))
            case While(condition, body):
                first, test = self.apart(condition)
                if not first:
                    return self.bodies(replace(node, condition=test))
                leave = self.branch(negate(test), [Jump("break", id=self.draft.private_id())])
                body = self.sequence(body)
                return replace(node, condition=TRUE, body=replace(body, children=(*first, leave, *body.children)))
            case If():
                return self.branches(node)
        return map_own_expressions(node, self.operand)

    def operand(self, expr: Expr) -> Expr:
        return self.place(expr) if isinstance(expr, Ref) else self.value(expr)

    def is_remote(self, expr: Expr) -> bool:
        """Host code reaches an element in a GPU's memory only by a copy."""
        return self.is_on_host and isinstance(expr, Ref) and self.containers[expr.name].storage == "gpu_global"

    def tasklet(self, node: Tasklet) -> Operation:
        target, value, dtype = self.place(node.target), node.value, self.containers[node.target.name].dtype
        is_transfer = isinstance(value, Ref) and value.index and self.containers[value.name].dtype is dtype
        if isinstance(value, Ref) and is_transfer and target.index and any(map(self.is_remote, (target, value))):
            return Copy(target, self.place(value), id=node.id, source=node.source)
        if not self.is_remote(target):
            return replace(node, target=target, value=self.value(value))
        staged = self.staging(target)
        self.before.append(self.draft.assignment(staged, self.value(value)))
        return Copy(target, staged, id=node.id, source=node.source)

    def staging(self, element: Ref) -> Ref:
        self.data.add(name := self.draft.declare(f"{element.name}_on_host", self.containers[element.name].dtype))
        return Ref(name)

    def loop_body(self, loop: Loop) -> Statement:
        """DaCe puts a map without a schedule where its containers are."""
        was_on_host = self.is_on_host
        self.is_on_host &= loop.kind == "for" or loop.schedule not in ("auto", "gpu_device", "gpu_block")
        changed, self.is_on_host = self.bodies(loop), was_on_host
        return changed

    def block(self, operation: Operation) -> Block:
        return Block((operation,), id=self.draft.private_id())

    def bodies(self, node: Statement) -> Statement:
        return map_bodies(node, self.sequence)

    def branch(self, condition: Expr, *bodies: list[Statement]) -> If:
        sequences = tuple(map(self.draft.sequence, bodies))
        return If((condition, TRUE)[: len(bodies)], sequences, id=self.draft.private_id())

    def branches(self, node: If) -> Statement:
        conditions, bodies = (self.value(node.conditions[0]), *node.conditions[1:]), node.bodies
        if at := next((at for at, test in enumerate(conditions) if at and self.apart(test)[0]), 0):
            rest = self.draft.sequence([If(conditions[at:], bodies[at:], id=self.draft.private_id())])
            conditions, bodies = (*conditions[:at], TRUE), (*bodies[:at], rest)
        conditions = (conditions[0], *(self.apart(test)[1] for test in conditions[1:]))
        was_guarded, self.is_guarded = self.is_guarded, True
        changed = self.bodies(replace(node, conditions=conditions, bodies=bodies))
        self.is_guarded = was_guarded
        return changed

    def apart(self, expr: Expr) -> tuple[list[Statement], Expr]:
        """For an expression that is not always evaluated: the statements that it needs, and what remains of it."""
        outer = self.before, self.known, self.is_guarded
        self.before, self.known, self.is_guarded = [], dict(self.known), True
        remainder, needed = self.value(expr), self.before
        self.before, self.known, self.is_guarded = outer
        return needed, remainder

    def saved(self, key: Expr, value: Expr, wanted: str) -> Ref:
        if key not in self.known:
            self.known[key] = Ref(self.draft.declare(wanted, type_of(value, self.containers)))
            self.before.append(self.draft.assignment(self.known[key], value))
        return self.known[key]

    def value(self, expr: Expr) -> Expr:
        match expr:
            case Ref() if self.is_remote(expr):
                transfer = Copy(self.staging(expr), self.place(expr), id=self.draft.private_id())
                self.before.append(self.block(transfer))
                return transfer.target
            case Ref(name, index) if self.is_condition and index and not can_be_indexed(name, self.major):
                element = self.saved(expr, self.place(expr), f"{name}_element")
                self.data.add(element.name)
                return element
            case Ref():
                return self.place(expr)
            case Op("select", (condition, yes, no)):
                return self.choice(expr, self.value(condition), self.apart(yes), self.apart(no))
            case Op("and" | "or" as name, (left, right)):
                condition, second = self.value(left), self.apart(right)
                if not second[0]:
                    return op(name, condition, second[1])
                short: tuple[list[Statement], Expr] = [], FALSE if name == "and" else TRUE
                return self.choice(expr, condition, *((second, short) if name == "and" else (short, second)))
            case Op() | Cast() if needs_tasklet(expr, self.containers):
                return self.saved(expr, map_parts(expr, self.value), "value")
        return map_parts(expr, self.value)

    def choice(self, expr: Expr, condition: Expr, *sides: tuple[list[Statement], Expr]) -> Expr:
        if not any(needed for needed, _ in sides):
            return op("select", condition, *(value for _, value in sides))
        result = Ref(self.draft.declare("choice", type_of(expr, self.containers)))
        bodies = ([*needed, self.draft.assignment(result, value)] for needed, value in sides)
        self.before.append(self.branch(condition, *bodies))
        return result

    def place(self, ref: Ref) -> Ref:
        changed = map_parts(ref, self.index)
        assert isinstance(changed, Ref)
        return changed

    def index(self, expr: Expr) -> Expr:
        return map_parts(expr, self.index) if isinstance(expr, Slice) else self.spelled(simplify(expr))

    def spelled(self, expr: Expr) -> Expr:
        match expr:
            case Const() if integer(expr) is not None:
                return expr
            case Ref(name) if expr.is_scalar and name not in self.data:
                dtype = self.containers[name].dtype
                if name in self.counters or dtype.is_signed or (dtype.is_integer and dtype.size < 4):
                    return expr
                if name in self.fixed:
                    return self.signed_argument(expr)
            case Cast(DType.int64, Ref(name) as scalar) if scalar.is_scalar and self.containers[name].dtype.is_integer:
                return self.spelled(scalar)
            case Op() if self.indices.has_operator(expr) and not self.is_risky(expr):
                return map_parts(expr, self.spelled)
        value = converted(self.value(self.widened(expr)), DType.int64, self.containers)
        return self.saved(Slice(expr, expr, expr), value, f"{expr.name}_index" if isinstance(expr, Ref) else "index")

    def is_risky(self, expr: Op) -> bool:
        """DaCe computes a memlet's address ahead of any condition, and in the width of its symbols."""
        if expr.op not in INTEGER_DIVISIONS:
            return False
        is_narrow = any(ref.name in self.counters or self.containers[ref.name].dtype.size < 8 for ref in refs(expr))
        return (self.is_guarded and not integer(expr.args[1])) or (is_narrow and _may_overflow(expr.args[0]))

    def signed_argument(self, argument: Ref) -> Ref:
        if argument.name not in self.signed_arguments:
            signed = Ref(self.draft.declare(f"{argument.name}_index", DType.int64))
            self.prologue.append(self.draft.assignment(signed, argument))
            self.signed_arguments[argument.name] = signed
        return self.signed_arguments[argument.name]

    def widened(self, index: Expr) -> Expr:
        """An index expression as a typed one that means the same."""
        if isinstance(index, Op):
            return map_parts(index, self.widened)
        dtype = type_of(index, self.containers)
        return index if dtype.is_float or dtype is DType.int64 else cast(DType.int64, index)


def _may_overflow(expr: Expr) -> bool:
    """Whether it has a product like those in a hash, which a division brings back into range."""
    if not isinstance(expr, Op):
        return False
    factors = [integer(arg) for arg in expr.args]
    is_large = factors == [None, None] or any(abs(factor or 0) > _LARGEST_SAFE_FACTOR for factor in factors)
    return (expr.op == "mul" and is_large) or any(map(_may_overflow, expr.args))
