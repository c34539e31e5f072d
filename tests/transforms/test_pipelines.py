"""FusePipeline and TilePipeline."""

import os
from random import Random
from textwrap import indent

import pytest

from random_nests import with_maps_reversed
from sdfgtool.errors import Refused
from sdfgtool.ir.algebra import evaluate
from sdfgtool.transforms.storage import pipeline
from support import assert_same, parse, run, sample
from transforming import assert_refused, transformed

FUSE, TILE = "FusePipeline i k strips=4", "TilePipeline t steps=2 strips=4"
HEADER = "def f(A: float64[N, M], B: float64[N, M], s: float64[1], N: int64, M: int64, S: int64):"


def sweep(var, statement, rows="1, N - 1", kind="map_range", into=""):
    return [f"for {var} in {kind}({rows}{into}):", f"    for j in {kind}(M{into}):", f"        {statement}"]


def along_row(statement):
    return ["for j in map_range(M):", f"    {statement}"]


def text(*parts, in_time=False, ahead=(), behind=()):
    lines = [line for part in parts for line in part]
    if in_time:
        lines = ["for t in range(S):", *(f"    {line}" for line in lines)]
    return "\n    ".join([HEADER, *ahead, *lines, *behind]) + "\n"


def assert_agree(before, after, rows=(3, 4, 9, 37), backend="interpret", columns=2):
    for count in rows:
        inputs = sample(before, N=count, M=columns, S=3)
        expected = run(before, backend, **inputs)
        assert_same(
            run(with_maps_reversed(after), **inputs) if backend == "interpret" else run(after, backend, **inputs),
            expected,
        )


def fused(source, step, **options):
    result = transformed(program := parse(source), step)
    assert_agree(program, result, **options)
    return result


def rows_of_transients(program, rows=10_000):
    arrays = (each for name, each in program.containers.items() if each.shape and name not in program.arguments)
    return sorted(evaluate(each.shape[0], {"N": rows, "M": 1}) for each in arrays)


LOCAL = ["T: float64[N, M]"]
COPY = sweep("i", "T[i, j] = A[i, j]", "N")
BLUR = sweep("k", "A[k, j] = T[k - 1, j] + 0.5 * T[k + 1, j]")
PERIODIC = along_row("A[0, j] = A[N - 2, j]") + along_row("A[N - 1, j] = A[1, j]")


def test_an_update_in_place_keeps_a_few_rows_of_its_copy():
    (rows,) = rows_of_transients(fused(text(LOCAL, COPY, BLUR), FUSE, rows=(0, 1, 2, 3, 9, 37)))
    assert rows < 50


def test_small_grids_keep_the_plain_sweeps():
    result = fused(text(LOCAL, COPY, PERIODIC, BLUR), f"{FUSE} least_points=20", rows=(9, 10, 37))
    (either,) = result.body.children
    assert [body.locals for body in either.bodies] == [("T_rows",), ("T",)]


def test_time_steps_overlap_across_periodic_boundaries_and_scalars():
    source = text(
        LOCAL, ["x = 0.5 * t"], COPY, BLUR, PERIODIC, sweep("m", "B[m, j] = B[m, j] + x * A[m, j]"), in_time=True
    )
    assert max(rows_of_transients(fused(source, TILE))) < 100


@pytest.mark.long
@pytest.mark.parametrize("seed", range(4))
def test_strips_and_seams_run_on_threads(seed):
    fused(random_pipeline(Random(seed)), TILE, rows=(700,), backend="cpu", columns=300)


def test_subscripts_may_wrap_around():
    source = text(LOCAL, COPY, sweep("k", "A[k, j] = T[(k + 3) % N, j] - T[max(k - 1, 0), j]", "N"), in_time=True)
    assert max(rows_of_transients(fused(source, TILE, rows=(1, 2, 5, 9, 61)))) < 150


def test_a_sum_for_a_test_of_convergence_joins_the_pipeline():
    total = sweep("k", "x = x + A[k, j]", "N", "reduce_range", ", into=[x]")
    fused(text(LOCAL, COPY, sweep("m", "A[m, j] = T[m + 1, j]"), ["x = 0.0"], total, ["s[0] = x"]), FUSE)


@pytest.mark.parametrize(
    ("source", "is_folded"),
    [
        (text(COPY, BLUR, ahead=LOCAL, behind=sweep("m", "B[m, j] = T[m, j]")), False),
        (text(COPY, BLUR, in_time=True, ahead=LOCAL + sweep("m", "T[m, j] = 0", "N")), True),
        (
            text(
                sweep("i", "T[i, j] = T[i, j] + A[i, j]"),
                BLUR,
                in_time=True,
                ahead=LOCAL + sweep("m", "T[m, j] = 0", "N"),
            ),
            False,
        ),
    ],
)
def test_a_transient_is_folded_only_if_no_value_enters_or_leaves(source, is_folded):
    assert (min(rows_of_transients(fused(source, FUSE, rows=(37,)))) < 100) == is_folded


def test_rows_may_be_the_second_dimension_and_start_at_one():
    source = """
    def f(A: array(float64[M, N], strides=[1, M]), N: int64, M: int64, S: int64):
        T: array(float64[M, N], strides=[1, M])
        for i in map_range(1, N + 1):
            for j in map_range(M):
                T[j, i - 1] = A[j, i - 1]
        for k in map_range(2, N):
            for j in map_range(M):
                A[j, k - 1] = T[j, k - 2] - T[j, k]
    """
    assert evaluate(fused(source, FUSE).containers["T_rows"].shape[1], {"N": 10_000}) < 50


def test_a_buffer_keeps_the_order_of_the_other_dimensions():
    stages = sweep("i", "T[1, i, j] = A[i, j]", "N"), sweep("k", "A[k, j] = T[1, k + 1, j]")
    strides = fused(text(["T: float64[2, N, M]"], *stages), FUSE, rows=(9,)).containers["T_rows"].strides
    assert [evaluate(each, {"M": 5}) for each in strides] == [5, 10, 1]


def test_flat_arrays_are_folded_too():
    stages = sweep("i", "T[i * M + j] = A[i, j]", "N"), sweep("k", "A[k, j] = T[(k - 1) * M + j] - T[k * M + M + j]")
    assert max(rows_of_transients(fused(text(["T: float64[N * M]"], *stages), FUSE))) < 50


@pytest.mark.parametrize(
    ("between", "because"),
    [
        (sweep("m", "T[m, j] = T[m - 1, j]", kind="range"), "rows that depend on each other"),
        (sweep("m", "B[m, j] = T[N - 1 - m, j]"), "does not keep to the rows of T"),
        (sweep("m", "B[m, j] = T[m, j]", "N // 2"), "not about as long"),
        (along_row("T[N // 2, j] = T[0, j]"), "neither to their ends"),
        (["x = T[N // 2, 0]", "T[0, 0] = x"], "shares x"),
        (["x = T[0, 0]", *sweep("m", "B[m, j] = x")], "shares the scalar x"),
        (["if s[0] > 0:", "    return"], "has a return"),
    ],
)
def test_what_does_not_fit_is_refused(between, because):
    assert_refused(text(LOCAL, COPY, between, BLUR), FUSE, because=because)


def test_a_loop_stays_behind_a_sweep_that_reads_an_earlier_value_of_its_variable():
    stages = sweep("i", "T[i, j] = m", "N"), ["for m in range(1):", "    s[m] = 2.0"], BLUR
    assert_refused(text(LOCAL, ["m = 1"], *stages), FUSE, because="shares the scalar m")


def test_the_rows_need_no_value_if_there_is_no_time_step():
    program = parse(text(sweep("i", "A[i, j] = 1", "n"), in_time=True, ahead=["if S > 0:", "    n = N"]))
    inputs = sample(program, N=5, M=2, S=0)
    assert_same(run(transformed(program, TILE), **inputs), inputs)


def test_steps_that_differ_in_their_rows_are_refused():
    assert_refused(text(sweep("i", "A[i, j] = 1", "t, N"), in_time=True), TILE, because="not known ahead")
    flat = "for t in range(S):\n for i in map_range(N):\n  for j in map_range(t):\n   A[i * t + j] += t"
    assert_refused(
        f"def f(A: float64[N * S], N: int64, S: int64):\n{indent(flat, ' ')}", TILE, because="not known ahead"
    )
    damped = sweep("i", "A[i, j] = x * A[i, j]")
    assert_refused(text(["x = 2 * x"], damped, in_time=True, ahead=["x = 1.0"]), TILE, because="shares the scalar x")


def test_a_scalar_that_the_boundary_hands_to_the_next_step_is_refused():
    source = text(["y = x"], sweep("i", "A[i, j] = y * A[i, j]"), ["x = A[0, 0]"], in_time=True, ahead=["x = 1.0"])
    assert_refused(source, TILE, because="x is used at the start of each step")


def test_conditions_may_keep_the_stages_inside_a_shorter_array():
    rows = "if 12 <= {0} and {0} < N - 12: "
    stages = (
        sweep("i", rows.format("i") + "T[i - 12, j] = A[i, j]"),
        sweep("k", rows.format("k") + "B[k, j] = T[k - 12, j]"),
    )
    fused(text(["T: float64[N - 24, M]"], *stages), FUSE, rows=(25, 61))


def test_a_buffer_stays_small_when_a_shift_takes_all_rows_outside_the_array():
    rows = "if 0 <= {0} + S and {0} + S < N: "
    stages = (
        sweep("i", rows.format("i") + "T[i + S, j] = A[i, j]"),
        sweep("k", rows.format("k") + "B[k, j] = T[k + S, j]"),
    )
    result = transformed(program := parse(text(LOCAL, *stages)), FUSE)
    assert evaluate(result.containers["T_rows"].shape[0], {"N": 21, "S": -(10**12)}) < 50
    for shift in (-30, -12, 5):
        inputs = sample(program, N=21, M=1, S=0) | {"S": shift}
        assert_same(run(result, **inputs), run(program, **inputs))


def random_pipeline(random):
    def row(var):
        return f"{var} + {random.randint(-2, 2)}"

    def wrapped(var):
        ahead, back = random.randint(1, 3), random.randint(1, 3)
        forms = (
            f"({var} + {ahead}) % N",
            f"({var} + N - {back}) % N",
            f"({var} - {back}) % N",
            f"min({var} + {ahead}, N - 1)",
            f"max({var} - {back}, 0)",
            f"0 if {var} == N - 1 else {var} + 1",
            f"{var} - 1 if {var} > 0 else N - 1",
            f"{var} - 1 if {var} >= 1 else 1 - {var}",
        )
        return random.choice(forms)

    def end():
        return random.choice(("{}", "N - 1 - {}")).format(random.randint(0, 2))

    def stage(var):
        target, *sources = random.sample("ABTU", 3)
        if var == "k" and target in "TU":  # The last stage must show what the others have done.
            target, sources = "A", ["T", "U"]
        if random.random() < 0.4:
            value = f"0.5 * {sources[0]}[{wrapped(var)}, j] - 0.5 * {sources[1]}[{wrapped(var)}, j]"
            return sweep(var, f"{target}[{var}, j] = {value}", "N")
        place = f"{target}[{row(var)}, j]"
        value = f"0.3 * {place} + 0.3 * {sources[0]}[{row(var)}, j] - 0.4 * {sources[1]}[{row(var)}, M - 1 - j]"
        return sweep(var, f"{place} = {value}", f"{random.randint(2, 3)}, N - {random.randint(2, 3)}")

    def boundary():
        target, source = random.choices("ABTU", k=2)
        if random.random() < 0.3:
            return ["for m in map_range(N):", f"    {target}[m, 0] = -{source}[m, M - 1]"]
        if random.random() < 0.4:
            spot = random.choice(("N // 2", "N // 4", "(N - 2) * S // 3", "S - 3"))
            return along_row(f"{target}[{spot}, j] = t - {source}[{spot} + {random.randint(0, 1)}, j]")
        return along_row(f"{target}[{end()}, j] = 0.9 * {source}[{end()}, j]")

    middle = [stage("m") if random.random() < 0.5 else boundary() for _ in range(random.randint(0, 3))]
    start = [*LOCAL, "U: float64[N, M]", *COPY, *sweep("m", "U[m, j] = B[m, j]", "N")]
    return text(start, *middle, stage("k"), in_time=True)


def check_random_pipelines(count):
    applied = 0
    for seed in range(count):
        random = Random(seed)
        step = (
            f"{random.choice(('FusePipeline i k', 'TilePipeline t steps=2'))} strips={random.choice((1, 2, 3, 4, 4))}"
        )
        try:
            fused(
                random_pipeline(random),
                step,
                rows=(random.randint(3, 14), random.randint(20, 70)),
                columns=1 + seed % 2,
            )
        except Refused:
            continue
        applied += 1
    assert applied > count / 2


def test_random_pipelines():
    check_random_pipelines(int(os.environ.get("PIPELINES", "6")))


def test_random_pipelines_notice_a_missing_margin(monkeypatch):
    distances = pipeline._distances
    monkeypatch.setattr(pipeline, "_distances", lambda *spans: (found := distances(*spans)) and (0, found[1]))
    with pytest.raises((AssertionError, Warning)):
        check_random_pipelines(6)
