"""Columns of text cells, from a CSV or a sheet: what they would be if typed, and their declared types."""

import math
import re
import shlex
from collections.abc import Callable, Collection, Sequence
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa

from marksheet.datasets import arrays, blocks
from marksheet.datasets.arrays import Indexes
from marksheet.datasets.blocks import Column
from marksheet.datasets.readers.chunk import Chunk, Parsed, block_ranges, refusal
from marksheet.datasets.readers.json_values import BadValue, not_finite, value_of
from marksheet.datasets.text import as_number
from marksheet.model.datasets import CellType, Kind
from marksheet.model.errors import shown

_BOOLEANS = {"true", "false", "True", "False", "TRUE", "FALSE"}
_DECLARED_BOOLEANS = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}
_TOTAL = re.compile(r"(grand )?(totals?|sum|average|mean):?", re.IGNORECASE)
_decode_numbers = msgspec.json.Decoder(list[int | float]).decode


def _lengths(array: pa.Array) -> Indexes:
    offsets: Indexes = np.frombuffer(array.buffers()[1], np.int64, len(array) + 1, array.offset * 8)
    return offsets[1:] - offsets[:-1]


def _kinds(cells: list[str]) -> set[Kind]:
    distinct = set(cells) - {""}
    rest = list(distinct - _BOOLEANS)
    try:
        numbers = _decode_numbers(f"[{','.join(rest)}]")
    except msgspec.DecodeError:
        return {"text"}
    if list(map(repr, numbers)) != rest:
        return {"text"}
    kinds: set[Kind] = {"bool"} if len(rest) < len(distinct) else set()
    if integers := [number for number in numbers if type(number) is int]:
        kinds.add(blocks.integer_kind(min(integers), max(integers)))
    return kinds | {"float"} if len(integers) < len(numbers) else kinds


def _undeclared(array: pa.Array, is_text: bool) -> Column:
    lengths = _lengths(array)
    # One cell shows most text columns for what they are, so they never become Python strings.
    is_text = is_text or "text" in _kinds([array[int(lengths.argmax())].as_py()])
    kinds: set[Kind] = {"text"} if is_text else _kinds(array.to_pylist())
    return Column(array, "cells", frozenset(kinds if lengths.all() else kinds | {"gap"}))


def _are_decimals(array: pa.Array) -> bool:
    """Whether cells are all numbers, and not all whole ones such as the codes `0042` and `0043`."""
    if as_number(array[int(_lengths(array).argmax())].as_py()) is None:
        return False
    found = {type(as_number(cell)) for cell in set(array.to_pylist()) - {""}}
    return float in found and found <= {int, float}


def _typed(cell: str, type_: CellType, notes: set[str]) -> Any:
    if not cell:
        return None
    if type_ == "json":
        return value_of(cell, notes)
    if type_ == "boolean":
        if cell.lower() not in _DECLARED_BOOLEANS:
            raise BadValue(f"{shown(cell)} is not a boolean. Write true or false, or leave the cell empty.")
        return _DECLARED_BOOLEANS[cell.lower()]
    if (number := as_number(cell)) is None:
        raise BadValue(f"{shown(cell)} is not a number. Write it like 1234.5, or leave the cell empty.")
    if number in (math.inf, -math.inf):
        raise BadValue(not_finite(shown(cell)))
    return number


def _declared(array: pa.Array, type_: CellType, notes: set[str]) -> Column:
    if type_ == "text":
        return Column(array, "plain", frozenset({"text"}))
    values: list[Any] = []
    try:
        for cell in array.to_pylist():
            values.append(_typed(cell.strip(), type_, notes))
    except BadValue as bad:
        raise BadValue(str(bad), len(values)) from None
    return blocks.column_of(values)


def parse(
    chunk: Chunk, columns: Sequence[pa.Array], line_of: Callable[[int], int], texts: Collection[int] = ()
) -> Parsed:
    """Blocks from one large_string array for each of the chunk's names. The columns in `texts` are known to be text."""
    filled, named = np.zeros(len(columns[0]), np.bool_), {}
    for number, (name, array) in enumerate(zip(chunk.names, columns)):
        has_text = _lengths(array) > 0
        filled |= has_text
        if name:
            named[name] = number
        elif has_text.any():
            index = int(has_text.argmax())
            problem = f"{shown(array[index].as_py())} is in column {number + 1}, which has no name in the header."
            raise refusal(chunk.options, line_of(index), f"{problem} Name it, or give --header-row.")
    notes = set() if filled.all() else {"rows with only empty cells were skipped."}
    table, kept, made = pa.Table.from_arrays(columns, [""] * len(columns)), np.flatnonzero(filled), []
    last = next(filter(None, (array[int(index)].as_py().strip() for index in kept[-1:] for array in columns)), "")
    if _TOTAL.fullmatch(last):
        notes.add(f"the row that starts with {shown(last)} was read as a datapoint. Remove it if it is a summary.")
    for part in block_ranges(len(kept)):
        rows, fields = arrays.take(table, kept[part]), {}
        for name, number in named.items():
            array, type_ = arrays.whole(rows.column(number)), chunk.options.types.get(name)
            try:
                fields[name] = _declared(array, type_, notes) if type_ else _undeclared(array, number in texts)
            except BadValue as bad:
                line = line_of(int(kept[part][bad.offset]))
                raise refusal(chunk.options, line, f"in column {shown(name)}, {bad}") from None
            if not type_ and "text" in fields[name].kinds and _are_decimals(array):
                notes.add(
                    f"the column {shown(name)} stays text, since numbers such as 1.50 would not read back as typed. "
                    f"To compute with it in a DataFrame, give --type {shlex.quote(f'{name}=number')}."
                )
        made.append(blocks.from_columns(fields, rows.num_rows))
    return Parsed(made, sorted(notes))
