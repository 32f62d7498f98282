"""A plain JSONL file on disk is cut by looking only near each cut, and each process reads its own part.

Passing the bytes through one process instead takes a seventh of a large run's time.
"""

import os
from collections.abc import Generator
from typing import BinaryIO

from msgspec.structs import replace

from marksheet.datasets.readers.chunk import Chunk, FileRange
from marksheet.datasets.readers.source import line_breaks
from marksheet.model import limits
from marksheet.model.datasets import ReadOptions
from marksheet.model.errors import InvalidInput

_TAIL = 32 * 1024


def chunks(stream: BinaryIO, options: ReadOptions) -> Generator[Chunk, None, int]:
    """Chunks, cut as `Text.pieces` would, while that is simple. Returns the next line's number, or 0."""
    path = getattr(stream, "name", None)
    if not (isinstance(path, str) and os.path.isfile(path) and options.encoding == "utf-8" and stream.tell() == 0):
        return 1
    status, start, plain = os.fstat(stream.fileno()), 0, stream.read(1) == b"{"
    while plain and start < status.st_size:
        stop = status.st_size if start + limits.BLOCK_BYTES > status.st_size else _cut(stream, start)
        if plain := stop > start:
            yield Chunk("jsonl", options, b"", 1, place=FileRange(os.path.abspath(path), status.st_ino, start, stop))
            start = stop
    if plain:
        stream.seek(0, os.SEEK_END)
        return 0
    stream.seek(0)
    return _line_at(stream, start)


def _cut(stream: BinaryIO, start: int) -> int:
    for size in (min(_TAIL, limits.BLOCK_BYTES), limits.BLOCK_BYTES):
        offset = stream.seek(start + limits.BLOCK_BYTES - size)
        if end := stream.read(size).rfind(b"\n") + 1:
            return offset + end
    return start


def _line_at(file: BinaryIO, offset: int) -> int:
    sizes = (min(limits.BLOCK_BYTES, offset - done) for done in range(0, offset, limits.BLOCK_BYTES))
    return 1 + sum(line_breaks(file.read(size)) for size in sizes)


def loaded(chunk: Chunk, place: FileRange, numbered: bool) -> Chunk:
    """The chunk with its bytes. Its first line's number takes a pass over the file, so only an error asks for it."""
    with open(place.path, "rb") as file:
        line = _line_at(file, place.start) if numbered else 1
        file.seek(place.start)
        data = file.read(place.stop - place.start)
        if os.fstat(file.fileno()).st_ino != place.inode or len(data) < place.stop - place.start:
            raise InvalidInput(f"{chunk.options.filename} changed while it was being read. Try again.")
    return replace(chunk, data=data, start=line, place=None)
