"""The CPU's part of the C++: OpenMP loops, reductions, heap memory and BLAS calls."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace

from sdfgtool.analysis.concurrency import Reduction
from sdfgtool.analysis.liveness import Liveness
from sdfgtool.analysis.work import work
from sdfgtool.backends.cpu.reductions import (
    Accumulator,
    Destination,
    Element,
    SharedElement,
    accumulator,
    operator_class,
)
from sdfgtool.backends.cpu.solvers import solver_call
from sdfgtool.backends.cpu.streams import print_pop, print_push
from sdfgtool.backends.cxx.names import c_type
from sdfgtool.backends.cxx.products import print_product
from sdfgtool.backends.cxx.statements import StatementPrinter
from sdfgtool.backends.cxx.tasklets import TaskletFunction, tasklet_function
from sdfgtool.backends.interface import OUT_OF_MEMORY
from sdfgtool.backends.lowering.allocate import (
    hoist_allocations,
    is_constant,
    reusable_arrays,
    share_constants,
    spare_workers_stacks,
    stack_elements,
    without_locals,
)
from sdfgtool.backends.lowering.checkpoints import Checkpoints
from sdfgtool.backends.lowering.outline import outline
from sdfgtool.backends.lowering.schedule import LoopPlan, plan_loops
from sdfgtool.ir.algebra import trip_count
from sdfgtool.ir.expr import Ref
from sdfgtool.ir.nodes import (
    Cholesky,
    Container,
    Effect,
    Foreign,
    Loop,
    Operation,
    Pop,
    Program,
    Push,
    Sequence,
    Solve,
    Statement,
    Tasklet,
    While,
)
from sdfgtool.ir.tree import (
    children,
    escaping_jumps,
    every,
    is_innermost,
    mentioned,
    only_inner_loop,
    outermost_loops,
    walk,
    written,
)

_KERNEL_DEPTH = 3
_SHORTEST_SUM_IN_LANES = 16  # Gathering the lanes costs more than a shorter reduction does.


@dataclass(frozen=True)
class _Context:
    """What the open loops have set up. `accumulators`, `copies` and `atomic` go by the id of a reduction's tasklet.

    `collapsed` is the id of the loop that the open OpenMP directive covers as well. `leave` is how to end early.
    """

    in_threads: bool = False
    leave: str = f"return {OUT_OF_MEMORY}"
    lost_restrict: bool = False
    collapsed: int | None = None
    accumulators: dict[int, Accumulator] = field(default_factory=dict)
    copies: dict[int, str] = field(default_factory=dict)
    atomic: frozenset[int] = frozenset()


class CpuPrinter(StatementPrinter):
    """`features` collects the sections of helper code that the function needs."""

    def __init__(self, program: Program) -> None:
        program = share_constants(program)
        self.liveness = Liveness(program)
        self.plans: dict[int, LoopPlan] = {}
        self.checkpoints: dict[int, str] = {}
        self.thread_counts: set[int] = set()
        program = self.planned(program, self.liveness)
        super().__init__(program, self.liveness)
        self.features: set[str] = set()
        self.tasklet_functions: list[TaskletFunction] = []
        self.context = _Context()
        if any(array.persistent for array in self.containers.values()):
            self.features.update(("zeroed", "persistent"))
            self.line(f"const sdfg::Turn {self.names.fresh('turn')};")

    def planned(self, program: Program, liveness: Liveness) -> Program:
        """Fills in `plans` and `checkpoints`, and returns the program as it is to be printed."""
        self.plans = plan_loops(program, liveness)
        threaded = {loop_id for loop_id, plan in self.plans.items() if plan.threads}
        program = hoist_allocations(spare_workers_stacks(program, threaded), threaded)
        found = Checkpoints(program, self.plans)
        self.plans, self.checkpoints, self.thread_counts = found.plans, found.leaves, found.thread_counts
        concurrent = {loop_id for loop_id, plan in self.plans.items() if plan.threads or plan.lanes}
        if found.program is not program:
            self.liveness = Liveness(found.program)
        return outline(found.program, concurrent)

    def give_up(self) -> str:
        self.features.add("memory")
        leave = self.context.leave
        return f"{{ SDFG_call.stop(sdfg::Call::out_of_memory); {leave}; }}" if self.context.in_threads else leave

    def checkpoint(self) -> None:
        self.features.add("calls")
        self.line(f"if (SDFG_call.is_stopped()) {self.context.leave};")

    def sequence(self, sequence: Sequence, owned: Iterable[str] | None = None) -> None:
        outer = self.context
        if leave := self.checkpoints.get(sequence.id):
            self.context = replace(outer, leave=leave)
            self.checkpoint()
        super().sequence(sequence, owned)
        self.context = outer

    def statement(self, node: Statement | Operation) -> None:
        super().statement(node)
        is_own_loop = isinstance(node, Loop | While) and node.id != self.context.collapsed
        if is_own_loop and self.checkpoints.get(children(node)[0].id) in ("", "continue", "break"):
            self.checkpoint()

    def allocate(self, array: Container) -> str | None:
        name, kind = self.names[array.name], c_type(array.dtype)
        if is_constant(array):
            self.constant(array)
            return None
        if length := stack_elements(array):
            self.line(f"alignas(64) {kind} {name}[{length}];")
            return None
        memory, elements = self.names.fresh(f"{name}_memory"), self.length(array)
        if array.storage == "stream":
            self.features.update(("zeroed", "streams"))
            kind = f"sdfg::Queue<{kind}>"
        if array.persistent:
            layout = list(map(self.expr.index, array.layout_exprs))
            self.line(f"static sdfg::Persistent<{kind}, {len(layout)}> {memory};")
            pointer = f"get({elements}, {{{', '.join(layout)}}})"
        elif array.storage == "stream":
            self.line(f"sdfg::Zeroed<{kind}> {memory};")
            pointer = f"renew({elements})"
        else:
            self.line(f"sdfg::Buffer<{kind}> {memory}{{{elements}}};")
            pointer = "data"
        self.line(f"{kind}* __restrict {name} = {memory}.{pointer};")
        self.line(f"if (!{name}) {self.give_up()};")
        return None if array.persistent else f"{memory}.release();"

    def library_call(self, node: Operation) -> None:
        self.features.add("blas")
        if isinstance(node, Cholesky | Solve):
            self.features.add("lapack")
            self.line(f"if (!{solver_call(node, self)}) {self.give_up()};")
        else:
            if self.containers[node.target.name].dtype.is_complex:
                self.features.add("complex_blas")
            print_product(node, self)
        if not self.context.in_threads:
            self.checkpoint()

    def effect(self, node: Effect) -> None:
        match node:
            case Push():
                print_push(node, self, self.give_up())
            case Pop():
                print_pop(node, self)
            case Foreign():
                function = tasklet_function(node, f"SDFG_tasklet_{len(self.tasklet_functions)}", self.expr)
                self.tasklet_functions.append(function)
                self.line(function.call)

    def tasklet(self, tasklet: Tasklet) -> None:
        target, dtype = tasklet.target, self.containers[tasklet.target.name].dtype
        if tasklet.id in self.thread_counts:
            self.line(f"{self.names[target.name]} = sdfg::omp_get_max_threads();")
            return
        self.line(self.destination(tasklet).update(lambda old: self.expr.stored(tasklet.value, dtype, {target: old})))

    def destination(self, tasklet: Tasklet) -> Destination:
        if tasklet.id in self.context.accumulators:
            return self.context.accumulators[tasklet.id]
        element = self.expr.element(tasklet.target, self.context.copies.get(tasklet.id))
        if tasklet.id in self.context.atomic:
            return SharedElement(element, self.names.fresh("old"))
        return Element(element)

    def loop(self, loop: Loop) -> None:
        plan, outer = self.plans.get(loop.id, LoopPlan()), self.context
        if plan.obstacle:
            self.line(f"// Runs in order: {plan.obstacle.encode('ascii', 'replace').decode()}.")
        with self.restricted(loop):
            trips = trip_count(loop.start, loop.stop, loop.step)
            if plan.lanes and plan.accumulated and trips.constant is None and self.expr.counters:
                with self.braces(f"if ({self.expr.index(trips.expr())} < {_SHORTEST_SUM_IN_LANES})"):
                    self.plain_loop(loop)
                with self.braces("else"):
                    self.scheduled_loop(loop, plan)
            else:
                self.scheduled_loop(loop, plan)
        self.context = outer

    def scheduled_loop(self, loop: Loop, plan: LoopPlan) -> None:
        clauses, merges = self.accumulate(plan.accumulated)
        if plan.threads and plan.lanes and self.expr.counters:
            # Even an OpenMP region that stays on one thread costs more than a short inner loop does.
            with self.braces(f"if ({self.effort(loop)} < SDFG_PARALLEL_WORK)"):
                self.vector_loop(loop, clauses)
            with self.braces("else"):
                self.threaded_loop(loop, plan, clauses)
        elif plan.threads:
            self.threaded_loop(loop, plan, clauses)
        elif plan.lanes:
            self.vector_loop(loop, clauses)
        else:
            self.sequential_loop(loop)
        for merge in merges:
            self.line(merge)

    @contextmanager
    def restricted(self, loop: Loop) -> Iterator[None]:
        """Compilers forget `restrict` in an OpenMP region, so a loop there gets its arrays anew, through a lambda.

        So does the work of a tile, whose registers the compiler allocates far better in a function of its own.
        """
        arrays, changed, is_kernel = self.pointers(loop), written(loop), self.is_kernel(loop)
        may_alias = self.context.lost_restrict and len(arrays) > 1 and not changed.isdisjoint(arrays)
        if not (may_alias or is_kernel) or loop.id == self.context.collapsed or escaping_jumps(loop):
            yield
            return
        self.context = replace(self.context, lost_restrict=False)
        head, arguments = self.lambda_for(loop, stays_apart=is_kernel)
        with self.braces(head, closing=f"({', '.join(arguments)});"):
            yield

    def lambda_for(self, loop: Loop, stays_apart: bool) -> tuple[str, list[str]]:
        """The head of a lambda around the loop, and the arrays to call it with."""
        arrays, changed = self.pointers(loop), written(loop)
        constants = sorted({name for node in walk(loop) for name in self.liveness.reads(node)} - changed)
        captures = ", ".join(["&", *(self.names[name] for name in constants)])
        parameters = ", ".join(self.parameter(name, changed, "__restrict ") for name in arrays)
        head = f"[{captures}]({parameters}){' __attribute__((noinline))' * stays_apart}"
        return head, [self.names[name] for name in arrays]

    def is_kernel(self, loop: Loop) -> bool:
        """Whether it holds the innermost loops of a deep nest, and nothing that could end the call."""
        if len(self.expr.counters) < _KERNEL_DEPTH or self.context.accumulators or not self.context.in_threads:
            return False
        inner = outermost_loops(loop)
        return any(each.proven for each in inner) and all(map(is_innermost, inner))

    def pointers(self, loop: Loop) -> list[str]:
        """The arrays from outside the loop that it reaches through a pointer: arguments, and those on the heap."""
        owned = {name for sequence in every(Sequence, loop) for name in sequence.locals}
        outer = (self.containers[name] for name in sorted(mentioned(loop) - owned))
        arrays = (array for array in outer if array.shape and not array.values and array.storage != "stream")
        return [array.name for array in arrays if array.name in self.program.arguments or not stack_elements(array)]

    def accumulate(self, reductions: tuple[Reduction, ...]) -> tuple[list[str], list[str]]:
        """Declares an accumulator for each target. Returns their clauses, and the statements that merge them."""
        clauses, merges = [], []
        for reduction in reductions:
            self.features.add("reductions")
            by_target: dict[Ref, Accumulator] = {}
            for tasklet in reduction.tasklets:
                if tasklet.target not in by_target:
                    name = self.names.fresh(f"{reduction.container}_part")
                    part = accumulator(name, reduction.op, self.containers[reduction.container].dtype)
                    by_target[tasklet.target] = part
                    self.line(part.declaration())
                    clauses.append(part.clause())
                    merges.append(part.merge_into(self.destination(tasklet)))
            by_id = {tasklet.id: by_target[tasklet.target] for tasklet in reduction.tasklets}
            self.context = replace(self.context, accumulators=self.context.accumulators | by_id)
        return clauses, merges

    def vector_loop(self, loop: Loop, clauses: list[str]) -> None:
        self.line(" ".join(["#pragma omp simd", *clauses]))
        self.plain_loop(loop)

    def effort(self, loop: Loop) -> str:
        return self.expr.index(work(loop))

    def threaded_loop(self, loop: Loop, plan: LoopPlan, clauses: list[str]) -> None:
        self.features.add("threads")
        if plan.atomic:
            self.features.add("atomics")
        copies = {reduction: self.declare_copies(reduction, loop) for reduction in plan.copied}
        pays = " && ".join(f"{name}.ready" for name in copies.values()) or f"{self.effort(loop)} >= SDFG_PARALLEL_WORK"
        sharing = f"for{' simd' * plan.lanes}{' collapse(2)' * plan.collapse}"
        if plan.uneven:
            trips = self.expr.index(trip_count(loop.start, loop.stop, loop.step).expr())
            clauses = [*clauses, f"schedule(dynamic, sdfg::chunk({trips}))"]
        inner = only_inner_loop(loop)
        self.context = replace(
            self.context,
            in_threads=True,
            leave="",  # Ahead of the loop, whose iterations then each leave.
            lost_restrict=bool(plan.accumulated),
            collapsed=inner.id if inner and plan.collapse else None,
            atomic=frozenset(tasklet.id for reduction in plan.atomic for tasklet in reduction.tasklets),
        )
        per_thread = reusable_arrays(loop, self.program)
        if plan.accumulated:  # A reduction clause needs its parallel region in the same function.
            # Clang would pass shared pointers by address, and forget for the rest of the function what they point to.
            pointers = ", ".join(self.names[name] for name in self.pointers(loop))
            self.line(f"#pragma omp parallel if({pays})" + f" firstprivate({pointers})" * bool(pointers))
            region = self.braces()
        else:
            head, arguments = self.lambda_for(loop, stays_apart=True)
            region = self.braces(
                f"sdfg::share({pays}, {head}", closing=f"{''.join(f', {each}' for each in arguments)});"
            )
        with region:
            self.thread_prologue(per_thread, copies)
            self.line(" ".join([f"#pragma omp {sharing}", *clauses, "nowait"]))
            self.plain_loop(without_locals(loop, per_thread))
        for name in copies.values():
            self.line(f"{name}.merge();")

    def declare_copies(self, reduction: Reduction, loop: Loop) -> str:
        self.features.update(("memory", "reductions", "copies"))
        array, name = self.containers[reduction.container], self.names.fresh(f"{reduction.container}_copies")
        arguments = f"{self.names[array.name]}, {self.length(array)}, {self.effort(loop)}"
        self.line(f"sdfg::Copies<{operator_class(reduction.op, array.dtype)}> {name}({arguments});")
        return name

    def thread_prologue(self, arrays: tuple[str, ...], copies: dict[Reduction, str]) -> None:
        for name in arrays:
            self.allocate(self.containers[name])
        for reduction, name in copies.items():
            mine = self.names.fresh(f"{reduction.container}_mine")
            self.line(f"{c_type(self.containers[reduction.container].dtype)}* {mine} = {name}.mine();")
            by_id = {tasklet.id: mine for tasklet in reduction.tasklets}
            self.context = replace(self.context, copies=self.context.copies | by_id)
