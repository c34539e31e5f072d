"""Makes a function of some statements, and decides what it is passed and what it hands back."""

from __future__ import annotations

from collections.abc import Callable, Set
from dataclasses import replace

from sdfgtool.ir.expr import Ref, names
from sdfgtool.ir.lowered import Call, Function, Lanes, Lowering
from sdfgtool.ir.nodes import Loop, Node, Sequence
from sdfgtool.ir.tree import children, effects_in, expressions, written
from sdfgtool.ir.typecheck import Containers


def as_call(
    name: str,
    body: Sequence,
    live: tuple[Set[str], Set[str]],
    is_array_passed: Callable[[str], bool],
    draft: Lowering,
    kind: type[Function] = Function,
) -> Call:
    """Adds the function to the draft. `live` has the scalars that are live before the body, and after it."""
    (before, after), containers = live, draft.containers
    used, changed = sorted(_free_names(body, containers)), written(body)
    passed = tuple(each for each in used if (is_array_passed(each) if containers[each].shape else each in before))
    results = tuple(each for each in used if each in after and each in changed)
    body = replace(body, locals=(*body.locals, *sorted(set(used) - set(passed))))
    draft.functions.append(kind(name, passed, results, body))
    outputs = [Ref(each) for each in used if each in results or (each in changed and containers[each].shape)]
    return Call(tuple(outputs), tuple(map(Ref, passed)), name, effects=effects_in(body), id=draft.private_id())


def _free_names(node: Node, containers: Containers) -> set[str]:
    """The containers that the node uses and does not declare, those in the layouts of its arrays included."""
    found = set(names(*expressions(node)))
    for child in children(node):
        inner = _free_names(child, containers)
        found |= inner - {node.var} if isinstance(node, Loop) else inner
    found |= names(*(expr for name in found for expr in containers[name].layout_exprs))
    if isinstance(node, Sequence):
        found.difference_update(node.locals, (node.count, node.index) if isinstance(node, Lanes) else ())
    return found
