"""Puts a GPU program's source file and header together."""

from __future__ import annotations

import ctypes.util
import re
import warnings
from dataclasses import replace
from importlib.util import find_spec

from sdfgtool.backends.cpu.backend import BACKEND as CPU
from sdfgtool.backends.cxx.names import identifier
from sdfgtool.backends.cxx.source import epilogue, header, math_functions, template, user_code
from sdfgtool.backends.gpu.dialects import Cuda, Dialect, Hip
from sdfgtool.backends.gpu.host import HostPrinter
from sdfgtool.backends.gpu.host_calls import refuse_host_calls
from sdfgtool.backends.gpu.lowering import GPU_PASSES, PLAIN_PASSES
from sdfgtool.backends.gpu.timers import outside_kernels_only
from sdfgtool.backends.gpu.toolchain import (
    compiler_of,
    emulation,
    host_arch,
    targets_of,
    toolchain,
    version_of,
    with_host,
)
from sdfgtool.backends.interface import (
    NO_PROBES,
    Code,
    CompilingBackend,
    Probes,
    Requirement,
    Split,
    Splitter,
    Toolchain,
    Unit,
)
from sdfgtool.backends.lowering.pipeline import lower
from sdfgtool.backends.lowering.probes import with_timers
from sdfgtool.errors import BadArgument, MissingFromMachine, Unsupported
from sdfgtool.ir.expr import COMPLEX_MATH
from sdfgtool.ir.lowered import Lowered
from sdfgtool.ir.nodes import Loop, Program
from sdfgtool.ir.tree import every

# The names that the runtime's headers, and those of the C library behind them, may have taken for macros.
_MAY_BE_MACRO = re.compile(
    r"[A-Z][A-Z0-9_]{2,}\w*|(cuda|hip)[A-Z]\w*|errno|std(in|out|err)|(s[ai]|sched|sigev)_\w+|math_\w+"
)
_DEVICE_TASKLET = "C++ in a kernel"
_SLOWEST = 1 << 30  # The cost of a unit for the vendor's compiler.
_HOST_SECTIONS = ("memory", "zeroed", "persistent", "streams", "callbacks")


class GpuBackend(CompilingBackend):
    is_for_gpu = True

    def __init__(self, dialect: Dialect) -> None:
        self.dialect = dialect

    def lower(self, program: Program, until: str | None = None) -> Lowered:
        return lower(program, GPU_PASSES, until)

    def generate(self, program: Program) -> Code:
        return self.generate_with(program, NO_PROBES)

    def generate_with(self, program: Program, probes: Probes) -> Code:
        if probes.debug or probes.sanitize:
            raise BadArgument("only CPU code has debug and sanitized builds; `run --emulate` checks GPU code")
        timed = probes.timed and outside_kernels_only(program, probes.timed)
        printer = HostPrinter(self.lower(with_timers(program, timed) if timed else program), self.dialect)
        body, name = printer.function_body(), identifier(program.name)
        variables, host = set(map(printer.names.__getitem__, printer.containers)), None
        if printer.host:
            plain = printer.plain_printer(lower(printer.host.program, PLAIN_PASSES))
            host = {
                "entry": printer.host.entry,
                "parameters": plain.parameters(types={}),
                "body": plain.function_body(),
            }
            variables.update(map(plain.names.__getitem__, plain.containers))
        if "messages" in printer.features:
            raise Unsupported(f"MPI, in {self.dialect.name.upper()} code")
        if not printer.kernels and "products" not in printer.features and every(Loop, program.body):
            warnings.warn(
                f"nothing in {program.name} is on the GPU; `optimize --backend {self.dialect.name} --explain` "
                "moves its parallel loops there, and says why others stay",
                stacklevel=1,
            )
        entry, pieces = f"sdfg_{name}", user_code(printer.program, printer.tasklet_functions)
        on_device = [each.definition.text() for each in printer.tasklet_functions if "__device__" in each.declaration]
        needs_complex = self.dialect.name == "cuda" and any(
            "complex" in text + program.global_code for text in on_device
        )
        sections = self._sections(printer, needs_complex)
        overloads = (
            [template("gpu/standard_complex.hpp.j2", functions=("conj", *COMPLEX_MATH))] if needs_complex else []
        )
        if timed:
            sections.append(template("cxx/timers.hpp.j2", entry=entry, count=len(timed), api=self.dialect.name))
        source = template(
            "gpu/source.j2",
            dialect=self.dialect,
            entry=entry,
            functions=math_functions(printer.expr.helpers),
            sections=sections,
            macros=sorted(filter(_MAY_BE_MACRO.fullmatch, variables)),
            declarations=[function.declaration for function in printer.tasklet_functions],
            host=host,
            kernels=printer.kernels,
            parameters=printer.parameters(types={}),
            passed=printer.passed_parameters(),
            arguments=[printer.names[each] for each in printer.program.arguments],
            mirrors=printer.mirrors,
            can_be_queued=printer.can_be_queued,
            body=body,
            epilogue=[*overloads, *epilogue(pieces, for_gpu=True)],
        )
        titles = tuple((piece.marker, piece.title) for piece in pieces)
        declared = header(entry, printer, for_gpu=True)
        code = Code(
            name,
            entry,
            source,
            self.dialect.suffix,
            declared,
            calls=frozenset([_DEVICE_TASKLET] if on_device else []),
            user_code=titles,
            strict_fp=program.strict_fp,
            probes=Probes(timed),
        )
        return self._joined(code, CPU.generate(printer.host.program)) if printer.host else code

    def _joined(self, own: Code, host: Code) -> Code:
        """One source has both, so that it is complete where it is printed, stored or taken for a key."""
        source = template(
            "gpu/with_host_parts.j2",
            dialect=self.dialect,
            gpu_source=own.source,
            cpu_source=host.source,
            is_strict=own.strict_fp,
            blas=("-lscipy_openblas" if host.packages else "BLAS") if "blas" in host.calls else "",
        )

        def split() -> Split:
            assert host.splitter
            found = host.splitter.split()
            units = (replace(unit, is_for_host=True) for unit in found.units)
            return Split((*units, Unit(own.source, ("-DSDFG_HOST_PARTS_LINKED",), _SLOWEST)), found.aliases)

        return replace(own, source=source, packages=host.packages, splitter=Splitter(source, split), host=host)

    def _sections(self, printer: HostPrinter, needs_complex: bool) -> list[str]:
        has_complex = needs_complex or any(dtype.is_complex for dtype in printer.expr.dtypes)
        places = [
            "cxx/arithmetic.hpp",
            *["cxx/narrow.hpp", "gpu/half.hpp"] * any(dtype.is_narrow_float for dtype in printer.expr.dtypes),
            *["gpu/complex_numbers.hpp", "cxx/complex.hpp"] * has_complex,
            *(f"cpu/{name}.hpp" for name in _HOST_SECTIONS if name in printer.features),
            *(f"gpu/{name}.hpp.j2" for name in ("calls", "memory", "launches")),
        ]
        if "reductions" in printer.features:
            places += ["cxx/operators.hpp", "gpu/reductions.hpp.j2"]
        places += ["gpu/vendor_products.hpp.j2", "gpu/products.hpp"] * ("products" in printer.features)
        return [
            template(place, dialect=self.dialect, api=self.dialect.name, has_complex=has_complex) for place in places
        ]

    def toolchain(self, code: Code, arch: str | None) -> Toolchain:
        own = toolchain(self.dialect, arch, code.strict_fp)
        if not code.host:
            return own
        try:
            host = CPU.toolchain(code.host, host_arch(self.dialect, arch))
        except (BadArgument, MissingFromMachine) as error:  # The vendor's compiler can do without.
            warnings.warn(f"the host's parts of {code.name} will run on one thread: {error}", stacklevel=1)
            return own
        return with_host(own, host, self.dialect.linking)

    def emulation(self, code: Code) -> Toolchain:
        if _DEVICE_TASKLET in code.calls:
            refuse_host_calls(code, self.dialect)
        own = emulation(code.strict_fp)
        return with_host(own, CPU.toolchain(code.host, None), ("@",)) if code.host else own

    def targets(self) -> list[str]:
        return targets_of(self.dialect, None)

    def require_device(self) -> None:
        if not self.dialect.devices():
            raise MissingFromMachine(
                f"there is no {self.dialect.vendor} GPU here; `run --emulate` runs the code on the CPU"
            )

    def requirements(self) -> list[Requirement]:
        dialect = self.dialect
        try:
            version = re.search(r"\d+\.\d+", version_of(dialect).partition("release")[2] or version_of(dialect))
            compiler = f"{compiler_of(dialect)[0]} {version[0] if version else ''}".strip()
        except MissingFromMachine:
            compiler = None
        devices = ", ".join(f"{name} ({target})" for name, target in dialect.devices())
        blas = ctypes.util.find_library(dialect.blas.lower()) or next(map(str, dialect.blas_in_wheels()), None)
        return [
            Requirement("compiler", compiler, f"{dialect.how_to_get}, or set {dialect.variable}"),
            Requirement("device", devices or None, "without one, `run --emulate` runs the code on the CPU"),
            Requirement("BLAS", blas, f"without {dialect.blas}, products use sdfgtool's own kernel"),
            Requirement(
                "CuPy", "installed" if find_spec("cupy") else None, f"the extra `{dialect.extra}` of sdfgtool has it"
            ),
        ]


CUDA, HIP = GpuBackend(Cuda()), GpuBackend(Hip())
