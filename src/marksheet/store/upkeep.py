"""Looking after a whole store: pruning, measuring and copying it."""

from collections.abc import Sequence
from datetime import datetime, timedelta
from itertools import groupby
from typing import Any

import sqlalchemy as sa

from marksheet.model.errors import Conflict
from marksheet.model.upkeep import Metrics
from marksheet.store import batches, blocks, calls, leases, schema, slices
from marksheet.store import tables as t
from marksheet.store.columns import now
from marksheet.store.database import Database, Tx

_RATE_WINDOW = timedelta(seconds=60)


def old_runs(tx: Tx, dataset_id: int | None, before: datetime | None, keep: int) -> list[int]:
    """Finished runs from before a time, apart from each dataset's newest `keep` and those whose batches go on."""
    query = sa.select(*t.runs.c["id", "dataset_id", "status", "created_at"]).order_by(
        t.runs.c.dataset_id, t.runs.c.id.desc()
    )
    rows = tx.execute(query if dataset_id is None else query.where(t.runs.c.dataset_id == dataset_id))
    older = (row for _, own in groupby(rows, lambda row: row.dataset_id) for row in list(own)[keep:])
    old = {row.id for row in older if row.status != "running" and (before is None or row.created_at < before)}
    return sorted(old.difference(batches.runs_awaiting(tx, dataset_id)))


def delete_runs(tx: Tx, run_ids: Sequence[int]) -> None:
    if run_ids:
        slices.pin_versions(tx)
        calls.leave_to_groups(tx, set(run_ids))
        tx.execute(t.runs.delete().where(t.runs.c.id == sa.bindparam("run")), [{"run": id_} for id_ in run_ids])


def delete_unused_versions(tx: Tx, dataset_id: int | None) -> int:
    """Delete versions that are not current, and that no run, slice, watch's result or other version builds on.

    A dataset's highest number stays too, so that it is never given again.
    """
    v, other = t.dataset_versions, t.dataset_versions.alias()
    deleted: list[Any] = []
    watched = sa.select(t.dataset_evaluators.c.dataset_id, t.watched.c.version).join_from(
        t.watched, t.dataset_evaluators
    )
    unused = [
        sa.tuple_(v.c.dataset_id, v.c.number).not_in(watched.where(t.watched.c.version.is_not(None)).distinct()),
        ~sa.exists().where(t.datasets.c.id == v.c.dataset_id, t.datasets.c.current_version == v.c.number),
        ~sa.exists().where((t.runs.c.version_id == v.c.id) | (t.runs.c.input_version_id == v.c.id)),
        v.c.id.not_in(slices.pin_versions(tx)),
        ~sa.exists().where(other.c.parent_id == v.c.id),
        sa.exists().where(other.c.dataset_id == v.c.dataset_id, other.c.number > v.c.number),
        *([] if dataset_id is None else [v.c.dataset_id == dataset_id]),
    ]
    while sources := tx.execute(v.delete().where(*unused).returning(v.c.datasource_id, v.c.merged_id)).all():
        deleted += sources
    blocks.release(tx, [id_ for sources in deleted for id_ in sources if id_])
    return len(deleted)


def metrics(tx: Tx) -> Metrics:
    pieces = t.results.c
    results, errors = tx.execute(sa.select(sa.func.sum(pieces.rows), sa.func.sum(pieces.errors))).one()
    recent = tx.scalar(sa.select(sa.func.sum(pieces.rows)).where(pieces.created_at > now() - _RATE_WINDOW))
    usage = calls.of_store(tx)
    unfinished = tx.scalar(sa.select(sa.func.count()).where(t.runs.c.status == "running")) or 0
    waiting = sum(map(len, leases.unclaimed(tx).values()))
    return Metrics(
        runs_waiting=waiting,
        runs_working=unfinished - waiting,
        results=int(results or 0),
        errors=int(errors or 0),
        results_per_second=int(recent or 0) / _RATE_WINDOW.total_seconds(),
        judge_calls=usage.calls,
        judge_tokens=usage.input_tokens + usage.output_tokens,
        judge_dollars=usage.known_cost,
        judge_unpriced_calls=usage.unpriced,
    )


def _last_ids(tx: Tx) -> dict[str, int]:
    """The highest id that each table has ever given out."""
    if tx.dialect.name == "sqlite":
        return {row.name: row.seq for row in tx.exec_driver_sql("SELECT name, seq FROM sqlite_sequence")}
    rows = tx.exec_driver_sql("SELECT sequencename, last_value FROM pg_sequences WHERE schemaname = current_schema()")
    return {name.removesuffix("_id_seq"): last for name, last in rows if last}


def _set_last_id(tx: Tx, table: str, last: int) -> None:
    values: dict[str, Any] = {"name": table, "last": last}
    if tx.dialect.name == "sqlite":
        tx.execute(sa.text("DELETE FROM sqlite_sequence WHERE name = :name"), values)
        tx.execute(sa.text("INSERT INTO sqlite_sequence VALUES (:name, :last)"), values)
    else:
        tx.execute(sa.text("SELECT setval(pg_get_serial_sequence(:name, 'id'), :last)"), values)


def copy(source: Database, target: Database) -> dict[str, int]:
    """Copy one moment of a store into an empty one, with every id, wholly or not at all. Returns the rows by table."""
    copied = dict.fromkeys(t.metadata.tables, 0)
    with source.read() as reading, target.write() as writing:
        schema.bring_up(writing, target.name)
        for table in t.metadata.sorted_tables:
            # A store has the built-ins as soon as it has been opened.
            if table not in (t.evaluators, t.builtin_evaluators) and writing.scalar(sa.select(table.select().exists())):
                raise Conflict(f"The store at {target.name} is not empty: it has {table.name}. Copy into a new one.")
        writing.execute(t.evaluators.delete())
        for table in t.metadata.sorted_tables:
            size = 8 if any(isinstance(column.type, sa.LargeBinary) for column in table.c) else 1000
            query = table.select().order_by(*table.primary_key).execution_options(yield_per=size)
            for rows in reading.execute(query).mappings().partitions():
                writing.execute(table.insert(), list(map(dict, rows)))
                copied[table.name] += len(rows)
        for name, last in _last_ids(reading).items():
            if name in copied:
                _set_last_id(writing, name, last)
        writing.execute(t.runs.update().where(t.runs.c.status == "running"), leases.RELEASED)
    return copied
