"""True labels, to and from a DataFrame."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import pandas as pd

from marksheet.client import labels as sheets
from marksheet.client.scoring import Progress
from marksheet.model.benchmarks import Criteria
from marksheet.model.datasets import UID, ImportOptions, ReadOptions
from marksheet.model.errors import InvalidInput, choices, shown
from marksheet.sdk.arguments import FilePath, conformed
from marksheet.sdk.uploads import filename, plain_value

if TYPE_CHECKING:
    from marksheet.service import Service

Labels = dict[str, str | float | bool]
Given = pd.DataFrame | pd.Series | Mapping[Any, Any] | FilePath


def from_frame(data: pd.DataFrame, criteria: Criteria, user_format: bool) -> Labels:
    """Label names by datapoint id. A row whose label is missing is passed over."""
    if list(data.columns).count("label") != 1:
        raise InvalidInput(f"data needs one column named 'label'. It has {shown(list(data.columns), 200)}.")
    level = UID if UID in data.index.names else 0
    ids = data[UID] if UID in data.columns else data.index.get_level_values(level)
    integers = criteria.true_labels
    names: Mapping[object, str] = {name if user_format else number: name for name, number in integers.items()}
    labels: Labels = {}
    for id_, label, missing in zip(ids.tolist(), data["label"].tolist(), data["label"].isna()):
        conformed(f"Each id of data, in its index or its column {UID},", id_, str)
        if missing:
            continue
        if not isinstance(label, str | int | float) or label not in names:
            raise InvalidInput(
                f"data gives {shown(id_)} the label {shown(label)}, and with user_format={user_format} labels are "
                f"{'names' if user_format else 'integers'}. {choices(str(label), map(str, names))}"
            )
        if labels.setdefault(id_, names[label]) != names[label]:
            raise InvalidInput(f"data gives {shown(id_)} two different labels.")
    return labels


def to_frame(labels: Labels, criteria: Criteria, user_format: bool) -> pd.DataFrame:
    column = series(labels).astype("str")
    return (column if user_format else column.map(criteria.true_labels).astype("int64")).to_frame()


def by_id(given: Given) -> sheets.Filled:
    """The labels of a dict or a Series by id, or of a table's column `label`. Empty ones are passed over."""
    if isinstance(given, pd.DataFrame):
        if list(given.columns).count(sheets.LABEL) != 1:
            raise InvalidInput(f"labels needs one column named 'label'. It has {shown(list(given.columns), 200)}.")
        named = [name for name in (UID, sheets.ID) if name in given.columns and given.index.name != UID]
        table = given.set_index(named[0]) if named else given
        stamps = table[sheets.STAMP] if sheets.STAMP in table.columns else [None] * len(table)
        return sheets.collected(plain_value("labels", list(zip(table.index, table[sheets.LABEL], stamps))), "labels")
    if isinstance(given, pd.Series | Mapping):
        return sheets.collected(plain_value("labels", [(*pair, None) for pair in given.items()]), "labels")
    return sheets.read_labels(ImportOptions(ReadOptions(filename(given))), sheets.LABEL, Progress())


def store(
    service: "Service", dataset_id: int, run_id: int | None, name: str, given: Given | None, field: str | None
) -> int:
    if given is not None and field is None:
        filled = by_id(given)
        return service.labels.add(dataset_id, name, filled.labels, run=run_id, stamps=filled.stamps)
    if given is None and field is not None:
        return service.labels.from_field(dataset_id, name, field, run=run_id)
    raise InvalidInput("Give either labels, or the field that holds them.")


def series(labels: Labels) -> "pd.Series[Any]":
    return pd.Series(list(labels.values()), pd.Index(list(labels), dtype="str", name=UID), name=sheets.LABEL)
