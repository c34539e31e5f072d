"""The containers that DaCe's descriptors and constants call for."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from sdfgtool.errors import InvalidProgram, Unsupported
from sdfgtool.formats.dace.bindings import Descriptor
from sdfgtool.formats.dace.expressions import dtype_named
from sdfgtool.formats.document import Json
from sdfgtool.ir.algebra import poly
from sdfgtool.ir.callbacks import ADDRESS
from sdfgtool.ir.dtypes import DType
from sdfgtool.ir.expr import ONE, ZERO, Expr, cast
from sdfgtool.ir.layout import row_major
from sdfgtool.ir.nodes import Container, Opaque, Storage

VIEWS, REFERENCES = ("ArrayView", "View", "StructureView", "ContainerView"), ("ArrayReference", "Reference")
_KINDS = ("Array", "Scalar", "Stream", "ArrayView", "View", *REFERENCES)
_STORAGES: dict[str, Storage] = {
    "Default": "default",
    "Register": "stack",
    "SVE_Register": "stack",
    "CPU_Heap": "heap",
    "CPU_Pinned": "heap",
    "CPU_ThreadLocal": "default",
    "GPU_Global": "gpu_global",
    "GPU_Shared": "gpu_shared",
    "GPU_Stack": "stack",
}
_OPAQUE: dict[str, Opaque] = {
    "callback": "function",
    "pyobject": "object",
    "string": "string",
    "MPI_Request": "request",
}
_LASTING = ("Persistent", "External")
Read = Callable[[Json], Expr]


def opaque_kind(value: Any) -> Opaque:
    """From a type's JSON."""
    spelled = value.get("ctype" if value.get("type") == "opaque" else "type") if isinstance(value, dict) else value
    return _OPAQUE.get(spelled, "") if isinstance(spelled, str) else ""


def dtype_of(value: Any, name: str) -> DType:
    """From a type's JSON. `name` is that of what has the type."""
    if opaque := opaque_kind(value):
        return DType.int64 if opaque == "request" else ADDRESS
    if isinstance(value, dict):
        raise Unsupported(f"the {value.get('type')} type of {name}")
    return dtype_named("int32" if value is None else str(value), name)


def describe(name: str, entry: Json, index: Read) -> Descriptor:
    if (kind := entry.field("type", str)) not in _KINDS:
        raise Unsupported(f"the {kind} {name}")
    attributes = entry["attributes"]
    if attributes.field("veclen", int, 1) != 1:
        raise Unsupported(f"the vector type of {name}")
    spelled = attributes.raw("dtype")
    is_by_value = kind == "Stream" or (kind == "Scalar" and not attributes.raw("transient"))
    if type(spelled) is dict and spelled.get("type") == "vector" and not is_by_value:
        vectors = layout_of(name, dtype_of(spelled.get("dtype"), name), attributes, index)
        lanes = index(attributes["dtype"]["elements"])
        strides = (*((poly(stride) * lanes).expr() for stride in vectors.strides), ONE)
        return Descriptor(name, vectors.dtype, (*vectors.shape, lanes), strides, (*vectors.offset, ZERO), True)
    dtype = dtype_of(spelled, name)
    return Descriptor(name, dtype, is_scalar=True) if kind == "Scalar" else layout_of(name, dtype, attributes, index)


def layout_of(name: str, dtype: DType, attributes: Json, index: Read) -> Descriptor:
    shape, strides, offset = (tuple(map(index, attributes[key])) for key in ("shape", "strides", "offset"))
    strides, offset = strides or row_major(shape), offset or (ZERO,) * len(shape)
    if not 0 < len(shape) == len(strides) == len(offset):
        raise InvalidProgram(f"{name} has {len(shape)} extents, {len(strides)} strides and {len(offset)} offsets")
    return Descriptor(name, dtype, shape, strides, offset)


def is_thread_local(attributes: Json) -> bool:
    return bool(attributes.raw("storage") == "CPU_ThreadLocal")


def lifetime_of(attributes: Json, is_in_map: bool) -> str:
    """`Persistent` stands for `External` too. In a map, a thread's own memory is an iteration's."""
    if is_in_map and is_thread_local(attributes):
        return "Scope"
    lifetime = attributes.field("lifetime", str, "SDFG" if attributes.raw("toplevel") else "Scope")
    return "Persistent" if lifetime in _LASTING else lifetime


def container_for(descriptor: Descriptor, kind: str, attributes: Json, persistent: bool) -> Container:
    """A transient of one element is a scalar, unless it has a trait that only arrays can have."""
    name, is_transient = descriptor.name, attributes.raw("transient")
    if (spelled := attributes.field("storage", str, "Default")) not in _STORAGES:
        raise Unsupported(f"the storage {spelled} of {name}")
    if kind == "Stream" and not is_transient:
        raise Unsupported(f"the stream {name} as an argument")
    if kind == "Stream" and persistent:
        raise Unsupported(f"the persistent stream {name}")
    storage = "stream" if kind == "Stream" else _STORAGES[spelled]
    is_plain = storage in ("default", "stack", "heap") and not persistent
    is_single = (kind == "Scalar" and not descriptor.has_lanes) or (
        is_transient and all(size == ONE for size in descriptor.shape)
    )
    if is_single and (is_plain or not is_transient):
        return Container(name, descriptor.dtype)
    storage = "default" if is_plain and not is_transient else storage
    return Container(name, descriptor.dtype, descriptor.shape, descriptor.strides, storage, persistent=persistent)


def constant_parts(entry: Json) -> tuple[Json, Json]:
    """Its descriptor and its value."""
    if len(pair := list(entry)) != 2:
        raise entry.fault("expected a descriptor and a value")
    return pair[0], pair[1]


def constant_array(descriptor: Descriptor, value: Json, number: Read) -> Container:
    def elements(entry: Json) -> list[Expr]:
        if isinstance(entry.value, list):
            return [element for inner in entry for element in elements(inner)]
        return [cast(descriptor.dtype, number(entry))]

    values = tuple(elements(value["data"].required() if isinstance(value.value, dict) else value))
    return Container(descriptor.name, descriptor.dtype, descriptor.shape, descriptor.strides, values=values)
