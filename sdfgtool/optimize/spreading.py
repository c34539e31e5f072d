"""Proposes to bring a nest's inner maps to its top, where they give a GPU more threads."""

from __future__ import annotations

from collections import Counter
from functools import partial
from itertools import pairwise, takewhile

from sdfgtool.analysis.short_loops import is_short
from sdfgtool.ir.devices import outer_arrays
from sdfgtool.ir.expr import names
from sdfgtool.ir.nodes import Cholesky, Container, Fourier, Loop, Node, Operation, Program, Solve, Tasklet
from sdfgtool.ir.tree import describe, every, flatten, only_inner_loop, outermost_loops, path_to, written
from sdfgtool.optimize.attempts import Attempts
from sdfgtool.optimize.search import compete
from sdfgtool.optimize.shapes import is_over_columns
from sdfgtool.optimize.target import Target
from sdfgtool.transforms.affine.expand_temporary import ExpandTemporary, handed_between_parts
from sdfgtool.transforms.einsum.expand_library_node import ExpandLibraryNode
from sdfgtool.transforms.fusion.joining import ranges_agree
from sdfgtool.transforms.fusion.map_fusion import MapFusion
from sdfgtool.transforms.graph.simplify import Simplify
from sdfgtool.transforms.loops.distribute import LoopDistribute
from sdfgtool.transforms.loops.interchange import LoopInterchange
from sdfgtool.transforms.loops.perfect_nests import perfect_chain
from sdfgtool.transforms.loops.search import SplitSearch
from sdfgtool.transforms.schedules.loop_to_map import MapToForLoop
from sdfgtool.transforms.schedules.parallelize import Parallelize
from sdfgtool.transforms.storage.read_from_copy import ReadFromCopy

MOST_LOOPS = 40  # Each split goes through the whole nest.
_DEEPEST, _MOST_LOOPS_COPIED = 4, 8


def expand_nodes_in_maps(attempts: Attempts, node: Node) -> None:
    """A kernel calls no library, and as loops they can have threads."""
    for nest in outermost_loops(node):
        inner = [each for each in every(Operation, nest) if not isinstance(each, Tasklet | Cholesky | Solve | Fourier)]
        if nest.kind == "for" or is_short(nest, attempts.containers):
            expand_nodes_in_maps(attempts, nest.body)
        elif [each for each in inner if attempts.apply(ExpandLibraryNode(each))]:
            attempts.apply(Simplify())


def split_searches(attempts: Attempts, target: Target) -> None:
    """Those that no map lies around, so that a single thread would run them."""
    for loop_id in [step.loop.id for step in SplitSearch.candidates(attempts.context)]:
        around = path_to(attempts.program.body, loop_id)
        if around and all(each.kind == "for" for each in around if isinstance(each, Loop)):
            loop = attempts.context.loop(loop_id)
            compete(attempts, target, loop, {"two reductions": partial(_split_search, attempts, loop)})


def _split_search(attempts: Attempts, loop: Loop) -> None:
    name = attempts.nest_of(loop)
    if attempts.apply(SplitSearch(loop)):
        attempts.remark(name, f"made the search of {describe(loop)} two reductions")


def read_from_copies(attempts: Attempts, target: Target, node: Node | None = None) -> None:
    """For the loops that run in order only so as not to overwrite what they have yet to read."""
    for nest in outermost_loops(node or attempts.program.body):
        loops = every(Loop, nest)
        if len(loops) > _MOST_LOOPS_COPIED or has_many_columns(nest, attempts, target):
            continue
        is_open = any(loop.kind == "for" and not is_short(loop, attempts.containers) for loop in loops)
        copying = {"reads from a copy": partial(_read_from_copy, attempts, target, nest)}
        if is_open and not compete(attempts, target, nest, copying) and nest.kind == "for":
            read_from_copies(attempts, target, nest.body)


def _read_from_copy(attempts: Attempts, target: Target, nest: Loop) -> None:
    before, name = attempts.state, attempts.nest_of(nest)
    arrays = [each for each in outer_arrays(nest, attempts.containers) if each in written(nest)]
    copied = [each for each in arrays if attempts.apply(ReadFromCopy(attempts.context.loop(nest.id), each))]
    if copied and attempts.apply(Parallelize(attempts.context.loop(nest.id))):
        attempts.remark(name, f"read {' and '.join(copied)} from a copy, so that more loops became maps")
    else:
        attempts.state = before


def has_many_columns(nest: Loop, attempts: Attempts, target: Target) -> bool:
    """Guessed sizes give a model as many levels as columns. A real one has enough columns for all threads."""
    return not target.sizes and any(is_over_columns(each, attempts.state.steps) for each in perfect_chain(nest))


def spread_nests(attempts: Attempts, target: Target, node: Node | None = None) -> None:
    for loop_id in [loop.id for loop in outermost_loops(node or attempts.program.body)]:
        nest = attempts.context.loop(loop_id)
        if nest.kind != "for" and has_many_columns(nest, attempts, target):
            continue
        depths = range(1, min(_depth_of_maps(nest, attempts), _DEEPEST) + 1)
        candidates = {
            f"{depth} level{'s' * (depth > 1)} of {kind} moved out": partial(_spread, attempts, nest, depth, has_sums)
            for depth in depths
            for kind, has_sums in (("maps", False), ("maps and sums", True))
            if not has_sums or any(each.kind == "reduce" for each in every(Loop, nest.body))
        }
        if nest.kind == "for":  # Its kernels come first, since they may only then be swapped with it.
            spread_nests(attempts, target, nest.body)
            candidates = {"neighbouring kernels joined": partial(_join, attempts, nest)} | candidates
        if len(every(Loop, nest)) > MOST_LOOPS:
            candidates.clear()
        if nest.kind != "for" and not only_inner_loop(nest) and depths:
            candidates[f"loop {nest.var} on the host"] = partial(_leave_on_host, attempts, target, nest)
        if nest.kind == "map" and _sweeps_wide_loops(nest, attempts):
            candidates[f"loop {nest.var} inside the sweep"] = partial(_sweep_on_host, attempts, target, nest)
        compete(attempts, target, nest, candidates)


def _sweeps_wide_loops(nest: Loop, attempts: Attempts) -> bool:
    inner = only_inner_loop(nest)
    return inner is not None and inner.kind == "for" and bool(_depth_of_maps(inner, attempts))


def _sweep_on_host(attempts: Attempts, target: Target, nest: Loop) -> None:
    """As suits a solver for many right-hand sides: each step is a kernel over them and over the loops inside."""
    name = attempts.nest_of(nest)
    if outcome := attempts.apply(LoopInterchange(nest)):
        sweep = attempts.context.loop(outcome.results["outer"])
        attempts.merge_remarks([name], name := attempts.nest_of(sweep))
        attempts.remark(name, f"moved loop {sweep.var} to the host, to launch the loops in it")
        spread_nests(attempts, target, sweep.body)


def _join(attempts: Attempts, nest: Loop) -> None:
    before, name = attempts.state, attempts.nest_of(nest)
    _Spreader(attempts, has_sums=False).join_all(nest.id)
    if attempts.state.steps is not before.steps:
        attempts.remark(name, f"joined maps in {describe(nest)}, to save launches")


def _leave_on_host(attempts: Attempts, target: Target, nest: Loop) -> None:
    """As suits a loop over a few large blocks."""
    if attempts.apply(MapToForLoop(nest)):
        attempts.remark(attempts.nest_of(nest), f"left {describe(nest)} on the host, to launch the maps in it")
        spread_nests(attempts, target, nest.body)


def _depth_of_maps(loop: Loop, attempts: Attempts) -> int:
    """How far below it the last long parallel loop lies."""
    depths = ((inner, _depth_of_maps(inner, attempts)) for inner in outermost_loops(loop.body))
    return max((depth + 1 for inner, depth in depths if depth or _is_wide(inner, attempts)), default=0)


def _is_wide(loop: Loop, attempts: Attempts) -> bool:
    return loop.kind != "for" and not is_short(loop, attempts.containers)


def _spread(attempts: Attempts, nest: Loop, depth: int, has_sums: bool) -> None:
    before, name = attempts.state, attempts.nest_of(nest)
    pieces = _Spreader(attempts, has_sums).opened(nest.id, depth)
    if attempts.state.steps is not before.steps:
        attempts.merge_remarks([name], name := attempts.nest_of(attempts.context.loop(pieces[0])))
        split = f"split {describe(nest)} in {len(pieces)}, and " * (len(pieces) > 1)
        attempts.remark(name, f"{split}brought inner loops to the top")
        attempts.apply(Simplify())


class _Spreader:
    """Unless it `has_sums` among the threads, each thread gets a whole sum, along with what starts and ends it."""

    def __init__(self, attempts: Attempts, has_sums: bool) -> None:
        self.attempts, self.kinds = attempts, ("map", "reduce") if has_sums else ("map",)

    def loop(self, loop_id: int) -> Loop:
        return self.attempts.context.loop(loop_id)

    def is_wanted(self, node: Node) -> bool:
        return isinstance(node, Loop) and node.kind in self.kinds and _is_wide(node, self.attempts)

    def opened(self, loop_id: int, depth: int) -> list[int]:
        """The loops that take its place. From the inside out, since a split leaves the loop around it with parts."""
        if not depth or not _depth_of_maps(self.loop(loop_id), self.attempts):
            return [loop_id]
        for inner in outermost_loops(self.loop(loop_id).body):
            self.opened(inner.id, depth - 1)
        if "reduce" not in self.kinds:
            self.join_all(loop_id)
        return [self.sunk(piece) for piece in self.split(loop_id)]

    def join_all(self, loop_id: int) -> None:
        while any(map(self.join, pairwise(flatten(self.loop(loop_id).body).children))):
            pass

    def join(self, pair: tuple[Node, Node]) -> bool:
        """Neighbours that stay maps need one launch less."""
        (first, second), before = pair, self.attempts.state
        if not isinstance(first, Loop) or not isinstance(second, Loop) or not all(map(self.is_wanted, pair)):
            return False
        if not ranges_agree(first, second) or not self.attempts.apply(MapFusion(first, second)):
            return False
        if (maps := self.maps(self.loop(first.id))) < max(self.maps(first), self.maps(second)) or not maps:
            self.attempts.state = before
        return self.attempts.state is not before

    def maps(self, loop: Loop) -> int:
        return len(list(takewhile(lambda each: each.kind == "map", perfect_chain(loop))))

    def split(self, loop_id: int) -> list[int]:
        """On both sides of each wanted loop in it."""
        attempts, loop, start = self.attempts, self.loop(loop_id), self.attempts.state
        are_wanted = map(self.is_wanted, flatten(loop.body).children)
        for keep in [at for at, pair in enumerate(pairwise(are_wanted), 1) if any(pair)]:
            if not (outcome := attempts.apply(LoopDistribute(loop, keep))) and loop.kind != "for":
                for name in handed_between_parts(loop, attempts.context):
                    attempts.apply(ExpandTemporary(self.loop(loop_id), name))
                outcome = attempts.apply(LoopDistribute(self.loop(loop_id), keep))
            if outcome and self.needs_little_memory(start.context.program):
                for piece in outcome.results.values() if loop.kind == "for" else ():
                    attempts.apply(Parallelize(self.loop(piece)))
                return [loop_id, *self.split(outcome.results["second"])]
            attempts.state = start
        return [loop_id]

    def needs_little_memory(self, before: Program) -> bool:
        """Whether no new array grows with more sizes than one that the program has had."""

        def growth(array: Container) -> Counter[frozenset[str]]:
            return Counter(frozenset(names(extent)) for extent in array.shape if extent and names(extent))

        old = [growth(each) for each in before.containers.values() if each.shape]
        new = (growth(each) for name, each in self.attempts.containers.items() if name not in before.containers)
        return all(not own or any(own <= each for each in old) for own in new)

    def sunk(self, loop_id: int) -> int:
        """A loop that is not wanted goes below those in it that are. Returns what is then outermost."""
        inner = only_inner_loop(loop := self.loop(loop_id))
        if loop.kind in self.kinds or not inner or not self.is_wanted(inner):
            return loop_id
        before, outcome = self.attempts.state, self.attempts.apply(LoopInterchange(loop))
        if not outcome or not self.is_wanted(self.loop(outcome.results["outer"])):  # As in a wavefront.
            self.attempts.state = before
            return loop_id
        self.sunk(outcome.results["inner"])
        return outcome.results["outer"]
