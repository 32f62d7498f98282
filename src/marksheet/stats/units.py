"""Units of sampling: sets of rows, such as the trials of one task, that are not independent of one another."""

import math
from collections import defaultdict
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from msgspec import structs
from numpy.typing import NDArray

from marksheet.datasets import arrays, pieces
from marksheet.datasets.arrays import Indexes
from marksheet.model.totals import Totals, Units
from marksheet.model.trials import FLAKY_LISTED
from marksheet.stats import reliability

# A case's key may go on after this with a digest, where its value is too long to keep.
KEY_END = "…\0"


class Cases(NamedTuple):
    """`units` gives the case of each position, as its index among `keys`."""

    units: Indexes
    keys: pa.Array

    def names(self, units: Indexes) -> list[str]:
        keys = self.keys.take(arrays.from_numpy(units)).to_pylist()
        return [key.rpartition("\0")[0] if KEY_END in key else key for key in keys]


def sums_by_unit(values: NDArray[np.float64], units: Indexes) -> tuple[NDArray[Any], NDArray[Any]]:
    """The number of values in each unit that has any, and their sum."""
    if len(units) and units.max() > 8 * len(units):
        # A small group of a large run should not pay for all of the run's units.
        units = np.unique(units, return_inverse=True)[1]
    sizes = np.bincount(units)
    return sizes[sizes > 0], np.bincount(units, values)[sizes > 0]


def spread(sizes: NDArray[Any], sums: NDArray[Any]) -> Units:
    """The cluster-robust standard error, by the jackknife that leaves out one unit at a time (CR3).

    For units of one size it is the standard error of their means. Where a few units hold many of the rows, the usual
    formula (CR1) is too small, and those few decide the spread, so Kish's effective count gives the degrees of freedom.
    """
    if (count := int(np.count_nonzero(sizes))) < 2:
        return Units(count)
    n = float(sizes.sum())
    with np.errstate(over="ignore", invalid="ignore"):
        shifts = (sums - sizes * (sums.sum() / n)) / (n - sizes)
        error = math.sqrt(np.square(shifts).sum() * (count - 1) / count)
    effective = int(n * n / np.square(sizes).sum() + 1e-6)
    # With uneven units, the one further degree is what keeps simulated errors under 6 in 100.
    df = count - 1 if effective == count else max(effective - 2, 1)
    return Units(count, error if math.isfinite(error) else None, df)


class Tally:
    """An execution's scores by series and unit, as they come. Only their spread is stored, so a summary stays small."""

    def __init__(self, cases: Cases) -> None:
        self._units, self._names = cases.units, cases.names
        self._trials = np.bincount(cases.units, minlength=1)
        count = len(self._trials)
        # The number of scores in each unit, and their sum.
        self._series: defaultdict[str | None, NDArray[np.float64]] = defaultdict(lambda: np.zeros((2, count)))

    def add(self, piece: pa.Table) -> None:
        sound, positions = ~arrays.valid(piece["error"]), arrays.to_numpy(piece["position"])
        for key in (None, *pieces.keys(piece)):
            scores = pieces.measure(piece, key)
            counted, (sizes, sums) = ~np.isnan(scores) & sound, self._series[key]
            units = self._units[positions[counted]]
            np.add.at(sizes, units, 1.0)
            with np.errstate(over="ignore", invalid="ignore"):
                np.add.at(sums, units, scores[counted])

    def spread(self, key: str | None, binary: bool) -> Units:
        sizes, sums = self._series[key]
        passes = reliability.counted(self._trials, sizes, sums, self._names, FLAKY_LISTED) if binary else None
        return structs.replace(spread(sizes, sums), passes=passes)


def set_spreads(totals: Totals, tally: Tally | None) -> Totals:
    """Give each series its spread among units. Without a tally, rows are not trials."""
    for key, own in [(None, totals), *totals.keyed.items()]:
        own.units = tally.spread(key, own.binary and own.numbers > 0) if tally else None
    return totals
