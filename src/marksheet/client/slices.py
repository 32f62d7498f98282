"""Making a slice of selected rows."""

from typing import TYPE_CHECKING

from marksheet.model.benchmarks import Slice
from marksheet.model.browsing import DatapointQuery
from marksheet.model.errors import InvalidInput
from marksheet.model.queries import RowQuery
from marksheet.model.remedies import remedy
from marksheet.model.rules import parse_rule

if TYPE_CHECKING:
    from marksheet.service import Service


def create(
    service: "Service", dataset: int | str, name: str, description: str, only: RowQuery, run: int | str | None
) -> Slice:
    """A rule on fields alone stays the slice's rule. Any other selection is kept as the rows that it has now."""
    if run is None and only.failed is not None:
        raise InvalidInput(f"Only the rows of a run have failed. Name the run with {remedy('from_run')}.")
    if run is None and only.slice is None:
        return service.slices.create(dataset, name, description, None if only.where is None else parse_rule(only.where))
    owner = service.datasets.get(dataset)
    if run is None:
        version = owner.version.number if owner.version else None
        ids = service.browsing.datapoint_ids(owner.id, DatapointQuery(version, slice=only.slice, where=only.where))
    else:
        source = service.runs.get(run)
        if source.dataset_id != owner.id:
            raise InvalidInput(f"Run {source.id} is of the dataset {source.dataset!r}, not {owner.name!r}.")
        if source.status == "running":
            raise InvalidInput(f"Run {source.id} is still running, so its results may change. Wait for it.")
        version, ids = source.version, service.browsing.ids(source.id, only)
    if not ids:
        raise InvalidInput("No row meets all that is asked for, so the slice would be empty.")
    return service.slices.create(owner.id, name, description, None, ids, version)
