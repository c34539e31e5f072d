"""Turns terms into the statements for one point, each term worked out once and only where it is needed."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import reduce
from operator import or_

from sdfgtool.frontends.gt4py.signature import Signature
from sdfgtool.frontends.gt4py.terms import Field, Term, below, weight
from sdfgtool.ir.algebra import maximum, minimum, poly
from sdfgtool.ir.dtypes import DType
from sdfgtool.ir.expr import TRUE, Const, Expr, Ref, op
from sdfgtool.ir.nodes import Block, If, Sequence, Source, Statement, Tasklet
from sdfgtool.ir.typecheck import converted

Condition = tuple[Term, bool]
_WORTH_SKIPPING = 24  # The weight of one side of a choice on data, from which it gets a branch.
_DEEPEST = 12  # Operators inside each other in one statement.


@dataclass(frozen=True)
class Access:
    """It happens only where the `conditions` have these values. They are those that are known ahead of a call."""

    field: Field
    index: tuple[Term, ...]
    is_write: bool
    conditions: tuple[Condition, ...]


@dataclass
class _Scope:
    values: dict[Term, Expr] = field(default_factory=dict)
    conditions: tuple[Condition, ...] = ()
    statements: list[Statement] = field(default_factory=list)
    locals: list[str] = field(default_factory=list)


class Body:
    """Collects statements. Those of a branch or loop are collected inside `nested`, and taken with `sequence`.

    Subscripts are indices of the grid, to which `nests` adds the origins. With `clamps_offsets`, an index that a
    scalar moves stays inside its field too.
    """

    def __init__(self, signature: Signature, source: Source | None = None, clamps_offsets: bool = False) -> None:
        self.signature, self.draft, self.source = signature, signature.draft, source
        self._clamps_offsets = clamps_offsets
        self.accesses: list[Access] = []
        self._scope = _Scope()

    def assign(self, pairs: Iterable[tuple[Term, Term]]) -> None:
        """Each pair is a load that names the target, and its value. All are read before any is written."""
        targets, values = zip(*pairs, strict=True)
        self._graph = _Graph([*values, *(index for target in targets for index in target.args)], len(targets) > 1)
        found = self._evaluate(self._graph.roots)[: len(values)]
        for target, value in zip(targets, found, strict=True):
            self.store(self._element(target, is_write=True), value)
        self._scope.values.clear()

    def value(self, term: Term) -> Expr:
        """For a statement that is added next."""
        self._graph = _Graph([term], False)
        (found,) = self._evaluate([term])
        self._scope.values.clear()
        return found

    def scalar(self, dtype: DType, wanted: str = "t") -> Ref:
        self._scope.locals.append(name := self.draft.declare(wanted, dtype))
        return Ref(name)

    def store(self, target: Ref, value: Expr) -> None:
        statements, tasklet = (
            self._scope.statements,
            Tasklet(target, value, id=self.draft.next_id(), source=self.source),
        )
        if statements and isinstance(last := statements[-1], Block):
            statements[-1] = replace(last, operations=(*last.operations, tasklet))
        else:
            self.add(Block((tasklet,), id=self.draft.private_id()))

    def add(self, statement: Statement) -> None:
        self._scope.statements.append(statement)

    def branch(self, condition: Expr, yes: Sequence, no: Sequence) -> None:
        sides = ((condition, TRUE), (yes, no)) if no.children else ((condition,), (yes,))
        self.add(If(*sides, id=self.draft.next_id(), source=self.source))

    @contextmanager
    def nested(self, scope: _Scope | None = None) -> Iterator[None]:
        outer = self._scope
        self._scope = scope or _Scope(conditions=outer.conditions)
        yield
        self._scope = outer

    def sequence(self) -> Sequence:
        return Sequence(tuple(self._scope.statements), tuple(self._scope.locals), id=self.draft.private_id())

    def _evaluate(self, roots: list[Term]) -> list[Expr]:
        """What several need comes first, so that no branch works it out for itself."""
        graph, values = self._graph, self._scope.values
        needed = reduce(or_, (graph.always[root] for root in roots if root not in values), 0)
        pending = [term for term in graph.members(needed) if term in graph.named and term not in values]
        for term in pending:
            if term in values:
                continue
            if term not in graph.lazy:
                self._name(term)
                continue
            # Choices on one condition share a branch, if nothing between them needs another branch.
            waiting = graph.mask(each for each in pending if each in graph.lazy and each not in values)
            group = [each for each in graph.members(waiting) if each.args[0] is term.args[0]]
            group = [each for each in group if graph.within[each] & waiting == graph.mask([each])]
            ahead = reduce(or_, (graph.within[each] for each in group))
            for each in graph.members(ahead & needed & ~waiting):
                if each in graph.named and each not in values:
                    self._name(each)
            self._choose(group)
        return list(map(self._expr, roots))

    def _name(self, term: Term, value: Expr | None = None) -> None:
        value = value or self._expr(term)
        self._scope.values[term] = scalar = self.scalar(term.dtype)
        self.store(scalar, value)

    def _choose(self, choices: list[Term]) -> None:
        condition, outer = choices[0].args[0], self._scope
        if decided := [holds for each, holds in outer.conditions if each is condition]:
            sides = self._evaluate([choice.args[1 if decided[0] else 2] for choice in choices])
            for choice, value in zip(choices, sides, strict=True):
                self._name(choice, value)
            return
        test, results, bodies = self._expr(condition), [self.scalar(choice.dtype) for choice in choices], []
        for side, holds in ((1, True), (2, False)):
            with self.nested(_Scope(dict(outer.values), (*outer.conditions, (condition, holds)))):
                for result, value in zip(results, self._evaluate([each.args[side] for each in choices]), strict=True):
                    self.store(result, value)
                bodies.append(self.sequence())
        self.branch(test, *bodies)
        outer.values.update(zip(choices, results, strict=True))

    def _expr(self, term: Term) -> Expr:
        if term in self._scope.values:
            return self._scope.values[term]
        if term.op == "load":
            return self._element(term, is_write=False)
        return spelled(term, [self._expr(arg) for arg in term.args], self.signature)

    def _element(self, load: Term, is_write: bool) -> Ref:
        """An index from data stays inside its field, since it may belong to the side of a `where` that is not taken."""
        array, subscripts = load.detail, []
        for at, index in enumerate(load.args):
            subscripts.append(self._expr(index))
            if not index.is_known or (self._clamps_offsets and index.dims and index.base_and_offset[0].op != "index"):
                first = -poly(array.origins[at])
                subscripts[at] = maximum(minimum(subscripts[at], first + array.shape[at] - 1), first)
        conditions = tuple(each for each in self._scope.conditions if each[0].is_known)
        self.accesses.append(Access(array, load.args, is_write, conditions))
        return Ref(array.name, tuple(subscripts))


def spelled(term: Term, args: list[Expr], signature: Signature) -> Expr:
    """Any term but a load, from its operands."""
    match term.op:
        case "const":
            return Const(term.detail, term.dtype)
        case "scalar":
            return Ref(term.detail)
        case "index":
            return Ref(signature.counter(term.detail))
        case "cast":
            return converted(args[0], term.dtype, signature.draft.containers)
    return converted(op(term.op, *args), term.dtype, signature.draft.containers)


class _Graph:
    """The terms below some roots. Sets of them are the bits of an integer.

    A `lazy` choice works out only the side that it takes. `within` has all that a term is made of, and `always` what
    of that it needs on every path. The `named` terms get a scalar.
    """

    def __init__(self, roots: list[Term], names_roots: bool) -> None:
        self.roots, self._terms = roots, below(roots)
        self._bits = {term: 1 << at for at, term in enumerate(self._terms)}
        self.within: dict[Term, int] = {}
        self.always: dict[Term, int] = {}
        self.lazy: set[Term] = set()
        wanted = set(roots if names_roots else ())
        for term in self._terms:
            self.within[term] = reduce(or_, (self.within[arg] for arg in term.args), self._bits[term])
            always = [self.always[arg] for arg in term.args]
            if term.op == "select" and self._is_lazy(*term.args):
                self.lazy.add(term)
                always[1:] = [always[1] & always[2]]
            elif term.op in ("select", "and", "or"):  # The IR's would skip them, which in lanes takes masks.
                wanted.update(term.args[1:])
            elif term.op == "load":
                wanted.update(arg.base_and_offset[0] for arg in term.args)
            self.always[term] = reduce(or_, always, self._bits[term])
        uses = Counter(arg for term in self._terms for arg in term.args) + Counter(roots)
        self.named, depths = set[Term](), dict[Term, int]()
        for term in self._terms:
            depths[term] = 1 + max((depths[arg] for arg in term.args if arg not in self.named), default=0)
            is_trivial = term.base_and_offset[0].op in ("const", "scalar", "index")
            if not is_trivial and (term in wanted or term in self.lazy or uses[term] > 1 or depths[term] > _DEEPEST):
                self.named.add(term)

    def _is_lazy(self, condition: Term, yes: Term, no: Term) -> bool:
        """A condition on scalars or on the place may guard a read beyond a field."""
        if condition.is_known or not condition.dims:
            return bool(yes.args or no.args)
        apart = (self.within[yes] ^ self.within[no]) & ~self.within[condition]
        return any(sum(map(weight, self.members(apart & self.within[side]))) >= _WORTH_SKIPPING for side in (yes, no))

    def mask(self, terms: Iterable[Term]) -> int:
        return reduce(or_, map(self._bits.__getitem__, terms), 0)

    def members(self, mask: int) -> list[Term]:
        return [term for term, bit in zip(self._terms, f"{mask:b}"[::-1], strict=False) if bit == "1"]
