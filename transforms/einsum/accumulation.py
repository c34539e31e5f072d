"""docc's Einsum node, grown step by step from an accumulating tasklet. Here its loops stay loops, marked as its own."""

from __future__ import annotations

from dataclasses import dataclass, replace

from sdfgtool.errors import Refused
from sdfgtool.ir.draft import Draft
from sdfgtool.ir.expr import ONE, Const, Expr, Op, Ref, const, names, op, operands_of, refs
from sdfgtool.ir.nodes import Block, Einsum, Loop, Operation, Program, Statement, Tasklet
from sdfgtool.ir.spelling import spell
from sdfgtool.ir.tree import describe, expressions, flatten, path_to, splice
from sdfgtool.ir.typecheck import Containers, type_of
from sdfgtool.transforms.step import Context, Outcome, Step


def summand(tasklet: Tasklet, containers: Containers) -> Expr:
    """What the tasklet adds to its target."""
    match tasklet.value:
        case Op("add", (total, term)) if total == tasklet.target:
            return term
        case Op("add", (term, total)) if total == tasklet.target:
            return term
        case Op("sub", (total, term)) if total == tasklet.target:
            return op("mul", const(-1, type_of(tasklet.value, containers)), term)
    raise Refused(f"it does not add to {spell(tasklet.target)}, the element that it writes")


def block_of(operation: Operation, program: Program) -> Block:
    block = path_to(program.body, operation.id)[-2]
    assert isinstance(block, Block)
    return block


def own_loops(einsum: Einsum, program: Program, count: int) -> list[Loop]:
    """That many loops around the node, outermost first, each of which holds nothing else."""
    path = path_to(program.body, einsum.id)
    loops = [node for node in path if isinstance(node, Loop)][-count:] if count else []
    if len(loops) < count:
        raise Refused("no further loop lies around it")
    if loops and block_of(einsum, program).operations != (einsum,):
        raise Refused("it is not alone in its block; EinsumExtend absorbs the tasklets that make its factors")
    for loop, content in zip(loops, [*loops[1:], path[-2]], strict=False):
        if [child.id for child in flatten(loop.body).children] != [content.id]:
            raise Refused(f"it is not alone in {describe(loop)}")
    return loops


def _rebuilt(einsum: Tasklet, term: Expr, draft: Draft, new_nodes: bool = False) -> tuple[Einsum, tuple[int, ...]]:
    """With the ids that docc gives a new node and its edges; also those of them that only constants need."""
    operands = [*operands_of("mul", term), einsum.target, einsum.target]
    nodes = [draft.next_id() if new_nodes else getattr(operand, "access", None) for operand in operands]
    node_id, edges = draft.next_id(), [draft.next_id() for _ in operands]
    renumbered = iter(
        replace(operand, memlet=edge, access=node) if isinstance(operand, Ref) else operand
        for operand, edge, node in zip(operands, edges, nodes, strict=True)
    )

    def product(expr: Expr) -> Expr:
        return op("mul", *map(product, expr.args)) if isinstance(expr, Op) and expr.op == "mul" else next(renumbered)

    term, total, target = product(term), next(renumbered), next(renumbered)
    assert isinstance(target, Ref)
    spare = tuple(
        each
        for operand, *ids in zip(operands, edges, nodes, strict=True)
        if not isinstance(operand, Ref)
        for each in ids
        if each
    )
    rank = einsum.rank if isinstance(einsum, Einsum) else 0
    return Einsum(target, op("add", total, term), rank, id=node_id, source=einsum.source), spare


def _with_operations(context: Context, draft: Draft, block: Block, einsum: Einsum) -> Outcome:
    return Outcome(Context(draft.finish(splice(context.program.body, block.id, [block]))), {"einsum": einsum.id})


@dataclass(frozen=True)
class EinsumLift(Step):
    """Turns a tasklet that adds to the element that it writes into an Einsum without dimensions."""

    tasklet: Tasklet

    RESULTS = {"einsum": "the new node"}

    def apply(self, context: Context) -> Outcome:
        if isinstance(self.tasklet, Einsum):
            raise Refused("it is an Einsum already")
        draft, block = Draft(context.program), block_of(self.tasklet, context.program)
        einsum, spare = _rebuilt(self.tasklet, summand(self.tasklet, draft.containers), draft)
        if isinstance(self.tasklet.value, Op) and self.tasklet.value.op == "sub":
            spare += (draft.next_id(),)  # The node of the factor -1.
        operations = tuple(einsum if each is self.tasklet else each for each in block.operations)
        return _with_operations(
            context, draft, replace(block, operations=operations, absorbed=block.absorbed + spare), einsum
        )


@dataclass(frozen=True)
class EinsumExtend(Step):
    """Absorbs into an Einsum the multiplications and copies that make its factors, one level deep."""

    einsum_node: Einsum

    RESULTS = {"einsum": "the new node"}

    def apply(self, context: Context) -> Outcome:
        old, draft, block = self.einsum_node, Draft(context.program), block_of(self.einsum_node, context.program)
        absorbed: list[Tasklet] = []

        def extended(expr: Expr) -> Expr:
            if isinstance(expr, Op) and expr.op == "mul":
                return op("mul", *map(extended, expr.args))
            if maker := self.maker(expr, block, context):
                absorbed.append(maker)
            return maker.value if maker else expr

        term = extended(summand(old, draft.containers))
        if not absorbed:
            raise Refused("no tasklet of its block multiplies or copies a factor for it alone")
        einsum, spare = _rebuilt(old, term, draft)
        operations = tuple(einsum if each is old else each for each in block.operations if each not in absorbed)
        return _with_operations(
            context, draft, replace(block, operations=operations, absorbed=block.absorbed + spare), einsum
        )

    def maker(self, factor: Expr, block: Block, context: Context) -> Tasklet | None:
        """The tasklet that computes a scalar factor, if nothing else needs it and its operands hold still."""
        einsum, containers = self.einsum_node, context.program.containers
        if not isinstance(factor, Ref) or not factor.is_scalar or factor.name in context.liveness.after[einsum.id]:
            return None
        before = block.operations[: block.operations.index(einsum)]
        at = max((at for at, each in enumerate(before) if each.target == factor), default=None)
        if at is None or not isinstance(maker := before[at], Tasklet):
            return None
        is_product = all(isinstance(each, Ref | Const) for each in operands_of("mul", maker.value))
        reads = [ref.name for each in (*before[at + 1 :], einsum) for expr in expressions(each) for ref in refs(expr)]
        is_stale = names(maker.value) & {each.target.name for each in before[at + 1 :]}
        keeps_type = type_of(maker.value, containers) is containers[factor.name].dtype
        return maker if is_product and keeps_type and reads.count(factor.name) == 1 and not is_stale else None


@dataclass(frozen=True)
class EinsumExpand(Step):
    """Absorbs the loop around an Einsum as its first dimension."""

    einsum_node: Einsum

    RESULTS = {"einsum": "the new node"}

    def apply(self, context: Context) -> Outcome:
        old, draft = self.einsum_node, Draft(context.program)
        loops = own_loops(old, context.program, old.rank + 1)
        if loops[0].step != ONE:
            raise Refused(f"{describe(loops[0])} has the step {spell(loops[0].step)}")
        block_id = draft.child_id()
        einsum, spare = _rebuilt(old, summand(old, draft.containers), draft, new_nodes=True)
        nest: Statement = Block((replace(einsum, rank=old.rank + 1),), absorbed=spare, id=block_id)
        for loop in reversed(loops):  # They are no longer elements of docc's.
            body = replace(loop.body, id=draft.private_id(), children=(nest,), locals=flatten(loop.body).locals)
            nest = replace(loop, id=draft.private_id(), body=body)
        program = draft.finish(splice(context.program.body, loops[0].id, [nest]))
        return Outcome(Context(program), {"einsum": einsum.id})
