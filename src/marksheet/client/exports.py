"""Checks of an export's target, made before any work is spent on it, and the writing of documents and datasets.

The command imports this at start, so Arrow is imported only in use.
"""

from pathlib import Path
from typing import TYPE_CHECKING

from marksheet.datasets import outputs
from marksheet.model.datasets import DatasetVersion, Selection

if TYPE_CHECKING:
    from marksheet.service import Service


def check_results(path: Path) -> None:
    from marksheet.datasets.writers import check_target

    check_target(path, datapoints=False)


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
    writers.write_datapoints(batches, fields, path)
