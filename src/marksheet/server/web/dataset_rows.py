"""The pages of a dataset's rows."""

from functools import partial

from msgspec import Struct, structs
from starlette.responses import Response

from marksheet.datasets.writers import write_tabulated
from marksheet.model.browsing import DatapointQuery, ExportFormat
from marksheet.model.catalog import PAGE, DatapointPage
from marksheet.model.datasets import DatasetVersion, Selection
from marksheet.model.errors import Conflict, InvalidInput, NotFound
from marksheet.server.web import corrections, downloads, slices
from marksheet.server.web.pages import Visit, action, page, redirect
from marksheet.server.web.runs import Offset


class Place(Struct):
    offset: Offset = 0


class Download(Struct):
    format: ExportFormat = "csv"


class Change(Struct):
    """`version` is the one that the page showed, since a newer one may give its ids to other rows."""

    version: int
    remove: bool = False


def _found(visit: Visit, dataset_id: int, version: DatasetVersion, start: int, first: int) -> DatapointPage:
    """The version is named, so that a page's forms state the one whose rows it shows, whoever saves meanwhile."""
    query = structs.replace(visit.query(DatapointQuery), version=version.number)
    if query.text or query.slice or query.where:
        return visit.service.browsing.datapoints(dataset_id, query, start, first)
    chosen = Selection((query.split,) if query.split else None)
    return visit.service.catalog.datapoints(dataset_id, start, first, chosen, query.version)


def listing(visit: Visit, dataset_id: int) -> Response:
    service, query, offset = visit.service, visit.query(DatapointQuery), visit.query(Place).offset
    dataset = service.datasets.get(dataset_id)
    version = dataset.version and service.datasets.version(dataset_id, query.version)
    return visit.render(
        "dataset_rows.html",
        dataset=dataset,
        version=version,
        found=version and _found(visit, dataset_id, version, offset, PAGE),
        slices=service.slices.list(dataset_id),
        query=query,
        offset=offset,
        size=PAGE,
    )


def show(visit: Visit, dataset_id: int, position: int) -> Response:
    dataset = visit.service.datasets.get(dataset_id)
    version = visit.service.datasets.version(dataset_id, visit.query(DatapointQuery).version)
    found = _found(visit, dataset_id, version, position, 1)
    if not found.items:
        raise NotFound(f"There is no row at position {position:,}, as there are {found.total:,}. Choose another.")
    offset = position - position % PAGE
    return visit.render(
        "datapoint.html", dataset=dataset, version=version, found=found, position=position, offset=offset
    )


def choose(visit: Visit, dataset_id: int) -> Response:
    if "copy" in visit.sent:
        return corrections.copy_from_dataset(visit, dataset_id)
    if "discard" in visit.sent:
        return corrections.remove(visit, dataset_id)
    service, change = visit.service, visit.form(Change)
    query = structs.replace(visit.query(DatapointQuery), version=change.version)
    if not change.remove:
        return slices.include(
            visit, dataset_id, change.version, partial(service.browsing.datapoint_ids, dataset_id, query)
        )
    if not (ids := visit.form(slices.Ticked).id):
        raise InvalidInput("No row was chosen. Tick those to take out of the slice.")
    if service.datasets.version(dataset_id).number != change.version:
        raise Conflict("The dataset has a new version, so nothing was taken out. Choose the rows again.")
    service.slices.remove(service.slices.get(dataset_id, query.slice or "").id, ids)
    return redirect(visit.here(offset=None))


def export(visit: Visit, dataset_id: int) -> Response:
    service, query, format_ = visit.service, visit.query(DatapointQuery), visit.query(Download).format
    query = structs.replace(query, version=service.datasets.version(dataset_id, query.version).number)
    name = downloads.stem(service.datasets.get(dataset_id).name, query)
    tables = service.browsing.export_datapoints(dataset_id, query, format_)
    return downloads.download(name, format_, partial(write_tabulated, tables))


ROUTES = [
    page("/datasets/{dataset_id}", listing),
    action("/datasets/{dataset_id}", choose, refused=listing),
    page("/datasets/{dataset_id}/rows/{position}", show),
    page("/datasets/{dataset_id}/export", export),
]
