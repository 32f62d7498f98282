"""What passes between the process that reads a file and those that parse it."""

from collections.abc import Iterator

from msgspec import Struct

from marksheet.datasets.blocks import Block
from marksheet.model import limits
from marksheet.model.datasets import Format, ReadOptions
from marksheet.model.errors import InvalidInput


class FileRange(Struct, frozen=True):
    path: str
    inode: int
    start: int
    stop: int


class Chunk(Struct, frozen=True):
    """Whole rows of a file, the first of them at line or row `start`. `names` is a header, with "" for no name."""

    format: Format
    options: ReadOptions
    data: bytes
    start: int
    names: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()
    place: FileRange | None = None
    # Marksheet wrote the file, and put an apostrophe before text that looks like a formula.
    escaped: bool = False


class Parsed(Struct, frozen=True):
    """Blocks, and what the import must say about them. A note reads the same whichever chunk it comes from."""

    blocks: list[Block]
    notes: list[str]


def refusal(options: ReadOptions, number: int, problem: str) -> InvalidInput:
    unit = "row" if options.format in ("xlsx", "parquet", "arrow") else "line"
    return InvalidInput(f"{options.filename}, {unit} {number}: {problem}")


def oversized(options: ReadOptions, number: int) -> InvalidInput:
    quote = " Close its quote if one is open." if options.format in ("csv", "tsv", "json") else ""
    return refusal(options, number, f"the row is over {limits.ROW_BYTES // limits.MB} MB. Shorten or split it.{quote}")


def block_ranges(rows: int) -> Iterator[slice]:
    return (slice(start, start + limits.BLOCK_ROWS) for start in range(0, rows, limits.BLOCK_ROWS))
