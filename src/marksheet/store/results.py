"""Pieces of results, and of traces."""

import zlib
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import sqlalchemy as sa

from marksheet.datasets import arrays
from marksheet.datasets.arrays import Indexes
from marksheet.datasets.pieces import SCHEMA, WITH_METADATA, dump, load, load_series, records, series
from marksheet.model.runs import Result
from marksheet.model.totals import Totals
from marksheet.stats import totals as running_totals
from marksheet.store.database import Tx, insert_new
from marksheet.store.tables import executions, results, traces


class Piece(NamedTuple):
    first: int
    last: int
    rows: int
    errors: int
    data: bytes

    @classmethod
    def of(cls, table: pa.Table) -> "Piece":
        positions = arrays.to_numpy(table.column("position"))
        errors = len(table) - table["error"].null_count if "error" in table.column_names else 0
        return cls(int(positions.min()), int(positions.max()), len(table), errors, dump(table))


def add(tx: Tx, execution_id: int, piece: Piece) -> None:
    """Adding a piece again changes nothing, so a commit whose outcome is unknown can be repeated."""
    tx.execute(
        insert_new(tx, results), {"execution_id": execution_id, "checksum": zlib.crc32(piece.data), **piece._asdict()}
    )


def add_trace(tx: Tx, execution_id: int, project_id: int | None, key: str, piece: Piece) -> None:
    values = {"execution_id": execution_id, "project_id": project_id, "key": key}
    tx.execute(insert_new(tx, traces), {**values, "first": piece.first, "last": piece.last, "data": piece.data})


def ranges(tx: Tx, execution_id: int) -> list[tuple[int, int]]:
    query = sa.select(results.c.first, results.c.last).where(results.c.execution_id == execution_id)
    return [(first, last) for first, last in tx.execute(query.order_by(results.c.first))]


def _stored(tx: Tx, execution_id: int, firsts: list[int]) -> Iterable[bytes]:
    query = sa.select(results.c.data).where(results.c.execution_id == execution_id, results.c.first.in_(firsts))
    return tx.scalars(query.order_by(results.c.first))


def pieces(
    tx: Tx, execution_id: int, firsts: list[int], columns: Sequence[str] = SCHEMA.names, key: str | None = None
) -> list[pa.Table]:
    """Some columns of the series of `key`."""
    return [load_series(data, key, columns) for data in _stored(tx, execution_id, firsts)]


def whole_pieces(tx: Tx, execution_id: int, firsts: list[int]) -> list[pa.Table]:
    return list(map(load, _stored(tx, execution_id, firsts)))


def at(tx: Tx, execution_id: int, positions: Indexes, key: str | None = None) -> dict[int, Result]:
    """The results that the series of `key` has at some positions."""
    firsts = [first for first, last in ranges(tx, execution_id) if ((positions >= first) & (positions <= last)).any()]
    found: dict[int, Result] = {}
    for data in _stored(tx, execution_id, firsts):
        table = series(arrays.load_rows(data, "position", positions), key, WITH_METADATA)
        found.update(zip(table["position"].to_pylist(), records(table, key)))
    return found


def trace_pieces(tx: Tx, execution_id: int) -> list[pa.Table]:
    query = sa.select(traces.c.data).where(traces.c.execution_id == execution_id).order_by(traces.c.id)
    return [arrays.load(data) for data in tx.scalars(query)]


def drop_all(tx: Tx, execution_id: int) -> None:
    tx.execute(results.delete().where(results.c.execution_id == execution_id))


def drop_columns(tx: Tx, execution_id: int, dropped: set[str]) -> None:
    for first, _ in ranges(tx, execution_id):
        (data,) = _stored(tx, execution_id, [first])
        if dropped.intersection(names := pa.ipc.read_schema(pa.py_buffer(data)).names):
            data = dump(arrays.load(data, set(names) - dropped))
            own = results.c.execution_id == execution_id, results.c.first == first
            tx.execute(results.update().where(*own), {"data": data, "checksum": zlib.crc32(data)})


def drop_errors(tx: Tx, execution_id: int) -> Totals:
    """Make an execution's errored rows missing again, and return the totals of the rest."""
    before = tx.scalars(sa.select(executions.c.totals).where(executions.c.id == execution_id)).one()
    # An error has no score, so each series' spread among units is as it was.
    totals = Totals(units=before.units, keyed={key: Totals(units=own.units) for key, own in before.keyed.items()})
    totals.cached = before.cached
    for first, _ in ranges(tx, execution_id):
        (table,) = whole_pieces(tx, execution_id, [first])
        kept = arrays.take(table, np.flatnonzero(~arrays.valid(table["error"])))
        running_totals.add(totals, kept)
        if len(kept) < len(table):
            tx.execute(results.delete().where(results.c.execution_id == execution_id, results.c.first == first))
            if len(kept):
                add(tx, execution_id, Piece.of(kept))
    return totals
