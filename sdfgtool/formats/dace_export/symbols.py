"""Which scalars are symbols. Subsets and ranges can name only those, and only transitions can assign them."""

from __future__ import annotations

import math
from dataclasses import replace

from sdfgtool.errors import Unsupported
from sdfgtool.formats.dace_export.interface import is_misread
from sdfgtool.ir.draft import Draft
from sdfgtool.ir.dtypes import DType
from sdfgtool.ir.expr import COMPARISONS, Cast, Const, Expr, Op, Ref, names, parts, refs
from sdfgtool.ir.messages import BUFFERS, LISTS, listed
from sdfgtool.ir.nodes import Block, Effect, Loop, Message, Operation, Program, Statement, Tasklet
from sdfgtool.ir.tree import every, expressions, mentioned, rewrite, walk, with_operations
from sdfgtool.ir.typecheck import Containers, type_of

_ARITHMETIC = ("add", "sub", "mul", "neg", "min", "max", "floordiv", "mod", "tdiv", "trem")


def subscript_names(*exprs: Expr) -> set[str]:
    return names(*(part for expr in exprs for ref in refs(expr) for part in parts(ref)))


def choose_symbols(program: Program, data: set[str], computed: set[str]) -> tuple[Program, set[str], set[str]]:
    """Gives those that must be symbols, and those that had better be, should they outlive a tasklet.

    No scalar in `data` can be one. Those in `computed` were not symbols in the file that the program came from.
    """
    needed, containers = _needed_symbols(program), program.containers
    if needed & data:
        raise Unsupported(f"a DaCe file in which {min(needed & data)} is both a size and the output of a library node")
    subscripts = {name for node in walk(program.body) for name in subscript_names(*expressions(node))}
    fragile = {each.target.name for each in every(Tasklet, program.body) if not _survives(each.value, containers)}
    integers = {name for name, each in containers.items() if not each.shape and not each.dtype.is_float}
    preferred = (integers - computed - fragile | subscripts) - data - set(program.arguments)
    draft, staged = Draft(program), fragile & (needed | subscripts)

    def through_data(operation: Operation) -> list[Operation]:
        name = operation.target.name
        if not isinstance(operation, Tasklet) or name not in staged or _survives(operation.value, containers):
            return [operation]
        result = Ref(draft.declare(f"{name}_value", containers[name].dtype))
        return [replace(operation, target=result), Tasklet(operation.target, result, id=draft.private_id())]

    def visit(node: Statement) -> list[Statement]:
        if not isinstance(node, Block):
            return [node]
        return [with_operations(node, (new for old in node.operations for new in through_data(old)))]

    return draft.finish(rewrite(program.body, visit)), needed, preferred


def _needed_symbols(program: Program) -> set[str]:
    containers, used = program.containers, mentioned(program.body)
    arrays = [each for name, each in containers.items() if name in used or name in program.arguments]
    symbols = names(*(expr for array in arrays for expr in array.layout_exprs))
    given = (name for name in program.arguments if name in used and not is_misread(name))
    symbols |= {name for name in given if containers[name].dtype.is_signed}
    symbols |= {name for name in program.arguments if containers[name].opaque == "function"}
    for node in walk(program.body):
        if isinstance(node, Message):
            symbols |= names(*(each for role in LISTS - BUFFERS for each in listed(node, role)))
        if isinstance(node, Loop):
            symbols |= {node.var, *names(*expressions(node))}
        elif isinstance(node, Operation | Effect) and not isinstance(node, Tasklet):
            symbols |= subscript_names(*expressions(node))
    return {name for name in symbols if not containers[name].shape}


def _survives(value: Expr, containers: Containers) -> bool:
    """DaCe 2 passes a transition's assignments through SymPy, which rearranges them by the algebra of the reals."""
    return _is_atom(value, containers) or _is_whole(value, containers) or _is_test(value, containers)


def _is_atom(expr: Expr, containers: Containers) -> bool:
    if isinstance(expr, Const):
        return math.isfinite(expr.value) and expr.dtype in (DType.bool, DType.int32, DType.int64, DType.float64)
    return isinstance(expr, Ref) and not (containers[expr.name].dtype.is_complex or expr.view or is_misread(expr.name))


def _is_whole(expr: Expr, containers: Containers) -> bool:
    match expr:
        case Cast(DType.int32 | DType.int64, arg):
            return _is_whole(arg, containers) or (isinstance(arg, Ref) and _is_atom(arg, containers))
        case Op("select", (condition, *choices)):
            return _is_test(condition, containers) and all(_is_whole(each, containers) for each in choices)
        case Op(name, args):
            return name in _ARITHMETIC and all(_is_whole(arg, containers) for arg in args)
    return _is_atom(expr, containers) and type_of(expr, containers).is_signed


def _is_test(expr: Expr, containers: Containers) -> bool:
    """SymPy turns a negated comparison around, which is wrong for NaN."""
    match expr:
        case Op("and" | "or", args):
            return all(_is_test(arg, containers) for arg in args)
        case Op("not", (Op(name, args),)):
            return name in COMPARISONS and all(_is_whole(arg, containers) for arg in args)
        case Op(name, (left, right)) if name in COMPARISONS and left != right:
            return all(
                _is_whole(side, containers) or (_is_atom(side, containers) and type_of(side, containers).is_float)
                for side in (left, right)
            )
    return isinstance(expr, Ref) and expr.is_scalar and containers[expr.name].dtype is DType.bool
