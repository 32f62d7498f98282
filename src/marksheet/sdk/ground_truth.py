"""A criteria's true labels, to and from a DataFrame."""

from collections.abc import Mapping

import pandas as pd

from marksheet.model.benchmarks import ABSTAIN, ABSTAIN_LABEL, Criteria
from marksheet.model.datasets import UID
from marksheet.model.errors import InvalidInput, choices, shown
from marksheet.sdk.arguments import conformed

Labels = dict[str, str | float | bool]


def _integers(criteria: Criteria) -> dict[str, int]:
    return {**criteria.label_map, ABSTAIN_LABEL: ABSTAIN}


def from_frame(data: pd.DataFrame, criteria: Criteria, user_format: bool) -> Labels:
    """Label names by datapoint id. A row whose label is missing is passed over."""
    if list(data.columns).count("label") != 1:
        raise InvalidInput(f"data needs one column named 'label'. It has {shown(list(data.columns), 200)}.")
    level = UID if UID in data.index.names else 0
    ids = data[UID] if UID in data.columns else data.index.get_level_values(level)
    integers = _integers(criteria)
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
    column = pd.Series(list(labels.values()), pd.Index(list(labels), dtype="str", name=UID), dtype="str", name="label")
    return (column if user_format else column.map(_integers(criteria)).astype("int64")).to_frame()
