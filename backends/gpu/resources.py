"""What the vendor's compiler says that each kernel needs of a multiprocessor."""

from __future__ import annotations

import re
import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from sdfgtool.backends.gpu.dialects import Dialect
from sdfgtool.backends.gpu.kernel import USUAL_THREADS
from sdfgtool.backends.gpu.toolchain import compiler_of
from sdfgtool.backends.interface import Code
from sdfgtool.errors import RunFailed

# By compute capability: the warps and blocks that a multiprocessor holds, and its KiB of shared memory.
_NVIDIA_LIMITS = {
    70: (64, 32, 96),
    75: (32, 16, 64),
    80: (64, 32, 164),
    86: (48, 16, 100),
    89: (48, 24, 100),
    90: (64, 32, 228),
    120: (48, 24, 100),
}
_NVIDIA_REGISTERS, _REGISTER_GRANULE, _RESERVED_SHARED_BYTES = 65536, 8, 1024


class Resources(NamedTuple):
    """For one thread, but for `shared_bytes`. `stack_bytes` includes the spills, and arrays that are not in registers.

    `occupancy` is the share of a multiprocessor's warps that can be resident.
    """

    registers: int
    spilled_bytes: int
    stack_bytes: int
    shared_bytes: int
    occupancy: float


def resources_of(code: Code, dialect: Dialect, arch: str) -> dict[str, Resources]:
    """By the names of the kernels. A template counts with its most demanding instance."""
    with tempfile.TemporaryDirectory() as folder:
        (source := Path(folder, code.name + code.suffix)).write_text(code.source, encoding="utf-8")
        flags = (flag for flag in dialect.command(compiler_of(dialect), [arch], code.strict_fp) if flag != "-shared")
        command = [*flags, *dialect.assembly_only, "-o", "kernels", source.name]
        done = subprocess.run(command, cwd=folder, capture_output=True, text=True, errors="replace")
        if done.returncode:
            raise RunFailed(f"{dialect.compiler} failed: {done.stderr.strip()[-2000:]}")
        assembly = Path(folder, "kernels").read_text(errors="replace")
    is_cuda = dialect.name == "cuda"
    found = _from_ptxas(done.stderr, code.source, arch) if is_cuda else _from_amd_assembly(assembly, arch)
    return {_plain(name).removesuffix("_kernel"): each for name, each in sorted(found, key=lambda pair: pair[1])}


def _plain(mangled: str) -> str:
    """The last of the identifiers, which each follow their length."""
    name, rest = mangled, mangled
    while (length := re.match(r"(?:_Z)?[NL]*(\d+)", rest)) and (end := length.end() + int(length[1])):
        name, rest = rest[length.end() : end], rest[end:]
    return name


def _number(pattern: str, text: str) -> int:
    return int(found[1]) if (found := re.search(pattern, text)) else 0


def _from_ptxas(report: str, source: str, arch: str) -> Iterator[tuple[str, Resources]]:
    capability = _number(r"(\d+)", arch)
    warps, blocks, shared_kib = _NVIDIA_LIMITS[max(each for each in _NVIDIA_LIMITS if each <= max(capability, 70))]
    for text in report.split("Compiling entry function '")[1:]:
        registers, shared = _number(r"Used (\d+) registers", text), _number(r"(\d+) bytes smem", text)
        name = text.partition("'")[0]
        in_block = -(-(_number(rf"__launch_bounds__\((\d+)\) {_plain(name)}\(", source) or USUAL_THREADS) // 32)
        by_registers = _NVIDIA_REGISTERS // (32 * -(-registers // _REGISTER_GRANULE) * _REGISTER_GRANULE) // in_block
        resident = min(blocks, warps // in_block, by_registers, (shared_kib << 10) // (shared + _RESERVED_SHARED_BYTES))
        spilled, stack = _number(r"(\d+) bytes spill stores", text), _number(r"(\d+) bytes stack frame", text)
        yield name, Resources(registers, spilled, stack, shared, resident * in_block / warps)


def _from_amd_assembly(assembly: str, arch: str) -> Iterator[tuple[str, Resources]]:
    most_waves = 8 if re.match(r"gfx9(0a|[45])", arch) else 10 if arch.startswith("gfx9") else 16
    waves = dict(re.findall(r"(?s)\.amdhsa_kernel (\w+).*?; Occupancy: (\d+)", assembly))
    for text in assembly.split(".group_segment_fixed_size:")[1:]:
        (name,) = re.findall(r"\.symbol: +(\w+)\.kd", text)
        registers, spilled = _number(r"\.vgpr_count: +(\d+)", text), 4 * _number(r"\.vgpr_spill_count: +(\d+)", text)
        stack, shared = _number(r"\.private_segment_fixed_size: +(\d+)", text), _number(r"(\d+)", text)
        yield name, Resources(registers, spilled, stack, shared, int(waves[name]) / most_waves)
