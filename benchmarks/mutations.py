"""How often `verify` takes a program with one seeded mutation for the original.

    python benchmarks/mutations.py [--count 500] [--large FILE --large-count 40] FILE...

A mutation changes one constant, operator, subscript or loop bound. Each mutant that is called the same is printed, and
is left out of the count only if `simplify` makes the same program of it as of the original.
"""

from __future__ import annotations

import argparse
import os
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from random import Random

from sdfgtool.analysis.validation import validate
from sdfgtool.errors import SdfgError
from sdfgtool.formats import files
from sdfgtool.ir.expr import ONE, Const, Expr, Op, Ref, Slice, const, map_parts, op, parts
from sdfgtool.ir.nodes import Block, Loop, Node, Program, Statement
from sdfgtool.ir.spelling import spell
from sdfgtool.ir.tree import describe, expressions, map_own_expressions, rewrite, walk
from sdfgtool.verification.lineage import Lineage
from sdfgtool.verification.search import compare_seeded
from sdfgtool.verification.subject import Setting

KINDS = ("constant", "operator", "subscript", "bound")
_FAMILIES = (
    ("add", "sub"),
    ("mul", "div"),
    ("min", "max"),
    ("lt", "le", "gt", "ge"),
    ("eq", "ne"),
    ("and", "or"),
    ("floordiv", "tdiv"),
    ("mod", "trem"),
    ("sin", "cos"),
    ("shl", "shr"),
)
Route = tuple[int, ...]  # Which of a node's expressions, and then which part of each.


def places(expr: Expr, kind: str, path: Route, is_subscript: bool = False) -> Iterator[Route]:
    if is_subscript:
        yield from [path] * (kind == "subscript" and not isinstance(expr, Slice))
        return
    if kind == "constant" and isinstance(expr, Const):
        yield path
    if kind == "operator" and isinstance(expr, Op) and any(expr.op in family for family in _FAMILIES):
        yield path
    for at, part in enumerate(expr.index if isinstance(expr, Ref) else parts(expr)):
        yield from places(part, kind, (*path, at), isinstance(expr, Ref))


def sites(program: Program, kind: str) -> list[tuple[Node, Route]]:
    nodes = list(walk(program.body))
    if kind == "bound":
        return [(node, (end,)) for node in nodes if isinstance(node, Loop) for end in (0, 1)]
    own = (
        (node, at, expr) for node in nodes if not isinstance(node, Loop) for at, expr in enumerate(expressions(node))
    )
    return [(node, path) for node, at, expr in own for path in places(expr, kind, (at,))]


def changed(expr: Expr, kind: str, random: Random) -> Expr:
    if kind == "constant" and isinstance(expr, Const):
        return const(random.choice((expr.value + 1, expr.value * 2 or 1, expr.value - 1)), expr.dtype)
    if kind == "operator" and isinstance(expr, Op):
        family = next(each for each in _FAMILIES if expr.op in each)
        return Op(random.choice([each for each in family if each != expr.op]), expr.args)
    return op(random.choice(("add", "sub")), expr, ONE)


def at_path(path: Route, change: Callable[[Expr], Expr]) -> Callable[[Expr], Expr]:
    """For `map_parts` or `map_own_expressions`, which visit the parts in order."""
    positions = iter(range(1 << 30))

    def visit(expr: Expr) -> Expr:
        if next(positions) != path[0]:
            return expr
        return map_parts(expr, at_path(path[1:], change)) if path[1:] else change(expr)

    return visit


def mutant_of(program: Program, kind: str, random: Random) -> tuple[Program, str] | None:
    """None where the mutation makes an invalid program, which `verify` would not even run."""
    if not (candidates := sites(program, kind)):
        return None
    old, path = random.choice(candidates)
    new = map_own_expressions(old, at_path(path, partial(changed, kind=kind, random=random)))

    def visit(node: Statement) -> list[Statement]:
        if isinstance(node, Block):
            return [replace(node, operations=tuple(new if each.id == old.id else each for each in node.operations))]
        return [new if node.id == old.id else node]

    mutant = replace(program, body=rewrite(program.body, visit), history=None)
    before, after = (spell(expressions(each)[path[0]]) for each in (old, new))
    if before == after or validate(mutant, warnings=False).errors:
        return None
    return mutant, f"{describe(old)}: {before} -> {after}"


@cache
def runnable(path: Path) -> Program | None:
    try:
        return files.load(path)
    except SdfgError:
        return None


def outcome_of(path: Path, random: Random) -> str | None:
    program, kind = runnable(path), random.choice(KINDS)
    if not program or not (made := mutant_of(program, kind, random)):
        return None
    mutant, change = made
    try:
        verdict = compare_seeded(program, mutant, Setting("cpu"), {}, {})
    except SdfgError:
        return None  # The original cannot run here.
    outcome = "different" if verdict.difference else "inconclusive" if verdict.doubts else "the same"
    if verdict.is_same and Lineage(program, mutant).simplify_alike:
        outcome = "equivalent"
    if outcome != "different":
        print(f"{outcome}: {path}: {change}", flush=True)
    return outcome


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("files", nargs="*", type=Path)
    parser.add_argument("--count", type=int, default=500, help="of all mutants")
    parser.add_argument("--large", type=Path, help="a program that gets a share of its own")
    parser.add_argument("--large-count", type=int, default=40)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    os.environ["CXXFLAGS"] = "-DSDFG_PARALLEL_WORK=0"
    own = options.large_count if options.large else 0
    for name, paths, count in (("small", options.files, options.count - own), ("large", [options.large], own)):
        random, outcomes = Random(options.seed), Counter[str]()
        while outcomes.total() < count:
            outcomes.update(filter(None, [outcome_of(random.choice(paths), random)]))
        if count:
            print(f"{name} programs: {', '.join(f'{number} {each}' for each, number in outcomes.most_common())}")


if __name__ == "__main__":
    main()
