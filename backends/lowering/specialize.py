"""Gives each nest that uses an assumed symbol a version with its value, behind a check and beside the general one.

for i in range(N):              if stride == 1:
    A[i] = 0            ->          for i in range(N): A[i] = 0     # Through a view with the stride 1.
                                else:
                                    for i in range(N): A[i] = 0
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from functools import partial, reduce
from itertools import pairwise

from sdfgtool.analysis.unit_strides import likely_unit_strides
from sdfgtool.ir.algebra import direction, simplify
from sdfgtool.ir.assumptions import fixed_integers
from sdfgtool.ir.expr import TRUE, ZERO, Expr, Ref, View, const, map_parts, names, op, refs, substitute
from sdfgtool.ir.layout import known_shape
from sdfgtool.ir.lowered import Launch, Lowered, Lowering
from sdfgtool.ir.nodes import Foreign, If, Loop, Node, Operation, Sequence, Statement, Tasklet, While
from sdfgtool.ir.rewriting import with_counter
from sdfgtool.ir.tree import (
    every,
    expressions,
    is_innermost,
    map_bodies,
    map_expressions,
    mentioned,
    outermost_loops,
    rewrite,
    walk,
    written,
)

Facts = Mapping[str, int]
_MOST_PARTS = 12  # Of a loop that is copied whole. In a longer one, the nests that gain get versions of their own.


def specialize(program: Lowered) -> Lowered:
    """Arrays of which no stride is known or assumed to be 1 get a version for the likeliest."""
    if not (facts := dict.fromkeys(likely_unit_strides(program), 1) | _assumed(program)):
        return program
    specializer = _Specializer(program, facts)
    unowned = program.containers.keys() - _locals(program.body) - set(program.arguments)
    return specializer.draft.finish(specializer.sequence(program.body, sorted(unowned)))


def specialize_launches(program: Lowered) -> Lowered:
    """Each version inherits the general one's grid and reductions, which hold for all values, and so for these."""
    if not (facts := _assumed(program)):
        return program
    specializer = _Specializer(program, facts)
    draft = specializer.draft

    def visit(node: Statement) -> list[Statement]:
        is_wanted = isinstance(node, Launch) and _may_be_copied(node)
        return specializer.versions(draft.sequence([node])) if is_wanted else [node]

    return draft.finish(rewrite(program.body, visit))


def _assumed(program: Lowered) -> dict[str, int]:
    return {name: value for name, value in program.assumptions.items() if name not in written(program.body)}


class _Specializer:
    def __init__(self, program: Lowered, facts: Facts) -> None:
        self.draft, self.facts, self.fixed = Lowering(program), facts, set(fixed_integers(program))
        self.containers = self.draft.containers
        self.extents = names(*(extent for array in self.containers.values() for extent in array.shape if extent))

    def sequence(self, sequence: Sequence, unowned: Iterable[str] = (), is_thrifty: bool = False) -> Sequence:
        """Statements that share a transient of an assumed size share their check, so that each version has its own."""
        statements, spans = sequence.children, {}
        for name in () if is_thrifty else filter(self.has_assumed_size, (*sequence.locals, *unowned)):
            users = [at for at, child in enumerate(statements) if name in mentioned(child)]
            if users and all(
                _may_be_copied(each) and not _is_wide(each) for each in statements[users[0] : users[-1] + 1]
            ):
                spans[name] = users[0], users[-1] + 1
        children: list[Statement] = []
        for start, stop in _groups(len(statements), spans.values()):
            owned = tuple(name for name, (first, _) in spans.items() if start <= first < stop)
            child = statements[start]
            if owned or (_is_nest(child) and not _is_wide(child)):
                general = replace(self.draft.sequence(statements[start:stop]), locals=owned)
                children += [child] if is_thrifty and not self.gains_much(general) else self.versions(general)
            else:
                inside = partial(self.sequence, is_thrifty=is_thrifty or _is_nest(child))
                children.append(inside(child) if isinstance(child, Sequence) else map_bodies(child, inside))
        kept = tuple(name for name in sequence.locals if name not in spans)
        return replace(sequence, children=tuple(children), locals=kept)

    def has_assumed_size(self, name: str) -> bool:
        array = self.containers[name]
        used = names(*array.layout_exprs)
        return not array.persistent and used <= self.fixed and not used.isdisjoint(self.facts)

    def gains_much(self, nest: Sequence) -> bool:
        """Whether an innermost loop would get a known length, or an element a known neighbour."""
        ranges = (expr for loop in every(Loop, nest) if is_innermost(loop) for expr in expressions(loop))
        strides = (each for name in mentioned(nest) for each in self.containers[name].strides)
        ones = {name for name, value in self.facts.items() if value == 1} - self.extents
        steps = (each for each in strides if names(each) and names(each) <= self.facts.keys())
        return not names(*ranges).isdisjoint(self.facts) or not ones.isdisjoint(mentioned(nest)) or any(steps)

    def versions(self, general: Sequence) -> list[Statement]:
        """Other sizes are far likelier than other strides, so the unit strides get a version of their own too."""
        used = set(mentioned(general))
        for name in mentioned(general):
            used |= names(*self.containers[name].strides)
        for name in _locals(general):
            used |= names(*self.containers[name].layout_exprs)
        facts = {name: value for name, value in self.facts.items() if name in used}
        strides = {name: value for name, value in facts.items() if value == 1 and name not in self.extents}
        cases = [each for each in (facts, strides if strides != facts else {}) if each and _can_run(general, each)]
        if not cases:
            return [general] if general.locals else list(general.children)
        bodies = (*(self.version(general, each) for each in cases), general)
        return [If((*map(self.check, cases), TRUE), bodies, id=self.draft.private_id())]

    def check(self, facts: Facts) -> Expr:
        tests = (op("eq", Ref(name), const(value, self.containers[name].dtype)) for name, value in facts.items())
        return reduce(partial(op, "and"), tests)

    def version(self, general: Sequence, facts: Facts) -> Sequence:
        body = self.draft.copy(general)
        owned = _locals(body)

        def viewed(expr: Expr) -> Expr:
            """An array from outside keeps its layout, so its strides move into the references, to be folded there."""
            expr = map_parts(expr, viewed)
            if not isinstance(expr, Ref) or not expr.index or expr.view or expr.name in owned:
                return expr
            array = self.containers[expr.name]
            if names(*array.strides).isdisjoint(facts) or array.storage == "stream":
                return expr
            if (shape := known_shape(array)) is None or not names(*array.layout_exprs) <= self.fixed:
                return expr
            return replace(expr, view=View(ZERO, shape, array.strides, is_own_layout=True))

        body = map_expressions(body, viewed)
        for name, value in facts.items():
            body = with_counter(body, name, const(value), self.draft)
        return body


def _locals(body: Sequence) -> set[str]:
    return {name for scope in every(Sequence, body) for name in scope.locals}


def _groups(length: int, spans: Iterable[tuple[int, int]]) -> Iterator[tuple[int, int]]:
    """Cuts `range(length)` wherever that cuts no span."""
    inside = {at for start, stop in spans for at in range(start + 1, stop)}
    cuts = [at for at in range(length + 1) if at not in inside]
    return pairwise(cuts)


def _is_nest(node: Statement) -> bool:
    """A loop or a block with a library node: enough work to be worth a check."""
    if isinstance(node, Loop | While):
        return _may_be_copied(node)
    return not isinstance(node, Sequence | If) and any(not isinstance(each, Tasklet) for each in every(Operation, node))


def _is_wide(node: Statement) -> bool:
    """As opposed to the long code of a tiled nest, whose loops are all scheduled."""
    loops = (loop for loop in every(Loop, node) if not loop.lanes)
    return any(sum(not each.is_scheduled for each in outermost_loops(loop)) > _MOST_PARTS for loop in loops)


def _may_be_copied(node: Node) -> bool:
    """Each copy of C++ code would have static variables of its own. Timers have no code."""
    return not any(each.code for each in every(Foreign, node))


def _can_run(body: Sequence, facts: Facts) -> bool:
    """A step must keep the sign that it is written with."""
    steps = [loop.step for loop in every(Loop, body)]
    steps += (
        each.step for node in walk(body) for expr in expressions(node) for ref in refs(expr) for each in ref.slices
    )
    values = {name: const(value) for name, value in facts.items()}
    folded = ((step, simplify(substitute(step, values))) for step in steps)
    return all(new != ZERO and direction(new) == direction(step) for step, new in folded)
