"""Rewrites a program until it has only what DaCe can say."""

from __future__ import annotations

from dataclasses import replace

from sdfgtool.formats.c_offsets import with_plain_offsets
from sdfgtool.formats.dace_export.effects import EffectLowering
from sdfgtool.formats.dace_export.forwarding import forward_within_lines
from sdfgtool.formats.dace_export.hoisting import Hoister
from sdfgtool.formats.dace_export.interface import with_dace_arguments, with_plain_names
from sdfgtool.formats.dace_export.jumps import with_fewer_jumps
from sdfgtool.formats.dace_export.library import call_for, is_plain_copy, is_regular
from sdfgtool.formats.dace_export.maps import choose_maps
from sdfgtool.formats.dace_export.model import Lowered
from sdfgtool.formats.dace_export.symbolic import Indices
from sdfgtool.formats.dace_export.symbols import choose_symbols
from sdfgtool.ir.draft import Draft
from sdfgtool.ir.expansion import expand, separate
from sdfgtool.ir.expr import ONE, ZERO, Const, Ref, op
from sdfgtool.ir.jump_flags import without_inner_returns
from sdfgtool.ir.layout import region_shape, whole
from sdfgtool.ir.nodes import (
    Block,
    Contraction,
    Copy,
    Elementwise,
    Loop,
    Operation,
    Program,
    Reduce,
    Statement,
    Tasklet,
)
from sdfgtool.ir.tree import every, rewrite
from sdfgtool.ir.typecheck import converted


def lower(program: Program, major: int) -> tuple[Lowered, frozenset[str]]:
    """Also gives the scalars that had better be symbols, should they outlive a tasklet."""
    program = with_dace_arguments(with_plain_names(with_plain_offsets(program)))
    draft = Draft(program)
    effects = EffectLowering(draft)
    body = without_inner_returns(effects.body(program.body), draft)
    program = draft.finish(rewrite(body, _Operations(draft, major).statement))
    computed = {
        each.target.name for block in every(Block, body) if block.kind == "dataflow" for each in block.operations
    }

    program, updates = choose_maps(forward_within_lines(with_plain_names(program)))
    operations = every(Operation, program.body)
    data = effects.data | {
        each.target.name for each in operations if each.id in updates or not isinstance(each, Tasklet)
    }
    counters = {loop.var for loop in every(Loop, program.body)}
    indices = Indices(program)
    indices.count_from(program, {each.target.name for each in operations})
    program = with_fewer_jumps(Hoister(program, major, indices, data, frozenset(updates)).program(), major)

    program, symbols, preferred = choose_symbols(program, data, computed)
    parameters = frozenset(loop.var for loop in every(Loop, program.body) if loop.kind != "for")
    lowered = Lowered(program, major, indices, updates, frozenset(counters), parameters, frozenset(symbols))
    return lowered, frozenset(preferred)


class _Operations:
    """Leaves the tasklets, and the copies and library nodes that DaCe has."""

    def __init__(self, draft: Draft, major: int) -> None:
        self.draft, self.containers, self.major = draft, draft.containers, major

    def statement(self, node: Statement) -> list[Statement]:
        if not isinstance(node, Block) or all(isinstance(each, Tasklet) for each in node.operations):
            return [node]
        statements: list[Statement] = []
        for operation in node.operations:
            steps, temporaries = separate(operation, self.draft)
            statements.append(self.owning(temporaries, steps))
        return statements

    def owning(self, temporaries: tuple[str, ...], steps: list[Operation]) -> Statement:
        body = self.draft.sequence(statement for step in steps for statement in self.operation(step))
        return replace(body, locals=temporaries)

    def is_native(self, node: Operation) -> bool:
        if isinstance(node, Tasklet | Elementwise) or not is_regular(node, self.containers):
            return isinstance(node, Tasklet)
        if isinstance(node, Copy):
            return is_plain_copy(node, self.containers)
        return call_for(node, self.containers, self.major) is not None

    def operation(self, node: Operation) -> list[Statement]:
        draft, target = self.draft, node.target
        if self.is_native(node):
            return [Block((node,), id=draft.private_id())]
        if isinstance(node, Reduce) and node.initial and self.is_native(rest := replace(node, initial=None)):
            return [self.owning((), [Elementwise(target, node.initial, id=draft.private_id()), rest])]
        if isinstance(node, Contraction) and self.is_native(replace(node, alpha=ONE, beta=ZERO)):
            return [self.scaled_afterwards(node)]
        return [
            each
            for statement in expand(node, draft)
            for each in rewrite(draft.sequence([statement]), self.statement).children
        ]

    def scaled_afterwards(self, node: Contraction) -> Statement:
        """DaCe's products take only constants for alpha and beta, and some take none."""
        draft, target, shape = self.draft, node.target, region_shape(node.target)
        dtype = self.containers[target.name].dtype
        bare = Ref(draft.declare(f"{target.name}_product", dtype, shape), whole(shape))
        alpha, beta = (converted(scale, dtype, self.containers) for scale in (node.alpha, node.beta))
        value = fresh = bare if isinstance(alpha, Const) and alpha.value == 1 else op("mul", alpha, bare)
        if not isinstance(beta, Const) or beta.value:
            value = op("add", fresh, op("mul", beta, target))
        if not isinstance(beta, Const):
            value = op("select", op("eq", beta, ZERO), fresh, value)
        steps = [replace(node, target=bare, alpha=ONE, beta=ZERO), Elementwise(target, value, id=draft.private_id())]
        return self.owning((bare.name,), steps)
