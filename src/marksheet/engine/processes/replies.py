"""A child runs the user's code, so the results that it sends are checked before anything relies on them."""

import struct

import numpy as np
import pyarrow as pa

from marksheet.datasets import arrays, pieces
from marksheet.datasets.arrays import Indexes
from marksheet.model import limits
from marksheet.model.series import count_given, is_key

_LONGEST = {
    "label": limits.LABEL_LENGTH,
    "rationale": limits.RATIONALE_LENGTH,
    pieces.OUTPUT: limits.OUTPUT_LENGTH,
    "error": limits.ERROR_LENGTH,
    "metadata": limits.METADATA_LENGTH,
}
_CLIPPING_NOTE = 64
_MOST_COLUMNS = 2 * len(pieces.PARTS) * (limits.SERIES + 2)
# Field numbers in Arrow's Message.fbs.
_HEADER, _LENGTH, _COMPRESSION = 2, 0, 3


def validated(data: bytes, asked: Indexes, ids: pa.Array | None) -> pa.Table | None:
    """The results, if they are sound and are of rows that were `asked` for, whose `ids` may be given too."""
    try:
        if not _is_bounded(data, len(asked)):
            return None
        table = pieces.load(data)
        table.validate(full=True)
    except (pa.ArrowException, OSError, ValueError, StopIteration, struct.error):
        return None
    if not len(table) or table["position"].null_count or table["id"].null_count:
        return None
    positions = arrays.to_numpy(table["position"])
    sound = (
        (np.diff(positions) > 0).all()
        and (np.array_equal(positions, asked) or np.isin(positions, asked).all())
        and count_given(pieces.keys(table)) <= limits.SERIES
        and all(_is_sound(pieces.parse(name)[0], table[name]) for name in table.column_names)
        and (ids is None or _has_ids(table, ids, np.flatnonzero(np.isin(asked, positions))))
    )
    return table if sound else None


def _is_sound(part: str, column: pa.ChunkedArray) -> bool:
    if column.type == pa.float64():
        return bool(np.isfinite(arrays.to_numpy(column)).sum() == len(column) - column.null_count)
    if part in _LONGEST and arrays.longest(column) > 4 * _LONGEST[part] + _CLIPPING_NOTE:
        return False
    if part == "metadata":
        return all(text is None or pieces.is_metadata(text) for text in column.to_pylist())
    return part != "direction" or set(column.to_pylist()) <= {None, "MINIMIZE", "NONE"}


def _is_known(field: pa.Field) -> bool:
    part, key = pieces.parse(field.name)
    is_named = part in (*pieces.SCHEMA.names, *pieces.PARTS, *pieces.FIELDS) and (
        key is None or is_key(key, derived=True)
    )
    return is_named and bool(field == pa.field(field.name, pieces.type_of(part)))


def _has_ids(table: pa.Table, ids: pa.Array, rows: Indexes) -> bool:
    return bool(arrays.take(pa.Table.from_arrays([ids], ["id"]), rows)["id"].equals(table["id"]))


def _is_bounded(data: bytes, rows: int) -> bool:
    """Whether loading takes no more memory than the bytes do: flat columns, few enough rows, and no compression."""
    stream = pa.ipc.MessageReader.open_stream(pa.py_buffer(data))
    schema = pa.ipc.read_schema(stream.read_next_message())
    if not len(schema) == len(set(schema.names)) <= _MOST_COLUMNS or not all(map(_is_known, schema)):
        return False
    for message in stream:
        # Older versions declare compression elsewhere.
        if message.type != "record batch" or message.metadata_version != pa.ipc.MetadataVersion.V5:
            return False
        # PyArrow does not show a batch's header without decompressing its body.
        head = message.metadata.to_pybytes()
        batch = _follow(head, _field(head, _follow(head, 0), _HEADER))
        length = struct.unpack_from("<q", head, at)[0] if (at := _field(head, batch, _LENGTH)) else 0
        if _field(head, batch, _COMPRESSION) or not 0 < length <= rows:
            return False
        rows -= length
    return True


def _follow(buffer: bytes, at: int) -> int:
    return at + int(struct.unpack_from("<I", buffer, at)[0])


def _field(buffer: bytes, table: int, number: int) -> int:
    """Where a field of a FlatBuffers table is, or 0 if it is absent."""
    index, slot = table - struct.unpack_from("<i", buffer, table)[0], 4 + 2 * number
    present = slot < struct.unpack_from("<H", buffer, index)[0]
    offset: int = struct.unpack_from("<H", buffer, index + slot)[0] if present else 0
    return offset and table + offset
