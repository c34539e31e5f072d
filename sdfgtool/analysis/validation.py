"""Finds every fault of a program in one run."""

from __future__ import annotations

from dataclasses import replace

from sdfgtool.analysis.accesses import collect
from sdfgtool.analysis.bounds import always_outside
from sdfgtool.analysis.dependences import Dependences
from sdfgtool.analysis.findings import Finding, Findings, Severity
from sdfgtool.analysis.runnable import obstacles
from sdfgtool.analysis.wellformed import sound_part
from sdfgtool.ir.expr import names, refs
from sdfgtool.ir.nodes import Block, Loop, Node, Program
from sdfgtool.ir.tree import children, every, expressions, mentioned, path_to, walk, written


def validate(program: Program, findings: Findings | None = None, warnings: bool = True) -> Findings:
    """Adds to `findings`, which hold what the reader could not make sense of."""
    findings = Findings() if findings is None else findings
    with findings.catching(None):
        accesses = collect(sound_part(program, findings), arrays_only=not warnings)
        is_whole = not findings.errors
        # Steps may split off code that runs only at sizes which the original could not take either.
        severity: Severity = "warning" if program.history else "error"
        for access, message in always_outside(accesses) if warnings or severity == "error" else ():
            at, memlet = access.node, access.ref.memlet
            findings.add(message, Node(id=memlet, source=at.source) if at.id < 0 and memlet else at, severity)
        loose = _read_outside_loops(accesses.program) if is_whole else set()
        for loop in every(Loop, accesses.program.body):
            if loop.var in loose and loop.var in accesses.liveness.after[loop.id]:
                findings.add(f"{loop.var} is read after its loop, where it has no value", loop)
        if warnings:
            dependences = Dependences(accesses)
            for loop in dependences.loops.values():
                if loop.kind != "for" and (conflict := dependences.conflict_in_map(loop)):
                    findings.add(f"the iterations of map {loop.var} conflict: {conflict}", loop, "warning")
            for node, reason in obstacles(accesses.program):
                findings.add(f"not runnable: {reason}", node, "warning")
            if is_whole:  # Otherwise the write may be in a part that was left out.
                _never_written(program, findings)
    findings[:] = dict.fromkeys(_placed(finding, program) for finding in findings)
    return findings


def _read_outside_loops(program: Program) -> set[str]:
    """The names that are used where no loop counts them. Only for those is liveness worth finding."""
    found: set[str] = set()

    def visit(node: Node, counters: frozenset[str]) -> None:
        used = mentioned(node) if isinstance(node, Block) else names(*expressions(node))
        layouts = (names(*program.containers[name].layout_exprs) for name in used & sized)
        found.update(used.union(*layouts) - counters)
        for child in () if isinstance(node, Block) else children(node):
            visit(child, counters | {node.var} if isinstance(node, Loop) else counters)

    changing = written(program.body)
    sized = {name for name, array in program.containers.items() if names(*array.layout_exprs) & changing}
    visit(program.body, frozenset())
    return found


def _placed(finding: Finding, program: Program) -> Finding:
    """A private id means nothing to the user, so the nearest element of the file around it takes its place."""
    if finding.element_id is None or (finding.element_id >= 0 and finding.source):
        return finding
    outwards = path_to(program.body, finding.element_id)[::-1]
    element_id = next((node.id for node in outwards if node.id > 0), finding.element_id)
    source = finding.source or next((node.source for node in outwards if node.source), None)
    return replace(finding, element_id=element_id, source=source)


def _never_written(program: Program, findings: Findings) -> None:
    defined = {*written(program.body), *program.arguments}
    defined |= {name for name, container in program.containers.items() if container.values}
    for node in walk(program.body):
        for ref in (ref for expr in expressions(node) for ref in refs(expr)):
            if ref.name not in defined:
                defined.add(ref.name)
                findings.add(f"transient {ref.name} is read but never written", node, "warning")
