import json

import numpy as np
import pytest

from marks import mostly_long
from sdfgtool.errors import BadArgument
from sdfgtool.inputs.generator import seeded_arguments
from sdfgtool.runtime.arguments import Signature
from support import EXAMPLES, parse, run, sample, sdfgtool
from transforming import transformed

FLAT = parse("""
    def f(P: float64[...], Q: float64[...], n: extent, m: extent):
        for i in range(n):
            for j in range(m):
                P[i * m + j] = Q[j + 2]
""")


def small(text, **given):
    """Arguments on which the interpreter, which checks every access, has run the program; and its results."""
    program = parse(text)
    arguments = seeded_arguments(Signature(program), given, {}, scale=2e-5)
    return arguments, run(program, **arguments)


def test_a_bare_pointer_gets_its_footprint():
    arguments = sample(FLAT, n=3, m=5)
    assert (arguments["P"].shape, arguments["Q"].shape) == ((15,), (7,))


def test_data_is_seeded_and_differs_between_arguments():
    first, second = sample(FLAT, n=1, m=5), sample(FLAT, n=1, m=5)
    assert (first["P"] == second["P"]).all()
    assert (first["P"] != first["Q"][:5]).all()


def test_chosen_sizes_fit_the_given_shapes():
    arguments = seeded_arguments(Signature(FLAT), {"n": 10}, {"P": (30, 20)})
    assert (arguments["n"], arguments["m"]) == (10, 60)


def test_strides_that_are_symbols_are_chosen_too():
    program = parse("""
        def f(A: array(float64[N, M], strides=[R, C]), B: array(float64[N, M], strides=[1, S])):
            A[:, :] = B
    """)
    arguments = sample(program, N=3, M=5)
    assert (arguments["R"], arguments["C"], arguments["S"]) == (1, 3, 3)
    assert arguments["A"].flags.f_contiguous and arguments["B"].flags.f_contiguous


def test_an_assumption_changes_the_strides_only_in_a_program_as_read():
    text = "def f(A: array(float64[N, M], strides=[R, C]), R: int64):\n    A[:, :] = 0"
    assert sample(transformed(parse(text), "Assume symbol=R value=1"), N=3, M=5)["R"] == 5
    assert sample(parse(text.replace("R: int64", "R: assume(int64, 1)")), N=3, M=5)["R"] == 1


def test_a_stride_that_arrays_share_suits_them_all():
    program = parse("""
        def f(A: array(float64[N, M], strides=[R, 1]), B: array(float64[N, M + 4], strides=[R, 1])):
            A[:, :] = B[:, 2:M + 2]
    """)
    assert sample(program, N=3, M=5)["R"] == 9


def test_a_transients_stride_symbols_keep_its_elements_apart():
    program = parse("""
        def f(A: float64[N, N], row: int64, column: int64):
            T: array(float64[N, N], strides=[row, column])
            T[:, :] = A[:, :]
            A[:, :] = transpose(T[:, :], axes=[1, 0])
    """)
    arguments = sample(program, N=5)
    assert (arguments["row"], arguments["column"]) == (5, 1)


def test_a_pointer_whose_subscripts_cannot_be_followed_needs_a_length():
    with pytest.raises(BadArgument, match="give --inputs, or -D P=LENGTH"):
        sample(parse("def f(P: float64[...], x: float64[4]): P[int64(x[0])] = 1"))


def test_a_margin_leaves_room_for_its_loop():
    program = parse("""
        def f(A: float64[N], halo: int64):
            for i in range(N - 2 * halo):
                A[i + halo] *= 2.0
    """)
    arguments = sample(program)
    assert arguments["halo"] == 1 and arguments["N"] > 1000


DOMAINS = """
    def f(A: float64[a1 - a0], B: float64[b1 - b0], a0: int32, a1: int32, b0: int32, b1: int32):
        for i in range(b0, b1):
            B[i - b0] = A[i - a0 - 2] + A[i - a0 + 2]
"""


def test_a_domain_is_filled_and_lies_inside_its_halo():
    given, results = small(DOMAINS)
    assert given["b1"] - given["b0"] > 100
    assert (results["B"] != given["B"]).mean() > 0.9


@pytest.mark.parametrize("defined", [{"a0": 40}, {"a1": 20}, {"b0": -7, "b1": 2}, {"a0": -5, "a1": 5}])
def test_the_other_scalars_make_room_for_those_that_are_given(defined):
    given, _ = small(DOMAINS, **defined)
    assert given["b1"] - given["b0"] >= 3 and defined.items() <= given.items()


def test_columns_levels_and_species_are_all_used():
    given, _ = small("""
        def f(Q: float64[species, levels, columns], first: int32, last: int32, top: int32, ice: int32, rain: int32):
            for k in range(top, levels + 1):
                stop = last + 1
                for c in range(first, stop):
                    Q[ice - 1, k - 1, c - 1] += Q[rain - 1, k - 2, c - 1]
                    if k < levels:
                        Q[ice - 1, k, c - 1] += 1
    """)
    assert given["top"] == 2 and given["last"] - given["first"] >= 2 and given["ice"] != given["rain"]


def test_a_size_that_is_a_product_or_a_multiple():
    given, _ = small("def f(A: float64[N], B: float64[H, P]):\n B[:, :] = copy(A[:])")
    assert given["N"] == given["H"] * given["P"] > 9
    given, _ = small("def f(A: float64[N]):\n for i in range(0, N, 7):\n  A[i + 6] = 1")
    assert given["N"] % 7 == 0 < given["N"]


def test_an_extent_that_is_a_power():
    program = parse("def f(A: float64[2**N]):\n A[:] = 1")
    assert 1000 < sample(program)["A"].size <= 1 << 25
    assert seeded_arguments(Signature(program), {}, {"A": (16,)})["N"] == 4


def test_a_sparse_matrix_has_ascending_rows_and_valid_columns():
    given, _ = small("""
        def f(starts: int32[N + 1], columns: int32[K], values: float64[K], x: float64[M], y: float64[N]):
            for i in range(N):
                for k in range(starts[i], starts[i + 1]):
                    y[i] += values[k] * x[columns[k]]
    """)
    assert (given["starts"][0], given["starts"][-1]) == (0, given["K"]) and (np.diff(given["starts"]) >= 0).all()
    assert (given["columns"].min(), given["columns"].max()) == (0, given["M"] - 1)


def test_indices_from_one_and_skip_values():
    given, _ = small("""
        def f(A: float64[N], B: float64[M], at: int32[M], near: int32[M]):
            for i in range(M):
                B[i] = A[at[i] - 1] + (A[near[i]] if near[i] != -1 else 0.0)
    """)
    assert (given["at"].min(), given["at"].max(), given["near"].min()) == (1, given["N"], -1)


def test_a_map_scatters_to_distinct_places():
    given, _ = small("def f(A: float64[N], B: float64[M], at: int32[N]):\n for i in map_range(N):\n  B[at[i]] = A[i]")
    assert len(set(given["at"])) == given["N"]


@pytest.mark.parametrize("goes_on", mostly_long(["p > 0", "p >= 0", "p != -1", "next[p] != p"]))
def test_a_linked_list_ends(goes_on):
    _, results = small(f"""
        def f(next: int32[N], steps: int32[N]):
            for i in range(N):
                steps[i] = 0
                p = next[i]
                while {goes_on}:
                    steps[i] += 1
                    p = next[p]
    """)
    assert results["steps"].max() > 1


def test_values_have_both_signs_several_magnitudes_and_lie_around_constants():
    given, _ = small("def f(A: float64[N], B: int32[N]):\n for i in range(N):\n  A[i] = (A[i] > 273.0) + (B[i] == 900)")
    A, B = given["A"], given["B"]
    assert (A < -1).any() and ((A > 0) & (A < 0.01)).any() and (B < 0).any()
    assert ((A > 270) & (A < 273)).any() and (A == 273).any() and (A > 273).any() and {899, 900, 901} <= set(B)


def test_results_stay_finite():
    given, results = small("""
        def f(S: float64[N, N], L: float64[N, N], x: float64[N], y: float64[N], d: int32[N]):
            L[:, :] = cholesky(S[:, :])
            for i in range(N):
                y[i] = log(x[i]) + sqrt(y[i] * y[i]) + 100 // d[i]
    """)
    assert np.isfinite(results["L"]).all() and np.isfinite(results["y"]).all() and (given["y"] < 0).any()


def test_the_command_writes_what_run_takes(tmp_path):
    spmv = EXAMPLES / "spmv/dace2.sdfg"
    done = sdfgtool("inputs", spmv, "-D", "N=6", "-D", "NNZ=20", "-D", "x=9", "-o", "in.npz", "--json", cwd=tmp_path)
    assert json.loads(done.stdout)["sizes"] == {"M": 9, "N": 6, "NNZ": 20}
    assert np.load(tmp_path / "in.npz")["indices"].max() == 8
    assert sdfgtool("run", spmv, "--inputs", "in.npz", "--backend", "interpret", cwd=tmp_path).returncode == 0
