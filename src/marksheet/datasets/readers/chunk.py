"""What passes between the process that reads a file and those that parse it."""

from collections.abc import Collection, Iterator
from typing import Literal

from msgspec import Struct

from marksheet.datasets.blocks import Block
from marksheet.model import limits
from marksheet.model.datasets import Format, ReadOptions
from marksheet.model.errors import InvalidInput

SpanLayout = Literal["otlp", "phoenix"]
# What a Collector's pipelines may write to one file.
SIGNALS = ("resourceSpans", "resourceLogs", "resourceMetrics")
_PHOENIX = ("name", "span_kind", "start_time", "end_time", "status_code")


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
    # The data is the spans of whole traces, as `traces.Gathering` cuts them.
    traces: bool = False


class Parsed(Struct, frozen=True):
    """Blocks, and what the import must say about them. A note reads the same whichever chunk it comes from.

    A chunk of a file of spans has `spans` in place of blocks: the id of each trace, with its spans here, packed.
    """

    blocks: list[Block]
    notes: list[str]
    spans: dict[str, bytes] | None = None


def span_layout(fields: Collection[str]) -> SpanLayout | None:
    """How rows with these fields may hold spans, if they may."""
    if any(name in fields for name in SIGNALS):
        return "otlp"
    has_ids = "context" in fields or ("context.trace_id" in fields and "context.span_id" in fields)
    return "phoenix" if has_ids and all(name in fields for name in _PHOENIX) else None


def refusal(options: ReadOptions, number: int, problem: str) -> InvalidInput:
    unit = "row" if options.format in ("xlsx", "parquet", "arrow") else "line"
    return InvalidInput(f"{options.filename}, {unit} {number}: {problem}")


def oversized(options: ReadOptions, number: int) -> InvalidInput:
    quote = " Close its quote if one is open." if options.format in ("csv", "tsv", "json") else ""
    return refusal(options, number, f"the row is over {limits.ROW_BYTES // limits.MB} MB. Shorten or split it.{quote}")


def block_ranges(rows: int) -> Iterator[slice]:
    return (slice(start, start + limits.BLOCK_ROWS) for start in range(0, rows, limits.BLOCK_ROWS))
