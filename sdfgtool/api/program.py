"""Programs as Python values. What only some methods need is imported by them, so that `load` starts at once."""

from __future__ import annotations

import copy
import os
import warnings
from collections.abc import Callable, Iterable, Mapping
from numbers import Integral
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any, NoReturn

from sdfgtool.analysis import validation
from sdfgtool.analysis.findings import Finding
from sdfgtool.api.caller import stack_level
from sdfgtool.api.function import Function, signature_text
from sdfgtool.api.guard import guarded
from sdfgtool.errors import BadArgument, suggestion
from sdfgtool.formats import files
from sdfgtool.ir import nodes
from sdfgtool.runtime.atomic import write_atomically

if TYPE_CHECKING:
    from sdfgtool.transforms.recipe import Request

PathName = str | os.PathLike[str]


class _Default(str):
    """It can be told from the same word that a caller gives."""

    __slots__ = ()


_NATIVE = _Default("native")


def load(file: PathName | IO[str] | IO[bytes] | object) -> Program:
    """Reads a DaCe, docc, native or text program, perhaps gzipped. Raises SdfgError if it is not valid.

    It also takes a DaCe SDFG or program, a docc graph, or parsed JSON.
    """
    with guarded():
        return wrap(files.read(*_content_and_name(file)))


def loads(content: str | bytes) -> Program:
    """As `load`, from the content of a file."""
    with guarded():
        return wrap(files.read(_as_bytes(content), "<string>"))


def validate(file: PathName | IO[str] | IO[bytes] | Program | object) -> list[Finding]:
    """Every error and warning. Each has a `severity`, a `message`, and an `element_id` and a `source` or None."""
    with guarded():
        if isinstance(file, Program):
            return list(validation.validate(file._tree))
        return list(files.check(*_content_and_name(file))[1])


def load_built(folder: PathName) -> Callable[..., Any]:
    """The program in a folder from `build`, as a function. It needs no compiler."""
    from sdfgtool.runtime import built

    with guarded():
        return Function(built.load_built(_path(folder)))


class Program:
    """A valid program, from `load`, `loads` or a `Builder`. It never changes: each rewrite returns a new one.

    `str(program)` is its text form, with the ids that steps use.
    """

    __slots__ = ("_tree",)
    _tree: nodes.Program

    def __init__(self, *_: NoReturn) -> None:
        raise BadArgument("a Program comes from sdfgtool.load, sdfgtool.loads or sdfgtool.Builder")

    @property
    def name(self) -> str:
        return self._tree.name

    @property
    def arguments(self) -> tuple[str, ...]:
        """The names of its arrays, scalars and symbols, in the order in which a call takes them."""
        return self._tree.arguments

    @property
    def history(self) -> list[dict[str, Any]]:
        """The steps so far, by id: a recipe that makes this program from the very one that was first read."""
        return [copy.deepcopy(dict(step)) for step in self._tree.history.steps] if self._tree.history else []

    def recipe(self) -> list[dict[str, Any]]:
        """The steps so far, with their targets by structure too, so that `replay` finds them after an edit."""
        from sdfgtool.transforms.targets.recording import recipe_of

        with guarded():
            return copy.deepcopy(recipe_of(self._tree))

    def transform(self, *steps: str | Mapping[str, Any], skip_inapplicable: bool = False) -> Program:
        """Applies steps such as "LoopTiling i tile_size=32". A refusal raises SdfgError, with its reason."""
        from sdfgtool.api.recipes import read_steps

        with guarded():
            return self._after(read_steps(steps, "transform"), skip_inapplicable)

    def replay(self, recipe: PathName | Iterable[Mapping[str, Any]], *, skip_inapplicable: bool = False) -> Program:
        """Applies a recipe: a file, else the name of a bundled one, or a list of steps as such a file holds them."""
        from sdfgtool.api.recipes import decode_recipe, find_recipe
        from sdfgtool.transforms.recipe import parse_recipe

        with guarded():
            if isinstance(recipe, str | os.PathLike):
                requests = decode_recipe(find_recipe(name := os.fspath(recipe)), name)
            else:
                is_series = isinstance(recipe, Iterable) and not isinstance(recipe, Mapping)
                requests = parse_recipe(list(recipe) if is_series else recipe, "recipe")
            return self._after(requests, skip_inapplicable)

    def simplify(self) -> Program:
        """Applies the rewrites that are always safe, until none finds anything."""
        from sdfgtool.transforms.graph.simplify import simplify_and_record

        with guarded():
            return wrap(simplify_and_record(self._tree).program)

    def optimize(self, backend: str = "cpu", *, strict_fp: bool = False, **sizes: int) -> Program:
        """Finds a fast schedule for this machine, and for these sizes if any are given. It is right at all sizes."""
        from sdfgtool.optimize.optimizer import optimize
        from sdfgtool.optimize.target import target_for

        for name, value in sizes.items():
            if name not in self.arguments or self._tree.containers[name].shape:
                raise BadArgument(f"{self.name} has no size {name}{suggestion(name, self.arguments)}")
            if not isinstance(value, Integral):
                raise BadArgument(f"{name} must be an integer, not {type(value).__name__}")
        with guarded():
            target = target_for(
                {name: int(value) for name, value in sizes.items()}, strict_fp, _word(backend, "backend")
            )
            return wrap(optimize(self._tree, target).program)

    def dumps(self, to: str = "native") -> str:
        """The content of its file in the format "native", "dace", "dace1", "docc" or "text"."""
        return self._content(to).decode()

    def save(self, file: PathName, to: str = _NATIVE) -> None:
        """Writes `dumps(to)`. If that fails, the file stays as it was.

        A program in another format is replaced only if `to` is given.
        """
        with guarded():
            if to is _NATIVE:
                files.keep_program_at(_path(file), "native", 'give to="{form}" to keep its format, or to="native"')
            write_atomically(_path(file), self._content(to))

    def to_dace(self) -> Any:
        """A `dace.SDFG`, for the version of DaCe that is installed."""
        from sdfgtool.frontends.objects import to_dace

        with guarded():
            return to_dace(self._tree)

    def codegen(self, backend: str = "cpu") -> str:
        """The source code, as one file that needs no other."""
        from sdfgtool.backends.interface import compiling_backend

        with guarded():
            return compiling_backend(_word(backend, "backend")).generate(self._tree).source

    def compile(self, backend: str = "cpu", *, emulate: bool = False) -> Callable[..., Any]:
        """A function of NumPy arrays and numbers. The backend "interpret" needs no compiler and checks each access.

        GPU code also takes arrays with the CUDA array interface, such as CuPy's; with `emulate` it runs on the CPU.
        """
        from sdfgtool.runtime.executable import executable_for

        with guarded():
            return Function(executable_for(self._tree, _word(backend, "backend"), emulate))

    def build(self, folder: PathName, backend: str = "cpu", *, arch: str | None = None) -> None:
        """Fills a folder for `load_built`: a library, its C header, its source and its program."""
        from sdfgtool.runtime.folder import PROGRAM, build_folder

        with guarded():
            files.keep_program_at(_path(folder) / PROGRAM, "native", "name another folder")
            build_folder(self._tree, _path(folder), _word(backend, "backend"), arch and _word(arch, "arch"))

    def _after(self, requests: list[Request], skip_inapplicable: bool) -> Program:
        from sdfgtool.transforms.replayer import replay

        result = replay(self._tree, requests, skip_inapplicable)
        for remark in result.remarks:
            warnings.warn(remark.removeprefix("warning: "), stacklevel=stack_level())
        return wrap(result.program)

    def _content(self, form: str) -> bytes:
        if _word(form, "to") not in files.WRITERS:
            known = list(files.WRITERS)
            raise BadArgument(f"the formats are {', '.join(known)}, not {form}{suggestion(form, known)}")
        with guarded():
            return files.write(self._tree, form)

    def __str__(self) -> str:
        return self.dumps("text")

    def __repr__(self) -> str:
        count = len(self._tree.history.steps) if self._tree.history else 0
        return f"<Program {signature_text(self._tree)}{f' after {count} step' * bool(count)}{'s' * (count > 1)}>"

    def _repr_svg_(self) -> str | None:
        """Jupyter shows this."""
        from sdfgtool.frontends.notebook import picture_of

        with guarded():
            return picture_of(self._tree)

    def __eq__(self, other: object) -> bool:
        """The same elements, with the same ids and source lines. The history does not count."""
        with guarded():
            return self._tree == other._tree if isinstance(other, Program) else NotImplemented

    def __hash__(self) -> int:
        return hash((self.name, self.arguments, self._tree.last_id))

    def __setattr__(self, name: str, value: object) -> NoReturn:
        raise AttributeError(f"cannot set {name}: a Program never changes")

    def __reduce__(self) -> tuple[Callable[[str], Program], tuple[str]]:
        return loads, (self.dumps(),)


def wrap(tree: nodes.Program) -> Program:
    program = object.__new__(Program)
    object.__setattr__(program, "_tree", tree)
    return program


def _path(name: PathName) -> Path:
    if not isinstance(name, str | os.PathLike):
        raise BadArgument(f"expected a path, found {type(name).__name__}")
    if "\n" in os.fspath(name) or "\0" in os.fspath(name):
        raise BadArgument("expected a path, found text; sdfgtool.loads reads the content of a file")
    return Path(name)


def _word(value: str, parameter: str) -> str:
    if not isinstance(value, str):
        raise BadArgument(f"{parameter} must be a string, not {type(value).__name__}")
    return value


def _as_bytes(content: str | bytes) -> bytes:
    if not isinstance(content, str | bytes):
        raise BadArgument(f"expected text or bytes, found {type(content).__name__}")
    return content.encode(errors="surrogatepass") if isinstance(content, str) else content


def _content_and_name(file: object) -> tuple[bytes, str]:
    if hasattr(file, "read"):
        return _as_bytes(file.read()), str(getattr(file, "name", "<file>"))
    if isinstance(file, str | os.PathLike):
        return files.content_of(_path(file)), os.fspath(file)
    from sdfgtool.frontends.objects import content_and_name

    return content_and_name(file)
