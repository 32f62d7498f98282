"""The mean of a period of traffic with its interval, and whether it is clearly worse than those before.

No row is read. Each hour keeps its scores' sums by lot, and all the turns of a session fall in one lot, whatever their
hour. Lots are therefore independent, and the spread among them allows for sessions (the method of random groups:
Wolter, Introduction to Variance Estimation, chapter 2).
"""

import math
from collections.abc import Iterable, Sequence
from functools import cached_property
from statistics import median

import numpy as np
from numpy.typing import NDArray

from marksheet.model.periods import By, History, Period
from marksheet.model.watches import LOTS, Sums
from marksheet.stats import beta
from marksheet.stats.exact import fisher
from marksheet.stats.intervals import Bounds, Z, clipped, t_quantile, wilson, with_unseen
from marksheet.stats.units import spread
from marksheet.stats.wording import figure

# How many periods back a period is compared with.
LOOK_BACK: dict[By, int] = {"hour": 7 * 24, "day": 14}
# The chance that a period of steady traffic is marked is below this, which is about once a year for a series.
_CHANCE: dict[By, float] = {"hour": 1e-4, "day": 1e-3}
_FEWEST_UNITS = 10
_FEWEST_PERIODS = 5
_ROUNDING = 1e-9
# Turns a median absolute deviation into a normal distribution's standard deviation, and says how well it does.
_MAD, _MAD_EFFICIENCY = 1.4826, 0.37


class Sample:
    """Scores, each of which stands for as many rows as its weight. Samples add up by their `sums`."""

    def __init__(self, sums: NDArray[np.float64]) -> None:
        self.sums, self.sizes, self.totals = sums, sums[:LOTS], sums[LOTS : 2 * LOTS]
        self.weight, self._weights_squared, self._squares, self._fractions, self._in_sessions = sums[-5:].tolist()

    @classmethod
    def of(cls, hours: Iterable[tuple[float, Sums]]) -> "Sample":
        sums = [0.0] * (2 * LOTS + 5)
        for weight, own in hours:
            for lot, (size, total) in own.lots.items():
                sums[lot] += weight * size
                sums[LOTS + lot] += weight * total
            more = weight * own.numbers, weight**2 * own.numbers, weight * own.squares, own.fractions, own.in_sessions
            sums[-5:] = map(sum, zip(sums[-5:], more))
        return cls(np.array(sums))

    @classmethod
    def joined(cls, samples: Iterable["Sample"]) -> "Sample":
        with np.errstate(over="ignore", invalid="ignore"):
            return cls(np.sum([each.sums for each in samples], axis=0))

    @property
    def usable(self) -> bool:
        """Whether it has scores, and their squares are not too large to add up."""
        return bool(self.weight > 0 and self._squares < 1e300)

    @property
    def binary(self) -> bool:
        return not self._fractions

    @property
    def has_sessions(self) -> bool:
        return bool(self._in_sessions)

    @cached_property
    def mean(self) -> float:
        mean = float(self.totals.sum() / self.weight)
        return min(max(mean, 0.0), 1.0) if self.binary else mean

    @cached_property
    def variance(self) -> float:
        """Of one score. What the subtraction leaves of equal scores is rounding."""
        square = self._squares / self.weight
        variance: float = square - self.mean**2
        return variance if variance > 1e-13 * square else 0.0

    @cached_property
    def rows(self) -> float:
        """Kish's effective number, which is the number of scores if they weigh the same."""
        return round(float(self.weight**2 / self._weights_squared), 6)

    @cached_property
    def units(self) -> float:
        """The effective number of sessions, from how unevenly they fill the lots. A row without one is its own."""
        if not self.has_sessions:
            return self.rows
        unevenness = float(self.sizes.var(ddof=1)) * LOTS
        return min(self.rows, self.weight**2 / unevenness) if unevenness else self.rows

    def interval(self, bounds: Bounds, is_rate: bool) -> tuple[float, float] | None:
        """Sessions shrink the number of scores by their design effect (Korn and Graubard 1998)."""
        n, df = self.rows, round(self.rows) - 1
        if self.has_sessions and n > 1:
            among = spread(self.sizes, self.totals)
            if among.error is None:
                return None
            df = min(df, among.df)
            # With few failures, the spread cannot show how alike a session's turns are, so they count as one.
            few = is_rate and min(self.mean, 1 - self.mean) * self.units < _FEWEST_UNITS
            n = min(n, self.variance / among.error**2) if among.error and self.variance else self.units
            n = min(n, self.units) if few else n
            n *= (Z / t_quantile(max(df, 1))) ** 2 if is_rate else 1
        if is_rate:
            return clipped(wilson(self.mean * n, n), (0.0, 1.0))
        if df < 1:
            return None
        if not self.variance:
            return with_unseen(self.mean, bounds, round(n)) if math.isfinite(bounds[1] - bounds[0]) else None
        margin = t_quantile(df) * math.sqrt(self.variance * self.rows / (self.rows - 1) / n)
        return clipped((self.mean - margin, self.mean + margin), bounds)


def is_worse(own: Sample, before: Sample, earlier: Sequence[Sample], sign: int, by: By) -> bool:
    """Whether neither chance nor the usual ups and downs explain it. `before` is all that is `earlier`.

    `sign` is 1 if higher is better, and -1 if lower is.
    """
    gap, chance = sign * (before.mean - own.mean), _CHANCE[by]
    if gap <= _ROUNDING * abs(before.mean) or min(own.units, before.units) < _FEWEST_UNITS:
        return False
    both, scale = Sample.joined([own, before]), 1 / own.units + 1 / before.units
    if both.binary:
        rare = _fisher(own, before, sign) < chance
    else:
        # A sample that misses a long tail has too small a variance, and one that meets it too extreme a mean.
        error = math.sqrt(max(own.variance, both.variance) * scale)
        rare = _t_tail(gap, error, min(own.units, before.units) - 1) < chance
    if not rare or (both.has_sessions and _by_lots(own, before, gap) >= chance):
        return False
    return _by_periods(earlier, gap, both.variance * scale) < chance


def _t_tail(gap: float, error: float, df: float) -> float:
    return beta.t_test_p(gap / error, df) / 2 if error else 0.0


def _fisher(own: Sample, before: Sample, sign: int) -> float:
    """Fisher's exact test, one-sided, on the effective counts. They are rounded against a mark."""
    n, others = int(own.units), int(before.units)
    share, usual = (1 - each.mean if sign > 0 else each.mean for each in (own, before))
    bad = math.floor(share * n + _ROUNDING)
    others_bad = math.ceil(usual * others - _ROUNDING)
    return fisher(bad, n - bad, others_bad, others - others_bad)


def _by_lots(own: Sample, before: Sample, gap: float) -> float:
    """By the jackknife that leaves one lot out of both, so that a few long sessions cannot make a mark."""
    shifts = [(each.totals - each.sizes * each.mean) / (each.weight - each.sizes) for each in (own, before)]
    lots = min(int(np.count_nonzero(each.sizes)) for each in (own, before))
    return _t_tail(gap, math.sqrt(np.square(shifts[0] - shifts[1]).sum()), lots - 1)


def _by_periods(earlier: Sequence[Sample], gap: float, noise: float) -> float:
    """Allows for means that vary beyond chance, as between day and night. Medians ignore a past outage."""
    large = [each for each in earlier if each.units >= _FEWEST_UNITS]
    if len(large) < _FEWEST_PERIODS:
        return 0.0
    middle = median(each.mean for each in large)
    deviation = _MAD * median(abs(each.mean - middle) for each in large)
    wandering = deviation**2 - median(each.variance / each.units for each in large)
    if wandering <= _ROUNDING * noise:
        return 0.0
    # Satterthwaite's degrees of freedom, since few periods give only a rough idea of the wandering.
    df = _MAD_EFFICIENCY * len(large) * (1 + noise / wandering) ** 2
    return _t_tail(gap, math.sqrt(wandering + noise), min(df, 1e4))


def remark(series: History, period: Period) -> str:
    """What a table says of a period beside its figures."""
    before = "" if period.before is None else figure(period.before, series.pass_rate)
    labels = [f"{label} {count:,}" for label, count in list(period.labels.items())[:5]]
    parts = [
        period.worse and f"Clearly worse than the {before} before",
        period.mean is None and ", ".join(labels),
        not period.current and "By the evaluator as it was",
        period.waiting and f"{period.waiting:,} waiting",
        period.left_out and f"{period.left_out:,} outside the sample or budget",
    ]
    return ". ".join(str(each) for each in parts if each)
