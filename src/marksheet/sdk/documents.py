"""A run with its results, as one JSON file."""

from collections.abc import Iterable
from pathlib import Path

import msgspec
import pyarrow as pa

from marksheet.client.exports import write_document
from marksheet.datasets.writers import result_lines
from marksheet.model.runs import Run
from marksheet.model.summaries import entries
from marksheet.sdk.results import figures


def write_run(run: Run, tables: Iterable[pa.Table], path: Path) -> None:
    # Encoded a batch at a time, since a million results as dicts would take a gigabyte.
    records = b",".join(lines[:-1].replace(b"\n", b",") for lines in result_lines(tables))
    document = {
        "uid": run.id,
        "name": run.name,
        "status": run.status,
        "dataset": run.dataset,
        "dataset_version": run.version,
        "splits": run.selection.splits,
        "created_at": run.created_at,
        "evaluators": [figures(entry) | {"version": entry.version} for entry in entries(run.executions)],
        "results": msgspec.Raw(b"[%b]" % records),
    }
    write_document(path, "run", msgspec.json.encode(document))
