"""Decides what runs where. As on the CPU, a schedule is a wish that is granted only where analysis allows it.

Afterwards a kernel's grid has the schedule `gpu_device`, the loops that a block's threads share have `gpu_block`, and
all other loops are sequential. The tasklets by which the former reduce are `Update`s.
"""

from __future__ import annotations

import warnings
from collections import defaultdict
from dataclasses import replace
from itertools import groupby

from sdfgtool.analysis.kernels import cooperates, grid_loops, is_rectangular, unfit_for_device
from sdfgtool.analysis.liveness import Liveness
from sdfgtool.analysis.updates import update_op
from sdfgtool.backends.lowering.independence import Independence
from sdfgtool.errors import Unsupported
from sdfgtool.ir.devices import host_arrays, is_on_device, kernels_in, outer_arrays, runs_on_gpu
from sdfgtool.ir.dtypes import DType
from sdfgtool.ir.expr import ONE, ZERO, names, parts
from sdfgtool.ir.lowered import Lowered, Lowering, Update
from sdfgtool.ir.merging import changing_sizes
from sdfgtool.ir.nodes import (
    Block,
    Effect,
    Loop,
    Node,
    Operation,
    Schedule,
    Sequence,
    Statement,
    Tasklet,
    While,
)
from sdfgtool.ir.tree import (
    describe,
    escaping_jumps,
    every,
    flatten,
    map_bodies,
    map_operations,
    only_inner_loop,
    owned_by,
    rewrite,
    walk,
    with_children,
    written,
)


def place(program: Lowered) -> Lowered:
    placer = _Placer(program)
    body = placer.host(program.body)
    updates: dict[int, dict[str, str]] = defaultdict(dict)
    for loop in filter(runs_on_gpu, every(Loop, body)):
        for tasklet, fold in placer.reductions.get(loop.id, {}).items():
            updates[tasklet][loop.var] = fold

    def marked(node: Operation) -> Operation:
        if not isinstance(node, Tasklet) or not (folds := updates.get(node.id)):
            return node
        return Update(node.target, node.value, min(folds.values()), tuple(folds), id=node.id, source=node.source)

    return placer.draft.finish(map_operations(body, marked))


class _Placer:
    def __init__(self, program: Lowered) -> None:
        self.draft, self.containers, self.liveness = Lowering(program), program.containers, Liveness(program)
        self.independence, self.sizes = Independence(program, self.liveness), changing_sizes(program)
        self.reductions: dict[int, dict[int, str]] = {}
        self.obstacles: dict[int, str | None] = {}
        for kernel in kernels_in(program.body):
            if problem := unfit_for_device(kernel, self.containers):
                raise Unsupported(f"{describe(kernel)} on the GPU: {problem}")
            if cooperates(kernel):
                self.trust(kernel)

    def trust(self, kernel: Loop) -> None:
        """Code that knows its threads cannot be analysed, nor run in any other way than it was scheduled."""
        for loop in filter(runs_on_gpu, every(Loop, kernel)):
            updates = (each for each in every(Tasklet, loop) if each.target.name in loop.reductions)
            self.reductions[loop.id] = {each.id: name for each in updates if (name := update_op(each, self.containers))}
            self.obstacles[loop.id] = None

    def is_concurrent(self, loop: Loop) -> bool:
        if loop.id not in self.obstacles:
            found = self.independence.concurrency(loop)
            obstacle = found.obstacle
            for reduction in found.reductions:
                if self.containers[reduction.container].dtype.is_complex and reduction.op != "add":
                    obstacle = f"it multiplies complex numbers into {reduction.container}"
                if (dtype := self.containers[reduction.container].dtype).is_narrow_float:
                    obstacle = f"it reduces into {reduction.container}, and {dtype} is too coarse for another order"
            if obstacle and runs_on_gpu(loop):
                warnings.warn(
                    f"{describe(loop)} runs in order, though it is scheduled for the GPU: {obstacle}", stacklevel=1
                )
            self.obstacles[loop.id] = obstacle
            self.reductions[loop.id] = {
                each.id: reduction.op for reduction in found.reductions for each in reduction.tasklets
            }
        return not self.obstacles[loop.id]

    def uses_device(self, node: Node) -> bool:
        return any(is_on_device(self.containers[name]) for name in outer_arrays(node, self.containers))

    def is_kernel(self, node: Node) -> bool:
        """A map without a place of its own runs where its arrays are."""
        if not isinstance(node, Loop) or node.schedule == "sequential":
            return False
        if not runs_on_gpu(node) and (kernels_in(node) or not self.uses_device(node) or not self.is_plain(node)):
            return False
        return self.is_concurrent(node) and not unfit_for_device(node, self.containers)

    def is_plain(self, node: Node) -> bool:
        return not any(isinstance(each, Effect | Operation) and not isinstance(each, Tasklet) for each in walk(node))

    def host(self, sequence: Sequence) -> Sequence:
        pieces = [piece for child in sequence.children for piece in self.split(child)]
        statements: list[Statement] = []
        for fits, group in groupby(pieces, self.fits_one_thread):
            run = list(group)
            statements += self.on_one_thread(run) if fits else map(self.host_statement, run)
        return with_children(sequence, statements)

    def split(self, statement: Statement) -> list[Statement]:
        if not isinstance(statement, Block) or not self.uses_device(statement):
            return [statement]
        return [Block((operation,), id=self.draft.private_id()) for operation in statement.operations]

    def host_statement(self, statement: Statement) -> Statement:
        if isinstance(statement, Loop):
            if self.is_kernel(statement):
                return self.kernel(statement)
            statement = replace(statement, schedule="sequential")
        return self.host(statement) if isinstance(statement, Sequence) else map_bodies(statement, self.host)

    def fits_one_thread(self, statement: Statement) -> bool:
        if escaping_jumps(statement) or any(map(self.is_kernel, walk(statement))):
            return False
        if isinstance(statement, Loop) and runs_on_gpu(statement):
            return True
        return (
            self.is_plain(statement)
            and not host_arrays(statement, self.containers)
            and not self.sizes & written(statement)
        )

    def on_one_thread(self, run: list[Statement]) -> list[Statement]:
        """Sequential work on the device's arrays stays there, so that the host need not wait. A mere read does not."""

        def belongs(statement: Statement) -> bool:
            repeats = any(isinstance(node, Loop | While) for node in walk(statement))
            writes = any(is_on_device(self.containers[name]) for name in written(statement) - owned_by(statement))
            return bool(kernels_in(statement)) or writes or (repeats and self.uses_device(statement))

        if not (places := [at for at, statement in enumerate(run) if belongs(statement)]):
            return [self.in_order(statement) for statement in run]
        first = min(at for at, statement in enumerate(run) if at in places or self.uses_device(statement))
        run, last, draft = list(map(self.in_order, run)), places[-1] + 1, self.draft
        var, body = draft.declare(draft.numbered_name("once"), DType.int64), draft.sequence(run[first:last])
        kernel = Loop(var, ZERO, ONE, body, kind="map", schedule="gpu_device", id=draft.private_id())
        return [*run[:first], kernel, *run[last:]]

    def in_order(self, statement: Statement) -> Statement:
        (result,) = _sequential(self.draft.sequence([statement])).children
        return result

    def kernel(self, first: Loop) -> Loop:
        chain = [first]
        while (inner := only_inner_loop(chain[-1])) and self.continues_grid(inner, first):
            chain.append(inner)
        chain = chain[: len(grid_loops(_nested(chain, "gpu_device", chain[-1].body)))]
        body = chain[-1].body
        is_cut_short = (inner := only_inner_loop(chain[-1])) is not None and inner.schedule == "gpu_device"
        has_teams = bool(kernels_in(body)) and not is_cut_short
        return _nested(chain, "gpu_device", self.teams(body) if has_teams else _sequential(body))

    def continues_grid(self, inner: Loop, first: Loop) -> bool:
        is_wanted = inner.schedule == first.schedule if runs_on_gpu(first) else inner.schedule != "sequential"
        return is_wanted and self.is_concurrent(inner)

    def teams(self, sequence: Sequence) -> Sequence:
        def visit(statement: Statement) -> Statement:
            if isinstance(statement, Loop):
                if self.suits_team(statement):
                    return self.team(statement)
                statement = replace(statement, schedule="sequential")
            return self.teams(statement) if isinstance(statement, Sequence) else map_bodies(statement, self.teams)

        return with_children(sequence, map(visit, sequence.children))

    def team(self, first: Loop) -> Loop:
        chain = [first]
        while (inner := only_inner_loop(chain[-1])) and inner.schedule == first.schedule:
            if not self.suits_team(inner) or not is_rectangular([*chain, inner]):
                break
            chain.append(inner)
        body, sums = chain[-1].body, self.own_sums(chain)
        if sums:
            body = self.draft.sequence([_nested(sums, "sequential", body)])
        return _nested([loop for loop in chain if loop not in sums], "gpu_block", _sequential(body))

    def own_sums(self, chain: list[Loop]) -> list[Loop]:
        """Of a product's loops, those that sum. A thread that runs them for its own element needs no atomics."""
        sums = [loop for loop in chain if self.reductions[loop.id]]
        match flatten(chain[-1].body).children:
            case [Block([Tasklet(target)])] if len(sums) < len(chain) and not any(map(runs_on_gpu, sums)):
                indices = names(*parts(target))
                is_own = indices.isdisjoint(loop.var for loop in sums) and not indices & written(chain[-1].body)
                return sums if is_own else []
        return []

    def suits_team(self, loop: Loop) -> bool:
        """Each thread has its own copy of the block's scalars, so only a reduction may change one."""
        is_wanted = runs_on_gpu(loop) or (loop.schedule != "sequential" and not kernels_in(loop))
        if not is_wanted or not self.is_concurrent(loop):
            return False
        shared = {
            name for name in written(loop.body) - self.liveness.private_to(loop) if not self.containers[name].shape
        }
        writers = (node for node in walk(loop) if isinstance(node, Operation | Effect) and shared & written(node))
        return all(node.id in self.reductions[loop.id] for node in writers)


def _nested(chain: list[Loop], schedule: Schedule, body: Sequence) -> Loop:
    nest = replace(chain[-1], schedule=schedule, body=body)
    for loop in reversed(chain[:-1]):
        nest = replace(loop, schedule=schedule, body=replace(loop.body, children=(nest,)))
    return nest


def _sequential(body: Sequence) -> Sequence:
    def visit(node: Statement) -> list[Statement]:
        return [
            replace(node, schedule="sequential") if isinstance(node, Loop) and node.schedule != "sequential" else node
        ]

    return rewrite(body, visit)
