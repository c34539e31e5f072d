"""How a caller's structures, tables of pointers and null pointers become a program's flat arguments.

| argument | holds |
|---|---|
| `body.mass` | a member. Each table of pointers on the way to it is one leading dimension, and the rest is a *row* |
| `body.mass.step` | the distance between its rows, if it has any. Since it is free, no step counts on their order |
| `weights.given` | whether the caller has passed the array `weights`, and not a null pointer |
| `table.extent0` | an extent of `table` that its declaration leaves unknown |
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from sdfgtool.errors import InvalidProgram
from sdfgtool.ir.callbacks import without_reach
from sdfgtool.ir.dtypes import DType
from sdfgtool.ir.expr import ONE, Expr, Ref, Slice, names, parts
from sdfgtool.ir.nodes import Foreign, Parameter, Program
from sdfgtool.ir.tree import expressions, walk

VOID, GIVEN, STEP, EXTENT, ROWS = "void", ".given", ".step", ".extent", ".rows"


class Leaf(NamedTuple):
    """A member that holds numbers. Its `path` starts at the parameter."""

    path: tuple[Parameter, ...]

    @property
    def name(self) -> str:
        return ".".join(part.name for part in self.path)

    @property
    def ways(self) -> list[str]:
        """What lies between the parameter and a number: `one` and `many` pointers, and `inline` arrays."""
        return [way for part in self.path for way in (*["inline"] * bool(part.length), *part.pointers)]

    @property
    def tables(self) -> int:
        """How many of its indices come before the last pointer."""
        ways = self.ways
        last = max((at for at, way in enumerate(ways) if way != "inline"), default=0)
        return sum(way != "one" for way in ways[:last])

    @property
    def is_single(self) -> bool:
        return set(self.ways) <= {"one"}


def is_name(name: str) -> bool:
    return all(map(str.isidentifier, name.split(".")))


def boundless(dtype: DType) -> int:
    """Stands for a size that a pointer does not tell, and that the code does not read."""
    return min(dtype.highest, 1 << 40)


def is_hidden_size(name: str) -> bool:
    return name.endswith(STEP) or name.rstrip("0123456789").endswith(EXTENT)


def is_struct(part: Parameter) -> bool:
    return part.type not in ("", VOID, *DType.__members__)


def parameters_of(program: Program) -> list[Parameter]:
    """All that a caller passes, in order."""
    arguments = dict.fromkeys(program.arguments)
    listed = {each.name: each for each in program.parameters if each.type or each.name in arguments}
    return [*listed.values(), *(Parameter(name) for name in arguments if "." not in name and name not in listed)]


def unpacked(program: Program) -> list[str]:
    """The arguments that are not passed as they are."""
    compound = {each.name for each in program.parameters if each.type}
    return [name for name in program.arguments if "." in name or name in compound]


def all_leaves(parts: Iterable[Parameter], above: tuple[Parameter, ...] = ()) -> Iterator[Leaf]:
    for part in parts:
        if part.type in DType.__members__:
            yield Leaf((*above, part))
        yield from all_leaves(part.members, (*above, part))


def leaves(program: Program) -> dict[str, Leaf]:
    """Those that are arguments. The others only take their room."""
    arguments = set(program.arguments)
    return {name: leaf for leaf in all_leaves(program.parameters) if (name := leaf.name) in arguments}


def tabled(program: Program) -> dict[str, tuple[Expr, ...]]:
    """The members that lie behind tables, each with the lengths of these."""
    found = ((name, leaf.tables) for name, leaf in leaves(program).items())
    return {name: tuple(filter(None, program.containers[name].shape[:rank])) for name, rank in found if rank}


def optional_arrays(program: Program) -> list[str]:
    arguments = set(program.arguments)
    return [name for name in program.arguments if name + GIVEN in arguments and program.containers[name].shape]


def sizes_in_use(program: Program) -> frozenset[str]:
    """What the code reads. All other sizes only describe arguments."""
    found, arguments = set[str](), set(program.arguments)

    def note(expr: Expr, is_pointer: bool = False) -> None:
        inner = parts(expr)
        if isinstance(expr, Ref):
            found.add(expr.name)
            index = (each.start if is_pointer and isinstance(each, Slice) else each for each in expr.index)
            inner = (*index, expr.view.offset, *expr.view.strides) if expr.view else tuple(index)
        for part in inner:
            note(part)

    for node in walk(without_reach(program.body)):
        for expr in expressions(node):
            note(expr, isinstance(node, Foreign) and not node.library)
    for array in [program.containers[name] for name in found & program.containers.keys()]:
        found |= names(*(array.strides if array.name in arguments else array.layout_exprs))
    return frozenset(found)


def struct_types(parts: Iterable[Parameter]) -> dict[str, tuple[Parameter, ...]]:
    """The members of each, after the types that they use."""
    found: dict[str, tuple[Parameter, ...]] = {}
    for part in filter(is_struct, parts):
        for name, members in (*struct_types(part.members).items(), (part.type, part.members)):
            if found.setdefault(name, members) != members:
                raise InvalidProgram(f"two different structures are called {name}")
    return found


def check_parameters(program: Program) -> None:
    """Raises InvalidProgram unless each unpacked argument has its place in them."""
    _check_parts(program.parameters, "the program")
    struct_types(program.parameters)
    members, containers = leaves(program), program.containers
    for name in unpacked(program):
        container = containers[name]
        if not (leaf := members.get(name)):
            dtype = DType.bool if name.endswith(GIVEN) else DType.int64 if is_hidden_size(name) else None
            owner = containers.get(name.rpartition(".")[0])
            if container.shape or container.dtype is not dtype or (owner and not owner.shape):
                raise InvalidProgram(f"the argument {name} is no member of a parameter")
        elif leaf.path[-1].type != container.dtype.name:
            raise InvalidProgram(f"{name} is {container.dtype}, but its parameter holds {leaf.path[-1].type}")
        elif leaf.is_single and container.shape not in ((), (ONE,)):
            raise InvalidProgram(f"{name} is one number, so it is a scalar or an array of one element")
        elif not leaf.is_single and not container.shape:
            raise InvalidProgram(f"{name} is an array in its parameter, but is declared as a scalar")
        elif (rank := leaf.tables) and (
            None in container.shape or container.strides[rank - 1 : rank] != (Ref(name + STEP),)
        ):
            raise InvalidProgram(f"the rows of {name} need a known shape, and the stride {name}{STEP} between them")


def _check_parts(parts: tuple[Parameter, ...], owner: str) -> None:
    if len({part.name for part in parts}) < len(parts):
        raise InvalidProgram(f"{owner} lists a name twice")
    for part in parts:
        is_typed = part.type.isidentifier() or (part == Parameter(part.name) and owner == "the program")
        is_sound = bool(part.members) == is_struct(part) and (part.type != VOID or part.pointers) and part.length >= 0
        if not (part.name.isidentifier() and is_typed and is_sound):
            raise InvalidProgram(
                f"{part.name!r} in {owner} needs a name, and the type of a number, pointer or structure"
            )
        _check_parts(part.members, f"the structure {part.type}")
