"""JSON Lines: one object on each line."""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import msgspec
import numpy as np

from marksheet.datasets.readers import flat, json_values
from marksheet.datasets.readers.chunk import Chunk, Parsed
from marksheet.datasets.readers.source import Text, line_end
from marksheet.model import limits
from marksheet.model.datasets import ReadOptions

_decode_lines = msgspec.json.Decoder(dict[str, Any]).decode_lines
_decode = msgspec.json.Decoder(dict[str, Any]).decode
_encode = msgspec.json.Encoder().encode
_NESTED = (dict, list)
_SHAPE = "JSONL has one whole {...} on each line; an array of objects belongs in a .json file."


def lines(text: Text, options: ReadOptions, first: int = 1) -> Iterator[Chunk]:
    return (Chunk("jsonl", options, data, line) for data, line in text.pieces(line_end, first))


def _whole_lines(data: bytes) -> int:
    """How many lines there are, or 0 unless each break is between a "}" and a "{", and so outside any object."""
    tail = data[-64:]
    codes = np.frombuffer(data, np.uint8)[: len(data) - len(tail) + len(tail.rstrip())]
    ends = np.flatnonzero(codes == ord("\n" if b"\n" in data else "\r"))
    returns = codes[ends - 1] == ord("\r")
    if b"\r" in data and b"\n" in data and np.count_nonzero(codes == ord("\r")) != np.count_nonzero(returns):
        return 0
    between = (codes.take(ends - 1 - returns, mode="wrap") == ord("}")) & (
        codes.take(ends + 1, mode="clip") == ord("{")
    )
    return len(ends) + 1 if between.all() else 0


def _nested_rows(data: bytes, count: int) -> tuple[list[dict[str, Any]], bool] | None:
    """Rows whose nested values are JSON again, and whether each has too few brackets to be too deep.

    Dropping a row's many small objects before the next is read keeps them all in the processor's cache.
    """
    first = _decode(memoryview(data)[: data.find(b"\n") + 1 or len(data)]) if b"\n" in data else {}
    if not (names := [name for name, value in first.items() if type(value) in _NESTED]):
        return None
    texts, rows = data.split(b"\n")[:count], []
    for row in map(_decode, texts):
        for name in names:
            if type(value := row.get(name)) in _NESTED:
                row[name] = msgspec.Raw(_encode(value))
        rows.append(row)
    # Square and curly brackets differ in one bit.
    openings = np.flatnonzero(np.frombuffer(data, np.uint8) | 0x20 == ord("{"))
    before = np.searchsorted(openings, np.cumsum(np.fromiter(map(len, texts), np.int64, len(texts)) + 1))
    return (rows, bool(np.diff(before, prepend=0).max() <= limits.NESTING)) if len(rows) == count else None


def parse(chunk: Chunk) -> Parsed:
    # Both fast decoders let an object span lines, which would work only until a chunk ended inside one.
    data = chunk.data
    if not (count := _whole_lines(data)):
        count = _whole_lines(data := b"\n".join(filter(None, (line.strip(b" \t") for line in data.splitlines()))))
    with suppress(*json_values.REJECTED):
        if count and (made := flat.read(data, count)):
            return Parsed(made, [])
    with suppress(*json_values.REJECTED):
        if count and (nested := _nested_rows(data, count)):
            return json_values.quickly(chunk, nested[0], 0, shallow=nested[1])
        if count and len(rows := _decode_lines(data)) == count:
            return json_values.quickly(chunk, rows, 0)
    numbered = enumerate(chunk.data.splitlines(), chunk.start)
    return json_values.carefully(chunk, ((line, data) for line, data in numbered if data.strip()), _SHAPE)
