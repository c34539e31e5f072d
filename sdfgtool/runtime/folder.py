"""The folder that `build` makes: a library, its interfaces, its source, its program, and a manifest."""

from __future__ import annotations

import hashlib
import platform
import re
from contextlib import ExitStack
from dataclasses import asdict, dataclass
from pathlib import Path

import orjson

from sdfgtool.backends.cpu.toolchain import BLAS_PACKAGE, SUPPORT, plain_toolchain
from sdfgtool.backends.interface import NO_PROBES, Code, Probes, Target, Toolchain, compiling_backend
from sdfgtool.errors import BadArgument, InvalidProgram
from sdfgtool.formats import files, native
from sdfgtool.formats.document import Json
from sdfgtool.ir.nodes import Program
from sdfgtool.runtime.atomic import write_atomically
from sdfgtool.runtime.compiler import compile_library
from sdfgtool.runtime.gate_library import GATE, compiling_gate
from sdfgtool.runtime.packaging import blas_files, build_system_files, copying_meanwhile

MANIFEST, PROGRAM = "build.json", "program.sdfg"
FORMAT, VERSION = "sdfgtool-build", 1


@dataclass(frozen=True)
class Manifest:
    """`digest` covers the libraries and the program, which must belong together. `preload` is a toolchain's.

    With `targets`, `library` only chooses the first of them that fits, and `cpu_features` are those of the last.
    """

    backend: str
    library: str
    entry: str
    machine: str
    cpu_features: tuple[str, ...]
    packages: tuple[str, ...]
    digest: str
    is_for_gpu: bool = False
    preload: str = ""
    targets: tuple[Target, ...] = ()
    gate_digest: str = ""

    @property
    def libraries(self) -> list[str]:
        return [self.library, *(target.library for target in self.targets)]


def build_folder(
    program: Program,
    folder: Path,
    backend_name: str = "cpu",
    arch: str | None = None,
    probes: Probes = NO_PROBES,
    is_standalone: bool = True,
) -> list[Path]:
    """Returns the files written. Others in the folder are left alone.

    A folder that is not standalone is for `load_built`: it lacks OpenBLAS, and the files for other languages' builds.
    """
    archs = cpu_targets(arch, probes) if backend_name == "cpu" else [arch]
    has_gate = backend_name == "cpu" and not (probes.debug or probes.sanitize)
    with ExitStack() as meanwhile:  # The gate and the copy of OpenBLAS take no time of their own.
        finish_gate = meanwhile.enter_context(compiling_gate()) if has_gate else lambda: None
        backend = compiling_backend(backend_name)
        code = backend.generate_with(program, probes)
        toolchains = {each: backend.toolchain(code, each) for each in archs}
        copies = blas_files() if is_standalone and BLAS_PACKAGE in code.packages else {}
        place_copies = meanwhile.enter_context(copying_meanwhile(copies, folder / SUPPORT))
        libraries, header, targets = _libraries(program, code, toolchains)
        gate = {f"{SUPPORT}/{GATE}": found.read_bytes()} if (found := finish_gate()) else {}
        copied = place_copies()
    stored, (library, *_), toolchain = files.write(program, "native"), libraries, toolchains[archs[0]]
    manifest = Manifest(
        backend_name,
        library,
        code.entry,
        platform.machine(),
        targets[-1].cpu_features if targets else toolchain.cpu_features,
        code.packages,
        _digest(*libraries.values(), stored),
        backend.is_for_gpu,
        toolchain.preload,
        targets,
        _digest(*gate.values()) if gate else "",
    )
    texts = {f"{code.name}.h": header, code.name + code.suffix: code.source, **dict(code.companions)}
    if is_standalone:
        from sdfgtool.backends.cxx.fortran import fortran_module

        texts |= {f"{code.name}.f90": fortran_module(program, code.entry), **build_system_files(code.name)}
    contents = {
        **libraries,
        **{file: text.encode() for file, text in texts.items()},
        **gate,
        PROGRAM: stored,
        MANIFEST: orjson.dumps({"format": FORMAT, "version": VERSION, **asdict(manifest)}, option=orjson.OPT_INDENT_2),
    }
    for parent in sorted({(folder / file).parent for file in contents}):
        parent.mkdir(parents=True, exist_ok=True)
    for file, content in contents.items():
        write_atomically(folder / file, content, 0o777 if ".so" in Path(file).suffixes else 0o666)
    return [*(folder / file for file in contents), *copied]


def cpu_targets(arch: str | None, probes: Probes) -> list[str | None]:
    if not arch:
        return [None]
    names = list(dict.fromkeys(name.strip() for name in arch.split(",")))
    if not all(re.fullmatch(r"\w[\w.+-]*", name, re.ASCII) for name in names):
        raise BadArgument(f"cannot read the CPU targets {arch!r}; write them as in x86-64-v3 or x86-64-v3,x86-64-v4")
    if len(names) > 1 and (probes.debug or probes.sanitize):
        raise BadArgument(f"a debug or sanitized build is for one CPU, not for {', '.join(names)}")
    return [*names]


def _libraries(
    program: Program, code: Code, toolchains: dict[str | None, Toolchain]
) -> tuple[dict[str, bytes], str, tuple[Target, ...]]:
    """By their paths, and first the one to link to; its header; and the targets, if there are several."""
    main = f"lib{code.name}.so"
    built = {arch: compile_library(code, toolchain).read_bytes() for arch, toolchain in toolchains.items()}
    if len(built) == 1:
        return {main: next(iter(built.values()))}, code.header, ()
    from sdfgtool.backends.cpu.chooser import chooser

    richest_first = sorted(filter(None, toolchains), key=lambda arch: -len(toolchains[arch].cpu_features))
    targets = tuple(
        Target(arch, f"{SUPPORT}/lib{code.name}-{arch}.so", toolchains[arch].cpu_features) for arch in richest_first
    )
    front = chooser(program, code, targets)
    libraries = {main: compile_library(front, plain_toolchain("-ldl")).read_bytes()}
    return libraries | {target.library: built[target.arch] for target in targets}, front.header, targets


def gate_in(folder: Path, manifest: Manifest) -> Path | None:
    """Without one that this release can use, Python checks each call."""
    if not (gate := folder / SUPPORT / GATE).is_file() or not manifest.gate_digest:
        return None
    if _digest(gate.read_bytes()) != manifest.gate_digest:
        raise InvalidProgram(f"{folder}: {SUPPORT}/{GATE} has changed since the build; build it again")
    return gate


def read_folder(folder: Path) -> tuple[Manifest, Program]:
    try:
        document = Json(files.parse_json(files.decode((folder / MANIFEST).read_bytes())))
        if document["format"].value != FORMAT:
            raise InvalidProgram(f"{MANIFEST} is not sdfgtool's")
        if (version := document["version"].get(int)) > VERSION:
            raise InvalidProgram(
                f"it has format version {version}, but this sdfgtool reads up to {VERSION}; upgrade it"
            )
        texts = {key: document[key].get(str) for key in ("backend", "library", "entry", "machine", "digest")}
        manifest = Manifest(
            cpu_features=_texts(document["cpu_features"]),
            packages=_texts(document["packages"]),
            is_for_gpu=document["is_for_gpu"].get(bool, False),
            targets=tuple(
                Target(each["arch"].get(str), each["library"].get(str), _texts(each["cpu_features"]))
                for each in document["targets"]
            ),
            **texts,
            **{key: document[key].get(str, "") for key in ("preload", "gate_digest")},
        )
        *libraries, stored = ((folder / name).read_bytes() for name in (*manifest.libraries, PROGRAM))
        if _digest(*libraries, stored) != manifest.digest:
            raise InvalidProgram("its library or program has changed since the build; build it again")
        # It was valid when it was built, and to validate it again would take most of the time of loading.
        return manifest, native.read(Json(files.parse_json(files.decode(stored))))
    except (FileNotFoundError, NotADirectoryError) as error:
        raise InvalidProgram(
            f"{folder} is not a folder from `sdfgtool build`: it lacks {Path(error.filename).name}"
        ) from None
    except InvalidProgram as error:
        raise InvalidProgram(f"{folder}: {error}") from None


def _texts(entries: Json) -> tuple[str, ...]:
    return tuple(each.get(str) for each in entries)


def _digest(*contents: bytes) -> str:
    return hashlib.sha256(b"".join(contents)).hexdigest()
