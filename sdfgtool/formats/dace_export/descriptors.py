"""The containers of one SDFG, and the subsets and memlets on them."""

from __future__ import annotations

import math
from itertools import count

from sdfgtool.formats.dace_export.interface import is_result
from sdfgtool.formats.dace_export.model import Entry, Lowered
from sdfgtool.formats.dace_export.ports import Port, Subset, Window, shape_of
from sdfgtool.ir.algebra import poly
from sdfgtool.ir.expr import ONE, Const, Expr, Op, cast, names
from sdfgtool.ir.layout import span
from sdfgtool.ir.nodes import Container
from sdfgtool.ir.tree import written

_STORAGES = {"stack": "Register", "heap": "CPU_Heap", "gpu_global": "GPU_Global", "gpu_shared": "GPU_Shared"}
_OPAQUE: dict[str, Entry] = {
    "object": {"type": "opaque", "ctype": "pyobject"},
    "request": {"type": "opaque", "ctype": "MPI_Request"},
    "string": {"type": "string"},
}


def type_entry(container: Container) -> Entry | str:
    return _OPAQUE.get(container.opaque) or str(container.dtype)


class Descriptors:
    """The SDFG gets the `given` containers from outside.

    While a loop's states are written, `renewed` has the containers that need not last from one iteration to the next.
    """

    def __init__(self, lowered: Lowered, given: frozenset[str], is_nested: bool = False) -> None:
        self.lowered, self.containers, self.given = lowered, lowered.program.containers, given
        self._is_nested = is_nested
        self.arrays: dict[str, Entry] = {}
        self.constants: dict[str, list[Entry]] = {}
        self.renewed: frozenset[str] | None = None
        self._made: set[str] = set()
        self._texts: dict[Expr, str] = {}

    def text(self, index: Expr) -> str:
        if index not in self._texts:
            self._texts[index] = self.lowered.indices.text(index, "${}".format if self.lowered.major > 1 else str)
        return self._texts[index]

    def subset(self, subset: Subset) -> Entry:
        ranges = [{"start": self.text(a), "end": self.text(b), "step": self.text(c), "tile": "1"} for a, b, c in subset]
        return {"type": "Range", "ranges": ranges}

    def memlet(self, data: str, subset: Subset, port: Port) -> Entry:
        volume = port.volume.expr() if port.volume else None
        memlet: Entry = {"data": data, "subset": self.subset(subset), "volume": self.text(volume) if volume else "0"}
        flags = {"dynamic": volume is None, "wcr": port.wcr, "allow_oob": self._is_outside(port)}
        return memlet | {key: value for key, value in flags.items() if value}

    def _is_outside(self, port: Port) -> bool:
        """An access that never happens may lie outside its array, which DaCe would refuse."""
        ends = zip(port.subset, shape_of(self.containers[port.name]), strict=True)
        margins = (margin for each, extent in ends for margin in (poly(each.first), poly(extent) - 1 - each.last))
        return any(self.lowered.indices.is_natural(-margin - 1) for margin in margins)

    def is_persistent(self, name: str) -> bool:
        return self.containers[name].persistent and name not in self.given

    def _free_name(self, wanted: str) -> str:
        choices = (f"{wanted}{number or ''}" for number in count())
        self._made.add(name := next(each for each in choices if each not in self.containers and each not in self._made))
        return name

    def private_name(self, name: str) -> str:
        """DaCe gives each iteration a container of its own only if no other part of the SDFG names it."""
        return name if self.containers[name].shape else self._free_name(f"{name}_own")

    def nested_name(self, name: str) -> str:
        """DaCe would take a result for the nested SDFG's own, and ask for all those with lower numbers too."""
        choices = (f"outer{name}{'_' * number}" for number in count())
        return next(each for each in choices if each not in self.containers) if is_result(name) else name

    def use(self, name: str, private_name: str | None = None) -> str:
        """Declares the container, and gives DaCe's name for it."""
        container, data = self.containers[name], private_name or (self.nested_name(name) if self._is_nested else name)
        if data not in self.arrays:
            self.arrays[data] = self._descriptor(container)
            if container.values and name not in self.given:
                self.constants[name] = [self._descriptor(container), _array_value(container)]
        # Else DaCe would allocate it anew on each visit to its only state.
        if self.renewed is not None and not private_name and name not in self.renewed and name not in self.given:
            is_fixed = names(*container.layout_exprs).isdisjoint(written(self.lowered.program.body))
            self.arrays[data]["attributes"].setdefault("lifetime", "SDFG" if is_fixed else "Scope")
        return data

    def view(self, name: str, window: Window) -> str:
        """Each access node gets a view of its own, since DaCe binds a name only once in a scope."""
        owner, data = self.containers[name], self._free_name(f"{name.strip('_')}_view")
        attributes = self.layout(Container(data, owner.dtype, window.shape, window.strides, owner.storage))
        self.arrays[data] = {"type": "ArrayView", "attributes": attributes | {"transient": True}}
        return data

    def _descriptor(self, container: Container) -> Entry:
        attributes = self.layout(container) | {"transient": container.name not in self.given}
        if self.is_persistent(container.name):
            attributes["lifetime"] = "Persistent"
        if container.storage != "stream":
            return {"type": "Array" if container.shape else "Scalar", "attributes": attributes}
        kept = {key: value for key, value in attributes.items() if key not in ("strides", "total_size")}
        return {"type": "Stream", "attributes": kept | {"offset": ["0"] * len(shape_of(container)), "buffer_size": "0"}}

    def layout(self, container: Container) -> Entry:
        attributes: Entry = {"dtype": type_entry(container), "shape": list(map(self.text, shape_of(container)))}
        if container.storage in _STORAGES:
            attributes["storage"] = _STORAGES[container.storage]
        if container.shape:
            attributes["strides"] = list(map(self.text, container.strides))
            attributes["offset"] = ["0"] * len(container.shape)
            attributes["total_size"] = self.text((span(container) or poly(ONE)).expr())
        return attributes


def _array_value(container: Container) -> Entry:
    def number(value: Expr) -> object:
        if isinstance(value, Op):
            real, imaginary = (part.value for part in value.args if isinstance(part, Const))
            return str(complex(real, imaginary))
        constant = cast(container.dtype, value)
        assert isinstance(constant, Const)
        return constant.value if math.isfinite(constant.value) else str(constant.value)

    data: list[object] = list(map(number, container.values))
    for extent in reversed(shape_of(container)[1:]):
        length = poly(extent).constant or 1
        data = [data[at : at + length] for at in range(0, len(data), length)]
    return {"type": "ndarray", "data": data, "dtype": str(container.dtype)}
