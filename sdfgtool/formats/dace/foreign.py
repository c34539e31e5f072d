"""Code that stays text: C++ tasklets, the C++ around an SDFG, and library nodes of unknown kinds."""

from __future__ import annotations

import re

import orjson

from sdfgtool.errors import Unsupported
from sdfgtool.formats.dace.cpp import assigned_names
from sdfgtool.formats.dace.descriptors import dtype_of
from sdfgtool.formats.dace.expansions import taken_back
from sdfgtool.formats.dace.expressions import is_builtin, type_named
from sdfgtool.formats.dace.graph import Vertex
from sdfgtool.formats.dace.memlets import Operand, Port
from sdfgtool.formats.dace.scope import Scope
from sdfgtool.formats.dace.streams import pop
from sdfgtool.formats.dace.surroundings import STATE, first_call_code, global_code, with_own_state
from sdfgtool.formats.dace.writes import Piece, assignment, beside, store
from sdfgtool.formats.effects import declared
from sdfgtool.ir.dtypes import DType
from sdfgtool.ir.expr import ONE, ZERO, Expr, Ref, names
from sdfgtool.ir.layout import subscript
from sdfgtool.ir.nodes import Foreign, Node, Statement
from sdfgtool.ir.typecheck import converted

_COMMENT_OR_STRING = re.compile(r"""//[^\n]*|/\*.*?\*/|"(?:[^"\\\n]|\\.)*"|'(?:[^'\\\n]|\\.)'""", re.DOTALL)
_NAME = re.compile(r"(?<![\w.])(?<!->)(?<!::)[A-Za-z_]\w*")
_CALL = re.compile(r"([A-Za-z_][\w:]*)\s*(?:<[\w:\s,*]*>\s*)?\(")
_DECLARATION = re.compile(r"\b(auto|bool|char|short|int|long|unsigned|float|double|\w+_t|dace::\w+)[\s*&]+(\w+)")
_KEYWORDS = ("if", "for", "while", "switch", "sizeof", "return", "decltype", "static_cast", "reinterpret_cast")
_NO_MEANING = ("debuginfo", "guid")


def init_and_exit(scope: Scope) -> list[Statement]:
    if not (text := first_call_code(scope.shared)):
        return []
    code = _Code(text, Node(id=scope.draft.private_id(), label="init_code"), scope)
    code.add_free_names({}, {})
    return [code.statement(side_effects=True)]


def result_type(function: str, scope: Scope) -> DType | None:
    """That of a function which the global code declares, if it is a plain number."""
    text = _COMMENT_OR_STRING.sub(" ", global_code(scope.shared))
    found = re.findall(rf"(unsigned\s+|long\s+)?([\w:]+)\s+{re.escape(function)}\s*\(", text)
    types = {None if prefix else type_named(name.replace("::", ".")) for prefix, name in found if name != "return"}
    return types.pop() if len(types) == 1 else None


def function_call(function: str, result: Ref, args: list[Expr], vertex: Vertex, scope: Scope) -> Foreign:
    """A Python tasklet's call of such a function, or of one that the compiler has built in."""
    stem = function.removeprefix("__builtin_")
    parameters = [f"{stem}_{position}" for position in range(len(args))]
    code = _Code(f"{stem}_result = {function}({', '.join(parameters)});", beside(vertex.at, scope), scope)
    code.outputs[f"{stem}_result"] = result
    code.inputs.update(zip(parameters, args, strict=True))
    return code.statement(vertex.attributes.raw("side_effects") if stem == function else False)


def read_cpp_tasklet(text: str, vertex: Vertex, inputs: list[Port], outputs: list[Port], scope: Scope) -> list[Piece]:
    if operation := taken_back(text, vertex, inputs, outputs, scope):
        return [operation]
    code = _Code(text, vertex.at, scope)
    for port in outputs:
        code.add_output(port, [other.operand for other in (*inputs, *outputs) if other is not port])
    for port in inputs:
        code.add_input(port, {other.operand.ref.name for other in outputs})
    read, written = ({port.operand.edge.data: port.operand for port in ports} for ports in (inputs, outputs))
    code.add_free_names(read, written, vertex.attributes.field("ignored_symbols", list, []))
    return [*code.before, code.statement(vertex.attributes.raw("side_effects")), *code.after]


def read_barrier(vertex: Vertex, scope: Scope) -> list[Piece]:
    """DaCe's `Sync`. The host never runs ahead of a kernel whose results it uses, so its waits are left out."""
    among = vertex.attributes.field("scope", str, "BLOCK").rpartition(".")[2].upper()
    if among in ("STREAM", "DEVICE"):
        return []
    calls = {"BLOCK": "__syncthreads();", "WARP": f"__syncwarp({vertex.attributes.field('mask', str, '')});"}
    if among not in calls:
        raise Unsupported(f"a barrier among the threads of a {among.lower()}")
    return [_Code(calls[among], vertex.at, scope).statement(side_effects=True)]


def read_unknown_node(vertex: Vertex, inputs: list[Port], outputs: list[Port], scope: Scope) -> list[Piece]:
    """Outside maps it keeps its order among other foreign code, since it may communicate."""
    at, classpath = vertex.at, vertex.json.field("classpath", str, "") or vertex.kind
    if any(port.operand.is_stream or port.operand.wcr for port in (*inputs, *outputs)):
        raise Unsupported(f"a stream or conflict resolution at the unknown library node {classpath}")
    attributes = {key: value for key, value in vertex.attributes.get(dict, {}).items() if key not in _NO_MEANING}
    written = [(port.connector or "_out", port.operand.ref) for port in outputs]
    read = [(port.connector or "_in", port.operand.ref) for port in inputs]
    refs = tuple(ref for _, ref in written), tuple(ref for _, ref in read)
    connectors, text = tuple(name for name, _ in written + read), orjson.dumps(attributes).decode()
    node = Foreign(*refs, connectors, text, classpath, id=at.id, label=at.label, source=at.source)
    return [declared(node, acts_outside=not scope.shared.busy)]


class _Code:
    """What does not fit a `Foreign` directly goes through a temporary, filled `before` it or stored `after` it."""

    def __init__(self, text: str, at: Node, scope: Scope) -> None:
        self.text, self.at, self.scope = with_own_state(text), at, scope
        self.bare = _COMMENT_OR_STRING.sub(" ", self.text)
        self.assigned = assigned_names(self.bare)
        self.inputs: dict[str, Expr] = {}
        self.outputs: dict[str, Ref] = {}
        self.before: list[Piece] = []
        self.after: list[Piece] = []

    def statement(self, side_effects: object) -> Foreign:
        shared, at, outputs = self.scope.shared, self.at, self.outputs
        if side_effects is None:
            calls = (name.replace("::", ".") for name in _CALL.findall(self.bare))
            acts = STATE in self.bare or any(name not in _KEYWORDS and not is_builtin(name) for name in calls)
            side_effects = acts and (not shared.busy or not outputs)
        if acts_outside := bool(side_effects or not outputs):
            shared.ordered += 1
        operands = tuple(outputs.values()), tuple(self.inputs.values())
        node = Foreign(*operands, (*outputs, *self.inputs), self.text, id=at.id, label=at.label, source=at.source)
        return declared(node, acts_outside)

    def changes(self, name: str) -> bool:
        """Whether the code seems to assign to the name, or through it."""
        use = rf"(?<![\w.]){re.escape(name)}\b"
        return bool(re.search(rf"{use}\s*(\[[^;]*\]\s*)?(([-+*/%&|^]|<<|>>)?=(?!=)|\+\+|--)|(\+\+|--){use}", self.bare))

    def is_pointer(self, port: Port, is_output: bool) -> bool:
        operand = port.operand
        if isinstance(port.declared, dict) and port.declared.get("type") == "pointer":
            if dtype_of(port.declared.get("dtype"), port.connector) is not operand.binding.container.dtype:
                raise Unsupported(f"the connector {port.connector}, which points to another type than its container's")
            return True
        if port.declared is not None or self.scope.kinds.get(operand.edge.data) in ("Scalar", "Stream"):
            return False
        return not operand.is_single or (is_output and operand.is_dynamic and not operand.wcr)

    def pointer(self, name: str, region: Ref, is_changed: bool) -> None:
        if not region.slices:  # A transient of one element is a scalar, which has no address.
            element, region = region, self.scope.temporary(name, self.scope.containers[region.name].dtype, (ONE,))
            first = subscript(region, (ZERO,))
            self.before.append(assignment(first, element, beside(self.at, self.scope)))
            self.after += [assignment(element, first, beside(self.at, self.scope))] if is_changed else []
        if is_changed:
            self.outputs[name] = region
        else:
            self.inputs[name] = region

    def value_type(self, port: Port, is_output: bool = False) -> DType:
        return port.value_type(is_output) or port.operand.binding.container.dtype

    def add_output(self, port: Port, others: list[Operand]) -> None:
        name, operand, scope = port.connector, port.operand, self.scope
        if operand.is_stream:
            raise Unsupported(f"the stream {operand.edge.data} as an output of C++ code")
        if self.is_pointer(port, True):
            if name in self.outputs:
                raise Unsupported(f"several memlets on the pointer {name} of C++ code")
            self.pointer(name, operand.ref if operand.ref.slices else operand.unsqueezed(), True)
            return
        dtype, element = self.value_type(port, True), _first(operand)
        is_shared = any(other.ref.name == element.name and not other.is_single for other in others)
        is_copied = sum(other.edge.source_connector == name for other in others)
        moves = any(names(scope.symbols.get(each, ZERO)) & names(*element.index) for each in self.assigned)
        if dtype is operand.binding.container.dtype and not (operand.wcr or is_shared or is_copied or moves):
            self.outputs[name] = element
            return
        if name not in self.outputs:
            self.outputs[name] = Ref(scope.declare(name, dtype))
            if operand.is_dynamic and not operand.wcr:
                self.before.append(assignment(self.outputs[name], element, beside(self.at, scope)))
        self.after.append(store(operand, self.outputs[name], beside(self.at, scope), scope, element))

    def add_input(self, port: Port, written: set[str]) -> None:
        name, operand, scope = port.connector, port.operand, self.scope
        if operand.is_stream and operand.is_dynamic:
            raise Unsupported(f"the stream {operand.edge.data} as a dynamic input of C++ code")
        if self.is_pointer(port, False):
            region = operand.ref if operand.ref.slices else operand.unsqueezed()
            self.pointer(name, region, self.changes(name) or region.name in written)
        elif operand.is_stream:
            self.outputs[name] = Ref(scope.declare(name, self.value_type(port)))
            self.before.append(pop(operand, self.outputs[name], beside(self.at, scope), scope))
        elif self.changes(name):
            self.outputs[name] = Ref(scope.declare(name, self.value_type(port)))
            self.before.append(assignment(self.outputs[name], _first(operand), beside(self.at, scope)))
        else:
            self.inputs[name] = converted(_first(operand), self.value_type(port), scope.containers)

    def add_free_names(
        self, read: dict[str, Operand], written: dict[str, Operand], ignored: list[str] | None = None
    ) -> None:
        """Symbols, map parameters, constants and containers that the code names without a connector."""
        scope = self.scope
        own = {*self.inputs, *self.outputs, *map(str, ignored or ())}
        values = {*own, *scope.symbols, *scope.constants, *scope.declared, *scope.arrays}
        own |= {name for kind, name in _DECLARATION.findall(self.bare) if kind not in values}  # Not `delta_t * N`.
        for name in dict.fromkeys(_NAME.findall(self.bare)):
            if name in own:
                continue
            is_known = name in scope.symbols or name in scope.constants or name in scope.declared
            is_changed = name in written or self.changes(name)
            if name not in scope.symbols and (name in scope.arrays or scope.is_constant_array(name)):
                binding = operand.binding if (operand := written.get(name) or read.get(name)) else scope.binding(name)
                if scope.kinds.get(name) != "Scalar":
                    self.pointer(name, binding.select(binding.everything(), False), is_changed)
                elif is_changed:
                    self.outputs[name] = binding.select(binding.everything())
                else:
                    self.inputs[name] = binding.select(binding.everything())
            elif is_known and (value := scope.value(name)):
                if name in self.assigned and name not in scope.constants:
                    self.outputs[name] = scope.assigned_by_code(name, value)
                else:
                    self.inputs[name] = scope.as_declared(name, value)


def _first(operand: Operand) -> Ref:
    return subscript(operand.ref, [ZERO] * len(operand.ref.slices))
