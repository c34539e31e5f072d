"""Views and connectors that see memory as another type.

While the file is read, they use a *shadow* of the container, whose addresses count the smaller of the two types.
Afterwards, each access to a shadow becomes arithmetic on the container's own elements, lowest bytes first.
"""

from __future__ import annotations

from dataclasses import replace
from functools import partial, reduce

from sdfgtool.errors import Unsupported
from sdfgtool.formats.dace.bindings import Binding, Descriptor
from sdfgtool.formats.dace.shared import Shared
from sdfgtool.ir.algebra import Poly, floor_div, poly
from sdfgtool.ir.dtypes import DType
from sdfgtool.ir.expansion import expand, separate
from sdfgtool.ir.expr import ONE, ZERO, Expr, Ref, View, cast, const, map_parts, names, op, refs, replaced
from sdfgtool.ir.layout import address, region_shape, span, whole
from sdfgtool.ir.nodes import Block, Container, Copy, Effect, Loop, Operation, Sequence, Statement, Tasklet
from sdfgtool.ir.tree import expressions, map_own_expressions, mentioned, rewrite, written


def seen_as(descriptor: Descriptor, container: Container, origin: Ref, shared: Shared, what: str) -> Binding:
    """The descriptor, laid over the memory from `origin` on. `what` it is goes into a refusal."""
    seen, own = descriptor.dtype, container.dtype
    are_bits = not (seen.is_float or own.is_float) and (DType.bool not in (seen, own) or seen.size == own.size)
    are_parts = seen.is_complex != own.is_complex and seen.real is own.real
    is_owned = container.name not in shared.shadows and container.storage != "stream"
    if not (are_bits or are_parts) or not is_owned or (not container.shape and seen.size > own.size):
        raise Unsupported(f"{what}, which sees the {own} of {container.name} as {seen}")
    if (name := f"{container.name}.as_{seen}") not in shared.shadows:
        shared.shadows[name] = container.name
        shared.draft.containers[name] = Container(name, seen, (None,), (ONE,))
    start = address(origin, container) * max(own.size // seen.size, 1)
    strides = tuple((poly(stride) * max(seen.size // own.size, 1)).expr() for stride in descriptor.strides)
    region = Ref(name, whole(descriptor.shape), View(start.expr(), descriptor.shape, strides))
    return Binding(descriptor._replace(strides=strides), shared.draft.containers[name], region)


def without_shadows(body: Sequence, shared: Shared) -> Sequence:
    if not shared.shadows:
        return body
    body = rewrite(body, _Rewriting(shared).statement)
    for name in shared.shadows:
        del shared.draft.containers[name]
    return body


class _Rewriting:
    def __init__(self, shared: Shared) -> None:
        self.draft, self.containers, self.shadows = shared.draft, shared.draft.containers, shared.shadows
        self.resolved = {self.shadows[name] for name in shared.resolved if name in self.shadows}
        self.partly_written: set[str] = set()

    def statement(self, node: Statement) -> list[Statement]:
        if isinstance(node, Block):
            return (
                [each for operation in node.operations for each in self.operation(operation)]
                if self.has_shadow(node)
                else [node]
            )
        if isinstance(node, Effect) and (shadows := names(*expressions(node)) & self.shadows.keys()):
            raise Unsupported(
                f"C++, a queue or a library node on a view that changes the type of {self.shadows[min(shadows)]}"
            )
        if isinstance(node, Loop) and written(node) & (
            self.partly_written | self.resolved
        ):  # Iterations may share one.
            node = replace(node, kind="for", schedule="sequential", reductions=())
        return [map_own_expressions(node, self.value)]

    def has_shadow(self, node: Block | Operation) -> bool:
        return not mentioned(node).isdisjoint(self.shadows)

    def operation(self, node: Operation) -> list[Statement]:
        draft = self.draft
        if not self.has_shadow(node):
            return [Block((node,), id=draft.private_id())]
        if isinstance(node, Tasklet):
            return [Block(tuple(self.stores(node)), id=draft.private_id())]
        saves: list[Operation] = []
        for ref in dict.fromkeys(ref for expr in expressions(node)[1:] for ref in refs(expr) if ref.slices):
            owners = {self.shadows.get(name, name) for name in (ref.name, node.target.name)}
            if len(owners) == 1 and ref.name != node.target.name:  # They may overlap.
                shape = region_shape(ref)
                saved = Ref(draft.declare("saved", self.containers[ref.name].dtype, shape), whole(shape))
                saves.append(Copy(saved, ref, id=draft.private_id()))
                node = map_own_expressions(node, partial(replaced, old=ref, new=saved))
        steps, temporaries = separate(node, draft)
        loops = draft.sequence(each for step in (*saves, *steps) for each in expand(step, draft))
        return [replace(rewrite(loops, self.statement), locals=(*(each.target.name for each in saves), *temporaries))]

    def element(self, shadow: Ref, at: Poly) -> Ref:
        owner = self.containers[self.shadows[shadow.name]]
        if not owner.shape or owner.strides == (ONE,):
            return Ref(owner.name, (at.expr(),) * len(owner.shape))
        return Ref(owner.name, (at.expr(),), View(ZERO, ((span(owner) or at + 1).expr(),), (ONE,)))

    def place(self, ref: Ref) -> tuple[DType, DType, Poly]:
        """Its type, its container's, and its address."""
        shadow = self.containers[ref.name]
        return shadow.dtype, self.containers[self.shadows[ref.name]].dtype, address(ref, shadow)

    def value(self, expr: Expr) -> Expr:
        ref = map_parts(expr, self.value)
        if not isinstance(ref, Ref) or ref.name not in self.shadows:
            return ref
        seen, own, at = self.place(ref)
        if seen.size == own.size:
            return cast(seen, self.element(ref, at))
        if seen.size > own.size:
            parts = [self.element(ref, at + part) for part in range(seen.size // own.size)]
            if seen.is_complex:
                return op("complex", *parts)
            bits = (op("shl", _unsigned(part, own), const(8 * own.size * number)) for number, part in enumerate(parts))
            return cast(seen, reduce(partial(op, "bitor"), bits))
        whole_one, part = self.divided(ref, at, own.size // seen.size)
        if own.is_complex:
            return op("select", op("eq", part, ZERO), op("real", whole_one), op("imag", whole_one))
        return cast(seen, op("shr", _unsigned(whole_one, own), op("mul", part, const(8 * seen.size))))

    def divided(self, shadow: Ref, at: Poly, ratio: int) -> tuple[Ref, Expr]:
        """The element that holds a part, and which part of it that is."""
        number = floor_div(at, poly(ratio))
        return self.element(shadow, number), (at - number * ratio).expr()

    def stores(self, node: Tasklet) -> list[Tasklet]:
        target, value = map_parts(node.target, self.value), self.value(node.value)
        assert isinstance(target, Ref)
        if target.name not in self.shadows:
            return [replace(node, target=target, value=value)]
        seen, own, at = self.place(target)
        if seen.size == own.size:
            return [replace(node, target=self.element(target, at), value=cast(seen, value))]
        new = Ref(self.draft.declare("value", seen))
        pairs: list[tuple[Ref, Expr]] = []
        if seen.size > own.size:
            for part in range(seen.size // own.size):
                bits = (
                    op(("real", "imag")[part], new) if seen.is_complex else op("shr", new, const(8 * own.size * part))
                )
                pairs.append((self.element(target, at + part), bits))
        else:
            old, position = self.divided(target, at, own.size // seen.size)
            pairs.append((old, _with_part(old, own, position, new, seen)))
            self.partly_written.add(old.name)
        pieces = (Tasklet(*pair, id=self.draft.private_id(), source=node.source) for pair in pairs)
        return [replace(node, target=new, value=value), *pieces]


def _unsigned(value: Expr, dtype: DType) -> Expr:
    return cast(DType.uint64, cast(DType[f"uint{8 * dtype.size}"], value))


def _with_part(old: Ref, own: DType, position: Expr, new: Ref, seen: DType) -> Expr:
    if own.is_complex:
        return op(
            "select", op("eq", position, ZERO), op("complex", new, op("imag", old)), op("complex", op("real", old), new)
        )
    shift = op("mul", position, const(8 * seen.size))
    others = op("bitnot", op("shl", const((1 << 8 * seen.size) - 1, DType.uint64), shift))
    return op("bitor", op("bitand", _unsigned(old, own), others), op("shl", _unsigned(new, seen), shift))
