"""The pages of a watch's scores by period, and of a period's failing rows."""

from dataclasses import dataclass
from datetime import datetime
from itertools import pairwise

from msgspec import Struct
from starlette.responses import Response

from marksheet.model.catalog import PAGE
from marksheet.model.periods import LENGTH, By, FailureQuery, History, Period, PeriodScores, title
from marksheet.server.web import corrections
from marksheet.server.web.charts import place
from marksheet.server.web.dataset_rows import Place
from marksheet.server.web.pages import Visit, action, page
from marksheet.stats.periods import remark


class Window(Struct):
    by: By = "hour"
    last: int | None = None
    at: datetime | None = None


@dataclass(frozen=True)
class Column:
    """In percent of the chart, from its top left. A period without a mean has no `y`."""

    period: Period
    title: str
    remark: str
    x: float
    volume: float
    y: float | None
    range: tuple[float, float] | None


@dataclass(frozen=True)
class Chart:
    series: History
    low: float
    high: float
    width: float
    columns: list[Column]

    @property
    def drawn(self) -> list[Column]:
        return [each for each in self.columns if each.y is not None]

    @property
    def segments(self) -> list[tuple[Column, Column]]:
        """The line breaks where the evaluator changed, and where a period has no score."""
        pairs = pairwise(self.drawn)
        return [
            (a, b) for a, b in pairs if (a.period.fingerprint, a.period.end) == (b.period.fingerprint, b.period.start)
        ]

    @property
    def changes(self) -> list[Column]:
        return [b for a, b in pairwise(self.drawn) if a.period.fingerprint != b.period.fingerprint]


def _chart(found: PeriodScores, series: History) -> Chart:
    means = [each for each in series.periods if each.mean is not None]
    # The interval of a quiet hour would flatten the rest.
    usual = sorted(each.scored for each in means)[len(means) // 2] if means else 0
    ends = [end for each in means for end in (2 * each.scored >= usual and each.ci) or (each.mean or 0.0,)]
    low, high, most = min(ends, default=0.0), max(ends, default=1.0), max(each.rows for each in series.periods)
    width, columns = 100 * LENGTH[found.by] / (found.until - found.since), []
    for each in series.periods:
        x = round(((each.start - found.since) / LENGTH[found.by] + 0.5) * width, 2)
        y = None if each.mean is None else 100 - place(each.mean, low, high)
        range_ = (100 - place(each.ci[1], low, high), 100 - place(each.ci[0], low, high)) if each.ci else None
        texts = title(each.start, found.by), remark(series, each)
        columns.append(Column(each, *texts, x, max(place(each.rows, 0, most), 3), y, range_))
    return Chart(series, low, high, width, columns)


def scores(visit: Visit, dataset_id: int) -> Response:
    asked = visit.query(Window)
    found = visit.service.monitoring.scores(dataset_id, asked.by, asked.last, asked.at)
    step = LENGTH[found.by]
    return visit.render(
        "scores.html",
        dataset=visit.service.datasets.get(dataset_id),
        found=found,
        drawn=[_chart(found, each) for each in found.series if each.periods],
        ends=[title(moment, found.by) for moment in (found.since, found.until - step)],
        earlier=(found.since - step).isoformat(),
        later=asked.at and (found.until + (found.until - found.since) - step).isoformat(),
    )


def failures(visit: Visit, dataset_id: int) -> Response:
    query, offset = visit.query(FailureQuery), visit.query(Place).offset
    found = visit.service.monitoring.failures(dataset_id, query, offset, PAGE)
    dataset = visit.service.datasets.get(dataset_id)
    return visit.render("failures.html", dataset=dataset, query=query, found=found, offset=offset, size=PAGE)


def copy(visit: Visit, dataset_id: int) -> Response:
    form, query = visit.form(corrections.Ticked), visit.query(FailureQuery)
    return corrections.copied(visit.service.monitoring.copy_failures(form.dataset_name, dataset_id, query, form.ids()))


ROUTES = [
    page("/datasets/{dataset_id}/scores", scores),
    page("/datasets/{dataset_id}/failures", failures),
    action("/datasets/{dataset_id}/failures", copy, refused=failures),
]
