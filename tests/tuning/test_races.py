import os
import signal
import time

import numpy as np
import pytest

from sdfgtool.errors import RunFailed
from sdfgtool.runtime.arguments import Signature
from sdfgtool.tuning import races
from sdfgtool.tuning.races import Pair, Race, Track
from support import parse

SIGNATURE = Signature(parse("def f(A: float64[N]):\n    for i in range(N):\n        A[i] += 1\n"))


@pytest.fixture(autouse=True)
def _short_samples(monkeypatch):
    monkeypatch.setattr(races, "_SETTLING", 0)
    monkeypatch.setattr(races, "_MOST_CALLS", 2)


def track(candidate):
    def launcher(call):
        return lambda arguments: lambda: call(arguments["A"])

    return Track(SIGNATURE, lambda: {"A": np.ones(5)}, launcher(lambda A: np.add(A, 1, out=A)), launcher(candidate))


def test_each_call_starts_from_the_inputs_and_the_results_are_compared():
    assert track(lambda A: np.multiply(A, 2, out=A)).trial().agree
    assert not track(lambda A: np.multiply(A, 2.001, out=A)).trial().agree


def test_a_crash_is_a_message():
    with pytest.raises(RunFailed, match="SIGKILL"):
        track(lambda _: os.kill(os.getpid(), signal.SIGKILL)).trial()


@pytest.mark.long
def test_a_hang_is_a_message(monkeypatch):
    monkeypatch.setattr(races, "_PATIENCE", 0)
    with pytest.raises(RunFailed, match="seems to hang"):
        track(lambda _: time.sleep(600)).trial()


def test_a_win_takes_a_margin_many_pairs_and_a_baseline_that_did_not_wait():
    assert Race([Pair(0.9)] * 10).is_won
    assert not Race([Pair(0.98)] * 30).is_won
    assert not Race([Pair(0.5)] * 5).is_won
    assert not Race([Pair(0.9, lost=0.2)] * 30).is_won


def test_a_candidate_that_was_held_up_marks_the_race_as_busy():
    assert Race([Pair(75, lost_by_candidate=0.9)]).was_busy and not Race([Pair(75)]).was_busy


def test_noise_alone_hardly_ever_wins(monkeypatch):
    chance = np.random.default_rng(0)

    def wins(ratio):
        monkeypatch.setattr(
            Track, "_in_child", lambda *_, **__: Race(list(map(Pair, ratio * chance.lognormal(0, 0.2, 5))))
        )
        return sum(track(None).final().is_won for _ in range(300))

    assert wins(1) <= 3 and wins(0.7) >= 290
