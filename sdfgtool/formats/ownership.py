"""Finds the sequence that owns each transient of a file whose own declarations are flat."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Collection
from dataclasses import replace
from functools import cache

from sdfgtool.analysis.liveness import Liveness
from sdfgtool.formats.repeated_sizes import without_repeats
from sdfgtool.ir.draft import Draft
from sdfgtool.ir.expr import ZERO, Ref, names
from sdfgtool.ir.layout import known_shape, whole
from sdfgtool.ir.nodes import Block, Container, Elementwise, Loop, Node, Sequence, Statement, Tasklet
from sdfgtool.ir.tree import children, escaping_jumps, expressions, map_bodies, mentioned, rewrite, written

Confines = Callable[[str, Sequence], bool]
Path = tuple[Sequence, ...]
_LOOKAHEAD = 64  # How many statements are searched for a first use, so that the time stays linear.


def place_locals(
    draft: Draft, body: Sequence, transients: Collection[str], confines: Confines, zeroed: Collection[str] = ()
) -> Sequence:
    """Makes each transient a local of the innermost sequence that holds all its uses and `confines` it.

    An array goes further in if its layout depends on something that changes there. The `zeroed` ones are cleared
    before their first use.
    """
    around, counters = _enclosing(body, draft)
    arrays = (name for name in transients if name in around)
    if sizes := {size for name in arrays for size in _set_while_used(around[name][-1], draft.containers[name], body)}:
        around, counters = _enclosing(body := without_repeats(body, sizes), draft)
    live = cache(lambda: Liveness(draft.finish(body)))
    owned: dict[int, list[str]] = defaultdict(list)

    def is_exposed(name: str, sequence: Sequence) -> bool:
        return not _starts_by_writing(around[name][-1], name) and name in live().before[sequence.id]

    for name in transients:
        if name in around and name not in counters:
            path = around[name]
            depth = len(path) - 1
            while depth and not confines(name, path[depth]):
                depth -= 1
            sizes = names(*draft.containers[name].layout_exprs)
            while (
                sizes
                and sizes & written(body)
                and depth + 1 < len(path)
                and _changes_where_used(path[depth], name, sizes)
            ):
                depth += 1
            # A scalar that is always written before it is read is private without being declared so.
            if draft.containers[name].shape or name in zeroed or (depth and is_exposed(name, path[depth])):
                owned[path[depth].id].append(name)

    def own(sequence: Sequence) -> Sequence:
        if not (held := owned.get(sequence.id)):
            return sequence
        statements: list[Statement] = []
        pending = {name for name in held if name in zeroed}
        for child in sequence.children:
            used = sorted(pending & mentioned(child)) if pending else []
            statements += [*(_clearing(name, draft) for name in used), child]
            pending.difference_update(used)
        return replace(sequence, children=tuple(statements), locals=() if sequence.id == body.id else tuple(held))

    return own(rewrite(body, lambda node: [own(node) if isinstance(node, Sequence) else map_bodies(node, own)]))


def _enclosing(body: Sequence, draft: Draft) -> tuple[dict[str, Path], set[str]]:
    """For each container, the sequences that lie around all its uses, outermost first; and the loop variables."""
    around: dict[str, Path] = {}
    counters: set[str] = set()

    def note(name: str, path: Path) -> None:
        known = around.setdefault(name, path)
        depth = min(len(known), len(path))
        while known[depth - 1] is not path[depth - 1]:
            depth -= 1
        around[name] = known[:depth]

    def visit(node: Node, path: Path) -> None:
        if isinstance(node, Loop):
            counters.add(node.var)
        for name in mentioned(node) if isinstance(node, Block) else names(*expressions(node)):
            note(name, path)
        inner = (*path, node) if isinstance(node, Sequence) else path
        for child in () if isinstance(node, Block) else children(node):
            visit(child, inner)

    visit(body, ())
    for name, path in list(around.items()):
        for size in names(*draft.containers[name].layout_exprs) if name in draft.containers else ():
            note(size, path)
    return around, counters


def _starts_by_writing(sequence: Sequence, name: str) -> bool:
    """Whether the first use of a scalar is sure to overwrite it. This spares most programs the full analysis."""
    for child in sequence.children[:_LOOKAHEAD]:
        if name in mentioned(child):
            if isinstance(child, Sequence):
                return not escaping_jumps(child) and _starts_by_writing(child, name)
            uses = (each for each in children(child)[:_LOOKAHEAD] if name in mentioned(each))
            first = next(uses, None)
            return isinstance(first, Tasklet) and first.target.name == name and name not in names(first.value)
    return False


def _set_while_used(sequence: Sequence, array: Container, body: Sequence) -> frozenset[str]:
    """Those of its sizes that are assigned between its first and its last use."""
    if not (sizes := array.layout_names & written(body)):
        return sizes
    uses = [at for at, child in enumerate(sequence.children) if array.name in mentioned(child)]
    return sizes & frozenset().union(*map(written, sequence.children[uses[0] : uses[-1] + 1] if uses else ()))


def _changes_where_used(sequence: Sequence, name: str, sizes: set[str]) -> bool:
    return any(name in mentioned(child) and sizes & written(child) for child in sequence.children)


def _clearing(name: str, draft: Draft) -> Statement:
    if not (shape := known_shape(draft.containers[name])):
        return draft.assignment(Ref(name), ZERO)
    return Block((Elementwise(Ref(name, whole(shape)), ZERO, id=draft.private_id()),), id=draft.private_id())
