"""Proposes layouts and tiles in which the lanes of a GPU's warp use neighbouring elements."""

from __future__ import annotations

from collections import Counter, defaultdict
from functools import partial

from sdfgtool.analysis.kernels import closest_loop, lane_steps
from sdfgtool.analysis.short_loops import is_short
from sdfgtool.ir.expr import Ref
from sdfgtool.ir.layout import fastest_first
from sdfgtool.ir.nodes import If, Loop, Node
from sdfgtool.ir.tree import every, only_inner_loop, outermost_loops, owned_by, path_to, written
from sdfgtool.ir.typecheck import Containers
from sdfgtool.optimize.attempts import Attempts
from sdfgtool.optimize.layouts import open_layouts
from sdfgtool.optimize.linear import change
from sdfgtool.optimize.search import compete
from sdfgtool.optimize.shapes import Placed, deepest, has_high_reuse
from sdfgtool.optimize.spreading import MOST_LOOPS, has_many_columns, spread_nests
from sdfgtool.optimize.target import Target
from sdfgtool.transforms.loops.interchange import LoopInterchange
from sdfgtool.transforms.loops.perfect_nests import perfect_chain
from sdfgtool.transforms.loops.tiling import LoopTiling
from sdfgtool.transforms.regions.permute_layout import PermuteLayout
from sdfgtool.transforms.step import AccessNode
from sdfgtool.transforms.storage.copy_to_layout import STEEPEST, CopyToLayout
from sdfgtool.transforms.storage.local_storage import InLocalStorage

Direction = tuple[int, ...]
_TILE, _MOST_TILES = 32, 2


def lay_out_for_lanes(attempts: Attempts, target: Target) -> None:
    for nest in outermost_loops(attempts.program.body):
        if not has_many_columns(nest, attempts, target) and len(every(Loop, nest)) <= MOST_LOOPS:
            lay_out_nest(attempts, target, nest)


def lay_out_nest(attempts: Attempts, target: Target, nest: Loop) -> None:
    """Where no parallel loop walks along all of its arrays, each may get layouts that suit it."""
    if not target.model or (nest.kind != "for" and has_high_reuse(nest, attempts.containers)):
        return
    if ways := _directions(nest, attempts.containers):
        laying = partial(_lay_out, attempts, target, nest)
        compete(attempts, target, nest, {f"layouts along {var}": partial(laying, way) for var, way in ways.items()})


def _directions(nest: Loop, containers: Containers) -> dict[str, dict[str, Direction]]:
    """For each parallel loop around the deepest statements, the arrays that it mostly walks across, and how.

    There are none if one of the loops walks across nothing.
    """
    votes: dict[str, dict[str, Counter[Direction]]] = defaultdict(lambda: defaultdict(Counter))
    beyond_help = set()  # These walk across an array in a direction that no layout suits.
    for placed in deepest(nest, containers):
        for loop in (each for each in placed.loops if each.kind != "for"):
            seen = votes[loop.var]
            for ref in (each for each in placed.elements if each.name not in owned_by(nest)):
                if direction := _direction(ref, loop, placed):
                    seen[ref.name][direction] += 1
                elif sum(map(bool, _steps(ref, loop, placed))) > 1:
                    beyond_help.add(loop.var)
    ways = {}
    for var, arrays in votes.items():
        if var not in beyond_help and all(
            _is_contiguous(each, name, containers) for name, counts in arrays.items() for each in counts
        ):
            return {}
        usual = {name: max(counts, key=counts.__getitem__) for name, counts in arrays.items()}
        ways[var] = {name: each for name, each in usual.items() if not _is_contiguous(each, name, containers)}
    return {var: way for var, way in ways.items() if way}


def _steps(ref: Ref, loop: Loop, placed: Placed) -> list[int]:
    """Of the subscripts, from one lane to the next. There are none unless all are constant."""
    lanes = lane_steps(loop, placed.loops)
    steps = [each for index in ref.index if (each := change(index, {**lanes}).constant) is not None]
    return steps if not ref.view and len(steps) == len(ref.index) else []


def _direction(ref: Ref, loop: Loop, placed: Placed) -> Direction | None:
    """From one lane's element to the next one's, or its opposite, if a layout can make the two neighbours."""
    if not (steps := _steps(ref, loop, placed)) or max(map(abs, steps)) > STEEPEST:
        return None
    return next((tuple(each * unit for each in steps) for unit in steps if abs(unit) == 1), None)


def _is_contiguous(direction: Direction, name: str, containers: Containers) -> bool:
    return [at for at, step in enumerate(direction) if step] == fastest_first(containers[name])[:1]


def _lay_out(attempts: Attempts, target: Target, nest: Loop, way: dict[str, Direction]) -> None:
    name, before, free = attempts.nest_of(nest), attempts.state, open_layouts(attempts.program)
    for array, direction in way.items():
        if array in free and sum(map(abs, direction)) == 1:
            if attempts.apply(PermuteLayout(array, direction.index(1))):
                attempts.remark(name, f"made dimension {direction.index(1)} of {array} contiguous")
        elif nest.kind == "for" or max(len(each.loops) for each in deepest(nest, attempts.containers)) > len(direction):
            steps = ",".join(map(str, direction))  # A copy can pay only if the nest uses each element several times.
            if attempts.apply(CopyToLayout(attempts.context.loop(nest.id), array, steps)):
                attempts.remark(name, f"worked on a copy of {array} that is contiguous along ({steps})")
    if attempts.state.steps is not before.steps:
        spread_nests(attempts, target, attempts.context.loop(nest.id))


def tile_transpositions(attempts: Attempts, target: Target, node: Node | None = None) -> None:
    """What a kernel's lanes read across its rows may pass through a tile, which a block loads along them."""
    for nest in outermost_loops(node or attempts.program.body):
        if nest.kind == "for":
            tile_transpositions(attempts, target, nest.body)
        elif target.model and target.choices.teams and (found := _transposition(nest, attempts.containers)):
            with attempts.trying("tiling a transposition", nest):
                tiles = {"tiles in shared memory": partial(_tile, attempts, nest, *found)}
                compete(attempts, target, nest, tiles, needed=1)  # The first cache may not keep what it gathers.


def _transposition(nest: Loop, containers: Containers) -> tuple[list[Loop], list[str]] | None:
    """In a perfect nest of maps: another loop and that of the lanes, and the arrays that only the other walks along."""
    maps = tuple(every(Loop, nest))
    if len(maps) != len(perfect_chain(nest)) or every(If, nest) or any(loop.kind != "map" for loop in maps):
        return None
    lanes, placed = closest_loop(maps, containers), deepest(nest, containers)
    for other in (loop for loop in maps if loop is not lanes and not is_short(loop, containers)):
        arrays = {
            ref.name: None
            for each in placed
            for ref in each.elements
            if ref.name not in written(nest) and _direction(ref, lanes, each)
            if _is_contiguous(_direction(ref, other, each) or (), ref.name, containers)
        }
        if arrays:
            return [other, lanes], list(arrays)
    return None


def _tile(attempts: Attempts, nest: Loop, loops: list[Loop], arrays: list[str]) -> None:
    before, name, innermost = attempts.state, attempts.nest_of(nest), perfect_chain(nest)[-1].id

    def find(loop: Loop) -> Loop:
        """Each interchange gives new ids."""
        around = path_to(attempts.program.body, innermost)
        return next(each for each in reversed(around) if isinstance(each, Loop) and each.var == loop.var)

    for loop in loops:
        outcome = attempts.apply(LoopTiling(find(loop), _TILE))
        while outcome and only_inner_loop(find(loop)):
            outcome = attempts.apply(LoopInterchange(find(loop)))
            innermost = perfect_chain(attempts.context.loop(outcome.results["inner"]))[-1].id if outcome else 0
        if not outcome:
            attempts.state = before
            return

    def is_read_across(array: str) -> bool:
        placed = deepest(find(loops[0]), attempts.containers)
        ways = (_direction(ref, find(loops[1]), each) for each in placed for ref in each.elements if ref.name == array)
        return any(way and not _is_contiguous(way, array, attempts.containers) for way in ways)

    for array in arrays * _MOST_TILES:  # Each step takes the first tile that is left, and `A + A.T` has two.
        if is_read_across(array):
            attempts.apply(InLocalStorage(find(loops[0]), AccessNode(array)))
    if staged := [array for array in arrays if not is_read_across(array)]:
        attempts.remark(name, f"transposed {' and '.join(staged)} tile by tile")
    else:
        attempts.state = before
