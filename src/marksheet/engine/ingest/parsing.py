"""Parses a file on every core, and gives its blocks back in order."""

import os
import shutil
from collections import deque
from collections.abc import Generator, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from itertools import chain, islice
from typing import Any, BinaryIO, cast

from marksheet.datasets import readers, scratch
from marksheet.datasets.readers.source import Source
from marksheet.engine.processes.children import Child, Children, Died, Limits, cores
from marksheet.engine.processes.messages import Cut, Parse, Refused
from marksheet.model import limits
from marksheet.model.datasets import ReadOptions
from marksheet.model.errors import InvalidInput, TooLarge

_LIMITS = Limits(300.0, limits.MEMORY_MB)
# Past this many, the one process that reads the file and writes the store cannot keep them busy.
_MOST_PROCESSES = 12
# Enough for the processes to work on while the store waits for its disk.
_SPARE_CHUNKS = 4
# A few bytes of these can stand for any amount of memory.
_PACKED = ("parquet", "xlsx", "arrow")
# The first chunks of these are cut at once, so beginning early holds up no other refusal.
_STREAMED = ("jsonl", "csv", "tsv")
_begun: dict[int, Iterator[readers.Parsed]] = {}


@contextmanager
def begun(data: BinaryIO, options: ReadOptions) -> Iterator[None]:
    """Hand a trusted file's first chunks to children now. Within the block, `parsed` goes on from there."""
    with closing(_pieces(data, options, untrusted=False)) as pieces:
        if (options.format or readers.format_of(options.filename)) in _STREAMED:
            _begun[id(data)] = chain(list(islice(pieces, 1)), pieces)
        try:
            yield
        finally:
            _begun.pop(id(data), None)


def parsed(data: BinaryIO, options: ReadOptions, untrusted: bool) -> Generator[readers.Parsed]:
    """An `untrusted` file is held to the limit of an upload, and only children unpack it."""
    with closing(_pieces(data, options, untrusted)) as pieces:
        has_rows = False
        for piece in pieces:
            if piece.spans is not None:
                from marksheet.datasets.readers import traces

                if has_rows:
                    raise traces.mixed(options)
                with closing(traces.Gathering(options)) as gathering:
                    for each in chain([piece], pieces):
                        gathering.add(each)
                    yield readers.Parsed([], gathering.notes())
                    yield from _in_order(gathering.chunks(), options, untrusted)
                return
            has_rows = has_rows or bool(piece.blocks)
            yield piece


def _pieces(data: BinaryIO, options: ReadOptions, untrusted: bool) -> Generator[readers.Parsed]:
    if (early := _begun.pop(id(data), None)) is not None:
        yield from early
        return
    apart = False
    if untrusted:
        bounded, format_ = _Bounded(data, options), options.format or readers.format_of(options.filename)
        # JSON that is not one array of rows is held whole.
        is_document = format_ == "json" and (options.rows_at is not None or not bounded.opens_array())
        data, apart = cast(BinaryIO, bounded), format_ in _PACKED or is_document
    if not apart:
        yield from _in_order(readers.chunks(data, options), options, apart)
        return
    with closing(_cut_apart(data, options)) as chunks:
        yield from _in_order(chunks, options, apart)


class _Bounded:
    """An upload, decompressed here so that its bytes can be counted."""

    def __init__(self, data: BinaryIO, options: ReadOptions) -> None:
        self._source, self._options, self._size = Source(data, options), options, 0
        if self._source.peek(2) == b"\x1f\x8b":
            raise InvalidInput(f"{options.filename} is compressed twice. Decompress it once.")

    def opens_array(self) -> bool:
        return self._source.peek(64).lstrip().startswith(b"[")

    def read(self, size: int) -> bytes:
        data = self._source.read(size)
        self._size = _within_limit(self._size + len(data), self._options)
        return data


def _within_limit(size: int, options: ReadOptions) -> int:
    if size > limits.UPLOAD_BYTES:
        most = f"{limits.UPLOAD_BYTES // limits.MB:,} MB"
        raise TooLarge(f"{options.filename} is over {most} once decompressed. Split it, and append the parts.")
    return size


def _cut_apart(data: BinaryIO, options: ReadOptions) -> Generator[readers.Chunk]:
    with closing(scratch.Folder()) as folder, closing(Children()) as children:
        with open(path := folder.path / "upload", "wb") as file:
            shutil.copyfileobj(data, file, limits.MB)
        request, size = Cut(os.fsencode(path), options), 0
        with children.borrow("cut") as child:
            while found := _ask(child, request, list[readers.Chunk], options.filename):
                size = _within_limit(size + len(found[0].data), options)
                yield found[0]


def _in_order(chunks: Iterator[readers.Chunk], options: ReadOptions, apart: bool) -> Iterator[readers.Parsed]:
    if len(head := list(islice(chunks, 2))) < 2 and not apart:
        yield from map(readers.parse, head)
        return
    # Once glibc has freed a large buffer it keeps smaller ones, instead of mapping and faulting in each chunk anew.
    bytes(30 * limits.MB)
    width = min(cores(), _MOST_PROCESSES)
    with ThreadPoolExecutor(width, "marksheet-parse") as threads, closing(Children()) as children:
        futures = (threads.submit(_parse, chunk, children, options.filename) for chunk in chain(head, chunks))
        waiting = deque(islice(futures, 2 * width + _SPARE_CHUNKS))
        if not apart:
            # An empty piece, so that `begun` need not wait for a child.
            yield readers.Parsed([], [])
        for future in futures:
            waiting.append(future)
            yield waiting.popleft().result()
        while waiting:
            yield waiting.popleft().result()


def _parse(chunk: readers.Chunk, children: Children, filename: str) -> readers.Parsed:
    with children.borrow("parse") as child:
        found: readers.Parsed = _ask(child, Parse(chunk), list[readers.Parsed], filename)[0]
    return found


def _ask(child: Child, request: Cut | Parse, reply_type: Any, filename: str) -> Any:
    try:
        reply = child.ask(request, reply_type | Refused, _LIMITS)
    except Died as death:
        raise InvalidInput(f"{filename} could not be read. {death.reason} {child.take_log()[-500:]}") from None
    if isinstance(reply, Refused):
        raise InvalidInput(reply.reason)
    return reply
