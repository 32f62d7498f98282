"""Merges the small blocks that many small appends leave, since each block costs a round trip to read or score."""

from collections import Counter
from collections.abc import Iterator

from marksheet.datasets.blocks import from_rows
from marksheet.datasets.rows import Rows
from marksheet.model import limits
from marksheet.model.datasets import DatasetVersion, Selection
from marksheet.store import blocks, datasets
from marksheet.store.database import Tx

_WORTHWHILE = 32
# Of compressed data. Merging stops near this size, which bounds how often a row is written again.
_SMALL_BYTES = 128 * 1024


def _groups(spans: list[blocks.Span], sizes: dict[int, int]) -> Iterator[list[blocks.Span]]:
    """Neighbours that are read alike, and are small enough to be one block."""
    group: list[blocks.Span] = []
    size = rows = 0
    for span in spans:
        own = sum(sizes[block_id] for block_id in span.block_ids)
        size, rows = size + own, rows + span.rows
        # A CSV's typed cells would lose their spelling.
        alike = group and span.origin == group[0].origin and not span.origin.typed_cells
        if group and not (alike and size <= _SMALL_BYTES and rows <= limits.BLOCK_ROWS):
            yield group
            group, size, rows = [], own, span.rows
        group.append(span)
    yield group


def compact(tx: Tx, version: DatasetVersion) -> None:
    """Give a version the same rows in fewer blocks, if that is worthwhile. Its old blocks stay for their readers."""
    spans = blocks.spans(tx, version.id, Selection())
    if len(spans) <= _WORTHWHILE:
        return
    groups = list(_groups(spans, blocks.sizes(tx, [id_ for span in spans for id_ in span.block_ids])))
    if len(spans) - len(groups) < _WORTHWHILE:
        return
    source_id, position = blocks.begin_upload(tx, f"version {version.number}"), 0
    for group in groups:
        merged = group[0]
        if len(group) > 1:
            rows = Rows.of([blocks.load(tx, span, wide=True) for span in group])
            block_id = blocks.keep(tx, from_rows(rows.objects()))
            merged = merged._replace(block_id=block_id, splits=dict(Counter(rows.splits)), layers=())
        position = blocks.list_span(tx, source_id, position, merged)
    datasets.set_merged(tx, version.id, source_id)
