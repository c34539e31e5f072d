"""DaCe's nodes for LAPACK's routines, and for Fourier transforms."""

from __future__ import annotations

from sdfgtool.errors import InvalidProgram, Unsupported
from sdfgtool.formats.dace.library_nodes import LibraryNode
from sdfgtool.formats.dace.memlets import Operand
from sdfgtool.formats.dace.writes import Piece, assignment, beside
from sdfgtool.ir.algebra import minimum
from sdfgtool.ir.dtypes import DType
from sdfgtool.ir.expr import ONE, ZERO, Const, Expr, Op, Ref, Slice, names, op, subexpressions
from sdfgtool.ir.lapack import ROLES, lapack_call
from sdfgtool.ir.layout import region_shape, subscript, whole
from sdfgtool.ir.loops import Field
from sdfgtool.ir.nodes import Block, Copy, Elementwise, Fourier, LapackRoutine, Statement
from sdfgtool.ir.spelling import spell
from sdfgtool.ir.typecheck import converted


def routine(node: LibraryNode, name: LapackRoutine) -> list[Piece]:
    """DaCe works on the memory behind the input, whatever the output names."""
    if node.attributes.raw("implementation") == "cuSolverDn":
        raise Unsupported(f"{name} with the implementation cuSolverDn, which takes its matrices for their transposes")
    scope, after = node.scope, list[Piece]()
    changed, leaving = (node.input("_rhs_in"), "_rhs_out") if name == "getrs" else (node.input("_xin"), "_xout")
    if (result := node.outputs.get(leaving)) and result.ref != changed.ref:
        scope.warn(f"DaCe overwrites {spell(changed.ref)}, and does not write {spell(result.ref)}")

    def region(operand: Operand, rank: int) -> Ref:
        """Dimensions of one element count only where there would be too few."""
        if len(operand.ref.slices) >= rank:
            return operand.ref
        if len(full := operand.unsqueezed().slices) >= rank:
            units = [at for at, is_unit in enumerate(operand.units) if is_unit][: len(full) - rank]
            index = (ZERO if at in units else each for at, each in enumerate(whole(region_shape(operand.unsqueezed()))))
            return subscript(operand.unsqueezed(), index)
        held = scope.temporary(
            operand.ref.name, node.type_of(operand.ref), (*region_shape(operand.ref), ONE, ONE)[:rank]
        )
        if operand in node.inputs.values():
            node.before.append(Copy(held, operand.ref, id=scope.draft.private_id(), source=node.at.source))
        if operand is changed or operand in node.outputs.values():
            after.append(Copy(operand.ref, held, id=scope.draft.private_id(), source=node.at.source))
        return held

    operands = {"matrix": region(node.input("_a") if name == "getrs" else changed, 2)}
    count = minimum(*region_shape(operands["matrix"])[:2])
    if name == "getrs":
        operands["right"] = region(changed, 1)
    if name == "getrf" and "_ipiv" not in node.outputs:
        operands["pivots"] = node.scope.temporary("pivots", DType.int32, (count,))
    elif name != "potrf":
        pivots = region(node.outputs["_ipiv"] if name == "getrf" else node.input("_ipiv"), 1)
        operands["pivots"] = subscript(pivots, whole([count])) if len(pivots.slices) == 1 else pivots
    info = node.outputs["_res"].ref if "_res" in node.outputs else Ref(scope.declare("info", DType.int32))
    operands["info"] = info = subscript(info, [ZERO] * len(info.slices))
    if node.type_of(info).is_float:
        operands["info"] = Ref(scope.declare("info", DType.int32))
        after.append(assignment(info, operands["info"], beside(node.at, scope)))
    lower = node.attributes.field("lower", bool, True)
    return [lapack_call(name, [operands[role] for role in ROLES[name]], lower, **node.place), *after]


def fourier(node: LibraryNode, inverse: bool) -> list[Piece]:
    source, target = node.input("_inp").ref, node.output.ref
    if len(source.slices) > 1 and node.attributes.raw("implementation") != "cuFFT":
        raise Unsupported("an FFT of several dimensions, which DaCe defines only for the implementation cuFFT")
    if not (dtype := node.type_of(target)).is_complex:
        raise InvalidProgram(f"the result of an FFT is complex, but {target.name} is {dtype}")
    loops, shape, draft = node.loops, region_shape(source), node.scope.draft
    result = node.field(node.output, shape)

    def along(axis: int) -> list[Statement]:
        given = Field(source, shape) if axis == len(shape) - 1 else result

        def line(*index: Expr) -> list[Statement]:
            index = (*index[:axis], Slice(ZERO, shape[axis], ONE), *index[axis:])
            transform = Fourier(result(*index), given(*index), inverse, id=draft.private_id(), source=node.at.source)
            return [Block((transform,), id=draft.private_id())]

        return loops.nest((*shape[:axis], *shape[axis + 1 :]), line)

    pieces: list[Piece] = [assignment(target, source, node.at)]
    if shape:
        pieces = node.placed([], [each for axis in reversed(range(len(shape))) for each in along(axis)])
    if not (isinstance(factor := node.scale("factor", ONE), Const) and factor.value == 1):
        quotients = (each.args for each in subexpressions(factor) if isinstance(each, Op) and each.op == "div")
        if any(names(*pair) and not any(node.type_of(each).is_float for each in pair) for pair in quotients):
            node.scope.warn(f"DaCe divides as integers in the factor {spell(factor)}; here its fraction is kept")
        factor = converted(factor, dtype if node.type_of(factor).is_complex else dtype.real, draft.containers)
        pieces.append(Elementwise(target, op("mul", target, factor), id=draft.private_id(), source=node.at.source))
    return pieces
