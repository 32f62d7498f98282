import numpy as np
import pytest
from scipy import stats
from statsmodels.stats.proportion import proportion_confint

from marksheet.stats.intervals import t_interval, t_quantile, wilson


@pytest.mark.parametrize(("k", "n"), [(8, 10), (20, 20), (0, 1), (1, 1), (0, 7), (286, 1319), (1, 10**7)])
def test_wilson_agrees_with_statsmodels(k, n):
    low, high = wilson(k, n)
    assert (low, high) == pytest.approx(proportion_confint(k, n, method="wilson"), abs=1e-12)
    assert 0 <= low <= k / n <= high <= 1


def test_t_quantile_agrees_with_scipy():
    degrees = [*range(1, 260), 1_000, 10**6, 10**9]
    assert list(map(t_quantile, degrees)) == pytest.approx(stats.t.ppf(0.975, degrees), rel=1e-10)


def test_t_interval_agrees_with_scipy():
    values = np.array([1.0, 4.0, 2.5, 9.0])
    expected = tuple(stats.ttest_1samp(values, 0).confidence_interval())
    assert t_interval(values.mean(), values.var() * 4, 4) == pytest.approx(expected)
