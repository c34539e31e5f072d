"""C++ tasklets, each as a function of its connectors: so its names and those of the generated code never meet."""

from __future__ import annotations

import re
from dataclasses import dataclass

from sdfgtool.backends.cxx.expressions import ExpressionPrinter
from sdfgtool.backends.cxx.names import c_type
from sdfgtool.backends.foreign import name_of, refuse_unknown
from sdfgtool.errors import Unsupported
from sdfgtool.ir.expr import Const, Expr, Ref
from sdfgtool.ir.nodes import Foreign
from sdfgtool.ir.tree import expressions
from sdfgtool.ir.typecheck import type_of

# Headers that take long to compile, and the words that call for them.
_ON_DEMAND = {
    **{name: f"std::{name}" for name in ("array", "atomic", "map", "mutex", "set", "thread", "unordered_map")},
    "chrono": "chrono",
    "fstream": "std::[io]?fstream",
    "functional": "std::(function|plus|minus|multiplies|greater|less)",
    "memory": "std::(unique_ptr|shared_ptr|make_unique|make_shared)",
    "sstream": "std::[io]?stringstream",
    "iostream": "cout|cerr|endl",
    "numeric": "accumulate|iota|gcd|lcm|inner_product|partial_sum",
    "stdexcept": "runtime_error|logic_error",
    "string": "string|to_string",
    "tuple": "std::(tuple|make_tuple|tie)",
    "vector": "vector",
    "omp.h": r"omp_\w+",
}
# The source declares what the code uses of these.
_SUPPLIED_HEADER = re.compile(
    r'(?m)^[ \t]*#[ \t]*include[ \t]*[<"](cblas\.h|lapacke\.h|dace/(dace|types|math|copy)\.h)[>"]'
)


@dataclass(frozen=True)
class UserCode:
    """C++ from the program's file. The compiler knows it as a file of the name `marker`, and messages as `title`."""

    marker: str
    title: str
    code: str
    opening: str = ""
    closing: str = ""

    def text(self) -> str:
        """The code starts a line, as a `#pragma` must. The empty line ends a last line that has a backslash."""
        place, code = f'#line 1 "{self.marker}"\n', _SUPPLIED_HEADER.sub("", self.code)
        opening = f"{place}{self.opening}\n" * bool(self.opening)
        return f"{opening}{place}{code}\n\n{self.closing}"


@dataclass(frozen=True)
class TaskletFunction:
    declaration: str
    call: str
    definition: UserCode


def tasklet_function(node: Foreign, name: str, printer: ExpressionPrinter, on_device: bool = False) -> TaskletFunction:
    refuse_unknown(node)
    if not on_device and "gpu_threads" in node.effects:
        raise Unsupported(
            f"{name_of(node)} on the CPU: it needs a GPU's cooperating threads (threadIdx, __syncthreads and the like)"
        )
    operands = enumerate(zip(node.connectors, expressions(node), strict=True))
    connected = [_connect(each, expr, at < len(node.outputs), at, printer) for at, (each, expr) in operands]
    parameters, arguments, bindings = ([each[part] for each in connected if each[part]] for part in range(3))
    head = f"static {'__device__ ' * on_device}inline void {name}({', '.join(parameters)})"
    # In the inner braces, the code may declare a connector's name anew.
    opening = f"{head} {{ {' '.join(bindings)} {{ "
    definition = UserCode(name, name_of(node), node.code, opening, "}}")
    return TaskletFunction(f"{head};", f"{name}({', '.join(arguments)});", definition)


def _connect(connector: str, expr: Expr, is_output: bool, at: int, printer: ExpressionPrinter) -> tuple[str, str, str]:
    """A parameter, its argument, and the declaration that gives it the connector's name and DaCe's type."""
    dtype, passed = type_of(expr, printer.containers), f"SDFG_{at}"
    ours, theirs = c_type(dtype), f"dace::{dtype}" if dtype.is_complex or dtype.is_narrow_float else c_type(dtype)
    if isinstance(expr, Ref) and expr.slices:
        binding = f"{theirs}* {connector} = ({theirs}*){passed};"
        return f"{'const ' * (not is_output)}{ours}* {passed}", f"&{printer.element(expr)}", binding
    if isinstance(expr, Const) and not dtype.is_complex:  # It may be an array's size or a template's argument.
        return "", "", f"constexpr {theirs} {connector} = {printer.value(expr)};"
    argument = printer.element(expr) if isinstance(expr, Ref) and is_output else printer.value(expr)
    return f"{ours}{'&' * is_output} {passed}", argument, f"{theirs}& {connector} = ({theirs}&){passed};"


def headers_for(pieces: list[UserCode]) -> list[str]:
    text = "\n".join(piece.code for piece in pieces)
    return [header for header, words in _ON_DEMAND.items() if re.search(rf"\b({words})\b", text)]
