"""Answers that stay with a node, so that a step pays only for the statements that it has changed."""

from __future__ import annotations

from collections.abc import Callable, Hashable
from typing import Any, TypeVar

from sdfgtool.ir.nodes import Node
from sdfgtool.ir.tree import touched
from sdfgtool.ir.typecheck import Containers

T = TypeVar("T")


def remembered(node: Node, containers: Containers, question: Hashable, answer: Callable[[], T], given: Any = None) -> T:
    """The answer may depend on the node, on the declarations of what it touches and on `given`, but on nothing else.

    Only the last answer to each question is kept.
    """
    answers: dict[Hashable, tuple[Any, tuple[str, ...], tuple[object, ...], T]] | None = getattr(node, "_answers", None)
    if answers is None:
        object.__setattr__(node, "_answers", answers := {})
    old = answers.get(question)
    if old and old[0] == given and old[2] == tuple(map(containers.get, old[1])):
        return old[3]
    used, found = tuple(touched(node, containers)), answer()
    answers[question] = given, used, tuple(map(containers.get, used)), found
    return found
