"""Adds an upload's rows after those of a version."""

import hashlib
from collections.abc import Iterator

from msgspec import structs

from marksheet.datasets.blocks import column_of, merge_fields
from marksheet.datasets.rewriting import rewritten
from marksheet.datasets.rows import Rows, StoredBlock
from marksheet.engine.ingest import tables
from marksheet.engine.ingest.compaction import compact
from marksheet.model.datasets import UID, DatasetVersion, Field, Selection
from marksheet.model.errors import InvalidInput, shown
from marksheet.store import blocks, datasets, locating
from marksheet.store.database import Database, Tx
from marksheet.store.reading import stored_blocks

_IDS_AT_ONCE = 250_000


def first_number(tx: Tx, version: DatasetVersion) -> int:
    return max(version.rows, datasets.next_number(tx, version.dataset_id) or 0)


def _ids(db: Database, spans: list[blocks.Span], source: blocks.Datasource) -> Iterator[list[str]]:
    ids: list[str] = []
    for block in stored_blocks(db, spans, source.fields, ()):
        ids += Rows.of([block]).ids
        if len(ids) >= _IDS_AT_ONCE:
            yield ids
            ids = []
    yield ids


def check_append(db: Database, version: DatasetVersion, source: blocks.Datasource) -> None:
    """Refuse rows whose ids the version already has."""
    with db.read() as tx:
        ours, first, before = blocks.spans(tx, version.id, Selection()), first_number(tx, version), 0
        theirs = [span._replace(first=span.first + first) for span in blocks.upload_spans(tx, source.id)]
    spans = [*ours, *theirs]
    if len({span.origin.id_prefix for span in spans}) == 1 and all(span.origin.id_field is None for span in spans):
        return
    for ids in _ids(db, theirs, source):
        with db.append() as tx:
            taken = locating.locate(tx, ours, ids)
        if taken:
            index = next(index for index, id_ in enumerate(ids) if id_ in taken)
            kept = f" {UID} gives these their ids: in a frame, drop it with reset_index(drop=True)."
            raise InvalidInput(
                f"{source.filename}, row {before + index + 1}: the dataset already has the id "
                f"{shown(ids[index])}. Give new rows new ids.{kept if source.origin.id_field == UID else ''}"
            )
        before += len(ids)


def conform(db: Database, version: DatasetVersion, source: blocks.Datasource, keep: bool = True) -> blocks.Datasource:
    """Store an upload's cells as what they mean in the version's fields. Without `keep`, only refuse bad ones."""
    if not source.origin.is_table or not (names := tables.in_doubt(version.fields, source.fields)):
        return source
    with db.read() as tx:
        spans = blocks.upload_spans(tx, source.id)
    found, exchanged, digest = list[dict[str, Field]](), {}, hashlib.sha256(source.digest.encode())
    for span, stored in zip(spans, stored_blocks(db, spans, source.fields, None)):
        (part,) = Rows.of([stored]).parts
        fields = source.fields
        if changes := tables.conformed(part, version.fields, names):
            exchanged[span.block_id] = block = rewritten((part.names, part.table), part.origin, changes, None)
            (part,) = Rows.of([StoredBlock(block.narrow, block.wide, part.origin, 0)]).parts
            fields = fields | block.fields
            digest.update(block.digest.encode())
        kinds = {name: column_of(part.values(name, None, as_typed=False)).kinds for name in names}
        own = {
            name: Field(kinds.get(name, old.kinds), old.wide or fields[name].wide)
            for name, old in source.fields.items()
        }
        found = [merge_fields([*found, own])]
    if exchanged and keep:
        source = source._replace(fields=found[0], digest=digest.hexdigest())
        with db.write() as tx:
            for old_id, block in exchanged.items():
                blocks.exchange(tx, source.id, old_id, blocks.keep(tx, block))
            blocks.finish_upload(tx, source)
    return source


def append(tx: Tx, version: DatasetVersion, source: blocks.Datasource) -> None:
    """Publish rows that were checked. Numbered ones pass over the numbers of rows that were removed."""
    first = first_number(tx, version)
    if source.origin.id_field is None and first > version.rows:
        origin = structs.replace(source.origin, shift=first - version.rows)
        source = source._replace(origin=origin, digest=f"{source.digest} from {first}")
        blocks.finish_upload(tx, source)
    compact(tx, version)
    published = datasets.publish(tx, version.dataset_id, source, version)
    if datasets.next_number(tx, version.dataset_id) is not None:
        datasets.retire_numbers(tx, version.dataset_id, first + source.rows)
        if first > version.rows:
            datasets.set_edit_of(tx, published, version)
