"""An export goes stale when a task runs again, and an update from it must not bring the old outputs back."""

from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any, NamedTuple

from marksheet.datasets.rows import ABSENT
from marksheet.engine.ingest import tables
from marksheet.engine.ingest.outdating import question
from marksheet.model.datasets import LATENCY, Selection, Writing
from marksheet.store import blocks, datasets, locating, runs
from marksheet.store.database import Tx


class Update(NamedTuple):
    """A row as it is, the fields that a file gives it, and those of them that would change it."""

    id: str
    row: Mapping[str, Any]
    given: Mapping[str, Any]
    changes: dict[str, Any]


class Superseded:
    """The outputs that a dataset's rows had before and after each run of a task."""

    def __init__(self, tx: Tx, dataset_id: int) -> None:
        self._tx, self._dataset_id = tx, dataset_id
        self._spans: dict[int, list[blocks.Span]] = {}

    def drop(self, writings: Sequence[Writing], updates: Sequence[Update]) -> int:
        """Take such outputs from the changes, with what was written beside them. Returns how many rows had one."""
        found = set[str]()
        for each in (each for each in writings if each.reads):
            for update in self._stale(each, updates):
                if each.names[0] in update.changes:
                    found.add(update.id)
                for name in each.names:
                    update.changes.pop(name, None)
        return len(found)

    def _stale(self, writing: Writing, updates: Sequence[Update]) -> Iterator[Update]:
        waiting = {update.id: update for update in updates if not update.changes.keys().isdisjoint(writing.names)}
        for version_id in self._versions if waiting else ():
            if version_id not in self._spans:
                self._spans[version_id] = blocks.spans(self._tx, version_id, Selection())
            spans = [span for span in self._spans[version_id] if writing.names[0] in span.origin.produced]
            for id_, earlier in locating.objects_by_id(self._tx, spans, waiting).items():
                if _is_stale(writing, waiting[id_], earlier):
                    yield waiting.pop(id_)
            if not waiting:
                return

    @cached_property
    def _versions(self) -> list[int]:
        tasks = [run for run in runs.newest(self._tx, None, self._dataset_id) if run.task]
        ids = {each for run in tasks for each in (run.version_id, runs.setting(self._tx, run.id)[1])}
        return [version.id for version in reversed(datasets.versions(self._tx, self._dataset_id)) if version.id in ids]


def _is_stale(writing: Writing, update: Update, earlier: Mapping[str, Any]) -> bool:
    # Where two runs gave the same output, the file differs only in what was written beside it.
    changed, row = next(name for name in writing.names if name in update.changes), update.row
    if not tables.repeats(update.given[changed], earlier.get(changed, ABSENT)):
        return False
    if writing.names[0] not in row:
        # An output may come back with the question that it answered.
        return question(writing, earlier) != question(writing, {**row, **update.changes})
    # A file that has the latest run's latency was made since, so the cell is a correction.
    is_fresh = LATENCY in update.given and LATENCY not in update.changes and earlier.get(LATENCY) != row.get(LATENCY)
    return not is_fresh
