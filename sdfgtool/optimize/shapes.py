"""Quick judgements of a nest from its subscripts alone. They choose what to try, and never decide what is legal."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

from sdfgtool.analysis.short_loops import is_short
from sdfgtool.ir.algebra import poly, trip_count
from sdfgtool.ir.assumptions import as_assumed
from sdfgtool.ir.expr import Expr, Op, Ref, map_parts, names, refs, subexpressions
from sdfgtool.ir.layout import address
from sdfgtool.ir.memo import remembered
from sdfgtool.ir.nodes import Loop, Node, Sequence, Tasklet
from sdfgtool.ir.tree import children, every, expressions, written
from sdfgtool.ir.typecheck import Containers
from sdfgtool.optimize.linear import change, dimensions
from sdfgtool.optimize.traffic import FAR, stride_cost

_MOST_COMPONENTS = 27  # The neighbours of a cell in three dimensions, and the cell itself.


@dataclass(frozen=True)
class Placed:
    """A tasklet, the long loops around it within a nest, and the elements that it uses, its target's first."""

    tasklet: Tasklet
    loops: tuple[Loop, ...]
    elements: tuple[Ref, ...]

    def cost_innermost(self, loop: Loop, containers: Containers) -> int:
        def cost(element: Ref) -> int:
            distance = change(_straight(address(element, containers[element.name]).expr()), {loop.var: loop.step})
            return stride_cost(as_assumed(distance, containers), element == self.tasklet.target)

        return sum(map(cost, self.elements))


def tasklets(node: Node, containers: Containers, loops: tuple[Loop, ...] = ()) -> Iterator[Placed]:
    if isinstance(node, Tasklet):
        elements = {ref: None for expr in expressions(node) for ref in refs(expr) if not ref.is_scalar}
        yield Placed(node, loops, tuple(elements))
    inner = (*loops, node) if isinstance(node, Loop) and not is_short(node, containers) else loops
    for child in children(node):
        yield from tasklets(child, containers, inner)


def deepest(nest: Loop, containers: Containers) -> list[Placed]:
    found = list(tasklets(nest, containers))
    depth = max((len(each.loops) for each in found), default=0)
    return [each for each in found if len(each.loops) == depth > 0]


def is_over_columns(loop: Node, steps: Iterable[Mapping[str, Any]]) -> bool:
    """Whether it is a map over blocks of columns. The maps of a new affine order are scheduled too."""
    return (
        isinstance(loop, Loop)
        and loop.is_scheduled
        and any(each["transformation_type"] == "BlockColumns" for each in steps)
    )


def walks_small_blocks(nest: Loop, containers: Containers) -> bool:
    """As over a batch of 4 by 4 matrices. Moved inwards, it would pass over memory once for each element."""
    if is_short(nest, containers) or not all(is_short(loop, containers) for loop in every(Loop, nest.body)):
        return False
    stores = (replace(each, elements=each.elements[:1]) for each in deepest(nest, containers))
    return any(each.cost_innermost(nest, containers) >= 2 * FAR for each in stores)


def has_bent_subscripts(loop: Loop, containers: Containers) -> bool:
    """Whether one is no linear function of its variable, or is worked out by its body."""
    computed = written(loop.body) - {each.var for each in every(Loop, loop.body)}
    subscripts = (index for each in tasklets(loop, containers) for ref in each.elements for index in ref.index)
    return any(names(index) & computed or not poly(index).linear_in(loop.var) for index in subscripts)


def _straight(index: Expr) -> Expr:
    """As it runs between its wraps."""
    if isinstance(index, Op) and index.op in ("mod", "trem"):
        return _straight(index.args[0])
    return map_parts(index, _straight)


def loops_over_components(loop: Loop, containers: Containers) -> bool:
    """Whether it walks along rows, and its inner loops across a few of them: a lattice's directions, or species."""
    inner = every(Loop, loop.body)
    lengths = (as_assumed(trip_count(each.start, each.stop, each.step), containers).constant for each in inner)
    if not inner or not all(length is not None and length <= _MOST_COMPONENTS for length in lengths):
        return False
    if loop.kind != "map" or loop.schedule == "sequential" or loop.is_scheduled or is_short(loop, containers):
        return False
    placed = list(tasklets(loop, containers))
    across = [each.cost_innermost(component, containers) for component in inner for each in placed]
    return sum(each.cost_innermost(loop, containers) for each in placed) * len(inner) < sum(across)


def multiplies_small_blocks(nest: Loop, containers: Containers) -> bool:
    """With nothing but products and sums, for which the compiler's vectors within a block beat gathers across them."""
    values = (each.value for each in every(Tasklet, nest))
    operators = {part.op for value in values for part in subexpressions(value) if isinstance(part, Op)}
    return operators <= {"add", "sub", "mul"} and walks_small_blocks(nest, containers)


def has_high_reuse(nest: Loop, containers: Containers, depth: int = 3) -> bool:
    """Whether it uses each element many times in so many loops, as a product does, rather than once in each sweep."""
    return remembered(nest, containers, ("reuse", depth), lambda: _has_high_reuse(nest, containers, depth))


def _has_high_reuse(nest: Loop, containers: Containers, depth: int) -> bool:
    private = {name for scope in every(Sequence, nest) for name in scope.locals}
    groups: dict[tuple[str, ...], set[Ref]] = defaultdict(set)
    for each in tasklets(nest, containers):
        groups[tuple(loop.var for loop in each.loops)].update(ref for ref in each.elements if ref.name not in private)
    for variables, elements in groups.items():
        counters = [name for name in variables if name in names(*elements)]
        if len(counters) < depth or any(_has_a_subscript_for_each(element, counters) for element in elements):
            continue
        ranks = [dimensions(element.index, counters) for element in elements]
        if max(ranks) < len(counters) and sum(rank >= depth - 1 for rank in ranks) >= 2:
            return True
    return False


def _has_a_subscript_for_each(element: Ref, counters: list[str]) -> bool:
    alone = [used for index in element.index if len(used := names(index).intersection(counters)) == 1]
    return len(set().union(*alone)) == len(counters)
