"""Messages, callbacks and prints as C++."""

from __future__ import annotations

from sdfgtool.backends.cxx.names import c_string, c_type
from sdfgtool.backends.cxx.statements import StatementPrinter
from sdfgtool.backends.interface import CALLBACK_FAILED
from sdfgtool.ir.callbacks import Passed, conversions, passed, reach
from sdfgtool.ir.dtypes import DType
from sdfgtool.ir.expr import Expr, Ref
from sdfgtool.ir.layout import address, region_shape, region_strides
from sdfgtool.ir.messages import ROUTINES, listed, operand, operands, output
from sdfgtool.ir.nodes import Callback, Message, OutsideCall, Print
from sdfgtool.ir.typecheck import type_of

_MPI_TYPES = {
    **{dtype: f"MPI_{dtype.name.upper()}_T" for dtype in DType if dtype.is_integer},
    DType.bool: "MPI_C_BOOL",
    DType.float32: "MPI_FLOAT",
    DType.float64: "MPI_DOUBLE",
    DType.complex64: "MPI_C_FLOAT_COMPLEX",
    DType.complex128: "MPI_C_DOUBLE_COMPLEX",
}
_INTEGERS_OUT = ("request", "result", "found_source", "found_tag")


def print_call(node: OutsideCall, printer: StatementPrinter) -> set[str]:
    """Returns the sections of helper code that it needs."""
    if isinstance(node, Print):
        printer.line(_printf(node, printer))
        return set()
    with printer.braces():
        if isinstance(node, Message):
            _message(node, printer)
            return {"memory", "failures", "messages"}
        assert isinstance(node, Callback)
        _callback(node, printer)
        return {"callbacks"}


def _printf(node: Print, printer: StatementPrinter) -> str:
    format, values = node.format, []
    for wanted, value in reversed([*zip(conversions(format), node.inputs, strict=True)]):
        is_wide = wanted.dtype.is_integer and wanted.letter not in "cs"
        kind = "const char*" if wanted.letter == "s" else "long long" if is_wide else c_type(wanted.dtype)
        start, end = wanted.span
        format = f"{format[:start]}%{wanted.options}{'ll' * is_wide}{wanted.letter}{format[end:]}"
        values.append(f"({kind}){c_type(wanted.dtype)}({printer.expr.stored(value, wanted.dtype)})")
    return f"__builtin_printf({', '.join([c_string(format), *reversed(values)])});"


def _held(value: Expr, printer: StatementPrinter, wanted: str = "value") -> str:
    """A variable with its value, so that no other has its address taken."""
    name, dtype = printer.names.fresh(wanted), type_of(value, printer.containers)
    printer.line(f"{c_type(dtype)} {name} = {printer.expr.stored(value, dtype)};")
    return name


def _layout(ref: Ref, printer: StatementPrinter) -> str:
    dimensions = zip(region_shape(ref), region_strides(ref, printer.containers[ref.name]), strict=True)
    return _integers([size for dimension in dimensions for size in dimension], printer)


def _integers(values: list[Expr], printer: StatementPrinter) -> str:
    return f"{{{', '.join(f'int64_t({printer.expr.index(value)})' for value in values)}}}"


def _start(name: str, printer: StatementPrinter) -> str:
    return f"{'&' * (not printer.containers[name].shape)}{printer.names[name]}"


def _region(value: Expr, is_written: bool, printer: StatementPrinter) -> str:
    dtype = type_of(value, printer.containers)
    kind = f"{dtype.size}, {_MPI_TYPES.get(dtype, 'MPI_BYTE')}"
    if not isinstance(value, Ref) or not (value.slices or is_written):
        return f'{{"the value", &{_held(value, printer)}, 0, {kind}}}'
    offset = printer.expr.index(address(value, printer.containers[value.name]).expr())
    place = f"{c_string(value.name)}, {_start(value.name, printer)}, int64_t({offset})"
    return f"{{{place}, {kind}, {len(value.slices)}, {_layout(value, printer)}}}"


def _message(node: Message, printer: StatementPrinter) -> None:
    roles = [role for role in _INTEGERS_OUT if role in node.roles or (node.routine == "wait" and "found" in role)]
    outputs = {role: printer.names.fresh(role) for role in roles}
    for name in outputs.values():
        printer.line(f"int64_t {name};")
    place = ", ".join(str(part) for part in (f"mpi.{node.routine} (id {node.id})", node.source) if part)
    comm = (
        f"(MPI_Comm){printer.expr.index(handle).join('()')}" if (handle := operand(node, "comm")) else "MPI_COMM_WORLD"
    )
    arguments = [f"{{{c_string(place)}, {comm}, {'&' + outputs['request'] if 'request' in outputs else 'nullptr'}}}"]
    for role, value in operands(node).items():
        if role not in ROUTINES[node.routine].needed or role == "comm":
            continue
        if role in outputs:
            arguments.append(f"&{outputs[role]}")
        elif not isinstance(value, Expr):
            arguments.append(_integers(value, printer))
        elif role in ("data", "into", "requests"):
            arguments.append(_region(value, role == "into", printer))
        else:
            arguments.append(printer.expr.index(value))
    if node.routine == "wait":
        names = dict.fromkeys(ref.name for ref in listed(node, "received") if isinstance(ref, Ref))
        owners = "".join(f"{{{c_string(name)}, {_start(name, printer)}}}, " for name in names)
        arguments += [f"{{{owners}{{}}}}", f"&{outputs['found_source']}", f"&{outputs['found_tag']}"]
    arguments += [f"MPI_{node.op.upper()}"] * bool(node.op)
    printer.line(f"if (const int SDFG_status = sdfg::mpi::{node.routine}({', '.join(arguments)})) return SDFG_status;")
    for role, name in outputs.items():
        if target := output(node, role):
            printer.line(f"{printer.expr.element(target)} = {name};")


def _callback(node: Callback, printer: StatementPrinter) -> None:
    stores: list[str] = []

    def described(each: Passed, is_result: bool) -> str:
        kind, value = each
        if isinstance(value, str):
            return f'{{"string", {c_string(value)}}}'
        dtype = type_of(value, printer.containers)
        if isinstance(value, Ref) and kind == "array":
            layout = printer.names.fresh("layout")
            printer.line(f"const int64_t {layout}[] = {_layout(value, printer)};")
            return f'{{"{dtype}", &{printer.expr.element(value)}, {len(value.slices)}, {layout}}}'
        if kind == "string":
            return f'{{"string", (const char*)({printer.expr.value(value)})}}'
        if is_result and isinstance(value, Ref):
            printer.line(f"{c_type(dtype)} {(name := printer.names.fresh('result'))}{{}};")
            stores.append(f"{printer.expr.element(value)} = {name};")
        else:
            name = _held(value, printer)
        return f'{{"{kind if kind == "object" else dtype}", &{name}}}'

    parameters, results = passed(node)
    entries = [*(described(each, False) for each in parameters), *(described(each, True) for each in results)]
    table, function = printer.names.fresh("operands"), printer.expr.value(node.inputs[0])
    printer.line(f"const sdfg_operand {table}[] = {{{', '.join(entries) or '{}'}}};")
    for array in reach(node):  # Otherwise `__restrict` would promise that the function leaves it alone.
        printer.line(f'__asm__ volatile("" : : "r"({printer.names[array.name]}) : "memory");')
    call = f"((sdfg_callback*)({function}))({len(parameters)}, {len(results)}, {table})"
    for line in (f"if ({call}) return {CALLBACK_FAILED};", *stores):
        printer.line(line)
