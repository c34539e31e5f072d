"""Products through the vendors' BLAS or without it, narrow floats, and AMD's atomics."""

import ctypes
import re
import shutil
import subprocess
import sys
from functools import partial

import ml_dtypes
import numpy as np
import pytest
from stand_in_arrays import ROCM, Device, Exported

from emulating import Emulated
from sdfgtool.backends.gpu.dialects import Cuda
from sdfgtool.backends.interface import compiling_backend
from sdfgtool.runtime.executable import Executable
from support import parse, run
from transforming import transformed

# Follows the vendors' documentation of the calls, in which matrices lie by columns.
MOCK_BLAS = """
static double element(const void* data, long long at, int type) {
  if (type == 2) return static_cast<const _Float16*>(data)[at];
  if (type == 14) return __builtin_bit_cast(float, unsigned(static_cast<const unsigned short*>(data)[at]) << 16);
  return static_cast<const double*>(data)[at];
}
template <class T>
static int product(int ta, int tb, int m, int n, int k, T alpha, const void* A, int lda, long long sa,
                   const void* B, int ldb, long long sb, T beta, T* C, int ldc, long long sc, int count, int type) {
  ta -= PLAIN, tb -= PLAIN;
  if ((ta | tb) & ~1 || lda < (ta ? k : m) || ldb < (tb ? n : k) || ldc < m) return 3;
  for (int b = 0; b < count; ++b) for (int i = 0; i < m; ++i) for (int j = 0; j < n; ++j) {
    T sum = 0, &c = C[b * sc + i + j * ldc];
    for (int p = 0; p < k; ++p)
      sum += element(A, b * sa + (ta ? p + i * lda : i + p * lda), type)
           * element(B, b * sb + (tb ? j + p * ldb : p + j * ldb), type);
    c = alpha * sum + (beta ? beta * c : 0);
  }
  return 0;
}
extern "C" {
int calls;
int OLD(Create)(void** handle) { return *handle = new int, 0; }
int OLD(Destroy)(void*) { return 0; }
int OLD(SetStream)(void*, void*) { return 0; }
int NEW(DgemmStridedBatched)(void*, int ta, int tb, int m, int n, int k, const double* alpha,
    const double* A, int lda, long long sa, const double* B, int ldb, long long sb, const double* beta,
    double* C, int ldc, long long sc, int count) {
  return ++calls, product(ta, tb, m, n, k, *alpha, A, lda, sa, B, ldb, sb, *beta, C, ldc, sc, count, 1);
}
int MIXED(void*, int ta, int tb, int m, int n, int k, const float* alpha,
    const void* A, int type, int lda, long long sa, const void* B, int same, int ldb, long long sb, const float* beta,
    float* C, int wide, int ldc, long long sc, int count, int compute, int) {
  if (type != same || wide != 0 || compute != COMPUTE) return 3;
  return ++calls, product(ta, tb, m, n, k, *alpha, A, lda, sa, B, ldb, sb, *beta, C, ldc, sc, count, type);
}
}
"""
VENDORS = {
    "cuda": "OLD(x)=cublas##x##_v2 NEW(x)=cublas##x MIXED=cublasGemmStridedBatchedEx PLAIN=0 COMPUTE=68",
    "hip": "OLD(x)=hipblas##x NEW(x)=hipblas##x MIXED=hipblasGemmStridedBatchedEx_v2 PLAIN=111 COMPUTE=2",
}
# The library works on the host's memory, so this calls it without the program around it.
CALL_GEMM = """
template <class T, class Factor> static bool call_gemm(int64_t* n, Factor* a, Factor* b, T* c) try {
  sdfg::gemm<T, Factor>({{n[0], n[5], n[9], n[13]}, {n[1], n[6], n[10], n[14]}}, n[2], n[3], n[4], 2,
                        {a, n[7], n[8]}, {b, n[11], n[12]}, 0.5, {c, n[15], n[16]});
  return true;
} catch (sdfg::Status) { return sdfg::emulator::fault[0] = 0; }
extern "C" bool float64(int64_t* n, double* a, double* b, double* c) { return call_gemm(n, a, b, c); }
extern "C" bool float16(int64_t* n, float16_t* a, float16_t* b, float* c) { return call_gemm(n, a, b, c); }
extern "C" bool bfloat16(int64_t* n, bfloat16_t* a, bfloat16_t* b, float* c) { return call_gemm(n, a, b, c); }
"""
NARROW = """
    def f(A: float16[P, Q, N, K], B: float16[Q, K, N], C: float16[P, Q, N, N], D: bfloat16[N, K], E: bfloat16[N, N],
          wide: float64[K], rounded: float16[K], small: float8_e4m3fn[K], total: float16[1], factor: float16):
        C[:, :, :, :] = einsum("pqik,qkj->pqij", A, B)
        E[:, :] = einsum("ik,jk->ij", D, D)
        for i in map_range(K):
            rounded[i] = wide[i]
            small[i] = factor * D[0, i]
        for j in reduce_range(K, into=[total]):
            total[0] += A[0, 0, 0, j]
"""
SCATTER = """
    def f(x: float64[N], at: int32[N], y: float64[N], z: float32[N]):
        T: float32[N]
        T[:] = 0
        for i in reduce_range(N, into=[y, T]):
            y[at[i]] += x[i]
            T[at[i]] += 1
        z[:] = T
"""
SAME_AS_IN_HEADER = """
#include <cublas_v2.h>
#include <type_traits>
template <class T> struct Passed { using Type = std::conditional_t<std::is_enum_v<T> && sizeof(T) == 4, int, T>; };
template <> struct Passed<cublasHandle_t> { using Type = void*; };
template <> struct Passed<cublasHandle_t*> { using Type = void**; };
template <class Ours, class... Theirs> constexpr bool matches(cublasStatus_t (*)(Theirs...)) {
  return std::is_same_v<Ours, int(typename Passed<Theirs>::Type...)>;
}
template <class... Theirs> using Function = cublasStatus_t (*)(Theirs...);
using Op = cublasOperation_t;
constexpr Function<cublasHandle_t, Op, Op, int, int, int, const void*, const void*, cudaDataType, int, long long,
    const void*, cudaDataType, int, long long, const void*, void*, cudaDataType, int, long long, int,
    cublasComputeType_t, cublasGemmAlgo_t> mixed = cublasGemmStridedBatchedEx;
using namespace sdfg::blas;
static_assert(matches<Create>(cublasCreate_v2) && matches<Destroy>(cublasDestroy_v2) && matches<MixedGemm>(mixed));
static_assert(matches<SetStream>(cublasSetStream_v2) && !matches<Gemm<float>>(cublasDgemmStridedBatched));
static_assert(matches<Gemm<float>>(cublasSgemmStridedBatched) && matches<Gemm<double>>(cublasDgemmStridedBatched));
static_assert(as_it_lies == CUBLAS_OP_N && transposed == CUBLAS_OP_T && summing_floats == CUBLAS_COMPUTE_32F);
static_assert(any_algorithm == CUBLAS_GEMM_DEFAULT && not_supported == CUBLAS_STATUS_NOT_SUPPORTED);
static_assert(float32 == CUDA_R_32F && float16 == CUDA_R_16F && bfloat16 == CUDA_R_16BF);
"""


def on_gpu(text):
    return transformed(parse(text), "GPUTransformSDFG")


@pytest.mark.parametrize("backend", ["cuda", pytest.param("hip", marks=pytest.mark.long)])
def test_products_reach_the_vendors_blas_in_its_layout(backend, tmp_path, monkeypatch):
    names, mock = [f"-D{each}" for each in VENDORS[backend].split()], tmp_path / "blas.so"
    subprocess.run(["c++", "-shared", "-fPIC", *names, "-xc++", "-", "-o", mock], input=MOCK_BLAS.encode(), check=True)
    monkeypatch.setenv("SDFGTOOL_GPU_BLAS", str(mock))
    product = on_gpu('def f(A: float16[N, N], C: float32[N, N]):\n C[:, :] = einsum("ik,kj->ij", A, A)')
    library = ctypes.CDLL(str(Emulated(product, backend, lambda source: source + CALL_GEMM).library))
    calls, chance = ctypes.c_int.in_dll(ctypes.CDLL(str(mock)), "calls"), np.random.default_rng(0)

    def matrices(dtype, *shape, may_repeat=True):
        """Padded or transposed, perhaps with the batch inside, and perhaps the same for all its members."""
        order = [*chance.permutation(3), 3] if chance.random() < 0.5 else [0, 1, 3, 2]
        memory = chance.integers(-4, 5, np.take(shape, order) + chance.integers(0, 2, 4)).astype(dtype)
        array = memory.transpose(np.argsort(order))[tuple(map(slice, shape))]
        return np.broadcast_to(array[:1, :1], shape) if may_repeat and chance.random() < 0.3 else array

    def calls_for(a, b, c):
        """None if it would have launched our own kernel."""
        expected, before, gemm = 2 * a.astype(float) @ b.astype(float) + 0.5 * c, calls.value, library[a.dtype.name]
        sizes = np.array(
            [*c.shape, a.shape[3], *(step // each.itemsize for each in (a, b, c) for step in each.strides)]
        )
        gemm.restype = ctypes.c_bool
        if not gemm(*(ctypes.c_void_p(each.ctypes.data) for each in (sizes, a, b, c))):
            return None
        np.testing.assert_array_equal(c, expected)
        return calls.value - before

    for factor, sums in [("float64", "float64"), ("float16", "float32"), ("bfloat16", "float32")] * 60:
        p, q, m, n, k = chance.integers(1, 4, 5)
        operands = (
            matrices(factor, p, q, m, k),
            matrices(factor, p, q, k, n),
            matrices(sums, p, q, m, n, may_repeat=False),
        )
        assert 1 <= calls_for(*operands) <= min(p, q)
    dense = partial(np.ones, (5, 6, 2, 2))
    assert (
        calls_for(dense(), dense(), dense())
        == calls_for(dense(), np.broadcast_to(np.eye(2), (5, 6, 2, 2)), dense())
        == 1
    )
    assert calls_for(np.ones((5, 6, 2, 4))[..., ::2], dense(), dense()) is None


def test_narrow_floats_give_the_interpreters_bits():
    program, chance = on_gpu(NARROW), np.random.default_rng(0)
    emulated, whole = Emulated(program), lambda *shape: chance.integers(-40, 40, shape) / 4
    inputs = {
        "A": whole(2, 3, 5, 70).astype("f2") * np.float16(8),
        "B": whole(3, 70, 5).astype("f2"),
        "C": np.zeros((2, 3, 5, 5), "f2"),
        "D": whole(5, 70).astype(ml_dtypes.bfloat16),
        "E": np.zeros((5, 5), ml_dtypes.bfloat16),
        "wide": np.resize(
            [1 + 2**-11 + 2**-40, -1 - 3 * 2**-11 + 2**-40, 2**-25 + 2**-70, 65519.999, 1e300, -1e-300], 70
        ),
        "rounded": np.zeros(70, "f2"),
        "small": np.zeros(70, ml_dtypes.float8_e4m3fn),
        "total": np.full(1, 4096, "f2"),
        "factor": 1.5,
    }
    found, expected = emulated(**inputs), run(parse(NARROW), **inputs)
    for name in ("C", "E", "rounded", "small", "total"):
        assert found[name].tobytes() == expected[name].tobytes(), name
    assert sum(each.count for each in emulated.launches if each.kernel == "product") == 3


def test_cublas_is_found_in_nvidias_wheels(tmp_path, monkeypatch):
    files = [tmp_path / "nvidia/cu13/lib/libcublas.so.13", tmp_path / "nvidia/cublas/lib/libcublas.so.12"]
    for file in [*files, files[0].with_name("libcublasLt.so.13")]:
        file.parent.mkdir(parents=True, exist_ok=True)
        file.touch()
    monkeypatch.setattr(sys, "path", [str(tmp_path)])
    assert Cuda().blas_in_wheels() == files


def compiled(backend, arch, text, folder, *flags, more="", steps=("GPUTransformSDFG",)):
    chosen = compiling_backend(backend)
    if not shutil.which(chosen.dialect.compiler):
        pytest.skip(f"needs {chosen.dialect.compiler}")
    code = chosen.generate(transformed(parse(text), *steps))
    (source := folder / f"f{code.suffix}").write_text(code.source + more)
    done = subprocess.run(
        [*chosen.toolchain(code, arch).command, *flags, source, "-o", folder / "out"], capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    return folder / "out"


@pytest.mark.long
@pytest.mark.filterwarnings("ignore:.*too coarse")
@pytest.mark.parametrize(
    ("backend", "arch", "flags", "instruction"),
    [("cuda", "sm_90", ["-ptx"], "cvt.rn.f16.f32"), ("hip", "gfx90a", ["--cuda-device-only", "-S"], "v_cvt_f16_f32")],
)
def test_the_vendors_compiler_takes_narrow_floats(backend, arch, flags, instruction, tmp_path):
    assert instruction in compiled(backend, arch, NARROW, tmp_path, *flags).read_text()


@pytest.mark.long
@pytest.mark.parametrize(("backend", "arch"), [("cuda", "sm_90"), ("hip", "gfx90a")])
def test_the_vendors_compiler_takes_the_hosts_copies_and_complex_atomics(backend, arch, tmp_path):
    text = """
        def f(x: complex64[N], at: int32[N], y: complex64[N], scale: float16):
            for i in reduce_range(N, into=[y]):
                y[at[i]] += scale * x[i]
            x[0] = at[0]
    """
    built = compiled(backend, arch, text, tmp_path, steps=["GPUTransformMap i"])
    source = next(tmp_path.glob("f.*")).read_text()
    assert "HostMirror<const int32_t" in source and "HostMirror<complex64_t" in source
    assert hasattr(ctypes.CDLL(str(built)), "sdfg_f_on_stream")


@pytest.mark.filterwarnings("ignore:.*too coarse")
def test_our_calls_match_the_real_cublas(tmp_path):
    if not (files := Cuda().blas_in_wheels()):
        pytest.skip("needs the wheel nvidia-cublas: make test-peers")
    built = compiled("cuda", "sm_90", NARROW, tmp_path, f"-I{files[0].parents[1]}/include", more=SAME_AS_IN_HEADER)
    wanted = set(re.findall(r'"(cublas\w+)"', built.with_name("f.cu").read_text()))
    assert len(wanted) == 6 and all(hasattr(ctypes.CDLL(str(files[0])), name) for name in wanted)


@pytest.mark.long
def test_amds_float_atomics_are_instructions_on_our_own_memory_only(tmp_path):
    assembly = compiled("hip", "gfx90a", SCATTER, tmp_path, "--cuda-device-only", "-S").read_text()
    found = set(re.findall(r"_atomic_(\w+)", assembly))
    assert found == {"add_f32", "add_f64", "cmpswap_x2"}  # T is always ours, but y may be the caller's.


@pytest.mark.long
def test_a_kernel_is_told_whose_memory_it_has():
    def leaving_out_foreign_sums(source):
        return source.replace(
            "#endif\n  atomicAdd(element, value);", "#endif\n  if (is_own_memory) atomicAdd(element, value);"
        )

    emulated = Emulated(on_gpu(SCATTER), "hip", leaving_out_foreign_sums)
    function, given = (
        Executable(emulated.program, emulated.launcher, is_for_gpu=True),
        {"x": np.ones(3), "at": np.int32([0, 2, 0]), "z": np.zeros(3, "f4")},
    )
    function(y=(y := np.zeros(3)), **given)
    assert list(y) == list(given["z"]) == [2, 0, 1]
    device = Device(emulated, "hip")
    function(y=(y := device.upload(y, partial(Exported, device=ROCM))), **given)
    assert list(device.download(y)) == list(given["z"]) == [2, 0, 1]
