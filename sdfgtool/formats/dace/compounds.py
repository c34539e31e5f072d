"""A place inside a structure or an array of containers. Each way down from it ends at a binding to a flat container."""

from __future__ import annotations

import re
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING

from sdfgtool.errors import InvalidProgram, Unsupported, suggestion
from sdfgtool.formats.dace.bindings import Binding, Descriptor, Subset, alias, as_slice, owned, reach, renamed
from sdfgtool.formats.dace.descriptors import layout_of
from sdfgtool.formats.dace.forms import Form, Opaque, Pointer, Struct, rank_in_arrays
from sdfgtool.formats.dace.subsets import text_of
from sdfgtool.formats.dace.unknown_sizes import UNKNOWN, with_known_extents
from sdfgtool.formats.document import Json
from sdfgtool.ir.algebra import poly, product
from sdfgtool.ir.c_layout import room
from sdfgtool.ir.dtypes import DType
from sdfgtool.ir.expr import ONE, ZERO, Expr, Ref, Slice, View, names
from sdfgtool.ir.layout import address, linearized, row_major
from sdfgtool.ir.nodes import Container
from sdfgtool.ir.parameters import STEP
from sdfgtool.ir.spelling import spell

if TYPE_CHECKING:
    from sdfgtool.formats.dace.scope import Scope

CELL = DType.uint8  # Stands for the elements of an array, while only their positions count.


class Root:
    """A descriptor that owns its memory, and the flat containers that have been made of it."""

    def __init__(self, scope: Scope, attributes: Json) -> None:
        self.scope, self.attributes, self.is_argument = scope, attributes, not attributes.raw("transient")
        self.containers: dict[str, Container] = {}
        self.layouts: dict[str, Descriptor] = {}


@dataclass(frozen=True)
class Compound:
    """It has this `form`, and lies at the positions `rows` in tables of the lengths `tables`.

    With `cells` it is an array of that form, or one element of it, in which an element takes `cell_size` bytes.
    `owner` is the structure that it is a member of.
    """

    root: Root
    path: str
    form: Form
    tables: tuple[Expr, ...] = ()
    rows: tuple[Expr, ...] = ()
    cells: Binding | None = None
    cell_size: int = 0
    owner: Compound | None = None
    is_behind_pointer: bool = False  # As a `Structure` is, where a `dace.struct` is a value.

    @property
    def is_array(self) -> bool:
        return bool(self.cells and not self.cells.descriptor.is_scalar)

    def along(self, path: tuple[str, ...]) -> Compound | Binding:
        place = self.member(path[0])
        return place.along(path[1:]) if path[1:] and isinstance(place, Compound) else place

    def settled(self) -> Compound | Binding:
        """Follows pointers as far as that needs no index and no member's name."""
        form = self.form
        if isinstance(form, Opaque):
            raise InvalidProgram(form.refusal)
        if isinstance(form, DType):
            return self._leaf(form)
        if isinstance(form, Struct) or self.is_array:
            return self
        inner = replace(self, form=form.target, cells=None, is_behind_pointer=not form.attributes)
        if cells := self.cells:
            length = reach(tuple(filter(None, cells.container.shape)), cells.container.strides).expr()
            row = address(cells.region, cells.container).expr()
            inner = replace(inner, tables=(*self.tables, length), rows=(*self.rows, row))
        if form.attributes:
            layout = inner._layout(form.attributes)
            size = room(self.root.scope.shared.struct_names.parameter("", form.target)).size
            whole = Container(self.path, CELL, layout.shape, layout.strides)
            inner = replace(inner, cells=owned(layout, whole), cell_size=size)
        return inner.settled()

    def at(self, subset: Subset | None) -> Compound | Binding:
        """The first element of this subset."""
        if not (cells := self.cells) or not self.is_array:
            return self
        first = tuple(as_slice(position).start for position in subset or cells.everything())
        single = Binding(Descriptor(self.path, CELL, is_scalar=True), cells.container, cells.select(first), (0,))
        return replace(self, cells=single).settled()

    def member(self, name: str) -> Compound | Binding:
        if not isinstance(self.form, Struct):
            is_single = self.cells and Slice not in map(type, self.cells.everything())
            if not is_single or not isinstance(only := self.at(None), Compound):
                raise InvalidProgram(f"{self.path} is an array, so it has no member {name}")
            return only.member(name)
        if name not in self.form.members:
            raise InvalidProgram(f"{self.path} has no member {name}{suggestion(name, self.form.members)}")
        form = self.form.members[name]
        return replace(self, path=f"{self.path}.{name}", form=form, owner=self, is_behind_pointer=False).settled()

    def seen_as(self, form: Form, subset: Subset | None, scope: Scope, keeps_indices: bool) -> Compound | Binding:
        """What a view or a nested SDFG's connector of this form is, if its memlet has this subset."""
        if not (self.cells and self.is_array and rank_in_arrays(form) > rank_in_arrays(self.form)):
            return self.at(subset)
        assert isinstance(form, Pointer)
        origin = self.cells.select(subset or self.cells.everything())
        layout = layout_of(self.path, CELL, form.attributes or Json(None), scope.subsets.index)
        layout = with_known_extents(layout, lambda dim: self.cells.descriptor.shape[dim] if self.cells else ONE)
        same = renamed(self.cells, layout) if keeps_indices else None
        return replace(self, cells=same or alias(layout, self.cells.container, origin))

    def _layout(self, attributes: Json) -> Descriptor:
        """Of the array here. An argument's is restated over arguments, since the caller has allocated it."""
        root, scope, key = self.root, self.root.scope, f"{self.path} {len(self.tables)}"
        if key not in root.layouts:
            texts = [text_of(each) for field in ("shape", "strides", "offset") for each in attributes[field]]
            with ExitStack() as in_force:
                for symbol in sorted(set(re.findall(r"\b[A-Za-z_]\w*", " ".join(texts)))) if root.is_argument else ():
                    if stand_in := self._stand_in(symbol):
                        in_force.enter_context(scope.naming(symbol, stand_in))
                in_force.enter_context(scope.describing(key))
                layout = layout_of(self.path, CELL, attributes, scope.subsets.index)
            if UNKNOWN.name in names(*layout.strides, *layout.offset):
                layout = Descriptor(self.path, CELL, (UNKNOWN,))
            extent = partial(scope.unknown_extent, self.path, root.attributes)
            root.layouts[key] = with_known_extents(layout, lambda dim: extent(len(self.tables) + dim))
        return root.layouts[key]

    def _stand_in(self, symbol: str) -> Expr | None:
        """The member of that name. A symbol that the program computes says nothing of the caller's memory."""
        scope, owner = self.root.scope, self.owner
        sibling = owner.form.members.get(symbol) if owner and isinstance(owner.form, Struct) else None
        if owner and isinstance(sibling, DType) and sibling.is_integer and not (self.tables or owner.cells):
            member = owner.member(symbol)
            if isinstance(member, Binding) and not member.container.shape:
                return member.region
        is_given = symbol in scope.symbols and names(scope.symbols[symbol]) <= scope.shared.arguments.keys()
        is_computed = symbol in scope.assignments and not is_given
        return UNKNOWN if is_computed or (sibling and symbol not in scope.declared) else None

    def _leaf(self, dtype: DType) -> Binding:
        cells, path = self.cells, self.path
        scale, rest = divmod(self.cell_size, dtype.size) if self.root.is_argument else (1, 0)
        if cells and rest:
            raise Unsupported(f"the {dtype} {path} in an array of structs of {self.cell_size} bytes")

        def scaled(strides: tuple[Expr, ...]) -> tuple[Expr, ...]:
            return tuple((poly(stride) * scale).expr() for stride in strides)

        if path not in self.root.containers:
            own = cells.container if cells else Container(path, dtype)
            self.root.containers[path] = self._container(dtype, tuple(filter(None, own.shape)), scaled(own.strides))
        container = self.root.containers[path]
        descriptor = cells.descriptor if cells else Descriptor(path, CELL, is_scalar=True)
        descriptor = descriptor._replace(
            name=path, dtype=dtype, strides=scaled(descriptor.strides) if cells else (ONE,)
        )
        if not container.shape:
            return owned(descriptor, container)
        if not cells:
            return Binding(descriptor, container, Ref(container.name, self.rows or (ZERO,)), (0,))
        region = Ref(container.name, (*self.rows, *cells.region.index))
        if view := cells.region.view:
            start = linearized(self.rows, container.strides[: len(self.rows)], *scaled((view.offset,))).expr()
            region = Ref(container.name, cells.region.index, View(start, view.shape, scaled(view.strides)))
        return Binding(descriptor, container, region, cells.dropped)

    def _container(self, dtype: DType, shape: tuple[Expr, ...], strides: tuple[Expr, ...]) -> Container:
        root, scope, path = self.root, self.root.scope, self.path
        if tables := self.tables:
            is_free = root.is_argument
            step = Ref(scope.argument(Container(path + STEP, DType.int64)).name) if is_free else reach(shape, strides)
            outer = tuple((product([stride]) * step).expr() for stride in row_major(tables))
            shape, strides = (*tables, *shape), (*outer, *strides)
        elif not shape and path in scope.shared.changed_members:
            shape = strides = (ONE,)
        if unset := [size for size in shape if root.is_argument and names(size) - scope.shared.arguments.keys()]:
            raise Unsupported(f"the size {spell(unset[0])} of {path}, which the caller does not give")
        layout = Descriptor(path, dtype, shape, strides) if shape else Descriptor(path, dtype)
        return scope.allocated(layout, "Array" if shape else "Scalar", root.attributes)
