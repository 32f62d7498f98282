"""Arrow values of any type as JSON values."""

import math
import re
from collections.abc import Callable
from decimal import Decimal
from itertools import accumulate, pairwise
from typing import Any
from uuid import UUID

import pyarrow as pa
from pyarrow import types

from marksheet.datasets.arrays import is_text
from marksheet.datasets.readers.json_values import TOO_DEEP, BadValue, not_finite, value_of
from marksheet.model import limits

_ZERO_FRACTION = re.compile(r"\.0+(?!\d)")
_OFFSET = re.compile(r"(?<=[+-]\d\d)(?=\d\d$)")
_DIGITS = {"s": 0, "ms": 3, "us": 6, "ns": 9}
# The most that Arrow's widest decimal holds. Arrow lets a file claim any scale, and each unit is a digit to write.
_DECIMAL_DIGITS = 76


def _each(items: list[Any], convert: Callable[[Any], Any]) -> list[Any]:
    done: list[Any] = []
    try:
        for item in items:
            done.append(None if item is None else convert(item))
    except BadValue as bad:
        raise BadValue(str(bad), len(done)) from None
    return done


def _finite(number: float) -> float | None:
    if math.isinf(number):
        raise BadValue(not_finite(number))
    return None if math.isnan(number) else number


def _iso(text: str) -> str:
    return _OFFSET.sub(":", _ZERO_FRACTION.sub("", text.replace(" ", "T")))


def _object(entries: list[dict[str, Any]]) -> dict[str, Any]:
    found = {entry["key"]: entry["value"] for entry in entries}
    if len(found) < len(entries):
        raise BadValue("a map has the same key twice. Keep one, or make it a list.")
    return found


def parsed_json(array: pa.Array, notes: set[str], depth: int = 1) -> list[Any]:
    return _each(array.to_pylist(), lambda text: value_of(text, notes, depth))


def _lists(array: pa.Array, notes: set[str], depth: int) -> list[Any]:
    lengths = array.value_lengths().to_pylist()
    bounds = list(pairwise(accumulate((length or 0 for length in lengths), initial=0)))
    try:
        items = values(array.flatten(), notes, depth + 1)
    except BadValue as bad:
        raise BadValue(str(bad), next((n for n, (_, stop) in enumerate(bounds) if stop > bad.offset), 0)) from None
    return [None if length is None else items[start:stop] for length, (start, stop) in zip(lengths, bounds)]


def _structs(array: pa.Array, notes: set[str], depth: int) -> list[Any]:
    names = [field.name for field in array.type]
    if len(set(names)) < len(names):
        raise BadValue("a struct has two fields of one name. Rename one.")
    rows = zip(array.is_valid().to_pylist(), *(values(child, notes, depth + 1) for child in array.flatten()))
    return [dict(zip(names, row)) if present else None for present, *row in rows]


def values(array: pa.Array, notes: set[str], depth: int = 1) -> list[Any]:
    """Times go through Arrow's own text, since `to_pylist` needs pandas for nanoseconds."""
    type_ = array.type
    extension = getattr(type_, "extension_name", None)
    if depth > limits.NESTING:
        raise BadValue(TOO_DEEP)
    if array.null_count == len(array):
        return [None] * len(array)
    if is_text(type_) or types.is_integer(type_) or types.is_boolean(type_):
        return list(array.to_pylist())
    if types.is_floating(type_):
        return _each(array.cast(pa.float64()).to_pylist(), _finite)
    if types.is_dictionary(type_):
        return values(array.dictionary_decode(), notes, depth)
    if types.is_struct(type_):
        return _structs(array, notes, depth)
    if types.is_map(type_):
        entry = pa.struct([pa.field("key", type_.key_type, nullable=False), ("value", type_.item_type)])
        pairs = _lists(array.cast(pa.list_(entry)), notes, depth)
        return _each(pairs, _object) if is_text(type_.key_type) else pairs
    if isinstance(type_, pa.ListType | pa.LargeListType | pa.FixedSizeListType | pa.ListViewType):
        return _lists(array, notes, depth)
    if types.is_decimal(type_):
        if abs(type_.scale) > _DECIMAL_DIGITS:
            raise BadValue(f"the type {type_} has a scale past {_DECIMAL_DIGITS}. Convert the column to text.")
        if type_.scale == 0:
            return _each(array.to_pylist(), int)
        notes.add("decimals were read as text, which keeps their digits.")
        return _each(array.to_pylist(), "{:f}".format)
    if types.is_timestamp(type_) or types.is_date(type_) or types.is_time(type_):
        return _each(array.cast(pa.large_string()).to_pylist(), _iso)
    if types.is_duration(type_):
        return _each(array.cast(pa.int64()).to_pylist(), lambda count: duration(count, _DIGITS[type_.unit]))
    if extension == "arrow.json":
        return parsed_json(array.storage, notes, depth)
    if extension == "arrow.uuid":
        return _each(array.storage.to_pylist(), lambda data: str(UUID(bytes=data)))
    raise BadValue(f"the type {type_} has no JSON form. Convert the column to text, or drop it.")


def duration(count: int, digits: int) -> str:
    """ISO 8601 for `count` units of 10**-digits seconds."""
    return f"{'-' * (count < 0)}PT{Decimal(abs(count)).scaleb(-digits).normalize():f}S"
