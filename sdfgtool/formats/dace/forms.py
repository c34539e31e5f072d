"""The types of DaCe's structures and arrays of containers, as trees of what C has."""

from __future__ import annotations

import re
from dataclasses import dataclass, replace

from sdfgtool.errors import InvalidProgram, Unsupported
from sdfgtool.formats.dace.descriptors import REFERENCES, dtype_of, opaque_kind
from sdfgtool.formats.document import Json
from sdfgtool.ir.dtypes import DType
from sdfgtool.ir.nodes import Parameter
from sdfgtool.ir.parameters import VOID

_TABLES = ("ContainerArray", "ContainerView", "StructArray")
_STRUCTURES = ("Structure", "StructureView", "Tensor")
_ARRAYS = ("Array", "ArrayView", "View")


@dataclass(frozen=True, eq=False)
class Struct:
    name: str
    members: dict[str, Form]


@dataclass(frozen=True, eq=False)
class Pointer:
    """To one value, or with a descriptor's `attributes` to an array of them."""

    target: Form
    attributes: Json | None = None


@dataclass(frozen=True)
class Opaque:
    """A pointer to what cannot be read. It takes its room, and only a use of it is refused."""

    refusal: str


Form = DType | Struct | Pointer | Opaque


def is_compound(entry: Json) -> bool:
    kind, dtype = entry.raw("type"), entry["attributes"].raw("dtype")
    is_struct = type(dtype) is dict and dtype.get("type") == "struct"
    return kind in (*_TABLES, *_STRUCTURES) or (is_struct and kind in (*_ARRAYS, "Scalar"))


def form_of(entry: Json, name: str) -> Form:
    kind, attributes = entry.field("type", str), entry["attributes"]
    if kind in _STRUCTURES:
        members = {key: _member(key, member, attributes, name) for key, member in _pairs(attributes["members"])}
        return Pointer(_struct(attributes.field("name", str, kind), members, name))
    if kind == "Scalar":
        return _form_of_type(attributes["dtype"], name)
    try:
        if kind in _TABLES:
            target = form_of(stype := attributes["stype"].required(), name)
            return Pointer(Pointer(target) if stype.raw("type") == "Scalar" else target, attributes)
        if kind in (*_ARRAYS, *REFERENCES):
            return Pointer(_form_of_type(attributes["dtype"], name), attributes)
    except Unsupported as refusal:
        return Opaque(str(refusal))
    raise Unsupported(f"the {kind} {name}")


def _member(key: str, entry: Json, structure: Json, owner: str) -> Form:
    """One that is declared as a symbol or a number is an integer, and only the structure's C type says which."""
    if type(entry.value) is dict:
        return form_of(entry, f"{owner}.{key}")
    if (dtype := dict(_pairs(structure["dtype"]["dtype"]["data"])).get(key)) is None:
        raise InvalidProgram(f"the member {key} of {owner} has no type")
    return _form_of_type(dtype, f"{owner}.{key}")


def _form_of_type(dtype: Json, name: str, length: object = "?") -> Form:
    kind = dtype.raw("type") if type(dtype.value) is dict else dtype.value
    if kind == "struct":
        lengths = {key: each.value for key, each in _pairs(dtype["length"])}
        pairs = _pairs(dtype["data"])
        members = {key: _form_of_type(each, f"{name}.{key}", lengths.get(key, "?")) for key, each in pairs}
        return _struct(dtype.field("name", str, kind), members, name)
    try:
        if kind == "pointer":
            return Pointer(_form_of_type(dtype["dtype"].required(), name), Json({"shape": [str(length)]}))
        if opaque_kind(dtype.value):
            raise Unsupported(f"the {kind} {name} in a structure")
        return dtype_of(dtype.value, name)
    except InvalidProgram as refusal:
        if kind not in ("pointer", "string", "callback", "pyobject"):
            raise
        return Opaque(str(refusal))


def _pairs(entry: Json) -> list[tuple[str, Json]]:
    """Old files have an object, and DaCe then laid the members out by name."""
    if type(entry.value) is dict:
        return entry.items()
    if any(len(list(pair)) != 2 for pair in entry):
        raise entry.fault("expected pairs of a name and a value")
    return [(key.get(str), value) for key, value in entry]


def _struct(type_name: str, members: dict[str, Form], name: str) -> Struct:
    if not members or not all(map(str.isidentifier, members)):
        raise InvalidProgram(f"the structure {name} needs members, whose names are identifiers")
    return Struct(type_name, members)


def rank_in_arrays(form: Form) -> int:
    """How many arrays lie inside each other, down to a number or a structure."""
    return bool(form.attributes) + rank_in_arrays(form.target) if isinstance(form, Pointer) else 0


def structs_in(form: Form) -> list[Struct]:
    if isinstance(form, Struct):
        return [form, *(inner for member in form.members.values() for inner in structs_in(member))]
    return structs_in(form.target) if isinstance(form, Pointer) else []


def numbers_in(form: Form, name: str) -> list[tuple[str, ...]]:
    """The paths to all members of a struct that is copied by value."""
    if isinstance(form, DType):
        return [()]
    if not isinstance(form, Struct):
        raise Unsupported(f"copying the pointer {name}")
    return [(key, *path) for key, member in form.members.items() for path in numbers_in(member, f"{name}.{key}")]


class StructNames:
    """DaCe lets different structures share a name."""

    def __init__(self) -> None:
        self._members: dict[str, tuple[Parameter, ...]] = dict.fromkeys((VOID, *DType.__members__), ())

    def parameter(self, name: str, form: Form) -> Parameter:
        match form:
            case Pointer(target, attributes):
                inner = self.parameter(name, target)
                return replace(inner, pointers=("many" if attributes else "one", *inner.pointers))
            case Struct(wanted, forms):
                members = tuple(self.parameter(*pair) for pair in forms.items())
                chosen = stem = re.sub(r"\W|^(?=\d)|^$", "_", wanted)
                while self._members.setdefault(chosen, members) != members:
                    chosen = f"{stem}_{len(self._members)}"
                return Parameter(name, chosen, members=members)
        return Parameter(name, form.name) if isinstance(form, DType) else Parameter(name, VOID, ("one",))
