"""Verifies a store: that blocks and pieces are as they were written, and that the totals are what they add up to."""

import hashlib
import zlib
from collections.abc import Iterator
from typing import Any

import msgspec
import numpy as np
import sqlalchemy as sa

from marksheet.datasets import arrays
from marksheet.datasets.pieces import load
from marksheet.model.datasets import Selection
from marksheet.model.totals import Totals
from marksheet.model.upkeep import Findings
from marksheet.stats import totals as running_totals
from marksheet.store import blocks
from marksheet.store import tables as t
from marksheet.store.database import Database, Tx

_MOST_PROBLEMS = 100
_EXACT = ("scored", "abstained", "errors", "numbers", "binary", "lowest", "highest", "only_keyed")
_ROUNDING = 1e-11


def check(db: Database) -> Findings:
    with db.read() as tx:
        ids = {table: tx.scalars(sa.select(table.c.id)).all() for table in (t.blocks, t.dataset_versions, t.executions)}
        problems = list(_database(tx))
    for verify, (table, own) in zip((_block, _version, _execution), ids.items()):
        for id_ in own:
            # Each thing is seen at one moment, so a store can be checked while it is in use.
            with db.read() as tx:
                try:
                    problems += verify(tx, id_)
                except msgspec.DecodeError as error:
                    problems.append(f"Row {id_} of {table.name} cannot be read: {error}.")
    blocks_, versions, executions = map(len, ids.values())
    return Findings(blocks_, versions, executions, problems[:_MOST_PROBLEMS])


def _database(tx: Tx) -> Iterator[str]:
    if tx.dialect.name == "sqlite":
        yield from (f"SQLite: {text}" for text in tx.exec_driver_sql("PRAGMA quick_check").scalars() if text != "ok")
        yield from (
            f"A row of {row[0]} refers to one of {row[2]} that is gone."
            for row in tx.exec_driver_sql("PRAGMA foreign_key_check")
        )


def _block(tx: Tx, block_id: int) -> Iterator[str]:
    query = sa.select(*t.blocks.c["digest", "narrow", "wide"]).where(t.blocks.c.id == block_id)
    for digest, narrow, wide in tx.execute(query).all():
        if hashlib.sha256(narrow + wide).hexdigest() != digest:
            entries, versions = t.datasource_blocks, t.dataset_versions
            owners = sa.select(t.datasets.c.name).join_from(t.datasets, versions).distinct()
            owners = owners.join(entries, entries.c.datasource_id.in_([versions.c.datasource_id, versions.c.merged_id]))
            names = ", ".join(sorted(tx.scalars(owners.where(entries.c.block_id == block_id))))
            yield f"Block {block_id} of {f'the dataset {names}' if names else 'an upload'} does not match its digest."


def _version(tx: Tx, version_id: int) -> Iterator[str]:
    versions = t.dataset_versions
    query = sa.select(t.datasets.c.name, *versions.c["number", "rows"]).join_from(versions, t.datasets)
    for name, number, rows in tx.execute(query.where(versions.c.id == version_id)).all():
        if (found := sum(span.rows for span in blocks.spans(tx, version_id, Selection()))) != rows:
            yield f"Version {number} of the dataset {name} should have {rows:,} rows, and its blocks have {found:,}."


def _execution(tx: Tx, execution_id: int) -> Iterator[str]:
    query = sa.select(*t.executions.c["id", "run_id", "name", "status", "totals"], t.runs.c.rows)
    for execution in tx.execute(query.join_from(t.executions, t.runs).where(t.executions.c.id == execution_id)).all():
        yield from (f"Run {execution.run_id}, {execution.name}: {problem}" for problem in _results(tx, execution))


def _results(tx: Tx, execution: Any) -> Iterator[str]:
    totals, seen, readable = Totals(), np.zeros(execution.rows, np.bool_), True
    pieces = t.results.select().where(t.results.c.execution_id == execution.id).order_by(t.results.c.first)
    for piece in tx.execute(pieces.execution_options(yield_per=8)):
        if zlib.crc32(piece.data) != piece.checksum:
            readable = False
            yield f"the results from position {piece.first:,} do not match their checksum."
            continue
        errors = totals.errors
        running_totals.add(totals, table := load(piece.data))
        positions = arrays.to_numpy(table["position"])
        seen[positions[positions < execution.rows]] = True
        found = positions.min(), positions.max(), len(table), totals.errors - errors
        if found != (piece.first, piece.last, piece.rows, piece.errors):
            yield f"the results from position {piece.first:,} are not those that their record describes."
    if not readable:
        # Every figure below would be wrong for that one reason.
        return
    yield from _differences(execution.totals, totals)
    for key in {**execution.totals.keyed, **totals.keyed}:
        stored, own = (each.keyed.get(key) or Totals() for each in (execution.totals, totals))
        yield from (f"in the series {key}, {problem}" for problem in _differences(stored, own))
    if seen.sum() != totals.scored + totals.abstained + totals.errors:
        yield "some rows have more than one result."
    if execution.status == "completed" and not seen.all():
        yield f"it is marked completed, and {execution.rows - seen.sum():,} rows have no result."


def _differences(stored: Totals, found: Totals) -> Iterator[str]:
    names = [name for name in _EXACT if getattr(stored, name) != getattr(found, name)]
    # Which labels get a count of their own, and how sums round, depend on the order in which results came.
    if running_totals.OTHER not in found.labels and stored.labels != found.labels:
        names.append("labels")
    largest = max(abs(found.lowest or 0), abs(found.highest or 0))
    for name, scale in (("sum", largest), ("squares", largest * largest)):
        if abs(getattr(stored, name) - getattr(found, name)) > scale * found.numbers * _ROUNDING:
            names.append(name)
    if stored.latencies != found.latencies:
        yield "its counts of latencies are not those of its results."
    for name in names:
        yield f"its total `{name}` is {getattr(stored, name)}, and its results give {getattr(found, name)}."
