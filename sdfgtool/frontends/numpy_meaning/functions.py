"""NumPy's and Python's functions. Each checks its operands and gives them NumPy's types, and then most call DaCe's."""

from __future__ import annotations

import builtins
import cmath
import math
from collections.abc import Callable, Sequence
from functools import partial, reduce
from string import ascii_letters
from typing import Any

import dace
import numpy as np
import sympy
from dace.frontend.common.op_repository import Replacements

from sdfgtool.errors import Unsupported
from sdfgtool.frontends.numpy_meaning import integers, subscripts, ufuncs
from sdfgtool.frontends.numpy_meaning.aliases import Link
from sdfgtool.frontends.numpy_meaning.graph import Element, Graph, Shape, Value, describe
from sdfgtool.frontends.numpy_meaning.kinds import BOOL, FLOAT, INT, NUMBERS, Dtype, Kind, supported
from sdfgtool.frontends.numpy_meaning.outside import Captured
from sdfgtool.frontends.numpy_meaning.shapes import fit, require_equal
from sdfgtool.frontends.numpy_meaning.variables import leaves

Function = Callable[..., Value]
FUNCTIONS: dict[object, Function] = {}
_ONE_TO_ONE = "exp exp2 expm1 log2 log10 log1p sqrt cbrt sin cos tan asin acos atan sinh cosh tanh asinh acosh atanh"
_ON_REALS = {
    **{name: f"{name}({{0}})" for name in (*_ONE_TO_ONE.split(), "erf", "erfc", "lgamma", "fabs")},
    **{name: f"{name}({{0}}, {{1}})" for name in ("atan2", "hypot", "fmod", "copysign")},
    "pow": "{0} ** {1}",
    "gamma": "tgamma({0})",
    "degrees": "rad2deg({0})",
    "radians": "deg2rad({0})",
}


def implements(*originals: object, **bound: Any) -> Callable[[Function], Function]:
    def register(function: Function) -> Function:
        FUNCTIONS.update(dict.fromkeys(originals, partial(function, **bound)))
        return function

    return register


def dtype_of(given: Value, default: Any = None) -> Dtype:
    if given is None:
        return supported(default)
    original = given.object if isinstance(given, Captured) else str(given)
    return supported(original.type if isinstance(original, dace.typeclass) else original)


def _array(graph: Graph, value: Value) -> str:
    if not graph.is_array(value):
        raise Unsupported(
            f"{'a number' if isinstance(value, (str, *NUMBERS)) else describe(value)} in place of an array"
        )
    return str(value)


def _axes(graph: Graph, axis: Value, rank: int) -> tuple[int, ...]:
    if axis is None:
        return tuple(range(rank))
    numbers = [graph.sizes.constant(graph.index(each), "an axis") for _, each in leaves((), axis)]
    return np.lib.array_utils.normalize_axis_tuple(numbers, rank)


def _flag(value: Value) -> bool:
    if not isinstance(value, int):
        raise Unsupported("an option that is computed while the function runs")
    return bool(value)


# Numbers and elements.


def converted(graph: Graph, value: Value, dtype: Dtype) -> Value:
    if isinstance(value, NUMBERS):
        return dtype.type(value)
    result = graph.copied(integers.checked(graph, value), dtype)
    if dtype == INT and not graph.is_array(value) and graph.kind(value).dtype.kind == "i":
        graph.meanings[result] = graph.index(value)
    return result


def _on_numbers(graph: Graph, result: type, code: str, *operands: Value, dtype: Dtype | None = FLOAT) -> Value:
    """Gives one of Python's own numbers."""
    if any(graph.is_array(each) or (graph.kind(each).dtype.kind == "c" and dtype == FLOAT) for each in operands):
        raise TypeError("this function takes only real numbers")
    scalar = graph.temporary(Kind(np.dtype(result), is_weak=True))
    graph.compute(scalar, code, *(integers.checked(graph, each) for each in operands), types=[dtype] * len(operands))
    return integers.as_value(graph, scalar)


@implements(math.floor, rounding="floor")
@implements(math.ceil, rounding="ceil")
@implements(round, rounding="rint")
@implements(int, math.trunc, rounding="")
def _whole(graph: Graph, number: Value, /, *, rounding: str) -> Value:
    if (dtype := graph.kind(number).dtype).kind not in "iu":
        return _on_numbers(graph, int, f"{rounding}({{0}})", number)
    if dtype == np.uint64:
        graph.fault("a Python integer outgrows 64 bits here", "dace.int64({0}) < 0", number)
    return integers.plain(graph.index(number))


FUNCTIONS[float] = lambda graph, number: _on_numbers(graph, float, "{0}", number)
FUNCTIONS[bool] = lambda graph, number: _on_numbers(graph, bool, "{0}", ufuncs.truth(graph, number), dtype=None)
FUNCTIONS[complex] = lambda graph, re, im=0: _on_numbers(graph, complex, "dace.complex128({0}, {1})", re, im)
FUNCTIONS[abs] = lambda graph, x: ufuncs.apply(graph, np.absolute, x, spelled=abs)
FUNCTIONS[pow] = lambda graph, x, y: ufuncs.apply(graph, np.power, x, y, spelled=pow)
FUNCTIONS[math.log] = lambda graph, x: _on_numbers(graph, float, "log({0})", x)


def _mathematical(code: str, result: type, dtype: Dtype, graph: Graph, /, *numbers: Value) -> Value:
    if len(numbers) != code.count("{"):
        raise TypeError(f"expected {code.count('{')} numbers, got {len(numbers)}")
    return _on_numbers(graph, result, code, *numbers, dtype=dtype)


for _name, _code in _ON_REALS.items():
    FUNCTIONS[getattr(math, _name)] = partial(_mathematical, _code, float, FLOAT)
for _name in ("isnan", "isinf", "isfinite"):
    FUNCTIONS[getattr(math, _name)] = partial(_mathematical, f"{_name}({{0}})", bool, FLOAT)
for _name in ("exp", "log", "sqrt", "sin", "cos"):
    FUNCTIONS[getattr(cmath, _name)] = partial(_mathematical, f"{_name}({{0}})", complex, np.dtype(complex))


@implements(builtins.max, name="max")
@implements(builtins.min, name="min")
def _extreme(graph: Graph, *numbers: Value, name: str) -> Value:
    """Python keeps the first unless a later one is strictly beyond it."""

    def pick(one: Value, other: Value) -> Value:
        if graph.is_array(one) or graph.is_array(other):
            raise Unsupported(f"Python's {name} of arrays; use np.{name} or np.{name}imum")
        if all(
            type(each) is int or (isinstance(each, sympy.Expr) and graph.sizes.is_fixed(each)) for each in (one, other)
        ):
            return integers.plain(
                getattr(sympy, name.title())(*(integers.checked(graph, each) for each in (one, other)))
            )
        kind = ufuncs.either(graph, one, other)
        result = ufuncs.select(graph, kind, f"std.{name}({{0}}, {{1}})", one, other)
        if isinstance(result, sympy.Symbol) and graph.kind(one).dtype == graph.kind(other).dtype:
            both = sorted(map(graph.index, (one, other)), key=lambda each: not graph.sizes.is_fixed(each))
            low = both[0] if name == "max" else 0 if kind.is_natural else None
            graph.sizes.ranges[result] = low, both[0] if name == "min" else None
        return result

    items = numbers[0] if len(numbers) == 1 and isinstance(numbers[0], tuple | list) else numbers
    return reduce(pick, items) if len(items) > 1 or items is not numbers else pick(items[0], items[0])


@implements(np.where)
def _where(graph: Graph, condition: Value, one: Value, other: Value, /) -> Value:
    dtype = supported(np.result_type(ufuncs.sample(graph, one), ufuncs.sample(graph, other)))
    return ufuncs.select(graph, Kind(dtype), "{1} if {0} else {2}", condition, one, other, conditions=1)


@implements(np.real, part="real")
@implements(np.imag, part="imag")
def _part(graph: Graph, val: Value, *, part: str) -> Value:
    if (kind := graph.kind(val)).dtype.kind != "c":
        return val if part == "real" else _filled_like(graph, val, fill_value=0)
    result = graph.temporary(Kind(np.dtype(kind.dtype.char.lower()), kind.is_weak), graph.shape(val))
    with graph.aliases.unseen():
        graph.compute(result, f"{part}({{0}})", val)
    return _standing_for(graph, result, val, f"the {part} part of an array; assign to the whole array")


def _standing_for(graph: Graph, copy: str, source: Value, advice: str) -> str:
    if graph.is_array(source):
        graph.aliases.links.append(Link(copy, graph.root(source), True, graph.aliases.now, advice))
    return copy


# New arrays.


def _shape(graph: Graph, given: Value) -> Shape:
    shape = tuple(graph.index(each, "an extent") for _, each in leaves((), given))
    for extent in shape:
        if graph.sizes.is_fixed(extent) and not graph.sizes.holds(extent):
            raise ValueError("negative dimensions are not allowed")
    return shape


@implements(np.empty, np.ndarray, dace.ndarray, dace.define_local, value=None)
@implements(np.zeros, value=0)
@implements(np.ones, value=1)
def _new(graph: Graph, shape: Value, dtype: Value = None, *, value: Value) -> Value:
    graph.surely_row_major.add(result := _filled(graph, shape, dtype, value=value))
    return result


def _filled(graph: Graph, shape: Value, dtype: Value = None, *, value: Value) -> Value:
    if not (extents := _shape(graph, shape)):
        raise Unsupported("an array without dimensions")
    result = graph.temporary(dtype_of(dtype, float), extents)
    if value is not None:
        graph.assign(result, fit(graph, integers.checked(graph, value), extents))
    return result


@implements(np.full)
def _full(graph: Graph, shape: Value, fill_value: Value, dtype: Value = None) -> Value:
    return _new(graph, shape, dtype or Captured(graph.kind(fill_value).dtype), value=fill_value)


@implements(np.full_like)
def _full_like(graph: Graph, a: Value, fill_value: Value, dtype: Value = None, *, shape: Value = None) -> Value:
    if shape is None and not graph.is_array(a):
        return converted(graph, fill_value or 0, dtype_of(dtype, graph.kind(a).dtype))
    return _filled(
        graph, graph.shape(a) if shape is None else shape, dtype or Captured(graph.kind(a).dtype), value=fill_value
    )


@implements(np.empty_like, fill_value=None)
@implements(np.zeros_like, fill_value=0)
@implements(np.ones_like, fill_value=1)
def _filled_like(graph: Graph, a: Value, dtype: Value = None, *, shape: Value = None, fill_value: Value) -> Value:
    return _full_like(graph, a, fill_value, dtype, shape=shape)


FUNCTIONS[np.copy] = FUNCTIONS[np.ndarray.copy] = lambda graph, a: _copy(graph, a)


@implements(np.array, np.ndarray.astype)
def _copy(graph: Graph, given: Value, /, dtype: Value = None) -> Value:
    if not isinstance(given, tuple | list):
        return converted(graph, given, dtype_of(dtype, graph.kind(given).dtype))

    def samples(value: Value) -> Any:
        return [samples(each) for each in value] if isinstance(value, tuple | list) else ufuncs.sample(graph, value)

    like, items = np.array(samples(given)), list(leaves((), given))
    inner = graph.shape(items[0][1]) if items else ()
    result = _filled(graph, (*like.shape[: like.ndim - len(inner)], *inner), dtype or Captured(like.dtype), value=None)
    for position, item in items:
        require_equal(graph, inner, graph.shape(item))
        subscripts.store(graph, result, position, item)
    return result


@implements(np.asarray)
def _as_array(graph: Graph, a: Value, dtype: Value = None) -> Value:
    is_same = graph.is_array(a) and dtype_of(dtype, graph.kind(a).dtype) == graph.kind(a).dtype
    return a if is_same else _copy(graph, a, dtype)


@implements(np.ndarray.fill)
def _fill(graph: Graph, a: Value, value: Value, /) -> None:
    subscripts.store(graph, _array(graph, a), ..., value)


@implements(np.arange)
def _arange(graph: Graph, *ends: Value, dtype: Value = None) -> Value:
    if any(graph.kind(each).dtype.kind == "f" for each in ends):
        raise Unsupported("np.arange of floats, whose length depends on rounding; use np.linspace")
    start, stop, step = counted(graph, *ends)
    result = graph.temporary(dtype_of(dtype, INT), (subscripts.length(graph, start, stop, step),))
    graph.compute(result, "{0} + {i[0]} * {1}", start, step)
    return result


def counted(graph: Graph, *ends: Value) -> Shape:
    """The start, the stop and the step, from the arguments of `range`."""
    range(*[1] * len(ends))
    start, stop, step = (0, *ends, 1) if len(ends) == 1 else (*ends, 1)[:3]
    return graph.index(start, "a bound"), graph.index(stop, "a bound"), subscripts.step_of(graph, step)


@implements(np.concatenate)
def _concatenate(graph: Graph, arrays: Sequence[Value], /, axis: Value = 0) -> Value:
    if axis is None or not isinstance(arrays, tuple | list):
        raise Unsupported("np.concatenate without an axis, or of one array's rows")
    first = graph.shape(_array(graph, arrays[0]))
    (along,) = _axes(graph, axis, len(first))
    lengths = [graph.shape(_array(graph, each))[along] for each in arrays]
    dtype = supported(np.result_type(*(graph.kind(each).dtype for each in arrays)))
    result, start = graph.temporary(dtype, (*first[:along], sum(lengths), *first[along + 1 :])), 0
    for each, length in zip(arrays, lengths, strict=True):
        require_equal(graph, shape := (*first[:along], length, *first[along + 1 :]), graph.shape(each))
        starts = tuple(start if at == along else 0 for at in range(len(first)))
        graph.assign(graph.view(graph.window(result)._replace(starts=starts), shape), fit(graph, each, shape))
        start += length
    return result


@implements(np.stack)
def _stack(graph: Graph, arrays: Sequence[Value], axis: Value = 0) -> Value:
    return _concatenate(graph, [_expand(graph, each, axis) for each in arrays], axis)


# Views.

FUNCTIONS[np.shape] = lambda graph, a: tuple(map(integers.plain, graph.shape(a)))
FUNCTIONS[np.ndim] = lambda graph, a: len(graph.shape(a))
FUNCTIONS[np.size] = lambda graph, a: integers.plain(sympy.Mul(*graph.shape(a)).expand())
FUNCTIONS[len] = lambda graph, a: (
    len(a) if isinstance(a, tuple | list) else integers.plain(graph.shape(_array(graph, a))[0])
)


@implements(np.transpose)
def _transpose(graph: Graph, a: Value, axes: Value = None) -> Value:
    if not (shape := graph.shape(a)):
        return a
    order = _axes(graph, axes, len(shape))[:: -1 if axes is None else 1]
    if len(order) != len(shape):
        raise ValueError("axes don't match array")
    graph.has_other_layouts, window = True, graph.window(a)
    return graph.view(window._replace(axes=tuple(window.axes[at] for at in order)), tuple(shape[at] for at in order))


FUNCTIONS[np.ndarray.transpose] = lambda graph, a, *axes: _transpose(
    graph, a, axes if axes not in ((), (None,)) else None
)


@implements(np.swapaxes)
def _swap_axes(graph: Graph, a: Value, axis1: Value, axis2: Value) -> Value:
    order = list(range(len(graph.shape(a))))
    (one,), (other,) = (_axes(graph, each, len(order)) for each in (axis1, axis2))
    order[one], order[other] = other, one
    return _transpose(graph, a, order)


@implements(np.expand_dims)
def _expand(graph: Graph, a: Value, axis: Value) -> Value:
    new = _axes(graph, axis, rank := len(graph.shape(a)) + len(list(leaves((), axis))))
    return subscripts.load(graph, _array(graph, a), tuple(None if at in new else slice(None) for at in range(rank)))


@implements(np.flip)
def _flip(graph: Graph, m: Value, axis: Value = None) -> Value:
    axes = _axes(graph, axis, rank := len(graph.shape(m)))
    return subscripts.load(
        graph, _array(graph, m), tuple(slice(None, None, -1 if at in axes else 1) for at in range(rank))
    )


@implements(np.reshape, np.ndarray.reshape)
def _reshape(graph: Graph, a: Value, /, *extents: Value) -> Value:
    sizes, old = graph.sizes, graph.shape(_array(graph, a))
    shape, count = [graph.index(each, "an extent") for _, each in leaves((), extents)], sympy.Mul(*old)
    if not shape:
        raise Unsupported("an array without dimensions")
    if -1 in shape:
        rest = -sympy.Mul(*shape)
        if not sizes.holds(rest - 1):
            raise ValueError("the extent -1 cannot be worked out")
        exact = sympy.cancel(count / rest)
        shape[shape.index(-1)] = exact if sympy.denom(exact) == 1 else integers.quotient(graph, count, rest)
    require_equal(graph, (count,), (sympy.Mul(*_shape(graph, shape)),))
    strides = [sizes.normal(each) for each in graph.sdfg.arrays[a].strides]
    is_dense = all(n == 1 or strides[at] == sizes.normal(sympy.Mul(*old[at + 1 :])) for at, n in enumerate(old))
    # What NumPy computes has the order of its operands, and ours is always row-major.
    source, may_differ = a, graph.has_other_layouts and graph.root(a) not in (*graph.given, *graph.surely_row_major)
    if not is_dense or may_differ or graph.subset(a) is None:
        with graph.aliases.unseen():
            source = graph.copied(a)
        _standing_for(graph, source, a, "reshaping what may not be contiguous; reshape a copy")
    result = graph.replacement("numpy.reshape", graph.for_dace(source), list(map(sizes.normal, shape)))
    graph.reshaped[result] = source
    return result


FUNCTIONS[np.ravel] = lambda graph, a: _reshape(graph, a, -1)
FUNCTIONS[np.ndarray.flatten] = lambda graph, a: graph.copied(_reshape(graph, a, -1))


# Reductions.


def _fold(graph: Graph, a: Value, axis: Value, keepdims: Value, code: str, identity: Value, dtype: Dtype) -> Value:
    if not (shape := graph.shape(a)):
        return converted(graph, a, dtype)
    axes = _axes(graph, axis, len(shape))
    result = graph.temporary(dtype, tuple(extent for at, extent in enumerate(shape) if at not in axes))
    if 0 in shape:
        graph.assign(result, identity)
    elif all(shape[at] == 1 for at in axes):
        picked = subscripts.load(graph, a, tuple(0 if at in axes else slice(None) for at in range(len(shape))))
        graph.assign(result, picked)
    else:
        source = graph.for_dace(a, dtype)
        graph.replacement("dace.reduce", f"lambda x, y: {code}", source, result, sorted(axes), identity)
    if not _flag(keepdims):
        return result
    return _expand(graph, result, axes) if graph.is_array(result) else _full(graph, (1,) * len(shape), result)


@implements(np.sum, code="x + y", identity=0)
@implements(np.prod, code="x * y", identity=1)
def _total(
    graph: Graph,
    a: Value,
    axis: Value = None,
    dtype: Value = None,
    *,
    keepdims: Value = False,
    code: str,
    identity: int,
) -> Value:
    own = dtype_of(dtype, np.sum(np.ones(1, graph.kind(a).dtype)).dtype)
    return _fold(graph, a, axis, keepdims, code, identity, own)


@implements(np.any, code="x or y", identity=0)
@implements(np.all, code="x and y", identity=1)
def _truth(graph: Graph, a: Value, axis: Value = None, *, keepdims: Value = False, code: str, identity: int) -> Value:
    return _fold(graph, a, axis, keepdims, code, identity, BOOL)


@implements(np.max, np.amax, name="max")
@implements(np.min, np.amin, name="min")
def _extremum(graph: Graph, a: Value, axis: Value = None, *, keepdims: Value = False, name: str) -> Value:
    dtype, shape = graph.kind(a).dtype, graph.shape(a)
    for extent in (shape[at] for at in _axes(graph, axis, len(shape))):
        if not graph.sizes.holds(extent - 1):
            graph.fault(f"np.{name} of no elements", "{0} == 0", extent)
    if dtype.kind not in "fiu":
        if dtype != BOOL:
            raise Unsupported(f"np.{name} of {dtype}")
        return FUNCTIONS[np.any if name == "max" else np.all](graph, a, axis, keepdims=keepdims)
    limits = np.finfo(dtype) if dtype.kind == "f" else np.iinfo(dtype)
    identity = dtype.type(limits.min if name == "max" else limits.max).item()
    result = _fold(graph, a, axis, keepdims, f"{name}(x, y)", identity, dtype)
    if dtype.kind != "f":
        return result
    # That fold skips NaN. A sum of the NaNs alone brings it back, and runs on lanes.
    graph.compute(nans := graph.temporary(dtype, shape), f"{{0}} if {{0}} != {{0}} else dace.{dtype}(0)", a)
    found = _fold(graph, nans, axis, keepdims, "x + y", 0, dtype)
    return ufuncs.select(graph, Kind(dtype), "{0} if {0} != {0} else {1}", found, result)


# Linear algebra.


def _operands(graph: Graph, arrays: Sequence[Value], dtype: Dtype | None = None) -> tuple[Dtype, list[str]]:
    dtype = dtype or supported(np.result_type(*(graph.kind(_array(graph, each)).dtype for each in arrays)))
    return dtype, [graph.for_dace(each, dtype) for each in arrays]


@implements(np.einsum)
def _einsum(graph: Graph, spelled: Value, /, *arrays: Value, optimize: Value = False) -> Value:
    text = str(spelled).replace(" ", "")
    if "." in text or not isinstance(spelled, dace.frontend.python.common.StringLiteral):
        raise Unsupported("np.einsum with an ellipsis, or with lists of axes")
    np.einsum(text, *(ufuncs.sample(graph, _array(graph, each)) for each in arrays))
    given, arrow, kept = text.partition("->")
    kept = kept if arrow else "".join(each for each in sorted(ascii_letters) if given.count(each) == 1)
    extents: dict[str, Any] = {}
    for letters, array in zip(given.split(","), arrays, strict=True):
        require_equal(graph, shape := graph.shape(array), tuple(map(extents.setdefault, letters, shape)))
    fitted = [fit(graph, x, tuple(extents[at] for at in own)) for own, x in zip(given.split(","), arrays, strict=True)]
    dtype, operands = _operands(graph, fitted)
    result = graph.temporary(dtype, tuple(graph.sizes.normal(extents[each]) for each in kept))
    if 0 in extents.values():
        graph.assign(result, 0)
        return result
    from dace.libraries.blas.nodes.einsum import Einsum

    node, state = Einsum("einsum"), graph.state()
    node.einsum_str = f"{given}->{kept}"
    state.add_node(node)
    for at, each in enumerate(operands):
        node.add_in_connector(connector := f"in{at:02}")
        state.add_edge(state.add_read(each), None, node, connector, graph.sdfg.make_array_memlet(each))
    node.add_out_connector("out")
    state.add_edge(node, "out", state.add_write(result), None, graph.sdfg.make_array_memlet(result))
    is_view = len(arrays) == 1 and set(given) == set(kept)
    return _standing_for(graph, result, arrays[0], "np.einsum that gives a view; copy it") if is_view else result


@implements(np.matmul)
def matmul(graph: Graph, left: Value, right: Value, /) -> Value:
    one, other = (graph.shape(_array(graph, each)) for each in (left, right))
    require_equal(graph, one[-1:], other[-2:][:1])
    batch = min(len(one[:-2]), len(other[:-2]))
    require_equal(graph, one[:-2][len(one[:-2]) - batch :], other[:-2][len(other[:-2]) - batch :])
    one, other = graph.shape(left), graph.shape(right)
    if len(one) > 2 or len(other) > 2 or {0, 1} & {*one, *other}:
        outer = "abcdefgh"[: max(len(one), len(other), 2) - 2]
        first, second = (f"{outer}ik"[-len(one) :], f"{outer}kj"[-len(other) :] if len(other) > 1 else "k")
        kept = outer + "i" * (len(one) > 1) + "j" * (len(other) > 1)
        return _einsum(graph, dace.frontend.python.common.StringLiteral(f"{first},{second}->{kept}"), left, right)
    dtype, operands = _operands(graph, [left, fit(graph, right, (one[-1], *other[1:]))])
    product = graph.replacement(Replacements.getop("Array", "MatMult"), *operands)
    if len(one) + len(other) > 2:
        return product
    graph.compute(number := graph.temporary(dtype), "{0}", Element(product, [0]))
    return number


@implements(np.dot)
def _dot(graph: Graph, a: Value, b: Value) -> Value:
    if not (graph.is_array(a) and graph.is_array(b)):
        return ufuncs.apply(graph, np.multiply, *(converted(graph, each, graph.kind(each).dtype) for each in (a, b)))
    if len(graph.shape(b)) > 2:
        raise Unsupported("np.dot with more than two dimensions on the right; use @ or np.einsum")
    return matmul(graph, a, b)


@implements(np.linalg.solve, name="solve")
@implements(np.linalg.inv, name="inv")
@implements(np.linalg.cholesky, name="cholesky")
def _factor(graph: Graph, a: Value, /, *right: Value, name: str) -> Value:
    dtype = supported(getattr(np.linalg, name)(*(ufuncs.sample(graph, _array(graph, x)) for x in (a, *right))).dtype)
    if len(shape := graph.shape(a)) != 2 or any(len(graph.shape(each)) > 2 for each in right):
        raise Unsupported(f"np.linalg.{name} of a stack of matrices")
    require_equal(graph, shape[:1] * (1 + len(right)), (shape[1], *(graph.shape(each)[0] for each in right)))
    return graph.replacement(f"numpy.linalg.{name}", *_operands(graph, [a, *right], dtype)[1])
