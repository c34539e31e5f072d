"""What the steps that give a loop a copy of an array have in common."""

from __future__ import annotations

from sdfgtool.errors import Refused, suggestion
from sdfgtool.ir.devices import kernels_in, outer_arrays
from sdfgtool.ir.expr import Expr
from sdfgtool.ir.layout import known_shape, overlaps_itself
from sdfgtool.ir.nodes import Effect, Loop, Node, Program
from sdfgtool.ir.tree import describe, every, mentioned, path_to
from sdfgtool.transforms.affine.temporaries import require_size_before
from sdfgtool.transforms.gpu.legality import gpu_loops_around


def require_sole_user(name: str, loop: Node, program: Program) -> None:
    """A copy before or after the loop would race with the other iterations of a parallel loop around it."""
    for each in path_to(program.body, loop.id)[:-1]:
        if isinstance(each, Loop) and each.kind != "for":
            raise Refused(f"other iterations of {describe(each)} would use {name} while it is copied")


def shape_to_copy(name: str, loop: Loop, program: Program) -> tuple[Expr, ...]:
    """Refuses unless all of the array can be read just before the loop, and only the loop's own statements use it."""
    if name not in (arrays := outer_arrays(loop, program.containers)):
        raise Refused(f"{name} is no array that it shares with the rest of the program{suggestion(name, arrays)}")
    array = program.containers[name]
    if array.storage != "default" or kernels_in(loop) or gpu_loops_around(loop, program):
        raise Refused(f"the loop is on the GPU, or {name} has a storage of its own")
    require_sole_user(name, loop, program)
    if not (shape := known_shape(array)) or overlaps_itself(array):
        raise Refused(f"{name} has an unknown extent, or elements that overlap")
    if any(name in mentioned(effect) for effect in every(Effect, loop)):
        raise Refused(f"foreign code or a stream uses {name}")
    require_size_before(loop, array)
    return shape
