"""The structures and arrays of containers of one SDFG, and what its memlets and expressions name inside them."""

from __future__ import annotations

import ast
from dataclasses import replace
from typing import TYPE_CHECKING

from sdfgtool.errors import InvalidProgram, Unsupported
from sdfgtool.formats.dace.bindings import Binding, alias
from sdfgtool.formats.dace.compounds import Compound, Root
from sdfgtool.formats.dace.descriptors import layout_of
from sdfgtool.formats.dace.forms import Form, Pointer, Struct, form_of, is_compound
from sdfgtool.formats.dace.unknown_sizes import sized_like
from sdfgtool.formats.document import Json
from sdfgtool.formats.expressions import excerpt, plain_name
from sdfgtool.ir.dtypes import DType
from sdfgtool.ir.expr import COMPLEX_PARTS, TRUE, Expr, Ref, names, negate
from sdfgtool.ir.parameters import STEP
from sdfgtool.ir.spelling import unescape

if TYPE_CHECKING:
    from sdfgtool.formats.dace.expressions import Code
    from sdfgtool.formats.dace.scope import Scope

Place = Binding | Compound


class Structures:
    """`places` has the compound descriptors that own memory or are connectors."""

    def __init__(self, scope: Scope) -> None:
        self.scope = scope
        self.names = {name for name, entry in scope.arrays.items() if is_compound(entry)}
        self.places: dict[str, Place] = {}
        self._forms: dict[str, Form] = {}
        self._views: dict[str, Place | None] = {}  # None, if its access nodes bind it in different ways.
        self._used_away: set[str] = set()

    def has(self, name: str) -> bool:
        return name.partition(".")[0] in self.names

    def form(self, name: str) -> Form:
        """As this SDFG declares it."""
        if name not in self._forms:
            owner, _, member = name.rpartition(".")
            form = self.form(owner) if owner else form_of(self.scope.entry_of(name), name)
            while owner and isinstance(form, Pointer):
                form = form.target
            if owner and not (isinstance(form, Struct) and member in form.members):
                raise InvalidProgram(f"{owner} has no member {member}")
            self._forms[name] = form.members[member] if owner and isinstance(form, Struct) else form
        return self._forms[name]

    def starts_with(self, member: str, subset: Json) -> bool:
        """Whether the subset evidently begins at its first element."""
        form = self.form(member)
        offset = form.attributes["offset"] if isinstance(form, Pointer) and form.attributes else ()
        starts = [*offset, *subset["indices"], *(each["start"] for each in subset["ranges"])]
        return all(start.value == "0" for start in starts)

    def dtype(self, name: str) -> DType:
        form = self.form(name)
        while isinstance(form, Pointer):
            form = form.target
        if not isinstance(form, DType):
            raise Unsupported(f"using the structure {name} as a number")
        return form

    def place(self, name: str, as_declared: bool = True) -> Place:
        root, scope = name.partition(".")[0], self.scope
        if scope.is_view(root):
            return self.inside(self.view_away(root), root, name, as_declared)
        if root not in self.places:
            form, attributes = self.form(root), scope.arrays[root]["attributes"]
            path = scope.shared.add_structure(root, form, scope.takes_from_caller(root), attributes.raw("dtype"))
            self.places[root] = Compound(Root(scope, attributes), path, form).settled()
        return self.inside(self.places[root], root, name, as_declared)

    def inside(self, place: Place, owner: str, name: str, as_declared: bool = True) -> Place:
        """The member `name` of the place that is called `owner` here."""
        for member in name.split(".")[owner.count(".") + 1 :]:
            if isinstance(place, Binding):
                raise InvalidProgram(f"{owner} has no member {member}")
            place, owner = place.member(member), f"{owner}.{member}"
        if "." in name and isinstance(place, Binding) and place.descriptor.is_scalar:
            self.scope.kinds[name] = "Scalar"
        return self._as_declared(place, name) if as_declared and "." in name else place

    def _as_declared(self, place: Place, name: str) -> Place:
        """DaCe indexes a member by the strides that this SDFG declares, with the present values of their symbols."""
        form, index = self.form(name), self.scope.subsets.index
        binding = place if isinstance(place, Binding) else place.cells
        if not (isinstance(form, Pointer) and form.attributes and binding) or form.attributes.raw("strides") is None:
            return place
        own = binding.descriptor
        strides, offset = (tuple(map(index, form.attributes[key])) for key in ("strides", "offset"))
        if own.is_scalar or (strides, offset or own.offset) == (own.strides, own.offset):
            return place
        layout = sized_like(layout_of(name, own.dtype, form.attributes, index), binding)
        binding = alias(layout, binding.container, binding.select(binding.everything()))
        return binding if isinstance(place, Binding) else replace(place, cells=binding)

    # Views, which conditions and other states may use as their last access node has left them.

    def note_view(self, name: str, place: Place) -> None:
        if (known := self._views.setdefault(name, place)) is not place and _identity(known) != _identity(place):
            self._views[name] = None
            if name in self._used_away:
                self.view_away(name)

    def view_away(self, name: str) -> Place:
        scope, place = self.scope, self._views.get(name)
        assigned = names(*(value for symbol, value in scope.symbols.items() if symbol in scope.assignments))
        fixed = names(*scope.symbols.values()) - assigned
        fixed |= {each for each in scope.shared.arguments if "." in each and not scope.containers[each].shape}
        if not place or not names(*_position(place)) <= fixed:
            raise Unsupported(f"using the view {name} away from its access nodes, unless these agree on a fixed place")
        self._used_away.add(name)
        return place

    # Expressions.

    def expression(self, node: ast.expr, code: Code) -> Expr | None:
        """The value of a member or of a test for None. It is None for all else."""
        match node:
            case ast.Call(ast.Name("Attr" | "Subscript" | "Is" | "IsNot"), [_, _, *_], []):
                return code.read(_unprinted(node))
            case ast.Compare(left, [ast.Is() | ast.Eq() | ast.IsNot() | ast.NotEq() as test], [right]):
                if len(others := [side for side in (left, right) if not _is_none(side)]) < 2:
                    is_given = self._is_given(_unprinted(others[0]), code) if others else negate(TRUE)
                    return is_given if isinstance(test, ast.IsNot | ast.NotEq) else negate(is_given)
            case ast.Attribute() | ast.Subscript() if self.names and self._is_inside(node, code):
                is_part = isinstance(node, ast.Attribute) and node.attr in COMPLEX_PARTS
                if is_part and not isinstance(self._walk(node.value, code), Compound):
                    return None
                if isinstance(found := self._walk(node, code), Compound):
                    raise Unsupported(f"using the structure {excerpt(node)} as a number")
                return self.scope.only_element(found) if isinstance(found, Binding) else found
        return None

    def _is_inside(self, node: ast.expr, code: Code) -> bool:
        while isinstance(node, ast.Attribute | ast.Subscript):
            node = node.value
        return isinstance(node, ast.Name) and unescape(node.id) in self.names and node.id not in code.bound

    def _walk(self, node: ast.expr, code: Code) -> Place | Expr:
        if name := plain_name(node):
            return self.place(unescape(name))
        assert isinstance(node, ast.Attribute | ast.Subscript)
        owner = self._walk(node.value, code)
        if isinstance(node, ast.Attribute) and isinstance(owner, Compound):
            return self._as_declared(owner.member(unescape(node.attr)), unescape(_without_indices(node)))
        if isinstance(node, ast.Attribute) or isinstance(owner, Expr):
            raise InvalidProgram(f"{excerpt(node.value)} has no such part as {excerpt(node)}")
        index = code.indices(node.slice.elts if isinstance(node.slice, ast.Tuple) else [node.slice])
        return owner.at(index) if isinstance(owner, Compound) else owner.select(index)

    def _is_given(self, node: ast.expr, code: Code) -> Expr:
        scope, name = self.scope, unescape(plain_name(node))
        if name in scope.references:
            raise Unsupported(f"testing whether the reference {name} is None")
        if not name or not (name in scope.arrays or self.has(name)):
            code.read(node)  # A number is never None, but it must exist.
            return TRUE
        place = self.place(name, False) if self.has(name) else scope.binding(name)
        if isinstance(place, Compound) or place.container.name + STEP in scope.containers:
            raise Unsupported(f"testing whether the structure or table {name} is None")
        return scope.is_given(place.container)


def _identity(place: Place | None) -> object:
    if isinstance(place, Compound):
        return place.path, place.rows, _identity(place.cells)
    return place and (place.region, place.descriptor)


def _position(place: Place) -> list[Expr]:
    """What says where it starts."""
    if isinstance(place, Compound):
        return [*place.rows, *(_position(place.cells) if place.cells else ())]
    region: Ref = place.region
    return [*(getattr(index, "start", index) for index in region.index), *([region.view.offset] if region.view else ())]


def _is_none(node: ast.expr) -> bool:
    return ast.unparse(node) in ("None", "NoneSymbol", "nullptr", "NULL") if type(node) is not ast.BinOp else False


def _without_indices(node: ast.expr) -> str:
    if isinstance(node, ast.Attribute):
        return f"{_without_indices(node.value)}.{node.attr}"
    return _without_indices(node.value) if isinstance(node, ast.Subscript) else plain_name(node)


def _unprinted(node: ast.expr) -> ast.expr:
    """SymPy prints these as calls."""
    match node:
        case ast.Call(ast.Name("Attr"), [owner, ast.Name(member)]):
            return ast.Attribute(_unprinted(owner), member)
        case ast.Call(ast.Name("Subscript"), [owner, *index]):
            return ast.Subscript(_unprinted(owner), ast.Tuple(index))
        case ast.Call(ast.Name("Is" | "IsNot" as test), [left, right]):
            return ast.Compare(left, [ast.Is() if test == "Is" else ast.IsNot()], [right])
        case ast.Call(ast.Name("Attr" | "Is" | "IsNot")):
            raise Unsupported(f"the expression {excerpt(node)}")
    return node
