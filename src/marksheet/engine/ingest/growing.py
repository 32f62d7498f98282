"""How a dataset of traffic grows."""

from collections.abc import Sequence
from typing import Any

from marksheet.engine.ingest import editing
from marksheet.store import watches
from marksheet.store.database import Tx


def put(tx: Tx, dataset_id: int, rows: Sequence[dict[str, Any]]) -> None:
    """Inside a `write` transaction, add rows, each of which replaces the row of its `id` if there is one."""
    if rows:
        editing.apply(tx, dataset_id, "traffic", put=editing.named(rows), whole=True)
        watches.offer(tx, dataset_id, rows)
