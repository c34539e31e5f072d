"""The loops of a product with packed panels and a register kernel, as in Goto's algorithm.

    panels[:] = ...                     # What varies with the column, so that each panel is contiguous.
    for tile in map_range(...):
        sums[:] = ...                   # The tile of the result.
        for k_block, for i_block:
            strip[:] = ...              # What varies with the row, unless it is contiguous as it is.
            for panel, for j (lanes), for k:
                sum_0 = sum_0 + strip[0, k] * panels[panel, k, j]    # And so on for each row.
        ... = sums[:]

The buffers are padded to whole blocks, so the kernel needs no masks. Each element sees its updates in their order.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from functools import partial, reduce
from typing import Protocol

from sdfgtool.errors import Refused
from sdfgtool.ir.algebra import Poly, ceil_div, floor_div, maximum, minimum, poly
from sdfgtool.ir.devices import is_on_device, runs_on_gpu
from sdfgtool.ir.draft import Draft
from sdfgtool.ir.dtypes import DType
from sdfgtool.ir.expr import ZERO, Expr, Ref, const, map_parts, names, op, refs
from sdfgtool.ir.layout import address
from sdfgtool.ir.nodes import MOST_VECTORS, If, Loop, Program, Sequence, Statement
from sdfgtool.ir.rewriting import widened, with_counter
from sdfgtool.ir.tree import describe, mentioned, path_to
from sdfgtool.ir.typecheck import type_of
from sdfgtool.model.machine import this_machine
from sdfgtool.transforms.einsum.domain import Domain

Index = Poly | Expr | int
_USUAL_ROWS, _MOST_ROWS = 6, 16
_PACKED_TOGETHER = 16  # Steps of the sum.
# A tile, and a stretch of its panels, take 430 KiB of the L2 cache.
_TILE_ROWS, _TILE_BYTES, _DEPTH = 96, 1536, 192


class _Blocked(Protocol):
    @property
    def rows(self) -> int: ...
    @property
    def vectors(self) -> int: ...
    @property
    def panel_bytes(self) -> int: ...


@dataclass(frozen=True)
class Blocking:
    """The register block has so many `rows` and `vectors`, and a panel is `panel_bytes` wide."""

    rows: int
    vectors: int
    panel_bytes: int

    @staticmethod
    def settle(step: _Blocked) -> None:
        """Fills in a new step's zeros, so that its record gives the same program on any machine."""
        unit, rows = this_machine(), step.rows or _USUAL_ROWS
        vectors = step.vectors or min(max((unit.registers - 2) // (abs(rows) + 1), 1), MOST_VECTORS)
        panel_bytes = step.panel_bytes or vectors * unit.vector_bytes
        for name, value in (("rows", rows), ("vectors", vectors), ("panel_bytes", panel_bytes)):
            object.__setattr__(step, name, value)

    @staticmethod
    def of(step: _Blocked) -> Blocking:
        for name, value, most in (("rows", step.rows, _MOST_ROWS), ("vectors", step.vectors, MOST_VECTORS)):
            if not 1 <= value <= most:
                raise Refused(f"{name} is {value}, and must be from 1 to {most}")
        if step.panel_bytes % 16 or not 16 <= step.panel_bytes <= _TILE_BYTES:
            raise Refused(f"panel_bytes is {step.panel_bytes}, and must be a multiple of 16 up to {_TILE_BYTES}")
        return Blocking(step.rows, step.vectors, step.panel_bytes)


@dataclass(frozen=True)
class Product:
    """For each `row` and `column`: `total = first`, then `total = update` for each `inner`, then `finish(total)`.

    No constraint of the domain has both the column and the inner variable. If `longest_sum` bounds the steps of that,
    they are taken in one go, and each block of rows is finished at once. `row_start` sets scalars for `finish`.
    """

    row: str
    column: str
    inner: str
    domain: Domain
    total: Ref
    first: Expr
    update: Expr
    finish: Callable[[Ref], Sequence]
    longest_sum: int = 0
    row_start: Sequence | None = None

    def work(self) -> Expr:
        """The points in the box around the domain."""
        variables = (self.row, self.column, self.inner)
        spans = (self.domain.without(*(each for each in variables if each != var)).span(var) for var in variables)
        return reduce(partial(op, "mul"), ((poly(stop) - start).expr() for start, stop in spans))

    def operands(self) -> list[Expr]:
        """The largest parts of the update that vary with the row or with the column, but not with both."""
        found: list[Expr] = []

        def visit(part: Expr) -> Expr:
            used = names(part) & {self.row, self.column, self.inner}
            if part == self.total or not (used or any(not ref.is_scalar for ref in refs(part))):
                return part
            if {self.row, self.column} <= used or self.total in refs(part):
                if isinstance(part, Ref):
                    raise Refused(f"the update reads an element of {part.name} for each element of the result")
                return map_parts(part, visit)
            found.append(part)
            return part

        visit(self.update)
        return list(dict.fromkeys(found))


def require_cpu_lanes(node: Statement, program: Program) -> None:
    for loop in (each for each in path_to(program.body, node.id) if isinstance(each, Loop)):
        if runs_on_gpu(loop) or (loop.lanes and loop.id != node.id):
            raise Refused(f"{describe(loop)} runs on a GPU, or has the lanes")
    for array in (program.containers[name] for name in sorted(mentioned(node))):
        if is_on_device(array) or array.dtype.is_narrow_float:
            raise Refused(f"{array.name} is on a GPU, or is a float of fewer than 32 bits")


def packed_product(product: Product, blocking: Blocking, draft: Draft) -> Statement:
    return _Loops(product, blocking, draft).statement()


class _Loops:
    def __init__(self, product: Product, blocking: Blocking, draft: Draft) -> None:
        self.product, self.draft, self.containers = product, draft, draft.containers
        self.i, self.j, self.k = i, j, k = product.row, product.column, product.inner
        self.dtype = self.containers[product.total.name].dtype
        self.height, self.vectors = blocking.rows, max(blocking.vectors // (1 + self.dtype.is_complex), 1)
        self.width = blocking.panel_bytes // max(self.dtype.size, 4)
        self.tile_rows = max(_TILE_ROWS // self.height, 1) * self.height
        self.tile_panels = _TILE_BYTES // blocking.panel_bytes
        self.tile_columns = self.tile_panels * self.width
        self.results, self.row_sums = product.domain.without(k), product.domain.without(j)
        self.top, self.bottom = self.row_sums.without(k).span(i)
        self.left, self.right = self.results.without(i).span(j)
        self.front, self.back = self.row_sums.without(i).span(k)
        self.panel_count = ceil_div(poly(self.right) - self.left, self.width)
        known = (poly(self.back) - self.front).constant or 0
        self.longest_sum = known if 0 < known <= _DEPTH else product.longest_sum
        self.depth = self.longest_sum or _DEPTH
        self.starts_afresh = bool(self.longest_sum) and not names(product.first)
        operands = product.operands()
        shape = (maximum(self.panel_count, 0), maximum(poly(self.back) - self.front, 0), const(self.width))
        self.panels = {each: self.buffer("panels", each, shape) for each in operands if j in names(each)}
        strip = (const(self.height), const(self.depth))
        self.in_place = [each for each in operands if j not in names(each) and self.is_fit(each)]
        others = (each for each in operands if each not in (*self.panels, *self.in_place))
        self.strips = {each: self.buffer("strip", each, strip) for each in others}
        held_rows = self.height if self.longest_sum else self.tile_rows
        self.sums = draft.declare("sums", self.dtype, (const(held_rows), const(self.tile_columns)))

    def is_fit(self, operand: Expr) -> bool:
        """Whether it lies as a strip would. Its loads then overlap with the arithmetic, as a copy's would not."""
        return isinstance(operand, Ref) and self.is_contiguous(operand, self.k)

    def buffer(self, wanted: str, operand: Expr, shape: tuple[Expr, ...]) -> str:
        return self.draft.declare(wanted, type_of(operand, self.containers), shape)

    def statement(self) -> Statement:
        packing = [self.pack_panels(operand, name) for operand, name in self.panels.items()]
        body = replace(self.draft.sequence([*packing, self.tiles()]), locals=tuple(self.panels.values()))
        some = self.product.domain.without(self.k, self.j, self.i).constraints
        return self.when([op("ge", each.expr(), ZERO) for each in some], body)

    def pack_panels(self, operand: Expr, name: str) -> Loop:
        """In the order in which the operand lies in memory."""
        panel, chunk, step, lane = map(self.counter, ("panel", "chunk", self.k, self.j))
        column = poly(panel) * self.width + self.left
        domain = self.product.domain.without(self.i).at({self.k: step})
        value = self.padded(operand, lane, *domain.span(self.j), column)
        place = _element(name, panel, poly(step) - self.front, lane)
        copy = self.placed([self.draft.assignment(place, value)], {self.j: column + lane, self.k: step})
        stop = minimum(poly(chunk) + _PACKED_TOGETHER, self.back)
        nest = self.map(step, chunk, stop, [replace(self.map(lane, 0, self.width, copy), lanes=1)])
        levels = [(chunk, self.front, self.back, _PACKED_TOGETHER), (panel, ZERO, self.panel_count.expr(), 1)]
        for var, start, stop, size in levels if self.is_contiguous(operand, self.k) else levels[::-1]:
            nest = replace(self.map(var, start, stop, [nest]), step=const(size), schedule="auto")
        return nest

    def is_contiguous(self, operand: Expr, var: str) -> bool:
        slopes = (address(ref, self.containers[ref.name]).linear_in(var) for ref in refs(operand) if ref.index)
        return any(slope and slope[0] == 1 for slope in slopes)

    def padded(self, value: Expr, lane: Ref, start: Expr, stop: Expr, origin: Poly) -> Expr:
        """The value where `origin + lane` is in the range, and 0 elsewhere."""
        tests = [op("lt", lane, (poly(stop) - origin).expr())]
        tests += [op("ge", lane, (poly(start) - origin).expr())] * (start != self.left)
        zero = const(0, type_of(value, self.containers))
        return op("select", widened(reduce(partial(op, "and"), tests), self.containers), value, zero)

    def tiles(self) -> Loop:
        """One loop over all of them, column by column, so that a thread's tiles share their panels."""
        tile, down = self.counter("tile"), maximum(ceil_div(poly(self.bottom) - self.top, self.tile_rows), 1)
        top, panel, bottom, left, right = map(self.counter, ("top", "first_panel", "bottom", "left", "right"))
        corners = {
            top: poly(op("mod", tile, down)) * self.tile_rows + self.top,
            panel: floor_div(tile, down) * self.tile_panels,
            bottom: poly(minimum(poly(top) + self.tile_rows, self.bottom)),
            left: poly(panel) * self.width + self.left,
            right: poly(minimum(poly(left) + self.tile_columns, self.right)),
        }
        work = self.draft.sequence(self.work(_Tile(top, bottom, left, right, panel)))
        start, stop = self.results.between(self.i, top, _last(bottom), for_all=False).span(self.j, left, right)
        is_needed: list[Expr] = [op("lt", start, stop)] * self.results.ties(self.i, self.j)
        body = [*(self.set(name, value) for name, value in corners.items()), self.when(is_needed, work)]
        count = ceil_div(self.panel_count.expr(), self.tile_panels) * down
        tiles = self.map(tile, 0, count, body)
        return replace(tiles, body=replace(tiles.body, locals=(self.sums, *self.strips.values())), schedule="auto")

    def work(self, tile: _Tile) -> list[Statement]:
        top = self.counter(f"{self.i}_block")
        if self.longest_sum:
            rows = replace(tile, top=top, bottom=minimum(poly(top) + self.height, tile.bottom))
            loads = [] if self.starts_afresh else [self.load(rows)]
            body = [*loads, *self.row_block(replace(tile, top=top), top, self.front), self.store(rows)]
            return [self.loop(top, tile.top, tile.bottom, body, self.height)]
        depth = self.counter("depth")
        front, back = self.row_sums.between(self.i, tile.top, _last(tile.bottom), for_all=False).span(self.k)
        blocks = self.loop(top, tile.top, tile.bottom, self.row_block(tile, top, depth), self.height)
        return [self.load(tile), self.loop(depth, front, back, [blocks], self.depth), self.store(tile)]

    def load(self, tile: _Tile) -> Loop:
        row, lane = self.counter(self.i), self.counter(self.j)
        source = minimum(poly(tile.top) + row, _last(tile.bottom))
        value = self.product.first
        if names(value):
            value = self.padded(value, lane, *self.results.at({self.i: source}).span(self.j), poly(tile.left))
        copy = self.draft.assignment(Ref(self.sums, (row, lane)), value)
        placed = self.placed([copy], {self.i: source, self.j: poly(tile.left) + lane})
        rows = ceil_div(poly(tile.bottom) - tile.top, self.height) * self.height
        columns = ceil_div(poly(tile.right) - tile.left, self.width) * self.width
        return self.map(row, 0, rows, [self.map(lane, 0, columns, placed)])

    def store(self, tile: _Tile) -> Loop:
        row, column = self.counter(self.i), self.counter(self.j)
        finish = self.product.finish(_element(self.sums, poly(row) - tile.top, poly(column) - tile.left))
        start, stop = self.results.at({self.i: row}).span(self.j, tile.left, tile.right)
        columns = self.map(column, start, stop, self.placed([finish], {self.i: row, self.j: column}))
        body = self.product.row_start or self.draft.sequence([])
        body = with_counter(body, self.i, row, self.draft)
        rows = self.map(row, tile.top, tile.bottom, [*body.children, replace(columns, schedule="auto")])
        return replace(rows, body=replace(rows.body, locals=body.locals))

    def row_block(self, tile: _Tile, top: Ref, depth: Expr) -> list[Statement]:
        """Rows past the end repeat the last one."""
        panel = self.counter("panel")
        last = minimum(poly(top) + self.height - 1, _last(tile.bottom))
        start, stop = self.results.between(self.i, top, last, for_all=False).span(self.j, tile.left, tile.right)
        first = floor_div(poly(start) - tile.left, self.width) if self.results.ties(self.i, self.j) else poly(0)
        kernel = self.kernel(tile, top, last, depth, panel)
        panels = self.map(panel, first, ceil_div(poly(stop) - tile.left, self.width), [kernel])
        return [*(self.pack_strip(*each, top, last, depth) for each in self.strips.items()), panels]

    def steps_of(self, row: Expr, depth: Expr) -> tuple[Expr, Expr]:
        return self.row_sums.at({self.i: row}).span(self.k, depth, poly(depth) + self.depth)

    def pack_strip(self, operand: Expr, name: str, top: Ref, last: Expr, depth: Expr) -> Loop:
        row, step = self.counter(self.i), self.counter(self.k)
        source = minimum(poly(top) + row, last)
        copy = self.draft.assignment(_element(name, row, poly(step) - depth), operand)
        steps = self.map(step, *self.steps_of(source, depth), self.placed([copy], {self.i: source, self.k: step}))
        return self.map(row, 0, self.height, [steps])

    def kernel(self, tile: _Tile, top: Ref, last: Expr, depth: Expr, panel: Ref) -> Loop:
        """All rows take their common steps together. Along the side of a triangle, each has a few of its own."""
        draft, lane, step = self.draft, self.counter(self.j), self.counter(self.k)
        sums = [Ref(draft.declare("sum", self.dtype)) for _ in range(self.height)]
        column = poly(panel) * self.width + lane
        cells = [_element(self.sums, poly(top) - tile.top + row, column) for row in range(self.height)]

        def update(row: int) -> Statement:
            buffers: dict[Expr, Expr] = {self.product.total: sums[row]}
            buffers |= {each: _element(name, row, poly(step) - depth) for each, name in self.strips.items()}
            place = poly(tile.first_panel) + panel, poly(step) - self.front, lane
            buffers |= {each: _element(name, *place) for each, name in self.panels.items()}
            assignment = draft.assignment(sums[row], _replaced(self.product.update, buffers))
            return self.placed([assignment], {self.i: minimum(poly(top) + row, _last(tile.bottom)), self.k: step})[0]

        common = self.row_sums.between(self.i, top, last, for_all=True)
        start, stop = common.span(self.k, depth, poly(depth) + self.depth)
        has_lead, has_trail = (
            self.i in names(*(each.expr() for each in side)) for side in self.row_sums.limits(self.k)
        )
        lead, trail = list[Statement](), list[Statement]()
        for row in range(self.height):
            own_start, own_stop = self.steps_of(minimum(poly(top) + row, _last(tile.bottom)), depth)
            if has_lead:
                lead.append(self.loop(step, own_start, minimum(start, own_stop), [update(row)]))
            if has_trail:
                trail.append(self.loop(step, maximum(start, stop), own_stop, [update(row)]))
        together = self.loop(step, start, stop, map(update, range(self.height)))
        starts = [self.product.first] * self.height if self.starts_afresh else cells
        body = [*map(draft.assignment, sums, starts), *lead, together, *trail, *map(draft.assignment, cells, sums)]
        loop = self.map(lane, 0, self.width, body)
        return replace(loop, body=replace(loop.body, locals=tuple(each.name for each in sums)), lanes=self.vectors)

    def counter(self, wanted: str) -> Ref:
        return Ref(self.draft.declare(wanted, DType.int64))

    def set(self, target: Ref, value: Poly) -> Statement:
        return self.draft.assignment(target, widened(value.expr(), self.containers))

    def placed(self, statements: list[Statement], values: Mapping[str, Index]) -> tuple[Statement, ...]:
        """With the product's variables at these values."""
        body = self.draft.sequence(statements)
        for var, value in values.items():
            body = with_counter(body, var, poly(value).expr(), self.draft)
        return body.children

    def loop(self, var: Ref, start: Index, stop: Index, body: Iterable[Statement], step: int = 1) -> Loop:
        ends = poly(start).expr(), poly(stop).expr()
        return Loop(var.name, *ends, self.draft.sequence(body), const(step), id=self.draft.private_id())

    def map(self, var: Ref, start: Index, stop: Index, body: Iterable[Statement]) -> Loop:
        return replace(self.loop(var, start, stop, body), kind="map", proven=True)

    def when(self, tests: list[Expr], body: Sequence) -> Statement:
        if not tests:
            return body
        test = widened(reduce(partial(op, "and"), tests), self.containers)
        return If((test,), (body,), id=self.draft.private_id())


@dataclass(frozen=True)
class _Tile:
    top: Ref
    bottom: Expr
    left: Ref
    right: Ref
    first_panel: Ref


def _last(stop: Expr) -> Expr:
    return (poly(stop) - 1).expr()


def _element(name: str, *index: Index) -> Ref:
    return Ref(name, tuple(poly(each).expr() for each in index))


def _replaced(expr: Expr, new: Mapping[Expr, Expr]) -> Expr:
    return new.get(expr) or map_parts(expr, lambda part: _replaced(part, new))
