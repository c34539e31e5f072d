"""Takes factorizations and short Fourier transforms of the device's arrays to the host's libraries, and back.

As loops they would take a few launches for each row or pass, and search for each pivot on one thread. Only their
operands travel. A kernel packs each one first, so that one transfer serves for any strides.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

from sdfgtool.analysis.kernels import LONGEST_HOST_TRANSFORM, suits_host
from sdfgtool.backends.lowering.libraries import suits_lapack
from sdfgtool.ir.algebra import poly
from sdfgtool.ir.devices import all_of, device_twin, is_on_device, kernels_in, runs_on_gpu, transfer
from sdfgtool.ir.expr import TRUE, ZERO, Expr, Ref, const, op, parts, refs
from sdfgtool.ir.lapack import ROLES, by_role, lapack_call
from sdfgtool.ir.layout import region_shape
from sdfgtool.ir.loops import Loops, field_of
from sdfgtool.ir.lowered import Lowered, Lowering
from sdfgtool.ir.nodes import Block, Cholesky, Fourier, Lapack, Loop, Node, Operation, Source, Statement
from sdfgtool.ir.tree import expressions, map_own_expressions, rewrite, walk

_Counts = Callable[..., Expr]  # From the indices of an element to whether the routine uses it.


def call_host_libraries(program: Lowered) -> Lowered:
    draft, containers = Lowering(program), program.containers

    def is_wanted(node: Node) -> bool:
        if not (isinstance(node, Lapack | Fourier) or (isinstance(node, Operation) and suits_lapack(node, containers))):
            return False
        operands = [expr for expr in expressions(node) if isinstance(expr, Ref)]
        if not all(ref.is_scalar for operand in operands for part in parts(operand) for ref in refs(part)):
            return False
        if sum(not each.slices for each in operands) > isinstance(node, Lapack):  # Only `info` may be an element.
            return False
        return _pays(node, operands) and any(is_on_device(containers[each.name]) for each in operands)

    def moved(node: Operation | Lapack) -> list[Statement]:
        trip = _Trip(draft, node.source)
        statements = trip.finish(trip.routine(node) if isinstance(node, Lapack) else trip.operation(node))
        if isinstance(node, Fourier) and poly(length := region_shape(node.target)[0]).constant is None:
            on_device = Block((replace(node, id=draft.private_id()),), id=draft.private_id())
            statements = [trip.when(op("le", length, const(LONGEST_HOST_TRANSFORM)), statements, [on_device])]
        for each in (each for statement in statements for each in walk(statement)):
            draft.derive(each, node)
        return statements

    def visit(node: Statement) -> list[Statement]:
        if isinstance(node, Lapack) and is_wanted(node):
            return moved(node)
        if not isinstance(node, Block) or not any(map(is_wanted, node.operations)):
            return [node]
        pieces = (
            moved(each) if is_wanted(each) else [Block((each,), id=draft.private_id())] for each in node.operations
        )
        return [statement for piece in pieces for statement in piece]

    return draft.finish(rewrite(program.body, visit, within=lambda node: not _may_be_kernel(node)))


def _pays(node: Node, operands: list[Ref]) -> bool:
    rows = poly(next(region_shape(each)[0] for each in operands if each.slices)).constant
    return rows is None or suits_host(node, rows)


def _may_be_kernel(node: Node) -> bool:
    """Many small factorizations are better off with a thread for each."""
    return isinstance(node, Loop) and (runs_on_gpu(node) or (node.schedule != "sequential" and not kernels_in(node)))


def _everywhere(*_: Expr) -> Expr:
    return TRUE


def _triangle(is_lower: bool) -> _Counts:
    return lambda i=ZERO, j=ZERO: op("ge" if is_lower else "le", i, j)


class _Trip(Loops):
    """`there` has the downloads, and `back` the uploads."""

    def __init__(self, draft: Lowering, source: Source | None) -> None:
        super().__init__(draft, source)
        self.there: list[Statement] = []
        self.back: list[Statement] = []

    def operation(self, node: Operation) -> list[Statement]:
        counts = _triangle(node.lower) if isinstance(node, Cholesky) else _everywhere
        target, *read = (expr for expr in expressions(node) if isinstance(expr, Ref))
        copies = iter([self.on_host(target, False, True), *(self.on_host(each, True, False, counts) for each in read)])
        block = Block((map_own_expressions(node, lambda _: next(copies)),), id=self.draft.private_id())
        return [*self.there, block, *self.back]

    def routine(self, node: Lapack) -> list[Statement]:
        """With a negative `info`, it has written nothing else."""
        *operands, (_, info) = by_role(node).items()
        counts = _triangle(node.lower) if node.routine == "potrf" else _everywhere
        copies = [
            self.on_host(ref, (node.routine, role) != ("getrf", "pivots"), ROLES[node.routine][role], counts)
            for role, ref in operands
        ]
        status = self.scalar("info", self.draft.containers[info.name].dtype)
        call = lapack_call(node.routine, [*copies, status], node.lower, id=node.id, source=node.source)
        handed_back = self.when(op("ge", status, ZERO), self.back)
        return [*self.there, self.store(status, ZERO), call, handed_back, self.store(info, status)]

    def on_host(self, operand: Ref, is_read: bool, is_written: bool, counts: _Counts = _everywhere) -> Ref:
        """Elements that do not count may have no value, and keep what they have."""
        draft, array, shape = self.draft, self.draft.containers[operand.name], region_shape(operand)
        if not is_on_device(array):
            return operand
        name = draft.declare(f"host_{operand.name}", array.dtype, shape)
        twin = device_twin(draft.containers[name], f"packed_{operand.name}", draft)
        self.owned += [name, twin]
        copy, packed = (all_of(each, draft.containers) for each in (name, twin))
        given, dense = field_of(operand), field_of(packed)

        def pack(*index: Expr) -> list[Statement]:
            store = self.store(dense(*index), given(*index))
            if counts is _everywhere:
                return [store]
            return [self.when(counts(*index), [store], [self.store(dense(*index), const(0, array.dtype))])]

        def unpack(*index: Expr) -> list[Statement]:
            store = self.store(given(*index), dense(*index))
            return [store if counts is _everywhere else self.when(counts(*index), [store])]

        if is_read:
            self.there += [*self.nest(shape, pack), transfer(copy, packed, draft.private_id(), draft)]
        if is_written:
            self.back += [transfer(packed, copy, draft.private_id(), draft), *self.nest(shape, unpack)]
        return copy
