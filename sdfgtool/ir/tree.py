"""Walking and rebuilding the tree of nodes."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import fields, replace
from functools import cache, wraps
from operator import is_
from typing import Any, TypeVar, cast

from sdfgtool.ir.expr import Const, Expr, names
from sdfgtool.ir.nodes import (
    Block,
    Container,
    Contraction,
    Effect,
    EffectKind,
    If,
    Jump,
    Lapack,
    Loop,
    Node,
    Operation,
    Reduce,
    Sequence,
    Statement,
    Tasklet,
    While,
)

N = TypeVar("N", bound=Node)
T = TypeVar("T")
_NO_NAMES: frozenset[str] = frozenset()
_LONG_ROW = 32
_last_found: dict[int, int] = {}  # By depth, where to start looking in a long row. Work moves through it in order.


def _remembered(question: Callable[[Node], T]) -> Callable[[Node], T]:
    """Keeps the answer in the node, so that asking at each level of a tree takes linear time in all."""
    slot = f"_{question.__name__}"

    @wraps(question)
    def ask(node: Node) -> T:
        answer: T | None = getattr(node, slot, None)
        if answer is None:
            object.__setattr__(node, slot, answer := question(node))
        return answer

    return ask


def _of_children(node: Node, question: Callable[[Node], T]) -> list[T]:
    """Without a call for each that remembers the answer, since a long row is made anew by each step."""
    slot = f"_{question.__name__}"
    return [question(each) if (known := getattr(each, slot, None)) is None else known for each in children(node)]


def _are_same(old: tuple[object, ...], new: tuple[object, ...]) -> bool:
    return len(old) == len(new) and all(map(is_, old, new))


def children(node: Node) -> tuple[Node, ...]:
    if type(node) is Sequence:
        return node.children
    if type(node) is Block:
        return node.operations
    if type(node) is Loop or type(node) is While:
        return (node.body,)
    if type(node) is If:
        return node.bodies
    return node.children if isinstance(node, Sequence) else ()


def walk(node: Node) -> Iterator[Node]:
    """The node and all below it, in program order."""
    pending = [node]
    while pending:
        yield (current := pending.pop())
        pending += children(current)[::-1]


def every(kind: type[N], node: Node) -> list[N]:
    if kind is not Loop and kind is not Sequence:
        return [found for found in walk(node) if isinstance(found, kind)]
    found: list[Any] = []
    pending = [node]
    while pending:
        if type(current := pending.pop()) is not Block:
            found += [current] * isinstance(current, kind)
            pending += children(current)[::-1]
    return found


@_remembered
def ids_in(node: Node) -> frozenset[int]:
    """Those of the node and of all below it."""
    if type(node) is Block:
        return frozenset([node.id, *[each.id for each in node.operations]])
    return frozenset((node.id,)).union(*_of_children(node, ids_in))


def path_to(root: Node, element_id: int) -> list[Node]:
    """The nodes from the root down to the one with this id; empty if there is none."""
    path = [root]
    while (node := path[-1]).id != element_id:
        inner, is_block = children(node), type(node) is Block
        start = _last_found.get(len(path), 0) if len(inner) > _LONG_ROW else 0
        for at, child in enumerate(inner[start:] + inner[:start], start if start < len(inner) else 0):
            # Without a call, since this runs for each statement of a long program.
            if child.id == element_id or (
                not is_block and element_id in (getattr(child, "_ids_in", None) or ids_in(child))
            ):
                if len(inner) > _LONG_ROW:
                    _last_found[len(path)] = max(at % len(inner) - _LONG_ROW // 2, 0)
                path.append(child)
                break
        else:
            return []
    return path


def map_bodies(node: N, change: Callable[[Sequence], Sequence]) -> N:
    """Changes the sequences that a loop or branch holds directly."""
    updates: dict[str, Any] = {}
    if isinstance(node, Loop | While) and (body := change(node.body)) is not node.body:
        updates["body"] = body
    elif isinstance(node, If) and not _are_same(node.bodies, bodies := tuple(map(change, node.bodies))):
        updates["bodies"] = bodies
    return replace(node, **updates) if updates else node


def with_children(sequence: Sequence, statements: Iterable[Statement]) -> Sequence:
    """The very same sequence, if these are its children. Likewise, no function here copies what it does not change."""
    new = tuple(statements)
    return sequence if _are_same(sequence.children, new) else replace(sequence, children=new)


def with_operations(block: Block, operations: Iterable[Operation]) -> Block:
    new = tuple(operations)
    return block if _are_same(block.operations, new) else replace(block, operations=new)


def rewrite(
    sequence: Sequence, change: Callable[[Statement], list[Statement]], within: Callable[[Node], object] | None = None
) -> Sequence:
    """Replaces each statement, innermost first, by any number of others. It skips those that are not `within`."""
    statements: list[Statement] = []
    for child in sequence.children:
        if within and not within(child):
            statements.append(child)
        elif type(child) is Block:
            statements += change(child)
        elif isinstance(child, Sequence):
            statements += change(rewrite(child, change, within))
        else:
            statements += change(map_bodies(child, lambda body: rewrite(body, change, within)))
    return with_children(sequence, statements)


def splice(root: Sequence, element_id: int, replacement: list[Statement], owned: tuple[str, ...] = ()) -> Sequence:
    """Replaces one statement. The sequence that held it gains the `owned` locals."""
    ancestors = {node.id for node in path_to(root, element_id)}

    def inside(sequence: Sequence) -> Sequence:
        if sequence.id not in ancestors:
            return sequence
        at, child = next((at, child) for at, child in enumerate(sequence.children) if child.id in ancestors)
        changed = replacement
        if child.id != element_id:
            changed = [inside(child) if isinstance(child, Sequence) else map_bodies(child, inside)]
        statements = (*sequence.children[:at], *changed, *sequence.children[at + 1 :])
        return replace(sequence, children=statements, locals=sequence.locals + owned * (child.id == element_id))

    return inside(root)


@cache
def _expression_fields(kind: Any) -> tuple[str, ...]:
    return tuple(field.name for field in fields(kind) if "Expr" in str(field.type) or "Ref" in str(field.type))


@_remembered
def expressions(node: Node) -> tuple[Expr, ...]:
    """The node's own expressions, without those of its children. An operation's target comes first."""
    found: list[Expr] = []
    for name in _expression_fields(cast(Any, type(node))):
        if (value := getattr(node, name)) is not None:
            found += value if isinstance(value, tuple) else [value]
    return tuple(found)


def map_own_expressions(node: N, change: Callable[[Expr], Expr]) -> N:
    """Visits them in the order of `expressions`."""
    updates: dict[str, Any] = {}
    for name in _expression_fields(cast(Any, type(node))):
        if isinstance(value := getattr(node, name), tuple):
            if not _are_same(value, several := tuple(map(change, value))):
                updates[name] = several
        elif value is not None and (one := change(value)) is not value:
            updates[name] = one
    return replace(node, **updates) if updates else node


def map_expressions(sequence: Sequence, change: Callable[[Expr], Expr]) -> Sequence:
    def visit(statement: Statement) -> list[Statement]:
        if isinstance(statement, Block):
            return [with_operations(statement, [map_own_expressions(each, change) for each in statement.operations])]
        return [map_own_expressions(statement, change)]

    return rewrite(sequence, visit)


def map_operations(sequence: Sequence, change: Callable[[Operation], Operation]) -> Sequence:
    return rewrite(
        sequence, lambda node: [with_operations(node, map(change, node.operations)) if type(node) is Block else node]
    )


def accumulates(operation: Operation) -> bool:
    """Whether a library node reads its target, although that is not among its operands."""
    if isinstance(operation, Contraction):
        return not (isinstance(operation.beta, Const) and operation.beta.value == 0)
    return isinstance(operation, Reduce) and operation.initial is None


@_remembered
def written(node: Node) -> frozenset[str]:
    """The containers that may change while the node runs, loop variables included."""
    if isinstance(node, Operation):
        return frozenset((node.target.name,))
    if isinstance(node, Effect):
        return frozenset(output.name for output in node.outputs)
    return _union(frozenset((node.var,)) if isinstance(node, Loop) else _NO_NAMES, _of_children(node, written))


@_remembered
def mentioned(node: Node) -> frozenset[str]:
    """The containers that expressions in or below the node name."""
    return _union(frozenset(names(*expressions(node))), _of_children(node, mentioned))


def mentioning(nodes: Iterable[N], name: str) -> list[N]:
    """Without a call for each node, since there may be thousands."""
    return [node for node in nodes if name in (getattr(node, "_mentioned", None) or mentioned(node))]


def touched(node: Node, containers: Mapping[str, Container]) -> frozenset[str]:
    """What the node may read or write, the scalars in the layouts of its arrays included."""
    used = mentioned(node) | written(node)
    return used.union(*[each.layout_names for each in map(containers.get, used) if each and each.shape])


@_remembered
def effects_in(node: Node) -> frozenset[EffectKind]:
    """What the statements in or below the node declare."""
    if isinstance(node, Effect):
        return node.effects
    return frozenset() if isinstance(node, Block) else frozenset().union(*_of_children(node, effects_in))


def _union(own: frozenset[str], inner: Iterable[frozenset[str]]) -> frozenset[str]:
    """A node with one child shares its set."""
    found = [each for each in (own, *inner) if each]
    return found[0] if len(found) == 1 else _NO_NAMES.union(*found)


@_remembered
def escaping_jumps(node: Node) -> tuple[Jump, ...]:
    """The jumps inside the node that leave it."""
    if isinstance(node, Jump):
        return (node,)
    if isinstance(node, Block):
        return ()
    jumps = [jump for child in children(node) for jump in escaping_jumps(child)]
    if isinstance(node, Loop | While):
        return tuple(jump for jump in jumps if jump.kind == "return")
    if isinstance(node, Sequence) and node.kind == "call":
        return tuple(jump for jump in jumps if jump.kind != "return")
    return tuple(jumps)


def early_exit(loop: Loop | While) -> Jump | None:
    """A break or return that can end the loop before its time."""
    return next((jump for jump in escaping_jumps(loop.body) if jump.kind != "continue"), None)


def flatten(sequence: Sequence) -> Sequence:
    """Dissolves the sequences directly inside this one, which takes over their locals, and drops empty blocks."""
    flat: list[Statement] = []
    owned = list(sequence.locals)
    for child in sequence.children:
        if type(child) is Sequence and not is_return_target(child):
            inner = flatten(child)
            flat += inner.children
            owned += inner.locals
        elif not isinstance(child, Block) or child.operations:
            flat.append(child)
    if len(owned) == len(sequence.locals):
        return with_children(sequence, flat)
    return replace(sequence, children=tuple(flat), locals=tuple(owned))


def is_return_target(sequence: Sequence) -> bool:
    return sequence.kind == "call" and any(
        jump.kind == "return" for child in sequence.children for jump in escaping_jumps(child)
    )


def only_inner_loop(loop: Loop) -> Loop | None:
    """The loop that makes up the whole body, if this is a perfect nest."""
    body = flatten(loop.body)
    if len(body.children) == 1 and isinstance(body.children[0], Loop) and not body.locals:
        return body.children[0]
    return None


def outermost_loops(node: Node) -> list[Loop]:
    """The counted loops below the node that lie in no other one below it."""
    return [
        loop for child in children(node) for loop in ([child] if isinstance(child, Loop) else outermost_loops(child))
    ]


@_remembered
def owned_by(node: Node) -> frozenset[str]:
    """The locals of the sequences in or below the node."""
    own = frozenset(node.locals) if isinstance(node, Sequence) else _NO_NAMES
    return own if type(node) is Block else _union(own, _of_children(node, owned_by))


@_remembered
def reduced_in(node: Node) -> frozenset[str]:
    """What the loops in or below the node reduce into."""
    own = frozenset(node.reductions) if isinstance(node, Loop) else _NO_NAMES
    return own if type(node) is Block else _union(own, _of_children(node, reduced_in))


def is_innermost(loop: Loop) -> bool:
    return not _has_loops(loop.body)


def _has_loops(node: Node) -> bool:
    return type(node) is not Block and (isinstance(node, Loop | While) or any(map(_has_loops, children(node))))


def kind_of(node: Node) -> str:
    return node.routine if isinstance(node, Lapack) else type(node).__name__.lower()


def describe(node: Node) -> str:
    """How messages name an element."""
    return f"{f'loop {node.var}' if isinstance(node, Loop) else kind_of(node)} (id {node.id})"


def is_library_node(node: Node) -> bool:
    return isinstance(node, Operation | Lapack) and not isinstance(node, Tasklet)
