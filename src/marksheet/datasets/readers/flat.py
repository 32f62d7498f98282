"""JSONL whose rows all have the same flat fields goes straight to columns, with no Python object for a value.

Arrow's reader forgets the order of keys, and cannot tell an absent field from null, nor 1 from 1.0. Those are checked
here on the bytes. A chunk with any doubt is left to the general decoder, which also words every error.
"""

import msgspec
import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from pyarrow import json

from marksheet.datasets import arrays, blocks
from marksheet.datasets.arrays import Indexes
from marksheet.datasets.readers.chunk import block_ranges
from marksheet.datasets.readers.json_values import quotes
from marksheet.model import limits

_TEXT = pa.large_string()
_TYPES = {str: _TEXT, type(None): _TEXT, int: pa.int64(), float: pa.float64(), bool: pa.bool_()}
_BEFORE_THE_POINT = np.frombuffer(b" -0123456789", np.uint8)
_LONGEST_NUMBER = 24

Codes = NDArray[np.uint8]


def read(data: bytes, lines: int) -> list[blocks.Block] | None:
    first = msgspec.json.decode(memoryview(data)[: data.find(b"\n") + 1 or len(data)], type=dict)
    if not 0 < len(first) <= limits.FIELDS or not set(map(type, first.values())) <= _TYPES.keys():
        return None
    codes = np.frombuffer(data, np.uint8)
    if (starts := _value_starts(codes, np.flatnonzero(quotes(data)), list(map(str.encode, first)), lines)) is None:
        return None
    if (table := _table(data, pa.schema([(name, _TYPES[type(value)]) for name, value in first.items()]))) is None:
        return None
    if len(table) != lines or not all(_keeps_numbers(codes, *each) for each in zip(starts.T, table.columns)):
        return None
    return [_block(table[part]) for part in block_ranges(lines)]


def _value_starts(codes: Codes, marks: Indexes, names: list[bytes], rows: int) -> Indexes | None:
    """Where each value of each row begins, if every row has these keys, in this order, and no others."""
    opening, closing = marks[:-1:2], marks[1::2]
    is_key = codes.take(closing + 1, mode="clip") == ord(":")
    if np.count_nonzero(is_key) != rows * len(names):
        return None
    opening, closing = (side[is_key].reshape(rows, len(names)) for side in (opening, closing))
    sizes = [len(name) for name in names]
    if (closing - opening - 1 != sizes).any():
        return None
    places = opening.repeat(sizes, 1) + np.concatenate([np.arange(1, size + 1) for size in sizes])
    return closing + 2 if (codes.take(places) == np.frombuffer(b"".join(names), np.uint8)).all() else None


def _table(data: bytes, schema: pa.Schema) -> pa.Table | None:
    try:
        table = json.read_json(
            pa.BufferReader(data),
            json.ReadOptions(use_threads=False, block_size=len(data) + 1),
            json.ParseOptions(schema, unexpected_field_behavior="error"),
        )
        table.validate(full=True)
    except pa.ArrowException:
        return None
    return table


def _keeps_numbers(codes: Codes, starts: Indexes, column: pa.ChunkedArray) -> bool:
    """Whether a column of floats has only finite ones, and each whole one was written with a point."""
    if column.type != pa.float64():
        return True
    numbers = arrays.to_numpy(column)
    if np.count_nonzero(np.isfinite(numbers)) != len(column) - column.null_count:
        return False
    spelled = codes.take(starts[numbers == np.trunc(numbers), None] + np.arange(_LONGEST_NUMBER), mode="clip")
    after_digits = np.isin(spelled, _BEFORE_THE_POINT).argmin(1)
    return bool((spelled[np.arange(len(spelled)), after_digits] == ord(".")).all())


def _block(table: pa.Table) -> blocks.Block:
    columns = (blocks.plain_column(arrays.whole(column)) or blocks.column_of([None] * len(table)) for column in table)
    return blocks.from_columns(dict(zip(table.column_names, columns)), len(table))
