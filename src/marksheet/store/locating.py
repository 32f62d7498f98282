"""Finds rows by id, and reads only the blocks that may hold them."""

from collections.abc import Collection, Iterator, Sequence
from typing import Any

import numpy as np
import sqlalchemy as sa
from msgspec import structs

from marksheet.datasets.arrays import Indexes
from marksheet.datasets.bitmaps import unpacked
from marksheet.datasets.ids import Probe, id_hashes
from marksheet.datasets.rows import Rows, StoredBlock
from marksheet.model.limits import MB
from marksheet.store import blocks, tables
from marksheet.store.database import Tx, insert_new

_AT_ONCE = 5_000
_REMEMBERED_BYTES = 64 * MB
# By a block's digest and its id field, which decide the hashes in any store.
_remembered: dict[tuple[str, str], bytes] = {}


def keep_hashes(tx: Tx, block_id: int, field: str, hashes: bytes) -> None:
    tx.execute(insert_new(tx, tables.id_hashes), {"block_id": block_id, "field": field, "hashes": hashes})


def _ids_only(tx: Tx, span: blocks.Span) -> Rows:
    """Without their prefix."""
    field, origin = span.origin.id_field or "", structs.replace(span.origin, id_prefix="")
    rows = Rows.of([StoredBlock(*blocks.parts(tx, span.block_id, False), origin, span.first)], [field])
    if rows.parts[0].table.num_columns == 1:
        rows = Rows.of([StoredBlock(*blocks.parts(tx, span.block_id, True), origin, span.first)], [field])
    return rows


def _hashes(tx: Tx, spans: Sequence[blocks.Span]) -> Iterator[bytes]:
    """Those of a block that has none yet are worked out and stored."""
    b, h = tables.blocks, tables.id_hashes
    if sum(map(len, list(_remembered.values()))) > _REMEMBERED_BYTES:
        _remembered.clear()
    for start in range(0, len(spans), _AT_ONCE):
        some = spans[start : start + _AT_ONCE]
        query = sa.select(b.c.id, b.c.digest).where(b.c.id.in_([span.block_id for span in some]))
        digests = {row.id: row.digest for row in tx.execute(query)}
        keys = [(digests.get(span.block_id, ""), span.origin.id_field or "") for span in some]
        if unknown := [span.block_id for span, key in zip(some, keys) if key not in _remembered]:
            stored = tx.execute(h.select().where(h.c.block_id.in_(unknown)))
            _remembered.update({(digests[block_id], field): hashes for block_id, field, hashes in stored})
        for span, key in zip(some, keys):
            if (hashes := _remembered.get(key)) is None:
                hashes = _remembered[key] = id_hashes(_ids_only(tx, span))
                keep_hashes(tx, span.block_id, key[1], hashes)
            yield hashes


def serials(span: blocks.Span) -> Indexes:
    """The ids of a span of numbered rows."""
    left = span.origin.survivors
    return span.first + (span.origin.shift or 0) + (unpacked(left.numbers) if left else np.arange(span.rows))


def locate(tx: Tx, spans: Sequence[blocks.Span], ids: Collection[str]) -> dict[str, tuple[int, int]]:
    """For each id that the spans have: which span, and which of its rows. The transaction must be one that writes."""
    found: dict[str, tuple[int, int]] = {}
    for prefix in {span.origin.id_prefix for span in spans}:
        if not (wanted := {id_.removeprefix(prefix) for id_ in ids if id_.startswith(prefix)}):
            continue
        probe = Probe(list(wanted))
        own = [(number, span) for number, span in enumerate(spans) if span.origin.id_prefix == prefix]
        named = [(number, span) for number, span in own if span.origin.id_field is not None]
        for (number, span), hashes in zip(named, _hashes(tx, [span for _, span in named])):
            if probe.may_be_in(hashes):
                held = enumerate(_ids_only(tx, span).ids)
                found.update((prefix + id_, (number, index)) for index, id_ in held if id_ in wanted)
        for number, span in own:
            if span.origin.id_field is None and len(probe.integers):
                numbers = serials(span)
                near = probe.integers[slice(*np.searchsorted(probe.integers, (numbers[0], numbers[-1] + 1)))]
                indexes = np.searchsorted(numbers, near)
                hits = indexes[numbers[indexes] == near].tolist()
                found.update((f"{prefix}{numbers[index]}", (number, index)) for index in hits)
    return found


def rows_at(tx: Tx, spans: Sequence[blocks.Span], places: Collection[tuple[int, int]]) -> Iterator[tuple[int, Rows]]:
    """The rows at places that `locate` gave, with the number of their span."""
    indexes: dict[int, list[int]] = {}
    for number, index in sorted(set(places)):
        indexes.setdefault(number, []).append(index)
    for number, own in indexes.items():
        yield number, Rows.of([blocks.load(tx, spans[number], wide=True)]).take(np.array(own))


def objects_by_id(tx: Tx, spans: Sequence[blocks.Span], ids: Collection[str]) -> dict[str, dict[str, Any]]:
    """Those of these rows that the spans have. The transaction must be one that writes."""
    found = rows_at(tx, spans, locate(tx, spans, ids).values())
    return {id_: row for _, rows in found for id_, row in zip(rows.ids, rows.objects())}
