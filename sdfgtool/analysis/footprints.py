"""The regions that plain loop nests run through, read off their subscripts without a solver."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Set
from dataclasses import replace

from sdfgtool.ir.algebra import Poly, poly, product
from sdfgtool.ir.expr import ONE, ZERO, Expr, Ref, Slice, View, names, parts, refs
from sdfgtool.ir.layout import address, region_shape, region_strides, whole
from sdfgtool.ir.nodes import Block, Container, Loop, Node, Operation, Sequence, Statement, Tasklet
from sdfgtool.ir.tree import accumulates, escaping_jumps, expressions, flatten, mentioned, walk, written
from sdfgtool.ir.typecheck import Containers

Nest = tuple[Loop, ...]


def only_tasklet(statement: Statement | Operation) -> tuple[Nest, Tasklet] | None:
    """The loops of a perfect nest around a single tasklet, and that one."""
    loops: list[Loop] = []
    while isinstance(statement, Loop):
        loops.append(statement)
        body = flatten(statement.body)
        if len(body.children) != 1 or body.locals:
            return None
        statement = body.children[0]
    match statement:
        case Block((Tasklet() as tasklet,)) if loops:
            return tuple(loops), tasklet
    return None


def swept_region(ref: Ref, loops: Nest, container: Container) -> Ref | None:
    """The elements that `ref` names while the loops run, as a region with one slice for each loop, in their order."""
    counters = [loop.var for loop in loops]
    if any(loop.step != ONE or names(loop.start, loop.stop).intersection(counters) for loop in loops):
        return None
    if ref.view and names(replace(ref, index=())).intersection(counters):
        return None
    varying = [at for at, index in enumerate(ref.index) if names(index).intersection(counters)]
    if len(varying) == len(loops):
        slices = {at: _slice(ref.index[at], loop, counters) for at, loop in zip(varying, loops, strict=True)}
        if all(slices.values()):
            return replace(ref, index=tuple(slices.get(at) or index for at, index in enumerate(ref.index)))
    return _flat_region(ref, loops, container) if len(ref.index) == 1 else None


def _slice(index: Expr, loop: Loop, counters: list[str]) -> Slice | None:
    if index == Ref(loop.var):
        return Slice(loop.start, loop.stop, ONE)
    factor, rest = poly(index).linear_in(loop.var) or (0, poly(0))
    if not factor or names(rest.expr()).intersection(counters):
        return None
    start, stop = ((poly(end) * factor + rest).expr() for end in (loop.start, loop.stop))
    return Slice(start, stop, poly(factor).expr())


def _flat_region(ref: Ref, loops: Nest, container: Container) -> Ref | None:
    """For an index such as `i * M + j`: a view with the factor of each loop's variable as its stride."""
    offset, strides = address(ref, container), []
    for loop in loops:
        counter = Ref(loop.var)
        terms = {atoms: factor for atoms, factor in offset.terms.items() if atoms.count(counter) == 1}
        stride = Poly({tuple(atom for atom in atoms if atom != counter): factor for atoms, factor in terms.items()})
        offset = offset - Poly(terms) + stride * loop.start
        strides.append(stride.expr())
    shape = tuple((poly(loop.stop) - loop.start).expr() for loop in loops)
    if ZERO in strides or names(offset.expr(), *strides).intersection(loop.var for loop in loops):
        return None
    return replace(ref, index=whole(shape), view=View(offset.expr(), shape, tuple(strides)))


def is_contiguous(shape: tuple[Expr | None, ...], strides: tuple[Expr, ...]) -> bool:
    """Whether the elements lie one after the other, in row-major order."""
    needed = poly(1)
    for extent, stride in zip(reversed(shape), reversed(strides), strict=True):
        if extent is None or (poly(extent).constant != 1 and poly(stride) != needed):
            return False
        needed *= extent
    return True


def is_whole(region: Ref, containers: Containers) -> bool:
    """Whether the region is all of its array, in the array's own order."""
    array = containers[region.name]
    if region.view is None:
        return all(map(_spans, region.index, array.shape))
    shape = region_shape(region)
    return (
        is_contiguous(array.shape, array.strides)
        and is_contiguous(shape, region_strides(region, array))
        and not address(region, array).terms
        and product(shape) == product(extent or ONE for extent in array.shape)
        # Two negative extents make an empty region, although their product is positive.
        and sum(not _is_size(extent, containers) for extent in shape) <= 1
    )


def _spans(index: Expr, extent: Expr | None) -> bool:
    if extent is None:
        return False
    if not isinstance(index, Slice):
        return poly(extent).constant == 1 and not poly(index).terms
    return index.step == ONE and not poly(index.start).terms and poly(index.stop) == poly(extent)


def _is_size(extent: Expr, containers: Containers) -> bool:
    return all(
        factor > 0 and all(isinstance(atom, Ref) and containers[atom.name].is_extent for atom in atoms)
        for atoms, factor in poly(extent).terms.items()
    )


def overwritten(node: Statement | Operation, containers: Containers) -> set[str]:
    """The containers of which an operation or a loop surely writes every element, and reads none before that."""
    if isinstance(node, Operation):
        return {node.target.name} if _ignores_old_value(node) and is_whole(node.target, containers) else set()
    if not isinstance(node, Loop):
        return set()
    changed = written(node)
    return {
        target.name
        for loops, target in _first_writes(node, (), changed)
        if _sweeps_all(target, loops, changed, containers)
    }


def _sweeps_all(target: Ref, loops: Nest, changed: Set[str], containers: Containers) -> bool:
    array = containers[target.name]
    if None in array.shape or len(loops) < sum(extent != ONE for extent in array.shape if not target.view):
        return False
    if not target.view and [(Ref(loop.var), loop.stop, loop.step) for loop in loops] == [
        (index, extent, ONE) for index, extent in zip(target.index, array.shape, strict=True)
    ]:  # The usual case needs no algebra.
        return changed.isdisjoint(names(*(loop.stop for loop in loops)))
    region = swept_region(target, loops, array)
    return region is not None and changed.isdisjoint(names(*parts(region))) and is_whole(region, containers)


def _ignores_old_value(operation: Operation) -> bool:
    read = names(*parts(operation.target), *expressions(operation)[1:])
    return not accumulates(operation) and operation.target.name not in read


def _first_writes(loop: Loop, outer: Nest, arrays: Set[str]) -> Iterator[tuple[Nest, Ref]]:
    """The elements that each iteration of a nest writes first, and that are all it touches of their arrays."""
    if loop.start != ZERO or escaping_jumps(loop.body):  # Other starts are rare, and ruling them out saves time.
        return
    loops = (*outer, loop)
    if len(loop.body.children) == 1 and isinstance(inner := loop.body.children[0], Loop):
        yield from _first_writes(inner, loops, arrays - names(inner.stop, inner.step))
        return
    items = list(operations_and_statements(flatten(loop.body)))
    users: dict[str, list[Statement | Operation]] = defaultdict(list)
    for item in items:
        for name in mentioned(item) & arrays:
            users[name].append(item)
    for item in items:
        if isinstance(item, Loop):
            if alone := {name for name in written(item) & arrays if len(users[name]) == 1}:
                yield from _first_writes(item, loops, alone - names(*expressions(item)))
        elif isinstance(item, Tasklet) and (target := item.target).index and target.name in arrays:
            first, *later = users[target.name]
            others = (ref for each in later for ref in references(each, target.name))
            if first is item and _ignores_old_value(item) and all(ref == target for ref in others):
                yield loops, target


def operations_and_statements(sequence: Sequence) -> Iterator[Statement | Operation]:
    """Its children, with the operations of each block in the block's place."""
    for child in sequence.children:
        yield from child.operations if isinstance(child, Block) else [child]


def references(root: Node, name: str) -> Iterator[Ref]:
    return (ref for node in walk(root) for expr in expressions(node) for ref in refs(expr) if ref.name == name)
