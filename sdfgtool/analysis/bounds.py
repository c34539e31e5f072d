"""Accesses outside their container: for all sizes, or for the sizes of one call. Intervals are tried before isl."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from itertools import product

from sdfgtool.analysis.accesses import Access, Accesses, Frame, Scope, variable_of
from sdfgtool.analysis.presburger import System, TooHard
from sdfgtool.ir.algebra import OPERATORS, direction, poly
from sdfgtool.ir.expr import Expr, Op, Ref, const, integer, names, substitute
from sdfgtool.ir.layout import span
from sdfgtool.ir.nodes import Program
from sdfgtool.ir.parameters import is_name
from sdfgtool.ir.spelling import spell

Interval = tuple[int, int]
Values = Mapping[str, int]


def always_outside(accesses: Accesses) -> Iterator[tuple[Access, str]]:
    """The accesses that leave their container whenever they run at all."""
    program = accesses.program
    samples = _usual_values(program)
    known: dict[tuple[int, int], dict[str, Interval] | None] = {}
    cleared: set[tuple[int, Expr, Expr | None]] = set()

    def stays_inside(scope: Scope, index: Expr, extent: Expr | None) -> bool:
        """At one of the samples, in which case it is not always outside."""
        for at, values in enumerate(samples):
            if (id(scope), at) not in known:
                points = _points(values)
                is_skipped = any(interval(guard, points) == (0, 0) for guard in scope.guards)
                known[id(scope), at] = None if is_skipped else _intervals(scope, values)
            if (intervals := known[id(scope), at]) is not None and not _may_leave(index, extent, intervals):
                return True
        return False

    for access in accesses.all:
        for index, extent in limits_of(access, accesses, {}):
            if (question := (id(access.scope), index, extent)) in cleared:
                continue
            cleared.add(question)
            if stays_inside(access.scope, index, extent):
                continue
            system = System(accesses).within(access.scope)
            outside = _outside(system, index, extent)
            with suppress(TooHard):
                inevitable = system.inevitable(outside) if system.exact else not system.solvable(f"not {outside}")
                if inevitable and system.solvable(outside):
                    cleared.remove(question)
                    yield access, _explain(access, system, index, extent, outside)
                    break


def _usual_values(program: Program) -> list[Values]:
    """Of the scalar arguments: large and unlike each other; small; and large only for the sizes of arrays."""
    large = {name: 1000 + 10 * at for at, name in enumerate(program.arguments) if not program.containers[name].shape}
    sizes = names(*(expr for name in program.arguments for expr in program.containers[name].layout_exprs))
    mixed = ({name: value if name in sizes else other for name, value in large.items()} for other in (4, 1, 0))
    return [large, dict.fromkeys(large, 8), *mixed]


def _points(values: Values) -> dict[str, Interval]:
    return {name: (value, value) for name, value in values.items()}


def outside_at(accesses: Accesses, values: Values, lengths: Values) -> Iterator[tuple[Access, str]]:
    """The accesses that surely leave their container, given the scalar arguments and the bare pointers' lengths."""
    for access in accesses.all:
        if (intervals := _intervals(access.scope, values)) is None:
            continue
        for index, extent in limits_of(access, accesses, lengths):
            if _may_leave(index, extent, intervals):
                system = System(accesses).within(_specialised(access.scope, values))
                index, extent = _bind(index, values), extent and _bind(extent, values)
                outside = _outside(system, index, extent)
                with suppress(TooHard):
                    if system.exact and system.solvable(outside):
                        yield access, _explain(access, system, index, extent, outside)
                        break


def footprints(accesses: Accesses, values: Values) -> dict[str, int | None]:
    """For each container, how many elements from its start are needed; None if that depends on data."""
    needed: dict[str, int | None] = defaultdict(int)
    for access in accesses.all:
        name = access.ref.name
        if None not in accesses.program.containers[name].shape or (so_far := needed[name]) is None:
            continue
        system = System(accesses).within(_specialised(access.scope, values))
        address = system.term(_bind(access.address.expr(), values))
        try:
            highest = system.highest(address) if system.solvable() else -1
        except TooHard:
            highest = None
        needed[name] = None if highest is None else max(so_far, highest + 1)
    return needed


def limits_of(access: Access, accesses: Accesses, lengths: Values) -> list[tuple[Expr, Expr | None]]:
    """Pairs of an index and the extent that it must stay below."""
    container = accesses.program.containers[access.ref.name]
    limits = list(zip(access.index, access.shape, strict=True))
    if None in container.shape:
        length = const(lengths[container.name]) if container.name in lengths else None
        return [*limits, (access.address.expr(), length)]
    if access.ref.view and (size := span(container)) and names(size.expr()) <= set(accesses.program.arguments):
        return [*limits, (access.address.expr(), size.expr())]
    return limits


def _outside(system: System, index: Expr, extent: Expr | None) -> str:
    term = system.term(index)
    return f"({term} < 0 or {term} >= {system.term(extent)})" if extent else f"({term} < 0)"


def _explain(access: Access, system: System, index: Expr, extent: Expr | None, outside: str) -> str:
    loops = [
        frame.atom for frame in access.scope.frames if variable_of(frame.atom) in system.accesses.program.containers
    ]
    atoms = [*sorted(name for name in names(index, extent or index) if is_name(name)), *loops]
    *values, reached, limit = system.example(
        [*(system.term(Ref(a)) for a in atoms), *map(system.term, (index, extent or 0))], outside
    )
    where = ", ".join(f"{variable_of(atom)}={value}" for atom, value in zip(atoms, values, strict=True))
    problem = "is negative" if reached < 0 else f"is not below the extent {limit}"
    witness = f"with {where}, " if where else ""
    return f"{spell(access.ref)} is out of bounds: {witness}index {reached} {problem}"


def _bind(expr: Expr, values: Values) -> Expr:
    return substitute(expr, {name: const(value) for name, value in values.items()})


def _specialised(scope: Scope, values: Values) -> Scope:
    frames = tuple(
        Frame(frame.atom, _bind(frame.start, values), _bind(frame.stop, values), _bind(frame.step, values), frame.loop)
        for frame in scope.frames
    )
    return replace(scope, frames=frames, guards=tuple(_bind(guard, values) for guard in scope.guards))


def _intervals(scope: Scope, values: Values) -> dict[str, Interval] | None:
    """The atoms' ranges, as far as they are known; None if a loop is surely empty."""
    known = _points(values)
    for frame in scope.frames:
        start, stop = interval(frame.start, known), interval(frame.stop, known)
        if start and stop:
            low, high = (start[0], stop[1] - 1) if direction(frame.step) > 0 else (stop[0] + 1, start[1])
            if low > high:
                return None
            known[frame.atom] = low, high
    return known


def _may_leave(index: Expr, extent: Expr | None, known: Mapping[str, Interval]) -> bool | None:
    """None if the index depends on data."""
    if (reach := interval(index, known)) is None:
        return None
    if reach[0] >= 0 and (not extent or reach[1] < (interval(extent, known) or (0, 0))[0]):
        return False
    slack = interval((poly(extent) - index).expr(), known) if extent else None
    return reach[0] < 0 or (slack is not None and slack[0] <= 0)


def interval(expr: Expr, known: Mapping[str, Interval]) -> Interval | None:
    """Inclusive bounds of an index expression, or None if it needs more than `known`."""
    if isinstance(expr, Ref):
        return known.get(expr.name) if expr.is_scalar else None
    if not isinstance(expr, Op):
        return None if (value := integer(expr)) is None else (value, value)
    args = [found for arg in expr.args if (found := interval(arg, known))]
    if len(args) < len(expr.args) or expr.op not in OPERATORS:
        return None
    divides = expr.op in ("floordiv", "tdiv", "mod", "trem")
    if divides and args[1][0] <= 0 <= args[1][1]:
        return None
    is_point = all(low == high for low, high in args)
    if is_point or expr.op in ("add", "sub", "mul", "neg", "min", "max", "floordiv", "tdiv"):
        corners = [int(OPERATORS[expr.op](*corner)) for corner in product(*args)]
        return min(corners), max(corners)
    if divides and args[1][0] > 0:
        return (1 - args[1][1] if expr.op == "trem" and args[0][0] < 0 else 0), args[1][1] - 1
    return None
