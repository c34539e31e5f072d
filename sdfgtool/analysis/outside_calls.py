"""Checks the operands of messages, callbacks and prints."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable

from sdfgtool.errors import InvalidProgram, suggestion
from sdfgtool.ir.callbacks import ADDRESS, conversions, passed, reach
from sdfgtool.ir.dtypes import DType
from sdfgtool.ir.expr import Expr, Ref
from sdfgtool.ir.messages import BUFFERS, LISTS, OPERATORS, OUTPUTS, ROUTINES, listed, operand
from sdfgtool.ir.nodes import Callback, Container, Message, OutsideCall, Print
from sdfgtool.ir.spelling import spell
from sdfgtool.ir.tree import expressions
from sdfgtool.ir.typecheck import Containers, type_of

MOST_DIMENSIONS = 12  # Of a message's buffer.
CheckElement = Callable[[Expr], None]
_HANDLES = {("split", "result"), ("grid", "result"), ("from_fortran", "result")}
_EQUALLY_LONG = (("send_counts", "recv_counts"), ("recv_counts", "offsets"), ("dims", "keep"))


def check_opaque(container: Container, is_argument: bool) -> None:
    is_result = container.opaque == "object" and container.name.startswith("__return")
    if not is_argument or container.opaque == "request" or (container.shape and not is_result):
        raise InvalidProgram(f"only a scalar argument can be a {container.opaque}")
    if container.dtype is not ADDRESS or container.assumed is not None:
        raise InvalidProgram(f"a {container.opaque} is a {ADDRESS} without an assumed value")


def check_call(node: OutsideCall, containers: Containers, element: CheckElement) -> None:
    if node.effects != {"outside"}:
        raise InvalidProgram(f"the effects of a {type(node).__name__.lower()} cannot be changed")
    for expr in expressions(node):
        if not isinstance(expr, Ref):
            element(expr)
    match node:
        case Message():
            _check_roles(node)
            _check_types(node, containers, element)
        case Callback():
            _check_callback(node, containers, element)
        case Print():
            _check_print(node, containers, element)


def _check_roles(node: Message) -> None:
    if not (routine := ROUTINES.get(node.routine)):
        raise InvalidProgram(f"unknown routine mpi.{node.routine}{suggestion(node.routine, ROUTINES)}")
    name, counts = f"mpi.{node.routine}", Counter(node.roles)
    if [role in OUTPUTS for role in node.roles] != [True] * len(node.outputs) + [False] * len(node.inputs):
        raise InvalidProgram(f"the roles of {name} do not fit its outputs and inputs")
    for role in (*routine.needed, *counts):
        if role not in routine.roles or not counts[role] or (counts[role] > 1 and role not in LISTS):
            raise InvalidProgram(f"{name} {'needs its' if not counts[role] else 'has a spare'} operand {role}")
    for one, other in _EQUALLY_LONG:
        if counts[one] and counts[other] and counts[one] != counts[other]:
            raise InvalidProgram(f"{name} has {counts[one]} {one} but {counts[other]} {other}")
    if node.op not in (OPERATORS if routine.reduces else ("",)):
        raise InvalidProgram(
            f"{name} needs an op among {', '.join(OPERATORS)}" if routine.reduces else f"{name} has no op"
        )


def _check_types(node: Message, containers: Containers, element: CheckElement) -> None:
    for role, expr in zip(node.roles, expressions(node), strict=True):
        dtype = type_of(expr, containers)
        if isinstance(expr, Ref) and len(expr.slices) > MOST_DIMENSIONS:
            raise InvalidProgram(f"{spell(expr)} has more than the {MOST_DIMENSIONS} dimensions that a buffer can have")
        if role in BUFFERS:
            continue
        if role != "requests":
            element(expr)
        is_wide = role in ("request", "requests") or (node.routine, role) in _HANDLES
        if dtype.is_float or (is_wide and dtype is not DType.int64):
            raise InvalidProgram(f"{spell(expr)} is {dtype}, but {role} must be an {'int64' if is_wide else 'integer'}")
    data, into = operand(node, "data"), operand(node, "into")
    if data and into and (dtype := type_of(data, containers)) is not type_of(into, containers):
        raise InvalidProgram(f"{spell(data)} is {dtype}, but {spell(into)} is {type_of(into, containers)}")
    if data and node.op and not _can_reduce(node.op, dtype := type_of(data, containers)):
        raise InvalidProgram(f"MPI has no {node.op} of {dtype}")
    for flag in listed(node, "keep"):
        if spell(flag) not in ("0", "1"):
            raise InvalidProgram(f"keep has 0 or 1 for each dimension, not {spell(flag)}")


def _can_reduce(op: str, dtype: DType) -> bool:
    if dtype is DType.bool:
        return op.startswith("l")
    if dtype.is_float:
        return dtype.size >= 4 and op in (("sum", "prod") if dtype.is_complex else ("sum", "prod", "min", "max"))
    return True


def _check_callback(node: Callback, containers: Containers, element: CheckElement) -> None:
    kinds = Counter(node.parameters)
    counts = kinds["array"] + len(node.results), 1 + kinds.total() - kinds["array"] - kinds["text"], kinds["text"]
    if counts != (len(node.outputs) - len(reach(node)), len(node.inputs), len(node.texts)) or {"text", "string"} & set(
        node.results
    ):
        raise InvalidProgram("the callback's operands do not fit its parameters and results")
    if any("\0" in text for text in node.texts):
        raise InvalidProgram("a string cannot hold the character 0")
    parameters, results = passed(node)
    for kind, value in (("function", node.inputs[0]), *parameters, *results):
        if isinstance(value, str):
            continue
        if kind != "array":
            element(value)
        elif not (isinstance(value, Ref) and value.slices):
            raise InvalidProgram(f"{spell(value)} is one element, but the callback takes an array")
        if kind in ("function", "object", "string"):
            _check_address(kind, value, containers)


def _check_print(node: Print, containers: Containers, element: CheckElement) -> None:
    wanted = conversions(node.format)
    if len(wanted) != len(node.inputs) or node.outputs or "\0" in node.format:
        raise InvalidProgram(f"the format {node.format!r} takes {len(wanted)} operands, not {len(node.inputs)}")
    for conversion, value in zip(wanted, node.inputs, strict=True):
        element(value)
        if conversion.letter == "s":
            _check_address("string", value, containers)
        elif type_of(value, containers).is_complex:
            raise InvalidProgram(f"printf cannot print the complex {spell(value)}")


def _check_address(kind: str, value: Expr, containers: Containers) -> None:
    """Transients may hold copies of arguments."""
    declared = containers[value.name].opaque if isinstance(value, Ref) else ""
    if type_of(value, containers) is not ADDRESS or declared not in ("", kind):
        raise InvalidProgram(f"{spell(value)} is not a{'n' * (kind == 'object')} {kind}")
