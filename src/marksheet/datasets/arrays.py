"""Arrow arrays built straight from buffers, and their wire format.

`pyarrow.array` and `Array.to_numpy` import pandas, which would double the time of a small run.
"""

import sys
from collections.abc import Collection, Sequence
from typing import Any, Literal

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

Indexes = NDArray[np.int64]

# Numbers and short texts take a third of the space in zstd. Long text takes only a sixth more in LZ4, which writes and
# reads it in two thirds of the time.
Codec = Literal["zstd", "lz4"] | None


def _bitmap(flags: NDArray[np.bool_] | None) -> pa.Buffer | None:
    return None if flags is None else pa.py_buffer(np.packbits(flags, bitorder="little"))


def _present(values: Sequence[Any]) -> NDArray[np.bool_]:
    return np.array([value is not None for value in values], np.bool_)


def utf8(encoded: Sequence[bytes], valid: NDArray[np.bool_] | None = None) -> pa.Array:
    offsets = np.zeros(len(encoded) + 1, np.int64)
    np.cumsum(np.fromiter(map(len, encoded), np.int64, len(encoded)), out=offsets[1:])
    buffers = [_bitmap(valid), pa.py_buffer(offsets), pa.py_buffer(b"".join(encoded))]
    return pa.Array.from_buffers(pa.large_string(), len(encoded), buffers)


def texts(values: Sequence[Any]) -> pa.Array:
    """Strings and Nones. Half a surrogate pair raises UnicodeEncodeError."""
    if "pandas" in sys.modules:
        return pa.array(values, pa.large_string())
    try:
        return utf8(list(map(str.encode, values)))
    except TypeError:
        return utf8([b"" if value is None else value.encode() for value in values], _present(values))


def coded(names: Sequence[str], codes: Indexes) -> pa.Array:
    """A few different strings by their numbers, with -1 for null."""
    encoded = [*map(str.encode, names), b""]
    sizes, offsets = np.array(list(map(len, encoded))), np.zeros(len(codes) + 1, np.int64)
    np.cumsum(sizes[codes], out=offsets[1:])
    padded = np.array(encoded).view(np.uint8).reshape(len(encoded), -1)
    data = padded.take(codes, 0)[(np.arange(padded.shape[1]) < sizes[:, None]).take(codes, 0)]
    buffers = [_bitmap(codes >= 0), pa.py_buffer(offsets), pa.py_buffer(data)]
    return pa.Array.from_buffers(pa.large_string(), len(codes), buffers)


def is_text(type_: pa.DataType) -> bool:
    return bool(pa.types.is_string(type_) or pa.types.is_large_string(type_) or pa.types.is_string_view(type_))


def lengths(array: pa.Array) -> Indexes:
    """The bytes in each string of a large_string array."""
    offsets: Indexes = np.frombuffer(array.buffers()[1], np.int64, len(array) + 1, 8 * array.offset)
    return offsets[1:] - offsets[:-1]


def longest(column: pa.Array | pa.ChunkedArray) -> int:
    """The bytes in a column's longest string."""
    return 0 if column.null_count == len(column) else int(lengths(whole(column)).max())


def from_numpy(values: NDArray[Any], valid: NDArray[np.bool_] | None = None) -> pa.Array:
    data = _bitmap(values) if values.dtype == np.bool_ else pa.py_buffer(np.ascontiguousarray(values))
    return pa.Array.from_buffers(pa.from_numpy_dtype(values.dtype), len(values), [_bitmap(valid), data])


def scalars(values: Sequence[Any], dtype: type, gaps: bool) -> pa.Array:
    if not gaps:
        return from_numpy(np.array(values, dtype))
    return from_numpy(np.array([0 if value is None else value for value in values], dtype), _present(values))


def whole(column: pa.Array | pa.ChunkedArray) -> pa.Array:
    """A column as one contiguous array."""
    if isinstance(column, pa.Array):
        return column
    if column.num_chunks == 1:
        return column.chunk(0)
    return pa.concat_arrays(column.chunks) if column.num_chunks else pa.nulls(0, column.type)


def valid(column: pa.Array | pa.ChunkedArray) -> NDArray[np.bool_]:
    """Which entries are not null."""
    if column.null_count in (0, len(column)):
        return np.full(len(column), column.null_count == 0)
    array = whole(column)
    bits = np.unpackbits(np.frombuffer(array.buffers()[0], np.uint8), bitorder="little")
    return bits[array.offset : array.offset + len(array)].view(np.bool_)


def _numbers(array: pa.Array) -> NDArray[Any]:
    dtype = np.float64 if array.type == pa.float64() else np.int64
    return np.frombuffer(array.buffers()[1], dtype, len(array), array.offset * 8) if len(array) else np.empty(0, dtype)


def to_numpy(column: pa.Array | pa.ChunkedArray) -> NDArray[Any]:
    """An int64 column without nulls, or a float64 column with NaN for null."""
    array = whole(column)
    return np.where(valid(array), _numbers(array), np.nan) if array.null_count else _numbers(array)


def without_nulls(array: pa.Array) -> NDArray[Any]:
    return _numbers(array)[valid(array)] if array.null_count else _numbers(array)


def take(table: pa.Table, indexes: Indexes) -> pa.Table:
    """Some rows of a table, without a copy where they are adjacent."""
    if not len(indexes):
        return table.slice(0, 0)
    if (np.diff(indexes) == 1).all():
        return table.slice(int(indexes[0]), len(indexes))
    return table.take(from_numpy(indexes))


def dump(table: pa.Table, codec: Codec = "zstd") -> bytes:
    sink = pa.BufferOutputStream()
    options = pa.ipc.IpcWriteOptions(compression=codec, use_threads=False)
    with pa.ipc.new_stream(sink, table.schema, options=options) as writer:
        writer.write_table(table)
    data: bytes = sink.getvalue().to_pybytes()
    return data


def load(data: bytes | memoryview, columns: Collection[str] | None = None) -> pa.Table:
    """Only the columns named are decompressed. At least one of them must be there."""
    buffer, numbers = pa.py_buffer(data), None
    if columns is not None:
        numbers = [n for n, name in enumerate(pa.ipc.read_schema(buffer).names) if name in columns]
    options = pa.ipc.IpcReadOptions(use_threads=False, included_fields=numbers)
    return pa.ipc.open_stream(buffer, options=options).read_all()


def load_rows(data: bytes, key: str, wanted: Indexes) -> pa.Table:
    """The rows whose `key` is wanted. The other columns are decompressed only in the batches that hold some."""
    messages = pa.ipc.MessageReader.open_stream(pa.py_buffer(data))
    schema, found = pa.ipc.read_schema(messages.read_next_message()), []
    for keys, message in zip(load(data, [key])[key].chunks, messages):
        if len(indexes := np.flatnonzero(np.isin(to_numpy(keys), wanted))):
            found.append(take(pa.Table.from_batches([pa.ipc.read_record_batch(message, schema)]), indexes))
    return pa.concat_tables(found) if found else pa.Table.from_batches([], schema)
