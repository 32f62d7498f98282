"""Connections, cached verdicts and the traces of calls."""

from collections.abc import Iterator, Mapping, Sequence

import msgspec
import numpy as np
import pyarrow as pa
import sqlalchemy as sa

from marksheet.datasets import arrays
from marksheet.model.errors import NotFound, choices, shown
from marksheet.model.evaluators import Judge
from marksheet.model.judges import Connection, Trace, Verdict
from marksheet.store.database import Tx, add, insert_new
from marksheet.store.tables import connections, traces, verdicts

_USUAL = {
    "openai": Connection("openai", "openai", key_variable="OPENAI_API_KEY"),
    "anthropic": Connection("anthropic", "anthropic", key_variable="ANTHROPIC_API_KEY"),
}
_KEYS_AT_ONCE = 5_000
_decode_trace = msgspec.json.Decoder(Trace).decode


def every_connection(tx: Tx) -> dict[str, Connection]:
    return _USUAL | {
        each.name: each for each in tx.scalars(sa.select(connections.c.settings).order_by(connections.c.id))
    }


def usual(name: str) -> Connection | None:
    return _USUAL.get(name)


def connection_of(tx: Tx, judge: Judge) -> Connection:
    name, known = judge.model.partition("/")[0], every_connection(tx)
    if name not in known:
        raise NotFound(
            f"The model {shown(judge.model)} names the connection {shown(name)}, which does not exist. "
            f"Add it with `marksheet connection set`. {choices(name, known)}"
        )
    return known[name]


def delete_connection(tx: Tx, name: str) -> bool:
    return bool(tx.execute(connections.delete().where(connections.c.name == name)).rowcount)


def put_connection(tx: Tx, connection: Connection) -> None:
    delete_connection(tx, connection.name)
    add(tx, connections, name=connection.name, settings=connection)


def _in_parts(keys: Sequence[str]) -> Iterator[Sequence[str]]:
    return (keys[start : start + _KEYS_AT_ONCE] for start in range(0, len(keys), _KEYS_AT_ONCE))


def cached(tx: Tx, keys: Sequence[str]) -> dict[str, Verdict]:
    return {
        row.key: row.verdict
        for part in _in_parts(keys)
        for row in tx.execute(verdicts.select().where(verdicts.c.key.in_(part)))
    }


def remember(tx: Tx, new: Mapping[str, Verdict]) -> None:
    """The first verdict for a question stays. Keys go in order, so that two writers cannot deadlock."""
    if new:
        tx.execute(insert_new(tx, verdicts), [{"key": key, "verdict": new[key]} for key in sorted(new)])


def forget_verdicts(tx: Tx) -> int:
    return tx.execute(verdicts.delete()).rowcount


def trace_table(calls: Sequence[Trace]) -> pa.Table:
    positions = arrays.from_numpy(np.array([call.position for call in calls], np.int64))
    columns = [positions, arrays.texts([call.id for call in calls]), arrays.utf8(list(map(msgspec.json.encode, calls)))]
    return pa.Table.from_arrays(columns, ["position", "id", "call"])


def calls(tx: Tx, execution_id: int, position: int | None, datapoint_id: str | None, limit: int) -> list[Trace]:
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
