"""Expressions on vectors as C++, in the compilers' vector extensions and the helpers of `lanes.hpp`."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial, reduce

from sdfgtool.backends.cxx.expressions import ATOM, INFIX, OPERAND_PRECEDENCE, UNARY, ExpressionPrinter, Printed
from sdfgtool.backends.cxx.names import Names, c_type
from sdfgtool.backends.lowering.simd.blending import BlendedStore
from sdfgtool.ir.dtypes import DType
from sdfgtool.ir.expr import (
    COMPARISONS,
    PREDICATES,
    TRUE,
    ZERO,
    Cast,
    Const,
    Expr,
    Op,
    Ref,
    cast,
    integer,
    is_small_power,
    op,
    operands_of,
    parts,
)
from sdfgtool.ir.lowered import Lanes, Store, Varying, joins_lanes
from sdfgtool.ir.typecheck import Containers, operand_type

_ON_MASKS = {"both": "&", "either": "|", "min": "&", "max": "|"}
_PREFIX = {"neg": "-", "bitnot": "~"}


class VectorExpressions(ExpressionPrinter):
    """`vector_types` has the spelling of each type that was named, and `lane_functions` the helpers called on vectors.

    A subscript, and whatever is computed lane by lane, is printed as scalar code for the lane that the index names.
    """

    def __init__(self, containers: Containers, identifiers: Names) -> None:
        super().__init__(containers, identifiers)
        self.region: Lanes | None = None
        self.vector_types: dict[str, str] = {}
        self.lane_functions: set[str] = set()
        self.complex_functions: set[str] = set()
        self._is_in_lane = False
        self._varying: dict[Expr, bool] = {}

    def vector_type(self, dtype: DType, lane_bytes: int | None = None) -> str:
        assert lane_bytes or self.region
        width = lane_bytes or getattr(self.region, "lane_bytes", 0)
        element = f"int{8 * width}_t" if dtype is DType.bool else c_type(dtype.real)
        spelling, name = f"sdfg::v::Vector<{element}, SDFG_VECTOR_BYTES / {width}>", f"v{width}_{dtype}_t"
        self.vector_types[name] = f"sdfg::vc::Pair<{spelling}>" if dtype.is_complex else spelling
        self.dtypes.add(dtype)
        return name

    def assignment(self, target: Ref, value: Expr) -> str:
        """To a varying container."""
        return f"{self.element(target)} = {self._as(value, self.containers[target.name].dtype)[0]};"

    def store(self, node: Store) -> str:
        dtype, masks = self.containers[node.target.name].dtype, self._masks(node.mask)
        if node.step:
            operands = [f"&{self.element(node.target)}", self._as(node.value, dtype)[0], *masks]
            if isinstance(node, BlendedStore):
                operands += self._masks(node.room)
                return f"sdfg::v::store_blended({', '.join(operands)});"
            return f"{_home(dtype)}store<{node.step}>({', '.join(operands)});"
        assert self.region
        with self._in_lane(True):
            element, value = self.element(node.target), self.stored(node.value, dtype)
        statement = f"{element} = {value};"
        if isinstance(self.containers[node.target.name], Varying):
            statement = f"{_home(dtype)}set({element}, {self.names[self.region.index]}, {_as_lane(value, dtype)});"
        count = "" if masks else f"<{self.names[self.region.count]}>"
        return f"sdfg::v::each{count}({', '.join([*masks, self._lambda(statement)])});"

    def element(self, ref: Ref, pointer: str | None = None) -> str:
        with self._in_lane(True):
            return super().element(ref, pointer)

    @contextmanager
    def _in_lane(self, is_in_lane: bool) -> Iterator[None]:
        outer, self._is_in_lane = self._is_in_lane, is_in_lane
        yield
        self._is_in_lane = outer

    def _varies(self, expr: Expr) -> bool:
        if (known := self._varying.get(expr)) is None:
            is_own = type(expr) is Ref and type(self.containers[expr.name]) is Varying
            is_joined = type(expr) is Op and joins_lanes(expr.op)
            known = self._varying[expr] = is_own or (not is_joined and any(map(self._varies, parts(expr))))
        return known

    def _print(self, expr: Expr, is_index: bool) -> Printed:
        if not self.region:
            return super()._print(expr, is_index)
        if not self._is_in_lane and self._varies(expr):
            return self._vector(expr)
        dtype = self._type(expr)
        if isinstance(expr, Op) and expr.op == "until_aligned" and isinstance(element := expr.args[0], Ref):
            text = f"sdfg::v::until_aligned<{self.names[self.region.count]}>(&{self.element(element)})"
        elif isinstance(expr, Op) and (joins_lanes(expr.op) or expr.op == "load_if"):
            with self._in_lane(False):
                text = self._vector_call(expr)
        elif isinstance(expr, Ref) and expr.name != self.region.index and type(self.containers[expr.name]) is Varying:
            text = f"{self.element(expr)}[{self.names[self.region.index]}]"
            text = f"bool({text})" if dtype is DType.bool else text
        else:
            return super()._print(expr, is_index)
        return f"int64_t({text})" if is_index and not dtype.is_float else text, ATOM

    def _vector_call(self, expr: Op) -> str:
        first, *others = expr.args
        if expr.op == "load_if":
            assert isinstance(first, Ref)
            return f"sdfg::v::load_if(&{self.element(first)}, {self.value(others[0])})"
        operands = ", ".join(self._as(arg, self._type(arg))[0] for arg in expr.args)
        text = f"{_home(self._type(first))}{expr.op}({operands})"
        return f"bool({text})" if expr.op == "pick" and self._type(first) is DType.bool else text

    def _as(self, expr: Expr, dtype: DType, precedence: int = 0) -> Printed:
        """As a vector of this type."""
        own, kind = self._type(expr), self.vector_type(dtype)
        if not self._varies(expr):
            scalar = self._print(expr if own is dtype else cast(dtype, expr), is_index=False)[0]
            return f"{_home(dtype)}splat<{kind}>({_as_lane(scalar, dtype)})", ATOM
        text, binding = self._vector(expr)
        if own is dtype:
            return (f"({text})", ATOM) if binding < precedence else (text, binding)
        if own is DType.bool:
            return f"{_home(dtype)}blend({text}, {_home(dtype)}splat<{kind}>(1), {kind}{{}})", ATOM
        if dtype is DType.bool:
            return self._vector(Op("ne", (expr, cast(own, ZERO))))
        if own.is_complex and not dtype.is_complex:
            return self._as(Op("real", (expr,)), dtype, precedence)
        if dtype.is_complex and not own.is_complex:
            return f"sdfg::vc::complex({self._as(expr, dtype.real)[0]}, {self.vector_type(dtype.real)}{{}})", ATOM
        return f"{_home(dtype)}convert<{kind}>({text})", ATOM

    def _masks(self, mask: Expr) -> list[str]:
        return [] if mask == TRUE else [self._as(mask, DType.bool)[0]]

    def _lambda(self, statement: str) -> str:
        assert self.region
        return f"[&](int32_t {self.names[self.region.index]}) SDFG_LAMBDA {{ {statement} }}"

    def _vector(self, expr: Expr) -> Printed:
        assert self.region
        if isinstance(expr, Ref):
            is_index = expr.name == self.region.index
            return f"sdfg::v::iota<{self.vector_type(DType.int32)}>()" if is_index else self.element(expr), ATOM
        if isinstance(expr, Cast):
            return self._as(expr.arg, expr.dtype)
        assert isinstance(expr, Op)
        if expr.op == "load_if":
            return self._vector_call(expr), ATOM
        return self._access(expr) if expr.op in ("load", "each_lane") else self._vector_operation(expr)

    def _access(self, expr: Op) -> Printed:
        first, dtype, masks = expr.args[0], self._type(expr), self._masks(expr.args[-1])
        kind = self.vector_type(dtype)
        if isinstance(first, Ref) and expr.op == "load" and (step := integer(expr.args[1])):
            return f"{_home(dtype)}load<{kind}, {step}>({', '.join([f'&{self.element(first)}', *masks])})", ATOM
        with self._in_lane(True):
            value = self._from_row(first) if expr.op == "load" and isinstance(first, Ref) else None
            each = self._lambda(f"return {_as_lane(value or self.value(first), dtype)};")
        helper = "make" if not masks else "gather" if expr.op == "load" else "each_lane"
        return f"{_home(dtype)}{helper}<{kind}>({', '.join([*masks, each])})", ATOM

    def _from_row(self, element: Ref) -> str | None:
        """With what all lanes share added to the pointer."""
        terms = operands_of("add", self._address(element))
        shared, own = ([each for each in terms if self._varies(each) == varies] for varies in (False, True))
        if not shared or not own or isinstance(self.containers[element.name], Varying):
            return None
        row, index = (self.index(reduce(partial(op, "add"), each)) for each in (shared, own))
        return f"sdfg::v::row({self.names[element.name]} + ({row}))[{index}]"

    def _vector_operation(self, expr: Op) -> Printed:
        name, args, result = expr.op, expr.args, self._type(expr)
        common = DType.bool if name in ("not", "both", "either") else operand_type(name, list(map(self._type, args)))

        def operand(at: int, precedence: int = 0) -> str:
            return self._as(args[at], common, precedence)[0]

        if name == "select":
            return f"({self.value(args[0])} ? {operand(1, UNARY)} : {operand(2, UNARY)})", ATOM
        if name == "blend":
            return f"{_home(common)}blend({self._as(args[0], DType.bool)[0]}, {operand(1)}, {operand(2)})", ATOM
        if common is DType.bool:
            if name == "not":
                return f"~{operand(0, ATOM)}", UNARY
            return f"({operand(0, UNARY)} {_ON_MASKS[name]} {operand(1, UNARY)})", ATOM
        if name in ("conj", "real", "imag") and not common.is_complex:
            return self._as(ZERO if name == "imag" else args[0], common)
        if common.is_complex or name == "complex":
            self.complex_functions.add(name)
            printed = f"sdfg::vc::{name}({', '.join(map(operand, range(len(args))))})", ATOM
        elif name in _PREFIX:
            printed = _PREFIX[name] + operand(0, ATOM), UNARY
        elif name in INFIX:
            sign, precedence = INFIX[name]
            left, right = OPERAND_PRECEDENCE.get(precedence, (precedence, precedence + 1))
            printed = f"{self._beside(args[0], common, left)} {sign} {self._beside(args[1], common, right)}", precedence
        elif is_small_power(expr) and isinstance(args[1], Const):
            printed = f"sdfg::v::power<{int(args[1].value)}>({operand(0)})", ATOM
        else:
            self.lane_functions.add(name)
            printed = f"sdfg::v::{name}({', '.join(map(operand, range(len(args))))})", ATOM
        if name in COMPARISONS or name in PREDICATES:
            return f"sdfg::v::convert<{self.vector_type(result)}>({printed[0]})", ATOM
        return printed

    def _beside(self, expr: Expr, dtype: DType, precedence: int) -> str:
        """For one side of an infix operator, which takes a scalar of the other side's type as it is."""
        if self._varies(expr):
            return self._as(expr, dtype, precedence)[0]
        text, own = self._print(expr if self._type(expr) is dtype else cast(dtype, expr), is_index=False)
        return f"({text})" if own < precedence else text


def _home(dtype: DType) -> str:
    return "sdfg::vc::" if dtype.is_complex else "sdfg::v::"


def _as_lane(scalar: str, dtype: DType) -> str:
    return f"-int(bool({scalar}))" if dtype is DType.bool else scalar
