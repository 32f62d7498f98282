import numpy as np
import pytest
from scipy import stats
from sklearn import metrics
from statsmodels.stats.contingency_tables import mcnemar
from statsmodels.stats.multitest import multipletests

from marksheet.stats import agreement, paired


@pytest.mark.parametrize(("up", "down"), [(1, 9), (209, 152), (5, 5), (0, 6), (360, 76)])
def test_mcnemar_is_exact(up, down):
    assert paired.mcnemar(up, down) == pytest.approx(mcnemar([[0, up], [down, 0]], exact=True).pvalue)


def test_a_verdict_never_goes_against_its_p():
    for up, down, same in np.ndindex(25, 25, 3):
        low, high = paired.rate_interval(up, down, n := up + down + 50 * same + 1)
        assert low <= (up - down) / n <= high
        assert low <= 0 <= high or stats.binomtest(up, up + down).pvalue < 0.05


def test_scores_get_a_paired_t_test():
    base, noise = np.random.default_rng(1).normal(size=(2, 40))
    found, expected = (
        paired.difference(base, base + noise + 0.5, False, "MINIMIZE"),
        stats.ttest_rel(base + noise + 0.5, base),
    )
    assert (found.p, *found.ci) == pytest.approx((expected.pvalue, *expected.confidence_interval()))
    assert (found.verdict, found.regressed) == ("worse", (noise > -0.5).sum())


def test_two_rows_that_moved_alike_prove_nothing():
    assert paired.difference(np.array([1.0, 2]), np.array([2.0, 3]), False, "MAXIMIZE").verdict == "inconclusive"


@pytest.mark.parametrize("rows", [5, 20, 100, 1000])
@pytest.mark.parametrize("kind", [0.5, 0.95, "stars", "skewed"])
def test_runs_of_equal_quality_are_called_different_at_most_six_times_in_a_hundred(rows, kind):
    chance, shape = np.random.default_rng(rows), (3000, 2, rows)
    if kind in ("stars", "skewed"):
        trials = chance.integers(1, 6, shape) if kind == "stars" else chance.exponential(size=shape)
    else:
        trials = chance.random(shape) < kind
    verdicts = [paired.difference(*pair, isinstance(kind, float), "MAXIMIZE").verdict for pair in trials.astype(float)]
    assert verdicts.count("inconclusive") >= 0.94 * len(verdicts)


def test_holm():
    values = np.random.default_rng(2).random(12) ** 4
    assert paired.holm([*values, None]) == pytest.approx([*multipletests(values, method="holm")[1], None])


@pytest.mark.parametrize("seed", range(5))
def test_agreement_figures(seed):
    chance = np.random.default_rng(seed)
    true = chance.integers(0, 4, 60)
    given = np.where(chance.random(60) < 0.6, true, chance.integers(0, 5, 60))
    counts = metrics.confusion_matrix(true, given, labels=range(6))
    assert agreement.kappa(counts) == pytest.approx(metrics.cohen_kappa_score(true, given))
    assert agreement.macro_f1(counts) == pytest.approx(metrics.f1_score(true, given, average="macro"))
    assert agreement.spearman(true * 1.0, given * 1.0) == pytest.approx(stats.spearmanr(true, given).statistic)


def test_the_corrected_rate_follows_its_formula():
    truth, judged, rest = np.array([1.0, 1, 0, 0, 1]), np.array([1.0, 1, 1, 0, 1]), np.array([1.0] * 9 + [0])
    # Cov = 0.12 and Var = 0.16, so lambda = 0.12 / (1.5 * 0.16) = 0.5.
    assert agreement.corrected_rate(truth, judged, rest)[0] == pytest.approx(0.5 * 0.9 + 0.6 - 0.5 * 0.8)


@pytest.mark.parametrize("labels", [30, 100, 300])
@pytest.mark.parametrize("rate", [0.5, 0.8, 0.95, 0.98])
@pytest.mark.parametrize(("finds", "rejects"), [(0.95, 0.6), (0.8, 0.9)])
def test_the_corrected_rate_covers_at_least_93_times_in_a_hundred(labels, rate, finds, rejects):
    chance, covered = np.random.default_rng(labels), 0
    for _ in range(1500):
        truth = (chance.random(1500) < rate) * 1.0
        judged = (chance.random(1500) < np.where(truth, finds, 1 - rejects)) * 1.0
        low, high = agreement.corrected_rate(truth[:labels], judged[:labels], judged[labels:])[1]
        covered += low <= rate <= high
    assert covered >= 0.93 * 1500
