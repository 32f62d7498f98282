"""Calls to models: the ledger of what they used, their cached answers and their traces."""

import secrets
from collections.abc import Collection, Mapping, Sequence
from functools import reduce
from typing import Any, NamedTuple

import msgspec
import numpy as np
import pyarrow as pa
import sqlalchemy as sa
from msgspec import structs

from marksheet.datasets import arrays
from marksheet.model.judges import CONSISTENCY, Trace, Usage
from marksheet.store import results
from marksheet.store.database import Tx, add, insert_new, rows_among
from marksheet.store.results import Piece
from marksheet.store.tables import executions, ledger, runs, traces, verdicts

# With the id of a group, the key in the ledger of what its pruned runs used.
_PRUNED = "group/"
_decode_trace = msgspec.json.Decoder(Trace).decode


class Payer(NamedTuple):
    """Whose calls they are. Those of a preview have no execution."""

    model: str
    user_id: int | None
    execution_id: int | None = None


def cached(tx: Tx, keys: Sequence[str]) -> dict[str, Any]:
    return {row.key: row.verdict for row in rows_among(tx, verdicts.select(), verdicts.c.key, keys)}


def remember(tx: Tx, answers: Mapping[str, Any]) -> None:
    """The first answer to a request stays. Keys go in order, so that two writers cannot deadlock."""
    if answers:
        tx.execute(insert_new(tx, verdicts), [{"key": key, "verdict": answers[key]} for key in sorted(answers)])


def clear_cache(tx: Tx) -> int:
    return tx.execute(verdicts.delete()).rowcount


def of_run(tx: Tx, run_id: int) -> Usage:
    """What counts against a run's caps: its own usage, and that of the other variants of its group, pruned or not."""
    group_id = sa.select(runs.c.group_id).where(runs.c.id == run_id).correlate(None).scalar_subquery()
    sharing = sa.select(runs.c.id).where((runs.c.id == run_id) | (runs.c.group_id == group_id))
    pruned = sa.select(ledger.c.usage).where(ledger.c.key == _pruned_key(group_id))
    return _sum(tx, sa.select(executions.c.usage).where(executions.c.run_id.in_(sharing)).union_all(pruned))


def _pruned_key(group_id: sa.ColumnElement[Any]) -> sa.ColumnElement[str]:
    return sa.literal(_PRUNED) + sa.cast(group_id, sa.Text)


def leave_to_groups(tx: Tx, run_ids: Collection[int]) -> None:
    """Before these runs are deleted, keep what they used for as long as another variant shares their caps."""
    grouped = tx.execute(sa.select(runs.c.id, runs.c.group_id).where(runs.c.group_id.is_not(None))).all()
    lasting = {group_id for id_, group_id in grouped if id_ not in run_ids}
    for id_, group_id in (row for row in grouped if row.id in run_ids):
        key = f"{_PRUNED}{group_id}"
        if group_id in lasting:
            used = _sum(tx, sa.select(executions.c.usage).where(executions.c.run_id == id_).with_for_update())
            record_more(tx, key, Payer("", None), used)
        else:
            tx.execute(ledger.delete().where(ledger.c.key == key))


def of_store(tx: Tx) -> Usage:
    """What all stored runs and all previews have used."""
    previews = sa.select(ledger.c.usage).where(ledger.c.execution_id.is_(None), ~ledger.c.key.startswith(_PRUNED))
    return _sum(tx, sa.select(executions.c.usage)).plus(_sum(tx, previews))


def _sum(tx: Tx, usages: sa.Executable) -> Usage:
    return reduce(Usage.plus, filter(None, tx.scalars(usages)), Usage())


def _locked(tx: Tx, execution_id: int) -> sa.Row[Any] | None:
    query = sa.select(*executions.c["run_id", "project_id", "usage", "kind"]).where(executions.c.id == execution_id)
    return tx.execute(query.with_for_update(key_share=True)).first()


def _set_usage(tx: Tx, execution_id: int, usage: Usage) -> None:
    tx.execute(executions.update().where(executions.c.id == execution_id), {"usage": usage})


def _recorded(tx: Tx, key: str) -> Usage | None:
    found: Usage | None = tx.scalar(sa.select(ledger.c.usage).where(ledger.c.key == key))
    return found


def record_more(tx: Tx, key: str, payer: Payer, more: Usage) -> None:
    record(tx, key, payer, (_recorded(tx, key) or Usage()).plus(more), None)


def record(tx: Tx, key: str, payer: Payer, usage: Usage, traced: tuple[str, Piece] | None) -> Usage | None:
    """Store all that the client of this key has used, and return the usage of its run, if it has one.

    The execution gains only what is new, so a commit whose outcome is unknown can be repeated.
    """
    execution = None if payer.execution_id is None else _locked(tx, payer.execution_id)
    if payer.execution_id is not None and execution is None:
        return None
    if (before := _recorded(tx, key)) is None:
        add(tx, ledger, key=key, usage=usage, **payer._asdict())
    else:
        tx.execute(ledger.update().where(ledger.c.key == key), {"usage": usage})
    if payer.execution_id is None or execution is None:
        return None
    total = (execution.usage or Usage()).plus(usage.minus(before or Usage()))
    # Sums and differences of floats leave a trace.
    total.unsettled_cost = total.unsettled_cost if total.unsettled else 0.0
    total.waiting, total.waited, total.last_failure = usage.waiting, usage.waited, usage.last_failure
    _set_usage(tx, payer.execution_id, total)
    if traced and (execution.project_id is not None or execution.kind == "TASK"):
        results.add_trace(tx, payer.execution_id, execution.project_id, *traced)
    return of_run(tx, execution.run_id)


def hand_over(tx: Tx, key: str, execution_id: int) -> None:
    """Count as an execution's what the client of this key used before there was one."""
    used = _recorded(tx, key)
    if used and (execution := _locked(tx, execution_id)):
        tx.execute(ledger.update().where(ledger.c.key == key), {"execution_id": execution_id})
        _set_usage(tx, execution_id, (execution.usage or Usage()).plus(used))


def set_consistency(tx: Tx, execution_id: int, counts: Usage) -> None:
    if execution := _locked(tx, execution_id):
        changes = {name: getattr(counts, name) for name in CONSISTENCY}
        _set_usage(tx, execution_id, structs.replace(execution.usage or Usage(), **changes))


def forget_waiting(tx: Tx, execution_id: int) -> None:
    """What a step awaited, and what last went wrong, say nothing about the work that resumes it."""
    if (execution := _locked(tx, execution_id)) and execution.usage:
        _set_usage(tx, execution_id, structs.replace(execution.usage, waiting=0, waited=0, last_failure=None))


def trace_piece(calls: Sequence[Trace]) -> tuple[str, Piece]:
    """Traces as they are stored, with a key of their own."""
    positions = arrays.from_numpy(np.array([call.position for call in calls], np.int64))
    columns = [positions, arrays.texts([call.id for call in calls]), arrays.utf8(list(map(msgspec.json.encode, calls)))]
    return secrets.token_hex(12), Piece.of(pa.Table.from_arrays(columns, ["position", "id", "call"]))


def traced(tx: Tx, execution_id: int, position: int | None, datapoint_id: str | None, limit: int) -> list[Trace]:
    """An execution's first calls, or those about one row. A position finds them without a scan."""
    query = sa.select(traces.c.id).where(traces.c.execution_id == execution_id).order_by(traces.c.id)
    if position is not None:
        query = query.where(traces.c.first <= position, traces.c.last >= position)
    found: list[Trace] = []
    for piece_id in tx.scalars(query).all():
        table = arrays.load(tx.execute(sa.select(traces.c.data).where(traces.c.id == piece_id)).scalar_one())
        if len(found) >= limit or "call" not in table.column_names:
            break
        for index, (place, id_) in enumerate(zip(table["position"].to_pylist(), table["id"].to_pylist())):
            if position in (None, place) and datapoint_id in (None, id_):
                found.append(_decode_trace(table["call"][index].as_py()))
    return found[:limit]
