"""What the runtime asks of a backend."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cache
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any

from sdfgtool.errors import BadArgument, MissingFromMachine, suggestion
from sdfgtool.ir.nodes import Program

if TYPE_CHECKING:
    from importlib.metadata import EntryPoint

    from sdfgtool.ir.lowered import Lowered

ENTRY_POINT_GROUP = "sdfgtool.backends"
_BUILT_IN = {
    "cpu": "sdfgtool.backends.cpu.backend:BACKEND",
    "cuda": "sdfgtool.backends.gpu.backend:CUDA",
    "hip": "sdfgtool.backends.gpu.backend:HIP",
    "interpret": "sdfgtool.backends.interpret.backend:BACKEND",
}
OUT_OF_MEMORY, NO_GPU = 1, 3  # What a generated function may return, besides 0, and 2 for a failed call to a GPU.
FAILED, CALLBACK_FAILED = 5, 6  # After the first, `ENTRY_failure()` says why.
INTERRUPTED = 4  # Only from `ENTRY_interruptible`, a twin that a library may have, and that SIGINT ends early.


@dataclass(frozen=True)
class Probes:
    """What code has beyond the program: timers on the elements with the `timed` ids, or the means to find a fault."""

    timed: tuple[int, ...] = ()
    debug: bool = False
    sanitize: bool = False


NO_PROBES = Probes()


@dataclass(frozen=True)
class Unit:
    """A source file that gives one object. Those with the highest `cost` are started first.

    One that `is_for_host` is C++ for the toolchain's `host`.
    """

    source: str
    flags: tuple[str, ...] = ()
    cost: int = 0
    is_for_host: bool = False


@dataclass(frozen=True)
class Split:
    """Units in the order in which they are linked. `aliases` has, for a symbol that one lacks, that which it means."""

    units: tuple[Unit, ...]
    aliases: Mapping[str, str]


@dataclass(frozen=True)
class Splitter:
    """`split()` gives units that make the same library as `source`."""

    source: str
    split: Callable[[], Split]


@dataclass(frozen=True)
class Code:
    """A source file that defines `int entry(arguments...)`, and the C header that declares it.

    `name` is safe in paths. `calls` names the libraries that the code needs, in the backend's own words, and
    `packages` the Python modules whose import loads them. `user_code` has, for each piece of the source that the user
    wrote, the file name under which the compiler reports it and what to call it in a message. `companions` has
    the names and texts of files that belong beside the library. A `splitter` counts only while it has this `source`.
    `host` is the part of a GPU's code that the CPU's backend has made. The source and its units include it.
    """

    name: str
    entry: str
    source: str
    suffix: str
    header: str
    packages: tuple[str, ...] = ()
    calls: frozenset[str] = frozenset()
    user_code: tuple[tuple[str, str], ...] = ()
    strict_fp: bool = False
    probes: Probes = NO_PROBES
    companions: tuple[tuple[str, str], ...] = ()
    splitter: Splitter | None = field(default=None, compare=False, repr=False)
    host: Code | None = field(default=None, compare=False, repr=False)


@dataclass(frozen=True)
class Toolchain:
    """`[*command, source, "-o", library, *libraries]` builds a shared library, which needs these `cpu_features`.

    `fingerprint` changes whenever the same command would give another library. `preload` is a sanitizer's runtime,
    which a process must start with to load the library. With `object_flags`, the command makes an object instead, and
    links such objects as GCC does.

    A GPU's has the CPU's for its `host`, if the code has units for that. The command then links after `linking`, whose
    last word takes the name of a file with the host's objects and flags.
    """

    command: tuple[str, ...]
    libraries: tuple[str, ...]
    fingerprint: str
    cpu_features: tuple[str, ...]
    preload: str = ""
    object_flags: tuple[str, ...] = ()
    host: Toolchain | None = None
    linking: tuple[str, ...] = ()


@dataclass(frozen=True)
class Target:
    """One of several CPUs for which a folder is built, with the path of its `library` in that folder."""

    arch: str
    library: str
    cpu_features: tuple[str, ...]


@dataclass(frozen=True)
class Requirement:
    """A line of `sdfgtool doctor`. `advice` is for when nothing was `found`."""

    what: str
    found: str | None
    advice: str


class Backend:
    def requirements(self) -> list[Requirement]:
        return []


class CompilingBackend(Backend, ABC):
    is_for_gpu = False

    @abstractmethod
    def generate(self, program: Program) -> Code: ...

    def lower(self, program: Program, until: str | None = None) -> Lowered:
        """The program after the passes that precede printing, or after the one that is named."""
        raise BadArgument("this backend shows no passes")

    def generate_with(self, program: Program, probes: Probes) -> Code:
        """The code's own `probes` lack the elements that cannot be timed. `timers.hpp.j2` has what timers export."""
        if probes != NO_PROBES:
            raise BadArgument(f"this backend has no {'timers' if probes.timed else 'debug or sanitized builds'}")
        return self.generate(program)

    @abstractmethod
    def toolchain(self, code: Code, arch: str | None) -> Toolchain:
        """For this machine, unless `arch` names another target. Raises MissingFromMachine."""

    def emulation(self, code: Code) -> Toolchain:
        """Builds the same code so that it runs on the CPU."""
        raise BadArgument("this backend has no emulator")

    def targets(self) -> list[str]:
        """Those of the devices here."""
        return []

    def require_device(self) -> None:
        """Raises MissingFromMachine if the code could not run here."""


class InterpretingBackend(Backend, ABC):
    @abstractmethod
    def prepare(self, program: Program) -> Callable[[Mapping[str, Any]], None]:
        """A function that runs the program on checked arguments."""


@cache
def _plugins() -> dict[str, EntryPoint]:
    from importlib.metadata import entry_points  # Slow, and needed only for a name that is not ours.

    return {entry.name: entry for entry in entry_points(group=ENTRY_POINT_GROUP) if entry.name not in _BUILT_IN}


def backend_names() -> list[str]:
    return [*_BUILT_IN, *sorted(_plugins())]


def backend_named(name: str) -> CompilingBackend | InterpretingBackend:
    if name not in _BUILT_IN and name not in _plugins():
        known = backend_names()
        raise BadArgument(f"unknown backend {name}; there are {', '.join(known)}{suggestion(name, known)}")
    try:
        backend = resolve_name(_BUILT_IN[name]) if name in _BUILT_IN else _plugins()[name].load()
    except (ImportError, AttributeError) as error:
        raise MissingFromMachine(f"the backend {name} cannot be loaded: {error}") from None
    if not isinstance(backend, CompilingBackend | InterpretingBackend):
        raise MissingFromMachine(f"the plug-in {name} is neither a CompilingBackend nor an InterpretingBackend")
    return backend


def compiling_backend(name: str) -> CompilingBackend:
    if not isinstance(backend := backend_named(name), CompilingBackend):
        raise BadArgument(f"the backend {name} makes no code; it serves `run` and `profile`")
    return backend
