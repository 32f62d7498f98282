"""JSON that the fast decoder rejects: mended where the meaning is plain, else refused with its place."""

import json
import math
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from marksheet.datasets import blocks
from marksheet.datasets.arrays import Indexes
from marksheet.datasets.readers.chunk import Chunk, Parsed, block_ranges, refusal
from marksheet.datasets.readers.source import decoded, line_breaks
from marksheet.datasets.text import well_formed
from marksheet.model import limits
from marksheet.model.errors import shown


class _RepeatedKey(Exception):
    """The fast decoder dropped a value, and cannot say which."""


REJECTED = (msgspec.DecodeError, UnicodeDecodeError, RecursionError, _RepeatedKey)
TOO_DEEP = f"values are nested more than {limits.NESTING} deep. Flatten them, or store them as text."

_STRETCH = 128 * 1024
_decode = msgspec.json.Decoder().decode
_encode = msgspec.json.Encoder().encode


class BadValue(Exception):
    """A value cannot be imported. `offset` is its row's index, or how many lines into its text the fault is."""

    def __init__(self, problem: str, offset: int = 0) -> None:
        super().__init__(problem)
        self.offset = offset


def not_finite(value: object) -> str:
    return f"{value} is not a finite number. Write null, or write it as text."


def quotes(data: bytes) -> NDArray[np.bool_]:
    """Which bytes of valid JSON open or close a string."""
    codes = np.frombuffer(data, np.uint8)
    found: NDArray[np.bool_] = codes == ord('"')
    if b"\\" in data:
        slashes = np.flatnonzero(codes[:-1] == ord("\\"))
        # In a run of backslashes, the first escapes the second, the third the fourth, and so on.
        run_starts = np.maximum.accumulate(np.where(np.diff(slashes, prepend=-2) > 1, slashes, 0))
        found[slashes[(slashes - run_starts) & 1 == 0] + 1] = False
    return found


def _strings(data: bytes) -> int:
    """How many strings valid JSON has, keys included."""
    return int(np.count_nonzero(quotes(data))) // 2


def outline(data: bytes) -> tuple[Indexes, Indexes]:
    """The positions of the brackets and commas outside strings, and the depth after each."""
    codes, is_quote = np.frombuffer(data, np.uint8), quotes(data)
    # Square and curly brackets differ in one bit.
    folded = codes | 0x20
    marks = np.flatnonzero((folded == ord("{")) | (folded == ord("}")) | (codes == ord(",")) | is_quote)
    marks = marks[~(is_quote[marks] | np.logical_xor.accumulate(is_quote[marks]))]
    found = folded[marks]
    return marks, np.cumsum((found == ord("{")).astype(np.int64) - (found == ord("}")))


def _check_nesting(data: bytes, depth: int) -> None:
    marks, depths = outline(data)
    if len(deep := marks[depths + depth > limits.NESTING]):
        raise BadValue(TOO_DEEP, line_breaks(data[: deep[0]]))


def _number(text: str) -> float | None:
    if text == "NaN":
        return None
    if math.isinf(number := float(text)):
        raise BadValue(not_finite(text[:40]))
    return number


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(found := dict(pairs)) < len(pairs):
        key, count = Counter(key for key, _ in pairs).most_common(1)[0]
        raise BadValue(f"an object has the key {shown(key)} {count} times. Keep one, or rename the others.")
    return found


def _mended(text: str, notes: set[str]) -> Any:
    try:
        value = json.loads(text, parse_constant=_number, parse_float=_number, object_pairs_hook=_object)
    except json.JSONDecodeError as error:
        near = shown(text[max(0, error.pos - 30) : error.pos + 30].strip())
        cause = error.msg.removesuffix(" at").removesuffix(" starting")
        raise BadValue(f"not valid JSON near {near} ({cause}). Correct it.", error.lineno - 1) from None
    except ValueError:
        raise BadValue("an integer has thousands of digits. Write it as text.") from None
    if "\\ud" in text or "\\uD" in text:
        spelled = json.dumps(value, ensure_ascii=False)
        if (formed := well_formed(spelled)) != spelled:
            notes.add("half a surrogate pair, which is not a character, became U+FFFD.")
            return json.loads(formed, object_pairs_hook=_object)
    return value


def value_of(text: str, notes: set[str], depth: int = 1) -> Any:
    """One JSON value that sits `depth` levels into a row. NaN is null."""
    if len(text) > limits.NESTING and text.count("[") + text.count("{") + depth > limits.NESTING:
        _check_nesting(text.encode(), depth)
    with suppress(*REJECTED):
        value = _decode(text)
        # A repeated key takes its quotes with it, which only a quote spelled as a number could make up for.
        if "{" not in text or (text.count('"') == _encode(value).count(b'"') and "\\u0022" not in text):
            return value
    return _mended(text, notes)


def _blocks(rows: list[dict[str, Any]]) -> list[blocks.Block]:
    return [blocks.from_rows(rows[part]) for part in block_ranges(len(rows))]


def _strings_kept(rows: list[dict[str, Any]], made: list[blocks.Block]) -> int:
    """How many strings flat rows have, keys included. Most columns' kinds tell, without a look at their values."""
    count = sum(map(len, rows))
    for part, block in zip(block_ranges(len(rows)), made):
        for name, field in block.fields.items():
            if field.kinds == {"text"}:
                count += block.rows
            elif "text" in field.kinds:
                count += [type(row.get(name)) for row in rows[part]].count(str)
    return count


def stretches(data: bytes) -> Iterator[tuple[int, NDArray[np.uint8]]]:
    """The bytes in parts, each with its start. What NumPy makes of a part stays in the processor's cache."""
    codes = np.frombuffer(data, np.uint8)
    return ((start, codes[start : start + _STRETCH]) for start in range(0, len(codes), _STRETCH))


def _quote_marks(data: bytes) -> int:
    return sum(int(np.count_nonzero(codes == ord('"'))) for _, codes in stretches(data))


def quickly(chunk: Chunk, rows: list[dict[str, Any]], depth: int, shallow: bool = False) -> Parsed:
    """Rows from the fast decoder. Nested ones pay for the check of their depth, unless known to be `shallow`."""
    made = _blocks(rows)
    if any("nested" in field.kinds for block in made for field in block.fields.values()):
        try:
            if not shallow:
                _check_nesting(chunk.data, depth)
        except BadValue as bad:
            raise refusal(chunk.options, chunk.start + bad.offset, str(bad)) from None
        count = _strings if b"\\" in chunk.data and b"\\u0022" in chunk.data else _quote_marks
        whole = count(chunk.data) == count(_encode(rows))
    else:
        whole = _strings(chunk.data) == _strings_kept(rows, made)
    if not whole:
        raise _RepeatedKey
    return Parsed(made, [])


def carefully(chunk: Chunk, texts: Iterable[tuple[int, bytes]], shape: str) -> Parsed:
    """Rows decoded one at a time, from their lines' numbers and texts. `shape` says what the file should be."""
    rows, notes = [], set[str]()
    for line, data in texts:
        text = decoded(data, chunk.options, line)
        try:
            row = value_of(text, notes, 0)
        except BadValue as bad:
            hint = "" if text.lstrip().startswith("{") and text.rstrip().endswith("}") else f" {shape}"
            raise refusal(chunk.options, line + bad.offset, f"{bad}{hint}") from None
        if type(row) is not dict:
            raise refusal(chunk.options, line, f"{shown(text[:100].strip())} is not an object. {shape}")
        rows.append(row)
    return Parsed(_blocks(rows), sorted(notes))
