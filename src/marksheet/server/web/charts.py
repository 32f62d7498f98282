"""Where the marks of a chart go. Templates draw them."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

from marksheet.model.runs import Run, Series

_MOST_NAMED = 4


def place(value: float, low: float, high: float) -> float:
    """How far along an axis a value is, in percent."""
    return round(min(max((value - low) / (high - low), 0), 1) * 100, 2) if high > low else 50


@dataclass(frozen=True)
class Point:
    """One that is set `aside` has the reason there. It is off the line, and is never the headline."""

    run: Run
    series: Series
    aside: str | None
    x: float
    y: float
    top: float
    bottom: float

    def scored_like(self, other: "Point") -> bool:
        mine, theirs = self.series, other.series
        return (mine.fingerprint, mine.mapping, mine.output) == (theirs.fingerprint, theirs.mapping, theirs.output)


@dataclass(frozen=True)
class Trend:
    name: str
    low: float
    high: float
    is_rate: bool
    points: list[Point]

    @property
    def line(self) -> list[Point]:
        return [point for point in self.points if not point.aside]

    @property
    def segments(self) -> list[tuple[Point, Point]]:
        return list(pairwise(self.line))

    @property
    def named(self) -> list[Point]:
        """Those whose names fit under the chart."""
        return self.points if len(self.points) <= _MOST_NAMED else [self.points[0], self.points[-1]]


def trends(runs: Sequence[Run]) -> list[Trend]:
    """The mean of each series over the runs that have ended, oldest first. Different datasets have no common trend."""
    if len({run.dataset_id for run in runs}) != 1:
        return []
    history: dict[str, list[tuple[Run, Series, float]]] = {}
    for run in sorted(runs, key=lambda run: run.id, reverse=True):
        for each in run.series:
            if run.status != "running" and each.summary.mean is not None:
                history.setdefault(each.name, []).insert(0, (run, each, each.summary.mean))
    if all(len(own) < 2 for own in history.values()):
        return []
    return [_trend(name, own) for name, own in history.items()]


def _asides(history: list[tuple[Run, Series, float]]) -> list[str | None]:
    """The line joins the runs of all rows or, if there is none, those of the splits that were run last."""
    taken = [run.only_splits for run, series, _ in history if not run.partial(series, run.only_splits)]
    followed = taken[-1] if taken and all(taken) else frozenset()
    return [run.partial(series, followed) for run, series, _ in history]


def _trend(name: str, history: list[tuple[Run, Series, float]]) -> Trend:
    asides = _asides(history)
    # The interval of a five-row trial would flatten the rest.
    bounds = [(not aside and series.summary.ci) or (mean, mean) for (_, series, mean), aside in zip(history, asides)]
    low, high = min(each[0] for each in bounds), max(each[1] for each in bounds)
    points = []
    for index, ((run, series, mean), aside, (bottom, top)) in enumerate(zip(history, asides, bounds)):
        heights = (100 - place(y, low, high) for y in (mean, top, bottom))
        points.append(Point(run, series, aside, place(index + 0.5, 0, len(history)), *heights))
    return Trend(name, low, high, all(series.summary.pass_rate for _, series, _ in history), points)
