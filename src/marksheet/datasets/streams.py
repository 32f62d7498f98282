"""Tables and blocks as one Arrow IPC stream, made and read a piece at a time."""

import io
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import msgspec
import pyarrow as pa

from marksheet.datasets import arrays
from marksheet.datasets.rows import StoredBlock

MEDIA_TYPE = "application/vnd.apache.arrow.stream"


class Reader(io.RawIOBase):
    """A file whose content is what `more` gives, until it gives nothing."""

    def __init__(self, more: Callable[[], bytes]) -> None:
        self._more, self._rest = more, memoryview(b"")

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        self._rest = self._rest or memoryview(self._more())
        size = min(len(buffer), len(self._rest))
        buffer[:size], self._rest = self._rest[:size], self._rest[size:]
        return size


def _block_table(block: StoredBlock) -> pa.Table:
    return pa.Table.from_arrays([arrays.utf8([msgspec.msgpack.encode(block)]).view(pa.large_binary())], ["block"])


def encode(items: Iterable[pa.Table | StoredBlock]) -> Iterator[bytes]:
    sink, writer = io.BytesIO(), None
    for item in items:
        table = _block_table(item) if isinstance(item, StoredBlock) else item
        writer = writer or pa.ipc.new_stream(sink, table.schema)
        writer.write_table(table)
        yield sink.getvalue()
        sink.seek(0)
        sink.truncate()
    (writer or pa.ipc.new_stream(sink, pa.schema([]))).close()
    yield sink.getvalue()


def decode(pieces: Iterator[bytes], item: type) -> Iterator[Any]:
    reader, batch = pa.ipc.open_stream(io.BufferedReader(Reader(lambda: next(pieces, b"")))), None
    for batch in reader:
        if item is StoredBlock:
            yield from (msgspec.msgpack.decode(data, type=StoredBlock) for data in batch["block"].to_pylist())
        else:
            yield pa.Table.from_batches([batch])
    # A table without rows is sent as its columns alone.
    if batch is None and reader.schema.names:
        yield pa.Table.from_batches([], reader.schema)
