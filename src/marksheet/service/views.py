"""The rows of a version, and a run's rows and results, read for analysis."""

from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from marksheet.datasets import arrays
from marksheet.datasets.arrays import Indexes
from marksheet.datasets.distinct import factorized
from marksheet.datasets.pieces import SCHEMA
from marksheet.datasets.rows import ABSENT, Rows
from marksheet.datasets.selection import indexes, selected
from marksheet.datasets.text import as_text
from marksheet.evaluators import paths
from marksheet.evaluators.rules import Columns, Inapplicable, Matcher
from marksheet.model import limits
from marksheet.model.analysis import GroupKind
from marksheet.model.benchmarks import Slice
from marksheet.model.datasets import DatasetVersion, Selection
from marksheet.model.errors import InvalidInput, choices, shown
from marksheet.model.runs import Series
from marksheet.service.context import Ref
from marksheet.service.members import Follower, gone_note
from marksheet.stats.scores import Scores
from marksheet.stats.units import Cases
from marksheet.store import blocks, datasets, runs, slices, units
from marksheet.store.database import Database
from marksheet.store.reading import result_tables, stored_blocks

MISSING, EMPTY = "(missing)", "(empty)"


class Members(NamedTuple):
    kind: GroupKind
    name: str
    positions: Indexes


def indexes_in(ids: pa.Array | pa.ChunkedArray, among: pa.Array | pa.ChunkedArray) -> Indexes:
    """Where each id is among others, or -1."""
    from pyarrow import compute

    found = arrays.to_numpy(compute.index_in(ids, value_set=arrays.whole(among)).cast(pa.float64()))
    return np.where(np.isnan(found), -1, found).astype(np.int64)


def window(count: int, offset: int = 0) -> slice:
    """The part of a long list that one answer holds."""
    return slice(max(offset, 0), max(offset, 0) + min(max(count, 0), limits.LISTED))


class VersionView:
    """A selection of `size` rows of a version. `title` names it in messages."""

    def __init__(
        self, db: Database, version: DatasetVersion, slices: list[Slice], selection: Selection, size: int, title: str
    ) -> None:
        self.db, self.version, self.slices = db, version, slices
        self.selection, self.size, self.title = selection, size, title
        # By name, what `members` has to say of each slice.
        self.slice_notes: dict[str, str] = {}

    @cached_property
    def spans(self) -> list[blocks.Span]:
        with self.db.read() as tx:
            found = blocks.spans(tx, self.version.id, self.selection)
        # Traffic may have added rows since the size was read.
        size = self.size
        return [span._replace(size=min(span.size, size - span.start)) for span in found if span.start < size]

    def block(self, span: blocks.Span, names: Collection[str] | None = None) -> tuple[Rows, Indexes]:
        """All the rows of a block, with at least these fields, and the indexes of those that are selected."""
        rows = Rows.of(list(stored_blocks(self.db, [span], self.version.fields, names)))
        return rows, indexes(rows, self.selection)[: span.size]

    def spread(self, positions: Indexes) -> list[tuple[blocks.Span, Indexes]]:
        """Ascending positions, by the block that holds them."""
        parts = np.split(positions, np.searchsorted(positions, [span.start for span in self.spans[1:]]))
        return [(span, own) for span, own in zip(self.spans, parts) if len(own)]

    def rows_in(self, span: blocks.Span, positions: Indexes, names: Collection[str] | None = None) -> Rows:
        """The rows at some positions that one block holds, with at least these fields."""
        rows, chosen = self.block(span, names)
        return rows.take(chosen[positions - span.start])

    def rows_at(self, positions: Indexes, names: Collection[str] | None = None) -> Iterator[tuple[list[int], Rows]]:
        """Ascending positions with their rows, a block at a time."""
        return ((own.tolist(), self.rows_in(span, own, names)) for span, own in self.spread(positions))

    def numbers(self) -> Indexes:
        """The number that the row at each position has in the version."""
        return np.concatenate([rows.numbers for rows in self.batches(())])

    def batches(self, names: Collection[str] | None) -> Iterator[Rows]:
        """The selected rows in order, with at least these fields."""
        found = selected(stored_blocks(self.db, self.spans, self.version.fields, names), self.selection)
        return (rows.take(np.arange(s.size)) if len(rows) > s.size else rows for s, rows in zip(self.spans, found))

    def path(self, text: str) -> paths.Path:
        path = paths.parse(text, self.version.fields)
        if path.fields is not None and path.fields.isdisjoint(self.version.fields):
            raise InvalidInput(f"No row of {self.title} has {shown(text)}. {choices(text, self.version.fields)}")
        return path

    def values(self, text: str) -> Iterator[list[Any]]:
        path = self.path(text)
        return (path.values(rows) for rows in self.batches(path.fields))

    def codes(self, text: str, most: int | None = None) -> tuple[list[str], Indexes]:
        """A field's different values as text, and which of them each position has."""
        return _coded(self.values(text), most, text)

    def members(self, chosen: Sequence[Slice]) -> list[Members]:
        """The positions in each slice. One that cannot be applied to this run's rows is left out, with a note."""
        found = self._ruled(chosen) | self._listed([each for each in chosen if not each.rule])
        return [Members("slice", each.name, found[each.name]) for each in chosen if each.name in found]

    @contextmanager
    def _applying(self, name: str) -> Iterator[None]:
        try:
            yield
        except Inapplicable as error:
            self.slice_notes[name] = f"Slice {name!r} cannot be applied to {self.title}. {error.message}"

    def _note(self, name: str, note: str | None) -> None:
        if note:
            self.slice_notes[name] = f"Slice {name!r} {note}"

    def _ruled(self, chosen: Sequence[Slice]) -> dict[str, Indexes]:
        """The rows are read once for all rules."""
        matchers = {each.name: Matcher(each.rule, self.version.fields) for each in chosen if each.rule}
        names = paths.read_by(matcher.fields for matcher in matchers.values())
        masks: dict[str, list[Any]] = {name: [] for name in matchers}
        for rows in self.batches(names) if matchers else ():
            columns: Columns = {}
            for name, parts in list(masks.items()):
                with self._applying(name):
                    del masks[name]
                    masks[name] = [*parts, matchers[name].mask(rows, columns)]
        found = {}
        for name, parts in masks.items():
            with self._applying(name):
                self._note(name, matchers[name].finish())
                found[name] = np.flatnonzero(np.concatenate(parts))
        return found

    def _listed(self, chosen: Sequence[Slice]) -> dict[str, Indexes]:
        follower, listed, gone = Follower(self.db, self.version), {}, {}
        for each in chosen:
            with self._applying(each.name):
                listed[each.name], gone[each.name] = follower.ids(each)
        if not listed:
            return {}
        ids = pa.chunked_array([rows.sources().id_array for rows in self.batches(())])
        # A member stands for all of its trials, which have the place of the first.
        firsts = indexes_in(ids, ids) if any(span.is_repeat for span in self.spans) else None
        places, found = indexes_in(pa.chunked_array(listed.values()), ids), {}
        for name, own in zip(listed, np.split(places, np.cumsum([len(each) for each in listed.values()]))):
            found[name] = np.sort(own[own >= 0]) if firsts is None else np.flatnonzero(np.isin(firsts, own))
            # A member that a part of the version lacks may be in the rest.
            absent = int((own < 0).sum()) if self.size == self.version.rows else 0
            self._note(name, gone_note(gone[name] + absent))
        return found

    def groups(self, by: str | None) -> list[Members]:
        """The run's splits if it has several, its dataset's slices, and the values of the field `by`."""
        found: list[Members] = []
        if len(self.version.splits) > 1:
            splits = _grouped("split", *_coded((rows.splits for rows in self.batches(())), None, "split"))
            found += splits if len(splits) > 1 else []
        found += self.members(self.slices)
        return found + (_grouped("value", *self.codes(by, limits.GROUPS)) if by is not None else [])


class RunView(VersionView):
    def __init__(self, db: Database, ref: Ref, trial_of: str | None = None) -> None:
        """`trial_of` takes the place of the unit of sampling that the run declares."""
        with db.read() as tx:
            self.run = run = runs.get(tx, ref)
            version, named = datasets.version(tx, run.version_id), slices.of_dataset(tx, run.dataset_id)
        super().__init__(db, version, named, run.selection, run.rows, f"run {run.id}")
        self.trial_of = run.trial_of if trial_of is None else trial_of

    def scores(self, series: Series, columns: Sequence[str] = ("position", "id", "score", "label", "error")) -> Scores:
        tables = list(result_tables(self.db, series.execution_id, columns, series.key))
        empty = pa.Table.from_arrays([pa.nulls(0, SCHEMA.field(name).type) for name in columns], list(columns))
        return Scores(series, pa.concat_tables(tables or [empty]), self._case_names)

    def _case_names(self, units: Indexes) -> list[str]:
        assert self.cases
        return self.cases.names(units)

    def units(self) -> Indexes | None:
        """The unit of sampling of each position, or None if that is the row."""
        return self.cases.units if self.cases else None

    @cached_property
    def cases(self) -> Cases | None:
        return units.of_run(self.db, self.run, self.trial_of)


def value_name(value: Any) -> str:
    """The name of a value's group. Text that is all spaces, or that spells another group's name, is quoted."""
    if value is None or value is ABSENT:
        return MISSING
    text = as_text(value)
    return as_text([text])[1:-1] if text.isspace() or text in (MISSING, EMPTY) else text or EMPTY


def _coded(batches: Iterator[list[Any]], most: int | None, field: str) -> tuple[list[str], Indexes]:
    known: dict[str, int] = {}
    parts = []
    for values in batches:
        distinct, codes = factorized(values)
        texts = map(value_name, distinct)
        parts.append(np.array([known.setdefault(text, len(known)) for text in texts], np.int64)[codes])
        if most is not None and len(known) > most:
            raise InvalidInput(
                f"{shown(field)} has over {most} different values. Group by another field, or use slices with rules."
            )
    return list(known), np.concatenate(parts)


def _grouped(kind: GroupKind, names: list[str], codes: Indexes) -> list[Members]:
    parts = np.split(np.argsort(codes.astype(np.int16), kind="stable"), np.cumsum(np.bincount(codes)))
    return sorted((Members(kind, name, part) for name, part in zip(names, parts)), key=lambda each: _natural(each.name))


def _natural(name: str) -> tuple[int, float, str]:
    return (0, float(name), name) if name.removeprefix("-").replace(".", "", 1).isdecimal() else (1, 0, name)
