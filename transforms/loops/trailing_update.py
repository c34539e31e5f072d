"""Finds the update of the trailing matrix in a step of an elimination, and proves that it can wait."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from sdfgtool.analysis.accesses import Access, Accesses, variable_of
from sdfgtool.analysis.delinearize import Index, common_indices
from sdfgtool.analysis.presburger import System
from sdfgtool.errors import Refused
from sdfgtool.ir.algebra import INTEGER_DIVISIONS, Poly, may_fail, poly, product
from sdfgtool.ir.devices import runs_on_gpu
from sdfgtool.ir.expr import ONE, Cast, Expr, Op, Ref, Slice, map_parts, names, parts, refs, substitute, without_ids
from sdfgtool.ir.layout import overlaps_itself
from sdfgtool.ir.nodes import Effect, Loop, Statement, Tasklet, While
from sdfgtool.ir.spelling import spell
from sdfgtool.ir.tree import describe, escaping_jumps, every, flatten, mentioned, owned_by, walk, written
from sdfgtool.transforms.loops.legality import require_copyable
from sdfgtool.transforms.loops.siblings import lone_tasklet
from sdfgtool.transforms.step import Context

_LAZY = ("select", "and", "or")


@dataclass(frozen=True)
class TrailingUpdate:
    """`operands` are the parts of the value that must be stored, each with the axis of the loop that it may vary with.

    `picks` has, by the ids of other statements, the positions on `picked_axis` at which they may use the matrix.
    """

    loops: tuple[Loop, Loop]
    tasklet: Tasklet
    operands: Mapping[Expr, int]
    picks: Mapping[int, list[Expr]]
    picked_axis: int

    def element(self, point: Sequence[Expr]) -> Ref:
        values = {loop.var: position for loop, position in zip(self.loops, point, strict=True)}
        element = without_ids(substitute(self.tasklet.target, values))
        assert isinstance(element, Ref)
        return element

    def value(self, replacements: Mapping[Expr, Ref]) -> Expr:
        def visit(expr: Expr) -> Expr:
            return replacements.get(expr) or map_parts(expr, visit)

        return without_ids(visit(self.tasklet.value))


def update_nests(loop: Loop) -> list[Loop]:
    """The loops in its body that have the form of a trailing update, with a range that shrinks."""
    nests = (child for child in flatten(loop.body).children if isinstance(child, Loop))
    return [nest for nest in nests if loop.kind == "for" and loop.var in names(nest.start) and _inner_update(nest)]


def _inner_update(outer: Loop) -> tuple[Loop, Tasklet] | None:
    for inner in (child for child in flatten(outer.body).children if isinstance(child, Loop)):
        body = flatten(inner.body).children
        tasklet = lone_tasklet(body[0]) if len(body) == 1 else None
        if tasklet and {outer.var, inner.var} <= names(tasklet.target) and tasklet.target in refs(tasklet.value):
            return inner, tasklet
    return None


def trailing_update(loop: Loop, statements: list[Statement], outer: Loop, context: Context) -> TrailingUpdate:
    """`statements` are those of the loop's body."""
    if outer.id not in (each.id for each in statements) or not (found := _inner_update(outer)):
        raise Refused(f"{describe(outer)} is no nest of two loops in its body that updates each element of a matrix")
    inner, tasklet = found
    _require_plain(loop, outer, tasklet.target, context)
    for each in (outer, inner):
        _require_shrinking(each, loop)
    if names(*tasklet.target.index) & written(loop) != {outer.var, inner.var}:
        raise Refused(f"more than the variables of its two loops changes in {spell(tasklet.target)}")
    accesses = context.literal_dependences.accesses
    indices = common_indices(
        [each for each in accesses.by_loop[loop.id] if each.ref.name == tasklet.target.name], accesses
    )
    own = [each for each in indices if each.node.id == tasklet.id and each.ref == tasklet.target]
    dimensions = [_dimension(each, own[0], indices[own[0]]) for each in (outer, inner)]
    update = TrailingUpdate((outer, inner), tasklet, {}, {}, 0)
    update = replace(update, operands=dict(_operands(tasklet.value, update, loop, context)))
    meddling = [
        each
        for each, index in indices.items()
        if each not in own and _may_be_delayed(each, [index[at] for at in dimensions], loop, update, accesses)
    ]
    owners = {node.id: statement for statement in statements for node in walk(statement)}
    for axis, dimension in enumerate(dimensions):
        picks: dict[int, list[Expr]] = {}
        for access in meddling:
            statement, line = owners[access.node.id], _subscript(access, indices[access], dimension, update, axis)
            if statement.id == outer.id or line is None or not _is_known_before(line, statement):
                break
            picks[statement.id] = list(dict.fromkeys((*picks.get(statement.id, ()), without_ids(line))))
        else:
            return replace(update, picks=picks, picked_axis=axis)
    raise Refused(f"{describe(access.node)} may use {spell(access.ref)} while its updates are pending")


def _require_plain(loop: Loop, outer: Loop, target: Ref, context: Context) -> None:
    array = context.program.containers[target.name]
    if loop.kind != "for" or loop.step != ONE or may_fail(loop.start):
        raise Refused("it is a map, its step is not 1, or its start is read from an array")
    jumps = escaping_jumps(loop.body)
    nested = (jump for each in walk(loop.body) if isinstance(each, Loop | While) for jump in escaping_jumps(each))
    skipping = (jump for jump in jumps if jump.kind == "continue" or jump.kind != jumps[0].kind)
    for jump in (*skipping, *(jump for jump in nested if jump in jumps), *escaping_jumps(outer.body)):
        raise Refused(f"a {jump.kind} (id {jump.id}) can skip the update")
    if any(map(runs_on_gpu, every(Loop, loop))) or array.storage.startswith("gpu"):
        raise Refused(f"it runs on the GPU, or {array.name} lies there")
    if any(array.name in mentioned(effect) for effect in every(Effect, loop)):
        raise Refused(f"foreign code or a stream uses {array.name}")
    accesses = context.literal_dependences.accesses.by_loop[loop.id]
    if overlaps_itself(array) or any(each.ref.view for each in accesses if each.ref.name == array.name):
        raise Refused(f"{array.name} is seen through a view, or its elements overlap")
    if array.name in owned_by(loop) or names(*array.layout_exprs) & written(loop):
        raise Refused(f"{array.name} does not outlive a step")
    require_copyable(outer)


def _require_shrinking(axis: Loop, loop: Loop) -> None:
    slope, rest = poly(axis.start).linear_in(loop.var) or (-1, poly(0))
    ends = rest.expr(), axis.stop
    if axis.step != ONE or slope not in (0, 1) or names(*ends) & written(loop) or any(map(may_fail, ends)):
        raise Refused(
            f"{describe(axis)} does not count up to a fixed end, from a start that is fixed or follows {loop.var}"
        )


def _dimension(axis: Loop, target: Access, index: Index) -> int:
    counter = target.counter_of(axis.id)
    moving = [at for at, position in enumerate(index) if counter.name in names(position.expr())]
    if len(moving) != 1 or index[moving[0]] != poly(counter):
        raise Refused(f"{axis.var} is not one of the subscripts of {spell(target.ref)}")
    return moving[0]


def _subscript(access: Access, index: Index, dimension: int, update: TrailingUpdate, axis: int) -> Expr | None:
    """As the program would spell it. In a flat array, that of a row is what the row's length is multiplied by."""
    if len(access.ref.index) > 1:
        return access.ref.index[dimension]
    var, flat = update.loops[axis].var, update.tasklet.target.index[0]
    lengths = [Counter(term) - Counter([Ref(var)]) for term in poly(flat).terms if Ref(var) in term]
    if (len(index), dimension, len(lengths)) != (2, 0, 1) or access.ref.slices:
        return None
    terms, length = poly(access.ref.index[0]).terms, lengths[0]
    row = Poly({tuple((Counter(term) - length).elements()): terms[term] for term in terms if length <= Counter(term)})
    size = product(length.elements())
    atoms = {variable_of(frame.atom): Ref(frame.atom) for frame in access.scope.frames}
    column = substitute((poly(access.ref.index[0]) - row * size).expr(), atoms)
    return (
        row.expr()
        if poly(column) == index[1] and poly(flat) == size * Ref(var) + Ref(update.loops[1 - axis].var)
        else None
    )


def _operands(expr: Expr, update: TrailingUpdate, loop: Loop, context: Context) -> list[tuple[Expr, int]]:
    """The largest parts that hold still in one of the two loops."""
    if expr == update.tasklet.target or (names(expr).isdisjoint(written(loop)) and not may_fail(expr)):
        return []
    for axis in (0, 1):
        if _holds_still(expr, update.loops[1 - axis], update.tasklet, context):
            return [(expr, axis)]
    if not isinstance(expr, Op | Cast) or (isinstance(expr, Op) and expr.op in (*_LAZY, *INTEGER_DIVISIONS)):
        raise Refused(f"{spell(expr)} changes in both loops of the update")
    return [each for part in parts(expr) for each in _operands(part, update, loop, context)]


def _holds_still(expr: Expr, loop: Loop, tasklet: Tasklet, context: Context) -> bool:
    """It may vary with a loop inside this one."""
    containers = context.program.containers
    innermost = {each.var for each in every(Loop, loop.body) if tasklet in every(Tasklet, each)}
    changing = (written(loop) | owned_by(loop)) - innermost
    used = names(expr) | names(*(size for name in names(expr) for size in containers[name].layout_exprs))
    if any(not containers[name].shape or name in owned_by(loop) for name in used & changing):
        return False

    def overwrites(write: Access, read: Access) -> bool:
        return read.node.id == tasklet.id and not read.is_write and read.ref in refs(expr)

    return next(context.literal_dependences.find(loop, "*", overwrites, trust=False), None) is None


def _may_be_delayed(access: Access, point: list[Poly], loop: Loop, update: TrailingUpdate, accesses: Accesses) -> bool:
    """The delayed part lies within what the next step updates."""
    system, step = System(accesses).within(access.scope), access.counter_of(loop.id)
    for axis, position in zip(update.loops, point, strict=True):
        frame = accesses.frames[axis.id]
        following = substitute(frame.start, {step.name: (poly(step) + 1).expr()})
        system.require(f"{system.term(following)} <= {system.term(position)} < {system.term(frame.stop)}")
    return system.solvable()


def _is_known_before(line: Expr, statement: Statement) -> bool:
    is_plain = not may_fail(line) and not isinstance(line, Slice) and not names(line) & owned_by(statement)
    return is_plain and names(line).isdisjoint(written(statement))
