"""What a child process and its parent say to each other, on a channel of their own. Nothing is a pickle."""

import struct
from typing import IO, Annotated, Any, Literal

import msgspec
from msgspec import Meta, Struct

from marksheet.datasets.readers import Chunk
from marksheet.datasets.rows import StoredBlock
from marksheet.model.datasets import ReadOptions
from marksheet.model.evaluators import Grants

# What the child keeps in its marker file: how many calls it has begun, and the range of rows of the last.
MARKER = struct.Struct("=qqq")
MARKER_FILE, LOG_FILE, SCRATCH_FOLDER = "marker", "log", "scratch"
LOADING = -1

Mode = Literal["rows", "together"]
_LENGTH = struct.Struct("=Q")


class Confinement(Struct, frozen=True):
    """`hidden` paths stay closed whatever is granted. If `optional`, code may run where it cannot be confined."""

    grants: Grants
    hidden: list[bytes]
    optional: bool


class Setup(Struct, frozen=True, tag=True):
    """The first message. Text from the operating system travels as bytes, since it need not be UTF-8."""

    control: str
    environment: dict[bytes, bytes]
    folder: bytes | None
    import_path: list[bytes]
    confinement: Confinement | None = None


class Cut(Struct, frozen=True, tag=True):
    """Give the next chunk of a file, in a list that is empty at its end."""

    path: bytes
    options: ReadOptions


class Load(Struct, frozen=True, tag=True):
    """Run an evaluator's module, and score nothing yet."""

    plan: bytes


class Parse(Struct, frozen=True, tag=True):
    chunk: Chunk


class Hold(Struct, frozen=True, tag=True):
    """Unpack a block for the next `Score`. It has no reply, so the next block is on its way meanwhile."""

    block: StoredBlock
    is_first: bool


class Score(Struct, frozen=True, tag=True):
    """Score some rows of `blocks`, or of those that are held. `rows` and `positions` are int64 arrays."""

    plan: bytes
    blocks: list[StoredBlock] | None
    rows: bytes
    positions: bytes
    mode: Mode
    budget: float


class Scored(Struct, frozen=True, tag=True):
    """`results` is an Arrow stream. `reads` has all that code with `cache` has read in this process."""

    results: bytes = b""
    passed: Annotated[int, Meta(ge=0)] = 0
    failed: Annotated[int, Meta(ge=0)] = 0
    seconds: Annotated[float, Meta(ge=0)] = 0.0
    reads: list[tuple[bytes, str]] = []


class Exchange(Struct, frozen=True, tag=True):
    """Begin these jobs of the async task that was loaded, beside those that are under way."""

    jobs: dict[int, Score]


class Exchanged(Struct, frozen=True, tag=True):
    """A finished job that has no results needs a process of its own. All do, unless the task `shares_well`."""

    finished: dict[int, Scored]
    shares_well: bool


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
