"""Where Python would raise because of the data. The program's last result says which of these places it has met."""

from __future__ import annotations

from functools import partial
from typing import Literal

import dace
import numpy as np
import sympy

from sdfgtool.frontends.jit.variant import FIRST_FAULT, UNFIT
from sdfgtool.frontends.numpy_meaning.aliases import Place, located
from sdfgtool.frontends.numpy_meaning.graph import FAULT, Element, Graph, Value, clear
from sdfgtool.frontends.numpy_meaning.kinds import BOOL, FLOAT
from sdfgtool.frontends.numpy_meaning.sizes import Index, symbol

# A loop that may be left early gets neither threads nor lanes. So only `stop` always ends the call. `derail` does that
# outside `for` loops, and in them ends the `while` loops, which might never end on the values that follow. After `note`
# all goes on, and `optional` is a note that is left out where it would have to stand in a `for` loop.
Effect = Literal["stop", "derail", "note", "optional"]
_MOST_SCANNED_FOR_EACH_TURN = 256


def raise_if(
    graph: Graph, effect: Effect, message: str, code: str = "True", *operands: Value, at: Place | None = None
) -> None:
    graph.faults.append(located(*(at or graph.aliases.place), message))
    _test(graph, effect, FIRST_FAULT + 1 - len(graph.faults), code, operands)


def _test(graph: Graph, effect: Effect, number: int, code: str, operands: tuple[Value, ...]) -> None:
    """What is the same in each turn of a loop is tested after it."""
    names = [str(name) for each in operands for name in getattr(each, "free_symbols", [each])]
    inner, is_counting = graph.open[-1] if graph.open else None, any(each.span is not None for each in graph.open)
    is_invariant = all(graph.depths.get(name, 0) < len(graph.open) for name in names)
    if inner and inner.span is not None and not inner.has_jumped and is_invariant and effect != "stop":
        if_any_turn = f"({code}) and {{{len(operands)}}} > 0"
        inner.afterwards.append(partial(_test, graph, effect, number, if_any_turn, (*operands, inner.span)))
        return
    if effect == "optional" and is_counting:
        return
    graph.weakness_mattered |= effect == "optional" and bool(graph.open)  # NumPy's numbers would not raise.
    _declare(graph)
    graph.compute(failed := graph.temporary(BOOL), code, *operands)
    graph.compute(FAULT, f"std.max({{0}}, dace.int64({number} if {{1}} else 0))", FAULT, failed)
    if effect == "stop" or (effect == "derail" and not is_counting):
        graph.branch(failed, graph.leave)
    elif effect == "derail":
        for flag in (each.flag() for each in graph.open if each.flag):
            graph.compute(flag, "{0} or {1}", flag, failed)


def _declare(graph: Graph) -> None:
    if FAULT not in graph.sdfg.arrays:
        graph.sdfg.add_array(FAULT, [1], dace.int64)
        clear(graph.sdfg.start_block, FAULT)


def position(graph: Graph, index: Index, extent: Index) -> Index:
    """Where an index leads. One that is out of bounds is a fault, and leads to the first element."""
    sizes = graph.sizes
    if (key := f"{index} of {extent}") in graph.remembered:
        return graph.remembered[key]
    sizes.pair_up(index, extent)
    if not (is_natural := sizes.holds(index, by_content=True)) and sizes.holds(-index - 1):
        place, is_inside = index + extent, sizes.holds(index + extent, by_content=True)
    else:
        place = index if is_natural else graph.integer("{0} + {1} if {0} < 0 else {0}", index, extent, low=0)
        is_inside = sizes.holds(extent - 1 - index, by_content=True)
        is_inside = is_inside and (is_natural or sizes.holds(index + extent, by_content=True))
    if not is_inside:
        message = "IndexError: an index is out of bounds"
        sizes.clamps_to(extent)  # In the next pass, one test serves arrays of one length.
        if not sizes.holds(extent - 1):
            raise_if(graph, "stop", message, "{0} == 0", extent)
        wrapped = "{0}" if is_natural else "{0} + {1} if {0} < 0 else {0}"  # Spelled anew, so that it can leave a loop.
        raise_if(graph, "derail", message, f"dace.uint64({wrapped}) >= dace.uint64({{1}})", index, extent)
        place = graph.integer("{0} if dace.uint64({0}) < dace.uint64({1}) else 0", place, extent, low=0)
    graph.remembered[key] = place
    return place


def note_table(graph: Graph, array: str, element: str) -> None:
    """An element of an argument lies between its extremes. Finding those pays if loops use much of the array."""
    sizes, table = graph.sizes, graph.root(array)
    if graph.kind(array).dtype.kind not in "iu" or table not in graph.given or graph.aliases.writes[table]:
        return
    spans = [each.span for each in graph.open if each.span is not None and each.span.free_symbols <= {*sizes.extents}]
    if spans and graph.given[table].size <= _MOST_SCANNED_FOR_EACH_TURN * sizes.value(sympy.Mul(*spans)):
        sizes.declare_element(symbol(element), table, list(graph.given).index(table))


def check_premises(graph: Graph) -> None:
    """Ahead of all else, one pass over each table finds out whether this program is right for its content."""
    premises = list(graph.sizes.premises)

    def check() -> None:
        found: dict[Index, Index] = {}
        for table, ends in graph.sizes.tables.items():
            needed = [upper for upper in (False, True) if any(each.has(ends[upper]) for each in premises)]
            for upper, scalar in zip(needed, _extremes(graph, table, needed), strict=True):
                found[ends[upper]] = graph.as_symbol(scalar)
        is_unfit = " or ".join(f"{graph.code_of(each.xreplace(found), FLOAT)} < 0" for each in premises)
        graph.compute(failed := graph.temporary(BOOL), is_unfit)
        graph.branch(failed, give_up)

    def give_up() -> None:
        graph.compute(FAULT, str(UNFIT))
        graph.leave()

    if premises:
        _declare(graph)
        graph.ahead_of_all(check)


def _extremes(graph: Graph, table: str, uppers: list[bool]) -> list[str]:
    dtype, shape = graph.kind(table).dtype, graph.shape(table)
    scalars = [graph.copied(dtype.type(np.iinfo(dtype).min if x else np.iinfo(dtype).max)) for x in uppers]

    def fold(at: list[Index]) -> None:
        for scalar, upper in zip(scalars, uppers, strict=True):
            graph.compute(scalar, f"std.{'max' if upper else 'min'}({{0}}, {{1}})", scalar, Element(table, at))

    if uppers:
        graph.loops(shape, fold)
    return scalars
