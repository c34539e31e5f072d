from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace

from sdfgtool.errors import Refused
from sdfgtool.ir.algebra import maximum, may_fail, poly
from sdfgtool.ir.draft import Draft
from sdfgtool.ir.expr import Expr, Ref, map_parts, names
from sdfgtool.ir.layout import dense_strides, fastest_first, known_shape
from sdfgtool.ir.nodes import Container, Loop, Node, Program, Sequence, Statement, While
from sdfgtool.ir.tree import children, flatten, map_expressions, mentioned, rewrite, written
from sdfgtool.transforms.graph.structure import with_sequence
from sdfgtool.transforms.step import Context, Outcome, Step
from sdfgtool.transforms.storage.transients import free_array
from sdfgtool.transforms.storage.wrapping import is_near


@dataclass(frozen=True)
class ShareMemory(Step):
    """Has the transients of a loop's body take turns in one array, where one is last used before another is first.

    They must have one type and rank, and about the same sizes. Outside loops, allocation does this by itself.
    """

    def apply(self, context: Context) -> Outcome:
        draft, root = Draft(context.program), context.program.body
        for body_id in [each.id for each in _loop_bodies(root)]:
            body = flatten(next(each for each in _loop_bodies(root) if each.id == body_id))
            if hosts := _assign_hosts(body, draft):
                root = with_sequence(root, _moved(body, hosts))
        if root is context.program.body:
            raise Refused("no two transients of a loop's body are alike, and used one after the other")
        return Outcome(Context(draft.finish(root)))


def _loop_bodies(node: Node) -> Iterator[Sequence]:
    """Those that own several transients."""
    if isinstance(node, Loop | While) and len(flatten(node.body).locals) > 1:
        yield node.body
    for child in children(node):
        yield from _loop_bodies(child)


def _assign_hosts(body: Sequence, draft: Draft) -> dict[str, str]:
    """For each transient that moves in with an earlier one, the name of that, which grows as needed."""
    containers, lifetimes = draft.containers, dict[str, tuple[int, int]]()
    movable = {name for name in body.locals if _is_movable(containers[name], body, draft.base)}
    for at, statement in enumerate(body.children):
        for name in sorted(mentioned(statement) & movable):
            lifetimes[name] = lifetimes.get(name, (at,))[0], at
    hosts, busy_until = {}, dict[str, int]()
    for name, (first, last) in lifetimes.items():
        free = sorted((each for each, end in busy_until.items() if end < first), key=lambda each: -busy_until[each])
        host = next((each for each in free if _are_alike(containers[each], containers[name])), name)
        busy_until[host] = last
        if host != name:
            shapes = known_shape(containers[host]) or (), known_shape(containers.pop(name)) or ()
            shape = tuple(map(maximum, *shapes))
            containers[host] = replace(
                containers[host], shape=shape, strides=dense_strides(shape, fastest_first(containers[host]))
            )
            hosts[name] = host
    return hosts


def _is_movable(array: Container, body: Sequence, program: Program) -> bool:
    if not array.shape or names(*array.layout_exprs) & written(body) or any(map(may_fail, array.layout_exprs)):
        return False
    try:
        free_array(array.name, replace(program, body=body))
    except Refused:
        return False
    return True


def _are_alike(host: Container, guest: Container) -> bool:
    if (host.dtype, host.storage, fastest_first(host)) != (guest.dtype, guest.storage, fastest_first(guest)):
        return False
    pairs = zip(known_shape(host) or (), known_shape(guest) or (), strict=True)
    return all(is_near(poly(one) - other) if names(one) else one == other for one, other in pairs)


def _moved(body: Sequence, hosts: dict[str, str]) -> Sequence:
    def redirect(expr: Expr) -> Expr:
        expr = map_parts(expr, redirect)
        return replace(expr, name=hosts[expr.name]) if isinstance(expr, Ref) and expr.name in hosts else expr

    def own(node: Statement) -> list[Statement]:
        if isinstance(node, Loop) and not hosts.keys().isdisjoint(node.reductions):
            node = replace(node, reductions=tuple(hosts.get(name, name) for name in node.reductions))
        return [node]

    body = rewrite(map_expressions(body, redirect), own)
    return replace(body, locals=tuple(name for name in body.locals if name not in hosts))
