"""A run's rows and results, read for analysis."""

from collections.abc import Collection, Iterator, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from marksheet.datasets import arrays
from marksheet.datasets.arrays import Indexes
from marksheet.datasets.rows import ABSENT, Rows
from marksheet.datasets.selection import selected
from marksheet.datasets.text import as_text
from marksheet.evaluators import paths, rules
from marksheet.evaluators.results import SCHEMA
from marksheet.model import limits
from marksheet.model.analysis import GroupKind
from marksheet.model.benchmarks import Slice
from marksheet.model.errors import InvalidInput, choices, shown
from marksheet.model.runs import Execution
from marksheet.service.context import Ref
from marksheet.stats.scores import Scores
from marksheet.store import blocks, datasets, runs, slices, units
from marksheet.store.database import Database
from marksheet.store.reading import result_tables, stored_blocks

MISSING = "(missing)"


class Members(NamedTuple):
    kind: GroupKind
    name: str
    positions: Indexes


def factorized(values: Sequence[Any]) -> tuple[list[Any], Indexes]:
    """The different values, and which of them each row has."""
    # As keys, 1 would be the same as true.
    if len(set(map(type, values)) - {type(None), type(ABSENT)}) > 1:
        return list(values), np.arange(len(values))
    try:
        codes = {value: code for code, value in enumerate(dict.fromkeys(values))}
    except TypeError:
        return list(values), np.arange(len(values))
    return list(codes), np.fromiter(map(codes.__getitem__, values), np.int64, len(values))


def indexes_in(ids: pa.Array | pa.ChunkedArray, among: pa.Array | pa.ChunkedArray) -> Indexes:
    """Where each id is among others, or -1."""
    from pyarrow import compute

    found = arrays.to_numpy(compute.index_in(ids, value_set=arrays.whole(among)).cast(pa.float64()))
    return np.where(np.isnan(found), -1, found).astype(np.int64)


class RunView:
    def __init__(self, db: Database, ref: Ref, trial_of: str | None = None) -> None:
        """`trial_of` takes the place of the unit of sampling that the run declares."""
        self.db = db
        with db.read() as tx:
            self.run = runs.get(tx, ref)
            self.version = datasets.version(tx, self.run.version_id)
            self.slices = slices.of_dataset(tx, self.run.dataset_id)
        self.trial_of = self.run.trial_of if trial_of is None else trial_of

    @cached_property
    def spans(self) -> list[blocks.Span]:
        with self.db.read() as tx:
            return blocks.spans(tx, self.version.id, self.run.selection)

    def scores(
        self, execution: Execution, columns: Sequence[str] = ("position", "id", "score", "label", "error")
    ) -> Scores:
        tables = list(result_tables(self.db, execution.id, columns))
        empty = pa.Table.from_arrays([pa.nulls(0, SCHEMA.field(name).type) for name in columns], list(columns))
        return Scores(execution, pa.concat_tables(tables or [empty]))

    def batches(self, names: Collection[str] | None) -> Iterator[Rows]:
        """The selected rows in order, with at least these fields."""
        return selected(stored_blocks(self.db, self.spans, self.version.fields, names), self.run.selection)

    def path(self, text: str) -> paths.Path:
        path = paths.parse(text, self.version.fields)
        if path.fields is not None and path.fields.isdisjoint(self.version.fields):
            raise InvalidInput(f"No row of run {self.run.id} has {shown(text)}. {choices(text, self.version.fields)}")
        return path

    def values(self, text: str) -> Iterator[list[Any]]:
        path = self.path(text)
        return (path.values(rows) for rows in self.batches(path.fields))

    def codes(self, text: str, most: int | None = None) -> tuple[list[str], Indexes]:
        """A field's different values as text, and which of them each position has."""
        return _coded(self.values(text), most, text)

    def units(self) -> Indexes | None:
        """The unit of sampling of each position, or None if that is the row."""
        return self._units

    @cached_property
    def _units(self) -> Indexes | None:
        return units.of_run(self.db, self.run, self.trial_of)

    def members(self, chosen: Sequence[Slice]) -> list[Members]:
        """The positions in each slice. The rows are read once for all of them."""
        ruled = [(each.id, paths.parse(each.rule.path, self.version.fields), each.rule) for each in chosen if each.rule]
        needs = [path.fields for _, path, _ in ruled]
        masks: dict[int, list[Any]] = {id_: [] for id_, _, _ in ruled}
        ids = []
        for rows in (
            self.batches(None if None in needs else {name for need in needs for name in need or ()}) if chosen else ()
        ):
            read: dict[str, tuple[list[Any], Indexes]] = {}
            for id_, path, rule in ruled:
                distinct, codes = read[rule.path] = read.get(rule.path) or factorized(path.values(rows))
                masks[id_].append(np.fromiter(map(rules.test_of(rule), distinct), np.bool_, len(distinct))[codes])
            if len(ruled) < len(chosen):
                ids.append(rows.id_array)
        found = {id_: np.flatnonzero(np.concatenate(parts)) for id_, parts in masks.items()}
        if ids:
            with self.db.read() as tx:
                listed = {each.id: slices.members(tx, each.id) for each in chosen if not each.rule}
            places = indexes_in(pa.chunked_array(listed.values()), pa.chunked_array(ids))
            for id_, own in zip(listed, np.split(places, np.cumsum([len(each) for each in listed.values()]))):
                found[id_] = np.sort(own[own >= 0])
        return [Members("slice", each.name, found[each.id]) for each in chosen]

    def groups(self, by: str | None) -> list[Members]:
        """The run's splits if it has several, its dataset's slices, and the values of the field `by`."""
        found: list[Members] = []
        if len(self.version.splits) > 1:
            splits = _grouped("split", *_coded((rows.splits for rows in self.batches(())), None, "split"))
            found += splits if len(splits) > 1 else []
        found += self.members(self.slices)
        return found + (_grouped("value", *self.codes(by, limits.GROUPS)) if by is not None else [])


def _coded(batches: Iterator[list[Any]], most: int | None, field: str) -> tuple[list[str], Indexes]:
    known: dict[str, int] = {}
    parts = []
    for values in batches:
        distinct, codes = factorized(values)
        texts = (MISSING if value is None or value is ABSENT else as_text(value) for value in distinct)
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
