from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import partial, reduce
from typing import NamedTuple, Self

from sdfgtool.analysis.simd.selections import TURNED, selections
from sdfgtool.errors import Refused
from sdfgtool.ir.algebra import Poly, may_fail, poly, product
from sdfgtool.ir.devices import runs_on_gpu
from sdfgtool.ir.draft import Draft
from sdfgtool.ir.dtypes import DType
from sdfgtool.ir.expr import ONE, TRUE, Expr, Op, Ref, const, names, op, operands_of, substitute
from sdfgtool.ir.nodes import Effect, If, Jump, Loop, Sequence, Statement, Tasklet
from sdfgtool.ir.rewriting import clone, widened, with_counter
from sdfgtool.ir.tree import every, expressions, flatten, mentioned, owned_by, path_to, splice, walk, written
from sdfgtool.ir.typecheck import converted, type_of
from sdfgtool.transforms.loops.perfect_nests import perfect_chain
from sdfgtool.transforms.step import Context, Outcome, Step

_BEYOND = (1 << 63) - 1


class _Search(NamedTuple):
    """The `branch` is taken where `value` stands in `order` to `best`, which `comparison` says."""

    branch: If
    comparison: Expr
    order: str
    value: Expr
    best: Expr


@dataclass(frozen=True)
class SplitSearch(Step):
    """Turns a search for the best value and its place into two reductions, which can have threads.

    The nest is perfect, and ends in `if x > best: best = x; place = i`, or in `if A[i] > A[place]: place = i`. The
    first reduction finds the best value, and the second the iteration that wins with it, which then runs alone.
    """

    loop: Loop

    RESULTS = {"value": "the reduction to the best value", "place": "the reduction to its iteration"}

    def apply(self, context: Context) -> Outcome:
        chain, draft = perfect_chain(self.loop), Draft(context.program)
        search, body = _search_in(chain, context), flatten(chain[-1].body)
        dtype, is_last = type_of(search.best, draft.containers), search.order in ("ge", "le")
        best, place = Ref(draft.declare("best_value", dtype)), Ref(draft.declare("best_place", DType.int64))
        lengths = [poly(loop.stop) - loop.start for loop in chain]
        strides = [product(lengths[at + 1 :]) for at in range(len(chain))]
        number = sum(
            ((poly(Ref(each.var)) - each.start) * step for each, step in zip(chain, strides, strict=True)), poly(0)
        )

        def reduction(target: Ref, fold: str, term: Expr, comparison: Expr) -> Loop:
            tests = [comparison if each == search.comparison else each for each in _tests(search.branch)]
            update: Statement = draft.assignment(target, op(fold, target, term))
            if tests := [each for each in tests if each != TRUE]:
                update = If((reduce(partial(op, "and"), tests),), (draft.sequence([update]),), id=draft.private_id())
            nest = replace(body, children=(*body.children[:-1], update))
            for loop in reversed(chain):
                nest = draft.sequence(
                    [replace(loop, body=nest, kind="reduce", schedule="auto", reductions=(target.name,), lanes=0)]
                )
            (made,) = clone(nest, draft.private_id(), draft).children
            assert isinstance(made, Loop)
            return made

        value, nowhere = (
            converted(search.value, dtype, draft.containers),
            const(-1 if is_last else _BEYOND, DType.int64),
        )
        values = reduction(best, "max" if search.order in ("gt", "ge") else "min", value, TRUE)
        places = reduction(
            place, "max" if is_last else "min", widened(number.expr(), draft.containers), op("eq", value, best)
        )
        for loop, length, stride in zip(chain, lengths, strides, strict=True):
            body = with_counter(
                body, loop.var, _counter(place, stride, None if loop is chain[0] else length, loop), draft
            )
        winner = If((op("ne", place, nowhere),), (body,), id=draft.private_id())
        parts = draft.sequence(
            [draft.assignment(best, search.best), draft.assignment(place, nowhere), values, places, winner]
        )
        tests = (op("lt", *(widened(end, draft.containers) for end in (each.start, each.stop))) for each in chain)
        whole = If((reduce(partial(op, "and"), tests),), (parts,), id=draft.child_id())
        program = draft.finish(splice(context.program.body, self.loop.id, [whole]))
        return Outcome(Context(program), {"value": values.id, "place": places.id})

    @classmethod
    def candidates(cls, context: Context) -> Iterable[Self]:
        ends = (
            (loop, flatten(perfect_chain(loop)[-1].body).children[-1:]) for loop in every(Loop, context.program.body)
        )
        return [cls(loop) for loop, last in ends if loop.kind == "for" and last and isinstance(last[0], If)]


def _counter(place: Ref, stride: Poly, length: Poly | None, loop: Loop) -> Expr:
    count = place if stride.constant == 1 else op("floordiv", place, stride.expr())
    return (poly(count if length is None else op("mod", count, length.expr())) + loop.start).expr()


def _tests(branch: If) -> list[Expr]:
    return operands_of("and", branch.conditions[0])


def _search_in(chain: list[Loop], context: Context) -> _Search:
    nest, inner, containers = chain[0], chain[-1], context.program.containers
    if any(
        isinstance(each, Loop) and runs_on_gpu(each) for each in (*path_to(context.program.body, nest.id), *walk(nest))
    ):
        raise Refused("it is on the GPU")
    ranges = [expr for loop in chain for expr in expressions(loop)]
    if any(loop.step != ONE for loop in chain) or names(*ranges) & written(nest) or any(map(may_fail, ranges)):
        raise Refused("its ranges must have the step 1, and be known before it starts")
    if any(isinstance(each, Effect | Jump) for each in walk(nest)):
        raise Refused("it jumps, or acts outside the program")
    private = (context.liveness.private_to(inner) - context.liveness.after[nest.id]) | owned_by(inner)
    *before, branch = flatten(inner.body).children or (None,)
    found = (each for each in selections(nest, private, containers) if each.branch is branch)
    if selection := next(found, None):
        comparison = selection.comparison
        assert isinstance(comparison, Op)
        (value,) = (each for each in comparison.args if each != selection.record.target)
        search = _Search(selection.branch, comparison, selection.order, value, selection.record.target)
    elif isinstance(branch, If) and len(chain) == 1 and not before and (by_place := _by_place(branch, nest, context)):
        search = by_place
    else:
        raise Refused("its body does not end in a test that keeps a best value, or the place of one")
    prelude = Sequence(tuple(before), id=0)
    if shared := (written(prelude) - private) | (mentioned(prelude) & written(search.branch)):
        raise Refused(f"its iterations also share {min(shared)}")
    if live := {loop.var for loop in chain} & context.liveness.after[nest.id]:
        raise Refused(f"{min(live)} is used after it")
    if may_fail(search.best) and _tests(search.branch)[0] != search.comparison:
        raise Refused("the best value is an element, which it reads only under a condition")
    return search


def _by_place(branch: If, loop: Loop, context: Context) -> _Search | None:
    """The best value is not kept, but read again at the best place."""
    statements, test, containers = list(walk(branch.bodies[0])), branch.conditions[0], context.program.containers
    tasklets = [each for each in statements if isinstance(each, Tasklet)]
    if len(branch.bodies) > 1 or len(tasklets) != 1 or any(isinstance(each, If | Loop) for each in statements):
        return None
    (record,), counter = tasklets, Ref(loop.var)
    if not record.target.is_scalar or containers[record.target.name].dtype is not containers[loop.var].dtype:
        return None
    if (
        record.value != counter
        or written(branch) != {record.target.name}
        or not isinstance(test, Op)
        or test.op not in TURNED
    ):
        return None
    for (value, best), order in ((test.args, test.op), (test.args[::-1], TURNED[test.op])):
        if record.target.name not in names(value) and substitute(value, {loop.var: record.target}) == best:
            return _Search(branch, test, order, value, best)
    return None
