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
        size, rows = size + sizes[span.block_id], rows + span.rows
        # A CSV's typed cells would lose their spelling.
        alike = group and span.origin == group[0].origin and not span.origin.typed_cells
        if group and not (alike and size <= _SMALL_BYTES and rows <= limits.BLOCK_ROWS):
            yield group
            group, size, rows = [], sizes[span.block_id], span.rows
        group.append(span)
    yield group


def compact(tx: Tx, version: DatasetVersion) -> None:
    """Give a version the same rows in fewer blocks, if that is worthwhile. Its old blocks stay for their readers."""
    spans = blocks.spans(tx, version.id, Selection())
    if len(spans) <= _WORTHWHILE:
        return
    groups = list(_groups(spans, blocks.sizes(tx, [span.block_id for span in spans])))
    if len(spans) - len(groups) < _WORTHWHILE:
        return
    source_id = blocks.begin_upload(tx, f"version {version.number}")
    for position, group in enumerate(groups):
        if len(group) == 1:
            blocks.list_block(tx, source_id, position, group[0].block_id, group[0].splits, group[0].origin)
        else:
            rows = Rows.of([blocks.load(tx, span, wide=True) for span in group])
            blocks.add_block(
                tx, source_id, position, from_rows(rows.objects()), dict(Counter(rows.splits)), group[0].origin
            )
    datasets.set_merged(tx, version.id, source_id)
