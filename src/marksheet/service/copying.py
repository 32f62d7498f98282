"""Copying rows into another dataset, each once, with where it came from."""

import hashlib
from collections import Counter
from collections.abc import Iterator
from functools import cache
from itertools import chain, count
from typing import Any

import numpy as np
from msgspec import UNSET, structs

from marksheet.datasets.arrays import Indexes
from marksheet.datasets.blocks import from_rows, merge_fields
from marksheet.datasets.rows import Rows
from marksheet.engine.steps.outputs import written_by_tasks
from marksheet.model.curating import COPIED_FROM
from marksheet.model.datasets import LATENCY, UID, Dataset, DatasetVersion, DatasourceFacts, Field, Selection
from marksheet.service.differences import encoded, share_ids
from marksheet.service.views import VersionView
from marksheet.store import blocks, datasets
from marksheet.store.database import Database
from marksheet.store.reading import stored_blocks


def _digest(value: object) -> str:
    return hashlib.sha256(encoded(value)).hexdigest()[:24]


def _contents(span: blocks.Span, rows: list[dict[str, Any]]) -> list[str]:
    """What a task wrote differs from run to run, and does not make another row of it."""
    ignored = {COPIED_FROM, UID, *written_by_tasks([span], LATENCY)}
    return [_digest({name: value for name, value in row.items() if name not in ignored}) for row in rows]


class Copier:
    """Stages those rows of a source that the version `target` lacks.

    A row is there already if one has the same fields, or had them when it was copied, or is a copy of that very row.
    """

    def __init__(
        self, db: Database, source: Dataset, view: VersionView, run: int | None, target: DatasetVersion | None
    ) -> None:
        self._db, self._source, self._view, self._run = db, source, view, run
        # It outlasts a rename, and no dataset of another store has it.
        self._key = _digest((source.id, source.created_at))[:12]
        self._ids, self._contents, self._copied = set[str](), set[str](), set[str]()
        # The trials of a row count as that row.
        self._met = set[str]()
        self.added, self.repeats, self.outdated = 0, 0, list[str]()
        if target:
            self._read(target)

    def _read(self, target: DatasetVersion) -> None:
        with self._db.read() as tx:
            spans = blocks.spans(tx, target.id, Selection())
            versions = {each.number: each for each in datasets.versions(tx, self._source.id)}

        @cache
        def has_same_ids(number: int) -> bool:
            with self._db.read() as tx:
                return number in versions and share_ids(tx, versions[number], self._view.version)

        is_source = target.dataset_id == self._source.id and has_same_ids(target.number)
        for span, block in zip(spans, stored_blocks(self._db, spans, target.fields, None)):
            self._ids.update((rows := Rows.of([block])).ids)
            self._copied.update(rows.ids if is_source else ())
            self._contents.update(_contents(span, objects := rows.objects()))
            for row in objects:
                match row.get(COPIED_FROM):
                    case {"id": str(id_), "version": int(number), "fingerprint": str(fingerprint)}:
                        key, _, content = fingerprint.partition("-")
                        self._contents.add(content)
                        if key == self._key and has_same_ids(number):
                            self._copied.add(id_)

    def _free(self, id_: str) -> str:
        named = f"{self._source.name}:{id_}"
        free = next(each for each in chain([id_, named], (f"{named}:{n}" for n in count(2))) if each not in self._ids)
        self._ids.add(free)
        return free

    def _copies(self, span: blocks.Span, rows: Rows) -> Iterator[tuple[int, str, dict[str, Any]]]:
        """The index, the new id and the fields of each row that is no repeat. A CSV's cells stay as they were typed."""
        objects = rows.objects()
        typed = rows.objects(as_typed=True) if span.origin.typed_cells else objects
        for index, (id_, content, row) in enumerate(zip(rows.sources().ids, _contents(span, objects), typed)):
            if id_ in self._met:
                continue
            self._met.add(id_)
            if content in self._contents or id_ in self._copied:
                self.repeats += 1
                self.outdated += [id_] * (content not in self._contents)
            else:
                origin = {"dataset": self._source.name, "version": self._view.version.number, "run": self._run}
                earlier = {COPIED_FROM: row[COPIED_FROM]} if COPIED_FROM in row else {}
                origin |= {"id": id_, "fingerprint": f"{self._key}-{content}", **earlier}
                yield index, self._free(id_), row | {COPIED_FROM: origin}
            self._contents.add(content)

    def stage(self, positions: Indexes) -> int | None:
        """The id of an upload of the new rows among those at ascending positions, if there are any."""
        view, db = self._view, self._db
        name = f"rows of {self._source.name}, {view.title}"
        with db.append() as tx:
            upload_id, position = blocks.begin_upload(tx, name), 0
        fields, splits, listed = list[dict[str, Field]](), Counter[str](), list[blocks.Span]()
        with blocks.discarding(db, upload_id):
            for span, own in view.spread(positions):
                rows, chosen = view.block(span)
                rows = rows.take(chosen[own - span.start])
                if not (copies := list(self._copies(span, rows))):
                    continue
                rows = rows.take(np.array([index for index, _, _ in copies]))
                origin, objects = _identified(span, rows, [id_ for _, id_, _ in copies], [row for *_, row in copies])
                # Outputs stay in layers, by which the next task knows that it may replace them.
                layers = [names for _, names in span.layers if LATENCY in names]
                made = [from_rows([{n: row[n] for n in names if n in row} for row in objects]) for names in layers]
                outputs = set(chain(*layers))
                cells = {each: view.version.fields[each].kinds for each in origin.typed_cells}
                block = from_rows([{n: v for n, v in row.items() if n not in outputs} for row in objects], cells)
                with db.append() as tx:
                    size, own_splits = len(rows), dict(Counter(rows.splits))
                    copy = blocks.Span(blocks.keep(tx, block), origin, 0, size, 0, size, own_splits)
                    for names, layer in zip(layers, made):
                        copy = copy.with_layer(blocks.keep(tx, layer), names)
                    position = blocks.list_span(tx, upload_id, position, copy)
                fields.append({name: field for each in (block, *made) for name, field in each.fields.items()})
                splits.update(own_splits)
                listed.append(copy)
            self.added = splits.total()
            with db.write() as tx:
                if not listed:
                    blocks.release(tx, [upload_id])
                    return None
                facts = _digest(listed), self.added, merge_fields(fields), dict(splits), listed[0].origin
                blocks.finish_upload(tx, blocks.Datasource(upload_id, name, *facts))
        return upload_id


def _identified(
    span: blocks.Span, rows: Rows, ids: list[str], objects: list[dict[str, Any]]
) -> tuple[DatasourceFacts, list[dict[str, Any]]]:
    """How to read the copies, and the copies with their ids in a field."""
    origin = structs.replace(span.origin, trial=UNSET)
    if origin.id_field is not None and ids == rows.sources().ids:
        return origin, objects
    field = UID if any("id" in row for row in objects) else "id"
    cells = tuple(name for name in origin.typed_cells if name != field)
    named = [{field: id_} | row | {field: id_} for id_, row in zip(ids, objects)]
    return structs.replace(origin, id_field=field, id_prefix="", typed_cells=cells), named
