import json
from xml.etree import ElementTree

import numpy as np
import pytest

from sdfgtool.errors import BadArgument
from sdfgtool.ir.tree import walk
from sdfgtool.model.machine import Level, Machine
from sdfgtool.profiling import text
from sdfgtool.profiling.measurement import Subject, measure
from sdfgtool.profiling.plot import _place_marks, svg
from sdfgtool.profiling.rates import Rates
from sdfgtool.profiling.report import add_rates, element_times, profile_program, report_of
from sdfgtool.profiling.selection import select
from sdfgtool.profiling.trace import chrome_trace
from sdfgtool.runtime.arguments import Signature
from sdfgtool.runtime.executable import launcher_for
from support import assert_same, parse, run, sample

STEPS = parse("""
    def steps(A: float64[N, N], B: float64[N, N], total: float64[1]):
        for t in range(3):  # @1
            for i in map_range(N, schedule="parallel"):  # @2
                for j in range(N):  # @3
                    B[i, j] = 2 * A[i, j] + 1  # @4
            A[:, :] = B * 0.5  # @5
        total[0] = reduce("add", A, axes=[0, 1], initial=0.0)  # @6
""")
MACHINE = Machine("a <machine>", 2, 100.0, (Level("L1", 1024, 400.0), Level("memory", None, 10.0)))


def subject_of(program, elements, **sizes):
    return Subject(Signature(program), launcher_for(program, "cpu"), sample(program, **sizes)).instrumented(elements)


@pytest.fixture(scope="module")
def measured():
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("OMP_NUM_THREADS", "4")
        subject = subject_of(STEPS, (1, 2, 3, 5, 6), N=100)
        (timing,) = measure([subject], repeat=6, traces=True)
    report = report_of(subject, timing)
    add_rates(report, subject, MACHINE)
    return report, timing


@pytest.mark.parametrize(
    ("wanted", "depth", "ids"),
    [("nests", 1, (1, 6)), ("nests", 2, (1, 2, 5, 6)), ("loops", 1, (1, 2, 3)), ("@6, j,2", 1, (2, 3, 6))],
)
def test_elements_are_chosen_by_word_id_or_variable(wanted, depth, ids):
    assert select(STEPS, wanted, depth) == ids


@pytest.mark.parametrize(("wanted", "message"), [("99", "no element with the id 99"), ("nest", "did you mean nests")])
def test_an_unknown_element_is_refused(wanted, message):
    with pytest.raises(BadArgument, match=message):
        select(STEPS, wanted)


def test_timers_count_every_run_on_every_thread(measured):
    report, timing = measured
    elements = {each["id"]: each for each in report["elements"]}
    assert {element: each["runs"] for element, each in elements.items()} == {1: 1, 2: 3, 3: 300, 5: 3, 6: 1}
    assert {element: each["parent"] for element, each in elements.items()} == {1: None, 2: 1, 3: 2, 5: 1, 6: None}
    for _, records in timing.with_timers:
        assert sum(each.runs for each in records if each.element == 3) == 300
    times = element_times(report)
    assert 0 < times[3] <= times[2] <= times[2] + times[5] <= times[1]
    assert times[1] + times[6] + report["untimed_ms"] == pytest.approx(report["instrumented_ms"])


def test_rates_follow_from_the_counts(measured):
    nest = measured[0]["elements"][1]
    assert (nest["flops"], nest["bytes_moved"]) == (3 * 2 * 100**2, 3 * 16 * 100**2)
    assert nest["gflops"] == pytest.approx(nest["flops"] / nest["ms"] / 1e6)
    assert nest["of_roof"] == pytest.approx(nest["gbytes_per_s"] / {"memory": 10, "L1": 400}[nest["roof"]])


def test_the_trace_nests_each_run_in_the_one_around_it(measured):
    report, timing = measured
    events = [each for each in json.loads(chrome_trace(["steps"], [report], [timing]))["traceEvents"] if "ts" in each]
    outer, inner = ([each for each in events if each["args"].get("id") == element] for element in (2, 3))
    assert (len(outer), len(inner)) == (3, 300)
    assert all(any(o["ts"] <= i["ts"] and i["ts"] + i["dur"] <= o["ts"] + o["dur"] for o in outer) for i in inner)


def test_names_stay_text_in_the_plot_and_fit_the_table(measured):
    report = json.loads(json.dumps(measured[0]))
    report["elements"][0]["title"] = "<script>\x1b[2J & " + "long" * 40
    picture = ElementTree.fromstring(svg(["</svg>\0"], [report]))
    texts = [each.text for each in picture.iter("{http://www.w3.org/2000/svg}text")]
    assert {"Roofline of a <machine>, 2 threads", "memory 10.0 GB/s", "</svg>?", "@2"} <= set(texts)
    lines = [text.click.unstyle(line) for line in text.elements(report, 80)]
    assert max(map(len, lines)) <= 80
    assert "<script>?[2J & long" in lines[2]


def test_timers_on_all_elements_change_no_result_and_stop_at_jumps():
    program = parse("""
        def search(A: float64[N], found: int64[2]):
            for i in range(N):  # @1
                if A[i] < 0:  # @2
                    continue  # @3
                for j in range(N):  # @4
                    if j == 2:  # @5
                        break  # @6
                    found[1] += 1  # @7
                if A[i] > 5:  # @8
                    found[0] = i  # @9
                    return  # @10
            found[0] = -1  # @11
    """)
    inputs = {"A": np.array([1.0, -1, 2, 9, 3]), "found": np.zeros(2, int), "N": 5}
    plain = Subject(Signature(program), launcher_for(program, "interpret"), inputs)
    subject = plain.instrumented(tuple(node.id for node in walk(program.body)))
    (timing,) = measure([subject], repeat=1)
    runs = {each["id"]: each["runs"] for each in report_of(subject, timing)["elements"]}
    assert [runs[element] for element in range(1, 12)] == [1, 4, 1, 3, 9, 3, 6, 3, 1, 1, 0]
    expected = run(program, **inputs)
    subject.with_timers(inputs)()
    assert_same(inputs, expected)


def test_the_function_for_other_tools_makes_its_own_data():
    report = profile_program(STEPS, {"N": 100}, repeat=2, instrument="1,2,3,5,6", with_rates=False)
    assert report["sizes"] == {"N": 100}
    assert list(element_times(json.loads(json.dumps(report)))) == [1, 2, 3, 5, 6]


def moved(source, element, **sizes):
    rates = Rates(parse(source), sizes, None).of(element, 1.0)
    return rates["bytes_moved"], rates["counts_are_exact"]


def test_each_run_of_an_inner_loop_moves_only_its_own_rows():
    source = """
        def rows(A: float64[N, N], B: float64[N, N]):
            for i in range(N):  # @1
                for j in range(1, i):  # @2
                    B[i, j] += A[i, j - 1] + A[i, j] + A[i, j + 1]  # @3
    """
    assert moved(source, 2, N=20) == (8 * sum((i + 1) + 2 * (i - 1) for i in range(2, 20)), True)


@pytest.mark.parametrize(("term", "elements"), [("source[t]", 7 * (4 * 50 + 1)), ("rows[t, i]", 4 * 50 + 7 * 50)])
def test_a_time_loop_moves_what_its_sweeps_do_even_with_a_source_term(term, elements):
    source = f"""
        def wave(A: float64[N], B: float64[N], source: float64[T], rows: float64[T, N]):
            for t in range(T):  # @1
                for i in range(N):
                    B[i] = A[i] + {term}
                A[:] = B * 0.5
    """
    assert moved(source, 1, N=50, T=7) == (8 * elements, True)


def test_ids_in_the_plot_keep_clear_of_sloping_labels():
    roof = {"label": (100, 200, -45.0), "text": "memory 10.0 GB/s", "anchor": "start"}
    point = {"x": 125, "y": 150, "radius": 3, "mark": "@12"}
    _place_marks([point], [roof])
    assert point["spot"][0] < point["x"]
