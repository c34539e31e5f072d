"""The nodes that lowering adds. Steps never see them, and no file holds them."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, fields, replace
from typing import Literal, NamedTuple

from sdfgtool.ir.draft import Draft
from sdfgtool.ir.dtypes import DType
from sdfgtool.ir.expr import ONE, TRUE, ZERO, Cast, Expr, Op, Ref, op, parts
from sdfgtool.ir.nodes import (
    Container,
    Effect,
    EffectKind,
    If,
    Loop,
    Node,
    Operation,
    Program,
    Sequence,
    Statement,
    Tasklet,
)
from sdfgtool.ir.rewriting import clone
from sdfgtool.ir.tree import map_operations, walk
from sdfgtool.ir.typecheck import Containers

# Functions.


@dataclass(frozen=True, slots=True)
class Function:
    """It sees only its `parameters` and its locals. Arrays are passed by reference, and scalars by value.

    The caller gets the last values of the scalars in `results`.
    """

    name: str
    parameters: tuple[str, ...]
    results: tuple[str, ...]
    body: Sequence


@dataclass(frozen=True, slots=True)
class Call(Effect):
    """Each parameter is bound to the caller's container of its name."""

    function: str = ""


@dataclass(frozen=True, slots=True)
class Lowered(Program):
    """A function comes after those that it calls. `remarks` say, by a loop's id, why it lacks threads or lanes.

    `origins` has, by the id of a node, that of the element in the user's program which it stands for.
    """

    functions: tuple[Function, ...] = ()
    remarks: Mapping[int, str] = field(default_factory=dict, compare=False)
    origins: Mapping[int, int] = field(default_factory=dict, compare=False)


class Lowering(Draft):
    """The draft of a pass."""

    def __init__(self, program: Lowered) -> None:
        super().__init__(program)
        self.functions, self.remarks = list(program.functions), dict(program.remarks)
        self.origins = dict(program.origins)

    def finish(self, body: Sequence) -> Lowered:
        program = super().finish(body)
        assert isinstance(program, Lowered)
        return replace(program, functions=tuple(self.functions), remarks=self.remarks, origins=self.origins)

    def copy(self, sequence: Sequence) -> Sequence:
        """With ids and locals of its own."""
        made = clone(sequence, self.private_id(), self)
        counters: dict[str, str] = {}
        for old, new in zip(walk(sequence), walk(made), strict=True):
            self.derive(new, old)
            if isinstance(old, Loop) and isinstance(new, Loop) and old.var != new.var:
                counters[old.var] = new.var

        def across_copies(node: Operation) -> Operation:
            if not isinstance(node, Update):
                return node
            return replace(node, across=tuple(counters.get(var, var) for var in node.across))

        return map_operations(made, across_copies) if counters else made

    def derive(self, new: Node, old: Node) -> None:
        if old.id in self.origins:
            self.origins[new.id] = self.origins[old.id]

    def scalar(self, wanted: str, dtype: DType = DType.int64) -> Ref:
        return Ref(self.declare(wanted, dtype))

    def when(self, condition: Expr, statements: Iterable[Statement]) -> If:
        return If((condition,), (self.sequence(statements),), id=self.private_id())

    def loop(self, var: Ref, start: Expr, stop: Expr, statements: Iterable[Statement], step: Expr = ONE) -> Loop:
        return Loop(var.name, start, stop, self.sequence(statements), step, id=self.private_id())


def as_lowered(program: Program) -> Lowered:
    if isinstance(program, Lowered):
        return program
    origins = {node.id: node.id for node in walk(program.body)}
    return Lowered(**{each.name: getattr(program, each.name) for each in fields(program)}, origins=origins)


# Memory.


@dataclass(frozen=True, slots=True)
class Allocate(Effect):
    """A local array, its output, comes into being with the layout that its sizes now give."""


@dataclass(frozen=True, slots=True)
class Release(Effect):
    """Frees a local array, its output, before its sequence ends."""


@dataclass(frozen=True, slots=True)
class Prefetch(Effect):
    """A hint that a stretch of memory will soon be used. None of it need exist.

    Its inputs are an element, and the distances in elements from there to the start and to the end of the stretch.
    """


# Threads.


@dataclass(frozen=True, slots=True)
class Update(Tasklet):
    """Folds a value into its target with `op`, in any order among the iterations of the loops over `across`."""

    op: str = "add"
    across: tuple[str, ...] = ()


@dataclass(frozen=True, slots=True)
class Atomic(Tasklet):
    """Other threads update the same element meanwhile. `op` names the fold, for a target that needs to know it."""

    op: str = ""


@dataclass(frozen=True, slots=True)
class Team(Sequence):
    """Threads stand by for its parallel loops, if the longest of these has enough `work` for them."""

    work: Expr = ZERO


@dataclass(frozen=True, slots=True)
class Checkpoint(Effect):
    """Ends the program if Ctrl-C was pressed."""

    outputs: tuple[Ref, ...] = ()
    effects: frozenset[EffectKind] = field(default=frozenset(("interruptible",)), kw_only=True)


def parts_for(work: Expr, most: Expr, per_thread: Expr = ONE) -> Expr:
    """Into how many parts the machine cuts so many operations: from 1 to `most`, and `per_thread` for each thread."""
    return op("parts_for", work, most, per_thread)


# GPUs.

ANY_SIZE, WHOLE_WARPS = 0, -1  # Sizes of a block that each launch chooses.


@dataclass(frozen=True, slots=True)
class Launch(Sequence):
    """Each thread of a grid runs it with scalars of its own, and takes its share of the loops that lie along an axis.

    `trips` estimates the iterations along x, y and z, and `block` has the threads of a block along each. Along the axes
    in `gathers` a thread had better take many iterations. `team` estimates the longest loop that a block's threads
    share, if the block's size is to follow from that.
    """

    name: str = ""
    trips: tuple[Expr, ...] = ()
    block: tuple[int, ...] = ()
    gathers: tuple[int, ...] = ()
    team: Expr | None = None


@dataclass(frozen=True, slots=True)
class Total(Sequence):
    """The threads of a warp or a block fold their copies of `part` with `op`. Then it runs once for them all."""

    part: Ref = field(kw_only=True)
    op: str = field(kw_only=True)
    over: Literal["warp", "block"] = field(kw_only=True)


class Workspace(NamedTuple):
    """Device memory for a local array of which each thread or each block has its own, of `length` elements."""

    array: str
    length: Expr
    is_per_thread: bool


@dataclass(frozen=True, slots=True)
class Kernel(Function):
    """What a `Launch` calls. Its arrays need no `Allocate`: the host passes `workspaces`, and the rest are static."""

    workspaces: tuple[Workspace, ...] = ()


# Lanes.

MOST_LANES = 16  # Of any machine.


@dataclass(frozen=True, slots=True)
class Varying(Container):
    """Each lane has its own. It starts with any value, which may be read."""

    lane_bytes: int = 8


@dataclass(frozen=True, slots=True)
class Lanes(Sequence):
    """Code on vectors, which have `lane_bytes` for each lane. The machine decides how many lanes that makes.

    It sets the scalar `count` to that number, and the varying `index` to 0, 1, ... An expression with a varying operand
    is varying, and is computed in all lanes. Only varying containers and a `Store` take varying values. Further:

    | `load(element, step, mask)` | elements that lie `step` apart; a step of 0 stands for any distances |
    | `load_if(element, condition)` | an element whose subscripts are the same in all lanes, without a branch |
    | `each_lane(value, mask)` | a value that is computed lane by lane |
    | `blend(mask, a, b)`, `both(a, b)`, `either(a, b)` | as `select`, `and` and `or`, but all operands are computed |
    | `any(mask)`, `fold_add(value)`, `fold_min(value)`, ... | one value for all lanes |
    | `pick(value, mask)` | the value in the one lane that is on |
    | `until_aligned(element)` | how many elements lie before the next that starts an aligned vector; it reads none |

    Where the mask is false, the first three do nothing, and give 0.
    """

    lane_bytes: int = 8
    count: str = ""
    index: str = ""


@dataclass(frozen=True, slots=True)
class Store(Tasklet):
    """Stores the lanes in which `mask` holds. With a `step` of 0, they compute and store one after another."""

    step: int = 0
    mask: Expr = TRUE


def is_varying(expr: Expr, containers: Containers) -> bool:
    if type(expr) is Ref and type(containers[expr.name]) is Varying:
        return True
    if type(expr) is Op and joins_lanes(expr.op):
        return False
    return type(expr) in (Ref, Op, Cast) and any(is_varying(part, containers) for part in parts(expr))


def joins_lanes(name: str) -> bool:
    return name in ("any", "pick") or name.startswith("fold_")
