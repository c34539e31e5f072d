"""DaCe's library nodes as ours."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial
from string import ascii_letters

from sdfgtool.errors import InvalidProgram, Unsupported
from sdfgtool.formats.dace import intrinsics, lapack, products
from sdfgtool.formats.dace.bindings import Descriptor, owned
from sdfgtool.formats.dace.copies import paired_by_layout
from sdfgtool.formats.dace.foreign import read_barrier, read_unknown_node
from sdfgtool.formats.dace.graph import Vertex
from sdfgtool.formats.dace.library_nodes import LibraryNode
from sdfgtool.formats.dace.memlets import Operand, Port
from sdfgtool.formats.dace.registered import read_registered, registered
from sdfgtool.formats.dace.resolutions import recognised
from sdfgtool.formats.dace.scope import Scope
from sdfgtool.formats.dace.sparse import csr_product
from sdfgtool.formats.dace.stencils import stencil
from sdfgtool.formats.dace.writes import Piece, assignment, beside, nest, resolved_copy, update
from sdfgtool.ir.algebra import poly, product
from sdfgtool.ir.dtypes import DType
from sdfgtool.ir.expr import ONE, ZERO, Const, Expr, Ref, Slice, const, op
from sdfgtool.ir.lapack import ROLES
from sdfgtool.ir.layout import extent, region_shape, row_major, subscript
from sdfgtool.ir.loops import Loops
from sdfgtool.ir.nodes import Cholesky, Copy, Elementwise, Reduce, Solve, Transpose
from sdfgtool.ir.spelling import spell
from sdfgtool.ir.typecheck import converted

Reader = Callable[[LibraryNode], list[Piece]]
_SKIP_VALUE = const(-1)
_BARRIER = "dace.libraries.standard.nodes.sync.Sync"
_OTHER_LIBRARIES = (".comm.", ".mpi.", ".onnx.")  # They have nodes of the same names.


def read_library_node(vertex: Vertex, inputs: list[Port], outputs: list[Port], scope: Scope) -> list[Piece]:
    classpath = vertex.json.field("classpath", str, f"dace.{vertex.kind}")
    name = classpath.rpartition(".")[2]
    if classpath == _BARRIER:
        return read_barrier(vertex, scope)
    if not (read := _reader_for(classpath)):
        return read_unknown_node(vertex, inputs, outputs, scope)
    takes_one = read is _READERS.get(name) and name not in _WITH_SEVERAL_OUTPUTS
    if not outputs or len(outputs) > (1 if takes_one else len({port.connector for port in outputs})):
        raise InvalidProgram(
            f"the library node needs one output{'' if takes_one else ' for each connector'}, but has {len(outputs)}"
        )
    if stream := next((port.operand for port in (*inputs, *outputs) if port.operand.is_stream), None):
        raise Unsupported(f"the stream {stream.edge.data} as an operand of {name}")
    if not takes_one and any(port.operand.wcr for port in outputs):
        raise Unsupported(f"conflict resolution on an output of {name}")
    node = LibraryNode(vertex, inputs, outputs, scope)
    for port in (*inputs, *outputs) if read is _READERS.get(name) and name not in _WITH_STEPS else ():
        if any(isinstance(each, Slice) and each.step != ONE for each in port.operand.subset):
            node.note_ignored(f"the steps of {spell(port.operand.ref)}")
    if node.output.wcr and name != "Reduce":  # That one has only its own lambda.
        return _resolved(node, read)
    pieces = read(node)
    return node.before + pieces


def is_known(classpath: str) -> bool:
    return classpath == _BARRIER or bool(_reader_for(classpath))


def _reader_for(classpath: str) -> Reader | None:
    """Ours, or else the one that another package has registered."""
    name = classpath.rpartition(".")[2]
    package = "gt4py." if name == "ReduceWithSkipValues" else "dace."
    if name in _READERS and classpath.startswith(package) and not any(each in classpath for each in _OTHER_LIBRARIES):
        return _READERS[name]
    return partial(read_registered, classpath=classpath) if classpath in registered() else None


def _resolved(node: LibraryNode, read: Reader) -> list[Piece]:
    """With conflict resolution on its output, the node computes into a temporary, unless a product can accumulate."""
    output, scope, pieces = node.output, node.scope, read(node)
    if not node.before and node.operator(output.wcr) == "add" and (summed := products.accumulating(pieces)):
        scope.shared.resolved.append(output.ref.name)
        return summed
    shape = tuple(extent(position) if isinstance(position, Slice) else ONE for position in output.subset)
    dtype, node.before, node.loops = output.binding.container.dtype, [], Loops(scope.draft, node.at.source)
    result = scope.temporary(f"{output.ref.name}_update", dtype, () if output.is_single else shape).name
    binding = owned(Descriptor(result, dtype, shape, row_major(shape), (ZERO,) * len(shape)), scope.containers[result])
    node.output = Operand(binding, binding.everything(), output.edge, None, binding.select(binding.everything()))
    if node.attributes["beta"] and node.scale("beta", ZERO) != ZERO:
        node.fill(node.output.ref, output.ref)
    pieces = read(node)
    return [*node.before, *pieces, *resolved_copy(node.output.ref, output, beside(node.at, scope), scope)]


def _reduce(node: LibraryNode) -> list[Piece]:
    source, target, scope = node.input(), node.output.ref, node.scope
    axes = tuple(sorted(set(_squeezed(node.axes("axes", source, range(len(source.subset))), source))))
    if any(axis.get(int) < 0 for axis in node.attributes["axes"]):
        node.note_ignored("negative axes")
    initial = node.scale("identity", ZERO) if node.attributes["identity"] else None
    wcr = recognised(node.attributes.field("wcr", str, "lambda a, b: a"), scope)
    name, dtypes = node.operator(wcr), [scope.containers[each.name].dtype for each in (target, source.ref)]
    # From a neutral identity, the copy that DaCe makes is a reduction still, which recipes may name.
    if not axes and not (initial and _is_neutral(initial, name, dtypes)):
        if initial is None:
            scope.warn(f"DaCe reduces over extents of 1 by a copy, which overwrites {target.name}")
        return [Copy(target, source.ref, **node.place)]
    if initial is None and node.output.wcr:
        scope.shared.resolved.append(target.name)
    if name in ("min", "max") and all(dtype.is_float for dtype in dtypes):
        if axes and node.attributes.raw("schedule") == "Sequential":  # The order is fixed, and it decides about NaN.
            name = None
        elif initial and _is_farthest(identity := converted(initial, dtypes[0], scope.containers), name, dtypes[0]):
            return [_extremum(node, name, axes, identity)]
    if name:
        return [Reduce(target, source.ref, name, axes, initial, **node.place)]
    value = node.saved(source.ref, source.ref) if source.ref.name == target.name else source.ref
    kept = [size for axis, size in enumerate(region_shape(value)) if axis not in axes]
    sizes = zip(kept, region_shape(target), strict=False)
    if len(kept) != len(target.slices) or any((poly(left) - right).constant for left, right in sizes):
        raise InvalidProgram(f"memlet {node.output.edge.id} does not have the shape that the reduction leaves")
    if initial:
        node.fill(target, initial)

    def fold(index: list[Ref]) -> Piece:
        total = subscript(target, [position for axis, position in enumerate(index) if axis not in axes])
        return update(wcr, total, subscript(value, index), node.at, scope)

    return [nest(region_shape(value), fold, scope, axes)]


def _reduce_with_skip_values(node: LibraryNode) -> list[Piece]:
    """GT4Py's fold over the neighbours of a point. Where its table has none, the identity stands in."""
    values, table = (node.input(node.attributes.field(key, str)).ref for key in ("input_conn", "mask_conn"))
    scope, shape, target = node.scope, region_shape(values), node.output.ref
    if len(shape) > 1 or region_shape(table) != shape or target.slices:
        raise InvalidProgram("ReduceWithSkipValues needs a row of values, a row of neighbours as long, and one result")
    dtype = scope.containers[values.name].dtype
    initial, identity = (converted(node.scale(key, ZERO), dtype, scope.containers) for key in ("init", "identity"))
    wcr = recognised(node.attributes.field("wcr", str), scope)
    total = scope.temporary(f"{target.name}_total", scope.containers[target.name].dtype, ())

    def fold(index: list[Ref]) -> Piece:
        value = op("select", op("ne", subscript(table, index), _SKIP_VALUE), subscript(values, index), identity)
        return update(wcr, total, value, beside(node.at, scope), scope)

    first = assignment(total, initial, beside(node.at, scope))
    return [first, nest(shape, fold, scope, (0,)), assignment(target, total, node.at)]


def _is_neutral(identity: Expr, name: str | None, dtypes: list[DType]) -> bool:
    if name in ("min", "max"):
        return all(dtype.is_float and not dtype.is_complex for dtype in dtypes) and _is_farthest(
            identity, name, dtypes[0]
        )
    return isinstance(identity, Const) and (name, identity.value) in (("add", 0), ("mul", 1))


def _is_farthest(identity: Expr, name: str, dtype: DType) -> bool:
    """NumPy's extrema start from the farthest finite number, which stands for none."""
    sign = 1 if name == "min" else -1
    return isinstance(identity, Const) and sign * identity.value >= dtype.greatest


def _extremum(node: LibraryNode, name: str, axes: tuple[int, ...], if_empty: Expr) -> Reduce:
    """Of floats alone. DaCe forgets all before a NaN. Of its possible orders, this one has the NaNs first."""
    value, target = node.input().ref, node.output.ref
    count = product(region_shape(value)[axis] for axis in axes)
    nan = const(math.nan, node.scope.containers[target.name].dtype)
    initial = nan if count.constant else op("select", op("gt", count.expr(), ZERO), nan, if_empty)
    return Reduce(target, value, f"f{name}", axes, initial, **node.place)


def _transpose(node: LibraryNode) -> list[Piece]:
    source = node.input()
    axes = node.axes("axes", source, range(len(source.subset))[::-1])
    alpha, beta = node.scale("alpha", ONE), node.scale("beta", ZERO)
    if isinstance(alpha, Const) and isinstance(beta, Const) and (alpha.value, beta.value) == (1, 0):
        return [Transpose(node.output.ref, source.ref, tuple(_squeezed(axes, source)), **node.place)]
    letters = ascii_letters[: len(source.ref.slices)]
    permuted = "".join(letters[axis] for axis in _squeezed(axes, source))
    return products.contraction(node, [letters, permuted], [source.ref])


def _merge(node: LibraryNode) -> list[Piece]:
    operands = [node.input(name) for name in ("_mrg_mask", "_mrg_t", "_mrg_f")]
    # Extents of 1 matter to broadcasting, unless they only come from indexing a larger array.
    squeeze = {len(operand.ref.slices) for operand in operands} <= {0, len(node.output.ref.slices)}
    value = op("select", *(each.ref if squeeze or each.is_single else each.unsqueezed() for each in operands))
    return [Elementwise(node.output.ref if squeeze else node.output.unsqueezed(), value, **node.place)]


def _copy(node: LibraryNode) -> list[Piece]:
    source, target = paired_by_layout(node.input("_cpy_in"), node.output)
    return [Copy(target.ref, source.ref, **node.place)]


def _fill(node: LibraryNode) -> list[Piece]:
    value = node.input("_fill_val").ref if "_fill_val" in node.inputs else node.scale("value", ZERO)
    return [Elementwise(node.output.ref, value, **node.place)]


def _axpy(node: LibraryNode) -> list[Piece]:
    x, y, result = (products.leading(node, each.ref) for each in (node.input("_x"), node.input("_y"), node.output))
    factor = node.scale("a", ONE) if node.attributes["a"] else node.scope.code.name("a")
    factor = converted(factor, node.scope.containers[x.name].dtype, node.scope.containers)
    return [Elementwise(result, op("add", op("mul", factor, x), y), **node.place)]


def _cholesky(node: LibraryNode) -> list[Piece]:
    matrix, target = node.input("_a").ref, node.output.ref
    if not matrix.slices:
        return [assignment(target, op("sqrt", op("real", matrix)), node.at)]
    return [Cholesky(target, matrix, node.attributes.field("lower", bool, True), **node.place)]


def _solve(node: LibraryNode) -> list[Piece]:
    matrix, target = node.input("_ain").ref, node.output.ref
    right = node.inputs["_bin"].ref if "_bin" in node.inputs else None
    if not matrix.slices:
        return [Elementwise(target, op("div", right or ONE, matrix), **node.place)]
    return [Solve(target, matrix, right, **node.place)]


def _squeezed(axes: list[int], operand: Operand) -> list[int]:
    """The axes as they count once dimensions of extent 1 are gone."""
    return [operand.units[:axis].count(False) for axis in axes if not operand.units[axis]]


# DaCe's own expansions of these honour the steps of a subset.
_WITH_STEPS: dict[str, Reader] = {
    "AllNode": intrinsics.all_of,
    "AnyNode": intrinsics.any_of,
    "ArgMax": partial(intrinsics.extreme_index, is_least=False),
    "ArgMin": partial(intrinsics.extreme_index, is_least=True),
    "Broadcast": intrinsics.broadcast,
    "CopyLibraryNode": _copy,
    "CountLibraryNode": intrinsics.count,
    "CShift": intrinsics.circular_shift,
    "FillLibraryNode": _fill,
    "MergeLibraryNode": _merge,
    "Norm2": intrinsics.norm2,
}
_WITH_SEVERAL_OUTPUTS: dict[str, Reader] = {
    **{name.capitalize(): partial(lapack.routine, name=name) for name in ROLES},
    "Stencil": stencil,
}
_READERS: dict[str, Reader] = {
    **_WITH_STEPS,
    **_WITH_SEVERAL_OUTPUTS,
    **dict.fromkeys(("MatMul", "BatchedMatMul", "Gemm", "Gemv"), products.matmul),
    **dict.fromkeys(("Transpose", "TensorTranspose"), _transpose),
    **dict.fromkeys(("Solve", "Inv"), _solve),
    "Axpy": _axpy,
    "Cholesky": _cholesky,
    "Dot": products.dot,
    "Einsum": products.einsum,
    "Ger": products.ger,
    "TensorDot": products.tensordot,
    "Reduce": _reduce,
    "ReduceWithSkipValues": _reduce_with_skip_values,
    "CSRMM": partial(csr_product, rank=2),
    "CSRMV": partial(csr_product, rank=1),
    "FFT": partial(lapack.fourier, inverse=False),
    "IFFT": partial(lapack.fourier, inverse=True),
}
