"""The difference between two runs on the same rows. Its interval alone decides the verdict."""

import math
from collections.abc import Sequence

import numpy as np

from marksheet.model.analysis import Conclusion, Difference, Interval
from marksheet.model.evaluators import Direction
from marksheet.stats.intervals import Z, t_interval
from marksheet.stats.scores import Floats


def mcnemar(up: int, down: int) -> float:
    """The exact two-sided p of so lopsided a split of the rows that changed."""
    from scipy.special import bdtr

    return min(1.0, 2 * float(bdtr(min(up, down), up + down, 0.5))) if up + down else 1.0


def rate_interval(up: int, down: int, n: int) -> Interval:
    """The interval of a difference of paired rates, which holds at small counts.

    It spans two: the adjusted Wald interval of Bonett and Price (2012), and the exact one given the rows that changed.
    The second holds 0 whenever McNemar's p is 0.05 or more, so a verdict never goes against the p beside it.
    """
    from scipy.special import betaincinv

    rise, fall = (up + 1) / (n + 2), (down + 1) / (n + 2)
    margin = Z * math.sqrt((rise + fall - (rise - fall) ** 2) / (n + 2))
    low = float(betaincinv(up, down + 1, 0.025)) if up else 0.0
    high = float(betaincinv(up + 1, down, 0.975)) if down else 1.0
    changed = (up + down) / n
    return (
        max(min(rise - fall - margin, (2 * low - 1) * changed), -1.0),
        min(max(rise - fall + margin, (2 * high - 1) * changed), 1.0),
    )


def conclusion(ci: Interval | None, direction: Direction) -> Conclusion:
    if ci is None or direction == "NONE" or ci[0] <= 0 <= ci[1]:
        return "inconclusive"
    return "better" if (ci[0] > 0) == (direction == "MAXIMIZE") else "worse"


def difference(base: Floats, new: Floats, is_rate: bool, direction: Direction) -> Difference:
    if not (n := len(base)):
        return Difference(paired=0)
    change = new - base
    mean, up, down = float(change.mean()), int((change > 0).sum()), int((change < 0).sum())
    ci, p = None, None
    if is_rate:
        ci, p = rate_interval(up, down, n), mcnemar(up, down)
    elif n > 1:
        from scipy.special import stdtr

        squares = float(np.square(change - mean).sum())
        ci = t_interval(mean, squares, n)
        if squares > 1e-24 * n * mean * mean:
            p = 2 * float(stdtr(n - 1, -abs(mean) / math.sqrt(squares / (n - 1) / n)))
        elif (p := mcnemar(up, down)) >= 0.05 and mean:
            # A few rows that all moved alike have no spread, and prove no more than their signs do.
            ci = None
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
