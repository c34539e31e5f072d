"""The places in a loop's body where an operator acts on the loop's variable plus something that holds still."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace

from sdfgtool.errors import Refused
from sdfgtool.ir.algebra import Poly, direction, poly
from sdfgtool.ir.devices import runs_on_gpu
from sdfgtool.ir.draft import Draft
from sdfgtool.ir.expr import ONE, TRUE, Cast, Expr, Op, Ref, conditional_parts, map_parts, names, op
from sdfgtool.ir.intervals import Intervals
from sdfgtool.ir.nodes import Block, If, Loop, Program, Sequence, Statement, Tasklet, While
from sdfgtool.ir.rewriting import clone, renamed, widened
from sdfgtool.ir.tree import (
    early_exit,
    escaping_jumps,
    expressions,
    map_bodies,
    map_own_expressions,
    mentioned,
    owned_by,
    path_to,
    with_children,
    with_operations,
    written,
)
from sdfgtool.ir.typecheck import converted, type_of
from sdfgtool.transforms.loops.legality import require_all_iterations, require_copyable


@dataclass(frozen=True)
class Site:
    """`loops` are those around it within the body. It `is_certain` if each of their iterations evaluates it."""

    intervals: Intervals
    loops: tuple[Loop, ...] = ()
    is_index: bool = False
    is_certain: bool = True

    def is_exact(self, expr: Expr) -> bool:
        """Whether its arithmetic is that of the integers."""
        return self.is_index or self.intervals.is_exact(expr)

    def in_place_of(self, old: Expr, new: Poly) -> Expr:
        containers = self.intervals.containers
        if self.is_index:
            return new.expr()
        return converted(widened(new.expr(), containers), type_of(old, containers), containers)


def intervals_around(loop: Loop, program: Program) -> Intervals:
    intervals = Intervals.at_start(program)
    for outer in path_to(program.body, loop.id)[:-1]:
        intervals = intervals.inside(outer) if isinstance(outer, Loop) else intervals
    return intervals


def map_sites(loop: Loop, around: Intervals, change: Callable[[Op, Site], Expr]) -> Sequence:
    """The loop's body, with each operator on integers that depends on its variable changed, from the inside out."""

    def expression(expr: Expr, site: Site) -> Expr:
        if loop.var not in names(expr):
            return expr
        inner = replace(site, is_index=isinstance(expr, Ref)) if isinstance(expr, Ref | Cast) else site
        places = (inner if when == TRUE else replace(inner, is_certain=False) for _, when in conditional_parts(expr))
        if (new := map_parts(expr, lambda part: expression(part, next(places)))) is not expr:
            expr, site = new, replace(site, is_certain=False)  # It may now load what the loop never did.
        if isinstance(expr, Op) and all(type_of(arg, around.containers).is_integer for arg in expr.args):
            return change(expr, site)
        return expr

    def statement(node: Statement, site: Site) -> Statement:
        if loop.var not in mentioned(node):
            return node
        if isinstance(node, Sequence):
            return sequence(node, site)
        if isinstance(node, Block):
            return with_operations(
                node,
                (
                    map_own_expressions(each, lambda expr: expression(expr, site)) if type(each) is Tasklet else each
                    for each in node.operations
                ),
            )
        if isinstance(node, Loop):
            is_certain = site.is_certain and not early_exit(node)
            inside = Site(site.intervals.inside(node), (*site.loops, node), is_certain=is_certain)
            return map_bodies(node, lambda body: sequence(body, inside))
        if isinstance(node, If | While):
            doubtful = replace(site, is_certain=False)
            node = map_own_expressions(node, lambda expr: expression(expr, doubtful))
            return map_bodies(node, lambda body: sequence(body, doubtful))
        return node

    def sequence(body: Sequence, site: Site) -> Sequence:
        statements = []
        for child in body.children:
            statements.append(statement(child, site))
            site = replace(site, is_certain=False) if escaping_jumps(child) else site
        return with_children(body, statements)

    return sequence(loop.body, Site(around.inside(loop)))


def shift_in(value: Poly, loop: Loop, site: Site) -> tuple[int, Poly] | None:
    """The slope, 1 or -1, and the rest, which may vary only with the site's own loops."""
    slope, rest = value.linear_in(loop.var) or (0, value)
    return (slope, rest) if abs(slope) == 1 and holds_still(rest.expr(), loop, site, site.loops) else None


def holds_still(expr: Expr, loop: Loop, site: Site, but_for: tuple[Loop, ...] = ()) -> bool:
    containers = site.intervals.containers
    used = names(expr) | names(*(size for name in names(expr) for size in containers[name].layout_exprs))
    return (used - {each.var for each in but_for}).isdisjoint(written(loop) | owned_by(loop))


def has_fixed_ranges(loop: Loop, site: Site) -> bool:
    """Whether the site's own loops can be run ahead of the loop."""
    return all(
        holds_still(expr, loop, site, site.loops[:depth])
        for depth, inner in enumerate(site.loops)
        for expr in expressions(inner)
    )


def ahead(statement: Statement, loop: Loop, site: Site, draft: Draft) -> Statement:
    """Runs the statement only where the site is reached, and for each value of the counters that it uses."""
    for each in reversed((loop, *site.loops)):
        body = draft.sequence([statement])
        if each.var in mentioned(statement):
            var = draft.declare(draft.numbered_name(each.var), draft.containers[each.var].dtype)
            body = renamed(body, each.var, var, draft)
            statement = Loop(var, each.start, each.stop, body, each.step, id=draft.private_id())
        else:
            runs = op("lt" if direction(each.step) > 0 else "gt", each.start, each.stop)
            statement = If((widened(runs, draft.containers),), (body,), id=draft.private_id())
    return statement


def require_splittable(loop: Loop, program: Program) -> None:
    if loop.step != ONE and poly(loop.step).constant != -1:
        raise Refused("its step is not 1 or -1")
    if any(isinstance(each, Loop) and runs_on_gpu(each) for each in path_to(program.body, loop.id)):
        raise Refused("it runs on the GPU")
    require_all_iterations(loop)
    require_copyable(loop)


def ends_of(loop: Loop) -> tuple[Poly, Poly]:
    """The lowest value of its variable, and one beyond the highest."""
    start, stop = poly(loop.start), poly(loop.stop)
    return (start, stop) if direction(loop.step) > 0 else (stop + 1, start + 1)


def over(loop: Loop, low: Poly | Expr, end: Poly | Expr) -> Loop:
    """The loop for these values, in its own direction."""
    start, stop = (poly(low), poly(end)) if direction(loop.step) > 0 else (poly(end) - 1, poly(low) - 1)
    return replace(loop, start=start.expr(), stop=stop.expr())


def copy_of(loop: Loop, draft: Draft) -> Loop:
    var = draft.declare(draft.numbered_name(loop.var), draft.containers[loop.var].dtype)
    loop_id, body_id = draft.loop_ids()
    return replace(loop, id=loop_id, var=var, body=renamed(clone(loop.body, body_id, draft), loop.var, var, draft))
