"""Whether the iterations of a loop may run at the same time, and which reductions that takes."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass

from sdfgtool.analysis.accesses import Access
from sdfgtool.analysis.dependences import Dependences
from sdfgtool.analysis.simd.selections import Selection
from sdfgtool.ir.algebra import INTEGER_DIVISIONS, poly
from sdfgtool.ir.expr import Op, integer, operands_of, subexpressions
from sdfgtool.ir.nodes import Loop, Tasklet
from sdfgtool.ir.tree import early_exit


@dataclass(frozen=True)
class Reduction:
    """Tasklets that fold values into a container with `op`. Nothing else in the loop touches the same elements."""

    container: str
    op: str
    tasklets: tuple[Tasklet, ...]


@dataclass(frozen=True)
class Concurrency:
    """`obstacle` says why the iterations must keep their order. Without one, they share only `reductions`."""

    obstacle: str | None
    reductions: tuple[Reduction, ...] = ()


def concurrency(
    loop: Loop, dependences: Dependences, trust: bool = True, selections: Collection[Selection] = ()
) -> Concurrency:
    """The iterations may also share the targets of `selections`, if nothing else touches those."""
    if jump := early_exit(loop):
        return Concurrency(f"a {jump.kind} (id {jump.id}) can end it early")
    if selections and (obstacle := _disturbance(loop, selections, dependences)):
        return Concurrency(obstacle)
    selecting = {node.id for each in selections for node in each.tasklets}
    shared: dict[tuple[str, str], dict[int, Tasklet]] = {}
    for dependence in dependences.find(loop, trust=trust, sampled=not selections):
        if any(each.is_write and each.node.id in selecting for each in (dependence.first, dependence.second)):
            continue
        if not dependence.commutes:
            return Concurrency(str(dependence))
        tasklets = shared.setdefault((dependence.container, dependence.first.update or ""), {})
        for node in (dependence.first.node, dependence.second.node):
            assert isinstance(node, Tasklet)
            tasklets[node.id] = node
    reductions = tuple(Reduction(name, op, tuple(tasklets.values())) for (name, op), tasklets in shared.items())
    for reduction in reductions:
        if obstacle := _interference(loop, reduction, dependences) or _reads_on(loop, reduction, dependences):
            return Concurrency(obstacle)
    return Concurrency(None, reductions)


def _disturbance(loop: Loop, selections: Collection[Selection], dependences: Dependences) -> str | None:
    owners = {node.id: each.branch.id for each in selections for node in (each.branch, *each.tasklets)}

    def intrudes(first: Access, second: Access) -> bool:
        return first.is_write and first.node.id in owners and owners[first.node.id] != owners.get(second.node.id)

    found = dependences.find(loop, "*", intrudes, trust=False)
    return next((f"{each.container} is used while its best value is being sought: {each}" for each in found), None)


def _reads_on(loop: Loop, reduction: Reduction, dependences: Dependences) -> str | None:
    """`found = found or A[i] == 0` reads nothing after the first zero, but a thread or lane with its own flag would."""
    if reduction.op not in ("and", "or") or reduction.container in loop.reductions:
        return None
    for tasklet in reduction.tasklets:
        operands = operands_of(reduction.op, tasklet.value)
        later = [part for each in operands[operands.index(tasklet.target) + 1 :] for part in subexpressions(each)]
        reads = (each for each in dependences.accesses.by_loop[loop.id] if each.node is tasklet and each.ref in later)
        divisors = (part.args[1] for part in later if isinstance(part, Op) and part.op in INTEGER_DIVISIONS)
        if not all(map(_lies_inside, reads)) or not all(map(integer, divisors)):
            return f"once {reduction.container} is settled, it skips a load or a division that may fail"
    return None


def _lies_inside(access: Access) -> bool:
    """Whether it is in bounds in every iteration, whatever the conditions around it."""
    for index, extent in zip(access.index, access.shape, strict=True):
        for room in (poly(index), poly(extent) - index - 1 if extent else None):
            least = (access.over_loops(room, upper=False) or poly(-1)).constant
            if least is None or least < 0:
                return False
    return True


def _interference(loop: Loop, reduction: Reduction, dependences: Dependences) -> str | None:
    """Partial results are kept apart until the loop ends, so even the same iteration must not look at them."""
    members = {tasklet.id for tasklet in reduction.tasklets}

    def takes_part(access: Access) -> bool:
        return access.node.id in members and access.update is not None

    accesses = dependences.accesses.by_loop[loop.id]
    if all(takes_part(each) for each in accesses if each.ref.name == reduction.container):
        return None
    found = dependences.find(loop, "=", lambda first, second: takes_part(first) and not takes_part(second))
    return next((f"{reduction.container} is used while it is being reduced: {each}" for each in found), None)
