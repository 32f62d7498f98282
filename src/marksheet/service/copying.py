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


def _cases(span: blocks.Span, rows: Rows, as_typed: bool = False) -> list[dict[str, Any]]:
    """Rows without what tasks wrote, which belongs to a run, and would stand in the way of the next task."""
    outputs = set(written_by_tasks([span], LATENCY))
    return [{name: value for name, value in row.items() if name not in outputs} for row in rows.objects(as_typed)]


def _content(row: dict[str, Any]) -> str:
    return _digest({name: value for name, value in row.items() if name not in (COPIED_FROM, UID)})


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
            for row in _cases(span, rows):
                self._contents.add(_content(row))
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
        cases = _cases(span, rows)
        typed = _cases(span, rows, as_typed=True) if span.origin.typed_cells else cases
        for index, (id_, case, row) in enumerate(zip(rows.sources().ids, cases, typed)):
            content = _content(case)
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
        name = f"run {self._run} of {self._source.name}" if self._run else f"{self._source.name}, v{view.version.number}"
        with db.append() as tx:
            upload_id = blocks.begin_upload(tx, name := f"rows of {name}")
        fields, splits, digests, origins = list[dict[str, Field]](), Counter[str](), [], []
        with blocks.discarding(db, upload_id):
            for span, own in view.spread(positions):
                rows, chosen = view.block(span)
                rows = rows.take(chosen[own - span.start])
                if not (copies := list(self._copies(span, rows))):
                    continue
                rows = rows.take(np.array([index for index, _, _ in copies]))
                origin, objects = _identified(span, rows, [id_ for _, id_, _ in copies], [row for *_, row in copies])
                block = from_rows(objects, {each: view.version.fields[each].kinds for each in origin.typed_cells})
                own_splits = Counter(rows.splits)
                with db.append() as tx:
                    listed = blocks.Span(blocks.keep(tx, block), origin, 0, block.rows, 0, block.rows, dict(own_splits))
                    blocks.list_span(tx, upload_id, len(digests), listed)
                fields.append(block.fields)
                splits.update(own_splits)
                digests.append(block.digest)
                origins.append(origin)
            self.added = splits.total()
            with db.write() as tx:
                if not self.added:
                    blocks.release(tx, [upload_id])
                    return None
                facts = _digest((digests, origins)), self.added, merge_fields(fields), dict(splits), origins[0]
                blocks.finish_upload(tx, blocks.Datasource(upload_id, name, *facts))
        return upload_id


def _identified(
    span: blocks.Span, rows: Rows, ids: list[str], objects: list[dict[str, Any]]
) -> tuple[DatasourceFacts, list[dict[str, Any]]]:
    """The copies with their ids in a field, and how to read them."""
    origin = span.origin
    field, prefix = origin.id_field, origin.id_prefix
    if field is None or ids != rows.sources().ids:
        field, prefix = UID if any("id" in row for row in objects) else "id", ""
        objects = [{field: id_} | row | {field: id_} for id_, row in zip(ids, objects)]
    cells = tuple(name for name in origin.typed_cells if name != field or field == origin.id_field != UID)
    outputs = written_by_tasks([span], LATENCY)
    produced = tuple(name for name in origin.produced if name not in outputs)
    changes = {"id_field": field, "id_prefix": prefix, "typed_cells": cells, "produced": produced, "trial": UNSET}
    return structs.replace(origin, **changes), objects
