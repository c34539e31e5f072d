"""On made-up times, so that nothing here depends on the speed of the machine."""

import json

import numpy as np
import pytest

from sdfgtool.errors import BadArgument
from sdfgtool.profiling.comparison import ratio
from sdfgtool.profiling.measurement import Timing
from sdfgtool.profiling.noise import Wait
from sdfgtool.profiling.regression import against_program, against_times
from sdfgtool.profiling.report import parse_report
from sdfgtool.runtime.timing import Sample

BASELINE = {"samples_ms": [10.0] * 10, "conditions": {"yardsticks_ms": {"compute": 1.0}}}


def timing(times, wait=(0, 0), yardstick=1.0):
    times, waits = np.broadcast_to(times, 10).tolist(), np.broadcast_to(wait, (10, 2)).tolist()
    return Timing(list(map(Sample, times)), [Wait(*each) for each in waits], yardsticks={"compute": yardstick})


def verdict(*rounds, baseline=BASELINE):
    """The last round repeats."""
    later = iter(rounds[1:])
    return against_times(baseline, rounds[0], lambda: next(later, rounds[-1]), 0.05)[0]


@pytest.mark.parametrize(
    ("rounds", "answer", "count"),
    [
        ([timing(10.4)], "ok", 5),
        ([timing(11)], "regression", 5),
        ([timing(15), timing(14), timing(10.1)], "ok", 11),  # A slow phase that passes.
        ([timing(10), timing(13)], "regression", 8),  # One lucky round.
        ([timing(13, yardstick=1.3)], "unclear", 40),  # A slower machine, or more work.
        ([timing(16, yardstick=1.2)], "regression", 5),
        ([timing(13, yardstick=0.5)], "regression", 5),
        ([timing(9.1, yardstick=0.7)], "unclear", 40),  # More work on a faster machine.
        ([timing(7, yardstick=0.7)], "ok", 5),
        ([timing(20, wait=(10, 10))], "ok", 5),  # One thread, which shared its core.
        ([timing(23, wait=(10, 10))], "regression", 5),
        ([timing(20, wait=(2, 12))], "unclear", 40),  # Several threads, whose waits may have overlapped.
    ],
)
def test_stored_times_pass_only_what_is_shown_to_be_as_fast(rounds, answer, count):
    found = verdict(*rounds)
    assert (found.answer, found.rounds) == (answer, count)


def test_times_from_a_busy_machine_hide_nothing():
    busy = {"samples_ms": [30.0] * 10, "conditions": {"waits_ms": [[0, 22]] * 10}}
    assert verdict(timing(13), baseline=busy).answer == "unclear"


def idle(random, factor):
    """The machine's speed swings twofold between rounds, each program has its luck, and some calls are outliers."""
    phase = random.uniform(10, 20)
    outliers = 1 + random.exponential(0.5, (2, 10)) * (random.random((2, 10)) < 0.2)
    times = phase * random.lognormal(0, 0.015, (2, 1)) * random.lognormal(0, 0.05, (2, 10)) * outliers
    return [timing(factor * times[0]), timing(times[1])]


def busy(random, factor):
    """Most calls last a whole number of the scheduler's slices, however much work they do."""
    work = np.array([[factor], [1]]) * random.lognormal(0, 0.05, (2, 10))
    times = np.where(random.random((2, 10)) < 0.95, 4.0 * random.integers(2, 4, (2, 10)), work)
    return [timing(own, np.c_[0 * lost, lost]) for own, lost in zip(times, times - work, strict=True)]


def answers(machine, factor):
    random = np.random.default_rng(0)
    return [against_program(machine(random, factor), lambda: machine(random, factor), 0.05).answer for _ in range(20)]


def test_in_alternation_an_unchanged_program_passes_and_more_work_never_does():
    assert answers(idle, 1).count("ok") >= 19
    assert set(answers(idle, 1.3)) == {"regression"}
    assert "ok" not in answers(busy, 1.3)


@pytest.mark.parametrize(("time", "answer"), [(5, "ok"), (20, "unclear")])
def test_on_a_busy_machine_only_a_gain_beyond_all_waits_passes(time, answer):
    pair = [timing(time, wait=(0, 3)), timing(20, wait=(0, 12))]
    assert against_program(pair, lambda: pair, 0.05).answer == answer


def test_a_program_at_the_limit_is_not_passed_by_luck():
    assert "ok" not in answers(idle, 1.06)


@pytest.mark.parametrize(("factor", "answer"), [(1, "ok"), (1.1, "regression")])
def test_drift_cancels_against_a_program(factor, answer):
    drift = np.linspace(10, 30, 10)
    pair = [timing(factor * drift), timing(drift)]
    assert against_program(pair, lambda: pair, 0.05).answer == answer


def test_the_interval_covers_the_true_ratio_and_needs_six_pairs():
    random = np.random.default_rng(0)
    found = [ratio(2 * random.lognormal(0, 0.3, 17), random.lognormal(0, 0.3, 17)) for _ in range(1000)]
    assert 930 <= sum(each.low <= 2 <= each.high for each in found) <= 970
    assert ratio([1, 2, 3, 4, 5], [1] * 5) == (3, None, None)
    assert ratio([1, 2, 3, 4, 5, 6], [1] * 6) == (3.5, 1, 6)


@pytest.mark.parametrize(
    ("report", "message"),
    [
        ([], "is not a report"),
        ({"samples_ms": []}, "list of positive numbers"),
        ({"samples_ms": [1, "2"]}, "list of positive numbers"),
        ({"samples_ms": [1], "version": 2}, "upgrade it"),
        ({"format": "sdfgtool-profile", "programs": []}, "compares several programs"),
        ({"samples_ms": [1], "elements": [{"id": 1}]}, "each with an id and a time"),
        ({"samples_ms": [1], "sizes": 3}, "sizes must be an object"),
    ],
)
def test_a_damaged_report_is_refused(report, message):
    with pytest.raises(BadArgument, match=message):
        parse_report(json.dumps(report).encode(), "old.json")
