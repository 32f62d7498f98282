"""The difference between two runs on the same rows. Its interval alone decides the verdict."""

import math
from collections.abc import Sequence

import numpy as np

from marksheet.datasets.arrays import Indexes
from marksheet.model.analysis import Conclusion, Difference, Interval
from marksheet.model.output_configs import Direction
from marksheet.stats import beta
from marksheet.stats.intervals import UNBOUNDED, Bounds, Z, clipped, hull, t_quantile, unseen_share
from marksheet.stats.scores import Floats
from marksheet.stats.units import spread, sums_by_unit

# The fewest changes whose signs alone can give a p below 0.05.
_FEWEST_CHANGED = 6


def mcnemar(up: int, down: int) -> float:
    """The exact two-sided p of so lopsided a split of the rows that changed."""
    return 1.0 if abs(up - down) < 2 else 2 * beta.below(max(up, down), min(up, down) + 1, 0.5)


def rate_interval(up: int, down: int, n: int) -> Interval:
    """The interval of a difference of paired rates, which holds at small counts.

    It spans two: the adjusted Wald interval of Bonett and Price (2012), and the exact one given the rows that changed.
    The second holds 0 whenever McNemar's p is 0.05 or more, so a verdict never goes against the p beside it.
    """
    rise, fall = (up + 1) / (n + 2), (down + 1) / (n + 2)
    margin = Z * math.sqrt((rise + fall - (rise - fall) ** 2) / (n + 2))
    low = beta.quantile(up, down + 1, 0.025) if up else 0.0
    high = beta.quantile(up + 1, down, 0.975) if down else 1.0
    changed = (up + down) / n
    return (
        max(min(rise - fall - margin, (2 * low - 1) * changed), -1.0),
        min(max(rise - fall + margin, (2 * high - 1) * changed), 1.0),
    )


def conclusion(ci: Interval | None, direction: Direction) -> Conclusion:
    if ci is None or direction == "NONE" or ci[0] <= 0 <= ci[1]:
        return "inconclusive"
    return "better" if (ci[0] > 0) == (direction == "MAXIMIZE") else "worse"


def _t_test(mean: float, error: float, df: int, up: int, down: int) -> tuple[Interval | None, float]:
    """The interval and p of a mean change, in which so many rows or units went up and down."""
    if error > 1e-12 * abs(mean):
        margin = t_quantile(df) * error
        return (mean - margin, mean + margin), beta.t_test_p(mean / error, df)
    # Cases that all moved alike have no spread, and prove no more than their signs do. Unseen ones may move back.
    p, margin = mcnemar(up, down), 2 * abs(mean) * unseen_share(df + 1)
    return None if mean and p >= 0.05 else (mean - margin, mean + margin), p


def _tested(change: Floats, is_rate: bool, units: Indexes | None, reach: float) -> tuple[Interval | None, float | None]:
    """The interval and p of the mean change. `reach` is how far one row's score can move."""
    n, mean = len(change), float(change.mean())
    count, up, down = n, int((change > 0).sum()), int((change < 0).sum())
    ci: Interval | None
    if is_rate:
        ci, p = rate_interval(up, down, n), mcnemar(up, down)
    elif n > 1:
        ci, p = _t_test(mean, math.sqrt(np.square(change - mean).sum() / (n - 1) / n), n - 1, up, down)
    else:
        return None, None
    if units is not None:
        sizes, sums = sums_by_unit(change, units)
        count, up, down = len(sizes), int((sums > 0).sum()), int((sums < 0).sum())
    if count < n:
        if (among := spread(sizes, sums)).error is None:
            return None, None
        by_unit, p_by_unit = _t_test(mean, among.error, among.df, up, down)
        # Units can agree by chance, so they never make a difference surer than its rows do.
        ci, p = ci and by_unit and hull(ci, by_unit), max(p, p_by_unit)
        if up + down < _FEWEST_CHANGED:
            # However many trials they have, so few units all move one way by chance too often.
            ci, p = ci and hull(ci, (0.0, 0.0)), max(p, mcnemar(up + down, 0))
    if ci and (count < n or not is_rate) and up + down < min(_FEWEST_CHANGED, count / 2):
        # Hardly any case changed, so the sample does not show how large a change can be.
        margin = reach * unseen_share(count)
        ci = hull(ci, (mean - margin, mean + margin))
    return ci if ci and ci[0] < ci[1] else None, p


def difference(
    base: Floats,
    new: Floats,
    is_rate: bool,
    direction: Direction,
    units: Indexes | None = None,
    bounds: Bounds = UNBOUNDED,
) -> Difference:
    """`units` gives each pair's unit of sampling, if rows are trials. `bounds` are those of a score."""
    if not (n := len(base)):
        return Difference(paired=0)
    change = new - base
    mean, up, down = float(change.mean()), int((change > 0).sum()), int((change < 0).sum())
    if is_rate:
        reach = most = 1.0
    else:
        seen = float(max(base.max(), new.max()) - min(base.min(), new.min()))
        most = max(bounds[1] - bounds[0], seen)
        reach = most if math.isfinite(most) else seen
    ci, p = _tested(change, is_rate, units, reach)
    ci = ci and clipped(ci, (-most, most))
    improved, regressed = (down, up) if direction == "MINIMIZE" else (up, down)
    return Difference(
        paired=n,
        base=float(base.mean()),
        new=float(new.mean()),
        difference=mean,
        ci=ci,
        p=p,
        improved=improved,
        regressed=regressed,
        verdict=conclusion(ci, direction),
    )


def holm(values: Sequence[float | None]) -> list[float | None]:
    """P-values adjusted for their number (Holm 1979)."""
    ranked = sorted((p, index) for index, p in enumerate(values) if p is not None)
    adjusted: list[float | None] = [None] * len(values)
    highest = 0.0
    for rank, (p, index) in enumerate(ranked):
        adjusted[index] = highest = min(1.0, max(highest, p * (len(ranked) - rank)))
    return adjusted
