"""The cache of what code gave for a row. An entry belongs to the last execution that used it, and goes with it."""

from collections.abc import Mapping, Sequence
from importlib import import_module
from typing import Any

import sqlalchemy as sa

from marksheet.store.database import Tx, rows_among
from marksheet.store.tables import cached_results

# A row of a piece, by column.
Entry = dict[str, Any]


def find(tx: Tx, keys: Sequence[str]) -> dict[str, Entry]:
    query = sa.select(*cached_results.c["key", "result"])
    return {row.key: row.result for row in rows_among(tx, query, cached_results.c.key, keys)}


def keep(tx: Tx, execution_id: int, entries: Mapping[str, Entry]) -> None:
    """The latest result for a key stays. Keys go in order, so that two writers cannot deadlock."""
    if entries:
        insert = import_module(f"sqlalchemy.dialects.{tx.dialect.name}").insert(cached_results)
        newer = {name: insert.excluded[name] for name in ("execution_id", "result")}
        rows = [{"key": key, "execution_id": execution_id, "result": entries[key]} for key in sorted(entries)]
        tx.execute(insert.on_conflict_do_update(index_elements=["key"], set_=newer), rows)


def clear(tx: Tx) -> int:
    return tx.execute(cached_results.delete()).rowcount
