"""All that CUDA and HIP do not have in common: words, compilers and how devices show."""

from __future__ import annotations

import re
import shutil
import subprocess
from abc import ABC, abstractmethod
from importlib.util import find_spec
from pathlib import Path


class Dialect(ABC):
    """`name` starts the names of the runtime's functions. `variable` names another compiler than `compiler`.

    With the flags `device_only`, the compiler stops once it has checked the device code. With `assembly_only`,
    it compiles that alone, and tells what each kernel needs. `linking` is as a toolchain's.
    """

    name: str
    vendor: str
    suffix: str
    include: str
    compiler: str
    variable: str
    usual_arch: str
    arch_pattern: str
    blas: str
    blas_libraries: tuple[str, ...]
    has_unsafe_float_atomics = False
    fits_usual_block = False  # Whatever registers a kernel takes.
    how_to_get: str
    extra: str
    device_only: tuple[str, ...]
    assembly_only: tuple[str, ...]
    linking: tuple[str, ...]
    warp_size: int

    @abstractmethod
    def devices(self) -> list[tuple[str, str]]:
        """The name and the target of each GPU. No driver is loaded, since it would not survive a fork."""

    @abstractmethod
    def command(self, compiler: list[str], targets: list[str], is_strict: bool) -> list[str]: ...

    def blas_in_wheels(self) -> list[Path]:
        """Where pip has put the vendor's BLAS, and the loader does not look."""
        return []


class Cuda(Dialect):
    name, vendor, suffix, include = "cuda", "NVIDIA", ".cu", "cuda_runtime.h"
    compiler, variable, usual_arch, arch_pattern = "nvcc", "NVCC", "sm_80", r"sm_\d{2,3}[af]?"
    blas, blas_libraries = "cuBLAS", ("libcublas.so.13", "libcublas.so.12", "libcublas.so")
    how_to_get, extra = "install the CUDA toolkit", "cuda"
    device_only, assembly_only, warp_size = ("-ptx",), ("-fatbin", "-Xptxas=-v"), 32
    fits_usual_block = True  # A bound would only make ptxas spill, for the sake of one more block.
    linking = ("-nodlink", "-Xcompiler=@")

    def devices(self) -> list[tuple[str, str]]:
        if not shutil.which("nvidia-smi"):
            return []
        query = ["nvidia-smi", "--query-gpu=name,compute_cap", "--format=csv,noheader"]
        listed = subprocess.run(query, capture_output=True, text=True, errors="replace").stdout
        return [(name, f"sm_{major}{minor}") for name, major, minor in re.findall(r"(?m)^(.*), (\d+)\.(\d)$", listed)]

    def command(self, compiler: list[str], targets: list[str], is_strict: bool) -> list[str]:
        """With PTX for each target too, which the driver can compile for a later GPU."""
        codes = [f"-gencode=arch={ptx},code=[{target},{ptx}]" for target in targets for ptx in [f"compute{target[2:]}"]]
        host = f"-Xcompiler=-fPIC,-fwrapv,-ffp-contract={'off' if is_strict else 'fast'}"
        fusing = f"-fmad={str(not is_strict).lower()}"
        # To nvcc, a call of a host function in device code is a warning, and it drops the code around the call.
        quiet = ["-w", "-Werror=cross-execution-space-call"]
        return [*compiler, "-std=c++17", "-O3", "-shared", *quiet, "--expt-relaxed-constexpr", host, fusing, *codes]

    def blas_in_wheels(self) -> list[Path]:
        """In `nvidia/cu13` or `nvidia/cublas`, the latest first."""
        folders = spec.submodule_search_locations if (spec := find_spec("nvidia")) else None
        files = (file for folder in folders or () for file in Path(folder).glob("*/lib/libcublas.so.*"))
        return sorted(files, key=lambda file: file.name, reverse=True)


class Hip(Dialect):
    name, vendor, suffix, include = "hip", "AMD", ".hip", "hip/hip_runtime.h"
    compiler, variable, usual_arch, arch_pattern = "hipcc", "HIPCC", "gfx90a", r"gfx[0-9a-f]{3,4}(:\w+[+-])*"
    blas, blas_libraries = "hipBLAS", ("libhipblas.so", "libhipblas.so.3", "libhipblas.so.2")
    how_to_get, extra = "install ROCm, or the package hipcc", "rocm"
    device_only, assembly_only, warp_size = ("--cuda-device-only", "-fsyntax-only"), ("--cuda-device-only", "-S"), 64
    has_unsafe_float_atomics, linking = True, ("@",)
    topology = Path("/sys/class/kfd/kfd/topology/nodes")

    def devices(self) -> list[tuple[str, str]]:
        found: list[tuple[str, str]] = []
        for node in sorted(self.topology.glob("*/properties")):
            try:
                properties = node.read_text(errors="replace")
            except OSError:  # Slurm and containers deny a job the GPUs that are not its own.
                continue
            if version := int((re.findall(r"gfx_target_version (\d+)", properties) or [0])[0]):
                found.append(
                    (f"AMD GPU {len(found)}", f"gfx{version // 10000}{version // 100 % 100:x}{version % 100:x}")
                )
        return found

    def command(self, compiler: list[str], targets: list[str], is_strict: bool) -> list[str]:
        """Without HIP_PLATFORM, hipcc would call nvcc where it finds that."""
        flags = [
            "-std=c++17",
            "-O3",
            "-shared",
            "-fPIC",
            "-fwrapv",
            "-w",
            f"-ffp-contract={'off' if is_strict else 'fast'}",
        ]
        return ["env", "HIP_PLATFORM=amd", *compiler, *flags, *(f"--offload-arch={target}" for target in targets)]
