"""DaCe's references, without pointers: one scalar says which container is meant, and another where in it."""

from __future__ import annotations

from functools import cached_property
from typing import TYPE_CHECKING

from sdfgtool.errors import InvalidProgram, Unsupported
from sdfgtool.formats.dace.bindings import Binding, Subset, alias
from sdfgtool.ir.algebra import Poly
from sdfgtool.ir.dtypes import DType
from sdfgtool.ir.expr import ZERO, Expr, Ref, View, const, op
from sdfgtool.ir.layout import address, whole
from sdfgtool.ir.nodes import Container

if TYPE_CHECKING:
    from sdfgtool.formats.dace.scope import Scope


class Undecided(Exception):
    """The element being read uses a reference with several targets, so it has to be read once for each."""

    def __init__(self, reference: Reference) -> None:
        self.reference = reference


class Reference:
    """`sources` names the arrays that it may be set to. Unless it is `displaced`, it points to the start of one."""

    def __init__(self, name: str, scope: Scope, sources: list[str], displaced: bool) -> None:
        self.name, self.scope, self.sources, self.displaced = name, scope, sources, displaced
        self.chosen: int | None = None

    @cached_property
    def targets(self) -> list[Container]:
        if not self.sources:
            raise InvalidProgram(f"the reference {self.name} is never set to an array")
        containers = [self.scope.binding(source).container for source in self.sources]
        return list({container.name: container for container in containers}.values())

    @cached_property
    def selector(self) -> Ref:
        return Ref(self.scope.declare(f"{self.name}_target", DType.int32, "SDFG"))

    @cached_property
    def offset(self) -> Ref | None:
        bindings = map(self.scope.binding, self.sources)
        starts = (address(each.select((ZERO,) * len(each.descriptor.shape)), each.container) for each in bindings)
        if self.displaced or any(start.terms for start in starts):
            return Ref(self.scope.declare(f"{self.name}_offset", DType.int64, "SDFG"))
        return None

    def points_to(self, target: int) -> Expr:
        return op("eq", self.selector, const(target))

    def binding(self) -> Binding:
        if self.chosen is None and len(self.targets) > 1:
            raise Undecided(self)
        return self._over(self.targets[self.chosen or 0])

    def _over(self, target: Container) -> Binding:
        descriptor = self.scope.descriptor(self.name)
        if descriptor.dtype is not target.dtype:
            raise Unsupported(f"the reference {self.name}, which sees {target.dtype} as {descriptor.dtype}")
        if self.offset and target.shape:
            view = View(self.offset, descriptor.shape, descriptor.strides)
            return Binding(descriptor, target, Ref(target.name, whole(descriptor.shape), view))
        return alias(descriptor, target, Ref(target.name, whole(filter(None, target.shape))))

    def element(self, index: Subset | None) -> Expr:
        """The value at this index, or else the only one, whichever the target is."""
        bindings = map(self._over, self.targets)
        *elements, last = (binding.select(index or binding.everything()) for binding in bindings)
        value: Expr = last
        for target, element in reversed(list(enumerate(elements))):
            value = op("select", self.points_to(target), element, value)
        return value

    def redirection(self, origin: Ref, distance: Poly | int = 0) -> list[tuple[Ref, Expr]]:
        """The assignments that make it point so many elements beyond the first of `origin`."""
        target = [each.name for each in self.targets].index(origin.name)
        start = [(self.offset, (address(origin, self.targets[target]) + distance).expr())] if self.offset else []
        return [*start, (self.selector, const(target))] if len(self.targets) > 1 else [*start]
