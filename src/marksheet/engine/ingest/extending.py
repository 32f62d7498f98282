"""A new dataset version with the same rows, ids and splits as another, and some fields replaced."""

import hashlib
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Mapping
from typing import Any

import msgspec

from marksheet.datasets.blocks import from_rows, merge_fields
from marksheet.datasets.rows import Rows
from marksheet.model.datasets import DatasetVersion, Field, Origin, Selection
from marksheet.store import blocks
from marksheet.store.database import Database
from marksheet.store.reading import stored_blocks

Additions = Callable[[blocks.Span, Rows], Iterable[Mapping[str, Any]]]


def extend(db: Database, version: DatasetVersion, names: Collection[str], additions: Additions) -> blocks.Datasource:
    """Stage the rows with the fields `names` replaced. A row with no addition loses them, so none is left stale."""
    with db.append() as tx:
        spans, source_id = (
            blocks.spans(tx, version.id, Selection()),
            blocks.begin_upload(tx, f"version {version.number}"),
        )
    digest, fields = hashlib.sha256(), list[dict[str, Field]]()
    with blocks.discarding(db, source_id):
        for position, (span, stored) in enumerate(zip(spans, stored_blocks(db, spans, version.fields, None))):
            rows = Rows.of([stored])
            cells = {name: version.fields[name].kinds for name in span.origin.typed_cells if name not in names}
            kept = (
                {name: value for name, value in row.items() if name not in names} for row in rows.objects(as_typed=True)
            )
            block = from_rows([{**row, **added} for row, added in zip(kept, additions(span, rows))], cells)
            produced = tuple(dict.fromkeys([*span.origin.produced, *names]))
            origin = msgspec.structs.replace(span.origin, typed_cells=tuple(cells), produced=produced)
            with db.append() as tx:
                blocks.add_block(tx, source_id, position, block, dict(Counter(rows.splits)), origin)
            digest.update(block.digest.encode() + msgspec.json.encode(origin))
            fields = [merge_fields([*fields, block.fields])]
        origin = Origin(id_field=None if version.numbered else spans[0].origin.id_field)
        source = blocks.Datasource(
            source_id, f"version {version.number}", digest.hexdigest(), version.rows, fields[0], version.splits, origin
        )
        with db.append() as tx:
            blocks.finish_upload(tx, source)
        return source
