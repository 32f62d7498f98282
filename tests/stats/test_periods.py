"""Simulated traffic. The sums of each hour are worked out here from the rows."""

import numpy as np
import pytest
from scipy import stats

from marksheet.model.watches import Sums
from marksheet.stats.intervals import UNBOUNDED
from marksheet.stats.periods import LOTS, Sample, _fisher, is_worse


def sums(rng, scores, sessions=None):
    lots = rng.integers(LOTS, size=len(scores))
    lots = lots if sessions is None else lots[sessions]
    sizes, totals = np.bincount(lots, minlength=LOTS).tolist(), np.bincount(lots, scores, LOTS).tolist()
    return Sums(
        numbers=len(scores),
        squares=float(np.square(scores).sum()),
        fractions=int(((scores != 0) & (scores != 1)).sum()),
        lots=dict(enumerate(zip(sizes, totals))),
        in_sessions=0 if sessions is None else len(scores),
    )


def passes(rng, rate=0.9, n=200):
    return (rng.random(n) < rate) * 1.0, None


def in_sessions(rng, rate=0.9, n=100, sizes=None):
    """All the turns of a session end alike."""
    sessions = np.repeat(np.arange(n), rng.geometric(0.2, n) if sizes is None else sizes)
    return passes(rng, rate, n)[0][sessions], sessions


STEADY = {
    "passes": passes,
    "rare failures": lambda rng: passes(rng, 0.998),
    "quiet and busy hours": lambda rng: passes(rng, n=int(rng.choice([3, 15, 500]))),
    "sessions": in_sessions,
    "a few very long sessions": lambda rng: in_sessions(rng, 0.98, 300, np.minimum(rng.zipf(2, 300), 500)),
    "a long tail": lambda rng: (rng.lognormal(0, 1.5, 40), None),
    "a rate that wanders": lambda rng: passes(rng, rng.normal(0.8, 0.02), 5000),
}


def sample(rng, rows):
    return Sample.of([(1.0, sums(rng, *rows))])


def marked(own, earlier, sign=1):
    return is_worse(own, Sample.joined(earlier), earlier, sign, "hour")


@pytest.mark.parametrize("traffic", STEADY)
def test_a_month_of_steady_hours_is_hardly_ever_marked(traffic):
    rng = np.random.default_rng(1)
    hours = [sample(rng, STEADY[traffic](rng)) for _ in range(744)]
    marks = [marked(hours[n], hours[max(n - 168, 0) : n], sign) for n in range(24, 744) for sign in (1, -1)]
    # A test at 5% would mark 72 of them.
    assert sum(marks) <= 1


def test_a_real_drop_is_marked_even_after_an_outage_and_a_rise_is_not():
    rng = np.random.default_rng(2)
    for traffic, rate in ((passes, 0.7), (in_sessions, 0.4)):
        earlier = [sample(rng, traffic(rng, each)) for each in [0.9] * 47 + [0.0]]
        drops = [sample(rng, traffic(rng, rate)) for _ in range(100)]
        assert sum(marked(each, earlier) for each in drops) >= 90
        assert not any(marked(each, earlier, sign) for each in drops for sign in (-1, 0))
    slow, usual = (sample(rng, (rng.lognormal(mean, 0.5, 200), None)) for mean in (0.5, 0))
    assert marked(slow, [usual], -1)


def test_one_long_session_that_fails_is_no_mark_though_as_many_rows_would_be():
    rng = np.random.default_rng(3)
    earlier = [sample(rng, in_sessions(rng, 1.0, 300)) for _ in range(24)]
    scores, sessions = np.r_[np.zeros(100), np.ones(900)], np.r_[np.zeros(100, int), np.arange(1, 901)]
    assert not marked(sample(rng, (scores, sessions)), earlier)
    assert marked(sample(rng, (scores, np.arange(1000))), earlier)


@pytest.mark.parametrize(("rate", "sessions"), [(0.8, 20), (0.8, 500), (0.98, 100)])
def test_intervals_cover_the_rate_though_turns_agree(rate, sessions):
    rng = np.random.default_rng(4)
    found = [sample(rng, in_sessions(rng, rate, sessions)).interval((0, 1), True) for _ in range(600)]
    assert np.mean([low <= rate <= high for low, high in found]) >= 0.93


def test_independent_rows_get_the_textbook_figures():
    rng = np.random.default_rng(5)
    own, before = (sample(rng, (np.r_[np.ones(k), np.zeros(n - k)], None)) for k, n in ((31, 40), (470, 500)))
    assert own.interval((0, 1), True) == pytest.approx(stats.binomtest(31, 40).proportion_ci(method="wilson"))
    assert _fisher(own, before, 1) == pytest.approx(stats.fisher_exact([[9, 31], [30, 470]], "greater").pvalue)
    scores = rng.normal(5, 2, 30)
    wanted = stats.ttest_1samp(scores, 0).confidence_interval()
    assert sample(rng, (scores, None)).interval(UNBOUNDED, False) == pytest.approx(wanted)
