"""Use cases of building a dataset up by hand and from runs, and of seeing what changed."""

import io
from typing import Any

import msgspec
import numpy as np

from marksheet.datasets.arrays import Indexes
from marksheet.model.browsing import DatapointQuery, RowQuery
from marksheet.model.catalog import PAGE, Datapoint
from marksheet.model.curating import Copied, Difference
from marksheet.model.datasets import DatasetVersion, DatasourceFacts, ImportOptions, ReadOptions, Selection
from marksheet.model.errors import Conflict, InvalidInput, NotFound, shown
from marksheet.service import filters
from marksheet.service.browsing import Browsing
from marksheet.service.context import Facet, Ref, needs
from marksheet.service.copying import Copier
from marksheet.service.datasets import Datasets, current_version, numbered_version
from marksheet.service.differences import difference
from marksheet.service.views import RunView, VersionView
from marksheet.store import blocks, datasets
from marksheet.store.reading import rows_by_id
from marksheet.store.slices import share_ids


def _with_ids(view: VersionView, positions: Indexes, ids: list[str] | None) -> Indexes:
    if ids is None:
        return positions
    wanted = set(ids)
    known = [id_ for rows in view.batches(()) for id_ in rows.ids]
    if unknown := wanted.difference(known):
        raise NotFound(f"There is no row {shown(min(unknown))} in {view.title}. Check the id.")
    return np.intersect1d(positions, np.flatnonzero([id_ in wanted for id_ in known]))


class Curating(Facet):
    @needs("viewer")
    def difference(
        self,
        dataset: Ref,
        before: int | None = None,
        after: int | None = None,
        offset: int = 0,
        limit: int | None = PAGE,
    ) -> Difference:
        """How a version, by default the current one, differs from another, by default the one it was made from."""
        if (lowest := min(offset, limit or 0)) < 0:
            raise InvalidInput(f"The offset and the limit must be 0 or more, not {lowest}.")
        with self._db.read() as tx:
            new = numbered_version(tx, found := datasets.get(tx, dataset), after)
            old = numbered_version(tx, found, before) if before else None
            if before is None:
                old = datasets.made_from(tx, new)
        return difference(self._db, old, new, offset, limit)

    @needs("member")
    def row(self, dataset: Ref, id: str, seen: int | None = None, version: int | None = None) -> Datapoint:
        """The row that had this id in the version `seen`, as `version` has it. Each is by default the current one."""
        with self._db.read() as tx:
            found = datasets.get(tx, dataset)
            old, new = numbered_version(tx, found, seen), numbered_version(tx, found, version)
            if not share_ids(tx, old, new):
                raise Conflict(
                    f"The ids of version {old.number} are row numbers, which mean other rows in version {new.number}. "
                    "Search for the row there."
                )
        # A later trial stands for the row that it is a trial of.
        own = next((rows.sources().ids[0] for rows in rows_by_id(self._db, old, {id}, ())), id) if "#" in id else id
        for rows in rows_by_id(self._db, new, {own}, None):
            return Datapoint(own, rows.splits[0], rows.objects()[0])
        raise NotFound(f"Version {new.number} of {found.name!r} has no row {shown(id)}. It may have been removed.")

    @needs("member")
    def add_row(self, dataset: Ref, fields: dict[str, Any], split: str | None = None) -> DatasetVersion:
        """Append one row, which gets its id as the last one did."""
        with self._db.read() as tx:
            found = datasets.get(tx, dataset)
            last = blocks.spans(tx, found.version.id, Selection())[-1].origin if found.version else DatasourceFacts()
        if not fields:
            raise InvalidInput("The row has no fields. Fill in at least one.")
        if last.id_field is not None and fields.get(last.id_field) in (None, ""):
            raise InvalidInput(f"The field {shown(last.id_field)} holds each row's id. Give the row one of its own.")
        options = ImportOptions(
            ReadOptions("A new row", "jsonl"), last.id_field, not found.version, last.id_prefix, split
        )
        facet = Datasets(self._context)
        upload = facet.upload(io.BytesIO(msgspec.json.encode(fields)), options)
        return current_version(facet.publish(upload.id, found.id, append=True))

    @needs("member")
    def copy_from_run(
        self, dataset: Ref, run: Ref, query: RowQuery = RowQuery(), ids: list[str] | None = None
    ) -> Copied:
        """Copy the rows of a run that meet a query, and are among `ids`, into a dataset, which is made if need be."""
        view = RunView(self._db, run)
        return self._copy(dataset, view, _with_ids(view, filters.in_run(view, query), ids), view.run.id)

    @needs("member")
    def copy_from_dataset(
        self, dataset: Ref, source: Ref, query: DatapointQuery = DatapointQuery(), ids: list[str] | None = None
    ) -> Copied:
        """As `copy_from_run`, with the rows of a version of `source`."""
        view, positions = Browsing(self._context)._matching(source, query)
        return self._copy(dataset, view, _with_ids(view, positions, ids), None)

    def _copy(self, dataset: Ref, view: VersionView, positions: Indexes, run: int | None) -> Copied:
        facet = Datasets(self._context)
        while True:
            with self._db.read() as tx:
                source = datasets.get(tx, view.version.dataset_id)
                target = datasets.destination(tx, dataset)
            version = target.version if target else None
            before, copier = version.number if version else 0, Copier(self._db, source, view, run, version)
            if (upload_id := copier.stage(positions)) is not None:
                try:
                    target = facet.publish(upload_id, target.id if target else dataset, append=True, based_on=before)
                except Conflict:
                    # Another writer came first, perhaps with the same rows, so the repeats are looked for again.
                    facet.discard(upload_id)
                    with self._db.read() as tx:
                        if datasets.destination(tx, dataset) == target:
                            raise
                    continue
            if target is None:
                raise InvalidInput(f"No row of {view.title} was chosen, so there is nothing to make a dataset of.")
            return Copied(target, before, copier.added, copier.repeats, copier.outdated)
