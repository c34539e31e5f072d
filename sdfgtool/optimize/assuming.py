"""Decides which values get code of their own: unit strides, and small extents."""

from __future__ import annotations

from sdfgtool.analysis.unit_strides import likely_unit_strides
from sdfgtool.ir.algebra import poly, trip_count
from sdfgtool.ir.assumptions import fixed_integers
from sdfgtool.ir.expr import Ref, names, refs
from sdfgtool.ir.nodes import Loop, Program
from sdfgtool.ir.tree import every, expressions, is_innermost, walk
from sdfgtool.optimize.attempts import Attempts
from sdfgtool.optimize.target import Target
from sdfgtool.transforms.schedules.assume import Assume

_SMALL = 16  # A longer loop gains little from a constant length.


def assume(attempts: Attempts, target: Target) -> None:
    """First of all, while the maps still have the order that tells of the layouts."""
    program = attempts.program
    given = {
        name: target.sizes[name] for name in fixed_integers(program) if name in target.sizes.keys() - target.seeded
    }
    strides, extents, old = _strides(program), _extents(program), program.assumptions
    for name, value in given.items():
        if (value == 1 and name in strides) or (0 < value <= _SMALL and name in extents) or name in old:
            _assume(attempts, name, value, "as given")
    for name in likely_unit_strides(attempts.program, given):
        _assume(attempts, name, 1, "as the likely unit stride")


def _assume(attempts: Attempts, name: str, value: int, why: str) -> None:
    if attempts.apply(Assume(name, value), is_needed=True):
        attempts.remark("the program", f"assumed {name} = {value}, {why}")


def _strides(program: Program) -> set[str]:
    """The symbols that are a stride of an array, a factor in a subscript or the step of a loop."""
    found = {each.name for array in program.containers.values() for each in array.strides if isinstance(each, Ref)}
    found |= names(*(loop.step for loop in every(Loop, program.body)))
    for ref in {ref for node in walk(program.body) for expr in expressions(node) for ref in refs(expr)}:
        found |= names(*ref.view.strides) if ref.view else set()
        for index in () if ref.slices else ref.index:
            found |= names(*(factor for term in poly(index).terms if len(term) > 1 for factor in term))
    return found


def _extents(program: Program) -> set[str]:
    """The symbols that alone decide an extent of an array, or the length of an innermost loop."""
    extents = [extent for array in program.containers.values() for extent in array.shape if extent]
    innermost = filter(is_innermost, every(Loop, program.body))
    extents += [trip_count(loop.start, loop.stop, loop.step).expr() for loop in innermost]
    return {name for extent in extents if len(used := names(extent)) == 1 for name in used}
