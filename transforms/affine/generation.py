"""Loops that run a timetable, from isl's syntax tree."""

from __future__ import annotations

from dataclasses import replace
from functools import lru_cache, reduce
from itertools import product

import islpy
from islpy import dim_type

from sdfgtool.analysis.accesses import variable_of
from sdfgtool.errors import Refused
from sdfgtool.ir.algebra import poly, simplify
from sdfgtool.ir.algebra import product as multiplied
from sdfgtool.ir.draft import Draft
from sdfgtool.ir.dtypes import DType
from sdfgtool.ir.expr import TRUE, Expr, Op, Ref, const, names, op
from sdfgtool.ir.nodes import If, Loop, Sequence, Statement
from sdfgtool.ir.rewriting import clone, widened, with_counter
from sdfgtool.ir.tree import flatten
from sdfgtool.transforms.affine.legality import Carried
from sdfgtool.transforms.affine.model import Model, kind_of, union
from sdfgtool.transforms.affine.registers import in_registers
from sdfgtool.transforms.affine.timetable import Slot, Timetable

_OPERATORS = {  # Those that isl names differently. It truncates only what it knows to give the same when floored.
    **dict.fromkeys(("div", "fdiv_q", "pdiv_q"), "floordiv"),
    **dict.fromkeys(("pdiv_r", "zdiv_r"), "mod"),
    "and_then": "and",
    "or_else": "or",
    "cond": "select",
    "minus": "neg",
}
_MOST_COPIES = 200  # Of units, not counting jams.
_LARGEST_CONSTANT = 2**42


def generate(model: Model, table: Timetable, dependences: list[Carried], draft: Draft) -> list[Statement]:
    slots = {f"P{at}": slot for at, slot in enumerate(table.slots)}
    schedule = union(_scanned(slot).set_tuple_name(dim_type.in_, name) for name, slot in slots.items())
    tree = _syntax_tree(str(schedule), _whole_outer_loops(table))
    return _Generator(model, table, slots, dependences, draft).statements(tree, [])


@lru_cache(maxsize=64)
def _syntax_tree(times: str, options: str) -> islpy.AstNode:
    """The bulk of the step's time. It goes by text, so that nests of one shape share it."""
    schedule = islpy.UnionMap(times)
    islpy.DEFAULT_CONTEXT.set_ast_build_atomic_upper_bound(1)
    build = islpy.AstBuild.from_context(islpy.Set.universe(schedule.get_space().params()))
    return build.set_options(islpy.UnionMap(options)).node_from_schedule_map(schedule)


def _tiles(time: Expr) -> int:
    return sum(isinstance(atom, Op) and atom.op == "floordiv" for term in poly(time).terms for atom in term)


def _whole_outer_loops(table: Timetable) -> str:
    """Left to itself, isl would cut each loop wherever a statement starts or ends: more code, and fewer threads."""
    length = len(next(iter(table.expressions.values())))
    varying = (at for times in table.expressions.values() for at, time in enumerate(times) if names(time))
    chosen = f"at != {max(varying, default=-1)}"
    return f"{{ [{', '.join(f't{at}' for at in range(length))}] -> atomic[at] : {chosen} }}"


def _scanned(slot: Slot) -> islpy.Map:
    """A whole box is one statement, which its times up to that of its loop name."""
    if not slot.jam:
        return slot.times
    times = slot.times.range()
    for at, values in enumerate(slot.jam.box):
        times = times.fix_val(dim_type.set, slot.jam.first + 1 + at, values[0])
    return times.coalesce().identity()


class _Generator:
    def __init__(
        self, model: Model, table: Timetable, slots: dict[str, Slot], dependences: list[Carried], draft: Draft
    ) -> None:
        self.model, self.table, self.slots, self.dependences, self.draft = model, table, slots, dependences, draft
        self.values: dict[str, Expr] = {name: multiplied(atoms).expr() for name, atoms in model.parameters.items()}
        self.copies = 0

    def expression(self, node: islpy.AstExpr) -> Expr:
        if kind_of(node.get_type()) == "int":
            if abs(value := node.get_val().to_python()) > _LARGEST_CONSTANT:
                raise Refused(f"the new loops would need the number {value}, with which a range could overflow")
            return const(value)
        if kind_of(node.get_type()) == "id":
            return self.values[node.get_id().get_name()]
        name, args = _OPERATORS.get(kind := kind_of(node.get_op_type()), kind), self.arguments(node)
        return reduce(lambda left, right: op(name, left, right), args) if name in ("min", "max") else Op(name, args)

    def arguments(self, node: islpy.AstExpr, first: int = 0) -> tuple[Expr, ...]:
        return tuple(self.expression(node.get_op_arg(at)) for at in range(first, node.get_op_n_arg()))

    def statements(self, node: islpy.AstNode, seen: list[Slot]) -> list[Statement]:
        """Adds the slots that they run to `seen`."""
        match kind_of(node.get_type()):
            case "block":
                children = node.block_get_children()
                nodes = (children.get_at(at) for at in range(children.n_ast_node()))
                return [statement for child in nodes for statement in self.statements(child, seen)]
            case "if":
                conditions = [widened(self.expression(node.if_get_cond()), self.draft.containers)]
                bodies = [self.statements(node.if_get_then_node(), seen)]
                if node.if_has_else_node():
                    conditions.append(TRUE)
                    bodies.append(self.statements(node.if_get_else_node(), seen))
                return [If(tuple(conditions), tuple(map(self.draft.sequence, bodies)), id=self.draft.next_id())]
            case "for":
                return self.loop(node, seen)
        call = node.user_get_expr()
        seen.append(slot := self.slots[call.get_op_arg(0).get_id().get_name()])
        self.copies += 1
        if self.copies > _MOST_COPIES:
            raise Refused(f"the order would take more than {_MOST_COPIES} copies of its statements")
        values = self.arguments(call, 1)
        return [self.instance(slot, each) for each in (_unrolled(slot, values, self.values) if slot.jam else [values])]

    def instance(self, slot: Slot, values: tuple[Expr, ...]) -> Sequence:
        body = clone(slot.unit.body, self.draft.private_id(), self.draft)
        # No value names an old variable, so one can be replaced after the other.
        for loop, value in zip(slot.unit.loops, values, strict=True):
            body = with_counter(body, loop.var, simplify(value), self.draft)
        return body

    def loop(self, node: islpy.AstNode, seen: list[Slot]) -> list[Statement]:
        iterator, draft = node.for_get_iterator().get_id().get_name(), self.draft
        start, time, own = simplify(self.expression(node.for_get_init())), int(iterator[1:]), list[Slot]()
        if node.for_is_degenerate():
            self.values[iterator] = start
            return self.statements(node.for_get_body(), seen)
        var = draft.declare(draft.numbered_name(self.name(node.for_get_body(), time)), DType.int64)
        self.values[iterator] = Ref(var)
        test = self.expression(node.for_get_cond())
        assert isinstance(test, Op) and test.op in ("lt", "le") and test.args[0] == Ref(var)
        stop, step = (poly(test.args[1]) + (test.op == "le")).expr(), self.expression(node.for_get_inc())
        loop_id, body_id = draft.loop_ids()
        body = flatten(Sequence(tuple(self.statements(node.for_get_body(), own)), id=body_id))
        seen += own
        loop = Loop(var, start, stop, body, step, id=loop_id, source=own[0].unit.loops[-1].source)
        is_jam = kind_of(node.for_get_body().get_type()) == "user" and own[0].jam is not None
        return self.classified(loop, time, own, is_jam)

    def classified(self, loop: Loop, time: int, own: list[Slot], is_jam: bool) -> list[Statement]:
        """A map or a reduction where the dependences among the slots that it runs allow that."""
        # Outside its jam, a slot of whole boxes depends on others as the slot that it was cut from does.
        known = {slot if slot.jam and time >= slot.jam.first else slot.origin for slot in own}
        among = [each for each in self.dependences if each.source in known and each.sink in known]
        if time in self.table.phases or any(each.time == time and not each.commutes for each in among):
            return [loop]
        reductions = tuple(dict.fromkeys(each.container for each in among if each.time == time))
        loop = replace(
            loop, kind="reduce" if reductions else "map", reductions=reductions, schedule="auto", proven=True
        )
        if is_jam and all(each.commutes for each in among if each.time >= time):
            return in_registers(loop, own[0].unit.body, self.draft)
        return [loop]

    def name(self, body: islpy.AstNode, time: int) -> str:
        """After what the time stands for in the deepest unit below."""
        text = body.to_C_str()
        slot = max((slot for name, slot in self.slots.items() if f"{name}(" in text), key=lambda s: len(s.unit.loops))
        at = slot.jam.loop if slot.jam and time == slot.jam.first else time
        meaning = self.table.expressions[slot.unit][at]
        used = [variable_of(frame.atom) for frame in slot.unit.frames if frame.atom in names(meaning)]
        return "wave" if _tiles(meaning) > 1 else (used[-1] if used else "part") + "_tile" * _tiles(meaning)


def _unrolled(slot: Slot, times: tuple[Expr, ...], parameters: dict[str, Expr]) -> list[tuple[Expr, ...]]:
    """The unit's counters for each point of the box."""
    assert slot.jam
    inverse = slot.times.reverse().affine_hull().to_map()
    functions = inverse.as_pw_multi_aff() if inverse.is_single_valued() else None
    counters = [functions.get_at(at).get_pieces()[0][1] for at in range(len(slot.unit.loops))] if functions else []
    if not counters or any(each.dim(dim_type.div) or not each.get_denominator_val().is_one() for each in counters):
        raise Refused(f"the variables of {slot.unit.key} are no whole multiples of its times, so it cannot be jammed")

    def value(counter: islpy.Aff, point: tuple[int, ...]) -> Expr:
        assert slot.jam
        at = (*times[: slot.jam.first + 1], *map(const, point), *times[slot.jam.loop + 1 :])
        total = poly(counter.get_constant_val().to_python())
        for dim, time in enumerate(at):
            total += poly(time) * counter.get_coefficient_val(dim_type.in_, dim).to_python()
        for dim in range(counter.dim(dim_type.param)):
            factor = counter.get_coefficient_val(dim_type.param, dim).to_python()
            total += poly(parameters[counter.get_dim_name(dim_type.param, dim) or ""]) * factor
        return total.expr()

    return [tuple(value(counter, point) for counter in counters) for point in product(*slot.jam.box)]
