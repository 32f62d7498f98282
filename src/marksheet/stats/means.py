"""The mean of some scores with its interval: the one rule for a summary and for any group of a report."""

import math
import sys
from typing import NamedTuple

from marksheet.model.analysis import Interval
from marksheet.model.totals import Totals
from marksheet.stats import intervals
from marksheet.stats.intervals import Bounds, clipped, hull, wilson, with_unseen

# A sum that overflows stays at this value, which JSON can hold and which marks it as lost.
OVERFLOW = sys.float_info.max
STOPPED_EARLY = "The run stopped when its gates were settled, so the usual interval would not hold. Resume it for one."
ANYTIME = "The interval allows for the run's early stop, so it is wider than the usual one."


class Mean(NamedTuple):
    """`note` says why a figure is undefined. `units` counts the cases, where rows are trials."""

    mean: float | None
    ci: Interval | None = None
    standard_error: float | None = None
    note: str | None = None
    units: int | None = None


def of(totals: Totals, declared: Bounds, is_rate: bool) -> Mean:
    """Over the scored rows that have a number."""
    found = _estimate(totals, declared, is_rate)._replace(units=totals.units.count if totals.units else None)
    if (anytime := totals.anytime) and anytime.numbers == totals.numbers > 0:
        return stopped_early(found, anytime.ci)
    return found


def stopped_early(mean: Mean, ci: Interval | None) -> Mean:
    """With an interval that holds though the scores themselves chose when to stop, or with none."""
    return mean._replace(ci=ci, standard_error=None, note=ANYTIME if ci else STOPPED_EARLY)


def _estimate(totals: Totals, declared: Bounds, is_rate: bool) -> Mean:
    n, units, lowest, highest = totals.numbers, totals.units, totals.lowest, totals.highest
    if lowest is None or highest is None:
        return Mean(None, note="The results have labels but no scores." if totals.scored else "No row was scored.")
    if totals.sum == OVERFLOW:
        return Mean(None, note="The scores are too large for a mean.")
    # Rounding in the sum must not carry the mean past the scores themselves.
    mean, cases = min(max(totals.sum / n, lowest), highest), units.count if units else n
    if totals.squares == OVERFLOW or (units and cases > 1 and units.error is None):
        return Mean(mean, note="The scores are too large for an interval.")
    if n < 2 and not is_rate:
        return Mean(mean, note="An interval needs at least two scores.")
    if cases < min(n, 2):
        return Mean(mean, note="An interval needs at least two cases, and these rows are trials of one.")
    bounds = (0.0, 1.0) if is_rate else hull(declared, (lowest, highest))
    error = math.sqrt(totals.squares / (n - 1) / n) if n > 1 else None
    if is_rate:
        ci = wilson(round(totals.sum), n)
    elif lowest < highest:
        ci = intervals.t_interval(mean, totals.squares, n)
    elif math.isfinite(bounds[1] - bounds[0]):
        ci = with_unseen(mean, bounds, cases)
    else:
        return Mean(mean, note="Every score is the same, so an interval needs the evaluator's min and max.")
    if units and units.error is not None and cases < n:
        margin = intervals.t_quantile(units.df) * units.error
        # Cases can agree by chance, so they never make a mean surer than its rows do.
        ci, error = hull(ci, (mean - margin, mean + margin)), max(error or 0.0, units.error)
        if is_rate:
            ci = hull(ci, with_unseen(mean, bounds, units.df + 1))
    return Mean(mean, clipped(ci, bounds), error)
