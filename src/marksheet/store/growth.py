"""The open version of a dataset of traffic: the one kind of version that changes, until something relies on it."""

import secrets
from collections.abc import Collection, Sequence
from datetime import timedelta

import sqlalchemy as sa

from marksheet.model.datasets import DatasetVersion, DatasourceFacts, Field
from marksheet.store import blocks, datasets
from marksheet.store import tables as t
from marksheet.store.columns import now
from marksheet.store.database import Tx

_WHAT = "traffic"
# No other datasource's digest begins so.
_MARK = "open "


def _open_source(tx: Tx, version: DatasetVersion) -> int | None:
    """Whatever is made from a version has a higher number, so a later version closes it as a run or a label does."""
    v, later = t.dataset_versions, t.dataset_versions.alias()
    query = sa.select(v.c.datasource_id).join(t.datasources, t.datasources.c.id == v.c.datasource_id)
    found: int | None = tx.scalar(
        query.where(
            v.c.id == version.id,
            v.c.merged_id.is_(None),
            t.datasources.c.digest.startswith(_MARK),
            ~sa.exists().where(later.c.dataset_id == version.dataset_id, later.c.number > version.number),
            ~sa.exists().where(t.runs.c.version_id == version.id),
            ~sa.exists().where(t.runs.c.input_version_id == version.id),
            ~sa.exists().where(t.showings.c.dataset_id == version.dataset_id, t.showings.c.version_id == version.id),
        )
    )
    return found


def begin(
    tx: Tx,
    dataset_id: int,
    before: DatasetVersion | None,
    spans: Sequence[blocks.Span],
    fields: dict[str, Field],
    splits: dict[str, int],
) -> DatasetVersion:
    """Make a new open version the current one."""
    source_id, rows = blocks.begin_upload(tx, _WHAT), sum(splits.values())
    origin = DatasourceFacts(None if any(span.origin.id_field is None for span in spans) else "id")
    blocks.list_spans(tx, source_id, 0, spans)
    source = blocks.Datasource(source_id, _WHAT, _MARK + secrets.token_hex(16), rows, fields, splits, origin)
    blocks.finish_upload(tx, source)
    version = datasets.publish(tx, dataset_id, source, None)
    if before:
        datasets.set_edit_of(tx, version, before)
    return version


def extend(
    tx: Tx,
    version: DatasetVersion,
    old: Sequence[blocks.Span],
    new: Sequence[blocks.Span],
    fields: dict[str, Field],
    splits: dict[str, int],
) -> DatasetVersion | None:
    """Give a version other blocks, in which its rows keep their positions. None if it is not open."""
    if (source_id := _open_source(tx, version)) is None:
        return None
    same = next((number for number, (one, other) in enumerate(zip(old, new)) if one != other), len(old))
    position, entries = sum(len(span.block_ids) for span in old[:same]), t.datasource_blocks
    tx.execute(entries.delete().where(entries.c.datasource_id == source_id, entries.c.position >= position))
    blocks.list_spans(tx, source_id, position, new[same:])
    values = {"rows": sum(splits.values()), "fields": fields, "splits": splits}
    tx.execute(t.datasources.update().where(t.datasources.c.id == source_id), values)
    # The new time also tells a join or an append that the version has changed under it.
    v = t.dataset_versions
    tx.execute(v.update().where(v.c.id == version.id), {**values, "created_at": now()})
    return datasets.version(tx, version.id)


def retire(tx: Tx, dataset_id: int, block_ids: Collection[int]) -> None:
    """Blocks that were replaced stay a while for those who are reading them, and earlier ones go."""
    if block_ids:
        blocks.keep_awhile(tx, dataset_id, block_ids, timedelta(minutes=15))
        blocks.release(tx, [])
