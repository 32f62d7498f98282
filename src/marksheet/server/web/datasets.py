"""The pages of datasets: their rows, versions, slices and runs."""

from typing import Annotated, get_args, get_type_hints

from msgspec import Meta, Struct, structs
from starlette.responses import Response

from marksheet.client.rules import parse_rule, spelled
from marksheet.model.benchmarks import Rule
from marksheet.model.catalog import PAGE
from marksheet.model.datasets import Selection
from marksheet.model.errors import NotFound
from marksheet.server.web import starting, uploads
from marksheet.server.web.pages import Visit, action, page, redirect


class Place(Struct):
    version: int | None = None
    split: str | None = None
    offset: Annotated[int, Meta(ge=0)] = 0

    @property
    def selection(self) -> Selection:
        return Selection((self.split,) if self.split else None)


class Naming(Struct):
    name: str
    description: str = ""


class NewSlice(Struct):
    name: str
    path: str
    operator: str
    value: str


class Deletion(Struct):
    force: bool = False


def _tab(visit: Visit, template: str, dataset_id: int, **values: object) -> Response:
    return visit.render(template, dataset=visit.service.datasets.get(dataset_id), **values)


def index(visit: Visit) -> Response:
    datasets = visit.service.datasets.list()
    ids, counts = [each.id for each in datasets], visit.service.catalog.counts
    listed = zip(datasets, counts("dataset_links", ids), counts("dataset_runs", ids))
    return visit.render("datasets.html", datasets=list(listed))


def rows(visit: Visit, dataset_id: int) -> Response:
    dataset, place = visit.service.datasets.get(dataset_id), visit.query(Place)
    found = visit.service.catalog.datapoints(dataset_id, place.offset, PAGE, place.selection, place.version)
    version = dataset.version and visit.service.datasets.version(dataset_id, place.version)
    return visit.render("dataset_rows.html", dataset=dataset, version=version, place=place, found=found, size=PAGE)


def row(visit: Visit, dataset_id: int, position: int) -> Response:
    place = visit.query(Place)
    found = visit.service.catalog.datapoints(dataset_id, position, 1, place.selection, place.version)
    if not found.items:
        raise NotFound(f"There is no row at position {position:,}, as there are {found.total:,}. Choose another.")
    offset = position - position % PAGE
    return _tab(visit, "datapoint.html", dataset_id, found=found, position=position, offset=offset)


def versions(visit: Visit, dataset_id: int) -> Response:
    return _tab(visit, "dataset_versions.html", dataset_id, versions=visit.service.datasets.versions(dataset_id))


def runs(visit: Visit, dataset_id: int) -> Response:
    return _tab(visit, "dataset_runs.html", dataset_id, runs=visit.service.runs.list(PAGE, dataset_id), size=PAGE)


def slices(visit: Visit, dataset_id: int) -> Response:
    return _tab(
        visit,
        "dataset_slices.html",
        dataset_id,
        slices=[(each, each.rule and spelled(each.rule)) for each in visit.service.slices.list(dataset_id)],
        paths=visit.service.catalog.paths(dataset_id),
        operators=get_args(get_type_hints(Rule)["operator"]),
    )


def slice_size(visit: Visit, dataset_id: int, slice_id: int) -> Response:
    size = visit.service.slices.size(visit.service.slices.get(dataset_id, slice_id).id)
    return visit.render("slice_size.html", size=size)


def create_slice(visit: Visit, dataset_id: int) -> Response:
    form = visit.form(NewSlice)
    # The path stays out of the one-line form, since a field's name may hold an operator.
    rule = structs.replace(parse_rule(f"field {form.operator} {form.value}"), path=form.path)
    visit.service.slices.create(dataset_id, form.name, rule=rule)
    return redirect(f"/datasets/{dataset_id}/slices")


def delete_slice(visit: Visit, dataset_id: int, slice_id: int) -> Response:
    visit.service.slices.delete(dataset_id, slice_id)
    return redirect(f"/datasets/{dataset_id}/slices")


def settings(visit: Visit, dataset_id: int) -> Response:
    [runs], [links] = (visit.service.catalog.counts(each, [dataset_id]) for each in ("dataset_runs", "dataset_links"))
    return _tab(visit, "dataset_settings.html", dataset_id, runs=runs, links=links)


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
    page("/datasets/{dataset_id}", rows),
    page("/datasets/{dataset_id}/rows/{position}", row),
    page("/datasets/{dataset_id}/versions", versions),
    page("/datasets/{dataset_id}/runs", runs),
    page("/datasets/{dataset_id}/slices", slices),
    action("/datasets/{dataset_id}/slices", create_slice, refused=slices),
    page("/datasets/{dataset_id}/slices/{slice_id}/size", slice_size),
    action("/datasets/{dataset_id}/slices/{slice_id}/delete", delete_slice),
    page("/datasets/{dataset_id}/settings", settings),
    action("/datasets/{dataset_id}/settings", rename, refused=settings),
    action("/datasets/{dataset_id}/delete", delete, refused=settings),
]
