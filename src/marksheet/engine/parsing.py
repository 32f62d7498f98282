"""Parses a file on every core, and gives its blocks back in order."""

from collections import deque
from collections.abc import Generator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing
from itertools import chain, islice
from typing import BinaryIO

from marksheet.datasets import readers
from marksheet.engine.children import Children, Died, Limits, cores
from marksheet.engine.messages import Parse, Refused
from marksheet.model import limits
from marksheet.model.datasets import ReadOptions
from marksheet.model.errors import InvalidInput

_LIMITS = Limits(300.0, limits.MEMORY_MB)
# Past this many, the one process that reads the file and writes the store cannot keep them busy.
_MOST_PROCESSES = 12


def parsed(data: BinaryIO, options: ReadOptions, untrusted: bool) -> Generator[readers.Parsed]:
    chunks = readers.chunks(data, options)
    if len(head := list(islice(chunks, 2))) < 2:
        yield from map(readers.parse, head)
        return
    # Once glibc has freed a large buffer it keeps smaller ones, instead of mapping and faulting in each chunk anew.
    bytes(30 * limits.MB)
    width = min(cores(), _MOST_PROCESSES)
    with ThreadPoolExecutor(width, "marksheet-parse") as threads, closing(Children()) as children:
        waiting: deque[Future[readers.Parsed]] = deque()
        for chunk in chain(head, chunks):
            waiting.append(threads.submit(_parse, chunk, children, options.filename))
            if len(waiting) > 2 * width:
                yield waiting.popleft().result()
        while waiting:
            yield waiting.popleft().result()


def _parse(chunk: readers.Chunk, children: Children, filename: str) -> readers.Parsed:
    with children.borrow("parse") as child:
        try:
            reply = child.ask(Parse(chunk), list[readers.Parsed] | Refused, _LIMITS)
        except Died as death:
            raise InvalidInput(f"{filename} could not be read. {death.reason} {child.take_log()[-500:]}") from None
    if isinstance(reply, Refused):
        raise InvalidInput(reply.reason)
    found: readers.Parsed = reply[0]
    return found
