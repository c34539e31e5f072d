"""The operands of LAPACK's routines."""

from __future__ import annotations

from typing import Any, NamedTuple

from sdfgtool.errors import InvalidProgram
from sdfgtool.ir.expr import Expr, Ref
from sdfgtool.ir.nodes import Lapack, LapackRoutine

# In the order of LAPACK and of the text form, each with whether it is written.
ROLES: dict[LapackRoutine, dict[str, bool]] = {
    "getrf": {"matrix": True, "pivots": True, "info": True},
    "getrs": {"matrix": False, "pivots": False, "right": True, "info": True},
    "getri": {"matrix": True, "pivots": False, "info": True},
    "potrf": {"matrix": True, "info": True},
}
# As in LAPACKE, `info` names the argument that holds a NaN, or a pivot that is no row.
FAULTY: dict[LapackRoutine, dict[str, int]] = {
    "getrf": {"matrix": -4},
    "getrs": {"matrix": -5, "right": -8, "pivots": -7},
    "getri": {"matrix": -3, "pivots": -5},
    "potrf": {"matrix": -4},
}


class Operands(NamedTuple):
    matrix: Ref
    info: Ref
    pivots: Ref | None = None
    right: Ref | None = None


def lapack_call(routine: LapackRoutine, operands: list[Ref], lower: bool = True, **place: Any) -> Lapack:
    roles = ROLES[routine]
    if len(operands) != len(roles):
        raise InvalidProgram(f"{routine} takes the operands {', '.join(roles)}")
    pairs = list(zip(operands, roles.values(), strict=True))
    outputs, inputs = (tuple(ref for ref, is_written in pairs if is_written is side) for side in (True, False))
    return Lapack(outputs, inputs, routine=routine, lower=lower, **place)


def by_role(node: Lapack) -> dict[str, Ref]:
    """In the order of `ROLES`."""
    roles = ROLES[node.routine]
    sides: dict[bool, list[Expr]] = {True: [*node.outputs], False: [*node.inputs]}
    if len(node.outputs) != sum(roles.values()) or len(node.outputs) + len(node.inputs) != len(roles):
        raise InvalidProgram(f"{node.routine} takes the operands {', '.join(roles)}")
    found = {role: ref for role, is_written in roles.items() if isinstance(ref := sides[is_written].pop(0), Ref)}
    if len(found) < len(roles):
        raise InvalidProgram(f"the operands of {node.routine} are containers, or parts of them")
    return found


def operands_of(node: Lapack) -> Operands:
    return Operands(**by_role(node))
