"""Where DaCe's visitor would give an expression another meaning than Python does."""

from __future__ import annotations

import ast
import operator
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from enum import Enum
from functools import partial
from typing import Any

import dace
import numpy as np
import sympy
from dace.frontend.python.common import StringLiteral

from sdfgtool.errors import Unsupported
from sdfgtool.frontends.numpy_meaning import integers, subscripts, ufuncs
from sdfgtool.frontends.numpy_meaning.functions import FUNCTIONS, as_flag, counted, matmul
from sdfgtool.frontends.numpy_meaning.graph import Graph, Value, describe
from sdfgtool.frontends.numpy_meaning.kinds import BOOL, NUMBERS, Kind
from sdfgtool.frontends.numpy_meaning.outside import Captured, Outside, as_python, is_foreign
from sdfgtool.frontends.numpy_meaning.prelude import METHODS
from sdfgtool.frontends.numpy_meaning.shapes import require_equal
from sdfgtool.frontends.numpy_meaning.sizes import MOST_UNROLLED, Index
from sdfgtool.frontends.numpy_meaning.source import Definition
from sdfgtool.frontends.numpy_meaning.variables import Hints, Join, Variables, is_data

_CHOSEN = "this expression"
_ATTRIBUTES = {name: getattr(np, name) for name in ("shape", "ndim", "size", "real", "imag")}
_ATTRIBUTES |= {"T": np.transpose, "mT": np.matrix_transpose, "flat": np.ravel}
_NEED_NO_IMPORT_IN_DACE = ("sqrt", "exp", "log", "log10", "sin", "cos", "real", "imag", "conj", "transpose")
_COMPARABLE = str | np.dtype | type | Enum | None
_HARMLESS = (ast.Name, ast.Constant, ast.Compare, ast.BoolOp, ast.UnaryOp, ast.BinOp, ast.Attribute)
_CANNOT_FAIL = (ast.cmpop, ast.boolop, ast.unaryop, ast.expr_context, ast.Add, ast.Sub)


class DaceLanguage(Unsupported):
    """The function uses what only DaCe has, and so has no meaning in Python to keep."""


@dataclass
class Frame:
    """A call under way. `site` tells it from other calls of the function, and `loops` has those open in it."""

    function: Captured
    definition: Definition
    variables: Variables
    site: tuple[object, ...]
    symbols: dict[str, Value] = field(default_factory=dict)
    loops: list[tuple[ast.stmt, Join]] = field(default_factory=list)


@dataclass(frozen=True, eq=False)
class Method:
    function: Captured
    owner: Value


@dataclass(frozen=True, eq=False)
class Iteration:
    """`item` gives the value for each index of a range."""

    start: Index
    stop: Index
    step: Index
    item: Callable[[Index], Value] = integers.plain


@dataclass(frozen=True, eq=False)
class Grid:
    """Its items are all combinations of those of its axes."""

    axes: list[Iteration]


class Expressions(Graph):
    frames: list[Frame]
    outside: Outside
    hints: Hints
    short_loops: dict[Index, object]  # The sites of the loops that could be unrolled, by their variables.
    assign_to: Callable[[ast.expr, Value], None]
    call: Callable[[Captured, list[Value], dict[str, Value], Any, str], Value]

    def use(self, function: Any, *args: Value) -> Value:
        """Calls one of NumPy's functions on the user's behalf."""
        return self.call(Captured(function), list(args), {}, (*self.frame.site, function), "")

    @property
    def frame(self) -> Frame:
        return self.frames[-1]

    def site(self, node: ast.expr | ast.stmt) -> tuple[object, ...]:
        return *self.frame.site, type(node).__name__, node.lineno, node.col_offset, node.end_col_offset

    def visit_Name(self, node: ast.Name) -> Value:
        frame = self.frame
        if node.id in frame.variables.values:
            return frame.variables.values[node.id]
        code = frame.function.object.__code__
        if node.id in (*code.co_varnames, *code.co_cellvars) or not node.id.isidentifier():
            raise Unsupported(f"{node.id} has no value here on the first way through; give it one earlier")
        scope = frame.function.object.__globals__
        if node.id in _NEED_NO_IMPORT_IN_DACE and node.id not in (*scope, *code.co_freevars) and "dace" in scope:
            self.outside.capture(False, f"({node.id!r} in {frame.function.path}.__globals__)", "")
            return Captured(getattr(np, node.id))
        return self._resolved(self.outside.free_variable(frame.function, node.id))

    def _resolved(self, value: Value) -> Value:
        if not isinstance(value, Captured) or not isinstance(value.object, dace.symbol):
            return value
        for frame in reversed(self.frames):
            if value.object.name in frame.symbols:
                return frame.symbols[value.object.name]
        raise NameError(f"the symbol {value.object} is in no argument's annotation; pass it by name")

    def visit_Attribute(self, node: ast.Attribute) -> Value:
        owner, name = self.visit(node.value), node.attr
        if isinstance(owner, Captured):
            kind = type(owner.object)
            if isinstance(getattr(kind, name, None), property) and not is_foreign(kind):  # Its value may change.
                getter = Captured(getattr(kind, name).fget, owner.path and f"{owner.path}.__class__.{name}.fget")
                return self.call(getter, [owner], {}, self.site(node), name)
            return self._resolved(self.outside.attribute(owner, name))
        if name in getattr(owner, "_fields", ()) or (isinstance(owner, NUMBERS) and name in ("real", "imag")):
            return getattr(owner, name)
        if not is_data(owner):
            raise Unsupported(f"the attribute {name} of {describe(owner)}")
        if name in _ATTRIBUTES:
            return self.use(_ATTRIBUTES[name], owner)
        if name in ("dtype", "itemsize"):
            return Captured(self.kind(owner).dtype) if name == "dtype" else self.kind(owner).dtype.itemsize
        if not callable(method := getattr(np.ndarray, name)):
            raise Unsupported(f"the attribute {name} of an array")
        return Method(
            Captured(method if method in FUNCTIONS else METHODS.get(name) or getattr(np, name, method)), owner
        )

    def visit_Slice(self, node: ast.Slice) -> slice:
        return slice(*(each and self.visit(each) for each in (node.lower, node.upper, node.step)))

    def visit_Tuple(self, node: ast.Tuple) -> tuple[Value, ...]:
        return tuple(self.items(node.elts))

    def visit_List(self, node: ast.List) -> list[Value]:
        return self.items(node.elts)

    def items(self, nodes: list[ast.expr]) -> list[Value]:
        found = []
        for each in nodes:
            found += self.unpacked(self.visit(each.value)) if isinstance(each, ast.Starred) else [self.visit(each)]
        return found

    def unpacked(self, value: Value) -> list[Value]:
        if isinstance(value, tuple | list):
            return list(value)
        over = self.iteration(value)
        indices = range(
            *(self.sizes.constant(each, "a list of a length") for each in (over.start, over.stop, over.step))
        )
        if len(indices) > MOST_UNROLLED:
            raise Unsupported(f"a list of more than {MOST_UNROLLED} items from a range or an array; use an array")
        return [over.item(sympy.Integer(at)) for at in indices]

    def iteration(self, value: Value) -> Iteration:
        if isinstance(value, Iteration):
            return value
        stop = sympy.sympify(FUNCTIONS[len](self, value))
        return Iteration(sympy.Integer(0), stop, sympy.Integer(1), lambda at: subscripts.load(self, value, at))

    def visit_ListComp(self, node: ast.ListComp) -> list[Value]:
        def items(clauses: list[ast.comprehension], site: tuple[object, ...]) -> Iterator[Value]:
            for at, item in enumerate(self.unpacked(self.visit(clauses[0].iter))):
                self.frame.site = *site, at
                self.assign_to(clauses[0].target, item)
                if all(as_flag(self.condition(each)) for each in clauses[0].ifs):
                    yield from items(clauses[1:], self.frame.site) if clauses[1:] else [self.visit(node.elt)]
            self.frame.site = site

        with self.frame.variables.path():
            return list(items(node.generators, self.frame.site))

    def visit_Subscript(self, node: ast.Subscript) -> Value:
        owner = self.visit(node.value)
        if (found := getattr(owner, "object", None)) is not dace.map and type(found).__module__.startswith("dace."):
            raise DaceLanguage(ast.unparse(node.value))
        key = self.visit(node.slice)
        if found is dace.map or found is np.mgrid:
            ends = [(each.start or 0, each.stop, each.step or 1) for each in (key if type(key) is tuple else [key])]
            if found is np.mgrid:
                return self.use(METHODS["mgrid"], ends, type(key) is tuple)
            axes = [Iteration(*counted(self, *each)) for each in ends]
            return Grid(axes) if type(key) is tuple else axes[0]
        if self.is_array(owner):
            part = subscripts.load(self, owner, self.as_key(owner, key))
            return self.copied(part) if getattr(node.value, "attr", "") == "flat" else part
        if isinstance(owner, str) and key == ():
            return owner
        if isinstance(owner, tuple | list | dict):
            return owner[self._constant_key(key)]
        if isinstance(found, dict):
            return self.outside.item(owner, self._constant_key(key))
        raise Unsupported(f"indexing {'a number' if is_data(owner) else describe(owner)}")

    def as_key(self, array: str, key: Value) -> Value:
        """A list, or a tuple among the indices, is an array of indices, and so are the positions that a mask marks."""
        entries: list[Value] = []
        for each in map(self.as_array, key if isinstance(key, tuple) else [key]):
            if subscripts.is_mask(self, each):
                if any(earlier is ... for earlier in entries):
                    raise Unsupported("a mask after an ellipsis")
                axis, shape = sum(earlier is not None for earlier in entries), self.shape(each)
                require_equal(self, self.shape(array)[axis : axis + len(shape)], shape)
            entries += self.use(np.nonzero, each) if subscripts.is_mask(self, each) else [each]
        return tuple(entries)

    def as_array(self, value: Value) -> Value:
        return FUNCTIONS[np.array](self, value) if isinstance(value, tuple | list) else value

    def _constant_key(self, key: Value) -> Any:
        if isinstance(key, slice):
            return slice(*(each and self._constant_key(each) for each in (key.start, key.stop, key.step)))
        if isinstance(key, StringLiteral):
            return str(key)
        loops = {self.short_loops.get(each) for each in self.index(key).free_symbols} - {None}
        self.hints.unrolled |= loops
        self.hints.are_new |= bool(loops)
        return self.sizes.constant(self.index(key), "a position in a tuple, list or dict")

    def visit_BinOp(self, node: ast.BinOp) -> Value:
        return self.operate(node.op, self.visit(node.left), self.visit(node.right))

    def operate(self, sign: ast.AST, *operands: Value, out: Value = None) -> Value:
        if isinstance(sign, ast.MatMult) and isinstance(operands[0], Iteration | Grid):  # A map's schedule.
            return operands[0]
        if isinstance(sign, ast.MatMult):
            product = matmul(self, *operands)
            return product if out is None else ufuncs.apply(self, np.positive, product, out=out)
        ufunc, spelled = ufuncs.OPERATORS[type(sign)]
        if any(map(self.is_array, operands)):
            operands = tuple(map(self.as_array, operands))
        elif any(isinstance(each, tuple | list) for each in operands) and ufunc in (np.add, np.multiply):
            return spelled(*(each if isinstance(each, tuple | list) else self._constant_key(each) for each in operands))
        return ufuncs.apply(self, ufunc, *operands, spelled=spelled, out=out)

    def visit_UnaryOp(self, node: ast.UnaryOp) -> Value:
        if isinstance(node.op, ast.Not):
            return self._negated(self.condition(node.operand))
        return self.operate(node.op, self.visit(node.operand))

    def _negated(self, truth: Value) -> Value:
        if not isinstance(truth, str):
            return not truth
        self.compute(result := self.temporary(Kind(BOOL, is_weak=True)), "not {0}", truth)
        self.implications[result] = self.implications.get(truth, ([], []))[::-1]
        return result

    def condition(self, node: ast.expr) -> Value:
        """Its truth value."""
        if isinstance(node, ast.BoolOp):
            return self._logical(node, node.values, self.condition)
        return self._truth(self.visit(node))

    def _truth(self, value: Value) -> Value:
        if is_data(value):
            return ufuncs.truth(self, value)
        if isinstance(value, Captured | Method):
            raise Unsupported(f"the truth value of {describe(value)}")
        return bool(str(value) if isinstance(value, StringLiteral) else value)

    def visit_BoolOp(self, node: ast.BoolOp) -> Value:
        return self._logical(node, node.values, self.visit)

    def _logical(self, node: ast.BoolOp, operands: list[ast.expr], evaluate: Callable[[ast.expr], Value]) -> Value:
        first, rest = evaluate(operands[0]), operands[1:]
        if not rest:
            return first
        second = partial(self._logical, node, rest, evaluate)
        return self._then(rest, isinstance(node.op, ast.And), first, second, operands[0])

    def _then(
        self, nodes: list[ast.expr], is_and: bool, first: Value, evaluate: Callable[[], Value], earlier: ast.expr
    ) -> Value:
        """`first and ...` or `first or ...`, where `evaluate` gives the value of `nodes`."""
        truth, seconds = self._truth(first), list[Value]()

        def second() -> Value:
            seconds.append(evaluate())
            return seconds[-1]

        cases = (second, lambda: first) if is_and else (lambda: first, second)
        result = self._choose(nodes, earlier, truth, *cases)
        if isinstance(truth, str) and isinstance(result, str) and self.kind(result).dtype == BOOL:
            facts = [x for each in (truth, *seconds) for x in self.facts_if(each, is_and)]
            self.implications[result] = (facts, []) if is_and else ([], facts)
        return result

    def visit_IfExp(self, node: ast.IfExp) -> Value:
        cases = [node.body, node.orelse]
        return self._choose(cases, node.test, self.condition(node.test), *(partial(self.visit, each) for each in cases))

    def _choose(self, nodes: list[ast.expr], test: ast.expr, truth: Value, *cases: Callable[[], Value]) -> Value:
        """Evaluates only the case that is needed, unless the other cannot fail and costs little."""
        if not isinstance(truth, str):
            return cases[not truth]()
        variables = self.frame.variables
        if any(isinstance(x, ast.NamedExpr) for each in nodes for x in ast.walk(each)):
            raise Unsupported(":= in a part of an expression that may be skipped")
        if all(_is_harmless(each, _surely_read(test)) for each in nodes):
            values = [case() for case in cases]
            if all(is_data(each) and not self.is_array(each) for each in values):
                code, kind = "{1} if {0} else {2}", ufuncs.either(self, *values)
                if kind.dtype == BOOL and truth in [each for each in values if isinstance(each, str)]:
                    code = "{0} and {1}" if values[1] == truth else "{0} or {2}"
                result = ufuncs.select(self, kind, code, truth, *values, conditions=1)
                integers.note_cases(self, result, *((x, self.facts_if(truth, not at)) for at, x in enumerate(values)))
                return result
        join, live = Join(variables, [_CHOSEN], self.site(nodes[0])), [*variables.values, _CHOSEN]

        def fill(case: Callable[[], Value]) -> None:
            with variables.path():
                value = case()
                variables.values[_CHOSEN] = value
                join.flow(live)

        self.branch(truth, *(partial(fill, each) for each in cases))
        join.close(live)
        return variables.values.pop(_CHOSEN)

    def visit_Compare(self, node: ast.Compare) -> Value:
        def chain(left: Value, at: int) -> Value:
            result = self._compare(node.ops[at], left, right := self.visit(node.comparators[at]))
            rest = node.comparators[at + 1 :]
            return self._then(rest, True, result, partial(chain, right, at + 1), node.left) if rest else result

        return chain(self.visit(node.left), 0)

    def _compare(self, sign: ast.cmpop, left: Value, right: Value) -> Value:
        if isinstance(sign, ast.NotIn | ast.IsNot):
            return self._negated(self._compare(ast.In() if isinstance(sign, ast.NotIn) else ast.Is(), left, right))
        if isinstance(sign, ast.Is):
            left, right = as_python(left), as_python(right)
            if left is not None and right is not None and not all(isinstance(x, bool | Enum) for x in (left, right)):
                raise Unsupported("`is`, except with None")
            return left is right
        if isinstance(sign, ast.In):
            if isinstance(left, StringLiteral) and isinstance(right, StringLiteral):
                return str(left) in str(right)
            if not isinstance(right, tuple | list):
                raise Unsupported("`in`, except with a tuple or a list")
            return self._fold(np.logical_or, [self._compare(ast.Eq(), left, each) for each in right])
        if is_data(left) and is_data(right):
            return self.operate(sign, left, right)
        if isinstance(sign, ast.NotEq):
            return self._negated(self._compare(ast.Eq(), left, right))
        if isinstance(sign, ast.Eq) and isinstance(left, tuple) and isinstance(right, tuple):
            pairs = [self._compare(sign, *pair) for pair in zip(left, right, strict=False)]
            return len(left) == len(right) and self._fold(np.logical_and, pairs)
        plain = [as_python(each) for each in (left, right) if not is_data(each)]
        if not isinstance(sign, ast.Eq) or [isinstance(each, _COMPARABLE) for each in plain] != [True] * 2:
            raise Unsupported(f"comparing {describe(left)} and {describe(right)}")
        return operator.eq(*plain)

    def _fold(self, ufunc: np.ufunc, values: list[Value]) -> Value:
        result = bool(ufunc.identity)
        for each in values:
            result = ufuncs.apply(self, ufunc, result, self._truth(each))
        return FUNCTIONS[bool](self, result) if isinstance(result, str) else bool(result)


def _surely_read(node: ast.AST) -> set[str]:
    """The subscripts that are evaluated whenever it is."""
    if isinstance(node, ast.BoolOp | ast.IfExp) or (isinstance(node, ast.Compare) and len(node.ops) > 1):
        return set()
    if isinstance(node, ast.Subscript):
        return set() if any(isinstance(each, ast.Call) for each in ast.walk(node)) else {ast.dump(node)}
    return set().union(*map(_surely_read, ast.iter_child_nodes(node)))


def _is_harmless(node: ast.AST, read: set[str]) -> bool:
    if isinstance(node, ast.Subscript):
        return ast.dump(node) in read or (isinstance(node.value, ast.Attribute) and node.value.attr == "shape")
    is_plain = isinstance(node, _HARMLESS + _CANNOT_FAIL)
    return is_plain and all(_is_harmless(each, read) for each in ast.iter_child_nodes(node))
