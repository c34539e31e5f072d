"""Which of our library nodes docc has too, and their keys there."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from sdfgtool.analysis.extremes import alternatives
from sdfgtool.formats.docc.emission import is_plain, symbolic
from sdfgtool.ir.algebra import direction, poly, product
from sdfgtool.ir.dtypes import DType
from sdfgtool.ir.expansion import letter_extents
from sdfgtool.ir.expr import ONE, ZERO, Expr, Ref, parts, refs
from sdfgtool.ir.layout import has_row_major_strides, region_shape, region_strides
from sdfgtool.ir.nodes import Contraction, Copy, Elementwise, Operation
from sdfgtool.ir.tree import expressions
from sdfgtool.ir.typecheck import Containers

ROW_MAJOR, PLAIN, TRANSPOSED = 101, 111, 112


@dataclass(frozen=True)
class LibraryCall:
    """`pointers` are the regions that connectors get whole; `values` and `result` are single elements."""

    code: str
    keys: dict[str, Any]
    pointers: dict[str, Ref]
    values: dict[str, Expr]
    result: Ref | None = None


def is_docc_node(node: Operation, containers: Containers) -> bool:
    """Ends of slices that need temporaries would hide the extents from `library_call`, once they are lowered."""
    slices = (each for expr in expressions(node) for ref in refs(expr) for each in ref.slices)
    return all(is_plain(end) for each in slices for end in parts(each)) and library_call(node, containers) is not None


def library_call(node: Operation, containers: Containers) -> LibraryCall | None:
    dtype = containers[node.target.name].dtype

    def is_one_run(ref: Ref) -> bool:
        container = containers[ref.name]
        same_type = container.dtype is dtype
        return same_type and bool(ref.slices) and has_row_major_strides(ref, container)

    size = (product(region_shape(node.target)) * dtype.size).expr()
    match node:
        case Elementwise(target, value) if value == ZERO and is_one_run(target) and is_plain(size):
            return LibraryCall("Memset", {"value": "0", "num": f"max(0, {symbolic(size)})"}, {"_ptr": target}, {})
        case Copy(target, value) if is_one_run(target) and is_one_run(value) and is_plain(size):
            return LibraryCall("Memcpy", {"count": f"max(0, {symbolic(size)})"}, {"_dst": target, "_src": value}, {})
        case Contraction(_, _, (first, second)) if dtype in (DType.float32, DType.float64):
            if all(containers[factor.name].dtype is dtype for factor in (first, second)):
                return _product(node, containers)
    return None


def _product(node: Contraction, containers: Containers) -> LibraryCall | None:
    """A product of matrices or vectors, each of which has unit stride along one of its dimensions."""
    first, second, result = node.letters
    rows, columns = (set(own) & set(result) for own in (first, second))
    inner = set(first) & set(second)
    if len(inner) != 1 or inner & set(result) or len(rows) > 1 or len(columns) > 1:
        return None
    if (len(first), len(second)) != (len(rows) + 1, len(columns) + 1):
        return None
    m, n, k = (next(iter(letters), "") for letters in (rows, columns, inner))
    extents = {"": ONE, **letter_extents(node)}
    operands = dict(zip(("__A", "__B", "__C"), (*node.factors, node.target), strict=True))
    if not all(is_plain(extent) for extent in extents.values()):
        return None
    strides_of = {ref: region_strides(ref, containers[ref.name]) for ref in operands.values()}
    if not all(is_plain(stride) and _is_forward(stride) for own in strides_of.values() for stride in own):
        return None
    precision = _precision(containers[node.target.name].dtype)
    if not result:
        x, y = (symbolic(strides_of[factor][0]) for factor in node.factors)
        dot = {"n": symbolic(extents[k]), "incx": x, "incy": y, "precision": precision}
        is_bare = (node.alpha, node.beta) == (ONE, ZERO)
        return (
            LibraryCall("DOT", dot, {"__x": node.factors[0], "__y": node.factors[1]}, {}, node.target)
            if is_bare
            else None
        )
    keys: dict[str, Any] = {"m": symbolic(extents[m]), "n": symbolic(extents[n]), "k": symbolic(extents[k])}
    for (connector, ref), letters, (down, across) in zip(
        operands.items(), node.letters, ((m, k), (k, n), (m, n)), strict=True
    ):
        strides = dict(zip(letters, strides_of[ref], strict=True))
        matrix = connector[-1].lower()
        for transposition, (major, minor) in ((PLAIN, (down, across)), (TRANSPOSED, (across, down))):
            if (extents[minor] == ONE or strides[minor] == ONE) and (matrix != "c" or transposition == PLAIN):
                pitch = extents[minor] if extents[major] == ONE else strides[major]
                if ref.view and not _holds_row(pitch, extents[minor]):
                    continue
                keys |= {f"ld{matrix}": f"max(1, {symbolic(pitch)})", f"trans_{matrix}": transposition}
                break
        else:
            return None
    del keys["trans_c"]
    keys |= {"layout": ROW_MAJOR, "precision": precision}
    return LibraryCall("GEMM", keys, operands, {"__alpha": node.alpha, "__beta": node.beta})


def _is_forward(stride: Expr) -> bool:
    return stride != ZERO and direction(stride) > 0


def _holds_row(pitch: Expr, length: Expr) -> bool:
    """BLAS takes no rows that overlap, as those of a view may."""
    gaps = ((poly(pitch) - bound).constant for bound in alternatives(poly(length), "min"))
    return length == ONE or any(gap is not None and gap >= 0 for gap in gaps)


def _precision(dtype: DType) -> int:
    return ord("s" if dtype is DType.float32 else "d")
