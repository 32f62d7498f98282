import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn import metrics

from marksheet.stats import classes
from marksheet.stats.classes import Answers

NAMES = [str(n) for n in range(14)]


@settings(max_examples=40, deadline=None)
@given(st.lists(st.tuples(st.integers(0, 4), st.integers(0, 13), st.integers(0, 5)), min_size=1, max_size=40))
def test_the_figures_are_those_of_scikit_learn(rows):
    truth, said, other = map(np.array, zip(*rows))
    labels, found = sorted(set(truth)), classes.figures("c", Answers(truth, said), NAMES, None, [])
    wanted = metrics.precision_recall_fscore_support(truth, said, labels=labels, zero_division=np.nan)
    own = np.array([[each.precision, each.recall, each.f1, each.rows] for each in found.classes], float)
    np.testing.assert_allclose(own.T, wanted)
    macro = metrics.precision_recall_fscore_support(truth, said, labels=labels, average="macro", zero_division=0)
    assert (found.macro_precision, found.macro_recall, found.macro_f1) == pytest.approx(macro[:3])
    assert classes.macro_f1([Answers(truth, said)]).value == pytest.approx(macro[2])
    if set(said) - set(truth):
        assert f"would be {metrics.f1_score(truth, said, average='macro'):.4f}"[:-1] in found.notes[0]
    listed = [int(label) if label.isdigit() else 13 + 1 for label in found.confusion.labels]
    folded = np.where(np.isin(said, listed), said, 13 + 1)
    assert found.confusion.counts == [[int(((truth == i) & (folded == j)).sum()) for j in listed] for i in listed]
    change = metrics.f1_score(truth, other, labels=labels, average="macro") - macro[2]
    units = np.arange(len(rows)) // 3
    assert classes.macro_f1([Answers(truth, said), Answers(truth, other)], units).value == pytest.approx(change)


def population_f1(shares, right):
    """A wrong answer is any class at random."""
    hits, said = shares * (right + (1 - right) / len(shares)), shares * right + (1 - right) / len(shares)
    return (2 * hits / (shares + said)).mean()


def coverage(shares, cases, trials, base, new, repeats):
    """How often the interval holds the truth, for one run and for a difference. A case's trials mostly agree."""
    random, shares, held = np.random.default_rng(0), np.array(shares) / sum(shares), np.zeros(2)
    units = np.repeat(np.arange(cases), trials)
    true = population_f1(shares, new), population_f1(shares, new) - population_f1(shares, base)
    for _ in range(repeats):
        truth, luck, sides = random.choice(len(shares), cases, p=shares)[units], random.random(cases), []
        for right in (base, new):
            own = np.where(random.random(cases) < 0.5, luck, random.random(cases))[units]
            own = np.where(random.random(len(units)) < 0.9, own, random.random(len(units)))
            sides.append(Answers(truth, np.where(own < right, truth, random.integers(len(shares), size=cases)[units])))
        found = classes.macro_f1(sides[1:], units), classes.macro_f1(sides, units)
        held += [each.ci[0] <= value <= each.ci[1] for each, value in zip(found, true)]
        assert (found[1].p < 0.05) == (not found[1].ci[0] <= 0 <= found[1].ci[1])
    return held / repeats


@pytest.mark.parametrize(
    ("shares", "cases", "trials", "base", "new", "most"),
    [
        ([1, 1], 30, 1, 0.9, 0.95, 1),
        ([16, 3, 1], 100, 1, 0.7, 0.7, 1),
        ([1, 4, 5], 1000, 1, 0.5, 0.6, 0.98),
        ([1, 2, 3], 60, 8, 0.6, 0.6, 0.99),
    ],
)
def test_intervals_hold_the_truth_as_often_as_they_say(shares, cases, trials, base, new, most):
    held = coverage(shares, cases, trials, base, new, 400)
    assert 0.93 <= held.min() <= held.max() <= most


def test_trials_of_one_case_give_no_interval():
    answers = Answers(np.array([0, 0, 1]), np.array([0, 1, 1]))
    assert classes.macro_f1([answers], np.zeros(3, np.int64))[1:] == (None, None)
