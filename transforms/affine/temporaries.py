"""The temporaries of a loop that a step takes apart."""

from sdfgtool.errors import Refused
from sdfgtool.ir.algebra import may_fail
from sdfgtool.ir.expr import names
from sdfgtool.ir.nodes import Container, Loop, Sequence
from sdfgtool.ir.tree import every, map_bodies, touched, written
from sdfgtool.ir.typecheck import Containers
from sdfgtool.transforms.fusion.edits import disowned


def require_size_before(loop: Loop, array: Container) -> None:
    """Its layout will be worked out once, even where the loop is empty."""
    if names(*array.layout_exprs) & written(loop):
        raise Refused(f"the size of {array.name} changes from one iteration to the next")
    if any(map(may_fail, array.layout_exprs)):
        raise Refused(f"the size of {array.name} may not be defined where loop {loop.var} is empty")


def without_unused_locals(loop: Loop, containers: Containers) -> Loop:
    """An excerpt declares only what its statements touch."""
    unused = {name for scope in every(Sequence, loop) for name in scope.locals} - touched(loop, containers)
    return map_bodies(loop, lambda body: disowned(body, unused))
