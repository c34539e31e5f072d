"""Memlets, and how they add up at the boundary of a map or a nested SDFG."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import NamedTuple

from sdfgtool.analysis.extremes import bound_over
from sdfgtool.ir.algebra import Poly, maximum, minimum, poly, product, trip_count
from sdfgtool.ir.expr import ONE, ZERO, Expr, Ref, Slice, names, operands_of, subexpressions
from sdfgtool.ir.layout import address, known_shape, region_shape, region_strides, span
from sdfgtool.ir.nodes import Container, Loop
from sdfgtool.ir.typecheck import Containers

_MOST_ALTERNATIVES = 3  # SymPy takes long over a Min or Max of many.
_LARGEST_BOUND = 40


class Range(NamedTuple):
    """Both ends are included."""

    first: Expr
    last: Expr
    step: Expr = ONE


Subset = tuple[Range, ...]


class Window(NamedTuple):
    """A view, and the part of it that is used."""

    shape: tuple[Expr, ...]
    strides: tuple[Expr, ...]
    subset: Subset


@dataclass(frozen=True)
class Port:
    """What passes a connector. A `volume` of None is known only at run time, and may be zero.

    With `windows`, the first is laid over `subset`, each further one over the one before, and the connector sees the
    last. Without a subset nothing passes: the container only has to exist.
    """

    connector: str
    name: str
    subset: Subset
    volume: Poly | None
    wcr: str = ""
    windows: tuple[Window, ...] = ()
    is_pointer: bool = False  # Even to one element.


def shape_of(container: Container) -> tuple[Expr, ...]:
    """To DaCe, a scalar has one dimension."""
    return known_shape(container) or (ONE,)


def everything(shape: Iterable[Expr]) -> Subset:
    return tuple(Range(ZERO, (poly(extent) - 1).expr()) for extent in shape)


def subset_of(index: tuple[Expr, ...]) -> Subset:
    ranges = (
        Range(at.start, (poly(at.stop) - 1).expr(), at.step) if isinstance(at, Slice) else Range(at, at) for at in index
    )
    return tuple(ranges) or (Range(ZERO, ZERO),)


def is_flat(container: Container) -> bool:
    return container.strides in ((), (ONE,))


def _flat_window(container: Container, used: Range) -> Window:
    length = span(container)
    assert length is not None
    return Window((length.expr(),), (ONE,), (used,))


def flattened(port: Port, container: Container, used: Range) -> Port:
    """For a range of addresses in the container."""
    if is_flat(container):
        return replace(port, subset=(used,))
    return replace(port, subset=everything(shape_of(container)), windows=(_flat_window(container, used),))


def port_for(connector: str, ref: Ref, container: Container, through_view: bool = False) -> Port:
    """`through_view` presents a region as a whole array of its own."""
    shape, strides = region_shape(ref), region_strides(ref, container)
    port = Port(connector, ref.name, subset_of(ref.index), product(shape))
    window = Window(shape, strides, everything(shape))
    if ref.view is None:
        return replace(port, windows=(window,)) if through_view and shape else port
    first = address(ref, container)
    if shape and not first.terms:
        return replace(port, subset=everything(shape_of(container)), windows=(window,))
    last = sum(((poly(extent) - 1) * stride for extent, stride in zip(shape, strides, strict=True)), first)
    port = flattened(port, container, Range(first.expr(), last.expr()))
    return replace(port, windows=(*port.windows, window)) if shape else port


def over_loop(port: Port, loop: Loop, container: Container) -> Port:
    """Covers what all iterations touch."""

    def bound(end: Expr, upper: bool) -> Expr | None:
        found = bound_over(poly(end), [loop], upper)
        return None if found is None else found.expr()

    subset = tuple(
        _within(bound(each.first, False), bound(each.last, True), extent) if loop.var in names(*each) else each
        for each, extent in zip(port.subset, shape_of(container), strict=True)
    )
    is_counted = port.volume is not None and loop.var not in names(port.volume.expr()) and loop.step == ONE
    volume = port.volume * trip_count(loop.start, loop.stop, loop.step) if port.volume and is_counted else None
    return replace(port, subset=subset, volume=volume, windows=())


def without_names(port: Port, hidden: frozenset[str], container: Container) -> Port:
    """Covers what is touched for any values of the hidden symbols."""

    def bound(end: Expr) -> Expr | None:
        return None if names(end) & hidden else end

    subset = tuple(
        _within(bound(each.first), bound(each.last), extent) if names(*each) & hidden else each
        for each, extent in zip(port.subset, shape_of(container), strict=True)
    )
    is_counted = port.volume is not None and not names(port.volume.expr()) & hidden
    return replace(port, subset=subset, volume=port.volume if is_counted else None)


def united(ports: Iterable[Port], containers: Containers) -> list[Port]:
    """One for each container, with the container's name for its connector."""
    found: dict[str, Port] = {}
    for port in ports:
        if not port.subset:
            continue
        if (other := found.get(port.name)) is not None:
            dimensions = zip(port.subset, other.subset, shape_of(containers[port.name]), strict=True)
            volume = port.volume + other.volume if port.volume and other.volume else None
            wcr = port.wcr if port.wcr == other.wcr else ""
            port = replace(port, subset=tuple(_hull(*each) for each in dimensions), volume=volume, wcr=wcr)
        found[port.name] = replace(port, connector=port.name, windows=())
    return list(found.values())


def _hull(one: Range, other: Range, extent: Expr) -> Range:
    if one == other:
        return one
    first = ZERO if ZERO in (one.first, other.first) else minimum(one.first, other.first)
    end = (poly(extent) - 1).expr()
    last = end if end in (one.last, other.last) else maximum(one.last, other.last)
    are_few = [len(operands_of(name, each)) <= _MOST_ALTERNATIVES for name, each in (("min", first), ("max", last))]
    return _within(first if are_few[0] else None, last if are_few[1] else None, extent)


def _within(first: Expr | None, last: Expr | None, extent: Expr) -> Range:
    """An unknown or unwieldy end is the dimension's, as is one beyond it, which only a guarded access can have."""
    end = poly(extent) - 1

    def is_usable(bound: Expr) -> bool:
        return sum(1 for _ in subexpressions(bound)) <= _LARGEST_BOUND

    if first is None or not is_usable(first) or (poly(first).constant or 0) < 0:
        first = ZERO
    if last is None or not is_usable(last) or ((poly(last) - end).constant or 0) > 0:
        last = end.expr()
    return Range(first, last)
