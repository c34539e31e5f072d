"""How what a function returns follows from the program's results `r` and the call's inputs `x`."""

from __future__ import annotations

from dace.frontend.python.common import StringLiteral

from sdfgtool.errors import Unsupported
from sdfgtool.frontends.numpy_meaning import integers
from sdfgtool.frontends.numpy_meaning.graph import Graph, Value, dace_type, describe
from sdfgtool.frontends.numpy_meaning.sizes import Index
from sdfgtool.frontends.numpy_meaning.variables import is_data


class Results:
    def __init__(self, graph: Graph) -> None:
        self._graph, self._stored = graph, dict[str, str]()
        self.count = 0

    def formula(self, value: Value) -> str:
        graph = self._graph
        if value is None or isinstance(value, bool | StringLiteral):
            return repr(str(value) if isinstance(value, StringLiteral) else value)
        if type(value) in (tuple, list):
            items = "".join(f"{self.formula(each)}, " for each in value)
            return f"({items})" if isinstance(value, tuple) else f"[{items}]"
        if not is_data(value):
            raise Unsupported(f"returning {describe(value)}")
        if not graph.is_array(value):
            result = self._store(integers.checked(graph, value, True))
            return f"{result}.item()" if graph.kind(value).is_weak else f"{result}[0]"
        if not all(map(graph.sizes.is_fixed, graph.shape(value))):
            raise Unsupported("returning an array whose shape is computed while the function runs")
        graph.aliases.read(graph.root(value))
        if self._is_fixed(value):
            return self._array(value)
        if graph.root(value) in graph.given:
            raise Unsupported("returning a part of an argument whose place is computed; return a copy")
        return self._store(value)

    def _is_fixed(self, array: str) -> bool:
        graph, window = self._graph, self._graph.window(array)
        parts = (*window.starts, *(step for _, step in window.axes), *graph.shape(window.base))
        source = graph.reshaped.get(window.base)
        return all(map(graph.sizes.is_fixed, parts)) and (not source or self._is_fixed(source))

    def _array(self, array: str) -> str:
        """A view stays one, so that writing to it later reaches the argument."""
        graph = self._graph
        if window := graph.windows.get(array):
            dimensions, steps = [each for each, _ in window.axes], self._list([step for _, step in window.axes])
            layout = f"{self._list(window.starts)}, {self._list(graph.shape(array))}, {dimensions}, {steps}"
            return f"view({self._array(window.base)}, {layout})"
        if array in graph.reshaped:
            return f"{self._array(graph.reshaped[array])}.reshape({self._list(graph.shape(array))})"
        source, formula = graph.stand_ins.get(array, ("", ""))
        if source and graph.root(source) in (*graph.given, *graph.stand_ins) and self._is_fixed(source):
            return formula.format(self._array(source))
        if array in graph.given:
            return f"x[{list(graph.given).index(array)}]"
        if array not in self._stored:
            self._stored[array] = self._store(array)
        return self._stored[array]

    def _list(self, sizes: list[Index] | tuple[Index, ...]) -> str:
        return f"[{', '.join(self._graph.sizes.text(self._graph.sizes.normal(each)) for each in sizes)}]"

    def _store(self, value: Value) -> str:
        graph, name = self._graph, f"__return_{self.count}"
        graph.sdfg.add_array(name, graph.shape(value) or [1], dace_type(graph.kind(value).dtype))
        graph.assign(name, value)
        self.count += 1
        return f"r[{self.count - 1}]"
