"""One run's ids and scores, as a comparison reads them."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa

from marksheet.datasets.arrays import Indexes
from marksheet.model.runs import Series
from marksheet.service.views import RunView
from marksheet.stats.scores import Floats, Mask, Scores

_COLUMNS = ("position", "score", "error")


@dataclass
class Side:
    """The results of one series on the paired rows. A `score` is NaN where there is none."""

    series: Series
    score: Floats
    error: Mask

    @cached_property
    def scored(self) -> Mask:
        return ~np.isnan(self.score)


class RunResults:
    def __init__(self, view: RunView) -> None:
        self._view = view

    @cached_property
    def _whole(self) -> Scores | None:
        """Results on every row. They give the ids too, so that they are read once for both."""
        run = self._view.run
        found = next((each for each in run.series if each.summary.done == run.rows), None)
        return None if found is None else self._view.scores(found, (*_COLUMNS, "id"))

    @cached_property
    def ids(self) -> pa.ChunkedArray:
        if self._whole is not None:
            return self._whole.table["id"]
        return pa.chunked_array([rows.id_array for rows in self._view.batches(())])

    def side(self, series: Series, positions: Indexes) -> Side:
        scores, rows = self._whole, self._view.run.rows
        if scores is None or scores.series.name != series.name:
            scores = self._view.scores(series, _COLUMNS)
        score, error = scores.score, scores.error
        if len(score) < rows:
            score, error = np.full(rows, np.nan), np.zeros(rows, np.bool_)
            score[scores.position], error[scores.position] = scores.score, scores.error
        return Side(series, score[positions], error[positions])
