"""Evaluates the IR of `gt4py.next` to terms: functions are inlined, tuples taken apart, and reductions unrolled."""

from __future__ import annotations

import math
from collections import ChainMap
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import partial, reduce
from typing import Any

import numpy as np
from gt4py.next.iterator import builtins
from gt4py.next.iterator import ir as itir
from gt4py.next.type_system import type_specifications as ts

from sdfgtool.errors import BadArgument, Unsupported, suggestion
from sdfgtool.frontends.gt4py.layouts import Kind
from sdfgtool.frontends.gt4py.signature import Signature
from sdfgtool.frontends.gt4py.terms import Field, Term
from sdfgtool.ir.dtypes import DType
from sdfgtool.ir.expr import Ref, integer
from sdfgtool.ir.nodes import Source

_OPERATORS = {
    "plus": "add",
    "minus": "sub",
    "multiplies": "mul",
    "divides": "div",
    "less": "lt",
    "less_equal": "le",
    "greater": "gt",
    "greater_equal": "ge",
    "not_eq": "ne",
    "and_": "and",
    "or_": "or",
    "not_": "not",
    "xor_": "ne",
}
_BITWISE = {"and_": "bitand", "or_": "bitor", "xor_": "bitxor"}
Box = Mapping[str, tuple[Term, Term]]
Value = Any  # A term, a dimension's name, a box, a function, or a tuple of those.


@dataclass(frozen=True)
class Table:
    """A connectivity: for each index of `rows`, `width` neighbours along `local`, which are indices of `target`.

    Its `length` only guides choices.
    """

    rows: str
    local: str
    target: str
    length: int
    width: int
    skip_value: int | None
    dtype: DType


@dataclass(frozen=True, eq=False)
class Scan:
    """The `state` starts with the `first` values, and the `results` have it for each level."""

    axis: str
    is_forward: bool
    first: tuple[Term, ...]
    state: tuple[Field, ...]
    results: tuple[Field, ...]


@dataclass(frozen=True)
class Output:
    field: Field
    box: Box
    value: Term


@dataclass(frozen=True)
class Assignment:
    """All its values are read before any is written."""

    outputs: list[Output]
    source: Source | None


def table_parameter(name: str) -> str:
    return f"{name} table"


def leaves(value: Value) -> Iterator[Any]:
    if isinstance(value, tuple):
        for each in value:
            yield from leaves(each)
    else:
        yield value


def leaf_types(name: str, type_: Any) -> Iterator[tuple[str, Any]]:
    """The fields and scalars in a parameter, with their names."""
    if isinstance(type_, ts.TupleType):
        for at, each in enumerate(type_.types):
            yield from leaf_types(f"{name}[{at}]", each)
    else:
        yield name, type_


def _each(change: Callable[..., Value], *values: Value) -> Value:
    if isinstance(values[0], tuple):
        return tuple(_each(change, *members) for members in zip(*values, strict=True))
    return change(*values)


class Evaluator:
    """An iterator stands for its field, and a list of neighbours for a field with a local dimension.

    That is exact for the stencils that GT4Py's front end makes, each of which shifts at most once.
    """

    def __init__(
        self, program: Any, tables: Mapping[str, Table], axis: str | None, signature: Signature, has_equal_outputs: bool
    ) -> None:
        self.program, self.tables, self.axis = program, tables, axis
        self.signature, self.terms = signature, signature.terms
        self.scans: dict[Field, Term] = {}  # By each of its results.
        self.names: dict[Term, str] = {}
        self.twins: dict[tuple[Field, Field], None] = {}
        self._has_equal_outputs, self._outputs = has_equal_outputs, list[Field]()
        self._globals: dict[str, Value] = {str(each.id): self._parameter(each.id, each.type) for each in program.params}
        for each in program.function_definitions:
            self._globals[each.id] = partial(self._call, each, ChainMap(self._globals))
        self._indices = {name: self._table(name, table) for name, table in sorted(tables.items())}
        if axis:
            signature.kinds.setdefault(axis, "vertical")

    def assignments(self) -> Iterator[Assignment]:
        for statement in [*self.program.declarations, *self.program.body]:
            if not isinstance(statement, itir.SetAt):
                raise Unsupported(f"GT4Py's {type(statement).__name__} in {self.program.id}")
            scope, place = ChainMap(self._globals), statement.target.location
            targets = self._value(statement.target, scope)
            self._outputs = [each.detail for each in leaves(targets)] if self._has_equal_outputs else []
            boxes, values = self._value(statement.domain, scope), self._value(statement.expr, scope)
            boxes = boxes if isinstance(boxes, tuple) else _each(lambda _: boxes, targets)  # noqa: B023
            outputs = [
                Output(target.detail, box, self.terms.cast(value, target.dtype))
                for target, box, value in zip(*map(leaves, (targets, boxes, values)), strict=True)
            ]
            yield Assignment(outputs, Source(place.filename or "", place.line) if hasattr(place, "line") else None)

    def _parameter(self, name: str, type_: Any) -> Value:
        if isinstance(type_, ts.TupleType):
            return tuple(self._parameter(f"{name}[{at}]", each) for at, each in enumerate(type_.types))
        if isinstance(type_, ts.FieldType):
            dims: dict[str, Kind] = {dim.value: dim.kind.value for dim in type_.dims}
            return self.terms.load(self.signature.field(str(name), _dtype(type_.dtype), dims, {}))
        if isinstance(type_, ts.ScalarType) and type_.kind.name.lower() in DType.__members__:
            return self.signature.scalar(str(name), _dtype(type_))
        raise Unsupported(f"the parameter {name} of {self.program.id}, which has the type {type_}")

    def _table(self, name: str, table: Table) -> Term:
        dims: dict[str, Kind] = {table.rows: "horizontal", table.local: "local"}
        self.signature.kinds.setdefault(table.target, "horizontal")
        field = self.signature.field(table_parameter(name), table.dtype, dims, {table.local: table.width}, True)
        return self.terms.load(field)

    def _value(self, node: Any, scope: ChainMap[str, Value]) -> Value:
        while isinstance(node, itir.FunCall) and isinstance(node.fun, itir.Lambda):  # One for each assignment.
            node, scope = node.fun.expr, self._bound(node.fun, scope, [self._value(arg, scope) for arg in node.args])
        match node:
            case itir.Literal():
                return self.terms.literal(node.value, _dtype(node.type))
            case itir.SymRef():
                return scope[node.id] if node.id in scope else self._builtin(str(node.id))
            case itir.Lambda():
                return partial(self._call, node, scope)
            case itir.AxisLiteral():
                self.signature.kinds.setdefault(node.value, node.kind.value)
                return node.value
            case itir.OffsetLiteral():
                return node.value if isinstance(node.value, str) else self.terms.const(node.value, DType.int64)
            case itir.CartesianOffset():
                return self._value(node.domain, scope), self._value(node.codomain, scope)
            case itir.FunCall():
                return self._value(node.fun, scope)(*(self._value(arg, scope) for arg in node.args))
        raise Unsupported(f"GT4Py's {type(node).__name__} in {self.program.id}")

    def _bound(self, function: Any, scope: ChainMap[str, Value], args: list[Value]) -> ChainMap[str, Value]:
        own = {str(each.id): arg for each, arg in zip(function.params, args, strict=True)}
        for name, value in own.items():
            if isinstance(value, Term) and not name.startswith("__"):
                self.names.setdefault(value, name.partition("ᐞ")[0])
        return ChainMap({**scope.maps[0], **own}, self._globals)

    def _call(self, function: Any, scope: ChainMap[str, Value], *args: Value) -> Value:
        return self._value(function.expr, self._bound(function, scope, list(args)))

    def _builtin(self, name: str) -> Value:
        terms = self.terms
        if name in builtins.ARITHMETIC_BUILTINS:
            return partial(self._arithmetic, name)
        if name in builtins.TYPE_BUILTINS:
            return DType[name]
        functions: dict[str, Callable[..., Value]] = {
            "as_fieldop": lambda stencil, *_: stencil,
            "deref": lambda field: field,
            "make_const_list": lambda value: value,
            "make_tuple": lambda *members: members,
            "tuple_get": lambda at, members: members[at.detail],
            "cast_": terms.cast,
            "index": lambda dim: terms.cast(terms.index(dim), DType.int32),
            "named_range": lambda dim, start, stop: {dim: (start, stop)},
            "cartesian_domain": lambda *ranges: dict(ChainMap(*ranges)),
            "unstructured_domain": lambda *ranges: dict(ChainMap(*ranges)),
            "get_domain_range": self._domain_range,
            "if_": lambda condition, yes, no: _each(partial(terms.select, condition), yes, no),
            "concat_where": lambda condition, yes, no: _each(partial(terms.select, condition), yes, no),
            "broadcast": lambda field, dims: _each(lambda each: self._along(each, dims), field),
            "shift": lambda offset, by: lambda field: _each(partial(self._shifted, offset, by), field),
            "neighbors": self._neighbours,
            "list_get": lambda at, field: self._picked(field, at),
            "map_list": lambda function: lambda *lists: self._along(function(*lists), self._locals(*lists)),
            "reduce": lambda function, first: partial(self._reduced, function, first),
            "scan": lambda function, forward, first: partial(self._scanned, function, forward, first),
        }
        if name not in functions:
            raise Unsupported(f"GT4Py's {name} in {self.program.id}")
        return functions[name]

    def _arithmetic(self, name: str, *args: Term | str) -> Term:
        """A dimension is compared by its index."""
        operands = [self.terms.index(arg) if isinstance(arg, str) else arg for arg in args]
        operator = _BITWISE[name] if name in _BITWISE and operands[0].dtype.is_integer else _OPERATORS.get(name, name)
        result = self.terms.call(operator, *operands)
        return self.terms.cast(result, operands[0].dtype) if name == "power" else result

    def _domain_range(self, load: Term, dim: str) -> tuple[Term, Term]:
        terms, field = self.terms, next((each for each in self._outputs if each.dims == load.detail.dims), load.detail)
        if field is not load.detail:
            self.twins[field, load.detail] = None
        symbols = (each[field.dims.index(dim)] for each in (field.origins, field.shape))
        origin, size = (
            terms.scalar(each.name, DType.int64)
            if isinstance(each, Ref)
            else terms.const(integer(each) or 0, DType.int64)
            for each in symbols
        )
        return terms.apply("neg", origin), terms.apply("sub", size, origin)

    def _locals(self, *lists: Term) -> list[str]:
        return sorted({dim for each in lists for dim in each.dims if self.signature.kinds[dim] == "local"})

    def _along(self, term: Term, dims: list[str]) -> Term:
        """Only a local dimension need be kept, since a reduction finds its length by it."""
        lacking = [dim for dim in dims if self.signature.kinds[dim] == "local" and dim not in term.dims]
        return self.terms.make("same", (term, *map(self.terms.index, lacking)), term.dtype) if lacking else term

    def _shifted(self, offset: str | tuple[str, str], by: Term, field: Term) -> Term:
        if isinstance(offset, str):
            return self._neighbours(offset, field, by)
        here, there = offset
        return self.terms.moved(field, there, self.terms.call("add", self.terms.index(here), by))

    def _neighbours(self, offset: str, field: Term, at: Term | None = None) -> Term:
        """All, or the one `at` this place in the table. A missing one is 0, and nothing is read for it."""
        if offset not in self.tables:
            hint = suggestion(offset, self.tables)
            raise BadArgument(f"{self.program.id} needs a table of neighbours for {offset} in offset_provider{hint}")
        table, index, exists = self.tables[offset], self._indices[offset], self._exists(offset)
        if at:  # The field keeps a local dimension of its own.
            index, exists = self._picked(index, at), self._picked(exists, at)
        value = self.terms.select(
            exists, self.terms.moved(field, table.target, index), self.terms.const(0, field.dtype)
        )
        return value if at else self._along(value, [table.local])

    def _exists(self, offset: str) -> Term:
        if (skip_value := self.tables[offset].skip_value) is None:
            return self.terms.const(True, DType.bool)
        return self.terms.apply("ne", self._indices[offset], self.terms.const(skip_value, self.tables[offset].dtype))

    def _picked(self, field: Term, at: Term) -> Term:
        return reduce(lambda term, dim: self.terms.moved(term, dim, at), self._locals(field), field)

    def _reduced(self, function: Callable[[Term, Term], Term], total: Term, field: Term) -> Term:
        (local,) = self._locals(field)
        offsets = sorted((name for name, each in self.tables.items() if each.local == local), key=local.__ne__)
        if not offsets:
            raise BadArgument(f"{self.program.id} reduces over {local}, which no table in offset_provider has")
        table, places = (
            self.tables[offsets[0]],
            {dim for dim in field.dims if self.signature.kinds[dim] == "horizontal"},
        )
        if table.skip_value is not None and places - {table.rows}:
            raise Unsupported(
                f"a reduction over {local} on {min(places - {table.rows})} in {self.program.id}, since its table tells "
                f"of missing neighbours only on {table.rows}; reduce first, and shift the result"
            )
        if total.dtype.is_float and abs(total.detail) >= np.finfo(total.dtype.name).max:  # It stands for infinity.
            total = self.terms.const(math.copysign(math.inf, total.detail), total.dtype)
        for at in (self.terms.const(at, DType.int64) for at in range(table.width)):
            exists = self._picked(self._exists(offsets[0]), at)
            total = self.terms.select(exists, function(total, self._picked(field, at)), total)
        return total

    def _scanned(self, function: Callable[..., Value], forward: Term, first: Value, *args: Value) -> Value:
        if self.axis is None:
            raise Unsupported(f"a scan without an axis in {self.program.id}")
        terms, initial = self.terms, tuple(leaves(first))
        across = tuple(sorted({dim for arg in leaves(args) for dim in arg.dims} - {self.axis}))
        state = tuple(self.signature.temporary("state", each.dtype, across) for each in initial)
        results = tuple(self.signature.temporary("scanned", each.dtype, (*across, self.axis)) for each in initial)
        place = tuple(map(terms.index, results[0].dims))
        carried = (terms.make("carry", place, field.dtype, field) for field in state)
        following = leaves(function(_each(lambda _: next(carried), first), *args))
        following_state = tuple(terms.cast(each, field.dtype) for each, field in zip(following, state, strict=True))
        scan = Scan(self.axis, bool(forward.detail), initial, state, results)
        self.scans |= dict.fromkeys(results, terms.make("scan", following_state, DType.bool, scan))
        loads = map(terms.load, results)
        return _each(lambda _: next(loads), first)


def _dtype(type_: Any) -> DType:
    return DType[type_.kind.name.lower()]
