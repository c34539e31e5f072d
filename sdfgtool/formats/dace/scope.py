"""The names of one SDFG: its descriptors, symbols and constants, and the map parameters in force."""

from __future__ import annotations

import ast
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

from sdfgtool.errors import InvalidProgram, Unsupported, suggestion
from sdfgtool.formats.dace.assignments import assigned_symbols
from sdfgtool.formats.dace.bindings import Binding, Descriptor, owned
from sdfgtool.formats.dace.descriptors import (
    REFERENCES,
    VIEWS,
    constant_array,
    constant_parts,
    container_for,
    describe,
    dtype_of,
    is_thread_local,
    lifetime_of,
)
from sdfgtool.formats.dace.references import Reference
from sdfgtool.formats.dace.shared import Shared, source_of
from sdfgtool.formats.dace.structures import Place, Structures
from sdfgtool.formats.dace.subsets import Known, Subsets
from sdfgtool.formats.dace.symbolic import ControlCode
from sdfgtool.formats.dace.unknown_sizes import UNKNOWN, with_known_extents
from sdfgtool.formats.document import Json
from sdfgtool.ir.dtypes import DType, holds
from sdfgtool.ir.expr import ONE, TRUE, Expr, Ref, cast, names
from sdfgtool.ir.layout import row_major, whole
from sdfgtool.ir.nodes import Container, Node
from sdfgtool.ir.parameters import EXTENT, GIVEN
from sdfgtool.ir.typecheck import converted, type_of

if TYPE_CHECKING:
    from sdfgtool.formats.dace.connectors import Whole
    from sdfgtool.formats.dace.expressions import Code


class Scope:
    """Containers are made on first use. A nested SDFG has an `outer` scope, and `call` is the id of its node."""

    def __init__(self, sdfg: Json, shared: Shared, outer: Scope | None = None, call: int | None = None) -> None:
        self.attributes, self.shared, self.call = sdfg["attributes"].required(), shared, call
        self.draft, self.containers, self.floors = shared.draft, shared.draft.containers, shared.since_2
        self.files: list[str] = [name.get(str) for name in sdfg["source_files"]] or (outer.files if outer else [])
        self.arrays = dict(self.attributes["_arrays"].items())
        self.kinds = {name: entry.raw("type") for name, entry in self.arrays.items()}
        inherited = outer.constants.items() if outer else ()
        self.constants: dict[str, Json] = {name: entry for name, entry in inherited if name not in self.arrays}
        self.constants.update(self.attributes["constants_prop"].items())
        # The oldest files declare no symbols, and their nested SDFGs see those of the SDFG around them.
        self.is_oldest = sdfg.raw("undefined_symbols") is not None
        self.parent = outer if self.is_oldest else None
        self.declared: dict[str, Any] = _listed_symbols(sdfg) | self.attributes.field("symbols", dict, {})
        self.bindings: dict[str, Binding] = {}
        self.references: dict[str, Reference] = {}
        self.symbols: dict[str, Expr] = {}
        self.code, self.subsets = ControlCode(self), Subsets(self)
        self.changes = 0  # Counts the tasklets that assign symbols.
        self.unread: set[str] = set()  # Symbols that tasklets assign, and that nothing has read so far.
        self.structures = Structures(self)
        self.handed: list[Whole] = []  # The structures that the node being read takes whole.
        self._sdfg, self._describing = sdfg, set[str]()

    @cached_property
    def assignments(self) -> Counter[str]:
        return assigned_symbols(self._sdfg)

    def warn(self, message: str) -> None:
        """Of a place where DaCe does not compute what the file seems to say."""
        self.shared.findings.add(message, self.shared.reading(), "warning")

    def place(self, entry: Json) -> Node:
        """The id, label and source line of a block or transition."""
        source = source_of(entry["attributes"], self.files)
        return Node(id=self.shared.ids[id(entry.value)], label=entry.field("label", str, ""), source=source)

    def declare(self, wanted: str, dtype: DType, lifetime: str = "Scope") -> str:
        return self._transient(Container(wanted, dtype), lifetime).name

    def temporary(self, wanted: str, dtype: DType, shape: tuple[Expr, ...]) -> Ref:
        """The whole of a new array, or a scalar."""
        return Ref(self._transient(Container(wanted, dtype, shape, row_major(shape)), "Scope").name, whole(shape))

    def _transient(self, container: Container, lifetime: str) -> Container:
        container = self.shared.add(container)
        self.shared.lifetimes[container.name] = lifetime
        if self.call is not None:
            self.shared.homes[container.name] = self.call
        return container

    def argument(self, container: Container) -> Container:
        if container.name in self.containers:
            self.shared.taken.append(container.name)
        container = self.shared.add(container)
        self.shared.arguments[container.name] = None
        return container

    def symbol_type(self, name: str) -> DType | None:
        declared = self.declared.get(name)
        return None if declared is None else dtype_of(declared, name)

    # What expressions see.

    def value(self, name: str) -> Expr | None:
        if name in self.symbols:
            self.unread.discard(name)
            return self.symbols[name]
        if name in self.constants and not self.is_constant_array(name):
            descriptor, value = constant_parts(self.constants[name])
            return cast(dtype_of(descriptor["attributes"].raw("dtype"), name), self.subsets.number(value))
        if name in self.references:
            return self.references[name].element(None)
        if name in self.arrays or name in self.constants:
            return self.only_element(self.binding(name))
        if name == "__unknown":
            return UNKNOWN
        if self.call is not None:
            return self.parent.value(name) if self.parent else None
        # A symbol that is read before anything assigns it comes from the caller.
        dtype = self.symbol_type(name) or (DType.int32 if self.is_oldest else DType.int64 if self._describing else None)
        if dtype is None:
            return None
        self.symbols[name] = Ref(self.argument(Container(name, dtype)).name)
        return self.symbols[name]

    def only_element(self, binding: Binding) -> Ref:
        if any(size != ONE for size in binding.descriptor.shape):
            raise InvalidProgram(f"the array {binding.descriptor.name} is used without an index")
        return binding.select(binding.everything())

    def as_declared(self, name: str, value: Expr) -> Expr:
        """A nested SDFG's symbol may be wider than the outer expression that stands for it, or lack its sign."""
        declared, own = self.symbol_type(name), type_of(value, self.containers)
        differs = declared and (
            holds(declared, own) or (own.is_signed and declared.is_integer and not declared.is_signed)
        )
        return converted(value, declared, self.containers) if declared and differs else value

    def element(self, name: str, index: tuple[Expr, ...]) -> Expr:
        return self.references[name].element(index) if name in self.references else self.binding(name).select(index)

    def member(self, node: ast.expr, code: Code) -> Expr | None:
        return self.structures.expression(node, code)

    def is_given(self, container: Container) -> Expr:
        """Only the caller can pass a null pointer."""
        if container.name not in self.shared.arguments or not container.shape:
            return TRUE
        if (name := container.name + GIVEN) not in self.containers:
            self.argument(Container(name, DType.bool))
        return Ref(name)

    def takes_member(self, name: str, value: Expr) -> bool:
        """Has a symbol stand for a member that never changes, if that is its only value, as Fortran's sizes are."""
        if not (
            isinstance(value, Ref) and value.is_scalar and "." in value.name and value.name in self.shared.arguments
        ):
            return False
        dtype = self.containers[value.name].dtype
        is_new = name not in self.symbols and name not in self.arrays and self.assignments[name] == 1
        if is_taken := is_new and (self.symbol_type(name) or dtype) is dtype:
            self.define(name, value)
        return is_taken

    def check_indexed_constant(self, name: str) -> None:
        """DaCe 2 stores a constant by its strides, but a tasklet indexes it row by row."""
        if self.shared.since_2 and self.is_constant_array(name):
            descriptor = describe(name, constant_parts(self.constants[name])[0], self.subsets.index)
            if descriptor.strides != row_major(descriptor.shape):
                raise Unsupported(f"indexing the constant {name} in a tasklet, since it is not row-major")

    def is_constant_array(self, name: str) -> bool:
        return name in self.constants and isinstance(constant_parts(self.constants[name])[1].value, dict | list)

    def assigned(self, name: str, value: Expr) -> Ref:
        """The container of a symbol that is about to be set to this value."""
        if name in self.arrays:
            raise InvalidProgram(f"{name} is a container, so no edge may assign it")
        if name in self.unread:
            self.withdraw(name)
        if name not in self.symbols:
            if (dtype := self.symbol_type(name)) is None:
                implied = type_of(value, self.containers)
                dtype = DType.int64 if implied is DType.int32 else implied
            self.define(name, Ref(self.declare(name, dtype, "SDFG")))
        target = self.symbols[name]
        if not isinstance(target, Ref) or target.name in self.shared.busy:
            raise InvalidProgram(f"{name} cannot be assigned here")
        return target

    def is_variable(self, name: str) -> bool:
        """Whether a tasklet that assigns this name changes a symbol. DaCe 1 knows only the declared ones there."""
        if name in self.arrays or name in self.constants:
            return False
        value = self.symbols.get(name)
        is_parameter = isinstance(value, Ref) and value.name in self.shared.busy
        return name in self.declared or (value is not None and (self.shared.since_2 or is_parameter))

    def assigned_by_code(self, name: str, value: Expr) -> Ref:
        """Unlike an edge, a tasklet does not define a symbol: if anything reads it, its first value is the caller's."""
        self.changes += 1
        if name not in self.symbols and self.call is None and self.value(name):
            self.unread.add(name)
        target = self.symbols.get(name) or self.assigned(name, value)
        if not isinstance(target, Ref) or target.name in self.shared.busy:
            raise Unsupported(f"a tasklet that assigns {name}, the parameter of a scope around it")
        return target

    def list_symbol(self, name: str) -> None:
        """Makes an argument of it, whether or not its first value is read."""
        self.unread.discard(name)
        if name in self.symbols and self.symbols[name] == Ref(name):
            self.shared.lifetimes.pop(name, None)
            self.shared.arguments[name] = None
        elif name not in self.shared.arguments:
            self.argument(Container(name, self.symbol_type(name) or DType.int32))

    def withdraw(self, name: str) -> None:
        """Takes an unread symbol from the arguments."""
        self.unread.remove(name)
        for container in names(self.symbols[name]):
            del self.shared.arguments[container]

    def define(self, name: str, value: Expr) -> None:
        if name in self.symbols or name in self.constants or self.parent:  # It may have been read as something else.
            self.subsets.known = Known()
        self.symbols[name] = value

    @contextmanager
    def naming(self, name: str, value: Expr) -> Iterator[None]:
        hidden, known = self.symbols.get(name), self.subsets.known
        self.symbols[name], self.subsets.known = value, known.inner.setdefault((name, value), Known())
        try:
            yield
        finally:
            self.subsets.known = known
            if hidden:
                self.symbols[name] = hidden
            else:
                del self.symbols[name]

    @contextmanager
    def parameter(self, name: str) -> Iterator[str]:
        """Maps may share a parameter's container, which keeps the user's names."""
        shared, declared = self.shared, self.symbol_type(name)
        dtype = declared if declared and declared.is_integer and declared.size >= 4 else DType.int64
        is_free = name in shared.parameters and name not in shared.busy and self.containers[name].dtype is dtype
        variable = name if is_free else shared.add(Container(name, dtype)).name
        shared.parameters.add(variable)
        shared.busy.add(variable)
        try:
            with self.naming(name, Ref(variable)):
                yield variable
        finally:
            shared.busy.remove(variable)

    # Descriptors.

    def entry_of(self, name: str) -> Json:
        if name in self.arrays:
            return self.arrays[name]
        raise InvalidProgram(f"unknown container {name}{suggestion(name, self.arrays)}")

    def is_view(self, name: str) -> bool:
        return self.kinds.get(name) in VIEWS

    def is_argument(self, name: str) -> bool:
        return not self.entry_of(name)["attributes"].field("transient", bool, False)

    def takes_from_caller(self, name: str) -> bool:
        if (is_argument := self.is_argument(name)) and self.call is not None:
            raise InvalidProgram(f"{name} is neither a transient nor a connector of its nested SDFG")
        return is_argument

    def owns(self, name: str) -> bool:
        """Whether this SDFG allocates the container."""
        is_transient = self.entry_of(name)["attributes"].field("transient", bool, False)
        return is_transient and self.kinds[name] not in (*VIEWS, *REFERENCES, "Stream")

    def check_rank(self, name: str, subset: Json) -> None:
        if "." in name:
            self.structures.form(name)
            return
        rank = len(self.entry_of(name)["attributes"].field("shape", list, [1]))
        if (count := len(subset.field("ranges", list, []))) not in (0, rank):
            raise InvalidProgram(f"{name} has {count} indices, but the rank is {rank}")

    def descriptor(self, name: str) -> Descriptor:
        """Of a member, only the type. Extents may be unknown."""
        if self.structures.has(name):
            return Descriptor(name, self.structures.dtype(name))
        entry = self.entry_of(name)
        with self.describing(name):
            return describe(name, entry, self.subsets.index)

    @contextmanager
    def describing(self, name: str) -> Iterator[None]:
        if name in self._describing:
            raise InvalidProgram(f"the shape of {name} depends on {name} itself")
        self._describing.add(name)
        try:
            yield
        finally:
            self._describing.remove(name)

    def unknown_extent(self, name: str, attributes: Json, dim: int) -> Expr:
        if attributes.raw("transient"):
            raise Unsupported(f"the transient {name}, whose size is marked as unknown")
        return Ref(self.argument(Container(f"{name}{EXTENT}{dim}", DType.int64)).name)

    def place_of(self, name: str, as_declared: bool = True) -> Place:
        return self.structures.place(name, as_declared) if self.structures.has(name) else self.binding(name)

    def binding(self, name: str) -> Binding:
        if self.is_view(name) or self.structures.has(name):
            place = self.structures.place(name)
            if not isinstance(place, Binding):
                raise Unsupported(f"using the structure or table {name} as a whole here")
            return place
        if name in self.references:
            return self.references[name].binding()
        if name not in self.bindings:
            self.bindings[name] = self._constant(name) if name in self.constants else self._allocate(name)
        return self.bindings[name]

    def _constant(self, name: str) -> Binding:
        """Nested SDFGs share the constants of those around them."""
        entry, made = self.constants[name], self.shared.constants
        described, value = constant_parts(entry)
        descriptor = describe(name, described, self.subsets.index)
        own = self.descriptor(name) if name in self.arrays else None
        if own and own.strides != (descriptor.strides if self.shared.since_2 else row_major(descriptor.shape)):
            raise Unsupported(f"the constant {name}, which DaCe stores with other strides than it reads it")
        descriptor = descriptor._replace(strides=row_major(descriptor.shape))
        if id(entry.value) not in made:
            made[id(entry.value)] = self.shared.add(constant_array(descriptor, value, self.subsets.number))
        return owned(descriptor, made[id(entry.value)])

    def _allocate(self, name: str) -> Binding:
        descriptor, attributes, kind = self.descriptor(name), self.arrays[name]["attributes"], self.kinds[name]
        is_argument = self.takes_from_caller(name)
        descriptor = with_known_extents(descriptor, partial(self.unknown_extent, name, attributes))
        container = self.allocated(descriptor, kind, attributes)
        if is_argument and attributes.raw("optional"):
            self.is_given(container)
        return owned(descriptor, container)

    def allocated(self, descriptor: Descriptor, kind: str, attributes: Json) -> Container:
        if not attributes.field("transient", bool, False):
            return self.argument(container_for(descriptor, kind, attributes, False))
        lifetime = lifetime_of(attributes, bool(self.shared.busy))
        container = container_for(descriptor, kind, attributes, lifetime == "Persistent")
        container = self.shared.add(container) if container.persistent else self._transient(container, lifetime)
        if is_thread_local(attributes) and container.shape:
            self.shared.thread_local.add(container.name)
        return container


def _listed_symbols(sdfg: Json) -> dict[str, Any]:
    """The oldest files list some as pairs of a name and a scalar's descriptor."""
    found = {}
    for key in ("undefined_symbols", "scalar_parameters"):
        for name, entry in (pair for each in sdfg[key] if len(pair := list(each)) == 2):
            found[name.get(str)] = entry["attributes"].raw("dtype") if isinstance(entry.value, dict) else entry.value
    return found
