"""Changes, adds and removes rows by id. Only the blocks that hold those rows are read and written."""

import hashlib
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from typing import Any

import msgspec
import numpy as np
from msgspec import structs

from marksheet.datasets import bitmaps
from marksheet.datasets.arrays import Indexes
from marksheet.datasets.blocks import check_width, column_of, from_rows, merge_fields, unpack
from marksheet.datasets.ids import as_integer
from marksheet.datasets.rewriting import plain, rewritten
from marksheet.datasets.rows import ABSENT, Part, Rows, StoredBlock
from marksheet.datasets.text import field_named
from marksheet.engine.ingest import tables
from marksheet.engine.ingest.appending import first_number
from marksheet.engine.ingest.compaction import merged
from marksheet.engine.ingest.outdating import Outdating, Writings
from marksheet.engine.ingest.superseded import Superseded, Update
from marksheet.model import limits
from marksheet.model.datasets import (
    DEFAULT_SPLIT,
    UID,
    DatasetVersion,
    DatasourceFacts,
    Edited,
    Field,
    RowChange,
    Selection,
    Survivors,
)
from marksheet.model.errors import InvalidInput, NotFound, shown
from marksheet.store import blocks, datasets, locating
from marksheet.store.database import Tx

_encode = msgspec.json.Encoder(order="sorted").encode
_GAP = Field(frozenset({"gap"}))
# Every edit lists all of the blocks, so those that small merges left are merged once more.
_MERGED_BYTES = limits.MB


def same(one: Any, other: Any) -> bool:
    """Unlike `==`, this tells 1 from 1.0 and from true."""
    return one is other or (one is not ABSENT and other is not ABSENT and _encode(one) == _encode(other))


def changes_by_id(changes: Iterable[RowChange], removed: Iterable[str]) -> dict[str, dict[str, Any] | None]:
    """A field that is unset is `ABSENT`, and a row that is removed is None."""
    found: dict[str, dict[str, Any] | None] = dict.fromkeys(removed)
    found |= {each.id: each.fields | dict.fromkeys(each.unset, ABSENT) for each in changes}
    return found


def named(objects: Sequence[dict[str, Any]], id_field: str = "id") -> Rows:
    """One block's worth of JSON objects as rows to `put`. Each has its id, a text or a number, in `id_field`."""
    block = from_rows(objects)
    return Rows.of([StoredBlock(block.narrow, block.wide, DatasourceFacts(id_field), 0)])


def apply(
    tx: Tx,
    dataset_id: int,
    what: str,
    *,
    put: Rows | None = None,
    whole: bool = False,
    changes: Sequence[RowChange] = (),
    removed: Collection[str] = (),
) -> Edited:
    """Make a new current version inside a `write` transaction, unless no row would change. `what` names it.

    A row of `put` gives its fields to the row of its id, which with `whole` loses its others, or else is added at the
    end. The rows of `changes` and `removed` must exist. The dataset may have no version yet.
    """
    draft = Draft(tx, dataset_id)
    given = changes_by_id(changes, removed)
    places = locating.locate(tx, draft.spans, given) if given else {}
    if strays := [id_ for id_ in given if id_ not in places]:
        more = f", nor {len(strays) - 1:,} more of those ids" if len(strays) > 1 else ""
        raise NotFound(f"The dataset has no row {shown(strays[0])}{more}, so nothing was changed.")
    touched = defaultdict[int, dict[int, dict[str, Any] | None]](dict)
    for id_, (number, index) in places.items():
        touched[number][index] = given[id_]
    new: list[Part] = []
    if put:
        found = draft.matches(put)
        for part in put.parts:
            _refuse_respellings(part, draft.before.fields if draft.before else {})
            ids = part.ids()
            is_known = np.array([id_ in found for id_ in ids])
            for id_, fields in draft.updates(part.take(np.flatnonzero(is_known)), whole):
                number, index = found[id_]
                if index in touched[number]:
                    raise InvalidInput(f"The row {shown(id_)} is given twice. Give each row once.")
                touched[number][index] = fields
            new += [] if is_known.all() else [part.take(np.flatnonzero(~is_known))]
    for number, rows in touched.items():
        draft.change(number, rows, from_file=bool(put))
    for part in new:
        draft.add(part)
    return draft.publish(what)


class Draft:
    """The next version. Its spans keep their old places until it is published."""

    def __init__(self, tx: Tx, dataset_id: int) -> None:
        self.tx, self.dataset_id, self.before = tx, dataset_id, datasets.get(tx, dataset_id).version
        self.spans = blocks.spans(tx, self.before.id, Selection()) if self.before else []
        self.fields = dict(self.before.fields) if self.before else {}
        self.added = self.changed = self.removed = self.outdated = self.kept = 0
        self._superseded = Superseded(tx, dataset_id)
        self._writings = self.before and Writings(tx, self.before)
        self._numbered = {span.origin.id_prefix for span in self.spans if span.origin.id_field is None}
        self._free = self._taken = first_number(tx, self.before) if self.before else 0
        # How many rows have each field that the last version lacked.
        self._new_fields = Counter[str]()

    def matches(self, put: Rows) -> dict[str, tuple[int, int]]:
        """Ids may be given with or without the prefix that the SDK adds."""
        if len(set(put.ids)) < len(put):
            raise InvalidInput(f"The row {shown(Counter(put.ids).most_common(1)[0][0])} is given twice. Give it once.")
        found = locating.locate(self.tx, self.spans, put.ids)
        for prefix in sorted({span.origin.id_prefix for span in self.spans} - {""}):
            again = locating.locate(self.tx, self.spans, [prefix + id_ for id_ in put.ids if id_ not in found])
            found |= {id_.removeprefix(prefix): place for id_, place in again.items()}
        self._refuse_trials([id_ for id_ in put.ids if "#" in id_ and id_ not in found])
        return found

    def _refuse_trials(self, new_ids: list[str]) -> None:
        """An export of a run's trials has each row several times, and the later ones are not new rows."""
        trials = {id_.rpartition("#")[0]: id_ for id_ in new_ids if id_.rpartition("#")[2].isdigit()}
        if not trials or not (known := locating.locate(self.tx, self.spans, trials)):
            return
        for version in datasets.versions(self.tx, self.dataset_id):
            if any(span.origin.trial for span in blocks.spans(self.tx, version.id, Selection())):
                raise InvalidInput(
                    f"{shown(trials[min(known)])} is a trial of the row {shown(min(known))}, so nothing was changed. "
                    "Give each row once, under its own id."
                )

    def updates(self, part: Part, whole: bool) -> Iterator[tuple[str, dict[str, Any]]]:
        """The fields that each row sets."""
        origin, rows = part.origin, tables.objects(part)
        cleared = dict.fromkeys(self.fields if whole else (), ABSENT)
        for id_, row in zip(part.ids(), rows):
            fields = row | {name: ABSENT for name in cleared if name not in row}
            yield id_, {name: value for name, value in fields.items() if name != origin.id_field}

    def change(self, number: int, given: Mapping[int, dict[str, Any] | None], from_file: bool = False) -> list[int]:
        """Change rows of one span, and remove those that are given None. Returns the indexes of those that differ."""
        span = self.spans[number]
        stored = blocks.load(self.tx, span, wide=True)
        edits = {index: own for index, own in given.items() if own is not None}
        outdating = Outdating(self._writings.of(span) if self._writings and edits else [])
        changes = self._differences(stored, edits, outdating, from_file)
        if outdating.rows:
            self.outdated += outdating.rows
            span = span._replace(origin=structs.replace(span.origin, writings=tuple(outdating.writings)))
        gone = [index for index, own in given.items() if own is None]
        self.changed, self.removed = self.changed + len(changes), self.removed + len(gone)
        kept = np.delete(np.arange(span.rows), gone) if gone else None
        if len(gone) == span.rows:
            self.spans[number] = span._replace(rows=0)
        elif changes or gone:
            self._describe(list(changes.values()))
            self.spans[number] = self._rewrite(span, stored, changes, kept)
        return list(changes)

    def _differences(
        self, stored: StoredBlock, given: Mapping[int, dict[str, Any]], outdating: Outdating, from_file: bool
    ) -> dict[int, dict[str, Any]]:
        if not (indexes := sorted(given)):
            return {}
        origin, updates = stored.origin, []
        rows = Rows.of([stored]).take(np.array(indexes))
        known = self.before.fields if self.before else {}
        spelled = {name: rows.values(name, as_typed=True) for name in origin.typed_cells if from_file}
        for n, (index, id_, split, row) in enumerate(zip(indexes, rows.ids, rows.splits, rows.objects())):
            fields = {}
            for name, value in given[index].items():
                held = row.get(name, ABSENT)
                new = tables.meant(value, held, known, name, id_, spelled[name][n] if name in spelled else None)
                if not same(held, plain(new)):
                    fields[name] = new
            if origin.id_field in fields:
                raise InvalidInput(
                    f"The field {shown(origin.id_field)} is the id of row {shown(id_)}, which cannot change. "
                    "Remove the row, and add it with the other id."
                )
            # An export states each row's split, also where the row itself does not.
            if origin.split_field not in row and plain(fields.get(origin.split_field)) == split:
                del fields[origin.split_field]
            if origin.split_field in fields and origin.split and not _may_read_splits(stored):
                raise InvalidInput(
                    f"Row {shown(id_)} was put in the split {shown(split)} by its import, so its field "
                    f"{shown(origin.split_field)} cannot move it. Remove the row, and add it to the other split."
                )
            updates.append(Update(id_, row, given[index], fields))
        if from_file:
            self.kept += self._superseded.drop(outdating.writings, updates)
        for update in updates:
            outdating.settle(update.id, update.row, update.changes, from_file)
        return {index: update.changes for index, update in zip(indexes, updates) if update.changes}

    def _describe(self, changes: Sequence[Mapping[str, Any]]) -> None:
        for name in dict.fromkeys(name for fields in changes for name in fields):
            values = [plain(fields[name]) for fields in changes if name in fields]
            kinds = column_of([None if value is ABSENT else value for value in values]).kinds
            if name not in self.fields or name in self._new_fields:
                self._new_fields[name] += len(values)
            old = self.fields.get(name, Field(frozenset()))
            self.fields[name] = Field(old.kinds | kinds, old.wide)
        check_width(len(self.fields))

    def _rewrite(
        self, span: blocks.Span, stored: StoredBlock, changes: Mapping[int, dict[str, Any]], kept: Indexes | None
    ) -> blocks.Span:
        origin, block_ids, data = span.origin, span.block_ids, [(stored.narrow, stored.wide)]
        data += [(layer.narrow, layer.wide) for layer in stored.layers]
        # A field belongs to the last layer that gives it, or else to the block beneath them.
        owners = {name: level for level, layer in enumerate(stored.layers, 1) for name in layer.names}
        for level, parts in enumerate(data):
            own = {
                index: mine
                for index, fields in changes.items()
                if (mine := {name: value for name, value in fields.items() if owners.get(name, 0) == level})
            }
            if own or kept is not None:
                block = rewritten(unpack(*parts), origin, own, kept)
                block_ids[level], data[level] = blocks.keep(self.tx, block), (block.narrow, block.wide)
                for name in (name for name, field in block.fields.items() if field.wide and name in self.fields):
                    self.fields[name] = Field(self.fields[name].kinds, True)
        if any(origin.split_field in fields for fields in changes.values()):
            origin = structs.replace(origin, split=None)
        if kept is not None and origin.id_field is None:
            left = bitmaps.unpacked(origin.survivors.numbers)[kept] if origin.survivors else kept
            origin = structs.replace(origin, survivors=Survivors(span.first, bitmaps.packed(left)))
        rows = Rows.of([StoredBlock(*data[0], origin, span.first)], [origin.split_field])
        layers = tuple(zip(block_ids[1:], (names for _, names in span.layers)))
        splits = dict(Counter(rows.splits))
        return span._replace(block_id=block_ids[0], origin=origin, rows=len(rows), splits=splits, layers=layers)

    def add(self, part: Part) -> None:
        origin = part.origin
        prefixes = {span.origin.id_prefix for span in self.spans}
        if len(prefixes) == 1 and not origin.id_prefix and origin.id_field != UID:
            # Rows that were looked for under the dataset's prefix are given it too.
            prefix = prefixes.pop()
            origin = structs.replace(
                origin, id_prefix="" if any(id_.startswith(prefix) for id_ in part.ids()) else prefix
            )
        self._claim_numbers(Part(part.names, part.table, origin, part.numbers).ids())
        known = self.before.fields if self.before else {}
        cells = tables.conformed(part, known, set(known))
        block = rewritten((part.names, part.table), origin, cells, np.arange(len(part.numbers)))
        if cells:
            (part,) = Rows.of([StoredBlock(block.narrow, block.wide, origin, 0)]).parts
        fields = {
            name: Field(column_of(part.values(name, None, as_typed=False)).kinds, field.wide)
            for name, field in block.fields.items()
        }
        for name in self._new_fields.keys() & fields.keys():
            self._new_fields[name] += block.rows
        self.fields = merge_fields([self.fields, fields]) if self.spans else fields
        splits = dict(Counter(part.splits()))
        self.spans.append(blocks.Span(blocks.keep(self.tx, block), origin, 0, block.rows, 0, block.rows, splits))
        self.added += block.rows

    def _claim_numbers(self, ids: list[str]) -> None:
        """Among numbered rows, an id that is a number is never that of two rows."""
        for prefix, id_ in ((prefix, id_) for prefix in self._numbered for id_ in ids if id_.startswith(prefix)):
            if (number := as_integer(id_.removeprefix(prefix))) is not None and 0 <= number < 2**62:
                if number < self._taken:
                    raise InvalidInput(
                        f"The dataset has no row {shown(id_)}, and the number of a removed row is not given again. "
                        f"Leave it out, or give it an id from {self._taken} up."
                    )
                self._free = max(self._free, number + 1)

    def remaining(self) -> tuple[list[blocks.Span], dict[str, int]]:
        """The spans in their new places, and how many rows each split has."""
        spans, rows, splits = [], 0, Counter[str]()
        for span in (span for span in self.spans if span.rows):
            spans.append(span.moved(rows))
            rows += span.rows
            splits.update(span.splits)
        return spans, dict(splits)

    def publish(self, what: str) -> Edited:
        if self.before and not (self.added or self.changed or self.removed):
            return Edited(self.before, kept=self.kept)
        spans, splits = self.remaining()
        if not (rows := sum(splits.values())):
            raise InvalidInput("That would leave the dataset with no rows. Delete the dataset instead.")
        if len(splits) > limits.SPLITS:
            raise InvalidInput(f"The rows would have more than {limits.SPLITS:,} splits. Put them in fewer.")
        for name in (name for name, count in self._new_fields.items() if count < rows):
            self.fields |= merge_fields([{name: self.fields[name]}, {name: _GAP}])
        if self.added:
            spans = self._merged(spans)
        version = self._store(what, spans, splits)
        return Edited(version, self.added, self.changed, self.removed, self.outdated, self.kept)

    def _merged(self, spans: list[blocks.Span]) -> list[blocks.Span]:
        return merged(self.tx, merged(self.tx, spans, self.fields), self.fields, _MERGED_BYTES)

    def _store(self, what: str, spans: list[blocks.Span], splits: dict[str, int]) -> DatasetVersion:
        tx, id_fields = self.tx, [span.origin.id_field for span in spans]
        digest = hashlib.sha256(datasets.digest_of(tx, self.before).encode() if self.before else b"")
        digest.update(_encode([(span.block_id, span.layers, span.origin) for span in spans]))
        origin = DatasourceFacts(None if None in id_fields else id_fields[0])
        source_id, rows = blocks.begin_upload(tx, what), sum(splits.values())
        blocks.list_spans(tx, source_id, 0, spans)
        source = blocks.Datasource(source_id, what, digest.hexdigest(), rows, self.fields, splits, origin)
        blocks.finish_upload(tx, source)
        datasets.retire_numbers(tx, self.dataset_id, self._free)
        version = datasets.publish(tx, self.dataset_id, source, None)
        if self.before:
            datasets.set_edit_of(tx, version, self.before)
        return version


def _refuse_respellings(part: Part, fields: Collection[str]) -> None:
    """A second field beside the one that was meant would change no score."""
    for name in part.names:
        if name != part.origin.id_field and (near := field_named(name, fields)) not in part.names:
            raise InvalidInput(
                f"The update has the field {shown(name)} and the dataset has {shown(near)}, so nothing was changed. "
                "Spell it as the dataset does, or give a new field a name of its own."
            )


def _may_read_splits(stored: StoredBlock) -> bool:
    """Whether the rows are in the default split only for want of a field that names another."""
    names, _ = unpack(stored.narrow, None, ())
    return stored.origin.split == DEFAULT_SPLIT and stored.origin.split_field not in names
