"""Makes functions of what threads run, of the work of a tile, and of the pieces of a long program.

A compiler allocates a tile's registers far better in a function of its own, and its time grows much faster than the
length of a function.
"""

from __future__ import annotations

from bisect import bisect_left
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import accumulate, groupby
from zlib import crc32

from sdfgtool.analysis.liveness import Liveness
from sdfgtool.backends.lowering.functions import as_call
from sdfgtool.backends.lowering.storage import is_constant
from sdfgtool.ir.expr import names
from sdfgtool.ir.lowered import Call, Lanes, Lowered, Lowering, Team
from sdfgtool.ir.nodes import Loop, Node, Sequence, Statement, While
from sdfgtool.ir.tree import (
    children,
    escaping_jumps,
    every,
    is_innermost,
    map_bodies,
    mentioned,
    outermost_loops,
    with_children,
    written,
)

_LOOP_WEIGHT = 10  # Any other node weighs 1.
_PIECE_WEIGHT = 200  # So much work that the call costs nothing beside it.
_LONGEST_WHOLE = 3 * _PIECE_WEIGHT
_KERNEL_DEPTH = 3
_MOST_REPEATED_VALUES = 64  # A small constant is declared in each function, so that the compiler sees its values.


def outline(program: Lowered) -> Lowered:
    outliner = _Outliner(program)
    return outliner.draft.finish(outliner.sequence(program.body, depth=0, in_threads=False))


class _Outliner:
    def __init__(self, program: Lowered) -> None:
        self.program, self.containers, self.draft = program, program.containers, Lowering(program)
        self.liveness = Liveness(program)
        self._weights: dict[int, int] = {}
        self.is_long = self.weight(program.body) > _LONGEST_WHOLE

    def weight(self, node: Node) -> int:
        if node.id not in self._weights:
            own = _LOOP_WEIGHT if isinstance(node, Loop | While) else 1
            self._weights[node.id] = own + sum(map(self.weight, children(node)))
        return self._weights[node.id]

    def sequence(self, sequence: Sequence, depth: int, in_threads: bool) -> Sequence:
        def inside(statements: Iterable[Statement]) -> list[Statement]:
            return [self.statement(each, depth, in_threads) for each in statements]

        if not self.is_long or self.weight(sequence) <= _PIECE_WEIGHT:
            return with_children(sequence, inside(sequence.children))
        arrays = [name for name in sequence.locals if self.containers[name].shape]
        sizes = names(*(expr for name in arrays for expr in self.containers[name].layout_exprs))
        runs = list(self.runs(sequence.children, sizes))
        used = [set().union(*map(mentioned, run)) for run in runs]
        users = Counter(name for each in used for name in each)
        movable = {name for name in arrays if users[name] == 1}
        statements: list[Statement] = []
        moved: set[str] = set()
        for run, mentions in zip(runs, used, strict=True):
            # A call in an innermost loop would cost it dear.
            has_loops = any(every(Loop, statement) for statement in run)
            weight = sum(map(self.weight, run))
            is_open = self.is_alone(run[0], sizes) and not self.is_closed(run[0])
            if is_open or weight < _PIECE_WEIGHT // 4 or not has_loops:
                statements += inside(run)
            else:
                moved.update(owned := sorted(mentions & movable))
                piece = replace(self.draft.sequence(inside(run)), locals=tuple(owned))
                statements.append(self.call("piece", piece, run[0], run[-1]))
        kept = tuple(name for name in sequence.locals if name not in moved)
        return replace(sequence, children=tuple(statements), locals=kept)

    def is_closed(self, node: Statement) -> bool:
        """Whether it is a piece as it stands, since nothing in it will be."""
        return isinstance(node, Lanes) and self.weight(node) > _PIECE_WEIGHT

    def is_alone(self, statement: Statement, sizes: set[str]) -> bool:
        """If it is long, jumps away, or sets a size that an allocation has to wait for."""
        is_long = self.weight(statement) > _PIECE_WEIGHT
        return is_long or bool(escaping_jumps(statement)) or not sizes.isdisjoint(written(statement))

    def runs(self, statements: Iterable[Statement], sizes: set[str]) -> Iterator[list[Statement]]:
        for is_alone, group in groupby(statements, lambda each: self.is_alone(each, sizes)):
            alike = list(group)
            yield from ([each] for each in alike) if is_alone else self.cut(alike)

    def cut(self, statements: list[Statement]) -> Iterator[list[Statement]]:
        """After each statement whose hash is the highest nearby.

        Counting from the start would do, but a step on one nest would then move all later cuts, and so spoil the cached
        objects of those pieces. Few steps change which arrays a nest writes.
        """
        ends, reach = list(accumulate(map(self.weight, statements))), _PIECE_WEIGHT // 2
        arrays = (sorted(name for name in written(each) if self.containers[name].shape) for each in statements)
        hashes = [crc32(" ".join(each).encode(errors="replace")) for each in arrays]
        first, start = 0, 0
        for at, end in enumerate(ends):
            nearby = range(bisect_left(ends, end - reach), bisect_left(ends, end + reach))
            is_due = end - start >= 2 * _PIECE_WEIGHT or max(nearby, key=hashes.__getitem__) == at
            if is_due and start + reach // 2 <= end <= ends[-1] - reach // 2:
                yield statements[first : at + 1]
                first, start = at + 1, end
        yield statements[first:]

    def statement(self, node: Statement, depth: int, in_threads: bool) -> Statement:
        if isinstance(node, Lanes):
            return node
        if isinstance(node, Team):
            body = self.sequence(replace(self.draft.sequence(node.children), locals=node.locals), depth, in_threads)
            return replace(node, children=(self.call("team", body, node, node),), locals=())
        if isinstance(node, Sequence):
            return self.sequence(node, depth, in_threads)
        if not isinstance(node, Loop):
            return map_bodies(node, lambda body: self.sequence(body, depth, in_threads))
        if node.schedule == "parallel":
            body = self.sequence(node.body, depth, in_threads=True)
            return replace(node, body=self.draft.sequence([self.call("part", body, node.body, node.body)]))
        if in_threads and depth >= _KERNEL_DEPTH and _is_tile(node):
            return self.call("tile", self.draft.sequence([node]), node, node)
        return replace(node, body=self.sequence(node.body, depth + 1, in_threads))

    def call(self, stem: str, body: Sequence, first: Node, last: Node) -> Call:
        """Of a new function with this body, which stands for the nodes from the first to the last."""
        live = self.liveness.before[first.id], self.liveness.after[last.id]
        return as_call(f"{stem}_{len(self.draft.functions)}", body, live, self.is_passed, self.draft)

    def is_passed(self, name: str) -> bool:
        array = self.containers[name]
        return not is_constant(array) or len(array.values) > _MOST_REPEATED_VALUES


def _is_tile(loop: Loop) -> bool:
    """Whether it holds the innermost loops of an order that a step has made."""
    inner = outermost_loops(loop)
    return any(each.is_scheduled for each in inner) and all(map(is_innermost, inner)) and not escaping_jumps(loop)
