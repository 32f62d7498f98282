"""The results of a series as arrays, and the figures of any group of them."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from marksheet.datasets import arrays
from marksheet.datasets.arrays import Indexes
from marksheet.model.analysis import Figures
from marksheet.model.runs import Series
from marksheet.model.trials import FLAKY_LISTED
from marksheet.stats import means, reliability
from marksheet.stats.intervals import bounds_of
from marksheet.stats.totals import of_scores

Floats = NDArray[np.float64]
Mask = NDArray[np.bool_]


@dataclass
class Scores:
    """The results that a series has, in the order of its selection. `score` is NaN where there is none."""

    series: Series
    table: pa.Table
    case_names: reliability.Naming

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

    def figures(self, indexes: Indexes, units: Indexes | None = None) -> Figures:
        """`units` gives the unit of sampling of each position. Only for all results is every flaky case named."""
        scores, is_rate = self.score[indexes], self.series.summary.pass_rate
        has_number = ~np.isnan(scores)
        cases = None if units is None else units[self.position[indexes]]
        totals = of_scores(scores[has_number], None if cases is None else cases[has_number])
        totals.scored, errors = int(self.scored[indexes].sum()), int(self.error[indexes].sum())
        passes = None
        if is_rate and cases is not None and len(cases):
            listed = None if len(indexes) == len(self.table) else FLAKY_LISTED
            passes = reliability.of_scores(scores, cases, self.case_names, listed)
        mean = means.of(totals, bounds_of(self.series.output), is_rate)
        if self.series.status == "decided" and mean.mean is not None:
            ci = self.series.summary.ci if len(indexes) == len(self.table) else None
            mean = means.stopped_early(mean, ci)
        return Figures(
            evaluator=self.series.name,
            scored=totals.scored,
            abstained=len(indexes) - totals.scored - errors,
            errors=errors,
            pass_rate=is_rate,
            **mean._asdict(),
            **reliability.of(passes, self.series.output.direction == "MINIMIZE", errors > 0).reliability(),
        )
