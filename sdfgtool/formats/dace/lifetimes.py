"""Transients that outlive a call, or of which each thread has its own."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import replace

from sdfgtool.errors import Unsupported
from sdfgtool.formats.dace.shared import Shared
from sdfgtool.ir.algebra import simplify
from sdfgtool.ir.expr import Expr, names, substitute
from sdfgtool.ir.nodes import Effect, Loop, Operation, Sequence, Statement, Tasklet
from sdfgtool.ir.tree import every, rewrite, walk, written
from sdfgtool.ir.typecheck import is_exact_integer


def size_persistent_arrays(body: Sequence, shared: Shared) -> None:
    """Restates their layouts over the arguments, since these decide whether a call finds the last one's content."""
    containers = shared.draft.containers
    given = {name for name in shared.arguments if not containers[name].shape}

    def value_of(name: str, pending: tuple[str, ...]) -> Expr | None:
        match [node for node in walk(body) if isinstance(node, Operation | Effect | Loop) and _sets(node, name)]:
            case [Tasklet(target, value)] if target.is_scalar and name not in pending:
                is_steady = is_exact_integer(value, containers) and not names(value) & given & written(body)
                return over_arguments(value, (*pending, name)) if is_steady else None
        return None

    def over_arguments(expr: Expr, pending: tuple[str, ...]) -> Expr | None:
        values = {name: value_of(name, pending) for name in names(expr) - given}
        known = {name: value for name, value in values.items() if value}
        return simplify(substitute(expr, known)) if len(known) == len(values) else None

    for name, array in containers.items():
        if array.persistent and not names(*array.layout_exprs) <= given:
            layout = {expr: over_arguments(expr, ()) for expr in array.layout_exprs}
            if all(layout.values()):
                containers[name] = array.with_layout(lambda expr: layout[expr] or expr)  # noqa: B023
                continue
            refusal = Unsupported(f"the persistent array {name}, whose size does not follow from the scalar arguments")
            shared.findings.add(str(refusal))
            containers[name] = replace(array, persistent=False)
            shared.lifetimes[name] = "SDFG"


def _sets(node: Operation | Effect | Loop, name: str) -> bool:
    return node.var == name if isinstance(node, Loop) else name in written(node)


def on_one_thread(body: Sequence, thread_local: Collection[str]) -> Sequence:
    """Makes a loop of each map whose iterations would share an array that DaCe gives each thread for itself."""

    def settle(loop: Statement) -> list[Statement]:
        if not isinstance(loop, Loop) or not (changed := written(loop).intersection(thread_local)):
            return [loop]
        is_shared = changed.difference(*(sequence.locals for sequence in every(Sequence, loop)))
        return [replace(loop, kind="for", schedule="sequential", reductions=()) if is_shared else loop]

    return rewrite(body, settle) if thread_local else body
