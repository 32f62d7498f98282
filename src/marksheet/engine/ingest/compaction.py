"""Merges the small blocks that many small appends leave, since each block costs a round trip to read or score."""

from collections import Counter
from collections.abc import Iterator, Mapping

from marksheet.datasets.blocks import from_rows
from marksheet.datasets.rows import Rows
from marksheet.model import limits
from marksheet.model.datasets import DatasetVersion, Field, Selection
from marksheet.store import blocks, datasets
from marksheet.store.database import Tx

_WORTHWHILE = 32
# Of compressed data. Merging stops near this size, which bounds how often a row is written again.
_SMALL_BYTES = 128 * 1024


def _groups(spans: list[blocks.Span], sizes: dict[int, int], most: int) -> Iterator[list[blocks.Span]]:
    """Neighbours that are read alike, and are small enough to be one block."""
    group: list[blocks.Span] = []
    size = rows = 0
    for span in spans:
        own = sum(sizes[block_id] for block_id in span.block_ids)
        size, rows = size + own, rows + span.rows
        # A CSV's typed cells would lose their spelling.
        alike = group and span.origin == group[0].origin and not span.origin.typed_cells
        if group and not (alike and size <= most and rows <= limits.BLOCK_ROWS):
            yield group
            group, size, rows = [], own, span.rows
        group.append(span)
    yield group


def merged(
    tx: Tx, spans: list[blocks.Span], fields: Mapping[str, Field], most: int = _SMALL_BYTES
) -> list[blocks.Span]:
    """The same rows in fewer blocks, of at most so many bytes, if that is worthwhile. The caller must list them."""
    if len(spans) <= _WORTHWHILE:
        return spans
    groups = list(_groups(spans, blocks.sizes(tx, [id_ for span in spans for id_ in span.block_ids]), most))
    if len(spans) - len(groups) < _WORTHWHILE:
        return spans
    return [span for group in groups for span in (group if len(group) == 1 else _as_one(tx, group, fields))]


def merged_once(tx: Tx, spans: list[blocks.Span], fields: Mapping[str, Field], most: int) -> list[blocks.Span]:
    """With the first full group as one block, so that the work is bounded. The caller must list them."""
    *full, _ = _groups(spans, blocks.sizes(tx, [id_ for span in spans for id_ in span.block_ids]), most)
    for start, group in enumerate(full):
        if len(group) > 1:
            return [*spans[:start], *_as_one(tx, group, fields), *spans[start + len(group) :]]
    return spans


def _as_one(tx: Tx, group: list[blocks.Span], fields: Mapping[str, Field]) -> list[blocks.Span]:
    rows = Rows.of([blocks.load(tx, span, wide=True) for span in group])
    block = from_rows(rows.objects())
    # Readers would not look in the wide part for a field that the version knows as narrow.
    if any(field.wide and not fields[name].wide for name, field in block.fields.items()):
        return group
    block_id, splits = blocks.keep(tx, block), dict(Counter(rows.splits))
    return [group[0]._replace(block_id=block_id, rows=len(rows), size=len(rows), splits=splits, layers=())]


def compact(tx: Tx, version: DatasetVersion) -> None:
    """Give a version a merged list of blocks. Its old blocks stay for their readers."""
    spans = blocks.spans(tx, version.id, Selection())
    if len(fewer := merged(tx, spans, version.fields)) < len(spans):
        source_id = blocks.begin_upload(tx, f"version {version.number}")
        blocks.list_spans(tx, source_id, 0, fewer)
        datasets.set_merged(tx, version.id, source_id)
