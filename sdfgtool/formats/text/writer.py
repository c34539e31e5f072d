"""Prints a program in the text form, with each element's id in a comment."""

from __future__ import annotations

from sdfgtool.errors import InvalidProgram
from sdfgtool.formats.text.calls import call_text
from sdfgtool.formats.text.lowered import lowered_header, lowered_statement
from sdfgtool.formats.text.parameters import signature_and_preamble
from sdfgtool.formats.text.vocabulary import EXTENT, RANGES, implicit_type, loses_fraction
from sdfgtool.ir.dtypes import DType
from sdfgtool.ir.expr import ONE, TRUE, ZERO, names
from sdfgtool.ir.lapack import by_role
from sdfgtool.ir.layout import row_major
from sdfgtool.ir.lowered import Function, Lowered, Varying
from sdfgtool.ir.nodes import (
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
    Program,
    Push,
    Reduce,
    Sequence,
    Solve,
    Tasklet,
    Transpose,
    While,
)
from sdfgtool.ir.spelling import escape, spell, spell_all
from sdfgtool.ir.tree import every, expressions, flatten, walk
from sdfgtool.ir.typecheck import type_of

_INDENT = "    "
_WIDTH = 100


def write(program: Program) -> bytes:
    return listing(program)[0].encode()


def listing(program: Program) -> tuple[str, dict[int, int]]:
    """The text, and the line of each element that has one. The program may have faults."""
    writer = _Writer(program)
    return "".join(f"{line}\n" for line in writer.lines), writer.numbers


class _Writer:
    def __init__(self, program: Program) -> None:
        self.containers = program.containers
        self.numbers: dict[int, int] = {}
        arguments, preamble = signature_and_preamble(program, lambda name: declaration(self.containers[name]))
        name = escape(program.name) if program.name.isidentifier() else "program"
        self.lines = [f"def {name}({', '.join(arguments)}):"]
        if len(self.lines[0]) > _WIDTH:
            self.lines = [f"def {name}(", *(f"{_INDENT}{argument}," for argument in arguments), "):"]
        for function in reversed(program.functions if isinstance(program, Lowered) else ()):
            self.lines[:0] = self.function(function)
        for text in preamble:
            self.line(1, text)
        if program.strict_fp:
            self.line(1, "strict_fp()")
        if program.global_code:
            self.line(1, f"global_code({program.global_code!r})")
        body = flatten(program.body)
        nested = {name for sequence in every(Sequence, body) for name in sequence.locals} - set(body.locals)
        explicit = self.needing_declaration(body) - nested - set(program.arguments)
        self.suite(Sequence(body.children, tuple(name for name in self.containers if name in explicit), id=0), 1)

    def function(self, function: Function) -> list[str]:
        outer, self.lines = self.lines, []
        self.line(0, f"def {function.name}({', '.join(declaration(self.containers[n]) for n in function.parameters)}):")
        self.suite(function.body, 1)
        if function.results:
            self.line(1, f"return {', '.join(map(escape, function.results))}")
        lines, self.lines = self.lines, outer
        return [*lines, ""]

    def needing_declaration(self, body: Sequence) -> set[str]:
        """All that are used, but for scalars whose first appearance gives their type."""
        seen: dict[str, bool] = {}
        for node in walk(body):
            exprs = expressions(node)
            defines = isinstance(node, Tasklet) and node.target.is_scalar
            for name in names(*exprs[defines:]) & self.containers.keys():
                seen.setdefault(name, True)
                seen.update(dict.fromkeys(names(*self.containers[name].layout_exprs), True))
            if isinstance(node, Loop) and node.var in self.containers:
                seen.setdefault(node.var, self.containers[node.var].dtype is not DType.int64)
            if not isinstance(node, Operation) or node.target.name not in self.containers:
                continue
            try:
                if loses_fraction(node, self.containers):
                    seen[node.target.name] = True
                if isinstance(node, Tasklet) and defines:
                    implied = implicit_type(type_of(node.value, self.containers))
                    seen.setdefault(node.target.name, self.containers[node.target.name].dtype is not implied)
            except InvalidProgram:  # A statement that is still being edited implies no type.
                seen[node.target.name] = True
        return {name for name, needed in seen.items() if needed}

    def line(self, depth: int, text: str, node: Node | None = None) -> None:
        self.lines.append(_INDENT * depth + text + (f"  # @{node.id}" if node else ""))
        if node:
            self.numbers[node.id] = len(self.lines)

    def suite(self, sequence: Sequence, depth: int) -> None:
        flat, lines_before = flatten(sequence), len(self.lines)
        for name in dict.fromkeys(flat.locals):
            self.line(depth, declaration(self.containers[name]))
        for child in flat.children:
            match child:
                case Block(operations):
                    for operation in operations:
                        self.line(depth, statement(operation), operation)
                case Jump(kind):
                    self.line(depth, kind, child)
                case Effect():
                    self.line(depth, statement(child), child)
                case If():
                    self.branches(child, depth)
                case _:
                    self.line(depth, header(child), child)
                    self.suite(child if isinstance(child, Sequence) else child.body, depth + 1)
        if len(self.lines) == lines_before:
            self.line(depth, "pass")

    def branches(self, node: If, depth: int) -> None:
        for at, (condition, body) in enumerate(zip(node.conditions, node.bodies, strict=True)):
            if at == 0:
                self.line(depth, f"if {spell(condition)}:", node)
            elif at == len(node.conditions) - 1 and condition == TRUE:
                self.line(depth, "else:")
            else:
                self.line(depth, f"elif {spell(condition)}:")
            self.suite(body, depth + 1)


def declaration(container: Container) -> str:
    annotation = EXTENT if container.is_extent else container.opaque or str(container.dtype)
    if isinstance(container, Varying):
        annotation = f"varying({annotation})"
    if container.shape:
        annotation += f"[{', '.join(spell(extent) if extent else '...' for extent in container.shape)}]"
    options = ""
    if container.strides != row_major(container.shape):
        options += f", strides=[{spell_all(container.strides)}]"
    if container.storage != "default":
        options += f', storage="{container.storage}"'
    if container.persistent:
        options += ", persistent=True"
    if container.values:
        options += f", values=[{spell_all(container.values)}]"
    if options:
        annotation = f"array({annotation}{options})"
    if container.assumed is not None:
        annotation = f"assume({annotation}, {container.assumed})"
    return f"{escape(container.name)}: {annotation}"


def header(node: Loop | While | Sequence) -> str:
    if text := lowered_header(node):
        return text
    if not isinstance(node, Loop):
        return f"while {spell(node.condition)}:" if isinstance(node, While) else "with call():"
    arguments = [spell(node.start), spell(node.stop)]
    if node.step != ONE:
        arguments.append(spell(node.step))
    elif node.start == ZERO:
        del arguments[0]
    if node.reductions and node.kind == "reduce":
        arguments.append(f"into=[{', '.join(map(escape, node.reductions))}]")
    if node.schedule != "sequential":
        arguments.append(f'schedule="{node.schedule}"')
    if node.threads and node.schedule == "gpu_device":
        arguments.append(f'axis="{node.threads.axis}", block_size={node.threads.block_size}')
    if node.unroll:
        arguments.append("unroll=True")
    if node.lanes:
        arguments.append(f"lanes={node.lanes}")
    return f"for {escape(node.var)} in {RANGES[node.kind]}({', '.join(arguments)}):"


def statement(node: Operation | Effect) -> str:
    if text := lowered_statement(node):
        return text
    return _effect(node) if isinstance(node, Effect) else f"{spell(node.target)} = {_right_side(node)}"


def _effect(node: Effect) -> str:
    if isinstance(node, Lapack):
        upper = ", lower=False" * (node.routine == "potrf" and not node.lower)
        return f"{node.routine}({spell_all(tuple(by_role(node).values()))}{upper})"
    if isinstance(node, OutsideCall):
        return call_text(node)
    if not isinstance(node, Foreign):
        return f"{'push' if isinstance(node, Push) else 'pop'}({spell_all(tuple(expressions(node)))})"
    pairs = [f"{name!r}: {spell(expr)}" for name, expr in zip(node.connectors, expressions(node), strict=False)]
    outputs, inputs = ", ".join(pairs[: len(node.outputs)]), ", ".join(pairs[len(node.outputs) :])
    library = f", library={node.library!r}" * bool(node.library)
    effects = f", effects={sorted(node.effects)}" * bool(node.effects)
    return f"foreign({node.code!r}, inputs={{{inputs}}}, outputs={{{outputs}}}{library}{effects})"


def _right_side(operation: Operation) -> str:
    match operation:
        case Copy(_, value):
            return f"copy({spell(value)})"
        case Cholesky(_, value, lower):
            return f"cholesky({spell(value)}{', lower=False' * (not lower)})"
        case Solve(_, matrix, right):
            return f"solve({spell_all((matrix, right))})" if right else f"inverse({spell(matrix)})"
        case Fourier(_, value, inverse):
            return f"fft({spell(value)}{', inverse=True' * inverse})"
        case Transpose(_, value, axes):
            return f"transpose({spell(value)}, axes={list(axes)})"
        case Reduce(_, value, name, axes, initial):
            start = f", initial={spell(initial)}" if initial else ""
            return f'reduce("{name}", {spell(value)}, axes={list(axes)}{start})'
        case Contraction(_, subscripts, factors, alpha, beta):
            scales = f", alpha={spell(alpha)}" if alpha != ONE else ""
            scales += f", beta={spell(beta)}" if beta != ZERO else ""
            return f"einsum({subscripts!r}, {spell_all(factors)}{scales})"
    assert isinstance(operation, Tasklet | Elementwise)
    return spell(operation.value)
