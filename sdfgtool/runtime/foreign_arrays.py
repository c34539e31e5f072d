"""Arrays of other libraries, through DLPack or the CUDA array interface, seen as NumPy's so that its checks serve."""

from __future__ import annotations

import ctypes
import struct
import sys
from collections.abc import Hashable
from functools import cache, lru_cache
from math import prod
from types import SimpleNamespace
from typing import Any

import numpy as np

from sdfgtool.errors import BadArgument
from sdfgtool.ir.dtypes import DType, register_with_numpy
from sdfgtool.runtime.gpu_streams import chosen_stream, under_way

Array = np.ndarray[Any, Any]
_Place = tuple[int, bool, int, int, tuple[bytes, bytes | None]]  # What a DLPack tensor says, in a form that is a key.
# As in dlpack.h. Memory that is pinned counts as the host's.
_BACKENDS = {1: "cpu", 2: "cuda", 3: "cpu", 10: "hip", 11: "cpu", 13: "cuda"}
_KINDS = {0: "int", 1: "uint", 2: "float", 4: "bfloat", 5: "complex"}
_SPECIAL_TYPES = {(6, 8): "bool", (10, 8): "float8_e4m3fn", (12, 8): "float8_e5m2"}
_VERSIONED_HEAD, _TENSOR = struct.Struct("IIPPQ"), struct.Struct("PiiiBBHPPQ")
_Head, _Tensor = ctypes.c_char * _VERSIONED_HEAD.size, ctypes.c_char * _TENSOR.size
_NEVER_FOREIGN = np.ndarray, np.generic, int, float, type
_READ_ONLY, _COPIED = 1, 2
_MOST_PLACES = 4096
_seen_in_cupy: dict[Hashable, tuple[Array, str, Hashable]] = {}
_LIBRARIES = {"cupy": "cupy", "torch": "torch", "jax": "jax.numpy", "jaxlib": "jax.numpy"}
_name_of = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)(("PyCapsule_GetName", ctypes.pythonapi))
_content_of = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


class DeviceView(np.ndarray[Any, Any]):
    """It has the address, type and layout of its `owner`, which is on a GPU. Never look inside.

    `backend` is empty if the owner does not tell its vendor. Unless it `is_ordered`, its content may still be under
    way on another stream than the chosen one. Views with the same `place` have the same address, type and layout.
    """

    __array_ufunc__ = None  # type: ignore[assignment]
    owner: Any
    backend: str
    is_ordered: bool
    place: Hashable
    capsule: object

    def __repr__(self) -> str:
        return f"<array of {self.dtype} with the shape {self.shape} on the GPU>"

    __str__ = __repr__


def is_foreign_array(value: object) -> bool:
    if isinstance(value, _NEVER_FOREIGN):
        return False
    return hasattr(type(value), "__dlpack_device__") or hasattr(value, "__cuda_array_interface__")


def viewed(name: str, value: Any) -> Any:
    """A view if it is another library's array, and else the value itself. The view keeps the memory alive."""
    if (cupy := sys.modules.get("cupy")) and type(value) is getattr(cupy, "ndarray", None):
        return _of_cupy(name, value, cupy)
    if not is_foreign_array(value):
        return value
    return (_through_dlpack if hasattr(value, "__dlpack_device__") else _through_cuda_interface)(name, value)


def _of_cupy(name: str, owner: Any, cupy: Any) -> Array:
    """An export takes half as long as a launch. One that is like an earlier one is needed only to order two streams."""
    key, stream = (owner.data.ptr, owner.shape, owner.strides, owner.dtype), chosen_stream.get()
    if (known := _seen_in_cupy.get(key)) and (stream is None or stream == cupy.cuda.get_current_stream().ptr):
        bare, backend, place = known
        return _on_device(bare, owner, backend, True, place)
    view = _through_dlpack(name, owner)
    if isinstance(view, DeviceView) and view.ctypes.data == key[0]:
        if len(_seen_in_cupy) >= _MOST_PLACES:
            _seen_in_cupy.clear()
        _seen_in_cupy[key] = _bare_view_at(view.place), view.backend, view.place
    return view


def _through_dlpack(name: str, owner: Any) -> Array:
    backend, capsule = _exported(name, owner)
    # The capsule is not renamed, so it stays the producer's, which frees the tensor with it.
    address, flags = _content_of(capsule, kind := _name_of(capsule)), 0
    if kind == b"dltensor_versioned":
        major, minor, _, _, flags = _VERSIONED_HEAD.unpack(_Head.from_address(address))
        if major != 1:
            raise BadArgument(f"{name} comes in version {major}.{minor} of DLPack, but sdfgtool reads version 1")
        address += _VERSIONED_HEAD.size
    data, _, _, rank, code, bits, lanes, extents, steps, offset = _TENSOR.unpack(_Tensor.from_address(address))
    if lanes != 1 or _dtype(code, bits) is None:
        raise BadArgument(f"{name} has a type that sdfgtool lacks: DLPack's code {code}, with {lanes * bits} bits")
    words = _words(rank)
    layout = words.from_address(extents).raw, words.from_address(steps).raw if steps else None
    # JAX's capsules are of the older kind, which has no flags.
    is_read_only = bool(flags & (_READ_ONLY | _COPIED)) or is_immutable(owner)
    place = data + offset, is_read_only, code, bits, layout
    if backend == "cpu":
        return _view_at(place, (owner, capsule))
    return _on_device(_bare_view_at(place), owner, backend, True, place, capsule)


def _view_at(place: _Place, base: object = None) -> Array:
    address, is_read_only, code, bits, (extents, steps) = place
    dtype = _dtype(code, bits)
    assert dtype is not None
    strides = tuple(step * dtype.itemsize for step in memoryview(steps).cast("q")) if steps else None
    return _view(dtype, tuple(memoryview(extents).cast("q")), strides, (address, is_read_only), base)


# To make an array takes longer than a launch, and the same ones come again and again. These keep no memory alive.
_bare_view_at = lru_cache(maxsize=_MOST_PLACES)(_view_at)


def _exported(name: str, owner: Any) -> tuple[str, object]:
    """The producer makes the chosen stream wait for the array's content."""
    try:
        if not (backend := _BACKENDS.get(device := int(owner.__dlpack_device__()[0]))):
            raise BadArgument(
                f"{name} lies neither on the host nor on a GPU of NVIDIA or AMD (DLPack's device {device})"
            )
        if (
            _library_of(owner.__class__) == "torch" and owner.is_neg()
        ):  # It would export the numbers without their sign.
            raise BadArgument(f"{name} is a negated view; pass {name}.resolve_neg()")
        stream = None if backend == "cpu" else chosen_stream.get()
        if stream in (0, 1, 2):  # The default streams wait for each other, and PyTorch takes only this number for one.
            stream = int(backend == "cuda")
        try:
            return backend, owner.__dlpack__(stream=stream, max_version=(1, 0))
        except TypeError:
            return backend, owner.__dlpack__(stream=stream)
    except (BufferError, RuntimeError, TypeError, ValueError) as error:
        raise BadArgument(f"{name} cannot be passed through DLPack: {error}") from None


@cache
def _words(count: int) -> type[ctypes.Array[ctypes.c_char]]:
    return ctypes.c_char * (8 * count)


@cache
def _dtype(code: int, bits: int) -> np.dtype[Any] | None:
    if (name := _SPECIAL_TYPES.get((code, bits)) or f"{_KINDS.get(code)}{bits}") not in DType.__members__:
        return None
    register_with_numpy([DType[name]])
    return np.dtype(name)


def _through_cuda_interface(name: str, owner: Any) -> Array:
    described = owner.__cuda_array_interface__
    if described.get("mask") is not None:
        raise BadArgument(f"{name} has a mask")
    layout = tuple(described["shape"]), described.get("strides")
    view = _view(np.dtype(described["typestr"]), *layout, described["data"], owner)
    place = view.ctypes.data, view.dtype, view.shape, view.strides
    return _on_device(view, owner, "", described.get("stream") in (None, chosen_stream.get()), place)


def _view(
    dtype: np.dtype[Any], shape: tuple[int, ...], strides: tuple[int, ...] | None, data: tuple[int, bool], base: object
) -> Array:
    if not prod(shape):  # It may have no address.
        return np.empty(shape, dtype)
    interface = {"shape": shape, "typestr": f"|V{dtype.itemsize}", "data": data, "strides": strides, "version": 3}
    return np.asarray(SimpleNamespace(__array_interface__=interface, base=base)).view(dtype)


def _on_device(
    array: Array, owner: Any, backend: str, is_ordered: bool, place: Hashable, capsule: object = None
) -> DeviceView:
    view = array.view(DeviceView)
    view.owner, view.backend, view.is_ordered, view.place, view.capsule = owner, backend, is_ordered, place, capsule
    return view


def library_of(array: Any) -> str | None:
    """The name of the module with its functions, for the libraries that sdfgtool knows."""
    return _library_of(array.__class__)


@cache
def _library_of(kind: type) -> str | None:
    return next(filter(None, (_LIBRARIES.get(each.__module__.partition(".")[0]) for each in kind.__mro__)), None)


def is_immutable(array: Any) -> bool:
    return _library_of(array.__class__) == "jax.numpy" or not hasattr(array, "__setitem__")


def owner_of(array: Any) -> Any:
    return array.owner if isinstance(array, DeviceView) else array


def on_host(array: Array) -> Array:
    """Its content, in a copy if it is on a GPU."""
    if not isinstance(array, DeviceView):
        return array
    under_way.finish()
    owner = array.owner
    fetch = next((getattr(owner, name) for name in ("get", "cpu", "copy_to_host") if hasattr(owner, name)), None)
    return np.asarray(viewed("a copy", fetch()) if fetch else owner)


def copy_of(name: str, array: Array, order: Any) -> Array:
    """On the side where the array is. A call on a GPU's copy waits, since its library has a stream of its own."""
    if not isinstance(array, DeviceView):
        return np.array(array, array.dtype.name, order=order)
    if not (library := library_of(array.owner)):
        raise BadArgument(f"{name} would have to be copied, which its library does not offer; pass a contiguous copy")
    under_way.finish()
    copy: DeviceView = viewed(name, array.owner.clone() if library == "torch" else array.owner.copy(order=order))
    copy.is_ordered = False
    return copy


def strided_view(base: Any, shape: tuple[int, ...], strides: tuple[int, ...]) -> Any:
    """Of an array of CuPy or PyTorch, from its first element on. The strides count elements."""
    if library_of(base) == "torch":
        return base.as_strided(shape, strides)
    return sys.modules["cupy"].lib.stride_tricks.as_strided(base, shape, [each * base.itemsize for each in strides])


def zeros_beside(view: DeviceView, like: Array) -> Any:
    """An array of the view's library with the type and the layout of `like`, if that library's can be written."""
    if (library := library_of(view.owner)) not in ("cupy", "torch"):
        return None
    strides = tuple(stride // like.itemsize for stride in like.strides)
    span = 1 + sum((extent - 1) * stride for extent, stride in zip(like.shape, strides, strict=True))
    shape = like.shape if like.flags.c_contiguous else (span,)
    if library == "torch":
        memory = view.owner.new_zeros(shape, dtype=getattr(sys.modules["torch"], like.dtype.name))
    else:
        memory = sys.modules["cupy"].zeros(shape, like.dtype)
    return memory if like.flags.c_contiguous else strided_view(memory, like.shape, strides)
