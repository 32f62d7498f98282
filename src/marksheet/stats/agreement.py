"""How well an evaluator's answers match the truth."""

import math

import numpy as np
from numpy.typing import NDArray

from marksheet.datasets.arrays import Indexes
from marksheet.model.analysis import Interval
from marksheet.stats.intervals import Z, clipped, hull, t_quantile, with_unseen
from marksheet.stats.scores import Floats, Mask
from marksheet.stats.units import spread, sums_by_unit

Counts = NDArray[np.int64]


def macro_f1(counts: Counts) -> float:
    """Over the labels that are true or given at least once."""
    totals = counts.sum(0) + counts.sum(1)
    return float((2 * counts.diagonal()[totals > 0] / totals[totals > 0]).mean())


def kappa(counts: Counts) -> float | None:
    """Cohen's kappa (1960). It is undefined where both sides always give the one same label."""
    return kappa_of(int(counts.sum()), int(counts.trace()), int(counts.sum(0) @ counts.sum(1)))


def kappa_of(n: int, agreed: int, by_chance: int) -> float | None:
    """`by_chance` is the sum, over the labels, of the product of how often each side gave it."""
    return None if by_chance == n * n else (n * agreed - by_chance) / (n * n - by_chance)


def _ranks(values: Floats) -> Floats:
    _, which, counts = np.unique(values, return_inverse=True, return_counts=True)
    ranks: Floats = (np.cumsum(counts) - (counts - 1) / 2)[which]
    return ranks


def pearson(a: Floats, b: Floats) -> float | None:
    if len(a) < 2 or a.min() == a.max() or b.min() == b.max():
        return None
    # Scaled first, so that huge scores do not overflow when squared.
    return float(np.corrcoef(a / np.abs(a).max(), b / np.abs(b).max())[0, 1])


def spearman(a: Floats, b: Floats) -> float | None:
    return pearson(_ranks(a), _ranks(b))


def _powered(truth: Floats, judged: Floats, weights: Floats, rest: Floats) -> tuple[float, float, float]:
    """The estimate of PPI++ (arXiv 2311.01453) from weighted labelled rows, its standard error, and its lambda."""
    n, moments = float(weights.sum()), np.cov(truth, judged, aweights=weights, ddof=0)
    if len(rest) and moments[1, 1] > 0:
        weight = min(max(float(moments[0, 1] / ((1 + n / len(rest)) * moments[1, 1])), 0.0), 1.0)
        level, noise = weight * float(rest.mean()), weight**2 * float(rest.var()) / len(rest)
    else:
        weight = level = noise = 0.0
    residual = truth - weight * judged
    mean = float(np.average(residual, weights=weights))
    return level + mean, math.sqrt(noise + float(np.average(np.square(residual - mean), weights=weights)) / n), weight


def corrected_rate(truth: Floats, judged: Floats, rest: Floats, units: Indexes | None = None) -> tuple[float, Interval]:
    """A pass rate from a random sample's labels and scores, and the scores of the rest.

    The plain interval is overconfident with few labels, so for the interval alone each of the four cells of label by
    score gets z²/4 pseudo-rows. That is a heuristic, whose coverage the tests simulate.

    If rows are trials, `units` gives the unit of sampling of each labelled row, and then of each of the rest.
    """
    rate = min(max(_powered(truth, judged, np.ones(len(truth)), rest)[0], 0.0), 1.0)
    weights = np.concatenate([np.ones(len(truth)), np.full(4, Z * Z / 4)])
    centre, error, weight = _powered(np.append(truth, [0, 0, 1, 1]), np.append(judged, [0, 1, 0, 1]), weights, rest)
    ci = hull((centre - Z * error, centre + Z * error), (rate, rate))
    if units is not None:
        # Each row's part in the estimate's error, scaled so that the error is their mean.
        parts = (truth - weight * judged, weight * rest)
        terms = np.concatenate([(part - part.mean()) * len(units) / len(part) for part in parts if len(part)])
        if (among := spread(*sums_by_unit(terms, units))).count < len(units):
            shared = max((among.error or 0.0) ** 2 - float(terms.var()) / len(terms), 0.0)
            margin = t_quantile(among.df) * math.sqrt(error**2 + shared) if among.count > 1 else 1.0
            ci = hull(ci, (centre - margin, centre + margin), with_unseen(rate, (0.0, 1.0), among.df + 1))
    return rate, clipped(ci, (0.0, 1.0))


def usable_start(labelled: Mask) -> int:
    """How much of a sample to correct from: its longest start in which labelled rows lead the others by the most.

    Any start of a random order is a random sample. So a few gaps are passed over, and stray labels far ahead wait.
    """
    lead = np.append(0, np.cumsum(np.where(labelled, 1, -1)))
    return len(labelled) - int(lead[::-1].argmax())


def rate_with_gaps(truth: Floats, judged: Floats, rest: Floats, units: Indexes | None = None) -> tuple[float, Interval]:
    """`corrected_rate`, where some rows of the sample have NaN for their truth.

    Rows that are skipped or argued over are the hard ones, so they cannot be taken to be like the others. The rate is
    that of the others, but the interval holds whether all the gaps pass or all fail.
    """
    if not (gaps := np.isnan(truth)).any():
        return corrected_rate(truth, judged, rest, units)
    rate = corrected_rate(truth[~gaps], judged[~gaps], np.append(judged[gaps], rest))[0]
    extremes = (corrected_rate(np.where(gaps, fill, truth), judged, rest, units)[1] for fill in (0.0, 1.0))
    return rate, hull((rate, rate), *extremes)


def carried_sample(sample: Indexes, drawn_from: Indexes, rows: Indexes, seed: int) -> Indexes:
    """A random sample of `rows`, in random order, that keeps what it can of one that was drawn from other rows.

    The sample is the start of an order by random keys. Rows that could not be drawn then get keys too, and join it
    if theirs are low enough, so each row has the same chance. Rows that are not among `rows` leave it.
    """
    random, new = np.random.default_rng(seed), np.setdiff1d(rows, drawn_from)
    keys, new_keys = np.sort(random.random(len(drawn_from)))[: len(sample)], random.random(len(new))
    joining = new_keys < keys[-1]
    merged: Indexes = np.append(sample, new[joining])[np.argsort(np.append(keys, new_keys[joining]))]
    return merged[np.isin(merged, rows)]
