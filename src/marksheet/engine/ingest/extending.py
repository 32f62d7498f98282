"""A new dataset version with the same rows, ids and splits as another, and some fields replaced."""

import hashlib
from collections.abc import Callable, Collection, Iterable, Mapping
from typing import Any

import msgspec

from marksheet.datasets.blocks import check_width, from_rows, merge_fields
from marksheet.datasets.rows import Rows
from marksheet.model.datasets import DatasetVersion, DatasourceFacts, Field, Selection
from marksheet.store import blocks
from marksheet.store.database import Database
from marksheet.store.reading import stored_blocks

# Gives the new fields of each row of a block.
Additions = Callable[[blocks.Span, Rows], Iterable[Mapping[str, Any]]]


def extend(
    db: Database,
    version: DatasetVersion,
    what: str,
    names: Collection[str],
    additions: Additions,
    reads: Collection[str] = (),
    made_from: tuple[str, ...] = (),
) -> blocks.Datasource:
    """Stage the version's blocks, each with a layer that replaces the fields `names`.

    A row with no addition loses them, so none is left stale. `additions` sees ids, splits and the fields `reads`.
    `what` names the additions in the list of versions. `made_from` are the fields that a task made them from.
    """
    filename = f"version {version.number} with {what}"
    with db.append() as tx:
        spans, source_id = blocks.spans(tx, version.id, Selection()), blocks.begin_upload(tx, filename)
    digest, added, position = hashlib.sha256(), list[dict[str, Field]](), 0
    with blocks.discarding(db, source_id):
        for span, stored in zip(spans, stored_blocks(db, spans, version.fields, reads)):
            block = from_rows(list(additions(span, Rows.of([stored]))))
            added = [merge_fields([*added, block.fields])]
            with db.append() as tx:
                layered = span.with_layer(blocks.keep(tx, block), tuple(names), made_from)
                position = blocks.list_span(tx, source_id, position, layered)
            # Blocks are stored once for each digest, so their ids stand for their content.
            digest.update(msgspec.json.encode([layered.block_id, layered.layers, layered.origin]))
        fields = {name: field for name, field in version.fields.items() if name not in names} | added[0]
        check_width(len(fields))
        origin = DatasourceFacts(id_field=None if version.numbered else spans[0].origin.id_field)
        source = blocks.Datasource(
            source_id, filename, digest.hexdigest(), version.rows, fields, version.splits, origin
        )
        with db.append() as tx:
            blocks.finish_upload(tx, source)
        return source
