"""The decorator, and the function that it gives."""

from __future__ import annotations

import inspect
import os
import shutil
import sys
from collections.abc import Callable, Iterable, Mapping
from functools import cache, partial, update_wrapper
from pathlib import Path
from threading import RLock
from types import FunctionType, MethodType
from typing import Any, overload

from sdfgtool.api.function import Function
from sdfgtool.api.guard import guarded
from sdfgtool.api.program import PathName, Program, load, wrap
from sdfgtool.errors import BadArgument, InvalidProgram, MissingFromMachine
from sdfgtool.extras import import_extra
from sdfgtool.frontends.jit import store
from sdfgtool.frontends.jit.captures import Describer, dace_annotations, digest_of, wrapped_attribute
from sdfgtool.frontends.jit.variant import Contract, Variant, covered
from sdfgtool.runtime.built import load_built
from sdfgtool.runtime.folder import PROGRAM

Recipe = PathName | Iterable[Mapping[str, Any]]
_BUILDING = RLock()  # DaCe's front end is not safe on several threads.
os.register_at_fork(before=_BUILDING.acquire, after_in_parent=_BUILDING.release, after_in_child=_BUILDING.release)


@overload
def jit(
    function: Callable[..., Any], /, *, backend: str | None = ..., recipe: Recipe | None = ..., strict_fp: bool = ...
) -> Jitted: ...
@overload
def jit(
    *, backend: str | None = ..., recipe: Recipe | None = ..., strict_fp: bool = ...
) -> Callable[[Callable[..., Any]], Jitted]: ...
def jit(
    function: Callable[..., Any] | None = None,
    /,
    *,
    backend: str | None = None,
    recipe: Recipe | None = None,
    strict_fp: bool = False,
) -> Any:
    """Compiles a NumPy function or a `@dace.program` at its first call. A `recipe` takes the optimizer's place.

    Without a `backend`, it runs where its arrays are: on their GPU, or else on the CPU.
    With `strict_fp`, floating-point updates keep their order, and each operation is rounded.
    """
    if function is None:
        return partial(jit, backend=backend, recipe=recipe, strict_fp=strict_fp)
    while attribute := wrapped_attribute(function):
        function = getattr(function, attribute)
    if type(function).__qualname__ == "method.<locals>.MethodWrapper":  # What `@dace.method` gives.
        function = inspect.getclosurevars(type(function).__get__).nonlocals["f"]  # type: ignore[union-attr]
    if not isinstance(function, FunctionType):
        raise BadArgument(f"jit takes a Python function or a DaCe program, not {type(function).__name__}")
    if not isinstance(backend, str | None):
        raise BadArgument(f"backend must be a string, not {type(backend).__name__}")
    with guarded():
        return Jitted(function, backend, None if recipe is None else _steps_of(recipe), bool(strict_fp))


def _steps_of(recipe: Recipe) -> list[Any]:
    """A file is read once, so that it cannot change under the builds."""
    from sdfgtool.api.recipes import decode_recipe, find_recipe

    if isinstance(recipe, str | os.PathLike):
        decode_recipe(content := find_recipe(os.fspath(recipe)), os.fspath(recipe))
        return [content, os.fspath(recipe)]
    if not isinstance(recipe, Iterable) or isinstance(recipe, Mapping):
        raise BadArgument(f"recipe must be a path, a bundled name or a list of steps, not {type(recipe).__name__}")
    return list(recipe)


class Jitted:
    """Call it as the Python function, which it keeps in `__wrapped__`."""

    __wrapped__: Any
    __qualname__: str

    def __init__(self, function: FunctionType, backend: str | None, recipe: list[Any] | None, strict_fp: bool) -> None:
        update_wrapper(self, function, updated=())
        self._backend, self._recipe, self._strict_fp = backend, recipe, strict_fp
        self._adopt()

    def _adopt(self) -> None:
        """Anew when a notebook reloads the function, which replaces its code in place."""
        function = self.__wrapped__
        self._code, self._variants = function.__code__, list[Variant]()
        self._defaults, self._keyword_defaults = function.__defaults__, function.__kwdefaults__
        self._signature, self._bind = _binder(function)

    def __call__(self, /, *args: Any, **keywords: Any) -> Any:
        function = self.__wrapped__
        is_same = function.__code__ is self._code and function.__defaults__ is self._defaults
        if not (is_same and function.__kwdefaults__ is self._keyword_defaults):
            self._adopt()
        arguments = self._bind(*args, **keywords)
        for variant in self._variants:
            if (result := variant.attempt(function, arguments)) is not NotImplemented:
                return result
        for scans in (False, True):
            variant, read = self._variant_for(arguments, scans)
            try:
                if (result := variant.call(read)) is not NotImplemented:
                    return result
            except BadArgument as error:
                raise BadArgument(f"{self._code.co_filename}:{self._code.co_firstlineno}: {error}") from None
        raise BadArgument(f"an array of indices has changed while {self.__qualname__} was being called")

    def program(self, /, *args: Any, **keywords: Any) -> Program:
        """The program that a call with these arguments runs. Its `history` is the recipe."""
        program: Program = self._variant_for(self._bind(*args, **keywords), True)[0].program()
        return program

    def original(self, /, *args: Any, **keywords: Any) -> Program:
        """The same before any step, as a `recipe` finds it."""
        with _BUILDING, guarded():
            return self._parse(self._bind(*args, **keywords))[0]

    def _variant_for(self, arguments: tuple[Any, ...], scans: bool) -> tuple[Variant, Describer]:
        if found := self._loaded(arguments, scans):
            return found
        with _BUILDING, guarded():
            if not (found := self._loaded(arguments, scans)):
                self._variants = [self._cached(arguments, scans) or self._built(arguments), *self._variants]
        if not (found := found or self._loaded(arguments, scans)):
            raise InvalidProgram(f"{self.__qualname__} reads something from outside that changes each time it is read")
        return found

    def _loaded(self, arguments: tuple[Any, ...], scans: bool) -> tuple[Variant, Describer] | None:
        for variant in self._variants:
            if read := covered(variant.contract, self.__wrapped__, arguments, scans):
                return variant, read
        return None

    def _folder(self) -> Path:
        return store.folder_for(self._code.co_name, digest_of(self._code), self._backend, self._recipe, self._strict_fp)

    def _cached(self, arguments: tuple[Any, ...], scans: bool) -> Variant | None:
        for build, contract in store.contracts_in(self._folder()):
            if covered(contract, self.__wrapped__, arguments, scans):
                store.note_use(build)
                try:
                    return Variant(contract, _function_in(build), cache(partial(load, build / PROGRAM)))
                except (InvalidProgram, MissingFromMachine):  # It is damaged, or was removed meanwhile.
                    shutil.rmtree(build, ignore_errors=True)
        return None

    def _parse(self, arguments: tuple[Any, ...]) -> tuple[Program, Contract]:
        import_extra("dace", "jit")
        from sdfgtool.frontends.numpy_meaning.parsing import parse

        tree, contract = parse(self.__wrapped__, self._signature, arguments)
        return wrap(tree), contract

    def _built(self, arguments: tuple[Any, ...]) -> Variant:
        from sdfgtool.api.recipes import decode_recipe
        from sdfgtool.backends.interface import CompilingBackend, backend_named

        program, contract = self._parse(arguments)
        read = covered(contract, self.__wrapped__, arguments, False)
        backend = backend_named(name := self._backend or (read.backend if read else "cpu"))
        if isinstance(backend, CompilingBackend):
            backend.require_device()
        if self._recipe is None:
            target = name if isinstance(backend, CompilingBackend) else "cpu"
            program = program.optimize(target, strict_fp=self._strict_fp)
        else:
            program = program.transform("StrictFloatingPoint") if self._strict_fp else program
            is_file = bool(self._recipe) and isinstance(self._recipe[0], bytes)
            program = (
                program._after(decode_recipe(*self._recipe), False) if is_file else program.transform(*self._recipe)
            )
        if not isinstance(backend, CompilingBackend):
            return Variant(contract, program.compile(name), lambda: program)
        return Variant(
            contract, _function_in(store.add(self._folder(), contract, program._tree, name)), lambda: program
        )

    def __get__(self, instance: object, owner: type | None = None) -> Any:
        return self if instance is None else MethodType(self, instance)

    def __reduce__(self) -> str:
        return self.__qualname__

    def __repr__(self) -> str:
        return f"<jit of {self.__qualname__}>"


def _function_in(build: Path) -> Function:
    with guarded():
        executable = load_built(build)
    executable.keeps_results_on_device = True
    return Function(executable)


def _binder(function: FunctionType) -> tuple[inspect.Signature, Callable[..., tuple[Any, ...]]]:
    """A function with the same parameters that returns their values. With DaCe's annotations, it takes symbols too."""
    signature = inspect.signature(function, follow_wrapped=False)
    parameters = [each.replace(default=each.empty, annotation=each.empty) for each in signature.parameters.values()]
    if "dace" in sys.modules and dace_annotations(function) and not function.__code__.co_flags & inspect.CO_VARKEYWORDS:
        parameters.append(inspect.Parameter("symbols_", inspect.Parameter.VAR_KEYWORD))
    signature = inspect.Signature(parameters)
    bind = eval(f"lambda {str(signature)[1:-1]}: ({''.join(f'{each.name}, ' for each in parameters)})")
    bind.__defaults__, bind.__kwdefaults__ = function.__defaults__, function.__kwdefaults__
    bind.__qualname__ = function.__qualname__
    return signature, bind
