"""How the loops of a GPU kernel lie in its grid of threads, and what keeps a loop from being a kernel."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from math import prod
from typing import get_args

from sdfgtool.analysis.extremes import bound_over
from sdfgtool.analysis.short_loops import SHORT, is_at_most, is_short
from sdfgtool.ir.algebra import Poly, may_fail, poly
from sdfgtool.ir.assumptions import as_assumed
from sdfgtool.ir.devices import runs_on_gpu
from sdfgtool.ir.effects import queue_name
from sdfgtool.ir.expr import Expr, names, refs
from sdfgtool.ir.layout import address, span
from sdfgtool.ir.nodes import Axis, Foreign, Fourier, Loop, Node, OutsideCall, Sequence, Tasklet
from sdfgtool.ir.tree import (
    children,
    describe,
    effects_in,
    every,
    expressions,
    only_inner_loop,
    outermost_loops,
    owned_by,
    path_to,
    walk,
    written,
)
from sdfgtool.ir.typecheck import Containers

AXES: tuple[Axis, ...] = get_args(Axis)
MOST_THREADS, MOST_ALONG_Z = 1024, 64  # In a block.
_USUAL_BLOCKS = {1: (256, 1, 1), 2: (32, 8, 1), 3: (32, 4, 2)}
_DACE_BLOCK = (32, 1, 1)
_FEW_ROWS = 4  # Their launches take no longer than the trip to the host.
LONGEST_HOST_TRANSFORM = 1 << 14  # One core is done with it before a GPU has been through the 50 launches.


@dataclass(frozen=True)
class Grid:
    """`loops` are perfectly nested. `axes` has those along x, y and z; only z may have several.

    `block` has the threads of a block along each axis. Unless `is_fixed`, a launch may choose others.
    """

    loops: tuple[Loop, ...]
    axes: tuple[tuple[Loop, ...], ...]
    block: tuple[int, ...]
    is_fixed: bool

    @property
    def body(self) -> Sequence:
        return self.loops[-1].body

    @property
    def has_teams(self) -> bool:
        """Whether each iteration gets a whole block, whose threads share the loops inside."""
        return any(map(runs_on_gpu, every(Loop, self.body)))


def cooperates(node: Node) -> bool:
    return "gpu_threads" in effects_in(node)


def is_rectangular(loops: Iterable[Loop]) -> bool:
    """Whether the ranges of the inner loops can be worked out ahead of the first."""
    first, *inner = loops
    ranges = [expr for loop in inner for expr in expressions(loop)]
    return names(*ranges).isdisjoint(loop.var for loop in (first, *inner)) and not any(map(may_fail, ranges))


def grid_loops(kernel: Loop) -> tuple[Loop, ...]:
    loops = [kernel]
    while (inner := only_inner_loop(loops[-1])) and inner.schedule == "gpu_device":
        if len(loops) >= len(AXES) and not is_rectangular([*loops, inner]):
            break
        loops.append(inner)
    return tuple(loops)


def grid_of(kernel: Loop, containers: Containers) -> Grid:
    """As the loops ask, if a GPU can do that. Otherwise x goes to the loop that walks memory most closely."""
    loops = grid_loops(kernel)
    asked = {
        loop.threads.axis: (loop, loop.threads.block_size)
        for loop in loops
        if loop.threads and not loop.threads.offload_level
    }
    block = tuple(asked[axis][1] if axis in asked else 1 for axis in AXES)
    if len(asked) == len(loops) and fits_block(block):
        return Grid(loops, tuple((asked[axis][0],) if axis in asked else () for axis in AXES), block, is_fixed=True)
    order, is_dace_code = list(reversed(loops)), cooperates(kernel)
    if not is_dace_code:
        closest = closest_loop(loops, containers)
        order.sort(key=lambda loop: loop is not closest)
    axes = tuple(order[:1]), tuple(order[1:2]), tuple(reversed(order[2:]))
    return Grid(loops, axes, _DACE_BLOCK if is_dace_code else _USUAL_BLOCKS[min(len(loops), len(AXES))], is_dace_code)


def only_repeats_maps(loop: Loop) -> bool:
    """A short loop around several long maps would leave the GPU with a few threads."""
    has_maps = any(each.kind != "for" and not is_at_most(each, SHORT) for each in every(Loop, loop.body))
    inner = only_inner_loop(loop)
    return is_at_most(loop, SHORT) and has_maps and (not inner or inner.kind == "for" or only_repeats_maps(inner))


def team_loops(body: Node, containers: Containers) -> list[list[Loop]]:
    """The ways in which a block's threads could share the long parallel loops in a kernel's body.

    Of each perfect nest, the first way takes the innermost, and the second the maps as one loop.
    """

    def found(node: Node, is_whole: bool) -> list[Loop]:
        teams = []
        for loop in outermost_loops(node):
            inner, is_wide = found(loop.body, is_whole), loop.kind != "for" and not is_short(loop, containers)
            below = only_inner_loop(loop)
            if not is_wide or (below and inner and not is_whole):
                teams += inner
            elif below and inner[:1] == [below] and is_rectangular([loop, below]):
                teams += [loop, *inner] if below.kind == "map" == loop.kind else [loop] if loop.kind == "map" else inner
            else:
                teams.append(loop)
        return teams

    innermost, whole = found(body, False), found(body, True)
    return [each for each in (innermost, whole if whole != innermost else []) if each]


def suits_host(node: Node, rows: float) -> bool:
    """Whether a factorization or transform of so many rows is worth the trip to the host's library."""
    return rows <= LONGEST_HOST_TRANSFORM if isinstance(node, Fourier) else rows > _FEW_ROWS


def fits_block(block: tuple[int, ...]) -> bool:
    return prod(block) <= MOST_THREADS and all(size <= MOST_ALONG_Z for size in block[2:])


def closest_loop(loops: tuple[Loop, ...], containers: Containers) -> Loop:
    """Of a perfect nest, the one whose neighbouring iterations use each line of memory best. Ties go inwards."""
    own = owned_by(loops[0])
    elements = [
        (address(ref, containers[ref.name]), around, isinstance(node, Tasklet) and ref == node.target)
        for node, around in _with_loops(loops[-1].body, loops)
        for ref in {ref for expr in expressions(node) for ref in refs(expr) if ref.index and ref.name not in own}
    ]

    def cost(loop: Loop, place: Poly, around: tuple[Loop, ...]) -> int:
        moved = _moved(place, lane_steps(loop, around))
        stride = None if moved is None else as_assumed(moved, containers).constant
        return (8 if stride is None else 0 if not stride else min(2 * abs(stride) - 4, 8)) << 3 * len(around)

    def costs(loop: Loop) -> tuple[int, int]:
        """Scattered stores cost more than scattered loads, which the first cache can gather."""
        found = [(cost(loop, place, around), is_store) for place, around, is_store in elements]
        return sum(each for each, _ in found), sum(each for each, is_store in found if is_store)

    return min(reversed(loops), key=costs)


def lane_steps(lanes: Loop, around: Iterable[Loop]) -> dict[str, Poly]:
    """How the loops' variables differ between two neighbouring lanes, which go through the inner loops in step."""
    steps = {lanes.var: poly(lanes.step)}
    for loop in around:
        if loop is not lanes and (step := _moved(poly(loop.start), steps)) and step.terms:
            steps[loop.var] = step
    return steps


def _moved(value: Poly, steps: Mapping[str, Poly]) -> Poly | None:
    slopes = [step * linear[0] for var, step in steps.items() if (linear := value.linear_in(var))]
    return sum(slopes, poly(0)) if len(slopes) == len(steps) else None


def _with_loops(node: Node, around: tuple[Loop, ...]) -> list[tuple[Node, tuple[Loop, ...]]]:
    inner = (*around, node) if isinstance(node, Loop) else around
    return [(node, around), *(each for child in children(node) for each in _with_loops(child, inner))]


def highest(value: Poly | Expr, around: Iterable[Loop], kernel: Loop) -> Expr | None:
    """An upper bound over the iterations of these loops, which the host can work out before it launches the kernel."""
    bound = bound_over(poly(value), list(around), upper=True)
    is_known = bound is not None and written(kernel).isdisjoint(names(bound.expr())) and not may_fail(bound.expr())
    return bound.expr() if bound and is_known else None


def loops_around(element_id: int, kernel: Loop) -> list[Loop]:
    return [node for node in path_to(kernel, element_id)[:-1] if isinstance(node, Loop)]


def private_length(name: str, kernel: Loop, containers: Containers) -> Expr | None:
    """Enough elements for each instance of an array that exists only inside the kernel."""
    array, owner = containers[name], next(scope for scope in every(Sequence, kernel) if name in scope.locals)
    bounds = {expr: highest(expr, loops_around(owner.id, kernel), kernel) for expr in array.layout_exprs}
    known = {expr: bound for expr, bound in bounds.items() if bound}
    length = span(array.with_layout(known.__getitem__)) if len(known) == len(bounds) else None
    return length.expr() if length else None


def unfit_for_device(loop: Loop, containers: Containers) -> str | None:
    """Why no kernel can hold the loop, whatever its dependences are."""
    for node in walk(loop):
        if isinstance(node, OutsideCall):
            return f"only the host can run {describe(node)}"
        if queue_name(node) or (isinstance(node, Foreign) and node.library):
            kind = f"the unknown library node {node.library}" if isinstance(node, Foreign) else "a stream"
            return f"{describe(node)} uses {kind}, which only the host has"
    for name in sorted(owned_by(loop)):
        if containers[name].shape and private_length(name, loop, containers) is None:
            return f"the size of its own {name} has no bound that is known before the launch"
    return None
