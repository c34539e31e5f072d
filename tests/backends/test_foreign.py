"""C++ tasklets, unknown library nodes, and programs that were written for a GPU."""

import numpy as np
import pytest

from sdfgtool.backends.interface import compiling_backend
from sdfgtool.errors import RunFailed, Unsupported
from sdfgtool.runtime.executable import launcher_for
from support import parse, run, sdfgtool

CONNECTED = r"""
    def f(A: float64[N, 3], errno: float64[N], Z: complex128[N], EOF: int32):
        global_code("#define A not the array\nstatic double twice(double x) { return 2 * x; }")
        for i in map_range(N, schedule="parallel"):
            t: float32 = 1
            foreign(
                "double part[K], N = 0; for (int i = 0; i < K; ++i) N += part[i] = sdfg[i];\n"
                "t += twice(N) + max(j, 1.5, 0) + dace::math::pow(2, n) + dace::int32(sqrt(10.)); // \\",
                inputs={"sdfg": A[i, :], "j": i, "K": 3, "n": EOF + 1},
                outputs={"t": t},
            )
            errno[i] = t
            foreign("if (i % 2) return; z *= std::conj(w);", inputs={"i": i, "w": 2j}, outputs={"z": Z[i]})
"""


def test_connectors_and_generated_names_do_not_meet(compiler, monkeypatch):
    monkeypatch.setenv("CXXFLAGS", "-DSDFG_PARALLEL_WORK=0")
    A = np.arange(3000.0).reshape(-1, 3)
    found = run(parse(CONNECTED), "cpu", A=A, errno=np.zeros(1000), Z=np.ones(1000, complex), EOF=2)
    assert found["errno"].tolist() == (1 + 2 * A.sum(1) + np.maximum(np.arange(1000), 1.5) + 8 + 3).tolist()
    assert found["Z"].tolist() == [-2j, 1] * 500


def source_for(statement, header='for i in map_range(N, schedule="parallel"):'):
    program = parse(f"def f(A: float64[N], s: float64[1]):\n    t: float64 = 0\n    {header}\n        {statement}")
    return compiling_backend("cpu").generate(program).source


@pytest.mark.parametrize(
    ("outputs", "has_threads"),
    [("'x': A[i]", True), ("'x': s[0]", False), ("'x': t", False), ("'x': A[:]", False), ("'x': A[i], '': t", False)],
)
def test_threads_only_where_the_outputs_are_apart(outputs, has_threads):
    assert ("#pragma omp" in source_for(f"foreign('', outputs={{{outputs}}})")) == has_threads


def test_printed_text_arrives_in_order():
    text = r"""def f(N: int32):
    for i in map_range(N, schedule="parallel"):
        foreign('printf("%d,", (int)i);', inputs={"i": i}, effects=["outside"])
    """
    assert sdfgtool("run", "-D", "N=4", stdin=text).stdout == "0,1,2,3,"


def test_a_compile_error_names_its_tasklet(compiler):
    program = parse(r"""
        def f(A: float64[1]):
            foreign("a = 1;", outputs={"a": A[0]})
            foreign("a = 1;\na = missing;", outputs={"a": A[0]})
    """)
    with pytest.raises(RunFailed, match=r"^the C\+\+ tasklet \(id \d, test:4\) does not compile: line 2: .*missing.*$"):
        run(program, "cpu", A=np.zeros(1))


def test_refusals_name_the_node():
    unknown = parse("def f(A: float64[1]):\n    foreign('{}', outputs={'a': A[0]}, library='Stencil')")
    for backend in ("cpu", "interpret"):
        with pytest.raises(Unsupported, match=r"the library node Stencil \(id 1, test:2\)"):
            run(unknown, backend, A=np.zeros(1))
    with pytest.raises(Unsupported, match=r"the C\+\+ tasklet \(id \d, test:6\) in the interpreter"):
        launcher_for(parse(CONNECTED), "interpret")
    with pytest.raises(
        Unsupported, match=r"tasklet \(id \d, test:4\) on the CPU: it needs a GPU's cooperating threads"
    ):
        source_for("foreign('a = threadIdx.x;', outputs={'a': A[i]})")
    assert "__syncthreads" in source_for("foreign('a = 1; // No __syncthreads() here.', outputs={'a': A[i]})")


def test_gpu_schedules_and_storages_are_loops_and_memory(monkeypatch):
    monkeypatch.setenv("CXXFLAGS", "-DSDFG_PARALLEL_WORK=0")
    program = parse("""
        def f(A: array(float64[N, 32], storage="gpu_global")):
            for block in map_range(N, schedule="gpu_device"):
                tile: array(float64[32], storage="gpu_shared")
                for thread in map_range(32, schedule="gpu_block"):
                    tile[thread] = A[block, thread]
                for thread in map_range(32, schedule="gpu_block"):
                    A[block, thread] = tile[31 - thread]
    """)
    A = np.arange(3200.0).reshape(-1, 32)
    for backend in ("cpu", "interpret"):
        assert (run(program, backend, A=A)["A"] == A[:, ::-1]).all()
    assert "omp parallel" in compiling_backend("cpu").generate(program).source
