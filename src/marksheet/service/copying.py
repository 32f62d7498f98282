"""Copying rows into another dataset, each once, with where it came from."""

import hashlib
from collections import Counter
from collections.abc import Iterator
from functools import cache
from itertools import chain, count
from typing import Any, NamedTuple

import numpy as np
from msgspec import UNSET, structs

from marksheet.datasets import selection
from marksheet.datasets.arrays import Indexes
from marksheet.datasets.blocks import Block, merge_fields, unpack
from marksheet.datasets.rewriting import rewritten
from marksheet.datasets.rows import Rows
from marksheet.engine.steps.outputs import written_by_tasks
from marksheet.model.curating import COPIED_FROM
from marksheet.model.datasets import LATENCY, UID, Dataset, DatasetVersion, DatasourceFacts, Field, Selection
from marksheet.service.differences import encoded
from marksheet.service.views import VersionView
from marksheet.store import blocks, datasets
from marksheet.store.database import Database
from marksheet.store.reading import stored_blocks
from marksheet.store.slices import share_ids


class _Copy(NamedTuple):
    """Some rows of a span: a block, and then its layers."""

    blocks: list[Block]
    origin: DatasourceFacts
    fields: dict[str, Field]
    splits: Counter[str]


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

    def _new(self, span: blocks.Span, rows: Rows) -> Iterator[tuple[int, str, dict[str, Any]]]:
        """Of each row that is no repeat: its index in its block, its new id, and where it came from."""
        objects, indexes = rows.objects(), (rows.numbers - span.first).tolist()
        for index, id_, content, row in zip(indexes, rows.sources().ids, _contents(span, objects), objects):
            if id_ in self._met:
                continue
            self._met.add(id_)
            if content in self._contents or id_ in self._copied:
                self.repeats += 1
                self.outdated += [id_] * (content not in self._contents)
            else:
                origin = {"dataset": self._source.name, "version": self._view.version.number, "run": self._run}
                earlier = {COPIED_FROM: row[COPIED_FROM]} if COPIED_FROM in row else {}
                yield index, self._free(id_), origin | {"id": id_, "fingerprint": f"{self._key}-{content}"} | earlier
            self._contents.add(content)

    def _copy(self, span: blocks.Span, positions: Indexes) -> _Copy | None:
        """Cells stay as they were typed, and outputs stay in layers, by which a task knows that it may replace them."""
        [stored] = stored_blocks(self._db, [span], self._view.version.fields, None)
        rows = Rows.of([stored])
        chosen = selection.indexes(rows, self._view.selection)[positions - span.start]
        if not (new := list(self._new(span, rows.take(chosen)))):
            return None
        kept, known = np.array([index for index, _, _ in new]), self._view.version.fields
        origin = structs.replace(span.origin, trial=UNSET, shift=UNSET, survivors=UNSET)
        changes: dict[int, dict[str, Any]] = {index: {COPIED_FROM: came} for index, _, came in new}
        known = known | {COPIED_FROM: Field(frozenset({"nested"}))}
        if origin.id_field is None or any(id_ != came["id"] for _, id_, came in new):
            field = UID if "id" in known else "id"
            origin = structs.replace(origin, id_field=field, id_prefix="")
            known[field] = Field(frozenset({"text"}))
            changes = {index: {field: id_} | changes[index] for index, id_, _ in new}
        made = [rewritten(unpack(stored.narrow, stored.wide), origin, changes, kept)]
        for layer in stored.layers:
            own = {index: {n: v for n, v in each.items() if n in layer.names} for index, each in changes.items()}
            made.append(rewritten(unpack(layer.narrow, layer.wide), origin, own, kept))
        wide = {name: field.wide for block in made for name, field in block.fields.items()}
        fields = {name: Field(known[name].kinds, wide[name]) for name in wide if name in known}
        return _Copy(made, origin, fields, Counter(rows.take(kept).splits))

    def stage(self, positions: Indexes) -> int | None:
        """The id of an upload of the new rows among those at ascending positions, if there are any."""
        db, name = self._db, f"rows of {self._source.name}, {self._view.title}"
        with db.append() as tx:
            upload_id, position = blocks.begin_upload(tx, name), 0
        fields, splits, listed = list[dict[str, Field]](), Counter[str](), list[blocks.Span]()
        with blocks.discarding(db, upload_id):
            for span, own in self._view.spread(positions):
                if (copy := self._copy(span, own)) is None:
                    continue
                with db.append() as tx:
                    (base, *above), size = [blocks.keep(tx, block) for block in copy.blocks], copy.splits.total()
                    layers = tuple(zip(above, (names for _, names in span.layers)))
                    listed.append(blocks.Span(base, copy.origin, 0, size, 0, size, dict(copy.splits), layers))
                    position = blocks.list_span(tx, upload_id, position, listed[-1])
                fields.append(copy.fields)
                splits.update(copy.splits)
            self.added = splits.total()
            with db.write() as tx:
                if not listed:
                    blocks.release(tx, [upload_id])
                    return None
                facts = _digest(listed), self.added, merge_fields(fields), dict(splits), listed[0].origin
                blocks.finish_upload(tx, blocks.Datasource(upload_id, name, *facts))
        return upload_id
