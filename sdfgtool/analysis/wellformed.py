"""The rules that every other analysis takes for granted: names, ranks, types, scopes and ids."""

from __future__ import annotations

from bisect import bisect_left, bisect_right
from collections import Counter, defaultdict
from dataclasses import replace

from sdfgtool.analysis.findings import Findings
from sdfgtool.analysis.operand_sizes import extent_mismatch
from sdfgtool.analysis.outside_calls import check_call, check_opaque
from sdfgtool.analysis.updates import COMMUTATIVE
from sdfgtool.errors import InvalidProgram, suggestion
from sdfgtool.ir.algebra import INTEGER_DIVISIONS, poly, product
from sdfgtool.ir.dtypes import DType
from sdfgtool.ir.effects import FOREIGN_EFFECTS
from sdfgtool.ir.expr import (
    ONE,
    Expr,
    Op,
    Ref,
    Slice,
    integer,
    names,
    op,
    parts,
    refs,
    subexpressions,
)
from sdfgtool.ir.lapack import operands_of
from sdfgtool.ir.layout import row_major, subscript
from sdfgtool.ir.nodes import (
    MOST_VECTORS,
    Block,
    Cholesky,
    Container,
    Contraction,
    Copy,
    Effect,
    Elementwise,
    Foreign,
    Fourier,
    If,
    Jump,
    Lapack,
    Loop,
    Node,
    Operation,
    OutsideCall,
    Pop,
    Program,
    Push,
    Reduce,
    Sequence,
    Solve,
    Statement,
    Transpose,
)
from sdfgtool.ir.parameters import check_parameters, is_name
from sdfgtool.ir.spelling import spell
from sdfgtool.ir.tree import (
    children,
    escaping_jumps,
    every,
    expressions,
    mentioned,
    rewrite,
    walk,
    with_operations,
    written,
)
from sdfgtool.ir.typecheck import type_of


def sound_part(program: Program, findings: Findings) -> Program:
    """Reports what is malformed, and returns the program without it, so that the deeper checks can still run."""
    checker = _Checker(program, findings)
    checker.declarations()
    checker.scopes(program.body, {name for sequence in every(Sequence, program.body) for name in sequence.locals})
    for node_id, count in Counter(node.id for node in walk(program.body)).items():
        if count > 1:
            raise InvalidProgram(f"{count} elements have the id {node_id}")
        if not program.last_private_id <= node_id <= program.last_id:
            findings.add(f"the id {node_id} is beyond the last one that the file says it has handed out")
    for jump in escaping_jumps(program.body):
        if jump.kind != "return":
            findings.add(f"{jump.kind} is outside a loop", jump)
    return replace(program, body=rewrite(program.body, checker.keep_if_sound))


class _Checker:
    def __init__(self, program: Program, findings: Findings) -> None:
        self.program, self.containers, self.findings = program, program.containers, findings
        self.arguments = set(program.arguments)
        self.broken: set[str] = set()
        self.streams = {name for name, container in self.containers.items() if container.storage == "stream"}
        self.sound_refs: set[Ref] = set()
        self.sound_indices: set[Expr] = set()

    def declarations(self) -> None:
        for name, count in Counter(self.program.arguments).items():
            if name not in self.containers or count > 1:
                raise InvalidProgram(f"argument {name} is {'listed twice' if count > 1 else 'not declared'}")
        check_parameters(self.program)
        for name, container in self.containers.items():
            try:
                self.container(container)
            except InvalidProgram as error:
                self.findings.add(f"container {name}: {error}")
                self.broken.add(name)

    def container(self, container: Container) -> None:
        if not is_name(container.name):
            raise InvalidProgram("its name is not an identifier")
        if len(container.strides) != len(container.shape):
            raise InvalidProgram(f"it has {len(container.shape)} dimensions but {len(container.strides)} strides")
        if container.is_extent and (container.shape or not container.dtype.is_integer):
            raise InvalidProgram("only an integer scalar can be an extent")
        is_argument = container.name in self.arguments
        if container.opaque:
            check_opaque(container, is_argument)
        if (assumed := container.assumed) is not None:
            if container.shape or not container.dtype.is_integer or not is_argument:
                raise InvalidProgram("only an integer scalar that is an argument can have an assumed value")
            if not container.dtype.lowest <= assumed <= container.dtype.highest:
                raise InvalidProgram(f"it is assumed to be {assumed}, which is not a value of {container.dtype}")
        if None in (container.shape[1:] if is_argument else container.shape):
            raise InvalidProgram("only the first extent of an argument may be unknown")
        is_stream = container.storage == "stream"
        if (is_stream or container.persistent or container.values) and (is_argument or not container.shape):
            raise InvalidProgram("only a transient array can be a stream, persistent or constant")
        if container.values:
            self.constant(container)
        for expr in container.layout_exprs:
            self.index(expr)
            for ref in refs(expr):
                if not ref.is_scalar or self.containers[ref.name].shape:
                    raise InvalidProgram(f"its layout uses {spell(ref)}, which is not a scalar")
                if (is_argument or container.persistent) and ref.name not in self.arguments:
                    raise InvalidProgram(f"its layout uses {ref.name}, which is not an argument")

    def constant(self, container: Container) -> None:
        size = product(extent or ONE for extent in container.shape).constant
        if size != len(container.values) or container.strides != row_major(container.shape):
            raise InvalidProgram(f"its {len(container.values)} values do not fill a row-major array of its shape")
        for value in container.values:
            type_of(value, {})
        if container.name in written(self.program.body):
            raise InvalidProgram("it is a constant, but is written")

    def scopes(self, node: Node, hidden: set[str]) -> None:
        """Locals are used only where they exist, and their layout holds still while they do."""
        owned = node.locals if isinstance(node, Sequence) else ()
        everywhere = [name for name in self.containers if name not in hidden] if node is self.program.body else []
        for name in owned:
            is_transient = name in self.containers and name not in self.arguments
            if not is_transient or name not in hidden or self.containers[name].persistent:
                raise InvalidProgram(f"{name} cannot be a local of sequence {node.id}")
            hidden.remove(name)
        if isinstance(node, Sequence):
            self.layouts_hold_still(node, [*owned, *everywhere])
        for name in sorted(names(*expressions(node)) & hidden):
            self.findings.add(f"{name} is used outside the scope that owns it", node)
        for child in children(node):
            self.scopes(child, hidden)
        hidden.update(owned)

    def layouts_hold_still(self, sequence: Sequence, owned: list[str]) -> None:
        arrays = {name: names(*self.containers[name].layout_exprs) for name in owned if self.containers[name].shape}
        if not arrays or not set().union(*arrays.values()) & written(sequence):
            return
        first: dict[str, int] = {}
        last: dict[str, int] = {}
        changes: dict[str, list[int]] = defaultdict(list)
        for at, child in enumerate(sequence.children):
            for name in mentioned(child):
                first.setdefault(name, 0 if name in self.arguments else at)
                last[name] = at
            for name in written(child):
                changes[name].append(at)
        for name in filter(last.__contains__, arrays):
            for size in sorted(arrays[name]):
                for at in changes[size][
                    bisect_left(changes[size], first[name]) : bisect_right(changes[size], last[name])
                ]:
                    writer = _writer_of(size, sequence.children[at])
                    self.findings.add(f"{size} changes while the layout of {name} depends on it", writer)

    def keep_if_sound(self, statement: Statement) -> list[Statement]:
        if isinstance(statement, Block):
            return [with_operations(statement, filter(self.is_sound, statement.operations))]
        return [statement] if isinstance(statement, Sequence | Jump) or self.is_sound(statement) else []

    def is_sound(self, node: Node) -> bool:
        faults = Findings()
        for expr in expressions(node):
            for ref in refs(expr):
                if ref not in self.sound_refs:
                    with faults.catching(node):
                        self.ref(ref)
                        self.sound_refs.add(ref)
        if not faults:
            with faults.catching(node):
                self.node(node)
        for fault in faults:
            self.findings.add(fault.message, node)
        return not faults and not (self.broken and names(*expressions(node)) & self.broken)

    def ref(self, ref: Ref) -> None:
        if ref.name not in self.containers:
            raise InvalidProgram(f"unknown name {ref.name}{suggestion(ref.name, self.containers)}")
        if ref.view and not self.containers[ref.name].shape:
            raise InvalidProgram(f"{ref.name} is a scalar, so it has no view")
        layout = ref.view or self.containers[ref.name]
        if not len(ref.index) == len(layout.shape) == len(layout.strides):
            raise InvalidProgram(f"{spell(ref)} has {len(ref.index)} indices, but the rank is {len(layout.shape)}")
        for part in parts(ref):
            for expr in parts(part) if isinstance(part, Slice) else (part,):
                self.index(expr)
            if isinstance(part, Slice) and poly(part.step).constant == 0:
                raise InvalidProgram(f"{spell(ref)} has the step 0")

    def index(self, expr: Expr) -> None:
        if expr in self.sound_indices:
            return
        self.element(expr)
        if (dtype := type_of(expr, self.containers)).is_float:
            raise InvalidProgram(f"{spell(expr)} is {dtype}, but an index, extent or bound must be an integer")
        for part in subexpressions(expr):
            if isinstance(part, Op) and part.op in INTEGER_DIVISIONS and integer(part.args[1]) == 0:
                raise InvalidProgram(f"{spell(part)} divides by zero")
        self.sound_indices.add(expr)

    def element(self, expr: Expr) -> None:
        type_of(expr, self.containers)
        for ref in refs(expr):
            if Slice in map(type, ref.index):
                raise InvalidProgram(f"{spell(ref)} is a region, but one element is needed here")

    def node(self, node: Node) -> None:
        queue = node.outputs[:1] if isinstance(node, Push | Pop) else ()
        for ref in (ref for expr in expressions(node) for ref in refs(expr)) if queue or self.streams else ():
            if (ref.name in self.streams) != (ref in queue):
                problem = "is not a stream" if ref in queue else "is a stream, so it can only be pushed to or popped"
                raise InvalidProgram(f"{ref.name} {problem}")
        match node:
            case OutsideCall():
                check_call(node, self.containers, self.element)
            case Effect():
                self.effect(node)
            case Loop():
                self.loop(node)
            case Elementwise() | Copy() | Transpose() | Reduce() | Contraction() | Cholesky() | Solve() | Fourier():
                self.library_node(node)
            case If(conditions, bodies) if len(conditions) != len(bodies):
                raise InvalidProgram(f"it has {len(conditions)} conditions but {len(bodies)} bodies")
            case _:
                for expr in expressions(node):
                    self.element(expr)

    def effect(self, node: Effect) -> None:
        if isinstance(node, Foreign) and (others := node.effects.difference(FOREIGN_EFFECTS)):
            raise InvalidProgram(f"foreign code cannot have the effect {min(others)}")
        if isinstance(node, Push | Pop) and node.effects != type(node)((), id=node.id).effects:
            raise InvalidProgram(f"the effects of a {type(node).__name__.lower()} cannot be changed")
        for expr in node.inputs:
            if not isinstance(expr, Ref):
                self.element(expr)
        match node:
            case Push((queue,), (_,)):
                self.element(queue)
            case Pop((queue, _, count), ()):
                self.element(queue)
                self.index(count)
            case Lapack():
                self.lapack(node)
            case Foreign(outputs, inputs, connectors) if len(connectors) == len(outputs) + len(inputs):
                are_names = len(set(connectors)) == len(connectors) and all(map(str.isidentifier, connectors))
                if not node.library and not are_names:
                    raise InvalidProgram("its connectors need names that are identifiers and differ")
            case _:
                raise InvalidProgram(f"it has the wrong number of operands for a {type(node).__name__.lower()}")

    def lapack(self, node: Lapack) -> None:
        matrix, info, pivots, right = operands_of(node)
        if node.effects:
            raise InvalidProgram(f"{node.routine} cannot have the effect {min(node.effects)}")
        if not (dtype := type_of(matrix, self.containers)).is_float or dtype.is_narrow_float:
            raise InvalidProgram(
                f"{matrix.name} is {dtype}, but LAPACK takes float32, float64, complex64 or complex128"
            )
        for ref, needed in ((right, dtype), (pivots, DType.int32)):
            if ref and (found := type_of(ref, self.containers)) is not needed:
                raise InvalidProgram(f"{ref.name} is {found}, but {node.routine} needs {needed} there")
        self.index(info)
        if problem := extent_mismatch(node, {}):
            raise InvalidProgram(problem)

    def loop(self, loop: Loop) -> None:
        self.ref(Ref(loop.var))
        for expr in (Ref(loop.var), *expressions(loop)):
            self.index(expr)
        if (dtype := self.containers[loop.var].dtype).size < 4:
            raise InvalidProgram(f"{loop.var} is {dtype}, but a loop variable needs at least 32 bits")
        for name in loop.reductions:
            type_of(Ref(name), self.containers)
        if poly(loop.step).constant == 0:
            raise InvalidProgram(f"loop {loop.var} has the step 0")
        if not 0 <= loop.lanes <= MOST_VECTORS:
            raise InvalidProgram(f"loop {loop.var} has {loop.lanes} vectors side by side; the most is {MOST_VECTORS}")
        if loop.threads and loop.threads.block_size < 1:
            raise InvalidProgram(f"loop {loop.var} has the block size {loop.threads.block_size}")
        if loop.var in names(*expressions(loop)):
            raise InvalidProgram(f"the range of loop {loop.var} uses {loop.var} itself")
        if changed := written(loop.body) & {loop.var, *names(*expressions(loop))}:
            raise InvalidProgram(f"the body of loop {loop.var} changes {min(changed)}, which its header uses")

    def library_node(self, node: Operation) -> None:
        for expr in expressions(node):
            type_of(expr, self.containers)
        if isinstance(node, Reduce):
            if node.op not in COMMUTATIVE:
                raise InvalidProgram(f"cannot reduce with {node.op}; the operators are {', '.join(COMMUTATIVE)}")
            total = subscript(node.target, [ONE] * len(node.target.slices))
            type_of(op(node.op, total, total), self.containers)
        if isinstance(node, Cholesky | Solve) and not type_of(node.target, self.containers).is_float:
            raise InvalidProgram(f"{node.target.name} needs a floating-point type")
        if isinstance(node, Fourier) and not type_of(node.target, self.containers).is_complex:
            raise InvalidProgram(f"{node.target.name} needs a complex type")
        scalars = (node.alpha, node.beta) if isinstance(node, Contraction) else ()
        for scalar in (node.initial,) if isinstance(node, Reduce) and node.initial else scalars:
            self.element(scalar)
        if problem := extent_mismatch(node, {}):
            raise InvalidProgram(problem)


def _writer_of(name: str, statement: Statement) -> Node:
    writers = (
        node for node in walk(statement) if isinstance(node, Operation | Effect | Loop) and name in written(node)
    )
    return next(writers)
