"""Files become blocks in two steps: `chunks` cuts a stream cheaply, and `parse` does the work, in any process.

A format is a module with those two functions. It is imported only when a file needs it.
"""

from collections.abc import Iterator
from importlib import import_module
from pathlib import PurePath
from typing import BinaryIO, Literal, Protocol, cast

from msgspec.structs import replace

from marksheet.datasets.readers import jsonl, ranges
from marksheet.datasets.readers.chunk import Chunk, Parsed, span_layout
from marksheet.datasets.readers.source import Source, Text
from marksheet.model.datasets import Format, ReadOptions
from marksheet.model.errors import InvalidInput, choices
from marksheet.model.remedies import remedy

__all__ = ["Chunk", "Parsed", "chunks", "format_of", "parse"]

_EXTENSIONS: dict[str, Format] = {
    ".jsonl": "jsonl",
    ".ndjson": "jsonl",
    ".json": "json",
    ".csv": "csv",
    ".tsv": "tsv",
    ".parquet": "parquet",
    ".xlsx": "xlsx",
    ".arrow": "arrow",
}


class _Reader(Protocol):
    def chunks(self, source: Source, options: ReadOptions) -> Iterator[Chunk]: ...

    def parse(self, chunk: Chunk) -> Parsed: ...


def _reader(format_: Format | Literal["traces"]) -> _Reader:
    module = {"json": "json_array", "csv": "delimited", "tsv": "delimited"}.get(format_, format_)
    return cast(_Reader, import_module(f"{__name__}.{module}"))


def format_of(filename: str) -> Format | None:
    """The format that a file's name stands for, compressed or not."""
    return "jsonl" if filename == "-" else _EXTENSIONS.get(PurePath(filename.lower().removesuffix(".gz")).suffix)


def chunks(stream: BinaryIO, options: ReadOptions) -> Iterator[Chunk]:
    """Cut a stream into chunks of whole rows. The cuts depend on the content alone, not on how it arrives."""
    format_ = options.format or format_of(options.filename)
    if format_ is None:
        known = choices(PurePath(options.filename).suffix, _EXTENSIONS)
        raise InvalidInput(f"{options.filename}: the name's extension is not that of a known format. {known}")
    filename = "standard input" if options.filename == "-" else options.filename
    options = replace(options, format=format_, filename=filename)
    for option, given, formats in (
        ("delimiter", options.delimiter is not None, ("csv", "tsv")),
        ("header_row", options.header_row is not None, ("csv", "tsv", "xlsx")),
        ("types", bool(options.types), ("csv", "tsv", "xlsx")),
        ("decimal", options.decimal is not None, ("csv", "tsv")),
        ("rows_at", options.rows_at is not None, ("json",)),
        ("sheet", options.sheet is not None, ("xlsx",)),
    ):
        if given and format_ not in formats:
            problem = f"{remedy(option)} is for {', '.join(formats)} files only."
            raise InvalidInput(f"{options.filename}: {problem} Leave it out.")
    if format_ != "jsonl":
        yield from _reader(format_).chunks(Source(stream, options), options)
    elif line := (yield from ranges.chunks(stream, options)):
        yield from jsonl.lines(Text(Source(stream, options), options), options, line)


def parse(chunk: Chunk) -> Parsed:
    """The blocks of one chunk. Chunks may be parsed in any order."""
    if chunk.place:
        try:
            return parse(ranges.loaded(chunk, chunk.place, numbered=False))
        except InvalidInput:
            chunk = ranges.loaded(chunk, chunk.place, numbered=True)
    parsed = _reader("traces" if chunk.traces else chunk.format).parse(chunk)
    if not chunk.options.keep_spans and (layout := span_layout({f for block in parsed.blocks for f in block.fields})):
        from marksheet.datasets.readers import traces

        parsed = traces.spans_of(chunk, parsed, layout)
    return replace(parsed, notes=[f"{chunk.options.filename}: {note}" for note in (*chunk.notes, *parsed.notes)])
