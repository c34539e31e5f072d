"""docc's types and pointers as containers."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial, reduce

from sdfgtool.errors import InvalidProgram, Unsupported, suggestion
from sdfgtool.formats.docc.emission import PRIMITIVE_CODES
from sdfgtool.formats.docc.expressions import Expressions
from sdfgtool.formats.docc.targets import Targets
from sdfgtool.formats.document import Json
from sdfgtool.ir.algebra import floor_div, poly, product
from sdfgtool.ir.draft import Draft
from sdfgtool.ir.dtypes import DType
from sdfgtool.ir.expr import ONE, ZERO, Expr, Ref, Slice, View, const, names, op
from sdfgtool.ir.layout import address, row_major, whole
from sdfgtool.ir.nodes import Container, Storage, Tasklet

_PRIMITIVES = {code: dtype for dtype, code in PRIMITIVE_CODES.items()}
_OTHER_PRIMITIVES = {0: "void", 6: "int128", 11: "uint128", 16: "x86 80-bit", 17: "fp128"}
EXPRESSIONS = Expressions()


def primitive(entry: Json) -> DType:
    if (code := entry.get(int)) not in _PRIMITIVES:
        raise Unsupported(f"the type {_OTHER_PRIMITIVES.get(code, code)}")
    return _PRIMITIVES[code]


@dataclass(frozen=True)
class Layout:
    """What a docc type says. `dtype` is None for an opaque pointer, and the first extent of any pointer is None."""

    dtype: DType | None
    shape: tuple[Expr | None, ...]
    view: View | None = None


def _points_to_device(entry: Json) -> bool:
    return entry["type"].value == "pointer" and entry["storage_type"]["value"].value in ("NV_Generic", "AMD_Generic")


def layout(entry: Json) -> Layout:
    storage = entry["storage_type"]["value"].get(str, "CPU_Stack")
    if storage not in ("CPU_Stack", "CPU_Heap") and not _points_to_device(entry):
        raise Unsupported(f"the storage {storage}")
    match entry["type"].get(str):
        case "scalar":
            return Layout(primitive(entry["primitive_type"]), ())
        case "pointer" if not entry["pointee_type"]:
            return Layout(None, (None,))
        case "pointer" | "array" as kind:
            inner = layout(entry["pointee_type" if kind == "pointer" else "element_type"])
            if None in inner.shape or inner.view:
                raise Unsupported("a pointer inside a pointer or an array")
            return Layout(
                inner.dtype, (None if kind == "pointer" else EXPRESSIONS.index(entry["num_elements"]), *inner.shape)
            )
        case "tensor":
            shape, strides = (tuple(map(EXPRESSIONS.index, entry[key])) for key in ("shape", "strides"))
            if len(shape) != len(strides):
                raise entry.fault(f"the tensor has {len(shape)} dimensions but {len(strides)} strides")
            return Layout(
                layout(entry["element_type"]).dtype, shape, View(EXPRESSIONS.index(entry["offset"]), shape, strides)
            )
        case other:
            raise Unsupported(f"the type {other}")


class Memory:
    """A pointer that is no argument becomes an array if it is allocated.

    One that points into others becomes up to two integers: its offset, and the number of its present target.
    """

    targets: Targets

    def __init__(self, draft: Draft, arguments: tuple[str, ...]) -> None:
        self.draft, self.containers, self.arguments = draft, draft.containers, arguments
        self.opaque: set[str] = set()
        self.unbound: set[str] = set()
        self.refused: set[str] = set()
        self.offsets: dict[str, Ref] = {}
        self.selectors: dict[str, Ref] = {}
        self.numbers: dict[str, int] = {}  # Of the targets.
        self.assumed: Mapping[str, str] = {}  # The target of each pointer that has several.
        self.open_sequences: tuple[int, ...] = ()
        self.allocated_in: dict[str, tuple[int, ...]] = {}  # The sequences around each pointer's allocation.

    def declare(self, name: str, entry: Json) -> None:
        self.refused.add(name)
        declared = layout(entry)
        if entry["initializer"].get(str, ""):
            raise Unsupported("an initializer")
        if declared.view:
            raise Unsupported("a container of type tensor")
        self.refused.remove(name)
        is_pointer, is_argument = None in declared.shape, name in self.arguments
        if declared.dtype is None:
            self.opaque.add(name)
        # docc's Python frontend passes each extent of the arrays under such a name.
        is_extent = is_argument and name.startswith("_s") and name[2:].isdigit() and declared.dtype is DType.int64
        storage: Storage = "stack" if declared.shape and not is_pointer and not is_argument else "default"
        storage = "gpu_global" if _points_to_device(entry) else storage
        self.containers[name] = Container(
            name, declared.dtype or DType.uint8, declared.shape, row_major(declared.shape), storage, is_extent
        )
        if is_pointer and not is_argument:
            self.unbound.add(name)
            # An offloading node allocates device memory, with sizes that have their values by then.
            if (size := entry["storage_type"]["allocation_size"]) and storage != "gpu_global":
                self.allocate(name, EXPRESSIONS.index(size))

    def container(self, name: str) -> Container:
        if name in self.refused:
            raise Unsupported(f"the type of {name}")
        if name not in self.containers:
            raise InvalidProgram(f"unknown container {name}{suggestion(name, self.containers)}")
        return self.containers[name]

    def learn_type(self, name: str, dtype: DType | None) -> None:
        if name in self.opaque and dtype:
            self.opaque.remove(name)
            self.containers[name] = replace(self.containers[name], dtype=dtype)

    def allocate(self, name: str, size: Expr) -> None:
        """`size` is in bytes."""
        container = self.container(name)
        if name not in self.unbound:
            raise Unsupported(f"allocating {name} twice, or allocating what is no local pointer")
        self.unbound.remove(name)
        self.allocated_in[name] = self.open_sequences
        row = product(extent for extent in container.shape if extent) * container.dtype.size
        shape = floor_div(size, row).expr(), *container.shape[1:]
        self.containers[name] = replace(
            container, shape=shape, storage="gpu_global" if container.storage == "gpu_global" else "heap"
        )

    def follow(self, targets: Targets) -> list[Tasklet]:
        """Returns the assignments with which the arguments start out."""
        self.targets = targets
        for name in sorted(targets.moving):
            self.offsets[name] = Ref(self.draft.declare(f"{name}_offset", DType.int64))
        for name in sorted(targets.ambiguous):
            self.selectors[name] = Ref(self.draft.declare(f"{name}_target", DType.int64))
        return [tasklet for name in self.arguments for tasklet in self.point_at_own(name)]

    def point(self, name: str, element: Ref) -> list[Tasklet]:
        """The assignments that stand for `name = &element`."""
        if None not in self.container(name).shape and name not in self.allocated_in:
            raise InvalidProgram(f"{name} is given an address, but is no pointer")
        if not self.containers[element.name].shape:
            raise Unsupported(f"a pointer to the scalar {element.name}")
        return self._point(name, element.name, address(element, self.containers[element.name]).expr())

    def point_at_own(self, name: str) -> list[Tasklet]:
        return self._point(name, name, ZERO)

    def _point(self, name: str, target: str, offset: Expr) -> list[Tasklet]:
        values = [(self.offsets[name], offset)] if name in self.offsets else []
        values += [(self.selectors[name], self._number(target))] if name in self.selectors else []
        return [Tasklet(scalar, value, id=self.draft.private_id()) for scalar, value in values]

    def _number(self, target: str) -> Expr:
        return const(self.numbers.setdefault(target, len(self.numbers)))

    def holds(self, case: Mapping[str, str]) -> Expr:
        """The condition that these pointers have these targets."""
        tests = (op("eq", self.selectors[name], self._number(target)) for name, target in case.items())
        return reduce(partial(op, "and"), tests)

    @contextmanager
    def assuming(self, case: Mapping[str, str]) -> Iterator[None]:
        self.assumed = case
        try:
            yield
        finally:
            self.assumed = {}

    def locate(self, name: str, dtype: DType | None) -> tuple[Container, Expr]:
        """The container that a name gives access to, and the offset into it."""
        self.container(name)
        base, offset = self.assumed.get(name) or next(iter(self.targets.of(name)), name), self.offsets.get(name, ZERO)
        if base in self.unbound and base != name:
            raise Unsupported(f"the pointer {name}, which leads into an earlier run of a Malloc")
        if base in self.unbound:
            raise InvalidProgram(f"the pointer {name} is used before it is allocated")
        container = self.container(base)
        if container.shape and dtype not in (None, container.dtype):
            raise InvalidProgram(f"{name} holds {container.dtype}, but is accessed as {dtype}")
        return container, offset

    def element(self, name: str, seen_as: Layout, subset: tuple[Expr, ...]) -> Ref:
        container, offset = self.locate(name, seen_as.dtype)
        if len(subset) != len(seen_as.shape):
            raise InvalidProgram(f"{name} has {len(subset)} indices, but the rank is {len(seen_as.shape)}")
        if not container.shape and not subset:
            return Ref(name)
        if not container.shape:
            raise InvalidProgram(f"{name} is a scalar, but has {len(subset)} indices")
        if not seen_as.view and offset == ZERO and subset and seen_as.shape[1:] == container.shape[1:]:
            return Ref(container.name, subset)
        view = seen_as.view or View(ZERO, (), row_major(seen_as.shape))
        flat = address(Ref(name, subset, view), container) + offset
        if len(container.shape) > 1:
            raise Unsupported(f"access to {name} with another layout than its own")
        return Ref(container.name, (flat.expr(),))

    def region(
        self, name: str, dtype: DType | None, shape: tuple[Expr, ...], strides: tuple[Expr, ...], start: Expr
    ) -> Ref:
        """What a library node sees through a pointer."""
        if not shape:
            return self.element(name, Layout(dtype, (), View(start, (), ())), ())
        container, offset = self.locate(name, dtype)
        offset = (poly(offset) + start).expr()
        if not container.shape:
            raise InvalidProgram(f"{name} is a scalar, where a pointer is needed")
        if len(container.shape) == len(shape) == 1 and strides == (ONE,):
            return Ref(container.name, (Slice(offset, (poly(offset) + shape[0]).expr(), ONE),))
        return Ref(container.name, whole(shape), View(offset, shape, strides))

    def is_fixed(self, expr: Expr) -> bool:
        return names(expr) <= set(self.arguments)

    def drop_pointers(self) -> None:
        """Those that were never bound, or that only lead into others, have no container."""
        for name in self.unbound:
            del self.containers[name]
