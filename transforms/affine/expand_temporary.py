from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Annotated, Self

from sdfgtool.analysis.coverage import is_covered
from sdfgtool.analysis.delinearize import common_indices
from sdfgtool.analysis.extremes import bound_over, value_range
from sdfgtool.errors import Refused, suggestion
from sdfgtool.ir.algebra import Poly, floor_div, maximum, may_fail, poly
from sdfgtool.ir.devices import runs_on_gpu
from sdfgtool.ir.draft import Draft
from sdfgtool.ir.expr import Expr, Ref, map_parts, names
from sdfgtool.ir.layout import known_shape, row_major
from sdfgtool.ir.nodes import Container, Effect, Loop, Node, Operation, Sequence, Statement
from sdfgtool.ir.spelling import spell
from sdfgtool.ir.tree import (
    accumulates,
    children,
    describe,
    every,
    expressions,
    flatten,
    is_innermost,
    map_bodies,
    map_expressions,
    mentioned,
    path_to,
    rewrite,
    splice,
    touched,
    walk,
    written,
)
from sdfgtool.transforms.affine.temporaries import require_size_before, without_unused_locals
from sdfgtool.transforms.fusion.edits import disowned
from sdfgtool.transforms.fusion.excerpt import Place
from sdfgtool.transforms.loops.legality import require_all_iterations
from sdfgtool.transforms.step import Context, Outcome, Step


@dataclass(frozen=True)
class ExpandTemporary(Step):
    """Gives each iteration of a loop its own element or row of a temporary, so that the loop can be split or moved.

    No iteration may read a value from before it started, and nothing after the loop the last one. The new array has
    the old name and a number.
    """

    loop: Loop
    container: Annotated[str, "a scalar or a transient array"]

    RESULTS = {"loop": "the loop itself"}

    def apply(self, context: Context) -> Outcome:
        loop, name, draft = self.loop, self.container, Draft(context.program)
        if name not in written(loop.body):
            raise Refused(f"it does not write {name}{suggestion(name, written(loop.body))}")
        path = path_to(context.program.body, loop.id)
        require_all_iterations(loop)
        _require_movable(name, loop, context)
        old = _at_its_largest(draft.containers[name], loop)
        _require_own_values(old, path, loop, context)
        first, last = _widest_range(loop, path)
        stride = abs(poly(loop.step).constant or 1)
        shape = (maximum(floor_div(last - first, stride) + 1, 0), *(known_shape(old) or ()))
        new = draft.numbered_name(f"{name}_")
        draft.containers[new] = Container(new, old.dtype, shape, row_major(shape))
        row = floor_div(poly(Ref(loop.var)) - first, stride).expr()

        def expanded(expr: Expr) -> Expr:
            expr = map_parts(expr, expanded)
            if not isinstance(expr, Ref) or expr.name != name:
                return expr
            if expr.view:
                raise Refused(f"{spell(expr)} sees {name} through a view")
            return replace(expr, name=new, index=(row, *expr.index))

        def with_reductions(node: Statement) -> list[Statement]:
            if not isinstance(node, Loop) or name not in node.reductions:
                return [node]
            return [replace(node, reductions=tuple(new if each == name else each for each in node.reductions))]

        body = rewrite(map_expressions(disowned(loop.body, {name}), expanded), with_reductions)
        whole = replace(draft.sequence([map_bodies(loop, lambda _: body)]), locals=(new,))
        return Outcome(Context(draft.finish(splice(context.program.body, loop.id, [whole]))), {"loop": loop.id})

    @classmethod
    def candidates(cls, context: Context) -> Iterable[Self]:
        """What keeps a loop's body from being split."""
        return [
            cls(loop, name)
            for loop in every(Loop, context.program.body)
            if not is_innermost(loop)
            for name in handed_between_parts(loop, context)
        ]


def handed_between_parts(loop: Loop, context: Context) -> list[str]:
    """The temporaries that an inner loop shares with other parts of the body."""
    parts, program = flatten(loop.body).children, context.program
    inner = {name for part in parts if isinstance(part, Loop) for name in mentioned(part)}
    shared = (name for name in inner & written(loop.body) if sum(name in mentioned(part) for part in parts) > 1)
    counters = {each.var for each in every(Loop, loop)}
    return sorted(name for name in shared if name not in program.arguments and name not in counters)


def _require_movable(name: str, loop: Loop, context: Context) -> None:
    """Refuses unless one array outside the loop can stand for it."""
    containers, inside = context.program.containers, list(walk(loop.body))
    if any(map(runs_on_gpu, every(Loop, loop))) or containers[name].storage.startswith("gpu"):
        raise Refused(f"the loop or {name} is on the GPU")
    if any(isinstance(node, Effect) and name in mentioned(node) for node in inside):
        raise Refused(f"foreign code or a stream uses {name}")
    if any(name in names(*containers[each].layout_exprs) for each in mentioned(loop)) or any(
        isinstance(node, Loop) and (node.var == name or name in names(*expressions(node))) for node in inside
    ):
        raise Refused(f"{name} is a loop's variable, or part of a range or a layout")
    for inner in every(Loop, loop.body):
        if inner.kind != "for" and (name in context.liveness.private_to(inner) or _owns(inner, name)):
            raise Refused(f"the parallel iterations of {describe(inner)} would share {name}; expand it there first")


def _owns(loop: Loop, name: str) -> bool:
    return any(name in scope.locals for scope in every(Sequence, loop))


def _at_its_largest(array: Container, loop: Loop) -> Container:
    """For an array of the loop's own whose extents follow the loop's variable, as the rows of a triangle do."""
    if not _owns(loop, array.name) or loop.var not in names(*array.layout_exprs) or not (shape := known_shape(array)):
        return array
    largest = [bound_over(poly(extent), [loop], upper=True) for extent in shape]
    widest = tuple(maximum(each, 0) for each in largest if each is not None)
    return replace(array, shape=widest, strides=row_major(widest)) if len(widest) == len(shape) else array


def _require_own_values(container: Container, path: list[Node], loop: Loop, context: Context) -> None:
    name, containers = container.name, context.program.containers
    if not container.shape:
        if name not in context.liveness.private_to(loop):
            raise Refused(f"{name} carries a value into or out of an iteration")
        return
    if name in context.program.arguments or container.persistent:
        raise Refused(f"{name} outlives the call")
    require_size_before(loop, container)
    if _owns(loop, name):
        return
    if reader := _reader_outside(name, context.program.body, loop):
        raise Refused(f"{describe(reader)} reads {name} outside it")
    place = Place.at(path[:-1], touched(loop, containers))
    alone = place.excerpt([without_unused_locals(loop, containers)], Draft(context.program))
    accesses = alone.literal_dependences.accesses
    indices = common_indices([each for each in accesses.by_loop[loop.id] if each.ref.name == name], accesses)
    for read in (each for each in indices if not each.is_write):
        if not is_covered(read, indices, accesses, len(place.around) + 1):
            raise Refused(f"{describe(read.node)} reads {spell(read.ref)}, which its iteration may not have written")


def _reader_outside(name: str, node: Node, loop: Loop) -> Node | None:
    if node.id == loop.id:
        return node if name in names(*expressions(node)) else None
    only_stores = isinstance(node, Operation) and not accumulates(node)
    own = expressions(node)
    if name in (names(*own[1:], *(own[0].index if isinstance(own[0], Ref) else ())) if only_stores else names(*own)):
        return node
    found = (_reader_outside(name, child, loop) for child in children(node) if name in mentioned(child))
    return next(filter(None, found), None)


def _widest_range(loop: Loop, path: list[Node]) -> tuple[Poly, Poly]:
    """Over all iterations of the loops around it where that is known, so that the array's size holds still."""
    first, last = value_range(loop.start, loop.stop, loop.step)
    if not poly(loop.step).constant or any(map(may_fail, expressions(loop))):
        raise Refused("its step is not a constant, or its range is read from an array")
    for outer in reversed([node for node in path[:-1] if isinstance(node, Loop)]):
        low, high = bound_over(first, [outer], upper=False), bound_over(last, [outer], upper=True)
        if low is None or high is None or any(may_fail(end.expr()) for end in (low, high)):
            break
        if names(low.expr(), high.expr()) & written(outer):
            break
        first, last = low, high
    return first, last
