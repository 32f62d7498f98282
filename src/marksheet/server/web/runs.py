"""The pages of runs."""

from typing import Annotated

from msgspec import Meta, Struct
from starlette.responses import Response

from marksheet.model.catalog import ROOT
from marksheet.server.web.pages import Visit, action, page, redirect

Offset = Annotated[int, Meta(ge=0, lt=10**9)]
Id = Annotated[int, Meta(ge=1, lt=10**9)]

_PAGE = 50


class Listed(Struct):
    dataset: Id | None = None
    offset: Offset = 0


class Grouping(Struct):
    by: str | None = None


class Trials(Struct):
    trial_of: str


class Resumption(Struct):
    retry_errors: bool = False
    max_cost: float | None = None
    max_calls: int | None = None
    drop_caps: bool = False


def listing(visit: Visit) -> Response:
    service, asked = visit.service, visit.query(Listed)
    runs = service.runs.list(asked.offset + _PAGE, asked.dataset)[asked.offset :]
    (total,) = service.catalog.counts("dataset_runs" if asked.dataset else "runs", [asked.dataset or ROOT])
    return visit.render("runs.html", runs=runs, total=total, size=_PAGE, asked=asked, datasets=service.datasets.list())


def show(visit: Visit, run_id: int) -> Response:
    run = visit.service.runs.get(run_id)
    version = visit.service.datasets.version(run.dataset_id, run.version)
    caveats = visit.service.runs.caveats(run.id)
    trusted = [] if run.status == "running" else visit.service.runs.trusted(run.id)
    by = visit.query(Grouping).by
    groupings = [] if run.status == "running" else visit.service.browsing.groupings(run.id)
    return visit.render(
        "run.html", run=run, fields=version.fields, by=by, groupings=groupings, caveats=caveats, trusted=trusted
    )


def groups(visit: Visit, run_id: int) -> Response:
    run, by = visit.service.runs.get(run_id), visit.query(Grouping).by
    return visit.render("run_groups.html", run=run, report=visit.service.analysis.report(run_id, by), by=by)


def classes(visit: Visit, run_id: int) -> Response:
    run = visit.service.runs.get(run_id)
    return visit.render("run_classes.html", run=run, classes=visit.service.analysis.classes(run_id))


def evaluators(visit: Visit, run_id: int) -> Response:
    run = visit.service.runs.get(run_id)
    return visit.render("run_evaluators.html", run=run, descriptions=visit.service.analysis.descriptions(run.id))


def cancel(visit: Visit, run_id: int) -> Response:
    visit.service.runs.cancel(run_id)
    return redirect(f"/runs/{run_id}")


def resume(visit: Visit, run_id: int) -> Response:
    asked = visit.form(Resumption)
    visit.service.runs.resume(run_id, asked.retry_errors, False, asked.max_cost, asked.max_calls, asked.drop_caps)
    return redirect(f"/runs/{run_id}")


def trials(visit: Visit, run_id: int) -> Response:
    visit.service.runs.set_trial_of(run_id, visit.form(Trials).trial_of)
    return redirect(f"/runs/{run_id}")


ROUTES = [
    page("/", listing),
    page("/runs", listing),
    page("/runs/{run_id}", show),
    page("/runs/{run_id}/groups", groups),
    page("/runs/{run_id}/classes", classes),
    page("/runs/{run_id}/evaluators", evaluators),
    action("/runs/{run_id}/cancel", cancel, refused=show),
    action("/runs/{run_id}/resume", resume, refused=show),
    action("/runs/{run_id}/trials", trials, refused=show),
]
