"""Lowers a stencil of `gt4py.cartesian`: each statement is a stage, over the domain and the halo that others read."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from gt4py.cartesian.gtc import common, gtir
from gt4py.cartesian.gtc.gtir_to_oir import GTIRToOIR
from gt4py.cartesian.gtc.passes.oir_optimizations.utils import compute_extents

from sdfgtool.errors import BadArgument, Unsupported
from sdfgtool.frontends.gt4py.bodies import Body
from sdfgtool.frontends.gt4py.layouts import Kind, Variant
from sdfgtool.frontends.gt4py.nests import Item, Stage, Sweep, entangled, nest
from sdfgtool.frontends.gt4py.signature import Lowered, Range, Signature
from sdfgtool.frontends.gt4py.terms import Field, Term, below
from sdfgtool.ir.algebra import maximum, minimum, poly
from sdfgtool.ir.dtypes import DType
from sdfgtool.ir.expr import COMPARISONS, ZERO, Expr, Ref, const
from sdfgtool.ir.nodes import While

AXES: Mapping[str, Kind] = {"I": "horizontal", "J": "horizontal", "K": "vertical"}
DOMAIN = tuple(f"domain {axis}" for axis in AXES)  # As scalars, which no parameter can be called like.
_DATA: Kind = "data"
_OPERATORS = {"+": "add", "-": "sub", "*": "mul", "/": "div", **{sign: name for name, sign in COMPARISONS.items()}}
Halo = tuple[tuple[int, int], ...]  # For I and J, how far it starts and ends from the domain.


@dataclass(frozen=True)
class Stencil:
    """GT4Py's tree, with the halos that it has worked out: of each field, and of each statement of each loop."""

    tree: Any
    fields: Mapping[str, Halo]
    statements: tuple[tuple[Halo, ...], ...]

    @staticmethod
    def of(tree: Any) -> Stencil:
        fields, blocks = compute_extents(staged := GTIRToOIR().visit(tree))
        executions = (loop.sections[0].horizontal_executions for loop in staged.vertical_loops)
        statements = tuple(tuple(tuple(blocks[id(each)]) for each in loop) for loop in executions)
        return Stencil(tree, {str(name): tuple(halo) for name, halo in fields.items()}, statements)

    def lower(self, variant: Variant) -> Lowered:
        return _Lowering(self, variant).lowered()


@dataclass(frozen=True)
class _If:
    condition: Term
    yes: tuple[_Statement, ...]
    no: tuple[_Statement, ...] = ()
    region: Any = None  # GT4Py's mask, if the condition stands for one.


@dataclass(frozen=True)
class _While:
    condition: Term
    body: tuple[_Statement, ...]


@dataclass(frozen=True)
class _Assign:
    target: Term
    value: Term


_Statement = _If | _While | _Assign


class _Lowering:
    def __init__(self, stencil: Stencil, variant: Variant) -> None:
        self.stencil, self.signature = stencil, Signature(variant)
        self.terms, self.aliases = self.signature.terms, variant.aliases
        self.signature.kinds.update(AXES)
        self.fields: dict[str, Field] = {}
        self.scalars: dict[str, Term] = {}
        for each in stencil.tree.params:
            name, dtype = str(each.name), _dtype(each)
            if isinstance(each, gtir.FieldDecl):
                data = _data_dims(each)
                dims = {axis: AXES[axis] for axis in _axes(each)} | dict.fromkeys(data, _DATA)
                self.fields[name] = self.signature.field(name, dtype, dims, data)
            else:
                self.scalars[name] = self.signature.scalar(name, dtype)
        self.sizes = {
            axis: self.signature.scalar(name, DType.int64).detail for axis, name in zip(AXES, DOMAIN, strict=True)
        }
        self.levels: Range = ZERO, Ref(self.sizes["K"])

    def lowered(self) -> Lowered:
        tree, items = self.stencil.tree, list[Item]()
        for each in (each for loop in tree.vertical_loops for each in loop.temporaries):
            spans = self._ranges(self.stencil.fields.get(each.name, ((0, 0), (0, 0)))) | {"K": self.levels}
            data = {dim: (ZERO, const(size)) for dim, size in _data_dims(each).items()}
            self.signature.kinds.update(dict.fromkeys(data, _DATA))
            ranges = {axis: spans[axis] for axis in _axes(each)} | data
            self.fields[each.name] = self._temporary(each.name, _dtype(each), ranges)
        for loop, halos in zip(tree.vertical_loops, self.stencil.statements, strict=True):
            items += self._computation(loop, halos)
        return self.signature.finish(tree.name.rpartition(".")[2], nest(items, self.signature))

    def _computation(self, loop: Any, halos: tuple[Halo, ...]) -> list[Item]:
        before: list[Item] = []
        ends, guard = list(self.levels), self.terms.const(True, DType.bool)
        for side, bound in enumerate((loop.interval.start, loop.interval.end)):
            if isinstance(bound, common.AxisBound):
                ends[side] = self._place(bound, "K")
                continue
            level = self.terms.cast(self._term(bound.offset), DType.int64)
            if level.dims:  # The computation may change the field that bounds it.
                reach = tuple((min(each[at][0] for each in halos), max(each[at][1] for each in halos)) for at in (0, 1))
                saved = self.terms.load(self._temporary("level", DType.int64, self._ranges(reach)))
                before.append(self._stage(_Assign(saved, level), self._ranges(reach)))
                level = saved
            guard = self.terms.apply("and", guard, self.terms.apply(("ge", "lt")[side], self.terms.index("K"), level))
        stages, levels = [], (ends[0], ends[1])
        for node, halo in zip(loop.body, halos, strict=True):
            ranges = self._ranges(halo) | {"K": levels}
            for piece, clipped in self._pieces(self._statement(node), ranges, halo):
                stages.append(self._stage(piece if guard.op == "const" else _If(guard, (piece,)), clipped))
        is_parallel = loop.loop_order == common.LoopOrder.PARALLEL
        self._check_aliases(stages, is_parallel)
        if not stages or (is_parallel and not any(entangled(stage.accesses, "K") for stage in stages)):
            return [*before, *stages]
        is_forward = loop.loop_order != common.LoopOrder.BACKWARD
        return [*before, Sweep("K", levels, is_forward, tuple(stage.without("K") for stage in stages))]

    def _pieces(
        self, statement: _Statement, ranges: dict[str, Range], halo: Halo
    ) -> Iterator[tuple[_Statement, dict[str, Range]]]:
        """A region only narrows the ranges. Each statement in a branch sees all that those before it have written."""
        if isinstance(statement, _If) and statement.region:
            for inner in statement.yes:
                yield from self._pieces(inner, ranges | self._clipped(ranges, statement.region), halo)
        elif isinstance(statement, _If) and _reads_neighbours_of_targets(statement):
            taken = self.terms.load(self._temporary("taken", DType.bool, self._ranges(halo) | {"K": self.levels}))
            yield _Assign(taken, statement.condition), ranges
            for condition, side in ((taken, statement.yes), (self.terms.apply("not", taken), statement.no)):
                for piece, clipped in (each for inner in side for each in self._pieces(inner, ranges, halo)):
                    yield _If(condition, (piece,)), clipped
        else:
            yield statement, ranges

    def _check_aliases(self, stages: list[Stage], is_parallel: bool) -> None:
        """GT4Py has made sure of this for each name, but not for two names of one field."""
        for name, other in self.aliases:
            has_halo = any(any(ends) for each in (name, other) for ends in self.stencil.fields[each])
            tied = (entangled(stage.accesses, "K") for stage in stages if is_parallel)
            if has_halo or any(self.fields[name] in each for each in tied):
                raise BadArgument(
                    f"{other} and {name} are one array, which {self.stencil.tree.name} both writes and reads at "
                    "other points; pass a copy"
                )

    def _temporary(self, name: str, dtype: DType, ranges: Mapping[str, Range]) -> Field:
        return self.signature.temporary(name, dtype, ranges).cover(ranges)

    def _ranges(self, halo: Halo) -> dict[str, Range]:
        ends = zip("IJ", halo, strict=False)
        return {axis: (const(low), (poly(Ref(self.sizes[axis])) + high).expr()) for axis, (low, high) in ends}

    def _place(self, bound: Any, axis: str) -> Expr:
        return (
            poly(0 if bound.level == common.LevelMarker.START else Ref(self.sizes[axis])) + int(bound.offset)
        ).expr()

    def _clipped(self, ranges: Mapping[str, Range], mask: Any) -> dict[str, Range]:
        clipped = {}
        for axis, interval in zip("IJ", mask.intervals, strict=True):
            start, stop = ranges[axis]
            start = maximum(start, self._place(interval.start, axis)) if interval.start else start
            clipped[axis] = start, minimum(stop, self._place(interval.end, axis)) if interval.end else stop
        return clipped

    def _stage(self, statement: _Statement, ranges: Mapping[str, Range]) -> Stage:
        _add(statement, body := Body(self.signature, clamps_offsets=True))
        return Stage(ranges, body.sequence(), tuple(body.accesses))

    def _statement(self, node: Any) -> _Statement:
        def block(nodes: list[Any]) -> tuple[_Statement, ...]:
            return tuple(map(self._statement, nodes))

        match node:
            case gtir.ParAssignStmt():
                target = self._term(node.left)
                return _Assign(target, self.terms.cast(self._term(node.right), target.dtype))
            case gtir.FieldIfStmt() | gtir.ScalarIfStmt():
                no = block(node.false_branch.body) if node.false_branch else ()
                return _If(self._term(node.cond), block(node.true_branch.body), no)
            case gtir.While():
                return _While(self._term(node.cond), block(node.body))
            case gtir.HorizontalRestriction():
                return _If(self._inside(node.mask), block(node.body), region=node.mask)
        raise Unsupported(f"GT4Py's {type(node).__name__} in {self.stencil.tree.name}")

    def _inside(self, mask: Any) -> Term:
        terms = self.terms
        inside = terms.const(True, DType.bool)
        for axis, interval in zip("IJ", mask.intervals, strict=True):
            for relation, bound in (("ge", interval.start), ("lt", interval.end)):
                if bound:
                    is_start = bound.level == common.LevelMarker.START
                    edge = terms.const(0, DType.int64) if is_start else terms.scalar(self.sizes[axis], DType.int64)
                    holds = terms.apply(relation, terms.index(axis), terms.plus(edge, bound.offset))
                    inside = terms.apply("and", inside, holds)
        return inside

    def _term(self, node: Any) -> Term:
        terms = self.terms
        match node:
            case gtir.Literal():
                return terms.literal(str(getattr(node.value, "value", node.value)), _dtype(node))
            case gtir.ScalarAccess():
                return self.scalars[node.name]
            case gtir.FieldAccess():
                return self._load(node)
            case gtir.IteratorAccess():
                return terms.cast(terms.index(node.name.value), _dtype(node))
            case gtir.Cast():
                return terms.cast(self._term(node.expr), _dtype(node))
            case gtir.UnaryOp():
                operand, sign = self._term(node.expr), node.op.value
                return operand if sign == "+" else terms.call("neg" if sign == "-" else "not", operand)
            case gtir.BinaryOp() if node.op.value != "@":
                name = _OPERATORS.get(node.op.value, node.op.value)
                return terms.call(name, self._term(node.left), self._term(node.right))
            case gtir.TernaryOp():
                return terms.select(*map(self._term, (node.cond, node.true_expr, node.false_expr)))
            case gtir.NativeFuncCall():
                name, args = node.func.value, list(map(self._term, node.args))
                return terms.cast(args[0], DType[name]) if name in DType.__members__ else terms.call(name, *args)
        raise Unsupported(f"GT4Py's {type(node).__name__} in {self.stencil.tree.name}")

    def _load(self, node: Any) -> Term:
        terms, field, offset = self.terms, self.fields[node.name], node.offset
        index = {axis: terms.index(axis, offset.to_dict()[axis.lower()] or 0) for axis in AXES}
        if not isinstance(offset, common.CartesianOffset):
            level = terms.const(offset.k, DType.int64) if isinstance(offset.k, int) else self._term(offset.k)
            is_relative = isinstance(offset, common.VariableKOffset)
            index["K"] = terms.call("add", index["K"], level) if is_relative else level
        return terms.load(
            field, [*(index[dim] for dim in field.dims if dim in AXES), *map(self._term, node.data_index)]
        )


def _add(statement: _Statement, body: Body) -> None:
    if isinstance(statement, _Assign):
        body.assign([(statement.target, statement.value)])
    elif isinstance(statement, _If):
        condition, sides = body.value(statement.condition), []
        for side in (statement.yes, statement.no):
            with body.nested():
                for inner in side:
                    _add(inner, body)
                sides.append(body.sequence())
        body.branch(condition, *sides)
    else:
        goes_on = body.scalar(DType.bool, "goes_on")
        body.store(goes_on, body.value(statement.condition))
        with body.nested():
            for inner in statement.body:
                _add(inner, body)
            body.store(goes_on, body.value(statement.condition))
            repeated = body.sequence()
        body.add(While(goes_on, repeated, id=body.draft.next_id()))


def _all_in(statement: _Statement) -> Iterator[_Statement]:
    yield statement
    if not isinstance(statement, _Assign):
        for inner in statement.body if isinstance(statement, _While) else (*statement.yes, *statement.no):
            yield from _all_in(inner)


def _reads_neighbours_of_targets(statement: _Statement) -> bool:
    statements = list(_all_in(statement))
    targets = {each.target.detail for each in statements if isinstance(each, _Assign)}
    read = below(each.value if isinstance(each, _Assign) else each.condition for each in statements)
    loads = (term for term in read if term.op == "load" and term.detail in targets)
    return any(index.offset_along(axis) for load in loads for index in load.args for axis in "IJ")


def _dtype(node: Any) -> DType:
    return DType[node.dtype.name.lower()]


def _axes(declaration: Any) -> list[str]:
    return [axis for axis, has in zip(AXES, declaration.dimensions, strict=True) if has]


def _data_dims(declaration: Any) -> dict[str, int]:
    return {str(at): int(size) for at, size in enumerate(declaration.data_dims)}
