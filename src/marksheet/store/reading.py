"""Streams of blocks and results. Each step is a transaction of its own, so a slow reader holds nothing open."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
from msgspec import structs

from marksheet.datasets import arrays
from marksheet.datasets.pieces import SCHEMA
from marksheet.datasets.rows import Rows, StoredBlock
from marksheet.model.datasets import DatasetVersion, Field, Selection
from marksheet.store import blocks, results
from marksheet.store.database import Database


def needs_wide(span: blocks.Span, fields: Mapping[str, Field], names: Collection[str] | None) -> bool:
    """Whether reading these fields (None for all), the ids and the splits takes a block's wide part."""
    return names is None or any(
        fields[n].wide for n in (*names, span.origin.id_field, span.origin.split_field) if n is not None and n in fields
    )


def stored_blocks(
    db: Database, spans: Iterable[blocks.Span], fields: Mapping[str, Field], names: Collection[str] | None
) -> Iterator[StoredBlock]:
    for span in spans:
        with db.read() as tx:
            block = blocks.load(tx, span, needs_wide(span, fields, names))
        yield block


@dataclass(frozen=True, eq=False)
class BlocksToRead:
    """Blocks for reading `names`, or all fields. Each pass loads them anew, so they are never all in memory here."""

    db: Database
    spans: Sequence[blocks.Span]
    fields: Mapping[str, Field]
    names: frozenset[str] | None

    def __iter__(self) -> Iterator[StoredBlock]:
        loaded = stored_blocks(self.db, self.spans, self.fields, self.names)
        return (structs.replace(block, only=self.names) for block in loaded)

    def __reduce__(self) -> tuple[Any, ...]:
        """A cluster's worker has no store, and gets the blocks themselves."""
        return list, (list(self),)


def in_order(table: pa.Table) -> pa.Table:
    """By position. Each batch is a job's rows, so ordering the batches is nearly always enough."""
    batches = sorted(filter(len, table.to_batches()), key=lambda batch: batch["position"][0].as_py())
    table = pa.Table.from_batches(batches, table.schema)
    return arrays.take(table, np.argsort(arrays.to_numpy(table.column("position")), kind="stable"))


def result_tables(
    db: Database, execution_id: int, columns: Sequence[str] = SCHEMA.names, key: str | None = None
) -> Iterator[pa.Table]:
    """The results so far of an execution's series of `key`, in the order of its selection."""
    with db.read() as tx:
        ranges = results.ranges(tx, execution_id)
    waiting: list[pa.Table] = []
    for number, (first, _) in enumerate(ranges, 1):
        with db.read() as tx:
            waiting += results.pieces(tx, execution_id, [first], columns, key)
        if not waiting:
            continue
        # Pieces may interleave, so rows past the start of the next one wait for it.
        table = in_order(pa.concat_tables(waiting))
        positions = arrays.to_numpy(table.column("position"))
        ready = int(np.searchsorted(positions, ranges[number][0])) if number < len(ranges) else len(table)
        waiting = [table.slice(ready)] if ready < len(table) else []
        yield table.slice(0, ready)


def rows_by_id(
    db: Database, version: DatasetVersion, ids: Collection[str], names: Collection[str] | None
) -> Iterator[Rows]:
    """Those of a set of datapoints that a version has, with at least the fields named (None for all)."""
    with db.read() as tx:
        spans, left = blocks.spans(tx, version.id, Selection()), len(ids)
    for span in spans:
        if not left:
            return
        rows = Rows.of(list(stored_blocks(db, [span], version.fields, ())))
        if len(found := np.flatnonzero([id_ in ids for id_ in rows.ids])):
            left -= len(found)
            yield (rows if names == () else Rows.of(list(stored_blocks(db, [span], version.fields, names)))).take(found)
