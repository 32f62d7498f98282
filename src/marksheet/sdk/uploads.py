"""A DataFrame, a list of dicts or a file, staged in a store."""

import io
import json
import logging
import os
from collections.abc import Iterable, Mapping
from datetime import date, time
from typing import TYPE_CHECKING, Any, TypedDict

import numpy as np
import pandas as pd
from msgspec import structs

from marksheet.client import scoring
from marksheet.datasets.readers.frames import to_stream
from marksheet.model.datasets import CellType, Format, ImportOptions, Mark, ReadOptions, Upload
from marksheet.model.errors import InvalidInput, shown
from marksheet.model.remedies import worded
from marksheet.sdk.arguments import FilePath

if TYPE_CHECKING:
    from marksheet.service import Service

Objects = Iterable[dict[str, Any]]
Data = pd.DataFrame | FilePath | Objects


class FileOptions(TypedDict, total=False):
    """How to read a file, as the command's options of the same names say. `types` is `--type`."""

    format: Format | None
    encoding: str | None
    delimiter: str | None
    sheet: str | None
    header_row: int | None
    types: Mapping[str, CellType] | None
    decimal: Mark | None
    rows_at: str | None
    keep_spans: bool


class _Notes(scoring.Progress):
    def noted(self, note: str) -> None:
        logging.getLogger("marksheet").warning(worded(note, "python"))


def _json_form(value: Any) -> Any:
    if value is pd.NA or value is pd.NaT:
        return None
    if isinstance(value, np.generic | np.ndarray):
        return value.tolist()
    if isinstance(value, date | time):
        return value.isoformat()
    if isinstance(value, Mapping):
        return dict(value)
    raise TypeError(f"{shown(value)} has no JSON form. Convert it to text, a list or a dict")


_encoder = json.JSONEncoder(default=_json_form)


def _encoded(place: str, value: Any) -> str:
    try:
        return _encoder.encode(value)
    except (TypeError, ValueError, RecursionError) as error:
        raise InvalidInput(f"{place}: {error}.") from None


def plain_value(name: str, value: Any) -> Any:
    """An argument as JSON would give it back, with None for NaN."""
    return json.loads(_encoded(name, value), parse_constant=lambda _: None)


def filename(path: FilePath) -> str:
    return os.path.expanduser(path)


def upload(service: "Service", data: Data, file: FileOptions, **options: Any) -> Upload:
    """`options` are those of `ImportOptions`."""
    notes = _Notes()
    given: dict[str, Any] = {name: value for name, value in file.items() if value is not None}
    if isinstance(data, str | os.PathLike):
        return scoring.upload(service, ImportOptions(ReadOptions(filename(data), **given), **options), notes)
    keep_spans = given.pop("keep_spans", False)
    if given:
        raise InvalidInput(f"{next(iter(given))} says how to read a file, and data is not a file's path. Leave it out.")
    if isinstance(data, pd.DataFrame):
        stream, read = to_stream(data)
    else:
        # A DataFrame would not do here: it turns a key that a row lacks into a null.
        lines = (_encoded(f"data, row {number}", row) for number, row in enumerate(data, 1))
        stream, read = io.BytesIO("\n".join(lines).encode()), ReadOptions("data", "jsonl")
    read = structs.replace(read, keep_spans=keep_spans)
    return scoring.upload_stream(service, stream, ImportOptions(read, **options), notes)
