"""Library nodes by their definitions, in NumPy."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from sdfgtool.backends.interpret.arithmetic import Trap, converter, function
from sdfgtool.backends.interpret.memory import Array
from sdfgtool.backends.interpret.solvers import cholesky, solve
from sdfgtool.backends.interpret.values import Thunk, Values
from sdfgtool.ir.dtypes import DType, promote
from sdfgtool.ir.expr import Expr, Ref, refs
from sdfgtool.ir.nodes import Cholesky, Contraction, Copy, Elementwise, Fourier, Operation, Reduce, Solve, Transpose
from sdfgtool.ir.tree import expressions

_OF_ML_DTYPES = {dtype.name for dtype in DType if dtype.needs_ml_dtypes}
Result = Callable[[tuple[int, ...]], Any]  # From the target's shape to its new content.


def library_node(node: Operation, values: Values) -> Callable[[], None]:
    target, result = values.region(node.target), _result(node, values)
    dtype = values.containers[node.target.name].dtype
    is_empty, scale = _emptiness(node, values), values.value(node.beta) if isinstance(node, Contraction) else None

    def run() -> None:
        if scale and is_empty() and scale() == 1:
            return
        memory, addresses = target()
        try:
            memory.flat[addresses] = _converted(result(addresses.shape), dtype)
        except ValueError as error:
            raise Trap(f"the operands do not fit each other: {error}") from None
        np.frombuffer(memory.is_set, np.uint8)[addresses] = 1
        if values.observer:
            values.observer.wrote(node.target, memory, addresses)

    return run


def _converted(content: Any, dtype: DType) -> Array:
    array = np.asarray(content)
    array = array if dtype.is_complex or dtype is DType.bool else array.real
    if array.dtype != dtype.name and (dtype.needs_ml_dtypes or array.dtype.name in _OF_ML_DTYPES):
        array = array.astype(np.float32)
    return array.astype(dtype.name, copy=False)


def _working_type(node: Operation, values: Values) -> DType:
    """That of the target, unless it is only for storage."""
    dtype = values.containers[node.target.name].dtype
    return promote(dtype) if dtype.is_float else dtype


def _emptiness(node: Operation, values: Values) -> Callable[[], bool]:
    ranges = [values.range(indices) for expr in expressions(node) for ref in refs(expr) for indices in ref.slices]
    return lambda: not all(indices() for indices in ranges)


def reader(ref: Ref, values: Values, counted: Callable[[Array], Array] = np.asarray) -> Callable[[], Array]:
    """`counted` picks the addresses of the elements that must have a value."""
    region = values.region(ref)

    def read() -> Array:
        memory, addresses = region()
        needed = counted(addresses)
        if values.observer:
            values.observer.read(ref, memory, needed)
        if not np.frombuffer(memory.is_set, np.uint8)[needed].all():
            values.undefined(ref.name)
        return np.asarray(memory.flat[addresses])

    return read


def writer(ref: Ref, values: Values, counted: Callable[[Array], Array]) -> Callable[[Array], None]:
    region = values.region(ref)

    def write(content: Array) -> None:
        memory, addresses = region()
        if (addresses := counted(addresses)).shape != content.shape:
            raise Trap(f"{ref.name} has the shape {addresses.shape} where {content.shape} is needed")
        memory.flat[addresses] = content
        np.frombuffer(memory.is_set, np.uint8)[addresses] = 1
        if values.observer:
            values.observer.wrote(ref, memory, addresses)

    return write


def _result(node: Operation, values: Values) -> Result:
    match node:
        case Copy(_, source):
            read = reader(source, values)
            return lambda shape: read().reshape(shape)
        case Transpose(_, source, axes):
            read = reader(source, values)
            return lambda _: read().transpose(axes)
        case Elementwise():
            return _elementwise(node, values)
        case Reduce():
            return _reduce(node, values)
        case Cholesky():
            return _cholesky(node, values)
        case Solve():
            return _solve(node, values)
        case Fourier(_, source, inverse):
            read = reader(source, values)
            transform = partial(np.fft.ifft, norm="forward") if inverse else np.fft.fft
            return lambda shape: transform(_converted(read().reshape(shape), DType.complex128)) if shape[0] else 0
    assert isinstance(node, Contraction)
    return _contraction(node, values)


def _elementwise(node: Elementwise, values: Values) -> Result:
    readers = {ref: reader(ref, values) for ref in refs(node.value) if ref.slices}
    current: dict[Expr, Any] = {}
    leaves: dict[Expr, Thunk] = {ref: partial(current.__getitem__, ref) for ref in readers}
    value, dtype = values.value(node.value, leaves=leaves), values.containers[node.target.name].dtype
    convert = converter(dtype)

    def result(shape: tuple[int, ...]) -> Array:
        operands = {ref: np.broadcast_to(read(), shape).ravel().tolist() for ref, read in readers.items()}
        elements = []
        for at in range(int(np.prod(shape))):
            current.update((ref, operand[at]) for ref, operand in operands.items())
            elements.append(convert(value()))
        return np.array(elements, dtype.name).reshape(shape)

    return result


def _reduce(node: Reduce, values: Values) -> Result:
    dtype = _working_type(node, values)
    read, convert = reader(node.value, values), converter(dtype)
    start = reader(node.target, values) if node.initial is None else values.value(node.initial)
    logical = {"and": lambda a, b: bool(a and b), "or": lambda a, b: bool(a or b)}
    fold = logical.get(node.op) or function(node.op, dtype)

    def result(shape: tuple[int, ...]) -> Array:
        source = np.moveaxis(read(), node.axes, range(-len(node.axes), 0))
        totals = _converted(np.broadcast_to(start(), shape), dtype).copy()
        for index in np.ndindex(shape):
            total = totals[index].item()
            for element in source[index].ravel().tolist():
                total = convert(fold(total, convert(element)))
            totals[index] = total
        return totals

    return result


def _contraction(node: Contraction, values: Values) -> Result:
    stored = _working_type(node, values)
    dtype, convert = np.dtype(stored.name), converter(stored)
    factors, old = [reader(factor, values) for factor in node.factors], reader(node.target, values)
    alpha, beta = values.value(node.alpha), values.value(node.beta)

    is_empty = _emptiness(node, values)

    def result(shape: tuple[int, ...]) -> Any:
        operands = (_converted(read(), stored) for read in factors)
        total = np.zeros(shape, dtype) if is_empty() else np.einsum(node.subscripts, *operands)
        # A complex 1 would turn an infinity's other part into NaN.
        total = total.copy() if (factor := convert(alpha())) == 1 else dtype.type(factor) * total
        return total + dtype.type(scale) * _converted(old(), stored) if (scale := convert(beta())) else total

    return result


def _cholesky(node: Cholesky, values: Values) -> Result:
    def turned(matrix: Array) -> Array:
        return matrix if node.lower else matrix.T

    read = reader(
        node.value, values, lambda addresses: turned(addresses)[np.tri(*turned(addresses).shape, dtype=np.bool)]
    )
    dtype = _working_type(node, values)
    return lambda shape: turned(cholesky(turned(_converted(read(), dtype)))).reshape(shape)


def _solve(node: Solve, values: Values) -> Result:
    read_matrix, read_right = reader(node.matrix, values), node.right and reader(node.right, values)
    dtype = _working_type(node, values)

    def result(shape: tuple[int, ...]) -> Array:
        matrix = _converted(read_matrix(), dtype)
        return solve(matrix, _converted(read_right() if read_right else np.eye(len(matrix)), dtype)).reshape(shape)

    return result
