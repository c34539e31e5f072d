import json
import statistics

import pytest
from click.testing import CliRunner

from sdfgtool.cli.profile import profile
from support import EXAMPLES, sdfgtool


def test_the_report_sums_up_its_samples():
    options = ["--repeat", 5, "-D", "A=4x6", "-D", "M=7", "--json"]
    report = json.loads(sdfgtool("profile", EXAMPLES / "gemm_loops" / "dace2.sdfg", *options).stdout)
    samples = report["samples_ms"]
    assert report["sizes"] == {"N": 4, "K": 6, "M": 7}
    assert len(samples) == report["repeat"] == 5
    assert (report["min_ms"], report["max_ms"]) == (min(samples), max(samples))
    assert report["median_ms"] == pytest.approx(statistics.median(samples))


def test_it_says_which_sizes_it_chose():
    done = sdfgtool("profile", EXAMPLES / "gemm_loops" / "docc.json", "-D", "A=30x20", "-D", "C=400", "--repeat", 1)
    assert done.stderr == "using seeded data, with -D _s0=20 -D _s1=20 -D _s2=20\n"
    assert "median" in done.stdout


def test_index_arrays_are_seeded_too():
    done = sdfgtool(
        "profile", EXAMPLES / "spmv" / "docc.json", "-D", "_s3=9", "-D", "values=30", "-D", "x=5", "--repeat", 1
    )
    assert done.returncode == 0 and "median" in done.stdout


SCALE = "def scale(A: float64[N], x: float64): A[:] = x * A"


@pytest.fixture
def one_thread(monkeypatch):
    """Beside other tests, the time of several threads is unclear whatever the limit."""
    monkeypatch.setenv("OMP_NUM_THREADS", "1")


def test_a_baseline_gives_its_sizes_and_trips_on_a_regression(tmp_path, one_thread):
    stored = tmp_path / "report.json"
    stored.write_text(json.dumps({"samples_ms": [1e6], "sizes": {"N": 9}}))
    done = sdfgtool("profile", "--baseline", stored, "--json", stdin=SCALE)
    assert (done.returncode, json.loads(done.stdout)["sizes"]) == (0, {"N": 9})
    stored.write_text(json.dumps({"samples_ms": [1e-5], "sizes": {"N": 9}}))
    done = sdfgtool("profile", "--baseline", stored, "--max-slowdown", "10%", "-D", "N=8", stdin=SCALE)
    assert done.returncode == 1
    assert "\nregression: " in done.stdout
    assert "N is 8, but was 9 for the baseline" in done.stderr


def test_an_unclear_verdict_does_not_pass(tmp_path):
    stored = tmp_path / "report.json"
    stored.write_text(json.dumps({"samples_ms": [1e6], "conditions": {"waits_ms": [[0, 1e6]]}}))
    (tmp_path / "sitecustomize.py").write_text("from sdfgtool.profiling import regression\nregression._PATIENCE = 0")
    done = sdfgtool("profile", "--baseline", stored, "-D", "N=9", stdin=SCALE, PYTHONPATH=str(tmp_path))
    assert done.returncode == 1
    assert "\nunclear: " in done.stdout


def test_a_stored_report_brings_its_build_to_alternate_with(tmp_path, one_thread):
    stored = tmp_path / "report.json"
    sdfgtool("profile", "-D", "N=9", "-o", stored, stdin=SCALE)
    report = json.loads(stored.read_text())

    def judged(changes, *words):
        stored.write_text(json.dumps(report | changes))
        return sdfgtool("profile", "--baseline", stored, "--max-slowdown", "1000000%", "--json", *words, stdin=SCALE)

    # Times from another phase of the machine, by which alone it would be a regression.
    faster = {"samples_ms": [1e-9], "build": report["build"] | {"median_ms": 1e-9}}
    found = json.loads(judged(faster).stdout)["baseline"]
    assert (found["verdict"], found["alternated"]) == ("ok", True)
    assert not json.loads(judged({}, "-D", "N=12").stdout)["baseline"]["alternated"]
    done = judged({"build": report["build"] | {"zip": report["build"]["zip"][8:]}})
    assert (done.returncode, "its build is damaged" in done.stderr) == (2, True)


def test_several_programs_get_the_same_inputs_and_a_ratio(tmp_path):
    (program := tmp_path / "scale.sdfg.py").write_text(SCALE)
    trace, plot, stored = tmp_path / "trace.json", tmp_path / "plot.svg", tmp_path / "report.json"
    files = ["--trace", trace, "--plot", plot, "-o", stored]
    done = sdfgtool("profile", "--instrument", program, "-", "-D", "N=999", *files, stdin=SCALE)
    first, second = json.loads(stored.read_text())["programs"]
    assert first["sizes"] == second["sizes"] == {"N": 999}
    assert second["ratio"]["low"] <= second["ratio"]["value"] <= second["ratio"]["high"]
    assert second["elements"][0]["flops"] == 999
    events = json.loads(trace.read_text())["traceEvents"]
    assert [each["pid"] for each in events if each.get("cat") == "element"] == [1, 2]
    assert "Roofline of" in plot.read_text()
    assert "against the first" in done.stdout
    assert "\x1b" not in done.stdout
    assert all(len(line) <= 80 for line in done.stdout.splitlines())


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--max-slowdown", "5%"], "needs a --baseline"),
        (["--max-slowdown", "0.05"], "write 0.05% or 5%"),
        (["--plot", "missing/plot.svg"], "there is no folder missing"),
        (["in.sdfg", "--trace", "in.sdfg"], "would be overwritten"),
        (["--instrument", "--backend", "interpret"], "has no timers"),
    ],
)
def test_wrong_usage_is_refused_before_anything_is_timed(options, message, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    done = CliRunner().invoke(profile, options, input=SCALE, standalone_mode=False)
    assert message in str(done.exception)
