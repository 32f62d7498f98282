"""Turns the results of a run's task into the dataset version that its evaluators score."""

from collections.abc import Iterator
from typing import Any

import msgspec

from marksheet.datasets import selection
from marksheet.datasets.rows import Rows
from marksheet.engine.ingest.extending import extend
from marksheet.model.datasets import LATENCY
from marksheet.model.runs import Run
from marksheet.store import blocks, datasets, leases, runs
from marksheet.store.database import Database
from marksheet.store.reading import result_tables


def store_outputs(db: Database, lease: leases.Lease, run: Run, input_version_id: int, field: str) -> int | None:
    """Returns the id of the run's new version, unless the lease is lost. The same outputs give the same version."""
    assert run.task
    with db.read() as tx:
        version = datasets.version(tx, input_version_id)
        sizes = {span.first: span.size for span in blocks.spans(tx, version.id, run.selection)}
    outputs = (
        {} if row["error"] else {field: msgspec.json.decode(row["rationale"]), LATENCY: round(row["score"], 6)}
        for table in result_tables(db, run.task.id)
        for row in table.select(["score", "rationale", "error"]).to_pylist()
    )

    def additions(span: blocks.Span, rows: Rows) -> Iterator[dict[str, Any]]:
        chosen = set(selection.indexes(rows, run.selection)[: sizes.get(span.first, 0)].tolist())
        return (next(outputs) if index in chosen else {} for index in range(len(rows)))

    source = extend(db, version, (field, LATENCY), additions)
    with db.write() as tx:
        if not leases.renew(tx, lease):
            blocks.release(tx, [source.id])
            return None
        current = datasets.get(tx, run.dataset_id).version
        published = datasets.publish(tx, run.dataset_id, source, None)
        if current and current.id not in (input_version_id, run.version_id):
            # The dataset has moved on since the run began, and stays where it is.
            datasets.update(tx, run.dataset_id, current_version=current.number)
        runs.update(tx, run.id, version_id=published.id)
        return published.id
