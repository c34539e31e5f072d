"""DaCe's process grids, and the arrays that lie on them in blocks, as plain messages."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import reduce
from typing import Any

from sdfgtool.errors import InvalidProgram, Unsupported
from sdfgtool.formats.dace.grid_code import DISTRIBUTED
from sdfgtool.formats.dace.scope import Scope
from sdfgtool.formats.dace.writes import Piece
from sdfgtool.formats.document import Json
from sdfgtool.ir.algebra import maximum, minimum, poly, product, simplify
from sdfgtool.ir.dtypes import DType
from sdfgtool.ir.expr import ONE, ZERO, Expr, Ref, Slice, const, names, op
from sdfgtool.ir.layout import region_shape, region_strides, subscript, window
from sdfgtool.ir.messages import message
from sdfgtool.ir.nodes import If, Loop, Message, Node, Statement


@dataclass(frozen=True)
class _Grid:
    """The ranks of the world fill `dims` in row-major order. Those that differ only in `kept` dimensions form a grid.

    In each of the `fixed` dimensions, only the ranks with that coordinate take part in the exchange of blocks.
    """

    dims: tuple[Expr, ...]
    kept: tuple[int, ...]
    fixed: tuple[tuple[int, Expr], ...] = ()

    def coordinate(self, rank: Expr, dim: int) -> Expr:
        return simplify(op("mod", op("floordiv", rank, product(self.dims[dim + 1 :]).expr()), self.dims[dim]))

    def has(self, rank: Expr) -> Expr:
        tests = (op("eq", self.coordinate(rank, dim), value) for dim, value in self.fixed)
        return _all(op("lt", rank, product(self.dims).expr()), *tests)


@dataclass(frozen=True)
class _Blocks:
    """Each dimension of a block has an extent, and one of the grid's dimensions along which the blocks lie."""

    grid: _Grid
    shape: tuple[Expr, ...]
    along: tuple[int, ...]

    def origin(self, rank: Expr) -> list[Expr]:
        return [
            (poly(self.grid.coordinate(rank, dim)) * size).expr()
            for dim, size in zip(self.along, self.shape, strict=True)
        ]


def _all(*tests: Expr) -> Expr:
    return reduce(lambda left, right: op("and", left, right), tests)


class Grids:
    """Makes the statements for one library node."""

    def __init__(self, scope: Scope, at: Node) -> None:
        self.scope, self.draft, self.source = scope, scope.draft, at.source

    def message(self, routine: str, operator: str = "", **operands: Any) -> Message:
        return message(routine, operands, operator, id=self.draft.private_id(), source=self.source)

    def only_if(self, test: Expr, *body: Statement) -> If:
        return If((test,), (self.draft.sequence(body),), id=self.draft.private_id(), source=self.source)

    def described(self, name: str, kind: str) -> Json:
        entry = self.scope.arrays.get(name) or self.scope.attributes[DISTRIBUTED[kind]][name]
        if entry.raw("type") != kind:
            raise InvalidProgram(f"{name or 'its operand'} is not a {kind}")
        return entry["attributes"]

    def grid(self, name: str, children: tuple[str, ...] = ()) -> _Grid:
        attributes, index = self.described(name, "ProcessGrid"), self.scope.subsets.index
        if not attributes.raw("is_subgrid"):
            if not (dims := tuple(map(index, attributes["shape"]))):
                raise InvalidProgram(f"the grid {name} has no dimension")
            return _Grid(dims, tuple(range(len(dims))))
        if name in children:
            raise InvalidProgram(f"the grid {name} is a part of itself")
        parent = self.grid(attributes.field("parent_grid", str), (*children, name))
        if len(flags := [bool(each.value) for each in attributes["color"]]) != len(parent.kept):
            raise InvalidProgram(f"the grid {name} needs a color for each of the {len(parent.kept)} dimensions")
        kept, fixed = tuple(dim for dim, flag in zip(parent.kept, flags, strict=True) if flag), parent.fixed
        if attributes.raw("exact_grid") not in (None, "None"):
            within, member = _Grid(tuple(parent.dims[dim] for dim in parent.kept), ()), index(attributes["exact_grid"])
            fixed += tuple(
                (dim, within.coordinate(member, at)) for at, dim in enumerate(parent.kept) if dim not in kept
            )
        return _Grid(parent.dims, kept, fixed)

    def handle(self, name: str) -> Ref:
        """It is made at the program's start, which all ranks reach."""
        grid, shared = self.grid(name), self.scope.shared
        if sizes := names(*grid.dims) - shared.arguments.keys():
            raise Unsupported(f"the grid {name}, since its extent {min(sizes)} is not an argument")
        if (key := (grid.dims, grid.kept)) not in shared.grids:
            result = Ref(self.draft.declare(name, DType.int64))
            keep = [const(int(dim in grid.kept)) for dim in range(len(grid.dims))]
            shared.grids[key] = self.message("grid", result=result, dims=grid.dims, keep=keep)
        return shared.grids[key].outputs[0]

    def blocks(self, name: str, local: Ref) -> _Blocks:
        attributes = self.described(name, "SubArray")
        grid, shape = self.grid(attributes.field("pgrid", str, "")), region_shape(local)
        along = [each.get(int) for each in attributes["correspondence"]] or list(range(len(shape)))
        if sorted(along) != list(range(len(grid.kept))) or len(along) != len(shape):
            raise Unsupported(
                f"the subarray {name}, since its dimensions are not those of its grid and of {local.name}"
            )
        return _Blocks(grid, shape, tuple(grid.kept[each] for each in along))

    def in_blocks(self, whole: Ref, blocks: _Blocks) -> Ref:
        """The array with its blocks one after another."""
        container = self.scope.containers[whole.name]
        if len(strides := region_strides(whole, container)) != len(blocks.shape):
            raise InvalidProgram(f"{whole.name} and its blocks differ in their number of dimensions")
        counts = tuple(blocks.grid.dims[dim] for dim in blocks.along)
        steps = tuple((poly(stride) * size).expr() for stride, size in zip(strides, blocks.shape, strict=True))
        return window(whole, container, (*counts, *blocks.shape), (*steps, *strides))

    def own_rank(self) -> tuple[Ref, Message]:
        rank = Ref(self.scope.declare("rank", DType.int64))
        return rank, self.message("rank", result=rank)

    def scatter(self, subarray: str, data: Ref, into: Ref, grid: str, copies: str) -> list[Piece]:
        (rank, asking), source = self.own_rank(), self.in_blocks(data, self.blocks(subarray, into))
        spreading = self.message("scatter", data=source, into=into, root=ZERO, comm=self.handle(grid))
        pieces: list[Piece] = [asking, self.only_if(self.grid(grid).has(rank), spreading)]
        if copies:
            copying = self.message("bcast", into=into, root=ZERO, comm=self.handle(copies))
            pieces.append(self.only_if(self.grid(copies).has(rank), copying))
        return pieces

    def gather(self, subarray: str, data: Ref, into: Ref, grid: str, parts: str) -> list[Piece]:
        """As in DaCe, the sum of the parts takes the place of the root's own."""
        (rank, asking), target = self.own_rank(), self.in_blocks(into, self.blocks(subarray, data))
        pieces: list[Piece] = [asking]
        if parts:
            summing = self.message("reduce", "sum", data=data, into=data, root=ZERO, comm=self.handle(parts))
            pieces.append(self.only_if(self.grid(parts).has(rank), summing))
        collecting = self.message("gather", data=data, into=target, root=ZERO, comm=self.handle(grid))
        return [*pieces, self.only_if(self.grid(grid).has(rank), collecting)]

    def redistribution(self, name: str, data: Ref, into: Ref) -> list[Piece]:
        """Each rank sends each other one what their blocks have in common."""
        attributes, (rank, asking) = self.described(name, "RedistrArray"), self.own_rank()
        old, new = (
            self.blocks(attributes.field("array_a", str), data),
            self.blocks(attributes.field("array_b", str), into),
        )
        if len(old.shape) != len(new.shape) or len(old.grid.kept) + len(old.grid.fixed) < len(old.grid.dims):
            raise Unsupported(f"the redistribution {name}, since no single rank has each element that it needs")
        requests = self.scope.temporary("requests", DType.int64, (product(new.grid.dims).expr(),))
        peer = Ref(self.scope.declare("peer", DType.int64))
        request = subscript(requests, (peer,))

        def with_each_peer(own: _Blocks, other: _Blocks, call: Callable[[list[Slice]], Message]) -> Loop:
            places = zip(own.origin(rank), other.origin(peer), own.shape, other.shape, strict=True)
            common = [
                Slice(maximum(poly(there) - here, 0), minimum(poly(there) + theirs - here, ours), ONE)
                for here, there, ours, theirs in places
            ]
            test = _all(own.grid.has(rank), other.grid.has(peer), *(op("lt", each.start, each.stop) for each in common))
            body = self.draft.sequence([self.only_if(test, call(common))])
            return Loop(peer.name, ZERO, product(other.grid.dims).expr(), body, id=self.draft.private_id())

        def send(common: list[Slice]) -> Message:
            return self.message("send", data=subscript(data, common), dest=peer, tag=ZERO, request=request)

        def receive(common: list[Slice]) -> Message:
            return self.message("recv", into=subscript(into, common), source=peer, tag=ZERO)

        waits = with_each_peer(old, new, lambda _: self.message("wait", requests=request))
        return [asking, with_each_peer(old, new, send), with_each_peer(new, old, receive), waits]
