"""The error and the speed of looking after every draw, by simulation."""

import math

import numpy as np
import pytest

from marksheet.stats.betting import Draws, turns


def plain(scores, population=None, bounds=(0.0, 1.0)):
    return Draws(np.asarray(scores, float), np.ones(len(scores)), bounds, population or 10**9)


def ever_decides(draws, limit):
    """Whether any look, after any draw, would have said above or below."""
    return max(draws.wealth(limit).max(), draws.mirrored().wealth(-limit).max()) >= math.log(40)


def test_the_wealth_after_each_draw_is_what_a_look_there_finds():
    scores = np.random.default_rng(0).random(60)
    assert plain(scores, 80).wealth(0.4) == pytest.approx([plain(scores[:n], 80).evidence(0.4) for n in range(1, 61)])


def passes(rng):
    return plain(rng.permutation(np.arange(200) < 110), 200), 0.55


def rare_losses(rng):
    return plain(rng.permutation(np.arange(200) < 4) * -1.0, 200, (-1.0, 1.0)), -0.02


def fresh_scores(rng):
    return plain(rng.beta(0.2, 0.6, 200), 200), 0.25


def uneven_trials(rng):
    """The trials of a case all agree, and the large cases are those that pass."""
    sizes = rng.permutation(np.where(np.arange(100) < 20, 8.0, 2.0))
    return Draws(sizes * (sizes == 8), sizes, (0.0, 1.0), 100, 8), 0.5


@pytest.mark.parametrize("simulate", [passes, rare_losses, fresh_scores, uneven_trials])
def test_at_the_threshold_at_most_5_in_100_runs_decide(simulate):
    rng = np.random.default_rng(1)
    assert sum(ever_decides(*simulate(rng)) for _ in range(2000)) <= 100


def test_no_interval_is_narrower_than_certainty_allows():
    # Ten passes in a row have a chance of 1 in 40 at a rate of 0.6915.
    low, high = plain([1] * 10).interval()
    assert 0.5 < low < 0.025 ** (1 / 10)
    assert high == 1


def test_the_interval_leaves_out_just_the_limits_that_are_settled():
    draws = plain(np.arange(100) % 4 > 0)
    low, high = draws.interval()
    limits = low - 0.001, low + 0.001, 0.75, high - 0.001, high + 0.001
    assert [draws.reaches(limit) for limit in limits] == [True, None, None, None, False]


def test_a_limit_at_the_end_of_the_scale():
    assert [plain([1] * 500).reaches(1), plain([1] * 500 + [0]).reaches(1), plain([0]).reaches(0)] == [
        None,
        False,
        True,
    ]


def test_a_seed_gives_one_order_for_ever_and_cases_share_a_turn():
    assert turns(5, None, 0).tolist() == [2, 0, 1, 3, 4]
    assert turns(6, np.array([0, 1, 2, 0, 1, 2]), 0).tolist() == [2, 1, 0, 2, 1, 0]
