"""Sheets of rows to label, and the labels that come back on them."""

import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from msgspec import structs

from marksheet.client.scoring import Progress, opened_file
from marksheet.datasets import blocks, readers
from marksheet.datasets.rows import Rows, StoredBlock
from marksheet.datasets.selection import selected
from marksheet.datasets.text import as_text, field_named
from marksheet.datasets.writers import write_datapoints
from marksheet.model import limits
from marksheet.model.benchmarks import Label
from marksheet.model.datasets import DatasourceFacts, ImportOptions
from marksheet.model.errors import InvalidInput, choices, shown
from marksheet.model.labels import LabelledRow
from marksheet.model.runs import Run

if TYPE_CHECKING:
    from marksheet.service import Service

ID, LABEL, STAMP = "id", "label", "drawn_from"

# The apostrophe that keeps a spreadsheet from running an id that looks like a formula.
_DEFUSED = re.compile(r"^'(?=\s*[=+\-@])")


class Filled(NamedTuple):
    """Labels by id, and the stamps of those that came on a sheet."""

    labels: dict[str, Label]
    stamps: dict[str, str]


def sheet(service: "Service", run: Run, evaluator: str, size: int) -> list[dict[str, Any]]:
    """The sample in the order drawn: id, own label, the fields and a stamp. A verdict or another's label would sway."""
    drawn = service.analysis.sample(run.id, evaluator, size)
    wanted, found = {row.id for row in drawn}, dict[str, dict[str, Any]]()
    for rows in selected(service.datasets.blocks(run.dataset_id, run.version, run.selection), run.selection):
        chosen = rows.take(np.flatnonzero([id_ in wanted for id_ in rows.ids]))
        found.update(zip(chosen.ids, chosen.objects()))
    stamps = service.labels.stamps(run.id, evaluator, list(wanted))
    return [{ID: row.id, LABEL: row.own, **_fields(row.id, found[row.id]), STAMP: stamps[row.id]} for row in drawn]


def _fields(id_: str, datapoint: dict[str, Any]) -> dict[str, Any]:
    return {
        f"data.{name}" if name in (ID, LABEL, STAMP) else name: value
        for name, value in datapoint.items()
        if name != ID or as_text(value) != id_
    }


def labelled(service: "Service", run: int, evaluator: str, disagreed: bool) -> list[LabelledRow]:
    """Every labelled row of a run, or those on which people disagree."""
    rows: list[LabelledRow] = []
    while True:
        rows += (page := service.labelling.rows(run, evaluator, disagreed, len(rows), limits.LISTED).rows)
        if len(page) < limits.LISTED:
            return rows


def write_sheet(rows: list[dict[str, Any]], path: Path) -> None:
    write_datapoints([Rows.of_objects(rows)], blocks.from_rows(rows).fields, path)


def read_labels(options: ImportOptions, column: str, progress: Progress) -> Filled:
    """The filled cells of a file's column of labels, by id."""
    filename, id_field = options.read.filename, options.id_field or ID
    read = structs.replace(options.read, keep_spans=True)
    with opened_file(filename, Progress()) as stream:
        pieces = [readers.parse(chunk) for chunk in readers.chunks(stream, read)]
    for note in dict.fromkeys(note for piece in pieces for note in piece.notes):
        progress.noted(note)
    if not (parts := [block for piece in pieces for block in piece.blocks]):
        raise InvalidInput(f"{filename} has no rows.")
    fields = blocks.merge_fields([block.fields for block in parts])
    id_field, column, stamp = (field_named(name, fields) for name in (id_field, column, STAMP))
    for name in (id_field, column):
        if name not in fields:
            raise InvalidInput(f"{filename} has no column {name!r}. {choices(name, fields)}")
    origin = DatasourceFacts(typed_cells=() if "text" in fields[column].kinds else (column,))
    rows = Rows.of([StoredBlock(block.narrow, block.wide, origin, 0) for block in parts])
    ids = rows.values(id_field, None, as_typed=True)
    if any(block.cells for block in parts):
        ids = [_DEFUSED.sub("", id_) if isinstance(id_, str) else id_ for id_ in ids]
    return collected(zip(ids, rows.values(column, None), rows.values(stamp, None)), filename)


def collected(rows: Iterable[Sequence[Any]], place: str) -> Filled:
    """From each row's id, label and stamp. A row whose label is empty has not been labelled yet, and is passed over."""
    labels: dict[str, Label] = {}
    stamps: dict[str, str] = {}
    for number, (id_, given, stamp) in enumerate(rows, 1):
        if (label := given.strip() if isinstance(given, str) else given) is None or label == "":
            continue
        if not isinstance(label, str | int | float):
            raise InvalidInput(
                f"{place}, row {number}: {shown(label)} is no label. Give a text, a number or a boolean."
            )
        if not isinstance(id_, str | int | float) or id_ == "":
            raise InvalidInput(f"{place}, row {number}: the label {shown(label)} has no id beside it.")
        if labels.setdefault(str(id_), label) != label:
            raise InvalidInput(f"{place}, row {number}: {shown(id_)} already has another label. Keep one.")
        if stamp and stamps.setdefault(str(id_), as_text(stamp).strip()) != as_text(stamp).strip():
            raise InvalidInput(f"{place}, row {number}: {shown(id_)} is here from two sheets. Import each by itself.")
    return Filled(labels, stamps)
