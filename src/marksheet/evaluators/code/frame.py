"""The frame form: a function from a DataFrame of datapoints to a DataFrame of scores."""

import inspect
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pandas as pd

from marksheet.datasets import frames
from marksheet.datasets.arrays import Indexes
from marksheet.datasets.rows import Rows
from marksheet.evaluators import paths
from marksheet.evaluators.code.loading import describe
from marksheet.evaluators.inputs import Input
from marksheet.evaluators.mapping import Resolved
from marksheet.evaluators.results import Results
from marksheet.evaluators.scorer import Call, Mark, Plan
from marksheet.model.errors import RowError, shown

_SAME_INDEX = "Build the result on the input's index: pd.DataFrame({'score': ...}, index=df.index)."


class FrameScorer:
    pass_fail = False
    stride: int | None = None

    def __init__(self, function: Callable[..., Any], options: Sequence[Input], plan: Plan) -> None:
        self.function, self.plan = function, plan
        self.parameter = next(iter(inspect.signature(function).parameters), "df")
        self.inputs: Sequence[Input] = ()
        literals = plan.mapping.literal_mapping
        self.options = {option.name: literals[option.name] for option in options if option.name in literals}

    def frame(self, rows: Rows, resolved: Resolved) -> pd.DataFrame:
        """Every field, and then the mapped inputs."""
        fields = self.plan.fields
        frame, mapped = frames.to_frame(rows, fields), {}
        for name, values in resolved.columns.items():
            field = paths.whole_field(self.plan.mapping.path_mapping[name], fields)
            mapped[name] = frame[field] if field in frame else frames.objects(values)
        for name, value in (mapped | {k: pd.Series([v] * len(rows)) for k, v in resolved.constants.items()}).items():
            frame[name] = value
        frame.index = frames.id_index(rows.id_array)
        return frame

    def _remedy(self, frame: pd.DataFrame) -> str:
        if self.parameter not in frame:
            return _SAME_INDEX
        return f"A lone parameter gets a DataFrame. To get one row's value, annotate it: `{self.parameter}: str`."

    def bind(self, rows: Rows, resolved: Resolved, mark: Mark, deadline: float) -> Call:
        frame = self.frame(rows, resolved)

        def call(indexes: Indexes, results: Results) -> None:
            start, stop = int(indexes[0]), int(indexes[-1]) + 1
            self.score(
                frame.iloc[start:stop] if stop - start == len(indexes) else frame.iloc[indexes], indexes, results
            )

        return call

    def score(self, frame: pd.DataFrame, indexes: Indexes, results: Results) -> None:
        ids, index = frame.index, frames.multi_index(frame.index)
        try:
            returned = self.function(frame.set_axis(index), **self.options)
        except (AttributeError, TypeError, ValueError) as error:
            if self.parameter not in frame:
                raise
            raise RowError(f"{self._remedy(frame)} It raised {describe(error)}") from None
        if inspect.iscoroutine(returned):
            import asyncio

            returned = asyncio.run(returned)
        if isinstance(returned, pd.Series):
            returned = returned.to_frame("score")
        if isinstance(returned, bool | int | float | str) and self.parameter not in (*frame.columns, "df", "frame"):
            raise RowError(
                f"The function returned a {type(returned).__name__}, not a DataFrame. A lone parameter gets a "
                f"DataFrame. To get one row's value, name it after a field and annotate it, as in `output: str`."
            )
        if not isinstance(returned, pd.DataFrame):
            raise RowError(f"The function returned a {type(returned).__name__}, not a DataFrame. {self._remedy(frame)}")
        if "score" not in returned and "label" not in returned:
            raise RowError(f"The result has no column `score`. Its columns are {shown(list(returned.columns))}.")
        if returned.index.is_(index):
            _record(returned, indexes, results)
        else:
            _join(returned, ids, indexes, results)


def _join(returned: pd.DataFrame, ids: pd.Index, indexes: Indexes, results: Results) -> None:
    given = returned.index.get_level_values(0)
    places = ids.get_indexer(given)
    if (places < 0).any():
        raise RowError(f"The result has the unknown id {shown(given[places < 0].tolist()[0])}. {_SAME_INDEX}")
    counts = np.bincount(places, minlength=len(ids))
    once = counts[places] == 1
    _record(returned[once], indexes[places[once]], results)
    for place in np.flatnonzero(counts != 1).tolist():
        found = "no row" if counts[place] == 0 else f"{counts[place]} rows"
        results.fail(int(indexes[place]), f"The result has {found} for this id. Return one row for each datapoint.")


def _record(returned: pd.DataFrame, indexes: Indexes, results: Results) -> None:
    if not returned.columns.is_unique:
        raise RowError(f"The result has two columns of one name: {shown(list(returned.columns))}.")
    if (score := returned.get("score")) is not None and score.dtype.kind in "biuf":
        results.put_scores(indexes, score.to_numpy(np.float64, na_value=np.nan))
    else:
        results.put(indexes, [None] * len(indexes) if score is None else score.tolist())
    for name, target in (
        ("label", results.label),
        ("explanation", results.rationale),
        ("rationale", results.rationale),
    ):
        if name in returned:
            target[indexes] = returned[name].astype("str").to_numpy(object, na_value=None)  # type: ignore[call-overload]
