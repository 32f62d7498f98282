"""Evidence about a bounded mean that stays valid however often it is looked at.

Waudby-Smith and Ramdas, "Estimating means of bounded random variables by betting" (2024). A gambler bets that the next
draw lies above a limit. If the mean does not, the wealth is a nonnegative supermartingale, and by Ville's inequality it
ever reaches 1 / risk with a chance of at most `risk`.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from marksheet.datasets.arrays import Indexes
from marksheet.model.analysis import Interval

Floats = NDArray[np.float64]

RISK = 0.05
# The wealth is split among gamblers who each stake one share of theirs. Small stakes win where the mean is near the
# limit. That takes many draws anyway, so they start with less.
_STAKES = (0.9, 0.6, 0.4, 0.27, 0.18, 0.12, 0.07, 0.035, 0.015, 0.006, 0.002)
_FUNDS = np.log([0.1, 0.15, 0.17, 0.19, 0.17, 0.1, 0.05, 0.03, 0.02, 0.01, 0.01])
_HALVINGS = 24


def turns(rows: int, units: Indexes | None, seed: int) -> Indexes:
    """When each position is drawn, from 0. The rows of one unit of sampling share a turn."""
    # NumPy never changes this generator's stream, so a run that is resumed after an upgrade keeps its order.
    order = np.random.RandomState(seed % 2**32).permutation(rows if units is None else int(units.max()) + 1)
    return order if units is None else order[units]


class Draws(NamedTuple):
    """The first draws of `population`, in order: the sum of each one's values, and their number.

    No draw has more than `largest` values, and each value is within `bounds`. The mean is over values, not draws.
    """

    sums: Floats
    sizes: Floats
    bounds: Interval
    population: int
    largest: int = 1

    @property
    def mean(self) -> float | None:
        return float(self.sums.sum() / count) if (count := self.sizes.sum()) else None

    def mirrored(self) -> "Draws":
        return self._replace(sums=-self.sums, bounds=(-self.bounds[1], -self.bounds[0]))

    def evidence(self, limit: float) -> float:
        """The logarithm of the wealth from betting that the mean is `limit` or more."""
        lowest, highest = self.bounds
        if self.mean is None or limit > highest:
            return -math.inf
        if limit <= lowest:
            return math.inf
        return float(self.wealth(limit, [-1])[0])

    def wealth(self, limit: float, after: slice | list[int] = slice(None)) -> Floats:
        """The evidence `after` some of the draws, for a limit above the lowest value."""
        gains = (self.sums - limit * self.sizes) / (self.largest * (limit - self.bounds[0]))
        # Draws are not put back, so after low ones the rest are expected to be higher. Paying for that, and taking no
        # credit for the reverse, makes the bet fair both for these rows and for the population that they came from.
        owed = np.maximum((gains - np.cumsum(gains)) / (self.population - np.arange(len(gains))), 0)
        fair = np.maximum((gains - owed) / (1 + owed), -1)
        each = [fund + np.log1p(stake * fair).cumsum()[after] for fund, stake in zip(_FUNDS, _STAKES)]
        together: Floats = np.logaddexp.reduce(each)
        return together

    def reaches(self, limit: float, risk: float = RISK) -> bool | None:
        """Whether the mean is `limit` or more. None if the draws cannot tell yet. Each answer takes half the risk."""
        if self.evidence(limit) >= _goal(risk):
            return True
        if limit == self.bounds[1]:
            # Only a mean of nothing but the highest value reaches it, so one other is proof.
            return None if self.mean is None or math.isclose(self.mean, limit, rel_tol=1e-12) else False
        return False if self.mirrored().evidence(-limit) >= _goal(risk) else None

    def interval(self, risk: float = RISK) -> Interval:
        """The means that have not been ruled out."""
        return self._floor(risk), 0.0 - self.mirrored()._floor(risk)

    def _floor(self, risk: float) -> float:
        low, high = self.bounds
        for _ in range(_HALVINGS):
            middle = (low + high) / 2
            low, high = (middle, high) if self.evidence(middle) >= _goal(risk) else (low, middle)
        return low

    def soonest(self, limit: float, risk: float = RISK) -> int:
        """How many more draws will very likely be needed before `reaches` can tell. It only plans the work."""
        count, evidence = len(self.sums), max(self.evidence(limit), self.mirrored().evidence(-limit))
        if not math.isfinite(evidence):
            return count // 2
        # Evidence grows by at most about its pace so far, which the mixture's own cost understates.
        pace = (max(evidence, 0) + 2) / count
        return max(int(min((_goal(risk) - evidence) / pace / 3, count / 2)), 0)


def _goal(risk: float) -> float:
    return math.log(2 / risk)
