"""Finds out, on a few rows, whether a frame function's scores depend on other rows.

Two signs count. The function may score a row differently in different company. Or it may be seen to ask pandas for a
figure over the rows, which catches a rare effect, such as an outlier test, that a small sample would not show.
"""

import sys
import time
from collections.abc import Callable
from types import FrameType
from typing import Any

import numpy as np
import pandas as pd

from marksheet.datasets.arrays import Indexes
from marksheet.evaluators.code.frame import FrameScorer
from marksheet.evaluators.code.loading import user_files
from marksheet.evaluators.results import Results
from marksheet.model.datasets import UID

_ACROSS_ROWS = frozenset(
    """mean median mode std var sem min max sum prod quantile describe rank duplicated drop_duplicates value_counts
    nunique groupby shift diff pct_change cumsum cumprod cummin cummax rolling expanding ewm nlargest nsmallest idxmin
    idxmax ffill bfill interpolate corr cov qcut""".split()  # noqa: SIM905
)
_QUICK_SECONDS = 0.1


class _Probe:
    def __init__(self, scorer: FrameScorer, before_call: Callable[[], None]) -> None:
        self.scorer, self.before_call, self.asked = scorer, before_call, False

    def watch(self, frame: FrameType, event: str, argument: Any) -> None:
        if frame.f_code.co_name not in _ACROSS_ROWS or self.asked:
            return
        caller = frame.f_back
        while caller and caller.f_globals.get("__name__", "").startswith(("numpy.", "pandas.util.")):
            caller = caller.f_back
        subject = frame.f_locals.get("self", frame.f_locals.get("x"))
        if caller and caller.f_code.co_filename in user_files and isinstance(subject, pd.Series | pd.DataFrame):
            self.asked = UID in subject.index.names and frame.f_locals.get("axis") not in (1, "columns")

    def run(self, frame: pd.DataFrame, chosen: Indexes, watched: bool = False) -> Results | None:
        """The results of these rows in one call, or None if it raises."""
        results, before = Results(len(frame)), sys.gettrace()
        self.before_call()
        try:
            if watched:
                sys.settrace(self.watch)
            self.scorer.score(frame.iloc[chosen], chosen, results)
        except BaseException:
            return None
        finally:
            sys.settrace(before)
        return results

    def differs(self, frame: pd.DataFrame, together: Results, chosen: Indexes) -> bool:
        apart = self.run(frame, chosen)
        return apart is None or not (
            np.allclose(together.score[chosen], apart.score[chosen], rtol=1e-5, atol=1e-9, equal_nan=True)
            and (together.label[chosen] == apart.label[chosen]).all()
            and (together.rationale[chosen] == apart.rationale[chosen]).all()
            and (together.error[chosen] == apart.error[chosen]).all()
        )

    def depends(self, sample: pd.DataFrame, again: bool = True) -> bool:
        # A copy of the first row shows a function that looks for repeats.
        frame = sample.iloc[[*range(len(sample)), 0]].set_axis(pd.Index([*sample.index, f"{sample.index[0]} (copy)"]))
        every = np.arange(len(frame))
        if (together := self.run(frame, every, watched=True)) is None:
            sound = [row for row in range(len(sample)) if again and self.run(frame, every[row : row + 1])]
            return self.depends(sample.iloc[sound], again=False) if sound else self.asked or not again
        if self.asked:
            return True
        groups = [every[:1], every[1:2], every[2:]] + ([every[:-1:2], every[-2:-1]] if len(every) > 4 else [])
        if not any(self.differs(frame, together, group) for group in groups if len(group)):
            return False
        # A function that disagrees with itself is random, which says nothing of its neighbours.
        return not self.differs(frame, together, every)


def depends_on_others(scorer: FrameScorer, sample: pd.DataFrame, before_call: Callable[[], None]) -> bool:
    """A slow function is tried on three rows only, so that its first results are not held up."""
    probe, started = _Probe(scorer, before_call), time.monotonic()
    few = sample.iloc[np.unique([0, len(sample) // 2, len(sample) - 1])]
    if probe.depends(few):
        return True
    return len(sample) > len(few) and time.monotonic() - started < 2 * _QUICK_SECONDS and probe.depends(sample)
