"""Units of sampling: sets of rows, such as the trials of one task, that are not independent of one another."""

import math
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from marksheet.datasets import arrays
from marksheet.datasets.arrays import Indexes
from marksheet.model.runs import Units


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
    """An execution's scores by unit, as they come. Only their spread is stored, so a summary stays small."""

    def __init__(self, units: Indexes) -> None:
        """`units` gives the unit of each position."""
        self._units = units
        self._sizes, self._sums = np.zeros((2, units.max(initial=0) + 1))

    def add(self, results: pa.Table) -> None:
        scores = arrays.to_numpy(results["score"])
        counted = ~np.isnan(scores) & ~arrays.valid(results["error"])
        units = self._units[arrays.to_numpy(results["position"])[counted]]
        np.add.at(self._sizes, units, 1.0)
        with np.errstate(over="ignore", invalid="ignore"):
            np.add.at(self._sums, units, scores[counted])

    def spread(self) -> Units:
        return spread(self._sizes, self._sums)
