"""Steps for the loops of an optimized nest, where the optimizer goes by rules of thumb or leaves it to the backend."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace

from sdfgtool.ir.algebra import trip_count
from sdfgtool.ir.assumptions import fixed_integers
from sdfgtool.ir.expr import names
from sdfgtool.ir.nodes import Loop, Node, Program
from sdfgtool.ir.tree import every, ids_in, is_innermost, only_inner_loop, outermost_loops, path_to, touched
from sdfgtool.model.core import MOST_LOOPS
from sdfgtool.optimize.attempts import Attempts, State, first_fault
from sdfgtool.optimize.optimizer import Optimized
from sdfgtool.optimize.target import Target
from sdfgtool.transforms.affine.expand_temporary import ExpandTemporary, handed_between_parts
from sdfgtool.transforms.fusion.joining import ranges_agree
from sdfgtool.transforms.fusion.map_fusion import MapFusion, later_statements
from sdfgtool.transforms.loops.distribute import LoopDistribute
from sdfgtool.transforms.loops.interchange import LoopInterchange
from sdfgtool.transforms.loops.unroll_and_jam import UnrollAndJam
from sdfgtool.transforms.schedules.assume import Assume
from sdfgtool.transforms.schedules.unroll import UnrollTransform
from sdfgtool.transforms.schedules.vectorize import VectorizeTransform, VectorLanes
from sdfgtool.transforms.step import Context, recorded
from sdfgtool.tuning.keys import keyed_nests, nest_key
from sdfgtool.tuning.knobs import Change, Knob, Setting, Updates

SMALL_EXTENT, ANY_EXTENT = 128, 1 << 62
_LEAST_SHARE = 0.05  # Of its nest's time, for a loop to get candidates.
_LONGEST_UNROLLED = 32
_VECTORS = {2: 1.0, 4: 0.9, 1: 0.6, 3: 0.4, 8: 0.4, 6: 0.3}  # With their priority.
_JAMS = {2: 0.6, 4: 0.6, 3: 0.1, 8: 0.1}


def _fuse(attempts: Attempts, loop: Loop, _: int) -> None:
    if later := _next_loop(attempts.program, loop):
        attempts.apply(MapFusion(loop, later))


def _jam(attempts: Attempts, loop: Loop, factor: int) -> None:
    """The step jams only perfect nests, so what stands beside the inner loop gets loops of its own first."""
    before, inner = attempts.state, {each.id for each in outermost_loops(loop)}
    for name in handed_between_parts(loop, attempts.context):
        attempts.apply(ExpandTemporary(attempts.context.loop(loop.id), name))
    loop = attempts.context.loop(loop.id)
    while not only_inner_loop(loop) and len(inner) == 1 and (outcome := attempts.apply(LoopDistribute(loop))):
        parts = map(attempts.context.loop, outcome.results.values())
        loop = next(each for each in parts if inner <= ids_in(each))
    if not (only_inner_loop(loop) and attempts.apply(UnrollAndJam(loop, factor))):
        attempts.state = before


def _without_threads(attempts: Attempts, loop: Loop, _: int) -> None:
    for loop_id in [each.id for each in every(Loop, loop) if each.schedule == "auto"]:
        attempts.apply(VectorizeTransform(attempts.context.loop(loop_id)))


# In the order in which they are applied. A jam comes last, since it may leave the loop's id to another part.
_ACTIONS: Mapping[str, Callable[[Attempts, Loop, int], object]] = {
    "fuse": _fuse,
    "interchange": lambda attempts, loop, _: attempts.apply(LoopInterchange(loop)),
    "unroll": lambda attempts, loop, _: attempts.apply(UnrollTransform(loop)),
    "lanes": lambda attempts, loop, vectors: attempts.apply(VectorLanes(loop, vectors)),
    "serial": _without_threads,
    "jam": _jam,
}


def refined(optimized: Optimized, setting: Setting, target: Target) -> Optimized:
    """Each step proves itself anew, and one that is refused is left out."""
    program, values = optimized.program, dict(setting)
    attempts, places = Attempts(State(Context(program))), {knob.where for knob in values}
    for key, nest in keyed_nests(program.body, program.containers) if places else ():
        if key not in places:
            continue
        for action, act in _ACTIONS.items():
            for place, loop_id in enumerate(each.id for each in every(Loop, nest)):
                if (value := values.get(_knob(key, action, place))) and (loop := attempts.loop(loop_id)):
                    with attempts.trying(action, loop):
                        act(attempts, loop, value)
        for name, size in _extents(nest, program, target).items():
            if size <= values.get(Knob("assume", key, ""), 0):
                attempts.apply(Assume(name, size))
    if not attempts.state.steps or first_fault(program, attempts.program):
        return optimized
    return replace(optimized, program=recorded(program, attempts.state.steps, attempts.program))


def refinements(
    nest: Node, program: Program, setting: Setting, target: Target, seconds: Mapping[int, float]
) -> Iterator[Change]:
    """For a nest that has none applied. `seconds` has the model's estimate for each innermost loop."""
    key, loops = nest_key(nest, program.containers), every(Loop, nest)

    def cost(node: Node) -> float:
        return sum(seconds.get(each, 0) for each in ids_in(node))

    for place, loop in enumerate(loops):
        if (share := cost(loop) / (cost(nest) or 1)) >= _LEAST_SHARE:
            for text, action, value, priority in _for_loop(loop, program, is_outermost=not place):
                making_way = _making_way(loop, nest, program, setting) if action == "lanes" else ()
                updates = (*making_way, (_knob(key, action, place), value))
                yield Change(text, updates, priority * share * (0.5 if making_way else 1))
    extents = _extents(nest, program, target)
    for largest, priority in ((SMALL_EXTENT, 0.95), (ANY_EXTENT, 0.5)):
        if sizes := [f"{name}={size}" for name, size in extents.items() if size <= largest]:
            yield Change(f"code for {', '.join(sizes)}", ((Knob("assume", key, ""), largest),), priority)


def _for_loop(loop: Loop, program: Program, is_outermost: bool) -> Iterator[tuple[str, str, int, float]]:
    name, inner = f"loop {loop.var} (id {loop.id})", outermost_loops(loop)
    trips = trip_count(loop.start, loop.stop, loop.step).constant
    is_short = trips is not None and trips <= _LONGEST_UNROLLED
    if (not inner or loop.kind != "for") and len(every(Loop, loop)) <= MOST_LOOPS:
        has_lanes = loop.lanes or not (inner or is_short)
        for vectors, priority in _VECTORS.items():
            if vectors != loop.lanes:
                text = f"{vectors} vector{'s' * (vectors > 1)} side by side in {name}"
                yield text, "lanes", vectors, priority * (1 if has_lanes else 0.25)
    if len(inner) == 1 and not is_short and not loop.lanes:
        for factor, priority in _JAMS.items():
            is_last = is_innermost(inner[0]) or inner[0].lanes
            yield f"{name} unrolled by {factor} and jammed", "jam", factor, priority * (1 if is_last else 0.2)
    if is_short and not loop.unroll:
        yield f"{name} unrolled", "unroll", 1, 0.5
    if only_inner_loop(loop):
        yield f"{name} moved inwards", "interchange", 1, 0.15
    if not is_outermost and _next_loop(program, loop):
        yield f"{name} fused with the next", "fuse", 1, 0.8
    if is_outermost and any(each.schedule == "auto" for each in every(Loop, loop)):
        yield "no threads", "serial", 1, 0.2


def _making_way(loop: Loop, nest: Node, program: Program, setting: Setting) -> Updates:
    """What takes the lanes from the loops around and inside this one."""
    line = {each.id for each in (*path_to(nest, loop.id), *every(Loop, loop))} - {loop.id}
    key, updates = nest_key(nest, program.containers), list[tuple[Knob, int | None]]()
    for place, other in enumerate(every(Loop, nest)):
        if other.id in line and other.lanes:
            updates.append((Knob("skip", nest_key(other, program.containers), "VectorLanes"), 1))
        if other.id in line and _knob(key, "lanes", place) in dict(setting):
            updates.append((_knob(key, "lanes", place), None))
    return tuple(updates)


def _knob(key: str, action: str, place: int) -> Knob:
    return Knob("loop", key, f"{action}@{place}")


def _next_loop(program: Program, loop: Loop) -> Loop | None:
    later = next((each for each in later_statements(program, loop) if isinstance(each, Loop)), None)
    return later if later and ranges_agree(loop, later) else None


def _extents(nest: Node, program: Program, target: Target) -> dict[str, int]:
    """The sizes of its arrays that the user has given, and that have no code of their own yet."""
    arrays = (program.containers[name] for name in touched(nest, program.containers))
    used = (
        names(*(expr for array in arrays for expr in array.layout_exprs)) - target.seeded - program.assumptions.keys()
    )
    return {name: target.sizes[name] for name in fixed_integers(program) if name in used and target.sizes.get(name)}
