"""The statements that lowering adds. Parts run one after another, and a function sees only what it is passed."""

from __future__ import annotations

from sdfgtool.backends.interpret.actions import Action, Actions
from sdfgtool.backends.interpret.arithmetic import converter
from sdfgtool.backends.interpret.lanes import VECTOR_BYTES, LaneValues
from sdfgtool.backends.interpret.memory import Memory
from sdfgtool.ir.expr import Ref
from sdfgtool.ir.lowered import Allocate, Call, Checkpoint, Lanes, Lowered, Prefetch, Release, Store, Varying
from sdfgtool.ir.nodes import If, Loop, Node, Sequence, Tasklet, While
from sdfgtool.ir.tree import expressions


class LoweredActions(Actions):
    values: LaneValues

    def __init__(self, program: Lowered) -> None:
        super().__init__(LaneValues(program), program)
        self.functions = {function.name: function for function in program.functions}

    def unguarded(self, node: Node) -> Action:
        match node:
            case Store():
                return self.vector_store(node)
            case Tasklet(target, value) if isinstance(self.values.containers[target.name], Varying):
                return self.vector_store(Store(target, value, step=1, id=node.id), is_register=True)
            case Tasklet() | If() | Loop() | While():
                self.values.require_uniform(*expressions(node))
            case Lanes():
                return self.region(node)
            case Call():
                return self.call(node)
            case Allocate((array,)) | Release((array,)):
                return lambda: self.renew(array.name, isinstance(node, Allocate))
            case Checkpoint() | Prefetch():
                return lambda: None
        return super().unguarded(node)

    def in_order(self, node: Node) -> Action:
        run, own = super().in_order(node), self.values.own
        if not isinstance(node, Sequence) or not node.locals:
            return run

        def afresh() -> str | None:
            for name in node.locals:
                own.pop(name, None)
            return run()

        return afresh

    def renew(self, name: str, is_needed: bool) -> None:
        self.values.memories.pop(name, None)
        self.values.own.pop(name, None)
        if is_needed:
            self.values.memory(name)

    def region(self, node: Lanes) -> Action:
        values, body = self.values, self.in_order(node)
        count = self.store(Ref(node.count), lambda: values.lanes)
        index = self.store(Ref(node.index), lambda: values.lane)

        def run() -> str | None:
            values.lanes, values.in_region = VECTOR_BYTES // node.lane_bytes, True
            count()
            values.in_lanes(index)
            jump = body()
            values.in_region = False
            return jump

        return run

    def vector_store(self, node: Store, is_register: bool = False) -> Action:
        values, convert = self.values, converter(self.values.containers[node.target.name].dtype)
        value, is_on, place = values.value(node.value), values.value(node.mask), values.element(node.target)
        one, check = self.store(node.target, value), values.spacing(node.target, 0 if is_register else node.step, is_on)

        def in_turn() -> None:
            values.in_lanes(lambda: is_on() and one())

        def at_once() -> None:
            check()
            results = values.in_lanes(lambda: convert(value()))
            for lane in values.each_lane():
                if is_on():
                    memory, at = place()
                    memory.cells[at], memory.is_set[at] = results[lane], 1

        return at_once if node.step else in_turn

    def call(self, node: Call) -> Action:
        function, values = self.functions[node.function], self.values
        outer_counters, self.counters = self.counters, []
        body, self.counters = self.action(function.body), outer_counters

        def passed(name: str) -> Memory:
            memory = values.memory(name)
            if memory.shape:
                return memory
            copy = Memory(name, memory.flat.copy(), (), (), is_set=False)
            copy.is_set = memory.is_set.copy()
            return copy

        def run() -> None:
            arguments = {name: passed(name) for name in function.parameters}
            callers = dict(values.memories)
            values.memories.clear()
            values.memories.update(arguments)
            body()
            results = {name: values.memory(name) for name in function.results}
            values.memories.clear()
            values.memories.update(callers | results)

        return run
