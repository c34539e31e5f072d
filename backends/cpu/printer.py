"""The CPU's part of the C++: functions, threads, lanes, heap memory and library calls."""

from __future__ import annotations

from dataclasses import dataclass, replace

from sdfgtool.analysis.runnable import calls_blas
from sdfgtool.backends.cpu.calls import print_call
from sdfgtool.backends.cpu.solvers import fourier_call, lapack_call, solver_call
from sdfgtool.backends.cpu.streams import print_pop, print_push
from sdfgtool.backends.cpu.vectors import VectorExpressions
from sdfgtool.backends.cxx.names import Names, c_type
from sdfgtool.backends.cxx.products import print_product
from sdfgtool.backends.cxx.statements import StatementPrinter
from sdfgtool.backends.cxx.tasklets import TaskletFunction, tasklet_function
from sdfgtool.backends.interface import OUT_OF_MEMORY
from sdfgtool.backends.lowering.storage import fixed_length, is_constant
from sdfgtool.ir.lowered import (
    Allocate,
    Atomic,
    Call,
    Checkpoint,
    Function,
    Lanes,
    Lowered,
    Release,
    Store,
    Team,
    Varying,
)
from sdfgtool.ir.nodes import (
    Cholesky,
    Container,
    Effect,
    Foreign,
    Fourier,
    Lapack,
    Loop,
    Operation,
    OutsideCall,
    Pop,
    Push,
    Sequence,
    Solve,
    Tasklet,
)
from sdfgtool.ir.tree import effects_in, mentioned, written

_GIVE_UP = f"return {OUT_OF_MEMORY}"


@dataclass(frozen=True)
class PrintedFunction:
    """`features` are the sections of helper code that its own statements need."""

    name: str
    parameters: str
    body: str
    features: frozenset[str]

    def head(self, linkage: str = "static") -> str:
        return f"{linkage} __attribute__((noinline)) int {self.name}({self.parameters})"

    def definition(self, linkage: str = "static") -> str:
        return self.body.replace("{", f"{self.head(linkage)} {{", 1)  # A `#line` may come first.


class CpuPrinter(StatementPrinter):
    """`features` collects the sections of helper code that the program needs, and `functions` those that it calls.

    A function comes after those that it calls. `mark` stands before each name of a variable or a label.
    """

    def __init__(self, program: Lowered, mark: str = "") -> None:
        super().__init__(program)
        self.names = Names(self.containers, mark)
        self.expr = self.vectors = VectorExpressions(self.containers, self.names)
        self.features: set[str] = set()
        self.tasklet_functions: list[TaskletFunction] = []
        self.functions: list[PrintedFunction] = []
        self._functions = {function.name: function for function in program.functions}
        self._memories: dict[str, str] = {}
        if any(array.persistent for array in self.containers.values()):
            self.features.update(("zeroed", "persistent"))
            self.line(f"const sdfg::Turn {self.names.fresh('turn')};")

    @property
    def definitions(self) -> list[str]:
        return [function.definition() for function in self.functions]

    def element_type(self, container: Container) -> str:
        if isinstance(container, Varying):
            return self.vectors.vector_type(container.dtype, container.lane_bytes)
        if container.storage != "stream":
            return c_type(container.dtype)
        self.features.add("streams")
        return f"sdfg::Queue<{c_type(container.dtype)}>"

    def scope(self, sequence: Sequence) -> None:
        if isinstance(sequence, Team):
            self.features.add("threads")
            work = f"[&](int64_t) {{ return {self.only_call(sequence)}; }}"
            self.checked(f"sdfg::in_team({self.expr.index(sequence.work)}, {work})")
        elif isinstance(sequence, Lanes):
            self.features.add("lanes")
            with self.braces():
                count, index = self.names[sequence.count], self.names[sequence.index]
                self.line(f"constexpr int64_t {count} = SDFG_VECTOR_BYTES / {sequence.lane_bytes};")
                self.line(f"[[maybe_unused]] constexpr int32_t {index} = 0;  // Where an access starts.")
                self.vectors.region = sequence
                self.sequence(sequence)
                self.vectors.region = None
        else:
            super().scope(sequence)

    def loop(self, loop: Loop) -> None:
        if loop.schedule != "parallel":
            super().loop(loop)
            return
        self.features.add("threads")
        captures = "=, &SDFG_call" if "interruptible" in effects_in(loop) else "="
        pointers = (name for name in sorted(mentioned(loop)) if self.containers[name].storage == "stack")
        captures += "".join(f", &{self.names[name]}" for name in pointers if self.containers[name].shape)
        work = f"[{captures}](int64_t {self.names[loop.var]}) {{ return {self.only_call(loop.body)}; }}"
        self.checked(f"sdfg::share({self.expr.index(loop.stop)}, {work})")

    def checked(self, call: str) -> None:
        self.line(f"if (const int SDFG_status = {call}) return SDFG_status;")

    def only_call(self, sequence: Sequence) -> str:
        (call,) = sequence.children
        assert isinstance(call, Call)
        return self.call(call)

    def call(self, node: Call) -> str:
        """Prints the function too, at the place in the program that it stands for."""
        function, can_stop = _in_steady_order(self._functions[node.function]), "interruptible" in node.effects
        outer, self.features = self.features, {"calls"} if can_stop else set()
        with self.apart():
            self.functions.append(self.function(function, can_stop))
        self.features |= outer
        arguments = ["SDFG_call"] * can_stop + [self.names[name] for name in (*function.parameters, *function.results)]
        return f"SDFG_{function.name}({', '.join(arguments)})"

    def function(self, function: Function, can_stop: bool) -> PrintedFunction:
        """It works on copies of its results, since a scalar whose address is taken would not stay in a register."""
        changed, results = written(function.body), {name: f"SDFG_new_{self.names[name]}" for name in function.results}
        parameters = ["const sdfg::Call& SDFG_call"] * can_stop
        parameters += [self.parameter(name, changed, "__restrict ", types={}) for name in function.parameters]
        parameters += [f"{c_type(self.containers[name].dtype)}& {result}" for name, result in results.items()]
        with self.braces():
            self.sequence(function.body)
            for name, result in results.items():
                self.line(f"{result} = {self.names[name]};")
            self.line("return 0;")
        body = "\n".join(self.lines)
        return PrintedFunction(f"SDFG_{function.name}", ", ".join(parameters), body, frozenset(self.features))

    def allocate(self, array: Container) -> None:
        name, kind = self.names[array.name], self.element_type(array)
        if is_constant(array):
            self.constant(array)
            return
        if array.storage == "stack":
            self.line(f"alignas(64) {kind} {name}[{fixed_length(array)}];")
            return
        memory, elements = self.memory_of(array), self.length(array)
        if array.persistent:
            self.features.update(("zeroed", "persistent"))
            layout = list(map(self.expr.index, array.layout_exprs))
            self.line(f"static sdfg::Persistent<{kind}, {len(layout)}> {memory};")
            pointer = f"get({elements}, {{{', '.join(layout)}}})"
        elif array.storage == "stream":
            self.features.add("zeroed")
            self.line(f"sdfg::Zeroed<{kind}> {memory};")
            pointer = f"renew({elements})"
        else:
            self.line(f"sdfg::Buffer<{kind}> {memory}{{{elements}}};")
            pointer = "data"
        self.features.add("memory")
        self.line(f"{kind}* __restrict {name} = {memory}.{pointer};")
        self.line(f"if (!{name}) {_GIVE_UP};")

    def memory_of(self, array: Container) -> str:
        """The name of the object that frees it."""
        if array.name not in self._memories:
            self._memories[array.name] = self.names.fresh(f"{self.names[array.name]}_memory")
        return self._memories[array.name]

    def library_call(self, node: Operation) -> None:
        if isinstance(node, Fourier):
            self.features.update(("memory", "fourier"))
            self.line(f"if (!{fourier_call(node, self)}) {_GIVE_UP};")
            return
        self.features.add("blas")
        if isinstance(node, Cholesky | Solve):
            self.features.add("lapack")
            self.line(f"if (!{solver_call(node, self)}) {_GIVE_UP};")
        else:
            if self.containers[node.target.name].dtype.is_complex:
                self.features.add("complex_blas")
            print_product(node, self)

    def effect(self, node: Effect) -> None:
        match node:
            case Allocate((array,)):
                self.allocate(self.containers[array.name])
            case Release((array,)):
                self.line(f"{self.memory_of(self.containers[array.name])}.release();")
            case Call():
                self.checked(self.call(node))
            case Checkpoint():
                self.features.add("calls")
                self.line("if (SDFG_call.is_stopped()) return sdfg::Call::interrupted;")
            case Push():
                print_push(node, self, _GIVE_UP)
            case Pop():
                print_pop(node, self)
            case Lapack((*_, info)):
                self.features.update(("blas", "lapack"))
                self.line(f"if (const int SDFG_info = {lapack_call(node, self)}; SDFG_info == INT32_MIN) {_GIVE_UP};")
                self.line(f"else {self.expr.element(info)} = SDFG_info;")
            case OutsideCall():
                self.features |= print_call(node, self)
            case Foreign():
                self.features.add("tasklets")
                function = tasklet_function(node, f"SDFG_tasklet_{len(self.tasklet_functions)}", self.expr)
                self.tasklet_functions.append(function)
                (self.with_blas if calls_blas(node, self.program) else self.line)(function.call)

    def with_blas(self, statement: str) -> None:
        self.features.add("blas")
        with self.braces():
            self.line(f"const auto SDFG_work = [&] {{ {statement} }};")
            run = "[](const void* work) { (*static_cast<decltype(&SDFG_work)>(work))(); }"
            self.line(f"if (!sdfg::run_with_blas({run}, &SDFG_work)) {_GIVE_UP};")

    def tasklet(self, tasklet: Tasklet) -> None:
        target, container = tasklet.target, self.containers[tasklet.target.name]
        if isinstance(tasklet, Store):
            self.line(self.vectors.store(tasklet))
        elif isinstance(container, Varying):
            self.line(self.vectors.assignment(target, tasklet.value))
        elif isinstance(tasklet, Atomic):
            self.features.add("atomics")
            value = self.expr.stored(tasklet.value, container.dtype, {target: "SDFG_old"})
            self.line(f"sdfg::atomically({self.expr.element(target)}, [&](auto SDFG_old) {{ return {value}; }});")
        else:
            self.line(f"{self.expr.element(target)} = {self.expr.stored(tasklet.value, container.dtype)};")


def _in_steady_order(function: Function) -> Function:
    """`t_9` before `t_10`, so that the text keeps its order when a step elsewhere shifts the temporaries' numbers."""

    def ordered(names: tuple[str, ...]) -> tuple[str, ...]:
        return tuple(sorted(names, key=lambda name: (name.rstrip("0123456789_"), len(name), name)))

    body = replace(function.body, locals=ordered(function.body.locals))
    return replace(function, parameters=ordered(function.parameters), results=ordered(function.results), body=body)
