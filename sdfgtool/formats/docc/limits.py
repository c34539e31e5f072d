"""What docc's format has no word for: it is spelled out where that keeps the meaning, and refused otherwise."""

from __future__ import annotations

from dataclasses import replace
from itertools import product

from sdfgtool.errors import Unsupported
from sdfgtool.formats.docc.emission import PRIMITIVE_CODES
from sdfgtool.ir.draft import Draft
from sdfgtool.ir.expr import Cast, Const, Expr, Op, Ref, const, integer, subexpressions
from sdfgtool.ir.nodes import Block, Container, Program, Sequence, Statement, Tasklet
from sdfgtool.ir.parameters import GIVEN, optional_arrays
from sdfgtool.ir.tree import describe, expressions, map_bodies, mentioned, rewrite, walk


def refuse_what_docc_lacks(program: Program) -> None:
    if compound := [each.name for each in program.parameters if each.type]:
        raise Unsupported(f"the structure or table {compound[0]} as an argument, in docc's format")
    if tested := [name for name in optional_arrays(program) if name + GIVEN in mentioned(program.body)]:
        raise Unsupported(f"testing whether {tested[0]} is given, in docc's format")
    for container in program.containers.values():
        if feature := _lacking(container):
            raise Unsupported(f"{feature}, in docc's format")
    for node in walk(program.body):
        if any(_is_complex(part) for expr in expressions(node) for part in subexpressions(expr)):
            raise Unsupported(f"the complex numbers of {describe(node)}, in docc's format")
        for part in (part for expr in expressions(node) for part in subexpressions(expr)):
            if isinstance(part, Const | Cast) and part.dtype not in PRIMITIVE_CODES:
                raise Unsupported(f"the type {part.dtype} in {describe(node)}, in docc's format")


def _lacking(container: Container) -> str | None:
    if container.dtype not in PRIMITIVE_CODES:
        return f"the type {container.dtype} of {container.name}"
    if container.storage == "stream":
        return f"the stream {container.name}"
    return f"the persistent array {container.name}" if container.persistent else None


def _is_complex(expr: Expr) -> bool:
    return expr.op == "complex" if isinstance(expr, Op) else isinstance(expr, Const | Cast) and expr.dtype.is_complex


def with_constants_assigned(program: Program) -> Program:
    """Each constant array becomes an ordinary one, which is filled first of all."""
    constants = {name: container for name, container in program.containers.items() if container.values}
    if not constants:
        return program
    draft, filling = Draft(program), []
    for name, container in constants.items():
        draft.containers[name] = replace(container, values=())
        if name in mentioned(program.body):
            positions = product(*(range(integer(extent) or 0) for extent in container.shape))
            for position, value in zip(positions, container.values, strict=True):
                tasklet = Tasklet(Ref(name, tuple(map(const, position))), value, id=draft.private_id())
                filling.append(Block((tasklet,), id=draft.private_id()))

    def disown(sequence: Sequence) -> Sequence:
        return replace(sequence, locals=tuple(name for name in sequence.locals if name not in constants))

    def visit(node: Statement) -> list[Statement]:
        return [disown(node) if isinstance(node, Sequence) else map_bodies(node, disown)]

    body = rewrite(program.body, visit)
    return draft.finish(replace(body, children=(*filling, *body.children)))
