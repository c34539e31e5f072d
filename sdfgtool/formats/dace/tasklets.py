"""A Python tasklet as operations and control flow: one Tasklet for each assignment."""

from __future__ import annotations

import ast
from collections.abc import Callable

from sdfgtool.errors import InvalidProgram, Unsupported
from sdfgtool.formats.c_loops import counted_loop
from sdfgtool.formats.dace.callbacks import is_callback, read_callback, read_printf, refuse_opaque_in_cpp
from sdfgtool.formats.dace.cpp import code_of
from sdfgtool.formats.dace.expressions import Code, dtype_named, is_builtin
from sdfgtool.formats.dace.foreign import read_cpp_tasklet
from sdfgtool.formats.dace.graph import Vertex
from sdfgtool.formats.dace.memlets import Operand, Port
from sdfgtool.formats.dace.procedures import is_procedure, procedure_call, without_output_arguments
from sdfgtool.formats.dace.scope import Scope
from sdfgtool.formats.dace.streams import pop
from sdfgtool.formats.dace.surroundings import note_code
from sdfgtool.formats.dace.vectors import by_lanes, is_vector
from sdfgtool.formats.dace.writes import Piece, assignment, beside, in_blocks, store
from sdfgtool.formats.expressions import excerpt, expanded, parse_statements
from sdfgtool.ir.algebra import direction, poly
from sdfgtool.ir.dtypes import DType
from sdfgtool.ir.expr import ONE, TRUE, ZERO, Expr, Ref, Slice, names, op
from sdfgtool.ir.layout import subscript
from sdfgtool.ir.nodes import If, Jump, Node, Sequence, Tasklet, While
from sdfgtool.ir.typecheck import converted, type_of

_ORDER = "__pystate"  # DaCe passes it through callbacks, only to keep their order.
_OWN_CODE = frozenset(("code_global", "code_init", "code_exit", "state_fields"))


def read_tasklet(vertex: Vertex, inputs: list[Port], outputs: list[Port], scope: Scope) -> list[Piece]:
    attributes = vertex.attributes
    text, language = code_of(attributes["code"].required())
    if not _OWN_CODE.isdisjoint(attributes.value):
        note_code(attributes, scope.shared)
    if any(port.operand.edge.data == _ORDER for port in outputs):
        inputs, outputs = ([port for port in ports if port.operand.edge.data != _ORDER] for ports in (inputs, outputs))
    if language == "CPP":
        refuse_opaque_in_cpp(text, inputs + outputs, scope)
        return read_cpp_tasklet(text, vertex, inputs, outputs, scope) if text.strip() else []
    if language != "Python":
        raise Unsupported(f"a tasklet in {language}")

    def read(inputs: list[Port], outputs: list[Port]) -> list[Piece]:
        return _Tasklet(vertex, inputs, outputs, scope).pieces(
            list(map(without_output_arguments, parse_statements(text)))
        )

    return by_lanes(inputs, outputs, scope, read) if any(map(is_vector, inputs + outputs)) else read(inputs, outputs)


def read_statements(
    statements: list[ast.stmt], values: dict[str, Expr], vertex: Vertex, scope: Scope
) -> tuple[list[Piece], dict[str, Ref]]:
    """A library node's Python code, in which names have these values. Also gives the locals that it assigns."""
    code = _Tasklet(vertex, [], [], scope)
    code.bound |= values
    code.is_placed = True
    return code.suite(statements), code.locals


class _Tasklet(Code):
    """`hoisted` has the pops and calls that the statement being read needs ahead of it."""

    def __init__(self, vertex: Vertex, inputs: list[Port], outputs: list[Port], scope: Scope) -> None:
        super().__init__(scope)
        self.vertex, self.scope, self.draft, self.at = vertex, scope, scope.draft, vertex.at
        self.inputs = {port.connector: port.operand for port in inputs}
        self.outputs: dict[str, list[Operand]] = {}
        for port in outputs:
            self.outputs.setdefault(port.connector, []).append(port.operand)
        self.input_types, self.output_types = _value_types(inputs, False), _value_types(outputs, True)
        self.locals: dict[str, Ref] = {}
        self.hoisted: list[Piece] = []
        self.is_placed = False

    def place(self) -> Node:
        """The first piece takes the tasklet's id."""
        is_first, self.is_placed = not self.is_placed, True
        return self.at if is_first else beside(self.at, self.scope)

    def through(self, dtype: DType | None, value: Expr) -> Expr:
        return converted(value, dtype, self.containers) if dtype else value

    def pieces(self, statements: list[ast.stmt]) -> list[Piece]:
        values = {
            name: self.through(self.input_types.get(name), self.popped(each) if each.is_stream else each.ref)
            for name, each in self.inputs.items()
            if each.is_single and not (each.is_stream and each.is_dynamic)
        }
        self.bound |= values
        pops, self.hoisted = self.hoisted, []
        if len(statements) == len(self.outputs) == 1 and type(single := statements[0]) is ast.Assign:
            target, *others = single.targets
            if type(target) is ast.Name and not others and len(self.outputs.get(target.id, ())) == 1:
                return pops + self.statement(single)
        # In general, values are read before the code runs, and those that are not dynamic are stored after it.
        # A dynamic input, or one that nothing here can change, is read where it is used, perhaps under a condition.
        syntax = [node for statement in statements for node in ast.walk(statement)]
        assigned = {node.id for node in syntax if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store)}
        subscripts = [node for node in syntax if isinstance(node, ast.Subscript)]
        indexed = {ast.unparse(node.value) for node in subscripts}
        pointers = [self.connector(ast.unparse(node.value)) for node in subscripts if isinstance(node.ctx, ast.Store)]
        changed = {operand.ref.name for operands in self.outputs.values() for operand in operands}
        changed |= {operand.ref.name for operand in pointers if operand}
        counters = {ast.unparse(node.target) for node in syntax if isinstance(node, ast.For)}
        changed |= self.changed_outside(assigned - counters, indexed)
        by_reference = {name for name, each in self.inputs.items() if each.is_dynamic and values.get(name) == each.ref}
        loads: list[Piece] = [
            self.assign(self.local(name, type_of(value, self.containers)), value)
            for name, value in values.items()
            if name not in indexed and (name in assigned or (names(value) & changed and name not in by_reference))
        ]
        deferred = {
            name: self.local(name, self.output_types.get(name) or operands[0].binding.descriptor.dtype)
            for name, operands in self.outputs.items()
            if name in assigned and name not in indexed and all(map(_is_stored_last, operands))
        }
        body = self.suite(statements)
        for name in self.locals.keys() & self.scope.symbols.keys():
            if names(self.scope.symbols[name]) & names(*(out.ref for each in deferred for out in self.outputs[each])):
                raise Unsupported(f"the tasklet's local {name}, which hides a symbol that its memlets use")
        stores = [
            store(out, local, self.place(), self.scope)
            for name, local in deferred.items()
            for out in self.outputs[name]
        ]
        return [*pops, *loads, *body, *stores]

    def changed_outside(self, assigned: set[str], indexed: set[str]) -> set[str]:
        """The containers of the symbols and scalars that the code may assign without a connector."""
        scope, free = self.scope, assigned - self.inputs.keys() - self.outputs.keys()
        changed = names(*(scope.symbols[name] for name in free if name in scope.symbols))
        variables = names(*(scope.symbols[name] for name in free & scope.symbols.keys() if scope.is_variable(name)))
        for name, operand in (*self.inputs.items(), *((name, each[0]) for name, each in self.outputs.items())):
            is_pointer = name in indexed or not operand.is_single or (operand.is_dynamic and name in self.inputs)
            if is_pointer and (moved := variables & names(operand.ref)):
                raise Unsupported(
                    f"a tasklet that assigns {min(moved)}, on which a pointer to {operand.edge.data} depends"
                )
        return {*changed, *(scope.bindings[name].container.name for name in free if name in scope.bindings)}

    def local(self, name: str, dtype: DType) -> Ref:
        self.bound[name] = self.locals[name] = Ref(self.scope.declare(name, dtype))
        return self.locals[name]

    def assign(self, target: Ref, value: Expr) -> Tasklet:
        return assignment(target, value, self.place())

    def popped(self, stream: Operand) -> Ref:
        element = Ref(self.scope.declare("element", stream.binding.container.dtype))
        self.hoisted.append(pop(stream, element, beside(self.at, self.scope), self.scope))
        return element

    # Expressions.

    def name(self, name: str) -> Expr:
        if name in self.bound:
            return self.bound[name]
        if operand := self.connector(name):
            return self.popped(operand) if operand.is_stream and name in self.inputs else _only_element(name, operand)
        return self.scope.as_declared(name, super().name(name))

    def declared_type(self, node: ast.expr) -> DType:
        own = self.output_types.get(node.id) if isinstance(node, ast.Name) else None
        return own or super().declared_type(node)

    def connector(self, name: str) -> Operand | None:
        return self.inputs.get(name) or next(iter(self.outputs.get(name, ())), None)

    def subscript(self, base: ast.expr, index: list[ast.expr]) -> Expr:
        if isinstance(base, ast.Name) and (operand := self.connector(base.id)):
            return self.element_of(operand, index)
        if isinstance(base, ast.Name):
            self.scope.check_indexed_constant(base.id)
        return super().subscript(base, index)

    def element_of(self, operand: Operand, index: list[ast.expr]) -> Ref:
        region, positions = operand.ref, self.indices(index)
        if len(positions) == len(operand.subset):
            return operand.at(tuple(map(_advanced, operand.subset, positions)))
        if positions == (ZERO,) and not region.slices:
            return region
        if len(positions) != len(region.slices):
            raise InvalidProgram(
                f"memlet {operand.edge.id} has {len(region.slices)} dimensions, but {len(index)} indices"
            )
        return subscript(region, positions)

    def call(self, function: str, args: list[ast.expr]) -> Expr:
        owner, _, method = function.partition(".")
        if method == "pop" and not args and (stream := self.inputs.get(owner)) and stream.is_stream:
            return self.name(owner)
        if is_callback(function, self.scope):
            value, pieces = read_callback(function, args, self, self.store)
            if value is None:
                raise InvalidProgram(f"the callback {function} is used as a value, but does not return one number")
            self.hoisted += pieces
            return value
        if function == "floor" and len(args) == 1 and self.is_verbatim:  # C's, which makes a float of an integer.
            return op("floor", self.read(args[0]))
        if is_builtin(function) or not is_procedure(function, self.scope):
            return super().call(function, args)
        result, pieces = procedure_call(function, list(map(self.argument, args)), self.vertex, self.scope)
        self.hoisted += pieces
        return result

    def argument(self, node: ast.expr) -> Expr:
        operand = self.inputs.get(node.id) if isinstance(node, ast.Name) else None
        return operand.ref if operand and not operand.is_single else self.read(node)

    # Statements.

    def sequence(self, statements: list[ast.stmt]) -> Sequence:
        """As in C++, a local that is first assigned in here ends here."""
        outer = dict(self.bound), dict(self.locals), self.hoisted
        self.hoisted = []
        pieces = self.suite(statements)
        self.bound, self.locals, self.hoisted = outer
        return self.draft.sequence(in_blocks(pieces, self.draft))

    def suite(self, statements: list[ast.stmt]) -> list[Piece]:
        return [piece for statement in statements for piece in self.statement(statement)]

    def statement(self, statement: ast.stmt) -> list[Piece]:
        pieces = self.lowered(statement)
        if not self.hoisted:
            return pieces
        own = statement.test if isinstance(statement, ast.If) else statement
        if any(isinstance(node, ast.IfExp | ast.BoolOp | ast.While) for node in ast.walk(own)):
            raise Unsupported(f"a pop or a call that may be skipped or repeated, in {excerpt(own)}")
        hoisted, self.hoisted = self.hoisted, []
        return hoisted + pieces

    def lowered(self, statement: ast.stmt) -> list[Piece]:
        match statement:
            case ast.Assign([ast.Tuple(targets)], ast.Tuple(values)) if len(targets) == len(values):
                saves = [self.saved("value", self.read(value)) for value in values]
                pairs = zip(targets, saves, strict=True)
                return [*saves, *(piece for target, save in pairs for piece in self.store(target, save.target))]
            case ast.Assign([target], value):
                return self.store(target, self.read(value))
            case ast.Assign([*targets, last], value) if self.is_memory(last):
                return self.chained(targets, last, self.read(value))
            case ast.Assign(targets, value):
                save = self.saved("value", self.read(value))
                return [save, *(piece for target in targets for piece in self.store(target, save.target))]
            case ast.Pass() | ast.Expr(ast.Constant()):
                return []
            case ast.AugAssign(ast.Name(name), _, _) if self.is_outside(name):
                return self.update_outside(name, self.read(expanded(statement).value))
            case ast.AugAssign():
                return self.lowered(expanded(statement))
            case ast.AnnAssign(ast.Name(name) as target, annotation, value):
                dtype = dtype_named(ast.unparse(annotation), name)
                if name not in self.locals and name not in self.outputs:
                    self.local(name, dtype)
                    return self.store(target, self.read(value)) if value else []
                return self.store(target, self.through(dtype, self.read(value))) if value else []
            case ast.Expr(ast.Call(ast.Attribute(ast.Name(name) as target, "push"), [value], [])) if any(
                operand.is_stream for operand in self.outputs.get(name, ())
            ):
                return self.store(target, self.read(value))
            case ast.Expr(ast.Call(ast.Name(name), args, [])) if is_callback(name, self.scope):
                return read_callback(name, args, self, self.store)[1]
            case ast.Expr(ast.Call(ast.Name("printf"), args, [])):
                return [read_printf(args, self)]
            case ast.If(test, body, rest):
                at, conditions = self.place(), (self.read(test), TRUE) if rest else (self.read(test),)
                bodies = tuple(self.sequence(branch) for branch in (body, rest) if branch)
                return [If(conditions, bodies, id=at.id, source=at.source)]
            case ast.While(test, body, []):
                at = self.place()
                return [While(self.read(test), self.sequence(body), id=at.id, source=at.source)]
            case ast.For(ast.Name(name), ast.Call(ast.Name("range"), bounds, []), body, []) if 0 < len(bounds) < 4:
                return self.loop(name, list(map(self.read, bounds)), body)
            case ast.Break() | ast.Continue():
                return [Jump("break" if isinstance(statement, ast.Break) else "continue", id=self.place().id)]
        raise Unsupported(f"the statement {excerpt(statement)} in a tasklet")

    def loop(self, name: str, bounds: list[Expr], body: list[ast.stmt]) -> list[Piece]:
        start, stop, step = (ZERO, *bounds, ONE) if len(bounds) == 1 else (*bounds, ONE)[:3]
        outer = dict(self.bound), dict(self.locals)
        var = self.locals.get(name) or self.local(name, DType.int64)
        test = op("lt" if direction(step) > 0 else "gt", var, stop)
        counted = counted_loop(
            self.draft, self.place(), var.name, start, test, op("add", var, step), self.sequence(body)
        )
        if counted is None:
            raise Unsupported(f"a loop over {name} whose body changes its range, in a tasklet")
        if name in self.scope.symbols or name in self.scope.declared:  # The loop has only hidden it.
            self.bound, self.locals = outer
        return list(counted)

    def is_outside(self, name: str) -> bool:
        """Whether it names a symbol or a container, and no connector or local."""
        is_hidden = name in self.locals or self.connector(name)
        return not is_hidden and (
            name in self.scope.symbols or name in self.scope.declared or name in self.scope.arrays
        )

    def update_outside(self, name: str, value: Expr) -> list[Piece]:
        if name not in self.scope.arrays:
            return [self.assign(self.scope.assigned_by_code(name, value), value)]
        binding = self.scope.binding(name)
        self.scope.shared.ordered += 1
        return [self.assign(binding.select(binding.everything()), value)]

    def is_memory(self, target: ast.expr) -> bool:
        """Whether assigning to it writes a container at once."""
        if isinstance(target, ast.Subscript):
            return bool(self.connector(ast.unparse(target.value)))
        operands = self.outputs.get(ast.unparse(target), [])
        return any(each.is_dynamic for each in operands) and not any(each.is_stream for each in operands)

    def chained(self, targets: list[ast.expr], last: ast.expr, value: Expr) -> list[Piece]:
        """The others get what the last target holds afterwards, or with conflict resolution what it held before."""
        operand = self.connector(ast.unparse(last.value if isinstance(last, ast.Subscript) else last))
        if operand and operand.wcr:
            self.scope.shared.ordered += 1
            save = self.saved("old", self.read(last))
            first = [save, *self.store(last, value)]
        else:
            save = self.saved("value", self.through(self.declared_type(last), value))
            first = [save, *self.store(last, save.target)]
        return [*first, *(piece for target in targets for piece in self.store(target, save.target))]

    def saved(self, wanted: str, value: Expr) -> Tasklet:
        return self.assign(Ref(self.scope.declare(wanted, type_of(value, self.containers))), value)

    def store(self, target: ast.expr, value: Expr) -> list[Piece]:
        match target:
            case ast.Name(name) if name in self.locals:
                return [self.assign(self.locals[name], value)]
            case ast.Name(name) if name in self.outputs:
                value = self.through(self.output_types.get(name), value)
                return self.stores(name, value, lambda out: _only_element(name, out))
            case ast.Name(name) if name not in self.inputs and self.scope.is_variable(name):
                self.bound[name] = symbol = self.scope.assigned_by_code(name, value)
                return [self.assign(symbol, value)]
            case ast.Name(name):
                return [self.assign(self.local(name, type_of(value, self.containers)), value)]
            case ast.Subscript(ast.Name(name), index) if operand := self.connector(name):
                positions = index.elts if isinstance(index, ast.Tuple) else [index]
                if name in self.outputs:
                    return self.stores(name, value, lambda out: self.element_of(out, positions))
                return [self.assign(self.element_of(operand, positions), value)]
        raise Unsupported(f"assigning to {excerpt(target)} in a tasklet")

    def stores(self, connector: str, value: Expr, element: Callable[[Operand], Ref]) -> list[Piece]:
        """With several edges on the connector, the value is computed once, before any of them is written."""
        operands = self.outputs[connector]
        computed = [self.saved(connector, value)] if len(operands) > 1 else []
        value = computed[0].target if computed else value
        return [*computed, *[store(out, value, self.place(), self.scope, element(out)) for out in operands]]


def _value_types(ports: list[Port], are_outputs: bool) -> dict[str, DType]:
    """Of the connectors that hold a value of a type of their own."""
    return {port.connector: dtype for port in ports if (dtype := port.value_type(are_outputs))}


def _is_stored_last(output: Operand) -> bool:
    return output.is_single and not output.is_dynamic and not output.is_stream


def _only_element(connector: str, operand: Operand) -> Ref:
    if not operand.is_single:
        raise InvalidProgram(
            f"connector {connector} is used as a value, but its memlet {operand.edge.id} has several elements"
        )
    return operand.ref


def _advanced(indices: Expr, position: Expr) -> Expr:
    """The index at this position of one dimension of a subset."""
    start, step = (indices.start, indices.step) if isinstance(indices, Slice) else (indices, ONE)
    return (poly(step) * position + start).expr()
