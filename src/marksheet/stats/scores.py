"""An execution's results as arrays, and the figures of any group of them."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from marksheet.datasets import arrays
from marksheet.datasets.arrays import Indexes
from marksheet.model.analysis import Figures, Interval
from marksheet.model.runs import Execution
from marksheet.stats.intervals import t_interval, t_quantile, wilson

Floats = NDArray[np.float64]
Mask = NDArray[np.bool_]


@dataclass
class Scores:
    """The results that an execution has, in the order of its selection. `score` is NaN where there is none."""

    execution: Execution
    table: pa.Table

    @cached_property
    def position(self) -> Indexes:
        return arrays.to_numpy(self.table["position"])

    @cached_property
    def score(self) -> Floats:
        return arrays.to_numpy(self.table["score"])

    @cached_property
    def error(self) -> Mask:
        return arrays.valid(self.table["error"])

    @cached_property
    def scored(self) -> Mask:
        return ~np.isnan(self.score) | arrays.valid(self.table["label"])

    def id_at(self, index: int) -> str:
        return str(self.table["id"][index].as_py())

    def among(self, positions: Indexes, rows: int) -> Indexes:
        """The indexes of those of some positions that have a result, in a selection of so many rows."""
        return positions if len(self.table) == rows else np.flatnonzero(np.isin(self.position, positions))

    def figures(self, indexes: Indexes, clusters: Indexes | None = None) -> Figures:
        """`clusters` gives the cluster of each position."""
        scores, is_rate = self.score[indexes], self.execution.summary.pass_rate
        has_number = ~np.isnan(scores)
        values = scores[has_number]
        scored, errors = int(self.scored[indexes].sum()), int(self.error[indexes].sum())
        mean, ci, note = float(values.mean()) if len(values) else None, None, None
        if mean is None:
            note = "The results have labels but no scores." if scored else "No row was scored."
        elif clusters is not None:
            ci = clustered_interval(values, clusters[self.position[indexes][has_number]], is_rate)
            note = None if ci else "An interval needs at least two clusters."
        elif is_rate:
            ci = wilson(round(values.sum()), len(values))
        elif len(values) > 1:
            ci = t_interval(mean, float(np.square(values - mean).sum()), len(values))
        else:
            note = "An interval needs at least two scores."
        return Figures(self.execution.name, scored, len(indexes) - scored - errors, errors, mean, ci, is_rate, note)


def clustered_interval(values: Floats, clusters: Indexes, is_rate: bool) -> Interval | None:
    """By the cluster-robust standard error (CR1), with one degree of freedom fewer than the clusters."""
    mean, count = float(values.mean()), int(np.count_nonzero(np.bincount(clusters)))
    if count < 2:
        return None
    sums = np.bincount(clusters, values - mean)
    margin = t_quantile(count - 1) * math.sqrt(count / (count - 1) * np.square(sums).sum()) / len(values)
    if not is_rate:
        return mean - margin, mean + margin
    # With every row alike the standard error is 0, which would claim certainty. Each cluster then counts once.
    return wilson(round(mean * count), count) if mean in (0, 1) else (max(mean - margin, 0.0), min(mean + margin, 1.0))
