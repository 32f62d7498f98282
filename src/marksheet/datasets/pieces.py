"""The layout of a piece: a table that holds all that one step gave for some rows.

Its first columns are the plain series. `metadata`, as JSON text, and the columns of other series, such as `score:KEY`,
follow where there are any. A series is read as a table of the plain columns.

A task's piece has no scores, but the fields that it wrote. Its outputs stay only until a dataset version has them.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from marksheet.datasets import arrays
from marksheet.model import limits
from marksheet.model.runs import Result

SCHEMA = pa.schema(
    [
        ("position", pa.int64()),
        ("id", pa.large_string()),
        ("score", pa.float64()),
        ("label", pa.large_string()),
        ("rationale", pa.large_string()),
        ("error", pa.large_string()),
    ]
)
WITH_METADATA = (*SCHEMA.names, "metadata")
# A task's fields: JSON text, and seconds.
OUTPUT, LATENCY = "output", "latency"
# A generation's too: its other fields as a JSON object, and the dollars of its reply, even one that was of no use.
BESIDE, COST = "beside", "cost"
FIELDS = {OUTPUT: pa.large_string(), LATENCY: pa.float64(), BESIDE: pa.large_string(), COST: pa.float64()}
# What each series has of its own. A direction is there where a result says that higher is not better.
PARTS = ("score", "label", "rationale", "metadata", "direction")
# Where a series has none of these for a row, the row's own stands in.
_SHARED = ("rationale", "metadata")
_decode = msgspec.json.Decoder(dict[str, Any]).decode


def column(part: str, key: str | None) -> str:
    return part if key is None or part not in PARTS else f"{part}:{key}"


def parse(name: str) -> tuple[str, str | None]:
    """The part and the key of a column."""
    part, colon, key = name.partition(":")
    return (part, key) if colon and part in PARTS else (name, None)


def type_of(part: str) -> pa.DataType:
    if part in FIELDS:
        return FIELDS[part]
    return pa.large_string() if part in ("metadata", "direction") else SCHEMA.field(part).type


def of(columns: Mapping[str, pa.Array]) -> pa.Table:
    schema = pa.schema([(name, type_of(parse(name)[0])) for name in columns])
    return pa.Table.from_arrays(list(columns.values()), schema=schema)


def is_metadata(text: str) -> bool:
    """Whether it is a JSON object that every reader can take."""
    try:
        if text.count("[") + text.count("{") > limits.NESTING:
            return _depth(_decode(text)) <= limits.NESTING
        _decode(text)
    except (ValueError, RecursionError):
        return False
    return True


def _depth(value: Any) -> int:
    inner = value.values() if isinstance(value, dict) else value if isinstance(value, list) else ()
    return 1 + max(map(_depth, inner), default=-1)


def measure(table: pa.Table, key: str | None = None) -> NDArray[np.float64]:
    """The numbers that a mean is over, with NaN for none: a task's latencies, or the scores of a series."""
    part = LATENCY if key is None and LATENCY in table.column_names else "score"
    return arrays.to_numpy(series(table, key, [part])[part])


def keys(table: pa.Table) -> list[str]:
    return list(dict.fromkeys(key for _, key in map(parse, table.column_names) if key is not None))


def has_metadata(table: pa.Table) -> bool:
    return any(parse(name)[0] == "metadata" and table[name].null_count < len(table) for name in table.column_names)


def series(table: pa.Table, key: str | None, parts: Sequence[str] = SCHEMA.names) -> pa.Table:
    """One series of a piece."""
    have, columns = set(table.column_names), []
    for part in parts:
        found = [table[name] for name in _sources(part, key) if name in have]
        if len(found) > 1 and found[0].null_count:
            found[0] = found[0].fill_null(found[1])
        columns.append(found[0] if found else pa.nulls(len(table), type_of(part)))
    return pa.Table.from_arrays(columns, list(parts))


def _sources(part: str, key: str | None) -> list[str]:
    return [column(part, key), part] if key is not None and part in _SHARED else [column(part, key)]


def records(table: pa.Table, key: str | None = None) -> list[Result]:
    """The rows of a table that is the series of `key`."""
    columns = [each.to_pylist() for each in series(table, None, (*WITH_METADATA[1:], LATENCY)).columns]
    return [
        Result(id_, score, label, rationale, error, _decode(metadata) if metadata else None, key, latency)
        for id_, score, label, rationale, error, metadata, latency in zip(*columns)
    ]


def all_records(table: pa.Table) -> list[Result]:
    """Each row's result in each series of a piece, row by row."""
    found: list[str | None] = [*keys(table)]
    if not found or np.any(arrays.valid(table["score"]) | arrays.valid(table["label"])):
        found.insert(0, None)
    return [each for row in zip(*(records(series(table, key, WITH_METADATA), key) for key in found)) for each in row]


def joined(tables: Sequence[pa.Table]) -> pa.Table:
    """One piece of several, which need not have the same series."""
    return pa.concat_tables(tables, promote_options="default")


def dump(table: pa.Table, codec: arrays.Codec = "zstd") -> bytes:
    """Without the columns that are empty throughout, which most are.

    A series keeps its scores and a task its latencies, so that they are known for what they are.
    """
    kept = [
        name
        for name in table.column_names
        if table[name].null_count < len(table) or name.startswith("score:") or name == LATENCY
    ]
    return arrays.dump(table.select(kept), codec)


def load(data: bytes) -> pa.Table:
    """A whole piece, with the plain columns that `dump` left out."""
    stored = arrays.load(data)
    table = series(stored, None)
    for name in stored.column_names:
        if name not in SCHEMA.names:
            table = table.append_column(name, stored[name])
    return table


def load_series(data: bytes, key: str | None, parts: Sequence[str] = SCHEMA.names) -> pa.Table:
    """Only the columns that it takes are decompressed."""
    return series(
        arrays.load(data, {"position", *(name for part in parts for name in _sources(part, key))}), key, parts
    )
