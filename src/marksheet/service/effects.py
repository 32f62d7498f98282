"""What saving an upload would do to a dataset's rows."""

from collections import Counter
from collections.abc import Iterable, Iterator

import msgspec

from marksheet.datasets.rows import Rows
from marksheet.engine.ingest.importing import check_append
from marksheet.model.datasets import DatasetVersion, Effect, Merging, Selection
from marksheet.service.tasks import joining
from marksheet.store import blocks
from marksheet.store.database import Database
from marksheet.store.reading import rows_by_id, stored_blocks

_encode = msgspec.json.Encoder(order="sorted").encode


def effect(db: Database, version: DatasetVersion, upload: blocks.Datasource, merging: Merging) -> Effect:
    if merging == "append":
        check_append(db, version, upload)
        return Effect(version.number, added=upload.rows, kept=version.rows)
    with db.read() as tx:
        ours, theirs = blocks.spans(tx, version.id, Selection()), blocks.upload_spans(tx, upload.id)
    if merging == "join":
        changed = _changed_by_join(db, version, upload, ours)
        return Effect(version.number, changed=changed, kept=version.rows - changed)
    new = (Rows.of([block]) for block in stored_blocks(db, theirs, upload.fields, None))
    if by_id := not version.numbered and upload.origin.id_field is not None:
        hashes = {id_: each for rows in new for id_, each in zip(rows.ids, _hashes([rows]))}
        same = Counter(
            hashes[id_] == each
            for rows in rows_by_id(db, version, hashes, None)
            for id_, each in zip(rows.ids, _hashes([rows]))
        )
        kept, changed = same[True], same[False]
    else:
        # A row's number does not say which row it is, so only equal rows are the same.
        old = (Rows.of([block]) for block in stored_blocks(db, ours, version.fields, None))
        kept, changed = (Counter(_hashes(new)) & Counter(_hashes(old))).total(), 0
    return Effect(version.number, upload.rows - kept - changed, changed, version.rows - kept - changed, kept, by_id)


def _hashes(batches: Iterable[Rows]) -> Iterator[int]:
    for rows in batches:
        yield from map(hash, map(_encode, zip(rows.splits, rows.objects())))


def _changed_by_join(db: Database, version: DatasetVersion, upload: blocks.Datasource, spans: list[blocks.Span]) -> int:
    (names, additions), changed = joining(db, version, upload), 0
    for span, block in zip(spans, stored_blocks(db, spans, version.fields, names)):
        rows = Rows.of([block])
        held = {name: rows.values(name) for name in names}
        for index, fields in enumerate(additions(span, rows)):
            before = {name: values[index] for name, values in held.items() if values[index] is not msgspec.UNSET}
            changed += _encode(before | fields) != _encode(before)
    return changed
