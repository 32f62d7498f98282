"""Which rows differ between two lists of blocks. The blocks that both have are not read."""

from collections import Counter, defaultdict, deque
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import msgspec
import numpy as np

from marksheet.datasets.rows import Rows
from marksheet.model.catalog import Datapoint
from marksheet.model.curating import Difference, RowDifference
from marksheet.model.datasets import DatasetVersion, Field, Selection
from marksheet.store import blocks, slices
from marksheet.store.database import Database
from marksheet.store.reading import stored_blocks

encoded = msgspec.json.Encoder(order="sorted").encode


class Side(NamedTuple):
    spans: list[blocks.Span]
    fields: Mapping[str, Field]


class Matched(NamedTuple):
    """Rows by their numbers. A changed one has its number before and after."""

    added: list[int]
    changed: list[tuple[int, int]]
    removed: list[int]
    kept: int


def _content(span: blocks.Span) -> bytes:
    """Equal for spans that have the same rows under the same ids, wherever they lie."""
    return encoded((span.block_id, span.layers, span.moved(0).origin))


def _unshared(db: Database, side: Side, other: Side, by_id: bool) -> Iterator[tuple[str | int, int, int]]:
    """What each row is matched by, its hash and its number."""
    shared = Counter(_content(span) for span in other.spans)
    for span in side.spans:
        if shared[key := _content(span)]:
            shared[key] -= 1
            continue
        rows = Rows.of(list(stored_blocks(db, [span], side.fields, None)))
        hashes = list(map(hash, map(encoded, zip(rows.splits, rows.objects()))))
        keys: list[str] | list[int] = rows.ids if by_id else hashes
        yield from zip(keys, hashes, rows.numbers.tolist())


def matched(db: Database, old: Side, new: Side, by_id: bool) -> Matched:
    waiting: dict[str | int, tuple[int, int]] = {}
    # Only rows that are matched by their content can share a key.
    further = defaultdict[str | int, deque[tuple[int, int]]](deque)
    for key, content, number in _unshared(db, old, new, by_id):
        if key in waiting:
            further[key].append((content, number))
        else:
            waiting[key] = content, number
    added, changed = [], []
    for key, content, number in _unshared(db, new, old, by_id):
        if (before := waiting.pop(key, None)) is None:
            added.append(number)
        elif before[0] != content:
            changed.append((before[1], number))
        elif further.get(key):
            waiting[key] = further[key].popleft()
    removed = sorted(number for each in (waiting.values(), *further.values()) for _, number in each)
    return Matched(added, changed, removed, sum(span.rows for span in new.spans) - len(added) - len(changed))


def _at(db: Database, side: Side, numbers: list[int]) -> dict[int, Datapoint]:
    wanted, found = np.unique(np.array(numbers, np.int64)), dict[int, Datapoint]()
    for span in side.spans:
        low, high = np.searchsorted(wanted, (span.first, span.first + span.rows))
        if high > low:
            rows = Rows.of(list(stored_blocks(db, [span], side.fields, None))).take(wanted[low:high] - span.first)
            found.update(zip(wanted[low:high].tolist(), map(Datapoint, rows.ids, rows.splits, rows.objects())))
    return found


def differing(one: dict[str, Any], other: dict[str, Any]) -> dict[str, Any]:
    """The fields of one row that the other does not have alike. Python's `==` would take 1 for true."""
    return {name: value for name, value in one.items() if name not in other or encoded(value) != encoded(other[name])}


def _change(old: Datapoint, new: Datapoint) -> RowDifference:
    moved = (old.split, new.split) if old.split != new.split else None
    return RowDifference(new.id, "changed", differing(old.data, new.data), differing(new.data, old.data), moved)


def difference(
    db: Database, before: DatasetVersion | None, after: DatasetVersion, offset: int, limit: int | None
) -> Difference:
    with db.read() as tx:
        old = Side(blocks.spans(tx, before.id, Selection()), before.fields) if before else Side([], {})
        new = Side(blocks.spans(tx, after.id, Selection()), after.fields)
        by_id = before is None or slices.share_ids(tx, before, after)
    found = matched(db, old, new, by_id)

    def page(skipped: int) -> slice:
        return slice(max(offset - skipped, 0), None if limit is None else max(offset + limit - skipped, 0))

    changed, added = found.changed[page(0)], found.added[page(len(found.changed))]
    removed = found.removed[page(len(found.changed) + len(found.added))]
    was, now = _at(db, old, [a for a, _ in changed] + removed), _at(db, new, [b for _, b in changed] + added)
    return Difference(
        before.number if before else 0,
        after.number,
        len(found.added),
        len(found.changed),
        len(found.removed),
        found.kept,
        by_id,
        [name for name in after.fields if name not in old.fields],
        [name for name in old.fields if name not in after.fields],
        [
            *(_change(was[a], now[b]) for a, b in changed),
            *(RowDifference(now[number].id, "added", {}, now[number].data) for number in added),
            *(RowDifference(was[number].id, "removed", was[number].data, {}) for number in removed),
        ],
    )
