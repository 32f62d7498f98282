"""The pages of datasets: their versions, runs and settings."""

from msgspec import Struct
from starlette.responses import Response

from marksheet.model.catalog import PAGE
from marksheet.server.web import corrections, dataset_rows, prompts, slices, starting, uploads
from marksheet.server.web.pages import Visit, action, page, redirect


class Naming(Struct):
    name: str
    description: str = ""


class Deletion(Struct):
    force: bool = False


def _tab(visit: Visit, template: str, dataset_id: int, **values: object) -> Response:
    return visit.render(template, dataset=visit.service.datasets.get(dataset_id), **values)


def index(visit: Visit) -> Response:
    datasets = visit.service.datasets.list()
    ids, counts = [each.id for each in datasets], visit.service.catalog.counts
    listed = zip(datasets, counts("dataset_links", ids), counts("dataset_runs", ids))
    return visit.render("datasets.html", datasets=list(listed))


def versions(visit: Visit, dataset_id: int) -> Response:
    return _tab(visit, "dataset_versions.html", dataset_id, versions=visit.service.datasets.versions(dataset_id))


def runs(visit: Visit, dataset_id: int) -> Response:
    return _tab(visit, "dataset_runs.html", dataset_id, runs=visit.service.runs.list(PAGE, dataset_id), size=PAGE)


def settings(visit: Visit, dataset_id: int) -> Response:
    [runs], [links] = (visit.service.catalog.counts(each, [dataset_id]) for each in ("dataset_runs", "dataset_links"))
    watched = sum(each.done for each in visit.service.watches.get(dataset_id).evaluators)
    return _tab(visit, "dataset_settings.html", dataset_id, runs=runs, links=links, watched=watched)


def rename(visit: Visit, dataset_id: int) -> Response:
    form = visit.form(Naming)
    visit.service.datasets.update(dataset_id, form.name, form.description)
    return redirect(f"/datasets/{dataset_id}")


def delete(visit: Visit, dataset_id: int) -> Response:
    visit.service.datasets.delete(dataset_id, visit.form(Deletion).force)
    return redirect("/datasets")


ROUTES = [
    page("/datasets", index),
    *uploads.ROUTES,
    *starting.ROUTES,
    *prompts.ROUTES,
    *dataset_rows.ROUTES,
    *corrections.ROUTES,
    *slices.ROUTES,
    page("/datasets/{dataset_id}/versions", versions),
    action("/datasets/{dataset_id}/versions", corrections.restore, refused=versions),
    page("/datasets/{dataset_id}/runs", runs),
    page("/datasets/{dataset_id}/settings", settings),
    action("/datasets/{dataset_id}/settings", rename, refused=settings),
    action("/datasets/{dataset_id}/delete", delete, refused=settings),
]
