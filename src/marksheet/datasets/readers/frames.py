"""A DataFrame as a stream that the Arrow reader takes, here or on a server."""

import io
import json
import math
from collections.abc import Mapping
from datetime import date, time, timedelta
from decimal import Decimal
from typing import TYPE_CHECKING, Any, BinaryIO
from uuid import UUID

import numpy as np
import pyarrow as pa

from marksheet.datasets import arrays, blocks
from marksheet.datasets.readers import arrow
from marksheet.datasets.readers.arrow_values import duration
from marksheet.datasets.readers.chunk import refusal
from marksheet.datasets.readers.json_values import TOO_DEEP, BadValue, not_finite
from marksheet.model import limits
from marksheet.model.datasets import ReadOptions
from marksheet.model.errors import shown

if TYPE_CHECKING:
    import pandas

_OPTIONS = ReadOptions("DataFrame", "arrow")

# Unlike msgspec, this escapes half a surrogate pair, so the reader can mend it and say so.
_encode = json.JSONEncoder(check_circular=False).encode


def _plain(value: Any, depth: int) -> Any:
    if value is None or isinstance(value, str | int):
        return value
    if isinstance(value, float | np.floating):
        if math.isinf(value):
            raise BadValue(not_finite(value))
        return None if math.isnan(value) else float(value)
    if depth > limits.NESTING:
        raise BadValue(TOO_DEEP)
    if isinstance(value, Mapping):
        for key in value:
            if not isinstance(key, str):
                raise BadValue(f"the key {shown(key)} is not text. Convert it with str().")
        return {key: _plain(item, depth + 1) for key, item in value.items()}
    if isinstance(value, np.ndarray) and not value.ndim:
        return _plain(value[()], depth + 1)
    if isinstance(value, list | tuple | np.ndarray):
        return [_plain(item, depth + 1) for item in value]
    return _scalar(value)


def _scalar(value: Any) -> Any:
    import pandas

    if pandas.isna(value) is True:
        return None
    if isinstance(value, timedelta | np.timedelta64):
        return duration(pandas.Timedelta(value).value, 9)
    if isinstance(value, np.datetime64):
        return str(value)
    if isinstance(value, np.integer | np.bool_):
        return value.item()
    if isinstance(value, date | time):
        return value.isoformat()
    if isinstance(value, Decimal | UUID | pandas.Period):
        return str(value)
    raise BadValue(f"{shown(value)} ({type(value).__name__}) has no JSON form. Convert it to text, a list or a dict.")


def _json_texts(name: str, values: list[Any]) -> pa.Array:
    texts: list[str] = []
    try:
        for value in values:
            texts.append(_encode(_plain(value, 1)))
    except (BadValue, ValueError) as bad:
        raise refusal(_OPTIONS, len(texts), f"in column {shown(name)}, {bad}") from None
    return arrays.texts(texts)


def _column(name: str, series: "pandas.Series[Any]") -> tuple[pa.Field, pa.Array | pa.ChunkedArray]:
    import pandas

    dtype = series.dtype
    # Arrow would guess one type for other objects, turning 1 into 1.0 and absent keys into nulls.
    uniform = isinstance(dtype, pandas.StringDtype | pandas.ArrowDtype) or dtype.kind in "biufmM"
    if uniform or (dtype == np.object_ and pandas.api.types.infer_dtype(series) == "string"):
        try:
            array = pa.array(series, from_pandas=True)
            return pa.field(name, array.type), array
        except (UnicodeEncodeError, TypeError, pa.ArrowException):
            pass
    return pa.field(name, pa.large_string(), metadata=arrow.JSON_TEXT), _json_texts(name, series.tolist())


def to_stream(frame: "pandas.DataFrame") -> tuple[BinaryIO, ReadOptions]:
    """A frame's columns, after the named levels of its index that are not columns already."""
    columns = [(str(name), series) for name, series in frame.items()]
    for number, level in reversed(list(enumerate(frame.index.names))):
        if level is not None:
            series = frame.index.get_level_values(number).to_series()
            if not any(name == str(level) and other.tolist() == series.tolist() for name, other in columns):
                columns.insert(0, (str(level), series))
    blocks.check_width(len(columns))
    arrow.check_names((name for name, _ in columns), _OPTIONS.filename)
    converted = [_column(name, series) for name, series in columns]
    table = pa.Table.from_arrays([array for _, array in converted], schema=pa.schema([field for field, _ in converted]))
    stream = io.BytesIO()
    with pa.ipc.new_stream(stream, table.schema) as writer:
        writer.write_table(table, max_chunksize=1_024)
    stream.seek(0)
    return stream, _OPTIONS
