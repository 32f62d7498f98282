"""JSON Lines: one object on each line."""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import msgspec

from marksheet.datasets.readers import flat, json_values
from marksheet.datasets.readers.chunk import Chunk, Parsed
from marksheet.datasets.readers.source import Text, line_breaks, line_end
from marksheet.model.datasets import ReadOptions

_decode_lines = msgspec.json.Decoder(dict[str, Any]).decode_lines
_SHAPE = "JSONL has one whole {...} on each line; an array of objects belongs in a .json file."


def lines(text: Text, options: ReadOptions, first: int = 1) -> Iterator[Chunk]:
    return (Chunk("jsonl", options, data, line) for data, line in text.pieces(line_end, first))


def parse(chunk: Chunk) -> Parsed:
    # Both decoders let an object span lines, which would work only until a chunk ended inside one.
    count = line_breaks(chunk.data) + (not chunk.data.endswith((b"\n", b"\r")))
    with suppress(*json_values.REJECTED):
        if made := flat.read(chunk.data, count):
            return Parsed(made, [])
    with suppress(*json_values.REJECTED):
        if len(rows := _decode_lines(chunk.data)) == count:
            return json_values.quickly(chunk, rows, 0)
    numbered = enumerate(chunk.data.splitlines(), chunk.start)
    return json_values.carefully(chunk, ((line, data) for line, data in numbered if data.strip()), _SHAPE)
