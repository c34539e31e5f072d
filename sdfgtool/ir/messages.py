"""The MPI routines that a `Message` can call, and their operands. docs/mpi.md says what each does.

A buffer's elements travel in row-major order. A call with a `request` only starts: it reads its `data` at once, and
the `wait` for that request writes its `into`. A request is an integer, and 0 stands for none.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from sdfgtool.ir.expr import Expr, Ref
from sdfgtool.ir.nodes import Message
from sdfgtool.ir.tree import expressions

Operands = Mapping[str, Expr | Sequence[Expr] | None]


class Routine(NamedTuple):
    needed: tuple[str, ...]
    optional: tuple[str, ...] = ("comm",)
    reduces: bool = False

    @property
    def roles(self) -> tuple[str, ...]:
        return *self.needed, *self.optional


_MAY_START = ("request", "comm")
ROUTINES = {
    "send": Routine(("data", "dest", "tag"), _MAY_START),
    "recv": Routine(("into", "source", "tag"), _MAY_START),
    "wait": Routine(("requests",), ("found_source", "found_tag", "sent", "received")),
    "barrier": Routine(()),
    "bcast": Routine(("into", "root"), _MAY_START),
    "reduce": Routine(("data", "into", "root"), reduces=True),
    "allreduce": Routine(("data", "into"), _MAY_START, reduces=True),
    "reduce_scatter": Routine(("data", "into"), _MAY_START, reduces=True),
    "scatter": Routine(("data", "into", "root")),
    "gather": Routine(("data", "into", "root")),
    "gatherv": Routine(("data", "into", "root", "recv_counts", "offsets")),
    "allgather": Routine(("data", "into"), _MAY_START),
    "alltoall": Routine(("data", "into"), _MAY_START),
    "alltoallv": Routine(("data", "into", "send_counts", "recv_counts"), _MAY_START),
    "rank": Routine(("result",)),
    "size": Routine(("result",)),
    "split": Routine(("result", "color", "key")),
    "grid": Routine(("result", "dims", "keep"), ()),
    "from_fortran": Routine(("result", "handle"), ()),
    "free": Routine(("comm",), ()),
    "abort": Routine(("code",)),
}
OUTPUTS = frozenset(("into", "request", "result", "found_source", "found_tag", "received"))
BUFFERS = frozenset(("data", "into", "sent", "received"))
LISTS = frozenset(("send_counts", "recv_counts", "offsets", "dims", "keep", "sent", "received"))
OPERATORS = ("sum", "prod", "min", "max", "land", "lor", "lxor", "band", "bor", "bxor")


def message(routine: str, operands: Operands, op: str = "", **place: Any) -> Message:
    """Those of the `operands` that are None are left out."""
    given = [(role, found) for role in ROUTINES[routine].roles if (found := operands.get(role)) is not None]
    pairs = [(role, each) for role, found in given for each in ([found] if isinstance(found, Expr) else found)]
    outputs = [(role, ref) for role, ref in pairs if role in OUTPUTS and isinstance(ref, Ref)]
    inputs = [(role, expr) for role, expr in pairs if role not in OUTPUTS]
    roles = tuple(role for role, _ in (*outputs, *inputs))
    return Message(tuple(ref for _, ref in outputs), tuple(expr for _, expr in inputs), routine, roles, op, **place)


def listed(node: Message, role: str) -> list[Expr]:
    return [expr for own, expr in zip(node.roles, expressions(node), strict=False) if own == role]


def operand(node: Message, role: str) -> Expr | None:
    return next(iter(listed(node, role)), None)


def output(node: Message, role: str) -> Ref | None:
    return next((ref for own, ref in zip(node.roles, node.outputs, strict=False) if own == role), None)


def operands(node: Message) -> dict[str, Expr | list[Expr]]:
    """In the routine's order."""
    found = {role: listed(node, role) for role in ROUTINES[node.routine].roles if role in node.roles}
    return {role: exprs if role in LISTS else exprs[0] for role, exprs in found.items()}
