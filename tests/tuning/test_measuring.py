"""Real builds, timings and processes. No test counts on a candidate being faster."""

import os
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from dataclasses import replace
from types import SimpleNamespace

import pytest

from sdfgtool.errors import RunFailed
from sdfgtool.formats import files
from sdfgtool.model.machine import this_machine
from sdfgtool.optimize.target import Target
from sdfgtool.runtime.isolation import in_child
from sdfgtool.tuning import turns
from sdfgtool.tuning.jobs import Final, Introduction, Survey, Trial
from sdfgtool.tuning.knobs import updated
from sdfgtool.tuning.races import Race
from sdfgtool.tuning.studies import Study, write_study
from sdfgtool.tuning.versions import Versions
from sdfgtool.tuning.workshop import Workshop
from support import assert_same, parse, run, sample, sdfgtool

pytestmark = pytest.mark.long

TEXT = """
def f(A: float64[N], B: float64[N + 1]):
    tmp: float64[N]
    for i in range(N):
        tmp[i] = sin(A[i])
    for j in range(N):
        B[j + 1] = 0.5 * B[j] + tmp[N - 1 - j]
"""
COMMAND = sys.executable, "-m", "sdfgtool", "optimize"


@pytest.fixture(autouse=True)
def _own_folder(tmp_path, monkeypatch):
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    monkeypatch.chdir(tmp_path)
    (tmp_path / "f.py").write_text(TEXT)
    before = signal.signal(signal.SIGINT, signal.default_int_handler)  # A shell's background job ignores it.
    yield
    signal.signal(signal.SIGINT, before)


def assert_right(file):
    arguments = sample(program := parse(TEXT), N=9)
    assert_same(run(files.load(file), **arguments), run(program, **arguments))


def test_a_cutout_is_timed_and_checked_and_so_is_the_whole_program(tmp_path, monkeypatch):
    versions = Versions(parse(TEXT), Target(sizes={"N": 50_000}))
    write_study(tmp_path / "0", versions, sample(versions.program, N=50_000))
    study = Study(tmp_path / "0")
    nests = Survey("0", {}).run(lambda _: study).nests
    nest = next(each for each in nests if each.title.startswith("loop i"))
    setting = updated((), next(each for each in nests[nest] if "3 vectors" in each.text).updates)
    trial = Trial("0", replace(nest, share=0.5), (nest.id,), (), setting, frozenset(), 0)
    verdict = trial.run(lambda _: study)
    assert verdict.ratio and not verdict.is_whole and not verdict.problem
    monkeypatch.setattr(Race, "is_promising", True)
    wrong = Versions(parse(TEXT.replace("sin", "cos")), versions.target).plain
    study = Study(tmp_path / "0")
    study.version = lambda setting: wrong if setting else versions.plain
    for job in (trial, Final("0", (), setting, 0)):
        verdict = job.run(lambda _: study)
        assert "its results differ" in verdict.problem and not verdict.is_won


def test_a_timing_waits_for_builds_and_builds_do_not_wait_for_each_other():
    def timed():
        with turns.timing():
            return "timed"

    with ThreadPoolExecutor(1) as threads:
        with turns.building(), turns.building():
            waiting = threads.submit(timed)
            with pytest.raises(TimeoutError):
                waiting.result(0.3)
        assert waiting.result(600) == "timed"


def test_a_build_that_hangs_is_given_up():
    with pytest.raises(RunFailed, match="not ready"), turns.building(0.1):
        in_child(lambda: time.sleep(600))


def test_a_job_whose_process_dies_is_lost_alone(tmp_path):
    compiler = tmp_path / "compiler"
    compiler.write_text('#!/bin/sh\nkill -KILL "$PPID"\n')
    compiler.chmod(0o755)
    write_study(tmp_path / "0", Versions(program := parse(TEXT), Target()), sample(program, N=9))
    with closing(Workshop(tmp_path, os.environ | {"CXX": str(compiler)})) as workshop:
        assert "its process was lost" in str(workshop.run(Survey("0", {}), 600))
        assert workshop.run(Introduction(), 600) == this_machine()
        assert "version" in str(workshop.run(Introduction("0.0"), 600))


def test_no_cluster_is_started_for_an_empty_address():
    assert sdfgtool("optimize", "f.py", "--tune", 1, "--scheduler", "").returncode == 2


def test_dasks_limit_of_one_thread_does_not_reach_the_timings(monkeypatch):
    from sdfgtool.tuning.cluster import _Opening

    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    (opening := _Opening("run", {"CXX": "mine"}, 0)).setup(SimpleNamespace(local_directory="."))
    assert "OMP_NUM_THREADS" not in opening.workshop.variables and opening.workshop.variables["CXX"] == "mine"


def test_a_program_that_crashes_on_its_inputs_is_reported_and_the_others_are_written(tmp_path):
    (tmp_path / "g.py").write_text('def g(A: float64[N]):\n    foreign("abort();", inputs={}, outputs={"a": A[0]})\n')
    with subprocess.Popen(
        [*COMMAND, "f.py", "g.py", "-D", "N=999", "--tune", "200", "-o", "out"], stderr=subprocess.PIPE, text=True
    ) as tuning:
        for line in tuning.stderr:
            if "of the time" in line:
                tuning.terminate()
                break
        rest = tuning.stderr.read()
    assert (
        tuning.returncode == 1
        and "g.py: the program crashed with SIGABRT" in rest
        and "f.py: interrupted; kept" in rest
    )
    assert_right("out/f.sdfg")
    assert not list(tmp_path.glob("sdfgtool-tuning-*"))


def test_a_worker_that_is_killed_costs_no_more_than_its_candidate(tmp_path):
    from distributed import Client

    dask, local = (
        (sys.executable, "-m", "dask"),
        ("--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"),
    )
    with ExitStack() as stack:

        def start(*words, **streams):
            process = stack.enter_context(
                subprocess.Popen(words, text=True, **streams or {"stderr": subprocess.DEVNULL})
            )
            stack.callback(process.kill)
            return process

        start(*dask, "scheduler", *local, "--port", "0", "--scheduler-file", "s.json")
        worker = *dask, "worker", *local, "--scheduler-file", "s.json", "--nthreads", "1", "--no-nanny"
        workers = [start(*worker, "--local-directory", name) for name in ("first", "second")]
        with Client(scheduler_file="s.json", timeout=200, set_as_default=False) as client:
            client.wait_for_workers(2, timeout=200)
            address = client.scheduler.address
        words = "f.py", "-D", "N=50000", "--tune", "200", "--scheduler", address, "--record", "r.json", "-o", "out.sdfg"
        tuning, timed = start(*COMMAND, *words, stderr=subprocess.PIPE), 0
        for line in tuning.stderr:
            timed += "of the time" in line
            if timed == 1:
                workers[0].kill()
            if timed == 4:
                tuning.send_signal(signal.SIGINT)
                break
        assert "interrupted; kept" in tuning.stderr.read() and tuning.wait() == 0
        assert not list(tmp_path.glob("second/**/sdfgtool-tuning-*"))
    assert_right("out.sdfg")
    assert sdfgtool("replay", "f.py", "r.json").stdout == (tmp_path / "out.sdfg").read_text()
