from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import partial, reduce
from itertools import pairwise
from typing import Annotated, Self

from sdfgtool.analysis.extremes import alternatives
from sdfgtool.errors import Refused
from sdfgtool.ir.algebra import direction, floor_div, may_fail, poly, trip_count
from sdfgtool.ir.devices import outer_arrays, runs_on_gpu
from sdfgtool.ir.draft import Draft
from sdfgtool.ir.dtypes import DType
from sdfgtool.ir.expr import (
    ZERO,
    Expr,
    Op,
    Ref,
    const,
    integer,
    map_parts,
    names,
    negate,
    op,
    parts,
    refs,
    subexpressions,
)
from sdfgtool.ir.nodes import Block, If, Loop, Node, Tasklet, While
from sdfgtool.ir.rewriting import widened, with_counter
from sdfgtool.ir.spelling import spell
from sdfgtool.ir.tree import describe, escaping_jumps, expressions, map_expressions, path_to, splice, walk, written
from sdfgtool.transforms.gpu.legality import loops_in_kernels, shared_buffer, thread_grid
from sdfgtool.transforms.step import AccessNode, Context, Outcome, Step

_NO_OFFSET = Ref("start")


@dataclass(frozen=True)
class KernelLocalStorage(Step):
    """Stages what a loop in a kernel reads of an array in shared memory, for the threads that all read the same.

    They load it together, between two barriers, however long the tile is. The loop needs a constant bound on its
    length, which tiling gives it, and the subscripts must leave out one of the kernel's thread dimensions.
    """

    loop: Loop
    access: AccessNode
    offset: Annotated[Expr, "the loop's start, which docc records; it is only checked"] = _NO_OFFSET

    RESULTS = {"loop": "the loop itself"}

    def apply(self, context: Context) -> Outcome:
        loop, program, draft = self.loop, context.program, Draft(context.program)
        if runs_on_gpu(loop):
            raise Refused("it is a GPU map")
        if len(thread_grid(loop, program).loops) < 2:
            raise Refused("it lies under only one GPU map, so no thread dimension can be free")
        if poly(self.offset) not in (poly(_NO_OFFSET), poly(loop.start)):
            raise Refused(f"offset is {spell(self.offset)}, but the loop starts at {spell(loop.start)}")
        length, (reader, element) = _longest(loop), self.only_read(context)
        array = program.containers[element.name]
        name = draft.declare(f"__daisy_shared_{array.name}", array.dtype, (const(length),))
        draft.containers[name] = replace(draft.containers[name], storage="gpu_shared")
        fill = _fill(name, element, _conditions(reader, element, loop, draft), loop, draft)
        position = floor_div((poly(Ref(loop.var)) - loop.start) * direction(loop.step), abs(integer(loop.step) or 1))

        def redirect(expr: Expr) -> Expr:
            is_staged = isinstance(expr, Ref) and expr == element
            return (
                replace(expr, name=name, index=(position.expr(),), view=None)
                if is_staged and isinstance(expr, Ref)
                else map_parts(expr, redirect)
            )

        staged = replace(loop, body=map_expressions(loop.body, redirect))
        result = draft.finish(splice(program.body, loop.id, [fill, staged], (name,)))
        if problem := shared_buffer(name, loop, result).why_alone:
            raise Refused(problem)
        return Outcome(Context(result), {"loop": loop.id})

    def only_read(self, context: Context) -> tuple[Node, Ref]:
        loop, name = self.loop, self.access.container
        reads = [
            (node, ref)
            for node in walk(loop.body)
            for expr in expressions(node)
            for ref in refs(expr)
            if ref.name == name
        ]
        if context.program.containers[name].storage == "gpu_shared":
            raise Refused(f"{name} is staged already")
        if name in written(loop):
            raise Refused(f"it writes {name}")
        if not reads or not reads[0][1].index:
            raise Refused(f"it reads no element of {name}")
        if len({ref for _, ref in reads}) > 1:
            raise Refused(
                f"it reads {name} in more than one place; InLocalStorage with NV_Shared stages a tile with a halo"
            )
        reader, element = reads[0]
        subscripts = [part for index in parts(element) for part in subexpressions(index)]
        if element.slices or not isinstance(reader, Tasklet):
            raise Refused(f"{describe(reader)} reads {spell(element)}, and is no tasklet")
        if any(
            may_fail(part) or (isinstance(part, Op) and part.op not in ("add", "sub", "mul", "neg"))
            for part in subscripts
        ):
            raise Refused(f"the subscripts of {spell(element)} are not polynomial")
        if changing := names(*parts(element)) & written(loop.body):
            raise Refused(f"{spell(element)} uses {min(changing)}, which the loop writes")
        if loop.var not in names(element):
            raise Refused(f"{spell(element)} does not move with the loop")
        return reader, element

    @classmethod
    def candidates(cls, context: Context) -> Iterable[Self]:
        loops, containers = loops_in_kernels(context.program), context.program.containers
        return [cls(loop, AccessNode(name), loop.start) for loop in loops for name in outer_arrays(loop, containers)]


def _longest(loop: Loop) -> int:
    lengths = [each.constant for each in alternatives((poly(loop.stop) - loop.start) * direction(loop.step), "min")]
    if not (step := abs(integer(loop.step) or 0)) or not (known := [each for each in lengths if each is not None]):
        raise Refused("its length has no constant bound; tile it first")
    return max(-(-min(known) // step), 1)


def _conditions(reader: Node, element: Ref, loop: Loop, draft: Draft) -> list[Expr]:
    """When an iteration reads the element. At other times it may not exist."""
    path, tests = path_to(loop.body, reader.id), list[Expr]()
    for outer, inner in pairwise(path):
        if isinstance(outer, If):
            branch = [body.id for body in outer.bodies].index(inner.id)
            tests += [*map(negate, outer.conditions[:branch]), outer.conditions[branch]]
        elif isinstance(outer, Loop):
            tests.append(
                widened(op("gt", trip_count(outer.start, outer.stop, outer.step).expr(), ZERO), draft.containers)
            )
        if isinstance(outer, While) or escaping_jumps(outer):
            raise Refused(f"a jump or a while loop decides whether {spell(element)} is read")
    if not any(_surely_reads(expr, element) for expr in expressions(reader)):
        raise Refused(f"{spell(element)} is read only if a choice within the tasklet needs it")
    for test in tests:
        if may_fail(test) or not written(loop.body).isdisjoint(names(test)):
            raise Refused(f"{spell(element)} is read only if {spell(test)}, which is not known before the loop")
    return tests


def _surely_reads(expr: Expr, element: Ref) -> bool:
    is_choice = isinstance(expr, Op) and expr.op in ("select", "and", "or")
    return expr == element or any(_surely_reads(part, element) for part in parts(expr)[: 1 if is_choice else None])


def _fill(name: str, element: Ref, tests: list[Expr], loop: Loop, draft: Draft) -> Loop:
    """It takes the ids of docc's dissolved sequence, barrier, guard, copy block and barrier."""
    draft.last_id += 13 + 5 * draft.base.transitions
    counter = Ref(draft.declare(draft.numbered_name(f"{loop.var}_load"), DType.int64))
    copy = Tasklet(
        Ref(name, (counter,)), Ref(element.name, element.index, element.view), id=draft.private_id(), source=loop.source
    )
    body = draft.sequence([Block((copy,), id=draft.private_id())])
    if tests:
        body = draft.sequence([If((reduce(partial(op, "and"), tests),), (body,), id=draft.private_id())])
    body = with_counter(body, loop.var, (poly(loop.start) + poly(counter) * loop.step).expr(), draft)
    stop = trip_count(loop.start, loop.stop, loop.step).expr()
    return Loop(counter.name, ZERO, stop, body, kind="map", id=draft.private_id(), source=loop.source)
