"""A watch's scores by period, and its failing rows, as DataFrames."""

from datetime import datetime

import pandas as pd

from marksheet.model.periods import FailedRows, FailureQuery, PeriodScores
from marksheet.sdk.decisions import frame

_FIGURES = ["rows", "scored", "errors", "waiting", "left_out", "mean", "ci", "before", "worse", "current", "labels"]


def plain(moment: datetime | None) -> datetime | None:
    """A frame's times are pandas's own, which cannot be sent to a server."""
    return moment.to_pydatetime(warn=False) if isinstance(moment, pd.Timestamp) else moment


def query(evaluator: str, since: datetime | None, until: datetime | None, worse_than: float | None) -> FailureQuery:
    return FailureQuery(evaluator, plain(since), plain(until), worse_than)


def scores_frame(found: PeriodScores) -> pd.DataFrame:
    rows = [([series.evaluator], period) for series in found.series for period in series.periods]
    return frame(["evaluator"], ["start", "end", *_FIGURES], rows).astype({"before": float, "worse": bool})


def failures_frame(found: FailedRows) -> pd.DataFrame:
    rows = [([each.id, each.data.get("input"), each.data.get("output")], each) for each in found.rows]
    made = frame(["id", "input", "output"], ["started_at", "session", "score", "label", "rationale"], rows)
    made.attrs = {"total": found.total, "only_failures": found.only_failures}
    return made
