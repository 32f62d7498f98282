"""Blocks: a few MB of datapoints as compressed Arrow, from which every value reads back as given.

A block has a narrow part and a wide part, so that ids, splits and tags can be read without the long texts. A column
of one scalar type is stored as that type, and any other as JSON text. Null is null in both. The first column of the
narrow part holds the shape of each row that lacks a field or orders its fields differently: the numbers of the
fields that it has, in its own order.
"""

import hashlib
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any, Literal, NamedTuple

import msgspec
import numpy as np
import pyarrow as pa

from marksheet.datasets import arrays
from marksheet.model import limits
from marksheet.model.datasets import Field, Kind
from marksheet.model.errors import InvalidInput

# "cells" are text from a CSV, which may turn out to be numbers or booleans once the whole file has been seen.
# "mixed" are typed cells among which an edit has put text or nested values, each after its mark.
Encoding = Literal["plain", "json", "cells", "mixed"]
TEXT_MARK, JSON_MARK = "\x01", "\x02"

_NARROW_BYTES = 64
_MANY_FIELDS = 12
_KINDS: dict[type, Kind] = {
    str: "text",
    int: "int",
    float: "float",
    bool: "bool",
    dict: "nested",
    list: "nested",
    msgspec.Raw: "nested",
    type(None): "gap",
}
_DTYPES: dict[Kind, type] = {"int": np.int64, "float": np.float64, "bool": np.bool_}
_encode = msgspec.json.Encoder().encode


class Column(NamedTuple):
    """One field of a block. The array is large_string, int64, float64 (finite) or bool.

    For "cells", `kinds` is what the filled cells would be if they were typed, with "gap" for an empty one.
    """

    array: pa.Array
    encoding: Encoding
    kinds: frozenset[Kind]


class Block(msgspec.Struct, frozen=True):
    digest: str
    rows: int
    narrow: bytes
    wide: bytes
    fields: dict[str, Field]
    cells: tuple[str, ...]
    # What `readers.columns` needs to know of the cells.
    forms: dict[str, frozenset[str]] = {}
    semicolons: bool = False


def integer_kind(lowest: int, highest: int) -> Kind:
    if lowest >= -(2**53) and highest <= 2**53:
        return "int"
    return "long" if lowest >= -(2**63) and highest < 2**63 else "huge"


def column_of(values: Sequence[Any]) -> Column:
    """A column from JSON values: exactly dict, list, str, int, finite float, bool and None.

    A `Raw` is a dict or list that is already encoded.
    """
    if (types := set(map(type, values))) == {msgspec.Raw}:
        return Column(arrays.utf8(values), "json", frozenset({"nested"}))
    kinds = {_KINDS[type_] for type_ in types}
    filled, gaps = kinds - {"gap"}, "gap" in kinds
    if "int" in kinds:
        integers = values if len(kinds) == 1 else [value for value in values if type(value) is int]
        kinds = kinds - {"int"} | {integer_kind(min(integers), max(integers))}
    if filled <= {"text"}:
        return Column(arrays.texts(values), "plain", frozenset(kinds))
    if len(filled) == 1 and not kinds & {"huge", "nested"}:
        return Column(arrays.scalars(values, _DTYPES[filled.pop()], gaps), "plain", frozenset(kinds))
    present = np.array([value is not None for value in values]) if gaps else None
    return Column(arrays.utf8(list(map(_encode, values)), present), "json", frozenset(kinds))


def plain_column(array: pa.Array) -> Column | None:
    """A column that needs no Python objects, if this is one."""
    kind: Kind
    if array.null_count == len(array):
        return None
    if arrays.is_text(array.type):
        array, kind = array if array.type == pa.large_string() else array.cast(pa.large_string()), "text"
    elif pa.types.is_boolean(array.type):
        kind = "bool"
    elif pa.types.is_integer(array.type) and array.type != pa.uint64():
        array = array if array.type == pa.int64() else array.cast(pa.int64())
        present = arrays.without_nulls(array)
        kind = integer_kind(int(present.min()), int(present.max()))
    elif pa.types.is_floating(array.type):
        numbers = arrays.to_numpy(array if array.type == pa.float64() else array.cast(pa.float64()))
        gaps = np.isnan(numbers)
        if gaps.all() or np.isinf(numbers).any():
            return None
        array, kind = arrays.from_numpy(np.where(gaps, 0.0, numbers), ~gaps), "float"
    else:
        return None
    return Column(array, "plain", frozenset({kind, "gap"} if array.null_count else {kind}))


def arrow_type(field: Field) -> pa.DataType | None:
    """The one type that holds all of a field's values, if there is one."""
    filled = field.kinds - {"gap"}
    if filled <= {"text"}:
        return pa.large_string()
    if filled == {"bool"}:
        return pa.bool_()
    if filled <= {"int", "long"}:
        return pa.int64()
    return pa.float64() if filled <= {"int", "float"} else None


def check_width(fields: int) -> None:
    if fields > limits.FIELDS:
        raise InvalidInput(
            f"The rows have more than {limits.FIELDS:,} different top-level fields. Nest them under one field."
        )


def from_rows(rows: Sequence[Mapping[str, Any]], cells: Mapping[str, frozenset[Kind]] = {}) -> Block:
    """A block from JSON objects. The fields in `cells` hold a CSV's text, which reads as those kinds."""

    def column(name: str, values: Sequence[Any]) -> Column:
        return Column(arrays.texts(values), "cells", cells[name]) if name in cells else column_of(values)

    keys = list(map(tuple, rows))
    shapes = dict.fromkeys(keys)
    numbers = {name: number for number, name in enumerate(dict.fromkeys(name for shape in shapes for name in shape))}
    check_width(len(numbers))
    if len(shapes) == 1:
        # Many columns are read a row at a time, which keeps each row in the processor's cache.
        wide = len(numbers) > _MANY_FIELDS
        values = zip(*[row.values() for row in rows]) if wide else ([row[name] for row in rows] for name in numbers)
        return from_columns(dict(zip(numbers, map(column, numbers, values))), len(rows))
    usual = tuple(numbers)
    spelled = {shape: None if shape == usual else ",".join(str(numbers[name]) for name in shape) for shape in shapes}
    columns = {name: column(name, [row.get(name) for row in rows]) for name in numbers}
    return from_columns(columns, len(rows), arrays.texts([spelled[shape] for shape in keys]))


def from_columns(columns: Mapping[str, Column], rows: int, shapes: pa.Array | None = None) -> Block:
    """A block from columns of equal length. Without `shapes`, every row has every field."""
    check_width(len(columns))
    is_wide = {name: column.array.nbytes > _NARROW_BYTES * rows for name, column in columns.items()}
    shape = Column(pa.nulls(rows, pa.large_string()) if shapes is None else shapes, "plain", frozenset())
    named = list(enumerate(columns.items()))
    narrow = _pack(
        [("shape", shape), *((str(n), c) for n, (name, c) in named if not is_wide[name])], list(columns), "zstd"
    )
    wide = _pack([(str(n), c) for n, (name, c) in named if is_wide[name]], [], "lz4") if any(is_wide.values()) else b""
    digest = hashlib.sha256(narrow)
    digest.update(wide)
    fields = {name: Field(column.kinds, is_wide[name]) for name, column in columns.items()}
    cells = tuple(name for name, column in columns.items() if column.encoding == "cells")
    return Block(digest.hexdigest(), rows, narrow, wide, fields, cells)


def _pack(columns: list[tuple[str, Column]], names: list[str], codec: arrays.Codec) -> bytes:
    # Arrow columns are named by number, since a field's name may be any text.
    fields = [pa.field(key, column.array.type, metadata={"encoding": column.encoding}) for key, column in columns]
    schema = pa.schema(fields, metadata={"names": _encode(names)})
    return arrays.dump(pa.Table.from_arrays([column.array for _, column in columns], schema=schema), codec)


def unpack(
    narrow: bytes | memoryview, wide: bytes | memoryview | None, only: Collection[str] | None = None
) -> tuple[list[str], pa.Table]:
    """The names of a block's fields, and its columns. With `only`, those of other fields are not decompressed."""
    names = msgspec.json.decode(pa.ipc.read_schema(pa.py_buffer(narrow)).metadata[b"names"], type=list[str])
    keys = None if only is None else {"shape", *(str(number) for number, name in enumerate(names) if name in only)}
    table = arrays.load(narrow, keys)
    if wide and (keys is None or not keys.issubset(table.schema.names)):
        rest = arrays.load(wide, keys)
        table = pa.Table.from_arrays([*table.columns, *rest.columns], schema=pa.schema([*table.schema, *rest.schema]))
    return names, table


def merge_fields(groups: Iterable[Mapping[str, Field]]) -> dict[str, Field]:
    """The fields of several blocks or datasources together. A field that some of them lack has gaps."""
    merged: dict[str, Field] | None = None
    gap = Field(frozenset({"gap"}))
    for fields in groups:
        if merged is None:
            merged = dict(fields)
        elif fields != merged:
            pairs = {name: (merged.get(name, gap), fields.get(name, gap)) for name in {**merged, **fields}}
            merged = {name: Field(a.kinds | b.kinds, a.wide or b.wide) for name, (a, b) in pairs.items()}
            check_width(len(merged))
    return merged or {}
