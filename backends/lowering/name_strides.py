"""Works out each elaborate stride of a transient once, such as a padded one. Compilers would in each access."""

from __future__ import annotations

from dataclasses import replace

from sdfgtool.ir.algebra import INTEGER_DIVISIONS, may_fail
from sdfgtool.ir.assumptions import fixed_integers
from sdfgtool.ir.expr import Expr, Op, Ref, names, subexpressions
from sdfgtool.ir.lowered import Lowered, Lowering
from sdfgtool.ir.rewriting import widened


def name_strides(program: Lowered) -> Lowered:
    draft, fixed, scalars = Lowering(program), set(fixed_integers(program)), dict[Expr, Ref]()

    def named(stride: Expr) -> Expr:
        divides = any(isinstance(part, Op) and part.op in INTEGER_DIVISIONS for part in subexpressions(stride))
        if not divides or may_fail(stride) or not names(stride) <= fixed:
            return stride
        if stride not in scalars:
            scalars[stride] = draft.scalar("stride")
        return scalars[stride]

    for name, array in program.containers.items():
        if array.shape and not (name in program.arguments or array.persistent or array.values):
            draft.containers[name] = replace(array, strides=tuple(map(named, array.strides)))
    if not scalars:
        return program
    settings = [draft.assignment(scalar, widened(stride, draft.containers)) for stride, scalar in scalars.items()]
    return draft.finish(draft.sequence([*settings, program.body]))
