"""Datasets and their versions."""

import hashlib
from collections import Counter
from collections.abc import Sequence
from pathlib import PureWindowsPath
from typing import Any, TypedDict, Unpack

import sqlalchemy as sa
from msgspec import structs

from marksheet.datasets.blocks import merge_fields
from marksheet.model.datasets import Dataset, DatasetVersion, DatasourceFacts, Selection
from marksheet.model.errors import Conflict, NotFound, choices, shown
from marksheet.model.names import check_name
from marksheet.store import blocks
from marksheet.store.database import Tx, add
from marksheet.store.tables import dataset_versions, datasets, datasources, runs

_SOURCE = sa.select(datasources.c.filename).where(datasources.c.id == dataset_versions.c.datasource_id)
_VERSION = *dataset_versions.c[DatasetVersion.__struct_fields__[:-1]], _SOURCE.scalar_subquery()
_CURRENT = (dataset_versions.c.dataset_id == datasets.c.id) & (dataset_versions.c.number == datasets.c.current_version)
_ALL = (
    sa.select(*datasets.c["id", "name", "description", "created_at"], *_VERSION)
    .outerjoin_from(datasets, dataset_versions, _CURRENT)
    .order_by(datasets.c.name)
)


def _version(row: Sequence[Any]) -> DatasetVersion:
    *values, source = row
    # Where a file lay is its uploader's own business.
    return structs.replace(DatasetVersion(*values), source=PureWindowsPath(source).name)


def matching(tx: Tx, *where: Any) -> list[Dataset]:
    rows = tx.execute(_ALL.where(*where))
    return [Dataset(row[0], row[1], row[2], row[3], _version(row[4:]) if row[4] else None) for row in rows]


def find(tx: Tx, ref: str | int) -> Dataset | None:
    found = matching(tx, datasets.c.name == ref if isinstance(ref, str) else datasets.c.id == ref)
    return found[0] if found else None


def destination(tx: Tx, ref: str | int) -> Dataset | None:
    """The dataset that new rows go to. None if it is a valid name that no dataset has yet."""
    return get(tx, ref) if isinstance(ref, int) else find(tx, check_name("A dataset's name", ref))


def get(tx: Tx, ref: str | int) -> Dataset:
    if (dataset := find(tx, ref)) is None:
        names = tx.scalars(sa.select(datasets.c.name).order_by(datasets.c.name))
        raise NotFound(f"There is no dataset {shown(ref)}. {choices(str(ref), names)}")
    return dataset


def create(tx: Tx, name: str, description: str | None = None) -> Dataset:
    return get(tx, add(tx, datasets, name=name, description=description))


class Changes(TypedDict, total=False):
    name: str
    description: str | None
    current_version: int | None
    next_number: int


def update(tx: Tx, dataset_id: int, **values: Unpack[Changes]) -> None:
    tx.execute(datasets.update().where(datasets.c.id == dataset_id), values)


def versions(tx: Tx, dataset_id: int) -> list[DatasetVersion]:
    query = sa.select(*_VERSION).where(dataset_versions.c.dataset_id == dataset_id)
    return [_version(row) for row in tx.execute(query.order_by(dataset_versions.c.number))]


def version(tx: Tx, version_id: int) -> DatasetVersion:
    return _version(tx.execute(sa.select(*_VERSION).where(dataset_versions.c.id == version_id)).one())


def made_from(tx: Tx, of: DatasetVersion) -> DatasetVersion | None:
    """The version that an edit, an append or a task began from, or else the one numbered before."""
    v = dataset_versions
    by_task = sa.select(sa.func.min(runs.c.input_version_id)).where(runs.c.version_id == of.id)
    before = sa.select(v.c.id).where(v.c.dataset_id == of.dataset_id, v.c.number < of.number)
    earlier = {id_ for (id_,) in tx.execute(before)}
    own = tx.execute(sa.select(v.c.follows, v.c.parent_id).where(v.c.id == of.id)).one()
    found = [id_ for id_ in (*own, tx.scalar(by_task), max(earlier, default=0)) if id_ and id_ in earlier]
    return version(tx, found[0]) if found else None


def has_version(tx: Tx, dataset_id: int, number: int) -> bool:
    mine = dataset_versions.c.dataset_id == dataset_id, dataset_versions.c.number == number
    return bool(tx.scalar(sa.select(sa.exists().where(*mine))))


def has_source(tx: Tx, dataset_id: int, datasource_id: int) -> bool:
    mine = dataset_versions.c.dataset_id == dataset_id, dataset_versions.c.datasource_id == datasource_id
    return bool(tx.scalar(sa.select(sa.exists().where(*mine))))


def check_unclaimed(tx: Tx, upload_id: int, dataset_id: int | None) -> None:
    v = dataset_versions
    if tx.scalar(sa.select(sa.exists().where(v.c.datasource_id == upload_id, v.c.dataset_id != dataset_id))):
        raise Conflict(f"Upload {upload_id} is part of another dataset. Give the id that your own upload returned.")


def publish(tx: Tx, dataset_id: int, source: blocks.Datasource, parent: DatasetVersion | None) -> DatasetVersion:
    """Make the parent's rows and then the source's the current version."""
    published = add_version(tx, dataset_id, source, parent)
    update(tx, dataset_id, current_version=published.number)
    return published


def add_version(tx: Tx, dataset_id: int, source: blocks.Datasource, parent: DatasetVersion | None) -> DatasetVersion:
    """The same content is the same version. The dataset's current one stays."""
    v = dataset_versions
    check_unclaimed(tx, source.id, dataset_id)
    before = digest_of(tx, parent) if parent else ""
    digest = hashlib.sha256(f"{before}{source.digest}".encode()).hexdigest()
    version_id = tx.scalar(sa.select(v.c.id).where(v.c.dataset_id == dataset_id, v.c.digest == digest))
    if version_id is None:
        parts: list[DatasetVersion | blocks.Datasource] = [parent, source] if parent else [source]
        version_id = add(
            tx,
            v,
            dataset_id=dataset_id,
            number=(tx.scalar(sa.select(sa.func.max(v.c.number)).where(v.c.dataset_id == dataset_id)) or 0) + 1,
            parent_id=parent and parent.id,
            datasource_id=source.id,
            digest=digest,
            rows=sum(part.rows for part in parts),
            fields=merge_fields(part.fields for part in parts),
            splits=dict(sum((Counter(part.splits) for part in parts), Counter[str]())),
            numbered=source.origin.id_field is None or bool(parent and parent.numbered),
        )
    else:
        blocks.release(tx, [source.id])
    return version(tx, version_id)


def digest_of(tx: Tx, of: DatasetVersion) -> str:
    return str(tx.scalar(sa.select(dataset_versions.c.digest).where(dataset_versions.c.id == of.id)))


def set_edit_of(tx: Tx, new: DatasetVersion, old: DatasetVersion) -> None:
    """Record that an id means the same row in both."""
    v = dataset_versions
    first = tx.scalar(sa.select(v.c.edit_of).where(v.c.id == old.id)) or old.id
    tx.execute(v.update().where(v.c.id == new.id, v.c.edit_of.is_(None)), {"edit_of": first, "follows": old.id})


def is_corrected(tx: Tx, of: DatasetVersion) -> bool:
    """Whether it may hold changes to rows that no file has."""
    v, id_ = dataset_versions, of.id if next_number(tx, of.dataset_id) is not None else None
    while id_ is not None:
        edit_of, id_ = tx.execute(sa.select(v.c.edit_of, v.c.parent_id).where(v.c.id == id_)).one()
        if edit_of:
            return True
    return False


def next_number(tx: Tx, dataset_id: int) -> int | None:
    """The lowest number that a new row may have as its id, if the dataset was ever edited."""
    number: int | None = tx.scalar(sa.select(datasets.c.next_number).where(datasets.c.id == dataset_id))
    return number


def retire_numbers(tx: Tx, dataset_id: int, below: int) -> int:
    """Give no new row a number below this one, nor one that an append has given. Returns the next that is free."""
    if (known := next_number(tx, dataset_id)) is None:
        v = dataset_versions
        appended = v.c.dataset_id == dataset_id, v.c.parent_id.is_not(None)
        known = tx.scalar(sa.select(sa.func.max(v.c.rows)).where(*appended)) or 0
    update(tx, dataset_id, next_number=max(known, below))
    return max(known, below)


def add_trials(tx: Tx, of: DatasetVersion, trials: int) -> DatasetVersion:
    """The version that has the rows of another once for each trial."""
    filename, spans = f"{trials} trials of version {of.number}", blocks.spans(tx, of.id, Selection())
    source_id = blocks.begin_upload(tx, filename)
    blocks.list_spans(tx, source_id, 0, blocks.repeated(spans, of.rows, trials))
    splits = {split: count * trials for split, count in of.splits.items()}
    origin = DatasourceFacts(id_field=None if of.numbered else spans[0].origin.id_field)
    source = blocks.Datasource(source_id, filename, filename, of.rows * trials, of.fields, splits, origin)
    blocks.finish_upload(tx, source)
    return add_version(tx, of.dataset_id, source, None)


def set_merged(tx: Tx, version_id: int, datasource_id: int) -> None:
    tx.execute(dataset_versions.update().where(dataset_versions.c.id == version_id), {"merged_id": datasource_id})


def delete(tx: Tx, dataset_id: int) -> None:
    """Delete a dataset that has no links, with its runs and every block that nothing else uses."""
    mine = dataset_versions.c.dataset_id == dataset_id
    sources = [
        id_
        for row in tx.execute(sa.select(*dataset_versions.c["datasource_id", "merged_id"]).where(mine))
        for id_ in row
        if id_
    ]
    tx.execute(runs.delete().where(runs.c.dataset_id == dataset_id))
    tx.execute(datasets.delete().where(datasets.c.id == dataset_id))
    blocks.release(tx, [*sources, *blocks.kept_awhile(tx, dataset_id)])
