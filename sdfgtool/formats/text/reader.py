"""Parses the text form."""

from __future__ import annotations

import ast
import io
import re
import warnings
from dataclasses import replace
from typing import Any, get_args

from sdfgtool.analysis.findings import Finding, Findings
from sdfgtool.analysis.requests import with_buffers
from sdfgtool.errors import InvalidProgram, suggestion
from sdfgtool.formats.effects import declared, migrated
from sdfgtool.formats.expressions import SourceReader, excerpt, expanded, plain_name
from sdfgtool.formats.text.calls import read_call
from sdfgtool.formats.text.parameters import read_parameters
from sdfgtool.formats.text.vocabulary import EXTENT, OPAQUE, RANGES, implicit_type, loses_fraction
from sdfgtool.ir.algebra import direction, simplify
from sdfgtool.ir.callbacks import ADDRESS, with_reach
from sdfgtool.ir.draft import Draft
from sdfgtool.ir.dtypes import DType
from sdfgtool.ir.effects import FOREIGN_EFFECTS
from sdfgtool.ir.expr import ONE, TRUE, ZERO, Expr, Ref, Slice, integer, names
from sdfgtool.ir.lapack import ROLES, lapack_call
from sdfgtool.ir.layout import known_shape, row_major, whole
from sdfgtool.ir.nodes import (
    MOST_VECTORS,
    Axis,
    Block,
    Cholesky,
    Container,
    Contraction,
    Copy,
    Elementwise,
    Foreign,
    Fourier,
    If,
    Jump,
    Loop,
    Node,
    Operation,
    Pop,
    Program,
    Push,
    Reduce,
    Schedule,
    Sequence,
    Solve,
    Source,
    Statement,
    Storage,
    Tasklet,
    Threads,
    Transpose,
    While,
)
from sdfgtool.ir.spelling import unescape
from sdfgtool.ir.typecheck import type_of

_ID_COMMENT = re.compile(r"#\s*@(-?\d{1,15})\s*$")


def read(text: str, name: str, findings: Findings, after: Program | None = None) -> Program:
    """New ids come `after` all that another program has handed out."""
    try:
        with warnings.catch_warnings(action="ignore"):
            module = ast.parse(text).body
    except (SyntaxError, ValueError, MemoryError) as error:
        place = f"line {error.lineno}: {error.msg}" if isinstance(error, SyntaxError) and error.lineno else error
        raise InvalidProgram(f"neither JSON nor a program in the text form ({place})") from None
    match [statement for statement in module if not _is_remark(statement)]:
        case [ast.FunctionDef() as function]:
            reader = TextReader(text, name, findings)
            if after:
                reader.draft.last_id = max(reader.draft.last_id, after.last_id)
                reader.draft.last_private_id = min(reader.draft.last_private_id, after.last_private_id)
            return reader.program(function)
    raise InvalidProgram("neither JSON nor a program in the text form, which is a single `def`")


def _is_remark(statement: ast.stmt) -> bool:
    match statement:
        case ast.Pass() | ast.Expr(ast.Constant(str())):
            return True
    return False


def _options(call: ast.Call, *allowed: str) -> dict[str, ast.expr]:
    options = {keyword.arg or "**": keyword.value for keyword in call.keywords}
    for option in options:
        if option not in allowed:
            raise InvalidProgram(f"{ast.unparse(call.func)} has no option {option}{suggestion(option, allowed)}")
    return options


def _choice(node: ast.expr | None, choices: tuple[Any, ...]) -> Any:
    """The first choice is the default."""
    if node is None:
        return choices[0]
    if isinstance(node, ast.Constant) and node.value in choices:
        return node.value
    raise InvalidProgram(f"expected one of {', '.join(map(repr, choices))}, found {excerpt(node)}")


def _listed(node: ast.expr) -> list[ast.expr]:
    return node.elts if isinstance(node, ast.List | ast.Tuple) else [node]


def _text(node: ast.expr) -> str:
    if isinstance(node, ast.Constant) and isinstance(node.value, str):
        return node.value
    raise InvalidProgram(f"expected a string, found {excerpt(node)}")


def _connected(node: ast.expr) -> list[tuple[str, ast.expr]]:
    if not isinstance(node, ast.Dict):
        raise InvalidProgram(f'expected connectors such as {{"a": A[i]}}, found {excerpt(node)}')
    return [(_text(key or node), value) for key, value in zip(node.keys, node.values, strict=True)]


def _axes(node: ast.expr | None, default: range) -> tuple[int, ...]:
    if node is None:
        return tuple(default)
    axes = [axis.value for axis in _listed(node) if isinstance(axis, ast.Constant) and isinstance(axis.value, int)]
    if len(axes) < len(_listed(node)):
        raise InvalidProgram(f"axes are numbers, not {excerpt(node)}")
    return tuple(axes)


class TextReader(SourceReader):
    def __init__(self, text: str, file: str, findings: Findings) -> None:
        self.file, self.findings, self.draft = file, findings, Draft()
        self.containers = self.draft.containers
        self.undeclared: set[str] = set()
        ids: dict[int, int] = {}
        for number, line in enumerate(io.StringIO(text, newline=None), 1):
            if (comment := _ID_COMMENT.search(line)) and int(comment[1]):
                ids.setdefault(int(comment[1]), number)  # A copied line gets an id of its own.
        self.ids_by_line = {number: element for element, number in ids.items()}
        self.draft.last_id, self.draft.last_private_id = max([0, *ids]), min([0, *ids])

    def program(self, function: ast.FunctionDef) -> Program:
        signature = function.args
        if signature.vararg or signature.kwarg or signature.kwonlyargs or signature.posonlyargs or signature.defaults:
            raise InvalidProgram(f"line {function.lineno}: arguments have the form `name: type`")
        if function.decorator_list or (function.returns and ast.unparse(function.returns) != "None"):
            raise InvalidProgram(f"line {function.lineno}: a program has no decorator and returns nothing")
        statements, code = [statement for statement in function.body if not _is_remark(statement)], ""
        parameters, declarations, statements = read_parameters(function, statements)
        for argument in declarations:
            try:
                self.declare(argument.arg, argument.annotation)
            except InvalidProgram as error:
                raise InvalidProgram(f"line {argument.lineno}: {error}") from None
        sizes = names(*(expr for container in self.containers.values() for expr in container.layout_exprs))
        for size in sorted(sizes - self.containers.keys()):
            self.containers[size] = Container(size, DType.int64)
        arguments = tuple(self.containers)
        if is_strict := bool(statements) and ast.unparse(statements[0]) == "strict_fp()":
            del statements[0]
        match statements:
            case [ast.Expr(ast.Call(ast.Name("global_code"), [ast.Constant(str(code))], [])), *statements]:
                pass
        body = with_buffers(replace(self.suite(statements), id=0, locals=()), self.containers)
        program = with_reach(replace(self.draft.finish(body), name=unescape(function.name), arguments=arguments))
        return replace(program, global_code=code, strict_fp=is_strict, parameters=parameters)

    def declare(self, written_name: str, annotation: ast.expr | None) -> str:
        name, options, extents = unescape(written_name), {}, []
        if name in self.containers:
            raise InvalidProgram(f"{name} is declared twice, or after its first use")
        annotation, assumed = self.assumption(annotation)
        if isinstance(annotation, ast.Call) and ast.unparse(annotation.func) == "array" and len(annotation.args) == 1:
            options, annotation = _options(annotation, "strides", "storage", "persistent", "values"), annotation.args[0]
        if isinstance(annotation, ast.Subscript):
            extents, annotation = _listed(annotation.slice), annotation.value
        kind = ast.unparse(annotation) if annotation else "no type"
        if kind not in (*DType.__members__, EXTENT, *OPAQUE):
            raise InvalidProgram(
                f"{name} needs a type such as float64[N], not {kind}{suggestion(kind, DType.__members__)}"
            )
        shape = tuple(None if ast.unparse(extent) == "..." else self.index(extent) for extent in extents)
        strides = tuple(map(self.index, _listed(options["strides"]))) if "strides" in options else row_major(shape)
        dtype = DType.int64 if kind == EXTENT else ADDRESS if kind in OPAQUE else DType[kind]
        storage = _choice(options.get("storage"), get_args(Storage))
        persistent = bool(_choice(options.get("persistent"), (False, True)))
        values = tuple(map(self.read, _listed(options.get("values", ast.List([])))))
        self.containers[name] = Container(
            name, dtype, shape, strides, storage, kind == EXTENT, persistent, values, assumed, OPAQUE.get(kind, "")
        )
        return name

    def assumption(self, annotation: ast.expr | None) -> tuple[ast.expr | None, int | None]:
        """The type and the value in `assume(int64, 1)`."""
        if not isinstance(annotation, ast.Call) or ast.unparse(annotation.func) != "assume":
            return annotation, None
        is_pair = len(annotation.args) == 2 and not annotation.keywords
        if not is_pair or (value := integer(self.index(annotation.args[1]))) is None:
            raise InvalidProgram(f"expected a type and an integer, as in assume(int64, 1), found {excerpt(annotation)}")
        return annotation.args[0], value

    def suite(self, statements: list[ast.stmt]) -> Sequence:
        children: list[Statement] = []
        owned = []
        for statement in statements:
            if _is_remark(statement):
                continue
            source = Source(self.file, statement.lineno)
            if isinstance(statement, ast.AnnAssign) and (name := plain_name(statement.target)):
                try:
                    owned.append(self.declare(name, statement.annotation))
                except InvalidProgram as error:
                    self.findings.append(Finding("error", str(error), None, source))
                if statement.value is None:
                    continue
                statement = ast.copy_location(ast.Assign([statement.target], statement.value), statement)
            at = Node(id=self.ids_by_line.pop(statement.lineno, 0) or self.draft.next_id(), source=source)
            with self.findings.catching(at):
                children.append(self.statement(statement, at))
        return replace(self.draft.sequence(children), locals=tuple(owned))

    def statement(self, statement: ast.stmt, at: Node) -> Statement:
        place: dict[str, Any] = {"id": at.id, "source": at.source}
        match statement:
            case ast.AugAssign():
                return self.statement(expanded(statement), at)
            case ast.Assign([target], value):
                operation = self.operation(target, value, place)
                self.check_implied_type(operation)
                return Block((operation,), id=self.draft.private_id())
            case ast.For(counter, ast.Call() as header, body, []) if var := plain_name(counter):
                return self.loop(unescape(var), header, body, place)
            case ast.While(test, body, []):
                return While(self.read(test), self.suite(body), **place)
            case ast.If():
                conditions, bodies = zip(*self.branches(statement), strict=True)
                return If(conditions, bodies, **place)
            case ast.With([ast.withitem(ast.Call(ast.Name("call"), [], []), None)], body):
                return replace(self.suite(body), kind="call", **place)
            case ast.Expr(ast.Call(ast.Name("push"), [queue, value], [])):
                return Push((self.operand(queue),), (self.read(value),), **place)
            case ast.Expr(ast.Call(ast.Name("pop"), [_, _, _] as outputs, [])):
                return Pop(tuple(map(self.operand, outputs)), **place)
            case ast.Expr(ast.Call(ast.Name("foreign"), [ast.Constant(str(code))]) as call):
                return self.foreign(code, _options(call, "inputs", "outputs", "library", "effects"), place)
            case ast.Expr(ast.Call(ast.Name(name), operands) as call) if name in ROLES:
                lower = _choice(_options(call, *["lower"] * (name == "potrf")).get("lower"), (True, False))
                return lapack_call(name, list(map(self.operand, operands)), bool(lower), **place)
            case ast.Expr(ast.Call() as call) if outside := read_call(call, self, place):
                return outside
            case ast.Break():
                return Jump("break", **place)
            case ast.Continue():
                return Jump("continue", **place)
            case ast.Return(None):
                return Jump("return", **place)
        raise InvalidProgram(f"{excerpt(statement)} is not part of the text form")

    def foreign(self, code: str, options: dict[str, ast.expr], place: dict[str, Any]) -> Foreign:
        outputs, inputs = (_connected(options.get(side, ast.Dict([], []))) for side in ("outputs", "inputs"))
        stated = _listed(options.get("effects", ast.List([])))
        node = Foreign(
            tuple(self.operand(value) for _, value in outputs),
            tuple(self.read(value) for _, value in inputs),
            tuple(name for name, _ in (*outputs, *inputs)),
            code,
            _text(options.get("library", ast.Constant(""))),
            effects=frozenset(_choice(each, FOREIGN_EFFECTS) for each in stated),
            **place,
        )
        return declared(migrated(node))

    def branches(self, statement: ast.If) -> list[tuple[Expr, Sequence]]:
        first = self.read(statement.test), self.suite(statement.body)
        match statement.orelse:
            case []:
                return [first]
            case [ast.If() as chained] if chained.col_offset == statement.col_offset:
                return [first, *self.branches(chained)]
        return [first, (TRUE, self.suite(statement.orelse))]

    def loop(self, var: str, header: ast.Call, body: list[ast.stmt], place: dict[str, Any]) -> Loop:
        kind = next((kind for kind, name in RANGES.items() if name == ast.unparse(header.func)), None)
        if kind is None or not 1 <= len(header.args) <= 3:
            raise InvalidProgram(f"a loop runs over {', '.join(RANGES.values())}, with one to three bounds")
        options = _options(header, "schedule", "unroll", "lanes", "axis", "block_size", *["into"] * (kind == "reduce"))
        bounds = list(map(self.index, header.args))
        start, stop, step = (ZERO, *bounds, ONE) if len(bounds) == 1 else (*bounds, ONE)[:3]
        self.containers.setdefault(var, Container(var, DType.int64))
        schedule = _choice(options.get("schedule"), get_args(Schedule))
        into = tuple(unescape(ast.unparse(name)) for name in _listed(options.get("into", ast.List([]))))
        unroll = bool(_choice(options.get("unroll"), (False, True)))
        threads, lanes = self.threads(options), int(_choice(options.get("lanes"), tuple(range(MOST_VECTORS + 1))))
        loop = Loop(var, start, stop, self.suite(body), step, kind, schedule, into, unroll, **place)
        return replace(loop, threads=threads, lanes=lanes)

    def threads(self, options: dict[str, ast.expr]) -> Threads | None:
        if "axis" not in options and "block_size" not in options:
            return None
        if (size := integer(self.index(options.get("block_size", ast.Constant(0.0))))) is None:
            raise InvalidProgram("an axis needs a block_size, which is a number")
        return Threads(_choice(options.get("axis"), get_args(Axis)), size)

    def operation(self, left: ast.expr, right: ast.expr, place: dict[str, Any]) -> Operation:
        target = self.operand(left)
        match right:
            case ast.Call(ast.Name("copy"), [source], []):
                return Copy(target, self.operand(source), **place)
            case ast.Call(ast.Name("cholesky"), [source]):
                lower = bool(_choice(_options(right, "lower").get("lower"), (True, False)))
                return Cholesky(target, self.operand(source), lower, **place)
            case ast.Call(ast.Name("solve"), [matrix, known], []):
                return Solve(target, self.operand(matrix), self.operand(known), **place)
            case ast.Call(ast.Name("inverse"), [matrix], []):
                return Solve(target, self.operand(matrix), **place)
            case ast.Call(ast.Name("fft"), [source]):
                inverse = bool(_choice(_options(right, "inverse").get("inverse"), (False, True)))
                return Fourier(target, self.operand(source), inverse, **place)
            case ast.Call(ast.Name("transpose"), [source]):
                region = self.operand(source)
                axes = _axes(_options(right, "axes").get("axes"), range(len(region.slices))[::-1])
                return Transpose(target, region, axes, **place)
            case ast.Call(ast.Name("reduce"), [ast.Constant(str(name)), source]):
                region, options = self.operand(source), _options(right, "axes", "initial")
                initial = self.read(options["initial"]) if "initial" in options else None
                return Reduce(
                    target, region, name, _axes(options.get("axes"), range(len(region.slices))), initial, **place
                )
            case ast.Call(ast.Name("einsum"), [ast.Constant(str(subscripts)), *factors]):
                scales = {name: self.read(scale) for name, scale in _options(right, "alpha", "beta").items()}
                operands = tuple(map(self.operand, factors))
                return Contraction(
                    target, subscripts, operands, scales.get("alpha", ONE), scales.get("beta", ZERO), **place
                )
        value = self.read(right)
        if target.is_scalar and target.name not in self.containers:
            self.containers[target.name] = Container(target.name, DType.float64)  # Stands if the value is faulty.
            self.containers[target.name] = Container(target.name, implicit_type(type_of(value, self.containers)))
            self.undeclared.add(target.name)
        return (Elementwise if target.slices else Tasklet)(target, value, **place)

    def check_implied_type(self, operation: Operation) -> None:
        """After `s = 0`, Python would let `s += 0.5` keep its fraction."""
        name = operation.target.name
        if name in self.undeclared and loses_fraction(operation, self.containers):
            raise InvalidProgram(
                f"{name} is {self.containers[name].dtype} by its first value, but gets a floating-point one here; "
                f"declare it, as in `{name}: float64`"
            )

    def operand(self, node: ast.expr) -> Ref:
        if not isinstance(ref := self.read(node), Ref):
            raise InvalidProgram(f"{excerpt(node)} is not a container or a part of one")
        return ref

    def index(self, node: ast.expr) -> Expr:
        return simplify(self.read(node))

    def name(self, name: str) -> Expr:
        shape = known_shape(self.containers[name]) if name in self.containers else None
        return Ref(name, whole(shape or ()))

    def subscript(self, base: ast.expr, index: list[ast.expr]) -> Expr:
        bare = super().subscript(base, [])
        assert isinstance(bare, Ref)
        layout = bare.view or self.containers.get(bare.name)
        extents = (*(layout.shape if layout else ()), *[None] * len(index))
        return replace(bare, index=tuple(map(self.position_in, index, extents)))

    def position_in(self, node: ast.expr, extent: Expr | None) -> Expr:
        if not isinstance(node, ast.Slice):
            return self.index(node)
        step = self.index(node.step) if node.step else ONE
        stop = self.index(node.upper) if node.upper else extent
        if stop is None or (direction(step) < 0 and not (node.lower and node.upper)):
            raise InvalidProgram(f"the slice {excerpt(node)} needs both its ends")
        if node.upper and not isinstance(node.upper, ast.Call) and direction(step) > 0 and (integer(stop) or 0) < 0:
            raise InvalidProgram(f"in the slice {excerpt(node)}, a negative end does not count from the back")
        return Slice(self.index(node.lower) if node.lower else ZERO, stop, step)
