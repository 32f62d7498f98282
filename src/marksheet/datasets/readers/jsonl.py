"""JSON Lines: one object on each line."""

from collections.abc import Iterator
from contextlib import suppress
from itertools import pairwise
from typing import Any

import msgspec
import numpy as np

from marksheet.datasets.arrays import Indexes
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


def _places(data: bytes, byte: str, ignored_bits: int = 0) -> Indexes:
    found = [
        start + np.flatnonzero((codes | ignored_bits if ignored_bits else codes) == ord(byte))
        for start, codes in json_values.stretches(data)
    ]
    return np.concatenate([np.arange(0), *found])


def _line_ends(data: bytes) -> list[int]:
    """Where each line ends. There are none unless each break is between a "}" and a "{", and so outside any object."""
    tail = data[-64:]
    codes = np.frombuffer(data, np.uint8)[: len(data) - len(tail) + len(tail.rstrip())]
    ends = _places(data, "\n" if b"\n" in data else "\r")
    ends = ends[ends < len(codes)]
    returns = codes[ends - 1] == ord("\r")
    if b"\r" in data and b"\n" in data and np.count_nonzero(codes == ord("\r")) != np.count_nonzero(returns):
        return []
    between = (codes.take(ends - 1 - returns, mode="wrap") == ord("}")) & (
        codes.take(ends + 1, mode="clip") == ord("{")
    )
    return [*ends.tolist(), len(data)] if between.all() else []


def _nested_rows(data: bytes, ends: list[int]) -> tuple[list[dict[str, Any]], bool] | None:
    """Rows whose nested values are JSON again, and whether each has too few brackets to be too deep.

    Dropping a row's many small objects before the next is read keeps them all in the processor's cache.
    """
    view, rows = memoryview(data), []
    if not (names := [name for name, value in _decode(view[: ends[0]]).items() if type(value) in _NESTED]):
        return None
    for start, stop in pairwise([0, *ends]):
        row = _decode(view[start:stop])
        for name in names:
            if type(value := row.get(name)) in _NESTED:
                row[name] = msgspec.Raw(_encode(value))
        rows.append(row)
    # Square and curly brackets differ in one bit.
    before = np.searchsorted(_places(data, "{", 0x20), ends)
    return rows, bool(np.diff(before, prepend=0).max() <= limits.NESTING)


def parse(chunk: Chunk) -> Parsed:
    # Both fast decoders let an object span lines, which would work only until a chunk ended inside one.
    data = chunk.data
    if not (ends := _line_ends(data)):
        ends = _line_ends(data := b"\n".join(filter(None, (line.strip(b" \t") for line in data.splitlines()))))
    count = len(ends)
    with suppress(*json_values.REJECTED):
        if count and (made := flat.read(data, count)):
            return Parsed(made, [])
    with suppress(*json_values.REJECTED):
        if count and (nested := _nested_rows(data, ends)):
            return json_values.quickly(chunk, nested[0], 0, shallow=nested[1])
        if count and len(rows := _decode_lines(data)) == count:
            return json_values.quickly(chunk, rows, 0)
    numbered = enumerate(chunk.data.splitlines(), chunk.start)
    return json_values.carefully(chunk, ((line, data) for line, data in numbered if data.strip()), _SHAPE)
