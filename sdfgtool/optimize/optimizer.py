"""The stages of `optimize`, each of which works only through ordinary steps."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

from sdfgtool.errors import SdfgError
from sdfgtool.ir.nodes import Node, Program
from sdfgtool.ir.tree import describe, outermost_loops
from sdfgtool.optimize.assuming import assume
from sdfgtool.optimize.attempts import Attempts, Remark, State, first_fault
from sdfgtool.optimize.columns import block_columns, free_columns
from sdfgtool.optimize.fusing import Fuser
from sdfgtool.optimize.gathers import arrange_gathers
from sdfgtool.optimize.irregular import schedule_irregular, split_index_sets
from sdfgtool.optimize.kernels import make_kernels
from sdfgtool.optimize.lanes import place_lanes
from sdfgtool.optimize.library import (
    accumulate_products,
    expand_library_nodes,
    fuse_batches,
    fuse_epilogues,
    pack_products,
)
from sdfgtool.optimize.memory import place_transients
from sdfgtool.optimize.normalizing import normalize
from sdfgtool.optimize.pipelines import fuse_pipelines, fuse_product_chains
from sdfgtool.optimize.rotating import fuse_across_iterations
from sdfgtool.optimize.scheduling import Scheduler
from sdfgtool.optimize.target import Target
from sdfgtool.transforms.affine.sink_scalars import SinkScalars
from sdfgtool.transforms.graph.simplify import Simplify
from sdfgtool.transforms.schedules.parallelize import Parallelize
from sdfgtool.transforms.schedules.strict_fp import StrictFloatingPoint
from sdfgtool.transforms.step import Context, recorded


@dataclass(frozen=True)
class Optimized:
    """The program's history has the steps. `failures` are those of the remarks that tell of a breakdown."""

    program: Program
    remarks: tuple[Remark, ...]
    failures: tuple[Remark, ...] = ()


def optimize(program: Program, target: Target, progress: Callable[[str], None] = lambda text: None) -> Optimized:
    """Whatever breaks down in the search costs only the candidate that it was about."""
    _search(attempts := Attempts(State(Context(program)), progress), target)
    if first_fault(program, attempts.program):  # Again, to find the step that is to blame.
        _search(attempts := Attempts(State(Context(program)), progress, validates=True), target)
    failures = tuple(dict.fromkeys(attempts.failures))
    remarks = tuple(dict.fromkeys((*attempts.state.remarks, *failures)))
    return Optimized(recorded(program, attempts.state.steps, attempts.program), remarks, failures)


def _search(attempts: Attempts, target: Target) -> None:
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
        _restructure(attempts, target)


def _restructure(attempts: Attempts, target: Target) -> None:
    scheduler, fuser = Scheduler(attempts, target), Fuser(attempts, target)

    def stage(what: str, run: Callable[[], object]) -> None:
        with attempts.trying(what):
            run()

    stage("expanding library nodes", lambda: expand_library_nodes(attempts, target))
    attempts.apply(SinkScalars())
    _tidy(attempts)
    stage("normalizing", lambda: normalize(attempts, target))
    stage("privatizing", lambda: free_columns(attempts, target))
    parallel = attempts.apply(Parallelize(), is_needed=True)
    obstacles = parallel.notes if parallel else (attempts.refusal,)
    if target.choices.blas and not attempts.program.strict_fp:
        stage("the search for products", scheduler.find_products)
    if not target.is_gpu:
        stage("splitting index sets", lambda: split_index_sets(attempts, target))
        stage("blocking columns", lambda: block_columns(attempts, target))
    stage("fusion", fuser.run)
    if attempts.apply(SinkScalars()):
        _tidy(attempts)
        stage("fusion", fuser.run)
    stage("explaining fusion", fuser.explain)
    _tidy(attempts)
    if target.is_gpu:
        stage("making kernels", lambda: make_kernels(attempts, target))
    else:
        stage("arranging gathers", lambda: arrange_gathers(attempts, target))
        stage("fusing pipelines", lambda: fuse_pipelines(attempts, target))
        stage("fusing chains of products", lambda: fuse_product_chains(attempts, target))
        stage("fusing batches", lambda: fuse_batches(attempts))
        stage("accumulating products", lambda: accumulate_products(attempts))
        if target.choices.panels:
            stage("fusing epilogues", lambda: fuse_epilogues(attempts, target))
            stage("packing products", lambda: pack_products(attempts, target))
        stage("placing the lanes", lambda: place_lanes(attempts, target, in_registers_only=True))
        stage("scheduling around what is not affine", lambda: schedule_irregular(attempts, target))
        stage("scheduling", scheduler.run)
        stage("rotation", lambda: fuse_across_iterations(attempts))
        _tidy(attempts)
        stage("placing the lanes", lambda: place_lanes(attempts, target))
        stage("placing transients", lambda: place_transients(attempts, target))
        stage("explaining threads", lambda: _explain_threads(attempts, obstacles))


def _explain_threads(attempts: Attempts, obstacles: tuple[str, ...]) -> None:
    """For the loops that the program came with. What a new order does for the threads, it has said itself."""

    def explain(node: Node) -> None:
        for loop in outermost_loops(node):
            if loop.kind != "for" and not loop.proven:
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
