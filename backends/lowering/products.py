"""Gives small matrix products a register kernel, since for them a call of BLAS costs more than the arithmetic.

                                if 0 < K and K * M <= 4096:
                                    for i in map_range(0, N, 6):
                                        for j in map_range(M, lanes=2):
C[:, :] = A[:, :] @ B[:, :]  ->             sum_0 = 0                       # And so on for 6 rows.
                                            for k in range(K):
                                                sum_0 = sum_0 + A[i, k] * B[k, j]
                                            C[i, j] = sum_0
                                else:
                                    C[:, :] = A[:, :] @ B[:, :]
"""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from functools import partial, reduce

from sdfgtool.backends.lowering.libraries import MatrixProduct, matrix_letters, matrix_product
from sdfgtool.ir.algebra import Poly, ceil_div, may_fail, minimum, poly
from sdfgtool.ir.assumptions import as_assumed
from sdfgtool.ir.dtypes import DType
from sdfgtool.ir.expansion import batch_member, letter_extents, separate
from sdfgtool.ir.expr import ONE, TRUE, ZERO, Const, Expr, Ref, View, const, integer, op, substitute
from sdfgtool.ir.layout import address, region_strides, row_major, subscript
from sdfgtool.ir.lowered import Lowered, Lowering, Prefetch, parts_for
from sdfgtool.ir.nodes import Block, Contraction, If, Loop, Operation, Sequence, Statement, While
from sdfgtool.ir.rewriting import widened
from sdfgtool.ir.tree import every, map_bodies, walk, with_children
from sdfgtool.ir.typecheck import converted

_FACTOR_BYTES = 32 << 10  # Of the second factor, which each block of rows reads again: the smallest usual L1 cache.
_ROWS, _VECTORS = 6, 2  # 12 sums and their operands fit in 16 registers, and keep two FMA units busy.
_COMPLEX_ROWS = 4  # Each of one vector, which takes two registers.
_PREFETCHED_BYTES = 16 << 10  # Of each operand.
_MEMBERS_PER_THREAD, _ENDLESS = 4, const(1 << 40)


@dataclass(frozen=True)
class _Around:
    """The nearest loop, and the regions that the products in it have prefetched so far."""

    loop: Loop | While | None
    prefetched: set[Ref] = field(default_factory=set)


def add_register_kernels(program: Lowered) -> Lowered:
    if program.strict_fp or not every(Contraction, program.body):
        return program
    draft = Lowering(program)

    def sequence(body: Sequence, around: _Around) -> Sequence:
        return with_children(body, (new for child in body.children for new in statement(child, around)))

    def statement(node: Statement, around: _Around) -> list[Statement]:
        if isinstance(node, Block) and every(Contraction, node):
            return [_versions(each, around, draft) for each in node.operations]
        if isinstance(node, Sequence):
            return [sequence(node, around)]
        inside = _Around(node) if isinstance(node, Loop | While) else around
        return [map_bodies(node, lambda body: sequence(body, inside))]

    return draft.finish(sequence(program.body, _Around(None)))


def _versions(node: Operation, around: _Around, draft: Lowering) -> Statement:
    if not isinstance(node, Contraction) or not (product := _oriented(node, draft)):
        return Block((node,), id=draft.private_id())
    may_be_small = _may_be_small(node, product, bool(around.loop), draft)
    if not may_be_small and not product.batch:
        return Block((node,), id=draft.private_id())
    (*saves, apart), temporaries = separate(node, draft)
    assert isinstance(apart, Contraction)
    kernel, general = _Kernel(apart, product, draft), _shared_by_batch(apart, product, draft)
    statements: list[Statement] = [Block((each,), id=draft.private_id()) for each in saves]
    if not may_be_small:
        statements.append(general)
    elif (check := kernel.check()) == TRUE:
        statements.append(kernel.nest(around))
    else:
        bodies = draft.sequence([kernel.nest(around)]), draft.sequence([general])
        statements.append(If((check, TRUE), bodies, id=draft.private_id()))
    made = replace(draft.sequence(statements), locals=(*temporaries, *kernel.scratch))
    for each in walk(made):
        draft.derive(each, node)
    return made


def _shared_by_batch(node: Contraction, product: MatrixProduct, draft: Lowering) -> Statement:
    """If there are enough for all, each thread takes whole products. Otherwise the threads share out each of them."""
    together = Block((node,), id=draft.private_id())
    if not product.batch or not matrix_product(node, draft.containers):
        return together
    counter, count = draft.scalar("member"), letter_extents(node)[product.batch[0]]
    member = replace(batch_member(node, product.batch[0], counter), id=draft.private_id())
    loop = draft.loop(counter, ZERO, count, [Block((member,), id=draft.private_id())])
    shared = replace(loop, kind="map", schedule="auto", proven=True, source=node.source)
    is_enough = op("ge", widened(count, draft.containers), parts_for(_ENDLESS, _ENDLESS, const(_MEMBERS_PER_THREAD)))
    return If((is_enough, TRUE), (draft.sequence([shared]), draft.sequence([together])), id=draft.private_id())


def _may_be_small(node: Contraction, product: MatrixProduct, is_repeated: bool, draft: Lowering) -> bool:
    """A product of unknown size that runs only once is either large or takes no time."""
    containers = draft.containers
    dtype, extents = containers[node.target.name].dtype, letter_extents(node)
    sizes = [as_assumed(extents[letter], containers).constant for letter in (product.inner, product.columns)]
    inner, columns = (1 if size is None else size for size in sizes)
    return 0 < inner * columns * dtype.size <= _FACTOR_BYTES and (is_repeated or bool(product.batch) or all(sizes))


def _oriented(node: Contraction, draft: Lowering) -> MatrixProduct | None:
    """With the columns where the target is contiguous, if it is a product for this pass."""
    is_odd = (dtype := draft.containers[node.target.name].dtype) is DType.bool or dtype.is_narrow_float
    if is_odd or any(map(may_fail, letter_extents(node).values())):
        return None
    product = matrix_letters(node, draft.containers)
    if not product or not product.rows or not product.columns:
        return None
    strides = _strides(node.target, node.letters[-1], draft)
    if strides[product.columns] == ONE:
        return product
    return replace(product, rows=product.columns, columns=product.rows) if strides[product.rows] == ONE else None


def _strides(region: Ref, letters: str, draft: Lowering) -> dict[str, Expr]:
    return dict(zip(letters, region_strides(region, draft.containers[region.name]), strict=True))


def _updates(sums: list[Ref], left: list[Ref], right: list[Ref]) -> list[Expr]:
    """Of a real sum, or of the two parts of a complex one, which so takes four FMAs and nothing else."""
    if len(sums) == 1:
        return [op("add", sums[0], op("mul", left[0], right[0]))]
    (real, imaginary), (a, b), (c, d) = sums, left, right
    return [
        op("sub", op("add", real, op("mul", a, c)), op("mul", b, d)),
        op("add", op("add", imaginary, op("mul", a, d)), op("mul", b, c)),
    ]


class _Kernel:
    def __init__(self, node: Contraction, product: MatrixProduct, draft: Lowering) -> None:
        self.node, self.product, self.draft, self.extents = node, product, draft, letter_extents(node)
        self.dtype = draft.containers[node.target.name].dtype
        self.counters = {letter: draft.scalar(f"{letter}_at") for letter in self.extents}
        factors = sorted(zip(node.factors, node.letters, strict=False), key=lambda each: product.columns in each[1])
        self.first, self.second = factors
        self.scratch: tuple[str, ...] = ()  # To be owned outside the check, where a loop's iterations can share it.
        self.factor_size = poly(self.extents[product.inner]) * self.extents[product.columns]

    def check(self) -> Expr:
        inner, most = self.extents[self.product.inner], _FACTOR_BYTES // self.dtype.size
        if self.factor_size.constant is not None:
            return TRUE
        # The first tests keep the last from overflowing.
        limited = (inner, self.extents[self.product.columns], self.factor_size.expr())
        tests = [op("gt", inner, ZERO), *(op("le", each, const(most)) for each in limited)]
        return widened(reduce(partial(op, "and"), tests), self.draft.containers)

    def nest(self, around: _Around) -> Statement:
        """Unless the lanes can load the second factor as it lies, they get a copy."""
        product, draft = self.product, self.draft
        second, before, owned = self.element(*self.second), list[Statement](), tuple[str, ...]()
        if _strides(*self.second, draft)[product.columns] != ONE:
            letters = product.inner, product.columns
            length = const(self.factor_size.constant or _FACTOR_BYTES // self.dtype.size)
            owned = (draft.declare(f"{second.name}_packed", self.dtype, (length,)),)
            shape = tuple(self.extents[each] for each in letters)
            place = tuple(self.counters[each] for each in letters)
            source, second = second, Ref(owned[0], place, View(ZERO, shape, row_major(shape)))
            packing = self.over(product.inner, [self.over(product.columns, [draft.assignment(second, source)])])
            before.append(draft.when(widened(op("gt", self.extents[product.rows], ZERO), draft.containers), [packing]))
        height = self.height()
        operands = (self.first, self.second, (self.node.target, self.node.letters[-1]))
        hints = [self.prefetch(*each, height) for each in operands if self.is_followed(*each, around)]
        blocks = replace(
            self.over(product.rows, [*hints, self.block(height, second)]), step=const(height), schedule="auto"
        )
        self.scratch, owned = ((), owned) if product.batch else (owned, ())
        nest: Statement = replace(draft.sequence([*before, blocks]), locals=owned)
        for letter in reversed(product.batch):
            nest = replace(self.over(letter, [nest]), schedule="auto")
        return nest

    def size(self, letters: str) -> Poly:
        first, second = (self.extents[letter] for letter in letters if letter not in self.product.batch)
        return poly(first) * second

    def is_followed(self, region: Ref, letters: str, around: _Around) -> bool:
        """Whether the next product's matrix lies right behind this one, and nobody else prefetches it."""
        if batch := self.product.batch:
            distance = poly(_strides(region, letters, self.draft).get(batch[-1], ZERO))
        elif isinstance(loop := around.loop, Loop) and region not in around.prefetched:
            around.prefetched.add(region)
            start = address(region, self.draft.containers[region.name])
            distance = poly(substitute(start.expr(), {loop.var: op("add", Ref(loop.var), loop.step)})) - start
        else:
            return False
        return distance == self.size(letters)

    def prefetch(self, region: Ref, letters: str, height: int) -> Prefetch:
        """Each block of rows fetches its share of the next matrix."""
        draft, product, size = self.draft, self.product, self.size(letters)
        top, most = poly(self.counters[product.rows]), _PREFETCHED_BYTES // draft.containers[region.name].dtype.size
        others = [self.extents[each] for each in letters if each in (product.inner, product.columns)]
        for_row = poly(others[0]) if len(others) == 1 else ceil_div(size.expr(), self.extents[product.rows])
        own = (self.counters[each] if each in (product.rows, *product.batch) else ZERO for each in letters)
        to_next = size - top * _strides(region, letters, draft).get(product.rows, ZERO)
        ends = to_next + top * for_row, to_next + minimum((top + height) * for_row, size, most)
        return Prefetch((), (subscript(region, own), *(end.expr() for end in ends)), id=draft.private_id())

    def height(self) -> int:
        """Where the rows are known, the blocks share them evenly."""
        rows = as_assumed(self.extents[self.product.rows], self.draft.containers).constant or 0
        most = _COMPLEX_ROWS if self.dtype.is_complex else _ROWS
        return most if rows <= 0 else -(-rows // -(-rows // most))

    def block(self, height: int, second: Ref) -> Loop:
        """Rows past the end repeat the last one, and are not stored."""
        draft, product, dtype = self.draft, self.product, self.dtype
        top, end = self.counters[product.rows], self.extents[product.rows]
        is_whole = (integer(end) or 0) > 0 and (integer(end) or 0) % height == 0
        starts, steps, stores = list[Statement](), list[Statement](), list[Statement]()
        right = self.held("right", second, steps)
        for at in range(height):
            row = (poly(top) + at).expr()
            first = self.element(*self.first, row if is_whole or not at else minimum(row, poly(end) - 1))
            sums, left = self.held("sum", const(0, dtype), starts), self.held("left", first, steps)
            steps += map(draft.assignment, sums, _updates(sums, left, right))
            target = self.element(self.node.target, self.node.letters[-1], row)
            store = draft.assignment(target, self.result(op("complex", *sums) if dtype.is_complex else sums[0], target))
            exists = widened(op("lt", row, end), draft.containers)
            stores.append(store if is_whole or not at else draft.when(exists, [store]))
        summing = draft.loop(self.counters[product.inner], ZERO, self.extents[product.inner], steps)
        loop = self.over(product.columns, [*starts, summing, *stores])
        return replace(loop, lanes=1 if dtype.is_complex else _VECTORS)

    def held(self, wanted: str, value: Expr, into: list[Statement]) -> list[Ref]:
        """The value in a scalar, or its real and its imaginary part in two."""
        value = converted(value, self.dtype, self.draft.containers)
        parts = [op("real", value), op("imag", value)] if self.dtype.is_complex else [value]
        scalars = [self.draft.scalar(wanted, self.dtype.real) for _ in parts]
        into += map(self.draft.assignment, scalars, parts)
        return scalars

    def result(self, total: Expr, old: Ref) -> Expr:
        alpha, beta = (converted(each, self.dtype, self.draft.containers) for each in (self.node.alpha, self.node.beta))
        zero, one = const(0, self.dtype), const(1, self.dtype)
        new = total if alpha == one else op("mul", alpha, total)
        added = op("add", new, old if beta == one else op("mul", beta, old))
        if isinstance(beta, Const):
            return new if beta == zero else added
        return op("select", op("eq", beta, zero), new, added)

    def element(self, region: Ref, letters: str, row: Expr | None = None) -> Ref:
        return subscript(
            region, (row if row and each == self.product.rows else self.counters[each] for each in letters)
        )

    def over(self, letter: str, body: list[Statement]) -> Loop:
        loop = self.draft.loop(self.counters[letter], ZERO, self.extents[letter], body)
        return replace(loop, kind="map", proven=True, source=self.node.source)
