"""A run with its results, as one JSON file."""

from collections.abc import Iterable
from pathlib import Path

import msgspec
import pyarrow as pa

from marksheet.client.exports import write_document
from marksheet.model.runs import Run
from marksheet.sdk.results import figures


def write_run(run: Run, tables: Iterable[pa.Table], path: Path) -> None:
    # Encoded a table at a time, since a million results as dicts would take a gigabyte.
    records = b",".join(msgspec.json.encode(table.to_pylist())[1:-1] for table in tables if len(table))
    document = {
        "uid": run.id,
        "name": run.name,
        "status": run.status,
        "dataset": run.dataset,
        "dataset_version": run.version,
        "splits": run.selection.splits,
        "created_at": run.created_at,
        "evaluators": [figures(execution) | {"version": execution.version_name} for execution in run.executions],
        "results": msgspec.Raw(b"[%b]" % records),
    }
    write_document(path, "run", msgspec.json.encode(document))
