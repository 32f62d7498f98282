"""The members of slices that were chosen by id, in any version of their dataset."""

from collections import defaultdict
from functools import cached_property

import pyarrow as pa

from marksheet.datasets import arrays
from marksheet.datasets.arrays import Indexes
from marksheet.datasets.following import GONE, UNKNOWN, Contents, places
from marksheet.datasets.rows import Rows
from marksheet.evaluators.rules import Inapplicable
from marksheet.model.benchmarks import Slice
from marksheet.model.datasets import DatasetVersion, Selection
from marksheet.model.errors import shown
from marksheet.store import blocks, datasets, slices
from marksheet.store.database import Database
from marksheet.store.reading import stored_blocks


class _Move:
    """Where the rows of one version are in another."""

    def __init__(self, db: Database, old: DatasetVersion, new: DatasetVersion) -> None:
        with db.read() as tx:
            spans = [[s for s in blocks.spans(tx, each.id, Selection()) if not s.is_repeat] for each in (old, new)]
        produced = {name for own in spans for span in own for name in span.origin.produced}
        given = [name for name in old.fields if name not in produced]
        names = [name for name in given if name in new.fields]
        self.old, self.new = (
            Contents((Rows.of([block]) for block in stored_blocks(db, own, version.fields, names)), names)
            for version, own in zip((old, new), spans)
        )
        texts = [name for name in names if old.fields[name].kinds & {"text", "nested"}]
        self._places: Indexes = places(self.old, self.new, texts, complete=names == given)
        self._before = dict(zip(self.old.ids, range(old.rows)))

    @cached_property
    def _named(self) -> dict[str, int]:
        return {id_: place for place, (id_, named) in enumerate(zip(self.new.ids, self.new.named)) if named}

    def place(self, id_: str) -> int:
        before = self._before.get(id_)
        if (before is None or self.old.named[before]) and id_ in self._named:
            return self._named[id_]
        return GONE if before is None else int(self._places[before])


class Follower:
    """Gives members the ids that they have in one version. A member's own id is the one it had when it was chosen."""

    def __init__(self, db: Database, version: DatasetVersion) -> None:
        self._db, self._version = db, version
        self._moves: dict[int, _Move | None] = {version.id: None}

    def _move(self, version_id: int) -> _Move | None:
        """None if an id means the same row in both."""
        if version_id not in self._moves:
            with self._db.read() as tx:
                old, new = datasets.version(tx, version_id), self._version
                same = slices.share_ids(tx, old, new)
            self._moves[version_id] = None if same else _Move(self._db, old, new)
        return self._moves[version_id]

    def _chosen(self, slice_: Slice) -> slices.Chosen:
        with self._db.read() as tx:
            return slices.members(tx, slice_)

    def ids(self, slice_: Slice) -> tuple[pa.Array, int]:
        """The members' ids, some of which the version may lack, and how many more are known to be gone."""
        parts, gone = [], 0
        for version_id, ids in self._chosen(slice_).items():
            if move := self._move(version_id):
                found = list(map(move.place, own := ids.to_pylist()))
                if UNKNOWN in found:
                    raise Inapplicable(
                        f"Row {shown(own[found.index(UNKNOWN)])} was chosen in another version, and nothing shows "
                        f"which row of version {self._version.number} it is. Make the slice again, or give the rows "
                        "a unique field `id`."
                    )
                ids, gone = arrays.texts([move.new.ids[at] for at in found if at >= 0]), gone + found.count(GONE)
            parts.append(ids)
        return parts[0] if len(parts) == 1 else pa.concat_arrays([arrays.texts([]), *parts]).unique(), gone

    def sources(self, slice_: Slice, ids: set[str]) -> dict[int, set[str]]:
        """By version, the members that have these ids now."""
        found = defaultdict[int, set[str]](set)
        for version_id, own in self._chosen(slice_).items():
            move = self._move(version_id)
            for id_ in own.to_pylist():
                if (id_ if move is None else move.new.ids[at] if (at := move.place(id_)) >= 0 else None) in ids:
                    found[version_id].add(id_)
        return found


def gone_note(count: int) -> str | None:
    return f"lacks {count:,} of its chosen rows, which this version does not have." if count else None
