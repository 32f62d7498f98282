"""Verifies a store: that blocks and pieces are as they were written, and that the totals are what they add up to."""

import hashlib
import math
import zlib
from collections.abc import Iterator

import numpy as np
import sqlalchemy as sa

from marksheet.datasets import arrays
from marksheet.evaluators.results import load
from marksheet.model.datasets import Selection
from marksheet.model.runs import Totals
from marksheet.model.upkeep import Findings
from marksheet.stats import totals as running_totals
from marksheet.store import blocks
from marksheet.store import tables as t
from marksheet.store.database import Database, Tx

_MOST_PROBLEMS = 100


def check(db: Database) -> Findings:
    with db.read() as tx:
        ids = {table: tx.scalars(sa.select(table.c.id)).all() for table in (t.blocks, t.dataset_versions, t.executions)}
        problems = list(_database(tx))
    for verify, own in zip((_block, _version, _execution), ids.values()):
        for id_ in own:
            # Each thing is seen at one moment, so a store can be checked while it is in use.
            with db.read() as tx:
                problems += verify(tx, id_)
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
    for digest, narrow, wide in tx.execute(
        sa.select(*t.blocks.c["digest", "narrow", "wide"]).where(t.blocks.c.id == block_id)
    ):
        if hashlib.sha256(narrow + wide).hexdigest() != digest:
            entries = t.datasource_blocks.join(
                t.dataset_versions, t.dataset_versions.c.datasource_id == t.datasource_blocks.c.datasource_id
            )
            owners = (
                sa.select(t.datasets.c.name)
                .select_from(entries.join(t.datasets))
                .where(t.datasource_blocks.c.block_id == block_id)
            )
            yield f"Block {block_id} of the dataset {', '.join(sorted(set(tx.scalars(owners))))} does not match its digest."


def _version(tx: Tx, version_id: int) -> Iterator[str]:
    query = sa.select(t.datasets.c.name, *t.dataset_versions.c["number", "rows"]).join_from(
        t.dataset_versions, t.datasets
    )
    for name, number, rows in tx.execute(query.where(t.dataset_versions.c.id == version_id)):
        if (found := sum(span.rows for span in blocks.spans(tx, version_id, Selection()))) != rows:
            yield f"Version {number} of the dataset {name} should have {rows:,} rows, and its blocks have {found:,}."


def _execution(tx: Tx, execution_id: int) -> Iterator[str]:
    query = sa.select(*t.executions.c["run_id", "name", "status", "totals"], t.runs.c.rows).join_from(
        t.executions, t.runs
    )
    for run_id, name, status, stored, rows in tx.execute(query.where(t.executions.c.id == execution_id)).all():
        place, totals, seen = f"Run {run_id}, {name}", Totals(), np.zeros(rows, np.bool_)
        pieces = sa.select(*t.results.c["first", "checksum", "data"]).where(t.results.c.execution_id == execution_id)
        for first, checksum, data in tx.execute(pieces.execution_options(yield_per=8)):
            if zlib.crc32(data) != checksum:
                yield f"{place}: the results from position {first:,} do not match their checksum."
                continue
            running_totals.add(totals, table := load(data))
            positions = arrays.to_numpy(table["position"])
            seen[positions[positions < rows]] = True
        counts = [(each.scored, each.abstained, each.errors) for each in (stored, totals)]
        if counts[0] != counts[1] or not math.isclose(stored.sum, totals.sum, rel_tol=1e-9, abs_tol=1e-6):
            yield f"{place}: its totals (scored, abstained, errors, sum) are {(*counts[0], stored.sum)}, and its results give {(*counts[1], totals.sum)}."
        if seen.sum() != sum(counts[1]):
            yield f"{place}: some rows have more than one result."
        if status == "completed" and not seen.all():
            yield f"{place}: it is marked completed, and {rows - seen.sum():,} rows have no result."
