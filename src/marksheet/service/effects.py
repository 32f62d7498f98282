"""What saving an upload would do to a dataset's rows."""

import msgspec

from marksheet.datasets.rows import Rows
from marksheet.engine.ingest.appending import check_append, conform
from marksheet.model.datasets import DatasetVersion, Effect, Merging, Selection
from marksheet.service.differences import Side, encoded, matched
from marksheet.service.tasks import joining
from marksheet.store import blocks
from marksheet.store.database import Database
from marksheet.store.reading import stored_blocks


def effect(db: Database, version: DatasetVersion, upload: blocks.Datasource, merging: Merging) -> Effect:
    if merging == "append":
        check_append(db, version, upload)
        conform(db, version, upload, keep=False)
        return Effect(version.number, added=upload.rows, kept=version.rows)
    with db.read() as tx:
        ours, theirs = blocks.spans(tx, version.id, Selection()), blocks.upload_spans(tx, upload.id)
    if merging == "join":
        changed = _changed_by_join(db, version, upload, ours)
        return Effect(version.number, changed=changed, kept=version.rows - changed)
    # A row's number does not say which row it is, so without ids only equal rows are the same.
    by_id = not version.numbered and upload.origin.id_field is not None
    found = matched(db, Side(ours, version.fields), Side(theirs, upload.fields), by_id)
    return Effect(version.number, len(found.added), len(found.changed), len(found.removed), found.kept, by_id)


def _changed_by_join(db: Database, version: DatasetVersion, upload: blocks.Datasource, spans: list[blocks.Span]) -> int:
    (names, additions), changed = joining(db, version, upload), 0
    for span, block in zip(spans, stored_blocks(db, spans, version.fields, names)):
        rows = Rows.of([block])
        held = {name: rows.values(name) for name in names}
        for index, fields in enumerate(additions(span, rows)):
            before = {name: values[index] for name, values in held.items() if values[index] is not msgspec.UNSET}
            changed += encoded(before | fields) != encoded(before)
    return changed
