"""Folds the transients of a pipeline to the rows that a strip needs at a time.

Of each strip an array keeps its first `head` and last `tail` rows, which the seams need too. Those in between share
`window` rows, in turn. All else moves up to close the gap, so a row's place is its index less some `skip`.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

from sdfgtool.analysis.accesses import Access
from sdfgtool.analysis.coverage import is_covered
from sdfgtool.ir.algebra import Poly, maximum, minimum, poly, product
from sdfgtool.ir.draft import Draft
from sdfgtool.ir.expr import ONE, Expr, Ref, map_parts, names, parts
from sdfgtool.ir.layout import dense_strides, fastest_first, known_shape, overlaps_itself
from sdfgtool.ir.nodes import Block, Container, Loop, Node, Operation, Program, Sequence, Statement, While
from sdfgtool.ir.tree import N, accumulates, expressions, map_own_expressions, mentioned, rewrite
from sdfgtool.transforms.storage.pipeline import Pipeline
from sdfgtool.transforms.storage.transients import users


@dataclass(frozen=True)
class Fold:
    buffer: str
    head: int
    window: int
    tail: int

    @property
    def rows(self) -> int:
        return self.head + self.window + self.tail


def foldable(pipeline: Pipeline, around: list[Node], program: Program) -> Iterator[str]:
    """The transients into and out of which no value flows. `around` is the path to the sequence of the statements."""
    inside = {statement.id for statement in pipeline.statements}
    last_loop = max((at for at, node in enumerate(around) if isinstance(node, Loop | While)), default=0)
    fresh = {name for node in around[last_loop:] if isinstance(node, Sequence) for name in node.locals}
    for name, rows in pipeline.arrays.items():
        array, outside = program.containers[name], list(users(program.body, name, inside))
        if name in program.arguments or array.persistent or array.storage not in ("default", "heap"):
            continue
        if not known_shape(array) or overlaps_itself(array) or any(_reads(node, name) for node in outside):
            continue
        if any(each.ref.view or each.ref.slices for each in rows.indices):
            continue
        if rows.widths is not None and (rows.dimension or array.strides != (ONE,) or not rows.widths):
            continue
        if rows.widths and any(access in stage.detours for stage, access, _ in pipeline.uses(name)):
            continue
        reads = (each for each in rows.indices if not each.is_write)
        starts_undefined = not outside and (name in fresh or not last_loop)
        if starts_undefined or all(is_covered(each, rows.indices, pipeline.accesses, 0) for each in reads):
            yield name


def _reads(node: Node, name: str) -> bool:
    if not isinstance(node, Operation) or accumulates(node):
        return True
    return name in names(*parts(node.target), *expressions(node)[1:])


def plan_fold(pipeline: Pipeline, name: str, runs: int, draft: Draft) -> Fold:
    """For so many runs of the pipeline at once. `declare_buffer` gives the buffer its size."""
    uses, later = list(pipeline.uses(name)), runs - 1
    trailing = [stage.lag - offset for stage, _, offset in uses]
    head = max(stage.inset + offset for stage, _, offset in uses) + later * pipeline.inset_per_run
    tail = max(trailing) + later * pipeline.lag_per_run
    buffer = draft.declare(f"{name}_rows", draft.containers[name].dtype)
    return Fold(buffer, head, tail - min(trailing) + 1, tail)


def declare_buffer(pipeline: Pipeline, name: str, fold: Fold, skipped: Poly, draft: Draft) -> None:
    """With at least `skipped` rows less than the array, unless that is negative."""
    array, dimension = draft.containers[name], pipeline.arrays[name].dimension or 0
    shape = list(known_shape(array) or ())
    width, extent = _row_width(pipeline, name), shape[dimension]
    covered = poly(maximum(extent, (pipeline.arrays[name].origin + pipeline.high) * width))
    shape[dimension] = (poly(minimum(extent, covered - skipped * width)) + _overhang(pipeline, name) * width).expr()
    strides = dense_strides(tuple(shape), sorted(fastest_first(array), key=lambda at: at == dimension))
    draft.containers[fold.buffer] = Container(fold.buffer, array.dtype, tuple(shape), strides)


def _overhang(pipeline: Pipeline, name: str) -> Poly:
    """The rows ahead of the array's first that the stages would touch but for their conditions."""
    ahead = -pipeline.arrays[name].origin
    # No row moves up by more than there are positions, however far outside the array those lie.
    return poly(maximum(ahead if ahead.constant is not None else minimum(ahead, pipeline.high), 0))


def _row_width(pipeline: Pipeline, name: str) -> Poly:
    return product(pipeline.arrays[name].widths or ())


def folded(
    statement: Statement, pipeline: Pipeline, folds: dict[str, Fold], skip: Callable[[Access, Expr], Poly], draft: Draft
) -> Statement:
    """With its accesses turned to the buffers. `skip` also gets the subscript of the row."""
    accesses = {(each.node.id, each.ref): each for each in pipeline.made_by[statement.id] if each.ref.name in folds}

    def own(node: N) -> N:
        def redirect(old: Expr) -> Expr:
            new = map_parts(old, redirect)
            if not isinstance(old, Ref) or not isinstance(new, Ref) or old.name not in folds:
                return new
            index, at = list(new.index), pipeline.arrays[old.name].dimension or 0
            shift = _overhang(pipeline, old.name) - skip(accesses[node.id, old], index[at])
            index[at] = (shift * _row_width(pipeline, old.name) + index[at]).expr()
            return replace(new, name=folds[old.name].buffer, index=tuple(index))

        if folds.keys().isdisjoint(mentioned(node)):
            return node
        return map_own_expressions(node, redirect)

    def visit(node: Statement) -> list[Statement]:
        if isinstance(node, Loop):
            node = replace(node, reductions=tuple(folds[n].buffer if n in folds else n for n in node.reductions))
        return [replace(node, operations=tuple(map(own, node.operations))) if isinstance(node, Block) else own(node)]

    return rewrite(draft.sequence([statement]), visit).children[0]
