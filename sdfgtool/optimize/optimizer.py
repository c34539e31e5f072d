"""The stages of `optimize`, each of which works only through ordinary steps."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache, partial

from sdfgtool.errors import SdfgError
from sdfgtool.ir.nodes import Node, Program
from sdfgtool.ir.tree import describe, ids_in, outermost_loops
from sdfgtool.model.comparison import Model
from sdfgtool.model.estimate import in_words
from sdfgtool.optimize.assuming import assume
from sdfgtool.optimize.attempts import Attempts, Remark, State, first_fault
from sdfgtool.optimize.chains import fuse_product_chains
from sdfgtool.optimize.coalescing import lay_out_for_lanes, tile_transpositions
from sdfgtool.optimize.columns import block_columns, free_columns
from sdfgtool.optimize.fusing import Fuser
from sdfgtool.optimize.gathers import arrange_gathers, order_gathers
from sdfgtool.optimize.host_parts import schedule_host_parts
from sdfgtool.optimize.irregular import schedule_irregular, split_index_sets
from sdfgtool.optimize.kernels import make_kernels
from sdfgtool.optimize.lanes import place_lanes
from sdfgtool.optimize.layouts import choose_layouts
from sdfgtool.optimize.library import (
    accumulate_products,
    expand_library_nodes,
    fuse_epilogues,
    pack_products,
)
from sdfgtool.optimize.memory import place_transients
from sdfgtool.optimize.normalizing import normalize
from sdfgtool.optimize.pipelines import fuse_pipelines
from sdfgtool.optimize.rotating import fuse_across_iterations
from sdfgtool.optimize.scheduling import Scheduler
from sdfgtool.optimize.search import ESTIMATING, Beam, compete
from sdfgtool.optimize.spreading import expand_nodes_in_maps, read_from_copies, split_searches, spread_nests
from sdfgtool.optimize.target import Target
from sdfgtool.optimize.wavefronts import find_wavefronts
from sdfgtool.optimize.workspaces import privatize_workspaces
from sdfgtool.transforms.affine.sink_scalars import SinkScalars
from sdfgtool.transforms.graph.simplify import Simplify
from sdfgtool.transforms.schedules.parallelize import Parallelize
from sdfgtool.transforms.schedules.strict_fp import StrictFloatingPoint
from sdfgtool.transforms.step import Context, recorded

_CLEAR_LOSS = 1.1
_LONGEST_FUSED_TWICE = 1500  # Elements.
_GAIN_FROM_FUSION_AND_TILES, _GAIN_FROM_TILES = 3, 1.3  # What the later stages can make up for.


@dataclass(frozen=True)
class Estimates:
    """The model's seconds for the whole program."""

    as_read: float
    optimized: float


@dataclass(frozen=True)
class Optimized:
    """The program's history has the steps. `failures` are those of the remarks that tell of a breakdown."""

    program: Program
    remarks: tuple[Remark, ...]
    failures: tuple[Remark, ...] = ()
    estimates: Estimates | None = None


def optimize(program: Program, target: Target, progress: Callable[[str], None] = lambda text: None) -> Optimized:
    """Whatever breaks down in the search costs only the candidate that it was about."""
    start = partial(Attempts, progress=progress, steering=target.steering)
    estimates = _search(attempts := start(State(Context(program))), target)
    is_suspect = any(each.text.startswith(ESTIMATING) for each in attempts.failures)
    if is_suspect or first_fault(program, attempts.program):  # Again, to find the step that is to blame.
        estimates = _search(attempts := start(State(Context(program)), validates=True), target)
    failures = tuple(dict.fromkeys(attempts.failures))
    remarks = tuple(dict.fromkeys((*attempts.state.remarks, *failures)))
    return Optimized(recorded(program, attempts.state.steps, attempts.program), remarks, failures, estimates)


def _search(attempts: Attempts, target: Target) -> Estimates | None:
    if (
        target.strict_fp
        and not attempts.apply(StrictFloatingPoint(), is_needed=True)
        and not attempts.program.strict_fp
    ):
        raise SdfgError(f"the floating-point order cannot be fixed: {attempts.refusal}")
    with attempts.trying("the choice of assumptions"):
        assume(attempts, target)
    attempts.apply(Simplify(), is_needed=True)
    with attempts.trying("checking the maps"):  # All later steps rely on them.
        attempts.check_maps()
        if target.choices.model or target.is_gpu:
            with attempts.trying(ESTIMATING):
                target = replace(target, model=Model(attempts.program, target.machine, target.sizes))
        as_read = attempts.state
        obstacles = _normalize(attempts, target)
        plain = attempts.state
        _restructure(attempts, target, obstacles)
        with attempts.trying(ESTIMATING):
            if target.model and target.is_gpu:  # The program as read is no rival, since it is not on the GPU.
                return Estimates(*(target.model.seconds(each.context.program) for each in (plain, attempts.state)))
            return _weigh_against(as_read, plain, attempts, target.model) if target.model else None
    return None


def _weigh_against(as_read: State, plain: State, attempts: Attempts, model: Model) -> Estimates:
    """The program as read competes too, also with no more than its independent loops made maps."""
    states = [attempts.state, plain, as_read]
    seconds = [model.seconds(each.context.program) for each in states]
    good_enough = seconds[0] if attempts.steering.overruled else _CLEAR_LOSS * min(seconds)
    best = next(at for at, each in enumerate(seconds) if each <= good_enough)
    attempts.state = states[best]
    if best:
        attempts.remark("the program", f"more steps were estimated at {in_words(seconds[0])}", is_obstacle=True)
    return Estimates(seconds[-1], seconds[best])


def _restructure(attempts: Attempts, target: Target, obstacles: tuple[str, ...]) -> None:
    beam = Beam(attempts, target)

    def stage(what: str, generator: Callable[[Attempts, Target], object], may_skip_within: float = 0) -> None:
        beam.advance(what, partial(generator, attempts, target), may_skip_within)

    if target.choices.blas and not attempts.program.strict_fp:
        stage("the search for products", lambda *both: Scheduler(*both).find_products())
    if target.is_gpu:
        stage("expanding library nodes", lambda *_: expand_nodes_in_maps(attempts, attempts.program.body))
        stage("choosing layouts", lambda *_: choose_layouts(attempts), _GAIN_FROM_FUSION_AND_TILES)
        stage("giving each column a thread", block_columns, _GAIN_FROM_FUSION_AND_TILES)
        stage("fusion", _fuse_kernels)
        stage("splitting searches", split_searches)
        stage("reading from copies", read_from_copies)
        stage("finding wavefronts", find_wavefronts)
        stage("spreading nests", spread_nests)
        stage("laying arrays out for the lanes", lay_out_for_lanes)
        stage("tiling transpositions", tile_transpositions)
        stage("making kernels", make_kernels)
        stage("scheduling the host's parts", schedule_host_parts)
    else:
        stage("splitting index sets", split_index_sets)
        stage("choosing layouts", lambda *_: choose_layouts(attempts), _GAIN_FROM_FUSION_AND_TILES)
        stage("ordering gathers", order_gathers)
        stage("blocking columns", block_columns, _GAIN_FROM_FUSION_AND_TILES)
        stage("fusion", _fuse)
        stage("arranging gathers", arrange_gathers)
        stage("fusing pipelines", fuse_pipelines, _GAIN_FROM_TILES)
        stage("fusing chains of products", fuse_product_chains)
        stage("accumulating products", lambda *_: accumulate_products(attempts))
        if target.choices.panels:
            stage("fusing epilogues", fuse_epilogues)
            stage("packing products", pack_products)
        stage("scheduling around what is not affine", schedule_irregular)
        stage("scheduling", lambda *both: Scheduler(*both).run())
        stage("rotation", fuse_across_iterations)
        stage("tidying", lambda *_: _tidy(attempts))
        stage("placing the lanes", place_lanes)
        stage("placing transients", place_transients)
        stage("explaining threads", lambda *_: _explain_threads(attempts, obstacles))
    beam.finish()


def _normalize(attempts: Attempts, target: Target) -> tuple[str, ...]:
    """Returns what keeps loops from running in parallel."""
    with attempts.trying("expanding library nodes"):
        expand_library_nodes(attempts, target)
    attempts.apply(SinkScalars())
    _tidy(attempts)
    with attempts.trying("normalizing"):
        normalize(attempts, target)
    with attempts.trying("privatizing"):
        free_columns(attempts, target)
    with attempts.trying("privatizing workspaces"):
        privatize_workspaces(attempts)
    parallel = attempts.apply(Parallelize(), is_needed=True)
    return parallel.notes if parallel else (attempts.refusal,)


def _fuse(attempts: Attempts, target: Target) -> None:
    fuser = Fuser(attempts, target)
    with attempts.trying("fusion"):
        fuser.run()
    if attempts.apply(SinkScalars()):
        _tidy(attempts)
        with attempts.trying("fusion"):
            fuser.run()
    with attempts.trying("explaining fusion"):
        fuser.explain()
    _tidy(attempts)


def _fuse_kernels(attempts: Attempts, target: Target) -> None:
    """Each fusion alone may lose where all of them together win, as in the passes over the rows of a normalization."""

    @cache
    def paying() -> State:
        _fuse(attempts, target)
        return attempts.state

    def take_paying() -> None:
        attempts.state = paying()

    candidates: dict[str, Callable[[], None]] = {"all fusions": partial(_fuse, attempts, replace(target, model=None))}
    if len(ids_in(attempts.program.body)) <= _LONGEST_FUSED_TWICE:
        candidates["the fusions that pay"] = take_paying
    if not compete(attempts, target, None, candidates):
        take_paying()


def _explain_threads(attempts: Attempts, obstacles: tuple[str, ...]) -> None:
    """For the loops that the program came with. What a new order does for the threads, it has said itself."""

    def explain(node: Node) -> None:
        for loop in outermost_loops(node):
            if loop.kind != "for" and not loop.is_scheduled:
                attempts.remark(attempts.nest_of(loop), f"left {describe(loop)} to the threads")
            elif reasons := [text for text in obstacles if text.startswith(f"{describe(loop)} ")]:
                attempts.remark(attempts.nest_of(loop), reasons[0], is_obstacle=True)
                explain(loop)

    explain(attempts.program.body)


def _tidy(attempts: Attempts) -> None:
    before = attempts.state
    if before.steps and before.steps[-1]["transformation_type"] != "Simplify":
        attempts.apply(Simplify(), is_needed=True)
        if attempts.program is before.context.program:
            attempts.state = before
