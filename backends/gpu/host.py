"""The host's part of a GPU program: the CPU's sequential code, with device memory, transfers and launches."""

from __future__ import annotations

from collections.abc import Iterable
from contextlib import nullcontext

from sdfgtool.analysis.runnable import calls_blas
from sdfgtool.backends.cpu.printer import CpuPrinter
from sdfgtool.backends.cxx.names import Names, c_type
from sdfgtool.backends.gpu.block_kernel import BlockKernel
from sdfgtool.backends.gpu.dialects import Dialect
from sdfgtool.backends.gpu.expressions import HostExpressions
from sdfgtool.backends.gpu.grids import grid_in
from sdfgtool.backends.gpu.host_parts import HostPart
from sdfgtool.backends.gpu.host_program import HostProgram
from sdfgtool.backends.gpu.kernel import Surroundings
from sdfgtool.backends.gpu.products import product_call
from sdfgtool.backends.gpu.thread_kernel import ThreadKernel
from sdfgtool.backends.gpu.transfers import Transfer, as_transfer, stand_ins
from sdfgtool.errors import Unsupported
from sdfgtool.ir.callbacks import reach, reaching
from sdfgtool.ir.devices import is_on_device
from sdfgtool.ir.dtypes import DType
from sdfgtool.ir.expr import Expr, Ref, names, parts
from sdfgtool.ir.layout import known_shape
from sdfgtool.ir.lowered import Allocate, Atomic, Call, Kernel, Launch, Lowered, Release
from sdfgtool.ir.nodes import Callback, Container, Effect, Foreign, Node, Operation, Sequence, Statement, Tasklet, While
from sdfgtool.ir.tree import describe, every, expressions, walk, written


class HostPrinter(CpuPrinter):
    """Everything goes to one stream, in order. The host waits only before it touches an array that is under way."""

    def __init__(self, program: Lowered, dialect: Dialect) -> None:
        super().__init__(program)
        self.dialect = dialect
        self.expr = HostExpressions(self.containers, self.names)
        self.around = Surroundings(self.program, dialect, self.expr.counters, self.tasklet_functions, self.features)
        self.kernels_by_name = {each.name: each for each in program.functions if isinstance(each, Kernel)}
        self.kernels: list[str] = []
        self.host = HostProgram(program) if any(isinstance(each, HostPart) for each in program.functions) else None
        self.stand_ins = stand_ins(self.program)
        host_nodes = list(walk(self.program.body))
        touched = set().union(*map(self.touched, host_nodes))
        arguments = [name for name in self.program.arguments if self.containers[name].shape]
        # Only the caller's memory may be pinned, without which a copy is done when its call returns.
        moved = {ref.name for node in host_nodes if (copy := as_transfer(node, self.containers)) for ref in copy[:2]}
        polled = names(*(node.condition for node in host_nodes if isinstance(node, While)))
        self.under_way = moved.intersection(arguments) - polled
        self.has_waited = False
        self.mirrors: list[str] = []
        for name in filter(touched.__contains__, arguments):
            self.provide_on_host(self.containers[name])
        # C++ code that gets a device pointer knows nothing of the caller's stream.
        self.can_be_queued = not any(
            is_on_device(self.containers[name])
            for node in host_nodes
            if isinstance(node, Foreign)
            for name in self.touched(node)
        )

    def passed_parameters(self) -> list[str]:
        """As C passes them."""
        changed, as_number = written(self.program.body), {DType.float16: "sdfg::PassedHalf"}
        return [
            self.parameter(name, changed, "", {} if self.containers[name].shape else as_number)
            for name in self.program.arguments
        ]

    def plain_printer(self, program: Lowered) -> CpuPrinter:
        """For another function of the host in the same file."""
        printer = CpuPrinter(program)
        printer.expr = HostExpressions(printer.containers, printer.names)
        printer.features, printer.tasklet_functions = self.features, self.tasklet_functions
        self.expr.dtypes |= printer.expr.dtypes
        printer.expr.helpers, printer.expr.dtypes = self.expr.helpers, self.expr.dtypes
        return printer

    def provide_on_host(self, array: Container) -> None:
        name = self.names[array.name]
        if (shape := known_shape(array)) is None:
            self.line(f'sdfg::require_on_host({name}, "{name}");')
            return
        kind = "const " * (array.name not in written(self.program.body)) + c_type(array.dtype)
        dimensions = self.braced(zip(shape, array.strides, array.strides, strict=True))
        self.mirrors.append(
            f'sdfg::HostMirror<{kind}, {len(shape)}>{{{name}, "{name}", {self.length(array)}, {dimensions}}}'
        )

    def braced(self, rows: Iterable[Iterable[Expr]]) -> str:
        return "{" + ", ".join("{" + ", ".join(map(self.expr.index, row)) + "}" for row in rows) + "}"

    def touched(self, node: Node) -> set[str]:
        """The containers that the host itself reads or writes for this node."""
        if isinstance(node, Allocate | Release) or (isinstance(node, Call) and node.function in self.kernels_by_name):
            return set()
        copy = as_transfer(node, self.containers)
        return names(*parts(copy.target), *parts(copy.source)) if copy else names(*expressions(node))

    def statement(self, node: Statement | Operation) -> None:
        if self.has_waited or not self.under_way:
            super().statement(node)
            return
        nodes = list(walk(node))
        has_transfers = any(as_transfer(each, self.containers) for each in nodes)
        if not self.under_way.isdisjoint(set().union(*map(self.touched, nodes[:1] if has_transfers else nodes))):
            self.line("sdfg::await_transfers();")
        self.has_waited = not has_transfers
        super().statement(node)
        self.has_waited = False

    def allocate(self, array: Container) -> None:
        if not is_on_device(array):
            super().allocate(array)
            return
        name, kind = self.names[array.name], c_type(array.dtype)
        memory, length = self.memory_of(array), self.length(array)
        if array.persistent:
            layout = list(map(self.expr.index, array.layout_exprs))
            self.line(f"static sdfg::DevicePersistent<{kind}, {len(layout)}> {memory};")
            self.line(f"{kind}* const {name} = {memory}.get({length}, {{{', '.join(layout)}}});")
            return
        stand_in = ', {0}, "{0}"'.format(self.names[self.stand_ins[array.name]]) if array.name in self.stand_ins else ""
        self.line(f"auto {memory} = sdfg::DeviceBuffer<{kind}>({length}{stand_in});")
        self.line(f"{kind}* const {name} = {memory}.data;")

    def tasklet(self, tasklet: Tasklet) -> None:
        array = self.containers[tasklet.target.name]
        if copy := as_transfer(tasklet, self.containers):
            self.transfer(copy)
        elif is_on_device(array):
            value = self.expr.stored(tasklet.value, array.dtype)
            self.line(f"sdfg::store<{c_type(array.dtype)}>(&{self.expr.element(tasklet.target)}, {value});")
        else:
            super().tasklet(tasklet)

    def library_call(self, node: Operation) -> None:
        if copy := as_transfer(node, self.containers):
            self.transfer(copy)
        else:
            self.features.add("products")
            self.line(product_call(node, self.expr))

    def transfer(self, copy: Transfer) -> None:
        ends = ", ".join(f"&{self.expr.element(ref)}" for ref in (copy.target, copy.source))
        self.line(f"sdfg::transfer({ends}, {self.braced(copy.dimensions)});")
        uses_host = not all(is_on_device(self.containers[ref.name]) for ref in (copy.target, copy.source))
        if uses_host and self.under_way.isdisjoint((copy.target.name, copy.source.name)):
            self.line("sdfg::await_transfers();")

    def effect(self, node: Effect) -> None:
        """C++ code on the host may pass a device pointer on, to a library for instance."""
        if isinstance(node, Call) and self.host:
            self.host.print_call(node, self)
            return
        if isinstance(node, Foreign) and calls_blas(node, self.program):
            raise Unsupported(f"{describe(node)} in GPU code, since its C++ calls the CPU's BLAS; use --backend cpu")
        own = reaching(node, ()) if isinstance(node, Callback) else node
        if isinstance(node, Callback) and any(is_on_device(self.containers[ref.name]) for ref in reach(node)):
            self.line("sdfg::await_device();")
        for at, expr in enumerate(() if isinstance(node, Allocate | Release) else expressions(own)):
            if isinstance(expr, Ref) and is_on_device(self.containers[expr.name]):
                is_possible = isinstance(node, Foreign) if expr.slices else at >= len(own.outputs)
                if not is_possible:
                    raise Unsupported(f"{describe(node)} on the host, since it needs {expr.name}, which is on the GPU")
        super().effect(node)

    def scope(self, sequence: Sequence) -> None:
        if isinstance(sequence, Launch):
            self.launch(sequence)
        else:
            super().scope(sequence)

    def launch(self, launch: Launch) -> None:
        """Prints the kernel too."""
        (call,) = every(Call, launch)
        kernel = self.kernels_by_name[call.function]
        printer = (BlockKernel if grid_in(kernel.body, launch).has_teams else ThreadKernel)(kernel, launch, self.around)
        name = self.names.fresh(kernel.name)
        printer.is_own_memory, flags = self.own_memory(kernel, printer.names)
        self.kernels.append(printer.function(name, flags))
        self.expr.helpers |= printer.expr.helpers
        self.expr.dtypes |= printer.expr.dtypes
        with self.braces() if kernel.workspaces else nullcontext():
            shape, workspaces = self.workspaces(kernel, printer.launch_shape(launch, self))
            arguments = [shape, *(self.names[each] for each in kernel.parameters), *workspaces, *flags.values()]
            self.line(f'sdfg::launch("{name}", {name}, {", ".join(arguments)});')

    def own_memory(self, kernel: Kernel, in_kernel: Names) -> tuple[dict[str, str], dict[str, str]]:
        """Whether each array that it sums floats into is our own allocation; and the flags that say so, with values."""
        sums = every(Atomic, kernel.body) if self.dialect.has_unsafe_float_atomics else ()
        targets = {each.target.name for each in sums if each.op == "add"}
        conditions, flags = {}, {}
        for name in sorted(targets & {*kernel.parameters, *(each.array for each in kernel.workspaces)}):
            if (dtype := self.containers[name].dtype).is_float and not dtype.is_narrow_float:
                conditions[name] = in_kernel.fresh(f"{name}_is_own") if name in self.stand_ins else "true"
                if name in self.stand_ins:
                    flags[conditions[name]] = f"{self.names[name]} != {self.names[self.stand_ins[name]]}"
        return conditions, flags

    def workspaces(self, kernel: Kernel, wanted_shape: str) -> tuple[str, list[str]]:
        """Returns a shape of the launch that leaves room for them, and the kernel's arguments for them."""
        if not kernel.workspaces:
            return wanted_shape, []
        shape, arguments = self.names.fresh("shape"), []
        self.line(f"sdfg::Shape {shape} = {wanted_shape};")
        needs = [
            (self.containers[array], f"{self.expr.index(length)}, sdfg::per_{'thread' if is_per_thread else 'block'}")
            for array, length, is_per_thread in kernel.workspaces
        ]
        for array, need in needs:
            self.line(f"{shape}.leave_room({array.dtype.size}, {need});")
        for array, need in needs:
            memory = self.names.fresh(f"{array.name}_memory")
            self.line(f"sdfg::Workspace<{c_type(array.dtype)}> {memory}({shape}, {need});")
            arguments += [f"{memory}.data", f"{memory}.length"]
        return shape, arguments
