"""Which rows hold some text in a value, whatever its case. The names of keys are not values."""

import re
from collections.abc import Iterable
from typing import TypeAlias

import msgspec
import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from marksheet.datasets import arrays
from marksheet.datasets.rows import Part

Column: TypeAlias = pa.Array | pa.ChunkedArray

# One character of a JSON string, so that a match cannot begin inside an escape.
_CHARACTER = r'(?:[^"\\]|\\u....|\\[^u])'
_OUTSIDE_STRINGS = rf'^(?:[^"]|"{_CHARACTER}*")*'
_PART_OF_SCALAR = re.compile(r"[A-Za-z0-9.+-]+")


def _mask(matched: Column) -> NDArray[np.bool_]:
    found: NDArray[np.bool_] = arrays.to_numpy(matched.cast(pa.float64())) == 1
    return found


def in_columns(columns: Iterable[Column], size: int, text: str) -> NDArray[np.bool_]:
    from pyarrow import compute

    found = np.zeros(size, np.bool_)
    for column in columns:
        if column.null_count < size:
            found |= _mask(compute.match_substring(column.cast(pa.large_string()), text, ignore_case=True))
    return found


def _in_json(column: Column, text: str) -> NDArray[np.bool_]:
    """No JSON is decoded: a string is a value unless a colon follows it. RE2 takes time in proportion to the text."""
    from pyarrow import compute

    spelled = msgspec.json.encode(text).decode()[1:-1]
    found = in_columns([column], len(column), spelled)
    if found.any():
        literal = "".join(rf"\x{{{ord(each):x}}}" for each in spelled)
        scalar = f"|{literal}" if _PART_OF_SCALAR.fullmatch(text) else ""
        pattern = rf'{_OUTSIDE_STRINGS}(?:"{_CHARACTER}*{literal}{_CHARACTER}*"(?:[^:]|$){scalar})'
        candidates = column.filter(arrays.from_numpy(found))
        found[np.flatnonzero(found)] = _mask(compute.match_substring_regex(candidates, pattern, ignore_case=True))
    return found


def in_rows(part: Part, text: str) -> NDArray[np.bool_]:
    """In the ids, and in the fields at any depth."""
    found = in_columns([part.id_array()], len(part.numbers), text)
    # The first column holds the rows' shapes.
    for field, column in list(zip(part.table.schema, part.table.columns))[1:]:
        found |= (
            _in_json(column, text) if field.metadata[b"encoding"] == b"json" else in_columns([column], len(found), text)
        )
    return found
