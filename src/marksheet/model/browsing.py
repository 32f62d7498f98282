"""Looking through the rows of a run or a dataset."""

import hashlib
from typing import Any, Literal

from msgspec import Struct

from marksheet.model import limits
from marksheet.model.queries import RowQuery as RowQuery
from marksheet.model.runs import Result

ExportFormat = Literal["csv", "jsonl", "parquet", "xlsx"]


def short_name(name: str) -> str:
    """A group's name, or what stands for one that an address or a field of one line cannot hold."""
    if len(name) <= limits.NAME_LENGTH and name.isprintable() and name == name.strip():
        return name
    return f"{' '.join(name.split())[:60]}… #{hashlib.sha256(name.encode(errors='replace')).hexdigest()[:16]}"


class DatapointQuery(Struct, frozen=True, forbid_unknown_fields=True):
    """Conditions that a row of a version, by default the current one, must all meet.

    `text` is looked for, ignoring case, in the id and in the values of the datapoint. `where` is a rule's text.
    """

    version: int | None = None
    split: str | None = None
    slice: str | None = None
    text: str | None = None
    where: str | None = None


class Row(Struct, frozen=True):
    """A datapoint with its results so far, by the name of the series."""

    position: int
    id: str
    split: str
    datapoint: dict[str, Any]
    results: dict[str, Result]


class RowPage(Struct, frozen=True):
    total: int
    rows: list[Row]
