"""Broadcasting, and operands that overlap their target."""

from __future__ import annotations

from collections.abc import Sequence

from sdfgtool.frontends.numpy_meaning.faults import raise_if
from sdfgtool.frontends.numpy_meaning.graph import Graph, Shape, Value
from sdfgtool.frontends.numpy_meaning.sizes import Index


def require_equal(graph: Graph, left: Shape, right: Shape) -> None:
    if len(left) != len(right) or not all(_agree(graph, *pair) for pair in zip(left, right, strict=True)):
        raise ValueError(f"the shapes {shown(graph, left)} and {shown(graph, right)} differ")


def _agree(graph: Graph, left: Index, right: Index) -> bool:
    if (verdict := graph.sizes.are_equal(left, right)) is None:
        raise_if(graph, "stop", "ValueError: two extents differ", "{0} != {1}", left, right)
    return verdict is not False


def shown(graph: Graph, shape: Shape) -> str:
    extents = (str(graph.sizes.value(each)) if graph.sizes.is_fixed(each) else "?" for each in shape)
    return f"({', '.join(extents)}{',' * (len(shape) == 1)})"


def _is_unit(graph: Graph, extent: Index) -> bool:
    """Only one that is 1 in this call gets a guard, since another guard says that the rest are equal."""
    sizes = graph.sizes
    return sizes.is_fixed(extent) and sizes.value(extent) == 1 and bool(sizes.are_equal(extent, 1))


def _may_differ(graph: Graph, left: Index, right: Index) -> bool:
    """In this call."""
    return not graph.sizes.is_fixed(left - right) or graph.sizes.value(left - right) != 0


def _meet(graph: Graph, left: Index, right: Index) -> Index | None:
    if 1 in (left, right):
        return right if left == 1 else left
    if _may_differ(graph, left, right):
        for unit, other in ((left, right), (right, left)):
            if _is_unit(graph, unit):
                return other
    return left if _agree(graph, left, right) else None


def broadcast(graph: Graph, operands: Sequence[Value]) -> tuple[Shape, tuple[Value, ...]]:
    """Their common shape, and the operands with the extent 1 spelled out wherever they are stretched."""
    common: Shape = ()
    for shape in map(graph.shape, operands):
        longer, shorter = (common, shape) if len(common) >= len(shape) else (shape, common)
        lead = len(longer) - len(shorter)
        met = [_meet(graph, *pair) for pair in zip(longer[lead:], shorter, strict=True)]
        if any(each is None for each in met):
            raise ValueError(f"the shapes {shown(graph, common)} and {shown(graph, shape)} cannot be broadcast")
        common = tuple(map(graph.sizes.normal, (*longer[:lead], *met)))
    return common, tuple(fit(graph, each, common, is_checked=True) for each in operands)


def fit(graph: Graph, value: Value, shape: Shape, drops_units: bool = True, is_checked: bool = False) -> Value:
    """The value, ready to be stored in an array of this shape."""
    if not (own := graph.shape(value)):
        return value
    window, lead = graph.window(value), max(len(own) - len(shape), 0)
    fitted = []
    for mine, wanted in zip(own[lead:], shape[len(shape) - len(own) + lead :], strict=True):
        is_stretched = mine == 1 or (_may_differ(graph, mine, wanted) and _is_unit(graph, mine))
        fitted.append(1 if is_stretched else wanted if is_checked or _agree(graph, mine, wanted) else None)
    if None in fitted or (lead and not (drops_units and all(_is_unit(graph, each) for each in own[:lead]))):
        raise ValueError(f"the shape {shown(graph, own)} cannot be broadcast to {shown(graph, shape)}")
    new = tuple(map(graph.sizes.normal, fitted))
    return value if new == graph.shape(value) else graph.view(window._replace(axes=window.axes[lead:]), new)


def separate(graph: Graph, value: Value, target: str) -> Value:
    """NumPy reads an operand before it writes the target, so one that may overlap it is copied."""
    if not graph.is_array(value) or graph.root(value) != graph.root(target):
        return value
    is_same = graph.window(value) == graph.window(target) and graph.shape(value) == graph.shape(target)
    return value if is_same else graph.copied(value)
