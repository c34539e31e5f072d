"""Where DaCe's visitor would give a statement another meaning than Python does."""

from __future__ import annotations

import ast
from collections.abc import Callable
from functools import partial

import numpy as np
import sympy
from dace.frontend.python.newast import ProgramVisitor

from sdfgtool.errors import Unsupported
from sdfgtool.frontends.jit.captures import is_array
from sdfgtool.frontends.numpy_meaning import integers, subscripts
from sdfgtool.frontends.numpy_meaning.expressions import DaceLanguage, Expressions, Grid, Iteration
from sdfgtool.frontends.numpy_meaning.faults import raise_if
from sdfgtool.frontends.numpy_meaning.functions import converted, dtype_of
from sdfgtool.frontends.numpy_meaning.graph import Value, describe
from sdfgtool.frontends.numpy_meaning.sizes import MOST_UNROLLED, Index
from sdfgtool.frontends.numpy_meaning.source import RESULT, Names, ends, has_jump, names_in, only_updated, rotation
from sdfgtool.frontends.numpy_meaning.variables import Join, is_data


class Statements(Expressions):
    """The method for a statement returns True if control never gets past it."""

    returned_at = "", 0

    def run(self, body: list[ast.stmt]) -> bool:
        return any(self.visit(statement) is True for statement in body)

    def visit_Expr(self, node: ast.Expr) -> None:
        self.visit(node.value)

    def visit_Pass(self, node: ast.Pass) -> None:
        pass

    def visit_Assign(self, node: ast.Assign) -> None:
        value = self.named(node.targets[0], node.value)
        for target in node.targets:
            self.assign_to(target, value)

    def visit_NamedExpr(self, node: ast.NamedExpr) -> Value:
        self.assign_to(node.target, value := self.named(node.target, node.value))
        return value

    def visit_AnnAssign(self, node: ast.AnnAssign) -> None:
        value = node.value and self.named(node.target, node.value)
        if "dace" in ast.unparse(node.annotation) and not self.is_array(value):
            if not node.value:
                raise DaceLanguage("a declaration")
            value = converted(self, value, dtype_of(self.visit(node.annotation)))
        if node.value:
            self.assign_to(node.target, value)

    def assign_to(self, target: ast.expr, value: Value) -> None:
        match target:
            case ast.Name(name):
                self.frame.variables.values[name] = value
                self.returned_at = self.aliases.place if name == RESULT else self.returned_at
            case ast.Tuple(parts) | ast.List(parts):
                if len(items := self.unpacked(value)) != len(parts):
                    raise ValueError(f"{len(items)} values cannot be unpacked into {len(parts)}")
                for part, item in zip(parts, items, strict=True):
                    self.assign_to(part, item)
            case ast.Subscript():
                array, key = self._place(target)
                if subscripts.is_mask(self, key) and not self.is_array(value := self.as_array(value)):
                    subscripts.store_where(self, array, key, integers.checked(self, value))
                else:
                    subscripts.store(self, array, self.as_key(array, key), self.as_array(value))
            case _:
                raise Unsupported(f"assigning to {ast.unparse(target)}")

    def _place(self, target: ast.Subscript) -> tuple[str, Value]:
        if not self.is_array(array := self.visit(target.value)):
            raise Unsupported(f"assigning into {'a number' if is_data(array) else describe(array)}")
        return array, self.visit(target.slice)

    def visit_AugAssign(self, node: ast.AugAssign) -> None:
        if isinstance(node.target, ast.Subscript):
            array, key = self._place(node.target)
            is_number = isinstance(node.value, ast.Constant | ast.Name) and not self.is_array(self.visit(node.value))
            if is_number and subscripts.is_mask(self, key):
                changed = self.operate(node.op, copy := self.copied(array), self.visit(node.value), out=copy)
                subscripts.store_where(self, array, key, changed)
                return
            old = subscripts.load(self, array, key := self.as_key(array, key))
            new = self.operate(node.op, old, self.visit(node.value), out=old if self.is_array(old) else None)
            if not self.is_array(old) or self.root(old) != self.root(array):
                subscripts.store(self, array, key, new)
            return
        old = self.visit(node.target)
        if self.is_array(old):
            self.operate(node.op, old, self.visit(node.value), out=old)
        elif isinstance(old, str) and is_array(self.given.get(old)):
            raise Unsupported("changing an array without dimensions; pass a number, or an array of one element")
        elif isinstance(old, list):
            raise Unsupported("changing a list")
        else:
            self.assign_to(node.target, self.operate(node.op, old, self.visit(node.value)))

    def _join(self, node: ast.stmt, bodies: list[ast.stmt], but: Names = frozenset()) -> Join:
        variables = self.frame.variables
        in_place = {name for name in only_updated(bodies) if self.is_array(variables.values.get(name))}
        return Join(variables, names_in(bodies, ast.Store) - in_place - but, self.site(node))

    def visit_If(self, node: ast.If) -> bool:
        bodies = (node.body, node.orelse)
        if not isinstance(truth := self.condition(node.test), str):
            return self.run(bodies[not truth])
        join = self._join(node, [statement for body in bodies if not ends(body) for statement in body])
        live, have_ended = self.frame.definition.after[node], list[bool]()

        def fill(body: list[ast.stmt]) -> None:
            with self.frame.variables.path():
                have_ended.append(self.run(body))
                if not have_ended[-1]:
                    join.flow(live)

        self.branch(truth, *(partial(fill, body) for body in bodies))
        join.close(live)
        if any(have_ended):
            self.sizes.facts = [*self.sizes.facts, *self.facts_if(truth, not have_ended[0])]
        return all(have_ended)

    def visit_Break(self, node: ast.Break | ast.Continue) -> bool:
        (loop, join), definition = self.frame.loops[-1], self.frame.definition
        join.flow(definition.after[loop] if isinstance(node, ast.Break) else definition.head[loop])
        getattr(ProgramVisitor, f"visit_{type(node).__name__}")(self, node)
        next(each for each in reversed(self.open) if each.flag or each.span is not None).has_jumped = True
        return True

    visit_Continue = visit_Break

    def visit_Raise(self, node: ast.Raise | ast.Assert) -> bool:
        raise_if(self, "stop", f"the function reached `{ast.unparse(node)}`")
        return True

    def visit_Assert(self, node: ast.Assert) -> None:
        if __debug__ and (failed := self._negated(self.condition(node.test))) is not False:
            raise_if(self, "stop", f"`assert {ast.unparse(node.test)}` failed", "{0}", failed)
            self.sizes.facts = [*self.sizes.facts, *self.facts_if(failed, False)]

    def _loop(
        self, node: ast.For | ast.While, repeat: Callable[[Callable[..., None]], None], rotated: Names = frozenset()
    ) -> None:
        """`repeat` makes the loop, from a function that fills a turn after calling what it is given."""
        frame, definition = self.frame, self.frame.definition
        join = self._join(node, [node], but=rotated)
        join.enter_loop(definition.head[node])
        bound = definition.head[node] & frame.variables.values.keys()

        def turn(start: Callable[[], object]) -> None:
            with frame.variables.path():
                join.bind(bound)
                if start() is not True and not self.run(node.body):
                    join.flow(definition.head[node])

        frame.loops.append((node, join))
        repeat(turn)
        frame.loops.pop()
        join.close(definition.head[node] if rotated else definition.after[node])

    def visit_While(self, node: ast.While) -> None:
        def test() -> bool:
            leave = partial(self.visit_Break, ast.copy_location(ast.Break(), node))
            if not isinstance(truth := self.condition(node.test), str):
                return not truth and leave()
            self.branch(self._negated(truth), leave)
            self.sizes.facts = [*self.sizes.facts, *self.facts_if(truth, True)]
            return False

        self._loop(node, lambda turn: self.repeat(partial(turn, test)))

    def visit_For(self, node: ast.For) -> bool:
        if isinstance(items := self.visit(node.iter), tuple | list):
            return self._unrolled(node, items)
        if isinstance(items, Grid):
            self._loop(node, partial(self._nest, node, items.axes, ()))
            return False
        if self.site(node) in self.hints.unrolled:
            return self._unrolled(node, self.unpacked(items))
        over, name = self.iteration(items), node.target.id if isinstance(node.target, ast.Name) else "at"
        rotated, period = rotation(node.body, self.frame.definition.head[node])
        are_arrays = all(self.is_array(self.frame.variables.values.get(each)) for each in rotated)
        if rotated and are_arrays and not has_jump(node.body, ast.Break, ast.Continue, ast.Raise):
            self._rotating(node, name, self.from_zero(over), rotated, period)
            return False

        def count(turn: Callable[..., None]) -> None:
            def fill(index: Index) -> None:
                if self.sizes.is_fixed(span := over.stop - over.start) and abs(self.sizes.value(span)) <= MOST_UNROLLED:
                    self.short_loops[index] = self.site(node)
                turn(lambda: self.assign_to(node.target, over.item(index)))

            self.loop(name, over.start, over.stop, over.step, fill)

        def versions(turn: Callable[..., None]) -> None:
            """A range from data would cost each access a test, and the loop its SIMD lanes."""
            if doubts := self._doubts(node, name, over):
                is_plain = self._fold(np.logical_and, [self.operate(ast.GtE(), each, 0) for each in doubts])
                self.implications[is_plain] = doubts, []
                self.branch(is_plain, *[partial(count, turn)] * 2)
            else:
                count(turn)

        self._loop(node, versions)
        return False

    def _nest(self, node: ast.For, axes: list[Iteration], outer: tuple[Value, ...], turn: Callable[..., None]) -> None:
        if has_jump(node.body, ast.Break):
            raise Unsupported("break or return in a loop over several axes")
        if not axes:
            return turn(lambda: self.assign_to(node.target, outer))
        over = axes[0]
        self.loop(
            "at", over.start, over.stop, over.step, lambda x: self._nest(node, axes[1:], (*outer, over.item(x)), turn)
        )
        return None

    def _doubts(self, node: ast.For, name: str, over: Iteration) -> list[Index]:
        """What must be at least 0 for the loop's variable to be a plain index, and depends on data."""
        falls = over.step.is_Integer and over.step < 0
        low, high = (over.stop + 1, over.start) if falls else (over.start, over.stop - 1)
        values, needed = self.frame.variables.values, dict[Index, None]()
        for each in ast.walk(node) if over.item is integers.plain else ():
            match each:
                case ast.Subscript(ast.Name(array), key) if self.is_array(values.get(array)):
                    entries = zip(getattr(key, "elts", [key]), self.shape(values[array]), strict=False)
                    extents = [extent for entry, extent in entries if getattr(entry, "id", None) == name]
                    needed |= dict.fromkeys(x for extent in extents for x in (low, extent - 1 - high))
        unbounded = (each for each in needed if self.sizes.bound(each, upper=False) is None)
        return [each for each in unbounded if not self.sizes.holds(each, by_content=True)]

    def _rotating(self, node: ast.For, name: str, over: Iteration, rotated: Names, period: int) -> None:
        """A loop that swaps arrays is unrolled until each has its first name again, so that no turn copies them."""
        frame, site, live = self.frame, self.frame.site, self.frame.definition.after[node]
        rounds = integers.quotient(self, over.stop, sympy.Integer(period))

        def start(index: Index, *place: object) -> None:
            frame.site = *site, *place
            self.assign_to(node.target, over.item(index))

        def all_but_last(first: Index) -> None:
            for at in range(period - 1):
                start(first + at, at)
                self.run(node.body)
            start(first + period - 1, period)

        def remaining(at: int, join: Join) -> None:
            def turn() -> None:
                start(period * rounds + at, "remaining", at)
                self.run(node.body)
                remaining(at + 1, join)

            def fill(case: Callable[[], None]) -> None:
                with frame.variables.path():
                    case()

            is_left = at < period - 1 and self.operate(ast.Gt(), integers.plain(over.stop - period * rounds), at)
            cases = turn, partial(join.flow, live)
            if isinstance(is_left, str):
                self.branch(is_left, *(partial(fill, each) for each in cases))
            else:
                fill(cases[not is_left])

        def count(turn: Callable[..., None]) -> None:
            self.loop(name, 0, rounds, 1, lambda index: turn(partial(all_but_last, period * index)))

        self._loop(node, count, rotated)
        frame.site = *site, "remaining"
        remaining(0, join := self._join(node, [node]))
        join.close(live)
        frame.site = site

    def _unrolled(self, node: ast.For, items: tuple[Value, ...] | list[Value]) -> bool:
        if has_jump(node.body, ast.Break, ast.Continue):
            raise Unsupported("break, continue or return in a loop over a tuple or a list")
        frame, site = self.frame, self.frame.site
        for at, item in enumerate(items):
            frame.site = *site, at
            self.assign_to(node.target, item)
            if self.run(node.body):
                frame.site = site
                return True
        frame.site = site
        return False

    def from_zero(self, value: Value) -> Iteration:
        over = self.iteration(value)
        count = subscripts.length(self, over.start, over.stop, over.step)
        return Iteration(sympy.Integer(0), count, sympy.Integer(1), lambda at: over.item(over.start + at * over.step))
