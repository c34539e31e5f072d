"""DaCe's visitor, with the few ways in which the corrections add to its graph."""

from __future__ import annotations

import ast
import keyword
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from copy import deepcopy
from dataclasses import dataclass, field
from functools import cache, reduce
from itertools import count
from typing import Any, NamedTuple

import dace
import numpy as np
import sympy
from dace.frontend.common.op_repository import Replacements
from dace.frontend.python.common import SDFGClosure
from dace.frontend.python.newast import ProgramVisitor

from sdfgtool.errors import Unsupported
from sdfgtool.frontends.numpy_meaning.aliases import Aliases, Link, Place
from sdfgtool.frontends.numpy_meaning.kinds import BOOL, INT, NUMBERS, Dtype, Kind, converted, kind_of_constant, literal
from sdfgtool.frontends.numpy_meaning.sizes import Index, Sizes, symbol

Value = Any
Shape = tuple[Index, ...]
FAULT = "__number_of_fault"


class Window(NamedTuple):
    """A view. Each of its axes runs along a dimension of `base`, or along none, with a step."""

    base: str
    starts: tuple[Index, ...]
    axes: tuple[tuple[int | None, Index], ...]

    def element(self, index: Sequence[Index]) -> list[Index]:
        place = list(self.starts)
        for (dimension, step), position in zip(self.axes, index, strict=True):
            if dimension is not None:
                place[dimension] += step * position
        return place


class Element(NamedTuple):
    array: str
    position: Sequence[Index]


@dataclass
class Open:
    """A branch or a loop that is being filled. A `for` loop has turns if its `span` is positive."""

    span: Index | None = None
    has_jumped: bool = False
    afterwards: list[Callable[[], None]] = field(default_factory=list)
    flag: Callable[[], str] | None = None


class Action(ast.stmt):
    """A statement that runs a function while DaCe visits it."""

    run: Callable[[], object]


def action(run: Callable[[], object]) -> list[ast.stmt]:
    node = Action(lineno=0)
    node.run = run
    return [node]


class Graph(ProgramVisitor):  # type: ignore[misc]
    """A scalar is set once, so a value that names it stays valid.

    `kinds` has the scalars that are not plainly of their container's type. `meanings` has those that equal a
    polynomial, and `implications` the facts that follow where a truth value is true, and where it is false.
    """

    def __init__(self, name: str, sizes: Sizes) -> None:
        super().__init__(name, "", 0, 0, {}, {}, {}, {}, closure=SDFGClosure())
        self.sizes, self.aliases = sizes, Aliases()
        self.given: dict[str, Any] = {}
        self.kinds: dict[str, Kind] = {}
        self.meanings: dict[str, Index] = {}
        self.implications: dict[str, tuple[list[Index], list[Index]]] = {}
        self.remainders: dict[Index, Index] = {}  # Spelled out in subscripts, so that loops can be split at the wrap.
        self.windows: dict[str, Window] = {}
        self.surely_row_major: set[str] = set()
        self.reshaped: dict[str, str] = {}
        self.stand_ins: dict[str, tuple[str, str]] = {}
        self.faults: list[str] = []
        self.origins: dict[Index, Place] = {}
        self.has_other_layouts = self.weakness_mattered = False
        self.suggested_name = "tmp"
        self.remembered: dict[str, Index] = {}
        self.open: list[Open] = []
        self.depths: dict[str, int] = {}  # How many of those were open when a scalar got its value.
        self._labels = count()

    # Names and containers.

    def fresh(self, wanted: str) -> str:
        name = stem = legal_name(wanted)
        number = 0
        while name in self.sdfg.arrays or name in self.sdfg.symbols:
            name = f"{stem}_{(number := number + 1)}"
        return name

    def get_target_name(self, *_: object, **__: object) -> str:
        if self.suggested_name == "tmp":
            return self.fresh(f"tmp{len(self.sdfg.arrays)}")
        return self.fresh(self.suggested_name)

    def temporary(self, kind: Kind | Dtype, shape: Shape = (), name: str | None = None) -> str:
        name, kind = name or self.get_target_name(), kind if isinstance(kind, Kind) else Kind(kind)
        if shape:
            self.sdfg.add_transient(name, shape, dace_type(kind.dtype))
        else:
            self.sdfg.add_scalar(name, dace_type(kind.dtype), transient=True)
            self.kinds[name], self.depths[name] = kind, len(self.open)
        return name

    def is_array(self, value: Value) -> bool:
        return isinstance(value, str) and not isinstance(self.sdfg.arrays[value], dace.data.Scalar)

    def shape(self, value: Value) -> Shape:
        self.kind(value)
        return tuple(map(self.sizes.normal, self.sdfg.arrays[value].shape)) if self.is_array(value) else ()

    def kind(self, value: Value) -> Kind:
        if isinstance(value, str):
            return self.kinds.get(value) or Kind(np.dtype(np.dtype(self.sdfg.arrays[value].dtype.type).name))
        if isinstance(value, sympy.Expr):
            return Kind(INT, is_weak=True)
        if isinstance(value, NUMBERS):
            return kind_of_constant(value)
        raise Unsupported(f"{describe(value)} where a number or an array is needed")

    # Views.

    def window(self, array: str) -> Window:
        rank = len(self.sdfg.arrays[array].shape)
        return self.windows.get(array) or Window(array, (0,) * rank, tuple((each, 1) for each in range(rank)))

    def root(self, array: str) -> str:
        """The array that owns its memory."""
        base = self.window(array).base
        return self.root(self.reshaped[base]) if base in self.reshaped else base

    def view(self, window: Window, shape: Shape) -> str:
        if window == self.window(window.base) and shape == self.shape(window.base):
            return window.base
        base = self.sdfg.arrays[window.base]
        strides = [1 if dimension is None else base.strides[dimension] * step for dimension, step in window.axes]
        strides = [-x if sympy.sympify(x).could_extract_minus_sign() else x for x in strides]  # DaCe insists.
        name = self.fresh(f"view{len(self.sdfg.arrays)}")
        self.sdfg.add_view(name, shape, base.dtype, strides=strides, total_size=base.total_size)
        self.windows[name] = window
        return name

    def standing_for(self, copy: str, source: Value, advice: str, formula: str | None = None) -> str:
        """For a copy where NumPy has a view. `formula` makes that view from the source, in case it is returned."""
        if self.is_array(source):
            self.aliases.links.append(Link(copy, self.root(source), True, self.aliases.now, advice))
            self.stand_ins |= {copy: (source, formula)} if formula else {}
        return copy

    def subset(self, array: str) -> Any:
        """Its part of its base, or None unless a memlet can say that."""
        window, shape = self.window(array), self.shape(array)
        moving = [(dimension, step) for dimension, step in window.axes if dimension is not None]
        if moving != sorted(moving, key=lambda axis: axis[0]) or any(step != 1 for _, step in moving) or 0 in shape:
            return None
        ends = window.element([extent - 1 for extent in shape])
        return dace.subsets.Range([(start, end, 1) for start, end in zip(window.starts, ends, strict=True)])

    def for_dace(self, array: str, dtype: Dtype | None = None) -> str:
        """The same elements, in a container that DaCe's own functions can take."""
        shape, window = self.shape(array), self.window(array)
        converts = dtype is not None and dtype != self.kind(array).dtype
        if converts or (array in self.windows and self.subset(array) is None):
            flipped = window._replace(axes=window.axes[::-1])
            is_matrix = not converts and len(shape) == 2 and 1 not in shape
            if is_matrix and self.subset(original := self.view(flipped, shape[::-1])) is not None:
                return str(self.replacement("numpy.transpose", self.for_dace(original)))
            return self.copied(array, dtype)
        self.aliases.read(self.root(array))
        self.sdfg.arrays[array].shape = shape
        if array in self.windows:
            self.views[array] = window.base, dace.Memlet(data=window.base, subset=self.subset(array))
        return array

    def replacement(self, function: str | Callable[..., Any], *args: Any, **keywords: Any) -> Any:
        """Calls one of DaCe's implementations."""
        implementation = Replacements.get(function) if isinstance(function, str) else function
        return implementation(self, self.sdfg, self.state(), *args, **keywords)

    # Dataflow.

    def state(self) -> Any:
        state = self._add_state(f"s{next(self._labels)}")
        state.set_default_lineinfo(self.current_lineinfo)
        return state

    def compute(self, target: str | Element, code: str, *operands: Value, types: Sequence[Dtype | None] = ()) -> None:
        """Sets each element to `code`, whose `{0}` is the first operand as the first of `types`. Shapes must fit."""
        shape = () if isinstance(target, Element) else self.shape(target)
        if 0 in shape:
            return
        index = [0 if extent == 1 else symbol(f"__i{axis}") for axis, extent in enumerate(shape)]
        inputs, texts = {}, []
        for at, operand in enumerate(operands):
            dtype = types[at] if types else None
            if isinstance(operand, str | Element):
                inputs[text := f"__in{at}"] = self._memlet(operand, index, self.aliases.read)
                own = self.kind(operand.array if isinstance(operand, Element) else operand).dtype
            elif isinstance(operand, sympy.Expr):
                text, own = self.code_of(operand), INT
            else:
                own = dtype = dtype or self.kind(operand).dtype
                text = literal(operand, dtype)
            texts.append(text if dtype is None or dtype == own else converted(text, dtype))
        *steps, result = code.format(*texts, i=index).split("\n")
        code, output = "\n".join([*steps, f"__out = {result}"]), self._memlet(target, index, self.aliases.write)
        state = self.state()
        if moving := [(at, extent) for at, extent in zip(index, shape, strict=True) if at != 0]:
            ranges = {str(at): dace.subsets.Range([(0, extent - 1, 1)]) for at, extent in moving}
            outputs = {"__out": output}
            entry = state.add_mapped_tasklet(
                "each", ranges, inputs, code, outputs, external_edges=True, propagate=False
            )[1]
            entry.new_symbols = lambda *_: dict.fromkeys(ranges, dace.int64)  # DaCe's inference fails on some sums.
            return
        tasklet = state.add_tasklet("one", dict.fromkeys(inputs), {"__out": None}, code)
        for connector, memlet in inputs.items():
            state.add_edge(state.add_read(memlet.data), None, tasklet, connector, memlet)
        state.add_edge(tasklet, "__out", state.add_write(output.data), None, output)

    def _memlet(self, operand: str | Element, index: Sequence[Index], note: Callable[[str], None]) -> Any:
        if not isinstance(operand, Element):
            if not (shape := self.shape(operand)):
                return dace.Memlet(data=operand, subset=dace.subsets.Range([(0, 0, 1)]))
            own = zip(shape, index[len(index) - len(shape) :], strict=True)
            operand = Element(operand, [0 if extent == 1 else position for extent, position in own])
        note(self.root(operand.array))
        window = self.window(operand.array)
        place = [sympy.sympify(each).xreplace(self.remainders) for each in window.element(operand.position)]
        return dace.Memlet(data=window.base, subset=dace.subsets.Range([(each, each, 1) for each in place]))

    def code_of(self, expr: Index, dtype: Dtype = INT) -> str:
        """A polynomial, computed in this type."""
        if expr.is_Integer:
            return literal(int(expr), dtype)
        if expr.is_Symbol:
            own = self.kind(expr.name).dtype if expr.name in self.sdfg.arrays else INT
            return str(expr.name) if own == dtype else converted(expr.name, dtype)
        if expr.is_Pow:
            return f"({' * '.join([self.code_of(expr.base, dtype)] * int(expr.exp))})"
        if expr.is_Add or expr.is_Mul:
            terms = sorted(expr.args, key=lambda each: each.could_extract_minus_sign())
            if expr.is_Add and terms[-1].could_extract_minus_sign():
                return f"({self.code_of(expr - terms[-1], dtype)} - {self.code_of(-terms[-1], dtype)})"
            return f"({(' + ' if expr.is_Add else ' * ').join(self.code_of(each, dtype) for each in terms)})"
        function = {"Min": "std.min", "Max": "std.max"}.get(type(expr).__name__, "py_floor")
        return converted(reduce(f"{function}({{}}, {{}})".format, map(self.code_of, expr.args)), dtype)

    def assign(self, target: str, value: Value) -> None:
        """The value fits the target's shape, and does not overlap it."""
        dtype, shape = self.kind(target).dtype, self.shape(target)
        is_copy = self.is_array(value) and (self.kind(value).dtype, self.shape(value)) == (dtype, shape)
        if not is_copy or 1 in shape or any(self.subset(each) is None for each in (target, value)):
            self.compute(target, "{0}", value, types=[dtype])
            return
        self.aliases.read(self.root(value))
        self.aliases.write(self.root(target))
        source, state = self.window(value).base, self.state()
        memlet = dace.Memlet(data=source, subset=self.subset(value), other_subset=self.subset(target))
        state.add_nedge(state.add_read(source), state.add_write(self.window(target).base), memlet)

    def copied(self, value: Value, kind: Kind | Dtype | None = None) -> str:
        self.assign(copy := self.temporary(kind or self.kind(value), self.shape(value)), value)
        return copy

    def integer(self, code: str, *operands: Value, low: Index | None = None, high: Index | None = None) -> Index:
        """A Python integer that lies between `low` and `high`. One formula of polynomials gives one symbol."""
        is_pure = not any(isinstance(each, str) for each in operands)
        if (key := code.format(*operands)) not in self.remembered or not is_pure:
            self.compute(name := self.temporary(INT, name=self.fresh(f"n{len(self.sdfg.arrays)}")), code, *operands)
            self.remembered[key] = self.as_symbol(name)
            self.sizes.ranges[symbol(name)] = low, high
        return self.remembered[key]

    def index(self, value: Value, what: str = "an index") -> Index:
        """An integer of any type, as a polynomial."""
        if self.is_array(value) or (dtype := self.kind(value).dtype).kind not in "iu":
            found = "an array" if self.is_array(value) else self.kind(value)
            raise TypeError(f"{what} must be an integer, not {found}")
        if not isinstance(value, str):
            return self.sizes.normal(value if isinstance(value, sympy.Expr) else int(value))
        if value in self.meanings:
            return self.sizes.normal(self.meanings[value])
        is_natural = (dtype.kind == "u" and dtype.itemsize < INT.itemsize) or self.kind(value).is_natural
        self.sizes.ranges.setdefault(symbol(value), (0 if is_natural else None, None))
        return self.as_symbol(value)

    def as_symbol(self, scalar: str) -> Index:
        """DaCe wants a symbol in a shape. To our reader, scalars and symbols are one, so a name is both for now."""
        self.sdfg.symbols[scalar] = dace.int64
        return symbol(scalar)

    # Control flow.

    def _visit_test(self, node: ast.Name) -> tuple[str, None, None]:
        return node.id, None, None

    @contextmanager
    def scope(self, opened: Open, facts: Sequence[Index] = ()) -> Iterator[None]:
        """What is learnt inside holds only there."""
        before = self.sizes.facts, self.remembered
        self.sizes.facts, self.remembered = [*before[0], *facts], dict(before[1])
        self.open.append(opened)
        yield
        self.open.pop()
        self.sizes.facts, self.remembered = before

    def facts_if(self, condition: str, is_true: bool) -> list[Index]:
        return self.implications.get(condition, ([], []))[not is_true]

    def branch(self, condition: str, *cases: Callable[[], object]) -> None:
        """`cases` fill the branch for true, and perhaps that for false."""

        def fill(is_true: bool) -> None:
            with self.scope(Open(), self.facts_if(condition, is_true)):
                cases[not is_true]()

        otherwise = action(lambda: fill(False)) if len(cases) > 1 else []
        ProgramVisitor.visit_If(self, ast.If(ast.Name(condition), action(lambda: fill(True)), otherwise, lineno=0))

    def repeat(self, fill: Callable[[], object]) -> None:
        """A `while True`. It gets a flag that ends it only if a fault asks for that."""

        @cache
        def flag() -> str:
            clear(before, name := self.temporary(BOOL))
            region.loop_condition = dace.properties.CodeBlock(f"not {name}")
            return name

        before, region = self.state(), self._add_loop_region("True", f"loop{next(self._labels)}")
        self._fill(region, Open(flag=flag), fill)

    def loop(self, name: str, start: Index, stop: Index, step: Index, fill: Callable[[Index], object]) -> None:
        """A step that is not a constant is positive."""
        self.sdfg.add_symbol(name := self.fresh(name), dace.int64)
        rises = not (sympy.sympify(step).is_Integer and step < 0)
        self.sizes.ranges[symbol(name)] = (start, stop - 1) if rises else (stop + 1, start)
        self.depths[name] = len(self.open) + 1
        first, last, stride = (self.code_of(sympy.sympify(each)) for each in (start, stop, step))
        test, counting = f"{name} {'<' if rises else '>'} {last}", (f"{name} = {first}", f"{name} = {name} + {stride}")
        region = self._add_loop_region(test, f"loop{next(self._labels)}", name, *counting)
        self._fill(region, Open(self.sizes.normal(stop - start if rises else start - stop)), lambda: fill(symbol(name)))

    def loops(self, shape: Shape, fill: Callable[[list[Index]], object], outer: Sequence[Index] = ()) -> None:
        """Over each position, in row-major order."""
        if len(outer) == len(shape):
            fill(list(outer))
        else:
            self.loop("at", 0, shape[len(outer)], 1, lambda index: self.loops(shape, fill, [*outer, index]))

    def _fill(self, region: Any, opened: Open, fill: Callable[[], object]) -> None:
        with self.scope(opened), self.aliases.loop():
            first = self._recursive_visit(action(fill), "body", 0, region, False)[1]
        region.start_block = region.node_id(first)
        for each in opened.afterwards:
            each()

    def ahead_of_all(self, fill: Callable[[], object]) -> None:
        start, region = self.sdfg.start_block, dace.sdfg.state.ControlFlowRegion("ahead", self.sdfg)
        self.sdfg.add_node(region, is_start_block=True)
        self.sdfg.add_edge(region, start, dace.InterstateEdge())
        self._fill(region, Open(), fill)

    def leave(self) -> None:
        self._on_block_added(self.cfg_target.add_return(f"stop{next(self._labels)}"))

    def serialized(self) -> str:
        """The finished graph. DaCe's own last steps would analyse its loops, which takes long."""
        sdfg = self.sdfg
        for state in sdfg.states():
            pending = state.data_nodes()
            for node in (each for each in pending if each.data in self.views):
                base, memlet = self.views[node.data]
                pending.append(owner := state.add_access(base))
                is_read = not state.in_degree(node)
                state.add_edge(
                    *((owner, None, node, "views") if is_read else (node, "views", owner, None)), deepcopy(memlet)
                )
        for unused in self.windows.keys() - self.views.keys():
            del sdfg.arrays[unused]
        for scalar in sdfg.symbols.keys() & sdfg.arrays.keys():
            del sdfg.symbols[scalar]
        sdfg.arg_names = list(self.given)
        return str(dace.serialize.dumps(sdfg.to_json()))


def clear(state: Any, container: str) -> None:
    tasklet = state.add_tasklet("clear", {}, {"__out": None}, "__out = 0")
    state.add_edge(tasklet, "__out", state.add_write(container), None, dace.Memlet(f"{container}[0]"))


def dace_type(dtype: Dtype) -> Any:
    return dace.bool_ if dtype == BOOL else getattr(dace, dtype.name)


def legal_name(wanted: str) -> str:
    name = re.sub(r"[^A-Za-z0-9]+", "_", wanted).strip("_")
    name = name if name[:1].isalpha() else f"v{name}"
    is_taken = keyword.iskeyword(name) or name in ("dace", "math", "std", "true", "false", "oo")
    return f"{name}_" if is_taken or not dace.dtypes.validate_name(name) else name


def describe(value: object) -> str:
    """How messages name it."""
    if isinstance(value, (str, sympy.Expr, *NUMBERS)):
        return "a number or an array"
    value = getattr(value, "object", value)
    if name := getattr(value, "__name__", None):
        return str(name)
    return "None" if value is None else f"a {type(value).__name__.replace('StringLiteral', 'str')}"
