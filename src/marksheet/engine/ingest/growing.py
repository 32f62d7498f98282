"""How a dataset of traffic grows at its end, and loses its old rows."""

from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any

import msgspec

from marksheet.datasets.blocks import from_rows, merge_fields
from marksheet.datasets.rows import ABSENT, Rows
from marksheet.engine.ingest import compaction
from marksheet.engine.ingest.editing import Draft, same
from marksheet.model import limits
from marksheet.model.datasets import DEFAULT_SPLIT, DatasetVersion, DatasourceFacts, Selection
from marksheet.store import blocks, datasets, growth, locating, watches
from marksheet.store.database import Tx
from marksheet.store.reading import needs_wide

Row = dict[str, Any]

_STARTED = "started_at"
# The fields that a trace may lose by a late span.
_OPTIONAL = {"tool_calls": ABSENT}
# Late spans mostly change the newest blocks, so those stay small.
_NEWEST, _NEWER = 64, 320
_encode = msgspec.json.Encoder().encode


def held(tx: Tx, dataset_id: int, ids: Collection[str]) -> dict[str, Row]:
    """Inside a transaction that writes, those of these rows that the dataset has."""
    if not ids or (version := datasets.get(tx, dataset_id).version) is None:
        return {}
    spans = blocks.spans(tx, version.id, Selection())
    return locating.objects_by_id(tx, spans, ids)


def put(tx: Tx, dataset_id: int, rows: Sequence[Row]) -> None:
    """Inside a `write` transaction, give each row's fields to the row of its `id`, or else add it at the end.

    Fields that people have added to a row stay.
    """
    if not rows:
        return
    draft, by_id = _Growing(tx, dataset_id), {row["id"]: row for row in rows}
    places = locating.locate(tx, draft.spans, by_id)
    given: dict[int, dict[int, Row]] = {}
    for id_, (number, index) in places.items():
        # Values may come encoded, and are compared by what they mean.
        given.setdefault(number, {})[index] = _OPTIONAL | msgspec.json.decode(_encode(by_id[id_]))
    fresh = [own[index] for number, own in given.items() for index in draft.change(number, own)]
    new = [row for id_, row in by_id.items() if id_ not in places]
    for some in _by_block(new):
        draft.extend(some)
    draft.publish("traffic")
    watches.offer(tx, dataset_id, fresh + new)


def recount(tx: Tx, dataset_id: int, lost: Collection[str] | None = None) -> None:
    """After someone has changed the current version, have a watch count only the rows that it has.

    `lost` are the only rows that may have gone. Without it, any may have.
    """
    if watches.find(tx, dataset_id) is None or (version := datasets.get(tx, dataset_id).version) is None:
        return
    removed = watches.row_ids(tx, dataset_id, "removed")
    ids = watches.row_ids(tx, dataset_id) if lost is None else removed.union(lost)
    present = locating.locate(tx, blocks.spans(tx, version.id, Selection()), ids)
    watches.set_present(tx, dataset_id, [id_ for id_ in ids if (id_ in present) == (id_ in removed)], present)


def release_versions(tx: Tx, dataset_id: int) -> None:
    """Rest a watch's results on the current version wherever it has the row as it was scored, so older ones can go."""
    if (current := datasets.get(tx, dataset_id).version) is None:
        return
    spans, older = blocks.spans(tx, current.id, Selection()), watches.versions_in_use(tx, dataset_id) - {current.number}
    shared = {(span.block_id, span.layers) for span in spans}
    for version in (each for each in datasets.versions(tx, dataset_id) if each.number in older):
        own = [span for span in blocks.spans(tx, version.id, Selection()) if (span.block_id, span.layers) not in shared]
        places, changed = locating.locate(tx, own, watches.scored_in(tx, dataset_id, version.number)), list[str]()
        for _, rows in locating.rows_at(tx, own, places.values()):
            now = locating.objects_by_id(tx, spans, rows.ids)
            changed += [id_ for id_, row in zip(rows.ids, rows.objects()) if not same(row, now.get(id_))]
        watches.move(tx, dataset_id, version.number, current.number, changed)


def _by_block(rows: Sequence[Row]) -> Iterator[Sequence[Row]]:
    start = size = 0
    for end, row in enumerate(rows, 1):
        size += len(_encode(row))
        if size >= limits.BLOCK_BYTES or end - start == limits.BLOCK_ROWS or end == len(rows):
            yield rows[start:end]
            start, size = end, 0


class _Growing(Draft):
    def __init__(self, tx: Tx, dataset_id: int) -> None:
        super().__init__(tx, dataset_id)
        self._old = list(self.spans)

    def extend(self, rows: Sequence[Row]) -> None:
        block, origin = from_rows(rows), DatasourceFacts("id")
        self.fields = merge_fields([self.fields, block.fields]) if self.spans else block.fields
        splits = {DEFAULT_SPLIT: block.rows}
        self.spans.append(blocks.Span(blocks.keep(self.tx, block), origin, 0, block.rows, 0, block.rows, splits))
        self.added += block.rows

    def _merged(self, spans: list[blocks.Span]) -> list[blocks.Span]:
        settled, newer, newest = spans[:-_NEWER], spans[-_NEWER:-_NEWEST], spans[-_NEWEST:]
        larger = compaction.merged_once(self.tx, newer, self.fields, limits.MB)
        return settled + larger + compaction.merged(self.tx, newest, self.fields)

    def _store(self, what: str, spans: list[blocks.Span], splits: dict[str, int]) -> DatasetVersion:
        tx, before = self.tx, self.before
        version = before and growth.extend(tx, before, self._old, spans, self.fields, splits)
        version = version or growth.begin(tx, self.dataset_id, before, spans, self.fields, splits)
        growth.retire(tx, self.dataset_id, _block_ids([*self._old, *self.spans]) - _block_ids(spans))
        return version


def _block_ids(spans: Sequence[blocks.Span]) -> set[int]:
    return {block_id for span in spans for block_id in span.block_ids}


def drop_old(tx: Tx, dataset_id: int, before: datetime) -> int:
    """Make a version without the rows that began before a time. Returns how many they were."""
    draft = Draft(tx, dataset_id)
    for number, span in enumerate(draft.spans):
        rows = Rows.of([blocks.load(tx, span, needs_wide(span, draft.fields, [_STARTED]))], [_STARTED])
        starts = rows.parts[0].values(_STARTED, None, as_typed=False)
        old = dict.fromkeys(index for index, start in enumerate(starts) if _is_before(start, before))
        if len(old) == span.rows:
            draft.spans[number], draft.removed = span._replace(rows=0), draft.removed + span.rows
        elif old:
            draft.change(number, old)
    _shrink(draft)
    watches.forget(tx, dataset_id, before)
    return draft.removed


def remove(tx: Tx, dataset_id: int, ids: Collection[str]) -> None:
    """Make a version without these rows, which may be all that there are."""
    draft, gone = Draft(tx, dataset_id), dict[int, dict[int, None]]()
    for number, index in locating.locate(tx, draft.spans, ids).values():
        gone.setdefault(number, {})[index] = None
    for number, indexes in gone.items():
        draft.change(number, indexes)
    _shrink(draft)
    if watches.find(tx, dataset_id):
        watches.set_present(tx, dataset_id, list(ids), ())


def _shrink(draft: Draft) -> None:
    """Rows keep their positions within a version, so even an open one is followed by another."""
    if draft.removed:
        spans, splits = draft.remaining()
        growth.begin(draft.tx, draft.dataset_id, draft.before, spans, draft.fields, splits)
        if not spans:
            datasets.update(draft.tx, draft.dataset_id, current_version=None)


def _is_before(start: Any, moment: datetime) -> bool:
    """A row that someone added or changed may have no time, and then it stays."""
    with suppress(TypeError, ValueError):
        began = datetime.fromisoformat(start)
        return (began if began.tzinfo else began.replace(tzinfo=UTC)) < moment
    return False
