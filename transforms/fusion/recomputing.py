"""Replaces the loads of a nest's results by copies of the body that computes them."""

from __future__ import annotations

from dataclasses import replace

from sdfgtool.analysis.accesses import Access, Scope
from sdfgtool.analysis.coverage import is_covered
from sdfgtool.analysis.delinearize import Index, common_indices
from sdfgtool.errors import Refused
from sdfgtool.ir.algebra import floor_div, poly, trip_count
from sdfgtool.ir.devices import runs_on_gpu
from sdfgtool.ir.draft import Draft
from sdfgtool.ir.expr import Expr, Ref, map_parts, names, refs
from sdfgtool.ir.nodes import Block, Effect, Loop, Operation, Program, Sequence, Statement, Tasklet
from sdfgtool.ir.rewriting import clone, renamed, with_counter
from sdfgtool.ir.spelling import spell
from sdfgtool.ir.tree import (
    N,
    describe,
    escaping_jumps,
    every,
    expressions,
    flatten,
    is_return_target,
    map_bodies,
    map_expressions,
    map_own_expressions,
    mentioned,
    touched,
    written,
)
from sdfgtool.transforms.fusion.edits import without_unused
from sdfgtool.transforms.fusion.neighbours import Stretch, stretch
from sdfgtool.transforms.loops.legality import loaded_size
from sdfgtool.transforms.loops.perfect_nests import perfect_chain
from sdfgtool.transforms.step import Context
from sdfgtool.transforms.storage.tile import Naming

_MOST_OPERATIONS = 2000  # Each stage of a chain multiplies the code.
Point = tuple[Expr, ...]  # The values of the producer's loop variables.
Computed = dict[Point, dict[str, Ref]]  # For each point, the scalar that stands for each array's element.


def recompute(context: Context, producer: Loop, consumer: Loop) -> Program:
    draft, between = Draft(context.program), stretch(context, producer, consumer)
    inliner = _Inliner(producer, consumer, between, draft)
    if names(*expressions(consumer)) & set(inliner.outputs):
        raise Refused(f"the range of loop {consumer.var} uses what it writes")
    rest = [*between.statements[1:-1], replace(consumer, body=inliner.sequence(consumer.body, {}))]
    if array := loaded_size(draft):
        raise Refused(f"the size of {array} would depend on an element of an array")
    body = between.replaced(rest)
    if any(name in mentioned(body) or name in context.program.arguments for name in inliner.outputs):
        return draft.finish(between.replaced([producer, *rest]))
    return draft.finish(without_unused(body, [*inliner.outputs, *inliner.locals], draft))


class _Inliner:
    def __init__(self, producer: Loop, consumer: Loop, between: Stretch, draft: Draft) -> None:
        self.producer, self.draft = producer, draft
        self.locals = [name for sequence in every(Sequence, producer) for name in sequence.locals]
        self.outputs = sorted(name for name in written(producer) - set(self.locals) if draft.containers[name].shape)
        self.require_repeatable(consumer, between)
        self.accesses = between.place.excerpt(list(between.statements), draft).literal_dependences.accesses
        self.depth, self.naming = len(between.place.around), Naming(consumer, self.accesses)

        stores = (each for each in self.accesses.by_loop[consumer.id] if each.is_write)
        self.guards = {each.node.id: each.scope.guards for each in stores if isinstance(each.node, Tasklet)}

        made, used = (
            {name: [each for each in self.accesses.by_loop[loop.id] if each.ref.name == name] for name in self.outputs}
            for loop in (producer, consumer)
        )
        indices = {name: common_indices([*made[name], *used[name]], self.accesses) for name in self.outputs}
        fields = [name for name in self.outputs if used[name]]
        if not fields:
            raise Refused(f"loop {consumer.var} reads no array that it writes")
        self.chain = self.deciding_loops([(made[name][0], indices[name][made[name][0]]) for name in fields])
        self.counters = {loop.var for loop in (*self.chain, *every(Loop, consumer))}
        # Then only an owner shows that the results do not pass from one iteration to the next.
        self.has_control_flow = not all(isinstance(each, Block) for each in flatten(self.chain[-1].body).children)
        self.points: dict[tuple[int, Ref], Point] = {}
        for name in self.outputs:
            own = {access: indices[name][access] for access in made[name]}
            self.require_one_element(own)
            for read in used[name]:
                self.require_made(read, indices[name][read], own)
                self.points[read.node.id, read.ref] = self.point(made[name][0], own[made[name][0]], indices[name][read])
        copies, size = len(set(self.points.values())), len(every(Operation, producer))
        if copies > 1 and copies * size > _MOST_OPERATIONS:
            raise Refused(f"{copies} copies of its {size} operations would be more than {_MOST_OPERATIONS}")

    def require_repeatable(self, consumer: Loop, between: Stretch) -> None:
        producer, containers = self.producer, self.draft.containers
        if effects := every(Effect, producer):
            raise Refused(f"{describe(effects[0])} in it must not run more often")
        if jumps := [jump for loop in perfect_chain(producer) for jump in escaping_jumps(loop.body)]:
            raise Refused(f"its body has a {jumps[0].kind} (id {jumps[0].id})")
        if scalars := written(producer) & between.place.live:
            raise Refused(f"it changes {min(scalars)}, whose value outlives an iteration")
        if runs_on_gpu(producer) != runs_on_gpu(consumer):
            raise Refused(f"only one of it and loop {consumer.var} runs on the GPU")
        for statement in between.statements[1:]:
            changed = written(statement) & touched(producer, containers)
            if shared := [name for name in changed if containers[name].shape or name not in written(producer)]:
                raise Refused(
                    f"{describe(statement)} changes {min(shared)}, so computing again could give another value"
                )

    def deciding_loops(self, writes: list[tuple[Access, Index]]) -> list[Loop]:
        """The outermost loops whose iteration follows from the element that is written."""
        chain = []
        for loop in perfect_chain(self.producer):
            if not all(self.solved(loop, write, index, index) for write, index in writes):
                break
            chain.append(loop)
        if not chain:
            raise Refused(
                f"the value of {self.producer.var} does not follow from the subscripts of {spell(writes[0][0].ref)}"
            )
        return chain

    def solved(self, loop: Loop, write: Access, index: Index, wanted: Index) -> Expr | None:
        """The value of the loop's variable with which the write reaches the wanted element."""
        counter = write.counter_of(loop.id)
        for position, target in zip(index, wanted, strict=True):
            slope, rest = position.linear_in(counter.name) or (0, position)
            if slope and self.accesses.depth(rest.expr()) <= self.depth:
                return floor_div(target - rest, slope).expr()
        frame = next(frame for frame in write.scope.frames if frame.loop == loop.id)
        runs_once = trip_count(frame.start, frame.stop, frame.step) == poly(1)
        return frame.start if runs_once and self.accesses.depth(frame.start) <= self.depth else None

    def point(self, write: Access, index: Index, wanted: Index) -> Point:
        values = (self.solved(loop, write, index, wanted) for loop in self.chain)
        return tuple(poly(self.naming.inside(value)).expr() for value in values if value)

    def require_one_element(self, own: dict[Access, Index]) -> None:
        """Each iteration must use one element of the array, and write it before it reads it."""
        depth, (first, index) = self.depth + len(self.chain), next(iter(own.items()))
        for access in own:
            if own[access] != index:
                raise Refused(f"one iteration uses both {spell(first.ref)} and {spell(access.ref)}")
            if access.ref.slices or any(self.accesses.depth(position.expr()) > depth for position in index):
                raise Refused(
                    f"one iteration of loop {self.chain[-1].var} reaches several elements through {spell(access.ref)}"
                )
            if not access.is_write and not is_covered(access, own, self.accesses, depth):
                raise Refused(f"it reads {spell(access.ref)}, which the same iteration may not have written")

    def require_made(self, read: Access, index: Index, own: dict[Access, Index]) -> None:
        if read.ref.slices or isinstance(read.node, Effect):
            raise Refused(f"{describe(read.node)} needs {spell(read.ref)} in memory")
        # The copy runs before the whole statement, so neither conditions inside that nor the array's bounds protect it.
        scope = Scope(read.scope.frames, self.guards.get(read.node.id, ()))
        load = replace(read, scope=scope, index=(), shape=())
        if not is_covered(load, {**own, load: index}, self.accesses, self.depth):
            raise Refused(
                f"{describe(read.node)} reads {spell(read.ref)}, and it cannot be proven to write all of that"
            )

    def sequence(self, sequence: Sequence, computed: Computed, owned: list[str] | None = None) -> Sequence:
        """A point is computed before the first statement that needs it, and serves the later ones in that scope."""
        new: list[str] = [] if owned is None else owned
        statements: list[Statement] = []
        for child in sequence.children:
            if mentioned(child).isdisjoint(self.outputs):
                statements.append(child)
            elif isinstance(child, Sequence):
                is_open = not is_return_target(child)
                statements.append(
                    self.sequence(child, computed if is_open else dict(computed), new if is_open else None)
                )
            else:
                for node in child.operations if isinstance(child, Block) else (child,):
                    for ref in (ref for expr in expressions(node) for ref in refs(expr) if ref.name in self.outputs):
                        if (point := self.points[node.id, ref]) not in computed:
                            copy, computed[point] = self.copy(point, self.accesses.liveness.before[child.id])
                            statements.append(copy)
                            new += [scalar.name for scalar in computed[point].values() if self.has_control_flow]
                statements.append(self.redirected(child, computed))
        return replace(
            sequence, children=tuple(statements), locals=sequence.locals + (tuple(new) if owned is None else ())
        )

    def redirected(self, statement: Statement, computed: Computed) -> Statement:
        def own(node: N) -> N:
            def redirect(expr: Expr) -> Expr:
                if isinstance(expr, Ref) and expr.name in self.outputs:
                    return computed[self.points[node.id, expr]][expr.name]
                return map_parts(expr, redirect)

            return map_own_expressions(node, redirect)

        if isinstance(statement, Block):
            return replace(statement, operations=tuple(map(own, statement.operations)))
        return map_bodies(own(statement), lambda body: self.sequence(body, dict(computed)))

    def copy(self, point: Point, live: frozenset[str]) -> tuple[Sequence, dict[str, Ref]]:
        """One iteration of the producer. Its temporaries keep their names, unless the consumer needs those here."""
        draft = self.draft
        body = clone(self.chain[-1].body, draft.private_id(), draft)
        fresh = {}
        for name in sorted(written(self.producer).difference(self.locals) & (live | self.counters) | set(self.outputs)):
            fresh[name] = draft.declare(draft.numbered_name(f"{name}_"), draft.containers[name].dtype)
            body = renamed(body, name, fresh[name], draft)
        results = {name: Ref(fresh[name]) for name in self.outputs}
        scalars = {ref.name for ref in results.values()}

        def unindexed(expr: Expr) -> Expr:
            return (
                replace(expr, index=(), view=None)
                if isinstance(expr, Ref) and expr.name in scalars
                else map_parts(expr, unindexed)
            )

        body = map_expressions(body, unindexed)
        for loop, value in zip(self.chain, point, strict=True):
            body = with_counter(body, fresh[loop.var], value, draft)
            del draft.containers[fresh[loop.var]]
        return body, results
