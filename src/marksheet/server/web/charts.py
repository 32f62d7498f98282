"""Where the marks of a chart go. Templates draw them."""

from collections.abc import Sequence
from dataclasses import dataclass

from marksheet.model.runs import Run, Summary

_MOST_TRENDS = 4


def place(value: float, low: float, high: float) -> float:
    """How far along an axis a value is, in percent."""
    return round(min(max((value - low) / (high - low), 0), 1) * 100, 2) if high > low else 50


@dataclass(frozen=True)
class Point:
    run: Run
    summary: Summary
    x: float
    y: float
    top: float
    bottom: float


@dataclass(frozen=True)
class Trend:
    evaluator: str
    low: float
    high: float
    is_rate: bool
    points: list[Point]


def trends(runs: Sequence[Run]) -> list[Trend]:
    """The mean of each series over the completed runs, oldest first. Different datasets have no common trend."""
    if len({run.dataset_id for run in runs}) != 1:
        return []
    history: dict[str, list[tuple[Run, Summary, float]]] = {}
    for run in sorted(runs, key=lambda run: run.id, reverse=True):
        for each in run.series:
            if each.status == "completed" and each.summary.mean is not None:
                history.setdefault(each.name, []).insert(0, (run, each.summary, each.summary.mean))
    return [_trend(name, own) for name, own in history.items() if len(own) > 1][:_MOST_TRENDS]


def _trend(name: str, history: list[tuple[Run, Summary, float]]) -> Trend:
    bounds = [summary.ci or (mean, mean) for _, summary, mean in history]
    low, high = min(each[0] for each in bounds), max(each[1] for each in bounds)
    points = [
        Point(
            run, summary, place(index + 0.5, 0, len(history)), *(100 - place(y, low, high) for y in (mean, *ci[::-1]))
        )
        for index, ((run, summary, mean), ci) in enumerate(zip(history, bounds))
    ]
    return Trend(name, low, high, all(summary.pass_rate for _, summary, _ in history), points)
