"""Columns of text cells, from a CSV or a sheet: what they would be if typed, and their declared types."""

import ast
import json
import math
import re
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from typing import Any
from warnings import catch_warnings

import msgspec
import numpy as np
import pyarrow as pa

from marksheet.datasets import arrays, blocks, formulas
from marksheet.datasets.blocks import Column
from marksheet.datasets.numerals import number_with
from marksheet.datasets.readers.chunk import Chunk, Parsed, block_ranges, refusal
from marksheet.datasets.readers.columns import TEXT, forms_of, forms_of_numbers
from marksheet.datasets.readers.json_values import BadValue, not_finite, value_of
from marksheet.datasets.text import field_named
from marksheet.model.datasets import CellType, Kind, Mark
from marksheet.model.errors import shown
from marksheet.model.remedies import remedy

_BOOLEANS = {"true", "false", "True", "False", "TRUE", "FALSE"}
_DECLARED_BOOLEANS = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}
_TOTAL = re.compile(r"(grand )?(totals?|sum|average|mean):?", re.IGNORECASE)
_decode_numbers = msgspec.json.Decoder(list[int | float]).decode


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


def _undeclared(array: pa.Array, is_text: bool) -> tuple[Column, frozenset[str]]:
    """The column, and the forms that its cells have as numbers."""
    lengths = arrays.lengths(array)
    gaps: frozenset[Kind] = frozenset() if lengths.all() else frozenset({"gap"})
    # One cell shows most text columns for what they are, so they never become Python strings.
    longest = [array[int(lengths.argmax())].as_py()]
    if is_text or ("text" in _kinds(longest) and forms_of(longest) == TEXT):
        return Column(array, "cells", gaps | {"text"}), TEXT
    kinds = gaps | _kinds(cells := array.to_pylist())
    return Column(array, "cells", kinds), forms_of(cells) if "text" in kinds else forms_of_numbers(cells, kinds)


def _number(cell: str, mark: Mark | None) -> int | float:
    number = number_with(cell, mark or "point")
    if mark is None and "," in cell and number_with(cell, "comma") is not None:
        either = f"{remedy('decimal', 'comma')} or {remedy('decimal', 'point')}"
        raise BadValue(f"{shown(cell)} may have a decimal comma. Give {either}.")
    if number is None:
        example = "1234,5" if mark == "comma" else "1234.5"
        raise BadValue(f"{shown(cell)} is not a number. Write it like {example}, or leave the cell empty.")
    if number in (math.inf, -math.inf):
        raise BadValue(not_finite(shown(cell)))
    return number


def structured(cell: str, notes: set[str]) -> Any:
    """JSON, or a list or a dict as Python prints one, which is how pandas writes them to a CSV."""
    try:
        return value_of(cell, notes)
    except BadValue:
        # Python joins texts that no comma separates, so NumPy's ['a' 'b'] would become one. It would also drop a
        # repeated key. Neither prints back as it was written.
        with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError), catch_warnings(action="ignore"):
            if cell[0] in "[{" and repr(value := ast.literal_eval(cell)).replace(" ", "") == cell.replace(" ", ""):
                return value_of(json.dumps(value), notes)
        raise


def _typed(cell: str, type_: CellType, mark: Mark | None, notes: set[str]) -> Any:
    if not cell:
        return None
    if type_ == "json":
        return structured(cell, notes)
    if type_ == "boolean":
        if cell.lower() not in _DECLARED_BOOLEANS:
            raise BadValue(f"{shown(cell)} is not a boolean. Write true or false, or leave the cell empty.")
        return _DECLARED_BOOLEANS[cell.lower()]
    return _number(cell, mark)


def _declared(array: pa.Array, type_: CellType, mark: Mark | None, notes: set[str]) -> Column:
    if type_ == "text":
        return Column(array, "plain", frozenset({"text"}))
    values: list[Any] = []
    try:
        for cell in array.to_pylist():
            values.append(_typed(cell.strip(), type_, mark, notes))
    except BadValue as bad:
        raise BadValue(str(bad), len(values)) from None
    return blocks.column_of(values)


def parse(
    chunk: Chunk, columns: Sequence[pa.Array], line_of: Callable[[int], int], texts: Collection[int] = ()
) -> Parsed:
    """Blocks from one large_string array for each of the chunk's names. The columns in `texts` are known to be text."""
    filled, named = np.zeros(len(columns[0]), np.bool_), {}
    for number, (name, array) in enumerate(zip(chunk.names, columns)):
        has_text = arrays.lengths(array) > 0
        filled |= has_text
        if chunk.escaped and name == formulas.MARKER and name not in chunk.names[number + 1 :]:
            continue
        if name:
            named[name] = number
        elif has_text.any():
            index = int(has_text.argmax())
            problem = f"{shown(array[index].as_py())} is in column {number + 1}, which has no name in the header."
            raise refusal(chunk.options, line_of(index), f"{problem} Name it, or give {remedy('header_row')}.")
    types = {field_named(name, named): type_ for name, type_ in chunk.options.types.items()}
    notes = set() if filled.all() else {"rows with only empty cells were skipped."}
    table, kept, made = pa.Table.from_arrays(columns, [""] * len(columns)), np.flatnonzero(filled), []
    last = next(filter(None, (array[int(index)].as_py().strip() for index in kept[-1:] for array in columns)), "")
    if _TOTAL.fullmatch(last) and not chunk.escaped:
        notes.add(f"the row that starts with {shown(last)} was read as a datapoint. Remove it if it is a summary.")
    for part in block_ranges(len(kept)):
        rows, fields, forms = arrays.take(table, kept[part]), {}, {}
        for name, number in named.items():
            array = arrays.whole(rows.column(number))
            array = formulas.restored(array) if chunk.escaped else array
            if not (type_ := types.get(name)):
                fields[name], forms[name] = _undeclared(array, number in texts)
                continue
            try:
                fields[name] = _declared(array, type_, chunk.options.decimal, notes)
            except BadValue as bad:
                line = line_of(int(kept[part][bad.offset]))
                raise refusal(chunk.options, line, f"in column {shown(name)}, {bad}") from None
        block = blocks.from_columns(fields, rows.num_rows)
        made.append(msgspec.structs.replace(block, forms=forms, semicolons=chunk.options.delimiter == ";"))
    return Parsed(made, sorted(notes))
