from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from itertools import chain, count
from typing import Annotated, Self

from sdfgtool.ir.algebra import Poly, maximum, minimum, poly
from sdfgtool.ir.draft import Draft
from sdfgtool.ir.dtypes import DType
from sdfgtool.ir.expr import ZERO, Expr, Ref, const, op, substitute, without_ids
from sdfgtool.ir.nodes import Block, If, Jump, Loop, Sequence, Statement, Tasklet
from sdfgtool.ir.rewriting import widened, with_counter
from sdfgtool.ir.tree import escaping_jumps, every, flatten, rewrite, splice
from sdfgtool.ir.typecheck import type_of
from sdfgtool.transforms.graph.start_values import with_start_values
from sdfgtool.transforms.loops.legality import require_size
from sdfgtool.transforms.loops.siblings import one_by_one
from sdfgtool.transforms.loops.sites import copy_of
from sdfgtool.transforms.loops.tiling import tile_end, tile_loop
from sdfgtool.transforms.loops.trailing_update import TrailingUpdate, trailing_update, update_nests
from sdfgtool.transforms.step import Context, Outcome, Step


@dataclass(frozen=True)
class DelayUpdate(Step):
    """Collects the updates of a trailing matrix over `size` steps of an elimination, and applies them as one product.

    The update is `A[i, j] = f(A[i, j], x, y)`, where x does not depend on j, nor y on i. Each step stores its x and y,
    and updates only the rows and columns that the coming steps of its block work on. A statement that picks a row at
    run time, such as the swap with a pivot, first brings that row up to date. Each element gets its updates in order.
    """

    loop: Loop
    update: Loop
    size: Annotated[int, "the steps in a block"] = 32

    RESULTS = {"blocks": "the loop over blocks", "product": "the nest that applies the updates of a block"}

    def apply(self, context: Context) -> Outcome:
        require_size("size", self.size)
        draft = Draft(context.program)
        statements = one_by_one(self.loop.body, draft)
        delay = _Delay(self.loop, trailing_update(self.loop, statements, self.update, context), self.size, draft)
        whole, product = delay.blocked(statements)
        early = [*(each.expr() for each in (*delay.cuts, *delay.ends)), *chain(*delay.update.picks.values())]
        body = splice(context.program.body, self.loop.id, [whole])
        program = draft.finish(with_start_values(body, early, context, draft))
        return Outcome(Context(program), {"blocks": delay.blocks.id, "product": product.id})

    @classmethod
    def candidates(cls, context: Context) -> Iterable[Self]:
        return [cls(loop, nest) for loop in every(Loop, context.program.body) for nest in update_nests(loop)]


class _Delay:
    """Axis 0 is that of the update's outer loop, and 1 that of its inner one. A line lies across the `picked` axis.

    The delayed part starts at the `cuts`. `applied` tells for each line how many of the block's steps it has had.
    """

    def __init__(self, loop: Loop, update: TrailingUpdate, size: int, draft: Draft) -> None:
        self.loop, self.update, self.draft, self.picked = loop, update, draft, update.picked_axis
        self.blocks = tile_loop(loop, size, draft)
        self.step = poly(Ref(loop.var)) - Ref(self.blocks.var)
        self.steps = poly(tile_end(loop, self.blocks)) - Ref(self.blocks.var)
        self.size, self.exit = size, next(iter(escaping_jumps(loop.body)), None)
        if self.exit:  # It may cut a block short, as where a matrix turns out to be singular.
            self.steps_taken = self.counter("steps_taken")
            self.steps = poly(minimum(self.steps, self.steps_taken))
        self.cuts = self.starts_at(poly(Ref(self.blocks.var)) + size)
        self.ends = [poly(each.stop) for each in update.loops]
        longest = [maximum(end - cut, 0) for end, cut in zip(self.ends, self.starts_at(poly(loop.start)), strict=True)]
        self.owned: list[str] = []
        self.stores = {
            operand: self.array("operands", type_of(operand, draft.containers), const(size), longest[axis])
            for operand, axis in update.operands.items()
        }
        self.picks = sum(map(len, update.picks.values()))
        if self.picks:
            self.lines = self.array("picked", DType.int64, const(size * self.picks))
            self.applied = self.array("applied", DType.int64, longest[self.picked])
            dtype = draft.containers[update.tasklet.target.name].dtype
            self.kept = self.array("kept", dtype, const(size * self.picks), longest[1 - self.picked])

    def starts_at(self, step: Poly) -> list[Poly]:
        return [poly(substitute(each.start, {self.loop.var: step.expr()})) for each in self.update.loops]

    def array(self, meaning: str, dtype: DType, *shape: Expr) -> str:
        name = self.draft.numbered_name(f"{self.update.tasklet.target.name}_{meaning}")
        self.owned.append(self.draft.declare(name, dtype, shape))
        return name

    def blocked(self, statements: list[Statement]) -> tuple[Sequence, Loop]:
        body, noted, numbers = list[Statement](), self.step, count()
        for statement in statements:
            for line in self.update.picks.get(statement.id, ()):
                body += self.picking(line, next(numbers), noted)
            is_update = statement.id == self.update.loops[0].id
            body += self.eager_part() if is_update else self.ending_the_block(statement, noted)
            noted += is_update
        inner = replace(flatten(self.loop.body), children=tuple(body))
        steps = replace(self.loop, start=Ref(self.blocks.var), stop=tile_end(self.loop, self.blocks), body=inner)
        product = self.over(0, lambda row: [self.over_steps(0, self.steps, lambda step: [self.along(0, row, step)])])
        block = self.around(steps, product)
        blocks = replace(self.blocks, body=replace(self.blocks.body, children=tuple(block)))
        return replace(self.draft.sequence([blocks]), locals=tuple(self.owned)), product

    def around(self, steps: Loop, product: Loop) -> list[Statement]:
        draft, before, finish = self.draft, list[Statement](), list[Statement]([product])
        if self.picks:
            no_line = widened((self.cuts[self.picked] - 1).expr(), draft.containers)
            before.append(self.over(self.picked, lambda line: [draft.assignment(self.applied_to(line), ZERO)]))
            before.append(self.over_slots(lambda slot: [draft.assignment(Ref(self.lines, (slot,)), no_line)]))
            finish = [self.picked_lines(self.put_aside), product, self.picked_lines(self.put_back)]
        block = [*before, steps, self.when(self.has_delayed_part(), finish)]
        if not self.exit:
            return block
        leaving = self.when(op("le", self.steps_taken, const(self.size)), [replace(self.exit, id=draft.private_id())])
        return [draft.assignment(self.steps_taken, const(self.size + 1)), *block, leaving]

    def ending_the_block(self, statement: Statement, steps: Poly) -> list[Statement]:
        draft, jumps = self.draft, {jump.id for jump in escaping_jumps(statement)}

        def visit(node: Statement) -> list[Statement]:
            if node.id not in jumps:
                return [node]
            return [
                draft.assignment(self.steps_taken, widened(steps.expr(), draft.containers)),
                Jump("break", id=node.id),
            ]

        return list(rewrite(draft.sequence([statement]), visit).children) if jumps else [statement]

    def eager_part(self) -> list[Statement]:
        outer, inner = self.update.loops
        first = replace(copy_of(outer, self.draft), stop=minimum(outer.stop, self.cuts[0]))
        noting = self.when(op("lt", self.cuts[1].expr(), inner.stop), self.noting(0, Ref(outer.var)))
        shortened = replace(inner, stop=minimum(inner.stop, self.cuts[1]))
        second = replace(outer, start=self.cuts[0].expr(), body=splice(outer.body, inner.id, [noting, shortened]))
        columns = self.over(1, lambda column: self.noting(1, column))
        return [self.when(self.has_delayed_part(), [columns]), first, second]

    def noting(self, axis: int, position: Ref) -> list[Statement]:
        draft, var = self.draft, self.update.loops[axis].var
        operands = (each for each, own in self.update.operands.items() if own == axis)
        notes = (draft.assignment(self.stored(each, self.step, Ref(var)), without_ids(each)) for each in operands)
        return list(with_counter(draft.sequence(notes), var, position, draft).children)

    def stored(self, operand: Expr, step: Poly | Expr, position: Expr) -> Ref:
        offset = poly(position) - self.cuts[self.update.operands[operand]]
        return Ref(self.stores[operand], (poly(step).expr(), offset.expr()))

    def along(self, axis: int, line: Expr, step: Expr) -> Loop:
        """One step's update of what lies at this position on the axis."""

        def updating(across: Ref) -> list[Statement]:
            point = (across, line) if axis else (line, across)
            values = {each: self.stored(each, step, point[own]) for each, own in self.update.operands.items()}
            target = self.update.element(point)
            value = self.update.value(values | {self.update.tasklet.target: target})
            tasklet = Tasklet(target, value, id=self.draft.private_id(), source=self.update.tasklet.source)
            return [Block((tasklet,), id=self.draft.private_id())]

        return self.over(1 - axis, updating)

    def picking(self, line: Expr, number: int, steps: Poly) -> list[Statement]:
        slot = Ref(self.lines, ((self.step * self.picks + number).expr(),))
        noting = self.draft.assignment(slot, widened(line, self.draft.containers))
        return [noting, self.when(self.has_delayed_part(), [self.if_delayed(line, self.catching_up(line, steps))])]

    def if_delayed(self, line: Expr, body: list[Statement]) -> If:
        cut, end = self.cuts[self.picked].expr(), self.ends[self.picked].expr()
        return self.when(op("and", op("le", cut, line), op("lt", line, end)), body)

    def catching_up(self, line: Expr, steps: Poly) -> list[Statement]:
        draft, first = self.draft, self.counter("first")
        updates = self.over_steps(first, steps, lambda step: [self.along(self.picked, line, step)])
        done = draft.assignment(self.applied_to(line), widened(steps.expr(), draft.containers))
        return [draft.assignment(first, self.applied_to(line)), updates, done]

    def applied_to(self, line: Expr) -> Ref:
        return Ref(self.applied, ((poly(line) - self.cuts[self.picked]).expr(),))

    def picked_lines(self, action: Callable[[Ref, Ref], list[Statement]]) -> Loop:
        """The product runs over them too, which keeps it dense. So they are finished before it, and restored after."""

        def visit(slot: Ref) -> list[Statement]:
            line = self.counter("line")
            return [self.draft.assignment(line, Ref(self.lines, (slot,))), self.if_delayed(line, action(line, slot))]

        return self.over_slots(visit)

    def over_slots(self, body: Callable[[Ref], list[Statement]]) -> Loop:
        return self.new_loop("pick", poly(0), poly(self.size * self.picks), body)

    def put_aside(self, line: Ref, slot: Ref) -> list[Statement]:
        return [*self.catching_up(line, self.steps), self.copying(line, slot, direction=1)]

    def put_back(self, line: Ref, slot: Ref) -> list[Statement]:
        return [self.copying(line, slot, direction=-1)]

    def copying(self, line: Ref, slot: Ref, direction: int) -> Loop:
        def copy(across: Ref) -> list[Statement]:
            kept = Ref(self.kept, (slot, (poly(across) - self.cuts[1 - self.picked]).expr()))
            target, source = (kept, self.update.element((across, line) if self.picked else (line, across)))[::direction]
            return [self.draft.assignment(target, source)]

        return self.over(1 - self.picked, copy)

    def has_delayed_part(self) -> Expr:
        rows, columns = (op("lt", cut.expr(), end.expr()) for cut, end in zip(self.cuts, self.ends, strict=True))
        return rows if rows == columns else op("and", rows, columns)

    def when(self, condition: Expr, body: list[Statement]) -> If:
        draft = self.draft
        return If((widened(condition, draft.containers),), (draft.sequence(body),), id=draft.private_id())

    def counter(self, meaning: str) -> Ref:
        return Ref(self.draft.declare(self.draft.numbered_name(meaning), DType.int64))

    def over(self, axis: int, body: Callable[[Ref], list[Statement]]) -> Loop:
        loop = self.new_loop(self.update.loops[axis].var, self.cuts[axis], self.ends[axis], body)
        return replace(loop, kind="map", schedule="auto")

    def over_steps(self, first: Expr | int, end: Poly, body: Callable[[Ref], list[Statement]]) -> Loop:
        return self.new_loop(self.loop.var, poly(first), end, body)

    def new_loop(self, meaning: str, start: Poly, stop: Poly, body: Callable[[Ref], list[Statement]]) -> Loop:
        var, (loop_id, body_id) = self.counter(meaning), self.draft.loop_ids()
        inside = Sequence(tuple(body(var)), id=body_id)
        return Loop(var.name, start.expr(), stop.expr(), inside, id=loop_id, source=self.update.tasklet.source)
