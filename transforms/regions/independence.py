"""Proves that the columns of a run of statements do not depend on each other."""

from __future__ import annotations

from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

from sdfgtool.analysis.coverage import is_covered
from sdfgtool.analysis.delinearize import common_indices
from sdfgtool.analysis.updates import update_op
from sdfgtool.ir.devices import runs_on_gpu
from sdfgtool.ir.expr import TRUE, Expr, names, negate
from sdfgtool.ir.layout import overlaps_itself
from sdfgtool.ir.nodes import Container, Effect, If, Loop, Node, Operation, Statement, Tasklet, While
from sdfgtool.ir.spelling import spell
from sdfgtool.ir.tree import (
    children,
    describe,
    escaping_jumps,
    every,
    expressions,
    mentioned,
    owned_by,
    path_to,
    walk,
    written,
)
from sdfgtool.transforms.graph.transients import HOST_STORAGES
from sdfgtool.transforms.regions.alignment import Alignment
from sdfgtool.transforms.regions.flat_arrays import with_dimensions
from sdfgtool.transforms.regions.invariants import all_of, defined_after, defined_at, steady_guards
from sdfgtool.transforms.regions.uses import Use, uses_in
from sdfgtool.transforms.step import Context


class Obstacle(NamedTuple):
    """No region can have both the statements that are numbered here, which may be one."""

    first: int
    last: int
    reason: str


class Region:
    """Statements that follow each other in one sequence, with the columns of the loop `seed`.

    Those that have no column loop and can run first are set `ahead`; `statements` has the others. Each block of columns
    runs all of these, so what they write outside the column loops must be temporary. The loops in `ordered` do tie the
    columns together, but none of them runs if `condition` holds. `arrays` has the dimensions that the `uses` index.
    """

    def __init__(self, context: Context, statements: tuple[Statement, ...], seed: Loop) -> None:
        self.context, self.containers, self.given = context, context.program.containers, statements
        self.ahead: list[Statement] = []
        self.statements = statements
        defined = defined_at(context.program, statements[0])
        while True:
            self.changed = frozenset().union(*map(written, self.statements))
            self.steady = defined_after(self.ahead, defined) - self.changed
            self.uses, self.arrays = uses_in(self.statements), dict[str, Container]()
            for name, uses in self.uses.items():
                self.arrays[name], self.uses[name] = with_dimensions(self.containers[name], uses, context)
            self.alignment = Alignment(seed, self.uses, self.steady)
            if not self._set_ahead(seed):
                break
        self.ordered: dict[int, Expr] = {}
        self.seed = seed
        self._temporaries: dict[str, bool] = {}

    @property
    def condition(self) -> Expr:
        return all_of(dict.fromkeys(map(negate, self.ordered.values())))

    def _set_ahead(self, seed: Loop) -> bool:
        staying: list[Statement] = []
        used: set[str] = set()
        changed: set[str] = set()
        is_barred = False
        for node in self.statements:
            reads = mentioned(node) | names(
                *(e for name in mentioned(node) for e in self.containers[name].layout_exprs)
            )
            writes = written(node) - self._counters
            has_columns = any(loop.id in self.alignment.shifts or loop.id == seed.id for loop in every(Loop, node))
            if has_columns or _unfit(node) or is_barred or not used.isdisjoint(writes) or not changed.isdisjoint(reads):
                staying.append(node)
                is_barred = is_barred or bool(_unfit(node))
                used |= reads | writes
                changed |= writes
            else:
                self.ahead.append(node)
        has_moved, self.statements = len(staying) < len(self.statements), tuple(staying)
        return has_moved

    @cached_property
    def _counters(self) -> set[str]:
        """The scalars that serve only as variables of loops."""
        program = self.context.program
        assigned = {
            name for node in walk(program.body) if isinstance(node, Operation | Effect) for name in written(node)
        }
        return set(written(program.body)) - assigned - set(program.arguments)

    @cached_property
    def _path(self) -> list[Node]:
        return path_to(self.context.program.body, self.given[0].id)[:-1]

    @cached_property
    def confined(self) -> set[str]:
        """The transients that the statements write, and that nothing else uses."""
        inside = {node.id for node in (*self.statements, *self._path)}
        others = (each for outer in self._path for each in children(outer) if each.id not in inside)
        layouts = (expr for array in self.containers.values() for expr in array.layout_exprs)
        outside = names(*layouts, *(expr for outer in self._path for expr in expressions(outer)))
        unused = self.changed - outside.union(self.context.program.arguments, *map(mentioned, others))
        steady = {name for name in unused if names(*self.containers[name].layout_exprs) <= self.steady}
        found = (self.containers[name] for name in steady.union(*map(owned_by, self.statements)) & self.changed)
        return {each.name for each in found if each.storage in HOST_STORAGES and not each.persistent}

    def is_temporary(self, name: str) -> bool:
        """Whether it is confined, and carries nothing from one run of the statements to the next."""
        if name not in self._temporaries:
            self._temporaries[name] = name in self.confined and self._starts_afresh(name)
        return self._temporaries[name]

    def _starts_afresh(self, name: str) -> bool:
        loops = [node for node in self._path if isinstance(node, Loop | While)]
        if not loops or name in owned_by(loops[-1]):
            return True
        if not self.containers[name].shape:
            return False
        accesses = self.context.literal_dependences.accesses
        indices = common_indices([each for each in accesses.by_loop[loops[-1].id] if each.ref.name == name], accesses)
        reads = {(indices[each], id(each.scope)): each for each in reversed(indices) if not each.is_write}
        return all(is_covered(read, indices, accesses, len(loops)) for read in reads.values())

    @cached_property
    def in_one_column(self) -> set[str]:
        """What each iteration of a column loop has its own of."""
        return set().union(*map(owned_by, self.alignment.loops.values()))

    @cached_property
    def reductions(self) -> tuple[str, ...]:
        return tuple(name for name in sorted(self.changed - self.in_one_column) if self._is_reduction(name))

    def _is_reduction(self, name: str) -> bool:
        uses, container = self.uses.get(name, []), self.containers[name]
        if not all(isinstance(use.node, Tasklet) and self.alignment.loop_around(use) for use in uses):
            return False
        if all(map(self.alignment.is_own, uses)) or name in self.confined:
            return False
        updates = [use.node for use in uses if use.is_write and isinstance(use.node, Tasklet)]
        if len(uses) != 2 * len(updates) or (container.dtype.is_float and self.context.program.strict_fp):
            return False
        folds = {update_op(each, self.containers) for each in updates}
        return len(folds) == 1 and folds.isdisjoint((None, "and", "or"))

    def obstacles(self) -> list[Obstacle]:
        """Without any, the columns are independent. It also finds the loops that are `ordered`."""
        if self.seed.id not in self.alignment.shifts:
            at = next(at for at, node in enumerate(self.statements) if path_to(node, self.seed.id))
            reason = "must count up in steps of 1, use an array, run to its end, and keep its range throughout"
            return [Obstacle(at, at, f"{describe(self.seed)} {reason}")]
        unfit = [Obstacle(at, at, why) for at, node in enumerate(self.statements) if (why := _unfit(node))]
        return unfit or sorted((*self._within_loops(), *self._between_loops(), *self._scalars()))

    def _within_loops(self) -> Iterator[Obstacle]:
        for at, node in enumerate(self.statements):
            for loop, guard in self._column_loops(node, TRUE):
                if (shared := self._shared_by_iterations(loop)) and loop.kind == "for" and guard != TRUE:
                    self.ordered[loop.id] = guard
                elif shared:
                    yield Obstacle(at, at, f"the iterations of {describe(loop)} share {shared}")

    def _column_loops(self, node: Node, guard: Expr) -> Iterator[tuple[Loop, Expr]]:
        """Each with the nearest steady condition on which it depends."""
        if isinstance(node, Loop) and node.id in self.alignment.shifts:
            yield node, guard
        elif isinstance(node, If):
            for own, body in zip(steady_guards(node, self.steady), node.bodies, strict=True):
                yield from self._column_loops(body, guard if own == TRUE else own)
        else:
            for child in children(node):
                yield from self._column_loops(child, guard)

    def _shared_by_iterations(self, loop: Loop) -> str | None:
        shared = written(loop.body) - self.in_one_column - self.context.liveness.private_to(loop) - {*self.reductions}
        for name in sorted(shared):
            uses = (use for use in self.uses.get(name, ()) if self.alignment.loop_around(use) is loop)
            if not self.containers[name].shape or not all(map(self.alignment.is_own, uses)):
                return name
        return None

    def is_usual(self, use: Use) -> bool:
        return self.ordered.keys().isdisjoint(loop.id for loop in use.loops)

    def _between_loops(self) -> Iterator[Obstacle]:
        alignment = self.alignment
        for name in self.changed - self.in_one_column - {*self.reductions}:
            uses = [use for use in self.uses.get(name, ()) if self.is_usual(use)]
            if not self.containers[name].shape or not (writes := [use for use in uses if use.is_write]):
                continue
            in_columns = next((use for use in writes if alignment.loop_around(use)), None)
            if in_columns and overlaps_itself(self.containers[name]):
                yield Obstacle(in_columns.at, in_columns.at, f"elements of {name} overlap")
            elif in_columns and (other := next((use for use in uses if not alignment.is_own(use)), None)):
                reason = f"{describe(other.node)} needs {spell(other.ref)}, which another column may write"
                yield Obstacle(min(in_columns.at, other.at), max(in_columns.at, other.at), reason)
            elif not in_columns and not self.is_temporary(name):
                yield Obstacle(
                    writes[0].at, writes[0].at, f"every block would write {name}, which is used elsewhere too"
                )

    def _scalars(self) -> Iterator[Obstacle]:
        liveness = self.context.liveness
        lasting = liveness.before[self.given[0].id].union(liveness.after[self.given[-1].id], *map(written, self.ahead))
        shared = self.uses.keys() - set().union(*map(owned_by, self.statements))
        lasting = lasting.union(*(self.containers[name].layout_names for name in shared))  # All blocks use one layout.
        for name in self.changed & lasting - self._counters - {*self.reductions}:
            if not self.containers[name].shape and not self.is_temporary(name):
                at = next(at for at, node in enumerate(self.statements) if name in written(node))
                yield Obstacle(at, at, f"every block would write {name}, which is used elsewhere too")


def _unfit(statement: Statement) -> str | None:
    for jump in escaping_jumps(statement):
        return f"a {jump.kind} (id {jump.id}) can leave the region"
    for node in walk(statement):
        if isinstance(node, Effect):
            return f"{describe(node)} has effects that cannot be repeated or reordered"
        if isinstance(node, Loop) and runs_on_gpu(node):
            return f"{describe(node)} runs on a GPU"
    return None
