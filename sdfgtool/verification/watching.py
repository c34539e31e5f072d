"""Finds the first write after which a container differs between two programs."""

from __future__ import annotations

from sdfgtool.ir.tree import describe, path_to, written
from sdfgtool.runtime.isolation import in_child
from sdfgtool.runtime.snapshots import Snapshot, may_be_cut, watching_launcher
from sdfgtool.verification.difference import Difference, differing, first_of
from sdfgtool.verification.running import Arguments
from sdfgtool.verification.subject import Subject


def first_wrong_write(first: Subject, second: Subject, watched: tuple[str, ...], given: Arguments) -> Difference | None:
    """Writes are paired in order. Of a container that one program writes more often, only the last are compared."""
    if not (watched := tuple(name for name in watched if name in written(second.program.body))):
        return None
    ours, theirs = (_snapshots(each, watched, given) for each in (first, second))
    pairs: dict[int, tuple[Snapshot, str]] = {}  # By the position among our writes.
    for name in watched:
        own = {at: each for at, each in enumerate(ours) if each.container == name}
        other = [each for each in theirs if each.container == name]
        if len(own) == len(other):
            for number, (at, each) in enumerate(zip(own, other, strict=True), 1):
                pairs[at] = each, f"write {number} of {len(own)}"
        elif own and other and not may_be_cut([*own.values()]) and not may_be_cut(other):
            pairs[max(own)] = other[-1], "its last write"
    for at, ((name, element_id, found), write) in sorted(pairs.items()):
        wanted = ours[at].content
        if found.shape == wanted.shape and (wrong := differing(found, wanted)).any():
            when = f"after {write}, by {describe(path_to(second.program.body, element_id)[-1])}, "
            return first_of(wrong, name, found, wanted, when)
    return None


def _snapshots(subject: Subject, watched: tuple[str, ...], given: Arguments) -> list[Snapshot]:
    taken: list[Snapshot] = []
    backend = "interpret" if subject.setting.backend == "interpret" else "cpu"
    launcher = watching_launcher(subject.program, backend, watched, taken.append)
    own = {name: given[name] for name in subject.program.arguments if name in given}

    def job() -> list[Snapshot]:
        launcher(subject.signature.bind(own, rearrange=True))()
        return taken

    return in_child(job)
