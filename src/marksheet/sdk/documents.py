"""The JSON files that the SDK writes and reads: a benchmark's config, and a run with its results."""

from collections.abc import Iterable
from pathlib import Path

import msgspec
import pyarrow as pa

from marksheet.model.benchmarks import BenchmarkConfig
from marksheet.model.errors import InvalidInput
from marksheet.model.runs import Run
from marksheet.sdk.results import figures


def _write(path: Path, document: bytes) -> None:
    try:
        path.write_bytes(document + b"\n")
    except OSError as error:
        raise InvalidInput(f"filepath {path} cannot be written: {error.strerror}.") from None


def write_config(config: BenchmarkConfig, path: Path) -> None:
    _write(path, msgspec.json.format(msgspec.json.encode(config)))


def read_config(path: Path) -> BenchmarkConfig:
    try:
        return msgspec.json.decode(path.read_bytes(), type=BenchmarkConfig)
    except OSError as error:
        raise InvalidInput(f"filepath {path} cannot be read: {error.strerror}.") from None
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise InvalidInput(f"filepath {path} is not a file that export_config wrote. {error}.") from None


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
    _write(path, msgspec.json.encode(document))
