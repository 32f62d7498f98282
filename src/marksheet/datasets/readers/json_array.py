"""JSON: an array of objects, cut at its commas so that each chunk is an array of its own."""

import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import msgspec

from marksheet.datasets.readers import json_document, json_values, jsonl
from marksheet.datasets.readers.chunk import SIGNALS, Chunk, Parsed, refusal
from marksheet.datasets.readers.source import Source, Text, line_breaks
from marksheet.model import limits
from marksheet.model.datasets import ReadOptions
from marksheet.model.errors import shown

_decode = msgspec.json.Decoder(list[dict[str, Any]]).decode
_SHAPE = "A .json file holds one array of objects: [{...}, {...}]."
_STRAY_COMMA = "a comma has no object beside it. Remove the comma."
_NO_ITEM = re.compile(rb"\s*[,\]]")
_OPENING = re.compile(rb"\s*\[")
_OBJECT_LINES = re.compile(rb"\s*\{[^\r\n]*\}[ \t]*[\r\n]\s*\{")
# A Collector's line may be longer than all that is looked at.
_EXPORT_LINE = re.compile(rb'\s*\{ ?"(?:%b)"[^\r\n]*+\s*' % "|".join(SIGNALS).encode())


def _commas(data: bytes) -> tuple[list[int], int | None]:
    """In what follows an array's "[": the commas between its items, and its "]" if that is there."""
    marks, depths = json_values.outline(data)
    closing = marks[depths < 0]
    end = int(closing[0]) if len(closing) else None
    level = marks[(depths == 0) & (marks < (len(data) if end is None else end))]
    return [mark for mark in level.tolist() if data[mark] == ord(",")], end


def _boundary(data: bytes) -> int:
    commas, _ = _commas(data)
    return commas[-1] + 1 if commas else 0


def chunks(source: Source, options: ReadOptions) -> Iterator[Chunk]:
    text = Text(source, options)
    head = text.peek(limits.MB)
    if options.rows_at is not None:
        yield from json_document.chunks(text, options)
    elif opening := _OPENING.match(head):
        pieces = text.pieces(_boundary, 1 + line_breaks(text.read(opening.end())))
        data, line = next(pieces, (b"", 1))
        for following in pieces:
            # A cut drops its comma, so no chunk could tell that an item is missing on either side of it.
            for piece, first in ((data, line), following):
                if gap := _NO_ITEM.match(piece):
                    raise refusal(options, first + line_breaks(gap[0]), _STRAY_COMMA)
            yield Chunk("json", options, b"[%b]" % data[:-1], line)
            data, line = following
        yield Chunk("json", options, b"[" + data, line)
    elif _OBJECT_LINES.match(head) or _EXPORT_LINE.fullmatch(head):
        yield from jsonl.lines(text, options)
    elif head.strip():
        yield from json_document.chunks(text, options)


def _items(chunk: Chunk) -> Iterator[tuple[int, bytes]]:
    data, line, start = chunk.data[1:], chunk.start, 0
    commas, end = _commas(data)
    for stop in (*commas, len(data) if end is None else end):
        item = data[start:stop].lstrip()
        line += line_breaks(data[start : stop - len(item)])
        if item:
            yield line, item
        elif commas and stop < len(data):
            raise refusal(chunk.options, line, _STRAY_COMMA)
        line, start = line + line_breaks(item), stop + 1
    if end is None:
        raise refusal(chunk.options, line, f"the array is never closed, so the file may be cut short. {_SHAPE}")
    if data[end:].rstrip() != b"]":
        ending = shown(data[end : end + 40].decode(errors="replace"))
        raise refusal(chunk.options, line, f"the array ends with {ending}, not with ']' alone. {_SHAPE}")


def parse(chunk: Chunk) -> Parsed:
    with suppress(*json_values.REJECTED):
        return json_values.quickly(chunk, _decode(chunk.data), -1)
    return json_values.carefully(chunk, _items(chunk), _SHAPE)
