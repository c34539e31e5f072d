"""A program: a tree of structured control flow whose leaves are blocks of dataflow."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Literal, NamedTuple

from sdfgtool.ir.dtypes import DType
from sdfgtool.ir.expr import ONE, Expr, Ref, names

LoopKind = Literal["for", "map", "reduce"]
Schedule = Literal["sequential", "auto", "parallel", "vector", "gpu_device", "gpu_block"]
Storage = Literal["default", "stack", "heap", "gpu_global", "gpu_shared", "stream"]
Opaque = Literal["", "function", "object", "string", "request"]
Passing = Literal["number", "object", "string", "text", "array"]
Axis = Literal["x", "y", "z"]
EffectKind = Literal["outside", "static_state", "gpu_threads", "queue", "allocates", "interruptible"]
LapackRoutine = Literal["getrf", "getrs", "getri", "potrf"]
MOST_VECTORS = 8  # Side by side in a loop with lanes.


class Source(NamedTuple):
    """Where an element came from in the user's own code."""

    file: str
    line: int

    def __str__(self) -> str:
        return f"{self.file}:{self.line}" if self.file else f"line {self.line}"


class _RememberingLayout:
    __slots__ = ("_layout_names",)


@dataclass(frozen=True, slots=True)
class Container(_RememberingLayout):
    """A scalar, symbol or array. Indices start at 0, strides count elements, and containers never overlap.

    The first extent of a bare pointer is None. A scalar marked `is_extent` is the length of some array's dimension.
    An integer argument usually has its `assumed` value, and is free to have any other. An `opaque` one holds the
    address of what the caller has passed, which the program only hands on.

    The rest concerns transient arrays only. One with the storage `stream` is an array of queues, empty at first, which
    only `Push` and `Pop` touch. A `persistent` one is no sequence's local, holds zeros before the first call, and keeps
    its content between calls while its layout stays the same. One with `values`, in row-major order, is a constant.
    """

    name: str
    dtype: DType
    shape: tuple[Expr | None, ...] = ()
    strides: tuple[Expr, ...] = ()
    storage: Storage = "default"
    is_extent: bool = False
    persistent: bool = False
    values: tuple[Expr, ...] = ()
    assumed: int | None = None
    opaque: Opaque = ""

    @property
    def layout_exprs(self) -> tuple[Expr, ...]:
        return *(extent for extent in self.shape if extent is not None), *self.strides

    @property
    def layout_names(self) -> frozenset[str]:
        found: frozenset[str] | None = getattr(self, "_layout_names", None)
        if found is None:
            object.__setattr__(self, "_layout_names", found := frozenset(names(*self.layout_exprs)))
        return found

    def with_layout(self, change: Callable[[Expr], Expr]) -> Container:
        shape = tuple(extent and change(extent) for extent in self.shape)
        return replace(self, shape=shape, strides=tuple(map(change, self.strides)))


class _Remembering:
    """Room for what `tree` and `memo` have found out about a node, which stays true since nodes never change."""

    __slots__ = (
        "_answers",
        "_effects_in",
        "_escaping_jumps",
        "_expressions",
        "_ids_in",
        "_mentioned",
        "_owned_by",
        "_reduced_in",
        "_written",
    )


@dataclass(frozen=True, slots=True, kw_only=True)
class Node(_Remembering):
    """Positive ids follow the file that was read. Negative ones mark elements that only sdfgtool needs."""

    id: int
    label: str = ""
    source: Source | None = None


# Dataflow. An operation reads all its operands, then writes its target.


@dataclass(frozen=True, slots=True)
class Operation(Node):
    target: Ref


@dataclass(frozen=True, slots=True)
class Tasklet(Operation):
    """Stores `value`, converted to the target's type, in one element."""

    value: Expr


@dataclass(frozen=True, slots=True)
class Einsum(Tasklet):
    """`target = target + product`, which with the innermost `rank` loops around it forms docc's node of this name."""

    rank: int = 0


@dataclass(frozen=True, slots=True)
class Elementwise(Operation):
    """Stores `value` in a region. Regions inside `value` are broadcast as in NumPy."""

    value: Expr


@dataclass(frozen=True, slots=True)
class Copy(Operation):
    """Copies a region to one with as many elements, pairing them in row-major order."""

    value: Ref


@dataclass(frozen=True, slots=True)
class Transpose(Operation):
    """Dimension d of the target is dimension `axes[d]` of `value`."""

    value: Ref
    axes: tuple[int, ...]


@dataclass(frozen=True, slots=True)
class Reduce(Operation):
    """Folds `value` over `axes` with `op`, in any order, from `initial` or else from the target's old content."""

    value: Ref
    op: str
    axes: tuple[int, ...]
    initial: Expr | None = None


@dataclass(frozen=True, slots=True)
class Contraction(Operation):
    """`target = alpha * einsum(subscripts, *factors) + beta * target`. The target is not read where beta is 0.

    As with loops, an empty dimension means that no factor is read, and with a beta of 1 that nothing happens.
    """

    subscripts: str
    factors: tuple[Ref, ...]
    alpha: Expr
    beta: Expr

    @property
    def letters(self) -> list[str]:
        """The subscripts of each factor, and last those of the target."""
        return self.subscripts.replace("->", ",").split(",")


@dataclass(frozen=True, slots=True)
class Cholesky(Operation):
    """The lower or upper factor of a Hermitian positive definite matrix, of which only that triangle counts.

    The target's other triangle becomes zero.
    """

    value: Ref
    lower: bool = True


@dataclass(frozen=True, slots=True)
class Solve(Operation):
    """Solves `matrix @ target = right` with row pivoting. Without a right side, the target is the inverse."""

    matrix: Ref
    right: Ref | None = None


@dataclass(frozen=True, slots=True)
class Fourier(Operation):
    """The discrete Fourier transform of a vector, into a complex one. Neither direction divides by the length."""

    value: Ref
    inverse: bool = False


# Statements that do more than write one target.


@dataclass(frozen=True, slots=True)
class Effect(Node):
    """Reads `inputs`, and may read and write `outputs`, wholly, partly or not at all. `effects` says what else it does.

    - `outside`: it acts outside the program's containers, so all such statements keep their order and their number.
    - `static_state`: its code keeps variables between runs, which a copy of the code would not share.
    - `gpu_threads`: it counts on the cooperating threads of a GPU's block.
    - `queue`: its first output is a queue, whose order no map's promise covers.
    - `allocates`: it may run out of memory.
    - `interruptible`: it ends the program after Ctrl-C.
    """

    outputs: tuple[Ref, ...]
    inputs: tuple[Expr, ...] = ()
    effects: frozenset[EffectKind] = field(default=frozenset(), kw_only=True)


@dataclass(frozen=True, slots=True)
class Foreign(Effect):
    """A C++ tasklet, or a library node of a kind that sdfgtool does not know, with its JSON for `code`.

    `connectors` names the outputs and then the inputs. To C++, a region is a pointer to its first element, another
    input is a constant, and another output is a reference.
    """

    connectors: tuple[str, ...] = ()
    code: str = ""
    library: str = ""  # The unknown node's class.


@dataclass(frozen=True, slots=True)
class Lapack(Effect):
    """A routine that works in place, on the operands in `lapack.ROLES`. Pivots and a positive `info` count from 1.

    With a negative `info` nothing else is written, nor by a `getri` that fails. A `potrf` that fails writes the factor
    of the rows and columns before `info`.
    """

    routine: LapackRoutine = field(kw_only=True)
    lower: bool = field(default=True, kw_only=True)


@dataclass(frozen=True, slots=True)
class Push(Effect):
    """Appends its input, a value or a region's elements in row-major order, to the queue that is its output."""

    effects: frozenset[EffectKind] = field(default=frozenset(("queue", "allocates")), kw_only=True)


@dataclass(frozen=True, slots=True)
class Pop(Effect):
    """Its outputs are a queue, a target and an integer scalar.

    It moves as many elements as the queue has and the target holds, in row-major order, and stores how many they were.
    """

    effects: frozenset[EffectKind] = field(default=frozenset(("queue",)), kw_only=True)


@dataclass(frozen=True, slots=True)
class OutsideCall(Effect):
    """A call whose meaning is known, and that only the host can make."""

    effects: frozenset[EffectKind] = field(default=frozenset(("outside",)), kw_only=True)


@dataclass(frozen=True, slots=True)
class Message(OutsideCall):
    """An MPI routine from `messages`. `roles` names the outputs and then the inputs, and `op` is a reduction's."""

    routine: str = ""
    roles: tuple[str, ...] = ()
    op: str = ""


@dataclass(frozen=True, slots=True)
class Callback(OutsideCall):
    """Calls the function that is its first input.

    Each of the `parameters` takes the next of the `texts` if it is one, the next output if it is an array, and
    otherwise the next input. The `results` go to the next outputs. Any further ones are its reach: the caller's
    arrays, which the function may use without being passed them.
    """

    parameters: tuple[Passing, ...] = ()
    results: tuple[Passing, ...] = ()
    texts: tuple[str, ...] = ()


@dataclass(frozen=True, slots=True)
class Print(OutsideCall):
    """C's `printf`. Each input is converted to what the `format` asks for."""

    format: str = ""


# Control flow.


@dataclass(frozen=True, slots=True)
class Block(Node):
    """An acyclic dataflow graph, held in an order of execution. Memlets with one `access` id share an access node.

    `absorbed` has the ids of the file's nodes and edges that need no element here, such as docc's constant nodes.
    """

    operations: tuple[Operation, ...]
    kind: Literal["dataflow", "assignments"] = "dataflow"
    absorbed: tuple[int, ...] = ()


@dataclass(frozen=True, slots=True)
class Sequence(Node):
    """Runs its children in order. The transients in `locals` exist only here, and start undefined on each entry.

    A `state` holds the pieces of one DaCe state. A `call` is a nested program, and is what `return` leaves.
    """

    children: tuple[Statement, ...]
    locals: tuple[str, ...] = ()
    kind: Literal["plain", "state", "call"] = "plain"


@dataclass(frozen=True, slots=True)
class Threads:
    """Where a loop with the schedule `gpu_device` lies in the grid, and how many of its iterations share a block.

    The rest only says how docc names the schedule. Either GPU backend takes either `vendor`.
    """

    axis: Axis
    block_size: int
    vendor: Literal["CUDA", "ROCM"] = "CUDA"
    offload_level: str = ""


@dataclass(frozen=True, slots=True)
class Loop(Node):
    """Runs `body` for each `var` in `range(start, stop, step)`.

    The body changes neither `var` nor what the range reads, and `var` has no value afterwards. A `map` promises that
    its iterations are independent; a `reduce` loop promises that but for updates of `reductions`, whose order is free.
    `proven` says that the step which made the loop has proven that promise, so that it need not be checked again.
    `lanes` asks for SIMD lanes across this loop's iterations, with so many vectors side by side.
    """

    var: str
    start: Expr
    stop: Expr
    body: Sequence
    step: Expr = ONE
    kind: LoopKind = "for"
    schedule: Schedule = "sequential"
    reductions: tuple[str, ...] = ()
    unroll: bool = False
    proven: bool = False
    threads: Threads | None = None
    lanes: int = 0

    @property
    def is_scheduled(self) -> bool:
        """Whether a step generated it as part of a tiled or blocked schedule. Only those steps record their proofs."""
        return self.proven


@dataclass(frozen=True, slots=True)
class While(Node):
    condition: Expr
    body: Sequence


@dataclass(frozen=True, slots=True)
class If(Node):
    """Runs the body of the first condition that holds, if any does. An `else` has the condition True."""

    conditions: tuple[Expr, ...]
    bodies: tuple[Sequence, ...]


@dataclass(frozen=True, slots=True)
class Jump(Node):
    kind: Literal["break", "continue", "return"]


Statement = Block | Sequence | Loop | While | If | Jump | Effect


@dataclass(frozen=True, slots=True)
class History:
    """Replaying `steps`, which are recipe steps that name elements by id, on `origin` gives the present program.

    `undone` has the steps that a redo would apply, in order.
    """

    origin: Program
    steps: tuple[Mapping[str, Any], ...]
    undone: tuple[Mapping[str, Any], ...] = ()


@dataclass(frozen=True, slots=True)
class Parameter:
    """What a caller passes, or a member of it, as C declares it. `parameters` has the arguments that it gives.

    `type` names a number's type, `void`, or a structure with these `members`. It is empty for a plain argument.
    `pointers` lead to `one` value or to `many`, the outermost first. With a `length`, so many lie side by side.
    """

    name: str
    type: str = ""
    pointers: tuple[Literal["one", "many"], ...] = ()
    members: tuple[Parameter, ...] = ()
    length: int = 0
    origin: str = field(default="", compare=False)  # DaCe's JSON of the type, by which that finds the ctypes class.


@dataclass(frozen=True, slots=True)
class Program:
    """Arrays in `arguments` are passed by reference and scalars by value; all other containers are transients.

    `last_id` and `last_private_id` are the ids last handed out. `transitions` is set for docc's older dialect, where
    each child of a sequence takes one id more. `global_code` is C++ that its C++ tasklets need ahead of them. With
    `strict_fp`, floating-point updates keep their order, and each operation is rounded.
    """

    name: str
    arguments: tuple[str, ...]
    containers: Mapping[str, Container]
    body: Sequence
    last_id: int = 0
    last_private_id: int = 0
    transitions: bool = False
    global_code: str = ""
    strict_fp: bool = False
    history: History | None = field(default=None, compare=False)
    parameters: tuple[Parameter, ...] = ()  # Only where a caller passes structures or tables of pointers.

    @property
    def assumptions(self) -> dict[str, int]:
        """The usual values of integer arguments. They may guide a choice, but never a proof."""
        return {name: value for name in self.arguments if (value := self.containers[name].assumed) is not None}
