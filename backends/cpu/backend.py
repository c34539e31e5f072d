"""Puts the CPU's source file and header together."""

from __future__ import annotations

from sdfgtool.analysis.runnable import blas_routines
from sdfgtool.backends.cpu.cblas import blas_declarations
from sdfgtool.backends.cpu.helpers import Helpers
from sdfgtool.backends.cpu.printer import CpuPrinter
from sdfgtool.backends.cpu.toolchain import BLAS_PACKAGE, diagnose, system_blas, toolchain
from sdfgtool.backends.cpu.units import MARK, PrintedProgram
from sdfgtool.backends.cxx.listing import Listing
from sdfgtool.backends.cxx.names import BUILT_IN, c_type, identifier
from sdfgtool.backends.cxx.source import epilogue, header, template, user_code
from sdfgtool.backends.cxx.structures import UNPACKED, Unpacking, is_packed
from sdfgtool.backends.interface import NO_PROBES, Code, CompilingBackend, Probes, Requirement, Splitter, Toolchain
from sdfgtool.backends.lowering.pipeline import CPU_PASSES, lower
from sdfgtool.backends.lowering.probes import with_places, with_timers
from sdfgtool.backends.lowering.storage import stack_bytes
from sdfgtool.backends.mpi import MPI_PACKAGE, with_mpi
from sdfgtool.ir.dtypes import DType
from sdfgtool.ir.lowered import Lowered
from sdfgtool.ir.nodes import Container, Program
from sdfgtool.ir.rows import with_row_offsets

_ANY_STACK, _FRAMES, _LIBRARY_STACK = 8 << 10, 64 << 10, 1 << 20  # What any caller has, and what calls add to arrays.
_COMPLEX = {DType.complex64, DType.complex128}


class CpuBackend(CompilingBackend):
    def lower(self, program: Program, until: str | None = None) -> Lowered:
        return lower(program, CPU_PASSES, until)

    def generate(self, program: Program) -> Code:
        return self.generate_with(program, NO_PROBES)

    def generate_with(self, program: Program, probes: Probes) -> Code:
        listing = Listing(program) if probes.debug or probes.sanitize else None
        probed = with_places(program, listing.lines) if listing else program
        probed = with_timers(probed, probes.timed) if probes.timed else probed
        printer = CpuPrinter(self.lower(with_row_offsets(probed)), MARK)
        body = printer.function_body()
        name = identifier(program.name)
        unpacking, arguments = Unpacking(program, printer) if is_packed(program) else None, printer.program.arguments
        entry = f"sdfg_{name}{UNPACKED if unpacking else ''}"
        needs_blas = "blas" in printer.features
        packages = (BLAS_PACKAGE,) if needs_blas and not system_blas() else ()
        has_messages, calls_out = "messages" in printer.features, bool(printer.features & {"messages", "callbacks"})
        transients = (each for each in printer.containers.values() if each.name not in arguments)
        if (stack := stack_bytes(transients)) > _ANY_STACK or needs_blas or calls_out:
            printer.features.update(("calls", "memory", "stacks"))
        sections = []
        if probes.timed:
            sections.append(template("cxx/timers.hpp.j2", entry=entry, count=len(probes.timed), api=""))
        companions: tuple[tuple[str, str], ...] = ()
        if listing:
            sections.append(f'#define SDFG_LISTING "{listing.name}"\n{template("cpu/places.hpp")}')
            body.append("#line 1 SDFG_LISTING")
            commands = template("cpu/gdb.py.j2", name=name, listing=listing.name, elements=sorted(listing.lines))
            companions = ((listing.name, listing.text), (f"{name}-gdb.py", commands))
        entry_points = template(
            "cpu/entry.cpp.j2",
            entry=entry,
            parameters=printer.parameters("__restrict "),
            arguments=[printer.names[each] for each in arguments],
            # In a debug build, its lines would pass for the listing's.
            members=None if listing else [_member(printer.containers[each]) for each in arguments],
            body=body,
            features=printer.features,
            stack=stack + _FRAMES + _LIBRARY_STACK * (needs_blas or calls_out),
            needs_blas=needs_blas,
        )
        pieces = user_code(printer.program, printer.tasklet_functions)
        prefix, routines = "scipy_" if packages else "", blas_routines("\n".join(piece.code for piece in pieces))
        printed = PrintedProgram(
            _helpers(printer, prefix),
            tuple(sections),
            tuple(function.declaration for function in printer.tasklet_functions),
            (unpacking.function(f"sdfg_{name}", has_messages) if unpacking else "") + entry_points,
            tuple(printer.functions),
            (blas_declarations(routines, prefix) if routines else "", *epilogue(pieces)),
        )
        source = printed.whole(probes.sanitize)
        return Code(
            name,
            entry,
            f'#line 2 "{name}.cpp"\n{source}' if listing else source,  # Not the path at which it was compiled.
            ".cpp",
            header(f"sdfg_{name}", printer, unpacking=unpacking).replace(MARK, ""),
            (*packages, *[MPI_PACKAGE] * has_messages),
            frozenset(printer.features & {"blas", "fourier", "messages"}),
            tuple((piece.marker, piece.title) for piece in pieces),
            program.strict_fp,
            probes,
            companions,
            None if listing else Splitter(source, printed.split),  # A debugger shows the program's own names.
        )

    def toolchain(self, code: Code, arch: str | None) -> Toolchain:
        may_throw = bool(code.user_code) or "fourier" in code.calls
        found = toolchain(arch, "blas" in code.calls, may_throw, code.strict_fp, code.probes)
        return with_mpi(found) if "messages" in code.calls else found

    def requirements(self) -> list[Requirement]:
        return diagnose()


def _member(argument: Container) -> tuple[str, str]:
    """Its type, and the member of `SDFG_Value` that holds it."""
    dtype = argument.dtype
    scalar = "complex" if dtype.is_complex else "real" if dtype.is_float else "integer"
    return BUILT_IN.get(dtype) or c_type(dtype), "array" if argument.shape else scalar


def _helpers(printer: CpuPrinter, blas_prefix: str) -> Helpers:
    vectors, is_complex = printer.vectors, bool(printer.expr.dtypes & _COMPLEX)
    dtypes = vectors.dtypes | _COMPLEX if is_complex else vectors.dtypes
    return Helpers(
        {*printer.features, *["complex"] * is_complex, *["narrow"] * any(each.needs_ml_dtypes for each in dtypes)},
        vectors.helpers,
        vectors.lane_functions,
        vectors.complex_functions,
        {c_type(dtype): spelling for dtype, spelling in BUILT_IN.items() if dtype in dtypes},
        vectors.vector_types,
        blas_prefix,
        printer.program.strict_fp,
    )


BACKEND = CpuBackend()
