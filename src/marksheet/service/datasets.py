"""Use cases of datasets."""

import builtins
from collections.abc import Iterator
from pathlib import PureWindowsPath
from typing import BinaryIO

from marksheet.datasets import selection as selections
from marksheet.datasets.rows import Rows, StoredBlock
from marksheet.engine.ingest import appending, editing, growing, importing
from marksheet.engine.steps.outputs import written_by_tasks
from marksheet.model.datasets import (
    LATENCY,
    Dataset,
    DatasetVersion,
    Edited,
    Effect,
    ImportOptions,
    Merging,
    RowChange,
    Selection,
    Upload,
)
from marksheet.model.errors import Conflict, InvalidInput, NotFound, choices, counted
from marksheet.model.names import check_name
from marksheet.model.remedies import remedy
from marksheet.service import clashes
from marksheet.service.batches import check_none_await
from marksheet.service.context import Facet, Ref, needs
from marksheet.service.effects import effect
from marksheet.service.links import detach
from marksheet.service.tasks import joined
from marksheet.store import batches, blocks, datasets, links, runs, traffic, watches
from marksheet.store.blocks import discarding
from marksheet.store.database import Tx
from marksheet.store.reading import stored_blocks


def find_or_create(tx: Tx, ref: Ref) -> Dataset:
    if isinstance(ref, int):
        return datasets.get(tx, ref)
    return datasets.find(tx, check_name("A dataset's name", ref)) or datasets.create(tx, ref)


def check_replaceable(tx: Tx, dataset: Dataset) -> None:
    """A file that shares a service's name would hide its traffic, and then be mixed with the traces that follow."""
    if traffic.is_traffic(tx, dataset.id):
        raise Conflict(
            f"The dataset {dataset.name!r} takes traffic, so a file cannot replace its rows. "
            f"Put the file in another dataset, {remedy('other_dataset')}."
        )


def _free_name(tx: Tx, name: str) -> str:
    if datasets.find(tx, check_name("A dataset's name", name)):
        raise Conflict(f"There is already a dataset named {name!r}. Choose another name.")
    return name


def current_version(dataset: Dataset) -> DatasetVersion:
    if dataset.version is None:
        raise InvalidInput(f"The dataset {dataset.name!r} has no rows. Import a file into it first.")
    return dataset.version


def numbered_version(tx: Tx, dataset: Dataset, number: int | None) -> DatasetVersion:
    """The version of this number, or the current one."""
    if number is None:
        return current_version(dataset)
    known = {str(each.number): each for each in datasets.versions(tx, dataset.id)}
    if str(number) not in known:
        raise NotFound(f"The dataset {dataset.name!r} has no version {number}. {choices('', known)}")
    return known[str(number)]


def _moved_on(dataset: Dataset, based_on: int | None) -> Conflict | None:
    """The refusal is left for the caller to raise where it does not cost the upload, which may yet be saved."""
    if dataset.version is None or based_on in (None, dataset.version.number):
        return None
    return Conflict(
        f"The dataset has moved on to version {dataset.version.number}, so nothing was saved. Check the figures again."
    )


def _check_restorable(tx: Tx, chosen: DatasetVersion, current: DatasetVersion) -> None:
    spans = blocks.spans(tx, chosen.id, Selection())
    if any(span.origin.trial for span in spans):
        raise InvalidInput(f"Version {chosen.number} holds a run's trials. Choose one that has each row once.")
    if traffic.is_traffic(tx, chosen.dataset_id):
        # A task writes beside every block, so the first tells. Rows that were copied in from a run come later.
        new, old = (written_by_tasks(own[:1], LATENCY) for own in (spans, blocks.spans(tx, current.id, Selection())))
        if new and not old:
            raise InvalidInput(
                f"Version {chosen.number} holds a task's outputs, which new traces would be mixed with. "
                "Copy the rows of its run into another dataset instead."
            )


class Datasets(Facet):
    @needs("member")
    def create(self, name: str, description: str | None = None) -> Dataset:
        """Make a dataset, with no rows yet."""
        with self._db.write() as tx:
            return datasets.create(tx, _free_name(tx, name), description)

    @needs("member")
    def update(self, dataset: Ref, name: str | None = None, description: str | None = None) -> Dataset:
        """Rename or describe a dataset. None keeps a value."""
        with self._db.write() as tx:
            found = datasets.get(tx, dataset)
            name = found.name if name is None or name == found.name else _free_name(tx, name)
            datasets.update(
                tx, found.id, name=name, description=found.description if description is None else description
            )
            return datasets.get(tx, found.id)

    @needs("member")
    def upload(self, data: BinaryIO, options: ImportOptions) -> Upload:
        """Read and check a file. It becomes part of a dataset through `publish`, or through a run."""
        if options.split is not None:
            check_name("A split's name", options.split)
        return importing.ingest(self._db, data, options, self._context.served)

    @needs("member")
    def discard(self, upload_id: int) -> None:
        """Drop an upload that is not wanted after all."""
        with self._db.write() as tx:
            blocks.release(tx, [upload_id])

    @needs("member")
    def effect(self, upload_id: int, dataset: Ref, merging: Merging = "replace") -> Effect:
        """What saving an upload would do to a dataset's rows. It refuses what saving would, and stores nothing."""
        with self._db.read() as tx:
            upload, version = blocks.datasource(tx, upload_id), current_version(found := datasets.get(tx, dataset))
            if merging == "replace":
                check_replaceable(tx, found)
        return effect(self._db, version, upload, merging)

    @needs("member")
    def publish(self, upload_id: int, dataset: Ref, append: bool = False, based_on: int | None = None) -> Dataset:
        """Make an upload a dataset's current version, alone or after the rows that it has.

        With `based_on`, it is refused unless that version is still the current one. 0 stands for no version.
        """
        with discarding(self._db, upload_id):
            while True:
                with self._db.read() as tx:
                    source, before = blocks.datasource(tx, upload_id), datasets.find(tx, dataset)
                    if before and datasets.has_source(tx, before.id, upload_id):
                        # The reply to an earlier request was lost.
                        return before
                if before and (refusal := _moved_on(before, based_on)):
                    break
                if parent := before.version if before and append else None:
                    appending.check_append(self._db, parent, source)
                    source = appending.conform(self._db, parent, source)
                with self._db.write() as tx:
                    target = find_or_create(tx, dataset)
                    if refusal := _moved_on(target, based_on):
                        break
                    if not append:
                        check_replaceable(tx, target)
                    # The ids were checked outside the lock, so they are checked again if the dataset has moved on.
                    if not append or target.version == parent:
                        if parent:
                            appending.append(tx, parent, source)
                            growing.recount(tx, target.id, ())
                        else:
                            datasets.publish(tx, target.id, source, None)
                        return datasets.get(tx, target.id)
        raise refusal

    @needs("member")
    def join(self, upload_id: int, dataset: Ref, based_on: int | None = None) -> Dataset:
        """Make a new version in which each row has the fields of the upload's row of the same id.

        With `based_on`, it is refused unless that version is still the current one.
        """
        with discarding(self._db, upload_id):
            with self._db.read() as tx:
                upload, version = blocks.datasource(tx, upload_id), current_version(datasets.get(tx, dataset))
            source = joined(self._db, version, upload)
            with discarding(self._db, source.id), self._db.write() as tx:
                target = datasets.get(tx, version.dataset_id)
                if not (refusal := _moved_on(target, based_on)):
                    if target.version != version:
                        raise Conflict("The dataset changed during the join. Try again.")
                    datasets.set_edit_of(tx, datasets.publish(tx, target.id, source, None), version)
                    blocks.release(tx, [upload_id])
                    return datasets.get(tx, target.id)
                blocks.release(tx, [source.id])
        raise refusal

    @needs("member")
    def upsert(self, upload_id: int, dataset: Ref, based_on: int | None = None) -> Edited:
        """Give the rows that have an upload's ids its fields, and add its other rows, as a new version.

        With `based_on`, it is refused unless that version is still the current one.
        """
        with discarding(self._db, upload_id):
            with self._db.read() as tx:
                upload, spans = blocks.datasource(tx, upload_id), blocks.upload_spans(tx, upload_id)
            if upload.origin.id_field is None:
                raise InvalidInput(
                    f"{upload.filename} has no ids to find rows by. Give it a unique field `id`, or name one with "
                    f"{remedy('id_field')}."
                )
            rows = Rows.of(builtins.list(stored_blocks(self._db, spans, upload.fields, None)))
            with self._db.write() as tx:
                target = find_or_create(tx, dataset)
                if not (refusal := _moved_on(target, based_on)):
                    what = f"an update from {PureWindowsPath(upload.filename).name}"
                    edited = editing.apply(tx, target.id, what, put=rows)
                    growing.recount(tx, target.id, ())
                    blocks.release(tx, [upload_id])
                    return edited
        raise refusal

    @needs("member")
    def edit(self, dataset: Ref, changes: builtins.list[RowChange], based_on: int | None = None) -> Edited:
        """Set and unset fields of rows, as a new version.

        With `based_on`, it is refused if one of those fields has been given another value since that version.
        """
        changes = clashes.checked(changes)
        with self._db.write() as tx:
            current = current_version(found := datasets.get(tx, dataset))
            clashes.check(tx, numbered_version(tx, found, based_on), current, changes, ())
            return editing.apply(tx, found.id, f"an edit of {counted(len(changes), 'row')}", changes=changes)

    @needs("member")
    def remove(self, dataset: Ref, ids: builtins.list[str], based_on: int | None = None) -> Edited:
        """Make a new version without these rows. With `based_on`, it is refused if one has changed since then."""
        with self._db.write() as tx:
            current = current_version(found := datasets.get(tx, dataset))
            clashes.check(tx, numbered_version(tx, found, based_on), current, (), ids)
            edited = editing.apply(tx, found.id, f"the removal of {counted(len(set(ids)), 'row')}", removed=ids)
            growing.recount(tx, found.id, ids)
            return edited

    @needs("member")
    def restore(self, dataset: Ref, number: int, based_on: int | None = None) -> Dataset:
        """Make an earlier version the current one. With `based_on`, it is refused unless that one is still current."""
        with self._db.write() as tx:
            current = current_version(found := datasets.get(tx, dataset))
            if (chosen := numbered_version(tx, found, number)) != current:
                if refusal := _moved_on(found, based_on):
                    raise refusal
                _check_restorable(tx, chosen, current)
                datasets.retire_numbers(tx, found.id, current.rows)
                datasets.update(tx, found.id, current_version=number)
                growing.recount(tx, found.id)
            return datasets.get(tx, found.id)

    @needs("viewer")
    def get(self, dataset: Ref) -> Dataset:
        """A dataset, by name or id."""
        with self._db.read() as tx:
            return datasets.get(tx, dataset)

    @needs("viewer")
    def list(self) -> builtins.list[Dataset]:
        """Every dataset, by name."""
        with self._db.read() as tx:
            return datasets.matching(tx)

    @needs("viewer")
    def version(self, dataset: Ref, number: int | None = None) -> DatasetVersion:
        """One version of a dataset, by default the current one."""
        with self._db.read() as tx:
            return numbered_version(tx, datasets.get(tx, dataset), number)

    @needs("viewer")
    def versions(self, dataset: Ref) -> builtins.list[DatasetVersion]:
        """A dataset's versions, oldest first."""
        with self._db.read() as tx:
            return datasets.versions(tx, datasets.get(tx, dataset).id)

    @needs("viewer")
    def blocks(
        self, dataset: Ref, version: int | None = None, selection: Selection = Selection()
    ) -> Iterator[StoredBlock]:
        """The blocks that hold a selection of one version, by default the current one."""
        with self._db.read() as tx:
            chosen = numbered_version(tx, datasets.get(tx, dataset), version)
            selections.size(selection, chosen.splits)
            spans = blocks.spans(tx, chosen.id, selection)
        return stored_blocks(self._db, spans, chosen.fields, None)

    @needs("member")
    def delete(self, dataset: Ref, force: bool = False) -> None:
        """Delete a dataset with its links. One that has runs or a watch's results needs `force`, and they go too."""
        with self._db.write() as tx:
            found = datasets.get(tx, dataset)
            if not force and (count := runs.count(tx, found.id)):
                raise Conflict(
                    f"The dataset {found.name!r} has {counted(count, 'run')}, whose results would be lost. "
                    f"To delete them too, {remedy('force')}."
                )
            link_ids = [link.id for link in links.of_dataset(tx, found.id)]
            if not force and (count := sum(watches.count_results(tx, link_id) for link_id in link_ids)):
                raise Conflict(
                    f"The dataset {found.name!r} has {counted(count, 'result')} from a watch, which would be lost. "
                    f"To delete them too, {remedy('force')}."
                )
            check_none_await(batches.runs_awaiting(tx, found.id))
            detach(tx, link_ids)
            datasets.delete(tx, found.id)
