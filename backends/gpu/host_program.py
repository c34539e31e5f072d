"""The host's parts of a GPU program as one program for the CPU, whose first argument says which of them is to run."""

from __future__ import annotations

from dataclasses import replace
from functools import partial

from sdfgtool.backends.cxx.names import c_type, identifier
from sdfgtool.backends.cxx.statements import StatementPrinter
from sdfgtool.backends.gpu.host_parts import HostPart
from sdfgtool.ir.dtypes import DType
from sdfgtool.ir.expr import ONE, ZERO, Ref, const, op, rename
from sdfgtool.ir.lowered import Call, Lowered, Lowering
from sdfgtool.ir.nodes import Container, If, Sequence
from sdfgtool.ir.rewriting import renamed
from sdfgtool.ir.tree import owned_by, touched, written


class HostProgram:
    """It has the arguments of all parts. A scalar passes through a cell if a part sets it, or if C lacks its type."""

    def __init__(self, whole: Lowered) -> None:
        self.parts = {each.name: each for each in whole.functions if isinstance(each, HostPart)}
        self.draft = draft = Lowering(whole)
        parts, containers = self.parts.values(), draft.containers
        self.choice, changed = draft.declare("part", DType.int32), set().union(*(written(each.body) for each in parts))
        self.passed: dict[str, str] = {}  # For each container of the caller, the argument.
        for name in sorted({name for part in parts for name in (*part.parameters, *part.results)}):
            dtype = containers[name].dtype
            if not containers[name].shape and (name in changed or dtype.is_complex or dtype.is_narrow_float):
                self.passed[name] = draft.declare(f"{name}_cell", dtype, (ONE,))
            else:
                self.passed[name], containers[name] = name, _as_argument(containers[name])
        tests = tuple(op("eq", Ref(self.choice), const(number)) for number in range(len(parts)))
        body = draft.sequence([If(tests, tuple(map(self._body, parts)), id=draft.private_id())])
        arguments = [self.choice, *self.passed.values()]
        for at, name in enumerate(arguments):
            if "." in name:  # The CPU's backend would look for it in a structure.
                arguments[at] = new = draft.free_name(identifier(name))
                containers[new], body = replace(containers[name], name=new), renamed(body, name, new, draft)
                sized = (each for each in containers.values() if name in each.layout_names)
                containers |= {each.name: each.with_layout(partial(rename, old=name, new=new)) for each in sized}
        used = {*arguments, *touched(body, containers), *owned_by(body)}
        used.update(*[containers[name].layout_names for name in used])
        self.program = replace(
            draft.finish(body),
            name=f"{identifier(whole.name)[:90]}_host",
            arguments=tuple(arguments),
            containers={name: each for name, each in containers.items() if name in used},
            global_code="",
            history=None,
            parameters=(),
            functions=(),
        )
        self.entry = f"sdfg_{self.program.name}"

    def _body(self, part: HostPart) -> Sequence:
        """The CPU's passes find the owners of scalars and of constants."""
        draft, containers = self.draft, self.draft.containers
        cells = {name: Ref(cell, (ZERO,)) for name, cell in self.passed.items() if cell != name}
        loads = (draft.assignment(Ref(name), cells[name]) for name in part.parameters if name in cells)
        stores = (draft.assignment(cells[name], Ref(name)) for name in part.results)
        arrays = tuple(name for name in part.body.locals if containers[name].shape)
        return replace(part.body, children=(*loads, *part.body.children, *stores), locals=arrays)

    def print_call(self, node: Call, printer: StatementPrinter) -> None:
        part, arguments, stores = self.parts[node.function], [str([*self.parts].index(node.function))], []
        with printer.braces():
            for name, argument in self.passed.items():
                if name not in (*part.parameters, *part.results):
                    arguments.append("{}")
                elif argument == name:
                    arguments.append(printer.names[name])
                else:
                    own, cell = printer.names[name], printer.names.fresh(argument)
                    printer.line(f"{c_type(printer.containers[name].dtype)} {cell} = {own};")
                    arguments.append(f"&{cell}")
                    stores += [f"{own} = {cell};"] * (name in part.results)
            printer.line(f"if (const int SDFG_status = {self.entry}({', '.join(arguments)})) return SDFG_status;")
            for store in stores:
                printer.line(store)


def _as_argument(container: Container) -> Container:
    return replace(container, storage="default", persistent=False)
