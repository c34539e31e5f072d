"""The search, with made-up measurements."""

import time
from concurrent.futures import Future
from dataclasses import replace

import pytest

from sdfgtool.errors import RunFailed
from sdfgtool.ir.tree import outermost_loops
from sdfgtool.optimize.target import Target
from sdfgtool.tuning.database import open_database
from sdfgtool.tuning.jobs import Final, Nest, Survey, Surveyed, Trial, Verdict
from sdfgtool.tuning.keys import machine_key, nest_key, size_class, work_key
from sdfgtool.tuning.search import Search
from sdfgtool.tuning.tuner import tune
from sdfgtool.tuning.versions import Versions
from support import assert_same, parse, run, sample

TEXT = """
def f(A: float64[N], B: float64[N], C: float64[M], D: float64[M]):
    for i in range(N):
        B[i] = exp(A[i])
    for j in range(M):
        D[j] = C[j] / (1 + D[j])
"""
SIZES = {"N": 100_000, "M": 200_000}


class Pretending:
    """A pool in which 3 vectors halve a nest's time. `answer` may overrule that."""

    def __init__(self, versions, answer=lambda job: None, slots=1):
        self.versions, self.answer, self.jobs, self.slots = versions, answer, [], lambda: slots
        program = versions.plain.program
        self.nests = [
            Nest(
                each.id,
                nest_key(each, program.containers),
                work_key(each, program),
                each.var,
                size_class(each, program, SIZES),
                share,
            )
            for each, share in zip(outermost_loops(program.body)[::-1], (0.7, 0.3), strict=True)
        ]

    def submit(self, job, seconds):
        self.jobs.append(job)
        (future := Future()).set_result(self.answer(job) or self.usual(job))
        return future

    def usual(self, job):
        ids, machine = tuple(each.id for each in self.nests), machine_key(self.versions.target.machine, "cpu")
        if isinstance(job, Survey):
            changes = [self.versions.changes(job.settings.get(each.key, ()), ids, [each.id])[0] for each in self.nests]
            return Surveyed(dict(zip(self.nests, changes, strict=True)), 0, 0)
        old, new = (0.5 ** [value for _, value in each].count(3) for each in (job.baseline, job.candidate))
        if isinstance(job, Final):
            result = self.versions.with_setting(job.candidate) if job.candidate else None
            return Verdict(0.8 if result else 1.2, bool(result), machine=machine, result=result)
        changes = self.versions.changes(job.candidate, ids, [job.nest.id])[0] if new < old else []
        return Verdict(new / old, new < old, False, machine=machine, changes=changes)

    def tuned(self, database=None):
        self.lines = []
        self.search = Search("0", self.versions, database, self.lines.append)
        tune([self.search], self, time.monotonic() + 600, lambda _: None)
        return self.search

    @property
    def trials(self):
        return [job for job in self.jobs if isinstance(job, Trial)]


@pytest.fixture(scope="module")
def versions():
    return Versions(parse(TEXT), Target(sizes=SIZES))


def lanes(search):
    return [loop.lanes for loop in outermost_loops(search.result.program.body)]


def test_the_hottest_nest_goes_first_and_each_keeps_its_winner(versions):
    search = (pool := Pretending(versions)).tuned()
    assert pool.trials[0].nest.title == "j" and lanes(search) == [3, 3]
    assert search.best_measured == pytest.approx(2) and search.kept["j"].startswith("3 vectors side by side in loop j")


def test_a_winner_that_does_not_win_in_the_whole_program_is_not_kept(versions):
    search = Pretending(versions, lambda job: isinstance(job, Final) and Verdict(0.99)).tuned()
    assert search.result is versions.plain and search.speedup == 1 and not search.kept


def test_a_false_winner_does_not_take_a_true_one_down(versions):
    def answer(job):
        is_false = isinstance(job, Final) and any(knob.where == pool.nests[1].key for knob, _ in job.candidate)
        return is_false and Verdict(1.1)

    pool = Pretending(versions, answer)
    assert lanes(pool.tuned()) == [0, 3]


@pytest.mark.parametrize("answer", [RunFailed("it crashed"), Verdict(0.1, problem="it crashed")])
def test_a_candidate_that_fails_costs_only_itself(versions, answer):
    pool = Pretending(versions, lambda job: len(pool.jobs) == 2 and answer)
    assert lanes(pool.tuned()) == [3, 3] and pool.lines[1].endswith("it crashed")
    assert pool.search.best_measured == pytest.approx(2)


def test_two_slight_gains_are_tried_together(versions):
    def answer(job):
        if isinstance(job, Trial):
            gains = sum(knob.kind == "assume" or value == 3 for knob, value in job.candidate) * (not job.baseline)
            return Verdict(0.98**gains, gains == 2, False)
        return None

    assert Pretending(versions, answer).tuned().kept["j"].count("; ") == 1


def test_a_lead_that_was_not_steady_gets_a_few_more_chances(versions):
    pool = Pretending(versions, lambda job: isinstance(job, Trial) and Verdict(0.9, digest=str(job.candidate)))
    assert not pool.tuned().kept
    again = [job for job in pool.trials if job.candidate == pool.trials[0].candidate]
    assert len(again) == 3 and all(str(job.candidate) not in job.seen for job in again)


def test_several_programs_fill_many_workers(versions):
    pool, batches = Pretending(versions, slots=32), []
    searches = [Search(str(number), versions, None) for number in range(3)]
    tune(searches, pool, time.monotonic() + 600, lambda _: batches.append(len(pool.jobs)))
    assert batches[:2] == [3, 3 + 32] and all(lanes(each) == [3, 3] for each in searches)


def test_no_job_starts_after_the_time_is_up(versions):
    tune([Search("0", versions, None)], pool := Pretending(versions), time.monotonic(), lambda _: None)
    assert not pool.jobs


def test_an_interrupted_run_resumes_without_its_losers(versions, tmp_path):
    def interrupt(job):
        if len(first.jobs) == 5:
            raise KeyboardInterrupt

    with open_database(tmp_path / "t.db", writes=True) as database, pytest.raises(KeyboardInterrupt):
        (first := Pretending(versions, interrupt)).tuned(database)
    with open_database(tmp_path / "t.db", writes=True) as database:
        search = (second := Pretending(versions)).tuned(database)
    assert lanes(search) == [3, 3]
    done, again = ({(job.baseline, job.candidate) for job in each} for each in (first.trials[:-1], second.trials))
    assert len(done) == 3 and done.isdisjoint(again)


@pytest.mark.parametrize("is_stale", [False, True])
def test_a_winner_that_is_now_slower_than_the_plain_program_is_retired(versions, tmp_path, is_stale):
    def answer(job):
        if isinstance(job, Final):
            return is_stale and Verdict(0.8, True, result=versions.plain)
        return isinstance(job, Trial) and Verdict(1.1)

    for pool in (Pretending(versions), Pretending(versions, answer)):
        with open_database(tmp_path / "t.db", writes=True) as database:
            search = pool.tuned(database)
    assert lanes(search) == ([0, 0] if is_stale else [3, 3])
    with open_database(tmp_path / "t.db") as database:
        assert bool(database.winners) != is_stale


def test_winners_serve_a_renamed_and_resized_nest_in_another_program(versions, tmp_path):
    with open_database(tmp_path / "t.db", writes=True) as database:
        Pretending(versions).tuned(database)
    other = parse("""
        def g(p: float64[K], q: float64[K], r: float32[K]):
            for a in range(K):
                r[a] = 1
            for b in range(1, K):
                p[b] = q[b] / (2.5 + p[b])
        """)
    with open_database(tmp_path / "t.db") as database:
        near, far, unknown = (
            Search("0", Versions(other, Target(sizes=each)), database) for each in ({"K": 300_000}, {"K": 900}, {})
        )
        elsewhere = Target(replace(versions.target.machine, name="another CPU"), {"K": 300_000})
        assert not Search("0", Versions(other, elsewhere), database).kept and not far.kept
    assert lanes(near) == lanes(unknown) == [0, 3]
    assert_same(run(near.result.program, **sample(other, K=7)), run(other, **sample(other, K=7)))


def test_a_remembered_step_is_proven_anew(versions, tmp_path):
    with open_database(tmp_path / "t.db", writes=True) as database:
        Pretending(versions).tuned(database)
    recurrence = parse(TEXT.replace("range(M)", "range(1, M)").replace("1 + D[j]", "1 + D[j - 1]"))
    with open_database(tmp_path / "t.db") as database:
        search = Search("0", Versions(recurrence, versions.target), database)
    assert len(search.recalled) == 2 and lanes(search) == [3, 0]
