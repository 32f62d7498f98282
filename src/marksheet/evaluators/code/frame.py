"""The frame form: a function from a DataFrame of datapoints to a DataFrame of scores."""

import inspect
from collections.abc import Callable, Collection, Sequence
from typing import Any

import pandas as pd

from marksheet.datasets import frames
from marksheet.datasets.arrays import Indexes
from marksheet.datasets.rows import Rows
from marksheet.evaluators import paths
from marksheet.evaluators.code.frame_results import SAME_INDEX, record
from marksheet.evaluators.code.lineage import watching
from marksheet.evaluators.code.loading import describe
from marksheet.evaluators.inputs import Input
from marksheet.evaluators.mapping import Resolved
from marksheet.evaluators.results import Results
from marksheet.evaluators.returned import RESERVED
from marksheet.evaluators.scorer import Call, Mark, Plan
from marksheet.model.errors import RowError


class FrameScorer:
    pass_fail = False
    stride: int | None = None

    def __init__(
        self, function: Callable[..., Any], options: Sequence[Input], plan: Plan, needed: Collection[str] | None
    ) -> None:
        self.function, self.plan = function, plan
        self.fields = {name: field for name, field in plan.fields.items() if needed is None or name in needed}
        self.parameter = next(iter(inspect.signature(function).parameters), "df")
        self.inputs: Sequence[Input] = ()
        literals = plan.mapping.literal_mapping
        self.options = {option.name: literals[option.name] for option in options if option.name in literals}

    def frame(self, rows: Rows, resolved: Resolved) -> pd.DataFrame:
        """Every field that the function can reach, and then the mapped inputs."""
        frame, mapped = frames.to_frame(rows, self.fields), {}
        for name, values in resolved.columns.items():
            field = paths.whole_field(self.plan.mapping.path_mapping[name], self.plan.fields)
            mapped[name] = frame[field] if field in frame else frames.objects(values)
        for name, value in (mapped | {k: pd.Series([v] * len(rows)) for k, v in resolved.constants.items()}).items():
            frame[name] = value
        frame.index = frames.id_index(rows.id_array)
        return frame

    def _remedy(self, frame: pd.DataFrame) -> str:
        if self.parameter not in frame:
            return SAME_INDEX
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
        index = frames.multi_index(frame.index)
        try:
            returned = self.function(watching(frame.set_axis(index), RESERVED), **self.options)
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
        record(returned, frame, returned.index.is_(index), indexes, results)
