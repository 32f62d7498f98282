"""Datapoints as DataFrames. A column's type comes from the whole dataset version, so every batch has the same."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from marksheet.datasets.blocks import arrow_type
from marksheet.datasets.rows import Rows
from marksheet.model.datasets import UID, Field

_TEXT = pd.StringDtype("pyarrow", np.nan)


def objects(values: Sequence[Any]) -> "pd.Series[Any]":
    return pd.Series(np.fromiter(values, object, len(values)), dtype=object, copy=False)


def column(rows: Rows, name: str, field: Field) -> "pd.Series[Any]":
    if (type_ := arrow_type(field)) is None:
        return objects([value for part in rows.parts for value in part.values(name, None, False)])
    chunks = []
    for part in rows.parts:
        array = part.array(name)
        chunks.append(
            array if array is not None and array.type == type_ else pa.array(part.values(name, None, False), type_)
        )
    nullable = {pa.int64(): pd.Int64Dtype(), pa.bool_(): pd.BooleanDtype()} if "gap" in field.kinds else {}
    dtypes = {pa.large_string(): _TEXT, **nullable}
    series: pd.Series[Any] = pa.chunked_array(chunks, type_).to_pandas(types_mapper=dtypes.get)
    return series


def to_frame(rows: Rows, fields: Mapping[str, Field]) -> pd.DataFrame:
    """The given fields, numbered from 0. The ids of a frame that was stored again are its index, not a column too."""
    columns = {name: column(rows, name, field) for name, field in fields.items() if name != UID}
    return pd.DataFrame(columns, pd.RangeIndex(len(rows)))


def id_index(ids: pa.Array | pa.ChunkedArray) -> pd.Index:
    index: pd.Index = pd.Index(ids.to_pandas(), name=UID)
    return index


def multi_index(ids: pd.Index) -> pd.MultiIndex:
    return pd.MultiIndex([ids], [np.arange(len(ids))], names=[UID], verify_integrity=False)  # type: ignore[list-item]
