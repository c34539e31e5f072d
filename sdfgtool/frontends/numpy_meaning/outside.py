"""What a function takes from outside: arguments, globals, closures, and whatever these lead to."""

from __future__ import annotations

import builtins
from dataclasses import dataclass
from inspect import Signature
from types import FunctionType
from typing import Any

import dace
import numpy as np
from dace.frontend.python.common import StringLiteral

from sdfgtool.errors import Unsupported
from sdfgtool.frontends.jit.captures import Describer, annotation_text, dace_annotations, is_array, is_input, layout_of
from sdfgtool.frontends.numpy_meaning.graph import Graph, Value, dace_type
from sdfgtool.frontends.numpy_meaning.kinds import NUMBERS, Kind, kind_of_constant, supported
from sdfgtool.frontends.numpy_meaning.sizes import Index, Sizes
from sdfgtool.frontends.numpy_meaning.variables import rebuilt

_LONGEST_SEQUENCE, _SHORT, _MUCH_LONGER = 256, 4, 8


@dataclass(frozen=True)
class Captured:
    """Any other object. What is read from it is recorded, unless it has no `path` since it cannot change."""

    object: Any
    path: str | None = None


def as_python(value: Value) -> Any:
    """The object itself, for what is neither a number nor an array."""
    return value.object if isinstance(value, Captured) else str(value) if isinstance(value, StringLiteral) else value


def is_foreign(definition: object) -> bool:
    """Whether it belongs to a package whose code is not for inlining."""
    return (getattr(definition, "__module__", None) or "").partition(".")[0] in ("numpy", "scipy", "dace", "sympy")


@dataclass
class Input:
    """An argument of the program."""

    name: str
    shape: tuple[Index, ...] = ()
    strides: tuple[Index, ...] = ()


class Outside:
    """`reads` has a description for each path that was followed. It outlasts a pass, as do the inputs."""

    def __init__(self) -> None:
        self.reads: dict[str, str] = {}
        self.describe = Describer()
        self.sizes = Sizes(self.describe.inputs)
        self.inputs: list[Input] = []
        self._values: dict[str, Value] = {}

    def declare_in(self, graph: Graph) -> None:
        self.graph = graph
        for each in self.sizes.names:
            graph.sdfg.add_symbol(each, dace.int64)
        for number in range(len(self.inputs)):
            self._declare(number)

    def arguments(self, signature: Signature, given: tuple[Any, ...]) -> tuple[list[Value], dict[str, Value]]:
        """By position and by name."""
        args, keywords = list[Value](), dict[str, Value]()
        for at, (name, parameter) in enumerate(signature.parameters.items()):
            value = self.capture(given[at], f"a[{at}]", name)
            if parameter.kind is parameter.VAR_KEYWORD:
                keywords |= {key: self.item(value, key) for key in given[at]}
            elif parameter.kind is parameter.KEYWORD_ONLY:
                keywords[name] = value
            else:
                args += value if parameter.kind is parameter.VAR_POSITIONAL else [value]
        return args, keywords

    def capture(self, found: Any, path: str | None, name: str) -> Value:
        if path is not None and path not in self.reads:
            self.reads[path] = self.describe(path, found)
        if path is not None and is_input(path, found):
            if path not in self._values:
                self._values[path] = self._input(found, path, name)
            return self._values[path]
        if isinstance(found, tuple | list):
            if len(found) > _LONGEST_SEQUENCE:
                raise Unsupported(f"{name} is a long {type(found).__name__}; make it an array")
            items = [self.capture(each, path and f"{path}[{at}]", f"{name}_{at}") for at, each in enumerate(found)]
            return rebuilt(found, items)
        if isinstance(found, str):
            return StringLiteral(found)
        if isinstance(found, slice):
            return slice(*(self.attribute(Captured(found, path), each) for each in ("start", "stop", "step")))
        is_number = type(found) in NUMBERS or isinstance(found, np.number)
        return found if is_number or found is None or found is ... else Captured(found, path)

    def attribute(self, owner: Captured, name: str) -> Value:
        return self.capture(getattr(owner.object, name), owner.path and f"{owner.path}.{name}", name)

    def item(self, owner: Captured, key: str | int) -> Value:
        return self.capture(owner.object[key], owner.path and f"{owner.path}[{key!r}]", str(key))

    def annotations(self, owner: Captured) -> dict[str, Any]:
        if owner.path:
            self.capture(annotation_text(owner.object), f"annotation_text({owner.path})", "")
        return dace_annotations(owner.object)

    def free_variable(self, owner: Captured, name: str) -> Value:
        function: FunctionType = owner.object
        if name in function.__code__.co_freevars and function.__closure__:
            at = function.__code__.co_freevars.index(name)
            found, step = function.__closure__[at].cell_contents, f"__closure__[{at}].cell_contents"
        elif hasattr(builtins, name):
            found = function.__globals__.get(name, getattr(builtins, name))
            step = f"__globals__.get({name!r}, builtins.{name})"
        elif name in function.__globals__:
            found, step = function.__globals__[name], f"__globals__[{name!r}]"
        else:
            raise NameError(f"name {name!r} is not defined")
        return self.capture(found, owner.path and f"{owner.path}.{step}", name)

    def _input(self, found: Any, path: str, wanted: str) -> Value:
        if (number := self.describe.numbers[path]) == len(self.inputs):
            if isinstance(found, np.ndarray) and type(found) not in (np.ndarray, np.memmap):
                raise Unsupported(f"{wanted} is a {type(found).__name__}, not a plain array")
            self.inputs.append(new := Input(self.graph.fresh(wanted)))
            if type(found) is int:
                self._size(new.name, f"int(x[{number}])", False)
            elif is_array(found) and (view := self.describe.inputs[number]).ndim:
                self._lay_out(new, view, number)
            self._declare(number)
        name = self.inputs[number].name
        return dace.symbol(name) if type(found) is int else name

    def _size(self, wanted: str, source: str, is_extent: bool) -> Index:
        self.graph.sdfg.add_symbol(name := self.graph.fresh(wanted), dace.int64)
        return self.sizes.declare(name, source, is_extent)

    def _lay_out(self, new: Input, array: Any, number: int) -> None:
        axes, layout = range(array.ndim), layout_of(array)
        new.shape = tuple(self._size(f"{new.name}_n{axis}", f"x[{number}].shape[{axis}]", True) for axis in axes)
        for axis in axes if array.ndim == 2 else axes[-1:]:  # Such as the coordinates of many points.
            if 1 < array.shape[axis] <= _SHORT and max(array.shape) >= _MUCH_LONGER * array.shape[axis]:
                self.sizes.are_equal(new.shape[axis], array.shape[axis])
        if layout in ("C", "F"):
            new.strides = tuple(
                dace.data._prod(new.shape[at + 1 :] if layout == "C" else new.shape[:at]) for at in axes
            )
        else:
            new.strides = tuple(1 if at == layout else self._size(f"{new.name}_stride{at}", "0", False) for at in axes)

    def _declare(self, number: int) -> None:
        graph, own, found = self.graph, self.inputs[number], self.describe.inputs[number]
        kind = Kind(supported(found.dtype)) if is_array(found) else kind_of_constant(found)
        if own.shape:
            shape, strides = (list(map(self.sizes.normal, each)) for each in (own.shape, own.strides))
            graph.sdfg.add_array(own.name, shape, dace_type(kind.dtype), strides=strides)
            graph.has_other_layouts |= not found.flags.c_contiguous or layout_of(found) != "C"
        elif type(found) is not int:
            graph.sdfg.add_scalar(own.name, dace_type(kind.dtype))
            graph.kinds[own.name] = kind
            if kind.dtype.kind in "iu":
                self.sizes.declare_scalar(own.name, f"int(x[{number}])")
                graph.meanings[own.name] = graph.as_symbol(own.name)
        graph.given[own.name] = found
