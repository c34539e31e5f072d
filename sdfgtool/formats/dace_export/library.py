"""Our library nodes as DaCe's, where DaCe's own expansions get them right, and else as maps."""

from __future__ import annotations

import math
from dataclasses import replace
from string import ascii_lowercase
from typing import NamedTuple

from sdfgtool.formats.dace_export.code import combiner
from sdfgtool.formats.dace_export.model import CodeUnit, CopyUnit, Entry, Lowered, Unit
from sdfgtool.formats.dace_export.ports import Port, port_for
from sdfgtool.ir.algebra import maximum, poly, product
from sdfgtool.ir.dtypes import DType
from sdfgtool.ir.expansion import letter_extents
from sdfgtool.ir.expr import ONE, Const, Expr, Ref, Slice, cast, integer, names
from sdfgtool.ir.layout import (
    has_row_major_strides,
    known_shape,
    region_shape,
    region_strides,
    row_major,
    whole,
    window,
)
from sdfgtool.ir.nodes import Cholesky, Contraction, Copy, Fourier, Operation, Reduce, Solve, Transpose
from sdfgtool.ir.tree import expressions, mentioned
from sdfgtool.ir.typecheck import Containers

_LAPACK = {"implementation": "OpenBLAS"}  # DaCe has no other way to run these on a CPU.


class Call(NamedTuple):
    """A node of DaCe's library. With `whole_arrays`, it cannot take a part of an array."""

    classpath: str
    inputs: dict[str, Ref]
    output: str
    attributes: Entry
    whole_arrays: bool = True


def operands(node: Operation) -> list[Ref]:
    """The target and the regions that the node reads."""
    if isinstance(node, Contraction):
        return [node.target, *node.factors]
    return [expr for expr in expressions(node)[: 2 if isinstance(node, Reduce) else None] if isinstance(expr, Ref)]


def is_regular(node: Operation, containers: Containers) -> bool:
    """DaCe's nodes take one type and rising indices, and overlook dimensions of extent 1."""
    target, *sources = regions = operands(node)
    strides = [stride for each in regions for stride in region_strides(each, containers[each.name])]
    dtype = containers[target.name].dtype
    dtypes = (dtype, dtype.real) if isinstance(node, Fourier) else (dtype,)
    return (
        all(source.slices and containers[source.name].dtype in dtypes for source in sources)
        and not dtype.is_narrow_float
        and all((integer(indices.step) or 0) > 0 for each in regions for indices in each.slices)
        and all(map(_is_rising, strides))
        and not any((poly(extent) - 2).constant in (-1, -2) for each in regions for extent in region_shape(each))
    )


def _is_rising(stride: Expr) -> bool:
    """One such as `N - 2` has the sign of an extent."""
    terms = poly(stride).terms
    return bool(terms) and terms[max(terms, key=len)] > 0


def is_plain_copy(node: Copy, containers: Containers) -> bool:
    shapes = region_shape(node.target), region_shape(node.value)
    are_runs = has_row_major_strides(node.target, containers[node.target.name]) and has_row_major_strides(
        node.value, containers[node.value.name]
    )
    return shapes[0] == shapes[1] or (are_runs and product(shapes[0]) == product(shapes[1]))


def call_for(node: Operation, containers: Containers, major: int) -> Call | None:
    """For a regular node."""
    are_row_major = all(has_row_major_strides(each, containers[each.name]) for each in operands(node))
    dtype = containers[node.target.name].dtype
    package = "standard" if major == 1 else "linalg"
    match node:
        case Contraction():
            return _product(node, containers, major)
        case Reduce(_, value, name, axes, None | Const() as initial) if axes and not dtype.is_complex:
            if isinstance(initial, Const) and dtype.is_float and name in ("min", "max"):
                if math.isnan(initial.value):
                    return None
                name = f"f{name}"  # From a number on, both skip each NaN.
            attributes: Entry = {"axes": sorted(axes), "wcr": combiner(name, dtype)}
            if isinstance(initial, Const):
                attributes["identity"] = _number(initial, dtype)
            return Call("standard.nodes.reduce.Reduce", {"_in": value}, "_out", attributes)
        case Transpose(_, value, (1, 0)):
            return Call(f"{package}.nodes.transpose.Transpose", {"_inp": value}, "_out", {"dtype": str(dtype)})
        case Transpose(_, value, axes) if are_row_major and len(axes) > 2:
            inputs, attributes = {"_inp_tensor": value}, {"axes": axes, "implementation": "pure"}
            return Call(f"{package}.nodes.ttranspose.TensorTranspose", inputs, "_out_tensor", attributes)
        case Fourier(_, value, inverse) if are_row_major:
            return Call(f"fft.nodes.fft.{'I' * inverse}FFT", {"_inp": value}, "_out", {"factor": "1"})
        case Cholesky(_, value, lower) if are_row_major and dtype in (DType.float32, DType.float64):
            return Call("linalg.nodes.cholesky.Cholesky", {"_a": value}, "_b", {"lower": lower, **_LAPACK})
        case Solve(_, matrix, None) if are_row_major and dtype.is_float:
            return Call("linalg.nodes.inv.Inv", {"_ain": matrix}, "_aout", _LAPACK)
        case Solve(_, matrix, Ref() as right) if are_row_major and dtype.is_float:
            return Call("linalg.nodes.solve.Solve", {"_ain": matrix, "_bin": right}, "_bout", _LAPACK)
    return None


def _number(constant: Expr, dtype: DType) -> int | float | str:
    """JSON has no infinity."""
    converted = cast(dtype, constant)
    assert isinstance(converted, Const)
    return converted.value if math.isfinite(converted.value) else str(converted.value)


def _product(node: Contraction, containers: Containers, major: int) -> Call | None:
    dtype, extents = containers[node.target.name].dtype, letter_extents(node)
    shapes = zip(node.letters, map(region_shape, (*node.factors, node.target)), strict=True)
    if any(len(set(own)) < len(own) or tuple(extents[letter] for letter in own) != shape for own, shape in shapes):
        return None
    if not all(isinstance(scale, Const) and math.isfinite(scale.value) for scale in (node.alpha, node.beta)):
        return None
    alpha, beta = _number(node.alpha, dtype), _number(node.beta, dtype)
    is_scaled = (alpha, beta) != (1, 0)
    if is_scaled and dtype not in (DType.float32, DType.float64):
        return None
    scales = {"alpha": alpha, "beta": beta} if is_scaled else {}
    *letters, result = node.letters
    summed = [letter for letter in extents if letter not in result]
    if len(letters) == 2 and len(summed) == 1 and all(summed[0] in own for own in letters):
        (a, left), (b, right) = sorted(zip(node.factors, letters, strict=True), key=lambda each: _rank(each[1], result))
        k, addend = summed[0], node.target if beta else None
        if (len(left), len(right), len(result)) == (2, 2, 2):
            inputs = {"_a": a, "_b": b} | ({"_cin" if major == 1 else "_c": addend} if addend else {})
            attributes = {"transA": left[0] == k, "transB": right[1] == k, **scales}
            return Call("blas.nodes.gemm.Gemm", inputs, "_c", attributes, whole_arrays=False)
        if (len(left), len(right), len(result)) == (2, 1, 1):
            inputs = {"_A": a, "_x": b} | ({"_y": addend} if addend else {})
            return Call("blas.nodes.gemv.Gemv", inputs, "_y", {"transA": left[0] == k, **scales}, whole_arrays=False)
        if not result and not is_scaled:
            return Call("blas.nodes.dot.Dot", {"_x": a, "_y": b}, "_result", {})
        is_batched = len(result) == 3 and (left, right) == (result[:2] + k, result[0] + k + result[2])
        if (
            is_batched
            and not is_scaled
            and all(has_row_major_strides(each, containers[each.name]) for each in operands(node))
        ):
            return Call("blas.nodes.batched_matmul.BatchedMatMul", {"_a": a, "_b": b}, "_c", {})
    return None if is_scaled else _einsum(node, summed, containers)


def _rank(letters: str, result: str) -> tuple[int, list[int]]:
    """The matrix goes before the vector, and the result's rows before its columns."""
    return -len(letters), sorted(result.index(letter) for letter in letters if letter in result)


def _einsum(node: Contraction, summed: list[str], containers: Containers) -> Call | None:
    """DaCe reads two factors as one matrix product, which is right only if the letters are already in that order."""
    *letters, result = node.letters
    inner = "".join(summed)
    if not 1 < len(letters) < 10 or not summed or not result:
        return None
    if not all(has_row_major_strides(each, containers[each.name]) for each in operands(node)):
        return None
    if len(letters) == 2 and not (
        letters[0].endswith(inner)
        and letters[1].startswith(inner)
        and letters[0].removesuffix(inner) + letters[1].removeprefix(inner) == result
    ):
        return None
    # The letters become map parameters, which must not hide a symbol.
    used = names(*(expr for each in operands(node) for expr in region_shape(each)))
    own = list(dict.fromkeys("".join(node.letters)))
    free = [letter for letter in ascii_lowercase if letter not in used]
    if len(free) < len(own):
        return None
    subscripts = node.subscripts.translate(str.maketrans(dict(zip(own, free, strict=False))))
    inputs = {f"inp_{at}": factor for at, factor in enumerate(node.factors)}
    return Call("blas.nodes.einsum.Einsum", inputs, "out", {"einsum_str": subscripts})


def library_unit(node: Operation, lowered: Lowered) -> Unit:
    containers = lowered.program.containers
    if isinstance(node, Copy):
        source, target = (_copied(each, lowered) for each in (_reshaped(node, containers), node.target))
        return CopyUnit(label="copy", reads=(source,), writes=(target,), uses=mentioned(node))
    call = call_for(node, containers, lowered.major)
    assert call is not None

    def port(connector: str, region: Ref) -> Port:
        container = containers[region.name]
        is_whole = region.index == whole(known_shape(container) or ())
        is_strided = any(indices.step != ONE for indices in region.slices)
        return port_for(connector, region, container, is_strided or (call.whole_arrays and not is_whole))

    name = call.classpath.rpartition(".")[2].lower()
    return CodeUnit(
        kind="LibraryNode",
        label=name,
        classpath=f"dace.libraries.{call.classpath}",
        attributes={"name": name, **call.attributes},
        reads=tuple(port(*each) for each in call.inputs.items()),
        writes=(port(call.output, node.target),),
        uses=mentioned(node),
    )


def _reshaped(node: Copy, containers: Containers) -> Ref:
    """The source. DaCe 2 changes a shape in a copy only to or from a flat array."""
    shape, ranks = region_shape(node.target), (len(node.target.index), len(node.value.index))
    if shape == region_shape(node.value) or 1 in ranks:
        return node.value
    return window(node.value, containers[node.value.name], shape, row_major(shape))


def _copied(region: Ref, lowered: Lowered) -> Port:
    """DaCe would hand a negative length to memcpy."""

    def clamped(position: Expr) -> Expr:
        if not isinstance(position, Slice) or lowered.indices.is_natural(
            length := poly(position.stop) - position.start
        ):
            return position
        return replace(position, stop=(poly(maximum(0, length)) + position.start).expr())

    container = lowered.program.containers[region.name]
    is_strided = any(indices.step != ONE for indices in region.slices)
    return port_for("", replace(region, index=tuple(map(clamped, region.index))), container, is_strided)
