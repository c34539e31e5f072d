"""Checks a caller's arguments against a program, and derives the sizes from the arrays."""

from __future__ import annotations

import re
import sys
from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import cached_property, lru_cache, reduce
from itertools import combinations
from math import prod
from numbers import Integral, Real
from typing import Any

import numpy as np

from sdfgtool.analysis.accesses import Accesses
from sdfgtool.analysis.bounds import Interval
from sdfgtool.backends.handles import handle_for
from sdfgtool.backends.interpret.memory import strided
from sdfgtool.errors import BadArgument, InvalidProgram, suggestion
from sdfgtool.ir.algebra import evaluate, poly
from sdfgtool.ir.c_layout import element, room
from sdfgtool.ir.callbacks import without_reach
from sdfgtool.ir.dtypes import DType, register_with_numpy
from sdfgtool.ir.expr import Expr, Ref, const, names, substitute
from sdfgtool.ir.intervals import LONGEST, array_lengths
from sdfgtool.ir.layout import known_shape, span
from sdfgtool.ir.nodes import Container, Parameter, Program
from sdfgtool.ir.parameters import GIVEN, STEP, all_leaves, optional_arrays, sizes_in_use
from sdfgtool.ir.spelling import spell, spell_all
from sdfgtool.ir.tree import mentioned, written
from sdfgtool.runtime.buffers import can_stand_for, reshaped
from sdfgtool.runtime.docc_extents import docc_extents, readings
from sdfgtool.runtime.uses import Uses

Array = np.ndarray[Any, Any]
Layout = tuple[tuple[int, ...], tuple[int, ...]]  # Shape, and strides in elements.
_RESULT = re.compile(r"__return(_\d+)?|_docc_ret_\d+")


class Signature:
    """Without `checks_uses`, subscripts and steps that go wrong at the given sizes are left to the interpreter."""

    def __init__(self, program: Program, checks_uses: bool = True) -> None:
        self.program, self._checks_uses, self._uses = program, checks_uses, Uses(program)
        containers = [program.containers[name] for name in program.arguments]
        self.arrays = {container.name: container for container in containers if container.shape}
        self.scalars = {container.name: container for container in containers if not container.shape}
        self._records = {each.name: each for each in program.parameters if _is_array_of_records(each)}
        owners = {name.partition(".")[0] for name in self.arrays} & {*self.arrays, *self._records}
        self.returned = sorted(filter(_RESULT.fullmatch, owners), key=lambda name: (len(name), name))
        self.results = [name for result in self.returned for name in self.arrays if name.partition(".")[0] == result]
        self._own_body = without_reach(program.body)
        self.written = written(self._own_body) & self.arrays.keys()
        register_with_numpy(each.dtype for each in program.containers.values())
        self.optional = optional_arrays(program)
        self._lengths = array_lengths(program)
        self._sizes = lru_cache(maxsize=256)(self._checked_sizes)

    @property
    def dtypes(self) -> dict[str, DType]:
        return {name: self.program.containers[name].dtype for name in self.program.arguments}

    @property
    def accesses(self) -> Accesses:
        return self._uses.accesses

    @cached_property
    def _unused_symbols(self) -> set[str]:
        """The source declared them, so a caller may pass them."""
        origin = self.program.history.origin if self.program.history else self.program
        sizes = names(*(expr for container in origin.containers.values() for expr in container.layout_exprs))
        scalars = {name for name, container in origin.containers.items() if not container.shape}
        return scalars - mentioned(origin.body) - written(origin.body) - sizes

    @cached_property
    def unused_members(self) -> dict[str, DType]:
        """They only take their room in a structure."""
        members = {leaf.name: DType[leaf.path[-1].type] for leaf in all_leaves(self.program.parameters)}
        return {name: dtype for name, dtype in members.items() if name not in self.program.containers}

    @cached_property
    def named_like_members(self) -> dict[str, list[str]]:
        """For an integer argument, the members that have its name."""
        found: dict[str, list[str]] = {}
        for name in filter(lambda name: self.scalars[name].dtype.is_integer, self.scalars):
            found.setdefault(name.rpartition(".")[2], []).append(name)
        return {name: members for name, members in found.items() if name in members and len(members) > 1}

    @cached_property
    def needed_sizes(self) -> frozenset[str]:
        """What the code reads. The other sizes only describe arguments."""
        return sizes_in_use(self.program)

    def result(self, name: str, arguments: Mapping[str, Any]) -> Any:
        """One of those that are `returned`. The members of structs are put together again."""
        if name not in self._records:
            return arguments[name]
        members = {each: arguments[each] for each in self.results if each.startswith(f"{name}.")}
        records = np.zeros(next(iter(members.values())).shape, _record_type(element(self._records[name])))
        for member, array in members.items():
            reduce(lambda owner, part: owner[part], member.split(".")[1:], records)[...] = array
        return records

    def _instead_of(self, name: str) -> str:
        """Names of sizes are often too short to be near anything."""
        arguments = self.program.arguments
        other_case = (f"; did you mean {each}?" for each in arguments if each.lower() == name.lower())
        return next(other_case, suggestion(name, arguments)) or f"; it has {', '.join(arguments) or 'none'}"

    def bind(
        self,
        given: Mapping[str, Any],
        rearrange: bool = False,
        copies: Collection[str] = (),
        unseen: Collection[str] = (),
    ) -> dict[str, Any]:
        """Every argument in order, but for the arrays that are `unseen`. An absent array is replaced by zeros.

        With `rearrange`, the data may have been made for another program: an array with other strides is copied
        instead of refused, and sizes that this program does not have are passed over.
        The `copies` are always laid out anew.
        """
        for name in sorted(given.keys() - self.arrays.keys() - self.scalars.keys()):
            is_spare_size = rearrange and isinstance(given[name], int | np.integer)
            is_spare = is_spare_size or callable(given[name])  # DaCe's closures also list the functions it has inlined.
            if not is_spare and name not in self._unused_symbols and name not in self.unused_members:
                raise BadArgument(f"{self.program.name} has no argument {name}{self._instead_of(name)}")
        values = {
            name: checked_scalar(container, given[name]) for name, container in self.scalars.items() if name in given
        }
        absent = tuple(name for name in self.arrays if name not in unseen and self._is_absent(name, given))
        for name in self.optional:
            if values.setdefault(name + GIVEN, name not in absent) and name in absent:
                raise BadArgument(f"{name}{GIVEN} is true, but there is no {name}")
        present = (name for name in self.arrays if name in given and name not in absent)
        arrays = {name: _array(self.arrays[name], given[name], name in self.written) for name in present}
        self._require(self.arrays, [*arrays, *self.results, *absent, *unseen])
        loose = {name for name in arrays if name in copies or (rearrange and name + STEP in self.scalars)}
        layouts = tuple((name, (each.shape, ()) if name in loose else layout_of(each)) for name, each in arrays.items())
        sizes, needed = self._sizes(tuple(self.integers(values).items()), layouts, absent, tuple(unseen))
        values |= sizes
        self._require(self.scalars, values)
        for name, layout in needed.items():
            arrays[name] = self._laid_out(name, arrays.get(name), layout, rearrange or name in copies)
        self._check_memory(arrays)
        return {
            name: arrays[name] if name in arrays else values[name]
            for name in self.program.arguments
            if name not in unseen
        }

    def _is_absent(self, name: str, given: Mapping[str, Any]) -> bool:
        if given.get(name) is not None:
            return False
        return name in self.optional or (name in given and name not in mentioned(self._own_body))

    def integers(self, values: Mapping[str, Any]) -> dict[str, int]:
        """With the truth values, since they too decide which accesses run."""
        plain = (name for name, each in self.scalars.items() if not (each.dtype.is_float or each.opaque))
        return {name: values[name] for name in plain if name in values}

    def ranges(self, arguments: Mapping[str, Any]) -> dict[str, Interval]:
        """For some integers among bound arguments, ranges within which they may vary together and still be accepted."""
        sizes = self.integers(arguments)
        in_layouts = self._lengths.union(*(array.layout_names for array in self.arrays.values()))
        types = {name: self.scalars[name].dtype for name in sizes if name not in in_layouts}
        widest = {name: (dtype.lowest, dtype.highest) for name, dtype in types.items()}
        return self._uses.narrow(widest, sizes, {name: arguments[name].size for name in self.arrays})

    def declaration(self, name: str) -> str:
        container = self.program.containers[name]
        shape = ", ".join(spell(extent) if extent else "..." for extent in container.shape)
        return f"{name} ({container.opaque or container.dtype}{f'[{shape}]' * bool(shape)})"

    def _require(self, needed: Iterable[str], present: Collection[str]) -> None:
        if missing := [self.declaration(name) for name in needed if name not in present]:
            raise BadArgument(f"missing argument{'s' * (len(missing) > 1)}: {', '.join(missing)}")

    def _checked_sizes(
        self,
        integers: tuple[tuple[str, int], ...],
        layouts: tuple[tuple[str, Layout], ...],
        absent: tuple[str, ...],
        unseen: tuple[str, ...],
    ) -> tuple[dict[str, int], dict[str, Layout]]:
        """The integer arguments, and the layout that each array must have. The same for most calls, hence cached."""
        sizes, given = self.derive_sizes(dict(integers), dict(layouts)), dict(layouts)
        if missing := [name for name in docc_extents(self.program).values() if name not in sizes]:
            sizes |= self._docc_extents(missing, sizes, given)
        self._fill_in(sizes, given, absent)
        self._require(
            (name for name, scalar in self.scalars.items() if scalar.dtype.is_integer and not scalar.opaque), sizes
        )
        for name in sorted(self._lengths):
            if not 0 <= sizes[name] <= LONGEST:
                raise BadArgument(f"{name} is {sizes[name]}, which cannot be the length of an array")
        try:
            shapes: dict[str, tuple[int, ...]] = {name: (0,) for name in absent if None in self.arrays[name].shape}
            shapes |= {name: shape for name, (shape, _) in given.items()}
            needed = {name: self.layout(name, sizes, shapes.get(name)) for name in self.arrays if name not in unseen}
            if self._checks_uses:
                self._uses.check_absent(absent, sizes)
                self._uses.check(sizes, {name: prod(shape) for name, (shape, _) in needed.items()})
        except InvalidProgram as error:
            raise BadArgument(f"with {_assignments(sizes)}, {error}") from None
        return sizes, needed

    def _fill_in(self, sizes: dict[str, int], given: Mapping[str, Layout], absent: tuple[str, ...]) -> None:
        """The sizes that no result depends on: those of absent arrays, and the steps between rows that are copied."""
        for name in absent:
            array = self.arrays[name]
            for size in sorted(array.layout_names - sizes.keys() - self.needed_sizes):
                sizes[size] = 0
        for name, array in self.arrays.items():
            if (
                name + STEP in self.scalars
                and name + STEP not in sizes
                and array.layout_names - sizes.keys() == {name + STEP}
            ):
                rank = array.strides.index(Ref(name + STEP)) + 1
                row = replace(array, shape=array.shape[rank:], strides=array.strides[rank:])
                sizes[name + STEP] = max(_evaluated((span(row) or poly(1)).expr(), sizes), 1)
        for name, (shape, _) in given.items():  # Only an array of the declared rank gives its sizes away.
            declared, unknown = self.arrays[name].shape, sorted(self.arrays[name].layout_names - sizes.keys())
            if unknown and None not in declared and len(shape) != len(declared):
                problem = f"{name} must have {len(declared)} dimensions, not the shape {shape}"
                raise BadArgument(f"{problem}; to pass it as a buffer, give {', '.join(unknown)}")

    def _docc_extents(self, missing: list[str], sizes: dict[str, int], layouts: Mapping[str, Layout]) -> dict[str, int]:
        """The one reading of the shapes that keeps the subscripts inside their arrays. It never guesses."""
        shapes = {name: shape for name, (shape, _) in layouts.items() if name not in self.results}
        found = readings(self.accesses, shapes, sizes)
        used = mentioned(self.program.body).union(*(each.layout_names for each in self.program.containers.values()))
        distinct = list({tuple(each[name] for name in missing if name in used): each for each in found}.values())
        fitting = distinct if len(distinct) == 1 else []
        for reading in distinct if not fitting else ():
            with suppress(InvalidProgram):
                self._uses.check(sizes | reading, {name: prod(shape) for name, (shape, _) in layouts.items()})
                fitting.append(reading)
        if len(fitting) != 1:
            options = " or ".join(_assignments({name: each[name] for name in missing}) for each in fitting[:3])
            problem = f"they allow {options}" if fitting else "they are unlike those that docc traced"
            raise BadArgument(f"give {', '.join(missing)} by name: the arrays' shapes do not tell, since {problem}")
        return fitting[0]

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
        while found := next(filter(None, (solved(expr, actual, sizes) for expr, actual in equations)), None):
            sizes[found[0]] = checked_scalar(self.scalars[found[0]], found[1])
        return sizes

    def layout(self, name: str, sizes: Mapping[str, int], actual: tuple[int, ...] | None) -> Layout:
        array = self.arrays[name]
        shape = tuple(extent and _evaluated(extent, sizes) for extent in array.shape)
        if None in shape:  # A bare pointer takes any contiguous array.
            if actual is None:
                raise BadArgument(f"missing argument: {self.declaration(name)}, whose size the program does not tell")
            return actual, tuple(prod(actual[dim + 1 :]) for dim in range(len(actual)))
        wanted = tuple(max(extent or 0, 0) for extent in shape)
        if actual is not None and not can_stand_for(actual, wanted):
            used = {size: sizes[size] for size in sorted(names(*filter(None, array.shape)))}
            reason = f" for {_assignments(used)}" if used else ""
            raise BadArgument(f"{self.declaration(name)} must have the shape {wanted}{reason}, not {actual}")
        strides = tuple(_evaluated(stride, sizes) for stride in array.strides)
        if all(wanted) and not _has_usable_strides(wanted, strides, may_repeat=name not in self.written):
            raise BadArgument(
                f"with the strides ({spell_all(array.strides)}) = {strides}, {name} runs backwards or overlaps itself"
            )
        return wanted, strides

    def _laid_out(self, name: str, array: Array | None, layout: Layout, rearrange: bool) -> Array:
        if array is not None and array.shape != layout[0]:
            problem = f"{name} has the shape {array.shape} for {layout[0]}, which needs both to be contiguous"
            if (array := reshaped(array, *layout)) is None:
                raise BadArgument(problem)
        if array is not None:
            shape, strides = layout_of(array)
            if not array.size or all(n == 1 or a == b for n, a, b in zip(shape, strides, layout[1], strict=True)):
                return array
            # Where the strides give several elements one place, a copy would lose all but one of them.
            if not rearrange or not _has_usable_strides(*layout, may_repeat=False):
                raise BadArgument(f"{name} must have the strides {layout[1]}, counted in elements, not {strides}")
        laid_out = blank(self.arrays[name], layout)
        if array is not None:
            laid_out[...] = array
        return laid_out

    def _check_memory(self, arrays: Mapping[str, Array]) -> None:
        for name in sorted(self.written & arrays.keys()):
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
        return strided(memory, shape, [stride * container.dtype.size for stride in strides])
    except (MemoryError, ValueError, OverflowError):
        raise BadArgument(f"there is not enough memory for {container.name} with the shape {shape}") from None


def _assignments(sizes: Mapping[str, int]) -> str:
    return ", ".join(f"{name}={value}" for name, value in sizes.items()) or "these arguments"


def _evaluated(expr: Expr, sizes: Mapping[str, int]) -> int:
    if (value := evaluate(expr, sizes)) is None:
        raise BadArgument(f"cannot work out {spell(expr)} from the integer arguments")
    return value


def solved(expr: Expr, actual: int, sizes: Mapping[str, int]) -> tuple[str, int] | None:
    if len(unknown := names(expr) - sizes.keys()) != 1:
        return None
    name = unknown.pop()
    constants = {known: const(value) for known, value in sizes.items()}
    if not (linear := poly(substitute(expr, constants)).linear_in(name)):
        return None
    slope, rest = linear
    return (name, (actual - rest.constant) // slope) if slope and rest.constant is not None else None


def _has_usable_strides(shape: tuple[int, ...], strides: tuple[int, ...], may_repeat: bool) -> bool:
    reach = 0
    for stride, extent in sorted((stride, extent) for stride, extent in zip(strides, shape, strict=True) if extent > 1):
        if stride < 0 or (stride <= reach and not may_repeat):
            return False
        reach += (extent - 1) * stride
    return True


def layout_of(array: Array) -> Layout:
    return array.shape, tuple(stride // array.itemsize for stride in array.strides)


def _is_array_of_records(part: Parameter) -> bool:
    def is_plain(own: Parameter) -> bool:
        return not (own.pointers or own.length) and all(map(is_plain, own.members))

    return bool(part.members) and part.pointers == ("many",) and is_plain(element(part))


def _record_type(part: Parameter) -> np.dtype[Any]:
    if not part.members:
        return np.dtype(part.type)
    offsets, formats = room(part).offsets, list(map(_record_type, part.members))
    return np.dtype(
        {"names": [*offsets], "formats": formats, "offsets": [*offsets.values()], "itemsize": room(part).size}
    )


def _integers_from(container: Container, listed: list[Any] | tuple[Any, ...]) -> Array:
    entries = np.array(listed, object)
    numbers = [checked_scalar(replace(container, name=f"an entry of {container.name}"), each) for each in entries.flat]
    return np.array(numbers, container.dtype.name).reshape(entries.shape)


def _array(container: Container, value: Any, is_written: bool) -> Array:
    if isinstance(value, list | tuple) and container.dtype.is_integer and not is_written:
        return _integers_from(container, value)
    if not isinstance(value, np.ndarray | np.generic) and hasattr(value, "__array_interface__"):
        value = np.asarray(value)
    if not isinstance(value, np.ndarray):
        raise BadArgument(f"{container.name} must be a NumPy array, not {type(value).__name__}")
    if value.dtype != container.dtype.name:
        raise BadArgument(f"{container.name} must hold {container.dtype}, not {value.dtype}")
    pairs = zip(value.shape, value.strides, strict=True)
    # NumPy aligns a complex number only as it does its parts.
    if not value.flags.aligned or (value.size and any(n > 1 and stride % value.itemsize for n, stride in pairs)):
        raise BadArgument(f"{container.name} is not aligned to its element size")
    return value


def checked_scalar(container: Container, value: Any) -> Any:
    if container.opaque:
        return handle_for(container, value)
    number = value.item() if isinstance(value, np.generic | np.ndarray) and value.size == 1 else value
    if not isinstance(number, int | float) and isinstance(number, Real):  # DaCe's front end passes SymPy's numbers.
        number = int(number) if isinstance(number, Integral) else float(number)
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
