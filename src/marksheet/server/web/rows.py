"""The pages of a run's rows."""

from functools import partial
from typing import Literal

from msgspec import Struct, structs
from starlette.responses import Response

from marksheet.datasets.writers import write_tabulated
from marksheet.model.browsing import RowPage, RowQuery
from marksheet.model.errors import InvalidInput
from marksheet.model.remedies import worded
from marksheet.model.runs import Series
from marksheet.server.web import corrections, downloads, report, slices
from marksheet.server.web.pages import Visit, action, page, redirect
from marksheet.server.web.runs import Grouping, Offset
from marksheet.service.failures import pass_mark

_PAGE = 50


class Place(Struct):
    """Where a page, or one row, is among those that meet a query."""

    offset: Offset = 0
    at: Offset | None = None


class Download(Struct):
    format: Literal["csv", "jsonl", "parquet", "xlsx", "html"] = "csv"


class Switch(Struct):
    """The evaluator for which the form's filters were chosen."""

    was: str | None = None


def _outdated(query: RowQuery, series: Series) -> dict[str, None]:
    """The filters that another evaluator cannot take over: its scale is its own, and it may not give the label."""
    is_given = any(bar.label == query.label for bar in series.summary.distribution)
    return dict.fromkeys(["bar", "expected", "predicted", "min_score", "max_score", *["label"] * (not is_given)])


def listing(visit: Visit, run_id: int) -> Response:
    service, query, offset = visit.service, visit.query(RowQuery), visit.query(Place).offset
    run = service.runs.get(run_id)
    series = run.series_named(query.evaluator)
    if (before := visit.query(Switch).was) is not None:
        return redirect(visit.here(was=None, **({} if before == series.name else _outdated(query, series))))
    try:
        found, problem = service.browsing.page(run_id, query, offset, _PAGE), None
    except InvalidInput as error:
        if query.where is None:
            raise
        # The form stays, so that the rule can be corrected.
        found, problem = RowPage(0, []), worded(error.message, "page")
    response = visit.render(
        "rows.html",
        problem=problem,
        # The page that starts a run has only these filters.
        rescorable=run.status == "completed"
        and RowQuery(failed=query.failed, where=query.where, slice=query.slice, split=query.split)
        == structs.replace(query, evaluator=None, sort="position"),
        failable=[each.name for each in run.series if pass_mark(each) is not None],
        run=run,
        series=series,
        query=query,
        found=found,
        offset=offset,
        size=_PAGE,
        splits=list(service.datasets.version(run.dataset_id, run.version).splits),
        slices=service.slices.list(run.dataset_id),
    )
    response.status_code = 400 if problem else 200
    return response


def show(visit: Visit, run_id: int, position: int) -> Response:
    service, at = visit.service, visit.query(Place).at
    run, (row,) = service.runs.get(run_id), service.browsing.at(run_id, [position])
    return visit.render(
        "row.html",
        run=run,
        row=row,
        at=at,
        offset=(position if at is None else at) // _PAGE * _PAGE,
        series=run.series_named(visit.query(RowQuery).evaluator),
        traces={each.id: service.judges.traces(each.id, position) for each in run.everything if each.usage},
    )


def step(visit: Visit, run_id: int) -> Response:
    """Leads to a neighbour among the rows that meet a query, so that a row's own page need not run the query."""
    found = visit.service.browsing.page(run_id, visit.query(RowQuery), visit.query(Place).at or 0, 1)
    if found.rows:
        return redirect(visit.here(f"/runs/{run_id}/rows/{found.rows[0].position}"))
    return redirect(visit.here(f"/runs/{run_id}/rows", at=None))


def choose(visit: Visit, run_id: int) -> Response:
    if "copy" in visit.sent:
        return corrections.copy_from_run(visit, run_id)
    run = visit.service.runs.get(run_id)
    matching = partial(visit.service.browsing.ids, run_id, visit.query(RowQuery))
    return slices.include(visit, run.dataset_id, run.version, matching)


def export(visit: Visit, run_id: int) -> Response:
    service, format_ = visit.service, visit.query(Download).format
    run, query = service.runs.get(run_id), visit.query(RowQuery)
    if format_ == "html":
        write = partial(report.write, service, run, by=visit.query(Grouping).by)
        return downloads.download(downloads.stem(run.name, RowQuery()), format_, write)
    tables = service.browsing.export(run_id, query, format_)
    return downloads.download(downloads.stem(run.name, query), format_, partial(write_tabulated, tables))


ROUTES = [
    page("/runs/{run_id}/rows", listing),
    action("/runs/{run_id}/rows", choose, refused=listing),
    page("/runs/{run_id}/rows/{position}", show),
    page("/runs/{run_id}/step", step),
    page("/runs/{run_id}/export", export),
]
