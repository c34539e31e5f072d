"""Checks a caller's arguments against a program, and derives the sizes from the arrays."""

from __future__ import annotations

import re
import sys
from collections.abc import Collection, Iterable, Mapping
from functools import cached_property, lru_cache
from itertools import combinations
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import as_strided

from sdfgtool.analysis.accesses import Accesses, collect
from sdfgtool.analysis.bounds import outside_at
from sdfgtool.analysis.wellformed import extent_mismatch
from sdfgtool.errors import BadArgument, InvalidProgram, suggestion
from sdfgtool.ir.algebra import direction, evaluate, poly
from sdfgtool.ir.expr import Expr, const, names, refs, substitute
from sdfgtool.ir.intervals import LONGEST, array_lengths
from sdfgtool.ir.layout import known_shape
from sdfgtool.ir.nodes import Container, Loop, Node, Operation, Program
from sdfgtool.ir.spelling import spell, spell_all
from sdfgtool.ir.tree import describe, expressions, mentioned, walk, written

Array = np.ndarray[Any, Any]
Layout = tuple[tuple[int, ...], tuple[int, ...]]  # Shape, and strides in elements.
_RESULT = re.compile(r"__return(_\d+)?|_docc_ret_\d+")


class Signature:
    """Without `checks_uses`, subscripts and steps that go wrong at the given sizes are left to the interpreter."""

    def __init__(self, program: Program, checks_uses: bool = True) -> None:
        self.program, self._checks_uses = program, checks_uses
        containers = [program.containers[name] for name in program.arguments]
        self.arrays = {container.name: container for container in containers if container.shape}
        self.scalars = {container.name: container for container in containers if not container.shape}
        self.results = [name for name in self.arrays if _RESULT.fullmatch(name)]
        self.written = written(program.body) & self.arrays.keys()
        self._lengths = array_lengths(program)
        self._sizes = lru_cache(maxsize=256)(self._checked_sizes)

    @cached_property
    def accesses(self) -> Accesses:
        return collect(self._plainest, arrays_only=True)

    @property
    def _plainest(self) -> Program:
        """After an affine schedule, the origin: it reaches the same elements, by far simpler ranges."""
        history = self.program.history
        is_rescheduled = history and any(step.get("transformation_type") == "AffineSchedule" for step in history.steps)
        return history.origin if history and is_rescheduled else self.program

    @cached_property
    def _unused_symbols(self) -> set[str]:
        """The source declared them, so a caller may pass them."""
        origin = self.program.history.origin if self.program.history else self.program
        sizes = names(*(expr for container in origin.containers.values() for expr in container.layout_exprs))
        scalars = {name for name, container in origin.containers.items() if not container.shape}
        return scalars - mentioned(origin.body) - written(origin.body) - sizes

    def _instead_of(self, name: str) -> str:
        """Names of sizes are often too short to be near anything."""
        arguments = self.program.arguments
        other_case = (f"; did you mean {each}?" for each in arguments if each.lower() == name.lower())
        return next(other_case, suggestion(name, arguments)) or f"; it has {', '.join(arguments) or 'none'}"

    def bind(self, given: Mapping[str, Any], rearrange: bool = False) -> dict[str, Any]:
        """Every argument, in order.

        With `rearrange`, the data may have been made for another program: an array with other strides is copied
        instead of refused, and sizes that this program does not have are passed over.
        """
        for name in sorted(given.keys() - self.arrays.keys() - self.scalars.keys()):
            is_spare_size = rearrange and isinstance(given[name], int | np.integer)
            if not is_spare_size and name not in self._unused_symbols:
                raise BadArgument(f"{self.program.name} has no argument {name}{self._instead_of(name)}")
        values = {
            name: checked_scalar(container, given[name]) for name, container in self.scalars.items() if name in given
        }
        arrays = {name: _array(container, given[name]) for name, container in self.arrays.items() if name in given}
        self._require(self.arrays, [*arrays, *self.results])
        integers = tuple((name, value) for name, value in values.items() if self.scalars[name].dtype.is_integer)
        layouts = tuple((name, _layout(array)) for name, array in arrays.items())
        sizes, needed = self._sizes(integers, layouts)
        values |= sizes
        self._require(self.scalars, values)
        for name, layout in needed.items():
            arrays[name] = self._laid_out(name, arrays.get(name), layout, rearrange)
        self._check_memory(arrays)
        return {name: arrays[name] if name in arrays else values[name] for name in self.program.arguments}

    def declaration(self, name: str) -> str:
        container = self.program.containers[name]
        shape = ", ".join(spell(extent) if extent else "..." for extent in container.shape)
        return f"{name} ({container.dtype}{f'[{shape}]' * bool(shape)})"

    def _require(self, needed: Iterable[str], present: Collection[str]) -> None:
        if missing := [self.declaration(name) for name in needed if name not in present]:
            raise BadArgument(f"missing argument{'s' * (len(missing) > 1)}: {', '.join(missing)}")

    def _checked_sizes(
        self, integers: tuple[tuple[str, int], ...], layouts: tuple[tuple[str, Layout], ...]
    ) -> tuple[dict[str, int], dict[str, Layout]]:
        """The integer arguments, and the layout that each array must have. The same for most calls, hence cached."""
        sizes, given = self.derive_sizes(dict(integers), dict(layouts)), dict(layouts)
        self._require((name for name, scalar in self.scalars.items() if scalar.dtype.is_integer), sizes)
        for name in sorted(self._lengths):
            if not 0 <= sizes[name] <= LONGEST:
                raise BadArgument(f"{name} is {sizes[name]}, which cannot be the length of an array")
        try:
            needed = {name: self.layout(name, sizes, given[name][0] if name in given else None) for name in self.arrays}
            lengths = {name: int(np.prod(shape)) for name, (shape, _) in needed.items()}
            if self._checks_uses:
                self._check_uses(sizes, lengths)
        except InvalidProgram as error:
            raise BadArgument(f"with {_assignments(sizes)}, {error}") from None
        return sizes, needed

    def derive_sizes(self, sizes: dict[str, int], layouts: Mapping[str, Layout]) -> dict[str, int]:
        """Adds each size that an extent gives away, or else a stride. A layout may come without its strides."""
        extents: list[tuple[Expr, int]] = []
        strides: list[tuple[Expr, int]] = []
        for name, (actual_shape, actual_strides) in layouts.items():
            shape = known_shape(self.arrays[name])
            if shape is not None and len(shape) == len(actual_shape):
                extents += zip(shape, actual_shape, strict=True)
                strides += zip(self.arrays[name].strides, actual_strides, strict=False)
        equations = extents + strides
        while solved := next(filter(None, (_solve(expr, actual, sizes) for expr, actual in equations)), None):
            sizes[solved[0]] = checked_scalar(self.scalars[solved[0]], solved[1])
        return sizes

    def layout(self, name: str, sizes: Mapping[str, int], actual: tuple[int, ...] | None) -> Layout:
        array = self.arrays[name]
        shape = tuple(extent and _evaluated(extent, sizes) for extent in array.shape)
        if None in shape:  # A bare pointer takes any contiguous array.
            if actual is None:
                raise BadArgument(f"missing argument: {self.declaration(name)}, whose size the program does not tell")
            return actual, tuple(int(np.prod(actual[dim + 1 :])) for dim in range(len(actual)))
        wanted = tuple(max(extent or 0, 0) for extent in shape)
        if actual is not None and actual != wanted:
            used = {size: sizes[size] for size in sorted(names(*filter(None, array.shape)))}
            reason = f" for {_assignments(used)}" if used else ""
            raise BadArgument(f"{self.declaration(name)} must have the shape {wanted}{reason}, not {actual}")
        strides = tuple(_evaluated(stride, sizes) for stride in array.strides)
        if all(wanted) and not _is_dense_enough(wanted, strides, may_repeat=name not in self.written):
            raise BadArgument(
                f"with the strides ({spell_all(array.strides)}) = {strides}, {name} runs backwards or overlaps itself"
            )
        return wanted, strides

    def _check_uses(self, sizes: dict[str, int], lengths: Mapping[str, int]) -> None:
        changing = written(self.program.body)
        fixed = {name: value for name, value in sizes.items() if name not in changing}
        for node in walk(self.program.body):
            problem = extent_mismatch(node, fixed) if isinstance(node, Operation) else None
            for step in _steps(node):
                if (value := evaluate(step, fixed)) is not None and value * direction(step) <= 0:
                    problem = f"its step {spell(step)} is {value}"
            if problem:
                raise InvalidProgram(f"{describe(node)}: {problem}")
        if any(outside_at(self.accesses, sizes, lengths)):  # Unless some integer wraps around at just these sizes.
            for access, problem in outside_at(collect(self._plainest, arrays_only=True, values=sizes), sizes, lengths):
                raise InvalidProgram(f"{describe(access.node)}: {problem}")

    def _laid_out(self, name: str, array: Array | None, layout: Layout, rearrange: bool) -> Array:
        if array is not None:
            shape, strides = _layout(array)
            if not array.size or all(n == 1 or a == b for n, a, b in zip(shape, strides, layout[1], strict=True)):
                return array
            # Where the strides give several elements one place, a copy would lose all but one of them.
            if not rearrange or not _is_dense_enough(*layout, may_repeat=False):
                raise BadArgument(f"{name} must have the strides {layout[1]}, counted in elements, not {strides}")
        laid_out = blank(self.arrays[name], layout)
        if array is not None:
            laid_out[...] = array
        return laid_out

    def _check_memory(self, arrays: Mapping[str, Array]) -> None:
        for name in self.written:
            if not arrays[name].flags.writeable:
                raise BadArgument(f"{name} is read-only, but the program writes to it")
        for (name, array), (other, other_array) in combinations(arrays.items(), 2):
            if (name in self.written or other in self.written) and np.shares_memory(array, other_array):
                raise BadArgument(f"{name} and {other} overlap in memory, and the program writes to one; pass a copy")


def blank(container: Container, layout: Layout) -> Array:
    shape, strides = layout
    last = sum((extent - 1) * stride for extent, stride in zip(shape, strides, strict=True))
    try:
        memory = np.zeros(last + 1 if all(shape) else 0, container.dtype.name)
        return as_strided(memory, shape, [stride * container.dtype.size for stride in strides])
    except (MemoryError, ValueError, OverflowError):
        raise BadArgument(f"there is not enough memory for {container.name} with the shape {shape}") from None


def _steps(node: Node) -> list[Expr]:
    """Those of a loop and of slices. Each must have the sign that it is written with."""
    slices = (indices for expr in expressions(node) for ref in refs(expr) for indices in ref.slices)
    return [each.step for each in ([node] if isinstance(node, Loop) else slices)]


def _assignments(sizes: Mapping[str, int]) -> str:
    return ", ".join(f"{name}={value}" for name, value in sizes.items()) or "these arguments"


def _evaluated(expr: Expr, sizes: Mapping[str, int]) -> int:
    if (value := evaluate(expr, sizes)) is None:
        raise BadArgument(f"cannot work out {spell(expr)} from the integer arguments")
    return value


def _solve(expr: Expr, actual: int, sizes: Mapping[str, int]) -> tuple[str, int] | None:
    if len(unknown := names(expr) - sizes.keys()) != 1:
        return None
    name = unknown.pop()
    constants = {known: const(value) for known, value in sizes.items()}
    if not (linear := poly(substitute(expr, constants)).linear_in(name)):
        return None
    slope, rest = linear
    return (name, (actual - rest.constant) // slope) if slope and rest.constant is not None else None


def _is_dense_enough(shape: tuple[int, ...], strides: tuple[int, ...], may_repeat: bool) -> bool:
    reach = 0
    for stride, extent in sorted((stride, extent) for stride, extent in zip(strides, shape, strict=True) if extent > 1):
        if stride < 0 or (stride <= reach and not may_repeat):
            return False
        reach += (extent - 1) * stride
    return True


def _layout(array: Array) -> Layout:
    return array.shape, tuple(stride // array.itemsize for stride in array.strides)


def _array(container: Container, value: Any) -> Array:
    if not isinstance(value, np.ndarray):
        raise BadArgument(f"{container.name} must be a NumPy array, not {type(value).__name__}")
    if value.dtype != container.dtype.name:
        raise BadArgument(f"{container.name} must hold {container.dtype}, not {value.dtype}")
    if not value.flags.aligned:
        raise BadArgument(f"{container.name} is not aligned to its element size")
    if None not in container.shape and value.ndim != len(container.shape):
        raise BadArgument(f"{container.name} must have {len(container.shape)} dimensions, not the shape {value.shape}")
    return value


def checked_scalar(container: Container, value: Any) -> Any:
    number = value.item() if isinstance(value, np.generic | np.ndarray) and value.size == 1 else value
    if not isinstance(number, int | float | complex):
        found = f"an array of shape {value.shape}" if isinstance(number, np.ndarray) else type(number).__name__
        raise BadArgument(f"{container.name} must be a number, not {found}")
    dtype = container.dtype
    if isinstance(number, complex):
        if not dtype.is_complex:
            raise BadArgument(f"{container.name} is {number}, which is not a value of {dtype}")
        return number
    if dtype.is_float and (isinstance(number, float) or abs(number) <= sys.float_info.max):
        return complex(number) if dtype.is_complex else float(number)
    if dtype.is_float or not dtype.lowest <= number <= dtype.highest or number != int(number):
        raise BadArgument(f"{container.name} is {number}, which is not a value of {dtype}")
    return int(number)
