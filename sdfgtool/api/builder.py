"""Makes a program from scratch."""

from __future__ import annotations

import warnings
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import replace
from functools import partial
from typing import Any, Literal, TypeVar, get_args

from sdfgtool.analysis.validation import validate
from sdfgtool.api.caller import caller, stack_level
from sdfgtool.api.guard import guarded
from sdfgtool.api.handles import Handle, LibraryCall, Operand, applied, as_index, operand, regions, used
from sdfgtool.api.program import Program, wrap
from sdfgtool.api.recording import Recording
from sdfgtool.errors import BadArgument, InvalidProgram, suggestion
from sdfgtool.ir import nodes
from sdfgtool.ir.dtypes import DType
from sdfgtool.ir.expr import ARITY, ONE, TRUE, ZERO, Expr, Ref
from sdfgtool.ir.layout import row_major, whole

T = TypeVar("T")
Shape = Operand | tuple[Operand, ...] | list[Operand]
_PYTHON_TYPES = {int: "int64", float: "float64", complex: "complex128"}


class Builder:
    """Records declarations and statements in the order in which Python runs them; `finish` gives the program.

    Types are NumPy's, or their names. Operators and functions mean what they do in the text form.
    """

    def __init__(self, name: str) -> None:
        self._recording = Recording(_identifier(name))
        self._arguments: list[str] = []
        self._counters: set[str] = set()
        self._unentered: list[nodes.Source] = []

    def symbol(self, name: str) -> Handle:
        """An int64 argument that never changes. A call derives it from the shapes that use it."""
        self._arguments.append(self._declare(name, "int64", ()).name)
        return Handle(self._recording, Ref(name), {})

    def scalar(self, name: str, dtype: Any) -> Handle:
        """An argument that is passed by value."""
        return self.array(name, dtype, ())

    def array(self, name: str, dtype: Any, shape: Shape, *, strides: Shape | None = None) -> Handle:
        """An argument that is passed by reference. It is row-major unless it has `strides`, which count elements."""
        ref = self._declare(name, dtype, shape, strides)
        self._arguments.append(name)
        return Handle(self._recording, ref, {}, is_memory=True)

    def local(self, name: str, dtype: Any, shape: Shape = ()) -> Handle:
        """A scalar or an array that exists only in the present block, and is undefined each time that starts."""
        ref = self._declare(name, dtype, shape)
        self._recording.scopes[-1].locals.append(name)
        return Handle(self._recording, ref, {}, is_memory=True)

    def loop(self, name: str, *bounds: Operand) -> AbstractContextManager[Handle]:
        """`for name in range(*bounds)`. Entering it gives the variable."""
        return self._block(self._loop(name, bounds, "for", "sequential", ()))

    def map(
        self, name: str, *bounds: Operand, reduces: Iterable[Handle] = (), schedule: str = "auto"
    ) -> AbstractContextManager[Handle]:
        """A loop that promises independent iterations, but for updates of `reduces`, whose order is free."""
        if schedule not in (known := get_args(nodes.Schedule)):
            raise BadArgument(f"the schedules are {', '.join(known)}, not {schedule}")
        is_series = isinstance(reduces, Iterable) and not isinstance(reduces, Handle)
        reduced = [operand(self._recording, each)[0] for each in (reduces if is_series else [reduces])]
        names = tuple(each.name for each in reduced if isinstance(each, Ref))
        if len(names) < len(reduced):
            raise BadArgument("`reduces` lists scalars and arrays, not expressions")
        return self._block(self._loop(name, bounds, "reduce" if names else "map", schedule, names))

    def while_(self, condition: Operand) -> AbstractContextManager[None]:
        """The condition is evaluated anew before each iteration."""
        return self._block(self._while(condition))

    def if_(self, condition: Operand) -> AbstractContextManager[None]:
        return self._block(self._if(condition))

    def elif_(self, condition: Operand) -> AbstractContextManager[None]:
        """Comes straight after an `if_` or another `elif_`, as does `else_`."""
        return self._block(self._elif(condition))

    def else_(self) -> AbstractContextManager[None]:
        return self.elif_(True)

    def break_(self) -> None:
        self._jump("break")

    def continue_(self) -> None:
        self._jump("continue")

    def return_(self) -> None:
        self._jump("return")

    def call(self, function: str, *operands: Operand) -> Handle:
        """A function or conversion of the text form: "sqrt", "max", "float32", or "select" for `a if c else b`."""
        if function not in (known := (*ARITY, *DType.__members__)):
            raise BadArgument(f"there is no function {function}{suggestion(str(function), known)}")
        if not operands:
            raise BadArgument(f"{function} needs operands")
        return applied(self._recording, function, operands)

    def einsum(self, subscripts: str, *factors: Handle, alpha: Operand = 1, beta: Operand = 0) -> LibraryCall:
        """`alpha` times the product, plus `beta` times the old content of what it is assigned to."""
        new, old = (operand(self._recording, scale)[0] for scale in (alpha, beta))
        operands, letters = regions(self._recording, *factors), str(subscripts).replace(" ", "")
        make = partial(nodes.Contraction, subscripts=letters, factors=operands, alpha=new, beta=old)
        return LibraryCall("einsum", (*factors, alpha, beta), make)

    def reduce(
        self, operator: str, array: Handle, axes: int | Iterable[int] | None = None, *, initial: Operand | None
    ) -> LibraryCall:
        """Folds with "add", "max" or the like, by default over all axes. From None, it continues the old content."""
        (value,) = regions(self._recording, array)
        start = None if initial is None else operand(self._recording, initial)[0]
        chosen = _axes(axes, range(len(value.slices)))
        make = partial(nodes.Reduce, value=value, op=operator, axes=tuple(sorted(chosen)), initial=start)
        return LibraryCall("reduce", (array,) if initial is None else (array, initial), make)

    def transpose(self, array: Handle, axes: Iterable[int] | None = None) -> LibraryCall:
        """By default it reverses the dimensions."""
        (value,) = regions(self._recording, array)
        make = partial(nodes.Transpose, value=value, axes=_axes(axes, range(len(value.slices))[::-1]))
        return LibraryCall("transpose", (array,), make)

    def copy(self, array: Handle) -> LibraryCall:
        """To a region of any shape with as many elements, in row-major order."""
        return LibraryCall("copy", (array,), partial(nodes.Copy, value=regions(self._recording, array)[0]))

    def cholesky(self, matrix: Handle, *, lower: bool = True) -> LibraryCall:
        make = partial(nodes.Cholesky, value=regions(self._recording, matrix)[0], lower=bool(lower))
        return LibraryCall("cholesky", (matrix,), make)

    def solve(self, matrix: Handle, right: Handle) -> LibraryCall:
        square, known = regions(self._recording, matrix, right)
        return LibraryCall("solve", (matrix, right), partial(nodes.Solve, matrix=square, right=known))

    def inverse(self, matrix: Handle) -> LibraryCall:
        return LibraryCall("inverse", (matrix,), partial(nodes.Solve, matrix=regions(self._recording, matrix)[0]))

    def fft(self, vector: Handle, *, inverse: bool = False) -> LibraryCall:
        """Neither direction divides by the length."""
        make = partial(nodes.Fourier, value=regions(self._recording, vector)[0], inverse=bool(inverse))
        return LibraryCall("fft", (vector,), make)

    def finish(self) -> Program:
        """The program so far. Raises SdfgError with all its errors, each at the line that made it."""
        recording = self._recording
        if len(recording.scopes) > 1:
            raise BadArgument("finish must come after the last `with` block")
        if self._unentered:
            raise BadArgument(f"{self._unentered[0]}: a loop or a branch needs `with`, as in `with builder.if_(c):`")
        body = nodes.Sequence(tuple(recording.scopes[0].statements), id=0)
        tree = replace(recording.draft.finish(body), name=recording.name, arguments=tuple(self._arguments))
        with guarded():
            findings = validate(tree)
        if findings.errors:
            raise InvalidProgram("\n".join(f"{tree.name}: {finding}" for finding in findings.errors))
        for finding in findings:
            warnings.warn(f"{tree.name}: {finding}", stacklevel=stack_level())
        return wrap(tree)

    def _declare(self, name: str, dtype: Any, shape: Shape, strides: Shape | None = None) -> Ref:
        if _identifier(name) in self._recording.containers:
            raise BadArgument(f"{name} is declared twice")
        extents = self._indices(shape)
        steps = row_major(extents) if strides is None else self._indices(strides)
        self._recording.containers[name] = nodes.Container(name, _dtype(dtype), extents, steps)
        return Ref(name, whole(extents))

    def _indices(self, values: Shape) -> tuple[Expr, ...]:
        exprs = used(self._recording, *(values if isinstance(values, tuple | list) else [values]))
        return tuple(as_index(self._recording, expr) for expr in exprs)

    def _block(self, block: AbstractContextManager[T]) -> AbstractContextManager[T]:
        """Without its `with`, a block would silently have no effect."""
        self._unentered.append(source := caller())

        @contextmanager
        def entered() -> Iterator[T]:
            self._unentered.remove(source)
            with block as value:
                yield value

        return entered()

    @contextmanager
    def _loop(
        self, name: str, bounds: tuple[Operand, ...], kind: nodes.LoopKind, schedule: Any, reduced: tuple[str, ...]
    ) -> Iterator[Handle]:
        if not 1 <= len(bounds) <= 3:
            raise BadArgument('a loop takes a name and one to three bounds, as in loop("i", 1, N)')
        recording, given = self._recording, self._indices(bounds)
        start, stop, step = (ZERO, *given, ONE) if len(given) == 1 else (*given, ONE)[:3]
        if _identifier(name) not in self._counters:
            self._counters.add(self._declare(name, "int64", ()).name)
        place = recording.place()
        with recording.nested(is_loop=True) as scope:
            yield Handle(recording, Ref(name), {})
        recording.add(nodes.Loop(name, start, stop, recording.sequence(scope), step, kind, schedule, reduced, **place))

    @contextmanager
    def _while(self, condition: Operand) -> Iterator[None]:
        recording = self._recording
        (test,), place = used(recording, condition), recording.place()
        with recording.nested(is_loop=True) as scope:
            yield
        recording.add(nodes.While(test, recording.sequence(scope), **place))

    @contextmanager
    def _if(self, condition: Operand) -> Iterator[None]:
        recording = self._recording
        (test,), place = used(recording, condition), recording.place()
        with recording.nested(is_loop=False) as scope:
            yield
        recording.add(nodes.If((test,), (recording.sequence(scope),), **place))

    @contextmanager
    def _elif(self, condition: Operand) -> Iterator[None]:
        recording, statements = self._recording, self._recording.scopes[-1].statements
        earlier = statements[-1] if statements else None
        if not isinstance(earlier, nodes.If) or (len(earlier.bodies) > 1 and earlier.conditions[-1] == TRUE):
            raise BadArgument("elif_ and else_ must come straight after an if_ or an elif_")
        (test,) = used(recording, condition)
        with recording.nested(is_loop=False) as scope:
            yield
        bodies = (*earlier.bodies, recording.sequence(scope))
        statements[-1] = replace(earlier, conditions=(*earlier.conditions, test), bodies=bodies)

    def _jump(self, kind: Literal["break", "continue", "return"]) -> None:
        self._recording.add(nodes.Jump(kind, **self._recording.place()))

    def __repr__(self) -> str:
        return f"<Builder of {self._recording.name}({', '.join(self._arguments)})>"


def _identifier(name: str) -> str:
    if not isinstance(name, str) or not name.isidentifier():
        raise BadArgument(f"expected a name such as 'A', found {name!r}")
    return name


def _dtype(given: Any) -> DType:
    name = (_PYTHON_TYPES.get(given) or given.__name__) if isinstance(given, type) else str(given)
    if name not in DType.__members__:
        raise BadArgument(f"expected a type such as float64, found {name}{suggestion(name, DType.__members__)}")
    return DType[name]


def _axes(given: Any, default: range) -> tuple[int, ...]:
    """A negative one counts from the back."""
    axes = list(default if given is None else given if isinstance(given, Iterable) else [given])
    if not all(isinstance(axis, int) for axis in axes):
        raise BadArgument(f"axes are Python integers, not {given!r}")
    return tuple(axis + len(default) if -len(default) <= axis < 0 else axis for axis in axes)
