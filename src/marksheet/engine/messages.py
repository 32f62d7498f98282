"""What a child process and its parent say to each other, on a channel of their own. Nothing is a pickle."""

import struct
from typing import IO, Any, Literal

import msgspec
from msgspec import Struct

from marksheet.datasets.readers import Chunk
from marksheet.datasets.rows import StoredBlock

# What the child keeps in its marker file: how many calls it has begun, and the range of rows of the last.
MARKER = struct.Struct("=qqq")
MARKER_FILE, LOG_FILE = "marker", "log"
LOADING = -1

Mode = Literal["rows", "together", "probe"]
_LENGTH = struct.Struct("=Q")


class Setup(Struct, frozen=True, tag=True):
    """The first message. Text from the operating system travels as bytes, since it need not be UTF-8."""

    control: str
    environment: dict[bytes, bytes]
    folder: bytes | None
    import_path: list[bytes]


class Parse(Struct, frozen=True, tag=True):
    chunk: Chunk


class Score(Struct, frozen=True, tag=True):
    """Score some rows of `blocks`, or of the last blocks sent. `rows` and `positions` are int64 arrays."""

    plan: bytes
    blocks: list[StoredBlock] | None
    rows: bytes
    positions: bytes
    mode: Mode
    budget: float


class Scored(Struct, frozen=True, tag=True):
    """`results` is an Arrow stream. A probe has none, and answers in `whole`."""

    results: bytes = b""
    passed: int = 0
    failed: int = 0
    seconds: float = 0.0
    whole: bool = False


class Refused(Struct, frozen=True, tag=True):
    reason: str


def send(channel: IO[bytes], message: Any) -> None:
    data = msgspec.msgpack.encode(message)
    channel.write(_LENGTH.pack(len(data)))
    channel.write(data)
    channel.flush()


def receive(channel: IO[bytes], limit: int | None = None) -> bytes:
    if len(head := channel.read(_LENGTH.size)) < _LENGTH.size:
        raise EOFError
    (length,) = _LENGTH.unpack(head)
    if (limit is not None and length > limit) or len(data := channel.read(length)) < length:
        raise EOFError
    return data
