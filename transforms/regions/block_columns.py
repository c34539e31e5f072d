from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import partial, reduce
from typing import Annotated, Self

from sdfgtool.analysis.distances import distance
from sdfgtool.analysis.simd.fitness import unfit_for_lanes
from sdfgtool.errors import Refused
from sdfgtool.ir.algebra import Poly, maximum, minimum, poly
from sdfgtool.ir.draft import Draft
from sdfgtool.ir.dtypes import DType
from sdfgtool.ir.expr import ONE, TRUE, ZERO, Expr, Ref, const, map_parts, names, op, refs
from sdfgtool.ir.layout import dense_strides, fastest_first, known_shape
from sdfgtool.ir.nodes import If, Loop, LoopKind, Node, Program, Sequence, Statement
from sdfgtool.ir.rewriting import clone, widened, with_counter
from sdfgtool.ir.tree import (
    describe,
    escaping_jumps,
    every,
    expressions,
    map_bodies,
    map_expressions,
    outermost_loops,
    owned_by,
    path_to,
    rewrite,
    walk,
    with_children,
)
from sdfgtool.transforms.loops.legality import require_copyable, require_size
from sdfgtool.transforms.regions.independence import Region
from sdfgtool.transforms.regions.uses import Use
from sdfgtool.transforms.step import Context, Outcome, Step


@dataclass(frozen=True)
class BlockColumns(Step):
    """Runs a region of many nests for one block of columns at a time, in a map over the blocks.

    The region goes from `first` to `last`, by default through the whole program. The columns are the iterations of
    `loop`, and of each loop there that walks the same dimension of the same arrays, whatever its range and offset.
    These may lie inside sequential loops and branches. Columns may share only what they read, and reductions.
    Temporaries that only the region uses shrink to a block. Code outside the column loops runs ahead of the map if it
    can, and otherwise once in each block.

    A sequential column loop may tie the columns together if it stands under an invariant condition, as
    `LoopUnswitching` leaves it. Where that condition holds, all columns form a single block. With `copy`, the region
    runs there as it was, so that a block's size is a constant.
    """

    loop: Loop
    first: Node | None = None
    last: Node | None = None
    size: Annotated[int, "the columns in a block"] = 64
    contiguous: Annotated[bool, "whether the columns get the stride 1 in temporaries, and the SIMD lanes"] = False
    copy: Annotated[bool, "whether a copy of the region stays for where the columns are tied"] = False

    RESULTS = {"outer": "the map over the blocks"}

    def apply(self, context: Context) -> Outcome:
        if self.size != 1:
            require_size("size", self.size)
        program, (home, start, stop) = context.program, _span(context.program, self.first, self.last)
        if not any(path_to(node, self.loop.id) for node in home.children[start:stop]):
            raise Refused(f"{describe(self.loop)} does not lie between the first statement and the last")
        region = Region(context, home.children[start:stop], self.loop)
        if obstacles := region.obstacles():
            raise Refused(obstacles[0].reason)
        has_copy = self.copy and region.condition != TRUE
        blocking = _Blocking(region, self.size, self.contiguous, has_copy, draft := Draft(program))
        *ahead, blocks = blocking.statements()
        made = blocking.beside_copy(blocks) if has_copy else blocks
        statements = (*home.children[:start], *region.ahead, *ahead, made, *home.children[stop:])
        around = {node.id for node in path_to(program.body, home.id)}

        def rebuilt(sequence: Sequence) -> Sequence:
            if sequence.id not in around:
                return sequence
            inner = (
                rebuilt(each) if isinstance(each, Sequence) else map_bodies(each, rebuilt) for each in sequence.children
            )
            sequence = with_children(sequence, statements if sequence is home else inner)
            return replace(sequence, locals=tuple(name for name in sequence.locals if name not in blocking.owned))

        return Outcome(Context(draft.finish(rebuilt(program.body))), {"outer": blocks.id})

    @classmethod
    def candidates(cls, context: Context) -> Iterable[Self]:
        """For each sequential nest with several inner loops, over the first of these."""
        nests = (nest for nest in outermost_loops(context.program.body) if len(outermost_loops(nest)) > 1)
        return [cls(outermost_loops(nest)[0], nest, nest) for nest in nests]


def _span(program: Program, first: Node | None, last: Node | None) -> tuple[Sequence, int, int]:
    """The sequence that holds the region, and where that starts and stops."""
    given = [node for node in (first, last) if node]
    home = path_to(program.body, given[0].id)[-2:][0] if given else program.body
    ids = [child.id for child in home.children] if isinstance(home, Sequence) else []
    if not isinstance(home, Sequence) or any(node.id not in ids for node in given):
        raise Refused("first and last must be statements of one sequence")
    return home, ids.index(first.id) if first else 0, ids.index(last.id) + 1 if last else len(ids)


def _is_shrinkable(name: str, region: Region) -> bool:
    """Whether a block needs only its own columns of the array."""
    uses = region.uses[name]
    if not known_shape(region.arrays[name]) or not all(
        region.alignment.is_own(use) and not use.ref.view for use in uses
    ):
        return False
    return region.is_temporary(name)


class _Blocking:
    def __init__(self, region: Region, size: int, is_contiguous: bool, has_copy: bool, draft: Draft) -> None:
        self.region, self.alignment, self.size, self.draft = region, region.alignment, size, draft
        self.block = Ref(draft.declare(f"{region.seed.var}_block", DType.int64))
        self.column = Ref(draft.declare(f"{region.seed.var}_column", DType.int64))
        is_constant = has_copy or region.condition == TRUE
        self.width = const(size) if is_constant else Ref(draft.declare("block_width", DType.int64))
        ends = list(dict.fromkeys(map(self.ends, self.alignment.loops.values())))
        self.low, self.high = minimum(*(low for low, _ in ends)), maximum(*(high for _, high in ends))
        self.is_contiguous = is_contiguous
        self.shrunk = [name for name in sorted(region.alignment.places) if _is_shrinkable(name, region)]
        self.indices = {use.ref: use.index for name in self.shrunk for use in region.uses[name]}
        for name in self.shrunk:
            self.shrink(name)
        spread = {name for name, uses in region.uses.items() if any(map(self.is_in_columns, uses))}
        whole = {name for name in region.confined if draft.containers[name].shape} - spread
        carried = region.confined & region.context.liveness.before[region.given[0].id]
        owned = {*self.shrunk, *filter(region.is_temporary, whole | carried)}
        self.owned = sorted(owned.difference(*map(owned_by, region.statements)))

    def is_in_columns(self, use: Use) -> bool:
        return use.is_write and self.alignment.loop_around(use) is not None and self.region.is_usual(use)

    def ends(self, loop: Loop) -> tuple[Poly, Poly]:
        shift = self.alignment.shifts[loop.id]
        return poly(loop.start) - shift, poly(loop.stop) - shift

    def shrink(self, name: str) -> None:
        array, dimension = self.region.arrays[name], self.alignment.places[name].dimension
        shape, order = list(known_shape(array) or ()), fastest_first(array)
        shape[dimension] = ONE if name in self.region.in_one_column else self.width
        if self.is_contiguous:
            order.sort(key=lambda each: each != dimension)
        self.draft.containers[name] = replace(array, shape=tuple(shape), strides=dense_strides(shape, order))

    def statements(self) -> list[Statement]:
        draft, region = self.draft, self.region
        loop_id, body_id = draft.loop_ids()
        body = rewrite(Sequence(region.statements, tuple(self.owned), id=body_id), self.within_block)
        blocks = Loop(self.block.name, self.low, self.high, body, self.width, id=loop_id, source=region.seed.source)
        kind: LoopKind = "reduce" if region.reductions else "map"
        blocks = replace(blocks, kind=kind, schedule="auto", reductions=region.reductions, proven=True)
        if not isinstance(self.width, Ref):
            return [blocks]
        everything = widened((poly(self.high) - self.low).expr(), draft.containers)
        needed = op("select", region.condition, const(0, DType.int64), everything)
        width = op(
            "max", const(self.size, DType.int64), needed
        )  # So the usual width shows where the flags are unknown.
        return [draft.assignment(self.width, width), blocks]

    def beside_copy(self, blocks: Statement) -> Statement:
        draft, region = self.draft, self.region
        for loop in (loop for node in region.statements for loop in outermost_loops(draft.sequence([node]))):
            require_copyable(loop)
        shrunk = {name: draft.containers[name] for name in self.shrunk}
        draft.containers.update({name: region.containers[name] for name in shrunk})
        whole = clone(Sequence(region.statements, tuple(self.owned), id=0), draft.child_id(), draft)
        draft.containers.update(shrunk)
        return If((region.condition, TRUE), (draft.sequence([blocks]), whole), id=draft.child_id())

    def within_block(self, node: Statement) -> list[Statement]:
        if not isinstance(node, Loop) or node.id not in self.alignment.shifts:
            return [node]
        (low, high), value = self.ends(node), self.alignment.shifts[node.id] + self.block + self.column
        body = with_counter(map_expressions(node.body, self.in_shrunk_arrays), node.var, value.expr(), self.draft)
        if self.width == ONE and not escaping_jumps(body):
            body, containers = with_counter(body, self.column.name, ZERO, self.draft), self.draft.containers
            ends = ("ge", low, poly(self.low)), ("lt", high, poly(self.high))
            tests = [op(name, self.block, widened(own.expr(), containers)) for name, own, end in ends if own != end]
            return [If((reduce(partial(op, "and"), tests),), (body,), id=node.id) if tests else body]
        start = ZERO if low == poly(self.low) else maximum(0, low - self.block)
        node = replace(node, var=self.column.name, start=start, stop=minimum(self.width, high - self.block), body=body)
        return [replace(node, lanes=1) if self.is_contiguous and self.suits_lanes(node) else node]

    def suits_lanes(self, loop: Loop) -> bool:
        containers = self.draft.containers
        if loop.kind != "map" or any(each.lanes for each in every(Loop, loop)) or unfit_for_lanes(loop, containers):
            return False
        elements = {ref for node in walk(loop.body) for expr in expressions(node) for ref in refs(expr)}
        moving = (ref for ref in elements if ref.index and loop.var in names(ref))
        return all(distance(ref, loop, containers) == 1 for ref in moving)

    def in_shrunk_arrays(self, expr: Expr) -> Expr:
        if names(expr).isdisjoint(self.shrunk):
            return expr
        if not isinstance(expr, Ref) or expr.name not in self.shrunk:
            return map_parts(expr, self.in_shrunk_arrays)
        index = list(map(self.in_shrunk_arrays, self.indices[expr]))
        own = ZERO if expr.name in self.region.in_one_column else self.column
        index[self.alignment.places[expr.name].dimension] = own
        return replace(expr, index=tuple(index))
