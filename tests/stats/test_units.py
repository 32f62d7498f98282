"""Intervals and verdicts where rows are trials, or show no spread."""

import numpy as np
import pytest
import statsmodels.api as sm
from statsmodels.stats.proportion import proportion_confint

from marksheet.stats import agreement, means, paired
from marksheet.stats.totals import of_scores


def cases_of(tasks, trials):
    """With "uneven", tasks have 1 to 8 trials. With "lopsided", one in ten has 30, and the others 2."""
    sizes = {"uneven": np.arange(tasks) % 8 + 1, "lopsided": np.where(np.arange(tasks) % 10, 2, 30)}.get(trials, trials)
    return np.repeat(np.arange(tasks), sizes)


def wrong_verdicts(cases, skew, is_rate, units, times=5000):
    """Two agents draw their skill at each task from one distribution, so neither is better."""
    chance = np.random.default_rng(len(cases))
    skill = chance.beta(*skew, (times, 2, cases.max() + 1))[:, :, cases]
    scores = (chance.random(skill.shape) < skill) * 1.0 if is_rate else chance.binomial(10, skill) / 10
    verdicts = [paired.difference(*pair, is_rate, "MAXIMIZE", units, (0, 1)).verdict for pair in scores]
    return 1 - verdicts.count("inconclusive") / times


@pytest.mark.parametrize(("tasks", "trials"), [(50, 4), (4, 25), (10, 10), (50, "uneven"), (30, "lopsided")])
@pytest.mark.parametrize(("skew", "is_rate"), [((0.3, 0.3), True), ((1, 1), True), ((2, 0.2), False)])
def test_equally_good_agents_are_called_different_at_most_six_times_in_a_hundred(tasks, trials, skew, is_rate):
    cases = cases_of(tasks, trials)
    assert wrong_verdicts(cases, skew, is_rate, cases) <= 0.06


def test_the_same_agents_are_often_called_different_by_row():
    assert wrong_verdicts(cases_of(50, 4), (0.3, 0.3), True, None, 500) > 0.15


def test_a_better_agent_is_still_found():
    chance, cases = np.random.default_rng(0), cases_of(50, 4)
    skill = chance.uniform(0, 0.8, (200, 1, 50))[:, :, cases] + [[0], [0.2]]
    scores = (chance.random(skill.shape) < skill) * 1.0
    assert [paired.difference(*pair, True, "MAXIMIZE", cases).verdict for pair in scores].count("better") > 180


def test_a_difference_gets_the_cluster_robust_test():
    chance, cases = np.random.default_rng(4), cases_of(30, 4)
    base = chance.normal(size=len(cases))
    change = chance.normal(0.3, size=30)[cases] + chance.normal(size=len(cases))
    fit = sm.OLS(change, np.ones(len(cases))).fit(cov_type="cluster", cov_kwds={"groups": cases}, use_t=True)
    found = paired.difference(base, base + change, False, "MAXIMIZE", cases * 1000)
    assert (found.p, *found.ci) == pytest.approx((fit.pvalues[0], *fit.conf_int()[0]))


@pytest.mark.parametrize("tasks", [1, 2, 5])
def test_many_trials_of_a_few_tasks_prove_nothing(tasks):
    cases = cases_of(tasks, 100)
    new = np.arange(len(cases)) != 0
    assert paired.difference(new * 0.0, new * 1.0, True, "MAXIMIZE", cases).verdict == "inconclusive"


@pytest.mark.parametrize("rows", [2, 10, 1000])
@pytest.mark.parametrize(("bounds", "reach"), [((0, 10), 10), ((-np.inf, np.inf), 3)])
@pytest.mark.parametrize("trials", [1, 4])
def test_no_difference_leaves_room_for_the_cases_that_were_not_seen(rows, bounds, reach, trials):
    cases = cases_of(rows, trials)
    scores = np.where(cases % 2, 4.0, 7.0)
    margin = reach * proportion_confint(0, rows, method="wilson")[1]
    assert paired.difference(scores, scores, False, "MAXIMIZE", cases, bounds).ci == pytest.approx((-margin, margin))


def test_one_tiny_change_among_few_rows_is_no_surer_than_none():
    base = np.linspace(0.1, 0.9, 5)
    low, high = paired.difference(base, base + np.array([1e-6, 0, 0, 0, 0]), False, "MAXIMIZE", None, (0, 1)).ci
    assert low < -0.4 and high > 0.4


def test_equal_scores_without_bounds_give_no_interval():
    assert paired.difference(np.full(9, 3.0), np.full(9, 3.0), False, "MAXIMIZE").ci is None


def test_many_rows_that_moved_alike_give_a_verdict_and_an_interval_with_a_width():
    found = paired.difference(np.arange(20.0), np.arange(20.0) + 1, False, "MAXIMIZE")
    assert found.verdict == "better" and 0 < found.ci[0] < 1 < found.ci[1]


def test_a_difference_stays_within_what_the_bounds_allow():
    assert paired.difference(np.array([0.0, 0.9]), np.array([1.0, 0.1]), False, "MAXIMIZE", None, (0, 1)).ci == (-1, 1)


@pytest.mark.parametrize(("tasks", "trials"), [(50, 4), (10, 10), (50, "uneven"), (30, "lopsided")])
@pytest.mark.parametrize("skew", [(0.3, 0.3), (0.4, 0.1), (0.9, 0.1), (0.49, 0.01)])
def test_a_pass_rate_over_trials_covers_at_least_93_times_in_a_hundred(tasks, trials, skew):
    chance, cases, covered = np.random.default_rng(tasks), cases_of(tasks, trials), 0
    for _ in range(1500):
        passed = (chance.random(len(cases)) < chance.beta(*skew, tasks)[cases]) * 1.0
        low, high = means.of(of_scores(passed, cases), (0, 1), True).ci
        covered += low <= skew[0] / sum(skew) <= high
    assert covered >= 0.93 * 1500


@pytest.mark.parametrize(("tasks", "trials", "labels"), [(50, 4, 30), (50, 4, 200), (15, 20, 30), (15, 20, 150)])
@pytest.mark.parametrize("skew", [(0.3, 0.3), (0.45, 0.05)])
def test_a_corrected_rate_over_trials_covers_at_least_93_times_in_a_hundred(tasks, trials, labels, skew):
    chance, covered = np.random.default_rng(labels), 0
    for _ in range(600):
        cases = chance.permutation(cases_of(tasks, trials))
        truth = (chance.random(len(cases)) < chance.beta(*skew, tasks)[cases]) * 1.0
        judged = (chance.random(len(cases)) < np.where(truth, 0.95, 0.3)) * 1.0
        low, high = agreement.corrected_rate(truth[:labels], judged[:labels], judged[labels:], cases)[1]
        covered += low <= skew[0] / sum(skew) <= high
    assert covered >= 0.93 * 600
