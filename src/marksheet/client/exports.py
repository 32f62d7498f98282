"""Checks of an export's target, made before any work is spent on it, and the writing of documents and datasets.

The command imports this at start, so Arrow is imported only in use.
"""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from marksheet.datasets import outputs
from marksheet.model.browsing import ExportFormat, RowQuery
from marksheet.model.datasets import DatasetVersion, Selection
from marksheet.model.runs import Run

if TYPE_CHECKING:
    import pyarrow as pa

    from marksheet.service import Service


def check_results(path: Path) -> None:
    from marksheet.datasets.writers import check_target

    check_target(path, datapoints=False)


def write_runs(service: "Service", runs: Sequence[Run], path: Path) -> None:
    """The results of several runs begin with a column `run`, of its name."""
    from marksheet.datasets import arrays
    from marksheet.datasets.writers import write_results

    any_metadata = any(step.has_metadata for run in runs for step in run.executions)

    def named() -> Iterator["pa.Table"]:
        for run in runs:
            for table in service.runs.results(run.id):
                if any_metadata and "metadata" not in table.column_names:
                    table = table.append_column("metadata", arrays.texts([None] * len(table)))
                yield table.add_column(0, "run", arrays.texts([run.name] * len(table)))

    write_results(named() if len(runs) > 1 else service.runs.results(runs[0].id), path)


def results(service: "Service", run_id: int, only: RowQuery) -> Iterator["pa.Table"]:
    return service.runs.results(run_id) if only == RowQuery() else service.browsing.results(run_id, only)


def write_rows(service: "Service", run_id: int, path: Path, only: RowQuery, data: bool) -> int:
    """Returns the number of records: with `data`, one for each row, and otherwise one for each row and series."""
    from marksheet.datasets.readers import format_of
    from marksheet.datasets.writers import write_results, write_tabulated

    if not data:
        return write_results(results(service, run_id, only), path)
    own = format_of(str(path))
    format_: ExportFormat = own if own == "jsonl" or own == "parquet" or own == "xlsx" else "csv"
    return write_tabulated(service.browsing.export(run_id, only, format_), path)


def check_document(path: Path, kind: outputs.Export) -> None:
    outputs.check(path, kind)


def write_document(path: Path, kind: outputs.Export, document: bytes) -> None:
    outputs.check(path, kind)
    with outputs.replacing(path, kind) as file:
        file.write(document + b"\n")


def write_dataset(service: "Service", version: DatasetVersion, selection: Selection, path: Path) -> None:
    from marksheet.datasets import splits, writers
    from marksheet.datasets.selection import selected

    writers.check_target(path, datapoints=True)
    batches, fields = splits.stated(
        lambda: selected(service.datasets.blocks(version.dataset_id, version.number, selection), selection), version
    )
    if version.numbered:
        stored = service.datasets.blocks(version.dataset_id, version.number, selection)
        batches, fields = splits.with_ids(batches, fields, (block.origin for block in stored))
    writers.write_datapoints(batches, fields, path)
