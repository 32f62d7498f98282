"""A watch's scores by period, and its failing rows, as DataFrames."""

import pandas as pd

from marksheet.model.periods import FailedRows, PeriodScores
from marksheet.sdk.decisions import frame

_FIGURES = ["rows", "scored", "errors", "waiting", "left_out", "mean", "ci", "before", "worse", "current", "labels"]


def scores_frame(found: PeriodScores) -> pd.DataFrame:
    rows = [([series.evaluator], period) for series in found.series for period in series.periods]
    return frame(["evaluator"], ["start", "end", *_FIGURES], rows).astype({"before": float, "worse": bool})


def failures_frame(found: FailedRows) -> pd.DataFrame:
    rows = [([each.id, each.data.get("input"), each.data.get("output")], each) for each in found.rows]
    made = frame(["id", "input", "output"], ["started_at", "session", "score", "label", "rationale"], rows)
    made.attrs = {"total": found.total, "only_failures": found.only_failures}
    return made
