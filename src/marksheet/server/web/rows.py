"""The pages of a run's rows."""

from typing import Literal

from msgspec import Struct
from starlette.background import BackgroundTask
from starlette.responses import FileResponse, Response

from marksheet.datasets import scratch
from marksheet.datasets.writers import write_results
from marksheet.model.browsing import RowQuery
from marksheet.server.web import report
from marksheet.server.web.pages import Visit, page, redirect
from marksheet.server.web.runs import Offset

_PAGE = 50


class Place(Struct):
    """Where a page, or one row, is among those that meet a query."""

    offset: Offset = 0
    at: Offset | None = None


class Download(Struct):
    format: Literal["csv", "jsonl", "parquet", "html"] = "csv"


def listing(visit: Visit, run_id: int) -> Response:
    service, query, offset = visit.service, visit.query(RowQuery), visit.query(Place).offset
    run = service.runs.get(run_id)
    return visit.render(
        "rows.html",
        run=run,
        series=run.series_named(query.evaluator),
        query=query,
        found=service.browsing.page(run_id, query, offset, _PAGE),
        offset=offset,
        size=_PAGE,
        splits=list(service.datasets.version(run.dataset_id, run.version).splits),
        slices=[each.name for each in service.slices.list(run.dataset_id)],
    )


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
        traces={each.name: service.judges.traces(each.id, position) for each in run.executions if each.usage},
    )


def step(visit: Visit, run_id: int) -> Response:
    """Leads to a neighbour among the rows that meet a query, so that a row's own page need not run the query."""
    found = visit.service.browsing.page(run_id, visit.query(RowQuery), visit.query(Place).at or 0, 1)
    if found.rows:
        return redirect(visit.here(f"/runs/{run_id}/rows/{found.rows[0].position}"))
    return redirect(visit.here(f"/runs/{run_id}/rows", at=None))


def export(visit: Visit, run_id: int) -> Response:
    service, format_, folder = visit.service, visit.query(Download).format, scratch.Folder()
    file = folder.path / f"run-{run_id}.{format_}"
    try:
        if format_ == "html":
            report.write(service, service.runs.get(run_id), file)
        else:
            write_results(service.browsing.results(run_id, visit.query(RowQuery)), file)
    except BaseException:
        folder.close()
        raise
    return FileResponse(file, filename=file.name, background=BackgroundTask(folder.close))


ROUTES = [
    page("/runs/{run_id}/rows", listing),
    page("/runs/{run_id}/rows/{position}", show),
    page("/runs/{run_id}/step", step),
    page("/runs/{run_id}/export", export),
]
