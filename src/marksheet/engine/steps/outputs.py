"""Moves the fields that a run's task wrote from its pieces to the dataset version that its evaluators score."""

from collections.abc import Iterator
from typing import Any

import msgspec

from marksheet.datasets import pieces, selection
from marksheet.datasets.rows import Rows
from marksheet.engine.ingest.extending import extend
from marksheet.model.datasets import LATENCY
from marksheet.model.runs import Execution, Run
from marksheet.store import blocks, datasets, leases, results, runs
from marksheet.store.database import Database
from marksheet.store.reading import result_tables, stored_blocks


def store_outputs(
    db: Database, lease: leases.Lease, run: Run, task: Execution, input_version_id: int, field: str
) -> int | None:
    """Returns the id of the version that has the outputs of the completed `task`, unless the lease is lost."""
    # A task's outputs are only ever added to, so a version that has as many has the same.
    if run.version_id != input_version_id and _count(db, run) == task.summary.scored:
        return run.version_id
    with db.read() as tx:
        version = datasets.version(tx, input_version_id)
        sizes = {span.first: span.size for span in blocks.spans(tx, version.id, run.selection)}
    written = _written(db, run, task, field)

    def additions(span: blocks.Span, rows: Rows) -> Iterator[dict[str, Any]]:
        chosen = set(selection.indexes(rows, run.selection)[: sizes.get(span.first, 0)].tolist())
        return (next(written) if index in chosen else {} for index in range(len(rows)))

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
        results.drop_column(tx, task.id, pieces.OUTPUT)
        return published.id


def _written(db: Database, run: Run, task: Execution, field: str) -> Iterator[dict[str, Any]]:
    """The fields of each selected row. Outputs from before a retry have already moved to the run's version."""
    moved = _values(db, run, field)
    for table in result_tables(db, task.id, ("position", pieces.OUTPUT, pieces.LATENCY)):
        for output, latency, earlier in zip(table[pieces.OUTPUT].to_pylist(), table[pieces.LATENCY].to_pylist(), moved):
            if latency is None:
                yield {}
            else:
                yield {field: earlier if output is None else msgspec.json.decode(output), LATENCY: latency}


def _values(db: Database, run: Run, field: str) -> Iterator[Any]:
    with db.read() as tx:
        fields, spans = datasets.version(tx, run.version_id).fields, blocks.spans(tx, run.version_id, run.selection)
    for rows in selection.selected(stored_blocks(db, spans, fields, [field]), run.selection):
        yield from rows.values(field, None)


def _count(db: Database, run: Run) -> int:
    return sum(latency is not None for latency in _values(db, run, LATENCY))
